/*
 * The search over a range of angles. The device scores each template's rotated templates at its top
 * level. From there down, every pose is refined, and goes on only if it can still become a hit.
 * The hits of the upright search join them at the end, so that a range never finds less.
 */
#include "base/sort.h"
#include "match/search/pose_search.h"
#include "match/search/pyramid.h"

typedef convi_pose_candidate candidate;

/* Work on the candidates from `first` on, in the picture of a level. */
typedef struct stage {
    int level;
    const convi_image *image;
    candidate *first;
} stage;

static conv_status add_candidate(conv_matcher *matcher, const candidate *added)
{
    convi_pose_search *pose_search = matcher->pose_search;
    const conv_status status = convi_array_reserve(matcher->ctx, &pose_search->candidates,
                                                   pose_search->candidate_count + 1, sizeof *added);
    if (status == CONV_OK)
        ((candidate *)pose_search->candidates.items)[pose_search->candidate_count++] = *added;
    return status;
}

/* The pictures are on the host, so this only tells how much work a candidate is. */
static convi_image window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const stage *at = argument;
    const convi_template_pyramid *pyramid =
        &search->matcher->pose_search->pyramids[at->first[index].index];
    const convi_packed_template *templ = &pyramid->levels[at->level].model.sparse->dense;
    return convi_crop(at->image, at->image->top, at->image->left, templ->h, templ->w);
}

static conv_status visit_candidates(convi_search *search, int level, const convi_image *image,
                                    ptrdiff_t first, convi_visit visit)
{
    const convi_pose_search *pose_search = search->matcher->pose_search;
    if (first == pose_search->candidate_count)
        return CONV_OK;
    stage at = {level, image, (candidate *)pose_search->candidates.items + first};
    visit.count = pose_search->candidate_count - first;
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
    const convi_sparse_template *whole = &matcher->prepared[c->index].sparse;
    const convi_posed_template *posed = matcher->pose_search->levels[at->level].posed.items;
    const double y = convi_at_level(c->pose.at[CONVI_Y], at->level);
    const double x = convi_at_level(c->pose.at[CONVI_X], at->level);
    /* CCORR seeks the extreme values, and a weak match is not aligned. */
    if (method == CONV_CCORR || c->deferral == CONVI_WEAK_MATCH)
        return;
    const convi_sparse_template *seen =
        c->deferral == CONVI_UPRIGHT_HIT ? whole : &posed[c->posed].sparse;
    convi_gather_window(matcher->ctx, seen, at->image, lround(y - (double)(seen->dense.h - 1) / 2),
                        lround(x - (double)(seen->dense.w - 1) / 2), samples);
    c->range = convi_value_range_of(matcher->ctx, whole, &seen->dense, samples,
                                    method == CONV_SSD ? 1 : 0);
}

static conv_status measure_from(convi_search *search, int level, const convi_image *image,
                                ptrdiff_t first)
{
    const convi_visit visit = {.seconds_per_sample = CONVI_SCORE_SECONDS, .work = measure};
    return visit_candidates(search, level, image, first, visit);
}

static void drop_failed(convi_pose_search *pose_search)
{
    candidate *all = pose_search->candidates.items;
    ptrdiff_t kept = 0;
    for (ptrdiff_t i = 0; i < pose_search->candidate_count; i++)
        if (all[i].score > -INFINITY)
            all[kept++] = all[i];
    pose_search->candidate_count = kept;
}

static bool is_higher(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    if (a->index != b->index)
        return a->index < b->index;
    for (int i = 0; i < CONVI_POSE_AXES; i++)
        if (a->pose.at[i] != b->pose.at[i])
            return a->pose.at[i] < b->pose.at[i];
    return a->score > b->score;
}

static bool is_better(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    return a->index == b->index && a->score != b->score ? a->score > b->score : is_higher(a, b);
}

