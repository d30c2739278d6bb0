/* A convolution, a pooling, a rank filter or a resize, and its tensors in guarded host memory. */
#ifndef CONV_TESTS_PROBLEM_H
#define CONV_TESTS_PROBLEM_H

#include "layouts.h"
#include "reference.h"

#include <conv/pool.h>
#include <conv/rank.h>
#include <conv/resize.h>

typedef enum weight_form { WEIGHTS_SHARED, WEIGHTS_SEPARABLE, WEIGHTS_FULL } weight_form;

/* A count that is left 0 means 1. `filters` and `groups` are for WEIGHTS_FULL. */
typedef struct problem_shape {
    int64_t batch, channels, height, width;
    int64_t filters, groups, kernel_height, kernel_width;
    weight_form form;
    conv_border border;
    conv_type in_type, out_type;
    unsigned in_layout, out_layout, weight_layout;
    bool symmetric;    /* The weights read the same backwards. */
    bool same_filters; /* WEIGHTS_FULL, with a stride of 0 between the filters. */
    bool unfilled;     /* The caller will fill the input. */
} problem_shape;

typedef struct problem {
    conv_desc desc;
    guarded input, output, residual, weights, column, row, bias;
    bool in_place; /* A run starts by copying the residual to the output, and reads it there. */
    bool is_hard;  /* The input is not noise, so rounding errors may not cancel. */
    /* One of these says that `pool`, `rank` or `resize` describes the operation, and not `desc`. */
    bool pools, ranks, resizes;
    conv_pool_desc pool;
    conv_rank_desc rank; /* Its footprint lies in `weights`. */
    conv_resize_desc resize;
} problem;

/*
 * Creates a problem of random data, with weights that spread the outputs over their type's range.
 * `settings` gives the window, the padding, the border's value, the flip and the clamp; NULL means
 * "same" padding.
 */
problem problem_create(rng *random, problem_shape shape, const conv_desc *settings);
void problem_destroy(problem *p);

void problem_add_bias(problem *p, rng *random);
void problem_add_residual(problem *p, rng *random, conv_type type, unsigned layout);
void problem_add_residual_in_place(problem *p, rng *random);

/* Gives every weight a random value from `low` to `high`. */
void problem_fill_weights(const problem *p, rng *random, double low, double high);

/* Whether the back end under test computes in f64. */
bool test_has_f64(void);

/* Any type of sample that the back end takes. */
conv_type draw_sample_type(rng *random);

/* Whether the problem is computed in f64. */
bool problem_is_f64(const problem *p);

/* How many products each output sums. */
int64_t problem_taps(const problem *p);

/* Passes the whole problem, and then `remark`, to test_note(). */
void problem_note(const problem *p, const char *remark);

static inline bool is_float_type(conv_type type)
{
    return type == CONV_F32 || type == CONV_F64;
}

/* The largest value that the tests put in an image of this type. */
static inline double full_scale(conv_type type)
{
    return is_float_type(type) ? 1 : reference_round(type, INFINITY);
}

/* The smallest value, for images that may be negative. */
static inline double lowest_value(conv_type type)
{
    return is_float_type(type) ? -1 : reference_round(type, -INFINITY);
}

#endif
