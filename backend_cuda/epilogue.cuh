/* Loads and stores samples of any type, and applies the epilogue: residual, activation, store. */
#ifndef CONVI_CUDA_EPILOGUE_CUH
#define CONVI_CUDA_EPILOGUE_CUH

#include "backend_cuda/view.cuh"

#include <type_traits>

namespace convi
{

/*
 * Calls `body` with `data` as a pointer to samples of `type`. This is the back end's one dispatch
 * on types. nvcc checks no switch in device code, but the host compiler checks this one.
 */
#pragma nv_exec_check_disable
template <class Body>
__host__ __device__ __forceinline__ void with_samples(conv_type type, void *data, Body body)
{
#ifdef REAL_IS_DOUBLE
    if (type == CONV_F64)
        return body(static_cast<double *>(data));
#endif
    if (type == CONV_F32) /* Tested apart, so that nvcc schedules the common type first. */
        return body(static_cast<float *>(data));
    switch (type) {
    case CONV_U8:
        return body(static_cast<uint8_t *>(data));
    case CONV_I16:
        return body(static_cast<int16_t *>(data));
    case CONV_U16:
    case CONV_F32:
    case CONVI_TYPES_BEYOND_F32:
        break;
    }
    body(static_cast<uint16_t *>(data));
}

__device__ __forceinline__ real load_sample(conv_type type, void *data, ptrdiff_t index)
{
    real value;
    with_samples(type, data, [&](const auto *samples) { value = samples[index]; });
    return value;
}

/* The conversions to integers round half to even, saturate, and turn NaN into 0. */

__device__ __forceinline__ void store_sample(float *at, float value)
{
    *at = value;
}

__device__ __forceinline__ void store_sample(uint8_t *at, float value)
{
    unsigned rounded;
    asm("cvt.rni.u8.f32 %0, %1;" : "=r"(rounded) : "f"(value));
    *at = uint8_t(rounded);
}

__device__ __forceinline__ void store_sample(uint16_t *at, float value)
{
    uint16_t rounded;
    asm("cvt.rni.u16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
    *at = rounded;
}

__device__ __forceinline__ void store_sample(int16_t *at, float value)
{
    int16_t rounded;
    asm("cvt.rni.s16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
    *at = rounded;
}

/* A cvt from f64 would not turn NaN into 0. */
template <class T> __device__ __forceinline__ void store_sample(T *at, double value)
{
    if constexpr (std::is_integral_v<T>) {
        constexpr double MIN = std::is_signed_v<T> ? -0x1p15 : 0,
                         MAX = MIN + (1 << 8 * sizeof(T)) - 1;
        *at = isnan(value) ? T(0) : T(__double2int_rn(fmin(fmax(value, MIN), MAX)));
    } else {
        *at = T(value);
    }
}

__device__ __forceinline__ void store_sample(conv_type type, void *data, ptrdiff_t index,
                                             real value)
{
    with_samples(type, data, [&](auto *samples) { store_sample(samples + index, value); });
}

/* Unlike fmaxf(), propagates NaN. */
__device__ __forceinline__ float max_or_nan(float a, float b)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a > b || isnan(a) ? a : b;
#endif
}

__device__ __forceinline__ double max_or_nan(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

__device__ __forceinline__ float min_or_nan(float a, float b)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a < b || isnan(a) ? a : b;
#endif
}

/* What is done to an accumulator. Kernels add the bias themselves, after the last product. */
struct epilogue {
    view out, residual;
    bool has_residual, has_activation;
    convi_activation activation;
};

/* `row_stride` is the distance, in image rows, between a thread's accumulators. */
inline epilogue make_epilogue(const convi_problem &problem, ptrdiff_t row_stride)
{
    return {
        make_view(problem.out, row_stride),
        problem.epilogue.has_residual ? make_view(problem.epilogue.residual, row_stride) : view{},
        problem.epilogue.has_residual, convi_has_activation(&problem), problem.epilogue.activation};
}

inline void bind(epilogue &output, const convi_operands &operands)
{
    output.out.data = convi_pointer(operands.out);
    if (output.has_residual)
        output.residual.data = convi_pointer(operands.residual);
}

/* Calls body(row, its address) for the first `count` of ROWS rows of a tile. */
template <int ROWS, class Body>
__device__ __forceinline__ void for_rows(const view &image, position top, int count, Body body)
{
    const ptrdiff_t first = offset(image, top);
    with_samples(image.type, image.data, [&](auto *at) {
        at += first;
#pragma unroll
        for (int row = 0; row < ROWS; row++, at += image.tile_row_stride)
            if (row < count)
                body(row, at);
    });
}

/*
 * Applies the epilogue to the first `count` accumulators, and stores them from `top` down. With a
 * warp's threads on neighbouring columns, the stores coalesce whatever the alignment.
 */
template <int ROWS>
__device__ __forceinline__ void store_column(const epilogue &output, position top, int count,
                                             real (&acc)[ROWS])
{
    if (output.has_residual)
        for_rows<ROWS>(output.residual, top, count, [&](int row, auto *at) { acc[row] += *at; });
    if (output.has_activation) {
#pragma unroll
        for (real &sum : acc)
            sum = convi_activate(output.activation, sum);
    }
    const auto store = [&](int row, auto *at) { store_sample(at, acc[row]); };
    if (count >= ROWS) /* A full tile needs no bounds check for each row. */
        for_rows<ROWS>(output.out, top, ROWS, store);
    else
        for_rows<ROWS>(output.out, top, count, store);
}

/* Estimates a thread's instructions for addressing and storing its outputs. */
inline double store_cost(int outputs)
{
    return 100 + 3 * outputs;
}

} // namespace convi

#endif
