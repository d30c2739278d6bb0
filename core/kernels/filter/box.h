/*
 * Microkernels of the box filter. A vertical pass sums input rows into lines, and a horizontal pass
 * sums along those. Counts are in samples, and a "real" is a float or, in the f64 table, a double.
 */
#ifndef CONVI_KERNELS_FILTER_BOX_H
#define CONVI_KERNELS_FILTER_BOX_H

#include <conv/tensor.h>

#include <stdbool.h>

/* A horizontal pass works on groups of so many vectors. It may read one group past a line's end. */
enum { CONVI_BOX_GROUP = 4, CONVI_BOX_MAX_TERMS = 8 };

/* The vertical pass over a band of windows that start on consecutive rows. */
typedef struct convi_box_columns {
    ptrdiff_t rows, count;       /* `count` is at least one vector. */
    const char *const *entering; /* [rows]: each window's last row. */
    /* The rows from the first window's top on. If it is NULL, only `total` is written. */
    const char *const *leaving;
    char *lines; /* [rows] */
    ptrdiff_t line_bytes;
    char *total; /* Receives what the next bands need. It is none of the lines that are read. */

    /* Running sums of integers. `total` becomes `above` + entering rows - leaving rows. */
    conv_type type;
    const char *above;
    bool makes_floats; /* The lines hold floats instead of 32-bit integers. */

    /*
     * Block sums of reals. Line i is the sum of leaving[i..leaving_rows), entering[0..i], and the
     * lines of `totals` other than `total`, which becomes the sum of the entering rows.
     */
    ptrdiff_t leaving_rows; /* At least rows - 1. */
    const char *totals;
    ptrdiff_t total_count;
    float scale; /* Multiplies the samples. */
} convi_box_columns;

typedef enum convi_box_scaling {
    CONVI_BOX_PLAIN,    /* The sum. */
    CONVI_BOX_WEIGHTED, /* sum * weight + bias */
    CONVI_BOX_MEAN,     /* sum / weight, such that ties stay ties. */
    CONVI_BOX_COUNTED   /* sum / (column_counts[x] * row_counts[y]) */
} convi_box_scaling;

/* The horizontal pass over `rows` lines. It writes exactly `count` outputs for each. */
typedef struct convi_box_rows {
    ptrdiff_t rows, count, line_bytes;
    /* For sums of reals, out[y][x] is made from the sum of terms[i][y][x]. */
    const char *terms[CONVI_BOX_MAX_TERMS];
    int term_count;
    /*
     * For running sums of 32-bit integers, it is made from `taps` values of terms[0], `pixel`
     * apart. They must sum to less than 2^31. A pixel fits a vector, and one before each line is
     * read too.
     */
    ptrdiff_t taps, pixel;
    const int32_t *channels; /* i % pixel, for each lane i. */

    convi_box_scaling scaling;
    double weight, bias;
    const void *column_counts, *row_counts;

    char *out;
    ptrdiff_t out_stride_bytes;
    conv_type type; /* In the f64 table, only f64. */
    bool saturates; /* Integer outputs may be made from values of 2^31 or more. */
    bool stream;    /* Non-temporal stores, which need a fence later. */
    /* NULL, or a row to prefetch beside each line, with so many bytes for each output. */
    const char *const *ahead;
    ptrdiff_t ahead_bytes;
} convi_box_rows;

/* Copies pixels of 32-bit words within lines, in reverse order or repeating one. */
typedef struct convi_box_border {
    const char *from; /* The first pixel. A vector may be read on either side of those copied. */
    char *to;
    ptrdiff_t rows, line_bytes;
    ptrdiff_t words, pixel; /* In all, and in one pixel, which fits a vector. */
    const int32_t *channels;
    bool reverses;
} convi_box_border;

typedef struct convi_box_kernels {
    void (*block_columns)(const convi_box_columns *pass);
    void (*term_rows)(const convi_box_rows *pass);
    /* The rest is NULL without vectors, and in the f64 table. */
    void (*running_columns)(const convi_box_columns *pass);
    void (*running_rows)(const convi_box_rows *pass);
    void (*border)(const convi_box_border *pass);
} convi_box_kernels;

#endif
