/* Register tiles for vectors of 4 lanes. backend_scalar/tiles.h explains the macros. */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

#ifdef __aarch64__ /* 32 registers. */

/* clang-format off */
#define DIRECT_BLOCKS(X) \
    X(4, 1, 6, 0) X(4, 1, 6, 1) X(4, 1, 6, 3) X(4, 1, 6, 5) \
    X(3, 2, 4, 0) \
    X(2, 3, 4, 0) \
    X(1, 4, 6, 0) \
    X(1, 1, 8, 0)
/* clang-format on */

#define ROW_VECTORS 16
#define ROW_SPACINGS(X) X(4) X(12) X(2) X(6)

/* The same for doubles. */
#define DIRECT_BLOCKS_F64(X) X(4, 1, 6, 0) X(4, 1, 6, 1) X(4, 1, 6, 3) X(2, 3, 4, 0) X(1, 1, 8, 0)
#define ROW_SPACINGS_F64(X) X(2) X(6) X(1)

/* 6 x 16 has as many accumulators as 8 x 12, but 16 divides most numbers of filters. */
#define GEMM_NR_VECTORS 4
#define GEMM_MR(vectors) ((vectors) <= 2 ? 8 : 6)
#define GEMM_KR2_NR_VECTORS 0

#define SLIDING_ROWS 4
#define SLIDING_COLUMNS 32
#define SLIDING_PREFETCH_BYTES 0

/*
 * X(taps, stride, pixels, permutes). Accumulators, a row of weights and one input fit in registers.
 */
/* clang-format off */
#define DEPTHWISE_TILES(X) \
    X(3, 1, 14, 0) X(3, 2, 14, 0) X(5, 1, 14, 0) X(5, 2, 14, 0) X(7, 1, 14, 0) X(1, 1, 14, 0) \
    X(3, 1, 14, 1) X(3, 2, 14, 1) X(1, 1, 14, 1)
/* clang-format on */

#else /* 16 registers. */

/* clang-format off */
#define DIRECT_BLOCKS(X) \
    X(3, 1, 4, 0) X(3, 1, 4, 1) X(3, 1, 4, 3) \
    X(1, 2, 4, 0) \
    X(1, 3, 4, 0) \
    X(1, 4, 3, 0) \
    X(1, 1, 6, 0)
/* clang-format on */

#define ROW_VECTORS 8
#define ROW_SPACINGS(X) X(4) X(12) X(2) X(6)

/* The same for doubles. */
#define DIRECT_BLOCKS_F64(X) X(1, 1, 12, 0)
#define ROW_SPACINGS_F64(X) X(1)

/* 8 accumulators, 2 vectors of weights and 4 inputs. */
#define GEMM_NR_VECTORS 2
#define GEMM_MR(vectors) 4
#define GEMM_KR2_NR_VECTORS 0

#define SLIDING_ROWS 1
#define SLIDING_COLUMNS 32
#define SLIDING_PREFETCH_BYTES 0

/*
 * X(taps, stride, pixels, permutes). Accumulators, a row of weights and one input fit in registers.
 */
/* clang-format off */
#define DEPTHWISE_TILES(X) \
    X(3, 1, 8, 0) X(3, 2, 8, 0) X(5, 1, 8, 0) X(1, 1, 8, 0) X(3, 1, 7, 1) X(1, 1, 8, 1)
/* clang-format on */

#endif

#endif
