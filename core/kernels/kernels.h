/*
 * The table of CPU microkernels. The sources in this folder are compiled once per instruction set,
 * against that back end's vec.h and tiles.h. Microkernels know nothing of threads or tiling.
 */
#ifndef CONVI_KERNELS_H
#define CONVI_KERNELS_H

#include "backend/activation.h"
#include "kernels/fft/bands.h"
#include "kernels/fft/fft.h"
#include "kernels/filter/band.h"
#include "kernels/filter/box.h"
#include "kernels/filter/integer.h"
#include "kernels/filter/missing.h"
#include "kernels/filter/planes.h"
#include "kernels/filter/stencil.h"
#include "kernels/filter/symmetric.h"
#include "kernels/match/resample.h"
#include "kernels/match/score.h"
#include "kernels/pool/lines.h"
#include "kernels/pool/pool.h"
#include "kernels/rank/extremum.h"
#include "kernels/rank/median.h"
#include "kernels/resize/resize.h"

#include <conv/tensor.h>

#include <stdbool.h>

enum {
    CONVI_CPU_AVX2 = 1 << 0,
    CONVI_CPU_FMA = 1 << 1,
    CONVI_CPU_AVX512F = 1 << 2,
    CONVI_CPU_AVX512BW = 1 << 3,
    CONVI_CPU_AVX512DQ = 1 << 4,
    CONVI_CPU_AVX512VL = 1 << 5,
    CONVI_CPU_NEON = 1 << 6
};

enum { CONVI_CACHE_LINE = 64, CONVI_LINE_FLOATS = CONVI_CACHE_LINE / sizeof(float) };
enum { CONVI_LINE_REALS = CONVI_CACHE_LINE / sizeof(real) };
enum { CONVI_MAX_INTERLEAVE = 4 };

/* Each works on `count` samples, and touches nothing past them. Strides are in samples. */
typedef struct convi_line_kernels {
    /* These two convert to reals, and from them. */
    void (*load)(conv_type type, const void *from, ptrdiff_t stride, ptrdiff_t count, void *to);
    void (*store)(const void *from, ptrdiff_t count, conv_type type, void *to, ptrdiff_t stride);
    /* Interleaves 2 to CONVI_MAX_INTERLEAVE lines into pixels. */
    void (*interleave)(const real *from, ptrdiff_t line_stride, ptrdiff_t channels, ptrdiff_t count,
                       real *to);
    void (*add)(const real *from, ptrdiff_t count, real *to);
    void (*accumulate)(const real *from, double weight, ptrdiff_t count, double *to);
    void (*activate)(convi_activation activation, ptrdiff_t count, real *values);
    /* A four-way perfect shuffle of 4 * `count` samples, and its inverse. */
    void (*shuffle)(conv_type type, const void *from, ptrdiff_t count, void *to);
    void (*unshuffle)(conv_type type, const void *from, ptrdiff_t count, void *to);
    /*
     * Sets to = from + bias. With `stream` the stores are non-temporal, and the caller must fence.
     * Otherwise it prefetches `ahead` bytes past each store.
     */
    void (*emit)(const real *from, ptrdiff_t count, real bias, bool stream, real *to,
                 ptrdiff_t ahead);
    /* Divides sums by a power of two. One that exceeds REAL_MAX only by its rounding saturates. */
    void (*unscale)(real scale, ptrdiff_t count, real *sums);
} convi_line_kernels;

/* Whether other microkernels than `load` and `store` convert this type to and from reals. */
static inline bool convi_is_vector_type(conv_type type)
{
    return !REAL_IS_F64 || type == CONV_F64;
}

/* Input rows that a later call will read. This call prefetches them as it advances. */
typedef struct convi_prefetch {
    const char *const *rows;
    ptrdiff_t count;
    ptrdiff_t start, column_bytes; /* Column x lies at start + x * column_bytes in each. */
} convi_prefetch;

/* Undoes a scaling of the weights against overflow: out = activation(sum / scale + bias). */
typedef struct convi_unscaling {
    real scale;
    const real *bias; /* [filters], or NULL. */
    convi_activation activation;
} convi_unscaling;

