/*
 * Streaming of large files. The reference is the same bytes from a pipe, which are read in one
 * piece.
 */
#include "command.h"
#include "files/formats.h"

#include <dirent.h>
#include <limits.h>
#include <math.h>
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

/* --explain shows that the job did stream. */
static void check_against_one_piece(const char *job, const char *name, const char *extension)
{
    shell("cat %s | conv %s /dev/stdin out.%s 2>whole.txt && mv out.%s whole && "
          "conv %s %s out.%s --explain 2>strips.txt && cmp whole out.%s && "
          "grep ^conv: strips.txt | cmp whole.txt - && grep -q ^strips: strips.txt",
          name, job, extension, extension, job, name, extension, extension);
    CHECK(ended_with(0, NULL));
}

/* Makes in.tif, whose four u8 channels are the bytes of an array of floats. */
static void write_rgba_tiff(void)
{
    write_array("in.npy", "1025, 2051, 4");
    shell("{ printf 'P7\\nWIDTH 2051\\nHEIGHT 4100\\nDEPTH 4\\nMAXVAL 255\\nTUPLTYPE RGB_ALPHA\\n"
          "ENDHDR\\n'; tail -c %d in.npy; } >in.pam; conv pool in.pam in.tif --max 1",
          4 * COUNT);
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

TEST(strips_of_rank_filters_match_one_piece)
{
    write_array("in.npy", "4100, 2051");
    check_against_one_piece("rank --tophat 6x3 --nodata 0 --type u8", "in.npy", "npy");
    check_against_one_piece("rank --close disk:2 --border wrap", "in.npy", "npy");
    write_array("in.npy", "100, 287, 293");
    check_against_one_piece("rank --volume --open 4x2x3", "in.npy", "npy");
}

TEST(strips_of_a_tiff_match_one_piece)
{
    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    write_array("in.npy", "2, 1, 2050, 2051");
    shell("conv pool in.npy in.tif --max 1 --nodata 0");
    check_against_one_piece("pool --max 3 --stride 2 --type u8", "in.tif", "tif");
    write_rgba_tiff();
    check_against_one_piece("filter --kernel sobel-x --stride 2 --algorithm direct", "in.tif",
                            "tif");
}

TEST(strips_of_a_volume_match_one_piece)
{
    write_array("in.npy", "100, 287, 293");
    check_against_one_piece("filter --volume --kernel laplace --border wrap --stretch", "in.npy",
                            "npy");
    check_against_one_piece("pool --volume --max 3 --stride 2 --pad 1 --ceil --nodata 0", "in.npy",
                            "npy");
    write_array("in.npy", "50, 2, 287, 293");
    check_against_one_piece(
        "filter --volume --kernel sobel-x --dilation 2x1x1 --stride 2 --type u8", "in.npy", "npy");
    write_array("in.npy", "50, 287, 293, 2");
    check_against_one_piece("rank --volume --dilate 3", "in.npy", "npy");
}

/* The file is too small to be streamed. The same array in Fortran order stays in one piece. */
TEST(compound_kernels_cut_a_loaded_image_into_strips)
{
    enum { HEIGHT = 4100, WIDTH = 2051 };
    uint8_t *values = malloc(COUNT);

    REQUIRE(values);
    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = (uint8_t)(i * 2654435761U >> 8);
    write_npy("rows.npy", "|u1", "False", "4100, 2051", values, COUNT);
    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = (uint8_t)((i % HEIGHT * WIDTH + i / HEIGHT) * 2654435761U >> 8);
    write_npy("columns.npy", "|u1", "True", "4100, 2051", values, COUNT);
    free(values);
    shell(
        "for f in rows columns; do conv filter $f.npy $f.pgm --kernel unsharp:0.5,1 --border wrap "
        "--explain 2>$f.txt; done; cmp rows.pgm columns.pgm && grep -q ^strips: rows.txt && "
        "! grep -q ^strips: columns.txt");
    CHECK(ended_with(0, NULL));
}

TEST(strips_wrap_around_and_stretch)
{
    write_array("in.npy", "4100, 2051");
    check_against_one_piece("filter --kernel sobel-y --algorithm direct --border wrap --stretch",
                            "in.npy", "npy");
    write_array("in.npy", "2, 1, 2050, 2051");
    check_against_one_piece("filter --kernel sobel-y --algorithm direct --border wrap --stride 3 "
                            "--pad 7,1,11,0 --dilation 2",
                            "in.npy", "npy");
}

/* The windows are so tall that a strip has over 16 million samples. */
TEST(strips_without_double_buffering_match_one_piece)
{
    write_array("floats.npy", "4100, 2051");
    write_npy("in.npy", "|u1", "False", "4100, 8204", "", 0);
    shell("tail -c %d floats.npy >>in.npy", 4 * COUNT);
    check_against_one_piece("pool --max 2 --dilation 1100x1 --stride 1x8", "in.npy", "npy");
    check_against_one_piece("filter --kernel sobel-y --algorithm direct --dilation 550x1 "
                            "--stride 1x8 --border wrap --stretch",
                            "in.npy", "npy");
}

TEST(strips_feed_a_format_that_is_written_whole)
{
    write_array("in.npy", "4100, 2051");
    check_against_one_piece("pool --max 16", "in.npy", "pgm");
}

TEST(strips_of_a_stack_take_small_pages_or_one)
{
    write_array("in.npy", "1025, 1, 4, 2051");
    check_against_one_piece("pool --max 2", "in.npy", "npy");
    shell("head -c %d /dev/zero >zeros", 4 * COUNT);
    write_array("second.npy", "2, 1, 4100, 2051");
    shell("{ head -c 128 second.npy; cat zeros; tail -c +129 second.npy; } >in.npy");
    check_against_one_piece("pool --max 2 --page 1", "in.npy", "npy");
}

/* Each row has a level and a number of missing samples of its own, so the rows' weights matter. */
TEST(global_pooling_in_strips_weights_each_row)
{
    enum { PAGES = 2, HEIGHT = 2050, WIDTH = 2051, MISSING = -9999 };
    float *values = malloc(COUNT * sizeof *values);
    double sums[PAGES] = {0}, counts[PAGES] = {0};

    REQUIRE(values);
    for (int i = 0; i < COUNT; i++) {
        const int n = i / WIDTH / HEIGHT, y = i / WIDTH % HEIGHT;
        const bool is_valid = i % WIDTH < y;
        values[i] = is_valid ? (float)(1000 * n - y) : MISSING;
        sums[n] += is_valid ? values[i] : 0;
        counts[n] += is_valid;
    }
    write_npy("in.npy", "<f4", "False", "2, 1, 2050, 2051", values, COUNT * sizeof *values);
    free(values);
    shell("conv pool in.npy out.npy --avg global --nodata -9999 --explain");
    REQUIRE(ended_with(0, "strips:"));
    const float *means = read_npy("out.npy").data;
    for (int n = 0; means && n < PAGES; n++)
        CHECK(fabs(means[n] - sums[n] / counts[n]) < 1e-3);
    shell("conv pool in.npy out.npy --max global --nodata -9999");
    npy_holds("out.npy", "2 1 1 1", "-1 999");
}

/* Rewrites in.tif with other flags. */
static void flag_alpha(int inner_alpha, bool premultiplied)
{
    const image_format *format;
    image made;

    REQUIRE(image_load("in.tif", &(read_options){.max_pixels = DEFAULT_MAX_PIXELS}, &made));
    made.has_alpha = !inner_alpha;
    made.meta.bands = inner_alpha ? BANDS_GREY : BANDS_RGB;
    made.meta.inner_alpha = inner_alpha;
    made.meta.premultiplied = premultiplied;
    CHECK(format_of_output(".tif", &format) && image_save("in.tif", format, &made));
    image_free(&made);
}

TEST(strips_take_every_kind_of_alpha)
{
    if (!needs(CONV_HAS_TIFF, "libtiff") || !needs(CONV_HAS_PNG, "libpng"))
        return;
    write_rgba_tiff();
    check_against_one_piece("pool --avg global", "in.tif", "tif");
    flag_alpha(2, false);
    check_against_one_piece("pool --avg 2", "in.tif", "tif");
    flag_alpha(0, true);
    shell("cat in.tif | conv pool /dev/stdin a.png --max 4 && conv pool in.tif b.png --max 4 "
          "--explain && conv pool a.png a.npy --max 1 && conv pool b.png b.npy --max 1 && "
          "cmp a.npy b.npy");
    ended_with(0, "strips:");
}

/* Reads the rows from the bottom up, which makes a sequential decoder start again for each. */
static void check_rows_of(const char *path)
{
    const read_options options = {.max_pixels = DEFAULT_MAX_PIXELS};
    image whole, row = {0};
    input file;

    test_note("%s", path);
    REQUIRE(image_load(path, &options, &whole) && input_open(path, &file));
    row_reader *in = rows_open_input(file, &options, 208);
    const int64_t *size = whole.view.size;
    REQUIRE(in && image_allocate(&row, whole.view.type,
                                 (int64_t[]){1, size[AXIS_C], 1, size[AXIS_W]}, INT64_MAX));
    for (int64_t i = size[AXIS_N] * size[AXIS_H]; i-- > 0;) {
        const int64_t n = i / size[AXIS_H], y = i % size[AXIS_H];
        CHECK(rows_read(in, n, y, &row.view) &&
              memcmp(row.storage, view_row(&whole.view, n, 0, y), view_bytes(&row.view)) == 0);
    }
    CHECK_TEXT(in->header.warning, whole.warning);
    for (metadata_part part = 0; part < PART_COUNT; part++)
        CHECK(in->header.meta.parts[part].size == whole.meta.parts[part].size);
    rows_close(in);
    image_free(&row);
    image_free(&whole);
}

TEST(every_layout_and_colour_space_is_read_in_rows)
{
    struct dirent **entries;

    if (!needs(CONV_HAS_TIFF, "libtiff") || !needs(CONV_HAS_PNG, "libpng") ||
        !needs(CONV_HAS_EXIF, "libexif"))
        return;
    const int count = scandir(CORPUS "/rows", &entries, NULL, alphasort);
    REQUIRE(count > 2);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, CORPUS "/rows/%s", entries[i]->d_name);
        if (*entries[i]->d_name != '.')
            check_rows_of(path);
        free(entries[i]);
    }
    free((void *)entries);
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
