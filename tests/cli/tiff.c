/* Small uncompressed TIFF files, written without libtiff. */
#include "files/formats.h"

#include "command.h"

#include <string.h>

enum { WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK = 5, LAB = 8 };

typedef struct page {
    uint32_t width, height, bits, samples, photometric, format, orientation, is_thumbnail;
    const char *data;
    size_t size;
} page;

static uint8_t *put(uint8_t *at, size_t value, int bytes)
{
    for (; bytes > 0; bytes--, value >>= 8)
        *at++ = (uint8_t)value;
    return at;
}

/* The header, a palette for 1 bit, then each page's directory and samples. */
static void write_tiff(const page *pages, int count)
{
    enum { SHORT = 3, LONG = 4, TAGS = 13, FIRST_PAGE = 20 };
    uint8_t file[1024] = "II*\0\x14\0\0\0\1\1\4\4\2\2\5\5\3\3\xFF\xFF", *at = file + FIRST_PAGE;

    for (const page *p = pages; p < pages + count; p++) {
        const size_t start = (size_t)(at - file) + 2 + 12 * TAGS + 4;
        const bool has_alpha = p->samples == 2 || p->samples == 5;
        const size_t tags[TAGS][4] = {
            {254, LONG, 1, p->is_thumbnail},
            {256, LONG, 1, p->width},
            {257, LONG, 1, p->height},
            {258, SHORT, 1, p->bits},
            {262, SHORT, 1, p->photometric},
            {273, LONG, 1, start},
            {274, SHORT, 1, p->orientation},
            {277, SHORT, 1, p->samples},
            {279, LONG, 1, p->size},
            {p->photometric == PALETTE ? 320 : 300, SHORT, 6, 8},
            {338, SHORT, has_alpha, 2},
            {339, SHORT, 1, p->format},
            {65000, SHORT, 0, 0}, /* Some programs write a private tag with no values. */
        };
        at = put(at, TAGS, 2);
        for (int i = 0; i < 4 * TAGS; i++)
            at = put(at, tags[i / 4][i % 4], i % 4 < 2 ? 2 : 4);
        at = put(at, p + 1 < pages + count ? start + p->size : 0, 4);
        memcpy(at, p->data, p->size);
        at += p->size;
    }
    write_file("in.tif", file, (size_t)(at - file));
}

TEST(tiff_of_each_kind)
{
    static const struct {
        page stored;
        const char *shape, *values;
    } cases[] = {
        {{3, 2, 1, 1, WHITE_IS_ZERO, 1, 1, 0, BYTES("\xA0\x40")}, "2 3", "0 255 0 255 0 255"},
        {{2, 1, 4, 1, BLACK_IS_ZERO, 1, 1, 0, BYTES("\x1F")}, "1 2", "17 255"},
        {{2, 1, 12, 1, BLACK_IS_ZERO, 1, 1, 0, BYTES("\xFF\xE0\x01")}, "1 2", "4094 1"},
        {{1, 1, 16, 1, WHITE_IS_ZERO, 1, 1, 0, BYTES("\1\0")}, "1 1", "65534"},
        {{1, 1, 16, 1, BLACK_IS_ZERO, 2, 1, 0, BYTES("\xFE\xFF")}, "1 1", "-2"},
        {{1, 1, 16, 1, WHITE_IS_ZERO, 2, 1, 0, BYTES("\xFB\xFF")}, "1 1", "4"},
        {{1, 1, 32, 1, WHITE_IS_ZERO, 1, 1, 0, BYTES("\xFA\xFF\xFF\xFF")}, "1 1", "5"},
        /* L* = 50.2 is a luminance of 0.186. sRGB's red is 54.3, 80.8, 69.9. */
        {{2, 1, 8, 3, LAB, 1, 1, 0, BYTES("\x80\0\0\x8A\x51\x46")}, "1 2 3", "119 119 119 255 0 0"},
        {{1, 1, 16, 3, LAB, 1, 1, 0, BYTES("\xFF\xFF\0\0\0\0")}, "1 1 3", "65535 65535 65535"},
        {{2, 1, 1, 1, PALETTE, 1, 1, 0, BYTES("\x40")}, "1 2 3", "1 2 3 4 5 255"},
        {{1, 1, 8, 4, CMYK, 1, 1, 0, BYTES("\xFF\x37\0\0")}, "1 1 3", "0 200 255"},
        {{1, 1, 16, 4, CMYK, 1, 1, 0, BYTES("\xFF\xFF\5\0\0\0\x33\x33")}, "1 1 3", "0 52424 52428"},
        {{1, 1, 8, 5, CMYK, 1, 1, 0, BYTES("\xFF\x37\0\0\7")}, "1 1 4", "0 200 255 7"},
        {{2, 1, 1, 2, PALETTE, 1, 1, 0, BYTES("\x60")}, "1 2 4", "1 2 3 255 4 5 255 0"},
        {{2, 1, 8, 1, BLACK_IS_ZERO, 1, 1, 1, BYTES("\1\2")}, "1 2", "1 2"},
        {{3, 2, 8, 1, BLACK_IS_ZERO, 1, 6, 0, BYTES("\1\2\3\4\5\6")}, "3 2", "4 1 5 2 6 3"},
    };

    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_tiff(&cases[i].stored, 1);
        decodes_to("in.tif", cases[i].shape, cases[i].values);
    }
    write_tiff(&(page){16000, 16000, 8, 1, BLACK_IS_ZERO, 1, 1, 0, BYTES("\1\2")}, 1);
    is_refused("in.tif", "", 1, "truncated");
}

