/* Refines one candidate at one level of the pyramid, and at level 0 decides whether it is a hit. */
#include "match/pyramid.h"
#include "match/rotation.h"

typedef struct scored_pose {
    convi_pose pose;
    double merit;
} scored_pose;

typedef struct refinement {
    conv_method method;
    const convi_ladder *ladder;
    convi_sampler sampler, judge; /* At level 0, the judge has the whole template, and no clamp. */
    convi_limits limits;
    scored_pose upright; /* The upright hit that it began as, or a merit of -INFINITY. */
} refinement;

/* What a merit lacks of an exact copy's, in units that are about those of ZNCC. */
static double shortfall(const refinement *r, double merit)
{
    const convi_packed_template *p = &r->judge.guide->stencil->templ;
    return r->method == CONV_ZNCC  ? 1 - merit
           : r->method == CONV_NCC ? (1 - merit) * p->energy / p->centred_energy
           : r->method == CONV_SSD ? -merit / (2 * p->centred_energy)
                                   : 1 - merit / p->energy;
}

/* How far a pose is outside its limits along an axis; negative within them. */
static double excess(const convi_limits *limits, const convi_pose *pose, int axis)
{
    return fmax(limits->low.at[axis] - pose->at[axis], pose->at[axis] - limits->high.at[axis]);
}

static bool is_within(const refinement *r, const convi_pose *pose, double clearance)
{
    for (int i = 0; i < CONVI_POSE_AXES; i++)
        if (excess(&r->limits, pose, i) * convi_pixels_per_unit(r->sampler.guide, i) > -clearance)
            return false;
    return true;
}

/* Whether a pose at the limits is as good as the local best beyond them, as far as one can tell. */
static bool is_equivalent(const refinement *r, const scored_pose *held, const scored_pose *best)
{
    static const double MAX_PIXELS = 0.5, MAX_DEGREES = 1;
    /* Noise alone moves a ring's angle, or a place along stripes, for gains of this size. */
    static const double NOISE_SHARE = 0.1, MIN_GAIN = 1e-4, MAX_GAIN = 5e-3;
    if (convi_pose_distance(r->sampler.guide, &held->pose, &best->pose) <= MAX_PIXELS &&
        excess(&r->limits, &best->pose, CONVI_ANGLE) <= MAX_DEGREES)
        return true;
    const double rest = shortfall(r, best->merit);
    return shortfall(r, held->merit) - rest <= fmin(fmax(NOISE_SHARE * rest, MIN_GAIN), MAX_GAIN);
}

/*
 * Follows a pose beyond the limits that hold it, and drops it if it belongs there. An upright hit
 * is never dropped: it moves if that clearly is the part's true pose, and otherwise stays upright.
 */
static scored_pose follow(refinement *r, const scored_pose *held)
{
    convi_limits open = r->limits;
    open.low = (convi_pose){{-INFINITY, -INFINITY, -INFINITY}};
    open.high = (convi_pose){{INFINITY, INFINITY, INFINITY}};
    scored_pose best = *held;
    best.merit = convi_optimise(&r->sampler, &r->judge, r->method, &open, &best.pose);
    if (is_within(r, &best.pose, 0))
        return best;
    if (is_equivalent(r, held, &best))
        return *held;
    const bool is_clear = r->upright.merit > -INFINITY && r->method != CONV_CCORR &&
                          shortfall(r, best.merit) < shortfall(r, r->upright.merit) / 2;
    best.merit = is_clear ? best.merit : -INFINITY;
    return best;
}

/*
 * Tries the nearest pose that puts the template on whole pixels. Only there is nothing blurred, or
 * mixed in from outside the mask, so only there does an exact copy get a perfect score.
 */
static void snap_to_grid(refinement *r, scored_pose *found)
{
    static const double MAX_PIXELS = 0.3, MAX_SHORTFALL_SHARE = 0.25;
    const convi_guide *guide = r->sampler.guide;
    const double quarters = round(found->pose.at[CONVI_ANGLE] / 90);
    const bool is_sideways = fmod(quarters, 2) != 0;
    const double cy = is_sideways ? guide->cx : guide->cy, cx = is_sideways ? guide->cy : guide->cx;
    const convi_pose grid = {{cy + round(found->pose.at[CONVI_Y] - cy),
                              cx + round(found->pose.at[CONVI_X] - cx), 90 * quarters + 0.0}};
    const double distance = convi_pose_distance(guide, &grid, &found->pose);
    if (distance == 0 || distance > MAX_PIXELS || !is_within(r, &grid, 0))
        return;
    const double merit = convi_compare_pose(&r->judge, r->method, &grid).merit;
    if (merit >= found->merit &&
        shortfall(r, merit) <= MAX_SHORTFALL_SHARE * fabs(shortfall(r, found->merit)))
        *found = (scored_pose){grid, merit};
}

/*
 * Along stripes or an arc, alignment has little to go by, and uneven light misleads it. A line
 * search on the score itself then finds where the part ends. It ignores what noise could gain.
 */
static void slide(refinement *r, scored_pose *found)
{
    static const double STEPS[] = {4, 2, 1, 0.5, 0.25}, MIN_GAIN_SHARE = 0.03, MIN_GAIN = 1e-4;
    enum { FIRST_FINE = 2, MAX_MOVES = 12 };
    double sign = 1;
    for (int i = 0, moves = 0, misses = 0;
         i < (moves > 0 ? CONVI_COUNT(STEPS) : FIRST_FINE) && moves < MAX_MOVES;) {
        const double rest = shortfall(r, found->merit);
        scored_pose next = {convi_pose_moved(r->sampler.guide, &found->pose,
                                             r->ladder->weak_direction, sign * STEPS[i]),
                            -INFINITY};
        if (is_within(r, &next.pose, 0))
            next.merit = convi_compare_pose(&r->judge, r->method, &next.pose).merit;
        if (shortfall(r, next.merit) < (1 - MIN_GAIN_SHARE) * rest - MIN_GAIN) {
            *found = next;
            moves++;
            misses = 1; /* The way back is known to be worse. */
        } else {
            sign = -sign;
            i += ++misses / 2;
            misses %= 2;
        }
    }
}

