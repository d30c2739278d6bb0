/*
 * The floating-point mode that conv computes in: round to nearest, and trap nothing. On x86,
 * where denormals can be a hundred times slower, they are also taken as zero.
 */
#ifndef CONVI_FLOAT_MODE_H
#define CONVI_FLOAT_MODE_H

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "conv needs NaN and infinity: build it without -ffast-math"
#endif

#include <stdbool.h>

#ifdef __x86_64__

#include <xmmintrin.h>

typedef unsigned convi_float_mode;

/* Returns the caller's mode, for convi_float_mode_leave(). */
static inline convi_float_mode convi_float_mode_enter(void)
{
    enum { DENORMALS_ARE_ZERO = 0x40 };
    const convi_float_mode callers = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK | _MM_ROUND_NEAREST | _MM_FLUSH_ZERO_ON | DENORMALS_ARE_ZERO);
    return callers;
}

static inline void convi_float_mode_leave(convi_float_mode callers)
{
    _mm_setcsr(callers);
}

/* Whether this thread has had an overflow since it last asked, or entered the mode. */
static inline bool convi_take_overflow(void)
{
    const unsigned state = _mm_getcsr();
    if (state & _MM_EXCEPT_OVERFLOW)
        _mm_setcsr(state & ~(unsigned)_MM_EXCEPT_OVERFLOW);
    return state & _MM_EXCEPT_OVERFLOW;
}

/* Until the mode is left, a result that overflows is the largest float. */
static inline void convi_round_toward_zero(void)
{
    _mm_setcsr(_mm_getcsr() | _MM_ROUND_TOWARD_ZERO);
}

#else

#include <fenv.h>

typedef fenv_t convi_float_mode;

static inline convi_float_mode convi_float_mode_enter(void)
{
    convi_float_mode callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static inline void convi_float_mode_leave(convi_float_mode callers)
{
    fesetenv(&callers);
}

static inline bool convi_take_overflow(void)
{
    const bool overflowed = fetestexcept(FE_OVERFLOW);
    if (overflowed)
        feclearexcept(FE_OVERFLOW);
    return overflowed;
}

static inline void convi_round_toward_zero(void)
{
    fesetround(FE_TOWARDZERO);
}

#endif

/* Whether vectors follow convi_round_toward_zero(). ARMv7's NEON always rounds to nearest. */
#ifdef __arm__
#define CONVI_VECTORS_ROUND_TOWARD_ZERO false
#else
#define CONVI_VECTORS_ROUND_TOWARD_ZERO true
#endif

#endif
