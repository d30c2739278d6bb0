/* Heapsort, since qsort() may call malloc() behind the caller's allocator. */
#ifndef CONVI_SORT_H
#define CONVI_SORT_H

#include <stdbool.h>
#include <stddef.h>

typedef bool convi_precedes(const void *a, const void *b);

/* Items are whole 32-bit words. Equal ones may change places. */
void convi_sort(void *items, ptrdiff_t count, size_t item_bytes, convi_precedes *precedes);

#endif
