/* Refines one candidate at one level of the pyramid, and at level 0 decides whether it is a hit. */
#include "match/search/pose_search.h"

typedef struct scored_pose {
    convi_pose pose;
    double score;
} scored_pose;

typedef struct refinement {
    conv_method method;
    const convi_template_pyramid *pyramid;
    convi_sampler sampler;
    convi_sampler full_sampler; /* At level 0 it has the template's rim, and clamps nothing. */
    convi_limits limits;
    scored_pose upright; /* The upright hit that it began as; otherwise a score of -INFINITY. */
} refinement;

/* How far a score is below that of an exact copy, in units of about one ZNCC. */
static double dissimilarity(const refinement *r, double score)
{
    const convi_packed_template *p = &r->full_sampler.model->sparse->dense;
    switch (r->method) {
    case CONV_ZNCC:
        return 1 - score;
    case CONV_NCC:
        return (1 - score) * p->energy / p->centred_energy;
    case CONV_CCORR:
        return 1 - score / p->energy;
    case CONV_SSD:
        return -score / (2 * p->centred_energy);
    }
    __builtin_unreachable();
}

/* How far a pose is outside its limits along an axis; negative within them. */
static double excess(const convi_limits *limits, const convi_pose *pose, int axis)
{
    return fmax(limits->low.at[axis] - pose->at[axis], pose->at[axis] - limits->high.at[axis]);
}

static bool is_within(const refinement *r, const convi_pose *pose, double clearance)
{
    for (int i = 0; i < CONVI_POSE_AXES; i++)
        if (excess(&r->limits, pose, i) * convi_pixels_per_unit(r->sampler.model, i) > -clearance)
            return false;
    return true;
}

/* Whether a pose at the limits is, within noise, as good as the local optimum beyond them. */
static bool is_equivalent(const refinement *r, const scored_pose *limited, const scored_pose *best)
{
    static const double MAX_PIXELS = 0.5, MAX_DEGREES = 1;
    /* Noise alone changes a ring's angle, or a position along stripes, for gains of this size. */
    static const double NOISE_SHARE = 0.1, MIN_GAIN = 1e-4, MAX_GAIN = 5e-3;
    if (convi_pose_distance(r->sampler.model, &limited->pose, &best->pose) <= MAX_PIXELS &&
        excess(&r->limits, &best->pose, CONVI_ANGLE) <= MAX_DEGREES)
        return true;
    const double remaining = dissimilarity(r, best->score);
    return dissimilarity(r, limited->score) - remaining <=
           fmin(fmax(NOISE_SHARE * remaining, MIN_GAIN), MAX_GAIN);
}

/*
 * Refines a pose without the limits that hold it, and rejects it if its optimum is beyond them. An
 * upright hit is never lost: it moves if that is clearly its true pose, and otherwise stays
 * upright.
 */
static scored_pose follow_past_limits(refinement *r, const scored_pose *limited)
{
    convi_limits unlimited = r->limits;
    for (int i = 0; i < CONVI_POSE_AXES; i++)
        unlimited.low.at[i] = -INFINITY, unlimited.high.at[i] = INFINITY;
    scored_pose best = *limited;
    best.score = convi_measures[r->method].refine(&r->sampler, &r->full_sampler, r->method,
                                                  &unlimited, &best.pose);
    if (is_within(r, &best.pose, 0))
        return best;
    if (is_equivalent(r, limited, &best))
        return *limited;
    const bool is_clear = r->upright.score > -INFINITY && r->method != CONV_CCORR &&
                          dissimilarity(r, best.score) < dissimilarity(r, r->upright.score) / 2;
    best.score = is_clear ? best.score : -INFINITY;
    return best;
}

/*
 * Tries the nearest pose that puts the template on whole pixels. Only there is nothing blurred, or
 * mixed in from outside the mask, so only there does an exact copy get a perfect score.
 */
static void snap_to_grid(refinement *r, scored_pose *found)
{
    static const double MAX_PIXELS = 0.3, MAX_DISSIMILARITY_SHARE = 0.25;
    const convi_alignment_model *model = r->sampler.model;
    const double quarters = round(found->pose.at[CONVI_ANGLE] / 90);
    const bool is_sideways = fmod(quarters, 2) != 0;
    const double cy = is_sideways ? model->cx : model->cy, cx = is_sideways ? model->cy : model->cx;
    const convi_pose grid = {{cy + round(found->pose.at[CONVI_Y] - cy),
                              cx + round(found->pose.at[CONVI_X] - cx), 90 * quarters + 0.0}};
    const double distance = convi_pose_distance(model, &grid, &found->pose);
    if (distance == 0 || distance > MAX_PIXELS || !is_within(r, &grid, 0))
        return;
    const double score = convi_score_pose(&r->full_sampler, r->method, &grid).score;
    if (score >= found->score &&
        dissimilarity(r, score) <= MAX_DISSIMILARITY_SHARE * fabs(dissimilarity(r, found->score)))
        *found = (scored_pose){grid, score};
}

