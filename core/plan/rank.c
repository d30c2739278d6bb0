/* Checks a rank filter against its tensors, and packs its footprint. */
#include "backend/rank.h"

#include "backend/context.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/input_limits.h"
#include "plan/problem.h"

#include <float.h>
#include <inttypes.h>

enum { AXES = 3 }; /* In the order z, y, x. */

conv_status convi_rank_desc_read(const conv_rank_desc *given, conv_rank_desc *desc)
{
    if (!given)
        return convi_fail_null("the description");
    *desc = (conv_rank_desc)CONV_RANK_DESC_INIT;
    return convi_struct_read("conv_rank_desc", given, desc, sizeof *desc);
}

static conv_status check_settings(const conv_rank_desc *desc)
{
    if ((unsigned)desc->rank > CONV_RANK_BLACKHAT)
        return convi_fail(CONV_ERR_ARGUMENT, "the kind of rank filter, %d, is unknown",
                          (int)desc->rank);
    if ((unsigned)desc->border > CONV_BORDER_WRAP)
        return convi_fail(CONV_ERR_ARGUMENT, "the border, %d, is unknown", (int)desc->border);
    if ((unsigned)desc->missing > CONV_MISSING_ALPHA)
        return convi_fail(CONV_ERR_ARGUMENT, "the kind of missing data, %d, is unknown",
                          (int)desc->missing);
    if (desc->missing == CONV_MISSING_ALPHA)
        return convi_fail(CONV_ERR_ARGUMENT, "a rank filter cannot be weighted by alpha");
    return CONV_OK;
}

static conv_status read_footprint_size(const conv_tensor *footprint, int64_t size[AXES])
{
    if (footprint->rank < 2 || footprint->rank > AXES)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the footprint has rank %" PRId64 "; it must be 2, or 3 for a volume",
                          footprint->rank);
    if (footprint->memory == CONV_DEVICE)
        return convi_fail(CONV_ERR_ARGUMENT, "the footprint must be in host memory");
    convi_layout l = {0};
    const conv_status status = convi_layout_read_as("the footprint", footprint, true, &l);
    size[0] = l.d;
    size[1] = l.h;
    size[2] = l.w;
    return status;
}

#define WINDOW_SIZES "%" PRId64 "x%" PRId64 "x%" PRId64 " (D, H, W)"

/* The minimum and the maximum of a rectangle are separable, so only its sides are limited. */
static conv_status check_size(const conv_rank_desc *desc, const int64_t size[AXES])
{
    const double depth = (double)size[0], height = (double)size[1], width = (double)size[2];
    const bool is_separable = desc->footprint.rank == 0 && desc->rank != CONV_RANK_MEDIAN;
    if (size[0] < 1 || size[1] < 1 || size[2] < 1)
        return convi_fail(CONV_ERR_ARGUMENT, "the footprint, " WINDOW_SIZES ", is empty", size[0],
                          size[1], size[2]);
    if (size[0] > 1 && !desc->volume)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the footprint has a depth of %" PRId64 ", but the input is no volume",
                          size[0]);
    if (is_separable
            ? size[0] > CONVI_MAX_TAPS || size[1] > CONVI_MAX_TAPS || size[2] > CONVI_MAX_TAPS
            : depth * height * width > CONVI_MAX_TAPS)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the footprint is " WINDOW_SIZES "; the limit is %d %s", size[0], size[1],
                          size[2], CONVI_MAX_TAPS, is_separable ? "a side" : "elements");
    return CONV_OK;
}

static conv_status read_axis(char name, int64_t taps, int64_t origin, convi_axis *axis)
{
    const int64_t lowest = -(taps / 2), highest = taps - 1 + lowest;
    if (origin < lowest || origin > highest)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "origin_%c is %" PRId64 "; a footprint of %" PRId64
                          " along that axis allows %" PRId64 " to %" PRId64,
                          name, origin, taps, lowest, highest);
    *axis = (convi_axis){(ptrdiff_t)taps, 1, 1, (ptrdiff_t)(origin - lowest)};
    return CONV_OK;
}

