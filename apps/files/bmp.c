/*
 * Reads BMP. stb_image decodes true colour, but does not notice truncation and misreads several
 * kinds of header. So the header is parsed here, and stb_image is given a rewritten V4 header.
 */
#include "files/bmp.h"
#include "files/codecs.h"
#include "files/failure.h"

#include <stb_image.h>

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Byte offsets of the fields. OS/2's header has sizes of two bytes, and ends after BITS. */
enum { OFFSET_AT = 10, HEADER_AT = 14, WIDTH_AT = 18, HEIGHT_AT = 22, PLANES_AT = 26 };
enum { BITS_AT = 28, COMPRESSION_AT = 30, RASTER_BYTES_AT = 34, MASKS_AT = 54 };
enum { OS2_HEIGHT_AT = 20, OS2_BITS_AT = 24 };

/* The lengths of the headers. */
enum { OS2 = 12, PLAIN = 40, V2 = 52, V3 = 56, OS2_V2 = 64, V4 = 108, V5 = 124 };

enum { UNCOMPRESSED, RLE8, RLE4, BIT_FIELDS, ALPHA_BIT_FIELDS = 6 };

static uint32_t field(const uint8_t *data, int at, int bytes)
{
    uint32_t value = 0;

    while (bytes-- > 0)
        value = value << 8 | data[at + bytes];
    return value;
}

static void set_field(uint8_t *data, int at, int bytes, int64_t value)
{
    for (int i = 0; i < bytes; i++)
        data[at + i] = (uint8_t)((uint64_t)value >> 8 * i);
}

static bool read_sizes(const uint8_t *data, uint32_t length, bmp_file *bmp)
{
    const int64_t height =
        length == OS2 ? (int32_t)field(data, OS2_HEIGHT_AT, 2) : (int32_t)field(data, HEIGHT_AT, 4);

    bmp->width = (int32_t)field(data, WIDTH_AT, length == OS2 ? 2 : 4);
    bmp->height = llabs(height);
    bmp->top_down = height < 0;
    bmp->bits = (int)field(data, length == OS2 ? OS2_BITS_AT : BITS_AT, 2);
    bmp->row_bytes = (bmp->width * bmp->bits + 31) / 32 * 4;
    return (bmp->bits > 0 && (32 % bmp->bits == 0 || bmp->bits == 24)) ||
           FAIL("BMP with %d bits a pixel is not supported", bmp->bits);
}

static bool read_compression(uint32_t method, uint32_t length, bmp_file *bmp)
{
    bmp->is_rle = (method == RLE8 && bmp->bits == 8) || (method == RLE4 && bmp->bits == 4);
    bmp->has_masks = (method == BIT_FIELDS || method == ALPHA_BIT_FIELDS) &&
                     (bmp->bits == 16 || bmp->bits == 32) && length != OS2_V2;
    return method == UNCOMPRESSED || bmp->is_rle || bmp->has_masks ||
           FAIL("BMP of %d bits with compression method %" PRIu32
                " is not supported; save it as PNG",
                bmp->bits, method);
}

/* Finds the bit masks, which end a long header or follow the plain one, and then the palette. */
static bool read_tables(const uint8_t *data, uint32_t length, uint32_t method, bmp_file *bmp)
{
    const int mask_bytes = !bmp->has_masks ? 0 : length >= V3 || method != BIT_FIELDS ? 16 : 12;
    const int64_t masks_end = bmp->has_masks ? MASKS_AT + mask_bytes : 0;
    const int64_t used = masks_end > HEADER_AT + length ? masks_end : HEADER_AT + length;
    const int64_t offset = bmp->raster - data;

    if (offset < used)
        return FAIL("the pixels start at byte %" PRId64 ", inside the BMP header", offset);
    if (bmp->has_masks)
        memcpy(bmp->masks, data + MASKS_AT, (size_t)mask_bytes);
    bmp->palette = data + used;
    bmp->entry_bytes = length == OS2 ? 3 : 4;
    bmp->colours = (offset - used) / bmp->entry_bytes;
    if (bmp->bits <= 8 && bmp->colours > 1 << bmp->bits)
        bmp->colours = 1 << bmp->bits;
    return true;
}

