/*
 * The inner loop of the tiled filters: a 1-D correlation from shared memory into a line of
 * accumulators. It reads one float at a time, so nothing has to be aligned, and only the number of
 * taps in a chunk is a compile-time constant.
 */
#ifndef CONVI_CUDA_FILTER_SLIDE_CUH
#define CONVI_CUDA_FILTER_SLIDE_CUH

#include "backend_cuda/filter/tile.cuh"

#include <type_traits>

namespace convi
{

/* Taps are unrolled in chunks of this many. At 12, nine instructions in ten are FMAs. */
constexpr int CHUNK = 12;
static_assert(CHUNK % VECTOR == 0, "each band's weights must start on a vector");

/* Weights are stored as [line][tap][filter]. Lines are padded, but no padding is multiplied. */
__host__ __device__ constexpr int line_vectors(int taps, int filters)
{
    return int(unsigned(taps * filters + VECTOR - 1) / VECTOR);
}

/* Parallel lines of taps, and the samples under them. */
struct lines {
    const real *samples;
    int tap_stride, line_stride; /* In reals. */
    int taps, count;
    int weights; /* The index of the first vector. */
};

/* Plain sums have no high parts. */
struct uncompensated {
    template <int LENGTH> __device__ void carry(real (&)[LENGTH])
    {
    }
    template <int LENGTH> __device__ void add_to(real (&)[LENGTH]) const
    {
    }
};

/* The high parts of one filter's compensated sums, whose low parts are the accumulators. */
template <int LENGTH> struct compensated {
    static_assert(CHUNK <= CONVI_COMPENSATED_RUN);
    real high[LENGTH] = {};

    /* Dekker's Fast2Sum. The accumulators keep what the rounding lost. */
    __device__ __forceinline__ void carry(real (&acc)[LENGTH])
    {
#pragma unroll
        for (int i = 0; i < LENGTH; i++) {
            const real total = high[i] + acc[i];
            acc[i] = isfinite(total) ? acc[i] - (total - high[i]) : 0;
            high[i] = total;
        }
    }

    __device__ __forceinline__ void add_to(real (&acc)[LENGTH]) const
    {
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            acc[i] += high[i];
    }
};

template <bool COMPENSATES, int LENGTH>
using high_parts_for = std::conditional_t<COMPENSATES, compensated<LENGTH>, uncompensated>;

template <int TAPS, int FILTERS, int LENGTH, class HighParts, class Weights>
__device__ __forceinline__ void slide_chunk(real (&acc)[FILTERS][LENGTH], HighParts &high,
                                            lines chunk, int weight_stride, const Weights &weights)
{
    constexpr int VECTORS = line_vectors(TAPS, FILTERS);
#pragma unroll 1
    do {
        pack<real, VECTOR> line[VECTORS];
#pragma unroll
        for (int i = 0; i < VECTORS; i++) {
            const real4 vector = weights.vector(chunk.weights + i);
            line[i] = {{vector.x, vector.y, vector.z, vector.w}};
        }
#pragma unroll
        for (int i = 0; i < LENGTH + TAPS - 1; i++) {
            const real sample = chunk.samples[i * chunk.tap_stride];
#pragma unroll
            for (int j = 0; j < TAPS * FILTERS; j++) {
                const int tap = j / FILTERS, filter = j % FILTERS;
                if (i - tap >= 0 && i - tap < LENGTH)
                    acc[filter][i - tap] = REAL_MATH(fma)(
                        sample, line[j / VECTOR].sample[j % VECTOR], acc[filter][i - tap]);
            }
        }
        high.carry(acc[0]);
        chunk.samples += chunk.line_stride;
        chunk.weights += weight_stride;
    } while (--chunk.count > 0);
}

/* Dispatches to the instantiation for min(chunk.taps, HIGH) taps, by bisection. */
template <int LOW, int HIGH, int FILTERS, int LENGTH, class HighParts, class Weights>
__device__ __forceinline__ void pick_chunk(real (&acc)[FILTERS][LENGTH], HighParts &high,
                                           const lines &chunk, int weight_stride,
                                           const Weights &weights)
{
    constexpr int MIDDLE = (LOW + HIGH) / 2;
    if constexpr (LOW == HIGH)
        slide_chunk<LOW>(acc, high, chunk, weight_stride, weights);
    else if (chunk.taps <= MIDDLE)
        pick_chunk<LOW, MIDDLE>(acc, high, chunk, weight_stride, weights);
    else
        pick_chunk<MIDDLE + 1, HIGH>(acc, high, chunk, weight_stride, weights);
}

/* acc[f][i] += weight[line][tap][f] * samples[line * line_stride + (i + tap) * tap_stride] */
template <int FILTERS, int LENGTH, class HighParts, class Weights>
__device__ __forceinline__ void slide(real (&acc)[FILTERS][LENGTH], HighParts &high, lines rest,
                                      const Weights &weights)
{
    const int weight_stride = line_vectors(rest.taps, FILTERS);
#pragma unroll 1
    do {
        pick_chunk<1, CHUNK>(acc, high, rest, weight_stride, weights);
        rest.samples += CHUNK * rest.tap_stride;
        rest.weights += CHUNK * FILTERS / VECTOR;
        rest.taps -= CHUNK;
    } while (rest.taps > 0);
}

/* Undoes the scale that keeps a filter's sums from overflowing. */
struct unscaling {
    real factor;
    bool saturates; /* As convi_never_overflows(). */

    /* The product is exact. Where it overflows, rounding toward zero gives the largest real. */
    template <int LENGTH>
    __device__ __forceinline__ void apply(real (&acc)[LENGTH], real bias) const
    {
        if (saturates) {
#pragma unroll
            for (real &sum : acc)
                sum = REAL_CHOICE(__fmul_rz, __dmul_rz)(sum, factor);
        }
#pragma unroll
        for (real &sum : acc)
            sum = REAL_MATH(fma)(sum, saturates ? 1 : factor, bias);
    }
};

/* Estimates a thread's instructions for one line. A load from shared memory counts twice. */
inline double slide_cost(double taps, int filters, int length)
{
    const double loads = ceil(taps / CHUNK) * length + taps;
    return fmax(taps * filters * length + 2 * loads, 4 * loads);
}

/* The extra instructions of compensated summation. */
inline double compensation_cost(double taps, int length)
{
    return 5 * ceil(taps / CHUNK) * length;
}

} // namespace convi

#endif
