/*
 * Reads BMP with a palette. stb_image has no RLE, and does not check indices against the palette.
 */
#include "files/bmp.h"
#include "files/failure.h"
#include "files/samples.h"

#include <inttypes.h>
#include <stdlib.h>

/* The escape codes that follow a count of 0. A larger code is that many literal pixels. */
enum { END_OF_ROW, END_OF_BITMAP, JUMP };

typedef struct rle_reader {
    const bmp_file *bmp;
    const uint8_t *at;
    uint8_t *indices; /* A byte for each pixel, in the file's order of rows. */
    int64_t y, x;
} rle_reader;

static bool take(rle_reader *in, int count, const uint8_t **bytes)
{
    if (in->bmp->end - in->at < count)
        return FAIL("truncated: the BMP's runs break off in row %" PRId64 " of %" PRId64, in->y,
                    in->bmp->height);
    *bytes = in->at;
    in->at += count;
    return true;
}

/* The first `period` pixels of `from` repeat. Some writers encode a row's padding too. */
static bool put_pixels(rle_reader *in, const uint8_t *from, int count, int period)
{
    const bmp_file *bmp = in->bmp;

    if (in->y >= bmp->height || in->x + count > bmp->row_bytes * 8 / bmp->bits)
        return FAIL("a run in row %" PRId64 " of the BMP leaves the image", in->y);
    for (int i = 0; i < count && in->x + i < bmp->width; i++)
        in->indices[in->y * bmp->width + in->x + i] =
            (uint8_t)samples_unpack(from, (size_t)(i % period), bmp->bits);
    in->x += count;
    return true;
}

/* Pixels that the runs skip keep colour 0. */
static bool decode_rle(rle_reader *in)
{
    const int bits = in->bmp->bits;
    const uint8_t *code, *more;

    while (in->y < in->bmp->height) {
        if (!take(in, 2, &code))
            return false;
        const int count = code[0], kind = code[1];
        if (count > 0) {
            if (!put_pixels(in, code + 1, count, 8 / bits))
                return false;
        } else if (kind == END_OF_BITMAP) {
            break;
        } else if (kind == END_OF_ROW) {
            in->y++;
            in->x = 0;
        } else if (kind == JUMP) {
            if (!take(in, 2, &more))
                return false;
            in->x += more[0];
            in->y += more[1];
        } else if (!take(in, (kind * bits + 15) / 16 * 2, &more) ||
                   !put_pixels(in, more, kind, kind)) {
            return false;
        }
    }
    return true;
}

static bool is_grey(const bmp_file *bmp)
{
    for (int64_t i = 0; i < bmp->colours; i++) {
        const uint8_t *entry = bmp->palette + i * bmp->entry_bytes;
        if (entry[0] != entry[1] || entry[1] != entry[2])
            return false;
    }
    return true;
}

static bool look_up(const bmp_file *bmp, const uint8_t *rows, int64_t row_bytes, int bits,
                    image *out)
{
    const int channels = is_grey(bmp) ? 1 : 3;

    if (!image_allocate(out, CONV_U8, (int64_t[]){1, channels, bmp->height, bmp->width}, INT64_MAX))
        return false;
    for (int64_t y = 0; y < bmp->height; y++, rows += row_bytes) {
        uint8_t *to = view_row(&out->view, 0, 0, bmp->top_down ? y : bmp->height - 1 - y);
        for (int64_t x = 0; x < bmp->width; x++) {
            const int64_t index = bits == 8 ? rows[x] : samples_unpack(rows, (size_t)x, bits);
            if (index >= bmp->colours)
                return FAIL("a pixel has colour %" PRId64 " of a palette of %" PRId64, index,
                            bmp->colours);
            for (int c = 0; c < channels; c++)
                *to++ = bmp->palette[index * bmp->entry_bytes + 2 - c];
        }
    }
    return true;
}

bool bmp_read_indexed(const bmp_file *bmp, image *out)
{
    if (!bmp->is_rle)
        return look_up(bmp, bmp->raster, bmp->row_bytes, bmp->bits, out);

    rle_reader in = {bmp, bmp->raster, calloc((size_t)bmp->height, (size_t)bmp->width), 0, 0};
    const bool ok = (in.indices || FAIL("no memory for %" PRId64 " rows of a BMP", bmp->height)) &&
                    decode_rle(&in) && look_up(bmp, in.indices, bmp->width, 8, out);
    free(in.indices);
    return ok;
}
