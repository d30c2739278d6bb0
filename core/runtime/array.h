/* A host array that only grows, so that repeated calls stop allocating; and helpers for an
 * open-addressing hash table in one. */
#ifndef CONVI_RUNTIME_ARRAY_H
#define CONVI_RUNTIME_ARRAY_H

#include "backend/context.h"

/* Zeroed, it is empty. */
typedef struct convi_array {
    void *items;
    size_t bytes;
} convi_array;

/* Makes room for `count` items, and keeps the contents. */
conv_status convi_array_reserve(const conv_context *ctx, convi_array *array, ptrdiff_t count,
                                size_t item_bytes);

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
