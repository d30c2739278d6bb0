/* How the moments of each window are merged from those of smaller rectangles. */
#ifndef CONVI_CL_SCORE_MOMENTS_H
#define CONVI_CL_SCORE_MOMENTS_H

#include "score/patterns.h"

/* The last step leaves the window's moments in plane 0. */
typedef struct convi_cl_merges {
    int count; /* 0 if the pattern before has the same window. */
    merge_step step[4];
} convi_cl_merges;

/* Starts as zeros, and may be released in any state. */
typedef struct convi_cl_moments {
    convi_cl_merges *merges; /* For each pattern of the set. */
    void *items;
} convi_cl_moments;

conv_status convi_cl_moments_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                     const convi_cl_patterns *set, convi_cl_moments *moments);
void convi_cl_moments_release(const conv_context *ctx, convi_cl_moments *moments);

/* The planes that a window's steps use, and about the items in all of them. */
int convi_cl_moment_planes(const convi_pattern *given);
double convi_cl_moment_items(const convi_pattern *given);

#endif
