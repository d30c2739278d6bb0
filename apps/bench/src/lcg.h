/*
 * The benchmark's seeded random numbers, the same on every machine. The matching scenes and the
 * published timings depend on this sequence, so it is kept apart from the tests' SplitMix64.
 */
#ifndef BENCH_LCG_H
#define BENCH_LCG_H

#include <stdint.h>

/* The high half of Knuth's 64-bit linear congruential generator. */
static inline uint32_t lcg_bits(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

/* From -1 up to 1. */
static inline float lcg_signed(uint64_t *state)
{
    return (float)(lcg_bits(state) >> 8) * 0x1p-23F - 1;
}

#endif
