/* Register blocks for registers of 4 lanes: X(rows, filters, vectors, kernel width or 0). */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

#ifdef __aarch64__ /* 32 registers. */

#define DIRECT_BLOCKS(X)                                                                           \
    X(4, 1, 6, 1)                                                                                  \
    X(4, 1, 6, 3)                                                                                  \
    X(4, 1, 6, 0)                                                                                  \
    X(3, 2, 4, 0)                                                                                  \
    X(2, 3, 4, 0)                                                                                  \
    X(1, 4, 6, 0)                                                                                  \
    X(1, 1, 8, 0)

#define ROW_VECTORS 16

#else /* 16 registers. */

#define DIRECT_BLOCKS(X)                                                                           \
    X(4, 1, 2, 1)                                                                                  \
    X(4, 1, 2, 3)                                                                                  \
    X(4, 1, 2, 0)                                                                                  \
    X(2, 2, 2, 0)                                                                                  \
    X(2, 3, 2, 0)                                                                                  \
    X(1, 4, 2, 0)                                                                                  \
    X(1, 1, 6, 0)

#define ROW_VECTORS 8

#endif

#endif
