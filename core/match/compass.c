/*
 * Refines a pose by SSD, NCC or CCORR. Where the window resembles the template, alignment finds the
 * place. A compass search, which tries a step either way along each axis, serves everywhere else.
 */
#include "match/pose.h"

enum { MAX_MOVES = 32 };

typedef struct compass {
    convi_sampler *sampler;
    conv_method method;
    const convi_limits *limits;
    convi_pose pose;
    double merit;
    int direction; /* Of the last step that paid. */
    double drops;  /* What the steps that did not pay lost, summed. */
} compass;

/* Takes the first step that improves the merit. */
static bool try_steps(compass *c, double pixels)
{
    c->drops = 0;
    for (int i = 0; i < 2 * CONVI_POSE_AXES; i++) {
        const int direction = (c->direction + i) % (2 * CONVI_POSE_AXES), axis = direction / 2;
        const double step = pixels / convi_pixels_per_unit(c->sampler->guide, axis);
        convi_pose next = c->pose;
        next.at[axis] =
            fmin(fmax(next.at[axis] + (direction % 2 ? -step : step), c->limits->low.at[axis]),
                 c->limits->high.at[axis]);
        if (next.at[axis] == c->pose.at[axis])
            continue;
        const double merit = convi_compare_pose(c->sampler, c->method, &next).merit;
        if (merit > c->merit) {
            c->merit = merit;
            c->pose = next;
            c->direction = direction;
            return true;
        }
        c->drops += c->merit - merit;
    }
    return false;
}

/* The ZNCC that a merit needs, since no gain or offset leaves less than deviation * (1 - ZNCC^2).
 */
static double implied_zncc(conv_method method, const convi_packed_template *templ, double merit)
{
    if (method == CONV_CCORR || (method == CONV_NCC && merit <= 0))
        return 0;
    const double residual = method == CONV_SSD ? -merit : templ->energy * (1 - merit * merit);
    return sqrt(fmax(1 - residual / templ->centred_energy, 0));
}

/* Takes the aligned pose, unless it is worse by more than the lean towards whole pixels explains.
 */
static bool take_aligned(compass *c, const convi_pose *aligned)
{
    const double merit = convi_compare_pose(c->sampler, c->method, aligned).merit;
    const bool is_near =
        convi_pose_distance(c->sampler->guide, &c->pose, aligned) <= CONVI_MAX_LEAN;
    if (merit < c->merit && !(is_near && merit >= c->limits->min_score))
        return false;
    c->pose = *aligned;
    c->merit = merit;
    return true;
}

double convi_optimise(convi_sampler *sampler, convi_sampler *judge, conv_method method,
                      const convi_limits *limits, convi_pose *pose)
{
    /* The least ZNCC at which alignment finds the best ZNCC. */
    static const double TRUSTED_SCORE = 0.5;
    /* On a parabola, shorter steps gain at most an eighth of the drops. */
    static const double GAIN_PER_DROP = 0.25;
    if (method == CONV_ZNCC)
        return convi_align(sampler, limits, pose);

    const double needed = implied_zncc(method, &sampler->guide->stencil->templ, limits->min_score);
    convi_limits aligning = *limits;
    aligning.min_score = needed >= TRUSTED_SCORE ? needed : CONVI_TRUSTED_ZNCC;
    convi_pose aligned = *pose;
    const double zncc = convi_align(sampler, &aligning, &aligned);
    compass c = {judge, method, limits, *pose, convi_compare_pose(judge, method, pose).merit};
    if (needed >= TRUSTED_SCORE && zncc < needed)
        return c.merit;
    const bool is_aligned = zncc >= CONVI_TRUSTED_ZNCC && take_aligned(&c, &aligned);

    int moves = 0;
    double pixels = 1;
    while (pixels >= 3 * limits->tolerance && moves < MAX_MOVES) {
        if (try_steps(&c, pixels))
            moves++;
        else if ((is_aligned && moves == 0) ||
                 c.merit + GAIN_PER_DROP * c.drops < limits->min_score)
            break; /* From an aligned pose, shorter steps would only follow the lean. */
        else
            pixels /= 2;
    }
    *pose = c.pose;
    return c.merit;
}
