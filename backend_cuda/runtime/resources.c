/* Memory, copies, streams and events: the CUDA back end's convi_gpu table. */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/runtime/runtime.h"
#include "base/error.h"

#include <limits.h>

/* Sets `status` to that of one call, made on the context's device. */
#define ON_DEVICE(status, ctx, call) CONVI_CUDA_ENTERED(status, ctx, CONVI_CUDA_CALL(call))

conv_status convi_cuda_allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                                void **memory)
{
    conv_status status;
    void *made = NULL;
    if (kind == CONV_BUFFER_DEVICE)
        ON_DEVICE(status, ctx, cudaMalloc(&made, bytes));
    else
        ON_DEVICE(status, ctx, cudaHostAlloc(&made, bytes, cudaHostAllocPortable));
    if (status != CONV_OK)
        return convi_fail(status, "cannot allocate %zu bytes: %s", bytes, conv_last_error());
    *memory = made;
    return CONV_OK;
}

void convi_cuda_release(const conv_context *ctx, conv_buffer_kind kind, void *memory)
{
    CONVI_CUDA_QUIETLY(ctx, kind == CONV_BUFFER_DEVICE ? cudaFree(memory) : cudaFreeHost(memory));
}

static conv_status lock(const conv_context *ctx, void *memory, size_t bytes)
{
    conv_status status;
    ON_DEVICE(status, ctx, cudaHostRegister(memory, bytes, cudaHostRegisterPortable));
    if (status != CONV_OK)
        return convi_fail(status, "cannot page-lock %zu bytes at %p: %s", bytes, memory,
                          conv_last_error());
    return CONV_OK;
}

static void unlock(const conv_context *ctx, void *memory)
{
    CONVI_CUDA_QUIETLY(ctx, cudaHostUnregister(memory));
}

static bool is_locked(const conv_context *ctx, const void *memory, size_t bytes)
{
    struct cudaPointerAttributes first = {.type = cudaMemoryTypeUnregistered}, last = first;
    CONVI_CUDA_QUIETLY(ctx, cudaPointerGetAttributes(&first, memory));
    if (first.type == cudaMemoryTypeHost)
        CONVI_CUDA_QUIETLY(ctx, cudaPointerGetAttributes(&last, (const char *)memory + bytes - 1));
    return last.type == cudaMemoryTypeHost;
}

static conv_status queue_copy(const convi_copy *copy, cudaStream_t stream)
{
    const enum cudaMemcpyKind kind = copy->from_memory == CONV_HOST ? cudaMemcpyHostToDevice
                                     : copy->to_memory == CONV_HOST ? cudaMemcpyDeviceToHost
                                                                    : cudaMemcpyDeviceToDevice;
    if (kind == cudaMemcpyDeviceToDevice && copy->rank > 0)
        return convi_cuda_copy_strided(copy, stream);

    char *to = convi_pointer(copy->to);
    const char *from = convi_pointer(copy->from);
    const convi_copy_axis rows = copy->rank > 0 ? copy->axis[0] : (convi_copy_axis){.count = 1};
    /* CUDA limits the pitch of a 2-D copy. */
    if (rows.count > 1 && rows.from_stride <= INT_MAX && rows.to_stride <= INT_MAX)
        return CONVI_CUDA_CALL(cudaMemcpy2DAsync(to, rows.to_stride, from, rows.from_stride,
                                                 copy->run_bytes, rows.count, kind, stream));

    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < rows.count && status == CONV_OK; i++)
        status = CONVI_CUDA_CALL(cudaMemcpyAsync(
            to + i * rows.to_stride, from + i * rows.from_stride, copy->run_bytes, kind, stream));
    return status;
}

static conv_status copy_on_device(const conv_context *ctx, const convi_copy *copy, void *queue)
{
    conv_status status;
    CONVI_CUDA_ENTERED(status, ctx, queue_copy(copy, queue));
    return status;
}

static conv_status queue_create(const conv_context *ctx, void **queue)
{
    conv_status status;
    cudaStream_t stream = NULL;
    ON_DEVICE(status, ctx, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    if (status == CONV_OK)
        *queue = stream;
    return status;
}

static void queue_destroy(const conv_context *ctx, void *queue)
{
    CONVI_CUDA_QUIETLY(ctx, cudaStreamDestroy(queue));
}

static conv_status queue_wait(const conv_context *ctx, void *queue)
{
    conv_status status;
    ON_DEVICE(status, ctx, cudaStreamSynchronize(queue));
    return status;
}

static bool is_capturing(const conv_context *ctx, void *queue)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (queue) /* The default stream cannot be captured. */
        CONVI_CUDA_QUIETLY(ctx, cudaStreamIsCapturing(queue, &capture));
    return capture != cudaStreamCaptureStatusNone;
}

static conv_status event_create(const conv_context *ctx, void **event)
{
    conv_status status;
    cudaEvent_t made = NULL;
    ON_DEVICE(status, ctx, cudaEventCreateWithFlags(&made, cudaEventDisableTiming));
    if (status == CONV_OK)
        *event = made;
    return status;
}

static void event_destroy(const conv_context *ctx, void *event)
{
    CONVI_CUDA_QUIETLY(ctx, cudaEventDestroy(event));
}

static conv_status event_record(const conv_context *ctx, void *event, void *queue)
{
    conv_status status;
    ON_DEVICE(status, ctx, cudaEventRecord(event, queue));
    return status;
}

static conv_status event_await(const conv_context *ctx, void *event, void *queue)
{
    conv_status status;
    ON_DEVICE(status, ctx, cudaStreamWaitEvent(queue, event, 0));
    return status;
}

const convi_gpu convi_cuda_gpu = {
    /* At 50 GB/s, transferring a strip takes several times as long as its driver calls. */
    .strip_bytes = 8 << 20,
    .lock = lock,
    .unlock = unlock,
    .is_locked = is_locked,
    .copy = copy_on_device,
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .queue_wait = queue_wait,
    .is_capturing = is_capturing,
    .graph_watch = convi_cuda_graph_watch,
    .graph_state = convi_cuda_graph_state,
    .graph_unwatch = convi_cuda_graph_unwatch,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_await = event_await,
    .stretch = convi_cuda_stretch,
};
