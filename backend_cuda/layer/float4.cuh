/* Four neighbouring channels of a pixel, which is what a thread of a layer's kernel moves. */
#ifndef CONVI_CUDA_LAYER_FLOAT4_CUH
#define CONVI_CUDA_LAYER_FLOAT4_CUH

#include "backend/accuracy.h"
#include "backend_cuda/epilogue.cuh"

namespace convi
{

constexpr int QUAD = 4;

inline bool starts_quad(const void *data)
{
    return reinterpret_cast<uintptr_t>(data) % sizeof(float4) == 0;
}

/* Returns NULL, or the reason why no algorithm for layers takes the problem. */
inline const char *check_layer(const convi_problem &p)
{
    if (!p.weights || (p.filter_stride == 0 && p.out.c > 1))
        return "it needs 4-D weights";
    const auto stays_inside = [](const convi_axis &axis, ptrdiff_t inputs, ptrdiff_t outputs) {
        return axis.pad <= 0 &&
               (outputs - 1) * axis.stride - axis.pad + convi_window_span(&axis) <= inputs;
    };
    if (!isfinite(p.border_value) ||
        (p.border != CONV_BORDER_CONSTANT &&
         !(stays_inside(p.y, p.in.h, p.out.h) && stays_inside(p.x, p.in.w, p.out.w))))
        return "it needs a constant, finite border";
    if (p.out.type != CONV_F32 || (p.epilogue.has_residual && p.epilogue.residual.type != CONV_F32))
        return "it needs an output and a residual of f32";
    const bool fits = fits_axis(p.y, p.out.h) && fits_axis(p.x, p.out.w) && fits_views(p, 1, 1);
    return fits ? nullptr : TOO_LARGE_FOR_INT;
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
    return {make_epilogue(problem, 1),
            convi_is_float4_aligned(&problem.out, filters) &&
                (!problem.epilogue.has_residual ||
                 convi_is_float4_aligned(&problem.epilogue.residual, filters)),
            1};
}

/* What an H100 loses where a channels-last output is stored float by float, in parts of sectors. */
inline double ragged_seconds(const convi_problem &problem, ptrdiff_t filters)
{
    constexpr double FLOAT_RATE = 1.9e11;
    const bool is_ragged =
        problem.out.c_stride == 1 && !convi_is_float4_aligned(&problem.out, filters);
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
