/* The state of a coarse-to-fine search over position and angle. */
#ifndef CONVI_MATCH_SEARCH_POSE_SEARCH_H
#define CONVI_MATCH_SEARCH_POSE_SEARCH_H

#include "match/matcher.h"

enum { CONVI_MAX_LEVELS = 10, CONVI_DIRECTIONS = 128 };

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

typedef struct convi_template_pyramid {
    int top;               /* The level at which the search for the template starts. */
    convi_guard guard;     /* At the top level. */
    double threshold;      /* For the scorer at the top level. */
    ptrdiff_t angle_count; /* The number of its rotated copies. */
    /* How far its strong edges reach from its centre, by direction (the support function). */
    float support[CONVI_DIRECTIONS];
    bool has_weak_direction; /* At level 0; see convi_weak_direction(). */
    double weak_direction[CONVI_POSE_AXES];
    /*
     * Level 0 lacks the template's rim, so that the background cannot bias the alignment. If that
     * would leave too little, it has only a copy of the whole template's model.
     */
    convi_prepared_template levels[CONVI_MAX_LEVELS];
} convi_template_pyramid;

/* A template resampled at one pose of the search grid, with its centre on the middle pixel. */
typedef struct convi_posed_template {
    ptrdiff_t index;              /* Of the template. */
    convi_pose pose;              /* At position 0, 0. */
    convi_sparse_template sparse; /* Only the spans. */
} convi_posed_template;

typedef struct convi_search_level {
    convi_posed_template *posed;      /* Those that start at this level. */
    convi_packed_template *templates; /* The same, for the scorer. */
    ptrdiff_t count;
    convi_scoring scoring, strip_scoring;

    convi_array pixels;
    convi_image frame;
} convi_search_level;

struct convi_pose_search {
    int top;
    convi_search_level levels[CONVI_MAX_LEVELS];
    convi_array padded_pixels;
    convi_image padded; /* The frame of the level that is being scored, with its edges repeated. */
    convi_template_pyramid pyramids[]; /* By template. */
};

static inline bool convi_is_full_circle(const conv_matcher_options *options)
{
    return options->angle_to - options->angle_from >= 360;
}

/* A coordinate, so many levels further up; or down, for a negative number. */
static inline double convi_at_level(double coordinate, int levels)
{
    return ldexp(coordinate + 0.5, -levels) - 0.5;
}

/* Likewise a pose, of which only the position changes. */
static inline convi_pose convi_pose_at_level(const convi_pose *pose, int levels)
{
    convi_pose scaled = *pose;
    for (int i = CONVI_Y; i <= CONVI_X; i++)
        scaled.at[i] = convi_at_level(pose->at[i], levels);
    return scaled;
}

/* search/pyramid.c */

/* The border of a halved image. Beyond it, repeating its edges equals repeating the original's. */
enum { CONVI_PYRAMID_BORDER = 2 };

/* Makes a planar f32 image in `memory`, with its border. */
conv_status convi_image_halve(const conv_context *ctx, const convi_image *from, convi_array *memory,
                              convi_image *half);

/* Likewise copies a rectangle, with repeated edges. The caller sets `part`'s origin and size. */
conv_status convi_image_pad(const conv_context *ctx, const convi_image *from, convi_array *memory,
                            convi_image *part);

/* What becomes of a template's rim when it is halved. */
typedef enum convi_rim {
    CONVI_RIM_DROP, /* The mask keeps only the pixels whose taps all lie inside it. */
    CONVI_RIM_KEEP, /* It keeps those whose middle taps do, for a mask that hugs the outline. */
    CONVI_RIM_ZEROS /* Zeros lie around a filter, which grows by CONVI_PYRAMID_BORDER each side. */
} convi_rim;

/* The mask may be left with no pixel. */
conv_status convi_template_halve(conv_matcher *matcher, const convi_packed_template *from,
                                 convi_rim rim, convi_packed_template *half);

/* templates/rotate.c */

/* Sets `whole`, `sums` and `is_filter`. */
conv_status convi_guard_create(conv_matcher *matcher, ptrdiff_t index, convi_guard *guard);

/* What the guard band leaves of the level's template, at a typical angle. */
conv_status convi_guarded_part(convi_zone *zone, const convi_guard *guard,
                               convi_packed_template *part);

conv_status convi_rotate_template(convi_zone *zone, const convi_guard *guard, double angle,
                                  convi_packed_template *rotated);

/* refine/limits.c */

void convi_measure_support(const convi_sparse_template *sparse, float support[CONVI_DIRECTIONS]);

/* The range of poses near `pose` that keep the template in the frame, in pixels of a level. */
convi_limits convi_pose_limits(const conv_matcher *matcher, ptrdiff_t index, const convi_pose *pose,
                               int level);

/* refine/candidate.c */

/*
 * Moves a candidate to its best pose at a level, or rejects it, or defers it if it was not deferred
 * before. If the move may be a drift, the old pose goes on as `unrefined`, unless that is NULL.
 * `samples` has room for the matcher's `max_samples`.
 */
void convi_refine_candidate(const conv_matcher *matcher, int level, convi_candidate *candidate,
                            convi_candidate *unrefined, float *samples);

#endif
