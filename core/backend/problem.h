/* A convolution or a pooling, checked and put in the one form that algorithms see. */
#ifndef CONVI_BACKEND_PROBLEM_H
#define CONVI_BACKEND_PROBLEM_H

#include "backend/activation.h"
#include "backend/missing_rule.h"
#include "backend/resize.h"
#include "base/layout.h"

#include <conv/rank.h>

#include <string.h>

/* Code tests for the kinds that it handles, and never takes one for the absence of another. */
typedef enum convi_kind {
    /* Output i reads inputs i * stride - pad + tap * dilation: a cross-correlation. */
    CONVI_CONVOLUTION,
    CONVI_POOLING,
    CONVI_RANK,
    /* Its axes have only their taps. It has no border, epilogue or missing data. */
    CONVI_RESIZE,
    /* Input i adds to outputs i * stride - pad + tap * dilation. Core lowers it to convolutions. */
    CONVI_TRANSPOSED
} convi_kind;

enum { CONVI_KINDS = CONVI_TRANSPOSED + 1 };

/* The window along one spatial axis. The output's size implies the padding at the far end. */
typedef struct convi_axis {
    ptrdiff_t taps, stride, dilation, pad;
} convi_axis;

/* What follows the sum: output = convert(activation(sum + bias + residual)), to the output's type.
 */
typedef struct convi_epilogue {
    union {
        const real *bias; /* [out.c]; zeros if the caller gave none. NULL for a pooling. */
        const void *any_bias;
    };
    bool has_residual;
    convi_layout residual;
    convi_activation activation;
} convi_epilogue;

typedef enum convi_reducer { CONVI_REDUCE_MEAN, CONVI_REDUCE_MAX } convi_reducer;

typedef struct convi_pooling {
    convi_reducer reducer;
    bool counts_padding; /* In the divisor of a mean. */
    /* The problem's border fills the padding. Core lowers such poolings for the algorithms. */
    bool has_border;
    ptrdiff_t pad_bottom, pad_right; /* With ceil_mode, the last windows may reach past these. */
    ptrdiff_t pad_back;              /* Likewise, for a volume. */
} convi_pooling;

/*
 * A rank filter, whose window is the problem's three axes. Its algorithms handle depth and missing
 * data themselves, or decline them. An image has one tap along z. Strides, dilations and an output
 * of another type come only from a pooling with a border, so only the general algorithm needs them.
 */
typedef struct convi_rank {
    conv_rank operation; /* Only an algorithm that `takes_compounds` sees the compounds. */
    /* [z.taps][y.taps][x.taps], each 0 or 1; or NULL if all are 1. */
    const uint8_t *footprint;
    ptrdiff_t count; /* Of the 1s. */
    /* With a residual, the output is sign * (result - residual), saturated: a top-hat. */
    int sign;
    double border_value; /* The input's type holds it exactly. */
    /*
     * Samples that are NaN or `missing_value` are left out, the border's value too. Their own
     * outputs are `marker`, as is that of a window with nothing else, or a top-hat that would be
     * NaN. A top-hat that would equal `marker` is `substitute`. The type holds all three exactly.
     */
    bool skips_missing;
    double missing_value, marker, substitute;
} convi_rank;

/* Other kinds' algorithms never see missing data, which backend/missing.h lowers to ordinary
 * problems. */
typedef struct convi_missing {
    convi_missing_method method;
    double value;  /* Marks a missing input, as NaN does. */
    double marker; /* Marks a missing output. */
    /*
     * An output is missing if its anchor is: the sample at this offset within its window.
     * In an ordinary filter this is a hint: outputs with -0 in the middle of their window are
     * discarded, and need not meet the error bounds.
     */
    bool has_anchor;
    ptrdiff_t anchor_y, anchor_x, anchor_z;
} convi_missing;

/* What the rounding error of a convolution's sums depends on. Each is the maximum over filters. */
typedef struct convi_sum_measures {
    double gain;             /* sum(abs(weights)) */
    double mean_partial_sum; /* The mean magnitude of the weights' running sum, divided by gain. */
} convi_sum_measures;

