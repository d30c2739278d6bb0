/*
 * The upright search. From each of the scorer's peaks, a cursor hill-climbs on exact scores until
 * it is the best of its 3x3 neighbourhood. A cursor that reaches a visited position stops, so a
 * long plateau is walked once. Visited positions count against `max_candidates` too.
 *
 * On a ramp, millions of positions tie within the error of a map. A search for only the best hits
 * therefore has a budget of exact scores, after which it trusts the scorer's order.
 */
#include "base/hash.h"
#include "base/sort.h"
#include "match/matcher.h"

#include <string.h>

static const double SCORE_SECONDS = 0.4e-9; /* Per sample of an exact score, with AVX2 on Zen 3. */

/* A position of a template on its way uphill. */
typedef struct cursor {
    int32_t index, y, x;
    bool has_moved, is_on_plateau; /* The last step was to an equal score. */
    double score;
} cursor;

typedef struct position {
    int32_t index, y, x;
} position;

/* A template's hits so far, and the score that its next one must beat. */
typedef struct cutoff {
    int64_t hits;
    double score;
} cutoff;

typedef struct peak_search {
    convi_search *search;
    cursor *cursors;
    int margin; /* 1 to score the neighbours too, 0 to score only the cursor's position. */
    ptrdiff_t visited, visited_slots; /* Of a hash set. A free slot has an index of -1. */
    double budget;                    /* In samples that may still be scored. */
    ptrdiff_t kept;                   /* The number of candidates that have survived NMS so far. */
    bool has_overflowed;              /* The frame has more peaks than `max_candidates`. */
} peak_search;

static convi_image window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const peak_search *job = argument;
    const cursor *at = &job->cursors[index];
    const convi_packed_template *templ = &search->matcher->templates[at->index];
    return convi_crop(&search->frame, at->y - job->margin, at->x - job->margin,
                      templ->h + 2 * job->margin, templ->w + 2 * job->margin);
}

/* Among equals the first in row order wins. */
static void step_to_best(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                         const convi_image *window, float *samples)
{
    cursor *at = &((const peak_search *)argument)->cursors[index];
    const convi_sparse_template *sparse = &matcher->prepared[at->index].sparse;
    const ptrdiff_t last_y = window->top + window->layout.h - sparse->dense.h;
    const ptrdiff_t last_x = window->left + window->layout.w - sparse->dense.w;
    const convi_measure *measure = &convi_measures[matcher->options.method];
    cursor best = {at->index, at->y, at->x, false, false, -INFINITY};
    double own = -INFINITY;
    for (int32_t y = (int32_t)window->top; y <= last_y; y++) {
        for (int32_t x = (int32_t)window->left; x <= last_x; x++) {
            convi_gather_window(matcher->ctx, sparse, window, y, x, samples);
            const double score =
                measure->score(matcher->ctx->kernels->compare, sparse, samples).score;
            const bool is_own = y == at->y && x == at->x;
            own = is_own ? score : own;
            if (score > best.score)
                best = (cursor){at->index, y, x, !is_own, false, score};
        }
    }
    best.is_on_plateau = best.has_moved && best.score == own;
    *at = best;
}

static conv_status step_all(peak_search *job, cursor *cursors, ptrdiff_t count, int margin)
{
    job->cursors = cursors;
    job->margin = margin;
    for (const cursor *at = cursors; at < cursors + count; at++)
        job->budget -= (margin ? 9 : 1) * (double)convi_sparse_samples(
                                              &job->search->matcher->prepared[at->index].sparse);
    const convi_visit visit = {count, SCORE_SECONDS * (margin ? 9 : 1), job, window_of,
                               step_to_best};
    return convi_visit_windows(job->search, &visit);
}

/* Returns whether the position was new. The table has room. */
static bool insert(position *table, ptrdiff_t slots, position added)
{
    ptrdiff_t slot = convi_hash(added.index, added.y, added.x, slots);
    for (; table[slot].index >= 0; slot = (slot + 1) & (slots - 1))
        if (memcmp(&table[slot], &added, sizeof added) == 0)
            return false;
    table[slot] = added;
    return true;
}

