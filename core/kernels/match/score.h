/* Microkernels that make scores from the correlations of a tile, or from single windows. */
#ifndef CONVI_KERNELS_MATCH_SCORE_H
#define CONVI_KERNELS_MATCH_SCORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The top left rectangle of planes. It is at least one vector wide. */
typedef struct convi_area {
    ptrdiff_t rows, columns, stride;
} convi_area;

typedef struct convi_magnitudes {
    float squares; /* Not finite if a sample is not. */
    float max_abs;
} convi_magnitudes;

/* Planes of window statistics. `means` has one per channel, `plane_stride` apart. */
typedef struct convi_window_stats {
    float *variance; /* Summed over the channels. */
    float *means;
    ptrdiff_t channels, plane_stride;
    const float *shifts; /* [channels], added to the means. */
} convi_window_stats;

/* Windows that are not above these limits get `otherwise` in place of a weight. */
typedef struct convi_weight_limits {
    float squares, variance;
    float otherwise;
} convi_weight_limits;

/* A score is (correlation + offset) * weight, or NaN if |score| * weight^2 * error_bound > 1. */
typedef struct convi_score_terms {
    float offset, error_bound;
    float gain;  /* For the methods that are not normalised. */
    float sigma; /* The template's standard deviation. */
    float floor; /* SSD is NaN where the mean squares of window and template add up to less. */
} convi_score_terms;

typedef struct convi_score_rows {
    float *at;
    ptrdiff_t stride;
} convi_score_rows;

/* A row of windows, to be summed in double precision about the first sample of each. */
typedef struct convi_window_run {
    const float *samples; /* Readable to a whole block of windows. */
    ptrdiff_t stride, count;
    const float *values; /* [h][w] */
    const uint8_t *mask; /* Likewise, or NULL. */
    ptrdiff_t h, w;
    double *origins, *sums, *squares, *products; /* Written in whole blocks. */
} convi_window_run;

/* The state of a scan down a tile's columns, for runs of equal pixels. */
typedef struct convi_flat_columns {
    const float *row, *above;
    ptrdiff_t channels, plane_stride, count;
    int32_t min_run;
    int32_t *run_lengths; /* Of the run that ends in this row. Zero before the first row. */
    uint8_t *is_constant; /* Whether that is at least `min_run`. */
    uint8_t *equals_next; /* [count - 1]: whether the next column is constant too, and equal. */
} convi_flat_columns;

/* Functions that return bool say whether they wrote a NaN. They cannot work in place. */
typedef struct convi_score_kernels {
    /*
     * Subtracts `pivot` from whole vectors of an even number of rows. Unless `clipped` is NULL,
     * samples that are not within `radius` of it become 0, and `clipped` gets 1 for those and 0 for
     * the others.
     */
    convi_magnitudes (*centre)(convi_area area, const float *from, float pivot, float radius,
                               float *to, float *clipped);
    /* Multiplies whole vectors in place. Returns the sum of the products' squares. */
    double (*rescale)(convi_area area, float scale, float *samples);
    /*
     * The variance of each window and, unless `mean` is NULL, its mean, by running sums. `scratch`
     * holds 2 * (area.stride + 2 * lanes) doubles.
     */
    void (*box_stats)(convi_area area, const float *from, ptrdiff_t h, ptrdiff_t w, double *scratch,
                      bool adds, float *variance, float *mean);
    /* to += factor * from^2, on whole vectors. */
    void (*add_squares)(convi_area area, const float *from, float factor, float *to);

    /* 1 / sqrt(variance) or, if there are means, 1 / sqrt(mean square). */
    bool (*make_weights)(convi_area area, const convi_window_stats *windows,
                         const convi_weight_limits *limits, float *weights);
    /* Without weights, scores are (correlation + offset) * gain. Reports only NaN of its own. */
    bool (*finish_correlation)(convi_area area, const float *correlation, const float *weights,
                               const convi_score_terms *terms, convi_score_rows to);
    /* `gain` times the mean squared difference. */
    bool (*finish_ssd)(convi_area area, const float *correlation, const convi_window_stats *windows,
                       const convi_score_terms *terms, convi_score_rows to);

    float (*max_score)(convi_area area, const float *scores); /* Ignores NaN. */
    /* A running maximum in `best`, and its argmax in `owners`, where `index` names `scores`. */
    void (*keep_best)(convi_area area, const float *scores, float index, float *best,
                      float *owners);

    /* The index of the first NaN, or `count`. */
    ptrdiff_t (*find_nan)(const float *row, ptrdiff_t count);
    /* Replaces each NaN in `to` by the score in `from`, where `clipped_share` is below `limit`. */
    void (*fill_nan)(convi_area area, const float *from, const float *clipped_share, float limit,
                     convi_score_rows to);
    /* Sets the scores in `to` to `score`, where `clipped_share` is not below `limit`. */
    void (*invalidate)(convi_area area, float score, const float *clipped_share, float limit,
                       convi_score_rows to);
    void (*find_flat_columns)(const convi_flat_columns *rows);

    void (*sum_windows)(const convi_window_run *run);
    int block; /* The windows per block of `sum_windows`. */
} convi_score_kernels;

#endif
