/*
 * Tracks the lifetime of a caller's CUDA graph. A user object signals when the graph, its clones
 * and its executables are all destroyed. Its destructor runs on a driver thread, perhaps after the
 * context is gone. So a watch is reference-counted, and does not use the context's allocator.
 */
#include "backend_cuda/runtime/runtime.h"
#include "base/error.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct graph_watch {
    atomic_int references; /* One is conv's, and one is the graph's. */
    unsigned long long capture_id;
} graph_watch;

static void CUDART_CB drop_reference(void *watch)
{
    if (atomic_fetch_sub(&((graph_watch *)watch)->references, 1) == 1)
        free(watch);
}

/* Leaves `graph` NULL unless a capture is under way. */
static conv_status query_capture(cudaStream_t stream, unsigned long long *id, cudaGraph_t *graph)
{
    enum cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
#if CUDART_VERSION >= 13000
    const cudaError_t error = cudaStreamGetCaptureInfo(stream, &state, id, graph, NULL, NULL, NULL);
#else
    const cudaError_t error = cudaStreamGetCaptureInfo_v2(stream, &state, id, graph, NULL, NULL);
#endif
    if (state != cudaStreamCaptureStatusActive)
        *graph = NULL;
    return convi_cuda_check(error, "cudaStreamGetCaptureInfo");
}

static conv_status attach(graph_watch *watch, cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaUserObject_t object;
    conv_status status = query_capture(stream, &watch->capture_id, &graph);
    if (status == CONV_OK && !graph)
        return convi_fail(CONV_ERR_DEVICE, "an earlier error has invalidated the stream's capture");
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaUserObjectCreate(&object, watch, drop_reference, 1,
                                                      cudaUserObjectNoDestructorSync));
    if (status != CONV_OK)
        return status;
    atomic_fetch_add(&watch->references, 1);
    status = CONVI_CUDA_CALL(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
    if (status != CONV_OK)
        (void)cudaUserObjectRelease(object, 1);
    return status;
}

conv_status convi_cuda_graph_watch(const conv_context *ctx, void *queue, void **watch)
{
    graph_watch *made = malloc(sizeof *made);
    if (!made)
        return convi_fail(CONV_ERR_MEMORY, "no memory to follow a captured graph");
    atomic_init(&made->references, 1);
    conv_status status;
    CONVI_CUDA_ENTERED(status, ctx, attach(made, queue));
    if (status == CONV_OK)
        *watch = made;
    else
        drop_reference(made);
    return status;
}

convi_graph_state convi_cuda_graph_state(const conv_context *ctx, void *watch, void *queue)
{
    graph_watch *self = watch;
    if (atomic_load(&self->references) == 1)
        return CONVI_GRAPH_DESTROYED;
    unsigned long long id = 0;
    cudaGraph_t graph = NULL;
    convi_cuda_scope scope;
    if (queue && convi_cuda_enter(ctx, &scope) == CONV_OK) {
        (void)query_capture(queue, &id, &graph);
        convi_cuda_leave(&scope);
    }
    return graph && id == self->capture_id ? CONVI_GRAPH_RECORDING : CONVI_GRAPH_ALIVE;
}

void convi_cuda_graph_unwatch(const conv_context *ctx, void *watch)
{
    (void)ctx;
    drop_reference(watch);
}