/* To rehash, the old table is first copied behind the new one. */
static conv_status grow_table(peak_search *job, ptrdiff_t more)
{
    conv_matcher *matcher = job->search->matcher;
    const ptrdiff_t old = job->visited_slots, slots = convi_hash_slots(job->visited + more);
    if (slots <= old)
        return CONV_OK;
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->visited, slots + old, sizeof(position));
    if (status != CONV_OK)
        return status;
    position *table = matcher->visited.items;
    memcpy(table + slots, table, old * sizeof *table);
    memset(table, 0xff, slots * sizeof *table);
    for (const position *moved = table + slots; moved < table + slots + old; moved++)
        if (moved->index >= 0)
            insert(table, slots, *moved);
    job->visited_slots = slots;
    return CONV_OK;
}

/* The limit lets each cursor take one step, and one cursor cross the frame. */
static bool has_visited_too_many(const peak_search *job)
{
    const convi_layout *frame = &job->search->frame.layout;
    return job->visited > 2 * job->search->matcher->options.max_candidates + frame->h + frame->w;
}

/* Keeps the cursors at new positions. Those of a template without a threshold always stay. */
static conv_status keep_unvisited(peak_search *job, cursor *cursors, ptrdiff_t *count)
{
    const conv_matcher *matcher = job->search->matcher;
    const conv_status status = grow_table(job, *count);
    position *table = matcher->visited.items;
    ptrdiff_t kept = 0;
    for (const cursor *at = cursors; at < cursors + *count && status == CONV_OK; at++) {
        const bool has_no_threshold = isnan(matcher->prepared[at->index].min_score);
        if (has_no_threshold ||
            insert(table, job->visited_slots, (position){at->index, at->y, at->x})) {
            job->visited += !has_no_threshold;
            cursors[kept++] = *at;
        }
    }
    *count = kept;
    return has_visited_too_many(job) ? convi_report_overflow(matcher) : status;
}

static conv_status accept_peak(conv_matcher *matcher, const cursor *at)
{
    const convi_packed_template *templ = &matcher->templates[at->index];
    if (at->score == -INFINITY || at->score < matcher->prepared[at->index].min_score)
        return CONV_OK;
    const convi_candidate added = {
        {{at->y + (double)(templ->h - 1) / 2, at->x + (double)(templ->w - 1) / 2}},
        at->score,
        at->index,
        (int32_t)(templ->h * templ->w)};
    return convi_add_candidate(matcher, &added);
}

/*
 * Crosses a plateau in halving jumps, upwards and then to the left. A jump may land on another
 * plateau that is as good, so this serves only where one hit of the template is wanted.
 */
static conv_status cross_plateau(peak_search *job, cursor *at)
{
    conv_status status = CONV_OK;
    for (int axis = 0; axis < 2; axis++) {
        for (int32_t jump = axis ? at->x : at->y; jump > 0 && status == CONV_OK; jump /= 2) {
            cursor trial = *at;
            int32_t *coordinate = axis ? &trial.x : &trial.y;
            *coordinate = *coordinate > jump ? *coordinate - jump : 0;
            status = step_all(job, &trial, 1, 0);
            if (trial.score >= at->score)
                *at = trial;
        }
    }
    at->has_moved = true;
    return status;
}

/* A plateau is walked to its first position, unless only the best hits are wanted. */
static conv_status shorten_walk(peak_search *job, cursor *at)
{
    const conv_matcher *matcher = job->search->matcher;
    const bool is_single = isnan(matcher->prepared[at->index].min_score) ||
                           (matcher->options.max_hits == 1 && !job->search->is_reading);
    if (is_single)
        return cross_plateau(job, at);
    const bool has_room = job->visited < matcher->options.max_candidates || isinf(job->budget);
    at->has_moved = job->budget > 0 && has_room && !job->has_overflowed;
    return CONV_OK;
}

