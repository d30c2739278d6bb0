/*
 * The upright search. From each of the scorer's candidates a climber steps to the best of its 3x3
 * positions, by exact scores, until it stands on that. One that reaches another's track gives up,
 * so a long plateau is walked once. Every place on a track is as good as a candidate, so the tracks
 * count against `max_candidates` too.
 */
#include "base/sort.h"
#include "match/matcher.h"

#include <string.h>

static const double SECONDS_PER_SAMPLE = 0.4e-9; /* For one score, with AVX2 on Zen 3. */

typedef struct climber {
    int32_t pattern, y, x;
    bool has_moved;
    double merit;
} climber;

typedef struct place {
    int32_t pattern, y, x;
} place;

typedef struct climb {
    convi_search *search;
    climber *climbers;
    int reach;                  /* 1 to look at the neighbours, 0 only to take the score. */
    ptrdiff_t seen, seen_slots; /* Of the hash table of places; a free slot has a pattern of -1. */
} climb;

static convi_picture window_of(const convi_search *search, void *argument, ptrdiff_t index)
{
    const climb *job = argument;
    const climber *at = &job->climbers[index];
    const convi_pattern *pattern = &search->matcher->patterns[at->pattern];
    return convi_crop(&search->frame, at->y - job->reach, at->x - job->reach,
                      pattern->h + 2 * job->reach, pattern->w + 2 * job->reach);
}

/* Among equals the first in row order wins. */
static void step(const conv_matcher *matcher, void *argument, ptrdiff_t index,
                 const convi_picture *window, float *samples)
{
    climber *at = &((const climb *)argument)->climbers[index];
    const convi_stencil *stencil = &matcher->targets[at->pattern].stencil;
    const ptrdiff_t last_y = window->top + window->layout.h - stencil->pattern.h;
    const ptrdiff_t last_x = window->left + window->layout.w - stencil->pattern.w;
    climber best = {at->pattern, at->y, at->x, false, -INFINITY};
    for (int32_t y = (int32_t)window->top; y <= last_y; y++) {
        for (int32_t x = (int32_t)window->left; x <= last_x; x++) {
            convi_stencil_cut(matcher->ctx, stencil, window, y, x, samples);
            const double merit =
                convi_stencil_compare(matcher->ctx, stencil, matcher->options.method, samples)
                    .merit;
            if (merit > best.merit)
                best = (climber){at->pattern, y, x, y != at->y || x != at->x, merit};
        }
    }
    *at = best;
}

static conv_status step_all(climb *job, climber *climbers, ptrdiff_t count, int reach)
{
    job->climbers = climbers;
    job->reach = reach;
    const convi_visit visit = {count, SECONDS_PER_SAMPLE * (reach ? 9 : 1), job, window_of, step};
    return convi_visit_windows(job->search, &visit);
}

/* Whether the place was new. The table has room. */
static bool insert(place *table, ptrdiff_t slots, place added)
{
    ptrdiff_t slot = convi_hash(added.pattern, added.y, added.x, slots);
    for (; table[slot].pattern >= 0; slot = (slot + 1) & (slots - 1))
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
        if (moved->pattern >= 0)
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
        const bool is_alone = isnan(matcher->targets[at->pattern].least_merit);
        if (is_alone || insert(table, job->seen_slots, (place){at->pattern, at->y, at->x})) {
            job->seen += !is_alone;
            climbers[kept++] = *at;
        }
    }
    *count = kept;
    return has_gone_too_far(job) ? convi_report_overflow(matcher) : status;
}

static conv_status arrive(conv_matcher *matcher, const climber *at)
{
    const convi_pattern *pattern = &matcher->patterns[at->pattern];
    if (at->merit == -INFINITY || at->merit < matcher->targets[at->pattern].least_merit)
        return CONV_OK;
    conv_hit hit = convi_hit_at(matcher, at->pattern, at->y + (double)(pattern->h - 1) / 2,
                                at->x + (double)(pattern->w - 1) / 2);
    hit.score = at->merit;
    return convi_add_hit(matcher, &hit);
}

