/* How the moments of each window are merged from those of smaller rectangles. */
#ifndef CONVI_CL_MATCH_MOMENTS_H
#define CONVI_CL_MATCH_MOMENTS_H

#include "backend_opencl/match/patterns.h"

typedef struct convi_cl_merges {
    int count;   /* 0 if the template before has the same window. */
    bool is_box; /* Then there is one step, without items, for the kernel box(). */
    merge_step step[4];
} convi_cl_merges;

/* Starts as zeros, and may be released in any state. */
typedef struct convi_cl_moments {
    convi_cl_merges *merges; /* For each template of the set. */
    void *items;
} convi_cl_moments;

conv_status convi_cl_moments_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                     const convi_cl_templates *set, convi_cl_moments *moments);
void convi_cl_moments_release(const conv_context *ctx, convi_cl_moments *moments);

/* The planes of parts that a window's steps use: 0 for box(). There is one step more. */
int convi_cl_moment_planes(const conv_context *ctx, conv_method method,
                           const convi_packed_template *given);

/* About the items that a position takes in all the steps. */
double convi_cl_moment_items(const conv_context *ctx, conv_method method,
                             const convi_packed_template *given);

#endif
