/* Sizes that need non-temporal stores, exceed a GPU's grid limits, or overflow 32-bit indices. */
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <string.h>

static void check_sample(problem_shape shape, int64_t rows)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    shape.unfilled = shape.in_type == CONV_U8;
    problem p = problem_create(&random, shape, NULL);
    for (size_t i = 0; shape.unfilled && i < p.input.bytes; i += sizeof(uint64_t)) {
        const uint64_t bits = random_bits(&random);
        memcpy(p.input.memory + i, &bits, sizeof bits);
    }
    expected e = expected_sample(&p, &random, rows, INT64_MAX);
    check_every_config(ctx, &p, &e);
    expected_destroy(&e);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}

TEST(large_outputs_of_over_32_mb)
{
    static const problem_shape shapes[] = {
        {.height = 2100, .width = 4096, .out_layout = LAYOUT_ALIGNED},
        {.height = 2100, .width = 4099, .form = WEIGHTS_SEPARABLE, .in_type = CONV_U8},
        {.height = 1400,
         .width = 2045,
         .form = WEIGHTS_FULL,
         .filters = 3,
         .out_layout = LAYOUT_PADDED},
        {.height = 2100, .width = 4090, .form = WEIGHTS_SEPARABLE, .out_layout = LAYOUT_ALIGNED},
        {.height = 2800,
         .width = 4096,
         .channels = 3,
         .in_type = CONV_U8,
         .out_type = CONV_U8,
         .in_layout = LAYOUT_INTERLEAVED,
         .out_layout = LAYOUT_INTERLEAVED | LAYOUT_ALIGNED},
        {.height = 4200, .width = 4001, .in_type = CONV_U8, .out_type = CONV_U16},
    };
    for (int i = 0; i < COUNT_OF(shapes) && i < test_scaled(COUNT_OF(shapes)); i++) {
        problem_shape shape = shapes[i];
        shape.kernel_height = shape.kernel_width = 3;
        shape.border = CONV_BORDER_REFLECT;
        check_sample(shape, 200);
    }
}

/* A GPU gives these taller tiles. The sizes leave partial tiles at the bottom and on the right. */
TEST(large_images_under_medium_kernels)
{
    const int64_t height = test_backend_is_gpu() ? 3001 : 301;
    for (int filters = 1; filters <= 3; filters++)
        for (int bytes = 0; bytes <= 1; bytes++)
            check_sample(
                (problem_shape){.form = WEIGHTS_FULL,
                                .channels = filters,
                                .filters = filters,
                                .height = height,
                                .width = 4001,
                                .kernel_height = 6 + bytes,
                                .kernel_width = 7,
                                .border = bytes ? CONV_BORDER_REFLECT : CONV_BORDER_CONSTANT,
                                .in_type = bytes ? CONV_U8 : CONV_F32},
                40);
}

/* A grid has at most 65535 blocks along y and along z. */
TEST(large_counts_of_rows_images_and_channels)
{
    const int64_t rows_per_block = test_backend_is_gpu() ? 128 : 1;
    for (int form = WEIGHTS_SHARED; form <= WEIGHTS_SEPARABLE; form++) {
        const problem_shape base = {.form = (weight_form)form,
                                    .width = 3,
                                    .kernel_height = 3,
                                    .kernel_width = 3,
                                    .in_type = CONV_U8};
        problem_shape tall = base, images = base, channels = base;
        tall.height = 65536 * rows_per_block + 77;
        images.batch = channels.channels = 66000;
        check_sample(tall, 5000);
        check_sample(images, 5000);
        check_sample(channels, 5000);
    }
}

/* With many more pixels than a GPU has threads, each block loops over several tiles. */
TEST(large_layers_with_small_k)
{
    static const struct {
        int64_t channels, filters, kernel, stride;
    } layers[] = {{3, 16, 3, 2}, {3, 3, 6, 1}, {64, 136, 1, 1}, {200, 72, 1, 1}, {20, 24, 3, 1}};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        const unsigned layout = layers[i].filters > 3 ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
        const problem_shape shape = {.form = WEIGHTS_FULL,
                                     .batch = test_backend_is_gpu() ? 7 : 1,
                                     .channels = layers[i].channels,
                                     .filters = layers[i].filters,
                                     .height = test_backend_is_gpu() ? 101 : 9,
                                     .width = 140,
                                     .kernel_height = layers[i].kernel,
                                     .kernel_width = layers[i].kernel,
                                     .in_layout = layout,
                                     .out_layout = layout};
        conv_desc settings = CONV_DESC_INIT;
        settings.window.stride_y = settings.window.stride_x = layers[i].stride;
        settings.window.pad_top = settings.window.pad_right = layers[i].kernel / 2;
        problem p = problem_create(&random, shape, &settings);
        problem_add_bias(&p, &random);
        problem_add_residual_in_place(&p, &random);
        expected e = expected_sample(&p, &random, test_scaled(300), INT64_MAX);
        check_every_config(ctx, &p, &e);
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Two planes hold more than 2^31 elements, and one holds fewer. */
static void check_huge(weight_form form, int64_t channels, int64_t filters)
{
    if (!test_has_huge_memory())
        return;
    check_sample((problem_shape){.form = form,
                                 .channels = channels,
                                 .filters = filters,
                                 .height = 32800,
                                 .width = 32803,
                                 .kernel_height = 2,
                                 .kernel_width = 2,
                                 .in_type = CONV_U8,
                                 .out_type = CONV_U8},
                 40);
}

TEST(huge_input)
{
    check_huge(WEIGHTS_FULL, 2, 1);
}

TEST(huge_output)
{
    check_huge(WEIGHTS_FULL, 1, 2);
}

TEST(huge_input_and_output)
{
    check_huge(WEIGHTS_SEPARABLE, 2, 2);
}
