/* The zone allocator. Each piece is an allocation of its own, so sanitizers see its bounds. */
#include "net/graph/zone.h"

#include "base/error.h"

#include <string.h>

void *convi_zone_allocate(convi_zone *zone, size_t count, size_t item_bytes)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > CONVI_MAX_EXTENT) {
        convi_set_message("no memory can hold %zu items of %zu bytes", count, item_bytes);
        return NULL;
    }
    void **piece = convi_allocate_zeroed(zone->ctx, CONVI_ALIGNMENT + bytes, 1);
    if (!piece)
        return NULL;
    *piece = zone->last;
    zone->last = piece;
    return (char *)piece + CONVI_ALIGNMENT;
}

void *convi_zone_copy(convi_zone *zone, const void *items, size_t count, size_t item_bytes)
{
    void *copy = convi_zone_allocate(zone, count, item_bytes);
    return copy && count > 0 ? memcpy(copy, items, count * item_bytes) : copy;
}

char *convi_zone_strdup(convi_zone *zone, const char *text)
{
    return convi_zone_copy(zone, text, strlen(text) + 1, 1);
}

void convi_zone_clear(convi_zone *zone)
{
    while (zone->last) {
        void **piece = zone->last;
        zone->last = *piece;
        convi_free(zone->ctx, piece);
    }
}
