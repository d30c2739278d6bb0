/* The kernels log, dog, unsharp and gradient, on images whose results are known. */
#include "command.h"

#include <math.h>

enum { DEPTH = 21, HEIGHT = 41, WIDTH = 45 };

/* Writes 30000 + 12 z + 4 y + 3 x + curve * (y^2 + 2 x^2), about the centre, as an image or a
 * stack. */
static void write_surface(double curve, bool is_stack)
{
    static float samples[DEPTH][HEIGHT][WIDTH];
    for (int z = 0; z < DEPTH; z++)
        for (int y = -HEIGHT / 2; y <= HEIGHT / 2; y++)
            for (int x = -WIDTH / 2; x <= WIDTH / 2; x++)
                samples[z][y + HEIGHT / 2][x + WIDTH / 2] =
                    (float)(30000 + 12 * z + 4 * y + 3 * x + curve * (y * y + 2 * x * x));
    write_npy("in.npy", "<f4", "False", is_stack ? "21, 41, 45" : "41, 45", samples,
              is_stack ? sizeof samples : sizeof *samples);
}

/* Checks the output's middle sample. Cutting a Gaussian at 4 sigma costs under 1%. */
static void check_middle(const char *options, double expected, double base)
{
    test_note("%s", options);
    shell("conv filter in.npy out.npy --kernel %s", options);
    if (!ended_with(0, NULL))
        return;
    const conv_tensor out = read_npy("out.npy");
    int64_t count = 1;
    for (int axis = 0; axis < out.rank; axis++)
        count *= out.size[axis];
    if (out.rank > 0)
        CHECK_THAT(fabs(((const float *)out.data)[count / 2] - base - expected), <=,
                   0.01 * fabs(expected) + 0.01);
}

/* A blur adds its variance times half the Laplacian. */
TEST(compound_kernels_give_their_formulas)
{
    write_surface(10, false);
    check_middle("log:2", 60, 0);
    check_middle("log:0,1.5", 40, 0);
    check_middle("dog:1,3", (1 - 9) * 30, 0);
    check_middle("dog:3,1 --border valid", (9 - 1) * 30, 0);
    check_middle("dog:0,2 --stride 2 --pad 2", -4 * 30, 0);
    check_middle("unsharp:2,0.5", -0.5 * 4 * 30, 30000);
    check_middle("unsharp:2,0.5 --border valid --algorithm direct", -0.5 * 4 * 30, 30000);
    write_surface(0, false);
    check_middle("log:0.6", 0, 0);
    check_middle("gradient:1.5", 5, 0);
    check_middle("gradient:0,2 --convolve", 3, 0);
    write_text("bias.txt", "128");
    check_middle("dog:1,2 --bias bias.txt", 0, 128);
    write_surface(0, true);
    check_middle("gradient:1,2,2 --volume", 13, 0);
    check_middle("log:1.5 --volume", 0, 0);
}

TEST(compound_kernels_keep_missing_samples_missing)
{
    const float samples[] = {5, 5, 5, 5, -1, 5, 5, 5, 5};
    write_npy("in.npy", "<f4", "False", "1, 9", samples, sizeof samples);
    shell("conv filter in.npy out.npy --kernel unsharp:1,2 --nodata -1");
    CHECK(ended_with(0, NULL) && npy_holds("out.npy", "1 9", "5 5 5 5 -1 5 5 5 5"));
    shell("conv filter in.npy out.npy --kernel gradient:0.25 --nodata -1");
    const conv_tensor out = read_npy("out.npy");
    for (int x = 0; x < out.size[1]; x++)
        CHECK_THAT(fabsf(((const float *)out.data)[x] + (x >= 3 && x <= 5 ? 1.0F : 0)), <=, 1e-6);
}

TEST(compound_kernels_refuse_bad_parameters)
{
    write_surface(0, false);
    CHECK(is_refused("in.npy", "--kernel log:-1", 2, "log:-1"));
    CHECK(is_refused("in.npy", "--kernel gradient:nan", 2, "sigma"));
    CHECK(is_refused("in.npy", "--kernel dog:2", 2, "two sigmas"));
    CHECK(is_refused("in.npy", "--kernel unsharp:2,inf", 2, "amount"));
    CHECK(is_refused("in.npy", "--kernel log:1,2,2", 2, "--volume"));
    CHECK(is_refused("in.npy", "--kernel log:2 --unit-sum", 2, "--unit-sum"));
}
