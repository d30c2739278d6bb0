/* The scores of a region: window by window, or from correlations and moments. */
#ifndef CONVI_CUDA_MATCH_SCORES_CUH
#define CONVI_CUDA_MATCH_SCORES_CUH

#include "backend_cuda/match/moments.cuh"

namespace convi::score
{

struct score_job {
    frame image;
    conv_method method;
    region part;
    const templ *templates;
    int count;
    score_maps maps;
};

/* In f64. */
void score_directly(launch_sequence &work, const score_job &job);

/*
 * Correlations with the templates less their means, over pixels * sigma: so they are the ZNCC times
 * the root of the window's variance.
 */
struct correlations {
    const float *planes; /* One for each template. They may be the maps. */
    /* What bounds their error: the filters' gains, and the peaks of the pairs of tiles. */
    const float *gains, *peaks;
    divisor tile_rows, tile_columns;
    int tiles_across;
};

/* The templates have one window, and the region lies within their maps. */
void score_from_moments(launch_sequence &work, const score_job &job, const correlations &found,
                        const moment_planes &moments);

} // namespace convi::score

#endif
