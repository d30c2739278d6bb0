/*
 * The arguments of the kernels that keep a GPU's FFT within the error bounds. This file is C, CUDA
 * and OpenCL C.
 *
 * The main pass convolves all tiles in f32, and records the largest magnitude in each pair of
 * tiles. The check (gpu/fft/repair_check.h) then lists the areas where that pass may have missed a
 * bound. The repair (gpu/fft/repair_stages.h) computes those again in f64, in bands of magnitude,
 * so that an outlier cannot harm windows that do not hold it. The check and the repair have tiles
 * of their own. The host never waits for either.
 *
 * A problem in f64 has no main pass. The repair, compiled for doubles (base/real.h), computes all
 * its tiles.
 */
#ifndef CONVI_GPU_FFT_REPAIR_ARGS_H
#define CONVI_GPU_FFT_REPAIR_ARGS_H

#include "backend/fft_error.h"

enum { CONVI_REPAIR_UNIT = 256 }; /* Offsets and sizes count in units of this many bytes. */

/* What the main pass needs for an output channel. */
typedef struct convi_output_terms {
    real bias;
    /*
     * An output below this times its pair's largest magnitude is near zero, where the bound
     * relative to the output may fail. 0 if that bound does not apply.
     */
    real min_output;
} convi_output_terms;

typedef struct convi_repair_axis {
    int first; /* The input at which the first output's window begins. */
    int outputs;
    int taps, dilation;
    int size, step, tiles; /* A tile's samples, its outputs, and how many cover the axis. */
    int partition_taps, partitions; /* Of a window that is too large for a tile. */
    int cell;                       /* The outputs that the check takes together. */
    int main_step, main_tiles;
} convi_repair_axis;

/* Tiles are numbered by image, then position, then group; and so are the main pass's pairs. */
typedef struct convi_repair_args {
    convi_repair_axis y, x;
    int groups, channels, group_filters;
    int distinct_filters;
    int terms;              /* One for each channel and partition. */
    int tiles, check_items; /* The work-items that check each tile. */
    int slots;              /* Each is scratch memory for one tile under repair. */
    int repairs_all;        /* There was no main pass. */
    int has_holes;          /* An output is discarded if its window has -0 in the middle. */
    convi_filter_norm strictest;
    float sign_base;

    /* Offsets in the constants, which start with the twiddles for x and y, and the row factors. */
    int output_terms, norms, weights;
    /* Offsets in the workspace, which starts with the number of listed tiles. */
    int max_abs, near_zero; /* A word for each pair. */
    int records;
    int checked, arrivals; /* For barriers: a count for all work-groups, and one for each slot. */
    int cleared;           /* Up to here, all is zero before the main pass. */
    int list, cursors;
    int scratch; /* The main pass's own workspace, and then the slots. */
    /* Offsets in a slot, which starts with the highest code of the next band. */
    int planes, row_codes, codes, pending, slot_size;
} convi_repair_args;

typedef struct convi_tile_record {
    unsigned is_listed;
    unsigned top;        /* The highest finite code among its windows. */
    unsigned infinities; /* Bit 0 for +inf among its samples, and bit 1 for -inf. */
} convi_tile_record;

enum {
    CONVI_REPAIR_START,
    CONVI_REPAIR_CODE_ROWS,
    CONVI_REPAIR_CODE_COLUMNS,
    CONVI_REPAIR_FORWARD,
    CONVI_REPAIR_MULTIPLY,
    CONVI_REPAIR_INVERSE,
    CONVI_REPAIR_DONE
};

/* The state of the work on a slot. */
typedef struct convi_repair_cursor {
    int stage;
    int entry;  /* In the list. */
    int filter; /* Within the group. */
    int is_first_band;
    unsigned top;      /* The band's highest code, or 0 while infinities are counted. */
    unsigned infinity; /* The one that is counted, as a bit of convi_tile_record. */
} convi_repair_cursor;

#endif
