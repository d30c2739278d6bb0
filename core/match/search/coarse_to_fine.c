/*
 * The driver of a search. The device scores each template's posed copies at its top pyramid level.
 * From there down, every candidate is refined, and goes on only if it can still become a hit. The
 * upright search's candidates join them at the end, so that a range of angles never finds less.
 * Without such a range, the upright search is all there is.
 *
 * All candidates lie in the matcher's `found`. Those being refined are the ones from `first` on.
 */
#include "base/sort.h"
#include "match/search/pose_search.h"

conv_status convi_add_candidate(conv_matcher *matcher, const convi_candidate *added)
{
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->found, matcher->found_count + 1, sizeof *added);
    if (status == CONV_OK)
        ((convi_candidate *)matcher->found.items)[matcher->found_count++] = *added;
    return status;
}

static void drop_rejected(conv_matcher *matcher)
{
    convi_candidate *all = matcher->found.items;
    ptrdiff_t kept = 0;
    for (ptrdiff_t i = 0; i < matcher->found_count; i++)
        if (all[i].state != CONVI_REJECTED)
            all[kept++] = all[i];
    matcher->found_count = kept;
}

bool convi_candidate_precedes(const void *first, const void *second)
{
    const convi_candidate *a = first, *b = second;
    if (a->index != b->index)
        return a->index < b->index;
    for (int i = 0; i < CONVI_POSE_AXES; i++)
        if (a->pose.at[i] != b->pose.at[i])
            return a->pose.at[i] < b->pose.at[i];
    return a->score > b->score;
}

static bool is_better(const void *first, const void *second)
{
    const convi_candidate *a = first, *b = second;
    return a->index == b->index && a->score != b->score ? a->score > b->score
                                                        : convi_candidate_precedes(a, b);
}

/* Candidates that started apart often converge. Of those within a pixel, the best stays. */
static void merge_duplicates(conv_matcher *matcher, int level, ptrdiff_t first)
{
    drop_rejected(matcher);
    const convi_pose_search *pose_search = matcher->pose_search;
    convi_candidate *const all = (convi_candidate *)matcher->found.items + first;
    const ptrdiff_t count = matcher->found_count - first;
    const double pixel = ldexp(1, level);
    convi_sort(all, count, sizeof *all, convi_candidate_precedes);
    for (convi_candidate *a = all; a < all + count; a++) {
        const convi_alignment_model *model = &pose_search->pyramids[a->index].levels[level].model;
        for (convi_candidate *b = a + 1; b < all + count && a->state != CONVI_REJECTED; b++) {
            if (b->index != a->index || b->pose.at[CONVI_Y] - a->pose.at[CONVI_Y] > pixel)
                break;
            if (b->state != CONVI_REJECTED && convi_is_same_pose(model, &a->pose, &b->pose, pixel))
                (b->score > a->score ? a : b)->state = CONVI_REJECTED;
        }
    }
    drop_rejected(matcher);
}

/*
 * The beam width: how many candidates of a template are refined at a level, if only the best hits
 * are wanted. Coarse candidates are cheap and their scores less reliable, so each level up takes
 * four times as many. So does the top level, whose scores are from before any refinement.
 */
static double beam_width(const conv_matcher *matcher, ptrdiff_t index, int level)
{
    static const double MIN_POSES = 8, POSES_PER_WINDOW = 2;
    const convi_template_pyramid *pyramid = &matcher->pose_search->pyramids[index];
    const double hits = (double)matcher->options.max_hits;
    const double windows =
        (double)convi_element_count(&matcher->pose_search->levels[0].frame.layout) /
        (double)convi_sparse_samples(&matcher->prepared[index].sparse);
    /* A round part has a candidate for each angle. */
    const double for_hits = hits * fmax(MIN_POSES, (double)pyramid->angle_count);
    const double poses = isnan(matcher->prepared[index].min_score) ? MIN_POSES
                         : hits > 0 ? fmax(for_hits, fmin(POSES_PER_WINDOW * windows, 1024))
                                    : INFINITY;
    return ldexp(poses, 2 * ((level < 2 ? level : 2) + (level == pyramid->top)));
}

