/*
 * Layers whose filters read one channel each ("depthwise") or a few ("grouped"). A vector holds the
 * filters of several groups. A plain vector finds each filter's channel in the filter's own lane.
 * For the others, the input is permuted as it is loaded, once for each channel of a group.
 */
#ifndef CONVI_LAYER_DEPTHWISE_H
#define CONVI_LAYER_DEPTHWISE_H

#include "cpu/layer/layer.h"

enum {
    CONVI_MAX_TAP_ROWS = 256,
    CONVI_BAND_ROWS = 4, /* On Zen 5 this saves 7x7 a sixth of its time; more rows save no more. */
    CONVI_MAX_NARROW_COLUMNS = 64
};

typedef struct convi_depthwise_layer {
    convi_layer layer;
    ptrdiff_t channels, filters; /* Of a group. */
    /* A set of filters starts a new vector: as many whole groups as fit one, or else one group. */
    ptrdiff_t set_filters, set_vectors;
    ptrdiff_t vector_count, weights_stride;
    ptrdiff_t plain_vectors; /* The first ones, which need no permutation. */
    const convi_depthwise_kernel *plain, *permuting;
    const convi_filter_vector *vectors;
    const float *weights; /* For each vector its bias, and [kh][pieces][channels][taps][lanes]. */
    const int32_t *lanes;
    int band; /* The rows of outputs in a pass. */
    bool short_runs;
    bool narrow; /* The channels do not fill a vector, so outputs go through the stack. */
} convi_depthwise_layer;

/*
 * With a stride of 1, outputs that lie a dilation apart share their inputs. So a row splits into
 * `dilation` phases, each of which is an undilated filter (polyphase decomposition).
 */
static inline ptrdiff_t convi_phases_of(const convi_depthwise_kernel *k, ptrdiff_t dilation)
{
    return k->taps > 1 ? dilation : 1;
}

void convi_depthwise_compute(const convi_layer *layer, const convi_layer_block *block);

/* The `compute` for 3x3 filters of one channel each, without a residual. */
void convi_depthwise_slide(const convi_layer *layer, const convi_layer_block *block);

#endif
