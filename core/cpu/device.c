/* The CPU's implementation of the device interface: host memory, and the tables of algorithms. */
#include "backend/context.h"
#include "base/error.h"
#include "cpu/cpu.h"
#include "cpu/graph/graph.h"

static conv_status count_devices(int *count)
{
    *count = 1;
    return CONV_OK;
}

static conv_status open_device(conv_context *ctx, int index)
{
    ctx->device_state = NULL;
    if (index > 0)
        return convi_fail(CONV_ERR_UNAVAILABLE, "there is no device %d: the CPU is device 0",
                          index);
    return CONV_OK;
}

static void close_device(conv_context *ctx)
{
    (void)ctx;
}

static conv_status allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                            void **memory)
{
    (void)kind;
    *memory = convi_allocate(ctx, bytes, 1);
    return *memory ? CONV_OK : CONV_ERR_MEMORY;
}

static void release(const conv_context *ctx, conv_buffer_kind kind, void *memory)
{
    (void)kind;
    convi_free(ctx, memory);
}

const convi_device convi_cpu_device = {
    .count = count_devices,
    .describe = convi_cpu_describe,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .pitch_alignment = CONVI_ALIGNMENT,
    .memory = CONV_HOST,
    .algorithms = {[CONVI_CONVOLUTION] = convi_cpu_convolutions,
                   [CONVI_POOLING] = convi_cpu_poolings,
                   [CONVI_RESIZE] = convi_cpu_resizes,
                   [CONVI_RANK] = convi_cpu_rank_filters},
    .volume_algorithms = convi_cpu_volume_convolutions,
    .scorers = convi_cpu_scorers,
    .net = &convi_cpu_net,
    .missing = convi_cpu_missing,
    .missing_f64 = convi_cpu_missing_f64,
};
