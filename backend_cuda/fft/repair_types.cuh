/* What the check and the repair in core/gpu/fft need from CUDA. */
#ifndef CONVI_CUDA_FFT_REPAIR_TYPES_CUH
#define CONVI_CUDA_FFT_REPAIR_TYPES_CUH

#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/portable.cuh"
#include "gpu/fft/line_points.h"

#define GROUP 128
#define HAS_F64 1
#define IS_SPECIALISED false
#define UNROLL_SPECIALISED ROLLED
#define UNROLL_BY_8 _Pragma("unroll 8")
#define COMPLEX(re, im) make_double2(re, im)
#define SQRT_HALF M_SQRT1_2

using complex_real = double2;

namespace convi::fft
{

struct repair_images {
    view in;
    epilogue finish;
    conv_border border;
    real border_value;
};

} // namespace convi::fft

using convi::fft::repair_images;

INLINE double2 operator+(double2 a, double2 b)
{
    return {a.x + b.x, a.y + b.y};
}

INLINE double2 operator-(double2 a, double2 b)
{
    return {a.x - b.x, a.y - b.y};
}

INLINE double2 operator*(double2 a, double factor)
{
    return {a.x * factor, a.y * factor};
}

/* Out of line, since few samples need it and it divides. */
static __device__ __noinline__ int index_past_edge(conv_border border, int index, int size)
{
    return int(convi_border_index(border, index, size));
}

INLINE int border_index(conv_border border, int index, int size)
{
    return index >= 0 && index < size ? index : index_past_edge(border, index, size);
}

INLINE void read_samples(const repair_images *images, int n, int c, int y, int x, int gap, int last,
                         real *to)
{
    const convi::view &in = images->in;
    const int row = border_index(images->border, y, in.h);
    int columns[POINTS];
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        columns[i] = min(x + i * gap, last);
    if (columns[0] < 0 || last >= in.w) {
#pragma unroll
        for (int &column : columns)
            column = border_index(images->border, column, in.w);
    }
    convi::with_samples(in.type, in.data, [&](const auto *samples) {
        samples += convi::offset(in, {n, c, row, 0});
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            to[i] = (row | columns[i]) < 0 ? images->border_value
                                           : real(samples[ptrdiff_t(columns[i]) * in.w_stride]);
    });
}

INLINE float read_output(const repair_images *images, int n, int k, int y, int x)
{
    const convi::view &out = images->finish.out;
    return static_cast<const float *>(out.data)[convi::offset(out, {n, k, y, x})];
}

INLINE void write_outputs(const repair_images *images, int n, int k, int y, int x, int down,
                          int across, unsigned chosen, real *sums)
{
    const convi::epilogue &finish = images->finish;
    const auto for_chosen = [&](const convi::view &image, auto body) {
        const ptrdiff_t gap = convi::offset(image, {0, 0, down, across});
        convi::with_samples(image.type, image.data, [&](auto *at) {
            at += convi::offset(image, {n, k, y, x});
#pragma unroll
            for (int i = 0; i < POINTS; i++, at += gap)
                if (chosen >> i & 1)
                    body(sums[i], at);
        });
    };
    if (finish.has_residual)
        for_chosen(finish.residual, [](real &sum, auto *at) { sum += *at; });
    for_chosen(finish.out, [&](real sum, auto *at) {
        convi::store_sample(at, convi_activate(finish.activation, sum));
    });
}

#endif
