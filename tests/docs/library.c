/*
 * Runs the manual's C blocks about conv::conv. Each case declares the variables that its block
 * uses.
 */
#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

TEST(readme)
{
    const int height = 1, width = 2, pitch = 8;
    const uint8_t photo[] = {10, 20, 30, 12, 20, 28};
    uint8_t result[6] = {0};
#include "README.conv.2.inc"
    CHECK(memcmp(result, (const uint8_t[]){6, 20, 34, 16, 20, 24}, sizeof result) == 0);
}

TEST(choosing_a_back_end)
{
    const int frames = 10;
    const conv_tensor input = conv_tensor_matrix(NULL, 8, 8), output = input;
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_matrix((const float[]){2}, 1, 1);
    conv_context *ctx = NULL;
#include "api.let-conv-pick-the-cpu-or-the-gpu.1.inc"
    CHECK_THAT(job.bytes, >=, frames * 2 * 64 * sizeof(float));
    CHECK(options.backend && ctx);
    conv_context_destroy(ctx);
}

TEST(fused_layer)
{
    enum { k = 2, c = 1 };
    const float w[k * 9] = {[4] = 2, [13] = -2}, b[k] = {1, 1}, pixel = 3, residual[k] = {4, 4};
    float result[k] = {-1, -1};
    const conv_tensor x = conv_tensor_planar(&pixel, CONV_F32, 1, c, 1, 1);
    const conv_tensor z = conv_tensor_planar(residual, CONV_F32, 1, k, 1, 1);
    const conv_tensor y = conv_tensor_planar(result, CONV_F32, 1, k, 1, 1);
    conv_context *ctx = test_context(1);
#include "migrating.cudnn.1.inc"
    CHECK(result[0] == 11 && result[1] == 0);
    conv_context_destroy(ctx);
}

TEST(pooling)
{
    const float samples[] = {1, 2, 3, 4, 5, 9, 0, 0, 0, 0, 0, 0, 0, 7, 0};
    float maxima[2] = {0};
    const conv_tensor input = conv_tensor_matrix(samples, 3, 5);
    const conv_tensor output = conv_tensor_matrix(maxima, 1, 2);
#include "pooling.pooling.1.inc"
    CHECK_OK(status);
    CHECK(maxima[0] == 9 && maxima[1] == 7);
}

TEST(volumes)
{
    const int depth = 3, height = 1, width = 1;
    const uint16_t stack[] = {10, 20, 50};
    float result[3] = {0};
#include "volumes.volumes.1.inc"
    CHECK_OK(status);
    CHECK(result[0] == 5 && result[1] == 20 && result[2] == 15);
}

TEST(device_memory)
{
    float doubled[2] = {0};
    const conv_tensor frame = conv_tensor_matrix((const float[]){3, 4}, 2, 1);
    const conv_tensor result = conv_tensor_matrix(doubled, 2, 1);
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_matrix((const float[]){2}, 1, 1);
    conv_context *ctx = test_context(1);
    conv_tensor in, out;
    conv_buffer *in_buffer, *out_buffer;
    conv_plan *plan;
#include "gpu.keep-the-data-on-the-device.1.inc"
    CHECK(doubled[0] == 6 && doubled[1] == 8);
    conv_stream_destroy(options.stream);
    conv_plan_destroy(plan);
    conv_buffer_destroy(in_buffer);
    conv_buffer_destroy(out_buffer);
    conv_context_destroy(ctx);
}

TEST(precision)
{
#include "gpu.layers-and-precision.1.inc"
    const conv_tensor image = conv_tensor_matrix(NULL, 2, 2);
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_matrix((const float[]){2}, 1, 1);
    conv_context *ctx = test_context(1);
    conv_plan *plan;
    CHECK_OK(conv_plan_create(ctx, &desc, &image, &image, &options, &plan));
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
}

TEST(network)
{
    static uint8_t pixels[480 * 640 * 3];
    static float features[16 * 480 * 640];
    const float filters[16 * 27] = {[4] = 2};
    pixels[0] = 21;
    conv_context *ctx = test_context(1);
#include "networks.building-and-running.1.inc"
    CHECK_THAT(fabsf(features[0] - 42), <, 1e-3);
    conv_context_destroy(ctx);
}

/* Another context of conv's stands in for the caller, and makes the OpenCL objects. */
TEST(opencl_objects)
{
    const int height = 1, width = 2, first_byte = 8;
    float samples[2] = {3, 4}, copied[2] = {0};
    conv_context *owner = test_context(1), *ctx;
    conv_stream *stream;
    conv_buffer *memory;
    REQUIRE_OK(conv_stream_create(owner, &stream));
    REQUIRE_OK(conv_buffer_create(owner, CONV_BUFFER_DEVICE, 16, &memory));
    void *context = conv_context_native(owner), *queue = conv_stream_native(stream);
    void *buffer = conv_buffer_data(memory);
#include "opencl.your-own-context-queue-and-buffers.1.inc"
    REQUIRE(ctx && run.stream);
    CHECK(conv_context_native(ctx) == context && conv_stream_native(run.stream) == queue);
    const conv_tensor from = conv_tensor_matrix(samples, height, width);
    const conv_tensor to = conv_tensor_matrix(copied, height, width);
    CHECK_OK(conv_copy(ctx, &from, &in, run.stream));
    CHECK_OK(conv_copy(ctx, &in, &to, run.stream));
    CHECK_OK(conv_stream_wait(ctx, run.stream));
    CHECK(copied[0] == 3 && copied[1] == 4);
    conv_stream_destroy(run.stream);
    conv_context_destroy(ctx);
    conv_buffer_destroy(memory);
    conv_stream_destroy(stream);
    conv_context_destroy(owner);
}
