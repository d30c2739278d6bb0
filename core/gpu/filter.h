/* Host-side planning that the CUDA and OpenCL filter and layer algorithms share. */
#ifndef CONVI_GPU_FILTER_H
#define CONVI_GPU_FILTER_H

#include "backend/problem.h"

/* The longest sum that a tiled kernel takes. In plain f32, this many random terms err by 5e-6. */
enum { CONVI_GPU_MAX_TERMS = 1 << 17 };

/*
 * One filter for all channels of interleaved pixels equals a dilated filter on one channel with
 * longer rows. Rewrites the problem that way if it can, and returns the number of channels merged.
 */
ptrdiff_t convi_merge_channels(convi_problem *problem);

/* The `general` kernels take the biases, and then the filters, or else the column and the row. */
ptrdiff_t convi_general_weight_count(const convi_problem *problem);
void convi_pack_general_weights(const convi_problem *problem, void *packed);

/*
 * How many of a group's filters one block of a `direct` kernel computes. They share its loads, but
 * a block with too few filters wastes work. On an H100, eight 9x9 filters ran in 479 us by twos,
 * 506 singly and 560 by fours; five ran fastest singly.
 */
static inline int convi_filters_per_block(ptrdiff_t filters)
{
    return filters % 2 == 0 ? 2 : filters % 3 == 0 ? 3 : filters < 8 ? 1 : 2;
}

/* Whether groups of `channels` channels can be accessed as float4, given an aligned address. */
static inline bool convi_is_float4_aligned(const convi_layout *layout, ptrdiff_t channels)
{
    return layout->type == CONV_F32 && layout->c_stride == 1 &&
           (channels | layout->n_stride | layout->h_stride | layout->w_stride) % 4 == 0;
}

#endif
