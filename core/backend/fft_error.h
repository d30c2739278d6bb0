/*
 * Decides whether an output of an FFT convolution meets the bounds of docs/convolution.md. Host
 * code and the kernels of every device share this file.
 *
 * With P the largest magnitude that was transformed, and S the sum of a filter's absolute weights,
 * every output of a tile errs by at most CONVI_FFT_ERROR_* * P * S. The bounds are relative to M,
 * the largest magnitude in an output's own window, so they hold where M is not far below P.
 */
#ifndef CONVI_BACKEND_FFT_ERROR_H
#define CONVI_BACKEND_FFT_ERROR_H

#include "backend/activation.h"

#ifndef __OPENCL_C_VERSION__
#include <float.h>
#include <math.h>
#include <stdbool.h>
#endif

/* The largest that was measured in f32 is 1.2e-6: random signs under a single weight. */
#define CONVI_FFT_ERROR_F32 1.5e-6f
#define CONVI_FFT_ERROR_F64 1e-14f

#define CONVI_FFT_ERROR REAL_CHOICE(CONVI_FFT_ERROR_F32, CONVI_FFT_ERROR_F64)

/* With P and S within these limits, a transform in reals neither overflows nor underflows. */
#define CONVI_FFT_MIN_MAGNITUDE REAL_CHOICE(1e-12f, 1e-250)
#define CONVI_FFT_MAX_MAGNITUDE REAL_CHOICE(1e12f, 1e250)

/*
 * A magnitude code is the upper 16 bits of abs(x), rounded to odd. Codes are ordered as
 * magnitudes are, only zero has the code 0, and NaN comes above infinity.
 */
enum {
    CONVI_CODE_INFINITY = REAL_CHOICE(0x7f80, 0x7ff0),
    CONVI_CODE_SHIFT = 8 * sizeof(real) - 16
};

#ifdef __OPENCL_C_VERSION__
typedef REAL_CHOICE(uint, ulong) convi_real_word;
#else
typedef REAL_CHOICE(unsigned, unsigned long long) convi_real_word;
#endif

typedef union convi_float_bits {
    real value;
    convi_real_word bits;
} convi_float_bits;

CONVI_ANYWHERE static inline unsigned convi_magnitude_code(real x)
{
    const convi_float_bits number = {x};
    const convi_real_word low = ((convi_real_word)1 << CONVI_CODE_SHIFT) - 1;
    return (unsigned)((number.bits | ((number.bits & low) + low)) >> CONVI_CODE_SHIFT) & 0x7fff;
}

/* At least the magnitude of every number with this finite code. */
CONVI_ANYWHERE static inline real convi_code_ceiling(unsigned code)
{
    convi_float_bits number;
    number.bits = ((convi_real_word)(code + 1) << CONVI_CODE_SHIFT) - 1;
    return number.value;
}

/* Numbers with this code, or a higher one, have at least the given magnitude. */
CONVI_ANYWHERE static inline unsigned convi_code_reaching(real magnitude)
{
    return magnitude > 0 ? convi_magnitude_code(magnitude) + 2 : 0;
}

CONVI_ANYWHERE static inline bool convi_fits_fft(real magnitude)
{
    return magnitude == 0 ||
           (magnitude >= CONVI_FFT_MIN_MAGNITUDE && magnitude <= CONVI_FFT_MAX_MAGNITUDE);
}

/* Which of the documented bounds an output must meet. In f64, each is 1e-12 * M * S. */
typedef enum convi_bound {
    CONVI_BOUND_WINDOW, /* 1e-4 * M * S */
    CONVI_BOUND_OUTPUT, /* That, and 1e-3 * output + 1e-12 * M * S unless a sample is negative. */
    CONVI_BOUND_INTEGER /* 0.05 + 2e-6 * M * S, before rounding. */
} convi_bound;

