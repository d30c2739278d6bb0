/*
 * The CPU's scorers. Both walk the frame tile by tile, and score all the templates of a batch
 * there. "direct" sums each window in double precision. "fft" estimates all of a tile's scores in
 * single precision, leaves NaN where it cannot vouch for one, and then refines those.
 */
#ifndef CONVI_CPU_MATCH_SCORER_H
#define CONVI_CPU_MATCH_SCORER_H

#include "cpu/fft/transform.h"

#include <stdatomic.h>

enum { CONVI_MAX_BATCHES = 32 };

/* A template's place in a batch. */
typedef struct convi_member {
    const convi_packed_template *templ;
    bool same_size, same_window; /* As the member before it. A window is a size and a mask. */
    const float *spectra;        /* [channels]: less its means for ZNCC and SSD; of unit length. */
    const float *mask_spectrum;  /* Gives means under the mask. */
} convi_member;

/* Templates of about one size, which share the tiles and their transforms. */
typedef struct convi_batch {
    ptrdiff_t shortest, longest; /* Their longer sides lie in this range. */
    ptrdiff_t count, h, w;       /* The largest height and width. */
    bool has_masks;
    ptrdiff_t top, left, rows, columns; /* Where the first pixels of their windows lie. */
    convi_tiling tiling;
    convi_fft fft;
    const convi_member *members; /* By size. */
    float *tables, *spectra;
} convi_batch;

typedef struct convi_cpu_scorer {
    convi_scorer scorer;
    const conv_context *ctx;
    convi_score_problem problem;
    bool transforms;
    int batch_count, workers;
    convi_batch batches[CONVI_MAX_BATCHES];
    convi_member *members;
    float *memory;
    ptrdiff_t worker_floats;
    convi_peak *found;   /* [capacity] */
    convi_peak *leaders; /* [workers][count]: the best so far of templates without threshold. */
    atomic_ptrdiff_t found_count;
} convi_cpu_scorer;

/* A tile's samples about a pivot, less those beyond some radius, and what follows from them. */
typedef struct convi_view {
    float pivot[CONVI_MAX_TEMPLATE_CHANNELS];
    double peak, mean_square;
    double scale;  /* A power of two, by which the samples and the pivots have been multiplied. */
    bool has_gaps; /* Some samples were left out. */
    bool has_mask_spectra;
    float *samples, *spectra; /* [channels] */
    float *gaps;              /* 1 where a sample was left out. */
    float *squares_spectrum, *gaps_spectrum;

    /* Of the windows that were measured last. */
    double level, variance_error; /* Correlations err in proportion to the first. */
    bool has_unweighed;
    float *weights; /* For SSD, the variances. */
    float *means;   /* [channels] */
    float *touched; /* The share of the window that lies in gaps. */
} convi_view;

typedef struct convi_tile {
    convi_cpu_scorer *scorer;
    const convi_batch *batch;
    const convi_kernels *kernels;
    const char *frame;
    int worker;
    ptrdiff_t y, x, height, width; /* Its samples, in the frame. */
    convi_fft_ahead ahead;         /* For the next transform. */

    /* The template in hand, and its windows. The area may be wider, to fill a vector. */
    const convi_member *member, *first_of_size;
    ptrdiff_t columns;
    convi_area area;
    float sign; /* -1 where SSD is wanted as a merit. */

    bool has_samples;
    float *samples; /* [channels], as they are in the frame. */
    float *scores, *best, *owners;
    convi_view first, second;
    float *work, *retry, *line;
    double *scratch;
    double error; /* Of any correlation here with a template of unit length, per root of a pixel. */
    double second_error; /* The same for the second views of the member in hand. */
} convi_tile;

/* The summed squares of what a template's spectra are made from. */
static inline double convi_template_squares(conv_method method, const convi_packed_template *templ)
{
    return method == CONV_ZNCC || method == CONV_SSD ? templ->centred_energy : templ->energy;
}

/* plan.c: what summing `windows` windows of `pixels` pixels one by one costs. */
double convi_exact_seconds(const convi_kernels *kernels, ptrdiff_t channels, double pixels,
                           double windows);

/* tiles.c */

/* Lays a tile's planes out from `memory`, which may be NULL. Returns their floats. */
ptrdiff_t convi_tile_lay_out(convi_tile *tile, float *memory);
/* Reads the tile into planes, one per channel. */
void convi_tile_read(const convi_tile *tile, float *planes);
/* Makes sure of `tile->samples`. */
void convi_tile_keep_samples(convi_tile *tile);
conv_status convi_score_maps(convi_scorer *scorer, convi_address frame, const convi_map *maps,
                             void *queue);
conv_status convi_score_candidates(convi_scorer *scorer, convi_address frame, void *queue,
                                   const convi_peak **found, ptrdiff_t *count);

/* peaks.c */

void convi_peaks_begin(convi_cpu_scorer *scorer);
/* Takes the merits of the member in hand from `tile->scores`. */
void convi_peaks_add(convi_tile *tile);
ptrdiff_t convi_peaks_end(convi_cpu_scorer *scorer);

/* exact.c */

/* Scores `count` windows of a row, from (y, x). */
void convi_score_exactly(convi_tile *tile, ptrdiff_t y, ptrdiff_t x, ptrdiff_t count, float *to);
/* Zeroes the weights of windows whose whole rectangle is flat. Returns whether a NaN remains. */
bool convi_clear_flat_windows(convi_tile *tile, float *weights);

/* view.c */

/* Reads and transforms the first view, in which only samples that are not finite are gaps. */
void convi_view_open(convi_tile *tile);
/* Makes the second view, about its pivot. */
void convi_view_narrow(convi_tile *tile, float radius);
/* Measures the windows of the member in hand. */
void convi_view_measure(convi_tile *tile, convi_view *view);
/* Returns whether some scores are left as NaN. Those of windows with gaps mean nothing. */
bool convi_view_score(convi_tile *tile, const convi_view *view, convi_score_rows to);

/* refine.c: scores the member in hand by transforms, within the error bounds. */
void convi_score_by_transform(convi_tile *tile, convi_score_rows to);

#endif