static conv_status ascend_all(peak_search *job, cursor *cursors, ptrdiff_t count)
{
    conv_status status = keep_unvisited(job, cursors, &count);
    while (count > 0 && status == CONV_OK) {
        status = step_all(job, cursors, count, 1);
        ptrdiff_t moving = 0;
        for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
            if (cursors[i].is_on_plateau)
                status = shorten_walk(job, &cursors[i]);
            if (cursors[i].has_moved)
                cursors[moving++] = cursors[i];
            else if (status == CONV_OK)
                status = accept_peak(job->search->matcher, &cursors[i]);
        }
        count = moving;
        if (status == CONV_OK)
            status = keep_unvisited(job, cursors, &count);
    }
    return status;
}

static bool is_better(const void *first, const void *second)
{
    const cursor *a = first, *b = second;
    return a->score != b->score ? a->score > b->score : a->y != b->y ? a->y < b->y : a->x < b->x;
}

static bool is_better_by_template(const void *first, const void *second)
{
    const cursor *a = first, *b = second;
    return a->index != b->index ? a->index < b->index : is_better(a, b);
}

/* Of the peaks of a template without a threshold, keeps only the one with the best exact score. */
static conv_status keep_best(peak_search *job, cursor *cursors, ptrdiff_t *count)
{
    const convi_prepared_template *prepared = job->search->matcher->prepared;
    ptrdiff_t first = *count; /* Those peaks are moved to the end. */
    for (ptrdiff_t i = *count; i-- > 0;) {
        const cursor moved = cursors[i];
        if (isnan(prepared[moved.index].min_score)) {
            cursors[i] = cursors[--first];
            cursors[first] = moved;
        }
    }
    const conv_status status = step_all(job, cursors + first, *count - first, 0);
    convi_sort(cursors + first, *count - first, sizeof *cursors, is_better_by_template);
    ptrdiff_t kept = first;
    for (ptrdiff_t i = first; i < *count; i++)
        if (i == first || cursors[i].index != cursors[kept - 1].index)
            cursors[kept++] = cursors[i];
    *count = kept;
    return status;
}

/* Sets the score that each template's next hit must beat, or -INFINITY while there is room. */
static conv_status update_cutoffs(const peak_search *job)
{
    conv_matcher *matcher = job->search->matcher;
    const conv_matcher_options *options = &matcher->options;
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->cutoffs, matcher->count, sizeof(cutoff));
    if (status != CONV_OK)
        return status;
    cutoff *cutoffs = matcher->cutoffs.items;
    const convi_candidate *hits = matcher->found.items;
    const bool is_full = !options->per_template && job->kept > 0 && job->kept == options->max_hits;
    for (ptrdiff_t i = 0; i < matcher->count; i++)
        cutoffs[i] = (cutoff){0, is_full ? hits[job->kept - 1].score : -INFINITY};
    for (ptrdiff_t i = 0; i < job->kept && options->per_template; i++)
        if (++cutoffs[hits[i].index].hits == options->max_hits)
            cutoffs[hits[i].index].score = hits[i].score;
    return CONV_OK;
}

/* Whether a peak could still change the hits. Only normalised scores have a known error bound. */
static bool is_needed(const peak_search *job, ptrdiff_t index, double score)
{
    const conv_matcher *matcher = job->search->matcher;
    const double to_beat = ((const cutoff *)matcher->cutoffs.items)[index].score;
    if (to_beat == -INFINITY)
        return score > -INFINITY;
    if (!convi_is_normalised(matcher->options.method))
        return job->budget > 0 && score > -INFINITY;
    return score + (job->budget > 0 ? CONVI_SCORE_MARGIN : -CONVI_SCORE_MARGIN) >= to_beat;
}

