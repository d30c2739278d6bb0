/*
 * Packed rows of any type, an axis at a time and with no transposing. A band of windows is pooled
 * down its columns, straight from the input, into lines. Each line is then pooled along its length
 * by levels: with a radix of 3, say, into windows of 3 and those into windows of 9, and a window of
 * 31 is three of 9, one of 3 and a sample. Only exact sums are subtracted from, and the bands lie
 * where the problem alone puts them, so the threads change no result.
 */
#ifndef CONVI_POOL_LINES_H
#define CONVI_POOL_LINES_H

#include "cpu/pool/pool.h"

enum { CONVI_MAX_LEVELS = 3, CONVI_MAX_RADIX = 6, CONVI_MAX_TERMS = 24 };

/* The window of a level, `tap` taps into the whole window. Level 0 is the lines themselves. */
typedef struct convi_term {
    int level, tap;
} convi_term;

typedef struct convi_decomposition {
    int radix, levels, count;
    convi_term terms[CONVI_MAX_TERMS];
    bool
        is_running_sum; /* Its one level holds whole windows, each summed from the one before it. */
} convi_decomposition;

typedef struct convi_pool_lines {
    convi_pool_op pool;
    const convi_pool_line_kernels *kernels;
    convi_decomposition decomposition;
    conv_type type;         /* Of the lines. */
    ptrdiff_t bytes, pixel; /* A pixel of a line has so many samples of so many bytes. */
    ptrdiff_t shared_rows, band, chunk;
    ptrdiff_t tile, tiles, bands;
    ptrdiff_t line_bytes;
    bool subsamples;      /* The kernel cannot take the stride. */
    bool running_columns; /* The sums of columns are exact, so each follows from the one above. */
    bool stream, prefetch;
    ptrdiff_t counts_offset, worker_bytes;
} convi_pool_lines;
CONVI_ASSERT_CONFIG_FITS(convi_pool_lines);

convi_task convi_pool_lines_task;

#endif
