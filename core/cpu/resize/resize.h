/* What the CPU's algorithms for resizing share. */
#ifndef CONVI_CPU_RESIZE_H
#define CONVI_CPU_RESIZE_H

#include "cpu/cpu.h"
#include "cpu/op.h"

/* The first member of each algorithm's struct. */
typedef struct convi_resize_op {
    convi_cpu_op base;
    convi_layout in, out;
    convi_resize_table y, x;
} convi_resize_op;

/* Outputs [top, bottom) by [left, right) of one plane. */
typedef struct convi_resize_region {
    ptrdiff_t n, c, top, bottom, left, right;
    double scale; /* A power of two for the sums: 1, or less to prevent an overflow. */
} convi_resize_region;

/* Computes a region in f64, for any types and strides, with no workspace. */
void convi_resize_in_f64(const convi_resize_op *op, const convi_operands *operands,
                         convi_resize_region region);

/* The most columns from the first tap of an output to that of the `n`th after it. */
static inline ptrdiff_t convi_resize_reach(const convi_resize_axis *x, ptrdiff_t n)
{
    /* The margin is for the rounding of positions that are not whole multiples. */
    const double columns = (double)n * x->stride / x->unit + (convi_resize_is_exact(x) ? 0 : 1e-3);
    const ptrdiff_t whole = (ptrdiff_t)columns;
    return n == 0 ? 0 : whole + ((double)whole < columns);
}

/*
 * Configures the form of the algorithm "resize" that takes both passes at once, if that is faster
 * than `best`. Otherwise it returns `best`, and leaves the configuration alone.
 */
convi_estimate convi_configure_fused_resize(const conv_context *ctx, const convi_problem *problem,
                                            convi_estimate best, void *config);

#endif
