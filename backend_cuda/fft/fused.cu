/*
 * A block takes a pair of 128x128 tiles through the forward transform, every product and every
 * inverse. Its 512 threads hold 32 points each: radix 32 in y, then 4 in y by 8 in x, then 16 in x.
 * Only the exchange between the first two crosses warps.
 */
#include "backend_cuda/fft/pair.cuh"
#include "backend_cuda/fft/transform.cuh"

namespace convi::fft
{
namespace
{

constexpr int THREADS = 512, POINTS = 32, LANES = 16;
constexpr int EXCHANGE_STRIDE = POINTS * (LANES + 1); /* Padded against bank conflicts. */
/*
 * The pair's spectrum is needed for every filter, and does not fit in shared memory beside the
 * exchange. So this many of a thread's 16 vectors are kept there, and the rest in registers.
 */
constexpr int VECTORS = POINTS / 2, SPILLED = 11;

using column = points<POINTS, THREADS / FUSED_SIZE, 0>;

struct block_storage {
    float4 spilled[SPILLED][THREADS];
    float2 twiddles[FUSED_SIZE];
    float2 exchange[THREADS / LANES][EXCHANGE_STRIDE];
};

template <direction DIRECTION>
__device__ __forceinline__ void middle_stage(float2 *v, const float2 *twiddles)
{
    const int half_warp = threadIdx.x / LANES, lane = threadIdx.x % LANES;
    const auto twiddle_y = [&] {
#pragma unroll
        for (int i = 8; i < POINTS; i++)
            v[i] = multiply<DIRECTION>(v[i], twiddles[i / 8 * half_warp]);
    };
    const auto twiddle_x = [&] {
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            if (i % 8)
                v[i] = multiply<DIRECTION>(v[i], twiddles[i % 8 * lane]);
    };
    DIRECTION == FORWARD ? twiddle_y() : twiddle_x();
#pragma unroll
    for (int i = 0; i < 8; i++)
        transform<4, 8, DIRECTION>(v + i);
#pragma unroll
    for (int i = 0; i < 4; i++)
        transform<8, 1, DIRECTION>(v + 8 * i);
    DIRECTION == FORWARD ? twiddle_x() : twiddle_y();
}

/* Where a thread's point i lies in the exchange, in the order of each stage. */

__device__ __forceinline__ float2 &first_layout(block_storage &shared, int i)
{
    return shared.exchange[i][threadIdx.x];
}

template <int STRIDE> __device__ __forceinline__ float2 &middle_layout(block_storage &shared, int i)
{
    return shared.exchange[threadIdx.x / LANES][i * STRIDE + threadIdx.x % LANES];
}

__device__ __forceinline__ float2 &last_layout(block_storage &shared, int i)
{
    const int line = threadIdx.x % LANES + i / LANES * LANES;
    return shared.exchange[threadIdx.x / LANES][line * (LANES + 1) + i % LANES];
}

using layout = float2 &(block_storage &, int);

template <layout FROM, layout TO, bool CROSSES_WARPS>
__device__ __forceinline__ void exchange(block_storage &shared, float2 (&v)[POINTS])
{
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        FROM(shared, i) = v[i];
    CROSSES_WARPS ? __syncthreads() : __syncwarp();
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        v[i] = TO(shared, i);
}

__device__ __forceinline__ void forward(block_storage &shared, float2 (&v)[POINTS])
{
    transform<POINTS, 1, FORWARD>(v);
    exchange<first_layout, middle_layout<LANES>, true>(shared, v);
    middle_stage<FORWARD>(v, shared.twiddles);
    __syncwarp();
    exchange<middle_layout<LANES + 1>, last_layout, false>(shared, v);
    transform<LANES, 1, FORWARD>(v);
    transform<LANES, 1, FORWARD>(v + LANES);
}

__device__ __forceinline__ void inverse(block_storage &shared, float2 (&v)[POINTS])
{
    transform<LANES, 1, INVERSE>(v);
    transform<LANES, 1, INVERSE>(v + LANES);
    __syncthreads();
    exchange<last_layout, middle_layout<LANES + 1>, false>(shared, v);
    middle_stage<INVERSE>(v, shared.twiddles);
    __syncwarp();
    exchange<middle_layout<LANES>, first_layout, true>(shared, v);
    transform<POINTS, 1, INVERSE>(v);
}

/* The grid is (pairs, splits). Finding outputs near zero costs 4% on an H200. */
template <bool FINDS_NEAR_ZERO>
__global__ __launch_bounds__(THREADS, 1) void fused_kernel(const __grid_constant__ fft_args args)
{
    await_previous_kernel();
    block_storage &shared = *shared_memory<block_storage>();
    const int thread = threadIdx.x, y = thread / FUSED_SIZE, x = thread % FUSED_SIZE;
    const pair tiles(args, blockIdx.x);
    float2 v[POINTS];
    if (args.is_centred) { /* Each block of the pair then finds the whole maximum. */
        if (thread == 0)
            args.max_abs[tiles.number] = 0;
        __syncthreads();
    }
    column::load(args, tiles, 0, y, x, v);
    if (y == 0)
        sincospif(float(x) * (-2.f / FUSED_SIZE), &shared.twiddles[x].y, &shared.twiddles[x].x);
    forward(shared, v);

    const auto spectrum = [&](ptrdiff_t index) {
        return reinterpret_cast<float4 *>(args.spectra) + index * (VECTORS * THREADS) + thread;
    };
    const auto vector = [&](int i) {
        return float4{v[2 * i].x, v[2 * i].y, v[2 * i + 1].x, v[2 * i + 1].y};
    };
    if (args.filters == 0) {
#pragma unroll
        for (int i = 0; i < VECTORS; i++)
            spectrum(blockIdx.x)[i * THREADS] = vector(i);
        return;
    }
    float4 kept[VECTORS - SPILLED];
#pragma unroll
    for (int i = 0; i < VECTORS; i++)
        (i < SPILLED ? shared.spilled[i][thread] : kept[i - SPILLED]) = vector(i);

    for (int filter = blockIdx.y; filter < args.filters; filter += gridDim.y) {
        const float4 *weights = spectrum(spectrum_index(args, tiles, filter));
#pragma unroll
        for (int i = 0; i < VECTORS; i++) {
            const float4 w = __ldg(weights + i * THREADS);
            const float4 s = i < SPILLED ? shared.spilled[i][thread] : kept[i - SPILLED];
            v[2 * i] = multiply<INVERSE>({s.x, s.y}, {w.x, w.y});
            v[2 * i + 1] = multiply<INVERSE>({s.z, s.w}, {w.z, w.w});
        }
        inverse(shared, v);
        column::store<FINDS_NEAR_ZERO>(args, tiles, filter, y, x, v);
    }
}

} // namespace

const int FUSED_SHARED_BYTES = sizeof(block_storage);

void run_fused(launch_sequence &work, const fft_args &args, int pairs, int splits)
{
    work.launch(args.near_zero ? fused_kernel<true> : fused_kernel<false>, dim3(pairs, splits),
                THREADS, FUSED_SHARED_BYTES, with_point_stride(args, column::STRIDE, 0));
}

} // namespace convi::fft
