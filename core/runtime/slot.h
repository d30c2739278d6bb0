/* Room on a GPU for one strip of a tensor, and the ways into and out of it. */
#ifndef CONVI_RUNTIME_SLOT_H
#define CONVI_RUNTIME_SLOT_H

#include "backend/context.h"

/* Zeroed, it is empty. */
typedef struct convi_slot {
    void *device;
    void *locked; /* As large, for host memory that the GPU cannot reach as it lies. */
    convi_copy delivery;
    bool must_deliver;
} convi_slot;

/* A caller's tensor, for the length of a run. */
typedef struct convi_staged_view {
    const convi_layout *layout;
    convi_address at;
    bool is_locked;
} convi_staged_view;

/* Some of a view's images and rows, and how they lie in a slot. */
typedef struct convi_slice {
    const convi_layout *packed;
    size_t bytes;
    ptrdiff_t image, row; /* The first of each. */
    conv_border border; /* What stands for rows outside the view; if there are any, no constant. */
} convi_slice;

/* Leaves a slot that convi_slot_release() takes, on failure too. */
conv_status convi_slot_allocate(const conv_context *ctx, size_t bytes, bool for_host,
                                convi_slot *slot);
void convi_slot_release(const conv_context *ctx, convi_slot *slot);

convi_staged_view convi_staged_view_of(const conv_context *ctx, const convi_layout *layout,
                                       convi_address at);

/* Queues the slice's way in. The slot's previous slice must be complete and delivered. */
conv_status convi_slot_load(const conv_context *ctx, const convi_slot *slot,
                            const convi_staged_view *view, const convi_slice *slice, void *queue);

/* Queues the slice's way out. Once the queue's work is complete, call convi_slot_deliver(). */
conv_status convi_slot_store(const conv_context *ctx, convi_slot *slot,
                             const convi_staged_view *view, const convi_slice *slice, void *queue);
void convi_slot_deliver(const conv_context *ctx, convi_slot *slot);

#endif
