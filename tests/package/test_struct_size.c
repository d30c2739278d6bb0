/* Programs that were compiled against older or newer headers pass structs of other sizes. */
#include "guarded.h"
#include "harness.h"

#include <string.h>

static const float image[4] = {1, 2, 3, 4}, weights[2] = {10, 1};

/* A copy of a struct, cut short or extended by zeros, that ends at a page that faults. */
static guarded resized(const void *known, size_t known_size, size_t size, void **copy)
{
    const guarded memory =
        guarded_create(conv_tensor_planar(NULL, CONV_U8, 1, 1, 1, (int64_t)size), GUARD_AT_END);
    *copy = memory.memory + memory.view.offset;
    memset(*copy, 0, size);
    memcpy(*copy, known, size < known_size ? size : known_size);
    memcpy(*copy, &size, sizeof size);
    return memory;
}

enum { CONTEXT, DESC, PLAN, RUN, STRUCTS };

/* Convolves with structs of the given sizes. The last byte of the struct `marked` is not zero. */
static conv_status convolve(const size_t size[STRUCTS], int marked)
{
    float result[3] = {0};
    const conv_tensor input = conv_tensor_planar(image, CONV_F32, 1, 1, 1, 4);
    const conv_tensor output = conv_tensor_planar(result, CONV_F32, 1, 1, 1, 3);
    const conv_context_options context_options = CONV_CONTEXT_OPTIONS_INIT;
    const conv_plan_options plan_options = CONV_PLAN_OPTIONS_INIT;
    const conv_run_options run_options = CONV_RUN_OPTIONS_INIT;
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_planar(weights, CONV_F32, 1, 1, 1, 2);

    void *given[STRUCTS];
    guarded memory[STRUCTS] = {
        resized(&context_options, sizeof context_options, size[CONTEXT], &given[CONTEXT]),
        resized(&desc, sizeof desc, size[DESC], &given[DESC]),
        resized(&plan_options, sizeof plan_options, size[PLAN], &given[PLAN]),
        resized(&run_options, sizeof run_options, size[RUN], &given[RUN])};
    if (marked < STRUCTS)
        ((char *)given[marked])[size[marked] - 1] = 1;

    conv_context *ctx = NULL;
    conv_plan *plan = NULL;
    conv_status status = conv_context_create(given[CONTEXT], &ctx);
    if (status == CONV_OK)
        status = conv_plan_create(ctx, given[DESC], &input, &output, given[PLAN], &plan);
    if (status == CONV_OK)
        status = conv_plan_run(plan, &input, &output, given[RUN]);
    if (status == CONV_OK)
        CHECK(result[0] == 12 && result[1] == 23 && result[2] == 34);

    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
    for (int i = 0; i < STRUCTS; i++)
        guarded_destroy(&memory[i]);
    return status;
}

/* Zeros in place of the defaults would give no groups, no strides and a clamp to 0. */
TEST(api_smaller_structs_take_the_defaults)
{
    const size_t size[STRUCTS] = {sizeof(size_t), offsetof(conv_desc, column), sizeof(size_t),
                                  sizeof(size_t)};
    CHECK_OK(convolve(size, STRUCTS));
}

TEST(api_larger_structs_may_hold_only_zeros)
{
    const size_t size[STRUCTS] = {sizeof(conv_context_options) + 16, sizeof(conv_desc) + 16,
                                  sizeof(conv_plan_options) + 16, sizeof(conv_run_options) + 16};
    CHECK_OK(convolve(size, STRUCTS));
    for (int marked = 0; marked < STRUCTS; marked++)
        CHECK_ERROR(convolve(size, marked), CONV_ERR_UNSUPPORTED, "version");
}