/*
 * Along stripes or an arc, alignment is ill-conditioned and uneven light biases it. A line search
 * on the score itself then finds the part's ends. It ignores gains that noise could explain.
 */
static void search_weak_direction(refinement *r, scored_pose *found)
{
    static const double STEPS[] = {4, 2, 1, 0.5, 0.25}, MIN_GAIN_SHARE = 0.03, MIN_GAIN = 1e-4;
    enum { FIRST_FINE = 2, MAX_MOVES = 12 };
    double sign = 1;
    for (int i = 0, moves = 0, misses = 0;
         i < (moves > 0 ? CONVI_COUNT(STEPS) : FIRST_FINE) && moves < MAX_MOVES;) {
        const double remaining = dissimilarity(r, found->score);
        scored_pose next = {convi_pose_moved(r->sampler.model, &found->pose,
                                             r->pyramid->weak_direction, sign * STEPS[i]),
                            -INFINITY};
        if (is_within(r, &next.pose, 0))
            next.score = convi_score_pose(&r->full_sampler, r->method, &next.pose).score;
        if (dissimilarity(r, next.score) < (1 - MIN_GAIN_SHARE) * remaining - MIN_GAIN) {
            *found = next;
            moves++;
            misses = 1; /* The step back is known to be worse. */
        } else {
            sign = -sign;
            i += ++misses / 2;
            misses %= 2;
        }
    }
}

/* Returns the pose to report, with the score of the whole template on unclamped pixels. */
static scored_pose finish(refinement *r, scored_pose found)
{
    static const double CLEARANCE = 0.1; /* Pixels. */
    if (found.score >= r->limits.min_score && !is_within(r, &found.pose, CLEARANCE))
        found = follow_past_limits(r, &found);
    if (found.score < r->limits.min_score || found.score == -INFINITY)
        return r->upright;
    if (r->method == CONV_ZNCC)
        found.score = convi_score_pose(&r->full_sampler, r->method, &found.pose).score;
    if (r->pyramid->has_weak_direction && r->method != CONV_CCORR)
        search_weak_direction(r, &found);
    snap_to_grid(r, &found);
    if (found.score > r->upright.score || r->upright.score == -INFINITY)
        return found;

    /* The blur of sampling can cost more than the better pose gains. The score is then kept. */
    const bool is_near = convi_pose_distance(r->sampler.model, &found.pose, &r->upright.pose) <=
                         CONVI_MAX_PIXEL_LOCKING;
    const bool is_exact = r->method != CONV_CCORR && dissimilarity(r, r->upright.score) <= 0;
    return is_near && !is_exact ? (scored_pose){found.pose, r->upright.score} : r->upright;
}

/*
 * With a low threshold, most poses pass without resembling the template, and overlap each other.
 * Refining one takes some fifty scores, and gains little once a coarser level has refined it.
 */
static bool is_weak_match(refinement *r, double min_score, scored_pose *found)
{
    if (r->method == CONV_ZNCC || r->pyramid->top == 0 || isnan(min_score) ||
        convi_score_pose(&r->sampler, CONV_ZNCC, &found->pose).score >= CONVI_TRUSTED_ZNCC)
        return false;
    found->score = convi_score_pose(&r->full_sampler, r->method, &found->pose).score;
    return found->score >= min_score;
}

/* Wraps an angle into the 360 degrees of a full-circle range that are nearest upright. */
static double wrapped(const conv_matcher_options *options, double angle)
{
    const double first = fmax(options->angle_from, fmin(-180, options->angle_to - 360));
    const double revolutions = floor((angle - first) / 360);
    return convi_is_full_circle(options) ? angle - 360 * revolutions : angle;
}

/* Sets a candidate's value range before its first refinement, from the pixels that scored it. */
static void set_value_range(const conv_matcher *matcher, int level, const convi_pose *pose,
                            convi_candidate *c, float *samples)
{
    const convi_pose_search *search = matcher->pose_search;
    const conv_method method = matcher->options.method;
    const convi_sparse_template *whole = &matcher->prepared[c->index].sparse;
    const double min_gain = method == CONV_SSD ? 1 : 0;
    /* CCORR looks for extreme values, and a weak match is not aligned, so neither is clamped. */
    if (method == CONV_CCORR || c->state == CONVI_DEFERRED_WEAK)
        c->range.radius = 0;
    else if (c->state == CONVI_DEFERRED_UPRIGHT)
        c->range = convi_value_range_of(matcher->ctx, whole, whole, &search->levels[0].frame, pose,
                                        min_gain, samples);
    else if (level == search->pyramids[c->index].top)
        c->range =
            convi_value_range_of(matcher->ctx, whole, &search->levels[level].posed[c->posed].sparse,
                                 &search->padded, pose, min_gain, samples);
}

