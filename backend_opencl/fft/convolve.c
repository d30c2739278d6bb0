/* Convolution by tiled FFT, for large windows. */
#include "algorithms.h"
#include "fft/correlator.h"
#include "memory/address.h"

#include <string.h>

/* Windows up to this size stay with the direct sums, which are exact on integers, if those do. */
enum { SMALL_TAPS = 9 * 9, SMALL_HANDICAP = 4, MOST_SMALL_SPECTRA = 256 };

typedef struct fft_op {
    convi_op op;
    convi_cl_correlator filters;
    ptrdiff_t images;
    void *weights;
} fft_op;

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const fft_op *self = (const fft_op *)op;
    convi_cl_correlation work = {self->filters.whole, self->images, 0, *operands, self->weights};
    work.operands.workspace =
        convi_address_align(self->filters.ctx, operands->workspace, CONVI_ALIGNMENT);
    return convi_cl_correlate(&self->filters, work);
}

static void destroy(convi_op *op)
{
    fft_op *self = (fft_op *)op;
    convi_cl_correlator_release(&self->filters);
    convi_cl_free(self->weights);
    convi_free(self->filters.ctx, self);
}

static conv_status upload_weights(const conv_context *ctx, const convi_problem *p, void **buffer)
{
    const ptrdiff_t channels = p->in.c / p->groups, planes = convi_cl_stored_filters(p) * channels;
    const size_t bytes = (p->out.c + planes * p->y.taps * p->x.taps) * sizeof(float);
    float *weights = convi_allocate(ctx, bytes, 1);
    if (!weights)
        return CONV_ERR_MEMORY;
    float *next = (float *)memcpy(weights, p->bias, p->out.c * sizeof(float)) + p->out.c;
    for (ptrdiff_t plane = 0; plane < planes; plane++)
        for (ptrdiff_t y = 0; y < p->y.taps; y++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++)
                *next++ = convi_weight(p, plane / channels, plane % channels, y, x);
    return convi_cl_hand_over(ctx, weights, bytes, buffer);
}

static bool applies(const conv_context *ctx, const convi_problem *problem, const char **why)
{
    const ptrdiff_t channels = problem->in.c / problem->groups;
    *why = "a layer with so many small filters would have far larger spectra than images";
    if (problem->y.taps * problem->x.taps <= SMALL_TAPS &&
        channels * convi_cl_stored_filters(problem) > MOST_SMALL_SPECTRA)
        return false;
    return isfinite(convi_cl_choose_tiling(ctx, problem, why).seconds);
}

static double cost(const conv_context *ctx, const convi_problem *problem)
{
    const char *why;
    const bool is_small = problem->y.taps * problem->x.taps <= SMALL_TAPS;
    return convi_cl_choose_tiling(ctx, problem, &why).seconds * (is_small ? SMALL_HANDICAP : 1);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem, convi_op **op)
{
    fft_op *self = convi_allocate_zeroed(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    const char *why;
    const convi_cl_tiling tiling = convi_cl_choose_tiling(ctx, problem, &why);
    self->op = (convi_op){run, destroy, tiling.workspace_bytes + CONVI_ALIGNMENT};
    self->images = problem->out.n;
    conv_status status = convi_cl_correlator_prepare(ctx, problem, &tiling, false, &self->filters);
    if (status == CONV_OK)
        status = upload_weights(ctx, problem, &self->weights);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}

const convi_algorithm convi_cl_fft = {"fft", applies, cost, prepare};