TEST(tiff_pages_are_a_batch)
{
    const page pages[] = {
        {2, 1, 8, 1, BLACK_IS_ZERO, 1, 1, 0, BYTES("\1\2")},
        {1, 1, 8, 1, BLACK_IS_ZERO, 1, 1, 1, BYTES("\7\0")},
        {2, 1, 8, 1, BLACK_IS_ZERO, 1, 1, 0, BYTES("\3\4")},
        {1, 2, 8, 1, BLACK_IS_ZERO, 1, 1, 0, BYTES("\5\6")},
    };

    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    write_tiff(pages, 3);
    shell("conv filter in.tif out.tif --kernel box:1");
    if (ended_with(0, NULL))
        decodes_to("out.tif", "2 1 1 2", "1 2 3 4");
    shell("conv filter in.tif out.pgm --kernel box:1");
    ended_with(1, "not a batch of 2");
    shell("head -c 200 in.tif >cut.tif");
    is_refused("cut.tif", "", 1, "TIFF");
    write_tiff(pages + 1, 2);
    decodes_to("in.tif", "1 2", "3 4");
    write_tiff((page[]){pages[1], pages[1]}, 2);
    is_refused("in.tif", "", 1, "only thumbnails");
    write_tiff(pages, 4);
    is_refused("in.tif", "", 1, "page 2 (2 x 1");
    ended_with(1, "--page N");
    shell("conv filter in.tif out.npy --kernel box:1 --page 2");
    if (ended_with(0, NULL))
        npy_holds("out.npy", "2 1", "5 6");
    is_refused("in.tif", "--page 3", 1, "the last is 2");
}

TEST(tiff_of_four_unnamed_channels_is_rgb_and_one)
{
    image written;

    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    write_tiff(&(page){1, 1, 8, 4, RGB, 1, 1, 0, BYTES("\1\2\3\4")}, 1);
    shell("conv filter in.tif out.tif --kernel box:1");
    REQUIRE(image_load("out.tif", &(read_options){.max_pixels = 1}, &written));
    CHECK(written.meta.bands == BANDS_RGB && image_alpha_channel(&written) < 0);
    image_free(&written);
}

TEST(tiff_of_floats_whose_zero_is_white_is_no_negative)
{
    image written;

    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    write_tiff(&(page){1, 1, 32, 1, WHITE_IS_ZERO, 3, 1, 0, BYTES("\0\0\0\x40")}, 1);
    shell("conv filter in.tif out.tif --kernel box:1 && conv filter in.tif out.pgm --kernel box:1");
    REQUIRE(image_load("out.tif", &(read_options){.max_pixels = 1}, &written));
    CHECK(written.meta.bands == BANDS_WHITE_IS_ZERO && *(const float *)written.view.data == 2);
    image_free(&written);
    decodes_to("out.pgm", "1 1", "253");
}
