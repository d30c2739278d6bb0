/* Pools small windows straight from global memory. The caches serve the taps that threads share. */
#include "backend_cuda/pool/pool.cuh"

namespace convi::pool
{
namespace
{

struct direct_arguments : pool_params {
    thread_grid grid;
};

template <int N> __device__ __forceinline__ void load_floats(const float *from, float (&to)[N])
{
    if constexpr (N == VECTOR) {
        const float4 all = load_coherent(reinterpret_cast<const float4 *>(from));
        to[0] = all.x, to[1] = all.y, to[2] = all.z, to[3] = all.w;
    } else {
        to[0] = load_coherent(from);
    }
}

template <int N> __device__ __forceinline__ void store_floats(float *to, const float (&from)[N])
{
    if constexpr (N == VECTOR)
        *reinterpret_cast<float4 *>(to) = make_float4(from[0], from[1], from[2], from[3]);
    else
        *to = from[0];
}

__device__ __forceinline__ bool is_inside(const view &image, int y, int x)
{
    return unsigned(y) < unsigned(image.h) && unsigned(x) < unsigned(image.w);
}

/* Reduces SIDE adjacent taps of a row. `at` addresses column `left`, which may be outside. */
template <class Reducer, int N, int SIDE>
__device__ __forceinline__ void pool_taps(const view &in, const float *at, int y, int left,
                                          float scale, float (&result)[N])
{
#pragma unroll
    for (int j = 0; j < SIDE; j++) {
        float tap[N];
        for (float &value : tap)
            value = Reducer::IDENTITY;
        if (is_inside(in, y, left + j))
            load_floats(at + j * in.w_stride, tap);
        for (int c = 0; c < N; c++) {
            const float sample = Reducer::scaled(tap[c], scale);
            result[c] = j == 0 ? sample : Reducer::combine(result[c], sample);
        }
    }
}

/* Square windows on f32. A thread's ROWS outputs lie below each other, and share their rows. */
template <class Reducer, int N, int SIDE, int STRIDE, int ROWS>
__global__
__launch_bounds__(THREADS) void square_kernel(const __grid_constant__ direct_arguments args)
{
    constexpr int LINES = (ROWS - 1) * STRIDE + SIDE;
    await_previous_kernel();
    position at;
    if (!find_first(args.grid, at))
        return;
    const int top = at.y * STRIDE - int(args.y.axis.pad);
    const int left = at.x * int(args.x.axis.stride) - int(args.x.axis.pad);

    float lines[LINES][N];
    const float *in =
        static_cast<const float *>(args.in.data) + offset(args.in, {at.n, at.c, top, left});
#pragma unroll
    for (int i = 0; i < LINES; i++, in += args.in.h_stride)
        pool_taps<Reducer, N, SIDE>(args.in, in, top + i, left, args.scale, lines[i]);

    const float columns = counted_from(args.x, left) * args.scale;
    float *out = static_cast<float *>(args.out.data) + offset(args.out, at);
#pragma unroll
    for (int row = 0; row < ROWS; row++, out += args.out.h_stride) {
        float result[N];
        for (int c = 0; c < N; c++) {
            result[c] = lines[row * STRIDE][c];
#pragma unroll
            for (int i = 1; i < SIDE; i++)
                result[c] = Reducer::combine(result[c], lines[row * STRIDE + i][c]);
        }
        if (at.y + row < args.out.h) {
            for (float &value : result)
                value =
                    Reducer::finalize(value, columns * counted_from(args.y, top + row * STRIDE));
            store_floats(out, result);
        }
    }
}

/*
 * 3x3 windows with stride 1 on packed rows of f32, two columns of them to a thread. With one, too
 * few of the loads in flight are for new samples: an H100 took a tenth longer.
 */
template <class Reducer, int ROWS>
__global__
__launch_bounds__(THREADS) void pairs_kernel(const __grid_constant__ direct_arguments args)
{
    await_previous_kernel();
    position at;
    if (!find_first(args.grid, at))
        return;
    at.x *= 2;
    const int top = at.y - int(args.y.axis.pad), left = at.x - int(args.x.axis.pad);

    float lines[ROWS + 2][2];
    const float *in =
        static_cast<const float *>(args.in.data) + offset(args.in, {at.n, at.c, top, left});
#pragma unroll
    for (int i = 0; i < ROWS + 2; i++, in += args.in.h_stride) {
        float taps[4];
#pragma unroll
        for (int j = 0; j < 4; j++)
            taps[j] = Reducer::scaled(is_inside(args.in, top + i, left + j) ? load_coherent(in + j)
                                                                            : Reducer::IDENTITY,
                                      args.scale);
        const float middle = Reducer::combine(taps[1], taps[2]);
        lines[i][0] = Reducer::combine(taps[0], middle);
        lines[i][1] = Reducer::combine(middle, taps[3]);
    }

    const bool has_second = at.x + 1 < args.out.w;
    float *out = static_cast<float *>(args.out.data) + offset(args.out, at);
#pragma unroll
    for (int row = 0; row < ROWS; row++, out += args.out.h_stride) {
        if (at.y + row >= args.out.h)
            return;
        float pair[2];
        for (int j = 0; j < 2; j++)
            pair[j] = Reducer::finalize(
                Reducer::combine(Reducer::combine(lines[row][j], lines[row + 1][j]),
                                 lines[row + 2][j]),
                counted_from(args.x, left + j) * args.scale * counted_from(args.y, top + row));
        if (has_second && uintptr_t(out) % sizeof(float2) == 0) {
            __stwb(reinterpret_cast<float2 *>(out), make_float2(pair[0], pair[1]));
        } else {
            out[0] = pair[0];
            if (has_second)
                out[1] = pair[1];
        }
    }
}

/* Any window, and for N = 1 any types. */
template <class Reducer, int N>
__global__ __launch_bounds__(THREADS) void any_kernel(const __grid_constant__ direct_arguments args)
{
    await_previous_kernel();
    position at;
    if (!find_first(args.grid, at))
        return;
    float result[N];
    const auto pool_from = [&](const auto *samples) {
        samples += offset(args.in, {at.n, at.c, 0, 0});
        pool_window<Reducer>(args, at.y, at.x, result, [&](int y, int x, float(&tap)[N]) {
            const auto *from = samples + offset(args.in, {0, 0, y, x});
            if constexpr (N == VECTOR)
                load_floats(from, tap);
            else
                tap[0] = load_coherent(from);
        });
    };
    if constexpr (N == VECTOR) {
        pool_from(static_cast<const float *>(args.in.data));
        store_floats(static_cast<float *>(args.out.data) + offset(args.out, at), result);
    } else {
        with_samples(args.in.type, args.in.data, pool_from);
        store_sample(args.out.type, args.out.data, offset(args.out, at), result[0]);
    }
}

struct variant {
    void (*kernel)(direct_arguments);
    int channels, rows, columns = 1;
};

template <class Reducer, int N, int SIDE> variant choose_square(const convi_problem &p)
{
    /* Enough rows for a dozen loads or more in flight, and few enough for the registers. */
    constexpr int DENSE = N == VECTOR ? 2 : 8, STRIDED = N == VECTOR ? 2 : 4;
    return p.y.stride == 1 ? variant{square_kernel<Reducer, N, SIDE, 1, DENSE>, N, DENSE}
                           : variant{square_kernel<Reducer, N, SIDE, 2, STRIDED>, N, STRIDED};
}

template <class Reducer, int N> variant choose(const convi_problem &p)
{
    const bool square = p.in.type == CONV_F32 && p.out.type == CONV_F32 && p.y.taps == p.x.taps &&
                        p.y.dilation == 1 && p.x.dilation == 1;
    const bool packed = p.in.w_stride == 1 && p.out.w_stride == 1 && p.x.stride == 1;
    if (square && p.y.taps == 3 && p.y.stride == 1 && packed)
        return {pairs_kernel<Reducer, 8>, 1, 8, 2};
    if (square && p.y.taps == 2 && p.y.stride <= 2)
        return choose_square<Reducer, N, 2>(p);
    if (square && p.y.taps == 3 && p.y.stride <= 2)
        return choose_square<Reducer, N, 3>(p);
    if (square && p.y.taps == 5 && p.y.stride <= 2)
        return choose_square<Reducer, N, 5>(p);
    return {any_kernel<Reducer, N>, N, 1};
}

template <int N> variant choose(const convi_problem &p)
{
    return with_reducer(p, [&](auto reducer) { return choose<decltype(reducer), N>(p); });
}

variant choose_widest(const convi_problem &p)
{
    const bool is_wide =
        convi_is_float4_aligned(&p.in, p.in.c) && convi_is_float4_aligned(&p.out, p.out.c);
    return is_wide ? choose<VECTOR>(p) : choose<1>(p);
}

struct direct_plan {
    pool_params shape;
    variant variants[2]; /* For data at any address, and for data at multiples of 16 bytes. */
    thread_grid grids[2];

