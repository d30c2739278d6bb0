/* Register tiles for 32 registers of 16 lanes. */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

/*
 * X(rows, filters, vectors, kernel width or 0): 24 accumulators, as is fastest on Zen 4. With that
 * many to a tap, a constant width matters only for the narrowest kernels.
 */
/* clang-format off */
#define DIRECT_BLOCKS(X) \
    X(4, 1, 6, 0) X(4, 1, 6, 1) X(4, 1, 6, 3) X(4, 1, 6, 5) \
    X(4, 1, 2, 0) \
    X(3, 2, 4, 0) \
    X(2, 3, 4, 0) \
    X(1, 4, 6, 0) \
    X(1, 8, 3, 0) \
    X(1, 1, 8, 0)
/* clang-format on */

/* Every unaligned load spans two cache lines, so even neighbouring taps share one. */
#define ROW_VECTORS 12
#define ROW_SPACINGS(X) X(16) X(48) X(1) X(3) X(4)

/* The same for doubles. */
#define DIRECT_BLOCKS_F64(X)                                                                       \
    X(4, 1, 6, 0) X(4, 1, 6, 1) X(4, 1, 6, 3) X(4, 1, 2, 0) X(1, 4, 6, 0) X(1, 1, 8, 0)
#define ROW_SPACINGS_F64(X) X(8) X(1) X(3)
/* X(side, is separable, rows). A separable one comes before a dense one of its side. */
#define STENCILS(X) X(3, 1, 8) X(3, 0, 8) X(5, 1, 8) X(5, 0, 4) X(7, 1, 8)
#define SYMMETRIC_OUTPUTS 8

/* On Zen 4, MR x NR = 6 x 64 beats 7 x 32 by a tenth in 3x3 layers. */
#define GEMM_NR_VECTORS 4
#define GEMM_MR(vectors) ((vectors) <= 2 ? 8 : 6)
/* With KR = 2, 8 and 24 filters fill their vectors, and 16 need half the loads. */
#define GEMM_KR2_NR_VECTORS 3

#define SLIDING_ROWS 4
#define SLIDING_COLUMNS 32
#define SLIDING_PREFETCH_BYTES 0

/*
 * X(taps, stride, pixels, permutes). Accumulators, a row of weights and one input fit in registers.
 */
/* clang-format off */
#define DEPTHWISE_TILES(X) \
    X(3, 1, 14, 0) X(3, 2, 14, 0) X(5, 1, 14, 0) X(5, 2, 14, 0) X(7, 1, 14, 0) X(7, 2, 10, 0) \
    X(1, 1, 14, 0) X(3, 1, 14, 1) X(3, 2, 14, 1) X(1, 1, 14, 1)
/* clang-format on */

#endif
