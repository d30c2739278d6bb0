/* Large files go through in strips. The same bytes from a pipe are read in one piece. */
#include "command.h"
#include "files/rows.h"

#include <stdlib.h>
#include <string.h>

enum { COUNT = 2051 * 4100 };

/* Small whole numbers, whose sums are exact in any order. One sample in 251 is 0. */
static void write_array(const char *name, const char *shape)
{
    float *values = malloc(COUNT * sizeof *values);

    REQUIRE(values);
    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = (float)((i * 2654435761U >> 8) % 251);
    write_npy(name, "<f4", "False", shape, values, COUNT * sizeof *values);
    free(values);
}

static void check_against_one_piece(const char *job, const char *name, const char *extension)
{
    row_reader *reader = rows_open(name, &(read_options){.max_pixels = DEFAULT_MAX_PIXELS});

    CHECK(reader != NULL);
    rows_close(reader);
    shell("cat %s | conv %s /dev/stdin out.%s 2>whole.txt && mv out.%s whole && "
          "conv %s %s out.%s 2>strips.txt && cmp whole out.%s && cmp whole.txt strips.txt",
          name, job, extension, extension, job, name, extension, extension);
    CHECK(ended_with(0, NULL));
}

TEST(strips_of_an_array_match_one_piece)
{
    write_array("in.npy", "4100, 2051");
    check_against_one_piece("filter --kernel sobel-y --algorithm direct --type u8", "in.npy",
                            "npy");
    check_against_one_piece("pool --max 5 --stride 3 --pad 2 --ceil --nodata 0", "in.npy", "npy");
    write_array("in.npy", "2, 2, 1025, 2051");
    check_against_one_piece("pool --max 4 --stride 2 --dilation 3", "in.npy", "npy");
}

TEST(strips_of_a_tiff_match_one_piece)
{
    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    write_array("in.npy", "2, 1, 2050, 2051");
    shell("conv pool in.npy in.tif --max 1 --nodata 0");
    check_against_one_piece("pool --max 3 --stride 2 --type u8", "in.tif", "tif");
    write_array("in.npy", "1025, 2051, 4");
    shell("{ printf 'P7\\nWIDTH 2051\\nHEIGHT 4100\\nDEPTH 4\\nMAXVAL 255\\nTUPLTYPE RGB_ALPHA\\n"
          "ENDHDR\\n'; tail -c %d in.npy; } >in.pam; conv pool in.pam in.tif --max 1",
          4 * COUNT);
    check_against_one_piece("filter --kernel sobel-x --stride 2 --algorithm direct", "in.tif",
                            "tif");
}

TEST(strips_of_a_png_match_one_piece)
{
    if (!needs(CONV_HAS_PNG, "libpng"))
        return;
    write_array("in.npy", "4100, 2051");
    shell("{ echo P5 8204 4100 255; tail -c %d in.npy; } >in.pgm; conv pool in.pgm in.png --max 1",
          4 * COUNT);
    check_against_one_piece("pool --max 3 --stride 2 --type u8", "in.png", "npy");
    shell("conv pool in.png out.png --max 3 --stride 2 && conv pool out.png back.npy --max 1 "
          "--type u8 && cmp back.npy out.npy");
    CHECK(ended_with(0, NULL));
    shell("printf XXXX | dd of=in.png bs=1 seek=$(($(wc -c <in.png) - 100)) conv=notrunc");
    is_refused("in.png", "", 1, "in.png: PNG");
}

TEST(strips_replace_a_file_whole_or_not_at_all)
{
    write_array("in.npy", "4100, 2051");
    shell("cp in.npy copy.npy; ulimit -f 20000; conv pool in.npy in.npy --max 2 --stride 1");
    CHECK(ended_with(1, "in.npy: File too large"));
    shell("cmp in.npy copy.npy && conv pool copy.npy new.npy --max 2 && "
          "conv pool in.npy in.npy --max 2 && cmp in.npy new.npy");
    CHECK(ended_with(0, NULL));
    is_refused("copy.npy", "--max-pixels 8000000", 1, "past the limit");
}

TEST(a_file_may_shrink_between_strips)
{
    float row[2051];
    const conv_tensor to = conv_tensor_interleaved(row, CONV_F32, 1, 1, 1, 2051);

    write_array("in.npy", "4100, 2051");
    row_reader *reader = rows_open("in.npy", &(read_options){.max_pixels = DEFAULT_MAX_PIXELS});
    REQUIRE(reader);
    CHECK(rows_read(reader, 0, 0, &to));
    shell("truncate -s 1000 in.npy");
    CHECK(!rows_read(reader, 0, 4099, &to));
    CHECK(strstr(failure_reason(), "the file changed") != NULL);
    rows_close(reader);
}