/*
 * The arrays are host memory that lasts only while algorithms are chosen and prepared. The weights
 * and the bias are "reals": values of the `compute_type`. A source that is compiled for that type
 * (base/real.h) reads them directly. Code that sees both types takes the members named `any_...`,
 * and uses convi_real() and its like.
 */
typedef struct convi_problem {
    convi_kind kind;
    /* CONV_F64 if any of the caller's images is, and otherwise CONV_F32. A lowered problem keeps
     * it. */
    conv_type compute_type;
    convi_layout in, out;
    convi_axis y, x;
    convi_axis z; /* For a rank filter, and for volumes, which core lowers for the other kinds. */
    ptrdiff_t groups; /* For a pooling, the number of channels. */
    conv_border border;
    double border_value; /* The `compute_type` holds it exactly. */
    convi_epilogue epilogue;
    convi_missing missing;
    /* An algorithm that can trade speed for memory does so to stay within this. */
    size_t workspace_limit;
    /* The caller has named the algorithm. If not, one may decline where it could never win. */
    bool is_forced;

    /* Only for CONVI_POOLING. */
    convi_pooling pooling;
    /* Only for CONVI_RANK. */
    convi_rank rank;
    /* Only for CONVI_RESIZE. */
    convi_resize resize;

    /*
     * The rest is only for the kinds with weights, which are already flipped if the caller asked.
     * Filter k is [in.c / groups][y.taps][x.taps] at weights + k * filter_stride. A volume's
     * filter is z.taps of those, one after another.
     */
    union {
        const real *weights;
        const void *any_weights;
    };
    ptrdiff_t filter_stride; /* 0 if all the filters are the same. */
    /* Set in place of `weights` for a separable filter; then groups == in.c == out.c. */
    union {
        const real *column;
        const void *any_column;
    };
    union {
        const real *row;
        const void *any_row;
    };
    const void *any_tube; /* The third factor of a volume's separable filter: [z.taps]. */
    conv_precision precision;
    convi_sum_measures sums; /* Set by convi_op_create(), for backend/accuracy.h. */
    bool needs_compensation; /* It is one pass of a problem that plain f32 sums would not serve. */
    bool feeds_integers;     /* It is a pass whose results end in an integer output. */
    bool excludes_layers;    /* Its partial sums must not overflow, as a layer algorithm's may. */
    bool is_blur; /* As convi_is_blur(), in a plan: finite samples must give finite outputs. */
} convi_problem;

static inline bool convi_is_f64(const convi_problem *problem)
{
    return problem->compute_type == CONV_F64;
}

static inline ptrdiff_t convi_real_bytes(const convi_problem *problem)
{
    return convi_is_f64(problem) ? sizeof(double) : sizeof(float);
}

/* The address of reals[index]. */
static inline const void *convi_real_address(const convi_problem *problem, const void *reals,
                                             ptrdiff_t index)
{
    return (const char *)reals + index * convi_real_bytes(problem);
}

static inline double convi_real(const convi_problem *problem, const void *reals, ptrdiff_t index)
{
    return convi_is_f64(problem) ? ((const double *)reals)[index] : ((const float *)reals)[index];
}

/* Rounds a value to the `compute_type`. */
static inline double convi_round_real(const convi_problem *problem, double value)
{
    return convi_is_f64(problem) ? value : (float)value;
}

static inline void convi_set_real(const convi_problem *problem, void *reals, ptrdiff_t index,
                                  double value)
{
    if (convi_is_f64(problem))
        ((double *)reals)[index] = value;
    else
        ((float *)reals)[index] = (float)value;
}

/* Whether an array of reals repeats with this period. */
static inline bool convi_reals_repeat(const convi_problem *problem, const void *reals,
                                      ptrdiff_t count, ptrdiff_t period)
{
    return memcmp(reals, convi_real_address(problem, reals, period),
                  (count - period) * convi_real_bytes(problem)) == 0;
}

