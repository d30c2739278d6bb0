/* Register blocks for plain C: runs of four columns, which compilers turn into baseline vectors. */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

/* X(rows, filters, vectors, kernel width or 0). One with a single row and filter must be there. */
#define DIRECT_BLOCKS(X) X(1, 1, 12, 0)

/* The vectors in a block of a row filter, and the samples between taps that may share a load. */
#define ROW_VECTORS 8
#define ROW_SPACINGS(X) X(1) X(3)

/* A panel of filters is at most GEMM_NR_VECTORS wide, 4 or less, and meets up to 8 pixels at once.
 */
#define GEMM_NR_VECTORS 4
#define GEMM_MR(vectors) 3
/* If not 0, panels of up to so many half vectors may take two inputs at a time. */
#define GEMM_KR2_NR_VECTORS 0

/* Depthwise 3x3 slides over 1, 2 or 4 rows, and may prefetch so many bytes past each load. */
#define SLIDING_ROWS 1
#define SLIDING_COLUMNS 32
#define SLIDING_PREFETCH_BYTES 0

/* X(taps, stride, pixels, permutes). Both kinds must be there with a single tap. */
#define DEPTHWISE_TILES(X) X(3, 1, 8, 0) X(1, 1, 8, 0) X(1, 1, 8, 1)

#endif
