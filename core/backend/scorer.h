/*
 * The scorer interface: a device scores one frame against templates, and gives score maps or their
 * peaks. core/match does the rest: exact rescoring, NMS, pyramids, and transfers.
 */
#ifndef CONVI_BACKEND_SCORER_H
#define CONVI_BACKEND_SCORER_H

#include "backend/estimate.h"
#include "base/layout.h"

#include <conv/match.h>

enum { CONVI_MAX_TEMPLATE_CHANNELS = 4, CONVI_STRETCH_BYTES = 8 };

static inline bool convi_is_normalised(conv_method method)
{
    return method == CONV_ZNCC || method == CONV_NCC;
}

/*
 * A conv_template after checking, as dense f32 planes with their statistics over the mask. It lies
 * in host memory that outlives the scorer.
 */
typedef struct convi_packed_template {
    ptrdiff_t h, w;
    const float *values; /* [channels][h][w], as given; 0 outside the mask. */
    const uint8_t *mask; /* [h][w] of 0 and 1; NULL if every pixel counts. */
    ptrdiff_t pixels;    /* The number of pixels that count. */
    double mean[CONVI_MAX_TEMPLATE_CHANNELS];
    double centred_energy; /* sum((t - mean)^2), with each channel's mean. */
    double energy;         /* sum(t^2). */
    /*
     * A peak must score at least this, or for SSD at most. For a normalised method, core has
     * lowered it by the scorers' error bound; for the others the scorer allows for its own error.
     * NAN asks for the best peak only; see CONVI_CANDIDATES.
     */
    double threshold;
    double abs_sum; /* sum(abs(t)). */
} convi_packed_template;

/*
 * The error that a CCORR score may have, relative to norm(template) * norm(window). The second term
 * keeps the bound that is relative to the window's largest magnitude.
 */
static inline float convi_ccorr_tolerance(const convi_packed_template *given)
{
    const double length = sqrt(given->energy * (double)given->pixels);
    return (float)fmin(8e-6, 4e-5 * given->abs_sum / length);
}

typedef enum convi_score_mode {
    CONVI_MAPS,
    /*
     * The peaks that pass the threshold. A peak is better than those of its 3x3 neighbours that
     * precede it in row order, and no worse than the others. Neighbours in another tile may be
     * ignored, since core hill-climbs from each peak on exact scores. Without a threshold, any set
     * of positions that includes the best will do. A score that is not finite counts as the worst.
     */
    CONVI_CANDIDATES,
    /* Likewise, on the best score of each position among the templates of one size. */
    CONVI_BEST_CANDIDATES
} convi_score_mode;

typedef struct convi_score_problem {
    convi_layout frame; /* One image in the device's memory, with the templates' channels. */
    conv_method method;
    const convi_packed_template *templates; /* They fit in the frame, unless `same_size`. */
    ptrdiff_t count;
    convi_score_mode mode;
    bool same_size;     /* For maps: zeros lie around the frame, h / 2 above and w / 2 left. */
    ptrdiff_t capacity; /* The maximum number of peaks. */
} convi_score_problem;

static inline int convi_map_side(const convi_score_problem *problem, ptrdiff_t frame_side,
                                 ptrdiff_t template_side)
{
    return (int)(problem->same_size ? frame_side : frame_side - template_side + 1);
}

typedef struct convi_map {
    convi_address at; /* In the device's memory. */
    ptrdiff_t stride; /* In floats. */
} convi_map;

typedef struct convi_peak {
    int32_t index; /* Of the template. */
    int32_t y, x;  /* Of its top left pixel. Core refuses a frame with a side of 2^31 or more. */
    float score;
} convi_peak;

/* Orders peaks with signed scores: the best first, and equals in row order. */
static inline bool convi_peak_precedes(const void *first, const void *second)
{
    const convi_peak *a = (const convi_peak *)first, *b = (const convi_peak *)second;
    return a->score != b->score ? a->score > b->score : a->y != b->y ? a->y < b->y : a->x < b->x;
}

/* The first member of each algorithm's own struct. It owns its scratch memory. */
typedef struct convi_scorer convi_scorer;
struct convi_scorer {
    /* Queues the work. `maps` is a host array that need not outlive the call. */
    conv_status (*maps)(convi_scorer *scorer, convi_address frame, const convi_map *maps,
                        void *queue);
    /*
     * Waits for the queue, and gives the peaks in any order, in host memory that the scorer owns.
     * If `*count` exceeds the capacity, they need not be valid.
     */
    conv_status (*candidates)(convi_scorer *scorer, convi_address frame, void *queue,
                              const convi_peak **found, ptrdiff_t *count);
    void (*destroy)(convi_scorer *scorer);
    size_t workspace_bytes;
};

/*
 * A row of a device's `scorers`, as convi_algorithm is of its `algorithms`. Some row takes every
 * problem. Every row keeps the error bounds of docs/matching.md.
 */
typedef struct convi_score_algorithm {
    const char *name;
    convi_estimate (*configure)(const conv_context *ctx, const convi_score_problem *problem,
                                void *config);
    conv_status (*prepare)(const conv_context *ctx, const convi_score_problem *problem,
                           const void *config, convi_scorer **scorer);
} convi_score_algorithm;

/* Configures and prepares one given row. CONV_ERR_UNSUPPORTED, with no message, if it declines. */
static inline conv_status convi_scorer_create(const conv_context *ctx,
                                              const convi_score_algorithm *row,
                                              const convi_score_problem *problem,
                                              convi_scorer **scorer)
{
    convi_config config;
    if (row->configure(ctx, problem, &config).why_not)
        return CONV_ERR_UNSUPPORTED;
    return row->prepare(ctx, problem, &config, scorer);
}

#endif
