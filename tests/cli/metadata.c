/* Metadata goes from the input to the output. tifffile, Pillow and astropy wrote the fixtures. */
#define _GNU_SOURCE
#include "files/fits_header.h"
#include "files/formats.h"
#include "files/parts.h"

#include "command.h"

#include <string.h>

static image written;

/* Runs `conv COMMAND`, in which $C is the corpus, and loads `output` into `written`. */
static bool make(const char *command, const char *output)
{
    image_free(&written);
    return CHECK_EQUAL(shell("C='%s'; conv %s", CORPUS, command), 0) &&
           CHECK(image_load(output, &(read_options){.max_pixels = 1 << 20}, &written)) &&
           CHECK_TEXT(written.warning, "");
}

static bool holds(metadata_part part, const void *bytes, size_t size)
{
    const blob found = written.meta.parts[part];
    return found.data && memmem(found.data, found.size, bytes, size);
}

#define HOLDS(part, literal) holds(part, BYTES(literal))
#define HOLDS_DOUBLES(part, ...)                                                                   \
    holds(part, (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}))

static bool has_resolution(double x, double y, resolution_unit unit)
{
    const resolution *found = part_data(&written, PART_RESOLUTION);
    return found && found->x == x && found->y == y && found->unit == unit;
}

static bool needs_photo_libraries(void)
{
    return needs(CONV_HAS_EXIF, "libexif") && needs(CONV_HAS_JPEG, "libjpeg-turbo") &&
           needs(CONV_HAS_PNG, "libpng") && needs(CONV_HAS_TIFF, "libtiff");
}

TEST(metadata_of_a_photograph_passes_through_every_format)
{
    static const char *const names[] = {"a.jpg", "b.tif", "c.png", "d.tif", "e.jpg"};
    char command[128];

    if (!needs_photo_libraries() || !make("pool $C/metadata/photo.jpg in.jpg --avg 1x2", "in.jpg"))
        return;
    CHECK(HOLDS(PART_IPTC, "Ann"));
    CHECK(!HOLDS(PART_EXIF, "\xFF\xD8\xFF")); /* The thumbnail. */
    for (int i = 0; i < COUNT_OF(names); i++) {
        snprintf(command, sizeof command, "filter %s %s --kernel box:1",
                 i ? names[i - 1] : "in.jpg", names[i]);
        if (!make(command, names[i]))
            return;
        /* The orientation was applied once to the stored 4 x 6. */
        CHECK(written.view.size[AXIS_H] == 6 && written.view.size[AXIS_W] == 2);
        CHECK(has_resolution(75, 300, UNIT_INCH));
        CHECK(HOLDS(PART_ICC, "mntrRGB ") && written.meta.parts[PART_ICC].size == 132);
        CHECK(HOLDS(PART_XMP, "tiff:Orientation=\"1\"><tiff:Artist>Ann<"));
        CHECK(i != 1 || HOLDS_DOUBLES(PART_EXIF, 1.0 / 3)); /* In the machine's byte order. */
        CHECK(HOLDS(PART_EXIF, "2020:01:02 03:04:05"));
        CHECK(HOLDS(PART_EXIF, "(c) Ann %s") || HOLDS(PART_COPYRIGHT, "(c) Ann %s"));
    }
}

TEST(metadata_is_stripped_or_its_loss_is_reported)
{
    if (!needs_photo_libraries())
        return;
    if (make("filter $C/metadata/photo.png out.png --kernel box:1", "out.png") &&
        ended_with(0, NULL))
        CHECK(HOLDS(PART_PNG_TEXT, "zTXtNotes") && HOLDS(PART_PNG_COLOUR, "gAMA"));
    if (make("filter out.png out.png --kernel box:1 --strip", "out.png") && ended_with(0, NULL))
        for (metadata_part part = 0; part < PART_COUNT; part++)
            CHECK(!part_data(&written, part));
    if (make("filter $C/metadata/geo_point.tif out.png --kernel box:1", "out.png"))
        ended_with(0, "not carried to PNG: georeferencing");
    if (make("filter $C/metadata/geo.tif out.png --kernel box:1", "out.png"))
        ended_with(0, "PNG cannot mark 7 as nodata");
}

static void samples_are(const char *name, const char *shape, const char *values)
{
    shell("conv filter %s samples.npy --kernel box:1 --strip", name);
    npy_holds("samples.npy", shape, values);
}

