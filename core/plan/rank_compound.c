/*
 * Lowers an opening, a closing or a top-hat to a minimum and a maximum, for any device. The image
 * between the two lies in the workspace.
 */
#include "backend/context.h"
#include "backend/rank.h"
#include "base/arith.h"
#include "base/error.h"
#include "plan/rewrite.h"
#include "runtime/address.h"
#include "runtime/packed.h"

typedef struct compound_op {
    convi_op op;
    const conv_context *ctx;
    convi_op *pass[CONVI_RANK_PASSES];
    size_t between_bytes;
} compound_op;

static conv_status run(const convi_op *op, const convi_operands *given)
{
    const compound_op *self = (const compound_op *)op;
    const convi_address between = convi_address_align(self->ctx, given->workspace, CONVI_ALIGNMENT);
    const convi_address rest = {between.base, between.offset + (ptrdiff_t)self->between_bytes};
    const convi_operands first = {given->in, between, .workspace = rest, .queue = given->queue};
    const convi_operands second = {between, given->out, given->in, rest, given->queue};
    const conv_status status = self->pass[0]->run(self->pass[0], &first);
    return status == CONV_OK ? self->pass[1]->run(self->pass[1], &second) : status;
}

static void destroy(convi_op *op)
{
    compound_op *self = (compound_op *)op;
    for (int i = 0; i < CONVI_RANK_PASSES; i++)
        convi_op_destroy(self->pass[i]);
    convi_free(self->ctx, self);
}

/* A rotation by 180 degrees reverses the order of the elements. */
static uint8_t *rotate_footprint(const conv_context *ctx, const convi_problem *p)
{
    const ptrdiff_t box = convi_footprint_box(p);
    uint8_t *rotated = convi_allocate(ctx, box, 1);
    for (ptrdiff_t i = 0; rotated && i < box; i++)
        rotated[i] = p->rank.footprint[box - 1 - i];
    return rotated;
}

static conv_status create_passes(compound_op *self, const convi_problem *p, const char *algorithm,
                                 const uint8_t *rotated)
{
    convi_layout between = p->in;
    conv_status status = convi_layout_pack(&between, CONVI_ALIGNMENT, &self->between_bytes);
    const size_t own = self->between_bytes + CONVI_ALIGNMENT;
    if (status == CONV_OK && own > p->workspace_limit)
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "the image between the minimum and the maximum needs a workspace of %zu "
                          "bytes, but the limit is %zu",
                          own, p->workspace_limit);
    for (int i = 0; i < CONVI_RANK_PASSES && status == CONV_OK; i++) {
        convi_problem pass = convi_rank_pass(p, i);
        *(i == 0 ? &pass.out : &pass.in) = between;
        if (pass.rank.operation == CONV_RANK_MAX)
            pass.rank.footprint = rotated;
        pass.workspace_limit -= own;
        status = convi_op_create(self->ctx, &pass, algorithm, &self->pass[i]);
        if (status == CONV_OK && own + self->pass[i]->workspace_bytes > self->op.workspace_bytes)
            self->op.workspace_bytes = own + self->pass[i]->workspace_bytes;
    }
    return status;
}

conv_status convi_rank_compound_create(const conv_context *ctx, const convi_problem *problem,
                                       const char *algorithm, convi_op **op)
{
    compound_op *self = convi_allocate(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    *self = (compound_op){{run, destroy}, ctx};
    uint8_t *rotated = problem->rank.footprint ? rotate_footprint(ctx, problem) : NULL;
    const conv_status status = problem->rank.footprint && !rotated
                                   ? CONV_ERR_MEMORY
                                   : create_passes(self, problem, algorithm, rotated);
    convi_free(ctx, rotated);
    if (status != CONV_OK) {
        destroy(&self->op);
        return status;
    }
    self->op.algorithm = self->pass[0]->algorithm;
    *op = &self->op;
    return CONV_OK;
}
