#include "runtime/capture.h"

static bool is_destroyed(const conv_context *ctx, const convi_capture *capture)
{
    return ctx->device->gpu->graph_state(ctx, capture->watch, NULL) == CONVI_GRAPH_DESTROYED;
}

convi_capture *convi_capture_find(const conv_context *ctx, convi_capture *list, void *queue)
{
    while (list && (list->queue != queue || ctx->device->gpu->graph_state(
                                                ctx, list->watch, queue) != CONVI_GRAPH_RECORDING))
        list = list->next;
    return list;
}

conv_status convi_capture_add(const conv_context *ctx, convi_capture **list, void *queue)
{
    const convi_gpu *gpu = ctx->device->gpu;
    void *watch;
    const conv_status status = gpu->graph_watch(ctx, queue, &watch);
    if (status != CONV_OK)
        return status;
    convi_capture **place = list;
    while (*place && !is_destroyed(ctx, *place))
        place = &(*place)->next;
    convi_capture *entry = *place;
    if (entry) {
        *place = entry->next;
        gpu->graph_unwatch(ctx, entry->watch);
    } else if (!(entry = convi_allocate_zeroed(ctx, 1, sizeof *entry))) {
        gpu->graph_unwatch(ctx, watch);
        return CONV_ERR_MEMORY;
    }
    *entry = (convi_capture){*list, watch, queue, entry->owned};
    *list = entry;
    return CONV_OK;
}

bool convi_captures_are_alive(const conv_context *ctx, const convi_capture *list)
{
    while (list && is_destroyed(ctx, list))
        list = list->next;
    return list != NULL;
}

void convi_captures_destroy(const conv_context *ctx, convi_capture *list,
                            void (*release)(const conv_context *ctx, void *owned))
{
    while (list) {
        convi_capture *next = list->next;
        if (list->owned)
            release(ctx, list->owned);
        ctx->device->gpu->graph_unwatch(ctx, list->watch);
        convi_free(ctx, list);
        list = next;
    }
}
