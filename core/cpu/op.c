/* Prepares, runs and destroys the operations of all the CPU's algorithms. */
#include "cpu/op.h"

typedef struct job {
    const convi_cpu_op *op;
    const convi_operands *operands;
    float scale;
} job;

static void run_task(const void *argument, ptrdiff_t index, int worker)
{
    const job *j = argument;
    const convi_partition *p = &j->op->partition;
    convi_cpu_task task = {.operands = j->operands, .scale = j->scale};
    task.strip = convi_take_index(&index, p->adjacent_strips);
    task.first_row = convi_take_index(&index, p->bands) * p->band;
    task.end_row = convi_min(task.first_row + p->band, p->rows);
    task.strip += index * p->adjacent_strips;
    if (p->worker_bytes > 0)
        task.memory = convi_aligned_workspace(j->operands) + worker * p->worker_bytes;
    j->op->compute(j->op, task);
    if (j->op->streams)
        j->op->kernels->fence();
}

/* The first attempt is unscaled, since scaling would flush the smallest samples to zero. */
static conv_status run(const convi_op *base, const convi_operands *operands)
{
    const convi_cpu_op *op = (const convi_cpu_op *)base;
    const convi_partition *p = &op->partition;
    const job unscaled = {op, operands, 1}, scaled = {op, operands, op->overflow_scale};
    if (op->saturates)
        convi_parallel_saturating(op->ctx, p->workers, p->tasks, run_task, &unscaled);
    else if (op->overflow_scale == 1 ||
             convi_parallel_overflows(op->ctx, p->workers, p->tasks, run_task, &unscaled))
        convi_parallel_for(op->ctx, p->workers, p->tasks, run_task, &scaled);
    return CONV_OK;
}

void convi_cpu_destroy(convi_op *op)
{
    convi_cpu_op *self = (convi_cpu_op *)op;
    for (int i = 0; i < CONVI_COUNT(self->inner); i++)
        convi_op_destroy(self->inner[i]);
    convi_zone_clear(&self->zone);
    convi_free(self->ctx, self);
}

convi_cpu_op convi_cpu_op_with(const conv_context *ctx, const convi_kernels *kernels, size_t bytes,
                               convi_cpu_compute *compute, convi_cpu_finish *finish)
{
    convi_cpu_op op = {{run, convi_cpu_destroy}, ctx, kernels, bytes, compute, finish};
    op.overflow_scale = 1;
    op.zone = (convi_zone){&ctx->allocator, SIZE_MAX};
    return op;
}

convi_estimate convi_cpu_schedule(convi_cpu_op *op, const convi_problem *problem, convi_work work)
{
    op->partition = convi_partition_work(op->ctx, &work, problem->workspace_limit);
    return convi_takes(work.seconds);
}

conv_status convi_cpu_prepare(const conv_context *ctx, const convi_problem *problem,
                              const void *config, convi_op **made)
{
    const size_t bytes = ((const convi_cpu_op *)config)->bytes;
    convi_cpu_op *op = convi_allocate(ctx, 1, bytes);
    if (!op)
        return CONV_ERR_MEMORY;
    memcpy(op, config, bytes);
    const conv_status status = op->finish ? op->finish(op, problem) : CONV_OK;
    if (status != CONV_OK) {
        convi_op_destroy(&op->op);
        return status;
    }
    const size_t each = (size_t)op->partition.worker_bytes;
    op->op.workspace_bytes = each > 0 ? op->partition.workers * each + CONVI_ALIGNMENT : 0;
    *made = &op->op;
    return CONV_OK;
}

conv_status convi_cpu_keep_weights(convi_cpu_op *op, convi_problem *p)
{
    const size_t bytes = convi_real_bytes(p);
    if (p->weights) {
        const ptrdiff_t count = convi_weight_planes(p) * p->y.taps * p->x.taps;
        p->any_weights = convi_zone_copy(&op->zone, p->any_weights, count, bytes);
    } else {
        p->any_column = convi_zone_copy(&op->zone, p->any_column, p->y.taps, bytes);
        p->any_row = convi_zone_copy(&op->zone, p->any_row, p->x.taps, bytes);
    }
    p->epilogue.any_bias = convi_zone_copy(&op->zone, p->epilogue.any_bias, p->out.c, bytes);
    return op->zone.status;
}
