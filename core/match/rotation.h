/* What a matcher prepares for searching a range of angles, coarse to fine. */
#ifndef CONVI_ROTATION_H
#define CONVI_ROTATION_H

#include "match/matcher.h"

enum { CONVI_MAX_LEVELS = 10 };

/* A template at one level of the pyramid. */
typedef struct convi_rung {
    convi_stencil stencil; /* Empty at level 0, where the target's own serves. */
    convi_guide guide;
    double least_score; /* For a pose to go on to the next level. */
} convi_rung;

typedef struct convi_ladder {
    int top; /* The level at which the search for the template starts. */
    convi_rung rung[CONVI_MAX_LEVELS];
} convi_ladder;

/* What a turned pattern shows. Its middle pixel is the template's centre. */
typedef struct convi_turn {
    ptrdiff_t target;
    double angle;
} convi_turn;

typedef struct convi_level {
    /* Of the templates that start here, at all their angles. */
    convi_array patterns, turns;
    ptrdiff_t count;
    convi_scoring scoring;

    convi_array pixels;
    convi_picture frame;
} convi_level;

struct convi_rotation {
    convi_ladder *ladders; /* By template. */
    int top;
    convi_level level[CONVI_MAX_LEVELS];
    convi_array padded;
};

static inline bool convi_is_full_circle(const conv_matcher_options *options)
{
    return options->angle_to - options->angle_from >= 360;
}

#endif