/* Under any border, a window that reaches this far along an axis meets no new samples beyond. */
static void shorten(convi_axis *axis, ptrdiff_t size)
{
    const ptrdiff_t after = convi_min(axis->taps - 1 - axis->pad, 2 * size - 1);
    axis->pad = convi_min(axis->pad, 2 * size - 1);
    axis->taps = axis->pad + 1 + after;
}

conv_status convi_rank_count_rectangle(convi_problem *p, bool is_dense)
{
    if (is_dense && p->rank.operation != CONV_RANK_MEDIAN) {
        shorten(&p->z, convi_slices(&p->in));
        shorten(&p->y, p->in.h);
        shorten(&p->x, p->in.w);
    }
    if ((double)p->z.taps * (double)p->y.taps * (double)p->x.taps > (double)CONVI_MAX_EXTENT)
        return convi_fail(CONV_ERR_ARGUMENT, "the size of the footprint, %tdx%tdx%td, overflows",
                          p->z.taps, p->y.taps, p->x.taps);
    p->rank.count = convi_footprint_box(p);
    return CONV_OK;
}

static conv_status read_window(const conv_rank_desc *desc, convi_problem *p)
{
    int64_t size[AXES] = {desc->depth, desc->height, desc->width};
    const int64_t origin[AXES] = {desc->origin_z, desc->origin_y, desc->origin_x};
    convi_axis *const axes[AXES] = {&p->z, &p->y, &p->x};
    conv_status status =
        desc->footprint.rank != 0 ? read_footprint_size(&desc->footprint, size) : CONV_OK;
    if (status == CONV_OK)
        status = check_size(desc, size);
    for (int a = 0; a < AXES && status == CONV_OK; a++)
        status = read_axis("zyx"[a], size[a], origin[a], axes[a]);
    if (status != CONV_OK || desc->footprint.rank == 0)
        return status == CONV_OK ? convi_rank_count_rectangle(p, true) : status;
    p->rank.count = convi_footprint_box(p); /* Until the footprint is loaded. */
    return CONV_OK;
}

/* The next value of the type: upwards, but from its largest. Subnormals may count as 0. */
static double next_value(conv_type type, double value)
{
    const convi_type_traits traits = convi_traits(type);
    if (traits.is_integer)
        return value < traits.max ? value + 1 : value - 1;
    if (conv_type_size(type) == sizeof(float))
        return value == 0 ? FLT_MIN : nextafterf((float)value, value < FLT_MAX ? FLT_MAX : 0);
    return value == 0 ? DBL_MIN : nextafter(value, value < DBL_MAX ? DBL_MAX : 0);
}

static void read_missing(conv_missing missing, double value, convi_problem *p)
{
    convi_rank *rank = &p->rank;
    const bool has_value = missing == CONV_MISSING_VALUE || missing == CONV_MISSING_VALUE_TO_NAN;
    if (missing == CONV_MISSING_NONE)
        return;
    rank->missing_value = has_value ? convi_rank_convert(p->in.type, value) : NAN;
    rank->skips_missing = !convi_is_integer(p->in.type) || rank->missing_value == value;
    rank->marker = convi_rank_convert(p->out.type, missing == CONV_MISSING_VALUE ? value : NAN);
    rank->substitute =
        missing == CONV_MISSING_VALUE ? next_value(p->out.type, rank->marker) : rank->marker;
}

