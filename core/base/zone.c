/* The zone allocator: a list of blocks, with bump allocation in the latest shared one. */
#include "base/zone.h"

#include "base/arith.h"
#include "base/error.h"

#include <stdint.h>

enum { BLOCK_ALIGNMENT = 64, PACKED_ALIGNMENT = 16, SHARED_BLOCK_BYTES = 1 << 16 };

static char *add_block(convi_zone *zone, size_t bytes)
{
    const size_t total = BLOCK_ALIGNMENT + convi_round_up(bytes, BLOCK_ALIGNMENT);
    void **block = zone->allocator->allocate(zone->allocator->user, total, BLOCK_ALIGNMENT);
    if (!block) {
        zone->status =
            convi_fail(CONV_ERR_MEMORY, "cannot allocate %zu bytes of host memory", total);
        return NULL;
    }
    *block = zone->last_block;
    zone->last_block = block;
    return (char *)block + BLOCK_ALIGNMENT;
}

void *convi_zone_allocate(convi_zone *zone, size_t count, size_t item_bytes)
{
    size_t wanted;
    if (__builtin_mul_overflow(count, item_bytes, &wanted) || wanted > zone->budget ||
        wanted > PTRDIFF_MAX - 4 * BLOCK_ALIGNMENT) {
        zone->status = convi_fail(CONV_ERR_LIMIT, "no memory can hold %zu items of %zu bytes",
                                  count, item_bytes);
        return NULL;
    }
    const size_t bytes = convi_round_up(convi_max(wanted, 1), PACKED_ALIGNMENT);
    zone->budget -= bytes < zone->budget ? bytes : zone->budget;
    if (!zone->packs || bytes > SHARED_BLOCK_BYTES / 8)
        return add_block(zone, bytes);

    if (bytes > zone->available) {
        zone->next = add_block(zone, SHARED_BLOCK_BYTES);
        zone->available = zone->next ? SHARED_BLOCK_BYTES : 0;
        if (!zone->next)
            return NULL;
    }
    zone->next += bytes;
    zone->available -= bytes;
    return zone->next - bytes;
}

void *convi_zone_allocate_zeroed(convi_zone *zone, size_t count, size_t item_bytes)
{
    void *piece = convi_zone_allocate(zone, count, item_bytes);
    return piece ? memset(piece, 0, count * item_bytes) : NULL;
}

void *convi_zone_copy(convi_zone *zone, const void *items, size_t count, size_t item_bytes)
{
    void *copy = convi_zone_allocate(zone, count, item_bytes);
    return copy && count > 0 ? memcpy(copy, items, count * item_bytes) : copy;
}

void convi_zone_clear(convi_zone *zone)
{
    while (zone->last_block) {
        void **block = zone->last_block;
        zone->last_block = *block;
        zone->allocator->release(zone->allocator->user, block);
    }
    zone->available = 0;
}
