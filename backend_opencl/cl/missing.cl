/* The entry points of gpu/missing_kernels.h. */
#include "missing_types.cl"

#include "gpu/missing_kernels.h"

#define FILTER_TABLE AT(const convi_missing_filter, weights)

KERNEL split_missing(const convi_missing_args args, OPERANDS)
{
    FOR_EACH_INDEX (index, args.items)
        split_item(&args, AT(const uchar, in), AT(real, out), index);
}

KERNEL merge_missing(const convi_missing_args args, OPERANDS)
{
    FOR_EACH_INDEX (index, args.items)
        merge_item(&args, AT(const real, in), AT(const real, residual), FILTER_TABLE,
                   AT(uchar, out), index);
}

#ifndef REAL_IS_DOUBLE

KERNEL filter_missing(const convi_missing_args args, OPERANDS, local pixel *tile)
{
    run_tile(&args, AT(const uchar, in), FILTER_TABLE, AT(uchar, out), get_group_id(0), false,
             tile);
}

KERNEL pool_missing(const convi_missing_args args, OPERANDS, local pixel *tile)
{
    run_tile(&args, AT(const uchar, in), FILTER_TABLE, AT(uchar, out), get_group_id(0), true, tile);
}

#endif
