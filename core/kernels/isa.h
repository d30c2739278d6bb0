/* What every microkernel's source includes. CMake defines CONVI_ISA as the back end's name. */
#ifndef CONVI_ISA_H
#define CONVI_ISA_H

#include "backend/activation.h"
#include "base/types.h"
#include "kernels/kernels.h"

#include "tiles.h"
#include "vec.h"

#ifdef REAL_IS_DOUBLE
#include "kernels/vec_f64.h"
#endif

/* A back end may define this, to open a microkernel whose accumulators leave few registers free. */
#ifndef CLAIM_REGISTERS
#define CLAIM_REGISTERS() ((void)0)
#endif

#define ISA_PASTE(name, isa) convi_##name##_##isa
#define ISA_EXPAND(name, isa) ISA_PASTE(name, isa)
#define ISA_F32_NAME(name) ISA_EXPAND(name, CONVI_ISA)
#define ISA_F64_NAME(name) ISA_EXPAND(name##_f64, CONVI_ISA)
#define ISA_NAME REAL_CHOICE(ISA_F32_NAME, ISA_F64_NAME)

extern const convi_line_kernels ISA_NAME(line);
extern const convi_compare_kernels ISA_NAME(compare);
extern const convi_direct_kernel ISA_NAME(direct)[];
extern const convi_pool_kernels ISA_NAME(pool);
extern const convi_pool_line_kernels ISA_NAME(pool_lines)[];
extern const convi_pixel_kernel ISA_NAME(pool_pixels)[];
extern const convi_plane_kernel ISA_NAME(planes)[];
extern const convi_row_kernel ISA_NAME(row)[];
extern const convi_stencil_kernel ISA_NAME(stencil)[];
extern const convi_symmetric_kernels ISA_NAME(symmetric);
extern const convi_resample_kernels ISA_NAME(resample);
extern const convi_resize_kernels ISA_NAME(resize);
extern const convi_box_kernels ISA_NAME(box);
convi_band_kernel ISA_NAME(band_product);
extern const convi_missing_kernels ISA_NAME(missing);
extern const convi_fft_kernels ISA_NAME(fft);
extern const convi_median_kernels ISA_NAME(median);
extern const convi_band_kernels ISA_NAME(bands);
extern const convi_integer_kernels ISA_NAME(integer);
convi_halving_kernel ISA_NAME(halve);
void ISA_NAME(stage_border)(const convi_staging *staging);
extern const convi_extremum_kernels ISA_NAME(extremum_8), ISA_NAME(extremum_16),
    ISA_NAME(extremum_32), ISA_NAME(extremum_64);
extern const convi_score_kernels ISA_NAME(score);
extern const struct convi_elementwise_kernels ISA_NAME(elementwise);

INLINE vec vec_div(vec a, vec b)
{
    return a / b; /* ARMv7 does it lane by lane. */
}

INLINE real sum_of_lanes(vec a)
{
    real lanes[LANES], total = 0;
    vec_store(lanes, a);
    UNROLLED_FOR (int i = 0; i < LANES; i++)
        total += lanes[i];
    return total;
}

/*
 * A step of a compensated sum (Dekker's Fast2Sum). Adds `rest` to `*total`, and returns the
 * rounding error, to which the caller adds the next terms.
 */
INLINE vec carry_into(vec *total, vec rest)
{
    const vec sum = vec_add(*total, rest), lost = vec_sub(rest, vec_sub(sum, *total));
    *total = sum;
    return vec_if_less(vec_abs(sum), vec_set(__builtin_inff()), lost, vec_set(0));
}

/* Multiplies by the reciprocal. The scalar back end divides, since it may have no FMA. */
INLINE vec divide_by(vec sum, real divisor, convi_inverse inverse)
{
    return LANES > 1 ? vec_fma(sum, vec_set(inverse.high), vec_mul(sum, vec_set(inverse.low)))
                     : vec_div(sum, vec_set(divisor));
}

/* The vector form of convi_activate(). Every CPU microkernel's epilogue calls this one. */
INLINE vec vec_activate(convi_activation activation, vec value)
{
    return vec_clamp(value, vec_set(activation.min), vec_set(activation.max));
}

