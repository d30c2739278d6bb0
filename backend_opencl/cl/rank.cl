/* The entry point of gpu/rank. A program is built for one KIND of kernel, SIZE and BYTES. */
#include "rank_types.cl"

#include "gpu/rank/rank_keys.h"

#include "gpu/rank/rank_general.h"
#include "gpu/rank/rank_tiles.h"

#include "gpu/rank/rank_sorted.h"

KERNEL rank_filter(const convi_rank_args args, OPERANDS, OUTPUT(workspace), local uint4 *tile)
{
    global const sample *in = AT(const sample, in), *residual = AT(const sample, residual);
    if (KIND == CONVI_RANK_GENERAL) {
        FOR_EACH_INDEX (index, args.outputs)
            rank_output(&args, in, AT(sample, out), residual, AT(const uchar, weights), index);
    } else if (KIND == CONVI_RANK_SORTED) {
        local uint *masks =
            (local uint *)tile + (SIZE == CONVI_RANK_SPILLED ? 0 : args.slot_bytes / 4);
        for (int index = get_group_id(0); index < args.tiles; index += get_num_groups(0))
            sorted_tile(&args, in, AT(sample, out), AT(const int, weights), index,
                        (SLOT entry *)OWN_SLOT, masks);
    } else {
        filter_tile(&args, in, AT(sample, out), residual, AT(const int, weights), get_group_id(0),
                    (local word *)tile, KIND == CONVI_RANK_DILATE);
    }
}
