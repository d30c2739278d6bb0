/* A zone (region) allocator: host memory that is allocated piece by piece and freed all at once. */
#ifndef CONVI_NET_GRAPH_ZONE_H
#define CONVI_NET_GRAPH_ZONE_H

#include "backend/context.h"

typedef struct convi_zone {
    const conv_context *ctx;
    void *last; /* A linked list: each piece begins with the address of the one before. */
} convi_zone;

/* Returns zeroed and aligned memory, also for a count of 0; or NULL, with the message set. */
void *convi_zone_allocate(convi_zone *zone, size_t count, size_t item_bytes);

/* These two allocate in the same way, and fill the memory with a copy. */
void *convi_zone_copy(convi_zone *zone, const void *items, size_t count, size_t item_bytes);
char *convi_zone_strdup(convi_zone *zone, const char *text);

void convi_zone_clear(convi_zone *zone);

#endif
