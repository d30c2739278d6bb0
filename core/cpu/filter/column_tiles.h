/*
 * The frame of a separable filter whose vertical pass comes first, as those of `box` and `smooth`
 * do. An image is cut into tiles of columns. The vertical pass skips the left and right borders
 * where it can, since their results are copies of those of the image's own columns.
 */
#ifndef CONVI_CPU_FILTER_COLUMN_TILES_H
#define CONVI_CPU_FILTER_COLUMN_TILES_H

#include "cpu/op.h"

enum { CONVI_WINDOWS_PER_TILE = 8 };

/* `count` pixels of one row. */
typedef struct convi_row_piece {
    ptrdiff_t n, c, y, x, count;
} convi_row_piece;

typedef struct convi_tiled_filter convi_tiled_filter;

typedef struct convi_tile_rows {
    /* Reads a piece that may lie in the border. Returns its row, or NULL for a constant one. */
    const char *(*read)(const convi_tiled_filter *filter, const convi_operands *operands,
                        convi_row_piece at, void *reals);
    /* Runs the rest of the epilogue, and overwrites the reals. */
    void (*write)(const convi_tiled_filter *filter, const convi_operands *operands,
                  convi_row_piece at, void *reals);
} convi_tile_rows;

extern const convi_tile_rows convi_converted_rows, convi_converted_rows_f64;

/* The first member of each algorithm's own struct. */
struct convi_tiled_filter {
    convi_cpu_op base;
    /* Its output and residual have the samples of each pixel as columns. It has no arrays. */
    convi_problem problem;
    const convi_tile_rows *rows;
    ptrdiff_t pixel, planes; /* The channels that are filtered together, and their groups. */
    ptrdiff_t width;         /* Of the output, in pixels. */
    ptrdiff_t tiles, max_tile;
    bool copies_border; /* Each tile's own columns hold all that its border repeats. */
    bool stores_directly;
};

typedef struct convi_column_tile {
    ptrdiff_t n, c;
    ptrdiff_t x, count;   /* Output pixels. */
    ptrdiff_t left, span; /* The pixels under their windows, with the border. */
    ptrdiff_t first, end; /* Those that the vertical pass computes. */
} convi_column_tile;

/* Returns NULL if the problem filters its channels alike, with no stride or dilation. */
const char *convi_why_not_tiled(const convi_problem *problem);

/*
 * Fills all of `filter` but its base. Pixels of more than `max_pixel` channels are filtered plane
 * by plane. Neighbouring tiles both compute the halo between them, so a tile is at least about
 * `windows` wide, which is 2 or more.
 */
void convi_tiled_filter_init(convi_tiled_filter *filter, const convi_problem *problem,
                             ptrdiff_t max_pixel, int windows);

static inline ptrdiff_t convi_tile_count(const convi_tiled_filter *filter)
{
    return filter->problem.in.n * filter->planes * filter->tiles;
}

/* The most pixels under a tile's windows. */
static inline ptrdiff_t convi_max_tile_span(const convi_tiled_filter *filter)
{
    return filter->max_tile + filter->problem.x.taps - 1;
}

convi_column_tile convi_tile_at(const convi_tiled_filter *filter, ptrdiff_t index);

/* Sets the partition, for as many workers as have a fair amount of memory together. */
convi_estimate convi_tiled_schedule(convi_tiled_filter *filter, convi_work work);

/*
 * Runs a horizontal pass into the output's rows from `at` on. The caller sets the pass's input,
 * rows and scaling. Without `stores_directly`, each row passes through `spare`.
 */
void convi_tile_write(const convi_tiled_filter *filter, const convi_operands *operands,
                      convi_row_piece at, void (*kernel)(const convi_box_rows *),
                      convi_box_rows *pass, char *spare);

#endif
