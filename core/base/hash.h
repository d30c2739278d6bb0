/* Sizes and hashes for tables with open addressing or chaining. */
#ifndef CONVI_BASE_HASH_H
#define CONVI_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* The slots of a hash table for `count` entries: a power of two, at most half of them used. */
static inline ptrdiff_t convi_hash_slots(ptrdiff_t count)
{
    ptrdiff_t slots = 16;
    while (slots < 2 * count)
        slots *= 2;
    return slots;
}

/* The first slot to probe for a key of three integers, by Fibonacci hashing. */
static inline ptrdiff_t convi_hash(int64_t a, int64_t b, int64_t c, ptrdiff_t slots)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t mixed = (((uint64_t)a * odd + (uint64_t)b) * odd + (uint64_t)c) * odd;
    return (ptrdiff_t)(mixed >> 32 & (uint64_t)(slots - 1));
}

#endif
