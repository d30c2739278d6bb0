/* The microkernels of a resize: its vertical pass, its horizontal pass, and both at once. */
#ifndef CONVI_KERNELS_RESIZE_H
#define CONVI_KERNELS_RESIZE_H

#include <conv/tensor.h>

#include <stddef.h>
#include <stdint.h>

enum {
    CONVI_RESIZE_ROWS = 4, /* The rows that a horizontal pass takes at once, sharing its weights. */
    CONVI_RESIZE_BLOCK = 16 /* Longer sums are the sums of blocks of this many terms. */
};

/* The weighted sum of `taps` rows of contiguous samples. */
typedef struct convi_resize_vertical {
    const char *const *rows;
    const float *weights;
    ptrdiff_t taps;
    ptrdiff_t count;       /* At least a vector. */
    ptrdiff_t ahead_bytes; /* It prefetches this far past each store. */
} convi_resize_vertical;

/*
 * A horizontal pass over CONVI_RESIZE_ROWS lines of interleaved pixels. It skips weights of 0. It
 * reads up to two vectors past the last tap.
 */
typedef struct convi_resize_horizontal {
    const float *from;
    char *to;
    ptrdiff_t from_stride, to_stride_bytes; /* Between the lines. */
    conv_type type;                         /* Of the results. Only those below 2^31 saturate. */
    ptrdiff_t count;                        /* Of the results in a line. */
    ptrdiff_t channels, taps;
    /* A group is `pixels` outputs, whose first tap is at from[offsets[group]]. */
    ptrdiff_t pixels;
    const int32_t *offsets;
    const int32_t *orders; /* [group][lane]: each lane's first tap, counted from the group's. */
    const float *weights;
    const struct convi_prefetch *ahead; /* Its columns are groups. */
    /* For `run_blending`, a line is a weighted sum of two rows. The first weight is not 0. */
    const float *rows[CONVI_RESIZE_ROWS][2];
    float row_weights[CONVI_RESIZE_ROWS][2];
} convi_resize_horizontal;

/*
 * A horizontal microkernel whose group is one vector. It loads a window of `vectors` vectors, and
 * permutes `taps` taps out of it. The pass has a multiple of those, with weights
 * [group][tap][lane].
 */
typedef struct convi_permuting_kernel {
    void (*run)(const convi_resize_horizontal *pass);
    /* Or NULL. It also does the vertical pass, takes one window for each group, and writes f32. */
    void (*run_blending)(const convi_resize_horizontal *pass);
    int vectors, taps;
    int operations; /* The instructions for each tap. */
} convi_permuting_kernel;

enum { CONVI_RESIZE_WEIGHT_BITS = 14 }; /* Of the fraction of a weight in fixed point. */

/*
 * A horizontal pass that reads rows of bytes in place. A group is one vector, of which each block
 * of 16 bytes is loaded from its own offset, and makes up to four results.
 */
typedef struct convi_resize_blocks {
    ptrdiff_t groups;
    int pairs;              /* Of taps: 1 or 2. */
    int results;            /* Of a block. */
    const int32_t *offsets; /* [group][block] */
    /*
     * [group][pair][2][lane][2]: the indices of the taps in their block, each plus INT16_MIN, and
     * then their weights.
     */
    const int16_t *taps;
} convi_resize_blocks;

typedef struct convi_resize_kernels {
    /* The first reads any type within f32 and writes floats. The second does the reverse,
     * and saturates only sums below 2^31. */
    void (*sum_samples)(conv_type type, const convi_resize_vertical *pass, float *to);
    void (*sum_floats)(conv_type type, const convi_resize_vertical *pass, void *to);
    /* A group is one pixel, with vectors along its channels. The weights are [group][tap]. */
    void (*by_pixels)(const convi_resize_horizontal *pass);
    const convi_permuting_kernel *permuting; /* Ends with a NULL `run`. */
    /*
     * Both passes, on up to two whole rows for each pair, or NULL. It prefetches past its loads
     * instead, and ends by storing a whole vector.
     */
    void (*by_blocks)(const convi_resize_blocks *pass, const convi_resize_vertical *rows,
                      float *to);
} convi_resize_kernels;

#endif
