/* From planes of scores to candidates. */
#include "common.cl"
#include "score.h"

#define SEARCH_BUFFERS INPUT(templates), INPUT(planes), OUTPUT(list), OUTPUT(winners)

/* A score that is not finite is no candidate, and beats none. There is no negative zero. */
INLINE float merit_of(float score, float sign)
{
    return !isfinite(score) ? NAN : score == 0 ? 0 : score * sign;
}

INLINE bool is_local_best(const region *part, float sign, global const float *plane, int y, int x,
                          float merit)
{
    for (int row = max(y - 1, 0); row <= y + 1 && row < part->rows; row++)
        for (int column = max(x - 1, 0); column <= x + 1 && column < part->columns; column++) {
            const float other = merit_of(plane[row * part->pitch + column], sign);
            if (other > merit || (other == merit && (row < y || (row == y && column < x))))
                return false;
        }
    return true;
}

INLINE global record *records_of(global list_head *list)
{
    return (global record *)(list + 1);
}

INLINE void add_candidate(const search_job *job, global list_head *list, candidate found)
{
    const uint slot = atomic_inc(&list->count);
    if (slot < job->room)
        ((global candidate *)(records_of(list) + job->records))[slot] = found;
    else if (slot > INT_MAX)
        atomic_dec(&list->count);
}

/*
 * OpenCL 1.2 has no atomic for a rank and a position together, so the records take two passes.
 * `seen` spares most of the global atomics, where all the group's places are one template's.
 */
INLINE void offer(const search_job *job, global record *to, local uint *seen, int position,
                  float merit)
{
    const uint rank = rank_of(merit);
    if (!job->is_second && (job->has_owners || atomic_max(seen, rank) < rank))
        atomic_max(&to->rank, rank);
    else if (job->is_second && to->rank == rank)
        atomic_max(&to->position, ~position);
}

/* A work-item takes SEARCH_ROWS positions of one column. */
KERNEL search(const search_job job, SEARCH_BUFFERS)
{
    local uint seen;
    if (ITEM == 0)
        seen = 0;
    SYNC();
    global const template_info *templates = AT(const template_info, templates);
    uint own = get_group_id(0), band = take(&own, job.blocks) * GROUP + ITEM;
    region part = job.part;
    global const float *plane =
        job.has_owners ? AT(float, winners) : AT(const float, planes) + own * part.area;
    own += job.first;
    part.rows = min(part.rows, templates[own].rows - part.top);
    part.columns = min(part.columns, templates[own].columns - part.left);
    const int x = take(&band, part.pitch), top = band * SEARCH_ROWS;
    if (top >= part.rows || x >= part.columns)
        return;

    const float own_least = job.has_owners ? -INFINITY : templates[own].min_merit;
    uint hopeful = 0;
    UNROLL
    for (int i = 0; i < SEARCH_ROWS; i++) {
        const float merit = merit_of(plane[min(top + i, part.rows - 1) * part.pitch + x], job.sign);
        hopeful |= (top + i < part.rows && !isnan(merit) && !(merit < own_least)) << i;
    }
    for (int y = top; hopeful; y++, hopeful >>= 1) {
        if (!(hopeful & 1))
            continue;
        const int at = y * part.pitch + x,
                  k = job.has_owners ? AT(int, winners)[part.area + at] : own;
        const float merit = merit_of(plane[at], job.sign), least = templates[k].min_merit;
        if (merit < least || !is_local_best(&part, job.sign, plane, y, x, merit))
            continue;
        const candidate found = {templates[k].index, part.top + y, part.left + x, plane[at]};
        if (isnan(least))
            offer(&job, records_of(AT(list_head, list)) + k, &seen, at, merit);
        else if (!job.is_second)
            add_candidate(&job, AT(list_head, list), found);
    }
}

/* A work-item for each record keeps the region's best place, if that is better. */
KERNEL settle(const search_job job, SEARCH_BUFFERS)
{
    const int k = get_global_id(0);
    global record *of = records_of(AT(list_head, list)) + k;
    if (k >= job.records || of->rank == 0)
        return;
    const int position = ~of->position;
    const float merit = value_of(of->rank), old = of->best.score * job.sign;
    const candidate found = {AT(const template_info, templates)[k].index,
                             job.part.top + position / job.part.pitch,
                             job.part.left + position % job.part.pitch, merit * job.sign};
    /* Regions come in row order, so of two places in one row the earlier came first. */
    if (!of->has_best || merit > old || (merit == old && found.y < of->best.y))
        of->best = found;
    of->has_best = true;
    of->rank = of->position = 0;
}

/* Winners are a plane of the best scores, and one of their templates: among equals, the first. */
KERNEL compete(const search_job job, SEARCH_BUFFERS)
{
    const int at = get_global_id(0);
    const region part = job.part;
    if (at >= part.rows * part.pitch || at % part.pitch >= part.columns)
        return;
    global const template_info *templates = AT(const template_info, templates);
    float merit = job.is_second ? merit_of(AT(float, winners)[at], job.sign) : NAN;
    int owner = job.is_second ? AT(int, winners)[part.area + at] : job.first;
    for (int i = 0; i < job.count; i++) {
        const int k = job.first + i;
        const float other = merit_of(AT(const float, planes)[i * part.area + at], job.sign);
        if (isnan(merit) || other > merit ||
            (other == merit && templates[k].index < templates[owner].index)) {
            merit = other;
            owner = k;
        }
    }
    AT(float, winners)[at] = merit * job.sign;
    AT(int, winners)[part.area + at] = owner;
}
