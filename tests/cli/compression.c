/* Deflate and LZW in TIFF, whole and row by row. libtiff writes the files. */
#include "command.h"
#include "files/formats.h"
#include "files/rows.h"
#include "random.h"

#if CONV_HAS_TIFF
#include <tiffio.h>

#include <stdlib.h>
#include <string.h>

enum { WIDTH = 304, CHANNELS = 3, STREAMED_BYTES = 256 };

typedef struct encoding {
    int compression, predictor, bits;
    int height, strip_rows; /* 0 rows means one tile. */
    bool is_big_endian;
} encoding;

static const read_options defaults = {.max_pixels = DEFAULT_MAX_PIXELS};

static size_t row_bytes(encoding how)
{
    return (size_t)(WIDTH * CHANNELS * how.bits / 8);
}

/* Noise, which fills LZW's table many times, and then repeats, which give long strings. */
static uint8_t *make_samples(encoding how)
{
    const size_t size = (size_t)how.height * row_bytes(how);
    uint8_t *samples = malloc(size);
    rng random = {1};

    REQUIRE(samples);
    for (size_t i = 0; i < size; i++) {
        const uint8_t noise = (uint8_t)random_bits(&random);
        /* Bit 6 is left clear, so that floats are finite. */
        samples[i] = i < size / 2 ? noise & 0xBF : i < size / 4 * 3 ? noise & 1 : 7;
    }
    return samples;
}

/* Writes in.tif and loads its bytes. The samples start at byte 8. */
static input write_tiff(encoding how)
{
    uint8_t *samples = make_samples(how);
    const tmsize_t size = (tmsize_t)(how.height * row_bytes(how));
    input file;

    write_text("in.tif", "");
    TIFF *tiff = TIFFOpen("in.tif", how.is_big_endian ? "wb" : "wl");
    REQUIRE(tiff);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, WIDTH);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, how.height);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, CHANNELS);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, how.bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 how.bits == 32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, how.compression);
    TIFFSetField(tiff, TIFFTAG_PREDICTOR, how.predictor);
    if (how.strip_rows) {
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, how.strip_rows);
        for (int y = 0; y < how.height; y++)
            REQUIRE(TIFFWriteScanline(tiff, samples + y * row_bytes(how), (uint32_t)y, 0) > 0);
    } else {
        TIFFSetField(tiff, TIFFTAG_TILEWIDTH, WIDTH);
        TIFFSetField(tiff, TIFFTAG_TILELENGTH, how.height);
        REQUIRE(TIFFWriteEncodedTile(tiff, 0, samples, size) == size);
    }
    TIFFClose(tiff);
    free(samples);
    REQUIRE(input_read("in.tif", &file));
    return file;
}

/* Returns whether the file is accepted. If so, it must have the given samples. */
static bool reads_whole(const input *file, const uint8_t *samples)
{
    image whole;
    const bool ok = image_decode(file->data, file->size, &defaults, &whole);

    CHECK(!ok || memcmp(whole.view.data, samples, view_bytes(&whole.view)) == 0);
    image_free(&whole);
    return ok;
}

static row_reader *open_rows(const input *file)
{
    uint8_t *copy = malloc(file->size);

    REQUIRE(copy);
    memcpy(copy, file->data, file->size);
    row_reader *in =
        rows_open_input(input_from_memory(copy, file->size), &defaults, STREAMED_BYTES);
    REQUIRE(in);
    return in;
}

/* Likewise for the rows from `top` up to `end`. */
static bool reads_rows(row_reader *in, int64_t top, int64_t end, const uint8_t *samples)
{
    conv_tensor rows = conv_tensor_slice(in->header.view, AXIS_H, 0, end - top);
    image buffer = {0};

    REQUIRE(image_allocate(&buffer, rows.type, rows.size, INT64_MAX));
    rows.data = buffer.storage;
    const bool ok = rows_read(in, 0, top, &rows);
    CHECK(!ok || memcmp(rows.data, samples + top * rows.stride[AXIS_H], view_bytes(&rows)) == 0);
    image_free(&buffer);
    return ok;
}

