/*
 * BMP. stb_image decodes true colour. Palettes are applied here, because it refuses run lengths,
 * misreads OS/2 palettes and does not check indices. It does not notice truncation either.
 */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/samples.h"

#include <stb_image.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_HEADER_BYTES = 14, OS2_HEADER_BYTES = 12, WINDOWS_HEADER_BYTES = 40 };
enum { V4_HEADER_BYTES = 108, OFFSET_AT = 10, MASKS_AT = FILE_HEADER_BYTES + WINDOWS_HEADER_BYTES };
enum { UNCOMPRESSED = 0, RUNS_OF_8_BITS = 1, RUNS_OF_4_BITS = 2, BIT_FIELDS = 3 };

typedef struct bmp_file {
    const uint8_t *palette, *raster;
    size_t entry_bytes, colours, raster_bytes;
    int64_t height, width;
    bool top_down;
    int bits;
    uint32_t compression;
} bmp_file;

static uint32_t little_endian(const uint8_t *at, int bytes)
{
    uint32_t value = 0;

    while (bytes-- > 0)
        value = value << 8 | at[bytes];
    return value;
}

static bool read_header(const uint8_t *data, size_t size, bmp_file *bmp)
{
    if (size < FILE_HEADER_BYTES + OS2_HEADER_BYTES)
        return FAIL("the BMP header is truncated after %zu bytes", size);

    const uint8_t *header = data + FILE_HEADER_BYTES;
    const uint32_t offset = little_endian(data + OFFSET_AT, 4), length = little_endian(header, 4);
    const bool os2 = length == OS2_HEADER_BYTES;
    if (offset > size)
        return FAIL("truncated: the pixels start at byte %" PRIu32 " of %zu", offset, size);
    if ((!os2 && length < WINDOWS_HEADER_BYTES) || offset < FILE_HEADER_BYTES + (uint64_t)length)
        return FAIL("the BMP header's length of %" PRIu32 " bytes is wrong", length);

    const int field = os2 ? 2 : 4;
    const int64_t height = (int32_t)little_endian(header + 4 + field, field);
    bmp->width = (int32_t)little_endian(header + 4, field);
    bmp->height = llabs(height);
    bmp->top_down = height < 0;
    bmp->bits = (int)little_endian(header + 6 + 2 * field, 2);
    bmp->compression = os2 ? UNCOMPRESSED : little_endian(header + 16, 4);
    bmp->palette = header + length;
    bmp->entry_bytes = os2 ? 3 : 4;
    bmp->raster = data + offset;
    bmp->raster_bytes = size - offset;
    bmp->colours = (size_t)(bmp->raster - bmp->palette) / bmp->entry_bytes;
    if (bmp->bits <= 8) {
        const size_t stated = os2 ? 0 : little_endian(header + 32, 4);
        const size_t most = stated > 0 && stated <= 256 ? stated : (size_t)1 << bmp->bits;
        bmp->colours = bmp->colours < most ? bmp->colours : most;
    }
    return true;
}

static int64_t row_bytes(const bmp_file *bmp)
{
    return (bmp->width * bmp->bits + 31) / 32 * 4;
}

static bool check_raster(const bmp_file *bmp)
{
    const double promised = (double)row_bytes(bmp) * (double)bmp->height;

    return promised <= (double)bmp->raster_bytes ||
           FAIL("truncated: the header promises %.0f bytes of pixels, and the file holds %zu",
                promised, bmp->raster_bytes);
}

static bool put_pixel(const bmp_file *bmp, int64_t y, int64_t x, unsigned index, image *out)
{
    if (index >= bmp->colours)
        return FAIL("a pixel has colour %u of a palette of %zu", index, bmp->colours);
    if (y >= bmp->height)
        return FAIL("the runs go on past the last of %" PRId64 " rows", bmp->height);
    if (x >= bmp->width) /* Some writers encode a row's padding. */
        return true;

    const int64_t channels = out->view.size[AXIS_C];
    const uint8_t *blue_green_red = bmp->palette + index * bmp->entry_bytes;
    uint8_t *row = view_row(&out->view, 0, 0, bmp->top_down ? y : bmp->height - 1 - y);
    for (int c = 0; c < channels; c++)
        row[x * channels + c] = blue_green_red[2 - c];
    return true;
}

static bool read_indices(const bmp_file *bmp, image *out)
{
    for (int64_t y = 0; y < bmp->height; y++) {
        const uint8_t *row = bmp->raster + y * row_bytes(bmp);
        for (int64_t x = 0; x < bmp->width; x++)
            if (!put_pixel(bmp, y, x, samples_unpack(row, (size_t)x, bmp->bits), out))
                return false;
    }
    return true;
}

