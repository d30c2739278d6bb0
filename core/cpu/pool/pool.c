/* Creates, runs and destroys the operations of all pooling algorithms. */
#include "cpu/pool/pool.h"

#include <string.h>

/*
 * Runs the tasks unscaled, and again with `overflow_scale` if a sum has overflowed. Scaling every
 * time would flush the smallest samples to zero.
 */
static conv_status run(const convi_op *base, const convi_operands *operands)
{
    const convi_pool_op *op = (const convi_pool_op *)base;
    const convi_partition *p = &op->partition;
    const convi_pool_run unscaled = {op, operands, 1}, scaled = {op, operands, op->overflow_scale};
    if (op->overflow_scale == 1 ||
        convi_parallel_overflows(op->ctx, p->workers, p->tasks, op->task, &unscaled))
        convi_parallel_for(op->ctx, p->workers, p->tasks, op->task, &scaled);
    return CONV_OK;
}

static void destroy(convi_op *base)
{
    convi_free(((convi_pool_op *)base)->ctx, base);
}

convi_pool_op convi_pool_op_of(const conv_context *ctx, const convi_problem *problem,
                               convi_task *task, size_t bytes)
{
    return (convi_pool_op){.op = {.run = run, .destroy = destroy},
                           .bytes = bytes,
                           .ctx = ctx,
                           .reducer = problem->pooling.reducer,
                           .kernels = ctx->kernels->pool->reducers + problem->pooling.reducer,
                           .in = problem->in,
                           .out = problem->out,
                           .y = convi_pool_y(problem),
                           .x = convi_pool_x(problem),
                           .overflow_scale = convi_pool_scale(problem),
                           .task = task};
}

convi_estimate convi_pool_schedule(convi_pool_op *op, const convi_problem *problem, convi_work work)
{
    op->partition = convi_partition_work(op->ctx, &work, problem->workspace_limit);
    op->op.workspace_bytes = op->partition.workspace_bytes;
    return convi_takes(work.seconds);
}

conv_status convi_pool_prepare(const conv_context *ctx, const convi_problem *problem,
                               const void *config, convi_op **made)
{
    const size_t bytes = ((const convi_pool_op *)config)->bytes;
    (void)problem;
    *made = convi_allocate(ctx, 1, bytes);
    if (!*made)
        return CONV_ERR_MEMORY;
    memcpy(*made, config, bytes);
    return CONV_OK;
}