/* What the bounds need to know of a filter. */
typedef struct convi_filter_norm {
    float gain; /* S */
    int bound;  /* A convi_bound. */
} convi_filter_norm;

typedef struct convi_error_limits {
    unsigned window_code; /* The code of M must be at least this. */
    /* Where M is below this code, the output must be below `negative` or reach `positive`. */
    unsigned output_code;
    real negative, positive;
} convi_error_limits;

/* A tenth of each bound is left for the rounding of the result. */
CONVI_ANYWHERE static inline convi_error_limits convi_limits_of(convi_filter_norm filter,
                                                                real relative_error, real peak)
{
    convi_error_limits limits = {0, 0, 0, 0};
    if (REAL_IS_F64) {
        limits.window_code = convi_code_reaching(peak * (relative_error / 9e-13f));
        limits.negative =
            filter.bound == CONVI_BOUND_OUTPUT ? -peak * relative_error * filter.gain : 0;
        return limits;
    }
    limits.window_code = convi_code_reaching(filter.bound == CONVI_BOUND_INTEGER
                                                 ? peak * (relative_error / 1.8e-6f) -
                                                       (0.045f / 1.8e-6f) / (filter.gain + FLT_MIN)
                                                 : peak * (relative_error / 9e-5f));
    if (filter.bound == CONVI_BOUND_OUTPUT) {
        limits.output_code = convi_code_reaching(peak * (relative_error / 9e-13f));
        limits.negative = -peak * relative_error * filter.gain;
        limits.positive = peak * (relative_error / 9e-4f) * filter.gain;
    }
    return limits;
}

/* An output below `negative` proves that its window holds a negative sample. */
CONVI_ANYWHERE static inline bool convi_is_accurate(convi_error_limits limits, unsigned window_code,
                                                    real output)
{
    return (window_code >= limits.window_code) &
           ((window_code >= limits.output_code) | (output < limits.negative) |
            (output >= limits.positive));
}

/* Raises to zero an output that may be negative by its error alone. */
CONVI_ANYWHERE static inline real convi_without_negative_noise(convi_error_limits limits,
                                                               real output)
{
    return ((output < 0) & (output >= limits.negative)) ? 0 : output;
}

/*
 * Windows that hold an infinity are resolved by counting. The indicator of one sign of infinity is
 * correlated with convi_sign_weight() of the filter, which gives p + base * n for p products of
 * that sign and n of the other. A weight of zero counts as both, since 0 * inf is NaN.
 * `base` is a power of two above twice the filter's taps.
 */
CONVI_ANYWHERE static inline real convi_sign_base(real taps)
{
    real base = 4;
    while (base <= 2 * taps)
        base *= 2;
    return base;
}

#if !defined(__OPENCL_C_VERSION__) || defined(cl_khr_fp64)

CONVI_ANYWHERE static inline double convi_sign_weight(real weight, double base)
{
    return (weight >= 0 ? 1 : 0) + (weight <= 0 ? base : 0);
}

/* Bit 0 is set if p > 0, and bit 1 if n > 0. */
CONVI_ANYWHERE static inline int convi_counted_signs(double count, double base)
{
    const double n = (count * (1 / base) + 0x1.8p52) - 0x1.8p52; /* Rounded to a whole number. */
    return (count - n * base > 0.5) + 2 * (n > 0.5);
}

/* Rounds value * factor to a real. One that passes REAL_MAX by at most CONVI_SATURATION stays
 * finite. */
CONVI_ANYWHERE static inline real convi_narrow_scaled(double value, double factor)
{
    const real rounded = (real)(value * factor),
               reduced = (real)(value * (factor / CONVI_SATURATION));
    const real largest = reduced < 0 ? -REAL_MAX : REAL_MAX;
    const int overflows = (rounded > REAL_MAX) | (rounded < -REAL_MAX);
    return (overflows & (reduced <= REAL_MAX) & (reduced >= -REAL_MAX)) ? largest : rounded;
}

#endif

#endif
