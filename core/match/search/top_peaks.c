/*
 * Top-k selection of each template's peaks, for a search that wants only its best hits. A ramp or a
 * plateau can have more peaks than a scorer holds. The frame is then scored strip by strip.
 */
#include "base/sort.h"
#include "match/matcher.h"
#include "runtime/stream.h"

/* A heap of `max_peaks` peaks for each template, with the worst on top. Their scores are signed. */
typedef struct selection {
    conv_method method;
    ptrdiff_t max_peaks;
    convi_peak *heaps;
    convi_peak_count *counts;
} selection;

/* The peaks last until the scorer's next use. They are not valid if they exceed the capacity. */
static conv_status find_peaks(const convi_search *search, convi_scoring *scoring,
                              convi_score_problem problem, convi_image image,
                              const convi_peak **found, ptrdiff_t *count)
{
    conv_matcher *matcher = search->matcher;
    conv_status status = convi_upload_image(&matcher->transfers, &image, search->queue);
    problem.frame = image.layout;
    problem.capacity = (ptrdiff_t)matcher->options.max_candidates;
    if (status == CONV_OK)
        status = convi_scoring_prepare(matcher, scoring, &problem);
    if (status == CONV_OK)
        status =
            scoring->scorer->candidates(scoring->scorer, image.at, search->queue, found, count);
    if (status != CONV_OK) /* The upload may still be reading the user's frame. */
        (void)convi_queue_finish(matcher->ctx, search->queue, status);
    return status;
}

static void push(const selection *s, convi_peak peak)
{
    convi_peak_count *counted = &s->counts[peak.index];
    convi_peak *heap = s->heaps + peak.index * s->max_peaks;
    peak.score = (float)convi_signed_score(s->method, peak.score);
    if (counted->count < s->max_peaks) {
        heap[counted->count++] = peak;
        if (counted->count == s->max_peaks)
            convi_heapify(heap, s->max_peaks, sizeof *heap, convi_peak_precedes);
        return;
    }
    const bool enters = convi_peak_precedes(&peak, heap);
    const float dropped = enters ? heap->score : peak.score;
    counted->best_dropped = dropped > counted->best_dropped ? dropped : counted->best_dropped;
    if (enters) {
        *heap = peak;
        convi_sift_down(heap, 0, s->max_peaks, sizeof *heap, convi_peak_precedes);
    }
}

static conv_status begin(conv_matcher *matcher, const convi_peak_request *request, selection *s)
{
    const ptrdiff_t templates = request->problem.count;
    conv_status status = convi_array_reserve(matcher->ctx, &matcher->top_peaks,
                                             templates * s->max_peaks, sizeof *s->heaps);
    if (status == CONV_OK)
        status = convi_array_reserve(matcher->ctx, &matcher->counts, templates, sizeof *s->counts);
    s->heaps = matcher->top_peaks.items;
    s->counts = matcher->counts.items;
    for (ptrdiff_t i = 0; i < templates && status == CONV_OK; i++)
        s->counts[i] = (convi_peak_count){0, -INFINITY};
    return status;
}

/* The rows of positions in a strip. */
static ptrdiff_t first_strip_rows(const conv_matcher *matcher, const convi_peak_request *request,
                                  ptrdiff_t tallest)
{
    /* At most every fourth position is a peak. Strips overlap, so thin ones waste work. */
    const convi_layout *frame = &request->image.layout,
                       *last = &request->strip_scoring->problem.frame;
    const double safe = 3 * (double)matcher->options.max_candidates /
                        ((double)request->problem.count * (double)frame->w);
    const ptrdiff_t rows = (ptrdiff_t)fmin(fmax(safe, 2 * (double)tallest), (double)frame->h / 2);
    const bool is_known = request->strip_scoring->scorer && last->w == frame->w;
    return convi_max(is_known ? convi_min(rows, last->h - tallest + 1) : rows, 1);
}

static conv_status push_strips(const convi_search *search, const convi_peak_request *request,
                               const selection *s)
{
    const convi_image *whole = &request->image;
    ptrdiff_t tallest = 0;
    for (ptrdiff_t i = 0; i < request->problem.count; i++)
        tallest = convi_max(tallest, request->problem.templates[i].h);
    const ptrdiff_t positions = whole->layout.h - tallest + 1;
    ptrdiff_t rows = convi_min(first_strip_rows(search->matcher, request, tallest), positions);
    for (ptrdiff_t done = 0; done < positions;) {
        /*
         * The last strip moves up, so that all strips have one layout. It also has the extra rows
         * of positions of the shorter templates.
         */
        const ptrdiff_t top = convi_min(done, positions - rows);
        const ptrdiff_t end = top + rows == positions ? whole->layout.h : top + rows;
        const convi_image strip =
            convi_crop(whole, whole->top + top, whole->left, rows + tallest - 1, whole->layout.w);
        const convi_peak *found;
        ptrdiff_t count;
        const conv_status status =
            find_peaks(search, request->strip_scoring, request->problem, strip, &found, &count);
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
                push(s, moved);
        }
        done = end;
    }
    return CONV_OK;
}

conv_status convi_top_peaks(const convi_search *search, const convi_peak_request *request,
                            convi_peak_list *list)
{
    conv_matcher *matcher = search->matcher;
    const ptrdiff_t capacity = (ptrdiff_t)matcher->options.max_candidates;
    const ptrdiff_t templates = request->problem.count;
    selection s = {.method = request->problem.method,
                   .max_peaks = convi_min(request->max_peaks, capacity / templates)};
    const convi_peak *found;
    ptrdiff_t count;
    *list = (convi_peak_list){.count = 0};
    conv_status status =
        find_peaks(search, request->scoring, request->problem, request->image, &found, &count);
    if (status != CONV_OK)
        return status;
    list->has_overflowed = count > capacity;
    if (list->has_overflowed && s.max_peaks == 0)
        return convi_report_overflow(matcher);
    if (s.max_peaks == 0 || (!list->has_overflowed && count <= request->max_peaks)) {
        list->found = found;
        list->count = count;
        return CONV_OK;
    }

    status = begin(matcher, request, &s);
    if (status == CONV_OK && list->has_overflowed)
        status = push_strips(search, request, &s);
    if (status != CONV_OK)
        return status;
    for (ptrdiff_t i = 0; !list->has_overflowed && i < count; i++)
        push(&s, found[i]);
    for (ptrdiff_t p = 0; p < templates; p++) {
        for (ptrdiff_t i = 0; i < s.counts[p].count; i++) {
            convi_peak *kept = &s.heaps[list->count++];
            *kept = s.heaps[p * s.max_peaks + i];
            kept->score = (float)convi_signed_score(s.method, kept->score);
        }
    }
    list->found = s.heaps;
    list->counts = s.counts;
    return CONV_OK;
}
