/*
 * The search over a range of angles. The device scores each template's rotated templates at its top
 * level. From there down, every pose is refined, and goes on only if it can still become a hit.
 * The hits of the upright search join them at the end, so that a range never finds less.
 */
#include "base/sort.h"
#include "match/pyramid.h"
#include "match/rotation.h"

typedef convi_pose_candidate candidate;

/* Work on the candidates from `first` on, in the picture of a level. */
typedef struct stage {
    int level;
    const convi_image *picture;
    candidate *first;
} stage;

static conv_status add_candidate(conv_matcher *matcher, const candidate *added)
{
    convi_rotation *rotation = matcher->rotation;
    const conv_status status = convi_array_reserve(matcher->ctx, &rotation->candidates,
                                                   rotation->candidate_count + 1, sizeof *added);
    if (status == CONV_OK)
        ((candidate *)rotation->candidates.items)[rotation->candidate_count++] = *added;
    return status;
}

/* The pictures are on the host, so this only tells how much work a candidate is. */
static convi_image window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const stage *at = argument;
    const convi_ladder *ladder = &search->matcher->rotation->ladders[at->first[index].target];
    const convi_packed_template *templ = &ladder->rung[at->level].guide.stencil->templ;
    return convi_crop(at->picture, at->picture->top, at->picture->left, templ->h, templ->w);
}

static conv_status visit_candidates(convi_search *search, int level, const convi_image *picture,
                                    ptrdiff_t first, convi_visit visit)
{
    const convi_rotation *rotation = search->matcher->rotation;
    if (first == rotation->candidate_count)
        return CONV_OK;
    stage at = {level, picture, (candidate *)rotation->candidates.items + first};
    visit.count = rotation->candidate_count - first;
    visit.argument = &at;
    visit.window = window_of;
    return convi_visit_windows(search, &visit);
}

static void refine(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                   const convi_image *window, float *samples)
{
    (void)window;
    const stage *at = argument;
    convi_refine_candidate(matcher, at->level, &at->first[index], samples);
}

/* Sets a new candidate's value range, from the pixels on which it was scored. */
static void measure(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                    const convi_image *window, float *samples)
{
    (void)window;
    const stage *at = argument;
    candidate *c = &at->first[index];
    const conv_method method = matcher->options.method;
    const convi_stencil *whole = &matcher->targets[c->target].stencil;
    const convi_turn *turns = matcher->rotation->level[at->level].turns.items;
    const double y = convi_at_level(c->pose.at[CONVI_Y], at->level);
    const double x = convi_at_level(c->pose.at[CONVI_X], at->level);
    /* CCORR seeks the extreme values, and a weak match is not aligned. */
    if (method == CONV_CCORR || c->deferral == CONVI_WEAK_MATCH)
        return;
    const convi_stencil *seen = c->deferral == CONVI_UPRIGHT_HIT ? whole : &turns[c->turn].outline;
    convi_stencil_cut(matcher->ctx, seen, at->picture, lround(y - (double)(seen->templ.h - 1) / 2),
                      lround(x - (double)(seen->templ.w - 1) / 2), samples);
    c->range = convi_value_range_of(matcher->ctx, whole, &seen->templ, samples,
                                    method == CONV_SSD ? 1 : 0);
}

static conv_status measure_from(convi_search *search, int level, const convi_image *picture,
                                ptrdiff_t first)
{
    const convi_visit visit = {.seconds_per_sample = CONVI_SCORE_SECONDS, .work = measure};
    return visit_candidates(search, level, picture, first, visit);
}

static void drop_failed(convi_rotation *rotation)
{
    candidate *all = rotation->candidates.items;
    ptrdiff_t kept = 0;
    for (ptrdiff_t i = 0; i < rotation->candidate_count; i++)
        if (all[i].merit > -INFINITY)
            all[kept++] = all[i];
    rotation->candidate_count = kept;
}

