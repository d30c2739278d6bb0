/*
 * The arguments of the kernels that keep a GPU's FFT within the error bounds. This file is C, CUDA
 * and OpenCL C.
 *
 * The main pass convolves all tiles in f32, two at a time as a pair, and records each pair's peak.
 * The check (gpu/fft/repair_check.h) then lists the areas where that may have missed a bound, and
 * the repair (gpu/fft/repair_steps.h) computes those again, in f64 and in bands of magnitude. The
 * check and the repair have tiles of their own. The host never waits for either.
 */
#ifndef CONVI_GPU_FFT_REPAIR_ARGS_H
#define CONVI_GPU_FFT_REPAIR_ARGS_H

#include "backend/fft_error.h"

enum { CONVI_REPAIR_UNIT = 256 }; /* Offsets and sizes count in units of this many bytes. */

/* What the main pass needs for an output channel. */
typedef struct convi_output_terms {
    float bias;
    /* An output below this times its pair's peak is near zero. 0 if no bound depends on that. */
    float min_output;
} convi_output_terms;

typedef struct convi_repair_axis {
    int first; /* The input at which the first output's window begins. */
    int outputs;
    int taps, dilation;
    int size, step, tiles;  /* A tile's samples, its outputs, and how many cover the axis. */
    int piece_taps, pieces; /* A window that is too large for a tile is summed in pieces. */
    int cell;               /* The outputs that the check takes together. */
    int main_step, main_tiles;
} convi_repair_axis;

/* Tiles are numbered by image, then place, then group; and so are the main pass's pairs. */
typedef struct convi_repair_args {
    convi_repair_axis y, x;
    int groups, channels, group_filters;
    int distinct_filters;
    int terms;              /* Of a filter: one for each channel and piece. */
    int tiles, check_parts; /* So many work-items check each tile. */
    int slots;              /* Tiles that can be under repair at once. */
    int repairs_all;        /* There was no main pass. */
    convi_filter_norm strictest;
    float sign_base;

    /* In the constants, after the roots for x, those for y, and the rows' factors. */
    int output_terms, norms, weights;
    /* In the workspace, which starts with the count of listed tiles. */
    int max_abs, near_zero; /* A word for each pair. */
    int records;
    int checked, arrivals; /* For barriers: a count for all work-groups, and one for each slot. */
    int cleared;           /* Up to here, all is zero before the main pass. */
    int list, cursors;
    int scratch; /* The main pass's own workspace, and then the slots. */
    /* In a slot, which starts with the top of the next band. */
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
    CONVI_REPAIR_BACK,
    CONVI_REPAIR_DONE
};

/* Where the work on a slot stands. */
typedef struct convi_repair_cursor {
    int step;
    int entry;  /* In the list. */
    int filter; /* Within the group. */
    int is_first_band;
    unsigned top;      /* The band's highest code, or 0 while infinities are counted. */
    unsigned infinity; /* The one that is counted, as a bit of convi_tile_record. */
} convi_repair_cursor;

#endif
