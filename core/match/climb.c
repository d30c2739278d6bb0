/*
 * The upright search. From each of the scorer's candidates a climber steps to the best of its 3x3
 * positions, by exact scores, until it stands on that. One that reaches another's track gives up,
 * so a long plateau is walked once. Every place on a track is as good as a candidate, so the tracks
 * count against `max_candidates` too.
 *
 * On a ramp, millions of places tie within the error of a map. A search for only the best hits
 * therefore has a budget of exact scores, after which it takes the scorer's order as it is.
 */
#include "base/sort.h"
#include "match/matcher.h"

#include <string.h>

typedef struct climber {
    int32_t templ, y, x;
    bool has_moved, is_on_plateau; /* The last step was to an equal score. */
    double merit;
} climber;

typedef struct place {
    int32_t templ, y, x;
} place;

typedef struct cutoff {
    int64_t hits;
    double merit;
} cutoff;

typedef struct climb {
    convi_search *search;
    climber *climbers;
    int reach;                  /* 1 to look at the neighbours, 0 only to take the score. */
    ptrdiff_t seen, seen_slots; /* Of the hash table of places; a free slot has a template of -1. */
    double budget;              /* In samples that may still be scored. */
    ptrdiff_t kept;             /* The hits that suppression has left so far. */
    bool is_crowded;            /* The frame has more candidates than `max_candidates`. */
} climb;

static convi_image window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const climb *job = argument;
    const climber *at = &job->climbers[index];
    const convi_packed_template *templ = &search->matcher->templates[at->templ];
    return convi_crop(&search->frame, at->y - job->reach, at->x - job->reach,
                      templ->h + 2 * job->reach, templ->w + 2 * job->reach);
}

/* Among equals the first in row order wins. */
static void step(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                 const convi_image *window, float *samples)
{
    climber *at = &((const climb *)argument)->climbers[index];
    const convi_stencil *stencil = &matcher->targets[at->templ].stencil;
    const ptrdiff_t last_y = window->top + window->layout.h - stencil->templ.h;
    const ptrdiff_t last_x = window->left + window->layout.w - stencil->templ.w;
    climber best = {at->templ, at->y, at->x, false, false, -INFINITY};
    double own = -INFINITY;
    for (int32_t y = (int32_t)window->top; y <= last_y; y++) {
        for (int32_t x = (int32_t)window->left; x <= last_x; x++) {
            convi_stencil_cut(matcher->ctx, stencil, window, y, x, samples);
            const double merit =
                convi_stencil_compare(matcher->ctx, stencil, matcher->options.method, samples)
                    .merit;
            const bool is_own = y == at->y && x == at->x;
            own = is_own ? merit : own;
            if (merit > best.merit)
                best = (climber){at->templ, y, x, !is_own, false, merit};
        }
    }
    best.is_on_plateau = best.has_moved && best.merit == own;
    *at = best;
}

static conv_status step_all(climb *job, climber *climbers, ptrdiff_t count, int reach)
{
    job->climbers = climbers;
    job->reach = reach;
    for (const climber *at = climbers; at < climbers + count; at++)
        job->budget -= (reach ? 9 : 1) * (double)convi_stencil_samples(
                                             &job->search->matcher->targets[at->templ].stencil);
    const convi_visit visit = {count, CONVI_SCORE_SECONDS * (reach ? 9 : 1), job, window_of, step};
    return convi_visit_windows(job->search, &visit);
}

/* Whether the place was new. The table has room. */
static bool insert(place *table, ptrdiff_t slots, place added)
{
    ptrdiff_t slot = convi_hash(added.templ, added.y, added.x, slots);
    for (; table[slot].templ >= 0; slot = (slot + 1) & (slots - 1))
        if (memcmp(&table[slot], &added, sizeof added) == 0)
            return false;
    table[slot] = added;
    return true;
}

