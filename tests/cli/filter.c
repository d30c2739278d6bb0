/* What conv filter computes, on each back end. */
#include "command.h"
#include "random.h"
#include "reference.h"

#include <stdlib.h>
#include <string.h>

/* Filters into out.npy on the back end under test. */
static bool filter(const char *input, const char *options)
{
    shell("conv filter '%s' out.npy --backend %s %s", input, test_backend(), options);
    return ended_with(0, NULL);
}

/* The array in out.npy as N, C, H, W. */
static conv_tensor read_output(void)
{
    const conv_tensor array = read_npy("out.npy");
    const int64_t *size = array.size;

    return array.rank == 3
               ? conv_tensor_interleaved(array.data, CONV_F32, 1, size[2], size[0], size[1])
               : array;
}

/* Compares every `step`th row, and the last. */
static void check_reference(const conv_desc *desc, const conv_tensor *input, double tolerance,
                            int64_t step)
{
    const conv_tensor output = read_output();
    int64_t size[4];
    double worst = 0, expected[1024], magnitude[1024];

    reference_output_size(desc, input, size);
    if (!CHECK(memcmp(size, output.size, sizeof size) == 0 && size[3] <= COUNT_OF(expected)))
        return;
    for (int64_t row = 0; row < size[0] * size[1] * size[2]; row++) {
        const int64_t y = row % size[2], k = row / size[2] % size[1], n = row / size[2] / size[1];
        if (y % step != 0 && y != size[2] - 1)
            continue;
        reference_row(desc, input, n, k, y, 0, size[3], expected, magnitude);
        for (int64_t x = 0; x < size[3]; x++) {
            const double error = fabs(reference_load(&output, n, k, y, x) - expected[x]);
            worst = error > worst || isnan(error) ? error : worst;
        }
    }
    CHECK_THAT(worst, <=, tolerance);
}

TEST(values_of_a_blurred_photograph)
{
    const char *path = test_data("faces/apollo11.png");
    float taps[17];
    double sum = 0;

    if (!path || !needs(CONV_HAS_PNG, "libpng") || !filter(path, "--kernel box:1"))
        return;
    conv_tensor photo = read_output();
    const size_t bytes = (size_t)photo.stride[0];
    void *samples = malloc(bytes);
    REQUIRE(samples);
    photo.data = memcpy(samples, photo.data, bytes);

    for (int i = -8; i <= 8; i++)
        sum += exp(-i * i / 8.0);
    for (int i = -8; i <= 8; i++)
        taps[i + 8] = (float)(exp(-i * i / 8.0) / sum);
    conv_desc desc = CONV_DESC_INIT;
    desc.column = desc.row = conv_tensor_vector(taps, 17);
    desc.padding = CONV_PAD_SAME;
    desc.border = CONV_BORDER_REFLECT101;

    /* The PNG is the reference, rounded: by the documented bound, or from f32 sums within 1e-3. */
    const int64_t step = *EMULATOR ? 64 : 1;
    shell("conv filter '%s' out.png --kernel gauss:2 --backend %s", path, test_backend());
    if (ended_with(0, NULL) && filter("out.png", "--kernel box:1"))
        check_reference(&desc, &photo, 0.55, step);
    shell("conv filter '%s' out.png --kernel gauss:2 --algorithm separable --backend %s", path,
          test_backend());
    if (ended_with(0, NULL) && filter("out.png", "--kernel box:1"))
        check_reference(&desc, &photo, 0.501, step);
    if (filter(path, "--kernel gauss:2"))
        check_reference(&desc, &photo, 1e-3, 64);
    free(samples);
}

static void write_random(const char *name, const char *shape, float *values, int count, rng *random)
{
    for (int i = 0; i < count; i++)
        values[i] = (float)random_real(random, -1, 1);
    write_npy(name, "<f4", "False", shape, values, count * sizeof *values);
}

TEST(values_with_every_option_of_a_layer)
{
    float image[2 * 4 * 13 * 19], weights[6 * 2 * 3 * 2];
    const float bias[] = {1, -2, 3, 0.5F, 0, 7};
    rng random = {test_seed()};

    write_random("in.npy", "2, 4, 13, 19", image, COUNT_OF(image), &random);
    write_random("weights.npy", "6, 2, 3, 2", weights, COUNT_OF(weights), &random);
    write_text("bias.txt", "1\n-2\n3\n0.5\n0\n7\n");

    const conv_tensor input = conv_tensor_planar(image, CONV_F32, 2, 4, 13, 19);
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_planar(weights, CONV_F32, 6, 2, 3, 2);
    desc.bias = conv_tensor_vector(bias, 6);
    desc.groups = 2;
    desc.flip = 1;
    desc.border_value = -2.5F;
    desc.window = (conv_window){2, 3, 1, 2, 1, 2, 3, 4};
    if (filter("in.npy", "--kernel weights.npy --bias bias.txt --groups 2 --convolve --stride 2x3 "
                         "--dilation 1x2 --pad 1,2,3,4 --border constant:-2.5"))
        check_reference(&desc, &input, 1e-5, 1);
}