/* With `max_hits`, the best peaks go first, in batches that double. */
static conv_status ascend_best_first(peak_search *job, cursor *cursors, ptrdiff_t count)
{
    conv_matcher *matcher = job->search->matcher;
    const bool is_reading = job->search->is_reading;
    ptrdiff_t batch = count;
    if (matcher->options.max_hits > 0 && matcher->options.max_hits < count / 2 && !is_reading) {
        convi_sort(cursors, count, sizeof *cursors, is_better);
        batch = 2 * (ptrdiff_t)matcher->options.max_hits;
    }

    conv_status status = update_cutoffs(job);
    for (ptrdiff_t done = 0; done < count && status == CONV_OK; done += batch, batch = done) {
        ptrdiff_t needed = 0;
        for (ptrdiff_t i = done; i < convi_min(done + batch, count); i++)
            if (is_needed(job, cursors[i].index, cursors[i].score))
                cursors[needed++] = cursors[i];
        if (needed == 0)
            continue;
        status = ascend_all(job, cursors, needed);
        if (status == CONV_OK)
            status = convi_suppress(job->search, &job->kept);
        if (status == CONV_OK)
            status = update_cutoffs(job);
    }
    return status;
}

static conv_status search_from_peaks(peak_search *job, const convi_peak_request *request,
                                     convi_peak_list *list)
{
    conv_matcher *matcher = job->search->matcher;
    conv_status status = convi_top_peaks(job->search, request, list);
    const convi_peak *found = list->found;
    ptrdiff_t count = list->count;
    if (status == CONV_OK)
        status = convi_array_reserve(matcher->ctx, &matcher->cursors, count, sizeof(cursor));
    if (status != CONV_OK || count == 0)
        return status;
    job->has_overflowed = list->has_overflowed;
    cursor *cursors = matcher->cursors.items;
    for (ptrdiff_t i = 0; i < count; i++)
        cursors[i] = (cursor){found[i].index, found[i].y, found[i].x,
                              .score = convi_signed_score(matcher->options.method, found[i].score)};
    status = keep_best(job, cursors, &count);
    return status == CONV_OK ? ascend_best_first(job, cursors, count) : status;
}

/* Whether a peak that convi_top_peaks() dropped could change the hits. */
static bool needs_more(const peak_search *job, const convi_peak_list *list)
{
    const conv_matcher *matcher = job->search->matcher;
    for (ptrdiff_t i = 0; list->counts && i < matcher->count; i++)
        if (!isnan(matcher->prepared[i].min_score) &&
            is_needed(job, i, list->counts[i].best_dropped))
            return true;
    return false;
}

conv_status convi_search_upright(convi_search *search)
{
    /* A hit takes 9 exact scores, so this suffices for identical parts on a third of the frame. */
    static const double BUDGET_PER_SAMPLE = 3, MIN_BUDGET = 16e6;
    static const double MIN_PEAKS = 4096, PEAKS_PER_HIT = 64;
    conv_matcher *matcher = search->matcher;
    const conv_matcher_options *options = &matcher->options;
    const bool is_limited = options->max_hits > 0 && !search->is_reading;
    const convi_score_mode mode = search->is_reading ? CONVI_BEST_CANDIDATES : CONVI_CANDIDATES;
    const double max_peaks = MIN_PEAKS + PEAKS_PER_HIT * (double)options->max_hits;
    convi_peak_request request = {
        {.method = options->method,
         .templates = matcher->templates,
         .count = matcher->count,
         .mode = mode},
        search->frame,
        &matcher->scoring[mode],
        &matcher->strip_scoring,
        is_limited ? (ptrdiff_t)fmin(max_peaks, (double)options->max_candidates) : 0};
    const double samples =
        (double)convi_element_count(&search->frame.layout) * (double)matcher->count;
    peak_search job = {.search = search,
                       .budget =
                           is_limited ? fmax(BUDGET_PER_SAMPLE * samples, MIN_BUDGET) : INFINITY};

    convi_peak_list list;
    conv_status status = search_from_peaks(&job, &request, &list);
    if (status == CONV_OK && needs_more(&job, &list)) {
        /* No dropped peak is better by the scorer, so a full list of hits can do without. */
        job.budget = list.has_overflowed ? 0 : job.budget;
        request.max_peaks = (ptrdiff_t)options->max_candidates;
        if (needs_more(&job, &list))
            status = search_from_peaks(&job, &request, &list);
        if (status == CONV_OK && needs_more(&job, &list))
            status = convi_report_overflow(matcher);
    }
    matcher->found_count = job.kept;
    return status;
}