static bool is_higher(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    if (a->target != b->target)
        return a->target < b->target;
    for (int i = 0; i < CONVI_POSE_AXES; i++)
        if (a->pose.at[i] != b->pose.at[i])
            return a->pose.at[i] < b->pose.at[i];
    return a->merit > b->merit;
}

static bool is_better(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    return a->target == b->target && a->merit != b->merit ? a->merit > b->merit : is_higher(a, b);
}

/* Poses that started apart often end together. Of those within a pixel, the best stays. */
static void merge_twins(convi_rotation *rotation, int level)
{
    drop_failed(rotation);
    candidate *const all = rotation->candidates.items;
    const ptrdiff_t count = rotation->candidate_count;
    const double pixel = ldexp(1, level);
    convi_sort(all, count, sizeof *all, is_higher);
    for (ptrdiff_t i = 0; i < count; i++) {
        candidate *a = &all[i];
        const convi_guide *guide = &rotation->ladders[a->target].rung[level].guide;
        for (candidate *b = a + 1; b < all + count && a->merit > -INFINITY; b++) {
            if (b->target != a->target || b->pose.at[CONVI_Y] - a->pose.at[CONVI_Y] > pixel)
                break;
            if (convi_are_twins(guide, &a->pose, &b->pose, pixel))
                (b->merit > a->merit ? a : b)->merit = -INFINITY;
        }
    }
    drop_failed(rotation);
}

/*
 * How many poses of a template are refined at a level, where only its best hits are wanted (a beam
 * search). Coarse poses are cheap and their scores say less, so each level up takes four times as
 * many, as does the template's top level, whose scores are from before any refinement.
 */
static double beam_width(const conv_matcher *matcher, ptrdiff_t target, int level)
{
    static const double MIN_POSES = 8, POSES_PER_WINDOW = 2;
    const convi_ladder *ladder = &matcher->rotation->ladders[target];
    const double hits = (double)matcher->options.max_hits;
    const double windows = (double)convi_element_count(&matcher->rotation->level[0].frame.layout) /
                           (double)convi_stencil_samples(&matcher->targets[target].stencil);
    /* A round part has a pose for each angle. */
    const double for_hits = hits * fmax(MIN_POSES, (double)ladder->angle_count);
    const double poses = isnan(matcher->targets[target].min_merit) ? MIN_POSES
                         : hits > 0 ? fmax(for_hits, fmin(POSES_PER_WINDOW * windows, 1024))
                                    : INFINITY;
    return ldexp(poses, 2 * ((level < 2 ? level : 2) + (level == ladder->top)));
}

static void narrow_beams(conv_matcher *matcher, int level)
{
    convi_rotation *rotation = matcher->rotation;
    candidate *const all = rotation->candidates.items;
    bool is_wide = false;
    for (ptrdiff_t i = 0; i < matcher->count; i++)
        is_wide |= (double)rotation->candidate_count > beam_width(matcher, i, level);
    if (!is_wide)
        return;
    convi_sort(all, rotation->candidate_count, sizeof *all, is_better);
    for (ptrdiff_t i = 0, rank = 0; i < rotation->candidate_count; i++) {
        rank = i > 0 && all[i].target == all[i - 1].target ? rank + 1 : 1;
        if ((double)rank > beam_width(matcher, all[i].target, level))
            all[i].merit = -INFINITY;
    }
    drop_failed(rotation);
}

/* Copies as much of a level as the templates cover, wherever their centres may lie. */
static conv_status pad_level(conv_matcher *matcher, int number, convi_image *padded)
{
    const convi_level *level = &matcher->rotation->level[number];
    const convi_turn *turns = level->turns.items;
    ptrdiff_t first[] = {PTRDIFF_MAX, PTRDIFF_MAX}, last[] = {PTRDIFF_MIN, PTRDIFF_MIN};
    for (const convi_turn *turn = turns; turn < turns + level->count; turn++) {
        const convi_limits limits = convi_pose_limits(matcher, turn->target, turn->angle, number);
        const ptrdiff_t size[] = {turn->outline.templ.h, turn->outline.templ.w};
        for (int i = CONVI_Y; i <= CONVI_X; i++) {
            first[i] = convi_min(first[i], lround(limits.low.at[i]) - size[i] / 2);
            last[i] = convi_max(last[i], lround(limits.high.at[i]) + size[i] / 2);
        }
    }
    *padded = (convi_image){.layout = {.h = last[CONVI_Y] - first[CONVI_Y] + 1,
                                       .w = last[CONVI_X] - first[CONVI_X] + 1},
                            .top = first[CONVI_Y],
                            .left = first[CONVI_X]};
    return convi_image_pad(matcher->ctx, &level->frame, &matcher->rotation->padded, padded);
}