/*
 * Occlusion can shift a coarse level's optimum out of reach of the true pose, as to a gear's next
 * tooth. That is suspected if a good match has left its step of the angle, and its gain is of the
 * order of the residual that remains. A clean part gains far more. Sets the score of `start`.
 */
static bool may_have_drifted(refinement *r, scored_pose *start, const scored_pose *found)
{
    /* Of the start's residual. Covered gears need about these, and wider limits cost time. */
    static const double MAX_RATIO = 4, MAX_RESIDUAL = 0.38;
    const double degrees = fabs(found->pose.at[CONVI_ANGLE] - start->pose.at[CONVI_ANGLE]);
    const double residual = dissimilarity(r, found->score);
    if (degrees * CONVI_DEGREE <= r->pyramid->guard.half_step || residual > 1 - CONVI_TRUSTED_ZNCC)
        return false;
    start->score = convi_score_pose(&r->sampler, r->method, &start->pose).score;
    return dissimilarity(r, start->score) < fmin(MAX_RATIO * residual, MAX_RESIDUAL);
}

void convi_refine_candidate(const conv_matcher *matcher, int level, convi_candidate *candidate,
                            convi_candidate *unrefined, float *samples)
{
    /* In pixels. Each step of the alignment is a small fraction of the one before it. */
    static const double COARSE_TOLERANCE = 0.15, FINE_TOLERANCE = 0.02;
    /* Half a pixel of a coarser level, and what half a step of the angle changes the limits by. */
    static const double MAX_EXCESS = 2;
    const convi_pose_search *pose_search = matcher->pose_search;
    const convi_prepared_template *own = &pose_search->pyramids[candidate->index].levels[level];
    scored_pose found = {convi_pose_at_level(&candidate->pose, level), -INFINITY};
    const convi_prepared_template *prepared = &matcher->prepared[candidate->index];
    const convi_image *frame = &pose_search->levels[level].frame;
    set_value_range(matcher, level, &found.pose, candidate, samples);
    const convi_sampler sampler = {matcher->ctx, &own->model, frame, samples, candidate->range};
    refinement r = {
        matcher->options.method,
        &pose_search->pyramids[candidate->index],
        sampler,
        level > 0 ? sampler : (convi_sampler){matcher->ctx, &prepared->model, frame, samples},
        convi_pose_limits(matcher, candidate->index, &found.pose, level),
        {found.pose, candidate->state == CONVI_DEFERRED_UPRIGHT ? candidate->score : -INFINITY}};
    r.limits.tolerance = level > 0 ? COARSE_TOLERANCE : FINE_TOLERANCE;
    r.limits.extrapolates = true;
    r.limits.min_score = own->min_score;
    const bool may_defer = level == 0 && candidate->state == CONVI_ACTIVE;
    candidate->state = CONVI_REJECTED;
    for (int i = CONVI_Y; i <= CONVI_X; i++) {
        if (excess(&r.limits, &found.pose, i) > MAX_EXCESS)
            return;
        found.pose.at[i] = fmin(fmax(found.pose.at[i], r.limits.low.at[i]), r.limits.high.at[i]);
    }

    scored_pose start = found;
    const bool defers = may_defer && is_weak_match(&r, prepared->min_score, &found);
    if (!defers) {
        found.score = convi_measures[r.method].refine(&r.sampler, &r.full_sampler, r.method,
                                                      &r.limits, &found.pose);
        if (level == 0)
            found = finish(&r, found);
    }
    if (!(found.score > -INFINITY) ||
        found.score < (level > 0 ? own->min_score : prepared->min_score))
        return;
    candidate->state = defers ? CONVI_DEFERRED_WEAK : CONVI_ACTIVE;
    if (unrefined && level == r.pyramid->top && may_have_drifted(&r, &start, &found)) {
        *unrefined = *candidate;
        unrefined->score = start.score;
    }
    candidate->pose = convi_pose_at_level(&found.pose, -level);
    candidate->pose.at[CONVI_ANGLE] = wrapped(&matcher->options, found.pose.at[CONVI_ANGLE]);
    candidate->score = found.score;
}