/* One call of a direct microkernel: `rows` consecutive output rows of `filters` filters. */
typedef struct convi_direct_pass {
    const real *const *lines; /* [channels][kh + rows - 1], padded to a whole register tile. */
    const ptrdiff_t *taps;    /* [kw]: each tap's offset in a line, in bytes. The first is 0. */
    const real *weights;      /* [channels][kh][kw][filters] */
    const real *bias;         /* [filters], or NULL. It is added last. */
    ptrdiff_t channels, kh, kw, width;

    char *const *out; /* [rows][filters], each `width` samples, or NULL to discard them. */
    conv_type type;
    bool has_activation;
    convi_activation activation;
    bool saturates; /* Only for an integer type, whose results may reach 2^30. */
    bool stream;    /* Non-temporal stores. They need aligned rows of reals, and a fence later. */
    convi_prefetch ahead;
    const convi_unscaling *unscaling; /* Or NULL. It replaces the bias and the activation. */
} convi_direct_pass;

typedef struct convi_direct_kernel {
    void (*run)(const convi_direct_pass *pass);             /* Needs kh >= rows - 1. */
    void (*run_compensated)(const convi_direct_pass *pass); /* For long sums. May be NULL. */
    int rows, filters, columns;                             /* The register tile. */
    int kw; /* The kernel width that it is specialised for, or 0 for any. */
} convi_direct_kernel;

/* A tap group shares its loads: the taps lie whole vectors apart, or need one lane shift more. */
enum { CONVI_MAX_TAP_GROUP = 4, CONVI_MAX_SHIFTED_TAP_GROUP = 2 };
typedef struct convi_tap_group {
    ptrdiff_t offset;
    int length;
    real weights[CONVI_MAX_TAP_GROUP];
} convi_tap_group;

/* The horizontal pass of a separable filter. */
typedef struct convi_row_filter {
    const convi_tap_group *tap_groups; /* Sorted by descending length. */
    ptrdiff_t count;
    bool compensates; /* For long sums. */
} convi_row_filter;

typedef struct convi_row_kernel {
    /* Rounds `width` up to whole `columns`, and reads less than a vector past the last tap. */
    void (*run)(const convi_row_filter *filter, const real *from, ptrdiff_t width, real *to,
                const convi_prefetch *ahead);
    int columns; /* The register tile, which is the same for all of a back end's row kernels. */
    int spacing; /* Samples between the taps of a group. */
} convi_row_kernel;

/* Sums of a, a * a and a * b, where each run is measured from an origin of its own. */
typedef struct convi_moments {
    double sum, squares, products;
} convi_moments;

/* Sums over two runs, in double precision. Every back end gives the same bits. */
typedef struct convi_compare_kernels {
    convi_moments (*moments)(const float *a, double a_origin, const float *b, double b_origin,
                             ptrdiff_t count);
    double (*distance)(const float *a, const float *b, ptrdiff_t count); /* Squared. */
    double (*dot)(const float *a, const float *b, ptrdiff_t count);
} convi_compare_kernels;

typedef struct convi_kernels {
    unsigned needs;
    int lanes;
    const convi_line_kernels *line;
    const convi_compare_kernels *compare;
    const convi_direct_kernel *direct; /* Ends with a NULL `run`. */
    const convi_pool_kernels *pool;
    const convi_pool_line_kernels *pool_lines; /* Fastest first, up to a NULL `vertical`. */
    const convi_pixel_kernel *pool_pixels;     /* Ends with a NULL `run`. */
    const convi_plane_kernel *planes;          /* Ends with a NULL `run`. */
    const convi_row_kernel *row;               /* Ends with a NULL `run`. */
    const convi_stencil_kernel *stencil;       /* Ends with a NULL `run`. */
    const convi_symmetric_kernels *symmetric;  /* Its members are NULL where they would not pay. */
    const convi_box_kernels *box;
    convi_band_kernel *band_product;
    const convi_fft_kernels *fft, *fft_f64;
    const convi_band_kernels *bands;
    const convi_extremum_kernels *extremum[CONVI_EXTREMUM_SIZES];
    const convi_score_kernels *score;
    const convi_resample_kernels *resample;
    const convi_resize_kernels *resize;
    const convi_missing_kernels *missing;
    const convi_median_kernels *median;
    const struct convi_layer_kernels *layer;
    const struct convi_elementwise_kernels *elementwise;
    void (*fence)(void); /* Orders streaming stores before later ones. */
    /*
     * The table for sources that are compiled for doubles. Its `lanes` count doubles, and it has
     * only the entries that table.c lists first.
     */
    const struct convi_kernels *f64;
    const convi_integer_kernels *integer;
} convi_kernels;

/* Given a back end's table, returns the one whose microkernels take this source's reals. */
static inline const convi_kernels *convi_real_kernels(const convi_kernels *kernels)
{
    return REAL_IS_F64 ? kernels->f64 : kernels;
}

#endif
