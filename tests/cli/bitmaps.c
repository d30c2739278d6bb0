/* PNM and BMP files, byte by byte. */
#include "command.h"

#include <string.h>

#define PAM "P7\nWIDTH 1\nHEIGHT 1\n"

TEST(pnm_of_each_kind)
{
    static const struct {
        const char *data;
        size_t size;
        const char *shape, *values;
    } cases[] = {
        {BYTES("P1\n# dots\n3 1\n101"), "1 3", "0 255 0"},
        {BYTES("P4 3 2\n\xA0\x5F"), "2 3", "0 255 0 255 0 255"},
        {BYTES("P2 2 1 15 1 15\n"), "1 2", "17 255"},
        {BYTES("P2 2 1 100 1 100\n"), "1 2", "1 100"},
        {BYTES("P3 1 1 1000 1 2 1000"), "1 1 3", "1 2 1000"},
        {BYTES("P5 2 1 255\n\n#"), "1 2", "10 35"},
        {BYTES("P5\r\n2 1\r\n255\r\nAB"), "1 2", "65 66"},
        {BYTES("P5 1 1 4095\n\x0F\xFE"), "1 1", "4094"},
        {BYTES("P5 2 1 255\r\nA"), "1 2", "10 65"},
        {BYTES(PAM "DEPTH 2\nMAXVAL 1\n# a\nTUPLTYPE BLACKANDWHITE_ALPHA\nENDHDR\n\0\1"), "1 1 2",
         "0 255"},
        {BYTES(PAM "DEPTH 3\nMAXVAL 65535\nENDHDR\n\1\0\0\2\0\3"), "1 1 3", "256 2 3"},
        {BYTES(PAM "DEPTH 5\nMAXVAL 255\nTUPLTYPE CMYK_ALPHA\nENDHDR\n\xFF\0\5\x33\7"), "1 1 4",
         "0 204 200 7"},
        {BYTES("Pf\n1 2\n-1.0\n\0\0\x80\x3F\0\0\x20\xC0"), "2 1", "-2.5 1"},
        {BYTES("PF\n1 1\n1\n\x3F\x80\0\0\x40\0\0\0\x3F\0\0\0"), "1 1 3", "1 2 0.5"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_file("gr\xC3\xBCn und blau.PNG", cases[i].data, cases[i].size);
        decodes_to("gr\xC3\xBCn und blau.PNG", cases[i].shape, cases[i].values);
    }
}

TEST(pnm_files_that_are_wrong)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"GIF89a", "not a PNG"},
        {"PK\3\4", "such as .npz"},
        {"P5\r\n2 1\r\n255\r\nA", "truncated"},
        {PAM "DEPTH 1\nMAXVAL 255\n", "where ENDHDR should be"},
        {PAM "DEPTH 3\nMAXVAL 255\nTUPLTYPE CMYK\nENDHDR\nABC", "DEPTH of 3"},
        {PAM "\033[2J 1\n", "'?[2J' is not a field"},
        {"Pf\n1 1\n0\nABCD", "the scale is '0'"},
        {"P5 2", "where the height should be"},
        {"P5 0 1 255\n", "no pixels"},
        {"P5 1 1 65536\nAB", "65536"},
        {"P5 1 1 50\nA", "65, above the maxval of 50"},
        {"P2 2 1 255 1 -2", "where a sample should be"},
        {"P2 3 1 255 100 200", "truncated"},
        {"P6 4000000000 4000000000 255\nABC", "truncated"},
        {"P6 99999999999999999999 1 255\n", "the width is more than"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("in.pgm", cases[i][0]);
        is_refused("in.pgm", "", 1, cases[i][1]);
    }
}

TEST(a_possibly_truncated_end_is_reported)
{
    write_text("in.pgm", "P2\n2 1\n255\n100 25");
    shell("conv filter in.pgm out.npy --kernel box:1");
    ended_with(0, "the last sample, 25, so it may be truncated");
    write_npy("in.npy", "|u1", "False", "1, 2", BYTES("\1\0\2\0"));
    shell("conv filter in.npy out.npy --kernel box:1");
    ended_with(0, "2 bytes after the first array");
}

TEST(the_pixel_limit_can_be_set)
{
    write_text("in.pgm", "P5 3 2 255\nABCDEF");
    is_refused("in.pgm", "--max-pixels 5", 1, "past the limit of 5 pixels; --max-pixels raises it");
    shell("cat in.pgm | conv filter /dev/stdin out.npy --kernel box:1 --max-pixels 6");
    if (ended_with(0, NULL))
        npy_holds("out.npy", "2 3", "65 66 67 68 69 70");
}

