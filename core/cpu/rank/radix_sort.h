/* Sorts the keys of a median's tile. */
#ifndef CONVI_CPU_RADIX_SORT_H
#define CONVI_CPU_RADIX_SORT_H

#include "kernels/rank/median.h"

/* The memory that a sort needs besides its two arrays. */
enum { CONVI_SORT_COUNTER_BYTES = 3 * 2048 * sizeof(uint32_t) };

/* Each array has room for all the keys of a tile. */
typedef struct convi_sort_memory {
    uint64_t *items, *spare;
    uint32_t *counters;
} convi_sort_memory;

/*
 * Returns the places of the keys that are not missing, in ascending order of key, and sets
 * `*count`. The low 16 bits of an item are its column, and the next 16 its line.
 */
const uint64_t *convi_sort_keys(const convi_median_tile *tile, ptrdiff_t lines, ptrdiff_t width,
                                const convi_sort_memory *memory, ptrdiff_t *count);

#endif
