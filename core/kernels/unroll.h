/* Register tiles are arrays. They stay in registers only if every loop over them is unrolled. */
#ifndef CONVI_UNROLL_H
#define CONVI_UNROLL_H

#include <stddef.h>

#define INLINE static inline __attribute__((always_inline))

#ifndef __clang__
#define UNROLLED_FOR _Pragma("GCC unroll 32") for
#elif __has_feature(undefined_behavior_sanitizer)
/* Its overflow checks give loops a bound of INT_MAX, up to which clang would try to unroll. */
#define UNROLLED_FOR for
#else
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLLED_FOR _Pragma("clang loop unroll(full)") for
#endif

/* For a loop whose copies would only take room, or would no longer be vectorised. */
#define ROLLED_FOR _Pragma("GCC unroll 1") for

/* Hides where a pointer came from, or gcc keeps each constant offset from it in a register. */
INLINE const float *opaque(const float *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* Keeps one index for several arrays, where gcc would step a pointer through each. */
INLINE ptrdiff_t opaque_index(ptrdiff_t index)
{
    __asm__("" : "+r"(index));
    return index;
}

#endif
