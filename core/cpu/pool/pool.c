#include "cpu/pool/pool.h"

#include <string.h>

void convi_pool_run_tasks(const conv_context *ctx, int workers, ptrdiff_t tasks, convi_task *task,
                          convi_pool_run run)
{
    const convi_pool_run unscaled = {run.op, run.operands, 1};
    if (run.scale == 1 || convi_parallel_overflows(ctx, workers, tasks, task, &unscaled))
        convi_parallel_for(ctx, workers, tasks, task, &run);
}

static conv_status run(const convi_op *base, const convi_operands *operands)
{
    const convi_pool_op *op = (const convi_pool_op *)base;
    convi_pool_run_tasks(op->ctx, op->workers, op->tasks, op->task,
                         (convi_pool_run){op, operands, op->overflow_scale});
    return CONV_OK;
}

static void destroy(convi_op *base)
{
    convi_free(((convi_pool_op *)base)->ctx, base);
}

convi_pool_op convi_pool_op_of(const conv_context *ctx, const convi_problem *problem)
{
    const convi_pool_kernels *kernels = ctx->kernels->pool;
    return (convi_pool_op){.op = {.run = run, .destroy = destroy},
                           .ctx = ctx,
                           .reducer =
                               convi_is_max_pooling(problem) ? &kernels->maximum : &kernels->sum,
                           .in = problem->in,
                           .out = problem->out,
                           .y = convi_pool_y(problem),
                           .x = convi_pool_x(problem),
                           .maximum = convi_is_max_pooling(problem),
                           .overflow_scale = convi_pool_scale(problem)};
}

conv_status convi_pool_op_keep(const convi_pool_op *op, size_t bytes, convi_op **made)
{
    *made = convi_allocate(op->ctx, 1, bytes);
    if (!*made)
        return CONV_ERR_MEMORY;
    memcpy(*made, op, bytes);
    return CONV_OK;
}
