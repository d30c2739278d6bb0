/*
 * Runs that a caller has captured in graphs. conv cannot see when a graph is launched, so each such
 * run gets memory of its own, which lasts as long as the graph and then serves a later capture.
 */
#ifndef CONVI_RUNTIME_CAPTURE_H
#define CONVI_RUNTIME_CAPTURE_H

#include "backend/context.h"

/* A list, newest first. NULL is the empty one. */
typedef struct convi_capture {
    struct convi_capture *next;
    void *watch, *queue;
    void *owned; /* The memory of the captured runs. The list's owner sets it. */
} convi_capture;

static inline bool convi_is_capturing(const conv_context *ctx, void *queue)
{
    return ctx->device->gpu && ctx->device->gpu->is_capturing(ctx, queue);
}

/* The newest entry for this queue's present capture, or NULL. Runs on one queue do not overlap, so
 * they can share it. */
convi_capture *convi_capture_find(const conv_context *ctx, convi_capture *list, void *queue);

/*
 * Puts an entry for a capturing queue at the head of the list. It reuses an entry whose graph has
 * been destroyed, if there is one, together with its `owned` memory.
 */
conv_status convi_capture_add(const conv_context *ctx, convi_capture **list, void *queue);

/* Whether any of the graphs can still be launched. */
bool convi_captures_are_alive(const conv_context *ctx, const convi_capture *list);

/* Calls `release` for each `owned` that is set, and frees the list. */
void convi_captures_destroy(const conv_context *ctx, convi_capture *list,
                            void (*release)(const conv_context *ctx, void *owned));

#endif