/* The old table waits behind the new one while its places move. */
static conv_status make_room(climb *job, ptrdiff_t more)
{
    conv_matcher *matcher = job->search->matcher;
    const ptrdiff_t old = job->seen_slots, slots = convi_hash_slots(job->seen + more);
    if (slots <= old)
        return CONV_OK;
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->seen, slots + old, sizeof(place));
    if (status != CONV_OK)
        return status;
    place *table = matcher->seen.items;
    memcpy(table + slots, table, old * sizeof *table);
    memset(table, 0xff, slots * sizeof *table);
    for (const place *moved = table + slots; moved < table + slots + old; moved++)
        if (moved->templ >= 0)
            insert(table, slots, *moved);
    job->seen_slots = slots;
    return CONV_OK;
}

/* Each candidate may take a step, and one may cross the frame. */
static bool has_gone_too_far(const climb *job)
{
    const convi_layout *frame = &job->search->frame.layout;
    return job->seen > 2 * job->search->matcher->options.max_candidates + frame->h + frame->w;
}

/* Keeps the climbers that stand where none has stood. Without a threshold, each climbs alone. */
static conv_status keep_new(climb *job, climber *climbers, ptrdiff_t *count)
{
    const conv_matcher *matcher = job->search->matcher;
    const conv_status status = make_room(job, *count);
    place *table = matcher->seen.items;
    ptrdiff_t kept = 0;
    for (const climber *at = climbers; at < climbers + *count && status == CONV_OK; at++) {
        const bool is_alone = isnan(matcher->targets[at->templ].min_merit);
        if (is_alone || insert(table, job->seen_slots, (place){at->templ, at->y, at->x})) {
            job->seen += !is_alone;
            climbers[kept++] = *at;
        }
    }
    *count = kept;
    return has_gone_too_far(job) ? convi_report_overflow(matcher) : status;
}

static conv_status arrive(conv_matcher *matcher, const climber *at)
{
    const convi_packed_template *templ = &matcher->templates[at->templ];
    if (at->merit == -INFINITY || at->merit < matcher->targets[at->templ].min_merit)
        return CONV_OK;
    conv_hit hit = convi_hit_at(matcher, at->templ, at->y + (double)(templ->h - 1) / 2,
                                at->x + (double)(templ->w - 1) / 2);
    hit.score = at->merit;
    return convi_add_hit(matcher, &hit);
}

/*
 * Crosses a plateau in halving jumps, upwards and then to the left. A jump may reach another
 * plateau that is as good, so this is for a template of which one hit is wanted.
 */
static conv_status cross_plateau(climb *job, climber *at)
{
    conv_status status = CONV_OK;
    for (int axis = 0; axis < 2; axis++) {
        for (int32_t jump = axis ? at->x : at->y; jump > 0 && status == CONV_OK; jump /= 2) {
            climber trial = *at;
            int32_t *coordinate = axis ? &trial.x : &trial.y;
            *coordinate = *coordinate > jump ? *coordinate - jump : 0;
            status = step_all(job, &trial, 1, 0);
            if (trial.merit >= at->merit)
                *at = trial;
        }
    }
    at->has_moved = true;
    return status;
}

/* A plateau is walked to its first position, unless only the best hits are wanted. */
static conv_status shorten_walk(climb *job, climber *at)
{
    const conv_matcher *matcher = job->search->matcher;
    const bool is_single = isnan(matcher->targets[at->templ].min_merit) ||
                           (matcher->options.max_hits == 1 && !job->search->is_reading);
    if (is_single)
        return cross_plateau(job, at);
    const bool has_room = job->seen < matcher->options.max_candidates || isinf(job->budget);
    at->has_moved = job->budget > 0 && has_room && !job->is_crowded;
    return CONV_OK;
}