static void narrow_beams(conv_matcher *matcher, int level, ptrdiff_t first)
{
    convi_candidate *const all = (convi_candidate *)matcher->found.items + first;
    const ptrdiff_t count = matcher->found_count - first;
    bool is_wide = false;
    for (ptrdiff_t i = 0; i < matcher->count; i++)
        is_wide |= (double)count > beam_width(matcher, i, level);
    if (!is_wide)
        return;
    convi_sort(all, count, sizeof *all, is_better);
    for (ptrdiff_t i = 0, rank = 0; i < count; i++) {
        rank = i > 0 && all[i].index == all[i - 1].index ? rank + 1 : 1;
        if ((double)rank > beam_width(matcher, all[i].index, level))
            all[i].state = CONVI_REJECTED;
    }
    drop_rejected(matcher);
}

/* Copies a level's frame, padded so that it covers each template wherever its centre may lie. */
static conv_status pad_level(conv_matcher *matcher, int number)
{
    convi_pose_search *pose_search = matcher->pose_search;
    const convi_search_level *level = &pose_search->levels[number];
    ptrdiff_t first[] = {PTRDIFF_MAX, PTRDIFF_MAX}, last[] = {PTRDIFF_MIN, PTRDIFF_MIN};
    for (const convi_posed_template *posed = level->posed; posed < level->posed + level->count;
         posed++) {
        const convi_limits limits = convi_pose_limits(matcher, posed->index, &posed->pose, number);
        const ptrdiff_t size[] = {posed->sparse.dense.h, posed->sparse.dense.w};
        for (int i = CONVI_Y; i <= CONVI_X; i++) {
            first[i] = convi_min(first[i], lround(limits.low.at[i]) - size[i] / 2);
            last[i] = convi_max(last[i], lround(limits.high.at[i]) + size[i] / 2);
        }
    }
    convi_image *padded = &pose_search->padded;
    *padded = (convi_image){.top = first[CONVI_Y], .left = first[CONVI_X]};
    padded->layout.h = last[CONVI_Y] - first[CONVI_Y] + 1;
    padded->layout.w = last[CONVI_X] - first[CONVI_X] + 1;
    return convi_image_pad(matcher->ctx, &level->frame, &pose_search->padded_pixels, padded);
}

/* How many peaks of one posed template can enter a beam; 0 for all. */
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
    conv_status status = pad_level(matcher, number);
    convi_peak_request request = {.problem = {.method = matcher->options.method,
                                              .templates = level->templates,
                                              .count = level->count,
                                              .mode = CONVI_CANDIDATES},
                                  .image = matcher->pose_search->padded,
                                  .scoring = &level->scoring,
                                  .strip_scoring = &level->strip_scoring,
                                  .max_peaks = max_peaks_for(matcher, number)};
    convi_peak_list list = {.count = 0};
    if (status == CONV_OK)
        status = convi_top_peaks(search, &request, &list);
    for (ptrdiff_t i = 0; i < list.count && status == CONV_OK; i++) {
        const convi_peak *found = &list.found[i];
        const convi_posed_template *posed = &level->posed[found->index];
        if (list.counts && list.counts[found->index].best_dropped > -INFINITY &&
            isinf(beam_width(matcher, posed->index, number)))
            return convi_report_overflow(matcher);
        const ptrdiff_t y = request.image.top + found->y + posed->sparse.dense.h / 2;
        const ptrdiff_t x = request.image.left + found->x + posed->sparse.dense.w / 2;
        convi_candidate added = {posed->pose,
                                 convi_signed_score(matcher->options.method, found->score),
                                 (int32_t)posed->index, .posed = found->index};
        added.pose.at[CONVI_Y] = convi_at_level((double)y, -number);
        added.pose.at[CONVI_X] = convi_at_level((double)x, -number);
        status = convi_add_candidate(matcher, &added);
    }
    return status;
}

/* The angle within the range that means upright, or NAN if the upright search does not apply. */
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

/* The candidates that one parallel pass refines. */
typedef struct stage {
    int level;
    convi_candidate *candidates, *spares; /* Above level 0, each has a spare slot to fork into. */
} stage;

