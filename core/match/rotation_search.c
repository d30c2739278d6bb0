/*
 * The search over a range of angles. The device scores each template's turned patterns at its top
 * level. From there down, every pose is aligned, and goes on only if it can still become a hit.
 */
#include "base/sort.h"
#include "match/pyramid.h"
#include "match/rotation.h"

enum { MAX_TRAVEL = 3 }; /* In pixels, at one level. */

typedef struct stage {
    const conv_matcher *matcher;
    int level;
} stage;

/*
 * How near the frame's edges a template's centre may come, in pixels of level 0: the ellipse within
 * its box must be inside. That is the upright rule too, but lets the corners of a turned box out.
 */
static convi_pose margins(const conv_matcher *matcher, ptrdiff_t index, double angle)
{
    const double a = (double)(matcher->patterns[index].h - 1) / 2;
    const double b = (double)(matcher->patterns[index].w - 1) / 2;
    const double cosine = cos(angle * CONVI_DEGREE), sine = sin(angle * CONVI_DEGREE);
    return (convi_pose){{hypot(a * cosine, b * sine), hypot(a * sine, b * cosine), 0}};
}

/* Sets a pose within its limits at a level. False if that would move it by over a pixel. */
static bool confine(const stage *at, const conv_hit *hit, convi_pose *pose, convi_limits *limits)
{
    const conv_matcher_options *options = &at->matcher->options;
    const convi_layout *frame = &at->matcher->rotation->level[0].frame.layout;
    const convi_pose margin = margins(at->matcher, (ptrdiff_t)hit->index, hit->angle);
    const double last[] = {(double)frame->h - 1, (double)frame->w - 1};
    *pose = (convi_pose){
        {convi_at_level(hit->cy, at->level), convi_at_level(hit->cx, at->level), hit->angle}};
    for (int i = CONVI_Y; i <= CONVI_X; i++) {
        const double low = convi_at_level(fmin(margin.at[i], last[i] / 2), at->level);
        const double high = convi_at_level(fmax(last[i] - margin.at[i], last[i] / 2), at->level);
        if (pose->at[i] < low - 1 || pose->at[i] > high + 1)
            return false;
        pose->at[i] = fmin(fmax(pose->at[i], low), high);
        limits->low.at[i] = fmax(low, pose->at[i] - MAX_TRAVEL);
        limits->high.at[i] = fmin(high, pose->at[i] + MAX_TRAVEL);
    }
    const bool is_free = convi_is_full_circle(options);
    limits->low.at[CONVI_ANGLE] = is_free ? -INFINITY : options->angle_from;
    limits->high.at[CONVI_ANGLE] = is_free ? INFINITY : options->angle_to;
    return true;
}

static convi_picture window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const int level = ((const stage *)argument)->level;
    const conv_hit *hit = (const conv_hit *)search->matcher->hits.items + index;
    const convi_picture *frame = &search->matcher->rotation->level[level].frame;
    const double radius = ldexp(hypot((double)hit->height, (double)hit->width), -level - 1);
    const ptrdiff_t reach = (ptrdiff_t)radius + MAX_TRAVEL + 4;
    const ptrdiff_t y = convi_clamp(lround(convi_at_level(hit->cy, level)), 0, frame->layout.h - 1);
    const ptrdiff_t x = convi_clamp(lround(convi_at_level(hit->cx, level)), 0, frame->layout.w - 1);
    return convi_crop(frame, y - reach, x - reach, 2 * reach + 1, 2 * reach + 1);
}

/* Of a range that is wider than a circle, the part nearest to upright. */
static double wrapped(const conv_matcher_options *options, double angle)
{
    const double first = fmax(options->angle_from, fmin(-180, options->angle_to - 360));
    const double turns = floor((angle - first) / 360);
    return convi_is_full_circle(options) ? angle - 360 * turns : angle;
}

/* A pose that fails gets a score of -INFINITY. */
static void refine(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                   const convi_picture *window, float *samples)
{
    static const double COARSE_TOLERANCE = 0.1;
    const stage *at = argument;
    const conv_method method = matcher->options.method;
    conv_hit *hit = (conv_hit *)matcher->hits.items + index;
    const ptrdiff_t target = (ptrdiff_t)hit->index;
    const convi_rung *rung = &matcher->rotation->ladders[target].rung[at->level];
    convi_limits limits = {.tolerance = at->level > 0 ? COARSE_TOLERANCE : CONVI_POSE_TOLERANCE,
                           .least_score = rung->least_score};
    convi_pose pose;
    hit->score = -INFINITY;
    if (!confine(at, hit, &pose, &limits))
        return;
    double merit = convi_align(matcher->ctx, &rung->guide, window, &limits, &pose, samples);
    if (merit < rung->least_score)
        return;
    if (at->level == 0 && method != CONV_ZNCC) {
        merit =
            convi_compare_pose(matcher->ctx, &rung->guide, method, window, &pose, samples).merit;
        if (merit < matcher->targets[target].least_merit)
            return;
    }
    *hit = convi_hit_at(matcher, target, convi_at_level(pose.at[CONVI_Y], -at->level),
                        convi_at_level(pose.at[CONVI_X], -at->level));
    hit->angle = wrapped(&matcher->options, pose.at[CONVI_ANGLE]);
    hit->score = merit;
}

