/* Buffers, streams, copies and host tensors, on any back end. */
#include "harness.h"
#include "scenarios.h"

#include <string.h>

TEST(memory_copies_take_any_strides)
{
    conv_context *ctx = test_context(3);
    check_random_copies(ctx, 80);
    conv_context_destroy(ctx);
}

TEST(memory_two_streams_share_a_plan)
{
    conv_context *ctx = test_context(0);
    check_two_streams(ctx);
    conv_context_destroy(ctx);
}

TEST(memory_run_follows_its_stream)
{
    conv_context *ctx = test_context(0);
    check_run_follows_its_stream(ctx);
    conv_context_destroy(ctx);
}

TEST(memory_two_threads_share_a_plan)
{
    conv_context *ctx = test_context(2);
    check_two_threads(ctx, test_backend_is_gpu() ? 1500 : 60, 700);
    conv_context_destroy(ctx);
}

TEST(memory_large_host_images_pass_in_strips)
{
    if (!test_backend_is_gpu()) {
        test_skip("only a GPU stages host tensors");
        return;
    }
    rng random = {test_seed()};
    const run_config on_host = {.ctx = test_context(0), .options = CONV_PLAN_OPTIONS_INIT};
    for (conv_border border = CONV_BORDER_CONSTANT; border <= CONV_BORDER_WRAP; border++) {
        const unsigned layout = border % 2 ? LAYOUT_INTERLEAVED : LAYOUT_PADDED;
        problem p = border == CONV_BORDER_REFLECT
                        ? filter_problem(&random, 701, 50, 61, border, layout)
                        : filter_problem(&random, 1, 2111, 1003, border, layout);
        expected e = expected_everywhere(&p);
        run_config_check(&on_host, &p, &e);
        check_locked(&on_host, &p, &e);
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(on_host.ctx);
}

TEST(memory_create_like_keeps_the_order_of_axes)
{
    conv_context *ctx = test_context(1);
    const conv_tensor packed[] = {conv_tensor_planar(NULL, CONV_U16, 2, 3, 5, 7),
                                  conv_tensor_interleaved(NULL, CONV_U8, 2, 3, 5, 7),
                                  conv_tensor_matrix(NULL, 5, 7)};
    for (int i = 0; i < COUNT_OF(packed); i++) {
        const int last = (int)packed[i].rank - 1;
        conv_tensor view = packed[i];
        conv_buffer *buffer;
        view.stride[0] *= -4;
        REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_PAGE_LOCKED, CONV_ROWS_PACKED, &view,
                                           &view, &buffer));
        CHECK(view.data == conv_buffer_data(buffer) && view.memory == CONV_HOST);
        CHECK_EQUAL(conv_buffer_size(buffer), packed[i].size[0] * packed[i].stride[0]);
        for (int axis = 0; axis <= last; axis++)
            CHECK_EQUAL(view.stride[axis], packed[i].stride[axis]);
        conv_buffer_destroy(buffer);

        REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &packed[i],
                                           &view, &buffer));
        CHECK_EQUAL(view.memory, test_backend_is_gpu() ? CONV_DEVICE : CONV_HOST);
        CHECK_EQUAL(view.stride[last], packed[i].stride[last]);
        CHECK_EQUAL(view.stride[last - 1] % 64, 0);
        CHECK_EQUAL(conv_buffer_size(buffer), view.size[0] * view.stride[0]);
        conv_buffer_destroy(buffer);
    }
    conv_context_destroy(ctx);
}

TEST(memory_says_whether_it_is_page_locked)
{
    static char mine[1 << 16];
    conv_context *ctx = test_context(1);
    conv_buffer *device, *made, *borrowed;
    REQUIRE_OK(conv_buffer_create(ctx, CONV_BUFFER_DEVICE, 64, &device));
    REQUIRE_OK(conv_buffer_create(ctx, CONV_BUFFER_PAGE_LOCKED, 64, &made));
    REQUIRE_OK(conv_buffer_lock(ctx, mine, sizeof mine, &borrowed));
    CHECK(!conv_buffer_is_page_locked(device));
    CHECK_EQUAL(conv_buffer_is_page_locked(made), test_backend_is_gpu());
    CHECK_EQUAL(conv_buffer_is_page_locked(borrowed), strcmp(test_backend(), "cuda") == 0);
    conv_buffer_destroy(device);
    conv_buffer_destroy(made);
    conv_buffer_destroy(borrowed);
    conv_context_destroy(ctx);
}

TEST(memory_bad_buffers_are_refused)
{
    conv_context *ctx = test_context(1);
    conv_tensor like = conv_tensor_matrix(NULL, 4, 0);
    conv_buffer *buffer;
    CHECK_ERROR(conv_buffer_create(NULL, CONV_BUFFER_DEVICE, 1, &buffer), CONV_ERR_ARGUMENT,
                "context");
    CHECK_ERROR(conv_buffer_create(ctx, CONV_BUFFER_DEVICE, 0, &buffer), CONV_ERR_ARGUMENT,
                "0 bytes");
    CHECK_ERROR(conv_buffer_create(ctx, (conv_buffer_kind)7, 1, &buffer), CONV_ERR_ARGUMENT,
                "7 kind");
    CHECK_ERROR(conv_buffer_lock(ctx, NULL, 1, &buffer), CONV_ERR_ARGUMENT, "memory NULL");
    CHECK_ERROR(
        conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PACKED, &like, &like, &buffer),
        CONV_ERR_ARGUMENT, "size 0");
    CHECK_ERROR(conv_buffer_create(ctx, CONV_BUFFER_DEVICE, SIZE_MAX - 9, &buffer), CONV_ERR_MEMORY,
                "bytes");
    CHECK(!buffer);
    CHECK_OK(conv_buffer_create(ctx, CONV_BUFFER_DEVICE, 1, &buffer));
    conv_buffer_destroy(buffer);
    conv_context_destroy(ctx);
}

TEST(memory_bad_copies_are_refused)
{
    conv_context *ctx = test_context(1), *other = test_context(1);
    conv_stream *foreign;
    REQUIRE_OK(conv_stream_create(other, &foreign));
    float values[12] = {1, 2, 3, 4, 5, 6};
    const conv_tensor from = conv_tensor_matrix(values, 2, 3);
    const conv_tensor to = conv_tensor_matrix(values + 6, 2, 3);
    const conv_tensor transposed = conv_tensor_matrix(values + 6, 3, 2);
    const conv_tensor near = conv_tensor_matrix(values + 5, 2, 3);
    const conv_tensor bytes = conv_tensor_planar(values + 6, CONV_U8, 1, 1, 2, 3);

    CHECK_ERROR(conv_copy(ctx, &from, NULL, NULL), CONV_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(conv_copy(ctx, &from, &transposed, NULL), CONV_ERR_ARGUMENT, "2x3 3x2");
    CHECK_ERROR(conv_copy(ctx, &from, &near, NULL), CONV_ERR_ARGUMENT, "overlap");
    CHECK_ERROR(conv_copy(ctx, &from, &bytes, NULL), CONV_ERR_ARGUMENT, "type");
    CHECK_ERROR(conv_copy(ctx, &from, &to, foreign), CONV_ERR_ARGUMENT, "another context");
    CHECK_ERROR(conv_stream_wait(ctx, foreign), CONV_ERR_ARGUMENT, "another context");
    for (int i = 6; i < 12; i++)
        CHECK_EQUAL(values[i], 0);
    conv_stream_destroy(foreign);
    conv_context_destroy(other);
    conv_context_destroy(ctx);
}
