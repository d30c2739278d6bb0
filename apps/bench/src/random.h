/* Seeded random numbers, the same on every machine. */
#ifndef BENCH_RANDOM_H
#define BENCH_RANDOM_H

#include <stdint.h>

/* The high half of Knuth's 64-bit linear congruential generator. */
static inline uint32_t random_bits(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

/* From -1 up to 1. */
static inline float random_signed(uint64_t *state)
{
    return (float)(random_bits(state) >> 8) * 0x1p-23F - 1;
}

#endif