static conv_status climb_all(climb *job, climber *climbers, ptrdiff_t count)
{
    conv_status status = keep_new(job, climbers, &count);
    while (count > 0 && status == CONV_OK) {
        status = step_all(job, climbers, count, 1);
        ptrdiff_t moving = 0;
        for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
            if (climbers[i].is_on_plateau)
                status = shorten_walk(job, &climbers[i]);
            if (climbers[i].has_moved)
                climbers[moving++] = climbers[i];
            else if (status == CONV_OK)
                status = arrive(job->search->matcher, &climbers[i]);
        }
        count = moving;
        if (status == CONV_OK)
            status = keep_new(job, climbers, &count);
    }
    return status;
}

static bool is_better(const void *first, const void *second)
{
    const climber *a = first, *b = second;
    return a->merit != b->merit ? a->merit > b->merit : a->y != b->y ? a->y < b->y : a->x < b->x;
}

static bool is_better_of_its_kind(const void *first, const void *second)
{
    const climber *a = first, *b = second;
    return a->templ != b->templ ? a->templ < b->templ : is_better(a, b);
}

/* Of the candidates of a template without a threshold, only the best needs to climb. */
static conv_status keep_best(climb *job, climber *climbers, ptrdiff_t *count)
{
    const convi_target *targets = job->search->matcher->targets;
    ptrdiff_t first = *count; /* They go to the end. */
    for (ptrdiff_t i = *count; i-- > 0;) {
        const climber moved = climbers[i];
        if (isnan(targets[moved.templ].min_merit)) {
            climbers[i] = climbers[--first];
            climbers[first] = moved;
        }
    }
    const conv_status status = step_all(job, climbers + first, *count - first, 0);
    convi_sort(climbers + first, *count - first, sizeof *climbers, is_better_of_its_kind);
    ptrdiff_t kept = first;
    for (ptrdiff_t i = first; i < *count; i++)
        if (i == first || climbers[i].templ != climbers[kept - 1].templ)
            climbers[kept++] = climbers[i];
    *count = kept;
    return status;
}

/* Sets the merit that a template's next hit would have to beat, or -INFINITY while there is room.
 */
static conv_status update_cutoffs(const climb *job)
{
    conv_matcher *matcher = job->search->matcher;
    const conv_matcher_options *options = &matcher->options;
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->cutoffs, matcher->count, sizeof(cutoff));
    if (status != CONV_OK)
        return status;
    cutoff *cutoffs = matcher->cutoffs.items;
    const conv_hit *hits = matcher->hits.items;
    const bool is_full = !options->per_template && job->kept > 0 && job->kept == options->max_hits;
    for (ptrdiff_t i = 0; i < matcher->count; i++)
        cutoffs[i] = (cutoff){0, is_full ? hits[job->kept - 1].score : -INFINITY};
    for (ptrdiff_t i = 0; i < job->kept && options->per_template; i++)
        if (++cutoffs[hits[i].index].hits == options->max_hits)
            cutoffs[hits[i].index].merit = hits[i].score;
    return CONV_OK;
}

/* Whether a candidate could still change the list. Only normalised scores have a known error. */
static bool is_needed(const climb *job, ptrdiff_t templ, double merit)
{
    const conv_matcher *matcher = job->search->matcher;
    const double to_beat = ((const cutoff *)matcher->cutoffs.items)[templ].merit;
    if (to_beat == -INFINITY)
        return merit > -INFINITY;
    if (!convi_is_normalised(matcher->options.method))
        return job->budget > 0 && merit > -INFINITY;
    return merit + (job->budget > 0 ? CONVI_SCORE_MARGIN : -CONVI_SCORE_MARGIN) >= to_beat;
}

