/*
 * Greedy non-maximum suppression (NMS) of items of any type, by any overlap metric. The caller
 * offers its items best first, and one is kept unless it overlaps an item that was kept before.
 */
#ifndef CONVI_BASE_NMS_H
#define CONVI_BASE_NMS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONVI_NMS_BYTES_PER_ITEM = 40 };

/* Items overlap only if their closed bounding boxes meet and their groups are equal. */
typedef struct convi_nms_box {
    double top, left, bottom, right;
    uint32_t group;
} convi_nms_box;

typedef struct convi_nms {
    void *items;
    size_t item_bytes;
    /* The overlap metric: whether `kept` suppresses `item`. NULL keeps every item. */
    bool (*overlaps)(const void *argument, const void *kept, const void *item);
    const void *argument;

    ptrdiff_t kept; /* The kept items so far, which lie at the front. */
    struct convi_nms_entry *entries;
    ptrdiff_t *buckets, bucket_count;
    uint64_t used_grids; /* One bit for each. */
} convi_nms;

/* The first four members are set, and the rest zero. `workspace` has room for `count` items. */
void convi_nms_begin(convi_nms *nms, ptrdiff_t count, void *workspace);

/* Returns whether item `index` is kept. If so, it has changed places with the first dropped one. */
bool convi_nms_offer(convi_nms *nms, ptrdiff_t index, const convi_nms_box *box);

#endif
