/*
 * The algorithm "resize": a vertical and a horizontal pass in f32, on strips of columns.
 *
 * The horizontal pass is the slower, so it runs on whichever side has fewer rows. It comes second
 * if the image gets lower. Otherwise it comes first, and fills a circular line buffer. With 2x2
 * taps on floats, one microkernel does both.
 */
#ifndef CONVI_CPU_RESIZE_SEPARABLE_H
#define CONVI_CPU_RESIZE_SEPARABLE_H

#include "cpu/resize/resize.h"

enum { CONVI_RESIZE_RING = 2 * CONVI_RESIZE_ROWS }; /* The rows of the line buffer. */

typedef struct convi_separable_resize {
    convi_resize_op resize;
    bool is_horizontal_first;
    /* Only the taps of each output are copied from a row, since they lie far apart. */
    bool is_sparse;
    bool packs; /* The rows are copied, if sparse or for their strides, and then read. */
    bool prefetches;
    /* The window of a horizontal pass that also does the vertical one, or else 0. */
    ptrdiff_t blended_floats;
    ptrdiff_t channels; /* Those that a task takes: all of them if interleaved, or else 1. */
    ptrdiff_t strips, strip_width; /* In outputs. All but the last strip hold whole groups. */

    void (*run_horizontal)(const convi_resize_horizontal *pass);
    convi_resize_horizontal horizontal; /* Of the whole width, with offsets within each strip. */

    /* A worker's arrays: where they start, in bytes, and the strides of their rows. */
    ptrdiff_t inputs_at, outputs_at, result_at, packed_at, rows_at, weights_at;
    ptrdiff_t output_stride, packed_stride_bytes;
} convi_separable_resize;

/* The column in a line of the first tap of output `x`, in the strip that begins at `left`. */
static inline ptrdiff_t convi_resize_column(const convi_separable_resize *op, ptrdiff_t left,
                                            ptrdiff_t x)
{
    const convi_resize_table *table = &op->resize.x;
    return op->is_sparse ? (x - left) * table->taps : table->first[x] - table->first[left];
}

convi_cpu_compute convi_separable_resize_compute;

#endif
