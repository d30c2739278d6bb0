#include "net/store.h"

#include "base/error.h"

#include <string.h>

void *convi_store_take(convi_store *store, size_t count, size_t item_bytes)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > CONVI_MAX_EXTENT) {
        convi_set_message("no memory can hold %zu items of %zu bytes", count, item_bytes);
        return NULL;
    }
    void **piece = convi_allocate_zeroed(store->ctx, CONVI_ALIGNMENT + bytes, 1);
    if (!piece)
        return NULL;
    *piece = store->last;
    store->last = piece;
    return (char *)piece + CONVI_ALIGNMENT;
}

void *convi_store_copy(convi_store *store, const void *items, size_t count, size_t item_bytes)
{
    void *copy = convi_store_take(store, count, item_bytes);
    return copy && count > 0 ? memcpy(copy, items, count * item_bytes) : copy;
}

char *convi_store_text(convi_store *store, const char *text)
{
    return convi_store_copy(store, text, strlen(text) + 1, 1);
}

void convi_store_clear(convi_store *store)
{
    while (store->last) {
        void **piece = store->last;
        store->last = *piece;
        convi_free(store->ctx, piece);
    }
}
