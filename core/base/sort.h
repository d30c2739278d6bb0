/* Heapsort, since qsort() may call malloc() behind the caller's allocator. */
#ifndef CONVI_SORT_H
#define CONVI_SORT_H

#include <stdbool.h>
#include <stddef.h>

typedef bool convi_precedes(const void *a, const void *b);

/* `item_bytes` is a multiple of 4. The sort is not stable. */
void convi_sort(void *items, ptrdiff_t count, size_t item_bytes, convi_precedes *precedes);

void convi_swap(char *restrict a, char *restrict b, size_t bytes);

/* Makes a binary heap, whose first item is one that would be sorted last. */
void convi_heapify(void *items, ptrdiff_t count, size_t item_bytes, convi_precedes *precedes);

/* Restores such a heap after item `at` was replaced by one that precedes it. */
void convi_sift_down(void *heap, ptrdiff_t at, ptrdiff_t count, size_t bytes,
                     convi_precedes *precedes);

#endif
