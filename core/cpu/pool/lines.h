/*
 * pool-lines: separable pooling of packed rows of any type, without transposing. A band of windows
 * is pooled vertically, straight from the input, into lines. Each line is then pooled horizontally
 * in levels. With a radix of 3, level 1 holds windows of 3 and level 2 windows of 9, and a window
 * of 31 is 9 + 9 + 9 + 3 + 1. Running sums are used only where they are exact, and the bands depend
 * only on the problem, so the number of threads changes no result.
 */
#ifndef CONVI_CPU_POOL_LINES_H
#define CONVI_CPU_POOL_LINES_H

#include "cpu/pool/pool.h"

enum { CONVI_MAX_LEVELS = 3, CONVI_MAX_RADIX = 6, CONVI_MAX_TERMS = 24 };

/* One term of a window: that of a level, at an offset of `tap`. Level 0 is the lines themselves. */
typedef struct convi_term {
    int level, tap;
} convi_term;

typedef struct convi_decomposition {
    int radix, levels, count;
    convi_term terms[CONVI_MAX_TERMS];
    bool is_running_sum; /* Its one level is a running sum of whole windows. */
} convi_decomposition;

typedef struct convi_pool_lines {
    convi_pool_op pool;
    const convi_pool_line_kernels *kernels;
    convi_decomposition decomposition;
    conv_type type;         /* Of the lines. */
    ptrdiff_t bytes, pixel; /* Bytes per sample of a line, and samples per pixel. */
    ptrdiff_t shared_rows, band, chunk;
    ptrdiff_t tile, tiles, bands;
    ptrdiff_t line_bytes;
    bool subsamples;      /* The microkernel lacks this stride, so its results are subsampled. */
    bool running_columns; /* The vertical pass is a running sum. */
    bool stream, prefetch;
    ptrdiff_t counts_offset, worker_bytes;
} convi_pool_lines;
CONVI_ASSERT_CONFIG_FITS(convi_pool_lines);

convi_task convi_pool_lines_task;

#endif