/* Poses that started apart often end together. Of those within a pixel, the best stays. */
static void merge_duplicates(convi_pose_search *pose_search, int level)
{
    drop_failed(pose_search);
    candidate *const all = pose_search->candidates.items;
    const ptrdiff_t count = pose_search->candidate_count;
    const double pixel = ldexp(1, level);
    convi_sort(all, count, sizeof *all, is_higher);
    for (ptrdiff_t i = 0; i < count; i++) {
        candidate *a = &all[i];
        const convi_alignment_model *model = &pose_search->pyramids[a->index].levels[level].model;
        for (candidate *b = a + 1; b < all + count && a->score > -INFINITY; b++) {
            if (b->index != a->index || b->pose.at[CONVI_Y] - a->pose.at[CONVI_Y] > pixel)
                break;
            if (convi_is_same_pose(model, &a->pose, &b->pose, pixel))
                (b->score > a->score ? a : b)->score = -INFINITY;
        }
    }
    drop_failed(pose_search);
}

/*
 * How many poses of a template are refined at a level, where only its best hits are wanted (a beam
 * search). Coarse poses are cheap and their scores say less, so each level up takes four times as
 * many, as does the template's top level, whose scores are from before any refinement.
 */
static double beam_width(const conv_matcher *matcher, ptrdiff_t index, int level)
{
    static const double MIN_POSES = 8, POSES_PER_WINDOW = 2;
    const convi_template_pyramid *pyramid = &matcher->pose_search->pyramids[index];
    const double hits = (double)matcher->options.max_hits;
    const double windows =
        (double)convi_element_count(&matcher->pose_search->levels[0].frame.layout) /
        (double)convi_sparse_samples(&matcher->prepared[index].sparse);
    /* A round part has a pose for each angle. */
    const double for_hits = hits * fmax(MIN_POSES, (double)pyramid->angle_count);
    const double poses = isnan(matcher->prepared[index].min_score) ? MIN_POSES
                         : hits > 0 ? fmax(for_hits, fmin(POSES_PER_WINDOW * windows, 1024))
                                    : INFINITY;
    return ldexp(poses, 2 * ((level < 2 ? level : 2) + (level == pyramid->top)));
}

static void narrow_beams(conv_matcher *matcher, int level)
{
    convi_pose_search *pose_search = matcher->pose_search;
    candidate *const all = pose_search->candidates.items;
    bool is_wide = false;
    for (ptrdiff_t i = 0; i < matcher->count; i++)
        is_wide |= (double)pose_search->candidate_count > beam_width(matcher, i, level);
    if (!is_wide)
        return;
    convi_sort(all, pose_search->candidate_count, sizeof *all, is_better);
    for (ptrdiff_t i = 0, rank = 0; i < pose_search->candidate_count; i++) {
        rank = i > 0 && all[i].index == all[i - 1].index ? rank + 1 : 1;
        if ((double)rank > beam_width(matcher, all[i].index, level))
            all[i].score = -INFINITY;
    }
    drop_failed(pose_search);
}

/* Copies as much of a level as the templates cover, wherever their centres may lie. */
static conv_status pad_level(conv_matcher *matcher, int number, convi_image *padded)
{
    const convi_search_level *level = &matcher->pose_search->levels[number];
    const convi_posed_template *all = level->posed.items;
    ptrdiff_t first[] = {PTRDIFF_MAX, PTRDIFF_MAX}, last[] = {PTRDIFF_MIN, PTRDIFF_MIN};
    for (const convi_posed_template *posed = all; posed < all + level->count; posed++) {
        const convi_limits limits = convi_pose_limits(matcher, posed->index, posed->angle, number);
        const ptrdiff_t size[] = {posed->sparse.dense.h, posed->sparse.dense.w};
        for (int i = CONVI_Y; i <= CONVI_X; i++) {
            first[i] = convi_min(first[i], lround(limits.low.at[i]) - size[i] / 2);
            last[i] = convi_max(last[i], lround(limits.high.at[i]) + size[i] / 2);
        }
    }
    *padded = (convi_image){.layout = {.h = last[CONVI_Y] - first[CONVI_Y] + 1,
                                       .w = last[CONVI_X] - first[CONVI_X] + 1},
                            .top = first[CONVI_Y],
                            .left = first[CONVI_X]};
    return convi_image_pad(matcher->ctx, &level->frame, &matcher->pose_search->padded, padded);
}

