/*
 * Correlates tiles of several sizes in three launches: forward along the rows; forward, products
 * and inverse down the columns; inverse along the rows. In between, a tile lies in strips of 8
 * columns, [strip][y][8].
 */
#include "backend_cuda/fft/pair.cuh"
#include "backend_cuda/fft/transform.cuh"

namespace convi::fft
{
namespace
{

constexpr int STRIP = 8, ROW_THREADS = 128;

/* A line of SIZE points. Thread t of its LANES holds points t, t + LANES and so on. */
template <int SIZE> struct line {
    static constexpr int POINTS = SIZE == 64 ? 8 : SIZE == 256 ? 16 : 32;
    static constexpr int LANES = SIZE / POINTS;
    static constexpr int EXCHANGE = POINTS * (LANES + 1); /* Padded against bank conflicts. */
    static constexpr int BLOCK_ROWS = ROW_THREADS / LANES;
    using row = points<POINTS, 0, LANES>;

    /* WIDTH lines share the exchange, point by point. With more than one, the whole block calls. */
    template <direction DIRECTION, int WIDTH>
    __device__ __forceinline__ static void run(float2 (&v)[POINTS], float2 *exchange,
                                               const float2 *twiddles, int lane)
    {
        constexpr int ROUNDS = POINTS / LANES;
        const auto sync = [] { WIDTH > 1 ? __syncthreads() : __syncwarp(); };
        transform<POINTS, 1, DIRECTION>(v);
#pragma unroll
        for (int i = 1; i < POINTS; i++)
            v[i] = multiply<DIRECTION>(v[i], __ldg(twiddles + i * LANES + lane));
        sync();
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            exchange[(i * (LANES + 1) + lane) * WIDTH] = v[i];
        sync();
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            v[i] = exchange[((lane + i % ROUNDS * LANES) * (LANES + 1) + i / ROUNDS) * WIDTH];
#pragma unroll
        for (int round = 0; round < ROUNDS; round++)
            transform<LANES, ROUNDS, DIRECTION>(v + round);
    }
};

/* Calls `body` with the line of `size` points. */
template <class Body> void with_line(int size, Body body)
{
    if (size == 64)
        body(line<64>());
    else if (size == 256)
        body(line<256>());
    else if (size == 512)
        body(line<512>());
    else
        body(line<1024>());
}

/* The grid is (blocks of rows, terms for FORWARD or filters for INVERSE, pairs). */
template <class Line, direction DIRECTION>
__global__ __launch_bounds__(ROW_THREADS, Line::POINTS < 32 ? 8 : 4) void rows_kernel(
    const __grid_constant__ fft_args args, const pass_memory memory, int first_pair)
{
    await_previous_kernel();
    constexpr int POINTS = Line::POINTS, LANES = Line::LANES;
    const int lane = threadIdx.x % LANES, row = threadIdx.x / LANES;
    const int y = blockIdx.x * Line::BLOCK_ROWS + row, stride = LANES * args.y.size;
    const pair tiles(args, first_pair + blockIdx.z);
    float2 *exchange = shared_memory<float2>() + row * Line::EXCHANGE;
    float2 *tile = (DIRECTION == FORWARD ? memory.inputs : memory.outputs) +
                   (ptrdiff_t(blockIdx.z) * gridDim.y + blockIdx.y) * (POINTS * stride) +
                   (lane / STRIP * args.y.size + y) * STRIP + lane % STRIP;
    float2 v[POINTS];
    if constexpr (DIRECTION == FORWARD) {
        Line::row::load(args, tiles, blockIdx.y, y, lane, v);
        Line::template run<FORWARD, 1>(v, exchange, memory.x_twiddles, lane);
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            tile[j * stride] = v[j];
    } else {
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            v[j] = y < args.y.step ? tile[j * stride] : float2{0, 0};
        Line::template run<INVERSE, 1>(v, exchange, memory.x_twiddles, lane);
        Line::row::template store<true>(args, tiles, blockIdx.y, y, lane, v);
    }
}

/*
 * The grid is (pairs, strips), so the blocks that run together share their part of the spectra. The
 * last term stays in registers, and each thread keeps its points of the others where it read them.
 */
template <class Line>
__global__
__launch_bounds__(Line::LANES *STRIP, Line::POINTS < 32 ? 4 : 32 / Line::LANES) void columns_kernel(
    const __grid_constant__ fft_args args, const pass_memory memory, int first_pair)
{
    await_previous_kernel();
    constexpr int POINTS = Line::POINTS, LANES = Line::LANES, STRIDE = LANES * STRIP;
    const int lane = threadIdx.x / STRIP, last = args.terms - 1;
    const ptrdiff_t area = args.y.size * args.x.size,
                    at = blockIdx.y * POINTS * STRIDE + threadIdx.x;
    const pair tiles(args, first_pair + blockIdx.x);
    float2 *exchange = shared_memory<float2>() + threadIdx.x % STRIP;
    float2 *inputs = memory.inputs + blockIdx.x * area * args.terms + at;
    float2 s[POINTS], v[POINTS];
    for (int term = 0; term <= last; term++) {
        float2 *strip = inputs + term * area;
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            s[j] = lane + j * LANES < args.y.needed() ? strip[j * STRIDE] : float2{0, 0};
        Line::template run<FORWARD, STRIP>(s, exchange, memory.y_twiddles, lane);
        if (term < last || args.filters == 0) {
#pragma unroll
            for (int j = 0; j < POINTS; j++)
                strip[j * STRIDE] = s[j];
        }
    }

    for (int filter = 0; filter < args.filters; filter++) {
        const float2 *weights = args.spectra + spectrum_index(args, tiles, filter) * area + at;
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            v[j] = multiply<INVERSE>(s[j], __ldg(weights + last * area + j * STRIDE));
#pragma unroll 1
        for (ptrdiff_t term = 0; term < last * area; term += area)
#pragma unroll
            for (int j = 0; j < POINTS; j++) {
                const float2 product = multiply<INVERSE>(inputs[term + j * STRIDE],
                                                         __ldg(weights + term + j * STRIDE));
                v[j] = {v[j].x + product.x, v[j].y + product.y};
            }
        Line::template run<INVERSE, STRIP>(v, exchange, memory.y_twiddles, lane);
        float2 *strip =
            memory.outputs + (ptrdiff_t(blockIdx.x) * args.filters + filter) * area + at;
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            if (lane + j * LANES < args.y.step)
                strip[j * STRIDE] = v[j];
    }
}

template <direction DIRECTION>
void run_rows(launch_sequence &work, const fft_args &args, const pass_memory &memory,
              int first_pair, int pairs)
{
    with_line(args.x.size, [&](auto row) {
        using Line = decltype(row);
        const dim3 grid(
            blocks_for(DIRECTION == FORWARD ? args.y.needed() : args.y.step, Line::BLOCK_ROWS),
            DIRECTION == FORWARD ? args.terms : args.filters, pairs);
        work.launch(rows_kernel<Line, DIRECTION>, grid, ROW_THREADS,
                    Line::BLOCK_ROWS * Line::EXCHANGE * sizeof(float2),
                    with_point_stride(args, 0, Line::LANES), memory, first_pair);
    });
}

} // namespace

int passes_shared_bytes(int height)
{
    int bytes;
    with_line(height, [&](auto column) { bytes = column.EXCHANGE * STRIP * sizeof(float2); });
    return bytes;
}

void fill_twiddles(int size, float2 *twiddles)
{
    with_line(size, [&](auto shape) {
        for (int i = 0; i < size; i++) {
            const double angle = -2 * M_PI * (i / shape.LANES) * (i % shape.LANES) / size;
            twiddles[i] = {float(cos(angle)), float(sin(angle))};
        }
    });
}

void run_passes(launch_sequence &work, const fft_args &args, const pass_memory &memory,
                int first_pair, int pairs)
{
    run_rows<FORWARD>(work, args, memory, first_pair, pairs);
    with_line(args.y.size, [&](auto column) {
        work.launch(columns_kernel<decltype(column)>, dim3(pairs, args.x.size / STRIP),
                    column.LANES * STRIP, passes_shared_bytes(args.y.size), args, memory,
                    first_pair);
    });
    if (args.filters > 0)
        run_rows<INVERSE>(work, args, memory, first_pair, pairs);
}

} // namespace convi::fft