/* With a limit on the hits, the best candidates go first, in batches that double. */
static conv_status climb_as_needed(climb *job, climber *climbers, ptrdiff_t count)
{
    conv_matcher *matcher = job->search->matcher;
    const bool is_reading = job->search->is_reading;
    ptrdiff_t batch = count;
    if (matcher->options.max_hits > 0 && matcher->options.max_hits < count / 2 && !is_reading) {
        convi_sort(climbers, count, sizeof *climbers, is_better);
        batch = 2 * (ptrdiff_t)matcher->options.max_hits;
    }

    conv_status status = update_cutoffs(job);
    for (ptrdiff_t done = 0; done < count && status == CONV_OK; done += batch, batch = done) {
        ptrdiff_t needed = 0;
        for (ptrdiff_t i = done; i < convi_min(done + batch, count); i++)
            if (is_needed(job, climbers[i].templ, climbers[i].merit))
                climbers[needed++] = climbers[i];
        if (needed == 0)
            continue;
        status = climb_all(job, climbers, needed);
        if (status == CONV_OK)
            status = convi_suppress(matcher, is_reading ? CONVI_SYMBOLS : CONVI_BOXES, &job->kept);
        if (status == CONV_OK)
            status = update_cutoffs(job);
    }
    return status;
}

static conv_status climb_from(climb *job, const convi_request *request, convi_shortlist *list)
{
    conv_matcher *matcher = job->search->matcher;
    conv_status status = convi_shortlist_make(job->search, request, list);
    const convi_peak *found = list->found;
    ptrdiff_t count = list->count;
    if (status == CONV_OK)
        status = convi_array_reserve(matcher->ctx, &matcher->climbers, count, sizeof(climber));
    if (status != CONV_OK || count == 0)
        return status;
    job->is_crowded = list->has_overflowed;
    climber *climbers = matcher->climbers.items;
    for (ptrdiff_t i = 0; i < count; i++)
        climbers[i] = (climber){found[i].index, found[i].y, found[i].x,
                                .merit = convi_merit(matcher->options.method, found[i].score)};
    status = keep_best(job, climbers, &count);
    return status == CONV_OK ? climb_as_needed(job, climbers, count) : status;
}

/* Whether a candidate that the shortlist dropped could change the hits. */
static bool needs_more(const climb *job, const convi_shortlist *list)
{
    const conv_matcher *matcher = job->search->matcher;
    for (ptrdiff_t i = 0; list->tallies && i < matcher->count; i++)
        if (!isnan(matcher->targets[i].min_merit) &&
            is_needed(job, i, list->tallies[i].best_dropped))
            return true;
    return false;
}

conv_status convi_search_upright(convi_search *search)
{
    /* A part takes 9 scores, so this examines identical parts that cover a third of the frame. */
    static const double BUDGET_PER_SAMPLE = 3, MIN_BUDGET = 16e6;
    static const double MIN_QUOTA = 4096, QUOTA_PER_HIT = 64;
    conv_matcher *matcher = search->matcher;
    const conv_matcher_options *options = &matcher->options;
    const bool is_limited = options->max_hits > 0 && !search->is_reading;
    const convi_score_mode mode = search->is_reading ? CONVI_BEST_CANDIDATES : CONVI_CANDIDATES;
    const double quota = MIN_QUOTA + QUOTA_PER_HIT * (double)options->max_hits;
    convi_request request = {{.method = options->method,
                              .templates = matcher->templates,
                              .count = matcher->count,
                              .mode = mode},
                             search->frame,
                             &matcher->scoring[mode],
                             &matcher->strip_scoring,
                             is_limited ? (ptrdiff_t)fmin(quota, (double)options->max_candidates)
                                        : 0};
    const double samples =
        (double)convi_element_count(&search->frame.layout) * (double)matcher->count;
    climb job = {.search = search,
                 .budget = is_limited ? fmax(BUDGET_PER_SAMPLE * samples, MIN_BUDGET) : INFINITY};

    convi_shortlist list;
    conv_status status = climb_from(&job, &request, &list);
    if (status == CONV_OK && needs_more(&job, &list)) {
        /* What was dropped is no better by the map, so a full list can do without it. */
        job.budget = list.has_overflowed ? 0 : job.budget;
        request.quota = (ptrdiff_t)options->max_candidates;
        if (needs_more(&job, &list))
            status = climb_from(&job, &request, &list);
        if (status == CONV_OK && needs_more(&job, &list))
            status = convi_report_overflow(matcher);
    }
    matcher->hit_count = job.kept;
    return status;
}
