/* Poses, and how they are scored and refined to a fraction of a pixel. */
#ifndef CONVI_MATCH_REFINE_POSE_H
#define CONVI_MATCH_REFINE_POSE_H

#include "match/templates/template.h"

#define CONVI_DEGREE (3.14159265358979323846 / 180)
#define CONVI_ALIGN_SECONDS 5e-9 /* Per sample of a whole alignment, on Zen 3. */

/*
 * Pixel locking: bilinear sampling blurs least at whole pixels, so the score's peak is biased
 * towards them, by at most this many pixels. That is half a pixel along both axes.
 */
#define CONVI_MAX_PIXEL_LOCKING 0.75

#define CONVI_TRUSTED_ZNCC 0.7 /* Above this ZNCC, alignment converges on the part. */

/* A pose is where a template's centre lands, and its angle in degrees. */
enum { CONVI_Y, CONVI_X, CONVI_ANGLE, CONVI_POSE_AXES };

typedef struct convi_pose {
    double at[CONVI_POSE_AXES];
} convi_pose;

/* Along CONVI_Y or CONVI_X, the first pixel under an upright template of this size. */
static inline ptrdiff_t convi_first_pixel(const convi_pose *pose, int axis, ptrdiff_t size)
{
    return lround(pose->at[axis] - (double)(size - 1) / 2);
}

/* A template linearised in its pose, for inverse compositional alignment (Baker and Matthews). */
typedef struct convi_alignment_model {
    const convi_sparse_template *sparse;
    double cy, cx; /* The template's centre, in the pixels of `sparse`. */
    /* The RMS distance from the centre. Angles are measured as arcs at this radius. */
    double radius;
    float *jacobian; /* [axis][samples], made orthogonal to changes of illumination. */
    double hessian[CONVI_POSE_AXES][CONVI_POSE_AXES];
} convi_alignment_model;

/* A template, or one level of its pyramid, in the forms that score and refine single poses. */
typedef struct convi_prepared_template {
    convi_sparse_template sparse;
    convi_alignment_model model; /* Only where poses are refined, and the template is not flat. */
    double min_score; /* The signed score that a pose needs. NAN if only the best is wanted. */
} convi_prepared_template;

/* Makes the model about `centre` (y, x), unless that is NULL. */
conv_status convi_prepared_create(conv_matcher *matcher, const convi_packed_template *templ,
                                  const double *centre, convi_prepared_template *prepared);

static inline double convi_pixels_per_unit(const convi_alignment_model *model, int axis)
{
    return axis == CONVI_ANGLE ? model->radius * CONVI_DEGREE : 1;
}

/*
 * Finds the motion that changes the template least (the aperture problem), as along stripes or an
 * arc. It is a unit vector in the template's axes. Returns false if even that one fixes the pose.
 */
bool convi_weak_direction(const convi_alignment_model *model, double direction[CONVI_POSE_AXES]);

/* A pose, moved by `pixels` in such a direction. */
convi_pose convi_pose_moved(const convi_alignment_model *model, const convi_pose *pose,
                            const double direction[CONVI_POSE_AXES], double pixels);

/* In pixels, over all three axes. */
double convi_pose_distance(const convi_alignment_model *model, const convi_pose *a,
                           const convi_pose *b);

/* Whether two poses are too close to be separate optima, at a level with this pixel size. */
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
 * The range of values that one part can have in the frame. During alignment, pixels are clamped to
 * it (winsorised), so that glare or NaN beside the part weighs no more than ordinary background.
 */
typedef struct convi_value_range {
    float centre[CONVI_MAX_TEMPLATE_CHANNELS], radius; /* A radius of 0 clamps nothing. */
} convi_value_range;

/*
 * Estimates the range from the pixels under `seen`, which is `whole` or a halved or rotated copy of
 * it, at the position of `pose`. The part has at least `min_gain` times the template's contrast.
 */
convi_value_range convi_value_range_of(const conv_context *ctx, const convi_sparse_template *whole,
                                       const convi_sparse_template *seen, const convi_image *image,
                                       const convi_pose *pose, double min_gain, float *samples);

/* Samples a host image under a template at any pose, bilinearly and with repeated edges. */
typedef struct convi_sampler {
    const conv_context *ctx;
    const convi_alignment_model *model;
    const convi_image *image;
    float *samples; /* Scratch, for convi_sparse_samples() floats. */
    convi_value_range range;
} convi_sampler;

convi_window_score convi_score_pose(convi_sampler *sampler, conv_method method,
                                    const convi_pose *pose);

typedef struct convi_limits {
    convi_pose low, high;
    double tolerance; /* A step of fewer pixels is not taken. */
    double min_score; /* A pose that cannot reach this is given up. */
    /* Whether to take the last step without scoring it. The score is then from before that step. */
    bool extrapolates;
} convi_limits;

/* Moves a pose until the image is aligned with the template, and returns the ZNCC there. */
double convi_align(convi_sampler *sampler, const convi_limits *limits, convi_pose *pose);

/*
 * Moves a pose to a local optimum of `method`, and returns its signed score. Alignment uses
 * `sampler`, and direct search scores with `full_sampler`. The two may be the same.
 */
typedef double convi_refiner(convi_sampler *sampler, convi_sampler *full_sampler,
                             conv_method method, const convi_limits *limits, convi_pose *pose);
convi_refiner convi_refine_by_alignment, convi_refine_by_direct_search;

#endif
