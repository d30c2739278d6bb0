/* Error messages, the check for fork(), and the current device. */
#include "backend_cuda/runtime/runtime.h"

#include "base/error.h"
#include "base/platform.h"

#include <stdatomic.h>
#include <string.h>

/* The fork count when the driver started, or -1 before. Only a later fork breaks the driver. */
static atomic_int forks_at_start = -1;

void convi_cuda_report(cudaError_t error, const char *call)
{
    (void)cudaGetLastError(); /* Clears the error, or the next launch would report it too. */
    convi_set_message("%.*s failed with %s: %s", (int)strcspn(call, "("), call,
                      cudaGetErrorName(error), cudaGetErrorString(error));
}

static conv_status check_process(void)
{
    if (convi_system_forks() != atomic_load(&forks_at_start))
        return convi_fail(CONV_ERR_UNAVAILABLE,
                          "CUDA cannot be used in a process that was forked after it started");
    return CONV_OK;
}

conv_status convi_cuda_start(void)
{
    convi_system_watch_forks();
    atomic_compare_exchange_strong(&forks_at_start, &(int){-1}, convi_system_forks());
    return check_process();
}

conv_status convi_cuda_enter(const conv_context *ctx, convi_cuda_scope *scope)
{
    const int ordinal = convi_cuda(ctx)->ordinal;
    int current = ordinal;
    conv_status status = check_process();
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaGetDevice(&current));
    if (status == CONV_OK && current != ordinal)
        status = CONVI_CUDA_CALL(cudaSetDevice(ordinal));
    if (status != CONV_OK)
        return status;

    *scope = (convi_cuda_scope){current == ordinal ? -1 : current, cudaStreamCaptureModeRelaxed};
    (void)cudaThreadExchangeStreamCaptureMode(&scope->capture_mode);
    return CONV_OK;
}

void convi_cuda_leave(const convi_cuda_scope *scope)
{
    enum cudaStreamCaptureMode mode = scope->capture_mode;
    (void)cudaThreadExchangeStreamCaptureMode(&mode);
    if (scope->device >= 0)
        (void)cudaSetDevice(scope->device);
}
