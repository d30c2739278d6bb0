/* Opening a device, and reading its limits. */
#include "algorithms.h"
#include "device/backend.h"
#include "platforms.h"
#include "runtime.h"

#include <stdlib.h>

enum {
    LEAST_GROUP = 64,
    MOST_GROUP = 256,
    LEAST_LOCAL_BYTES = 16 << 10,
    MOST_LOCAL_BYTES = 48 << 10,
    SPARE_LOCAL_BYTES = 64 /* Drivers take a few for themselves. */
};

/* Above it, the faster kernel soon repays the tenths of a second that it takes to compile. */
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

static conv_status read_limits(convi_cl_state *state)
{
    size_t group = 0, sides[16] = {0};
    cl_ulong local = 0, largest = 0, memory = 0;
    cl_uint units = 0;
    const struct {
        cl_device_info name;
        void *value;
        size_t bytes;
    } wanted[] = {{CL_DEVICE_MAX_WORK_GROUP_SIZE, &group, sizeof group},
                  {CL_DEVICE_MAX_WORK_ITEM_SIZES, sides, sizeof sides},
                  {CL_DEVICE_LOCAL_MEM_SIZE, &local, sizeof local},
                  {CL_DEVICE_MAX_MEM_ALLOC_SIZE, &largest, sizeof largest},
                  {CL_DEVICE_GLOBAL_MEM_SIZE, &memory, sizeof memory},
                  {CL_DEVICE_MAX_COMPUTE_UNITS, &units, sizeof units}};
    conv_status status = CONV_OK;
    for (int i = 0; i < CONVI_COUNT(wanted) && status == CONV_OK; i++)
        status = CONVI_CL(clGetDeviceInfo, state->device, wanted[i].name, wanted[i].bytes,
                          wanted[i].value, NULL);
    if (status != CONV_OK)
        return status;
    group = sides[0] < group ? sides[0] : group;
    if (group < LEAST_GROUP || local < LEAST_LOCAL_BYTES)
        return convi_fail(CONV_ERR_UNAVAILABLE,
                          "the OpenCL device has work-groups of %zu and %zu bytes of local memory; "
                          "conv needs %d and %d",
                          group, (size_t)local, LEAST_GROUP, LEAST_LOCAL_BYTES);

    state->local_bytes =
        (int)(local < MOST_LOCAL_BYTES ? local : MOST_LOCAL_BYTES) - SPARE_LOCAL_BYTES;
    state->group = local < 2 * LEAST_LOCAL_BYTES ? MOST_GROUP / 2 : MOST_GROUP;
    while ((size_t)state->group > group)
        state->group /= 2;
    state->units = (int)convi_max(units, 1);
    state->largest_buffer = largest < PTRDIFF_MAX ? (size_t)largest : PTRDIFF_MAX;
    state->memory_bytes = memory < PTRDIFF_MAX ? (size_t)memory : PTRDIFF_MAX;
    return CONV_OK;
}

static conv_status take_context(convi_cl_state *state, cl_context given)
{
    conv_status status;
    if (given) {
        status = CONVI_CL(clRetainContext, given);
        state->context = status == CONV_OK ? given : NULL;
        return status;
    }
    cl_platform_id platform = NULL;
    status = CONVI_CL_DEVICE_INFO(state->device, CL_DEVICE_PLATFORM, platform);
    const cl_context_properties list[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    if (status == CONV_OK)
        CONVI_CL_MAKE(status, state->context, clCreateContext, list, 1, &state->device, NULL, NULL);
    return status;
}

static void close_device(conv_context *ctx)
{
    convi_cl_state *state = convi_cl(ctx);
    CONVI_CL_QUIETLY(clFinish, state->queue);
    CONVI_CL_QUIETLY(clFinish, state->set_up);
    convi_cl_kernel *const kernels[] = {&state->copy, &state->range, &state->rescale,
                                        &state->select};
    for (int i = 0; i < CONVI_COUNT(kernels); i++)
        convi_cl_kernel_release(kernels[i]);
    convi_cl_cache_release(&state->programs);
    CONVI_CL_QUIETLY(clReleaseCommandQueue, state->queue);
    CONVI_CL_QUIETLY(clReleaseCommandQueue, state->set_up);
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
        status = read_limits(state);
    if (status == CONV_OK)
        status = take_context(state, ctx->native);
    if (status == CONV_OK)
        CONVI_CL_MAKE(status, state->queue, clCreateCommandQueue, state->context, state->device, 0);
    if (status == CONV_OK)
        CONVI_CL_MAKE(status, state->set_up, clCreateCommandQueue, state->context, state->device,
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
    .algorithms = convi_cl_algorithms,
    .scorers = convi_cl_scorers,
    .net = &convi_cl_net,
};

const convi_backend convi_backend_opencl = {.device = &opencl_device};
