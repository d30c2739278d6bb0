/*
 * 3x3 layers by Winograd's F(m x m, 3 x 3), for m = 4 and 2. A batch of tiles is transformed,
 * multiplied by one GEMM for each point, and transformed back, one panel of filters at a time and
 * all in the cache. With dilation, a tile's pixels lie that far apart, and tiles are interleaved.
 *
 * The rounding error of a tile is proportional to its largest sample. Outputs whose own window is
 * too small in magnitude for that error are summed directly instead.
 */
#ifndef CONVI_LAYER_WINOGRAD_H
#define CONVI_LAYER_WINOGRAD_H

#include "cpu/layer/layer.h"

enum {
    CONVI_WINOGRAD_TAPS = 3 * 3,
    /* The largest batch. Small images use it, as each batch costs a pass over the weights. */
    CONVI_WINOGRAD_MAX_TILES = 54,
    CONVI_WINOGRAD_MAX_NR = 64
};

/*
 * An output is accurate if M * M >= sum(sensitivity * magnitude * magnitude) over its tile's
 * pixels, where M is the largest magnitude in its window, and if none exceeds `max_sample`.
 */
typedef struct convi_winograd_bound {
    /* [pixel][output] */
    float sensitivity[CONVI_WINOGRAD_MAX_SIDE * CONVI_WINOGRAD_MAX_SIDE]
                     [CONVI_WINOGRAD_MAX_M * CONVI_WINOGRAD_MAX_M];
    /* For each quadrant of 2x2 outputs, the largest sum of an output's sensitivities. */
    float quadrant_sensitivity[CONVI_WINOGRAD_MAX_QUADRANTS];
    float max_sample;
} convi_winograd_bound;

typedef struct convi_winograd_layer {
    convi_layer layer;
    const convi_gemm_kernel *gemm;
    const convi_winograd_kernels *transforms;
    int m, points;
    ptrdiff_t batch;
    ptrdiff_t input_stride, product_stride; /* Floats between points. */
    convi_operand_strides tile; /* Between tiles, in the transformed inputs and in the products. */
    /* For each panel, [points][channels][NR]; and for direct sums, [taps][channels][NR]. */
    const float *weights, *direct_weights;
    const float *bias, *zeros;
    const convi_winograd_bound *bound;
} convi_winograd_layer;

/* How each output of a tile is computed. Output (y, x) has bit y * m + x in one of the masks. */
typedef struct convi_winograd_masks {
    unsigned transformed, direct;
    unsigned zero; /* The window holds only zeros, so the sum is 0. */
} convi_winograd_masks;

void convi_winograd_compute(const convi_layer *layer, const convi_layer_block *block);

/*
 * Whether some filter has positive weights and no negative one. Its small outputs must be accurate
 * relative to themselves, which only a direct sum achieves.
 */
bool convi_has_nonnegative_filter(const convi_problem *problem);

/* Needs the layer's packed weights, and the problem's own. */
convi_winograd_bound convi_winograd_bound_of(const convi_winograd_layer *w);

/* Divides the outputs in the mask `wanted` among the methods. `pixels` is [m + 2][m + 2]. */
convi_winograd_masks convi_winograd_classify(const convi_winograd_layer *w,
                                             const float *const *pixels,
                                             const convi_tile_magnitudes *magnitudes,
                                             unsigned wanted);

#endif
