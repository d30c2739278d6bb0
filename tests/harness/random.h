/* Seeded random numbers (SplitMix64), the same on every platform. */
#ifndef CONV_TESTS_RANDOM_H
#define CONV_TESTS_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

/* Start from `rng random = {test_seed()}`. */
typedef struct rng {
    uint64_t state;
} rng;

static inline uint64_t random_bits(rng *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

/* A uniform integer from `low` to `high`, both included. */
static inline int64_t random_int(rng *random, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(random) % (uint64_t)(high - low + 1));
}

static inline double random_real(rng *random, double low, double high)
{
    return low + (high - low) * (double)(random_bits(random) >> 11) * 0x1p-53;
}

/* True `percent` times in 100. */
static inline bool random_chance(rng *random, int percent)
{
    return random_int(random, 0, 99) < percent;
}

#endif
