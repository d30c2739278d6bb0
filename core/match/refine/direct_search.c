/*
 * Refines a pose by SSD, NCC or CCORR. Where the window resembles the template, alignment finds the
 * pose. Elsewhere a derivative-free compass search does: it tries a step either way along each
 * axis, and halves the step when none improves the score.
 */
#include "match/refine/pose.h"

enum { MAX_MOVES = 32 };

typedef struct compass_search {
    convi_sampler *sampler;
    conv_method method;
    const convi_limits *limits;
    convi_pose pose;
    double score;
    int direction; /* Of the last step that improved the score. */
    double losses; /* The summed losses of the steps that did not. */
} compass_search;

/* Takes the first step that improves the score. */
static bool try_steps(compass_search *c, double pixels)
{
    c->losses = 0;
    for (int i = 0; i < 2 * CONVI_POSE_AXES; i++) {
        const int direction = (c->direction + i) % (2 * CONVI_POSE_AXES), axis = direction / 2;
        const double step = pixels / convi_pixels_per_unit(c->sampler->model, axis);
        convi_pose next = c->pose;
        next.at[axis] =
            fmin(fmax(next.at[axis] + (direction % 2 ? -step : step), c->limits->low.at[axis]),
                 c->limits->high.at[axis]);
        if (next.at[axis] == c->pose.at[axis])
            continue;
        const double score = convi_score_pose(c->sampler, c->method, &next).score;
        if (score > c->score) {
            c->score = score;
            c->pose = next;
            c->direction = direction;
            return true;
        }
        c->losses += c->score - score;
    }
    return false;
}

/* The ZNCC that a score implies: at any gain and offset, SSD >= centred_energy (1 - ZNCC^2). */
static double implied_zncc(conv_method method, const convi_packed_template *templ, double score)
{
    if (method == CONV_CCORR || (method == CONV_NCC && score <= 0))
        return 0;
    const double residual = method == CONV_SSD ? -score : templ->energy * (1 - score * score);
    return sqrt(fmax(1 - residual / templ->centred_energy, 0));
}

/* Takes the aligned pose, unless it scores worse than pixel locking explains. */
static bool take_aligned(compass_search *c, const convi_pose *aligned)
{
    const double score = convi_score_pose(c->sampler, c->method, aligned).score;
    const bool is_near =
        convi_pose_distance(c->sampler->model, &c->pose, aligned) <= CONVI_MAX_PIXEL_LOCKING;
    if (score < c->score && !(is_near && score >= c->limits->min_score))
        return false;
    c->pose = *aligned;
    c->score = score;
    return true;
}

double convi_refine_by_direct_search(convi_sampler *sampler, convi_sampler *full_sampler,
                                     conv_method method, const convi_limits *limits,
                                     convi_pose *pose)
{
    /* Above this ZNCC, alignment finds the best ZNCC. */
    static const double TRUSTED_SCORE = 0.5;
    /* On a parabola, shorter steps gain at most an eighth of the losses. */
    static const double GAIN_PER_LOSS = 0.25;

    const double needed = implied_zncc(method, &sampler->model->sparse->dense, limits->min_score);
    convi_limits aligning = *limits;
    aligning.min_score = needed >= TRUSTED_SCORE ? needed : CONVI_TRUSTED_ZNCC;
    convi_pose aligned = *pose;
    const double zncc = convi_align(sampler, &aligning, &aligned);
    compass_search c = {full_sampler, method, limits, *pose,
                        convi_score_pose(full_sampler, method, pose).score};
    if (needed >= TRUSTED_SCORE && zncc < needed)
        return c.score;
    const bool is_aligned = zncc >= CONVI_TRUSTED_ZNCC && take_aligned(&c, &aligned);

    int moves = 0;
    double pixels = 1;
    while (pixels >= 3 * limits->tolerance && moves < MAX_MOVES) {
        if (try_steps(&c, pixels))
            moves++;
        else if ((is_aligned && moves == 0) ||
                 c.score + GAIN_PER_LOSS * c.losses < limits->min_score)
            break; /* From an aligned pose, shorter steps would only add pixel locking. */
        else
            pixels /= 2;
    }
    *pose = c.pose;
    return c.score;
}
