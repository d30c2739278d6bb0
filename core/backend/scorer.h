/*
 * What a device does for matching: it scores one frame against templates, tile by tile, into maps
 * or candidates. Core does the rest: rescoring, suppression, pyramids, and moving frames and maps.
 */
#ifndef CONVI_BACKEND_SCORER_H
#define CONVI_BACKEND_SCORER_H

#include "backend/estimate.h"
#include "base/layout.h"

#include <conv/match.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { CONVI_MAX_TEMPLATE_CHANNELS = 4, CONVI_STRETCH_BYTES = 8 };

static inline bool convi_is_normalised(conv_method method)
{
    return method == CONV_ZNCC || method == CONV_NCC;
}

/* A checked template, in host memory that outlives the scorer. Sums run over the mask. */
typedef struct convi_packed_template {
    ptrdiff_t h, w;
    const float *values; /* [channels][h][w], as given; 0 outside the mask. */
    const uint8_t *mask; /* [h][w] of 0 and 1; NULL if every pixel counts. */
    ptrdiff_t pixels;    /* That count. */
    double mean[CONVI_MAX_TEMPLATE_CHANNELS];
    double centred_energy; /* The summed squares about each channel's mean. */
    double energy;         /* The summed squares. */
    /*
     * Candidates score at least this, or for SSD at most. For a normalised method core's margin is
     * in it; for the others the scorer allows for its own error. NAN: see CONVI_CANDIDATES.
     */
    double threshold;
    double abs_sum; /* The summed absolute values. */
} convi_packed_template;

/*
 * The error that a CCORR score may have, as a share of the largest that it could be with the same
 * summed squares in the window. The second term is the bound relative to the window's own peak.
 */
static inline float convi_ccorr_tolerance(const convi_packed_template *given)
{
    const double length = sqrt(given->energy * (double)given->pixels);
    return (float)fmin(8e-6, 4e-5 * given->abs_sum / length);
}

typedef enum convi_score_mode {
    CONVI_MAPS,
    /*
     * Positions that pass the threshold, beat the neighbours (of 3x3) that come before them in
     * row order, and are not beaten by the others. Neighbours in another tile may be ignored: core
     * climbs from each candidate on exact scores. Without a threshold, any positions will do that
     * include the best, such as the best of each tile. A score that is not finite is the worst.
     */
    CONVI_CANDIDATES,
    /* Likewise, on the best score of each position among the templates of one size. */
    CONVI_BEST_CANDIDATES
} convi_score_mode;

typedef struct convi_score_problem {
    convi_layout frame; /* One image in the device's memory, with the templates' channels. */
    conv_method method;
    const convi_packed_template
        *templates; /* Without `same_size`, none is larger than the frame. */
    ptrdiff_t count;
    convi_score_mode mode;
    bool same_size;     /* For maps: zeros lie around the frame, h / 2 above and w / 2 left. */
    ptrdiff_t capacity; /* For candidates. */
} convi_score_problem;

typedef struct convi_map {
    convi_address at; /* In the device's memory. */
    ptrdiff_t stride; /* In floats. */
} convi_map;

typedef struct convi_peak {
    int32_t index; /* Of the template. */
    int32_t y, x;  /* Of its top left pixel. Core refuses a frame with a side of 2^31 or more. */
    float score;
} convi_peak;

/* The first member of each algorithm's own struct. It owns its scratch memory. */
typedef struct convi_scorer convi_scorer;
struct convi_scorer {
    /* Queues the work. `maps` is a host array that need not outlive the call. */
    conv_status (*maps)(convi_scorer *scorer, convi_address frame, const convi_map *maps,
                        void *queue);
    /*
     * Returns complete, with the candidates in host memory of its own, in any order. `*count` is
     * past the capacity if there were more; then they need not be valid.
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

/* TEMPORARY. Replace each use by a row with a configure() of its own. */
#define CONVI_ADAPT_SCORER(symbol, name, applies, cost, prepare)                                   \
    static convi_estimate symbol##_configure(const conv_context *ctx,                              \
                                             const convi_score_problem *p, void *config)           \
    {                                                                                              \
        const char *why = "";                                                                      \
        (void)config;                                                                              \
        return applies(ctx, p, &why) ? convi_takes(cost(ctx, p)) : convi_decline(why);             \
    }                                                                                              \
    static conv_status symbol##_prepare(const conv_context *ctx, const convi_score_problem *p,     \
                                        const void *config, convi_scorer **op)                     \
    {                                                                                              \
        (void)config;                                                                              \
        return prepare(ctx, p, op);                                                                \
    }                                                                                              \
    const convi_score_algorithm symbol = {name, symbol##_configure, symbol##_prepare}

#ifdef __cplusplus
}
#endif

#endif
