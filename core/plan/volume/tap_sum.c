/*
 * A plane pass for depthwise layers, whose 2-D algorithms take one channel for each filter. It runs
 * a layer for each tap along z, which adds to the output of the one before as its residual.
 */
#include "plan/volume/volume.h"

typedef struct tap_sum_op {
    convi_op op;
    const conv_context *ctx;
    ptrdiff_t taps, tap_bytes;
    convi_op *layers[];
} tap_sum_op;

static conv_status run(const convi_op *op, const convi_operands *given)
{
    const tap_sum_op *self = (const tap_sum_op *)op;
    convi_operands operands = *given;
    conv_status status = CONV_OK;
    for (ptrdiff_t tap = 0; tap < self->taps && status == CONV_OK; tap++) {
        status = self->layers[tap]->run(self->layers[tap], &operands);
        operands.in.offset += self->tap_bytes;
        operands.residual = operands.out;
    }
    return status;
}

static void destroy(convi_op *op)
{
    tap_sum_op *self = (tap_sum_op *)op;
    for (ptrdiff_t tap = 0; tap < self->taps; tap++)
        convi_op_destroy(self->layers[tap]);
    convi_free(self->ctx, self);
}

bool convi_volume_sums_taps(const convi_problem *p)
{
    /* The output holds the partial sums, which must neither be rounded nor overflow early. */
    return p->weights && p->z.taps > 1 && p->groups == p->in.c && p->groups == p->out.c &&
           convi_is_interleaved(&p->in) && p->out.type == p->compute_type &&
           !p->epilogue.has_residual && !p->is_blur && !p->needs_compensation;
}

/* `reals` has room for one plane of each filter, and then holds a bias of zeros. */
static conv_status prepare_layers(tap_sum_op *self, const convi_problem *whole,
                                  const char *algorithm, char *reals)
{
    const ptrdiff_t plane = whole->y.taps * whole->x.taps, bytes = plane * convi_real_bytes(whole);
    for (ptrdiff_t tap = 0; tap < self->taps; tap++) {
        convi_problem p = *whole;
        for (ptrdiff_t k = 0; k < convi_distinct_filters(whole); k++)
            memcpy(reals + k * bytes,
                   (const char *)whole->any_weights + (k * self->taps + tap) * bytes, bytes);
        p.any_weights = reals;
        p.filter_stride = whole->filter_stride ? plane : 0;
        p.epilogue.has_residual = tap > 0;
        p.epilogue.residual = p.out;
        if (tap < self->taps - 1) {
            p.epilogue.any_bias = reals + p.out.c * bytes;
            p.epilogue.activation = convi_no_activation();
        }
        const conv_status status = convi_op_create(self->ctx, &p, algorithm, &self->layers[tap]);
        if (status != CONV_OK)
            return status;
        self->op.algorithm = self->layers[tap]->algorithm;
        if (self->layers[tap]->workspace_bytes > self->op.workspace_bytes)
            self->op.workspace_bytes = self->layers[tap]->workspace_bytes;
    }
    return CONV_OK;
}

conv_status convi_tap_sum_create(const conv_context *ctx, const convi_problem *p, ptrdiff_t taps,
                                 ptrdiff_t tap_bytes, const char *algorithm, convi_op **op)
{
    tap_sum_op *self = convi_allocate_zeroed(ctx, 1, sizeof *self + taps * sizeof *self->layers);
    if (!self)
        return CONV_ERR_MEMORY;
    *self = (tap_sum_op){{run, destroy}, ctx, taps, tap_bytes};
    char *reals =
        convi_allocate_zeroed(ctx, p->out.c * (p->y.taps * p->x.taps + 1), convi_real_bytes(p));
    const conv_status status = reals ? prepare_layers(self, p, algorithm, reals) : CONV_ERR_MEMORY;
    convi_free(ctx, reals);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}
