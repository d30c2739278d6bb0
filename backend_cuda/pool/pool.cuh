/* What the pooling kernels share: the reducers, the window arithmetic and the thread mapping. */
#ifndef CONVI_CUDA_POOL_CUH
#define CONVI_CUDA_POOL_CUH

#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/load.cuh"
#include "backend_cuda/runtime/op.cuh"

namespace convi::pool
{

constexpr int THREADS = 256;

/* Samples and counts are multiplied by convi_pool_scale(), so that sums cannot overflow. */
struct average {
    static constexpr real IDENTITY = 0;
    __device__ static real scaled(real sample, real scale)
    {
        return sample * scale;
    }
    __device__ static real combine(real a, real b)
    {
        return a + b;
    }
    __device__ static real finalize(real sum, real count)
    {
        return sum / count;
    }
    /* Divides many sums by one count, as two multiplications by the parts of its reciprocal. */
    __device__ static auto finalizer(real count)
    {
        const real high = (1 - REAL_CHOICE(0x1p-22f, 0x1p-51)) / count,
                   low = REAL_MATH(fma)(-high, count, real(1)) / count;
        return [=](real sum) { return REAL_MATH(fma)(sum, high, sum * low); };
    }
};

struct maximum {
    static constexpr real IDENTITY = -INFINITY;
    __device__ static real scaled(real sample, real)
    {
        return sample;
    }
    /* Unlike fmaxf(), passes NaN on. */
    __device__ static real combine(real a, real b)
    {
        return max_or_nan(a, b);
    }
    __device__ static real finalize(real value, real)
    {
        return value;
    }
    __device__ static auto finalizer(real)
    {
        return [](real value) { return value; };
    }
};

/* Returns body(an object of the problem's reducer), so that the body can pick a kernel for it. */
template <class Body> auto with_reducer(const convi_problem &problem, Body body)
{
    switch (problem.pooling.reducer) {
    case CONVI_REDUCE_MEAN:
        return body(average());
    case CONVI_REDUCE_MAX:
        return body(maximum());
    }
    __builtin_unreachable();
}

/* The first arguments of the pooling kernels that use 32-bit coordinates. */
struct pool_params {
    view in, out;
    convi_pool_axis y, x;
    real scale;
};

/* Returns NULL, or the reason why f32 sums or 32-bit indices would not serve. */
inline const char *check_pooling(const convi_problem &p, ptrdiff_t threads)
{
    const auto reach = [](const convi_axis &a, ptrdiff_t size) {
        return size + convi_window_span(&a) + a.stride;
    };
    if (!convi_separable_sums_suffice(&p))
        return TOO_LONG_FOR_F32;
    const bool fits = fits_views(p, 1, 1) && threads <= INT32_MAX - THREADS &&
                      convi_max(reach(p.y, p.in.h), reach(p.x, p.in.w)) <= MAX_COORDINATE;
    return fits ? nullptr : TOO_LARGE_FOR_INT;
}

inline pool_params make_pool_params(const convi_problem &p)
{
    return {make_view(p.in, 1), make_view(p.out, 1), convi_pool_y(&p), convi_pool_x(&p),
            convi_pool_scale(&p)};
}

inline void bind(pool_params &args, const convi_operands &operands)
{
    args.in.data = convi_pointer(operands.in);
    args.out.data = convi_pointer(operands.out);
}

/* As convi_pool_count(), without dilation, for the window that starts at `first`. */
__device__ __forceinline__ real counted_from(const convi_pool_axis &a, int first)
{
    return real(min(first + int(a.axis.taps), int(a.counted_end)) -
                max(first, int(a.counted_begin)));
}

/* Whether `count` adjacent windows, of which the first starts at `first`, count all their taps. */
__device__ __forceinline__ bool count_all_taps(const convi_pool_axis &a, int first, int count)
{
    return first >= int(a.counted_begin) &&
           first + count - 1 + int(a.axis.taps) <= int(a.counted_end);
}

/* Assigns each thread some channels of some output rows, in the order of the output's memory. */
struct thread_grid {
    convi_divisor inner, columns, bands, planes;
    int channels, rows; /* For each thread. */
    unsigned threads;
};

inline thread_grid make_grid(const convi_layout &out, int channels, int rows)
{
    const ptrdiff_t inner = out.c_stride == 1 ? out.c / channels : 1,
                    planes = out.c / channels / inner;
    const ptrdiff_t bands = convi_div_up(out.h, rows);
    return {convi_make_divisor(inner),
            convi_make_divisor(out.w),
            convi_make_divisor(bands),
            convi_make_divisor(planes),
            channels,
            rows,
            unsigned(inner * out.w * bands * planes * out.n)};
}

/* The thread's first output; false if it has none. */
__device__ __forceinline__ bool find_first(const thread_grid &grid, position &at)
{
    int index = blockIdx.x * THREADS + threadIdx.x;
    if (unsigned(index) >= grid.threads)
        return false;
    at.c = fast_divmod(index, grid.inner) * grid.channels;
    at.x = fast_divmod(index, grid.columns);
    at.y = fast_divmod(index, grid.bands) * grid.rows;
    at.c += fast_divmod(index, grid.planes);
    at.n = index;
    return true;
}

/*
 * Pools one window of any shape in N channels, which load(y, x, values) reads. It goes row by row,
 * so that a sum's rounding errors grow with its sides and not with its area.
 */
template <class Reducer, int N, class Load>
__device__ __forceinline__ void pool_window(const pool_params &args, int y, int x,
                                            real (&result)[N], Load load)
{
    const convi_taps rows = convi_pool_taps(&args.y, y), columns = convi_pool_taps(&args.x, x);
    for (real &value : result)
        value = Reducer::IDENTITY;
#pragma unroll 1
    for (int i = 0; i < int(rows.count); i++) {
        real row[N], tap[N];
        for (real &value : row)
            value = Reducer::IDENTITY;
#pragma unroll 4
        for (int j = 0; j < int(columns.count); j++) {
            load(int(rows.first) + i * int(args.y.axis.dilation),
                 int(columns.first) + j * int(args.x.axis.dilation), tap);
            for (int c = 0; c < N; c++)
                row[c] = Reducer::combine(row[c], Reducer::scaled(tap[c], args.scale));
        }
        for (int c = 0; c < N; c++)
            result[c] = Reducer::combine(result[c], row[c]);
    }
    const real count = real(int(convi_pool_count(&args.y, y))) *
                       real(int(convi_pool_count(&args.x, x))) * args.scale;
    for (real &value : result)
        value = Reducer::finalize(value, count);
}

} // namespace convi::pool

#endif
