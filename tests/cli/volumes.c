/* --volume on arrays: kernels, windows and bad input. metadata.c has the stacks of TIFF and FITS.
 */
#include "command.h"

/* 3 x 2 x 2, where each slice is 10 times the one before. */
static void write_stack(void)
{
    static const float values[] = {1, 2, 3, 4, 10, 20, 30, 40, 100, 200, 300, 400};
    write_npy("in.npy", "<f4", "False", "3, 2, 2", values, sizeof values);
}

static void check_job(const char *job, const char *shape, const char *values)
{
    shell("conv %s in.npy out.npy --volume", job);
    if (ended_with(0, NULL))
        npy_holds("out.npy", shape, values);
}

TEST(volumes_take_kernels_with_a_depth)
{
    static const float difference[] = {-1, 1};
    write_stack();
    write_npy("k.npy", "<f4", "False", "2, 1, 1", difference, sizeof difference);
    check_job("filter --kernel k.npy --border valid", "2 2 2", "9 18 27 36 90 180 270 360");
    check_job("filter --kernel k.npy --border valid --convolve --dilation 2", "1 2 2",
              "-99 -198 -297 -396");
    check_job("filter --kernel box:2 --border valid", "2 1 1", "13.75 137.5");
    check_job("filter --kernel box:2x1x1 --border zero --pad 0,0,0,0,0,1 --stride 2", "2 1 1",
              "5.5 50");
    check_job("filter --kernel laplace --border zero --stride 1x2x2", "3 1 1", "9 91 -90");
    check_job("filter --kernel sobel-z --border replicate --stride 1x2x2", "3 1 1",
              "252 2772 2520");
    check_job("filter --kernel gauss:0.01,0,0 --stride 2x1x2", "2 2 1", "1 3 100 300");
}

TEST(volumes_of_four_axes_may_have_their_channels_last)
{
    static const float values[] = {1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                   11, 12, 13, 14, 15, 16, 17, 18, 19, 20};
    write_npy("in.npy", "<f4", "False", "2, 1, 2, 3", values, 12 * sizeof *values);
    check_job("filter --kernel box:1x1x2 --border valid", "2 1 1 3", "2.5 3.5 4.5 8.5 9.5 10.5");
    check_job("pool --avg global", "1 1 1 3", "5.5 6.5 7.5");
    check_job("pool --avg global --layout chw", "1 1 1 1", "6.5");
    write_npy("in.npy", "<f4", "False", "2, 1, 2, 5", values, sizeof values);
    check_job("pool --max global", "1 1 1 1", "20");
    check_job("pool --max global --layout hwc", "1 1 1 5", "16 17 18 19 20");
}

TEST(volumes_take_a_stack_as_a_kernel_or_a_footprint)
{
    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    write_stack();
    write_npy("k.npy", "<f4", "False", "2, 1, 2", (float[]){0, 1, 2, 0}, 16);
    shell("conv filter k.npy k.tif --layout nhw --kernel box:1");
    check_job("filter --kernel k.tif --border valid", "2 2 1", "22 64 220 640");
    check_job("rank --dilate k.tif --border zero", "3 2 2", "0 1 0 3 1 10 3 30 10 100 30 300");
    is_refused("in.npy", "--layout nhw --kernel k.tif", 1, "--volume");
    is_refused("in.npy", "--volume --kernel '" CORPUS "/metadata/imagej.tif'", 1, "of one channel");
}

TEST(volumes_are_pooled_in_cubes)
{
    write_stack();
    check_job("pool --max 2 --ceil", "2 1 1", "40 400");
    check_job("pool --avg 3x1x1", "1 2 2", "37 74 111 148");
    check_job("pool --avg global", "1 1 1", "92.5");
    check_job("pool --max 2 --nodata 40", "1 1 1", "30");
}

TEST(volumes_and_flat_images_are_not_confused)
{
    static const float ones[] = {1, 1, 1, 1};
    write_stack();
    write_npy("flat.npy", "<f4", "False", "2, 2", ones, sizeof ones);
    is_refused("flat.npy", "--kernel gauss:1 --volume", 1, "this is a flat 2x2 image");
    is_refused("flat.npy", "--kernel in.npy", 1, "has 3 axes; a stack takes it with --volume");
    is_refused("flat.npy", "--kernel gauss:1,2,3", 2, "needs --volume");
    is_refused("flat.npy", "--kernel sobel-z", 2, "needs --volume");
    is_refused("in.npy", "--kernel flat.npy --volume", 1, "D x H x W");
    is_refused("in.npy", "--kernel gauss:1,-2,3 --volume", 2, "gauss:1,-2,3");
}
