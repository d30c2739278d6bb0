/* How the moments of each window are merged from those of smaller rectangles. */
#ifndef CONVI_CL_MATCH_MOMENTS_H
#define CONVI_CL_MATCH_MOMENTS_H

#include "backend_opencl/cl/score.h"
#include "gpu/match/device.h"

typedef struct convi_cl_merges {
    int count;   /* 0 if the template before has the same window. */
    bool is_box; /* Then there is one step, without items, for the kernel box(). */
    merge_step step[4];
} convi_cl_merges;

typedef struct convi_cl_moments {
    convi_cl_merges *merges; /* For each template, in sorted order. */
    void *items;             /* On the device. */
} convi_cl_moments;

convi_cl_moments convi_cl_moments_prepare(convi_resources *owner, const convi_gpu_scorer *scorer);

/* The planes of partial moments that a window needs: 0 for box(). It takes one step more. */
int convi_cl_moment_planes(const conv_context *ctx, conv_method method,
                           const convi_packed_template *given);

/* An estimate of the items that one position merges, over all the steps. */
double convi_cl_moment_items(const conv_context *ctx, conv_method method,
                             const convi_packed_template *given);

#endif
