/*
 * `box` and `pool-box`: sums over rectangles, at a cost that does not grow with them. Bands of rows
 * are summed down their columns into lines, and then along those.
 *
 * Integers have running sums in both passes, which are exact. Floats are never subtracted, so that
 * a sample affects only its own windows. Down the columns, a window is a suffix of rows, the totals
 * of whole bands, and a prefix of the latest band. Along the lines it is a tree of shorter windows.
 * Bands start on fixed rows, so the number of threads changes no result.
 */
#ifndef CONVI_CPU_FILTER_BOX_H
#define CONVI_CPU_FILTER_BOX_H

#include "cpu/filter/column_tiles.h"

enum { CONVI_BOX_MAX_BAND = 64, CONVI_BOX_MAX_LEVELS = 16 };

/* A level's windows are `radix` of those of the level below, and then `rest` single pixels. */
typedef struct convi_box_level {
    uint8_t radix, rest;
} convi_box_level;

/* The byte offsets of a worker's arrays of lines. */
typedef struct convi_box_memory {
    ptrdiff_t lines, levels[2], totals;
    ptrdiff_t constant; /* An input row of a constant border. */
    ptrdiff_t counts, result;
    ptrdiff_t converted; /* Input rows. */
    ptrdiff_t size;
} convi_box_memory;

typedef struct convi_box_op {
    convi_tiled_filter tiled;
    const convi_box_kernels *kernels;
    convi_pool_axis y, x; /* For the divisors of CONVI_BOX_COUNTED. */
    convi_box_rows epilogue;
    bool reads_in_place; /* Otherwise rows are converted to reals, with the border. */
    bool running_columns, running_rows; /* Which passes sum integers. */
    bool prefetches;
    ptrdiff_t band, chunk; /* The lines of one vertical pass, and of one level of the tree. */
    ptrdiff_t totals;      /* The lines that the vertical pass keeps between bands. */
    ptrdiff_t line_bytes;
    int level_count;
    convi_box_level levels[CONVI_BOX_MAX_LEVELS]; /* From the whole window down. */
    int32_t channels[CONVI_LINE_FLOATS];
    convi_box_memory memory;
} convi_box_op;

/* The rows of a band's first window that neither enter with the band nor lie in the totals. */
static inline ptrdiff_t convi_box_leaving_rows(const convi_box_op *op)
{
    return op->running_columns ? op->band : op->band - 1 + op->tiled.problem.y.taps % op->band;
}

convi_cpu_compute convi_box_compute;

#endif
