/* The kernels that find candidates in planes of scores. Their work is in core/gpu. */
#include "common.cl"
#include "score.h"

#include "gpu/match/peak_search.h"

#define SEARCH_BUFFERS INPUT(templates), INPUT(planes), OUTPUT(list), OUTPUT(winners)
#define DECLARE_BUFFERS                                                                            \
    const search_buffers buffers = {AT(const template_info, templates), AT(const float, planes),   \
                                    AT(convi_peak_buffer, list), AT(float, winners)}

/*
 * OpenCL 1.2 has no atomic for a rank and a position together, so they take a pass each. Where all
 * of a work-group's peaks are one template's, `group_rank` saves most of the global atomics.
 */
INLINE void offer_best(const convi_search_args *args, local uint *group_rank,
                       global convi_best_peak *best, int position, float value)
{
    const uint rank = rank_of(value);
    if (!args->is_second_pass && (args->has_winners || atomic_max(group_rank, rank) < rank))
        atomic_max(&best->rank, rank);
    else if (args->is_second_pass && best->rank == rank)
        atomic_max(&best->position, ~position);
}

KERNEL search(const search_args args, SEARCH_BUFFERS)
{
    local uint group_rank;
    if (ITEM == 0)
        group_rank = 0;
    SYNC();
    DECLARE_BUFFERS;
    uint plane = get_group_id(0);
    const int item = divmod(&plane, args.blocks) * GROUP + ITEM;
    search_column(&args.shared, buffers, &group_rank, plane, item);
}

KERNEL update_best_peaks(const search_args args, SEARCH_BUFFERS)
{
    DECLARE_BUFFERS;
    update_best_peak(&args.shared, buffers, get_global_id(0));
}

KERNEL update_winners(const search_args args, SEARCH_BUFFERS)
{
    DECLARE_BUFFERS;
    update_winner(&args.shared, buffers, get_global_id(0));
}
