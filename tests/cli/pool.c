/* The values, options and errors of conv pool. */
#include "command.h"

static bool pools_to(const char *input, const char *options, const char *shape, const char *values)
{
    shell("conv pool %s out.npy --backend %s %s", input, test_backend(), options);
    return ended_with(0, NULL) && npy_holds("out.npy", shape, values);
}

static void write_image(void)
{
    write_text("in.pgm", "P2 5 2 255  1 3 5 7 9  11 13 15 17 19\n");
}

TEST(values_of_pooling)
{
    const float negative[] = {-1, -2, -3, -4, -5};
    write_image();
    write_npy("row.npy", "<f4", "False", "1, 5", negative, sizeof negative);
    CHECK(pools_to("in.pgm", "--avg 2", "1 2", "7 11"));
    CHECK(pools_to("in.pgm", "--max 2", "1 2", "13 17"));
    CHECK(pools_to("in.pgm", "--avg 2 --ceil", "1 3", "7 11 14"));
    CHECK(pools_to("in.pgm", "--avg 2x4 --stride 1", "1 2", "9 11"));
    CHECK(pools_to("in.pgm", "--avg 2 --pad 0,1,0,0", "1 3", "6 9 13"));
    CHECK(pools_to("in.pgm", "--avg 2 --pad 0,1,0,0 --count-pad", "1 3", "3 9 13"));
    CHECK(pools_to("in.pgm", "--avg 1x2 --dilation 4", "2 1", "5 15"));
    CHECK(pools_to("in.pgm", "--avg global", "1 1", "10"));
    CHECK(pools_to("row.npy", "--max 2 --stride 2 --pad 1 --ceil", "1 3", "-1 -2 -4"));
}

TEST(values_of_a_pooled_image)
{
    write_text("in.ppm", "P3 2 1 65535  1 2 65535  4 5 65535\n");
    shell("conv pool in.ppm out.ppm --avg 1x2 --backend %s", test_backend());
    CHECK(ended_with(0, NULL) && decodes_to("out.ppm", "1 1 3", "2 4 65535"));
}

TEST(pool_explains_and_refuses)
{
    static const struct {
        const char *options;
        int status;
        const char *message;
    } cases[] = {
        {"--avg 2 --explain --algorithm pool-blocks", 0, "algorithm: pool-blocks"},
        {"", 2, "either --avg or --max"},
        {"--avg 2 --max 2", 2, "either --avg or --max"},
        {"--avg 0", 2, "global"},
        {"--avg 2 --stride 0", 2, "--stride"},
        {"--max 3", 1, "spans 3 pixels, but the input has 2"},
        {"--max 2 --pad 2", 1, "wholly in the padding"},
        {"--max 2 --algorithm direct", 1, "it is for convolution"},
    };
    write_image();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_note("%s", cases[i].options);
        shell("rm -f out.npy; conv pool in.pgm out.npy %s", cases[i].options);
        CHECK(ended_with(cases[i].status, cases[i].message));
        CHECK_EQUAL(shell("test -e out.npy") == 0, cases[i].status == 0);
    }
}