/* The most candidates of one rotated template that are of use; 0 for all. */
static ptrdiff_t quota_for(const conv_matcher *matcher, int number)
{
    double widest = 0, narrowest = INFINITY;
    for (ptrdiff_t i = 0; i < matcher->count; i++) {
        if (matcher->rotation->ladders[i].top == number) {
            widest = fmax(widest, beam_width(matcher, i, number));
            narrowest = fmin(narrowest, beam_width(matcher, i, number));
        }
    }
    return isinf(narrowest) ? 0 : (ptrdiff_t)fmin(widest, (double)matcher->options.max_candidates);
}

/* Adds the candidates of the templates that start at a level. */
static conv_status start_level(convi_search *search, int number)
{
    conv_matcher *matcher = search->matcher;
    convi_level *level = &matcher->rotation->level[number];
    const ptrdiff_t first = matcher->rotation->candidate_count;
    convi_request request = {.problem = {.method = matcher->options.method,
                                         .templates = level->templates.items,
                                         .count = level->count,
                                         .mode = CONVI_CANDIDATES},
                             .scoring = &level->scoring,
                             .strip_scoring = &level->strip_scoring,
                             .quota = quota_for(matcher, number)};
    convi_shortlist list = {.count = 0};
    conv_status status = pad_level(matcher, number, &request.picture);
    if (status == CONV_OK)
        status = convi_shortlist_make(search, &request, &list);
    for (ptrdiff_t i = 0; i < list.count && status == CONV_OK; i++) {
        const convi_peak *found = &list.found[i];
        const convi_turn *turn = (const convi_turn *)level->turns.items + found->index;
        if (list.tallies && list.tallies[found->index].best_dropped > -INFINITY &&
            isinf(beam_width(matcher, turn->target, number)))
            return convi_report_overflow(matcher);
        const ptrdiff_t y = request.picture.top + found->y + turn->outline.templ.h / 2;
        const ptrdiff_t x = request.picture.left + found->x + turn->outline.templ.w / 2;
        const candidate added = {
            {{convi_at_level((double)y, -number), convi_at_level((double)x, -number), turn->angle}},
            convi_merit(matcher->options.method, found->score),
            .target = (int32_t)turn->target,
            .turn = found->index};
        status = add_candidate(matcher, &added);
    }
    return status == CONV_OK ? measure_from(search, number, &request.picture, first) : status;
}

/* The range's name for upright, or NAN if the upright search does not apply. */
static double upright_angle(const convi_search *search)
{
    const conv_matcher *matcher = search->matcher;
    const double from = matcher->options.angle_from, to = matcher->options.angle_to;
    for (const convi_packed_template *p = matcher->templates;
         p < matcher->templates + matcher->count; p++)
        if (p->h > search->frame.layout.h || p->w > search->frame.layout.w)
            return NAN;
    return from <= 0 && to >= 0 ? 0 : to == 360 ? 360.0 : from == -360 ? -360.0 : NAN;
}

