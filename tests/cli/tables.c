/* Kernel tables as people type or export them. */
#include "command.h"

/* Convolving a dot gives the kernel back. */
static void check_kernel(const char *text, size_t size, const char *note)
{
    write_text("dot.pgm", "P2 1 1 255 1");
    write_file("kernel.txt", text, size);
    shell("conv filter dot.pgm out.npy --kernel kernel.txt --convolve --border zero --pad 1,2,1,2");
    test_note("%s", text);
    if (ended_with(0, note))
        npy_holds("out.npy", "2 3", "1 -2 0.5 4 0.25 6");
}

TEST(tables_in_every_syntax)
{
    static const struct {
        const char *text;
        size_t size;
    } variants[] = {
        {BYTES("1 -2 0.5\n4 0.25 6")},
        {BYTES("  1\t-2  .5 \r\n\r\n  +4 2.5e-1\t6.\r\n")},
        {BYTES("1,-2,0.5,\r4, 0.25, 6,\r,,,\r")},
        {BYTES("\xEF\xBB\xBFsep=;\n1;-2;0,5\n4;0,25;6\n")},
        {BYTES("\t1\t-2\t0,5\n\t4\t0,25\t6\n")},
        {BYTES("\"1\",\"-2\",\"0,5\"\n\"4\",\"0,25\",\"6\"\n")},
        {BYTES("My kernel; version 2\n\n# first\n1 \xE2\x88\x92"
               "2 1/2 // top\n% second\n4 1/4 6\n")},
        {BYTES("```\n1, -2, 0.5;\n4 0.25 6;\n```\n")},
        {BYTES("[[ 1.   -2.\n   0.5 ]\n [ 4.    0.25  6.  ]]\n")},
        {BYTES("array([[1, -2, 0.5],\n       [4, 0.25, 6]],\n      dtype=float32)\n")},
        {BYTES("\" 1 -2 0.5\"\n4 0.25 6\n")},
        {BYTES("1\u00A0-2 \u00A00.5\n\u00A04\u00A00.25\u00A06\n")},
        {BYTES("k = [1 -2 1/2; 4 1/4 6];")},
        {BYTES("float k[2][3] = {\n    {1, -2, 0.5f},\n    {4, 0.25f, 6},\n};\n")},
    };

    for (int i = 0; i < COUNT_OF(variants); i++)
        check_kernel(variants[i].text, variants[i].size, NULL);
    check_kernel(BYTES("left,middle,right\n1,-2,0.5\n4,0.25,6\n"), "line 1 was taken for a title");
    check_kernel(BYTES(",0,1,2\n0,1,-2,0.5\n1,4,0.25,6\n"), "line 1 and the first column");
    check_kernel(BYTES("\"\";\"V1\";\"V2\";\"V3\"\n\"1\";1;-2;0,5\n\"2\";4;0,25;6\n"),
                 "for labels");
}

TEST(tables_in_utf16)
{
    const char plain[] = "1\t-2\t0.5\r\n4\t0.25\t6\r\n";
    char wide[2 * sizeof plain] = "\xFF\xFE";

    if (!needs(!*EMULATOR, "the C library's converters, which a cross toolchain lacks"))
        return;
    for (int i = 0; plain[i]; i++)
        wide[2 + 2 * i] = plain[i];
    check_kernel(wide, sizeof wide, NULL);
}

TEST(tables_that_are_wrong_or_ambiguous)
{
    static const char *const cases[][2] = {
        {"# nothing\n", "no numbers"},
        {"1 2 3\n\n4 5\n", "line 3 has 2 numbers, but line 1 has 3"},
        {"l 2 1\n2 4 2\n", "line 1: 'l' is not a number"},
        {"1,,1\n2,,2\n", "line 1: a cell is empty"},
        {"1 2\n#DIV/0! 3\n", "line 2: '#DIV/0!'"},
        {"1 1/0\n", "'1/0' is not a finite"},
        {"1 1e39\n", "'1e39' is not a finite"},
        {"50% 50%\n", "'50%'"},
        {"0,25\n0,5\n0,25\n", "line 1: '0,25' may be one number or two"},
        {"0,0625,0,125\n", "'0,0625' may be one number or two"},
        {"1\t1,250\n", "decimals or thousands"},
        {"0,5;1.250\n", "one decimal mark"},
        {"0,1,2\n1,2,1\n2,4,2\n1,2,1\n", "line 1 may number the columns"},
        {"0\t1\t2\n1\t2\t1\n2\t4\t2\n1\t2\t1\n", "line 1 may number the columns"},
        {"0,1,2,1\n1,2,4,2\n2,1,2,1\n", "the first column may number the rows"},
        {",2,1\n0,4,2\n1,2,1\n", "line 1: a cell is empty"},
        {"[1,5 2,5; 3,5 4,5]", "a comma may mark decimals"},
        {"1 2; 3 4", "if semicolons end the rows"},
        {"1\u00A0200 3\n", "is not a number"},
        {"1,\"2\n", "a quote is not closed"},
        {"[[1 2]\n [3 4]\n", "line 2: a bracket is still open"},
        {"[[1 2 ... 4]]", "'...'"},
        {"[1 2; 3 4] / 10", "--unit-sum"},
        {"1/10 * [1 2; 3 4]", "outside the brackets"},
        {"[1 2; 3 4]'", "outside the brackets"},
        {"[[[1]]]", "two levels"},
    };

    write_text("in.pgm", "P2 1 1 255 1");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("kernel.txt", cases[i][0]);
        is_refused("in.pgm", "--kernel kernel.txt", 1, cases[i][1]);
    }
}

TEST(tables_past_their_limits)
{
    write_text("in.pgm", "P2 1 1 255 1");
    shell("yes 1 | head -n 1048577 >long.txt; truncate -s 67108865 wide.txt");
    is_refused("in.pgm", "--kernel long.txt", 1, "line 1048577 is past the limit of 1048576 rows");
    is_refused("in.pgm", "--kernel wide.txt", 1, "the limit of 67108864 for text");
}

TEST(a_single_column_loses_no_cell_in_silence)
{
    static const struct {
        const char *kernel;
        int status;
        const char *message;
    } cases[] = {{"\"\"\n2\n1\n", 1, "line 1: a cell is empty"},
                 {"\n2\n1\n", 0, "line 1 is blank"},
                 {"1\n\n1\n", 0, "line 2 is blank"},
                 {"about 1\n2\n1\n", 0, "line 1 was taken for a title"},
                 {"# Smoothing\n1\n2\n1\n\n", 0, NULL}};

    write_text("in.pgm", "P2 1 1 255 2");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("column.csv", cases[i].kernel);
        shell("conv filter in.pgm out.npy --kernel column.csv");
        ended_with(cases[i].status, cases[i].message);
    }
}
