/*
 * Keeps the best candidates of each template, for a search that wants only its best hits. A ramp or
 * a plateau can have more candidates than a scorer holds. The frame is then scored strip by strip.
 */
#include "base/sort.h"
#include "match/matcher.h"

/* A heap of `quota` candidates for each template, with the worst on top. Scores are merits. */
typedef struct selection {
    conv_method method;
    ptrdiff_t quota;
    convi_peak *heaps;
    convi_template_tally *tallies;
} selection;

static bool is_better(const void *first, const void *second)
{
    const convi_peak *a = first, *b = second;
    return a->score != b->score ? a->score > b->score : a->y != b->y ? a->y < b->y : a->x < b->x;
}

static void offer(const selection *s, convi_peak offered)
{
    convi_template_tally *tally = &s->tallies[offered.index];
    convi_peak *heap = s->heaps + offered.index * s->quota;
    offered.score = (float)convi_merit(s->method, offered.score);
    if (tally->count < s->quota) {
        heap[tally->count++] = offered;
        if (tally->count == s->quota)
            convi_heapify(heap, s->quota, sizeof *heap, is_better);
        return;
    }
    const bool enters = is_better(&offered, heap);
    const float dropped = enters ? heap->score : offered.score;
    tally->best_dropped = dropped > tally->best_dropped ? dropped : tally->best_dropped;
    if (enters) {
        *heap = offered;
        convi_sift_down(heap, 0, s->quota, sizeof *heap, is_better);
    }
}

static conv_status begin(conv_matcher *matcher, const convi_request *request, selection *s)
{
    const ptrdiff_t templates = request->problem.count;
    conv_status status = convi_array_reserve(matcher->ctx, &matcher->shortlist,
                                             templates * s->quota, sizeof *s->heaps);
    if (status == CONV_OK)
        status =
            convi_array_reserve(matcher->ctx, &matcher->tallies, templates, sizeof *s->tallies);
    s->heaps = matcher->shortlist.items;
    s->tallies = matcher->tallies.items;
    for (ptrdiff_t i = 0; i < templates && status == CONV_OK; i++)
        s->tallies[i] = (convi_template_tally){0, -INFINITY};
    return status;
}

/* The rows of positions in a strip. */
static ptrdiff_t first_strip_rows(const conv_matcher *matcher, const convi_request *request,
                                  ptrdiff_t tallest)
{
    /* At most every fourth position is a peak. Strips overlap, so thin ones waste work. */
    const convi_layout *frame = &request->picture.layout,
                       *last = &request->strip_scoring->problem.frame;
    const double safe = 3 * (double)matcher->options.max_candidates /
                        ((double)request->problem.count * (double)frame->w);
    const ptrdiff_t rows = (ptrdiff_t)fmin(fmax(safe, 2 * (double)tallest), (double)frame->h / 2);
    const bool is_known = request->strip_scoring->scorer && last->w == frame->w;
    return convi_max(is_known ? convi_min(rows, last->h - tallest + 1) : rows, 1);
}

static conv_status offer_strips(const convi_search *search, const convi_request *request,
                                const selection *s)
{
    const convi_image *whole = &request->picture;
    ptrdiff_t tallest = 0;
    for (ptrdiff_t i = 0; i < request->problem.count; i++)
        tallest = convi_max(tallest, request->problem.templates[i].h);
    const ptrdiff_t positions = whole->layout.h - tallest + 1;
    ptrdiff_t rows = convi_min(first_strip_rows(search->matcher, request, tallest), positions);
    for (ptrdiff_t done = 0; done < positions;) {
        /* The last strip moves up, so that all have one layout. It also has the shorter templates'
         * rows. */
        const ptrdiff_t top = convi_min(done, positions - rows);
        const ptrdiff_t end = top + rows == positions ? whole->layout.h : top + rows;
        const convi_image strip =
            convi_crop(whole, whole->top + top, whole->left, rows + tallest - 1, whole->layout.w);
        const convi_peak *found;
        ptrdiff_t count;
        const conv_status status = convi_scoring_candidates(
            search, request->strip_scoring, request->problem, strip, &found, &count);
        if (status != CONV_OK)
            return status;
        if (count > search->matcher->options.max_candidates) {
            if (rows == 1)
                return convi_report_overflow(search->matcher);
            rows /= 2;
            continue;
        }
        for (ptrdiff_t i = 0; i < count; i++) {
            convi_peak moved = found[i];
            moved.y += (int32_t)top;
            if (moved.y >= done && moved.y < end)
                offer(s, moved);
        }
        done = end;
    }
    return CONV_OK;
}

conv_status convi_shortlist_make(const convi_search *search, const convi_request *request,
                                 convi_shortlist *list)
{
    conv_matcher *matcher = search->matcher;
    const ptrdiff_t capacity = (ptrdiff_t)matcher->options.max_candidates;
    const ptrdiff_t templates = request->problem.count;
    selection s = {.method = request->problem.method,
                   .quota = convi_min(request->quota, capacity / templates)};
    const convi_peak *found;
    ptrdiff_t count;
    *list = (convi_shortlist){.count = 0};
    conv_status status = convi_scoring_candidates(search, request->scoring, request->problem,
                                                  request->picture, &found, &count);
    if (status != CONV_OK)
        return status;
    list->has_overflowed = count > capacity;
    if (list->has_overflowed && s.quota == 0)
        return convi_report_overflow(matcher);
    if (s.quota == 0 || (!list->has_overflowed && count <= request->quota)) {
        list->found = found;
        list->count = count;
        return CONV_OK;
    }

    status = begin(matcher, request, &s);
    if (status == CONV_OK && list->has_overflowed)
        status = offer_strips(search, request, &s);
    if (status != CONV_OK)
        return status;
    for (ptrdiff_t i = 0; !list->has_overflowed && i < count; i++)
        offer(&s, found[i]);
    for (ptrdiff_t p = 0; p < templates; p++) {
        for (ptrdiff_t i = 0; i < s.tallies[p].count; i++) {
            convi_peak *kept = &s.heaps[list->count++];
            *kept = s.heaps[p * s.quota + i];
            kept->score = (float)convi_merit(s.method, kept->score);
        }
    }
    list->found = s.heaps;
    list->tallies = s.tallies;
    return CONV_OK;
}
