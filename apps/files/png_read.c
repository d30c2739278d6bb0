/* PNG, through libpng. */
#include "files/codecs.h"
#include "files/exif.h"
#include "files/failure.h"
#include "files/png_metadata.h"
#include "files/samples.h"

#include <png.h>

#include <string.h>

typedef struct png_source {
    const uint8_t *data;
    size_t size, used;
    size_t damaged_until; /* The end of the latest chunk with a wrong checksum. */
    png_metadata meta;
} png_source;

static void on_error(png_structp png, png_const_charp message)
{
    failure_set("PNG: %s", message);
    png_longjmp(png, 1);
}

/* A wrong checksum loses an ancillary chunk alone, except for tRNS, which gives the alpha samples.
 */
static void on_warning(png_structp png, png_const_charp message)
{
    png_source *source = png_get_io_ptr(png);

    if (!source || !(strstr(message, "CRC error") || strstr(message, "memory limits")))
        return;
    if (strncmp(message, "tRNS", 4) == 0)
        on_error(png, message);
    source->damaged_until = source->used;
    image_warn(source->meta.out, "its %s %.4s chunk was dropped",
               strstr(message, "CRC") ? "damaged" : "oversized", message);
}

static int on_chunk(png_structp png, png_unknown_chunkp chunk)
{
    png_source *source = png_get_io_ptr(png);
    const bool is_ancillary = chunk->name[0] >= 'a';

    if (is_ancillary && chunk->size > 0 && source->damaged_until != source->used)
        png_metadata_take(&source->meta, (const char *)chunk->name, chunk->data, chunk->size);
    return is_ancillary;
}

static void read_bytes(png_structp png, png_bytep to, size_t count)
{
    png_source *source = png_get_io_ptr(png);

    if (count > source->size - source->used) {
        failure_set("truncated: the PNG data breaks off after %zu bytes", source->size);
        png_longjmp(png, 1);
    }
    memcpy(to, source->data + source->used, count);
    source->used += count;
}

static bool check_promise(png_structp png, png_infop info)
{
    const double best_deflate_ratio = 1032;
    const png_source *source = png_get_io_ptr(png);
    const double promised = (double)png_get_image_height(png, info) *
                            png_get_image_width(png, info) * png_get_channels(png, info) *
                            png_get_bit_depth(png, info) / 8;

    if (png_get_image_width(png, info) > PNG_MAX_SIDE)
        return FAIL("a PNG may be up to %d pixels wide, not %lu", PNG_MAX_SIDE,
                    (unsigned long)png_get_image_width(png, info));
    return promised <= best_deflate_ratio * (double)source->size ||
           FAIL("truncated: the header promises %.0f bytes of pixels, which a PNG of %zu bytes "
                "cannot hold",
                promised, source->size);
}

static bool read_picture(png_structp png, png_infop info, const read_options *options, image *out)
{
    /* libpng then decodes only the chunks that make the samples, and hands over the others. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_read_user_chunk_fn(png, NULL, on_chunk);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_WARN_DISCARD);
    png_read_info(png, info);

    /* libpng is about to allocate rows, so the size is checked first. */
    int64_t size[4] = {1, png_get_channels(png, info), png_get_image_height(png, info),
                       png_get_image_width(png, info)};
    if (!image_check_size(size, options->max_pixels) || !check_promise(png, info))
        return false;

    png_set_expand(png);
    if (machine_is_little_endian())
        png_set_swap(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    size[AXIS_C] = png_get_channels(png, info);
    out->has_alpha = size[AXIS_C] % 2 == 0;
    if (!image_allocate(out, png_get_bit_depth(png, info) == 16 ? CONV_U16 : CONV_U8, size,
                        options->max_pixels))
        return false;

    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < size[AXIS_H]; y++)
            png_read_row(png, view_row(&out->view, 0, 0, y), NULL);
    png_read_end(png, info);
    return exif_apply(out);
}

static bool try_reading(png_structp png, png_infop info, const read_options *options, image *out)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    return read_picture(png, info, options, out);
}

bool decode_png(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    png_source source = {.data = data, .size = size, .meta.out = out};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
    png_infop info = png_create_info_struct(png);

    png_set_read_fn(png, &source, read_bytes);
    const bool ok = info ? try_reading(png, info, options, out) : FAIL("libpng did not start");
    png_metadata_finish(&source.meta);
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
}
