/* What the kernels for layers share: float4 vectors of adjacent channels, and their epilogue. */
#ifndef CONVI_CUDA_LAYER_FLOAT4_CUH
#define CONVI_CUDA_LAYER_FLOAT4_CUH

#include "backend_cuda/epilogue.cuh"

namespace convi
{

inline bool is_float4_address(const void *data)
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

struct int_axis {
    int taps, stride, dilation, pad;
};

inline int_axis make_int_axis(const convi_axis &axis)
{
    return {int(axis.taps), int(axis.stride), int(axis.dilation), int(axis.pad)};
}

struct float4_epilogue : epilogue {
    bool is_vectorised;
    int spacing; /* Between a vector's channels; 1 if it is stored as a float4. */
};

/* Vectors are counted from the start of each group of `filters` channels. */
inline float4_epilogue make_float4_epilogue(const convi_problem &problem, ptrdiff_t filters)
{
    return {make_epilogue(problem, 1),
            convi_is_float4_aligned(&problem.out, filters) &&
                (!problem.epilogue.has_residual ||
                 convi_is_float4_aligned(&problem.epilogue.residual, filters)),
            1};
}

/* The time that an H100 loses on scalar stores to a channels-last output, in partial sectors. */
inline double scalar_store_seconds(const convi_problem &problem, ptrdiff_t filters)
{
    constexpr double FLOAT_RATE = 1.9e11;
    const bool is_scalar =
        problem.out.c_stride == 1 && !convi_is_float4_aligned(&problem.out, filters);
    return is_scalar ? double(convi_element_count(&problem.out)) / FLOAT_RATE : 0;
}

inline void bind(float4_epilogue &output, const convi_operands &operands)
{
    bind(static_cast<epilogue &>(output), operands);
    output.is_vectorised &=
        is_float4_address(output.out.data) && is_float4_address(output.residual.data);
}

__device__ __forceinline__ float &lane(float4 &vector, int index)
{
    return index == 0 ? vector.x : index == 1 ? vector.y : index == 2 ? vector.z : vector.w;
}

__device__ __forceinline__ void add(float4 &sum, float4 term)
{
    sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

template <class Lanes = float4> __device__ __forceinline__ Lanes broadcast(float value)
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

/* Calls body(accumulator, its element of `image`), on float4s if possible and else on floats. */
template <int COUNT, class Lanes, class Body>
__device__ __forceinline__ void for_vectors(const float4_epilogue &output, const view &image,
                                            position first, position delta, Lanes lanes,
                                            float4 (&acc)[COUNT], Body body)
{
    float *at = static_cast<float *>(image.data) + offset(image, first);
    const ptrdiff_t stride = offset(image, delta);
    if (output.is_vectorised) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (lanes(i) > 0)
                body(acc[i], *reinterpret_cast<float4 *>(at + i * stride));
        return;
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++, at += stride)
#pragma unroll
        for (int c = 0; c < VECTOR; c++)
            if (c * output.spacing < lanes(i))
                body(lane(acc[i], c), at[c * output.spacing * image.c_stride]);
}

__device__ __forceinline__ void add(float &sum, float term)
{
    sum += term;
}

/* Applies the epilogue, and stores lanes(i) channels of vector i at first + i * delta. */
template <int COUNT, class Lanes>
__device__ __forceinline__ void store_vectors(const float4_epilogue &output, position first,
                                              position delta, Lanes lanes, float4 (&acc)[COUNT])
{
    if (output.has_residual)
        for_vectors(output, output.residual, first, delta, lanes, acc,
                    [](auto &sum, auto &place) { add(sum, place); });
    if (output.has_activation) {
#pragma unroll
        for (int i = 0; i < COUNT * VECTOR; i++) {
            float &sum = lane(acc[i / VECTOR], i % VECTOR);
            sum = convi_activate(output.activation, sum);
        }
    }
    for_vectors(output, output.out, first, delta, lanes, acc,
                [](auto &sum, auto &place) { __stwb(&place, sum); });
}

} // namespace convi

#endif