conv_status convi_rank_read(const conv_rank_desc *desc, const conv_tensor *input,
                            const conv_tensor *output, convi_problem *p)
{
    *p = (convi_problem){.kind = CONVI_RANK,
                         .border = desc->border,
                         .rank.operation = desc->rank,
                         .epilogue.activation = convi_no_activation(),
                         .workspace_limit = SIZE_MAX};
    conv_status status = check_settings(desc);
    if (status == CONV_OK)
        status = convi_layout_read_as("the input", input, desc->volume, &p->in);
    if (status == CONV_OK)
        status = read_window(desc, p);
    p->groups = p->in.c;
    p->out = p->in;
    if (status == CONV_OK)
        status = convi_problem_read_output(output, p);
    if (status != CONV_OK)
        return status;
    if (p->out.type != p->in.type)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the input is %s and the output is %s, but a rank filter keeps the type",
                          convi_traits(p->in.type).name, convi_traits(p->out.type).name);
    p->compute_type = p->in.type == CONV_F64 ? CONV_F64 : CONV_F32;
    p->rank.border_value = convi_rank_convert(p->in.type, desc->border_value);
    p->border_value = p->rank.border_value;
    read_missing(desc->missing, desc->missing_value, p);
    return CONV_OK;
}

typedef struct bounds {
    ptrdiff_t first[AXES], last[AXES];
} bounds;

/* Writes a byte for each element, counts the 1s, and widens `b` to hold them. */
static conv_status pack(const convi_layout *l, convi_address address, convi_problem *p, bounds *b,
                        uint8_t *packed)
{
    p->rank.count = 0;
    ptrdiff_t at[AXES];
    for (at[0] = 0; at[0] < l->d; at[0]++)
        for (at[1] = 0; at[1] < l->h; at[1]++)
            for (at[2] = 0; at[2] < l->w; at[2]++) {
                const char *element = convi_element_at(address, l, 0, 0, at[1], at[2]);
                const double value =
                    convi_sample_f64(l->type, element + convi_slice_offset(l, at[0]));
                if (isnan(value))
                    return convi_fail(CONV_ERR_ARGUMENT,
                                      "the footprint holds NaN at %td, %td, %td (z, y, x)", at[0],
                                      at[1], at[2]);
                *packed++ = value != 0;
                p->rank.count += value != 0;
                for (int a = 0; a < AXES && value != 0; a++) {
                    b->first[a] = convi_min(b->first[a], at[a]);
                    b->last[a] = convi_max(b->last[a], at[a]);
                }
            }
    if (p->rank.count == 0)
        return convi_fail(CONV_ERR_ARGUMENT, "the footprint is empty: its %td elements are all 0",
                          convi_footprint_box(p));
    return CONV_OK;
}

/* Cuts the footprint, in place, and the axes down to `b`. */
static void trim(const bounds *b, convi_problem *p, uint8_t *footprint)
{
    const ptrdiff_t width = b->last[2] + 1 - b->first[2];
    uint8_t *to = footprint;
    for (ptrdiff_t z = b->first[0]; z <= b->last[0]; z++)
        for (ptrdiff_t y = b->first[1]; y <= b->last[1]; y++, to += width)
            memmove(to, footprint + (z * p->y.taps + y) * p->x.taps + b->first[2], (size_t)width);
    convi_axis *const axes[AXES] = {&p->z, &p->y, &p->x};
    for (int a = 0; a < AXES; a++) {
        axes[a]->taps = b->last[a] + 1 - b->first[a];
        axes[a]->pad -= b->first[a];
    }
}

conv_status convi_rank_load_footprint(const conv_context *ctx, const conv_rank_desc *desc,
                                      convi_problem *p, uint8_t **storage)
{
    if (desc->footprint.rank == 0)
        return CONV_OK;
    const convi_layout l = convi_volume_of(&desc->footprint);
    convi_address address;
    conv_status status = convi_address_read("the footprint", &desc->footprint, &address);
    if (status != CONV_OK)
        return status;
    *storage = convi_allocate(ctx, convi_footprint_box(p), 1);
    if (!*storage)
        return CONV_ERR_MEMORY;
    /* The origin stays inside, so that each axis has 0 <= pad < taps. */
    bounds b = {{p->z.pad, p->y.pad, p->x.pad}, {p->z.pad, p->y.pad, p->x.pad}};
    status = pack(&l, address, p, &b, *storage);
    if (status != CONV_OK)
        return status;
    trim(&b, p, *storage);
    if (p->rank.count == convi_footprint_box(p))
        return convi_rank_count_rectangle(p, true);
    p->rank.footprint = *storage;
    return CONV_OK;
}
