/* The arguments of the rank filters' kernels. This file is C, CUDA and OpenCL C. */
#ifndef CONVI_GPU_RANK_ARGS_H
#define CONVI_GPU_RANK_ARGS_H

#include "gpu/divisor.h"
#include "gpu/index.h"

typedef enum convi_rank_kernel {
    CONVI_RANK_GENERAL,
    CONVI_RANK_DILATE,  /* A minimum or a maximum. */
    CONVI_RANK_NETWORK, /* The median of a few taps. */
    CONVI_RANK_SQUARE,  /* A small square. A device may lack this one. */
    CONVI_RANK_SORTED   /* The median of many taps. */
} convi_rank_kernel;

enum {
    CONVI_RANK_ROWS = 8,      /* A work-item's outputs in each lane of a tile. */
    CONVI_RANK_QUAD = 4,      /* The adjacent samples that a work-item loads. */
    CONVI_RANK_SORT_BITS = 4, /* A work-item sorts 2^4 entries in registers. */
    CONVI_RANK_SPILLED = 2,   /* The SIZE of a sorted kernel whose tiles are in the workspace. */
    CONVI_RANK_MASK_WORDS = 16,
    CONVI_RANK_MASK_STRIDE = 20 /* Vector loads from adjacent masks have no bank conflicts. */
};

/* Strides in elements, or the coordinates of one. */
typedef struct convi_rank_point {
    convi_index n, c, z, y, x;
} convi_rank_point;

typedef struct convi_rank_axis {
    convi_index inputs, outputs, taps, stride, dilation, pad;
    convi_divisor tiles, tile_outputs, tile_inputs;
} convi_rank_axis;

typedef struct convi_rank_args {
    convi_rank_point in, out, residual;
    convi_rank_axis z, y, x;
    convi_index channels, outputs, count;
    convi_index border_bits, missing_bits, marker_bits, substitute_bits; /* Of samples. */
    convi_index flip; /* The bits to invert so that the wanted extreme has the largest key. */
    int border, is_median, is_signed, sign, skips_missing;
    int marks_input, marks_residual; /* Whether a missing sample there makes its output missing. */
    int nan_is_missing;              /* Its key is then 0, and otherwise the largest. */
    int out_type, out_bytes;         /* The type is negative if it is the input's. */

    /* For the tiled kernels. */
    convi_divisor planes; /* The channels that have tiles of their own. */
    convi_divisor pixel;  /* The channels that are merged into x. */
    convi_divisor quads, bands;
    int row_teams; /* The teams of `quads` work-items that load rows side by side. */
    int shift;     /* The columns that a tile has on its left only to be aligned. */
    int has_quads; /* Whether quads are aligned vectors, if the input's first sample is. */
    int sort_bits, boxes, tiles, slot_bytes; /* `boxes` is 0 if there is no footprint. */
} convi_rank_args;

#endif
