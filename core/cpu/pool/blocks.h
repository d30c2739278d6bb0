/*
 * Windows of any size at a fixed cost per pixel, after van Herk, Gil and Werman. An axis is cut
 * into blocks as long as the window, so that each window is the end of one block and the start of
 * the next. Nothing is ever subtracted: sums cannot drift, and a sample touches only its windows.
 *
 * A task walks down a tile of columns. It pools a vector's worth of rows at once along their
 * length, transposed, into a ring of lines, and then pools the lines. Pixels of many channels fill
 * vectors as they are: a task takes a slice of their channels, a row at a time. Tiles and blocks
 * lie where the problem alone puts them, so the threads change no result.
 */
#ifndef CONVI_POOL_BLOCKS_H
#define CONVI_POOL_BLOCKS_H

#include "cpu/pool/pool.h"
#include "cpu/rows.h"

/* Where the arrays of one worker lie in its share of the workspace, in floats. */
typedef struct convi_blocks_memory {
    ptrdiff_t loaded;  /* [rows_at_once][in_stride] */
    ptrdiff_t columns; /* A vector for each sample of whole blocks. */
    ptrdiff_t ring;    /* [depth][pitch] */
    ptrdiff_t prefixes[2], carried, identity, counts, result; /* [pitch] */
    ptrdiff_t size;
} convi_blocks_memory;

typedef struct convi_pool_blocks {
    convi_pool_op pool;
    convi_row_reader reader;
    ptrdiff_t lanes, rows_at_once;
    ptrdiff_t pixel, planes; /* The floats of a pixel in a line, and the slices of the channels. */
    /* With dilation, every `phases`th output row has lines of its own, `line_stride` further on. */
    ptrdiff_t phases, row_stride;
    ptrdiff_t tile, tiles;
    ptrdiff_t in_stride, line_stride, depth;
    bool sliced, reads_in_place, stores_directly, stream;
    bool compensates; /* Plain f32 sums would be too long for the error bounds. */
    convi_blocks_memory memory;
} convi_pool_blocks;
CONVI_ASSERT_CONFIG_FITS(convi_pool_blocks);

/* The blocks in which the windows of so many outputs start. */
static inline ptrdiff_t convi_count_blocks(const convi_axis *x, ptrdiff_t outputs)
{
    return (outputs - 1) * x->stride / (x->taps * x->dilation) + 1;
}

convi_task convi_pool_blocks_task;

#endif
