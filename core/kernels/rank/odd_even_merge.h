/*
 * Batcher's odd-even merge of two adjacent sorted runs of any lengths. It is the network for two
 * runs of `half`, a power of two, without the comparators that touch the padding: -infinity before
 * the first run and +infinity after the second, which never moves.
 */
#ifndef CONVI_KERNELS_ODD_EVEN_MERGE_H
#define CONVI_KERNELS_ODD_EVEN_MERGE_H

#include "kernels/unroll.h"

#include <stdbool.h>

/* The base-2 logarithm of `half`, for runs that are not empty. */
INLINE int convi_merge_top_layer(int first, int second)
{
    return 31 - __builtin_clz(2u * (unsigned)(first > second ? first : second) - 1);
}

/* Whether element `i` meets element i + 2^layer. The layers go from `top` down to 0. */
INLINE bool convi_merge_compares(int first, int second, int top, int layer, int i)
{
    const int is_upper = (i + (1 << top) - first) >> layer & 1;
    return i + (1 << layer) < first + second && is_upper == (layer != top);
}

#endif
