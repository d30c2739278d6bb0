/* Finding, describing and opening CUDA devices. */
#include "backend/backend.h"
#include "backend_cuda/algorithms.h"
#include "backend_cuda/runtime/runtime.h"
#include "base/error.h"

#include <stdio.h>

/* printf("... " VERSION " ...", VERSION_OF(13000)) */
#define VERSION "%d.%d"
#define VERSION_OF(number) (number) / 1000, (number) % 1000 / 10

static int driver_version(void)
{
    int version = 0;
    return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

static conv_status count_devices(int *count)
{
    const conv_status status = convi_cuda_start();
    if (status != CONV_OK)
        return status;
    const cudaError_t error = cudaGetDeviceCount(count);
    if (convi_cuda_check(error, "cudaGetDeviceCount") == CONV_OK && *count > 0)
        return CONV_OK;

    *count = 0;
    if (error == cudaSuccess || error == cudaErrorNoDevice)
        return convi_fail(CONV_ERR_UNAVAILABLE, "the NVIDIA driver finds no CUDA device");
    const int driver = driver_version();
    if (error == cudaErrorStubLibrary || (error == cudaErrorInsufficientDriver && driver == 0))
        return convi_fail(CONV_ERR_UNAVAILABLE, "no NVIDIA driver is installed");
    if (error == cudaErrorInsufficientDriver)
        return convi_fail(CONV_ERR_UNAVAILABLE,
                          "the NVIDIA driver is too old: it supports CUDA " VERSION
                          ", and conv was built with " VERSION,
                          VERSION_OF(driver), VERSION_OF(CUDART_VERSION));
    return CONV_ERR_UNAVAILABLE;
}

static conv_status check_index(int index)
{
    int count;
    const conv_status status = count_devices(&count);
    if (status == CONV_OK && index >= count)
        return convi_fail(CONV_ERR_UNAVAILABLE, "there is no CUDA device %d: the last is %d", index,
                          count - 1);
    return status;
}

static conv_status describe(int index, conv_device_info *info)
{
    struct cudaDeviceProp device;
    conv_status status = check_index(index);
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaGetDeviceProperties(&device, index));
    if (status != CONV_OK)
        return status;

    const int driver = driver_version();
    snprintf(info->name, sizeof info->name, "%.*s", (int)sizeof info->name - 1, device.name);
    snprintf(info->platform, sizeof info->platform, "CUDA " VERSION, VERSION_OF(driver));
    snprintf(info->features, sizeof info->features, "sm_%d%d", device.major, device.minor);
    info->memory_bytes = (int64_t)device.totalGlobalMem;
    info->compute_units = device.multiProcessorCount;
    info->is_gpu = 1;
    return CONV_OK;
}

/* Reads single attributes, since cudaGetDeviceProperties() takes milliseconds. */
static conv_status read_limits(convi_cuda_state *state)
{
    int major = 0, minor = 0;
    const struct {
        int *value;
        enum cudaDeviceAttr attribute;
    } wanted[] = {{&major, cudaDevAttrComputeCapabilityMajor},
                  {&minor, cudaDevAttrComputeCapabilityMinor},
                  {&state->multiprocessors, cudaDevAttrMultiProcessorCount},
                  {&state->shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin},
                  {&state->texture.width, cudaDevAttrMaxTexture2DLinearWidth},
                  {&state->texture.height, cudaDevAttrMaxTexture2DLinearHeight},
                  {&state->texture.pitch, cudaDevAttrMaxTexture2DLinearPitch},
                  {&state->texture.alignment, cudaDevAttrTextureAlignment},
                  {&state->texture.pitch_alignment, cudaDevAttrTexturePitchAlignment}};
    conv_status status = CONV_OK;
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted && status == CONV_OK; i++)
        status = CONVI_CUDA_CALL(
            cudaDeviceGetAttribute(wanted[i].value, wanted[i].attribute, state->ordinal));
    state->capability = 10 * major + minor;
    return status;
}

static conv_status inspect_code(const conv_context *ctx, convi_cuda_state *state)
{
    convi_cuda_scope scope;
    conv_status status = convi_cuda_enter(ctx, &scope);
    if (status != CONV_OK)
        return status;
    struct cudaFuncAttributes code = {0};
    const cudaError_t error = convi_cuda_load_copy(&code);
    /*
     * PTX before sm_90 has no griddepcontrol.wait, whatever it runs on. Graphs can capture
     * dependent launches from CUDA 12.3 on, and a toolkit also runs on older minor drivers.
     */
    state->has_dependent_launch =
        code.ptxVersion >= 90 && CUDART_VERSION >= 12030 && driver_version() >= 12030;
    status = convi_cuda_check(error, "loading conv's kernels");
    convi_cuda_leave(&scope);

    if (error != cudaErrorNoKernelImageForDevice && error != cudaErrorInvalidDeviceFunction &&
        error != cudaErrorUnsupportedPtxVersion)
        return status;
    if (state->capability < 70)
        return convi_fail(CONV_ERR_UNAVAILABLE,
                          "CUDA device %d is sm_%d, and conv needs sm_70 (Volta) or later",
                          state->ordinal, state->capability);
    return convi_fail(CONV_ERR_UNAVAILABLE,
                      "CUDA device %d is sm_%d, but conv was built for %s (%s); add %d to "
                      "CMAKE_CUDA_ARCHITECTURES",
                      state->ordinal, state->capability, CONVI_CUDA_ARCHITECTURES,
                      cudaGetErrorName(error), state->capability);
}

static void close_device(conv_context *ctx)
{
    if (ctx->setup_queue)
        convi_cuda_gpu.queue_destroy(ctx, ctx->setup_queue);
    convi_free(ctx, ctx->device_state);
    ctx->device_state = NULL;
}

static conv_status open_device(conv_context *ctx, int index)
{
    conv_status status = check_index(index);
    if (status == CONV_OK && index < 0)
        status = CONVI_CUDA_CALL(cudaGetDevice(&index));
    if (status != CONV_OK)
        return status;
    convi_cuda_state *state = convi_allocate_zeroed(ctx, 1, sizeof *state);
    if (!state)
        return CONV_ERR_MEMORY;
    state->ordinal = index;
    ctx->device_state = state;

    status = read_limits(state);
    if (status == CONV_OK)
        status = inspect_code(ctx, state);
    if (status == CONV_OK)
        status = convi_cuda_gpu.queue_create(ctx, &ctx->setup_queue);
    if (status != CONV_OK)
        close_device(ctx);
    return status;
}

static const convi_device cuda_device = {
    .count = count_devices,
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .allocate = convi_cuda_allocate,
    .release = convi_cuda_release,
    .pitch_alignment = 512, /* As cudaMallocPitch() gives, so that any row can begin a texture. */
    .gpu = &convi_cuda_gpu,
    .memory = CONV_DEVICE,
    .algorithms = {[CONVI_CONVOLUTION] = convi_cuda_convolutions,
                   [CONVI_POOLING] = convi_cuda_poolings,
                   [CONVI_RANK] = convi_cuda_rank_filters,
                   [CONVI_RESIZE] = convi_cuda_resizes},
    .scorers = convi_gpu_scorers,
    .fft = &convi_cuda_fft,
    .match = &convi_cuda_match,
    .rank = &convi_cuda_rank,
    .net = &convi_cuda_net,
    .missing = convi_cuda_missing,
    .missing_f64 = convi_cuda_missing_f64,
    .has_tiled_f64 = true,
};

const convi_backend convi_backend_cuda = {.device = &cuda_device};
