/* Templates that are scored together, region by region and batch by batch. */
#ifndef CONVI_CUDA_MATCH_STAGE_CUH
#define CONVI_CUDA_MATCH_STAGE_CUH

#include "backend_cuda/fft/correlator.cuh"
#include "backend_cuda/match/candidates.cuh"
#include "backend_cuda/match/scores.cuh"

namespace convi::score
{

/* What a stage needs while it works on one region. Whatever it does not need is NULL. */
struct scratch {
    float *planes; /* A batch's correlations, and its scores unless those go to maps. */
    winners best;
    moment_planes moments;
    row_prefixes prefixes;
    float *peaks;
    float2 *tiles;
    size_t bytes;
};

/* With transforms, the templates of one size class; without, all. */
struct stage {
    int first, count; /* Within the template set. */
    int batch;
    int rows, columns; /* Of the largest maps. */
    region shape;      /* The first region, which is the largest. */
    bool has_transforms, has_spans;
    convi_problem correlation; /* With all the templates padded to one size, but no weights. */
    fft::layout plan;

    fft::correlator filters;
    float *gains;

    /* A class of -1 takes every template. Leaves `first` 0, and `count` too for an empty class. */
    static stage lay_out(const conv_context *ctx, const convi_score_problem &problem, int size);
    scratch carve(const convi_score_problem &problem, char *memory) const;
    conv_status prepare(const conv_context *ctx, const convi_score_problem &problem,
                        const template_set &set);
    void release(const conv_context *ctx);
};

} // namespace convi::score

#endif