/* Both stacks have 2 times, 4 slices and 2 channels, of 2 x 2 pixels that hold 100 t + 10 z + c. */
TEST(metadata_names_the_depth_of_a_hyperstack)
{
    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    if (make("pool $C/metadata/imagej_tzc.tif out.tif --volume --avg 2", "out.tif")) {
        CHECK(HOLDS(PART_IMAGEJ, "images=8\nslices=2\nspacing=0.5\n"));
        CHECK(HOLDS(PART_IMAGEJ, "channels=2\nframes=2\n"));
        samples_are("out.tif", "8 1 1 1", "5 6 25 26 105 106 125 126");
    }
    if (make("pool $C/metadata/ome_ctz.tif out.tif --volume --avg 2", "out.tif")) {
        CHECK(HOLDS(PART_OME, "SizeZ=\"2\"") && HOLDS(PART_OME, "PhysicalSizeZ=\"0.5\""));
        CHECK(!HOLDS(PART_OME, "PlaneCount"));
        samples_are("out.tif", "8 1 1 1", "5 25 105 125 6 26 106 126");
    }
    if (make("filter $C/metadata/ome_ctz.tif out.tif --volume --kernel gauss:1", "out.tif"))
        CHECK(ended_with(0, NULL) && HOLDS(PART_OME, "PlaneCount=\"16\""));
}

/* The cube has 2 x 4 planes of the same values as above, with CRPIX3 = 3 and CDELT3 = 2. */
TEST(metadata_of_a_fits_cube_follows_its_depth)
{
    if (!needs(CONV_HAS_FITS, "cfitsio") ||
        !make("pool $C/metadata/cube.fits out.fits --volume --avg 2", "out.fits"))
        return;
    const blob header = written.meta.parts[PART_FITS];
    CHECK_EQUAL(card_number(header_find(header, "NAXIS3  ")), 2);
    CHECK_EQUAL(card_number(header_find(header, "CRPIX3  ")), 1.75);
    CHECK_EQUAL(card_number(header_find(header, "CDELT3  ")), 4);
    samples_are("out.fits", "4 1 1", "5 25 105 125");
}

TEST(metadata_text_is_never_taken_for_axes)
{
    if (needs_photo_libraries() &&
        make("filter $C/metadata/photo.png a.tif --kernel box:1", "a.tif"))
        CHECK(HOLDS(PART_DESCRIPTION, "ImageJ=1\nimages=9") && !part_data(&written, PART_IMAGEJ));
}

TEST(metadata_of_a_geotiff_follows_the_grid)
{
    static const struct {
        const char *command;
        double x, y, pixel;
    } cases[] = {
        {"filter $C/metadata/geo.tif out.tif --kernel box:2", 500000, 4100000, 10},
        {"filter $C/metadata/geo.tif out.tif --kernel box:3 --border valid", 500010, 4099990, 10},
        {"filter $C/metadata/geo.tif out.tif --kernel box:1 --pad 1,2,0,0", 499980, 4100010, 10},
        {"filter $C/metadata/geo.tif out.tif --kernel gauss:1 --stride 2", 499995, 4100005, 20},
        {"pool $C/metadata/geo_point.tif out.tif --avg 2", 500005, 4099995, 20},
        {"pool $C/metadata/geo.tif out.tif --max 2", 500000, 4100000, 20},
    };

    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (!make(cases[i].command, "out.tif"))
            return;
        CHECK(HOLDS_DOUBLES(PART_GEO_TIEPOINTS, 0, 0, 0, cases[i].x, cases[i].y));
        CHECK(HOLDS_DOUBLES(PART_GEO_SCALE, cases[i].pixel, cases[i].pixel));
        CHECK(holds(PART_GEO_KEYS, &(uint16_t){32633}, 2));
    }
    CHECK(written.meta.has_nodata && written.meta.nodata == 7);
    CHECK(HOLDS(PART_GDAL, "role=\"scale\">0.5<") && !HOLDS(PART_GDAL, "STATISTICS"));
    CHECK(HOLDS(PART_PRIVATE_TAGS, "private %s%n"));
    if (make("pool $C/metadata/geo_matrix.tif out.tif --max 2 --pad 0,1,0,0", "out.tif"))
        CHECK(HOLDS_DOUBLES(PART_GEO_MATRIX, 20, 2, 0, 499990, 4, -20, 0, 4099998));
}

