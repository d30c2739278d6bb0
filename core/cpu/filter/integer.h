/*
 * Filters of u8, u16 and i16 images in integer lanes: exactly where the weights are whole numbers
 * over a divisor, and in fixed point where that keeps the error bound.
 *
 * A task walks down a tile of columns in bands of rows. Microkernels read the image in place,
 * except where a window touches a border. Those parts are first copied, with the border.
 */
#ifndef CONVI_CPU_FILTER_INTEGER_H
#define CONVI_CPU_FILTER_INTEGER_H

#include "cpu/op.h"

enum { CONVI_MAX_INTEGER_SIDE = 127, CONVI_MAX_INTEGER_WEIGHTS = 320 };

/* How a microkernel wants its weights. kernels/filter/integer.h describes each. */
typedef enum convi_tap_order {
    CONVI_TAPS_IN_FILTER,
    CONVI_TAPS_LISTED,
    CONVI_TAPS_SYMMETRIC,
    CONVI_TAPS_DENSE
} convi_tap_order;

typedef struct convi_integer_pass {
    convi_integer_kernel *kernel;
    convi_integer_filter filter;
    convi_tap_order order;
    int first_weight;
} convi_integer_pass;

/* One pass over the whole window, or one along the rows and one down the columns. */
typedef struct convi_integer_method {
    convi_integer_pass passes[2];
    int pass_count;
    double operations; /* Vector instructions for each group of samples. */
    int16_t weights[CONVI_MAX_INTEGER_WEIGHTS];
} convi_integer_method;

/* Each returns whether it has found a method. The problem may be an average, but for the second. */
bool convi_find_exact_method(const convi_integer_kernels *kernels, const convi_problem *problem,
                             convi_integer_method *method);
bool convi_find_fixed_point_method(const convi_integer_kernels *kernels,
                                   const convi_problem *problem, convi_integer_method *method);

/* Puts a pass's weights in its order, in memory of the zone. */
void convi_pack_integer_pass(const convi_integer_method *method, convi_integer_pass *pass,
                             convi_zone *zone);

typedef struct convi_integer_op {
    convi_cpu_op base;
    convi_layout in, out;
    ptrdiff_t planes, width; /* Interleaved channels are one plane, whose width counts samples. */
    ptrdiff_t group, tile, tiles, band;
    ptrdiff_t pad_top, pad_bytes, reach_bytes; /* A window ends `reach_bytes` past its start. */
    /* Outputs from `inside_begin` up to `inside_end` read no border to the left or right. */
    ptrdiff_t inside_begin, inside_end;
    bool prefetches;
    convi_staging staging; /* What all calls share, with all the pieces of the borders. */
    /* A worker's arrays. `narrow` takes the outputs of an image that is narrower than a group. */
    ptrdiff_t staged[2], staged_stride_bytes, piece, lines, lines_stride_bytes, narrow;
    convi_integer_method method;
} convi_integer_op;
CONVI_ASSERT_CONFIG_FITS(convi_integer_op);

convi_cpu_compute convi_integer_compute;

/* Whether the problem is a 2x2 mean with strides of 2, that convi_configure_halving() takes. */
bool convi_is_halving(const convi_problem *problem);
convi_estimate convi_configure_halving(const conv_context *ctx, const convi_problem *problem,
                                       void *config);

/* The time for so many integer vector instructions. */
static inline double convi_integer_seconds(double operations)
{
    return operations * convi_cpu_tuning()->integer_cost / CONVI_CPU_VECTOR_FMAS_PER_SECOND;
}

#endif
