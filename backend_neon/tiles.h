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

#endif

#endif