TEST(compressed_tiffs_keep_their_samples)
{
    for (int i = 0; i < 2 * 2 * 3 * 3; i++) {
        const encoding how = {i % 2 ? COMPRESSION_LZW : COMPRESSION_ADOBE_DEFLATE,
                              .is_big_endian = i / 2 % 2,
                              .predictor = PREDICTOR_NONE + i / 4 % 3,
                              .bits = 8 << i / 12,
                              .height = 160,
                              .strip_rows = 100};
        /* libtiff 4.5 cannot read back the big-endian floats that it writes with this predictor. */
        if (how.predictor == PREDICTOR_FLOATINGPOINT && (how.bits != 32 || how.is_big_endian))
            continue;
        test_note("case %d", i);
        uint8_t *samples = make_samples(how);
        input file = write_tiff(how);
        row_reader *in = open_rows(&file);
        CHECK(reads_whole(&file, samples));
        CHECK(reads_rows(in, 90, 160, samples) && reads_rows(in, 0, 90, samples));
        rows_close(in);
        input_free(&file);
        free(samples);
    }
}

/* Some damage makes the stream longer, so that its checksum comes well after the last row. */
TEST(damaged_deflate_never_gives_wrong_samples)
{
    for (int strip_rows = 0; strip_rows <= 16; strip_rows += 16) {
        const encoding how = {
            COMPRESSION_ADOBE_DEFLATE, PREDICTOR_HORIZONTAL, 8, 16, strip_rows, 0};
        uint8_t *samples = make_samples(how);
        input file = write_tiff(how);
        const size_t directory = file.data[4] | file.data[5] << 8;
        int refused = 0;
        for (size_t at = directory - 300; at < directory; at++) {
            file.data[at] ^= (uint8_t)(1 << at % 8);
            const bool is_accepted = reads_whole(&file, samples);
            refused += !is_accepted;
            row_reader *in = strip_rows ? open_rows(&file) : NULL;
            CHECK(!in || !reads_rows(in, 0, how.height, samples) || is_accepted);
            rows_close(in);
            file.data[at] ^= (uint8_t)(1 << at % 8);
        }
        CHECK(refused > 250);
        input_free(&file);
        free(samples);
    }
}

/* Some writers pad the last strip. Lowering ImageLength, the second tag, makes such a file. */
TEST(a_deflate_strip_may_have_surplus_rows)
{
    const encoding how = {COMPRESSION_ADOBE_DEFLATE, PREDICTOR_NONE, 8, 32, 32, false};
    uint8_t *samples = make_samples(how);
    input file = write_tiff(how);
    uint8_t *height = file.data + (file.data[4] | file.data[5] << 8) + 2 + 12 + 8;

    REQUIRE(*height == how.height);
    *height = 29;
    row_reader *in = open_rows(&file);
    CHECK(reads_whole(&file, samples) && reads_rows(in, 0, *height, samples));
    rows_close(in);
    input_free(&file);
    free(samples);
}

/* Bytes that change after the first row has been read can matter only if they were not loaded. */
TEST(a_large_deflate_strip_is_not_held_in_memory)
{
    const encoding how = {COMPRESSION_ADOBE_DEFLATE, PREDICTOR_NONE, 8, 400, 400, false};
    uint8_t *samples = make_samples(how);
    input file = write_tiff(how);
    row_reader *in = open_rows(&file);

    CHECK(reads_rows(in, 0, 1, samples));
    memset(in->file.data + file.size / 4 * 3, 0xFF, file.size / 8);
    CHECK(!reads_rows(in, 1, how.height, samples));
    rows_close(in);
    input_free(&file);
    free(samples);
}
#else
TEST(compressed_tiffs_keep_their_samples)
{
    needs(false, "libtiff");
}
#endif
