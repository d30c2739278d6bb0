/* The caller's allocator: all memory comes from it, and any of its calls may fail. */
#include "counting_allocator.h"
#include "fixtures.h"

#include <string.h>

static conv_status load_and_find(conv_context *ctx, ProtobufCBinaryData model)
{
    static uint8_t white[40][50];
    memset(white, 255, sizeof white);
    const conv_tensor image = conv_tensor_planar(white, CONV_U8, 1, 1, 40, 50);
    conv_net *net;
    conv_detector *detector = NULL;
    conv_status status = conv_onnx_load_memory(ctx, model.data, model.len, NULL, &net);
    if (status == CONV_OK)
        status = conv_detector_load_memory(ctx, model.data, model.len, NULL, &detector);
    if (status == CONV_OK)
        status = conv_detector_find(detector, &image, CONV_RGB, NULL, NULL);
    conv_net_destroy(net);
    conv_detector_destroy(detector);
    return status;
}

TEST(reader_and_detector_survive_each_failed_allocation)
{
    counting_allocator counts = {0};
    conv_context *ctx;
    REQUIRE_OK(create_counting_context(&counts, 1, &ctx));
    writer *w = small_yunet(false);
    const ProtobufCBinaryData model = writer_pack(w);
    const int idle = counts.live;
    counts.calls = 0;
    REQUIRE_OK(load_and_find(ctx, model));
    const int calls = counts.calls,
              trials = test_scaled(calls) < calls ? test_scaled(calls) : calls;
    REQUIRE(calls > 0);
    for (int trial = 0; trial < trials && !test_failed(); trial++) {
        counts.calls = 0;
        counts.fail_at = 1 + test_shuffled(trial, calls);
        test_note("allocation %d of %d", counts.fail_at, calls);
        CHECK_ERROR(load_and_find(ctx, model), CONV_ERR_MEMORY, "memory");
        CHECK_EQUAL(counts.live, idle);
    }
    writer_destroy(w);
    conv_context_destroy(ctx);
}

TEST(detector_allocates_nothing_for_an_image_like_the_last)
{
    static uint8_t grey[2][40][50];
    memset(grey, 255, sizeof grey);
    counting_allocator counts = {0};
    conv_context *ctx;
    conv_detector *detector;
    writer *w = small_yunet(false);
    const ProtobufCBinaryData model = writer_pack(w);
    REQUIRE_OK(create_counting_context(&counts, 0, &ctx));
    REQUIRE_OK(conv_detector_load_memory(ctx, model.data, model.len, NULL, &detector));
    for (int i = 0; i < 2; i++) {
        const conv_tensor image = conv_tensor_planar(grey[i], CONV_U8, 1, 1, 40, 50);
        size_t count;
        counts.calls = 0;
        CHECK_OK(conv_detector_find(detector, &image, CONV_RGB, NULL, &count));
        CHECK_THAT(count, >, 0);
    }
    CHECK_EQUAL(counts.calls, 0);
    conv_detector_destroy(detector);
    writer_destroy(w);
    conv_context_destroy(ctx);
}
