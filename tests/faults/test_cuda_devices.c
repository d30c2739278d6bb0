/* Opens the second of two mock CUDA devices, with and without code for it in the build. */
#include "backend/backend.h"
#include "backend_cuda/algorithms.h"
#include "backend_cuda/runtime/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const convi_backend convi_backend_cuda;

static int current, loaded_on = -1, driver = 12030;
static cudaError_t loading;

/* The runtime */

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = 2;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
    *device = current;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    current = device;
    return cudaSuccess;
}

static int newest_major = 8;

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    *value = attr == cudaDevAttrComputeCapabilityMajor ? newest_major - device : 5;
    return cudaSuccess;
}

/* clang-format off */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) { return 0; }
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) { abort(); }
cudaError_t cudaDriverGetVersion(int *driverVersion) { *driverVersion = driver; return 0; }
cudaError_t cudaGetLastError(void) { return cudaSuccess; }
const char *cudaGetErrorName(cudaError_t error) { return "an error"; }
const char *cudaGetErrorString(cudaError_t error) { return "its text"; }

/* The rest of the library */

void *convi_allocate_zeroed(const conv_context *ctx, size_t count, size_t item_bytes)
{ return calloc(count, item_bytes); }
void convi_free(const conv_context *ctx, const void *memory) { free((void *)(uintptr_t)memory); }
conv_status convi_cuda_allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                                void **memory) { abort(); }
void convi_cuda_release(const conv_context *ctx, conv_buffer_kind kind, void *memory) { abort(); }
conv_status convi_cuda_missing(const conv_context *ctx, const convi_problem *problem,
                               const char *algorithm, convi_op **op) { abort(); }
conv_status convi_cuda_missing_f64(const conv_context *ctx, const convi_problem *problem,
                                   const char *algorithm, convi_op **op) { abort(); }
static conv_status queue_create(const conv_context *ctx, void **queue) { return CONV_OK; }
/* NOLINTEND(misc-unused-parameters) */
/* clang-format on */

const convi_gpu convi_cuda_gpu = {.queue_create = queue_create};
const convi_algorithm *const convi_cuda_convolutions[] = {NULL};
const convi_algorithm *const convi_cuda_poolings[] = {NULL};
const convi_algorithm *const convi_cuda_rank_filters[] = {NULL};
const convi_algorithm *const convi_cuda_resizes[] = {NULL};
const convi_score_algorithm *const convi_gpu_scorers[] = {NULL};
const convi_fft_device convi_cuda_fft = {0};
const convi_rank_device convi_cuda_rank = {0};
const convi_match_device convi_cuda_match = {0};
const convi_net_device convi_cuda_net = {0};

cudaError_t convi_cuda_load_copy(struct cudaFuncAttributes *code)
{
    code->ptxVersion = 90;
    loaded_on = current;
    return loading;
}

static bool opens_as(cudaError_t error, conv_status expected, const char *message)
{
    conv_context ctx = {.device = convi_backend_cuda.device};
    loading = error;
    const conv_status status = ctx.device->open(&ctx, 1);
    if (status == CONV_OK)
        ctx.device->close(&ctx);
    printf("status %d, loaded on device %d, now on %d: %s\n", (int)status, loaded_on, current,
           conv_last_error());
    return status == expected && strstr(conv_last_error(), message) && loaded_on == 1 &&
           current == 0 && !ctx.device_state;
}

static bool refuses_pascal(void)
{
    newest_major = 7;
    return opens_as(cudaErrorNoKernelImageForDevice, CONV_ERR_UNAVAILABLE, "needs sm_70");
}

static bool has_dependent_launch_on(int driver_version)
{
    conv_context ctx = {.device = convi_backend_cuda.device};
    loading = cudaSuccess;
    driver = driver_version;
    if (ctx.device->open(&ctx, 1) != CONV_OK)
        abort();
    const bool enabled = convi_cuda(&ctx)->has_dependent_launch;
    ctx.device->close(&ctx);
    return enabled;
}

int main(void)
{
    static const char message[] = "device 1 is sm_75, but conv was built for 86, 90a";
    return !(opens_as(cudaSuccess, CONV_OK, "") &&
             opens_as(cudaErrorNoKernelImageForDevice, CONV_ERR_UNAVAILABLE, message) &&
             opens_as(cudaErrorUnsupportedPtxVersion, CONV_ERR_UNAVAILABLE, message) &&
             opens_as(cudaErrorMemoryAllocation, CONV_ERR_MEMORY, "loading conv's kernels") &&
             !has_dependent_launch_on(12020) &&
             has_dependent_launch_on(12030) == (CUDART_VERSION >= 12030) && refuses_pascal());
}