TEST(metadata_of_a_stack_keeps_axes_and_calibration)
{
    input file;

    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    if (make("pool $C/metadata/imagej.tif out.tif --max 2", "out.tif") && ended_with(0, NULL)) {
        CHECK(HOLDS(PART_IMAGEJ, "channels=2\nslices=2") && HOLDS(PART_IMAGEJ, "xorigin=2\n"));
        CHECK(has_resolution(2.5, 2.5, UNIT_NONE));
        CHECK(HOLDS_DOUBLES(PART_IMAGEJ_BLOCKS, 0, 9, 1, 8));
        /* ImageJ takes the pages to follow each other without a gap. */
        REQUIRE(input_read("out.tif", &file));
        CHECK(memmem(file.data, file.size, written.view.data, view_bytes(&written.view)));
        input_free(&file);
    }
    if (make("filter $C/metadata/imagej.tif out.tif --kernel laplace --page 1", "out.tif"))
        CHECK(HOLDS(PART_IMAGEJ, "unit=um") && !HOLDS(PART_IMAGEJ, "images=") &&
              !HOLDS(PART_IMAGEJ, "max="));
    if (make("pool $C/metadata/ome.tif out.tif --avg 1x2 --type f32", "out.tif")) {
        CHECK(HOLDS(PART_OME, "Type=\"float\" SizeX=\"3\" SizeY=\"4\""));
        CHECK(HOLDS(PART_OME, "PhysicalSizeX=\"0.5\"") && HOLDS(PART_OME, "SizeY=\"0.25\""));
        CHECK(!HOLDS(PART_OME, "uuid"));
    }
    if (make("filter $C/metadata/imagej_lut.tif out.tif --kernel box:1", "out.tif"))
        CHECK(written.view.size[AXIS_C] == 1 && part_data(&written, PART_PALETTE));
}

/* Writes a TIFF of two bands with one part of text. */
static bool write_calibrated(metadata_part part, const char *text)
{
    image img = {0};
    const image_format *format;
    bool ok = format_of_output("in.tif", &format) &&
              image_allocate(&img, CONV_F32, (int64_t[]){1, 2, 3, 3}, 9);

    if (ok)
        memset(img.view.data, 0, view_bytes(&img.view));
    ok = ok && part_set(&img, part, text, strlen(text)) && image_save("in.tif", format, &img);
    image_free(&img);
    return CHECK(ok);
}

/* Checks that a job gives the part with this text. */
static void check_calibration(const char *job, metadata_part part, const char *text)
{
    char command[128];

    test_note("%s", job);
    snprintf(command, sizeof command, "%s in.tif out.tif", job);
    if (make(command, "out.tif"))
        CHECK(holds(part, text, strlen(text)));
}

TEST(the_offset_of_values_is_multiplied_by_the_sum_of_the_weights)
{
    static const char *const cases[][2] = {{"rank --tophat 3", "0"},
                                           {"rank --blackhat 3", "0"},
                                           {"rank --median 3", "-100"},
                                           {"pool --avg 2", "-100"},
                                           {"filter --kernel gauss:1", "-100"},
                                           {"filter --kernel unsharp:1,2", "-100"},
                                           {"filter --kernel gradient:1", "0"},
                                           {"filter --kernel log:0.7", "0"},
                                           {"filter --kernel dog:1,1.6", "0"},
                                           {"filter --kernel sobel-x", "0"},
                                           {"filter --kernel sum.txt", "-250"}};
    char text[128];

    if (!needs(CONV_HAS_TIFF, "libtiff"))
        return;
    write_text("sum.txt", "1 1 0.5\n");
    write_npy("unlike.npy", "<f4", "False", "2, 1, 1, 1", (float[]){1, 2}, 8);
    REQUIRE(write_calibrated(PART_IMAGEJ, "ImageJ=1.11a\ncf=0\nc0=-100\nc1=2\n"));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        snprintf(text, sizeof text, "cf=0\nc0=%s\nc1=2\n", cases[i][1]);
        check_calibration(cases[i][0], PART_IMAGEJ, text);
    }
    REQUIRE(write_calibrated(PART_GDAL, "<GDALMetadata><Item role=\"offset\">-100</Item>"
                                        "<Item role=\"scale\">2</Item></GDALMetadata>"));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        snprintf(text, sizeof text, "offset\">%s</Item><Item role=\"scale\">2<", cases[i][1]);
        check_calibration(cases[i][0], PART_GDAL, text);
    }
    if (make("filter in.tif out.tif --kernel unlike.npy --groups 2", "out.tif"))
        CHECK(ended_with(0, "GDAL's items") && !HOLDS(PART_GDAL, "offset"));
    REQUIRE(write_calibrated(PART_IMAGEJ, "ImageJ=1.11a\ncf=1\nc0=-100\nc1=2\nc2=3\n"));
    if (make("rank in.tif out.tif --tophat 3", "out.tif"))
        CHECK(ended_with(0, "calibration of values") && !HOLDS(PART_IMAGEJ, "c1="));
}

