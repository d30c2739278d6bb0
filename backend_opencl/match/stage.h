/* Templates that are scored together, region by region and batch by batch. */
#ifndef CONVI_CL_MATCH_STAGE_H
#define CONVI_CL_MATCH_STAGE_H

#include "backend_opencl/fft/correlator.h"
#include "backend_opencl/match/patterns.h"

enum { CONVI_CL_BATCH = 16 }; /* The most templates whose planes exist at once. */

/*
 * Where a stage keeps its things while it works on one region, in bytes. At 0 are a batch's planes:
 * its correlations, and its scores unless those go to maps.
 */
typedef struct convi_cl_scratch {

    ptrdiff_t winners, parts, means, variances, peaks, tiles, end;
} convi_cl_scratch;

/* With transforms, the templates of one size class; without, all. */
typedef struct convi_cl_stage {
    int first, count; /* Within the template set. */
    int batch;
    int rows, columns; /* Of the largest maps. */
    region shape;      /* The first region, which is the largest. */
    int moment_planes, moment_stride, moment_area;
    convi_cl_scratch scratch;
    bool has_transforms;
    convi_problem correlation; /* With all the templates padded to one size, but no weights. */
    convi_cl_tiling tiling;

    convi_cl_correlator filters;
    void *gains;
} convi_cl_stage;

/* A class of -1 takes every template. Leaves `first` 0, and `count` too if the class is empty. */
void convi_cl_stage_lay_out(const conv_context *ctx, const convi_score_problem *problem,
                            int size_class, convi_cl_stage *stage);

conv_status convi_cl_stage_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                   const convi_cl_templates *set, convi_cl_stage *stage);
void convi_cl_stage_release(convi_cl_stage *stage);

#endif
