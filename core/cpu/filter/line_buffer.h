/*
 * The loops around the direct kernels, shared by the direct and the separable algorithm.
 *
 * A task walks down a tile of columns, a few output rows per pass. Packed f32 rows are read where
 * they lie. Other rows, and the columns that touch a border, are loaded once each into a ring of
 * lines; a separable filter's row is applied on the way in. So no copy of the image is made.
 */
#ifndef CONVI_CPU_FILTER_LINE_BUFFER_H
#define CONVI_CPU_FILTER_LINE_BUFFER_H

#include "cpu/partition.h"
#include "cpu/rows.h"

enum { CONVI_TILE_SEGMENTS = 3 }; /* A tile's left edge, its middle and its right edge. */

/* Where the arrays of one worker lie in its share of the workspace, in bytes. */
typedef struct convi_line_buffer_memory {
    ptrdiff_t ring;   /* float [channels][ring_lines][ring_stride] */
    ptrdiff_t loaded; /* float [line_stride]: a row before the row filter. */
    ptrdiff_t sums;   /* float [rows][filters][sums_stride], unless the kernel stores by itself. */
    ptrdiff_t lines;  /* pointers [segments][channels][depth] */
    ptrdiff_t ahead;  /* pointers [channels][depth] */
    ptrdiff_t size;
} convi_line_buffer_memory;

typedef struct convi_line_buffer_op {
    convi_op base;
    const conv_context *ctx;
    /*
     * Interleaved channels that are filtered alike have become one wide channel here. Columns are
     * then samples, while `problem.x` still counts pixels, of `reader.pixel` samples each.
     */
    convi_problem problem;
    convi_row_reader reader;
    const convi_direct_kernel *kernel;
    bool separable;
    bool compensates; /* Plain f32 sums would be too long for the error bounds. */
    /*
     * A separable window that is taller than the image meets rows several times. The ring then has
     * a line for each row of the image and one for a constant border, and each is filtered once.
     */
    bool keeps_image;

    /*
     * With dilation, every `row_phases`th output row reads rows that are a dilation apart. Among
     * those, the next output row begins `row_stride` lines on, and a pass needs `depth` of them.
     */
    ptrdiff_t row_phases, row_stride, depth, ring_lines;
    /*
     * With a stride, a line holds `phases` runs of every stride-th pixel, `phase_stride` apart.
     * Within a run, taps lie `tap_stride` apart, and reach `halo` samples past the last column.
     */
    ptrdiff_t phases, phase_stride, tap_stride, halo;
    ptrdiff_t overhang; /* The halo, and what completes the first and the last pixel. */

    /* A task takes `bundle` groups, so that it reads or writes whole interleaved pixels. */
    ptrdiff_t bundle, channels, filters; /* The last two count over the whole bundle. */
    ptrdiff_t tile, tiles;
    ptrdiff_t block, line_stride, ring_stride, sums_stride;
    bool reads_in_place, stores_directly;
    ptrdiff_t out_row_bytes, out_filter_bytes; /* Where the kernel stores: the output, or sums. */
    ptrdiff_t prefetch_column_bytes;           /* Input bytes per output column; 0 not to. */
    convi_line_buffer_memory memory;
    double seconds;
    convi_partition partition;

    /* What all passes have in common. Weights and bias are in blocks of kernel->filters. */
    convi_direct_pass pass;
    ptrdiff_t group_filters, group_blocks, block_weights;
    /*
     * A pass in which a sum overflows is repeated with `scaled_weights`, which are NULL if none
     * can. The row of a separable filter is always scaled, and the column makes up for that.
     */
    const float *scaled_weights;
    float scale, row_scale;
    const convi_row_kernel *row_kernel;
    convi_row_filter row_filter;
} convi_line_buffer_op;
CONVI_ASSERT_CONFIG_FITS(convi_line_buffer_op);

conv_status convi_line_buffer_run(const convi_op *base, const convi_operands *operands);

#endif
