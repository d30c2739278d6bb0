/*
 * Device code for CUDA and OpenCL: the order of a repair's steps.
 *
 * Slot s repairs entries s, s + slots, ... of the list. All the work-groups of its team call
 * advance_cursor() and then run_step(), and must all have finished one step before any starts the
 * next.
 */
#ifndef CONVI_GPU_FFT_REPAIR_STEPS_H
#define CONVI_GPU_FFT_REPAIR_STEPS_H

#include "gpu/fft/repair_bands.h"

INLINE int count_listed(const repair_run *run)
{
    return (int)read_word((GLOBAL const unsigned *)run->workspace);
}

/* The fewer tiles are listed, the larger their teams. A work-group may be left without a part. */
INLINE repair_team team_of(const repair_run *run, int work_group, int work_groups)
{
    const int slots = max(min(run->job->slots, count_listed(run)), 1);
    const repair_team team = {work_group % slots, slots, work_group / slots, work_groups / slots};
    return team;
}

INLINE repair_tile listed_tile(const repair_run *run, int entry)
{
    return tile_of(run->job, IN_WORKSPACE(int, run, list)[entry]);
}

INLINE void start_tile(const repair_run *run, int entry, convi_repair_cursor *cursor)
{
    cursor->entry = entry;
    cursor->step = entry < count_listed(run) ? CONVI_REPAIR_CODE_ROWS : CONVI_REPAIR_DONE;
}

/* A filter's bands go from the highest down, and then each infinity is counted. */
INLINE void start_band(const repair_run *run, const repair_team *team, convi_repair_cursor *cursor)
{
    const repair_tile tile = listed_tile(run, cursor->entry);
    const unsigned top = read_word(&record_of(run, &tile)->top);
    const unsigned infinities = HAS_F64 ? read_word(&record_of(run, &tile)->infinities) : 0;
    const bool goes_on = cursor->step == CONVI_REPAIR_BACK;
    const unsigned next = goes_on ? read_word(IN_SLOT(unsigned, run, team, 0)) : 0;
    unsigned uncounted =
        goes_on ? infinities & ~(cursor->infinity * 2 - (cursor->infinity > 0)) : 0;
    cursor->is_first_band = next == 0 && uncounted == 0;
    cursor->top = next;
    if (cursor->is_first_band) {
        cursor->filter = goes_on ? cursor->filter + 1 : 0;
        cursor->top = top;
        uncounted = infinities;
    }
    cursor->infinity = cursor->top > 0 ? 0 : uncounted & (0u - uncounted); /* The lowest bit. */
    cursor->step = CONVI_REPAIR_FORWARD;
    if (cursor->filter == run->job->group_filters || (top == 0 && infinities == 0))
        start_tile(run, cursor->entry + team->slots, cursor);
}

INLINE void advance_cursor(const repair_run *run, const repair_team *team,
                           convi_repair_cursor *cursor)
{
    if (cursor->step == CONVI_REPAIR_START)
        start_tile(run, team->slot, cursor);
    else if (cursor->step == CONVI_REPAIR_CODE_COLUMNS || cursor->step == CONVI_REPAIR_BACK)
        start_band(run, team, cursor);
    else if (cursor->step != CONVI_REPAIR_DONE)
        cursor->step++;
}

/* `memory` is local, with room for EXCHANGE points. */
INLINE void run_step(const repair_run *run, const repair_team *team,
                     const convi_repair_cursor *cursor, LOCAL complex_real *memory)
{
    const repair_tile tile = listed_tile(run, cursor->entry);
    if (cursor->step == CONVI_REPAIR_CODE_ROWS)
        code_rows(run, team, &tile, (LOCAL unsigned short *)memory);
    else if (cursor->step == CONVI_REPAIR_CODE_COLUMNS)
        code_columns(run, team, &tile);
#if HAS_F64
    else if (cursor->step == CONVI_REPAIR_FORWARD)
        forward_rows(run, team, &tile, cursor, memory);
    else if (cursor->step == CONVI_REPAIR_MULTIPLY)
        multiply_columns(run, team, &tile, cursor, memory);
    else
        back_rows(run, team, &tile, cursor, memory);
    /* The last band's answer has been read by now, and this band's is not yet being written. */
    if (cursor->step == CONVI_REPAIR_MULTIPLY && team->part == 0 && ITEM == 0)
        *IN_SLOT(unsigned, run, team, 0) = 0;
#endif
}

#endif