TEST(webp_keeps_metadata_and_is_lossless_without_a_quality)
{
    if (!needs(CONV_HAS_WEBP, "libwebp") || !needs_photo_libraries())
        return;
    if (make("filter $C/metadata/photo.jpg out.webp --kernel box:1", "out.webp")) {
        CHECK(has_resolution(150, 300, UNIT_INCH) && written.view.size[AXIS_H] == 6);
        CHECK(HOLDS(PART_ICC, "acsp") && HOLDS(PART_EXIF, "(c) Ann") && HOLDS(PART_XMP, "Ann"));
    }
    write_npy("in.npy", "|u1", "False", "1, 2, 2", BYTES("\7\0\xC8\x80"));
    if (make("filter in.npy out.webp --kernel box:1", "out.webp"))
        CHECK(written.has_alpha && !memcmp(written.view.data, "\7\7\7\0\xC8\xC8\xC8\x80", 8));
    shell("conv filter in.npy out.webp --kernel box:1 --quality 50 && grep -q 'VP8 ' out.webp");
    ended_with(0, "as alpha");
    shell("head -c 60 out.webp >cut");
    is_refused("cut", "", 1, "truncated");
}

static double card_value(const char *keyword)
{
    const char *card = header_find(written.meta.parts[PART_FITS], keyword);
    return card ? card_number(card) : NAN;
}

TEST(fits_keeps_its_header_and_its_world_coordinates)
{
    if (!needs(CONV_HAS_FITS, "cfitsio") ||
        !make("pool $C/metadata/sky.fits out.fits --max 2", "out.fits"))
        return;
    CHECK(written.view.type == CONV_U16 && ((const uint16_t *)written.view.data)[5] == 46000);
    CHECK(HOLDS(PART_FITS, "OBJECT  = 'M31") && !HOLDS(PART_FITS, "DATAMAX"));
    CHECK(card_value("CRPIX1  ") == 2 && card_value("CRPIX2  ") == 1);
    CHECK(card_value("CDELT1  ") == -0.5 && card_value("CRVAL2  ") == 20);
    shell("head -c 3000 out.fits >cut");
    is_refused("cut", "", 1, "truncated");
}

TEST(fits_holds_a_batch_and_nodata)
{
    const float values[] = {1, -2.5F, NAN, 4};

    if (!needs(CONV_HAS_FITS, "cfitsio"))
        return;
    write_npy("in.npy", "<f4", "False", "2, 1, 1, 2", values, sizeof values);
    if (make("filter in.npy out.fits --kernel box:1", "out.fits"))
        CHECK(written.view.size[AXIS_N] == 2 && written.meta.has_nodata &&
              isnan(written.meta.nodata));
    if (make("filter out.fits out.npy --kernel box:1 --page 0", "out.npy"))
        npy_holds("out.npy", "1 2", "1 -2.5");
    is_refused("out.fits", "--page 2", 1, "the last is 1");
    if (CONV_HAS_TIFF &&
        make("filter $C/metadata/geo.tif a.fits --kernel box:1 --type u16", "a.fits"))
        CHECK(written.meta.has_nodata && written.meta.nodata == 7);
}

/* Copies a fixture, with some bytes replaced at an offset from the first `mark`. */
static void damage(const char *path, const char *mark, size_t offset, const char *bytes)
{
    input file;

    REQUIRE(input_read(path, &file));
    uint8_t *at = memmem(file.data, file.size, mark, strlen(mark));
    REQUIRE(at);
    for (at += offset; *bytes; bytes++)
        *at++ = (uint8_t)*bytes;
    write_file("damaged", file.data, file.size);
    input_free(&file);
}

