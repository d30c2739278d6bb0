/* Prepares the operations of backend/graph.h, whose kernels are in cl/net.cl. */
#include "backend_opencl/algorithms.h"
#include "backend_opencl/cl/net.h"
#include "backend_opencl/runtime/op.h"

#include <string.h>

enum { FULL_ITEMS = 1024 }; /* The work-items that keep one compute unit busy. */

static_assert((int)MAX_LOOP_INPUTS == CONVI_MAX_INPUTS, "cl/loops.h mirrors convi_loop");

static loop_nest nest_of(const convi_loops *given)
{
    loop_nest nest = {0};
    for (const convi_loop *each = given->loop; each < given->loop + given->rank; each++) {
        const ptrdiff_t *in = each->in_stride;
        add_loop(&nest, (loop){each->count, {in[0], in[1], in[2]}, each->out_stride});
    }
    return nest;
}

static convi_cl_op_desc desc_for(const conv_context *ctx, const char *kernel, const void *args,
                                 size_t args_bytes, wide items)
{
    const int group = convi_cl(ctx)->group;
    return (convi_cl_op_desc){{convi_cl_source_net, group, .is_elastic = true},
                              kernel,
                              args,
                              args_bytes,
                              convi_cl_groups(group, convi_max((ptrdiff_t)items, 1))};
}

/* In a large job, a work-item computes several outputs along the outermost loop that allows it. */
static conv_status elementwise(const conv_context *ctx, const convi_elementwise *e, convi_op **op)
{
    enum { PER_ITEM = 4 };
    elementwise_args args = {.loops = nest_of(&e->loops),
                             .per_item.count = 1,
                             .function = e->function,
                             .arity = convi_arity(e->function),
                             .type = type_code(e->type),
                             .activation = e->activation};
    const bool is_large = args.loops.count >= (wide)PER_ITEM * FULL_ITEMS * convi_cl(ctx)->units;
    for (int i = args.loops.rank - 1; is_large && i >= 0 && args.per_item.count == 1; i--) {
        loop *split = &args.loops.loop[i];
        if (split->count % PER_ITEM != 0)
            continue;
        split->count /= PER_ITEM;
        args.loops.count /= PER_ITEM;
        args.per_item = (loop){PER_ITEM, .out_stride = split->out_stride * split->count};
        for (int input = 0; input < MAX_LOOP_INPUTS; input++)
            args.per_item.in_stride[input] = split->in_stride[input] * split->count;
    }
    convi_cl_op_desc desc = desc_for(ctx, "elementwise", &args, sizeof args, args.loops.count);
    desc.more_inputs = CONVI_MAX_INPUTS - 1;
    return convi_cl_op_create(ctx, &desc, NULL, 0, op);
}

/* Work-items share an output where their loads then coalesce, or where outputs are too few. */
static conv_status reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op)
{
    enum { COALESCED_ITEMS = 32 };
    const convi_cl_state *device = convi_cl(ctx);
    reduce_args args = {nest_of(&r->kept), nest_of(&r->reduced), r->reduction, 1};
    const bool coalesces = convi_reduce_is_contiguous(r);
    while (args.items_per_output < CONVI_CL_MIN_GROUP &&
           4 * args.items_per_output <= args.reduced.count &&
           ((coalesces && args.items_per_output < COALESCED_ITEMS) ||
            args.items_per_output * args.kept.count < (wide)FULL_ITEMS * device->units))
        args.items_per_output *= 2;
    convi_cl_op_desc desc =
        desc_for(ctx, "reduce", &args, sizeof args, args.kept.count * args.items_per_output);
    desc.more_inputs = 1;
    return convi_cl_op_create(ctx, &desc, NULL, 0, op);
}

static conv_status resample(const conv_context *ctx, const convi_resample *r, convi_op **op)
{
    resample_args args = {nest_of(&r->loops), r->index_stride};
    args.loops.table_loop = r->table_loop;
    const convi_cl_op_desc desc = desc_for(ctx, "resample", &args, sizeof args, args.loops.count);
    const size_t bytes = r->loops.loop[r->table_loop].count * sizeof *r->indices;
    void *indices = convi_allocate(ctx, bytes, 1);
    return convi_cl_op_create(ctx, &desc, indices ? memcpy(indices, r->indices, bytes) : NULL,
                              bytes, op);
}

static conv_status select_rows(const conv_context *ctx, const convi_select *s, void *queue)
{
    convi_cl_state *state = convi_cl(ctx);
    const select_args args = {(int)s->rows, (int)s->columns, s->threshold};

    conv_status status =
        convi_cl_kernel_once(ctx, convi_cl_source_net, "keep_rows", &state->select);
    if (status == CONV_OK)
        status = convi_cl_clear(ctx, s->kept, sizeof(uint32_t), queue);
    if (status != CONV_OK)
        return status;
    const convi_cl_launch launch = {
        &args, sizeof args, convi_div_up(s->rows, state->select.group), 2, {s->table, s->kept}};
    return convi_cl_run(ctx, &state->select, &launch, queue);
}

const convi_net_device convi_cl_net = {elementwise, reduce, resample, select_rows};
