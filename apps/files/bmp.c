/*
 * BMP, by stb_image. It does not notice truncation or a colour beyond the palette, and misreads a
 * few rare headers, so those are refused first.
 */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/samples.h"

#include <stb_image.h>

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Where the fields lie in the file. */
enum { OFFSET_AT = 10, HEADER_AT = 14, WIDTH_AT = 18, HEIGHT_AT = 22, BITS_AT = 28 };
enum { COMPRESSION_AT = 30, PLAIN_HEADER_BYTES = 40, V4_HEADER_BYTES = 108, V5_HEADER_BYTES = 124 };
enum { UNCOMPRESSED = 0, BIT_FIELDS = 3, MASK_BYTES = 12, ENTRY_BYTES = 4 };

typedef struct bmp_file {
    const uint8_t *palette, *raster;
    int64_t colours, height, width, row_bytes;
    int bits;
} bmp_file;

static uint32_t field(const uint8_t *data, int at)
{
    return data[at] | data[at + 1] << 8 | data[at + 2] << 16 | (uint32_t)data[at + 3] << 24;
}

static bool read_header(const uint8_t *data, size_t size, bmp_file *bmp)
{
    if (size < COMPRESSION_AT + 4)
        return FAIL("the BMP header is truncated after %zu bytes", size);

    const uint32_t offset = field(data, OFFSET_AT), length = field(data, HEADER_AT);
    const uint32_t compression = field(data, COMPRESSION_AT);
    if (length != PLAIN_HEADER_BYTES && length != V4_HEADER_BYTES && length != V5_HEADER_BYTES)
        return FAIL("a BMP header of %" PRIu32 " bytes is not supported; save it as PNG", length);
    if (compression != UNCOMPRESSED && compression != BIT_FIELDS)
        return FAIL("compressed BMP (method %" PRIu32 ") is not supported; save it uncompressed, "
                    "or as PNG",
                    compression);
    if (offset > size)
        return FAIL("truncated: the pixels start at byte %" PRIu32 " of %zu", offset, size);

    const bool has_masks = length == PLAIN_HEADER_BYTES && compression == BIT_FIELDS;
    const int64_t gap = (int64_t)offset - HEADER_AT - length - (has_masks ? MASK_BYTES : 0);
    bmp->bits = (int)(field(data, BITS_AT) & 0xFFFF);
    if (bmp->bits == 0 || (32 % bmp->bits != 0 && bmp->bits != 24) || bmp->bits == 2)
        return FAIL("BMP with %d bits a pixel is not supported", bmp->bits);
    if (gap < 0)
        return FAIL("the pixels start at byte %" PRIu32 ", inside the BMP header", offset);
    bmp->raster = data + offset;
    bmp->palette = bmp->raster - gap;
    bmp->colours = bmp->bits <= 8 ? gap / ENTRY_BYTES : 0;
    bmp->width = (int32_t)field(data, WIDTH_AT);
    bmp->height = llabs((int32_t)field(data, HEIGHT_AT));
    bmp->row_bytes = (bmp->width * bmp->bits + 31) / 32 * 4;

    const double promised = (double)bmp->row_bytes * (double)bmp->height;
    return promised <= (double)(size - offset) ||
           FAIL("truncated: the header promises %.0f bytes of pixels, and the file holds %zu",
                promised, size - offset);
}

static bool check_indices(const bmp_file *bmp)
{
    for (int64_t y = 0; bmp->bits <= 8 && bmp->colours < 1 << bmp->bits && y < bmp->height; y++) {
        for (int64_t x = 0; x < bmp->width; x++) {
            const int64_t index =
                samples_unpack(bmp->raster + y * bmp->row_bytes, (size_t)x, bmp->bits);
            if (index >= bmp->colours)
                return FAIL("a pixel has colour %" PRId64 " of a palette of %" PRId64, index,
                            bmp->colours);
        }
    }
    return true;
}

static bool is_grey(const bmp_file *bmp)
{
    for (int64_t i = 0; i < bmp->colours; i++) {
        const uint8_t *entry = bmp->palette + i * ENTRY_BYTES;
        if (entry[0] != entry[1] || entry[1] != entry[2])
            return false;
    }
    return bmp->colours > 0;
}

/* stb_image loses its place at any bytes between a header and true colour, as Paint.NET writes. */
static uint8_t *close_gap(const uint8_t *data, size_t *size, const bmp_file *bmp)
{
    const size_t header = (size_t)(bmp->palette - data),
                 rest = (size_t)(data + *size - bmp->raster);
    uint8_t *copy = malloc(header + rest);

    if (copy) {
        memcpy(copy, data, header);
        memcpy(copy + OFFSET_AT, (uint8_t[4]){(uint8_t)header}, 4);
        memcpy(copy + header, bmp->raster, rest);
        *size = header + rest;
    }
    return copy;
}

bool decode_bmp(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    bmp_file bmp;
    int width, height, channels;

    if (size > INT_MAX)
        return FAIL("%zu bytes are more than the limit of %d for BMP", size, INT_MAX);
    if (!read_header(data, size, &bmp) ||
        !image_check_size((int64_t[]){1, 3, bmp.height, bmp.width}, options->max_pixels) ||
        !check_indices(&bmp))
        return false;

    const bool grey = is_grey(&bmp), has_gap = bmp.bits > 8 && bmp.palette < bmp.raster;
    uint8_t *copy = has_gap ? close_gap(data, &size, &bmp) : NULL;
    if (has_gap && !copy)
        return FAIL("no memory for %zu bytes", size);
    out->storage = stbi_load_from_memory(copy ? copy : data, (int)size, &width, &height, &channels,
                                         grey ? 1 : 0);
    free(copy);
    if (!out->storage)
        return FAIL("%s", stbi_failure_reason());
    out->view =
        conv_tensor_interleaved(out->storage, CONV_U8, 1, grey ? 1 : channels, height, width);
    out->maxval = UINT8_MAX;
    out->has_alpha = out->view.size[AXIS_C] == 4;
    return true;
}
