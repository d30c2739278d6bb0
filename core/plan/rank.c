/* Checks a rank filter against its tensors, and packs its footprint. */
#include "backend/rank.h"

#include "backend/context.h"
#include "base/error.h"
#include "plan/problem.h"

conv_status convi_rank_desc_read(const conv_rank_desc *given, conv_rank_desc *desc)
{
    if (!given)
        return convi_fail_null("the description");
    *desc = (conv_rank_desc)CONV_RANK_DESC_INIT;
    return convi_struct_read("conv_rank_desc", given, desc, sizeof *desc);
}

static convi_axis centred_axis(int64_t taps, int64_t origin)
{
    return (convi_axis){(ptrdiff_t)taps, 1, 1, (ptrdiff_t)(taps / 2 + origin)};
}

conv_status convi_rank_read(const conv_rank_desc *desc, const conv_tensor *input,
                            const conv_tensor *output, convi_problem *p)
{
    *p = (convi_problem){.kind = CONVI_RANK,
                         .border = desc->border,
                         .border_value = desc->border_value,
                         .rank = {.operation = desc->rank, .border_value = desc->border_value},
                         .epilogue.activation = convi_no_activation(),
                         .workspace_limit = SIZE_MAX};
    conv_status status = convi_layout_read_as("the input", input, desc->volume, &p->in);
    convi_layout box = {.d = desc->depth, .h = desc->height, .w = desc->width};
    if (status == CONV_OK && desc->footprint.rank != 0)
        status = convi_layout_read_as("the footprint", &desc->footprint, true, &box);
    p->z = centred_axis(box.d, desc->origin_z);
    p->y = centred_axis(box.h, desc->origin_y);
    p->x = centred_axis(box.w, desc->origin_x);
    p->rank.count = convi_footprint_box(p);
    p->groups = p->in.c;
    p->out = p->in;
    return status == CONV_OK ? convi_problem_read_output(output, p) : status;
}

conv_status convi_rank_load_footprint(const conv_context *ctx, const conv_rank_desc *desc,
                                      convi_problem *p, uint8_t **storage)
{
    if (desc->footprint.rank == 0)
        return CONV_OK;
    const convi_layout l = convi_volume_of(&desc->footprint);
    convi_address address;
    const conv_status status = convi_address_read("the footprint", &desc->footprint, &address);
    if (status != CONV_OK)
        return status;
    uint8_t *next = *storage = convi_allocate(ctx, convi_footprint_box(p), 1);
    if (!next)
        return CONV_ERR_MEMORY;
    p->rank.count = 0;
    for (ptrdiff_t z = 0; z < l.d; z++)
        for (ptrdiff_t y = 0; y < l.h; y++)
            for (ptrdiff_t x = 0; x < l.w; x++) {
                const char *at = convi_element_at(address, &l, 0, 0, y, x);
                *next = convi_sample(l.type, at + convi_slice_offset(&l, z)) != 0;
                p->rank.count += *next++;
            }
    p->rank.footprint = p->rank.count < convi_footprint_box(p) ? *storage : NULL;
    return p->rank.count > 0 ? CONV_OK : convi_fail(CONV_ERR_ARGUMENT, "the footprint is empty");
}
