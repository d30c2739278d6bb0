/* The entry point of gpu/rank. A program is built for one KIND of kernel, SIZE and BYTES. */
#include "rank_types.cl"

#include "gpu/rank/rank_keys.h"

#include "gpu/rank/rank_general.h"
#include "gpu/rank/rank_tiles.h"

#include "gpu/rank/rank_sorted.h"

KERNEL rank_filter(const convi_rank_args args, OPERANDS, local uint4 *tile)
{
    global const sample *in = AT(const sample, in), *residual = AT(const sample, residual);
    if (KIND == CONVI_RANK_GENERAL) {
        FOR_EACH_INDEX (index, args.outputs)
            rank_output(&args, in, AT(sample, out), residual, AT(const uchar, weights), index);
    } else if (KIND == CONVI_RANK_SORTED) {
        sorted_tile(&args, in, AT(sample, out), AT(const int, weights), get_group_id(0),
                    (local entry *)tile);
    } else {
        filter_tile(&args, in, AT(sample, out), residual, AT(const int, weights), get_group_id(0),
                    (local word *)tile, KIND == CONVI_RANK_DILATE);
    }
}
