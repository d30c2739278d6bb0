/* Register blocks for 16 registers of 8 lanes. */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

/* X(rows, filters, vectors, kernel width or 0). 12 sums, 3 loads and a weight fill the file. */
#define DIRECT_BLOCKS(X)                                                                           \
    X(4, 1, 3, 1)                                                                                  \
    X(4, 1, 3, 3)                                                                                  \
    X(4, 1, 3, 5)                                                                                  \
    X(4, 1, 3, 0)                                                                                  \
    X(2, 2, 3, 0)                                                                                  \
    X(2, 3, 2, 0)                                                                                  \
    X(1, 4, 3, 0)                                                                                  \
    X(1, 1, 8, 0)

/* 10 sums, the 4 weights of a chain and a load. */
#define ROW_VECTORS 10

#endif
