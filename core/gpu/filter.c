/* Rewrites problems and packs weights for the GPU filters. */
#include "gpu/filter.h"

#include <string.h>

static void merge_layout(convi_layout *layout)
{
    layout->w *= layout->c;
    layout->w_stride = 1;
    layout->c = 1;
    layout->c_stride = 0;
}

ptrdiff_t convi_merge_channels(convi_problem *p)
{
    const ptrdiff_t channels = p->in.c;
    if (p->x.stride != 1 || !convi_channels_alike(p) || !convi_is_interleaved(&p->in) ||
        !convi_is_interleaved(&p->out) ||
        (p->epilogue.has_residual && !convi_is_interleaved(&p->epilogue.residual)))
        return 1;
    merge_layout(&p->in);
    merge_layout(&p->out);
    if (p->epilogue.has_residual)
        merge_layout(&p->epilogue.residual);
    p->groups = 1;
    p->x.dilation *= p->x.taps > 1 ? channels : 1;
    p->x.pad *= channels;
    p->pooling.pad_right *= channels;
    return channels;
}

ptrdiff_t convi_general_weight_count(const convi_problem *p)
{
    if (!p->weights)
        return p->out.c + p->y.taps + p->x.taps;
    return p->out.c + (p->out.c - 1) * p->filter_stride + (ptrdiff_t)convi_filter_taps(p);
}

void convi_pack_general_weights(const convi_problem *p, void *packed)
{
    const ptrdiff_t bytes = convi_real_bytes(p);
    char *weights = (char *)packed + p->out.c * bytes;
    memcpy(packed, p->epilogue.any_bias, p->out.c * bytes);
    if (p->weights) {
        memcpy(weights, p->any_weights, (convi_general_weight_count(p) - p->out.c) * bytes);
    } else {
        memcpy(weights, p->any_column, p->y.taps * bytes);
        memcpy(weights + p->y.taps * bytes, p->any_row, p->x.taps * bytes);
    }
}
