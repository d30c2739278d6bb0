/*
 * The arguments of the FFT kernels, and the functions that launch them. gpu/fft/device.h explains
 * the tiles, pairs, partitions and terms. Spectra are made by the kernels that use them, so their
 * order is free.
 */
#ifndef CONVI_CUDA_FFT_ARGS_CUH
#define CONVI_CUDA_FFT_ARGS_CUH

#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/runtime/launch.cuh"

namespace convi::fft
{

struct axis_args {
    int first;          /* The input at which the first output's window begins. */
    int outputs;        /* Of all tiles together. */
    int size;           /* Of a tile's transform. */
    int step;           /* The outputs of a tile. */
    int partition_size; /* The inputs under one partition of the window. */
    convi_divisor partitions, tiles;

    /* The inputs on which a tile's outputs depend. */
    __host__ __device__ int needed() const
    {
        return step + partition_size - 1;
    }
};

struct fft_args {
    view in;
    epilogue finish;
    axis_args y, x;
    conv_border border;
    float border_value;

    convi_divisor groups, pairs; /* Pairs are numbered by image, then position, then group. */
    int channels, terms;         /* Of a filter. */
    int group_filters;
    int first_filter, filters; /* Within each group. With none, kernels make spectra. */
    int filter_stride;         /* Between the filters in `spectra`: 1, or 0. */
    float2 *spectra;           /* [filter][term][a tile] */

    const convi_output_terms *output_terms; /* Optional: for each output channel. */
    /* These two are optional. See convi_fft_tracking. */
    float *max_abs;
    unsigned *near_zero; /* Needs `output_terms` and `max_abs`. */

    /* See CONVI_TRACK_CENTRED. The fused kernel then clears `max_abs` itself. */
    bool is_centred;
    bool ignores_border; /* Then the pivot stands in for the border. */
};

/* One launch, with tiles of FUSED_SIZE and one term. `splits` blocks share a pair's filters. */
constexpr int FUSED_SIZE = 128;
extern const int FUSED_SHARED_BYTES;
void run_fused(launch_sequence &work, const fft_args &args, int pairs, int splits);

/* Three launches, with tiles whose sides are any power of two but FUSED_SIZE. */
int passes_shared_bytes(int height);

struct pass_memory {
    const float2 *y_twiddles, *x_twiddles; /* From fill_twiddles(). */
    float2 *inputs;                        /* [pair][term][a tile]; for spectra, the spectra. */
    float2 *outputs;                       /* [pair][filter][a tile] */
};

/* Writes the `size` factors between the two stages of a line. */
void fill_twiddles(int size, float2 *twiddles);
void run_passes(launch_sequence &work, const fft_args &args, const pass_memory &memory,
                int first_pair, int pairs);

} // namespace convi::fft

#endif
