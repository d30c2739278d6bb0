/* Reading .npy files of each dtype and layout, and refusing bad headers. */
#include "command.h"

TEST(npy_of_each_dtype)
{
    static const struct {
        const char *dtype, *data;
        size_t size;
        const char *values;
    } cases[] = {
        {"|b1", BYTES("\1\0"), "1 0"},
        {"|i1", BYTES("\xFE\x7F"), "-2 127"},
        {">u2", BYTES("\xFF\xFE\0\1"), "65534 1"},
        {"<i2", BYTES("\0\x80\1\0"), "-32768 1"},
        {">i4", BYTES("\xFF\xFF\xFF\xFD\0\1\0\0"), "-3 65536"},
        {"<u4", BYTES("\0\0\0\x80\5\0\0\0"), "2.14748e+09 5"},
        {"<i8", BYTES("\xF9\xFF\xFF\xFF\xFF\xFF\xFF\xFF\2\0\0\0\0\0\0\0"), "-7 2"},
        {"<f2", BYTES("\0\xBE\1\0"), "-1.5 5.96046e-08"},
        {">f8", BYTES("\x3F\xE0\0\0\0\0\0\0\xC0\x08\0\0\0\0\0\0"), "0.5 -3"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_npy("in.npy", cases[i].dtype, "False", "1, 2", cases[i].data, cases[i].size);
        decodes_to("in.npy", "1 2", cases[i].values);
    }
    write_npy("in.npy", ">u4", "False", "1, 1", BYTES("\1\0\0\1"));
    shell("conv filter in.npy out.npy --kernel box:1");
    ended_with(0, "16777217 became 16777216");
}

TEST(npy_axes_follow_the_layout)
{
    static const char *const cases[][3] = {
        {"hwc", "2 1 5", "1 2 3 4 5 6 7 8 9 10"},
        {"chw", "2 1 3", "1 3 5 6 8 10"},
        {"nhw", "2 1 3", "1 3 5 6 8 10"},
    };

    write_npy("in.npy", "|u1", "True", "2, 1, 5", BYTES("\1\6\2\7\3\10\4\11\5\12"));
    is_refused("in.npy", "", 1, "2 x 1 x 5 array are, with --layout");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell("conv filter in.npy out.npy --kernel box:1 --stride 1x2 --layout %s", cases[i][0]);
        if (ended_with(0, NULL))
            npy_holds("out.npy", cases[i][1], cases[i][2]);
    }
    write_npy("sum.npy", "|u1", "False", "1, 2, 1, 1", BYTES("\1\1"));
    shell("conv filter in.npy out.npy --kernel sum.npy --layout chw");
    if (ended_with(0, NULL))
        npy_holds("out.npy", "1 1 5", "7 9 11 13 15");
}

TEST(npy_headers_that_are_wrong)
{
    static const char *const cases[][3] = {
        {"<c8", "1, 1", "'<c8'"},
        {"|O", "1, 1", "'|O'"},
        {"<f4", "3, 1", "promises 12 bytes of samples, and the file holds 8"},
        {"<f4", "4294967296, 4294967296", "truncated"},
        {"<f4", "99999999999999999999, 1", "malformed"},
        {"<f4", "-1, 2", "malformed"},
        {"<f4", "0, 2", "empty"},
        {"<f4", "2,", "has 1"},
        {"<f4", "1, 1, 1, 1, 1, 1, 1, 1, 1", "more than 8 axes"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_npy("in.npy", cases[i][0], "False", cases[i][1], BYTES("12345678"));
        is_refused("in.npy", "", 1, cases[i][2]);
    }
}
