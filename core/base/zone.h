/* A zone (region) allocator: host memory that is allocated piece by piece and freed all at once. */
#ifndef CONVI_BASE_ZONE_H
#define CONVI_BASE_ZONE_H

#include <conv/context.h>

#include <stdbool.h>

/* Set the first three fields, and zero the rest. */
typedef struct convi_zone {
    const conv_allocator *allocator;
    size_t budget; /* The bytes that may still be allocated. */
    /* Whether small pieces share blocks. That saves memory, but hides overruns from sanitizers. */
    bool packs;
    conv_status status; /* Of the last failure. CONV_ERR_LIMIT is for the budget. */
    void *last_block;   /* Each block begins with the address of the one before. */
    char *next;         /* The free part of the shared block. */
    size_t available;
} convi_zone;

/*
 * These return NULL, with the message set, on failure, but not for a count of 0. Pieces are aligned
 * to 16 bytes if they are packed, and otherwise to 64.
 */
void *convi_zone_allocate(convi_zone *zone, size_t count, size_t item_bytes);
void *convi_zone_allocate_zeroed(convi_zone *zone, size_t count, size_t item_bytes);
void *convi_zone_copy(convi_zone *zone, const void *items, size_t count, size_t item_bytes);

/* Frees all the pieces. The zone can then be used again. */
void convi_zone_clear(convi_zone *zone);

#endif
