/* Records a network's steps as a CUDA graph, so that one call launches all of its kernels. */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/runtime/runtime.h"

/* Ends the capture even if the work fails, and then keeps the work's error message. */
static conv_status capture(cudaStream_t stream, convi_queue_work *work, void *argument,
                           cudaGraph_t *graph)
{
    conv_status status =
        CONVI_CUDA_CALL(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    if (status != CONV_OK)
        return status;
    status = work(argument, stream);
    if (status == CONV_OK)
        return CONVI_CUDA_CALL(cudaStreamEndCapture(stream, graph));
    if (cudaStreamEndCapture(stream, graph) != cudaSuccess)
        (void)cudaGetLastError();
    return status;
}

/* Captures on a temporary stream, since the default stream cannot be captured. */
static conv_status record(const conv_context *ctx, convi_queue_work *work, void *argument,
                          void **recording)
{
    convi_cuda_scope scope;
    conv_status status = convi_cuda_enter(ctx, &scope);
    if (status != CONV_OK)
        return status;
    void *stream = NULL;
    cudaGraph_t graph = NULL;
    cudaGraphExec_t launchable = NULL;
    status = ctx->device->gpu->queue_create(ctx, &stream);
    if (status == CONV_OK)
        status = capture(stream, work, argument, &graph);
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaGraphInstantiateWithFlags(&launchable, graph, 0));
    if (status == CONV_OK)
        *recording = launchable;
    if (graph)
        (void)cudaGraphDestroy(graph);
    if (stream)
        ctx->device->gpu->queue_destroy(ctx, stream);
    convi_cuda_leave(&scope);
    return status;
}

static conv_status replay(const conv_context *ctx, void *recording, void *queue)
{
    conv_status status;
    CONVI_CUDA_ENTERED(status, ctx, CONVI_CUDA_CALL(cudaGraphLaunch(recording, queue)));
    return status;
}

static void destroy_recording(const conv_context *ctx, void *recording)
{
    CONVI_CUDA_QUIETLY(ctx, cudaGraphExecDestroy(recording));
}

const convi_net_device convi_cuda_net = {
    .elementwise = convi_cuda_elementwise,
    .reduce = convi_cuda_reduce,
    .resample = convi_cuda_resample,
    .select = convi_cuda_select,
    .record = record,
    .replay = replay,
    .destroy_recording = destroy_recording,
};
