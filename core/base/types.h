/*
 * The element types and their traits, for host and CUDA code.
 *
 * Code that depends on a type either reads its traits, or has a switch without a default. A new
 * type is then a compile error (-Werror=switch) wherever it is not handled.
 */
#ifndef CONVI_BASE_TYPES_H
#define CONVI_BASE_TYPES_H

#include "base/anywhere.h"
#include "base/real.h"

#include <conv/tensor.h>

#include <math.h>
#include <stdbool.h>

typedef struct convi_type_traits {
    const char *name; /* NULL for a value that is no conv_type. */
    bool is_integer;
    double min, max; /* Infinite for a floating-point type. */
} convi_type_traits;

CONVI_ANYWHERE static inline convi_type_traits convi_traits(conv_type type)
{
    /* clang-format off */
    const convi_type_traits f32 = {"f32", false, -INFINITY, INFINITY},
                            f64 = {"f64", false, -INFINITY, INFINITY},
                            u8  = {"u8",  true,  0,         UINT8_MAX},
                            u16 = {"u16", true,  0,         UINT16_MAX},
                            i16 = {"i16", true,  INT16_MIN, INT16_MAX},
                            i64 = {"i64", true,  -0x1p63,   0x1p63},
                            unknown = {NULL, false, 0, 0};
    switch (type) {
    case CONV_F32: return f32;
    case CONV_F64: return f64;
    case CONV_U8:  return u8;
    case CONV_U16: return u16;
    case CONV_I16: return i16;
    case CONV_I64: return i64;
    }
    /* clang-format on */
    return unknown;
}

CONVI_ANYWHERE static inline bool convi_is_integer(conv_type type)
{
    return convi_traits(type).is_integer;
}

/* The largest magnitude of a sample. */
CONVI_ANYWHERE static inline double convi_largest_magnitude(conv_type type)
{
    const convi_type_traits traits = convi_traits(type);
    return traits.max > -traits.min ? traits.max : -traits.min;
}

/* A set of types has one bit for each. */
typedef enum convi_type_set {
    CONVI_TYPES_F32 = 1 << CONV_F32,
    CONVI_TYPES_U8 = 1 << CONV_U8,
    CONVI_TYPES_F32_U8_U16 = 1 << CONV_F32 | 1 << CONV_U8 | 1 << CONV_U16,
    /* The types of samples whose every value a float holds. */
    CONVI_TYPES_WITHIN_F32 = CONVI_TYPES_F32_U8_U16 | 1 << CONV_I16,
    /* The types that an image may have. */
    CONVI_SAMPLE_TYPES = CONVI_TYPES_WITHIN_F32 | 1 << CONV_F64
} convi_type_set;

/* The types of images that a source computes in reals. */
#define CONVI_REAL_TYPES REAL_CHOICE(CONVI_TYPES_WITHIN_F32, CONVI_SAMPLE_TYPES)

static inline bool convi_set_has_type(convi_type_set set, conv_type type)
{
    return (unsigned)set >> type & 1;
}

/*
 * `case CONVI_NOT_SAMPLE_TYPES: break;` ends a switch over an image's type, and
 * __builtin_unreachable() follows it. convi_layout_read() has refused these types.
 */
#define CONVI_NOT_SAMPLE_TYPES CONV_I64

/* The same, for code that sees only CONVI_TYPES_WITHIN_F32. */
#define CONVI_TYPES_BEYOND_F32                                                                     \
    CONVI_NOT_SAMPLE_TYPES:                                                                        \
    case CONV_F64

/* Loads one sample of an image, exactly. */
CONVI_ANYWHERE static inline double convi_sample_f64(conv_type type, const void *at)
{
    switch (type) {
    case CONV_F32:
        return *(const float *)at;
    case CONV_F64:
        return *(const double *)at;
    case CONV_U8:
        return *(const uint8_t *)at;
    case CONV_U16:
        return *(const uint16_t *)at;
    case CONV_I16:
        return *(const int16_t *)at;
    case CONVI_NOT_SAMPLE_TYPES:
        break;
    }
    __builtin_unreachable();
}

/* Loads one sample of an image. An f64 one is rounded. */
CONVI_ANYWHERE static inline float convi_sample(conv_type type, const void *at)
{
    switch (type) {
    case CONV_F32:
        return *(const float *)at;
    case CONV_F64:
        return (float)*(const double *)at;
    case CONV_U8:
        return *(const uint8_t *)at;
    case CONV_U16:
        return *(const uint16_t *)at;
    case CONV_I16:
        return *(const int16_t *)at;
    case CONVI_NOT_SAMPLE_TYPES:
        break;
    }
    __builtin_unreachable();
}

#define convi_real_sample REAL_CHOICE(convi_sample, convi_sample_f64)

/* Rounds half to even into the range of an integer type of up to 32 bits. NaN becomes 0. */
CONVI_ANYWHERE static inline int convi_round_to(conv_type type, double value)
{
    const convi_type_traits traits = convi_traits(type);
    const double raised = value > traits.min ? value : value == value ? traits.min : 0;
    return (int)rint(raised < traits.max ? raised : traits.max);
}

/* Stores one sample of an image, converted as any output is. */
CONVI_ANYWHERE static inline void convi_store_sample(conv_type type, void *at, double value)
{
    switch (type) {
    case CONV_F32:
        *(float *)at = (float)value;
        return;
    case CONV_F64:
        *(double *)at = value;
        return;
    case CONV_U8:
        *(uint8_t *)at = (uint8_t)convi_round_to(CONV_U8, value);
        return;
    case CONV_U16:
        *(uint16_t *)at = (uint16_t)convi_round_to(CONV_U16, value);
        return;
    case CONV_I16:
        *(int16_t *)at = (int16_t)convi_round_to(CONV_I16, value);
        return;
    case CONVI_NOT_SAMPLE_TYPES:
        break;
    }
    __builtin_unreachable();
}

#endif
