/*
 * What the CPU's medians share. The image is cut into tiles, each of which is copied as keys with
 * its border (see kernels/rank/median.h), so that an algorithm sees no layout, border or type.
 */
#ifndef CONVI_CPU_MEDIAN_H
#define CONVI_CPU_MEDIAN_H

#include "backend/rank.h"
#include "cpu/cpu.h"
#include "cpu/op.h"

/* One axis of the images and of the window. Strides are in bytes. */
typedef struct convi_median_axis {
    ptrdiff_t size, in_stride, out_stride;
    ptrdiff_t taps, pad;
} convi_median_axis;

typedef struct convi_median_op convi_median_op;

/* Computes a tile's outputs. `memory` is the worker's, in which the algorithm may reserve arrays.
 */
typedef void convi_median_filter(const convi_median_op *op, const convi_median_tile *tile,
                                 char *memory);

/* The first member of each median's struct. */
struct convi_median_op {
    convi_cpu_op base;
    convi_median_filter *filter;
    const convi_key_kernels *keys;
    /* A tile spans y and x. They need not be the image's y and x, but keep the footprint's order.
     */
    convi_median_axis n, c, z, y, x;
    ptrdiff_t sample_bytes, pixel_bytes; /* A tile's pixel has one channel, or all. */
    ptrdiff_t count;                     /* Of the window's elements. */
    bool prefetches;
    conv_border border;
    convi_key_coding coding;
    convi_sample_bits border_sample;

    /* The algorithm sets these before it calls convi_median_schedule(). */
    ptrdiff_t tile_rows, tile_columns;
    ptrdiff_t min_row_bytes; /* What its kernel needs of a row of samples; 0 if it writes keys. */
    ptrdiff_t worker_bytes;  /* A tile's keys come right after its own arrays. */

    ptrdiff_t line_bytes, out_line_bytes, keys_at, out_at, gathered_at;
};

/* Returns NULL, or why no median here takes the problem. */
const char *convi_median_why_not(const convi_problem *problem);

/* With `interleaves`, a tile has all the channels where the images' layouts allow that. */
void convi_median_init(convi_median_op *op, const conv_context *ctx, const convi_problem *problem,
                       size_t bytes, bool interleaves);

/* The footprint stays valid if the two are adjacent, and one of them has a single tap. */
void convi_median_swap_axes(convi_median_axis *a, convi_median_axis *b);

/* Sets the tile's size to about this, so that the tiles are equal. Its width is whole `unit`s. */
void convi_median_set_tile(convi_median_op *op, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t unit);

/* Reserves the tile's arrays, and partitions. Copies are added to the `cycles` of one tile. */
convi_estimate convi_median_schedule(convi_median_op *op, const convi_problem *problem,
                                     double cycles);

/* The first output of a tile. */
typedef struct convi_median_place {
    ptrdiff_t n, c, z, y, x;
} convi_median_place;

static inline ptrdiff_t convi_median_in_offset(const convi_median_op *op, convi_median_place at)
{
    return at.n * op->n.in_stride + at.c * op->c.in_stride + at.z * op->z.in_stride +
           at.y * op->y.in_stride + at.x * op->x.in_stride;
}

static inline ptrdiff_t convi_median_out_offset(const convi_median_op *op, convi_median_place at)
{
    return at.n * op->n.out_stride + at.c * op->c.out_stride + at.z * op->z.out_stride +
           at.y * op->y.out_stride + at.x * op->x.out_stride;
}

/* Filters `count` tiles of one slice, from `at` on. They go through c, then x, and then y. */
void convi_median_tiles(const convi_median_op *op, const convi_cpu_task *task,
                        convi_median_place at, ptrdiff_t count);

static inline ptrdiff_t convi_tiles_across(const convi_median_op *op)
{
    return convi_div_up(op->x.size, op->tile_columns);
}

/* The lines of a window, and the lines and columns of a tile's keys. */
static inline ptrdiff_t convi_window_lines(const convi_median_op *op)
{
    return op->y.taps * op->z.taps;
}

static inline ptrdiff_t convi_tile_lines(const convi_median_op *op)
{
    return (op->tile_rows + op->y.taps - 1) * op->z.taps;
}

static inline ptrdiff_t convi_tile_width(const convi_median_op *op)
{
    return op->tile_columns + op->x.taps - 1;
}

/* Whether the window has this element, where `line` counts as in a tile and may lie outside. */
static inline bool convi_window_has(const convi_median_op *op, const uint8_t *footprint,
                                    ptrdiff_t line, ptrdiff_t column)
{
    if (line < 0 || line >= convi_window_lines(op))
        return false;
    const ptrdiff_t depth = op->z.taps;
    return !footprint ||
           footprint[(line % depth * op->y.taps + line / depth) * op->x.taps + column];
}

/* The number of elements that the window gains as it moves down a row. */
ptrdiff_t convi_window_edge(const convi_median_op *op, const uint8_t *footprint);

/* The vectors that a network computes for one tile. */
static inline double convi_tile_vectors(const convi_median_op *op)
{
    const ptrdiff_t bytes = convi_round_up(op->tile_columns * op->pixel_bytes, op->min_row_bytes);
    return (double)op->tile_rows * (double)bytes / op->base.kernels->median->vector_bytes;
}

/* Sets the size of a network's tile. */
void convi_median_set_network_tile(convi_median_op *op);

#endif
