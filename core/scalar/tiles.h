/* Register blocks for plain C: runs of four columns, which compilers turn into baseline vectors. */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

/* X(rows, filters, vectors, kernel width or 0). One with a single row and filter must be there. */
#define DIRECT_BLOCKS(X) X(1, 1, 12, 0)

#define ROW_VECTORS 8

#endif
