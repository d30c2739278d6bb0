/* Four neighbouring channels of a pixel, which is what a thread of a layer's kernel moves. */
#ifndef CONVI_CUDA_LAYER_QUADS_CUH
#define CONVI_CUDA_LAYER_QUADS_CUH

#include "backend/accuracy.h"
#include "backend_cuda/epilogue.cuh"

namespace convi
{

constexpr int QUAD = 4;

/* Whether each quad of runs of so many channels is one 16-byte access, given an aligned start. */
inline bool has_whole_quads(const convi_layout &layout, ptrdiff_t channels)
{
    return layout.type == CONV_F32 && layout.c_stride == 1 &&
           (channels | layout.n_stride | layout.h_stride | layout.w_stride) % QUAD == 0;
}

inline bool starts_quad(const void *data)
{
    return reinterpret_cast<uintptr_t>(data) % sizeof(float4) == 0;
}

/* What all the kernels for layers need. */
inline bool is_layer(const convi_problem &problem, const char **why)
{
    *why = "it needs 4-D weights";
    if (!problem.weights || (problem.filter_stride == 0 && problem.out.c > 1))
        return false;
    *why = "it needs a constant, finite border";
    const auto stays_inside = [](const convi_axis &axis, ptrdiff_t inputs, ptrdiff_t outputs) {
        return axis.pad <= 0 &&
               (outputs - 1) * axis.stride - axis.pad + convi_window_span(&axis) <= inputs;
    };
    if (!isfinite(problem.border_value) ||
        (problem.border != CONV_BORDER_CONSTANT &&
         !(stays_inside(problem.y, problem.in.h, problem.out.h) &&
           stays_inside(problem.x, problem.in.w, problem.out.w))))
        return false;
    *why = "it needs an output and a residual of f32";
    if (problem.out.type != CONV_F32 ||
        (problem.epilogue.has_residual && problem.epilogue.residual.type != CONV_F32))
        return false;
    *why = "its coordinates do not fit in 32 bits";
    const auto fits = [](const convi_axis &axis, ptrdiff_t outputs) {
        return convi_max(convi_abs(axis.pad), axis.dilation) <= MAX_COORDINATE &&
               convi_window_span(&axis) <= MAX_COORDINATE &&
               axis.stride <= MAX_COORDINATE / outputs;
    };
    return fits(problem.y, problem.out.h) && fits(problem.x, problem.out.w) &&
           fits_view(problem.in, 1) && fits_view(problem.out, 1) &&
           (!problem.epilogue.has_residual || fits_view(problem.epilogue.residual, 1));
}

struct short_axis {
    int taps, stride, dilation, pad;
};

inline short_axis make_short_axis(const convi_axis &axis)
{
    return {int(axis.taps), int(axis.stride), int(axis.dilation), int(axis.pad)};
}

struct quad_epilogue : epilogue {
    bool whole_quads;
    int spacing; /* Between the channels of a quad; 1 if they are whole. */
};

/* Quads are counted from the start of each run of `filters` channels. */
inline quad_epilogue make_quad_epilogue(const convi_problem &problem, ptrdiff_t filters)
{
    return {
        make_epilogue(problem, 1),
        has_whole_quads(problem.out, filters) &&
            (!problem.epilogue.has_residual || has_whole_quads(problem.epilogue.residual, filters)),
        1};
}

/* What an H100 loses where a channels-last output is stored float by float, in parts of sectors. */
inline double ragged_seconds(const convi_problem &problem, ptrdiff_t filters)
{
    constexpr double FLOAT_RATE = 1.9e11;
    const bool is_ragged = problem.out.c_stride == 1 && !has_whole_quads(problem.out, filters);
    return is_ragged ? double(convi_element_count(&problem.out)) / FLOAT_RATE : 0;
}

inline void bind(quad_epilogue &finish, const convi_operands &operands)
{
    bind(static_cast<epilogue &>(finish), operands);
    finish.whole_quads &= starts_quad(finish.out.data) && starts_quad(finish.residual.data);
}

__device__ __forceinline__ float &lane(float4 &quad, int index)
{
    return index == 0 ? quad.x : index == 1 ? quad.y : index == 2 ? quad.z : quad.w;
}

__device__ __forceinline__ void add(float4 &sum, float4 term)
{
    sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

template <class Lanes = float4> __device__ __forceinline__ Lanes spread(float value)
{
    if constexpr (sizeof(Lanes) == sizeof value)
        return value;
    else
        return {value, value, value, value};
}

__device__ __forceinline__ void multiply_add(float &sum, float a, float b)
{
    sum = fmaf(a, b, sum);
}

__device__ __forceinline__ void multiply_add(float4 &sum, float4 a, float4 b)
{
    sum = {fmaf(a.x, b.x, sum.x), fmaf(a.y, b.y, sum.y), fmaf(a.z, b.z, sum.z),
           fmaf(a.w, b.w, sum.w)};
}

/* Calls body(a float4 or a float of the sums, its place in the image). */
template <int COUNT, class Lanes, class Body>
__device__ __forceinline__ void for_quads(const quad_epilogue &finish, const view &image,
                                          position first, position jump, Lanes lanes,
                                          float4 (&sums)[COUNT], Body body)
{
    float *at = static_cast<float *>(image.data) + offset(image, first);
    const ptrdiff_t step = offset(image, jump);
    if (finish.whole_quads) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (lanes(i) > 0)
                body(sums[i], *reinterpret_cast<float4 *>(at + i * step));
        return;
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++, at += step)
#pragma unroll
        for (int c = 0; c < QUAD; c++)
            if (c * finish.spacing < lanes(i))
                body(lane(sums[i], c), at[c * finish.spacing * image.c_stride]);
}

__device__ __forceinline__ void add(float &sum, float term)
{
    sum += term;
}

/* Finishes and stores quad i, which lies i jumps from `first`, where lanes(i) channels are left. */
template <int COUNT, class Lanes>
__device__ __forceinline__ void store_quads(const quad_epilogue &finish, position first,
                                            position jump, Lanes lanes, float4 (&sums)[COUNT])
{
    if (finish.has_residual)
        for_quads(finish, finish.residual, first, jump, lanes, sums,
                  [](auto &sum, auto &place) { add(sum, place); });
    if (finish.has_activation) {
#pragma unroll
        for (int i = 0; i < COUNT * QUAD; i++) {
            float &sum = lane(sums[i / QUAD], i % QUAD);
            sum = convi_activate(finish.activation, sum);
        }
    }
    for_quads(finish, finish.out, first, jump, lanes, sums,
              [](auto &sum, auto &place) { __stwb(&place, sum); });
}

} // namespace convi

#endif
