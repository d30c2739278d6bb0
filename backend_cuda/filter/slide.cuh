/*
 * The arithmetic of the tiled filters. A thread slides a line of taps along a line of samples in
 * shared memory, and keeps a line of sums in registers. It reads one float at a time, so nothing
 * has to be aligned, and only the number of taps in a band has to be known when compiling.
 */
#ifndef CONVI_CUDA_FILTER_SLIDE_CUH
#define CONVI_CUDA_FILTER_SLIDE_CUH

#include "backend/accuracy.h"
#include "backend_cuda/filter/tile.cuh"

#include <type_traits>

namespace convi
{

/* Longer lines are cut into bands. At 12 taps, nine instructions in ten multiply. */
constexpr int BAND = 12;
static_assert(BAND % VECTOR == 0, "each band's weights must start on a vector");

/* Weights are stored as [line][tap][filter]. Lines are padded, but no padding is multiplied. */
__host__ __device__ constexpr int line_vectors(int taps, int filters)
{
    return int(unsigned(taps * filters + VECTOR - 1) / VECTOR);
}

/* Parallel lines of taps, and the samples under them. */
struct lines {
    const float *samples;
    int tap_stride, line_stride; /* In floats. */
    int taps, count;
    int weights; /* The index of the first vector. */
};

/* Plain f32 sums have no high parts. */
struct no_totals {
    template <int LENGTH> __device__ void carry(float (&)[LENGTH])
    {
    }
    template <int LENGTH> __device__ void add_to(float (&)[LENGTH]) const
    {
    }
};

/* The high parts of one filter's compensated sums, whose low parts are the accumulators. */
template <int LENGTH> struct compensated_totals {
    static_assert(BAND <= CONVI_COMPENSATED_RUN);
    float totals[LENGTH] = {};

    /* Dekker's Fast2Sum. The accumulators keep what the rounding lost. */
    __device__ __forceinline__ void carry(float (&sums)[LENGTH])
    {
#pragma unroll
        for (int i = 0; i < LENGTH; i++) {
            const float total = totals[i] + sums[i];
            sums[i] = isfinite(total) ? sums[i] - (total - totals[i]) : 0;
            totals[i] = total;
        }
    }

    __device__ __forceinline__ void add_to(float (&sums)[LENGTH]) const
    {
#pragma unroll
        for (int i = 0; i < LENGTH; i++)
            sums[i] += totals[i];
    }
};

template <bool COMPENSATES, int LENGTH>
using totals_for = std::conditional_t<COMPENSATES, compensated_totals<LENGTH>, no_totals>;

template <int TAPS, int FILTERS, int LENGTH, class Totals, class Weights>
__device__ __forceinline__ void slide_band(float (&sums)[FILTERS][LENGTH], Totals &totals,
                                           lines band, int weight_stride, const Weights &weights)
{
    constexpr int VECTORS = line_vectors(TAPS, FILTERS);
#pragma unroll 1
    do {
        pack<float, VECTOR> line[VECTORS];
#pragma unroll
        for (int i = 0; i < VECTORS; i++) {
            const float4 vector = weights.vector(band.weights + i);
            line[i] = {{vector.x, vector.y, vector.z, vector.w}};
        }
#pragma unroll
        for (int i = 0; i < LENGTH + TAPS - 1; i++) {
            const float sample = band.samples[i * band.tap_stride];
#pragma unroll
            for (int j = 0; j < TAPS * FILTERS; j++) {
                const int tap = j / FILTERS, filter = j % FILTERS;
                if (i - tap >= 0 && i - tap < LENGTH)
                    sums[filter][i - tap] =
                        fmaf(sample, line[j / VECTOR].sample[j % VECTOR], sums[filter][i - tap]);
            }
        }
        totals.carry(sums[0]);
        band.samples += band.line_stride;
        band.weights += weight_stride;
    } while (--band.count > 0);
}

/* Picks the code for min(band.taps, HIGH) taps by bisection. */
template <int LOW, int HIGH, int FILTERS, int LENGTH, class Totals, class Weights>
__device__ __forceinline__ void pick_band(float (&sums)[FILTERS][LENGTH], Totals &totals,
                                          const lines &band, int weight_stride,
                                          const Weights &weights)
{
    constexpr int MIDDLE = (LOW + HIGH) / 2;
    if constexpr (LOW == HIGH)
        slide_band<LOW>(sums, totals, band, weight_stride, weights);
    else if (band.taps <= MIDDLE)
        pick_band<LOW, MIDDLE>(sums, totals, band, weight_stride, weights);
    else
        pick_band<MIDDLE + 1, HIGH>(sums, totals, band, weight_stride, weights);
}

/* Adds weight[line][tap][f] * samples[line * line_stride + (i + tap) * tap_stride] to sums[f][i].
 */
template <int FILTERS, int LENGTH, class Totals, class Weights>
__device__ __forceinline__ void slide(float (&sums)[FILTERS][LENGTH], Totals &totals, lines rest,
                                      const Weights &weights)
{
    const int weight_stride = line_vectors(rest.taps, FILTERS);
#pragma unroll 1
    do {
        pick_band<1, BAND>(sums, totals, rest, weight_stride, weights);
        rest.samples += BAND * rest.tap_stride;
        rest.weights += BAND * FILTERS / VECTOR;
        rest.taps -= BAND;
    } while (rest.taps > 0);
}

/* Undoes the scale that keeps a filter's sums from overflowing. */
struct unscaling {
    float factor;
    bool saturates; /* As convi_never_overflows(). */

    /* The product is exact. Where it overflows, rounding toward zero gives the largest float. */
    template <int LENGTH>
    __device__ __forceinline__ void finish(float (&sums)[LENGTH], float bias) const
    {
        if (saturates) {
#pragma unroll
            for (float &sum : sums)
                sum = __fmul_rz(sum, factor);
        }
#pragma unroll
        for (float &sum : sums)
            sum = fmaf(sum, saturates ? 1 : factor, bias);
    }
};

/* Instructions per thread for one line, where a load from shared memory counts twice. */
inline double slide_cost(double taps, int filters, int length)
{
    const double loads = ceil(taps / BAND) * length + taps;
    return fmax(taps * filters * length + 2 * loads, 4 * loads);
}

/* What compensated sums add to that. */
inline double carry_cost(double taps, int length)
{
    return 5 * ceil(taps / BAND) * length;
}

} // namespace convi

#endif
