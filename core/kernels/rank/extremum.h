/*
 * Microkernels for the minimum and the maximum of a footprint. They turn samples into integer keys
 * of the same size, in which the wanted extremum is the largest, so that one maximum serves both,
 * and every type. NaN has the largest keys. A missing sample has the smallest, and no other does.
 */
#ifndef CONVI_KERNELS_EXTREMUM_H
#define CONVI_KERNELS_EXTREMUM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CONVI_EXTREMUM_SIZES = 4, /* Samples of 1, 2, 4 and 8 bytes. The last two are floating-point. */
    CONVI_MAX_EMITTED_TERMS = 5,
    CONVI_PIPELINED_TAPS = 7,
    CONVI_PIPELINED_SPAN_BYTES = 256,
    CONVI_PIPELINED_LEVEL_BYTES = 4 * 27 * 64, /* Two pairs of lines. */
    CONVI_EXTREMUM_GROUP_BYTES = 256           /* `combine` may round its length up to this. */
};

/* Holds a sample of any type at its start. */
typedef union convi_any_sample {
    double alignment;
    char bytes[sizeof(double)];
} convi_any_sample;

typedef struct convi_extremum_coding {
    bool is_minimum, is_signed, skips_missing;
    convi_any_sample missing, marker, substitute; /* As in convi_rank. */
} convi_extremum_coding;

/* Line i becomes the keys' maximum over rows[i] to rows[i + taps - 1]. */
typedef struct convi_extremum_vertical {
    const convi_extremum_coding *coding;
    bool has_keys; /* The rows hold keys already. */
    const char *const *rows;
    ptrdiff_t taps, count, bytes;
    char *lines; /* Each may be read for a vector, even if `bytes` is less. */
    ptrdiff_t line_bytes;
} convi_extremum_vertical;

typedef struct convi_byte_rows {
    const char *first; /* Or NULL, if the rows are optional. */
    ptrdiff_t stride_bytes;
} convi_byte_rows;

/* Output row i becomes the samples of the maximum over the terms, each at keys + i * line_bytes. */
typedef struct convi_extremum_emit {
    const convi_extremum_coding *coding;
    const char *keys; /* Each term may be read for a vector, even if `bytes` is less. */
    const ptrdiff_t *terms;
    ptrdiff_t term_count, line_bytes, count, bytes;
    char *out;
    ptrdiff_t out_stride_bytes;
    bool streams; /* It may make non-temporal stores, which need a fence later. */
    /* With missing data: where these samples are missing, so are the outputs. */
    convi_byte_rows anchor;
    /* For a top-hat: the output is this less a maximum, or a minimum less this. */
    convi_byte_rows residual;
    uintptr_t ahead; /* Rows to prefetch, which need not exist. */
    ptrdiff_t ahead_stride_bytes;
} convi_extremum_emit;

/*
 * A small footprint whose columns are runs with one centre, as in a rectangle, a cross or a disk.
 * Level k is the vertical maximum without the k rows at each end of the window. A column of one row
 * is level `radius`. A column's term is level * CONVI_PIPELINED_LEVEL_BYTES plus its offset in a
 * row.
 */
typedef struct convi_extremum_levels {
    int radius;    /* At least 1. There are at most 2 * radius + 1 taps, and as many terms. */
    unsigned used; /* Bit k is set if a term lies in level k. */
    ptrdiff_t span_bytes;    /* The largest offset. At most CONVI_PIPELINED_SPAN_BYTES. */
    ptrdiff_t before_bytes;  /* The first window begins this far before the rows. */
    convi_any_sample margin; /* The key of all that lies outside the rows, repeated. */
} convi_extremum_levels;

typedef struct convi_extremum_kernels {
    void (*vertical)(const convi_extremum_vertical *vertical);
    /* Sets keys[to + i] to the maximum over the terms of keys[term + i]. `to` may be a term. */
    void (*combine)(char *keys, const ptrdiff_t *terms, ptrdiff_t term_count, ptrdiff_t to,
                    ptrdiff_t bytes);
    void (*emit)(const convi_extremum_emit *emit);
    /*
     * Both, or NULL. The vertical's `lines` are scratch for radius + 2 levels, and the emit has no
     * `keys`. It takes rows of a vector at least, and no missing data.
     */
    void (*pipeline)(const convi_extremum_vertical *vertical, const convi_extremum_levels *levels,
                     const convi_extremum_emit *emit);
} convi_extremum_kernels;

#endif
