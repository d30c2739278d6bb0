/* The arguments of the matching kernels. */
#ifndef CONVI_CL_ARGS_SCORE_H
#define CONVI_CL_ARGS_SCORE_H

#include "common.h"
#include "gpu/match/match_args.h"

enum { ZNCC, NCC, CCORR, SSD }; /* As conv_method. */
enum { MERGE_SOURCES = 4, SCORE_ROWS = 4, BOX_RUN = 8 };
enum { FRAME = -1, RESULT = -2 }; /* In place of the number of a plane. */

typedef convi_gpu_template template_info;

typedef struct score_constants {
    int type, channels, method;
    int has_moments; /* Without them, every window is summed directly. */
} score_constants;

typedef struct frame {
    wide c_stride, h_stride, w_stride;
    int h, w;
} frame;

/* A rectangle within a window. Items are listed in the order in which they are merged. */
typedef struct item {
    int y, x;
    float share;  /* Its fraction of the pixels so far. */
    float spread; /* The weight of its squared distance from their mean, in the variance. */
} __attribute__((aligned(16))) item;

/* Makes a plane of moments, for each channel, from items in other planes or in the frame. */
typedef struct merge_step {
    int target;
    int height, width; /* Of the rectangle that each of its moments covers. */
    int first_item;
    struct {
        int plane, items;
        float share; /* Each item's fraction of all the pixels. */
    } source[MERGE_SOURCES];
} merge_step;

typedef struct merge_args {
    score_constants constants;
    frame frame;
    convi_region region; /* Of the target, whose corner is in the frame's coordinates. */
    merge_step step;
    convi_divisor across, down; /* Of the work-items of merge(), or the work-groups of box(). */
} merge_args;

/* The positions that a work-group of box() has along a row. */
static inline int box_width(int group, int window)
{
    return (group - window + 1) / BOX_RUN * BOX_RUN;
}

typedef struct score_args {
    score_constants constants;
    frame frame;
    wide row_stride, map_stride;
    convi_region region;
    int first;
    convi_divisor blocks, stride; /* The work-groups for each template; the region's stride. */
    int moment_stride, moment_area;
    convi_divisor tile_rows, tile_columns; /* With the next, for finding a position's pair. */
    int tiles_across;
} score_args;

typedef struct search_args {
    convi_search_args shared;
    int blocks; /* The work-groups for each plane. */
} search_args;

#endif
