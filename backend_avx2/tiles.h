/* Register tiles for 16 registers of 8 lanes. */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

/*
 * X(rows, filters, vectors, kernel width or 0): 12 accumulators, and 4 registers for samples and
 * weights. On Zen 3, 3 rows of 4 vectors beat 4 of 3 and 2 of 6 from 3x3 to 31x31, by up to a
 * fifth, and a constant width gains a tenth.
 */
/* clang-format off */
#define DIRECT_BLOCKS(X) \
    X(3, 1, 4, 0) X(3, 1, 4, 1) X(3, 1, 4, 3) X(3, 1, 4, 5) X(3, 1, 4, 7) \
    X(1, 3, 4, 0) X(1, 3, 4, 3) X(1, 3, 4, 5) X(1, 3, 4, 6) X(1, 3, 4, 7) \
    X(1, 4, 3, 0) X(1, 4, 3, 3) \
    X(2, 2, 3, 0) \
    X(1, 1, 8, 0)
/* clang-format on */

/* 10 accumulators, the 4 weights of a tap group and a load. */
#define ROW_VECTORS 10
#define ROW_SPACINGS(X) X(8) X(24) X(4) X(12)

/* The same for doubles. */
#define DIRECT_BLOCKS_F64(X) X(3, 1, 4, 0) X(3, 1, 4, 1) X(3, 1, 4, 3) X(1, 3, 4, 0) X(1, 1, 8, 0)
#define ROW_SPACINGS_F64(X) X(4) X(12) X(2)

/* 12 accumulators, 2 vectors of weights and a broadcast input. */
#define GEMM_NR_VECTORS 2
#define GEMM_MR(vectors) ((vectors) == 1 ? 8 : 6)
#define GEMM_KR2_NR_VECTORS 0

/* On Zen 4, a stride of 2 gains a fifth from few columns and from prefetching the next line. */
/* X(side, is separable, rows), as for AVX-512. */
#define STENCILS(X) X(3, 1, 8) X(3, 0, 4) X(5, 1, 8)
#define SYMMETRIC_OUTPUTS 4

#define SLIDING_ROWS 2
#define SLIDING_COLUMNS 14
#define SLIDING_PREFETCH_BYTES 64

/*
 * X(taps, stride, pixels, permutes). Accumulators, a row of weights and one input fit in registers.
 */
/* clang-format off */
#define DEPTHWISE_TILES(X) \
    X(3, 1, 12, 0) X(3, 2, 12, 0) X(5, 1, 10, 0) X(5, 2, 10, 0) X(7, 1, 8, 0) X(1, 1, 12, 0) \
    X(3, 1, 10, 1) X(3, 2, 10, 1) X(1, 1, 10, 1)
/* clang-format on */

#endif