    explicit direct_plan(const convi_problem &p)
        : shape(make_pool_params(p)), variants{choose<1>(p), choose_widest(p)}
    {
        for (int i = 0; i < 2; i++) {
            convi_layout firsts = p.out;
            firsts.w = convi_div_up(p.out.w, variants[i].columns);
            grids[i] = make_grid(firsts, variants[i].channels, variants[i].rows);
        }
    }

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        direct_arguments args = {shape};
        bind(args, operands);
        const bool aligned =
            (uintptr_t(args.in.data) | uintptr_t(args.out.data)) % sizeof(float4) == 0;
        args.grid = grids[aligned];
        sequence.launch(variants[aligned].kernel, blocks_for(args.grid.threads, THREADS), THREADS,
                        0, args);
    }
};

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (const char *why_not = check_pooling(*p, convi_element_count(&p->out)))
        return convi_decline(why_not);
    const variant v = set_config(config, direct_plan(*p)).variants[1];
    const double taps = double(p->y.taps) * double(p->x.taps);
    /* Threads that read far apart each take a cache access of their own. */
    const double scatter =
        p->out.c_stride == 1 ? 1 : fmin(p->out.w > 1 ? double(p->x.stride) : 32, 32);
    const double per_tap = fmax(5 + v.channels, 4 * fmax(scatter, v.channels));
    return convi_takes(estimate_seconds(
        ctx, *p, double(convi_element_count(&p->out)) / (v.channels * v.rows),
        v.rows > 1 ? 80 + (22 + 2 * taps) * v.rows * v.channels : 150 + taps * per_tap));
}

constexpr auto prepare = prepare_plan<direct_plan>;

} // namespace
} // namespace convi::pool

const convi_algorithm convi_cuda_pool_direct = {"pool-direct", CONVI_TYPES_WITHIN_F32,
                                                convi::pool::configure, convi::pool::prepare};