/* Clamps to the range of an integer type. store_vectors() saturates only values below 2^31. */
INLINE vec vec_saturate(conv_type type, vec value)
{
    const convi_type_traits traits = convi_traits(type);
    return traits.is_integer
               ? vec_clamp(value, vec_set((real)traits.min), vec_set((real)traits.max))
               : value;
}

#ifdef REAL_IS_DOUBLE

/* Doubles are converted to and from other types only by the line kernels. */
#define DISPATCH_TYPE(type, function, ...) ((void)(type), function(CONV_F64, __VA_ARGS__))

INLINE vec load_samples(conv_type type, const char *from)
{
    (void)type;
    return vec_load((const double *)from);
}

INLINE void store_vectors(conv_type type, void *to, const vec *values, int count)
{
    (void)type;
    UNROLLED_FOR (int i = 0; i < count; i++)
        vec_store((double *)to + i * LANES, values[i]);
}

#else

/* Calls function(type, ...) with `type`, one of CONVI_TYPES_WITHIN_F32, as a constant. */
#define DISPATCH_TYPE(type, function, ...)                                                         \
    do {                                                                                           \
        switch (type) {                                                                            \
        case CONV_F32:                                                                             \
            function(CONV_F32, __VA_ARGS__);                                                       \
            break;                                                                                 \
        case CONV_U8:                                                                              \
            function(CONV_U8, __VA_ARGS__);                                                        \
            break;                                                                                 \
        case CONV_U16:                                                                             \
            function(CONV_U16, __VA_ARGS__);                                                       \
            break;                                                                                 \
        case CONV_I16:                                                                             \
            function(CONV_I16, __VA_ARGS__);                                                       \
            break;                                                                                 \
        case CONVI_TYPES_BEYOND_F32:                                                               \
            __builtin_unreachable();                                                               \
        }                                                                                          \
    } while (0)

/* Loads LANES contiguous samples as floats. */
INLINE vec load_samples(conv_type type, const char *from)
{
    switch (type) {
    case CONV_F32:
        return vec_load((const float *)from);
    case CONV_U8:
        return vec_load_u8((const uint8_t *)from);
    case CONV_U16:
        return vec_load_u16((const uint16_t *)from);
    case CONV_I16:
        return vec_load_i16((const int16_t *)from);
    case CONVI_TYPES_BEYOND_F32:
        break;
    }
    __builtin_unreachable();
}

/* Stores `count` vectors as contiguous samples. `count` must be a compile-time constant. */
INLINE void store_vectors(conv_type type, void *to, const vec *values, int count)
{
    switch (type) {
    case CONV_F32:
        UNROLLED_FOR (int i = 0; i < count; i++)
            vec_store((float *)to + i * LANES, values[i]);
        return;
    case CONV_U8:
        UNROLLED_FOR (int i = 0; i < count; i += 4)
            vec_store_u8((uint8_t *)to + i * LANES, values + i, count - i < 4 ? count - i : 4);
        return;
    case CONV_U16:
        UNROLLED_FOR (int i = 0; i < count; i += 2)
            vec_store_u16((uint16_t *)to + i * LANES, values + i, count - i < 2 ? count - i : 2);
        return;
    case CONV_I16:
        UNROLLED_FOR (int i = 0; i < count; i += 2)
            vec_store_i16((int16_t *)to + i * LANES, values + i, count - i < 2 ? count - i : 2);
        return;
    case CONVI_TYPES_BEYOND_F32:
        break;
    }
    __builtin_unreachable();
}

#endif

/* Prefetches the rows of `ahead` up to column `x`. `*done_bytes` tracks how far it has come. */
INLINE void prefetch_up_to(const convi_prefetch *ahead, ptrdiff_t x, ptrdiff_t *done_bytes)
{
    if (ahead->count == 0)
        return;
    const ptrdiff_t end = ahead->start + x * ahead->column_bytes;
    for (; *done_bytes < end; *done_bytes += 2 * CONVI_CACHE_LINE) {
        ptrdiff_t i = ahead->count;
        do {
            const uintptr_t at = (uintptr_t)ahead->rows[i - 1] + *done_bytes;
            prefetch_far(at);
            prefetch_far(at + CONVI_CACHE_LINE);
        } while (--i != 0);
    }
}

#endif
