/* Runs backend/missing.h on a GPU: three operations on whole tensors, which lie in the workspace.
 */
#include "gpu/missing.h"

#include "backend/context.h"
#include "runtime/address.h"

enum { SPLIT, FILTER, MERGE, STEPS };

typedef struct missing_op {
    convi_op op;
    const conv_context *ctx;
    convi_op *step[STEPS];
    ptrdiff_t split_bytes, filtered_bytes;
} missing_op;

static conv_status run(const convi_op *op, const convi_operands *given)
{
    const missing_op *self = (const missing_op *)op;
    const convi_address split = convi_address_align(self->ctx, given->workspace, CONVI_ALIGNMENT);
    const convi_address filtered = {split.base, split.offset + self->split_bytes};
    const convi_address rest = {split.base, filtered.offset + self->filtered_bytes};
    const convi_operands operands[STEPS] = {
        {.in = given->in, .out = split, .queue = given->queue},
        {.in = split, .out = filtered, .workspace = rest, .queue = given->queue},
        {.in = filtered, .out = given->out, .residual = split, .queue = given->queue}};
    conv_status status = CONV_OK;
    for (int i = 0; i < STEPS && status == CONV_OK; i++)
        status = self->step[i]->run(self->step[i], &operands[i]);
    return status;
}

static void destroy(convi_op *op)
{
    missing_op *self = (missing_op *)op;
    for (int i = 0; i < STEPS; i++)
        convi_op_destroy(self->step[i]);
    convi_free(self->ctx, self);
}

static conv_status prepare(missing_op *self, const convi_problem *p, const char *algorithm,
                           convi_missing_step *make_step)
{
    const conv_context *ctx = self->ctx;
    const convi_missing_tile whole = {
        p->in.n, p->in.c, p->out.h, p->out.w, convi_is_interleaved(&p->in), 1};
    convi_missing_job job;
    convi_problem ordinary;
    conv_status status = convi_missing_lower(p, whole, &job, &ordinary);
    if (status != CONV_OK)
        return status;
    if (convi_missing_has_weights(job.rule.method)) { /* They are further images of the batch. */
        ordinary.in.n = ordinary.out.n = 2 * p->in.n;
        ordinary.in.n_stride = job.split.n_stride;
        ordinary.out.n_stride = job.filtered.n_stride;
    }
    status = convi_missing_prepare(ctx, &job, &ordinary, algorithm, &self->step[FILTER]);
    if (status != CONV_OK)
        return status;
    self->split_bytes = convi_missing_bytes(&job, &job.split);
    self->filtered_bytes = convi_missing_bytes(&job, &job.filtered);
    self->op.algorithm = self->step[FILTER]->algorithm;
    self->op.workspace_bytes = (size_t)(self->split_bytes + self->filtered_bytes) +
                               self->step[FILTER]->workspace_bytes + CONVI_ALIGNMENT;

    convi_missing_filter *filters = convi_missing_filters(ctx, p);
    status = filters ? make_step(ctx, &job, NULL, &self->step[SPLIT]) : CONV_ERR_MEMORY;
    if (status == CONV_OK)
        status = make_step(ctx, &job, filters, &self->step[MERGE]);
    convi_free(ctx, filters);
    return status;
}

conv_status convi_gpu_missing(const conv_context *ctx, const convi_problem *problem,
                              const char *algorithm, convi_missing_step *make_step, convi_op **op)
{
    missing_op *self = convi_allocate(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    *self = (missing_op){.op = {.run = run, .destroy = destroy}, .ctx = ctx};
    const conv_status status = prepare(self, problem, algorithm, make_step);
    if (status != CONV_OK) {
        destroy(&self->op);
        return status;
    }
    *op = &self->op;
    return CONV_OK;
}
