/* Scores and refines poses between whole pixels. */
#ifndef CONVI_POSE_H
#define CONVI_POSE_H

#include "match/stencil.h"

#define CONVI_DEGREE (3.14159265358979323846 / 180)
#define CONVI_POSE_TOLERANCE 0.01 /* Pixels, for a pose that is reported. */
#define CONVI_ALIGN_SECONDS 8e-9  /* For each sample, on Zen 3. */

/* A pose is where a template's centre lands, and its angle in degrees. */
enum { CONVI_Y, CONVI_X, CONVI_ANGLE, CONVI_POSE_AXES };

typedef struct convi_pose {
    double at[CONVI_POSE_AXES];
} convi_pose;

/* How a stencil's samples change along each axis of a pose. */
typedef struct convi_guide {
    const convi_stencil *stencil;
    double cy, cx; /* The template's centre, among the stencil's pixels. */
    double radius; /* Root mean square. Turns are measured in pixels at this distance. */
    float *slopes; /* [axis][samples], less what a change of light explains. */
    double gram[CONVI_POSE_AXES][CONVI_POSE_AXES];
} convi_guide;

/* The stencil is not flat, and outlives the guide. convi_free() takes `slopes`. */
conv_status convi_guide_create(const conv_context *ctx, const convi_stencil *stencil, double cy,
                               double cx, convi_guide *guide);

typedef struct convi_limits {
    convi_pose low, high;
    double tolerance;   /* A step of fewer pixels is not taken. */
    double least_score; /* A pose that cannot reach this is given up. */
} convi_limits;

/*
 * Moves a pose until the host picture, sampled there, is in register with the stencil, and gives
 * the ZNCC there. `samples` is scratch, of the stencil's size.
 */
double convi_align(const conv_context *ctx, const convi_guide *guide, const convi_picture *picture,
                   const convi_limits *limits, convi_pose *pose, float *samples);

/* Samples bilinearly, with the picture's edges repeated, and compares. */
convi_comparison convi_compare_pose(const conv_context *ctx, const convi_guide *guide,
                                    conv_method method, const convi_picture *picture,
                                    const convi_pose *pose, float *samples);

#endif
