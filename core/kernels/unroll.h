/* Unrolling and inlining. An array of accumulators stays in registers only if its loops unroll. */
#ifndef CONVI_UNROLL_H
#define CONVI_UNROLL_H

#include "base/real.h"

#include <stddef.h>

#define INLINE static inline __attribute__((always_inline))

#ifndef __clang__
#define UNROLLED_FOR _Pragma("GCC unroll 32") for
#elif __has_feature(undefined_behavior_sanitizer)
/* UBSan's overflow checks bound loops by INT_MAX, up to which clang would try to unroll them. */
#define UNROLLED_FOR for
#else
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLLED_FOR _Pragma("clang loop unroll(full)") for
#endif

/* For a loop that gains nothing from unrolling, or that the compiler would then not vectorise. */
#define ROLLED_FOR _Pragma("GCC unroll 1") for

/* An optimisation barrier, without which gcc keeps each offset of a pointer in a register. */
INLINE const real *opaque(const real *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* Likewise, so that gcc keeps one index for several arrays instead of a pointer into each. */
INLINE ptrdiff_t opaque_index(ptrdiff_t index)
{
    __asm__("" : "+r"(index));
    return index;
}

#endif
