// The host's time for a prepared 3x3 on 64x64, beside that of a kernel that does nothing.
#include <conv/conv.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace
{

constexpr int side = 64, burst = 100, rounds = 200; // A burst never fills the stream's queue.

__global__ void nothing()
{
}

template <class Enqueue> double microseconds_each(cudaStream_t stream, Enqueue enqueue)
{
    cudaStreamSynchronize(stream);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < burst; i++)
        enqueue();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    return time.count() / burst;
}

bool compare(conv_context *ctx, conv_plan *plan, const conv_tensor (&images)[2],
             conv_stream *stream)
{
    const auto native = static_cast<cudaStream_t>(conv_stream_native(stream));
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    options.stream = stream;
    bool ok = true;
    const auto run = [&] { ok &= conv_plan_run(plan, images, images + 1, &options) == CONV_OK; };
    double ours = 1e9, bare = 1e9;
    for (int round = 0; round < rounds && ok; round++) {
        ours = std::min(ours, microseconds_each(native, run));
        bare = std::min(bare, microseconds_each(native, [&] { nothing<<<1, 32, 0, native>>>(); }));
    }
    if (!ok || conv_stream_wait(ctx, stream) != CONV_OK)
        return false;
    std::printf("conv_plan_run %.2f us, bare launch %.2f us\n", ours, bare);
    return true;
}

} // namespace

int main()
{
    const float weights[9] = {1, 2, 3, 4, 5, 6, 7, 8, 10};
    const conv_tensor like = conv_tensor_matrix(nullptr, side, side);
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = "cuda";
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_matrix(weights, 3, 3);
    desc.padding = CONV_PAD_SAME;

    conv_context *ctx = nullptr;
    conv_stream *stream = nullptr;
    conv_plan *plan = nullptr;
    conv_buffer *buffers[2] = {};
    conv_tensor images[2];
    bool ok = conv_context_create(&options, &ctx) == CONV_OK &&
              conv_stream_create(ctx, &stream) == CONV_OK;
    for (int i = 0; ok && i < 2; i++)
        ok = conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PACKED, &like, images + i,
                                     buffers + i) == CONV_OK;
    ok = ok && conv_plan_create(ctx, &desc, images, images + 1, nullptr, &plan) == CONV_OK &&
         compare(ctx, plan, images, stream);
    if (!ok)
        std::fprintf(stderr, "conv-bench-launch: %s\n", conv_last_error());

    conv_plan_destroy(plan);
    for (conv_buffer *buffer : buffers)
        conv_buffer_destroy(buffer);
    conv_stream_destroy(stream);
    conv_context_destroy(ctx);
    return ok ? 0 : 1;
}
