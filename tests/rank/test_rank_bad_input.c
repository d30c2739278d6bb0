/* Each mistake in a rank filter's description gives a status, and a message with the value. */
#include "harness.h"

static void check_refused(const conv_rank_desc *desc, conv_type out_type, const char *words)
{
    conv_context *ctx = test_context(0);
    const conv_tensor input = conv_tensor_planar(NULL, CONV_U8, 1, 2, 8, 9);
    const conv_tensor output = conv_tensor_planar(NULL, out_type, 1, 2, 8, 9);
    conv_plan *plan;
    CHECK_ERROR(conv_plan_create_rank(ctx, desc, &input, &output, NULL, &plan), CONV_ERR_ARGUMENT,
                words);
    CHECK(!plan);
    conv_context_destroy(ctx);
}

#define CHECK_REFUSED(change, words)                                                               \
    do {                                                                                           \
        conv_rank_desc d = CONV_RANK_DESC_INIT;                                                    \
        change;                                                                                    \
        check_refused(&d, CONV_U8, words);                                                         \
    } while (0)

TEST(rank_refuses_bad_settings)
{
    const conv_rank_desc plain = CONV_RANK_DESC_INIT;
    check_refused(NULL, CONV_U8, "description");
    check_refused(&plain, CONV_F32, "is u8 and the output is f32");
    CHECK_REFUSED(d.rank = (conv_rank)7, "filter, 7,");
    CHECK_REFUSED(d.border = (conv_border)-1, "border, -1,");
    CHECK_REFUSED(d.missing = (conv_missing)9, "data, 9,");
    CHECK_REFUSED(d.missing = CONV_MISSING_ALPHA, "alpha");
}

TEST(rank_refuses_bad_rectangles)
{
    CHECK_REFUSED(d.width = 0, "1x3x0");
    CHECK_REFUSED(d.height = INT64_MIN, "is empty");
    CHECK_REFUSED(d.depth = 5, "depth of 5");
    CHECK_REFUSED(d.height = d.width = 8193, "1x8193x8193");
    CHECK_REFUSED((d.rank = CONV_RANK_MAX, d.width = INT64_MAX), "a side");
    CHECK_REFUSED(d.origin_x = 2, "origin_x is 2");
    CHECK_REFUSED((d.height = 4, d.origin_y = 2), "-2 to 1");
    CHECK_REFUSED(d.origin_z = INT64_MIN, "origin_z");
}

TEST(rank_refuses_bad_footprints)
{
    float zeros[12] = {0}, with_nan[6] = {1, 1, 1, 1, NAN, 1};
    const conv_tensor empty = conv_tensor_matrix(zeros, 2, 3);
    CHECK_REFUSED(d.footprint = empty, "6 elements are all 0");
    CHECK_REFUSED(d.footprint = conv_tensor_matrix(with_nan, 2, 3), "NaN at 0, 1, 1");
    CHECK_REFUSED(d.footprint = conv_tensor_matrix(zeros, 0, 3), "size 0");
    CHECK_REFUSED(d.footprint = conv_tensor_matrix(NULL, 2, 3), "NULL");
    CHECK_REFUSED(d.footprint = conv_tensor_vector(zeros, 3), "rank 1");
    CHECK_REFUSED((d.footprint = empty, d.footprint.memory = CONV_DEVICE), "host memory");
    CHECK_REFUSED(d.footprint = conv_tensor_dense(zeros, CONV_F32, 3, (int64_t[]){2, 2, 3}),
                  "depth of 2");
}
