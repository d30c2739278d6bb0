/* Making patterns, from the caller's templates or from other patterns. */
#ifndef CONVI_PATTERN_H
#define CONVI_PATTERN_H

#include "backend/context.h"

/* A pattern while it is being filled in. */
typedef struct convi_draft {
    ptrdiff_t channels, h, w;
    float *values;
    uint8_t *mask;
} convi_draft;

/* All zero. One block holds both arrays; convi_free() takes its `values`. */
conv_status convi_draft_create(const conv_context *ctx, ptrdiff_t channels, ptrdiff_t h,
                               ptrdiff_t w, convi_draft *draft);

/* Clears what lies outside the mask, and takes the statistics. The pattern has the same memory. */
convi_pattern convi_draft_finish(const convi_draft *draft);

/*
 * Checks and copies template `index`, all but its threshold. `*channels` is 0 for the first, and
 * binds the rest. The pattern's values must be freed after a failure too.
 */
conv_status convi_pattern_read(const conv_context *ctx, const conv_template *given, ptrdiff_t index,
                               ptrdiff_t *channels, convi_pattern *pattern);

/* Whether a pixel lies within the pattern and its mask. */
static inline bool convi_pattern_has(const convi_pattern *pattern, ptrdiff_t y, ptrdiff_t x)
{
    return y >= 0 && y < pattern->h && x >= 0 && x < pattern->w &&
           (!pattern->mask || pattern->mask[y * pattern->w + x]);
}

static inline float convi_pattern_at(const convi_pattern *pattern, ptrdiff_t c, ptrdiff_t y,
                                     ptrdiff_t x)
{
    return pattern->values[(c * pattern->h + y) * pattern->w + x];
}

#endif
