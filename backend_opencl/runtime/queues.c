/* Queues and events, and the table of what core asks of a GPU. */
#include "backend_opencl/runtime/runtime.h"

static conv_status queue_create(const conv_context *ctx, void **queue)
{
    conv_status status;
    const convi_cl_state *state = convi_cl(ctx);
    CONVI_CL_MAKE(status, *queue, clCreateCommandQueue, state->context, state->device, 0);
    return status;
}

static conv_status queue_check(const conv_context *ctx, void *queue)
{
    cl_context context = NULL;
    cl_device_id device = NULL;
    cl_command_queue_properties properties = 0;
    conv_status status = CONV_OK;
    CONVI_CL_READ(status, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, context);
    CONVI_CL_READ(status, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, device);
    CONVI_CL_READ(status, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, properties);
    if (status != CONV_OK)
        return status;
    if (context != convi_cl(ctx)->context || device != convi_cl(ctx)->device)
        return convi_fail(CONV_ERR_ARGUMENT, "the cl_command_queue belongs to another OpenCL %s",
                          context != convi_cl(ctx)->context ? "context" : "device");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return convi_fail(CONV_ERR_ARGUMENT, "the cl_command_queue runs its work out of order");
    return CONV_OK;
}

static void queue_destroy(const conv_context *ctx, void *queue)
{
    (void)ctx;
    CONVI_CL_QUIETLY(clReleaseCommandQueue, queue);
}

static conv_status queue_wait(const conv_context *ctx, void *queue)
{
    return CONVI_CL(clFinish, convi_cl_queue(ctx, queue));
}

static bool is_capturing(const conv_context *ctx, void *queue)
{
    (void)ctx, (void)queue;
    return false;
}

/* An OpenCL event belongs to one command, so conv's reusable event holds the latest marker. */
static conv_status event_create(const conv_context *ctx, void **event)
{
    *event = convi_allocate_zeroed(ctx, 1, sizeof(cl_event));
    return *event ? CONV_OK : CONV_ERR_MEMORY;
}

static void event_destroy(const conv_context *ctx, void *event)
{
    CONVI_CL_QUIETLY(clReleaseEvent, *(cl_event *)event);
    convi_free(ctx, event);
}

/* Another queue may wait for a marker only once that has been flushed. */
static conv_status event_record(const conv_context *ctx, void *event, void *queue)
{
    cl_event marker = NULL, *latest = event;
    const conv_status status =
        CONVI_CL(clEnqueueMarkerWithWaitList, convi_cl_queue(ctx, queue), 0, NULL, &marker);
    if (status != CONV_OK)
        return status;
    CONVI_CL_QUIETLY(clReleaseEvent, *latest);
    *latest = marker;
    return CONVI_CL(clFlush, convi_cl_queue(ctx, queue));
}

static conv_status event_await(const conv_context *ctx, void *event, void *queue)
{
    const cl_event *latest = event;
    if (!*latest)
        return CONV_OK;
    return CONVI_CL(clEnqueueBarrierWithWaitList, convi_cl_queue(ctx, queue), 1, latest, NULL);
}

/* OpenCL cannot page-lock a caller's memory, so it goes on being staged like any other. */
static conv_status lock(const conv_context *ctx, void *memory, size_t bytes)
{
    (void)ctx, (void)memory, (void)bytes;
    return CONV_OK;
}

static void unlock(const conv_context *ctx, void *memory)
{
    (void)ctx, (void)memory;
}

const convi_gpu convi_cl_gpu = {
    .strip_bytes = 8 << 20,
    .locate = convi_cl_locate,
    .lock = lock,
    .unlock = unlock,
    .is_locked = convi_cl_is_locked,
    .copy = convi_cl_copy,
    .queue_create = queue_create,
    .queue_check = queue_check,
    .queue_destroy = queue_destroy,
    .queue_wait = queue_wait,
    .is_capturing = is_capturing,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_await = event_await,
    .stretch = convi_cl_stretch,
};
