#include "files/tiff_deflate.h"

#include "files/failure.h"
#include "files/tiff_predictor.h"

#include <zlib.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW_BYTES = 1 << 16, ADLER_BYTES = 4 };

struct tiff_decompressor {
    const input *file;
    tiff_page page;
    uint64_t offset, end; /* The compressed bytes that are not yet in the window. */
    int64_t rows_left;
    size_t row_bytes;
    double max_surplus; /* The bytes that a deflate stream may hold after the last row. */

    z_stream zlib;
    uint8_t window[WINDOW_BYTES];
    uint8_t scratch[]; /* One row. */
};

static bool fail_as_damaged(void)
{
    return FAIL("TIFF: the compressed data is damaged or truncated");
}

/* Reads the next compressed bytes, once zlib has taken the last. */
static bool fill_window(tiff_decompressor *in)
{
    const uint64_t left = in->end - in->offset;
    const uInt count = left < WINDOW_BYTES ? (uInt)left : WINDOW_BYTES;

    if (in->zlib.avail_in > 0 || count == 0)
        return true;
    in->zlib.next_in = in->window;
    in->zlib.avail_in = count;
    in->offset += count;
    return input_read_at(in->file, in->window, count, in->offset - count);
}

/* Sets `*done` to less than `size` only at the end of a stream whose checksum is right. */
static bool read_deflate(tiff_decompressor *in, uint8_t *to, size_t size, size_t *done)
{
    z_stream *zlib = &in->zlib;
    int status = Z_OK;

    for (*done = 0; *done < size && status == Z_OK; *done = (size_t)(zlib->next_out - to)) {
        if (!fill_window(in))
            return false;
        zlib->next_out = to + *done;
        zlib->avail_out = size - *done < UINT_MAX ? (uInt)(size - *done) : UINT_MAX;
        status = inflate(zlib, Z_NO_FLUSH);
    }
    return status == Z_OK || status == Z_STREAM_END ||
           (status == Z_MEM_ERROR ? FAIL("no memory to decompress a TIFF") : fail_as_damaged());
}

static bool read_to_checksum(tiff_decompressor *in)
{
    uint8_t surplus[4096];
    size_t done = sizeof surplus;

    for (uint64_t total = 0; done == sizeof surplus; total += done) {
        if ((double)total > in->max_surplus)
            return fail_as_damaged();
        if (!read_deflate(in, surplus, sizeof surplus, &done))
            return false;
    }
    return true;
}

bool tiff_decompress_row(tiff_decompressor *in, uint8_t *to)
{
    size_t done;
    const bool ok = read_deflate(in, to, in->row_bytes, &done) &&
                    (done == in->row_bytes || fail_as_damaged()) &&
                    (--in->rows_left > 0 || read_to_checksum(in));

    if (ok)
        tiff_restore_row(&in->page, to, in->row_bytes, in->scratch);
    return ok;
}

bool tiff_decompressor_suits(tiff_block block)
{
    return block.page->codec == CODEC_DEFLATE && tiff_predictor_is_valid(block.page);
}

tiff_decompressor *tiff_decompressor_open(tiff_block block)
{
    TIFF *tiff = block.in->tiff;
    tiff_decompressor *in = calloc(1, sizeof *in + block.row_bytes);
    uint32_t full_rows = block.page->block_height;

    if (!in || inflateInit(&in->zlib) != Z_OK) {
        free(in);
        failure_set("no memory to decompress a TIFF");
        return NULL;
    }
    in->file = block.in->file;
    in->page = *block.page;
    in->offset = TIFFGetStrileOffset(tiff, block.index);
    in->end = in->offset + TIFFGetStrileByteCount(tiff, block.index);
    in->rows_left = block.rows;
    in->row_bytes = block.row_bytes;
    /* Some writers pad the last strip to the height of the others. */
    if (!block.page->is_tiled)
        TIFFGetField(tiff, TIFFTAG_ROWSPERSTRIP, &full_rows);
    in->max_surplus = (double)full_rows * (double)block.row_bytes;
    return in;
}

void tiff_decompressor_close(tiff_decompressor *in)
{
    if (!in)
        return;
    inflateEnd(&in->zlib);
    free(in);
}

static bool decode_with_libtiff(tiff_block block, uint8_t *to)
{
    TIFF *tiff = block.in->tiff;
    const tmsize_t size = (tmsize_t)(block.rows * (int64_t)block.row_bytes);

    return tiff_check((block.page->is_tiled
                           ? TIFFReadEncodedTile(tiff, block.index, to, -1)
                           : TIFFReadEncodedStrip(tiff, block.index, to, size)) >= size);
}

/* Whether the block's last four bytes are the Adler-32 of the decompressed bytes. */
static bool ends_with_checksum(tiff_block block, const uint8_t *bytes, size_t size)
{
    TIFF *tiff = block.in->tiff;
    const uint64_t end =
        TIFFGetStrileOffset(tiff, block.index) + TIFFGetStrileByteCount(tiff, block.index);
    uint8_t stored[ADLER_BYTES];

    return input_read_at(block.in->file, stored, sizeof stored, end - sizeof stored) &&
           adler32_z(1, bytes, size) ==
               ((uint32_t)stored[0] << 24 | stored[1] << 16 | stored[2] << 8 | stored[3]);
}

static bool decode_row_by_row(tiff_block block, uint8_t *to)
{
    tiff_decompressor *in = tiff_decompressor_open(block);
    bool ok = in != NULL;

    for (int64_t y = 0; ok && y < block.rows; y++)
        ok = tiff_decompress_row(in, to + (size_t)y * block.row_bytes);
    tiff_decompressor_close(in);
    return ok;
}

/*
 * libtiff inflates faster than zlib, but stops once the block is full, so damage that lengthens the
 * stream would pass. The checksum is therefore verified here, before the predictor is undone. If it
 * differs, the block may only be padded, and zlib decides by reading the stream to its end.
 */
bool tiff_decompress_block(tiff_block block, uint8_t *to)
{
    const tiff_page *page = block.page;
    const size_t size = (size_t)block.rows * block.row_bytes;

    if (!tiff_decompressor_suits(block))
        return decode_with_libtiff(block, to);
    TIFFSetField(block.in->tiff, TIFFTAG_PREDICTOR, PREDICTOR_NONE);
    const bool decoded = decode_with_libtiff(block, to);
    TIFFSetField(block.in->tiff, TIFFTAG_PREDICTOR, page->predictor);
    if (!decoded)
        return false;
    tiff_swap_samples(page, to, size);
    if (!ends_with_checksum(block, to, size))
        return decode_row_by_row(block, to);

    uint8_t *scratch = malloc(block.row_bytes);
    if (!scratch)
        return FAIL("no memory to decompress a TIFF");
    for (size_t at = 0; at < size; at += block.row_bytes)
        tiff_restore_row(page, to + at, block.row_bytes, scratch);
    free(scratch);
    return true;
}
