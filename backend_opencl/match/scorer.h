/* The inside of a scorer. */
#ifndef CONVI_CL_MATCH_SCORER_H
#define CONVI_CL_MATCH_SCORER_H

#include "backend_opencl/match/candidates.h"
#include "backend_opencl/match/moments.h"
#include "backend_opencl/match/stage.h"

typedef struct convi_cl_scorer {
    convi_scorer base;
    const conv_context *ctx;
    convi_score_problem problem;
    score_family family;
    convi_cl_kernel merge, box, score;
    convi_cl_templates set;
    convi_cl_moments moments;
    convi_cl_list list;
    void *memory; /* The stages' scratch. */
    int stage_count;
    convi_cl_stage stages[];
} convi_cl_scorer;

/* Queues all the work on a frame: into the maps or, without them, into the list. */
conv_status convi_cl_score_frame(const convi_cl_scorer *self, convi_address at,
                                 const convi_map *maps, void *queue);

#endif
