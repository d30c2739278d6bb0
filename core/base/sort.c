#include "base/sort.h"

#include <stdint.h>
#include <string.h>

void convi_swap(char *restrict a, char *restrict b, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, a + i, sizeof word);
        memcpy(a + i, b + i, sizeof word);
        memcpy(b + i, &word, sizeof word);
    }
}

void convi_sift_down(void *heap, ptrdiff_t at, ptrdiff_t count, size_t bytes,
                     convi_precedes *precedes)
{
    char *items = heap;
    for (ptrdiff_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && precedes(items + child * bytes, items + (child + 1) * bytes))
            child++;
        if (!precedes(items + at * bytes, items + child * bytes))
            return;
        convi_swap(items + at * bytes, items + child * bytes, bytes);
    }
}

void convi_heapify(void *items, ptrdiff_t count, size_t item_bytes, convi_precedes *precedes)
{
    for (ptrdiff_t at = count / 2; at-- > 0;)
        convi_sift_down(items, at, count, item_bytes, precedes);
}

void convi_sort(void *items, ptrdiff_t count, size_t item_bytes, convi_precedes *precedes)
{
    convi_heapify(items, count, item_bytes, precedes);
    while (--count > 0) {
        convi_swap(items, (char *)items + count * item_bytes, item_bytes);
        convi_sift_down(items, 0, count, item_bytes, precedes);
    }
}
