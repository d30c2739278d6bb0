/* What the row_blocks algorithm needs of the batched algorithm, on which it is built. */
#ifndef CONVI_CPU_FILTER_BATCHED_H
#define CONVI_CPU_FILTER_BATCHED_H

#include "cpu/pool/pool.h"

enum { CONVI_MAX_BATCHED_SAMPLES = 4096 }; /* Of one image. */

/* Returns NULL if `batched` takes the problem's weights and layouts, or else the reason why not. */
const char *convi_why_not_batched(const convi_problem *problem);

/* The layout of one image of interleaved channels, without gaps. */
static inline convi_layout convi_packed_pixels(conv_type type, ptrdiff_t channels, ptrdiff_t h,
                                               ptrdiff_t w)
{
    convi_layout layout = {type, CONV_HOST, 1, channels, h, w, .c_stride = channels > 1};
    layout.h_stride = h > 1 ? w * channels : 0;
    layout.w_stride = w > 1 ? channels : 0;
    return layout;
}

#endif
