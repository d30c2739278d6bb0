/*
 * The kept items lie in a hierarchical spatial hash, so that an item meets only its neighbours.
 * Grid g has cells of 2^g pixels, and holds the boxes of about that size under their top left
 * corner.
 */
#include "base/nms.h"

#include "base/hash.h"
#include "base/sort.h"

#include <string.h>

typedef struct convi_nms_entry {
    uint32_t top, left, bottom, right, group;
    ptrdiff_t next; /* In its bucket, or -1. */
} entry;

/* The hash table has at most one bucket for each item. */
_Static_assert(sizeof(entry) + sizeof(ptrdiff_t) <= CONVI_NMS_BYTES_PER_ITEM, "too little room");

/* Never decreases, so boxes that meet still do, however far outside the image they reach. */
static uint32_t quantise(double coordinate)
{
    const double shifted = coordinate + 0x1p24;
    return shifted >= UINT32_MAX ? UINT32_MAX : shifted > 0 ? (uint32_t)shifted : 0;
}

void convi_nms_begin(convi_nms *nms, ptrdiff_t count, void *workspace)
{
    if (count == 0)
        return;
    nms->entries = workspace;
    nms->bucket_count = (ptrdiff_t)1 << (63 - __builtin_clzll(count));
    nms->buckets = memset(nms->entries + count, 0xff, nms->bucket_count * sizeof *nms->buckets);
}

/* The finest grid, from 1 to 32, whose cells are larger than the box. */
static int grid_of(const entry *e)
{
    return 64 - __builtin_clzll((e->bottom - e->top) | (e->right - e->left) | 1);
}

static ptrdiff_t *bucket_of(const convi_nms *nms, const entry *e, int grid, int64_t y, int64_t x)
{
    return &nms->buckets[convi_hash((int64_t)e->group * 64 + grid, y, x, nms->bucket_count)];
}

static inline bool suppresses(const convi_nms *nms, ptrdiff_t kept, const entry *e,
                              const void *item)
{
    const entry *k = &nms->entries[kept];
    return (k->group == e->group) & (k->top <= e->bottom) & (e->top <= k->bottom) &
               (k->left <= e->right) & (e->left <= k->right) &&
           nms->overlaps(nms->argument, (const char *)nms->items + kept * nms->item_bytes, item);
}

static bool is_suppressed(const convi_nms *nms, const entry *e, const void *item)
{
    /* Items of about the same size are the likeliest to suppress it, so their grids come first. */
    const int first = grid_of(e) - 1;
    const uint64_t used = nms->used_grids;
    for (uint64_t grids = used >> first | used << 1 << (63 - first); grids; grids &= grids - 1) {
        const int grid = (first + __builtin_ctzll(grids)) % 64;
        const int64_t top = ((int64_t)e->top >> grid) - 1, bottom = (int64_t)e->bottom >> grid;
        const int64_t left = ((int64_t)e->left >> grid) - 1, right = (int64_t)e->right >> grid;
        /* A large box covers many cells of a fine grid. It is then quicker to try every item. */
        if ((double)(bottom - top + 1) * (double)(right - left + 1) > (double)nms->kept) {
            for (ptrdiff_t i = 0; i < nms->kept; i++)
                if (suppresses(nms, i, e, item))
                    return true;
            return false;
        }
        for (int64_t y = top; y <= bottom; y++)
            for (int64_t x = left; x <= right; x++)
                for (ptrdiff_t i = *bucket_of(nms, e, grid, y, x); i >= 0; i = nms->entries[i].next)
                    if (suppresses(nms, i, e, item))
                        return true;
    }
    return false;
}

bool convi_nms_offer(convi_nms *nms, ptrdiff_t index, const convi_nms_box *box)
{
    char *items = nms->items;
    entry e = {quantise(box->top), quantise(box->left), quantise(box->bottom), quantise(box->right),
               box->group};
    if (nms->overlaps && is_suppressed(nms, &e, items + index * nms->item_bytes))
        return false;
    const int grid = grid_of(&e);
    ptrdiff_t *bucket = bucket_of(nms, &e, grid, (int64_t)e.top >> grid, (int64_t)e.left >> grid);
    e.next = *bucket;
    *bucket = nms->kept;
    nms->used_grids |= UINT64_C(1) << grid;
    if (index != nms->kept)
        convi_swap(items + index * nms->item_bytes, items + nms->kept * nms->item_bytes,
                   nms->item_bytes);
    nms->entries[nms->kept++] = e;
    return true;
}
