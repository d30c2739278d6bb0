/* The data that the matching kernels of all GPUs take. This file is C, CUDA and OpenCL C. */
#ifndef CONVI_GPU_MATCH_MATCH_ARGS_H
#define CONVI_GPU_MATCH_MATCH_ARGS_H

#include "base/anywhere.h"

/*
 * A correlation errs by at most this, times its pair's largest magnitude and its filter's gain.
 * Full-scale noise reaches it in the largest tiles; steps, stripes and hot pixels stay under it.
 */
#define CONVI_CORRELATION_ERROR 1e-6f
/* The correlation's share of the documented error bounds, 1e-3 and 1e-5. */
#define CONVI_NORMALISED_TOLERANCE 9.5e-4f
#define CONVI_PLAIN_TOLERANCE 8e-6f
#define CONVI_MIN_SQUARE 1e-30f /* A sum of squares below this has lost digits to underflow. */

enum { CONVI_GPU_CHANNELS = 4 }; /* As CONVI_MAX_TEMPLATE_CHANNELS. */
enum { CONVI_SEARCH_ROWS = 8 };  /* The positions of one column that a work-item searches. */

typedef struct convi_gpu_template {
    /* Each channel's mean is `high + low`. */
    struct {
        float high, low;
    } __attribute__((aligned(8))) mean[CONVI_GPU_CHANNELS];
    /* The index of its [channel][y][x] values among all. Those outside the mask are NaN. */
#ifdef __OPENCL_C_VERSION__
    long first_value;
#else
    long long first_value;
#endif
    int h, w;
    int top, left;     /* From a position to its window's corner; negative for same-size maps. */
    int rows, columns; /* Of its map. */
    int index;         /* In the problem. */
    int window;        /* The first template, in sorted order, with the same size and mask. */
    float pixels;
    float sigma, rms;  /* The square roots of the centred energy and the energy, per pixel. */
    float inverse_rms; /* Or 0. */
    float ccorr_tolerance;
    /* A candidate's threshold, or NaN for none. The signed score is the score, or -SSD. */
    float min_signed_score;
} convi_gpu_template;

/* The positions that are scored together. Scratch planes hold one value for each, row by row. */
typedef struct convi_region {
    int top, left, rows, columns;
    int stride, area; /* Of the planes. */
} convi_region;

/* The part of a region that lies within a map of this size. Its sides may be 0 or negative. */
CONVI_ANYWHERE static inline convi_region convi_clip_region(convi_region region, int rows,
                                                            int columns)
{
    region.rows = region.rows < rows - region.top ? region.rows : rows - region.top;
    region.columns =
        region.columns < columns - region.left ? region.columns : columns - region.left;
    return region;
}

/* The list of candidates is this header, then the best peaks, then the other peaks. */
typedef struct convi_peak_buffer {
    unsigned count; /* It may pass the capacity, and stops soon after INT_MAX. */
} __attribute__((aligned(8))) convi_peak_buffer;

typedef struct convi_gpu_peak { /* As convi_peak. */
    int index, y, x;
    float score;
} convi_gpu_peak;

/* The best position so far of a template that has no threshold. */
typedef struct convi_best_peak {
    /*
     * Within the current region: the position with its bits inverted, and the signed score as an
     * ordered integer. Read as one little-endian word, the best has the largest.
     */
    unsigned position, rank;
    convi_gpu_peak peak;
    int has_peak;
} __attribute__((aligned(8))) convi_best_peak;

typedef struct convi_search_args {
    convi_region region;
    int first, count; /* The templates whose planes of scores are given. */
    /*
     * The winners are a plane of the best score among the templates of one size, and then a plane
     * of those templates' numbers. This is set once they hold scores to search or update.
     */
    int has_winners;
    int best_peaks; /* One for each template if any has no threshold, or else none. */
    int capacity;   /* For other peaks. */
    /* A second launch on the same planes only offers the best peaks again. */
    int is_second_pass;
    float sign; /* From a score to a signed score. */
} convi_search_args;

#endif
