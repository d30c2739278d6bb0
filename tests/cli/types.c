/* Samples of i16 and f64 keep their type and their precision, in every format that holds them. */
#include "command.h"
#include "files/formats.h"

#include <math.h>

static const read_options READING = {.max_pixels = DEFAULT_MAX_PIXELS};

/* Checks the type of a file of one row, and that its samples are exactly these. */
static void check_row(const char *name, conv_type type, const double *values, int64_t count)
{
    image read = {0};
    test_note("%s", name);
    if (CHECK(image_load(name, &READING, &read)) && CHECK_EQUAL(read.view.type, type) &&
        CHECK_EQUAL(read.view.size[AXIS_W], count)) {
        const char *row = view_row(&read.view, 0, 0, 0);
        for (int64_t x = 0; x < count; x++)
            CHECK_THAT(sample_get(row + x * read.view.stride[AXIS_W], type), ==, values[x]);
    }
    image_free(&read);
}

static void check_formats(conv_type type, const double *values, int64_t count)
{
    static const struct {
        bool present;
        const char *suffix;
    } formats[] = {{CONV_HAS_TIFF, "tif"}, {CONV_HAS_FITS, "fits"}};

    for (int i = 0; i < COUNT_OF(formats); i++) {
        char name[16];
        snprintf(name, sizeof name, "b.%s", formats[i].suffix);
        if (!formats[i].present)
            continue;
        shell("conv filter in.npy a.%s --kernel box:1 && conv pool a.%s %s --max 1",
              formats[i].suffix, formats[i].suffix, name);
        if (ended_with(0, NULL))
            check_row(name, type, values, count);
    }
}

TEST(i16_keeps_its_type)
{
    const double values[] = {-32768, -1, 32767};
    write_npy("in.npy", "<i2", "False", "1, 3", (int16_t[]){-32768, -1, 32767}, 6);
    check_formats(CONV_I16, values, 3);
    shell("conv filter in.npy out.npy --kernel box:1");
    check_row("out.npy", CONV_F32, values, 3);

    write_text("twice.txt", "2");
    shell("conv filter in.npy out.npy --kernel twice.txt --type i16");
    ended_with(0, "2 of 3 samples were clipped to -32768..32767");
    check_row("out.npy", CONV_I16, (double[]){-32768, -2, 32767}, 3);
    shell("conv filter in.npy out.npy --kernel box:1 --type u16");
    ended_with(0, "2 of 3 samples were clipped to 0..65535");
}

TEST(i16_keeps_white_where_the_format_forces_8_bits)
{
    write_npy("in.npy", "<i2", "False", "1, 3", (int16_t[]){-1000, 6554, 32767}, 6);
    shell("conv filter in.npy out.pgm --kernel box:1");
    CHECK(ended_with(0, "scaled to u8") && ended_with(0, "1 of 3 samples were clipped"));
    check_row("out.pgm", CONV_U8, (double[]){0, 51, 255}, 3);
}

TEST(f64_keeps_its_type_and_its_precision)
{
    const double values[] = {1e9 + 0.1, -1e300, 0.1};
    write_npy("in.npy", "<f8", "False", "1, 3", values, sizeof values);
    check_formats(CONV_F64, values, 3);

    write_text("tenth.txt", "0.1");
    shell("conv filter in.npy out.npy --kernel tenth.txt");
    check_row("out.npy", CONV_F64, (double[]){values[0] * 0.1, values[1] * 0.1, 0.1 * 0.1}, 3);
    write_npy("bytes.npy", "|u1", "False", "1, 1", "\3", 1);
    shell("conv filter bytes.npy out.npy --kernel tenth.txt --type f64");
    check_row("out.npy", CONV_F64, (double[]){3 * 0.1}, 1);

    write_npy("near.npy", "<f8", "False", "1, 3", (double[]){1e9, 1e9 + 1, 1e9 + 0.2}, 24);
    shell("conv filter near.npy out.npy --kernel box:1 --stretch --type u8");
    check_row("out.npy", CONV_U8, (double[]){0, 255, 51}, 3);
}

TEST(f64_takes_a_nodata_value_that_f32_cannot_hold)
{
    const double values[] = {1, 3, -1.5e308, 8};
    write_npy("in.npy", "<f8", "False", "1, 4", values, sizeof values);
    shell("conv pool in.npy out.npy --avg 1x2 --stride 1 --nodata -1.5e308");
    check_row("out.npy", CONV_F64, (double[]){2, 3, 8}, 3);
}

/* A small slope on a large offset, of which f32 would keep nothing. */
TEST(values_of_a_gradient_in_f64)
{
    if (!needs(CONV_HAS_TIFF, "libtiff") || !test_data("cases/f64.tif"))
        return;
    image got = {0}, wanted = {0};
    shell("conv filter \"$CONV_TEST_DATA/cases/f64.tif\" out.npy --kernel sobel-x --strip "
          "--backend %s",
          test_backend());
    REQUIRE(ended_with(0, NULL) && image_load("out.npy", &READING, &got) &&
            image_load(test_data("cases/f64.expected.npy"), &READING, &wanted));
    const conv_tensor *a = &got.view, *b = &wanted.view;
    REQUIRE(a->size[AXIS_H] == b->size[AXIS_H] && a->size[AXIS_W] == b->size[AXIS_W]);
    for (int64_t y = 0; y < a->size[AXIS_H] && !test_failed(); y++)
        for (int64_t x = 0; x < a->size[AXIS_W]; x++) {
            const char *ours = view_row(a, 0, 0, y), *theirs = view_row(b, 0, 0, y);
            CHECK_THAT(fabs(sample_get(ours + x * a->stride[AXIS_W], a->type) -
                            sample_get(theirs + x * b->stride[AXIS_W], b->type)),
                       <=, 0.01);
        }
    image_free(&got);
    image_free(&wanted);
}