/* Whether each channel is filtered or pooled on its own, and all in the same way. */
bool convi_channels_alike(const convi_problem *problem);

/* Whether a convolution of images filters its channels alike, with weights that are all equal. */
bool convi_is_box(const convi_problem *problem);

static inline bool convi_has_weights(const convi_problem *problem)
{
    switch (problem->kind) {
    case CONVI_CONVOLUTION:
    case CONVI_TRANSPOSED:
        return true;
    case CONVI_POOLING:
    case CONVI_RANK:
    case CONVI_RESIZE:
        break;
    }
    return false;
}

static inline bool convi_is_max_pooling(const convi_problem *problem)
{
    return problem->kind == CONVI_POOLING && problem->pooling.reducer == CONVI_REDUCE_MAX;
}

static inline ptrdiff_t convi_window_span(const convi_axis *axis)
{
    return (axis->taps - 1) * axis->dilation + 1;
}

/* The number of inputs, padding included, that `outputs` adjacent outputs read. */
static inline ptrdiff_t convi_input_span(const convi_axis *axis, ptrdiff_t outputs)
{
    return (outputs - 1) * axis->stride + convi_window_span(axis);
}

/* The window's taps along z, which are 1 for an image. */
static inline ptrdiff_t convi_depth_taps(const convi_problem *problem)
{
    return problem->in.d > 0 ? problem->z.taps : 1;
}

/* The number of samples that one output depends on. */
static inline double convi_filter_taps(const convi_problem *problem)
{
    const ptrdiff_t channels = problem->in.c / problem->groups;
    return (double)channels * (double)convi_depth_taps(problem) * (double)problem->y.taps *
           (double)problem->x.taps;
}

/* The number of filters that are stored: one if they are all the same. */
static inline ptrdiff_t convi_distinct_filters(const convi_problem *problem)
{
    return problem->weights && problem->filter_stride ? problem->out.c : 1;
}

/* The number of [y.taps][x.taps] planes in `weights`. */
static inline ptrdiff_t convi_weight_planes(const convi_problem *problem)
{
    return convi_distinct_filters(problem) * convi_depth_taps(problem) *
           (problem->in.c / problem->groups);
}

/* The bytes that a run must read and write. */
static inline double convi_problem_bytes(const convi_problem *problem)
{
    const convi_epilogue *epilogue = &problem->epilogue;
    return convi_packed_bytes(&problem->in) + convi_packed_bytes(&problem->out) +
           (epilogue->has_residual ? convi_packed_bytes(&epilogue->residual) : 0);
}

/* Whether the input, the output or the residual lies in this kind of memory. */
static inline bool convi_problem_uses(const convi_problem *problem, conv_memory memory)
{
    return problem->in.memory == memory || problem->out.memory == memory ||
           (problem->epilogue.has_residual && problem->epilogue.residual.memory == memory);
}

static inline bool convi_has_activation(const convi_problem *problem)
{
    return !convi_is_identity(problem->epilogue.activation);
}

/* A weight of filter `k`, separable or not; `c` counts within the group. */
static inline double convi_weight_f64(const convi_problem *p, ptrdiff_t k, ptrdiff_t c, ptrdiff_t y,
                                      ptrdiff_t x)
{
    if (!p->weights)
        return convi_real(p, p->any_column, y) * convi_real(p, p->any_row, x);
    return convi_real(p, p->any_weights,
                      k * p->filter_stride + (c * p->y.taps + y) * p->x.taps + x);
}

/* The same, in a source whose `real` is the `compute_type`. */
static inline real convi_weight(const convi_problem *problem, ptrdiff_t k, ptrdiff_t c, ptrdiff_t y,
                                ptrdiff_t x)
{
    if (!problem->weights)
        return problem->column[y] * problem->row[x];
    return problem
        ->weights[k * problem->filter_stride + (c * problem->y.taps + y) * problem->x.taps + x];
}

#endif