static void drop_failed(conv_matcher *matcher)
{
    conv_hit *hits = matcher->hits.items;
    ptrdiff_t kept = 0;
    for (ptrdiff_t i = 0; i < matcher->hit_count; i++)
        if (hits[i].score > -INFINITY)
            hits[kept++] = hits[i];
    matcher->hit_count = kept;
}

static bool is_higher(const void *first, const void *second)
{
    const conv_hit *a = first, *b = second;
    if (a->index != b->index)
        return a->index < b->index;
    return a->cy != b->cy ? a->cy < b->cy : a->cx != b->cx ? a->cx < b->cx : a->angle < b->angle;
}

/* Poses that started apart often end together. Of those within a pixel, the best stays. */
static void merge_twins(conv_matcher *matcher, int level)
{
    conv_hit *const hits = matcher->hits.items;
    const ptrdiff_t count = matcher->hit_count;
    const double pixel = ldexp(1, level);
    convi_sort(hits, count, sizeof *hits, is_higher);
    for (ptrdiff_t i = 0; i < count; i++) {
        conv_hit *a = &hits[i];
        const double radius = matcher->rotation->ladders[a->index].rung[level].guide.radius;
        for (conv_hit *b = a + 1; b < hits + count && a->score > -INFINITY; b++) {
            if (b->index != a->index || b->cy - a->cy > pixel)
                break;
            if (fabs(b->cx - a->cx) <= pixel &&
                fabs(remainder(b->angle - a->angle, 360)) * CONVI_DEGREE * radius <= 0.5)
                (b->score > a->score ? a : b)->score = -INFINITY;
        }
    }
    drop_failed(matcher);
}

/* Pads a level until every pattern fits, wherever its centre may lie. */
static conv_status pad_level(conv_matcher *matcher, int number, convi_picture *padded)
{
    const convi_level *level = &matcher->rotation->level[number];
    const convi_pattern *patterns = level->patterns.items;
    const convi_turn *turns = level->turns.items;
    const ptrdiff_t frame[] = {level->frame.layout.h, level->frame.layout.w};
    ptrdiff_t pad[] = {0, 0};
    for (ptrdiff_t i = 0; i < level->count; i++) {
        const convi_pose margin = margins(matcher, turns[i].target, turns[i].angle);
        const ptrdiff_t size[] = {patterns[i].h, patterns[i].w};
        for (int axis = CONVI_Y; axis <= CONVI_X; axis++) {
            const ptrdiff_t nearest = (ptrdiff_t)convi_at_level(margin.at[axis], number);
            pad[axis] = convi_max(pad[axis], size[axis] / 2 - nearest);
            pad[axis] = convi_max(pad[axis], (size[axis] - frame[axis] + 1) / 2);
        }
    }
    return convi_picture_pad(matcher->ctx, &level->frame, pad[CONVI_Y], pad[CONVI_X],
                             &matcher->rotation->padded, padded);
}

static conv_status add_candidates(const convi_search *search, int number)
{
    conv_matcher *matcher = search->matcher;
    convi_level *level = &matcher->rotation->level[number];
    const convi_score_problem problem = {.method = CONV_ZNCC,
                                         .patterns = level->patterns.items,
                                         .count = level->count,
                                         .mode = CONVI_CANDIDATES};
    convi_picture padded;
    const convi_candidate *found;
    ptrdiff_t count = 0;
    conv_status status = pad_level(matcher, number, &padded);
    if (status == CONV_OK)
        status = convi_scoring_candidates(search, &level->scoring, problem, padded, &found, &count);
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
        const convi_pattern *pattern = &problem.patterns[found[i].pattern];
        const convi_turn *turn = (const convi_turn *)level->turns.items + found[i].pattern;
        const ptrdiff_t y = padded.top + found[i].y + pattern->h / 2;
        const ptrdiff_t x = padded.left + found[i].x + pattern->w / 2;
        conv_hit hit = convi_hit_at(matcher, turn->target, convi_at_level((double)y, -number),
                                    convi_at_level((double)x, -number));
        hit.angle = turn->angle;
        status = convi_add_hit(matcher, &hit);
    }
    return status;
}

conv_status convi_search_turned(convi_search *search)
{
    conv_matcher *matcher = search->matcher;
    convi_level *levels = matcher->rotation->level;
    conv_status status = CONV_OK;
    if (search->frame.layout.memory != CONV_HOST)
        status = convi_feed_gather(&matcher->feed, &search->frame, 1, search->queue);
    levels[0].frame = search->frame;
    for (int i = 1; i <= matcher->rotation->top && status == CONV_OK; i++)
        status = convi_picture_halve(matcher->ctx, &levels[i - 1].frame, &levels[i].pixels,
                                     &levels[i].frame);

    for (stage at = {matcher, matcher->rotation->top}; at.level >= 0; at.level--) {
        if (status == CONV_OK && levels[at.level].count > 0)
            status = add_candidates(search, at.level);
        const convi_visit visit = {matcher->hit_count, CONVI_ALIGN_SECONDS, &at, window_of, refine};
        if (status == CONV_OK)
            status = convi_visit_windows(search, &visit);
        if (status != CONV_OK)
            return status;
        drop_failed(matcher);
        merge_twins(matcher, at.level);
    }
    ptrdiff_t kept;
    status = convi_suppress(matcher, CONVI_BOXES, &kept);
    matcher->hit_count = kept;
    return status;
}
