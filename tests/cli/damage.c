/* Files that are truncated, declare more than they hold, or change while they are read. */
#include "command.h"
#include "files/formats.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const read_options defaults = {.max_pixels = DEFAULT_MAX_PIXELS};

/* Each prefix gets an allocation of its exact size, so that a sanitizer sees a read past it. */
static void check_every_truncation(const char *path)
{
    input file;

    REQUIRE(input_read(path, &file));
    const image_format *format = format_of_content(file.data, file.size);
    REQUIRE(format);
    for (size_t size = 1; format->decode && size <= file.size; size++) {
        uint8_t *cut = malloc(size);
        image img;
        REQUIRE(cut);
        const bool decoded = image_decode(memcpy(cut, file.data, size), size, &defaults, &img);
        if (decoded != (size == file.size))
            FAIL("%zu of the %zu bytes of %s: %s", size, file.size, path,
                 decoded ? "accepted" : failure_reason());
        image_free(&img);
        free(cut);
    }
    input_free(&file);
}

TEST(every_truncation_of_a_file_is_refused)
{
    static const char *const paths[] = {
        CORPUS "/bmp/grey4.bmp",       CORPUS "/bmp/os2.bmp",
        CORPUS "/bmp/rgba_v5.bmp",     CORPUS "/bmp/runs4.bmp",
        CORPUS "/bmp/runs8.bmp",       CORPUS "/npy/f8_big_fortran.npy",
        CORPUS "/npy/u1_hwc_v2.npy",   CORPUS "/pnm/alpha.pam",
        CORPUS "/pnm/bits.pnm",        CORPUS "/pnm/floats.pfm",
        CORPUS "/pnm/grey_crlf.pnm",   CORPUS "/pnm/rgb12.pnm",
        CORPUS "/tiff/cmyk_alpha.tif", CORPUS "/tiff/planes_rotated.tif",
        CORPUS "/tiff/tiles_big.tif",  CORPUS "/tiff/ycbcr.tif"};

    for (int i = 0; i < COUNT_OF(paths); i++)
        check_every_truncation(paths[i]);
}

TEST(every_truncation_of_an_output_is_refused)
{
    write_text("in.ppm", "P3 2 2 255 0 200 30 250 90 1 7 7 7 99 0 99");
    write_npy("pages.npy", "|u1", "False", "2, 1, 1, 2", BYTES("\1\2\3\4"));
    if (CONV_HAS_PNG && CHECK_EQUAL(shell("conv filter in.ppm a.png --kernel box:1"), 0))
        check_every_truncation("a.png");
    if (CONV_HAS_JPEG &&
        CHECK_EQUAL(shell("conv filter in.ppm a.jpg --kernel box:1 --border wrap --pad 9"), 0))
        check_every_truncation("a.jpg");
    if (CONV_HAS_TIFF && CHECK_EQUAL(shell("conv filter pages.npy a.tif --kernel box:1"), 0))
        check_every_truncation("a.tif");
    check_every_truncation("pages.npy");
}

#define PNG_RGB(size, crc) "\x89PNG\r\n\x1A\n\0\0\0\rIHDR" size "\x08\2\0\0\0" crc "\0\0\0\0IDAT"

TEST(oversized_headers_are_refused_before_allocation)
{
    static const struct {
        bool present;
        const char *data;
        size_t size;
        const char *message;
    } cases[] = {
        {CONV_HAS_PNG, BYTES(PNG_RGB("\0\0\x40\0\0\0\x40\0", "\x26\xAA\x87\xD3")),
         "promises 805306368 bytes"},
        {CONV_HAS_PNG, BYTES(PNG_RGB("\x10\0\0\0\0\0\0\1", "\xCB\xB2\x9E\x3A")),
         "up to 16777216 pixels wide"},
        {CONV_HAS_PNG, BYTES(PNG_RGB("\0\1\0\0\0\1\0\0", "\xE3\xE6\xA7\xB4")),
         "--max-pixels raises it"},
        {CONV_HAS_JPEG,
         BYTES(
             "\xFF\xD8\xFF\xC2\0\x0B\x08\x40\0\x40\0\1\1\x11\0\xFF\xDA\0\x08\1\1\0\0\0\0\xFF\xD9"),
         "promises 268435456 pixels"},
        {CONV_HAS_JPEG,
         BYTES("\xFF\xD8\xFF\xE1\xFF\xFF"
               "Exif\0\0II"),
         "truncated"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_file("in", cases[i].data, cases[i].size);
        is_refused("in", "", 1, cases[i].present ? cases[i].message : "built without");
    }
}

/* A file of INPUT_LARGE_BYTES. Its last sample is 7. */
static void write_huge_image(void)
{
    shell("printf 'P5 8192 8192 255\\n' >huge.pgm; truncate -s +67108863 huge.pgm; "
          "printf '\\7' >>huge.pgm");
    REQUIRE(ended_with(0, NULL));
}

TEST(a_file_that_shrinks_while_it_is_read_is_an_error)
{
    uint8_t last;
    input file;

    write_huge_image();
    REQUIRE(input_open("huge.pgm", &file) && truncate("huge.pgm", 100) == 0);
    CHECK(!input_read_at(&file, &last, 1, file.size - 1));
    CHECK(!input_load(&file));
    failure_set("%s", "");
    CHECK(!input_close(&file, true));
    CHECK(strstr(failure_reason(), "the file changed") != NULL);
    input_free(&file);
}

/* The files are sparse, and far too large to load. */
TEST(a_huge_file_is_refused_without_being_loaded)
{
    static const char *const cases[][2] = {{"P5 40000 40000 255\n", "40000 x 40000"},
                                           {"P5 1 1 255\n", "a file of"},
                                           {"plain text", "this is not a PNG"}};

    if (sizeof(size_t) < 8) {
        test_skip("a 32-bit build cannot address such a file");
        return;
    }
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("huge", cases[i][0]);
        REQUIRE(shell("truncate -s 200G huge") == 0);
        is_refused("huge", "", 1, cases[i][1]);
    }
    write_text("in.pgm", "P2 1 1 255 7");
    is_refused("in.pgm", "--kernel ./huge", 1, "limit of 67108864 for text");
}

TEST(a_huge_file_may_shrink_once_it_is_loaded)
{
    image img;

    write_huge_image();
    REQUIRE(image_load("huge.pgm", &defaults, &img) && truncate("huge.pgm", 0) == 0);
    CHECK_EQUAL(((const uint8_t *)view_row(&img.view, 0, 0, 8191))[8191], 7);
    image_free(&img);
}