/* Gives the pose that is reported, with the merit of the whole template on unclamped pixels. */
static scored_pose finish(refinement *r, scored_pose found)
{
    static const double CLEARANCE = 0.1; /* Pixels. */
    if (found.merit >= r->limits.min_score && !is_within(r, &found.pose, CLEARANCE))
        found = follow(r, &found);
    if (found.merit < r->limits.min_score || found.merit == -INFINITY)
        return r->upright;
    if (r->method == CONV_ZNCC)
        found.merit = convi_compare_pose(&r->judge, r->method, &found.pose).merit;
    if (r->ladder->can_slide && r->method != CONV_CCORR)
        slide(r, &found);
    snap_to_grid(r, &found);
    if (found.merit > r->upright.merit || r->upright.merit == -INFINITY)
        return found;

    /* The blur of sampling can cost more than the better pose gains. The score is then kept. */
    const bool is_near =
        convi_pose_distance(r->sampler.guide, &found.pose, &r->upright.pose) <= CONVI_MAX_LEAN;
    const bool is_exact = r->method != CONV_CCORR && shortfall(r, r->upright.merit) <= 0;
    return is_near && !is_exact ? (scored_pose){found.pose, r->upright.merit} : r->upright;
}

/*
 * With a lax threshold, most poses pass without resembling the template, and overlap each other.
 * Refining one takes some fifty scores, and gains little once a coarser level has done so.
 */
static bool is_weak_match(refinement *r, double min_merit, scored_pose *found)
{
    if (r->method == CONV_ZNCC || r->ladder->top == 0 || isnan(min_merit) ||
        convi_compare_pose(&r->sampler, CONV_ZNCC, &found->pose).merit >= CONVI_TRUSTED_ZNCC)
        return false;
    found->merit = convi_compare_pose(&r->judge, r->method, &found->pose).merit;
    return found->merit >= min_merit;
}

/* Of a range that is wider than a circle, the part nearest to upright. */
static double wrapped(const conv_matcher_options *options, double angle)
{
    const double first = fmax(options->angle_from, fmin(-180, options->angle_to - 360));
    const double turns = floor((angle - first) / 360);
    return convi_is_full_circle(options) ? angle - 360 * turns : angle;
}

static convi_pose at_level(const convi_pose *pose, int levels)
{
    return (convi_pose){{convi_at_level(pose->at[CONVI_Y], levels),
                         convi_at_level(pose->at[CONVI_X], levels), pose->at[CONVI_ANGLE]}};
}

void convi_refine_candidate(const conv_matcher *matcher, int level, convi_pose_candidate *candidate,
                            float *samples)
{
    /* Pixels. Each step of the alignment is a small part of the one before it. */
    static const double COARSE_TOLERANCE = 0.15, FINE_TOLERANCE = 0.02;
    /* Half a pixel of a coarser level, and what half a step of the angle changes the limits by. */
    static const double MAX_EXCESS = 2;
    const convi_rotation *rotation = matcher->rotation;
    const convi_rung *rung = &rotation->ladders[candidate->target].rung[level];
    scored_pose found = {at_level(&candidate->pose, level), -INFINITY};
    const convi_target *target = &matcher->targets[candidate->target];
    const convi_image *frame = &rotation->level[level].frame;
    const convi_sampler sampler = {matcher->ctx, &rung->guide, frame, samples, candidate->range};
    refinement r = {
        matcher->options.method,
        &rotation->ladders[candidate->target],
        sampler,
        level > 0 ? sampler : (convi_sampler){matcher->ctx, &target->guide, frame, samples},
        convi_pose_limits(matcher, candidate->target, found.pose.at[CONVI_ANGLE], level),
        {found.pose, candidate->deferral == CONVI_UPRIGHT_HIT ? candidate->merit : -INFINITY}};
    r.limits.tolerance = level > 0 ? COARSE_TOLERANCE : FINE_TOLERANCE;
    r.limits.extrapolates = true;
    r.limits.min_score = rung->min_merit;
    candidate->merit = -INFINITY;
    const bool may_defer = level == 0 && candidate->deferral == CONVI_NOT_DEFERRED;
    candidate->deferral = CONVI_NOT_DEFERRED;
    for (int i = CONVI_Y; i <= CONVI_X; i++) {
        if (excess(&r.limits, &found.pose, i) > MAX_EXCESS)
            return;
        found.pose.at[i] = fmin(fmax(found.pose.at[i], r.limits.low.at[i]), r.limits.high.at[i]);
    }

    if (may_defer && is_weak_match(&r, target->min_merit, &found)) {
        candidate->deferral = CONVI_WEAK_MATCH;
    } else {
        found.merit = convi_optimise(&r.sampler, &r.judge, r.method, &r.limits, &found.pose);
        if (level == 0)
            found = finish(&r, found);
    }
    if (found.merit < (level > 0 ? rung->min_merit : target->min_merit))
        return;
    candidate->pose = at_level(&found.pose, -level);
    candidate->pose.at[CONVI_ANGLE] = wrapped(&matcher->options, found.pose.at[CONVI_ANGLE]);
    candidate->merit = found.merit;
}