static bool read_header(const uint8_t *data, size_t size, bmp_file *bmp)
{
    const uint32_t length = size >= WIDTH_AT ? field(data, HEADER_AT, 4) : OS2;

    if (length != OS2 && length != PLAIN && length != V2 && length != V3 && length != OS2_V2 &&
        length != V4 && length != V5)
        return FAIL("a BMP header of %" PRIu32 " bytes is not supported; save it as PNG", length);
    if (size < HEADER_AT + length)
        return FAIL("the BMP header is truncated after %zu bytes", size);

    const uint32_t offset = field(data, OFFSET_AT, 4);
    const uint32_t method = length == OS2 ? UNCOMPRESSED : field(data, COMPRESSION_AT, 4);
    if (offset > size)
        return FAIL("truncated: the pixels start at byte %" PRIu32 " of %zu", offset, size);
    *bmp = (bmp_file){.raster = data + offset, .end = data + size};
    if (!read_sizes(data, length, bmp) || !read_compression(method, length, bmp) ||
        !read_tables(data, length, method, bmp))
        return false;

    const double declared = bmp->is_rle ? field(data, RASTER_BYTES_AT, 4)
                                        : (double)bmp->row_bytes * (double)bmp->height;
    return declared <= (double)(size - offset) ||
           FAIL("truncated: the header promises %.0f bytes of pixels, and the file holds %zu",
                declared, size - offset);
}

/* The file as stb_image gets it: a new header, then the pixels. */
typedef struct rewritten_file {
    uint8_t header[HEADER_AT + V4];
    const uint8_t *raster;
    size_t at, size;
} rewritten_file;

static int read_bytes(void *user, char *to, int count)
{
    rewritten_file *file = user;
    const size_t header = sizeof file->header;
    const size_t left = (file->at < header ? header : file->size) - file->at;
    const size_t taken = left < (size_t)count ? left : (size_t)count;

    memcpy(to, file->at < header ? file->header + file->at : file->raster + (file->at - header),
           taken);
    file->at += taken;
    return (int)taken;
}

static void skip_bytes(void *user, int count)
{
    rewritten_file *file = user;
    file->at = (size_t)count < file->size - file->at ? file->at + (size_t)count : file->size;
}

static int is_at_end(void *user)
{
    const rewritten_file *file = user;
    return file->at == file->size;
}

static bool read_true_colour(const bmp_file *bmp, image *out)
{
    static const stbi_io_callbacks stream = {read_bytes, skip_bytes, is_at_end};
    rewritten_file file = {.header = "BM", .raster = bmp->raster};
    int width, height, channels;

    if (bmp->height * bmp->width > INT_MAX / 4)
        return FAIL("a true-colour BMP may have up to %d pixels; save it as TIFF", INT_MAX / 4);
    file.size = sizeof file.header + (size_t)(bmp->row_bytes * bmp->height);
    set_field(file.header, OFFSET_AT, 4, sizeof file.header);
    set_field(file.header, HEADER_AT, 4, V4);
    set_field(file.header, WIDTH_AT, 4, bmp->width);
    set_field(file.header, HEIGHT_AT, 4, bmp->top_down ? -bmp->height : bmp->height);
    set_field(file.header, PLANES_AT, 2, 1);
    set_field(file.header, BITS_AT, 2, bmp->bits);
    set_field(file.header, COMPRESSION_AT, 4, bmp->has_masks ? BIT_FIELDS : UNCOMPRESSED);
    memcpy(file.header + MASKS_AT, bmp->masks, sizeof bmp->masks);

    out->storage = stbi_load_from_callbacks(&stream, &file, &width, &height, &channels, 0);
    if (!out->storage)
        return FAIL("BMP: %s", stbi_failure_reason());
    out->view = conv_tensor_interleaved(out->storage, CONV_U8, 1, channels, height, width);
    out->maxval = UINT8_MAX;
    out->has_alpha = channels == 4;
    return true;
}

bool check_bmp_header(blob head, size_t file_size, const read_options *options)
{
    bmp_file bmp;

    (void)file_size;
    return !read_sizes(head.data, field(head.data, HEADER_AT, 4), &bmp) ||
           image_check_size((int64_t[]){1, 3, bmp.height, bmp.width}, options->max_pixels);
}

bool decode_bmp(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    bmp_file bmp;

    return read_header(data, size, &bmp) &&
           image_check_size((int64_t[]){1, 3, bmp.height, bmp.width}, options->max_pixels) &&
           (bmp.bits <= 8 ? bmp_read_indexed : read_true_colour)(&bmp, out);
}