TEST(fits_that_is_compressed_is_read_and_cannot_crash_the_command)
{
    if (!needs(CONV_HAS_FITS, "cfitsio"))
        return;
    if (make("filter $C/metadata/rice.fits out.fits --kernel box:1 --type f32", "out.fits"))
        CHECK(HOLDS(PART_FITS, "'M1") && ((const float *)written.view.data)[2] == 300);
    CHECK(!HOLDS(PART_FITS, "ZTILE") && !HOLDS(PART_FITS, "TFORM"));
    damage(CORPUS "/metadata/rice.fits", "ZVAL1", 28, " 0");
    is_refused("damaged", "", 1, "conv: damaged: ");
    damage(CORPUS "/metadata/sky.fits", "OBJECT", 2, "*");
    shell("conv filter damaged out.fits --kernel box:1");
    ended_with(0, "a damaged card of its header was dropped");
}

TEST(metadata_that_is_damaged_costs_no_samples)
{
    static const struct {
        const char *path, *mark;
        size_t offset;
        const char *bytes, *message;
    } cases[] = {
        {CORPUS "/metadata/photo.png", "iCCP", 20, "xx", "damaged iCCP chunk was dropped"},
        {CORPUS "/metadata/photo.jpg", "acsp", 0, "x", "damaged ICC profile was dropped"},
        {CORPUS "/metadata/photo.jpg", "</rdf:RDF", 0, "x", "damaged XMP was dropped"},
        {CORPUS "/metadata/geo.tif", "\x0E\x83\x0C", 8, "\xFF\xFF", "'Tag 33550' was dropped"},
        {CORPUS "/metadata/geo.tif", "\x81\xA4\x02", 8, "x", "damaged nodata value was dropped"},
        {CORPUS "/metadata/imagej.tif", "IJIJ", 8, "\x7F", "damaged ImageJ properties"},
    };

    if (!needs_photo_libraries())
        return;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        damage(cases[i].path, cases[i].mark, cases[i].offset, cases[i].bytes);
        shell("conv filter damaged out.tif --kernel box:1");
        ended_with(0, cases[i].message);
        CHECK_EQUAL(shell("conv filter out.tif a.npy --kernel box:1 && "
                          "conv filter '%s' b.npy --kernel box:1 && cmp a.npy b.npy",
                          cases[i].path),
                    0);
    }
}

TEST(premultiplied_alpha_is_kept_in_tiff_and_straight_in_png)
{
    if (!needs_photo_libraries())
        return;
    if (make("filter $C/tiff/premultiplied.tif out.tif --kernel box:1", "out.tif"))
        CHECK(written.meta.premultiplied && !memcmp(written.view.data, "\x32\x19\0\x33", 4));
    if (make("filter out.tif out.png --kernel box:1", "out.png"))
        decodes_to("out.png", "1 1 4", "250 125 0 51");
}

TEST(sparse_blocks_are_nodata)
{
    if (!needs(CONV_HAS_TIFF, "libtiff") ||
        !make("filter $C/tiff/sparse.tif out.tif --kernel box:1", "out.tif"))
        return;
    CHECK(memcmp((const char *)written.view.data + 15, "\3\x09", 2) == 0);
    CHECK(written.meta.has_nodata && written.meta.nodata == 9);
}

/* Each result is compared as f32. An identity filter converts the expected array to that. */
TEST(shared_cases_on_files)
{
    static const struct {
        bool present;
        const char *input, *options, *expected;
    } cases[] = {
        {CONV_HAS_TIFF, "sparse.tif", "--kernel box:1", "sparse"},
        {CONV_HAS_TIFF, "white.tif", "--kernel box:1", "white"},
        {CONV_HAS_TIFF, "emptytag.tif", "--kernel box:1", "emptytag"},
        {CONV_HAS_TIFF, "pages.tif", "--kernel box:1 --page 0", "pages"},
        {CONV_HAS_WEBP, "photo.webp", "--kernel box:1", "webp"},
        {CONV_HAS_FITS, "sky.fits", "--kernel box:1", "fits"},
    };
    const char *folder = test_data("cases");

    for (int i = 0; folder && i < COUNT_OF(cases); i++)
        if (cases[i].present &&
            shell(
                "conv filter '%s/%s' a.npy %s --type f32 && conv filter '%s/%s.expected.npy' b.npy "
                "--kernel box:1 --type f32 && cmp a.npy b.npy",
                folder, cases[i].input, cases[i].options, folder, cases[i].expected) != 0)
            FAIL("%s: %s%s", cases[i].input, last_output(), last_messages());
}
