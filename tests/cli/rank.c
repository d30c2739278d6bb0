/* The values, options and errors of conv rank. */
#include "command.h"

static bool ranks_to(const char *input, const char *options, const char *shape, const char *values)
{
    shell("conv rank %s out.npy --backend %s %s", input, test_backend(), options);
    return ended_with(0, NULL) && npy_holds("out.npy", shape, values);
}

TEST(values_of_rank_filters)
{
    static const char *const cases[][2] = {{"--median 1x3", "9 2 2 2 7 7 8"},
                                           {"--erode 1x3", "1 1 2 2 2 7 7"},
                                           {"--dilate 1x3", "9 9 9 7 8 8 8"},
                                           {"--open 1x3", "1 2 2 2 7 7 7"},
                                           {"--close 1x3", "9 9 7 7 7 8 8"},
                                           {"--tophat 1x3", "0 7 0 0 0 1 0"},
                                           {"--blackhat 1x3", "8 0 5 5 0 0 1"},
                                           {"--erode 3 --border constant:3", "1 1 2 2 2 3 3"},
                                           {"--erode disk:1 --border wrap", "1 1 2 2 2 7 1"},
                                           {"--dilate right.txt --border zero", "9 2 2 7 8 7 0"},
                                           {"--dilate 1x3 --nodata 9", "1 9 2 7 8 8 8"}};
    write_text("in.pgm", "P2 7 1 255  1 9 2 2 7 8 7\n");
    write_text("right.txt", "0 0 5\n");
    for (int i = 0; i < COUNT_OF(cases); i++)
        CHECK(ranks_to("in.pgm", cases[i][0], "1 7", cases[i][1]));
}

TEST(values_of_a_disk_and_a_ball)
{
    float point[27] = {[13] = 4};
    write_npy("in.npy", "<f4", "False", "3, 3, 3", point, sizeof point);
    CHECK(ranks_to("in.npy", "--volume --dilate disk:1 --border zero", "3 3 3",
                   "0 0 0 0 4 0 0 0 0 0 4 0 4 4 4 0 4 0 0 0 0 0 4 0 0 0 0"));
    CHECK(ranks_to("in.npy", "--layout nhw --dilate disk:1.5", "3 3 3",
                   "0 0 0 0 0 0 0 0 0 4 4 4 4 4 4 4 4 4 0 0 0 0 0 0 0 0 0"));
}

/* Checks that a footprint is the same as that of shape.pgm. */
static void check_drawing(const char *name)
{
    test_note("%s", name);
    shell("conv rank in.pgm a.pgm --erode shape.pgm && conv rank in.pgm b.pgm --erode %s && "
          "cmp a.pgm b.pgm",
          name);
    CHECK(ended_with(0, NULL));
}

TEST(footprints_are_read_as_people_draw_them)
{
    write_text("in.pgm", "P2 4 3 255  9 8 7 6  5 1 4 3  12 11 10 2\n");
    write_text("shape.pgm", "P2 3 2 255  0 255 0  255 0 0\n");
    write_text("red.ppm", "P3 3 2 255  0 0 0 9 0 0 0 0 0  9 0 0 0 0 0 0 0 0\n");
    check_drawing("red.ppm");
    write_file("clear.pam", BYTES("P7\nWIDTH 3\nHEIGHT 2\nDEPTH 2\nMAXVAL 255\n"
                                  "TUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n"
                                  "\xFF\0\xFF\xFF\xFF\0\xFF\xFF\0\0\0\xFF"));
    check_drawing("clear.pam");
    write_text("inverse.pgm", "P2 3 2 255  255 0 255  0 255 255\n");
    shell("conv rank in.pgm a.pgm --erode inverse.pgm");
    CHECK(ended_with(0, "invert the image"));
    write_text("black.pgm", "P2 2 1 255  0 0\n");
    shell("conv rank in.pgm a.pgm --erode black.pgm");
    CHECK(ended_with(1, "black or transparent"));
    if (!needs(CONV_HAS_JPEG, "libjpeg"))
        return;
    shell("conv filter shape.pgm shape.jpg --kernel box:1 --quality 70");
    check_drawing("shape.jpg");
}

TEST(rank_copies_alpha_and_keeps_the_type)
{
    write_file("in.pam", BYTES("P7\nWIDTH 3\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\n"
                               "TUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n\1\4\2\5\3\6"));
    CHECK(ranks_to("in.pam", "--dilate 3", "1 3 2", "2 4 3 5 3 6"));
    CHECK(ranks_to("in.pam", "--dilate 3 --plain-alpha", "1 3 2", "2 5 3 6 3 6"));
    write_text("in.pgm", "P2 3 1 65535  65535 2 300\n");
    shell("conv rank in.pgm --out folder --erode 1x2");
    CHECK(ended_with(0, NULL) && decodes_to("folder/in.pgm", "1 3", "2 2 2"));
}

TEST(rank_explains_and_refuses)
{
    static const struct {
        const char *options;
        int status;
        const char *message;
    } cases[] = {{"--open 2 --explain --algorithm rank-general", 0, "algorithm: rank-general"},
                 {"", 2, "give one of"},
                 {"--open 3 --close 3", 2, "give one of"},
                 {"--median 3 --median 5", 2, "give one operation"},
                 {"--median ball:3", 1, "'ball:3' is neither a file nor N, HxW or disk:R"},
                 {"--median 2.5 --volume", 1, "DxHxW or disk:R, which is a ball"},
                 {"--median cube.npy", 1, "with --volume D x H x W"},
                 {"--median 0", 2, "from 1"},
                 {"--median disk:-1", 2, "radius from 0"},
                 {"--median 3x3x3", 2, "needs --volume"},
                 {"--median 3 --border valid", 2, "keeps the size"},
                 {"--erode disk:1e9", 1, "radius 1e+09"},
                 {"--median 9000", 1, "9000x9000"},
                 {"--erode absent.png", 1, "absent.png"},
                 {"--erode zeros.txt", 1, "all 0"}};
    write_text("in.pgm", "P2 3 2 255  1 2 3 4 5 6\n");
    write_npy("cube.npy", "|u1", "False", "2, 1, 1", "\1\1", 2);
    write_text("zeros.txt", "0 0\n0 0\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("conv rank in.pgm out.pgm %s", cases[i].options);
        CHECK(ended_with(cases[i].status, cases[i].message));
    }
}
