/* Register tiles for plain C, in multiples of four columns, which compilers auto-vectorise. */
#ifndef CONVI_TILES_H
#define CONVI_TILES_H

/* X(rows, filters, vectors, kernel width or 0). One with a single row and filter must be there. */
#define DIRECT_BLOCKS(X) X(1, 1, 12, 0)

/* The vectors in a block of a row filter, and the samples between taps that may share a load. */
#define ROW_VECTORS 8
#define ROW_SPACINGS(X) X(1) X(3)

/* The same for doubles. */
#define DIRECT_BLOCKS_F64(X) X(1, 1, 12, 0)
#define ROW_SPACINGS_F64(X) X(1)

/* The GEMM's NR in vectors, at most 4, and its MR for a panel of that many vectors, at most 8. */
#define GEMM_NR_VECTORS 4
#define GEMM_MR(vectors) 3
/* If not 0, there is also a GEMM with KR = 2, whose tile is up to this many vectors wide. */
#define GEMM_KR2_NR_VECTORS 0

/* The sliding depthwise kernel's rows (1, 2 or 4), columns, and prefetch distance (0 for none). */
#define SLIDING_ROWS 1
#define SLIDING_COLUMNS 32
#define SLIDING_PREFETCH_BYTES 0

/* X(taps, stride, pixels, permutes). A single tap must be listed both with and without permutes. */
#define DEPTHWISE_TILES(X) X(3, 1, 8, 0) X(1, 1, 8, 0) X(1, 1, 8, 1)

#endif
