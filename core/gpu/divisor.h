/*
 * Division by a run-time constant as a multiplication (Granlund and Montgomery), for host and
 * device code. For n below 2^31, n / value = (mul_hi(n, multiplier) + n) >> shift.
 */
#ifndef CONVI_GPU_DIVISOR_H
#define CONVI_GPU_DIVISOR_H

typedef struct convi_divisor {
    int value;
    unsigned multiplier, shift;
} convi_divisor;

#ifndef __OPENCL_C_VERSION__
#include <assert.h>
#include <stdint.h>

static inline convi_divisor convi_make_divisor(int64_t value)
{
    assert(value > 0);
    unsigned shift = 0;
    while (INT64_C(1) << shift < value)
        shift++;
    const uint64_t excess = (UINT64_C(1) << shift) - value;
    const convi_divisor divisor = {(int)value, (unsigned)((excess << 32) / value + 1), shift};
    return divisor;
}
#endif

#endif
