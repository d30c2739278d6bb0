/* Microkernels that resample a frame for matching: at a pose, and to half its size. */
#ifndef CONVI_KERNELS_MATCH_RESAMPLE_H
#define CONVI_KERNELS_MATCH_RESAMPLE_H

#include <conv/tensor.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONVI_HALVE_BLOCK = 256, CONVI_HALVE_SLACK = 64 };

/* A horizontal run of a mask's pixels. */
typedef struct convi_mask_span {
    int32_t y, x, length;
} convi_mask_span;

/*
 * Bilinear samples of one plane, whose edges are repeated. A span's pixel (v, u) is taken at row
 * y + v cos - u sin and column x + u cos + v sin.
 */
typedef struct convi_warp {
    conv_type type;
    const char *plane;
    int32_t h, w;
    ptrdiff_t row_stride_bytes, column_stride_bytes;
    double y, x, cosine, sine;
    bool is_on_grid; /* All positions are whole pixels, so no neighbour is read. */
    /* Each pixel p counts as clamp(p - centre, -radius, radius) + offset; NaN as the maximum. */
    float centre, radius, offset;
    const convi_mask_span *spans;
    ptrdiff_t span_count;
} convi_warp;

typedef struct convi_resample_kernels {
    /* Writes the spans' samples one after another. */
    void (*warp)(const convi_warp *warp, float *to);
    /* The dot products of `samples` with three vectors that lie `count` apart. */
    void (*project)(const float *vectors, const float *samples, ptrdiff_t count, double *products);
    /*
     * Makes `count` samples, at most CONVI_HALVE_BLOCK, from four rows of 2 * count + 2; see
     * match/search/pyramid.c. The rows are readable for CONVI_HALVE_SLACK more.
     */
    void (*halve)(const float *const *rows, ptrdiff_t count, float *to);
} convi_resample_kernels;

#endif
