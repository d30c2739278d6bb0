/*
 * rank-extremum: the minimum or the maximum over any flat footprint, and their compounds.
 *
 * A pass computes a tile. Its rows are turned into lines of keys (kernels/rank/extremum.h), with
 * the border at both ends. A rectangle takes its vertical maximum on the way, and a box that along
 * depth before. A list of steps then does the rest on a few lines at a time. All lines have one
 * stride, so a step treats them as one array, in which every neighbour lies at a fixed offset.
 * A small footprint with centred columns is pipelined instead: one microkernel does all of that.
 */
#ifndef CONVI_CPU_EXTREMUM_H
#define CONVI_CPU_EXTREMUM_H

#include "backend/rank.h"
#include "cpu/op.h"

/* Along x, sizes count pixels. */
enum { CONVI_Z, CONVI_Y, CONVI_X, CONVI_AXES };

/* Pixels in packed rows. */
typedef struct convi_pixel_grid {
    char *first;
    ptrdiff_t size[CONVI_AXES], stride_bytes[CONVI_AXES];
} convi_pixel_grid;

static inline char *convi_pixel_at(const convi_pixel_grid *grid, const ptrdiff_t at[CONVI_AXES])
{
    return grid->first + at[CONVI_Z] * grid->stride_bytes[CONVI_Z] +
           at[CONVI_Y] * grid->stride_bytes[CONVI_Y] + at[CONVI_X] * grid->stride_bytes[CONVI_X];
}

/* The maximum of some terms. Those and `to` are offsets in bytes in a worker's memory. */
typedef struct convi_extremum_step {
    ptrdiff_t first_term, term_count, to;
    ptrdiff_t line_terms; /* The first terms lie in the lines, and move with the chunk's first. */
} convi_extremum_step;

enum { CONVI_EXTREMUM_BUFFERS = 6, CONVI_PIPELINED_ROWS = 128 };

/* The layout of a worker's memory, which both passes of a compound share. */
typedef struct convi_extremum_memory {
    ptrdiff_t line_bytes, slice_bytes; /* The strides of the keys. */
    ptrdiff_t band, chunk;             /* The rows that become lines, and outputs, at a time. */
    ptrdiff_t buffer_bytes;
    /* Offsets. The lines of a box's tile come from `slices`. */
    ptrdiff_t buffers, lines, slices, row_pointers, terms;
} convi_extremum_memory;

typedef struct convi_extremum_pass {
    const convi_extremum_kernels *kernels;
    convi_extremum_coding coding;
    bool is_rectangle, is_pipelined, has_anchor, streams;
    ptrdiff_t pixel_bytes;
    ptrdiff_t rows_ahead; /* Of the input row that is prefetched while an output row is stored. */
    ptrdiff_t taps[CONVI_AXES], pad[CONVI_AXES];
    conv_border border; /* Not wrap: the tile's input is then a copy that holds its border. */
    /* A line holds this many pixels to each side of a tile's. If `has_flat_margins`, those outside
     * the image are `margin`. Otherwise they are copies of pixels that it holds. */
    ptrdiff_t reach[2];
    bool has_flat_margins;
    convi_any_sample margin;          /* A key, repeated. */
    const char *constant_row;         /* For a constant border. */
    const convi_extremum_step *steps; /* The last one's result is the output. */
    const ptrdiff_t *terms;
    ptrdiff_t step_count, term_count;
    convi_extremum_levels levels; /* If it is pipelined. It then has terms, but no steps. */
} convi_extremum_pass;

/* Whether the pipelined microkernel should take a footprint, which is NULL for a rectangle. */
bool convi_extremum_has_levels(const convi_extremum_pass *pass, const uint8_t *footprint);

/* The levels of such a footprint are 0 to this. */
static inline int convi_extremum_radius(const convi_extremum_pass *pass)
{
    return (int)convi_max(convi_max(pass->taps[CONVI_Y], pass->taps[CONVI_X]) / 2, 1);
}

/*
 * Decomposes a footprint, which is NULL for a rectangle, into the pass's steps. They lie in `zone`.
 * With `is_rotated`, the footprint is read backwards.
 */
conv_status convi_extremum_decompose(convi_extremum_pass *pass, const convi_extremum_memory *memory,
                                     const uint8_t *footprint, bool is_rotated, convi_zone *zone);

typedef struct convi_extremum_tile {
    convi_pixel_grid in, out;
    ptrdiff_t origin[CONVI_AXES]; /* Of the output, in `in`. */
    convi_pixel_grid residual;    /* As large as the output, if its `first` is not NULL. */
} convi_extremum_tile;

void convi_extremum_run(const convi_extremum_pass *pass, const convi_extremum_memory *memory,
                        const convi_extremum_tile *tile, char *worker_memory);

#endif
