/*
 * What the FFT kernels are asked to do: overlap-save correlation, tile by tile.
 *
 * Two neighbouring tiles of one plane travel as the real and imaginary parts of a complex one, a
 * pair. A filter is a sum of terms, one for each input channel and each piece of a window that is
 * too large for a tile. Spectra are made by the kernels that use them, so their order is free.
 */
#ifndef CONVI_CUDA_FFT_JOB_CUH
#define CONVI_CUDA_FFT_JOB_CUH

#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/runtime/launch.cuh"
#include "gpu/fft/repair.h"

namespace convi::fft
{

struct job_axis {
    int first;   /* The input at which the first output's window begins. */
    int outputs; /* Of the whole job. */
    int size;    /* Of a tile's transform. */
    int step;    /* The outputs of a tile. */
    int piece;   /* The inputs under one piece of the window. */
    convi_divisor pieces, tiles;

    /* The inputs on which a tile's outputs depend. */
    __host__ __device__ int needed() const
    {
        return step + piece - 1;
    }
};

struct job {
    view in;
    epilogue finish;
    job_axis y, x;
    conv_border border;
    float border_value;

    convi_divisor groups, pairs; /* Pairs are numbered by image, then place, then group. */
    int channels, terms;         /* Of a filter. */
    int group_filters;
    int first_filter, filters; /* Within each group. With no filters, the job makes spectra. */
    int filter_stride;         /* Between the filters in `spectra`: 1, or 0. */
    float2 *spectra;           /* [filter][term][a tile] */

    const convi_output_terms *output_terms; /* Optional: for each output channel. */
    /* Optional: the largest magnitude in each pair, with infinity for NaN too. They start as zeros.
     */
    float *peaks;
    unsigned *near_zero; /* Optional, with both of those. See gpu/fft/repair_args.h. */

    /*
     * For filters whose channels each sum to 0: a tile is taken relative to one of its own samples.
     * Then the fused kernel clears its own peaks.
     */
    bool is_relative;
    bool any_border; /* With `is_relative`: no output that is wanted depends on the border. */
};

/* All but the addresses, for every output and filter. */
job make_job(const convi_problem &problem, const convi_fft_tiling &tiling);

/* Two functions of convi_cuda_fft. */
convi_repair_plan *prepare_repair(convi_resources *owner, const convi_problem *problem,
                                  const convi_fft_tiling *tiling);
conv_status run_repair(const convi_repair_plan *plan, const convi_repair_args *args,
                       const convi_operands *operands);

/* One launch, with tiles of FUSED_SIZE and one term. `splits` blocks share a pair's filters. */
constexpr int FUSED_SIZE = 128;
extern const int FUSED_SHARED_BYTES;
void run_fused(launch_sequence &work, const job &task, int pairs, int splits);

/* Three launches, with tiles whose sides are any power of two but FUSED_SIZE. */
int passes_shared_bytes(int height);

struct pass_memory {
    const float2 *y_roots, *x_roots; /* From fill_roots(). */
    float2 *inputs;                  /* [pair][term][a tile]; for spectra, the spectra. */
    float2 *outputs;                 /* [pair][filter][a tile] */
};

void fill_roots(int size, float2 *roots);
void run_passes(launch_sequence &work, const job &task, const pass_memory &memory, int first_pair,
                int pairs);

} // namespace convi::fft

#endif
