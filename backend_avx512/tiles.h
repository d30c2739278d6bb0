/* Register blocks for 32 registers of 16 lanes. */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

/*
 * X(rows, filters, vectors, kernel width or 0): 24 sums, as is fastest on Zen 4. With that many
 * to a tap, a constant width matters only for the narrowest kernels.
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

#define ROW_VECTORS 12

#endif
