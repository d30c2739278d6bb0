/* The jobs of matching. */
#ifndef CONVI_CL_JOB_SCORE_H
#define CONVI_CL_JOB_SCORE_H

#include "common.h"

enum { ZNCC, NCC, CCORR, SSD }; /* As conv_method. */
enum { MAX_CHANNELS = 4, MERGE_SOURCES = 4, SCORE_ROWS = 4, BOX_RUN = 8 };
enum { FRAME = -1, RESULT = -2 }; /* In place of the number of a plane. */

typedef struct template_info {
    wide values; /* Where its [channel][y][x] begin among all. Outside the mask they are NaN. */
    int h, w;
    int top, left;     /* From a position to its window's corner; negative for same-size maps. */
    int rows, columns; /* Of its map. */
    int index;         /* In the problem. */
    float pixels;
    float level[MAX_CHANNELS], offset[MAX_CHANNELS]; /* The mean is their sum. */
    float sigma, rms;  /* The roots of the deviation and the energy, per pixel. */
    float inverse_rms; /* Or 0. */
    float ccorr_tolerance;
    float min_merit; /* Of a candidate, or NaN. Merit is the score, or minus the SSD. */
} template_info;

typedef struct score_family {
    int type, channels, method;
    int has_moments; /* Without them, every window is summed directly. */
} score_family;

typedef struct frame {
    wide c_stride, h_stride, w_stride;
    int h, w;
} frame;

/* The positions that are scored together. Scratch planes hold one value for each, row by row. */
typedef struct region {
    int top, left, rows, columns;
    int pitch, area; /* Of the planes. */
} region;

/* A part of a window, in the order in which the parts are merged. */
typedef struct item {
    int y, x;
    float share;  /* Of the pixels so far. */
    float spread; /* What the square of its distance from their mean adds to the variance. */
} __attribute__((aligned(16))) item;

/* Makes a plane of moments, for each channel, from items in other planes or in the frame. */
typedef struct merge_step {
    int target;
    int height, width; /* Of the rectangle that each of its moments covers. */
    int first_item;
    struct {
        int plane, items;
        float share; /* Of all the pixels, in each item. */
    } source[MERGE_SOURCES];
} merge_step;

typedef struct merge_job {
    score_family family;
    frame frame;
    region part; /* Of the target, whose corner is in the frame's coordinates. */
    merge_step step;
    divisor across, down; /* Of the work-items of merge(), or the work-groups of box(). */
} merge_job;

/* The positions that a work-group of box() has along a row. */
static inline int box_width(int group, int window)
{
    return (group - window + 1) / BOX_RUN * BOX_RUN;
}

typedef struct score_job {
    score_family family;
    frame frame;
    wide row_stride, map_stride;
    region part;
    int first;
    divisor blocks, pitch; /* The work-groups for each template, and the region's. */
    int moment_stride, moment_area;
    divisor tile_rows, tile_columns; /* With the next, for finding the peaks. */
    int tiles_across;
} score_job;

typedef struct candidate {
    int templ, y, x;
    float score;
} candidate;

/* The best place of a template that has no threshold. */
typedef struct record {
    unsigned rank, position; /* In the current region; the latter with its bits inverted. */
    candidate best;
    int has_best;
} record;

/* The list is this, then the records, then the candidates. */
typedef struct list_head {
    unsigned count;
} list_head;

enum { SEARCH_ROWS = 8 };

typedef struct search_job {
    region part;
    int first, count; /* Of the templates whose planes are given. */
    int blocks;       /* The work-groups for each plane. */
    int has_owners;   /* Whether the one plane is that of compete(). */
    int is_second;    /* The pass that only finds where the records' ranks lie; or a later batch. */
    int records, room;
    float sign;
} search_job;

#endif
