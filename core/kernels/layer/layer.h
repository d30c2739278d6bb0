/*
 * The microkernels of network layers: GEMM, Winograd's transforms and depthwise filters. Their
 * vectors run across the channels of f32 pixels. Strides are in elements unless they are named in
 * bytes.
 */
#ifndef CONVI_KERNELS_LAYER_LAYER_H
#define CONVI_KERNELS_LAYER_LAYER_H

#include "backend/activation.h"
#include "kernels/kernels.h"

/* A microkernel's epilogue: out = activation(accumulator + residual). */
typedef struct convi_kernel_epilogue {
    float *out;
    const float *residual; /* May be NULL, or `out`. */
    bool activates;
    convi_activation activation;
} convi_kernel_epilogue;

/* Returns the epilogue with its pointers advanced by these offsets. */
static inline convi_kernel_epilogue convi_epilogue_at(convi_kernel_epilogue epilogue,
                                                      ptrdiff_t out_at, ptrdiff_t residual_at)
{
    epilogue.out += out_at;
    if (epilogue.residual)
        epilogue.residual += residual_at;
    return epilogue;
}

/* Memory that a later call will touch, to be prefetched during this one. */
typedef struct convi_prefetch_range {
    uintptr_t start;
    ptrdiff_t bytes;
    ptrdiff_t stride_bytes; /* If not 0, only the first 2 * NR floats at each stride are wanted. */
} convi_prefetch_range;

/* A contiguous part of a pixel's row of the im2col matrix. The list serves as indirection. */
typedef struct convi_segment {
    ptrdiff_t gap; /* The offset from the end of the previous segment, or from the pixel. */
    ptrdiff_t length;
    ptrdiff_t first_weight; /* The row of the panel that multiplies its first input. */
} convi_segment;

/* The stride between two pixels, or a pixel's offset, in each operand. */
typedef struct convi_operand_strides {
    ptrdiff_t in, out, residual;
} convi_operand_strides;

/*
 * Multiplies a rectangle of pixels (M) by one panel of at most NR filters (N), over at most KC
 * inputs (K). The order of each sum does not depend on the size of the rectangle.
 */
typedef struct convi_gemm_pass {
    const void *in;
    ptrdiff_t rows, columns;
    convi_operand_strides y, x;
    const convi_segment *segments;
    const void *weights; /* The panel: [K / KR][filters, padded][KR]. */
    const float *bias;   /* Readable to a whole vector, or NULL. It is added last. */
    ptrdiff_t segment_count, filters;
    ptrdiff_t depth; /* K: the sum of the segments' lengths. */
    convi_kernel_epilogue epilogue;
    convi_prefetch_range next_weights, next_input;
} convi_gemm_pass;

/* Filters as the caller stores them, [filters][channels][taps]. K counts through channels first. */
typedef struct convi_gemm_weights {
    const void *first;
    ptrdiff_t filters, filter_stride, channels, taps;
} convi_gemm_weights;

/*
 * A GEMM microkernel with all that its drivers need to know. Another type of operand, or another
 * instruction for one, is another record.
 */
typedef struct convi_gemm_kernel {
    conv_type in_type, weight_type;
    unsigned needs; /* CONVI_CPU_* bits. */
    int mr, nr;     /* The register tile, in pixels and filters. */
    int kr;         /* The consecutive values of K that one instruction multiplies. */
    int nr_unit;    /* A panel is padded with zeros to a multiple of this many filters. */
    /* Packs rows [first, first + kc) of at most NR filters into a panel. Returns its end. */
    void *(*pack)(const convi_gemm_weights *weights, ptrdiff_t first, ptrdiff_t kc, void *panel);
    void (*run)(const convi_gemm_pass *pass);
    const struct convi_gemm_kernel *narrow; /* NULL, or a variant for few filters. */
} convi_gemm_kernel;

enum { CONVI_WINOGRAD_MAX_M = 4, CONVI_WINOGRAD_MAX_SIDE = 6, CONVI_WINOGRAD_MAX_QUADRANTS = 4 };

/* The epilogue for the m x m outputs of a Winograd tile, with the strides between them. */
typedef struct convi_winograd_epilogue {
    convi_kernel_epilogue epilogue;
    const float *bias; /* Padded to whole vectors. */
    unsigned mask;     /* Output (y, x) is written if bit y * m + x is set. */
    ptrdiff_t out_y, out_x, residual_y, residual_x;
} convi_winograd_epilogue;

