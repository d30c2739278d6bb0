/* Opening and closing a device. */
#include "backend/backend.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/platforms.h"
#include "backend_opencl/runtime/runtime.h"

#include <stdlib.h>

enum {
    MAX_GROUP = 256,
    WIDE_GROUP_LOCAL_BYTES = 32 << 10, /* The local memory that MAX_GROUP needs. */
    MAX_LOCAL_BYTES = 48 << 10,
    SPARE_LOCAL_BYTES = 64 /* Drivers take a few for themselves. */
};

/* From this many multiply-adds, a specialised kernel soon repays its 0.3 s of compiling. */
static const double SPECIALISED_WORK = 1 << 24;

static conv_status read_setting(convi_cl_state *state)
{
    const char *text = getenv("CONV_OPENCL_SPECIALISE");
    char *end = NULL;
    state->specialised_work = text && *text ? strtod(text, &end) : SPECIALISED_WORK;
    if ((end && *end) || !(state->specialised_work >= 0))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "CONV_OPENCL_SPECIALISE is '%s'; it must be a number from 0 up", text);
    return CONV_OK;
}

static conv_status fit_to_device(convi_cl_state *state)
{
    convi_cl_limits limits;
    const conv_status status = convi_cl_read_limits(state->device, &limits);
    if (status != CONV_OK)
        return status;
    state->local_bytes = (int)fmin((double)limits.local_bytes, MAX_LOCAL_BYTES) - SPARE_LOCAL_BYTES;
    state->group = limits.local_bytes < WIDE_GROUP_LOCAL_BYTES ? MAX_GROUP / 2 : MAX_GROUP;
    while ((size_t)state->group > limits.group)
        state->group /= 2;
    state->units = (int)convi_max(limits.units, 1);
    state->has_f64 = limits.doubles != 0;
    state->largest_buffer =
        limits.largest_buffer < PTRDIFF_MAX ? (size_t)limits.largest_buffer : PTRDIFF_MAX;
    state->memory_bytes =
        limits.memory_bytes < PTRDIFF_MAX ? (size_t)limits.memory_bytes : PTRDIFF_MAX;
    return CONV_OK;
}

static conv_status take_context(convi_cl_state *state, cl_context given)
{
    conv_status status = CONV_OK;
    if (given) {
        status = CONVI_CL(clRetainContext, given);
        state->context = status == CONV_OK ? given : NULL;
        return status;
    }
    cl_platform_id platform = NULL;
    CONVI_CL_READ_DEVICE(status, state->device, CL_DEVICE_PLATFORM, platform);
    const cl_context_properties list[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    if (status == CONV_OK)
        CONVI_CL_MAKE(status, state->context, clCreateContext, list, 1, &state->device, NULL, NULL);
    return status;
}

static void close_device(conv_context *ctx)
{
    convi_cl_state *state = convi_cl(ctx);
    CONVI_CL_QUIETLY(clFinish, state->queue);
    CONVI_CL_QUIETLY(clFinish, ctx->setup_queue);
    convi_cl_kernel *const kernels[] = {&state->copy, &state->range, &state->rescale,
                                        &state->select};
    for (int i = 0; i < CONVI_COUNT(kernels); i++)
        convi_cl_kernel_release(kernels[i]);
    convi_cl_cache_release(&state->programs);
    CONVI_CL_QUIETLY(clReleaseCommandQueue, state->queue);
    CONVI_CL_QUIETLY(clReleaseCommandQueue, ctx->setup_queue);
    CONVI_CL_QUIETLY(clReleaseContext, state->context);
    convi_mutex_destroy(&state->mutex);
    convi_free(ctx, state);
    ctx->device_state = NULL;
}

static conv_status open_device(conv_context *ctx, int index)
{
    convi_cl_state *state = ctx->device_state = convi_allocate_zeroed(ctx, 1, sizeof *state);
    if (!state)
        return CONV_ERR_MEMORY;
    convi_mutex_init(&state->mutex);
    convi_mutex_init(&state->programs.mutex);

    conv_status status = read_setting(state);
    if (status == CONV_OK)
        status = convi_cl_find_device(ctx->native, index, &state->device);
    if (status == CONV_OK)
        status = fit_to_device(state);
    if (status == CONV_OK)
        status = take_context(state, ctx->native);
    if (status == CONV_OK)
        CONVI_CL_MAKE(status, state->queue, clCreateCommandQueue, state->context, state->device, 0);
    if (status == CONV_OK)
        CONVI_CL_MAKE(status, ctx->setup_queue, clCreateCommandQueue, state->context, state->device,
                      0);
    ctx->native = state->context;
    if (status != CONV_OK)
        close_device(ctx);
    return status;
}

static const convi_device opencl_device = {
    .count = convi_cl_count_devices,
    .describe = convi_cl_describe,
    .describe_platform = convi_cl_describe_platform,
    .open = open_device,
    .close = close_device,
    .has_native = true,
    .allocate = convi_cl_allocate,
    .release = convi_cl_release,
    .pitch_alignment = 128, /* The longest cache line among GPUs. */
    .gpu = &convi_cl_gpu,
    .memory = CONV_DEVICE,
    .algorithms = {[CONVI_CONVOLUTION] = convi_cl_convolutions,
                   [CONVI_POOLING] = convi_cl_poolings,
                   [CONVI_RANK] = convi_cl_rank_filters,
                   [CONVI_RESIZE] = convi_cl_resizes},
    .scorers = convi_gpu_scorers,
    .fft = &convi_cl_fft,
    .match = &convi_cl_match,
    .rank = &convi_cl_rank,
    .net = &convi_cl_net,
    .missing = convi_cl_missing,
    .missing_f64 = convi_cl_missing_f64,
};

const convi_backend convi_backend_opencl = {.device = &opencl_device};