/* Pairs of a count and a value. A count of 0 makes the value a command, or a literal's length. */
static bool read_runs(const bmp_file *bmp, image *out)
{
    enum { END_OF_ROW, END_OF_PICTURE, MOVE };
    const uint8_t *at = bmp->raster, *end = at + bmp->raster_bytes;
    const int per_byte = 8 / bmp->bits;

    for (int64_t y = 0, x = 0; end - at >= 2;) {
        const uint8_t *pair = at;
        const bool repeat = pair[0] > 0;
        const int count = repeat ? pair[0] : pair[1];
        const int extra = repeat || count < MOVE ? 0
                          : count == MOVE        ? 2
                                                 : (count * bmp->bits + 15) / 16 * 2;
        if (end - at < 2 + extra)
            break;
        at += 2 + extra;
        if (repeat || count > MOVE) {
            for (int i = 0; i < count; i++) {
                const unsigned index = repeat ? samples_unpack(pair + 1, i % per_byte, bmp->bits)
                                              : samples_unpack(pair + 2, i, bmp->bits);
                if (!put_pixel(bmp, y, x++, index, out))
                    return false;
            }
        } else if (count == END_OF_PICTURE) {
            return true;
        } else {
            x = count == MOVE ? x + pair[2] : 0;
            y += count == MOVE ? pair[3] : 1;
        }
    }
    return FAIL("truncated: the runs break off after %zu bytes", bmp->raster_bytes);
}

static bool palette_is_grey(const bmp_file *bmp)
{
    for (size_t i = 0; i < bmp->colours; i++) {
        const uint8_t *entry = bmp->palette + i * bmp->entry_bytes;
        if (entry[0] != entry[1] || entry[1] != entry[2])
            return false;
    }
    return true;
}

static bool refuse_compression(const bmp_file *bmp)
{
    return FAIL("BMP compression %" PRIu32 " with %d bits a pixel is not supported",
                bmp->compression, bmp->bits);
}

static bool read_paletted(const bmp_file *bmp, const read_options *options, image *out)
{
    const int64_t size[4] = {1, palette_is_grey(bmp) ? 1 : 3, bmp->height, bmp->width};

    if (bmp->compression == UNCOMPRESSED && bmp->bits > 0 && 8 % bmp->bits == 0)
        return check_raster(bmp) && image_allocate(out, CONV_U8, size, options->max_pixels) &&
               read_indices(bmp, out);
    if (!(bmp->compression == RUNS_OF_8_BITS && bmp->bits == 8) &&
        !(bmp->compression == RUNS_OF_4_BITS && bmp->bits == 4))
        return refuse_compression(bmp);
    if (!image_allocate(out, CONV_U8, size, options->max_pixels))
        return false;
    memset(out->storage, 0, view_bytes(&out->view)); /* Runs may skip pixels. */
    return read_runs(bmp, out);
}

/* stb_image refuses some headers, and any gap after one, so it reads a plain version 4 header. */
typedef struct stb_source {
    uint8_t header[FILE_HEADER_BYTES + V4_HEADER_BYTES];
    const bmp_file *bmp;
    size_t position;
} stb_source;

static int source_ended(void *user)
{
    const stb_source *source = user;
    return source->position >= sizeof source->header + source->bmp->raster_bytes;
}

static int source_read(void *user, char *to, int count)
{
    stb_source *source = user;
    int done = 0;

    for (; done < count && !source_ended(source); done++) {
        const size_t at = source->position++, start = sizeof source->header;
        to[done] = (char)(at < start ? source->header[at] : source->bmp->raster[at - start]);
    }
    return done;
}

static void source_skip(void *user, int count)
{
    ((stb_source *)user)->position += count;
}

static void restate_header(const uint8_t *data, stb_source *source)
{
    const bmp_file *bmp = source->bmp;
    const uint32_t fields[] = {
        sizeof source->header,         V4_HEADER_BYTES,
        (uint32_t)bmp->width,          (uint32_t)(bmp->top_down ? -bmp->height : bmp->height),
        1 | (uint32_t)bmp->bits << 16, bmp->compression,
    };

    memcpy(source->header, data, OFFSET_AT);
    for (size_t i = 0; i < sizeof fields; i++)
        source->header[OFFSET_AT + i] = (uint8_t)(fields[i / 4] >> i % 4 * 8);
    if (bmp->compression == BIT_FIELDS && bmp->raster - data >= MASKS_AT + 12)
        memcpy(source->header + MASKS_AT, data + MASKS_AT,
               bmp->palette - data >= MASKS_AT + 16 ? 16 : 12); /* With alpha's, or without. */
}

static bool read_true_colour(const uint8_t *data, const bmp_file *bmp, image *out)
{
    static const stbi_io_callbacks callbacks = {source_read, source_skip, source_ended};
    stb_source source = {.bmp = bmp};
    int width, height, channels;

    if ((bmp->bits != 16 && bmp->bits != 24 && bmp->bits != 32) ||
        (bmp->compression != UNCOMPRESSED && bmp->compression != BIT_FIELDS))
        return refuse_compression(bmp);
    restate_header(data, &source);
    out->storage = stbi_load_from_callbacks(&callbacks, &source, &width, &height, &channels, 0);
    if (!out->storage)
        return FAIL("%s", stbi_failure_reason());
    out->view = conv_tensor_interleaved(out->storage, CONV_U8, 1, channels, height, width);
    out->maxval = UINT8_MAX;
    out->has_alpha = channels == 4;
    return true;
}

bool decode_bmp(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    bmp_file bmp;

    if (!read_header(data, size, &bmp))
        return false;
    if (bmp.bits <= 8)
        return read_paletted(&bmp, options, out);
    return check_raster(&bmp) &&
           image_check_size((int64_t[]){1, 3, bmp.height, bmp.width}, options->max_pixels) &&
           read_true_colour(data, &bmp, out);
}
