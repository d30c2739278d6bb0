/* Register blocks for registers of 4 lanes: X(rows, filters, vectors, kernel width or 0). */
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

/* As many sums as 8 pixels of 3 vectors, but 16 filters divide most layers. */
#define GEMM_NR_VECTORS 4
#define GEMM_MR(vectors) ((vectors) <= 2 ? 8 : 6)
#define GEMM_KR2_NR_VECTORS 0

#define SLIDING_ROWS 4
#define SLIDING_COLUMNS 32
#define SLIDING_PREFETCH_BYTES 0

/* X(taps, stride, pixels, permutes). The sums, a row of taps and a pixel are in registers. */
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

/* 8 sums, 2 vectors of weights and 4 inputs. */
#define GEMM_NR_VECTORS 2
#define GEMM_MR(vectors) 4
#define GEMM_KR2_NR_VECTORS 0

#define SLIDING_ROWS 1
#define SLIDING_COLUMNS 32
#define SLIDING_PREFETCH_BYTES 0

/* X(taps, stride, pixels, permutes). The sums, a row of taps and a pixel are in registers. */
/* clang-format off */
#define DEPTHWISE_TILES(X) \
    X(3, 1, 8, 0) X(3, 2, 8, 0) X(5, 1, 8, 0) X(1, 1, 8, 0) X(3, 1, 7, 1) X(1, 1, 8, 1)
/* clang-format on */

#endif

#endif
