/* Sizes at which stores bypass the cache, grids run out and 32-bit indices overflow. */
#include "harness.h"
#include "reference.h"
#include "route.h"

#include <string.h>
#include <unistd.h>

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
    check_every_route(ctx, &p, &e);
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
         .out_layout = LAYOUT_PITCHED},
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

/* Two planes hold more than 2^31 elements, and one holds fewer. */
static void check_huge(weight_form form, int64_t channels, int64_t filters)
{
    const double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (sizeof(size_t) < 8 || memory < 7e9) {
        test_skip("this needs 64-bit addresses and 7 GB of memory");
        return;
    }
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
