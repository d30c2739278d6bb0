/*
 * Device code for CUDA and OpenCL: the state machine that orders the stages of a repair.
 *
 * Slot s repairs entries s, s + slots, ... of the list. All the work-groups of its cluster call
 * advance_cursor() and then run_stage(), and must all have finished one stage before any starts the
 * next.
 */
#ifndef CONVI_GPU_FFT_REPAIR_STAGES_H
#define CONVI_GPU_FFT_REPAIR_STAGES_H

#include "gpu/fft/repair_bands.h"

INLINE int count_listed(const repair_run *run)
{
    return (int)read_word((GLOBAL const unsigned *)run->workspace);
}

/*
 * The fewer tiles are listed, the larger their clusters. A work-group whose rank reaches the size
 * has no work.
 */
INLINE repair_cluster cluster_of(const repair_run *run, int work_group, int work_groups)
{
    const int slots = max(min(run->args->slots, count_listed(run)), 1);
    const repair_cluster cluster = {work_group % slots, slots, work_group / slots,
                                    work_groups / slots};
    return cluster;
}

INLINE repair_tile listed_tile(const repair_run *run, int entry)
{
    return tile_of(run->args, IN_WORKSPACE(int, run, list)[entry]);
}

INLINE void start_tile(const repair_run *run, int entry, convi_repair_cursor *cursor)
{
    cursor->entry = entry;
    cursor->stage = entry < count_listed(run) ? CONVI_REPAIR_CODE_ROWS : CONVI_REPAIR_DONE;
}

/* A filter's bands go from the highest down, and then each infinity is counted. */
INLINE void start_band(const repair_run *run, const repair_cluster *cluster,
                       convi_repair_cursor *cursor)
{
    const repair_tile tile = listed_tile(run, cursor->entry);
    const unsigned top = read_word(&record_of(run, &tile)->top);
    const unsigned infinities = HAS_F64 ? read_word(&record_of(run, &tile)->infinities) : 0;
    const bool continues = cursor->stage == CONVI_REPAIR_INVERSE;
    const unsigned next = continues ? read_word(IN_SLOT(unsigned, run, cluster, 0)) : 0;
    unsigned uncounted =
        continues ? infinities & ~(cursor->infinity * 2 - (cursor->infinity > 0)) : 0;
    cursor->is_first_band = next == 0 && uncounted == 0;
    cursor->top = next;
    if (cursor->is_first_band) {
        cursor->filter = continues ? cursor->filter + 1 : 0;
        cursor->top = top;
        uncounted = infinities;
    }
    cursor->infinity = cursor->top > 0 ? 0 : uncounted & (0u - uncounted); /* The lowest bit. */
    cursor->stage = CONVI_REPAIR_FORWARD;
    if (cursor->filter == run->args->group_filters || (top == 0 && infinities == 0))
        start_tile(run, cursor->entry + cluster->slots, cursor);
}

INLINE void advance_cursor(const repair_run *run, const repair_cluster *cluster,
                           convi_repair_cursor *cursor)
{
    if (cursor->stage == CONVI_REPAIR_START)
        start_tile(run, cluster->slot, cursor);
    else if (cursor->stage == CONVI_REPAIR_CODE_COLUMNS || cursor->stage == CONVI_REPAIR_INVERSE)
        start_band(run, cluster, cursor);
    else if (cursor->stage != CONVI_REPAIR_DONE)
        cursor->stage++;
}

/* In a band's middle stage, the previous top has been read, and the next is not yet written. */
INLINE void clear_next_top(const repair_run *run, const repair_cluster *cluster,
                           const convi_repair_cursor *cursor)
{
    if (cursor->stage == CONVI_REPAIR_MULTIPLY && cluster->rank == 0 && ITEM == 0)
        *IN_SLOT(unsigned, run, cluster, 0) = 0;
}

/* `memory` is local, with room for EXCHANGE points. */
INLINE void run_stage(const repair_run *run, const repair_cluster *cluster,
                      const convi_repair_cursor *cursor, LOCAL complex_real *memory)
{
    const repair_tile tile = listed_tile(run, cursor->entry);
    if (cursor->stage == CONVI_REPAIR_CODE_ROWS)
        code_rows(run, cluster, &tile, (LOCAL unsigned short *)memory);
    else if (cursor->stage == CONVI_REPAIR_CODE_COLUMNS)
        code_columns(run, cluster, &tile);
#if HAS_F64
    else if (cursor->stage == CONVI_REPAIR_FORWARD)
        forward_rows(run, cluster, &tile, cursor, memory);
    else if (cursor->stage == CONVI_REPAIR_MULTIPLY)
        multiply_columns(run, cluster, &tile, cursor, memory);
    else
        inverse_rows(run, cluster, &tile, cursor, memory);
    clear_next_top(run, cluster, cursor);
#endif
}

#endif
