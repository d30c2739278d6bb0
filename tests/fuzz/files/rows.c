/*
 * The row readers of TIFF, PNG and .npy, with the scan for PNG metadata that follows the samples.
 * Whatever they accept, the one-piece decoder must accept too, with the same samples and metadata.
 */
#include "image_checks.h"

#include <string.h>

#if CONV_HAS_PNG
#include <zlib.h>
#endif
#if CONV_HAS_TIFF
#include "files/tiff_page.h"
#endif

/* So low that tiny files are streamed, and that some of their strips are decoded row by row. */
enum { MIN_BYTES = 64, STEP_ROWS = 3 };

/* Checksums would keep the fuzzer out of a PNG. One that ends in a zero byte is left as it is. */
static void repair_png_checksums(uint8_t *data, size_t size)
{
#if CONV_HAS_PNG
    enum { SIGNATURE_BYTES = 8, FRAME_BYTES = 12 };

    if (size < SIGNATURE_BYTES || memcmp(data, "\x89PNG", 4) != 0)
        return;
    for (size_t at = SIGNATURE_BYTES; size - at >= FRAME_BYTES;) {
        size_t length = 0;
        for (int i = 0; i < 4; i++)
            length = length << 8 | data[at + i];
        if (length > size - at - FRAME_BYTES)
            return;
        const uLong crc = crc32(0, data + at + 4, (uInt)length + 4);
        at += length + FRAME_BYTES;
        for (int i = 4; i > 0 && data[at - 1] != 0; i--)
            data[at - i] = (uint8_t)(crc >> 8 * (i - 1));
    }
#else
    (void)data;
    (void)size;
#endif
}

static bool read_all_rows(row_reader *in, const conv_tensor *to)
{
    const int64_t height = to->size[AXIS_H];

    for (int64_t n = 0; n < to->size[AXIS_N]; n++) {
        for (int64_t y = 0; y < height; y += STEP_ROWS) {
            const conv_tensor rows =
                conv_tensor_slice(conv_tensor_slice(*to, AXIS_N, n, 1), AXIS_H, y,
                                  height - y < STEP_ROWS ? height - y : STEP_ROWS);
            if (!rows_read(in, n, y, &rows))
                return false;
        }
    }
    return true;
}

/* libtiff's other codecs may accept a damaged strip, and then differ between strips and rows. */
static bool has_lenient_codec(const input *file)
{
    bool found = false;
#if CONV_HAS_TIFF
    tiff_reader in = {0};
    tiff_page page;

    if (format_of_file(file)->is_tiff && tiff_open_reader(file, &in)) {
        do
            found = !tiff_describe_page(in.tiff, false, &page) || page.codec == CODEC_OTHER ||
                    page.colours == COLOURS_RENDERED;
        while (!found && TIFFReadDirectory(in.tiff));
    }
    tiff_close_reader(&in);
#else
    (void)file;
#endif
    return found;
}

static void check_same(const image *whole, const image *header, const conv_tensor *samples,
                       bool may_differ)
{
    FUZZ_REQUIRE(memcmp(whole->view.size, samples->size, 4 * sizeof *samples->size) == 0);
    FUZZ_REQUIRE(whole->view.type == samples->type && whole->has_alpha == header->has_alpha);
    FUZZ_REQUIRE(whole->maxval == header->maxval);
    FUZZ_REQUIRE(may_differ ||
                 !memcmp(view_row(&whole->view, 0, 0, 0), samples->data, view_bytes(samples)));
    for (metadata_part part = 0; part < PART_COUNT; part++) {
        const blob a = whole->meta.parts[part], b = header->meta.parts[part];
        /* A `resolution` has padding bytes. */
        FUZZ_REQUIRE(a.size == b.size &&
                     (a.size == 0 || part == PART_RESOLUTION || !memcmp(a.data, b.data, a.size)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const read_options options = {.max_pixels = FUZZ_MAX_PIXELS, .page_number = size % 8 == 7};
    uint8_t *copy = malloc(size + !size);
    image whole = {0}, streamed = {0};

    FUZZ_REQUIRE(copy);
    repair_png_checksums(memcpy(copy, data, size), size);
    row_reader *in = rows_open_input(input_from_memory(copy, size), &options, MIN_BYTES);
    if (!in)
        return 0;
    const conv_tensor *view = &in->header.view;
    streamed.axes = in->header.axes;
    if (image_allocate(&streamed, view->type, view->size, FUZZ_MAX_PIXELS)) {
        const bool has_whole = image_decode(copy, size, &options, &whole);
        const bool may_differ = has_lenient_codec(&in->file);
        /* The second pass makes the reader go back. */
        for (int pass = 0; pass < 2 && read_all_rows(in, &streamed.view); pass++) {
            FUZZ_REQUIRE(has_whole || may_differ);
            if (has_whole)
                check_same(&whole, &in->header, &streamed.view, may_differ);
        }
    }
    image_free(&streamed);
    image_free(&whole);
    rows_close(in);
    return 0;
}
