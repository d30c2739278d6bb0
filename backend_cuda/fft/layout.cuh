/* How a correlation is cut into tiles, pieces and batches, and what that costs. */
#ifndef CONVI_CUDA_FFT_LAYOUT_CUH
#define CONVI_CUDA_FFT_LAYOUT_CUH

#include "backend/fft_weights.h"
#include "backend_cuda/fft/job.cuh"

namespace convi::fft
{

/* The sizes are those of job_axis. */
struct cut {
    int size, step, piece, pieces;
};

struct layout {
    cut y, x;
    int terms;
    int batch_pairs, batch_filters; /* Of one round of passes. */
    double seconds;                 /* Infinite if the problem cannot be done. */

    bool is_fused() const
    {
        return y.size == FUSED_SIZE;
    }
    ptrdiff_t area() const
    {
        return y.size * x.size;
    }
    /* In points. */
    ptrdiff_t workspace() const
    {
        return is_fused() ? 0 : batch_pairs * (terms + batch_filters) * area();
    }
};

/* The fastest. Its workspace, and CONVI_ALIGNMENT bytes more, keep within the problem's limit. */
layout choose_layout(const conv_context *ctx, const convi_problem &problem, const char **why);

/* How many blocks of the fused kernel should share the filters of each pair. */
int choose_splits(const conv_context *ctx, ptrdiff_t pairs, ptrdiff_t filters);

} // namespace convi::fft

#endif
