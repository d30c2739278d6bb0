/* Scores and refines poses between whole pixels. */
#ifndef CONVI_MATCH_REFINE_POSE_H
#define CONVI_MATCH_REFINE_POSE_H

#include "match/templates/sparse.h"

#define CONVI_DEGREE (3.14159265358979323846 / 180)
#define CONVI_POSE_TOLERANCE 0.01 /* Pixels, for a pose that is reported. */
#define CONVI_ALIGN_SECONDS 5e-9  /* For each sample, on Zen 3. */

/*
 * Sampling blurs least at whole pixels, so the score's peak leans towards them from the true pose,
 * by at most this many pixels: half a pixel along both axes.
 */
#define CONVI_MAX_PIXEL_LOCKING 0.75

#define CONVI_TRUSTED_ZNCC 0.7 /* The least at which alignment finds a part's place. */

/* A pose is where a template's centre lands, and its angle in degrees. */
enum { CONVI_Y, CONVI_X, CONVI_ANGLE, CONVI_POSE_AXES };

typedef struct convi_pose {
    double at[CONVI_POSE_AXES];
} convi_pose;

/* How a stencil's samples change along each axis of a pose. */
typedef struct convi_alignment_model {
    const convi_sparse_template *sparse;
    double cy, cx;   /* The template's centre, among the stencil's pixels. */
    double radius;   /* Root mean square. Turns are measured in pixels at this distance. */
    float *jacobian; /* [axis][samples], less what a change of light explains. */
    double hessian[CONVI_POSE_AXES][CONVI_POSE_AXES];
} convi_alignment_model;

/* The stencil is not flat, and outlives the guide. convi_free() takes `slopes`. */
conv_status convi_alignment_model_create(const conv_context *ctx,
                                         const convi_sparse_template *sparse, double cy, double cx,
                                         convi_alignment_model *model);

static inline double convi_pixels_per_unit(const convi_alignment_model *model, int axis)
{
    return axis == CONVI_ANGLE ? model->radius * CONVI_DEGREE : 1;
}

/*
 * Finds the move that changes the template least, as along stripes or an arc: a unit vector along
 * its own axes, in pixels. False if that still changes it enough to fix a pose.
 */
bool convi_weak_direction(const convi_alignment_model *model, double direction[CONVI_POSE_AXES]);

/* A pose, moved by `pixels` in such a direction. */
convi_pose convi_pose_moved(const convi_alignment_model *model, const convi_pose *pose,
                            const double direction[CONVI_POSE_AXES], double pixels);

/* In pixels, over all three axes. */
double convi_pose_distance(const convi_alignment_model *model, const convi_pose *a,
                           const convi_pose *b);

/* Whether two poses, whose pixels are `pixel` long, are too near to be two local bests. */
static inline bool convi_is_same_pose(const convi_alignment_model *model, const convi_pose *a,
                                      const convi_pose *b, double pixel)
{
    return fabs(a->at[CONVI_Y] - b->at[CONVI_Y]) <= pixel &&
           fabs(a->at[CONVI_X] - b->at[CONVI_X]) <= pixel &&
           fabs(remainder(a->at[CONVI_ANGLE] - b->at[CONVI_ANGLE], 360)) *
                   convi_pixels_per_unit(model, CONVI_ANGLE) <=
               0.5;
}

/*
 * The values that one part can have in the frame. While a pose moves, pixels are clamped to them
 * (winsorised), so that glare or NaN beside the part weighs no more than an ordinary background.
 */
typedef struct convi_value_range {
    float centre[CONVI_MAX_TEMPLATE_CHANNELS], radius; /* A radius of 0 clamps nothing. */
} convi_value_range;

/*
 * Estimates it from `window`, the frame's packed samples under `seen`. That is `whole`, or a
 * reduced or rotated part of it. The part has at least `min_gain` times the template's contrast.
 */
convi_value_range convi_value_range_of(const conv_context *ctx, const convi_sparse_template *whole,
                                       const convi_packed_template *seen, const float *window,
                                       double min_gain);

/* Compares one template with a host picture, which it samples bilinearly with repeated edges. */
typedef struct convi_sampler {
    const conv_context *ctx;
    const convi_alignment_model *model;
    const convi_image *image;
    float *samples; /* Scratch, of the stencil's size. */
    convi_value_range range;
} convi_sampler;

convi_window_score convi_score_pose(convi_sampler *sampler, conv_method method,
                                    const convi_pose *pose);

typedef struct convi_limits {
    convi_pose low, high;
    double tolerance; /* A step of fewer pixels is not taken. */
    double min_score; /* A pose that cannot reach this is given up. */
    /* The last step is taken without a look at where it ends. The score is from before it. */
    bool extrapolates;
} convi_limits;

/* Moves a pose until the picture is in register with the stencil, and gives the ZNCC there. */
double convi_align(convi_sampler *sampler, const convi_limits *limits, convi_pose *pose);

/*
 * compass.c: moves a pose to a local best of any method, and gives its merit. `sampler` aligns it.
 * For the methods other than ZNCC, `judge` scores it; the two may be the same.
 */
typedef double convi_refiner(convi_sampler *sampler, convi_sampler *full_sampler,
                             conv_method method, const convi_limits *limits, convi_pose *pose);
convi_refiner convi_refine_by_alignment, convi_refine_by_direct_search;

#endif
