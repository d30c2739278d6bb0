#include "cpu/pool/pool.h"

#include <string.h>

static conv_status run(const convi_op *base, const convi_operands *operands)
{
    const convi_pool_op *op = (const convi_pool_op *)base;
    const convi_pool_run argument = {op, operands};
    convi_parallel_for(op->ctx, op->workers, op->tasks, op->task, &argument);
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
                           .reducer = problem->pooling.maximum ? &kernels->maximum : &kernels->sum,
                           .in = problem->in,
                           .out = problem->out,
                           .y = convi_pool_y(problem),
                           .x = convi_pool_x(problem),
                           .maximum = problem->pooling.maximum};
}

conv_status convi_pool_op_keep(const convi_pool_op *op, size_t bytes, convi_op **made)
{
    *made = convi_allocate(op->ctx, 1, bytes);
    if (!*made)
        return CONV_ERR_MEMORY;
    memcpy(*made, op, bytes);
    return CONV_OK;
}
