/* The state of a coarse-to-fine search over position and angle. */
#ifndef CONVI_MATCH_SEARCH_POSE_SEARCH_H
#define CONVI_MATCH_SEARCH_POSE_SEARCH_H

#include "match/matcher.h"
#include "match/search/pyramid.h"

enum { CONVI_MAX_LEVELS = 10, CONVI_DIRECTIONS = 128 };

/* A template at one level of the pyramid. */
typedef struct convi_template_level {
    /*
     * At level 0, the template without its rim, so that the background cannot bias the alignment.
     * If that would leave too little, this is empty, and `model` is a copy of the prepared
     * template's.
     */
    convi_sparse_template sparse;
    convi_alignment_model model;
    double min_score; /* For a pose to go on to the next level. */
} convi_template_level;

typedef struct convi_template_pyramid {
    int top;               /* The level at which the search for the template starts. */
    double overhang;       /* At the top level; see convi_guard. */
    double threshold;      /* For the scorer at the top level. */
    ptrdiff_t angle_count; /* The number of its rotated copies. */
    /* How far its strong edges reach from its centre, by direction (the support function). */
    float support[CONVI_DIRECTIONS];
    bool has_weak_direction; /* At level 0; see convi_weak_direction(). */
    double weak_direction[CONVI_POSE_AXES];
    convi_template_level levels[CONVI_MAX_LEVELS];
} convi_template_pyramid;

/*
 * A template resampled at one pose of the search grid. Its middle pixel is the template's centre.
 */
typedef struct convi_posed_template {
    ptrdiff_t index;              /* Of the template. */
    convi_pose pose;              /* At position 0, 0. */
    convi_sparse_template sparse; /* Only the spans. It owns the template's memory. */
} convi_posed_template;

typedef struct convi_search_level {
    /*
     * The templates whose top level this is, at all their poses: packed, and as
     * convi_posed_template.
     */
    convi_array templates, posed;
    ptrdiff_t count;
    convi_scoring scoring, strip_scoring;

    convi_array pixels;
    convi_image frame;
} convi_search_level;

struct convi_pose_search {
    convi_template_pyramid *pyramids; /* By template. */
    int top;
    convi_search_level levels[CONVI_MAX_LEVELS];
    convi_array padded; /* The frame of the level that is being scored, with its edges repeated. */
    convi_candidates active; /* Those on their way down the pyramid. */
};

static inline bool convi_is_full_circle(const conv_matcher_options *options)
{
    return options->angle_to - options->angle_from >= 360;
}

/* A pose so many levels further up; or down, for a negative number. Only its position changes. */
static inline convi_pose convi_pose_at_level(const convi_pose *pose, int levels)
{
    convi_pose scaled = *pose;
    for (int i = CONVI_Y; i <= CONVI_X; i++)
        scaled.at[i] = convi_at_level(pose->at[i], levels);
    return scaled;
}

/* templates/rotate.c */

/*
 * A rotated copy stands for all poses within half a pixel of its level and half an angle step. Its
 * guard band drops the pixels that any of those poses would sample from outside the mask.
 */
typedef struct convi_guard {
    const convi_packed_template *whole; /* At level 0. */
    int32_t *sums;                      /* The summed-area table of its mask, if it has one. */
    const convi_alignment_model *model; /* At `level`. */
    int level;
    double half_step; /* In radians. */
    double overhang;  /* How far outside the mask a pixel may sample, in pixels of level 0. */
    bool is_filter;   /* For CCORR, where zeros lie around the template and nothing is dropped. */
} convi_guard;

/* Sets `whole`, `sums` and `is_filter`. The caller frees `sums`. */
conv_status convi_guard_create(const conv_matcher *matcher, ptrdiff_t index, convi_guard *guard);

/* What the guard band leaves of the level's template, at a typical angle. Free its `values`. */
conv_status convi_guarded_part(const conv_context *ctx, const convi_guard *guard,
                               convi_packed_template *part);

conv_status convi_rotate_template(const conv_context *ctx, const convi_guard *guard, double angle,
                                  convi_packed_template *rotated);

/* refine/limits.c */

void convi_measure_support(const convi_sparse_template *sparse, float support[CONVI_DIRECTIONS]);

/* The range of poses near `pose` that keep the template in the frame, in pixels of a level. */
convi_limits convi_pose_limits(const conv_matcher *matcher, ptrdiff_t index, const convi_pose *pose,
                               int level);

/* refine/candidate.c */

/*
 * Moves a candidate to its best pose at a level, or rejects it, or defers it if it was not deferred
 * before. `samples` has room for the matcher's `max_samples`.
 */
void convi_refine_candidate(const conv_matcher *matcher, int level, convi_candidate *candidate,
                            float *samples);

#endif
