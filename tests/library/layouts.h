/* Memory layouts of an image, for tests to combine and to draw at random. */
#ifndef CONV_TESTS_LAYOUTS_H
#define CONV_TESTS_LAYOUTS_H

#include "guarded.h"

/* Flags to combine. */
enum {
    LAYOUT_PLANAR = 0,
    LAYOUT_INTERLEAVED = 1 << 0,
    LAYOUT_PERMUTED = 1 << 1,  /* The axes in any order. */
    LAYOUT_ALIGNED = 1 << 2,   /* Each row starts a cache line. */
    LAYOUT_PADDED = 1 << 3,    /* Gaps between rows and between planes, as in a region. */
    LAYOUT_SPARSE = 1 << 4,    /* Gaps along any axis, as in RGB out of RGBA. */
    LAYOUT_REVERSED = 1 << 5,  /* Some strides are negative. */
    LAYOUT_BROADCAST = 1 << 6, /* Some strides are zero. */
    LAYOUT_LOW_RANK = 1 << 7,  /* Leading axes of size 1 are left out. */
    LAYOUT_AT_START = 1 << 8   /* Against the guard page before, not the one after. */
};

/* Allocates a poisoned image of N, C, H, W `size`. `random` decides what the flags leave open. */
guarded layout_create(rng *random, conv_type type, const int64_t size[4], unsigned flags);

/* Random flags for any layout but a broadcast. */
unsigned layout_any(rng *random);

/* Random flags for the padding and the alignment that images usually have. */
unsigned layout_usual(rng *random);

/* Drops a view's leading axes, down to `rank`. */
conv_tensor layout_with_rank(conv_tensor view, int64_t rank);

#endif
