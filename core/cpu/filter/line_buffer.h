/*
 * The direct and the separable algorithm, which are one loop nest over a line buffer.
 *
 * A task walks down a tile of columns, a few output rows per pass. Contiguous rows of reals are
 * read in place. Other rows, and the columns that touch a border, are converted once into a ring of
 * lines. A separable filter runs its horizontal pass on the way into the ring, and its vertical
 * pass as a direct filter of width 1. No copy of the whole image is made.
 */
#ifndef CONVI_CPU_FILTER_LINE_BUFFER_H
#define CONVI_CPU_FILTER_LINE_BUFFER_H

#include "cpu/op.h"
#include "cpu/rows.h"

enum { CONVI_TILE_SEGMENTS = 3 }; /* A tile's left edge, its middle and its right edge. */

/* The byte offsets of one worker's arrays within its share of the workspace. */
typedef struct convi_line_buffer_memory {
    ptrdiff_t ring;   /* real [channels][ring_lines][ring_stride] */
    ptrdiff_t loaded; /* real [line_stride]: a row before the row filter. */
    ptrdiff_t sums;   /* real [rows][filters][sums_stride], unless `stores_directly`. */
    ptrdiff_t lines;  /* pointers [segments][channels][depth] */
    ptrdiff_t ahead;  /* pointers [channels][depth] */
    ptrdiff_t size;
} convi_line_buffer_memory;

typedef struct convi_line_buffer_op {
    convi_cpu_op base;
    /*
     * Interleaved channels that are filtered alike are flattened into one wide channel. Columns
     * then count samples, while `problem.x` still counts pixels of `reader.pixel` samples each.
     */
    convi_problem problem;
    convi_row_reader reader;
    const convi_direct_kernel *kernel;
    bool separable;
    bool compensates; /* Plain sums would be too long for the error bounds. */
    /*
     * A separable window that is taller than the image reads rows several times. The ring then
     * holds every row of the image and one for a constant border, so that each is filtered once.
     */
    bool keeps_image;

    /*
     * Vertical polyphase decomposition: output rows that are `row_phases` apart read the same grid
     * of dilated rows. In that grid they start `row_stride` lines apart, and a pass reads `depth`.
     */
    ptrdiff_t row_phases, row_stride, depth, ring_lines;
    /*
     * Horizontal polyphase decomposition: a line holds `phases` runs of every stride-th pixel,
     * `phase_stride` apart. In a run, taps are `tap_stride` apart, and end `halo` past the tile.
     */
    ptrdiff_t phases, phase_stride, tap_stride, halo;
    ptrdiff_t overhang; /* The halo, rounded out to whole pixels at both ends. */

    /* A task takes `bundle` groups, so that it reads or writes whole interleaved pixels. */
    ptrdiff_t bundle, channels, filters; /* The last two count over the whole bundle. */
    ptrdiff_t tile, tiles;
    ptrdiff_t block, line_stride, ring_stride, sums_stride;
    bool reads_in_place, stores_directly;
    ptrdiff_t out_row_bytes, out_filter_bytes; /* Strides of the output, or of `sums`. */
    ptrdiff_t prefetch_column_bytes; /* Input bytes per output column, or 0 for no prefetch. */
    convi_line_buffer_memory memory;
    double seconds;

    /* What all passes share. Weights and bias are packed in blocks of kernel->filters. */
    convi_direct_pass pass;
    ptrdiff_t group_filters, group_blocks, block_weights;
    /*
     * A pass that overflows is repeated with `scaled_weights`, which are NULL if none can overflow.
     * A separable filter's row is always multiplied by `row_scale`, and its column divided by it.
     */
    const real *scaled_weights;
    real scale, row_scale;
    const convi_row_kernel *row_kernel;
    convi_row_filter row_filter;
} convi_line_buffer_op;
CONVI_ASSERT_CONFIG_FITS(convi_line_buffer_op);

#define convi_line_buffer_compute REAL_NAME(convi_line_buffer_compute)
convi_cpu_compute convi_line_buffer_compute;

#endif
