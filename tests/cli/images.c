/* The images under CONV_TEST_DATA/images, against each folder's expected.tsv. */
#include "command.h"
#include "files/table.h"

#include <stdio.h>
#include <stdlib.h>

enum { NAME, WIDTH, HEIGHT, CHANNELS, MAXVAL, MEAN, CORNER_MEAN, TOLERANCE, COLUMNS };

static void check_means(const conv_tensor *array, int64_t height, int64_t width, char *const *cells,
                        int column)
{
    const int64_t channels = array->rank == 3 ? array->size[2] : 1;
    const double maxval = strtod(cells[MAXVAL], NULL);
    const double scale = maxval > 0 && maxval < 255 ? 255 / maxval : 1;
    char *at = cells[column];

    for (int64_t c = 0; c < channels; c++, at++) {
        double sum = 0;
        for (int64_t y = 0; y < height; y++)
            for (int64_t x = 0; x < width; x++)
                sum += ((const float *)array->data)[(y * array->size[1] + x) * channels + c];
        /* The table has six decimals, and float64 arrays are rounded to f32. */
        CHECK_THAT(fabs(sum / (double)(height * width) / scale - strtod(at, &at)), <=,
                   strtod(cells[TOLERANCE], NULL) + 2e-6);
    }
}

static void check_image(const char *path, char *const *cells)
{
    const int64_t height = atoi(cells[HEIGHT]), width = atoi(cells[WIDTH]);

    shell("conv filter '%s' out.npy --kernel box:1 --type f32 --strip", path);
    if (!ended_with(0, NULL))
        return;
    const conv_tensor array = read_npy("out.npy");
    if (CHECK_EQUAL(array.size[0], height) && CHECK_EQUAL(array.size[1], width) &&
        CHECK_EQUAL(array.rank == 3 ? array.size[2] : 1, atoi(cells[CHANNELS]))) {
        check_means(&array, height, width, cells, MEAN);
        check_means(&array, height > 1 ? height / 2 : 1, width > 1 ? width / 2 : 1, cells,
                    CORNER_MEAN);
    }

    shell("head -c $(($(wc -c <'%s') * 9 / 10)) '%s' >cut", path, path);
    is_refused("cut", "", 1, "conv: cut: ");
}

static void check_folder(const char *folder)
{
    char name[256];
    table expected;

    snprintf(name, sizeof name, "images/%s/expected.tsv", folder);
    const char *path = test_data(name);
    if (!path)
        return;
    REQUIRE(table_load(path, &expected) && expected.row_count > 1);
    for (size_t i = 1; i < expected.row_count; i++) {
        REQUIRE(expected.rows[i].cell_count >= COLUMNS);
        snprintf(name, sizeof name, "images/%s/%s", folder, expected.rows[i].cells[NAME]);
        check_image(test_data(name), expected.rows[i].cells);
    }
    table_free(&expected);
}

TEST(images_in_png)
{
    if (needs(CONV_HAS_PNG, "libpng"))
        check_folder("png");
}

TEST(images_in_jpeg)
{
    if (needs(CONV_HAS_JPEG, "libjpeg-turbo") && needs(CONV_HAS_EXIF, "libexif"))
        check_folder("jpeg");
}

TEST(images_in_tiff)
{
    if (needs(CONV_HAS_TIFF, "libtiff"))
        check_folder("tiff");
}

TEST(images_in_bmp)
{
    if (needs(CONV_HAS_BMP, "stb_image"))
        check_folder("bmp");
}

TEST(images_in_pnm)
{
    check_folder("pnm");
}

TEST(images_in_npy)
{
    check_folder("npy");
}

TEST(a_missing_library_is_named)
{
    static const struct {
        bool present;
        const char *start, *library;
    } formats[] = {{CONV_HAS_PNG, "\x89PNG", "libpng"},
                   {CONV_HAS_JPEG, "\xFF\xD8\xFF", "libjpeg"},
                   {CONV_HAS_BMP, "BM", "stb_image"}};

    for (int i = 0; i < COUNT_OF(formats); i++) {
        write_text("stub", formats[i].start);
        is_refused("stub", "", 1, formats[i].present ? "truncated" : formats[i].library);
    }
}
