/* Plans cl/net.cl. */
#include "backend_opencl/algorithms.h"
#include "backend_opencl/cl/net.h"
#include "backend_opencl/runtime/op.h"

#include <string.h>

enum { RUN = 4, FULL_ITEMS = 1024 /* For each compute unit. */ };

static loop_nest nest_of(const convi_loops *given)
{
    loop_nest nest = {0};
    for (const convi_loop *each = given->loop; each < given->loop + given->rank; each++)
        add_loop(&nest, (loop){each->count, each->a_stride, each->b_stride, each->out_stride});
    return nest;
}

static convi_cl_recipe recipe_for(const conv_context *ctx, const char *kernel, const void *job,
                                  size_t job_bytes, wide items)
{
    const int group = convi_cl(ctx)->group;
    return (convi_cl_recipe){{convi_cl_source_net, group, .is_elastic = true},
                             kernel,
                             job,
                             job_bytes,
                             convi_cl_groups(group, convi_max((ptrdiff_t)items, 1))};
}

/* With work to spare, a work-item finds one place, and goes on from it along the coarsest loop. */
static conv_status elementwise(const conv_context *ctx, const convi_elementwise *e, convi_op **op)
{
    elementwise_job job = {nest_of(&e->loops),         .run = 1,      .function = e->function,
                           .type = type_code(e->type), .low = e->low, .high = e->high};
    const bool is_large = job.loops.count >= (wide)RUN * FULL_ITEMS * convi_cl(ctx)->units;
    for (int i = job.loops.rank - 1; is_large && i >= 0 && job.run == 1; i--) {
        loop *split = &job.loops.loop[i];
        if (split->count % RUN != 0)
            continue;
        split->count /= RUN;
        job.loops.count /= RUN;
        job.run = RUN;
        job.a_stride = split->a_stride * split->count;
        job.b_stride = split->b_stride * split->count;
        job.out_stride = split->out_stride * split->count;
    }
    const convi_cl_recipe recipe =
        recipe_for(ctx, "elementwise", &job, sizeof job, job.loops.count);
    return convi_cl_op_create(ctx, &recipe, NULL, 0, op);
}

/* Teams form where their members read side by side, or where the outputs are too few. */
static conv_status reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op)
{
    enum { RUN_TEAM = 32 };
    const convi_cl_state *device = convi_cl(ctx);
    reduce_job job = {nest_of(&r->kept), nest_of(&r->reduced), r->reduction, 1};
    const bool in_runs = r->reduced.loop[0].a_stride == 1 && r->reduced.loop[0].b_stride <= 1;
    while (job.team < CONVI_CL_MIN_GROUP && 4 * job.team <= job.reduced.count &&
           ((in_runs && job.team < RUN_TEAM) ||
            job.team * job.kept.count < (wide)FULL_ITEMS * device->units))
        job.team *= 2;
    const convi_cl_recipe recipe =
        recipe_for(ctx, "reduce", &job, sizeof job, job.kept.count * job.team);
    return convi_cl_op_create(ctx, &recipe, NULL, 0, op);
}

static conv_status resample(const conv_context *ctx, const convi_resample *r, convi_op **op)
{
    const convi_loop along = r->loops.loop[r->along];
    resample_job job = {nest_of(&r->loops), along.a_stride};
    job.loops.along = r->along;
    job.loops.loop[r->along].a_stride = 0;
    const convi_cl_recipe recipe = recipe_for(ctx, "resample", &job, sizeof job, job.loops.count);
    const size_t bytes = along.count * sizeof *r->blends;
    void *blends = convi_allocate(ctx, bytes, 1);
    return convi_cl_op_create(ctx, &recipe, blends ? memcpy(blends, r->blends, bytes) : NULL, bytes,
                              op);
}

static conv_status select_rows(const conv_context *ctx, const convi_select *s, void *queue)
{
    convi_cl_state *state = convi_cl(ctx);
    const select_job job = {(int)s->rows, (int)s->columns, s->threshold};

    conv_status status =
        convi_cl_kernel_once(ctx, convi_cl_source_net, "keep_rows", &state->select);
    if (status == CONV_OK)
        status = convi_cl_clear(ctx, s->kept, sizeof(uint32_t), queue);
    if (status != CONV_OK)
        return status;
    const convi_cl_launch launch = {
        &job, sizeof job, convi_div_up(s->rows, state->select.group), 2, {s->table, s->kept}};
    return convi_cl_run(ctx, &state->select, &launch, queue);
}

const convi_net_device convi_cl_net = {elementwise, reduce, resample, select_rows};