/* The largest abs(sample) over all channels, in parts of a tile's input. */
typedef struct convi_tile_magnitudes {
    float tile; /* NaN or infinity if any sample is. */
    /* For each quadrant of 2x2 outputs, over the 2x2 pixels that all four windows contain. */
    float quadrants[CONVI_WINOGRAD_MAX_QUADRANTS];
} convi_tile_magnitudes;

/*
 * The transforms of F(m x m, 3 x 3). A tile has (m + 2)^2 input pixels, and as many points in the
 * transform domain, which lie `stride` apart.
 */
typedef struct convi_winograd_kernels {
    /* These three need at least one vector of channels. */
    void (*input)(const float *const *pixels, ptrdiff_t channels, float *points, ptrdiff_t stride,
                  convi_tile_magnitudes *magnitudes);
    /* The largest abs(sample) of each pixel. A NaN counts as infinity. */
    void (*magnitudes)(const float *const *pixels, ptrdiff_t channels, float *each);
    /* Copies the 3x3 pixels of one window untransformed (im2col). */
    void (*copy_window)(const float *const *pixels, ptrdiff_t channels, float *taps,
                        ptrdiff_t stride);
    /* These two read whole vectors. */
    void (*output)(const float *points, ptrdiff_t stride, ptrdiff_t filters,
                   const convi_winograd_epilogue *to);
    /* Applies the epilogue to one pixel that was summed directly. */
    void (*store)(const float *sums, const float *bias, ptrdiff_t filters,
                  const convi_kernel_epilogue *to);
} convi_winograd_kernels;

/* The filters that share a vector, and the vector of channels that they read. */
typedef struct convi_filter_vector {
    ptrdiff_t channel, filter, filters;
} convi_filter_vector;

enum { CONVI_MAX_LEFT_PAD = 3 };

/* The input pixels under one row of taps. Those outside [begin, end) are zero padding. */
typedef struct convi_tap_row {
    uintptr_t pixels;     /* Their address for the first row of outputs. */
    ptrdiff_t begin, end; /* `begin` is at most CONVI_MAX_LEFT_PAD. */
    int weights;          /* The offset from a vector's bias to [channels][taps][lanes]. */
    unsigned missing;     /* Bit y is set if the whole row is padding for output row y. */
} convi_tap_row;

/* A band of output rows of a depthwise or grouped layer. */
typedef struct convi_depthwise_pass {
    const convi_tap_row *rows;
    const convi_filter_vector *vectors;
    const float *weights; /* [vectors][weights_stride]: each vector's bias, then its taps. */
    const int32_t *lanes; /* [vectors][channels][lanes]: the lane that each filter reads. */
    ptrdiff_t row_count, vector_count, channels, weights_stride;
    ptrdiff_t height, width;
    convi_operand_strides y, x; /* Between outputs, except that `x.in` is between input pixels. */
    convi_kernel_epilogue epilogue;
} convi_depthwise_pass;

typedef struct convi_depthwise_kernel {
    void (*run)(const convi_depthwise_pass *pass);
    int taps, stride;
    bool permutes; /* If not, there is one channel, and each filter reads its own lane. */
} convi_depthwise_kernel;

/* A rectangle of a depthwise 3x3 layer, without a residual. */
typedef struct convi_sliding_pass {
    uintptr_t in; /* The pixel under the first tap of the first output. */
    ptrdiff_t rows, columns, channels;
    ptrdiff_t stride;              /* 1 or 2. */
    convi_operand_strides y, x;    /* `in` is between taps, and `out` between outputs. */
    bool top, left, bottom, right; /* False where the outermost inputs are zero padding. */
    bool short_runs; /* Take few columns per vector, so that memory is read in order. */
    /* Each vector's bias and taps. The last vector ends at the last channel. */
    const float *weights;
    convi_kernel_epilogue epilogue;
} convi_sliding_pass;

/* `count` lines of `length` floats, which start `stride` apart. */
typedef struct convi_lines {
    float *first;
    ptrdiff_t count, length, stride;
} convi_lines;

typedef struct convi_layer_kernels {
    const convi_gemm_kernel *gemm;           /* The fastest first. Ends with a NULL `run`. */
    const convi_winograd_kernels *winograd;  /* For m = 2 and 4. */
    const convi_depthwise_kernel *depthwise; /* Ends with a NULL `run`. */
    void (*sliding)(const convi_sliding_pass *pass);
    /* Transposes a matrix of `rows` x `columns` floats. */
    void (*transpose)(const float *from, ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t columns,
                      float *to, ptrdiff_t to_stride);
    /* Sets element x of line i to from[i * line_stride + x * stride]. A stride may be 0. */
    void (*gather)(const float *from, ptrdiff_t line_stride, ptrdiff_t stride,
                   const convi_lines *to);
} convi_layer_kernels;

#endif
