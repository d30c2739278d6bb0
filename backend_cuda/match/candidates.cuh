/* Finding the local best scores of each region, and bringing only those back. */
#ifndef CONVI_CUDA_MATCH_CANDIDATES_CUH
#define CONVI_CUDA_MATCH_CANDIDATES_CUH

#include "backend_cuda/match/patterns.cuh"

namespace convi::score
{

/* At each position, the best score so far among templates of one size, and whose it is. */
struct winners {
    float *scores;
    int *templates;
};

/* Planes of scores for `count` templates of a set, from `first` on. */
struct scored_batch {
    const float *planes;
    int first, count;
};

/* Starts as zeros, and may be released in any state. */
struct candidate_list {
    const conv_context *ctx;
    const templ *templates; /* The whole set, on the device. */
    float sign;             /* Of a merit, as against a score. */
    int records;            /* One for each template if any has no threshold, or else none. */
    ptrdiff_t room;         /* In candidates. */
    char *device, *host;

    conv_status prepare(const conv_context *context, const convi_score_problem &problem,
                        const template_set &set);
    conv_status reserve(ptrdiff_t candidates);
    void release();
    size_t bytes(ptrdiff_t candidates) const;

    void begin(launch_sequence &work) const;
    void search(launch_sequence &work, const region &part, const scored_batch &batch) const;
    /* The templates have one size, and the region lies within their maps. */
    void compete(launch_sequence &work, const region &part, const scored_batch &batch,
                 bool is_first, const winners &best) const;
    void search_winners(launch_sequence &work, const region &part, const winners &best) const;
    /* Waits. `*found` is NULL if there was no room for them all. */
    conv_status collect(launch_sequence &work, const convi_peak **found, ptrdiff_t *count) const;
};

} // namespace convi::score

#endif
