/*
 * pool-blocks: the van Herk/Gil-Werman method, whose cost per pixel does not grow with the window.
 * An axis is cut into blocks as long as the window, so each window is a suffix of one block and a
 * prefix of the next. Nothing is subtracted, so sums cannot drift and a NaN stays in its windows.
 *
 * A task walks down a tile of columns. It transposes one row into each vector lane, pools those
 * horizontally into a line buffer, and then pools the lines vertically. Pixels of many channels
 * fill vectors without transposing, so a task takes a slice of the channels, one row at a time.
 * Tiles and blocks depend only on the problem, so the number of threads changes no result.
 */
#ifndef CONVI_CPU_POOL_BLOCKS_H
#define CONVI_CPU_POOL_BLOCKS_H

#include "cpu/pool/pool.h"
#include "cpu/rows.h"

/* The byte offsets of one worker's arrays of floats within its share of the workspace. */
typedef struct convi_blocks_memory {
    ptrdiff_t loaded;  /* [rows_at_once][in_stride] */
    ptrdiff_t columns; /* A vector for each sample of whole blocks. */
    ptrdiff_t ring;    /* [depth][line_stride] */
    ptrdiff_t prefixes[2], carried, identity, counts, result; /* [line_stride] */
    ptrdiff_t size;
} convi_blocks_memory;

typedef struct convi_pool_blocks {
    convi_pool_op pool;
    convi_row_reader reader;
    ptrdiff_t lanes, rows_at_once;
    ptrdiff_t pixel, planes; /* Floats per pixel of a line, and the number of channel slices. */
    /*
     * Output rows that are `phases` apart read one grid of dilated rows, `row_stride` lines apart.
     */
    ptrdiff_t phases, row_stride;
    ptrdiff_t tile, tiles;
    ptrdiff_t in_stride, line_stride, depth;
    bool sliced, reads_in_place, stores_directly, stream;
    bool compensates; /* Plain f32 sums would be too long for the error bounds. */
    convi_blocks_memory memory;
} convi_pool_blocks;
CONVI_ASSERT_CONFIG_FITS(convi_pool_blocks);

/* Returns the number of blocks in which the windows of `outputs` outputs start. */
static inline ptrdiff_t convi_count_blocks(const convi_axis *x, ptrdiff_t outputs)
{
    return (outputs - 1) * x->stride / (x->taps * x->dilation) + 1;
}

convi_task convi_pool_blocks_task;

#endif