/* Adds the candidates to the hits, and moves the `*kept` that suppression leaves to the front. */
static conv_status list_hits(conv_matcher *matcher, ptrdiff_t *kept)
{
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < matcher->rotation->candidate_count && status == CONV_OK; i++) {
        const candidate *c = (const candidate *)matcher->rotation->candidates.items + i;
        conv_hit hit = convi_hit_at(matcher, c->target, c->pose.at[CONVI_Y], c->pose.at[CONVI_X]);
        hit.angle = c->pose.at[CONVI_ANGLE];
        hit.score = c->merit;
        hit.line = c->deferral;
        status = convi_add_hit(matcher, &hit);
    }
    matcher->rotation->candidate_count = 0;
    return status == CONV_OK ? convi_suppress(matcher, CONVI_BOXES, kept) : status;
}

static conv_status refine_level(convi_search *search, int level)
{
    convi_rotation *rotation = search->matcher->rotation;
    const convi_visit visit = {.seconds_per_sample = CONVI_ALIGN_SECONDS, .work = refine};
    const conv_status status =
        visit_candidates(search, level, &rotation->level[level].frame, 0, visit);
    merge_twins(rotation, level);
    return status;
}

/* Turns the deferred ones among the first `count` hits back into candidates. */
static conv_status take_deferred(conv_matcher *matcher, ptrdiff_t count)
{
    conv_hit *hits = matcher->hits.items;
    conv_status status = CONV_OK;
    ptrdiff_t others = 0;
    for (ptrdiff_t i = 0; i < matcher->hit_count && status == CONV_OK; i++) {
        const conv_hit hit = hits[i];
        if (hit.line != CONVI_NOT_DEFERRED && i < count)
            status = add_candidate(matcher, &(candidate){{{hit.cy, hit.cx, hit.angle}},
                                                         hit.score,
                                                         .target = (int32_t)hit.index,
                                                         .deferral = (convi_deferral)hit.line});
        else
            hits[others++] = hit;
    }
    matcher->hit_count = others;
    return status;
}

/*
 * Joins the candidates with the hits of the upright search; meanwhile a hit's `line` holds its
 * convi_deferral. Deferred hits that suppression leaves are refined. That may move or drop them and
 * so uncover others, which the next round refines. The last round refines all that remain.
 */
static conv_status settle_hits(convi_search *search, double upright)
{
    enum { MAX_ROUNDS = 32 };
    conv_matcher *matcher = search->matcher;
    conv_hit *hits = matcher->hits.items;
    for (ptrdiff_t i = 0; i < matcher->hit_count; i++) {
        hits[i].angle = upright;
        hits[i].line = CONVI_UPRIGHT_HIT;
    }
    ptrdiff_t kept = 0;
    conv_status status = list_hits(matcher, &kept);
    for (int round = 1; status == CONV_OK; round++) {
        status = take_deferred(matcher, round < MAX_ROUNDS ? kept : matcher->hit_count);
        if (status != CONV_OK || matcher->rotation->candidate_count == 0)
            break;
        status = measure_from(search, 0, &search->frame, 0);
        if (status == CONV_OK)
            status = refine_level(search, 0);
        if (status == CONV_OK)
            status = list_hits(matcher, &kept);
    }
    matcher->hit_count = kept;
    return status;
}

conv_status convi_search_turned(convi_search *search)
{
    conv_matcher *matcher = search->matcher;
    convi_rotation *rotation = matcher->rotation;
    convi_level *levels = rotation->level;
    const double upright = upright_angle(search);
    conv_status status = isnan(upright) ? CONV_OK : convi_search_upright(search);
    if (status == CONV_OK && search->frame.layout.memory != CONV_HOST)
        status = convi_feed_gather(&matcher->feed, &search->frame, 1, search->queue);
    levels[0].frame = search->frame;
    for (int i = 1; i <= rotation->top && status == CONV_OK; i++)
        status = convi_image_halve(matcher->ctx, &levels[i - 1].frame, &levels[i].pixels,
                                   &levels[i].frame);

    rotation->candidate_count = 0;
    for (int level = rotation->top; level >= 0 && status == CONV_OK; level--) {
        if (levels[level].count > 0)
            status = start_level(search, level);
        narrow_beams(matcher, level);
        if (status == CONV_OK)
            status = refine_level(search, level);
    }
    return status == CONV_OK ? settle_hits(search, upright) : status;
}