/* The frame is on the host, so this window only sizes the work of a candidate. */
static convi_image window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const stage *at = argument;
    const convi_template_pyramid *pyramid =
        &search->matcher->pose_search->pyramids[at->candidates[index].index];
    const convi_packed_template *templ = &pyramid->levels[at->level].model.sparse->dense;
    return convi_crop(&search->frame, 0, 0, templ->h, templ->w);
}

static void refine(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                   const convi_image *window, float *samples)
{
    (void)window;
    const stage *at = argument;
    convi_refine_candidate(matcher, at->level, &at->candidates[index],
                           at->level > 0 ? &at->spares[index] : NULL, samples);
}

static conv_status refine_level(convi_search *search, int level, ptrdiff_t first)
{
    conv_matcher *matcher = search->matcher;
    const ptrdiff_t count = matcher->found_count - first;
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < count && level > 0 && status == CONV_OK; i++)
        status = convi_add_candidate(matcher, &(convi_candidate){.state = CONVI_REJECTED});
    convi_candidate *const all = (convi_candidate *)matcher->found.items + first;
    stage at = {level, all, all + count};
    const convi_visit visit = {count, CONVI_ALIGN_SECONDS, &at, window_of, refine};
    if (status == CONV_OK)
        status = convi_visit_windows(search, &visit);
    merge_duplicates(matcher, level, first);
    return status;
}

/*
 * Runs NMS on all candidates, and refines the deferred ones that survive. That may move or reject
 * them, and so uncover others for the next round. The last round refines all that remain.
 */
static conv_status refine_deferred(convi_search *search)
{
    enum { MAX_ROUNDS = 32 };
    conv_matcher *matcher = search->matcher;
    convi_candidate *all = matcher->found.items;
    ptrdiff_t kept = 0;
    conv_status status = convi_suppress(search, &kept);
    for (int round = 1; status == CONV_OK; round++) {
        ptrdiff_t first = 0; /* Partitions the list, with those to refine at its end. */
        for (ptrdiff_t i = 0; i < matcher->found_count; i++) {
            const convi_candidate c = all[i];
            if (c.state == CONVI_ACTIVE || (i >= kept && round < MAX_ROUNDS))
                all[i] = all[first], all[first++] = c;
        }
        if (first == matcher->found_count)
            break;
        status = refine_level(search, 0, first);
        if (status == CONV_OK)
            status = convi_suppress(search, &kept);
    }
    matcher->found_count = kept;
    return status;
}

static conv_status descend_pyramid(convi_search *search)
{
    conv_matcher *matcher = search->matcher;
    convi_pose_search *pose_search = matcher->pose_search;
    convi_search_level *levels = pose_search->levels;
    conv_status status = convi_fetch_images(&matcher->transfers, &search->frame, 1, search->queue);
    levels[0].frame = search->frame;
    for (int i = 1; i <= pose_search->top && status == CONV_OK; i++)
        status = convi_image_halve(matcher->ctx, &levels[i - 1].frame, &levels[i].pixels,
                                   &levels[i].frame);

    const ptrdiff_t first = matcher->found_count;
    for (int level = pose_search->top; level >= 0 && status == CONV_OK; level--) {
        if (levels[level].count > 0)
            status = start_level(search, level);
        if (status != CONV_OK || matcher->found_count == first)
            continue;
        narrow_beams(matcher, level, first);
        status = refine_level(search, level, first);
    }
    return status;
}

conv_status convi_search_frame(convi_search *search)
{
    const double upright = search->has_angles ? upright_angle(search) : 0;
    conv_status status = isnan(upright) ? CONV_OK : convi_search_upright(search);
    if (status != CONV_OK)
        return status;
    if (!search->has_angles)
        return search->matcher->options.subpixel ? convi_refine_subpixel(search) : CONV_OK;
    convi_candidate *all = search->matcher->found.items;
    for (ptrdiff_t i = 0; i < search->matcher->found_count; i++) {
        all[i].pose.at[CONVI_ANGLE] = upright;
        all[i].state = CONVI_DEFERRED_UPRIGHT;
    }
    status = descend_pyramid(search);
    return status == CONV_OK ? refine_deferred(search) : status;
}
