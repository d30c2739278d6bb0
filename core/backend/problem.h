/* An operation that has been checked and put in the one form that algorithms see. */
#ifndef CONVI_BACKEND_PROBLEM_H
#define CONVI_BACKEND_PROBLEM_H

#include "backend/missing_rule.h"
#include "base/layout.h"

#include <conv/convolution.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Output i reads inputs i * stride - pad + tap * dilation. The output's size implies the rest. */
typedef struct convi_axis {
    ptrdiff_t taps, stride, dilation, pad;
} convi_axis;

typedef enum convi_operation {
    CONVI_CONVOLUTION = 0,
    CONVI_POOLING,
    /* Input i adds to outputs i * stride - pad + tap * dilation. Core makes convolutions of it. */
    CONVI_TRANSPOSED
} convi_operation;

/* Of the problem's other fields, pooling uses the input, the output, the axes and the limit. */
typedef struct convi_pooling {
    bool maximum, counts_padding;
    ptrdiff_t pad_bottom, pad_right; /* The last windows may reach past these. */
} convi_pooling;

/* Algorithms never see missing data, which backend/missing.h lowers to ordinary problems. */
typedef struct convi_missing {
    convi_missing_method method;
    float value, marker; /* Of missing inputs, besides NaN, and of missing outputs. */
    /* An output is missing if its anchor is: the sample this far from its window's first. */
    bool has_anchor;
    ptrdiff_t anchor_y, anchor_x;
} convi_missing;

/* What the rounding error of a filter's sums depends on. Each is at least that of every filter. */
typedef struct convi_sum_measures {
    double gain;             /* sum(abs(weights)) */
    double mean_partial_sum; /* The mean magnitude of the weights' running sum, over the gain. */
} convi_sum_measures;

/*
 * Always a cross-correlation: flipped weights are already turned. The arrays are host memory that
 * lasts only while algorithms are chosen and prepared.
 */
typedef struct convi_problem {
    convi_layout in, out, residual;
    bool has_residual;
    convi_axis y, x;
    ptrdiff_t groups;
    conv_border border;
    float border_value;
    float clamp_min, clamp_max;

    /* Filter k is [in.c / groups][y.taps][x.taps] at weights + k * filter_stride. */
    const float *weights;
    ptrdiff_t filter_stride; /* 0 if all the filters are the same. */
    /* Set in place of `weights` for a separable filter; then groups == in.c == out.c. */
    const float *column, *row;
    const float *bias;       /* [out.c]; zeros if the caller gave none. */
    convi_sum_measures sums; /* Set by convi_op_create(), for backend/accuracy.h. */
    bool needs_compensation; /* It is one pass of a problem that plain f32 sums would not serve. */
    bool excludes_layers;    /* Its partial sums must not overflow, as a layer algorithm's may. */
    bool is_blur; /* As convi_is_blur(), in a plan: finite samples must give finite outputs. */

    /* An algorithm that can trade speed for memory does so to stay within this. */
    size_t workspace_limit;
    conv_precision precision;

    convi_operation operation;
    convi_pooling pooling;
    convi_missing missing;
} convi_problem;

/* Brings a caller's description to this version's size, as the next two functions need it. */
conv_status convi_desc_read(const conv_desc *given, conv_desc *desc);

/* Checks a description, and fills all of `problem` but the arrays. */
conv_status convi_problem_read(const conv_desc *desc, const conv_tensor *input,
                               const conv_tensor *output, convi_problem *problem);

/* For a problem whose `out` has only its sizes: checks the output against them, and takes it. */
conv_status convi_problem_read_output(const conv_tensor *output, convi_problem *problem);
conv_status convi_problem_output_size(const convi_problem *problem, int64_t size[4]);

/* Fills the arrays. They lie in `*storage`, which the caller frees with convi_free(). */
conv_status convi_problem_load_weights(const conv_context *ctx, const conv_desc *desc,
                                       convi_problem *problem, float **storage);

/* Points a problem at copies of its arrays, for an algorithm that runs on them as they are. */
conv_status convi_problem_keep_weights(const conv_context *ctx, convi_problem *problem,
                                       float **storage);

/* Whether each channel is filtered on its own, with the same weights and bias. */
bool convi_channels_alike(const convi_problem *problem);

static inline ptrdiff_t convi_window_span(const convi_axis *axis)
{
    return (axis->taps - 1) * axis->dilation + 1;
}

/* The weights that one output depends on. */
static inline double convi_filter_taps(const convi_problem *problem)
{
    const ptrdiff_t channels = problem->in.c / problem->groups;
    return (double)channels * (double)problem->y.taps * (double)problem->x.taps;
}

/* What a run reads and writes, at least. */
static inline double convi_problem_bytes(const convi_problem *problem)
{
    return convi_packed_bytes(&problem->in) + convi_packed_bytes(&problem->out) +
           (problem->has_residual ? convi_packed_bytes(&problem->residual) : 0);
}

/* Whether the input, the output or the residual lies in this kind of memory. */
static inline bool convi_problem_uses(const convi_problem *problem, conv_memory memory)
{
    return problem->in.memory == memory || problem->out.memory == memory ||
           (problem->has_residual && problem->residual.memory == memory);
}

static inline bool convi_has_clamp(const convi_problem *problem)
{
    return problem->clamp_min > -INFINITY || problem->clamp_max < INFINITY;
}

/* A weight of filter `k`, separable or not; `c` counts within the group. */
static inline float convi_weight(const convi_problem *problem, ptrdiff_t k, ptrdiff_t c,
                                 ptrdiff_t y, ptrdiff_t x)
{
    if (!problem->weights)
        return problem->column[y] * problem->row[x];
    return problem
        ->weights[k * problem->filter_stride + (c * problem->y.taps + y) * problem->x.taps + x];
}

#ifdef __cplusplus
}
#endif

#endif
