/* Alpha, nodata, many files and --quiet. */
#include "command.h"

#include <math.h>
#include <string.h>

#define GREY_ALPHA(width)                                                                          \
    "P7\nWIDTH " #width "\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n"

static void write_heights(float missing)
{
    const float heights[] = {10, 40, missing, 70, 100, 130};
    write_npy("in.npy", "<f4", "False", "1, 6", heights, sizeof heights);
    write_text("blur.txt", "1/4 1/2 1/4");
}

/* Runs `conv JOB out.npy`, and checks the array. */
static void check_result(const char *job, const char *shape, const char *values)
{
    shell("conv %s out.npy", job);
    npy_holds("out.npy", shape, values);
}

TEST(values_weighted_by_alpha)
{
    write_file("in.pam", BYTES(GREY_ALPHA(4) "\xC8\x40\x08\0\x10\0\x18\0"));
    write_text("blur.txt", "1/4 1/2 1/4");
    check_result("filter in.pam --kernel blur.txt", "1 4 2", "200 32 200 16 16 0 20 0");
    check_result("filter in.pam --kernel blur.txt --plain-alpha", "1 4 2",
                 "104 32 58 16 16 0 20 0");
    check_result("filter in.pam --kernel blur.txt --keep-alpha", "1 4 2", "104 64 58 0 16 0 20 0");
    check_result("pool in.pam --avg 1x2", "1 2 2", "200 32 20 0");
    check_result("pool in.pam --avg 1x2 --plain-alpha", "1 2 2", "104 32 20 0");
    is_refused("in.pam", "--keep-alpha --plain-alpha", 2, "cannot go with");
}

TEST(other_kernels_copy_alpha_at_any_size)
{
    write_file("in.pam", BYTES(GREY_ALPHA(4) "\1\12\2\24\4\36\10\50"));
    write_text("slope.txt", "-1 0 1");
    write_text("bias.txt", "100 7");
    check_result("filter in.pam --kernel slope.txt --bias bias.txt", "1 4 2",
                 "100 10 103 20 106 30 100 40");
    check_result("filter in.pam --kernel slope.txt --border valid", "1 2 2", "3 20 6 30");
    check_result("filter in.pam --kernel slope.txt --stride 2", "1 2 2", "0 10 6 30");
    check_result("filter in.pam --kernel slope.txt --border zero --pad 0,2,0,0 --stride 3", "1 2 2",
                 "1 10 6 30");
    check_result("filter in.pam --kernel slope.txt --border wrap --pad 0,2,0,0 --stride 3", "1 2 2",
                 "-3 40 6 30");
}

TEST(values_leave_out_nodata)
{
    write_heights(-9999);
    check_result("filter in.npy --kernel blur.txt --nodata -9999", "1 6", "25 30 -9999 80 100 115");
    check_result("filter in.npy --kernel sobel-x --nodata -9999", "1 6",
                 "0 -9999 -9999 -9999 240 0");
    check_result("pool in.npy --avg 1x2 --nodata -9999", "1 3", "25 70 115");
    check_result("filter in.npy --kernel box:1 --nodata -9999 --stretch", "1 6",
                 "0 0.25 -9999 0.5 0.75 1");
    is_refused("in.npy", "--nodata some", 2, "nan or none");
}

TEST(nodata_fits_the_output_type)
{
    write_heights(NAN);
    shell("conv filter in.npy out.pgm --kernel blur.txt --nodata nan --type u8");
    if (ended_with(0, "missing samples are 0"))
        decodes_to("out.pgm", "1 6", "25 30 0 80 100 115");

    /* A valid 0 must not turn into nodata. */
    write_text("in.pgm", "P2 5 1 255 0 9 9 9 9");
    shell("conv filter in.pgm out.pgm --kernel laplace --nodata 0");
    decodes_to("out.pgm", "1 5", "0 0 1 1 1");
}

TEST(a_files_nodata_is_honoured_and_written_back)
{
    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    write_heights(-9999);
    shell("conv filter in.npy in.tif --kernel box:1 --nodata -9999 && "
          "conv filter in.tif copy.tif --kernel box:1 && conv pool copy.tif out.npy --avg 1x2");
    npy_holds("out.npy", "1 3", "25 70 115");
    check_result("pool copy.tif --avg 1x2 --nodata none", "1 3", "25 -4964.5 115");
}

TEST(many_files_go_into_a_folder)
{
    shell("mkdir in other empty");
    write_text("in/a.pgm", "P2 2 1 255 2 4");
    write_text("in/b.pgm", "P2 4 1 255 10 20 30 40");
    write_text("in/notes.txt", "not an image");
    write_text("other/a.pgm", "P2 2 1 255 0 0");
    shell("conv pool in --avg 1x2 --out halves");
    if (ended_with(0, NULL) && decodes_to("halves/a.pgm", "1 1", "3"))
        decodes_to("halves/b.pgm", "1 2", "15 35");

    shell("conv filter in/a.pgm empty other/a.pgm absent.pgm in/b.pgm --kernel box:1 --out copies");
    ended_with(1, "3 of 5 images failed");
    ended_with(1, "empty: this folder holds no");
    ended_with(1, "copies/a.pgm would replace another output");
    decodes_to("copies/a.pgm", "1 2", "2 4");
    decodes_to("copies/b.pgm", "1 4", "10 20 30 40");

    shell("conv pool in --avg 1x2 --out in");
    if (ended_with(1, "would replace one of the images"))
        decodes_to("in/a.pgm", "1 2", "2 4");
    shell("conv pool in/a.pgm in/b.pgm out.pgm --avg 1x2");
    ended_with(2, "need --out DIR");
}

TEST(lists_and_folders_name_images)
{
    shell("mkdir frames");
    write_text("frames/a.pgm", "P2 3 1 255 1 9 1");
    write_text("frames/b.pgm", "P2 3 1 255 1 9 1");
    write_text("blank ", "P2 3 1 255 1 9 1");
    write_text("list", "frames/a.pgm \t\r\n\n  \nblank \rframes/b.pgm\rframes\r");
    shell("conv match - --template frames/a.pgm <list | cut -d, -f1");
    CHECK_TEXT(last_output(),
               "image\nframes/a.pgm\n\"blank \"\nframes/b.pgm\nframes/a.pgm\nframes/b.pgm\n");
    shell("conv match frames/ --template frames/a.pgm | cut -d, -f1");
    CHECK_TEXT(last_output(), "image\nframes/a.pgm\nframes/b.pgm\n");
    shell("echo frames | conv pool - --max global --out peaks");
    decodes_to("peaks/b.pgm", "1 1", "9");
}

TEST(quiet_leaves_only_failures)
{
    write_text("in.pgm", "P2 3 1 255 0 200 0");
    shell("conv filter in.pgm out.pgm --kernel sharpen");
    if (ended_with(0, "were clipped"))
        CHECK(!strstr(last_messages(), "--stretch"));
    shell("conv filter in.pgm out.pgm --kernel sharpen --quiet");
    ended_with(0, NULL);
    shell("conv filter absent.pgm in.pgm --out all --kernel sharpen --quiet");
    if (ended_with(1, "absent.pgm"))
        CHECK(!strstr(last_messages(), "clipped"));
}