/* The most candidates of one rotated template that are of use; 0 for all. */
static ptrdiff_t max_peaks_for(const conv_matcher *matcher, int number)
{
    double widest = 0, narrowest = INFINITY;
    for (ptrdiff_t i = 0; i < matcher->count; i++) {
        if (matcher->pose_search->pyramids[i].top == number) {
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
    convi_search_level *level = &matcher->pose_search->levels[number];
    const ptrdiff_t first = matcher->pose_search->candidate_count;
    convi_peak_request request = {.problem = {.method = matcher->options.method,
                                              .templates = level->templates.items,
                                              .count = level->count,
                                              .mode = CONVI_CANDIDATES},
                                  .scoring = &level->scoring,
                                  .strip_scoring = &level->strip_scoring,
                                  .max_peaks = max_peaks_for(matcher, number)};
    convi_peak_list list = {.count = 0};
    conv_status status = pad_level(matcher, number, &request.image);
    if (status == CONV_OK)
        status = convi_top_peaks(search, &request, &list);
    for (ptrdiff_t i = 0; i < list.count && status == CONV_OK; i++) {
        const convi_peak *found = &list.found[i];
        const convi_posed_template *posed =
            (const convi_posed_template *)level->posed.items + found->index;
        if (list.counts && list.counts[found->index].best_dropped > -INFINITY &&
            isinf(beam_width(matcher, posed->index, number)))
            return convi_report_overflow(matcher);
        const ptrdiff_t y = request.image.top + found->y + posed->sparse.dense.h / 2;
        const ptrdiff_t x = request.image.left + found->x + posed->sparse.dense.w / 2;
        const candidate added = {{{convi_at_level((double)y, -number),
                                   convi_at_level((double)x, -number), posed->angle}},
                                 convi_signed_score(matcher->options.method, found->score),
                                 .index = (int32_t)posed->index,
                                 .posed = found->index};
        status = add_candidate(matcher, &added);
    }
    return status == CONV_OK ? measure_from(search, number, &request.image, first) : status;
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
    for (ptrdiff_t i = 0; i < matcher->pose_search->candidate_count && status == CONV_OK; i++) {
        const candidate *c = (const candidate *)matcher->pose_search->candidates.items + i;
        conv_hit hit = convi_hit_at(matcher, c->index, c->pose.at[CONVI_Y], c->pose.at[CONVI_X]);
        hit.angle = c->pose.at[CONVI_ANGLE];
        hit.score = c->score;
        hit.line = c->deferral;
        status = convi_add_hit(matcher, &hit);
    }
    matcher->pose_search->candidate_count = 0;
    return status == CONV_OK ? convi_nms(matcher, CONVI_OVERLAP_IOU, kept) : status;
}

static conv_status refine_level(convi_search *search, int level)
{
    convi_pose_search *pose_search = search->matcher->pose_search;
    const convi_visit visit = {.seconds_per_sample = CONVI_ALIGN_SECONDS, .work = refine};
    const conv_status status =
        visit_candidates(search, level, &pose_search->levels[level].frame, 0, visit);
    merge_duplicates(pose_search, level);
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
                                                         .index = (int32_t)hit.index,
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
static conv_status refine_deferred(convi_search *search, double upright)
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
        if (status != CONV_OK || matcher->pose_search->candidate_count == 0)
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
    convi_pose_search *pose_search = matcher->pose_search;
    convi_search_level *levels = pose_search->levels;
    const double upright = upright_angle(search);
    conv_status status = isnan(upright) ? CONV_OK : convi_search_upright(search);
    if (status == CONV_OK && search->frame.layout.memory != CONV_HOST)
        status = convi_feed_gather(&matcher->feed, &search->frame, 1, search->queue);
    levels[0].frame = search->frame;
    for (int i = 1; i <= pose_search->top && status == CONV_OK; i++)
        status = convi_image_halve(matcher->ctx, &levels[i - 1].frame, &levels[i].pixels,
                                   &levels[i].frame);

    pose_search->candidate_count = 0;
    for (int level = pose_search->top; level >= 0 && status == CONV_OK; level--) {
        if (levels[level].count > 0)
            status = start_level(search, level);
        narrow_beams(matcher, level);
        if (status == CONV_OK)
            status = refine_level(search, level);
    }
    return status == CONV_OK ? refine_deferred(search, upright) : status;
}