typedef struct bmp_case {
    uint8_t header_bytes, bits, compression, palette_bytes;
    const char *body; /* The palette, then the pixels of 3 x 2, bottom row first. */
    size_t size;
    const char *shape, *values;
} bmp_case;

static void write_bmp(const bmp_case *bmp, size_t body_bytes)
{
    const bool os2 = bmp->header_bytes == 12;
    uint8_t file[128] = {'B', 'M', [14] = bmp->header_bytes, [18] = 3};
    const int start = bmp->header_bytes == 56 ? 54 : 14 + bmp->header_bytes; /* Its masks too. */

    file[10] = (uint8_t)(start + bmp->palette_bytes);
    file[os2 ? 20 : 22] = 2;
    file[os2 ? 22 : 26] = 1;
    file[os2 ? 24 : 28] = bmp->bits;
    file[30] = bmp->compression;
    memcpy(file + start, bmp->body, body_bytes);
    write_file("in.bmp", file, start + body_bytes);
}

#define GREYS "\5\5\5\0\6\6\6\0\7\7\7\0"

TEST(bmp_of_each_kind)
{
    static const bmp_case cases[] = {
        {40, 4, 0, 12, BYTES(GREYS "\x01\x20\0\0\x21\x00\0\0"), "2 3", "7 6 5 5 6 7"},
        {40, 1, 0, 8, BYTES("\1\2\3\0\4\5\6\0\x80\0\0\0\x20\0\0\0"), "2 3 3",
         "3 2 1 3 2 1 6 5 4 6 5 4 3 2 1 3 2 1"},
        {40, 16, 0, 4, BYTES("gap!\0\x7C\xE0\3\x1F\0\0\0\0\0\0\0\xFF\x7F\0\0"), "2 3 3",
         "0 0 0 0 0 0 255 255 255 255 0 0 0 255 0 0 0 255"},
        {40, 16, 3, 12,
         BYTES("\0\xF8\0\0\xE0\7\0\0\x1F\0\0\0"
               "\0\xF8\xE0\7\x1F\0\0\0\0\0\0\0\xFF\xFF\0\0"),
         "2 3 3", "0 0 0 0 0 0 255 255 255 255 0 0 0 255 0 0 0 255"},
        {40, 2, 0, 12, BYTES(GREYS "\x18\0\0\0\x90\0\0\0"), "2 3", "7 6 5 5 6 7"},
        {12, 1, 0, 6, BYTES("\1\1\1\4\4\4\x80\0\0\0\x20\0\0\0"), "2 3", "1 1 4 4 1 1"},
        {40, 8, 1, 12, BYTES(GREYS "\0\3\2\1\2\0\0\0\0\2\1\0\3\1\0\1"), "2 3", "5 6 6 7 6 7"},
        {40, 4, 2, 12, BYTES(GREYS "\3\x12\0\0\0\3\x21\0\0\1"), "2 3", "7 6 5 6 7 6"},
        {56, 16, 3, 16,
         BYTES("\0\x0F\0\0\xF0\0\0\0\x0F\0\0\0\0\xF0\0\0"
               "\x23\xF1\0\0\0\0\0\0\0\0\0\0\x0F\x10\0\0"),
         "2 3 4", "0 0 0 0 0 0 0 0 0 0 255 17 17 34 51 255 0 0 0 0 0 0 0 0"},
    };
    static const struct {
        bmp_case file;
        const char *message;
    } refused[] = {
        {{40, 8, 0, 12, BYTES(GREYS "\0\0\3\0\0\0\0\0"), "", ""}, "colour 3 of a palette of 3"},
        {{40, 8, 1, 12, BYTES(GREYS "\5\1\0\0\3\2\0\1"), "", ""}, "row 0 of the BMP leaves"},
        {{40, 8, 4, 12, BYTES(GREYS "\0\0\0\0\0\0\0\0"), "", ""}, "compression method 4"},
        {{40, 3, 0, 12, BYTES(GREYS "\0\0\0\0\0\0\0\0"), "", ""}, "3 bits a pixel"},
        {{44, 8, 0, 12, BYTES(GREYS "\0\0\0\0\0\0\0\0"), "", ""}, "header of 44 bytes"},
    };

    if (!needs(CONV_HAS_BMP, "stb_image"))
        return;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_bmp(&cases[i], cases[i].size);
        decodes_to("in.bmp", cases[i].shape, cases[i].values);
        write_bmp(&cases[i], cases[i].size - 3);
        is_refused("in.bmp", "", 1, "truncated");
    }
    for (int i = 0; i < COUNT_OF(refused); i++) {
        write_bmp(&refused[i].file, refused[i].file.size);
        is_refused("in.bmp", "", 1, refused[i].message);
    }
}