TEST(values_at_each_border)
{
    static const char *const cases[][3] = {
        {"", "1 4", "212 321 432 343"},
        {"--border reflect101", "1 4", "212 321 432 343"},
        {"--border zero", "1 4", "210 321 432 43"},
        {"--border constant:7", "1 4", "217 321 432 743"},
        {"--border replicate --pad 0,2,0,0", "1 4", "111 211 321 432"},
        {"--border reflect --pad 0,2,0,0", "1 4", "112 211 321 432"},
        {"--border wrap", "1 4", "214 321 432 143"},
        {"--border valid", "1 2", "321 432"},
        {"--border valid --convolve", "1 2", "123 234"},
        {"--stride 3", "1 2", "212 343"},
    };

    write_text("in.pgm", "P2 4 1 255 1 2 3 4");
    write_text("kernel.txt", "1 10 100");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("conv filter in.pgm out.npy --kernel kernel.txt --backend %s %s", test_backend(),
              cases[i][0]);
        if (ended_with(0, NULL))
            npy_holds("out.npy", cases[i][1], cases[i][2]);
    }
}

TEST(values_of_each_named_kernel)
{
    static const char *const cases[][2] = {
        {"sobel-x", "-9 0 9 -18 0 18 -9 0 9"}, {"sobel-y", "-9 -18 -9 0 0 0 9 18 9"},
        {"laplace", "0 9 0 9 -36 9 0 9 0"},    {"sharpen", "0 -9 0 -9 45 -9 0 -9 0"},
        {"box:3", "1 1 1 1 1 1 1 1 1"},        {"box:1x3", "0 0 0 3 3 3 0 0 0"},
        {"gauss:1e-30", "0 0 0 0 9 0 0 0 0"},
    };

    write_text("dot.pgm", "P2 3 3 255 0 0 0 0 9 0 0 0 0");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("conv filter dot.pgm out.npy --convolve --border zero --kernel %s --backend %s",
              cases[i][0], test_backend());
        if (ended_with(0, NULL))
            npy_holds("out.npy", "3 3", cases[i][1]);
    }
}

TEST(values_by_a_forced_algorithm)
{
    static const char *const algorithms[] = {"separable", "direct", "general"};

    write_text("in.pgm", "P2 3 3 255 1 2 3 4 5 6 7 8 19");
    for (int i = 0; i < COUNT_OF(algorithms); i++) {
        shell("conv filter in.pgm out.npy --kernel sobel-x --border valid --explain --algorithm %s "
              "--backend %s",
              algorithms[i], test_backend());
        if (ended_with(0, algorithms[i]))
            npy_holds("out.npy", "1 1", "18");
    }
}

TEST(kernel_from_an_image_with_unit_sum)
{
    write_text("in.pgm", "P2 3 1 255 8 16 0");
    write_text("grey.ppm", "P3 2 1 255 50 50 50 150 150 150");
    write_text("colour.ppm", "P3 2 1 255 50 50 50 150 0 150");
    if (filter("in.pgm", "--kernel grey.ppm --unit-sum --border valid"))
        npy_holds("out.npy", "1 2", "14 4");
    is_refused("in.pgm", "--kernel colour.ppm", 1, "x 1, y 0");
    is_refused("in.pgm", "--kernel laplace --unit-sum", 1, "sum to 0");
}

TEST(sizes_that_disagree_are_refused)
{
    const float weights[] = {1, 2, 3, NAN};

    write_text("in.pgm", "P2 3 1 255 8 16 0");
    write_text("bias.txt", "1 2 3 4 5");
    write_npy("rgb.npy", "<f4", "False", "1, 3, 1, 1", weights, 12);
    write_npy("cube.npy", "<f4", "False", "3, 1, 1", weights, 12);
    write_npy("nan.npy", "<f4", "False", "2, 2", weights, 16);
    is_refused("in.pgm", "--kernel rgb.npy", 1, "3");
    is_refused("in.pgm", "--kernel cube.npy", 1, "3 axes");
    is_refused("in.pgm", "--kernel nan.npy", 1, "element 3");
    is_refused("in.pgm", "--bias bias.txt", 1, "5");
    is_refused("in.pgm", "--kernel box:7 --border valid", 1, "7");
    is_refused("in.pgm", "--kernel box:3 --dilation 9223372036854775807", 1, "dilation");
    is_refused("in.pgm", "--pad 100000", 1, "--max-pixels");
}
