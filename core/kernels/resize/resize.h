/* The microkernels of a resize: its vertical pass, and two forms of its horizontal pass. */
#ifndef CONVI_KERNELS_RESIZE_H
#define CONVI_KERNELS_RESIZE_H

#include <conv/tensor.h>

#include <stddef.h>

enum {
    CONVI_RESIZE_ROWS = 4, /* The rows that a horizontal pass takes at once, sharing its weights. */
    CONVI_RESIZE_BLOCK = 16 /* Longer sums are the sums of blocks of this many terms. */
};

/* The weighted sum of `taps` rows of contiguous samples. */
typedef struct convi_resize_vertical {
    const char *const *rows;
    const float *weights;
    ptrdiff_t taps;
    ptrdiff_t count; /* At least a vector. */
} convi_resize_vertical;

/*
 * A horizontal pass over CONVI_RESIZE_ROWS lines of interleaved pixels. It skips weights of 0. It
 * reads up to two vectors past the last tap, and writes up to one past the last output.
 */
typedef struct convi_resize_horizontal {
    const float *from;
    float *to;
    ptrdiff_t from_stride, to_stride; /* Between the lines. */
    ptrdiff_t channels, taps;
    /* A group is `pixels` outputs, whose first tap is at from[offsets[group]]. */
    ptrdiff_t groups, pixels;
    const int32_t *offsets;
    const int32_t *orders; /* [groups][lanes]: each lane's first tap, counted from the group's. */
    const float *weights;
} convi_resize_horizontal;

typedef struct convi_resize_kernels {
    /* The first reads any type within f32 and writes floats. The second does the reverse,
     * and saturates only sums below 2^31. */
    void (*sum_samples)(conv_type type, const convi_resize_vertical *pass, float *to);
    void (*sum_floats)(conv_type type, const convi_resize_vertical *pass, void *to);
    /* A group is one pixel, with vectors along its channels. The weights are [groups][taps]. */
    void (*by_pixels)(const convi_resize_horizontal *pass);
    /*
     * A group is one vector, whose lanes are permuted from a window of 1 or 2 vectors. That holds
     * two taps, so `taps` is even. The weights are [groups][taps][lanes]. NULL without vectors.
     */
    void (*by_permutes[2])(const convi_resize_horizontal *pass);
} convi_resize_kernels;

#endif