static conv_status climb_all(climb *job, climber *climbers, ptrdiff_t count)
{
    conv_status status = keep_new(job, climbers, &count);
    while (count > 0 && status == CONV_OK) {
        status = step_all(job, climbers, count, 1);
        ptrdiff_t moving = 0;
        for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
            if (climbers[i].has_moved)
                climbers[moving++] = climbers[i];
            else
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
    return a->pattern != b->pattern ? a->pattern < b->pattern : is_better(a, b);
}

/* Of the candidates of a template without a threshold, only the best needs to climb. */
static conv_status keep_best(climb *job, climber *climbers, ptrdiff_t *count)
{
    const convi_target *targets = job->search->matcher->targets;
    ptrdiff_t first = *count; /* They go to the end. */
    for (ptrdiff_t i = *count; i-- > 0;) {
        const climber moved = climbers[i];
        if (isnan(targets[moved.pattern].least_merit)) {
            climbers[i] = climbers[--first];
            climbers[first] = moved;
        }
    }
    const conv_status status = step_all(job, climbers + first, *count - first, 0);
    convi_sort(climbers + first, *count - first, sizeof *climbers, is_better_of_its_kind);
    ptrdiff_t kept = first;
    for (ptrdiff_t i = first; i < *count; i++)
        if (i == first || climbers[i].pattern != climbers[kept - 1].pattern)
            climbers[kept++] = climbers[i];
    *count = kept;
    return status;
}

/*
 * With a limit on the hits, the best candidates go first. The rest are spared once the list is full
 * of hits that none of them could beat.
 */
static conv_status climb_as_needed(climb *job, climber *climbers, ptrdiff_t count)
{
    conv_matcher *matcher = job->search->matcher;
    const conv_matcher_options *options = &matcher->options;
    const bool is_reading = job->search->is_reading;
    const double full =
        (double)options->max_hits * (double)(options->per_template ? matcher->count : 1);
    ptrdiff_t batch = count, done = 0, kept = 0;
    if (full > 0 && 2 * full < (double)count && convi_is_normalised(options->method) &&
        !is_reading) {
        convi_sort(climbers, count, sizeof *climbers, is_better);
        batch = 2 * (ptrdiff_t)full;
    }

    conv_status status = CONV_OK;
    for (; done < count && status == CONV_OK; done += batch, batch = done) {
        const conv_hit *hits = matcher->hits.items;
        if (kept > 0 && (double)kept == full &&
            hits[kept - 1].score > climbers[done].merit + CONVI_SCORE_MARGIN)
            break;
        status = climb_all(job, climbers + done, convi_min(batch, count - done));
        if (status == CONV_OK)
            status = convi_suppress(matcher, is_reading ? CONVI_SYMBOLS : CONVI_BOXES, &kept);
    }
    matcher->hit_count = kept;
    return status;
}

conv_status convi_search_upright(convi_search *search)
{
    conv_matcher *matcher = search->matcher;
    const convi_score_problem problem = {.method = matcher->options.method,
                                         .patterns = matcher->patterns,
                                         .count = matcher->count,
                                         .mode = search->is_reading ? CONVI_BEST_CANDIDATES
                                                                    : CONVI_CANDIDATES};
    const convi_candidate *found;
    ptrdiff_t count;
    conv_status status = convi_scoring_candidates(search, &matcher->scoring[problem.mode], problem,
                                                  search->frame, &found, &count);
    if (status == CONV_OK)
        status = convi_array_reserve(matcher->ctx, &matcher->climbers, count, sizeof(climber));
    if (status != CONV_OK || count == 0)
        return status;

    climber *climbers = matcher->climbers.items;
    for (ptrdiff_t i = 0; i < count; i++)
        climbers[i] = (climber){found[i].pattern, found[i].y, found[i].x, false, found[i].score};
    climb job = {.search = search};
    status = keep_best(&job, climbers, &count);
    return status == CONV_OK ? climb_as_needed(&job, climbers, count) : status;
}
