/*
 * A prepared CPU scorer. It walks the frame tile by tile, and scores all the templates of a batch
 * on each tile. The algorithm "direct" sums each window in f64. "fft" estimates a whole tile's
 * scores in f32, leaves NaN where the error bound is not met, and then resolves those. Calls go one
 * way:
 *
 *   plan.c -> run.c -> peaks.c
 *                   -> fft.c -> estimate.c, direct.c -> tile.c
 */
#ifndef CONVI_CPU_MATCH_SCORER_H
#define CONVI_CPU_MATCH_SCORER_H

#include "cpu/fft/transform.h"

#include <stdatomic.h>

enum { CONVI_MAX_BATCHES = 32 };

/* A template in a batch, with its spectra. */
typedef struct convi_member {
    const convi_packed_template *templ;
    /* Whether it has the size, and the size and mask, of the previous member. */
    bool same_size, same_window;
    /* [channels]: of the template at unit length, with zero mean for ZNCC and SSD. */
    const float *spectra;
    const float *mask_spectrum; /* Of mask / pixels, so that a correlation is a window's mean. */
} convi_member;

/* Templates of about one size, which share the tiles and their transforms. */
typedef struct convi_batch {
    ptrdiff_t count, h, w; /* `h` and `w` are the largest height and width. */
    bool has_masks;
    ptrdiff_t top, left, rows, columns; /* The rectangle in which their windows start. */
    convi_tiling tiling;
    convi_fft fft;
    convi_member *members; /* Sorted by size. */
} convi_batch;

typedef struct convi_cpu_scorer {
    convi_scorer scorer;
    const conv_context *ctx;
    convi_score_problem problem;
    bool uses_fft;
    convi_zone zone;
    int batch_count, workers;
    convi_batch batches[CONVI_MAX_BATCHES];
    float *memory;
    ptrdiff_t worker_floats;
    convi_peak *found; /* [capacity] */
    /* [workers][count]: the best peak so far of each template that has no threshold. */
    convi_peak *best_peaks;
    atomic_ptrdiff_t found_count;
} convi_cpu_scorer;

/* The sum of squares of the values that a template's spectra are made from. */
static inline double convi_template_squares(conv_method method, const convi_packed_template *templ)
{
    return method == CONV_ZNCC || method == CONV_SSD ? templ->centred_energy : templ->energy;
}

/* run.c */

/* The workspace that one worker needs for a batch. */
ptrdiff_t convi_worker_floats(const convi_score_problem *p, const convi_kernels *kernels,
                              const convi_batch *b, bool uses_fft);

conv_status convi_score_maps(convi_scorer *scorer, convi_address frame, const convi_map *maps,
                             void *queue);
conv_status convi_score_peaks(convi_scorer *scorer, convi_address frame, void *queue,
                              const convi_peak **found, ptrdiff_t *count);

#endif
