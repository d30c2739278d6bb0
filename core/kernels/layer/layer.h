/* The kernels of network layers. Their vectors run across the channels of f32 pixels. */
#ifndef CONVI_KERNELS_LAYER_LAYER_H
#define CONVI_KERNELS_LAYER_LAYER_H

#include "backend/activation.h"
#include "kernels/kernels.h"

enum { CONVI_LINE_FLOATS = CONVI_CACHE_LINE / sizeof(float) };

/* Where sums go: out = clamp(sum + residual). */
typedef struct convi_kernel_epilogue {
    float *out;
    const float *residual; /* May be NULL, or `out`. */
    bool activates;
    convi_activation activation;
} convi_kernel_epilogue;

/* The sink for the pixel and filter that lie so many floats on. */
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
    ptrdiff_t
        stride_bytes; /* If not 0, only the width of two panels is wanted of every so many bytes. */
} convi_prefetch_range;

/* Adjacent inputs that a pixel's sums run over. */
typedef struct convi_segment {
    ptrdiff_t gap; /* Floats from the end of the segment before it, or from the pixel. */
    ptrdiff_t length;
    ptrdiff_t first_weight; /* The row of the weights that its first input meets. */
} convi_segment;

/* From one pixel to another, in floats. */
typedef struct convi_operand_strides {
    ptrdiff_t in, out, residual;
} convi_operand_strides;

/*
 * Multiplies a rectangle of pixels by one panel of filters. Sums are added in one order, whatever
 * its sizes.
 */
typedef struct convi_gemm_pass {
    const void *in;
    ptrdiff_t rows, columns;
    convi_operand_strides y, x;
    const convi_segment *segments;
    const void *weights; /* [][filters], padded to whole vectors. */
    const float *bias;   /* Readable to a whole vector, or NULL. It is added last. */
    ptrdiff_t segment_count, filters;
    ptrdiff_t depth; /* The sum of the segments' lengths. */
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

/* A sink for the m x m outputs of a tile. Steps are in floats. */
typedef struct convi_winograd_epilogue {
    convi_kernel_epilogue epilogue;
    const float *bias; /* Padded to whole vectors. */
    unsigned mask;     /* Output (y, x) is written if bit y * m + x is set. */
    ptrdiff_t out_y, out_x, residual_y, residual_x;
} convi_winograd_epilogue;

/* The largest abs(sample) over all channels, in parts of a tile's input. */
typedef struct convi_tile_magnitudes {
    float tile; /* NaN or infinity if any sample is. */
    /* For each 2x2 outputs, in the 2x2 pixels that all their windows hold. */
    float quadrants[CONVI_WINOGRAD_MAX_QUADRANTS];
} convi_tile_magnitudes;

/* Transforms of F(m x m, 3 x 3). A tile has m + 2 inputs and points each way, `stride` apart. */
typedef struct convi_winograd_kernels {
    /* These three need a whole vector of channels. */
    void (*input)(const float *const *pixels, ptrdiff_t channels, float *points, ptrdiff_t stride,
                  convi_tile_magnitudes *magnitudes);
    /* The largest abs(sample) of each pixel. A NaN counts as infinity. */
    void (*magnitudes)(const float *const *pixels, ptrdiff_t channels, float *each);
    /* Copies the 3x3 pixels of one window, untransformed. */
    void (*copy_window)(const float *const *pixels, ptrdiff_t channels, float *taps,
                        ptrdiff_t stride);
    /* These two read whole vectors. */
    void (*output)(const float *points, ptrdiff_t stride, ptrdiff_t filters,
                   const convi_winograd_epilogue *to);
    /* Writes one pixel whose sums were found without the transforms. */
    void (*store)(const float *sums, const float *bias, ptrdiff_t filters,
                  const convi_kernel_epilogue *to);
} convi_winograd_kernels;

/* The filters that share a vector, and the vector of channels that they read. */
typedef struct convi_filter_vector {
    ptrdiff_t channel, filter, filters;
} convi_filter_vector;

enum { CONVI_MAX_LEFT_PAD = 3 };

/* Pixels under one row of taps. Only those from `begin` to before `end` exist; the rest are 0. */
typedef struct convi_tap_row {
    uintptr_t pixels;     /* For the first row of outputs. */
    ptrdiff_t begin, end; /* `begin` is at most CONVI_MAX_LEFT_PAD. */
    int weights;          /* Floats from a vector's bias to [channels][taps][lanes]. */
    unsigned missing;     /* A bit for each row of outputs for which these are all 0. */
} convi_tap_row;

/* A band of output rows, of filters that each read few channels. */
typedef struct convi_depthwise_pass {
    const convi_tap_row *rows;
    const convi_filter_vector *vectors;
    const float *weights; /* For each vector its bias, then its taps; `weights_stride` in all. */
    const int32_t *lanes; /* [vectors][channels][lanes]: the lane that each filter reads. */
    ptrdiff_t row_count, vector_count, channels, weights_stride;
    ptrdiff_t height, width;
    convi_operand_strides y,
        x; /* Between outputs, but `x.in` is between the pixels of a row of taps. */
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
    convi_operand_strides y, x;    /* Between taps, and between outputs. */
    bool top, left, bottom, right; /* Whether the outermost inputs exist, or are 0. */
    bool short_runs;      /* Turn to the next vector soon, so that memory is read in order. */
    const float *weights; /* For each vector its bias and taps. The last ends with the channels. */
    convi_kernel_epilogue epilogue;
} convi_sliding_pass;

/* `count` lines of `length` floats, which start `line_stride` apart. */
typedef struct convi_lines {
    float *first;
    ptrdiff_t count, length, stride;
} convi_lines;

typedef struct convi_layer_kernels {
    const convi_gemm_kernel *gemm;           /* The fastest first. Ends with a NULL `run`. */
    const convi_winograd_kernels *winograd;  /* For m = 2 and 4. */
    const convi_depthwise_kernel *depthwise; /* Ends with a NULL `run`. */
    void (*sliding)(const convi_sliding_pass *pass);
    /* Turns `rows` rows of `columns` floats into as many columns. */
    void (*transpose)(const float *from, ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t columns,
                      float *to, ptrdiff_t to_stride);
    /* Line i takes the floats that lie `stride` apart, maybe 0, from `from + i * step` on. */
    void (*gather)(const float *from, ptrdiff_t line_stride, ptrdiff_t stride,
                   const convi_lines *to);
} convi_layer_kernels;

#endif
