#include "match/array.h"

#include <string.h>

conv_status convi_array_reserve(const conv_context *ctx, convi_array *array, ptrdiff_t count,
                                size_t item_bytes)
{
    if ((size_t)count <= array->bytes / item_bytes)
        return CONV_OK;
    const size_t doubled = array->bytes / item_bytes * 2;
    const size_t capacity = (size_t)count > doubled ? (size_t)count : doubled;
    void *items = convi_allocate(ctx, capacity, item_bytes);
    if (!items)
        return CONV_ERR_MEMORY;
    if (array->items)
        memcpy(items, array->items, array->bytes);
    convi_free(ctx, array->items);
    *array = (convi_array){items, capacity * item_bytes};
    return CONV_OK;
}

/* Items are whole 32-bit words. */
static void swap(char *restrict a, char *restrict b, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, a + i, sizeof word);
        memcpy(a + i, b + i, sizeof word);
        memcpy(b + i, &word, sizeof word);
    }
}

static void sift_down(char *items, ptrdiff_t at, ptrdiff_t count, size_t bytes,
                      convi_precedes *precedes)
{
    for (ptrdiff_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && precedes(items + child * bytes, items + (child + 1) * bytes))
            child++;
        if (!precedes(items + at * bytes, items + child * bytes))
            return;
        swap(items + at * bytes, items + child * bytes, bytes);
    }
}

/* Heapsort, since qsort() may call malloc() behind the caller's allocator. */
void convi_sort(void *items, ptrdiff_t count, size_t item_bytes, convi_precedes *precedes)
{
    for (ptrdiff_t at = count / 2; at-- > 0;)
        sift_down(items, at, count, item_bytes, precedes);
    while (--count > 0) {
        swap(items, (char *)items + count * item_bytes, item_bytes);
        sift_down(items, 0, count, item_bytes, precedes);
    }
}
