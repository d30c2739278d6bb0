/* Reads PNG through libpng, whole or row by row. */
#include "files/codecs.h"
#include "files/exif.h"
#include "files/failure.h"
#include "files/png_metadata.h"
#include "files/rows.h"
#include "files/samples.h"

#include <png.h>
#include <zlib.h>

#include <stdlib.h>
#include <string.h>

/* libpng reads IDAT in pieces of this size, each of which is a system call. */
enum { READ_BYTES = 1 << 16 };

typedef struct png_source {
    const input *file;
    png_structp png;
    png_infop info;
    int passes;
    int64_t next_row;
    bool has_all_metadata;
    size_t used;
    size_t damaged_until; /* The end of the latest chunk with a wrong checksum. */
    png_metadata meta;
} png_source;

static void on_error(png_structp png, png_const_charp message)
{
    failure_set("PNG: %s", message);
    png_longjmp(png, 1);
}

static void warn_of_dropped_chunk(png_source *source, const char *type, bool is_damaged)
{
    image_warn(source->meta.out, "its %s %.4s chunk was dropped",
               is_damaged ? "damaged" : "oversized", type);
}

/* A wrong checksum drops an ancillary chunk. In tRNS it is an error, as that gives the alpha. */
static void on_warning(png_structp png, png_const_charp message)
{
    png_source *source = png_get_io_ptr(png);

    if (!source || !(strstr(message, "CRC error") || strstr(message, "memory limits")))
        return;
    if (strncmp(message, "tRNS", 4) == 0)
        on_error(png, message);
    if (source->has_all_metadata)
        return;
    source->damaged_until = source->used;
    warn_of_dropped_chunk(source, message, strstr(message, "CRC") != NULL);
}

static int on_chunk(png_structp png, png_unknown_chunkp chunk)
{
    png_source *source = png_get_io_ptr(png);
    const bool is_ancillary = chunk->name[0] >= 'a';

    if (is_ancillary && !source->has_all_metadata && chunk->size > 0 &&
        source->damaged_until != source->used)
        png_metadata_take(&source->meta, (const char *)chunk->name, chunk->data, chunk->size);
    return is_ancillary;
}

static void read_bytes(png_structp png, png_bytep to, size_t count)
{
    png_source *source = png_get_io_ptr(png);

    if (count > source->file->size - source->used) {
        failure_set("truncated: the PNG data breaks off after %zu bytes", source->file->size);
        png_longjmp(png, 1);
    }
    if (!input_read_at(source->file, to, count, source->used))
        png_longjmp(png, 1);
    source->used += count;
}

static bool check_declared_size(png_structp png, png_infop info)
{
    const double best_deflate_ratio = 1032;
    const png_source *source = png_get_io_ptr(png);
    const double declared = (double)png_get_image_height(png, info) *
                            png_get_image_width(png, info) * png_get_channels(png, info) *
                            png_get_bit_depth(png, info) / 8;

    if (png_get_image_width(png, info) > PNG_MAX_SIDE)
        return FAIL("a PNG may be up to %d pixels wide, not %lu", PNG_MAX_SIDE,
                    (unsigned long)png_get_image_width(png, info));
    return declared <= best_deflate_ratio * (double)source->file->size ||
           FAIL("truncated: the header promises %.0f bytes of pixels, which a PNG of %zu bytes "
                "cannot hold",
                declared, source->file->size);
}

/* Describes the image, without samples. */
static bool read_header(png_source *source, int64_t max_pixels)
{
    png_structp png = source->png;
    png_infop info = source->info;
    image *out = source->meta.out;

    /* libpng then decodes only the chunks that make the samples, and hands over the others. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_read_user_chunk_fn(png, NULL, on_chunk);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_WARN_DISCARD);
    png_set_compression_buffer_size(png, READ_BYTES);
    png_read_info(png, info);

    /* libpng is about to allocate rows, so the size is checked first. */
    int64_t size[4] = {1, png_get_channels(png, info), png_get_image_height(png, info),
                       png_get_image_width(png, info)};
    if (!image_check_size(size, max_pixels) || !check_declared_size(png, info))
        return false;

    png_set_expand(png);
    source->passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    size[AXIS_C] = png_get_channels(png, info);
    out->has_alpha = size[AXIS_C] % 2 == 0;
    return image_describe(out, png_get_bit_depth(png, info) == 16 ? CONV_U16 : CONV_U8, size,
                          max_pixels);
}

/* Swaps 16-bit samples to the machine's order. This is much faster than png_set_swap(). */
static void to_machine_order(const conv_tensor *rows)
{
    if (rows->type == CONV_U16 && machine_is_little_endian())
        swap_bytes(view_row(rows, 0, 0, 0), view_bytes(rows), sizeof(uint16_t));
}

static bool read_image(png_source *source, int64_t max_pixels)
{
    image *out = source->meta.out;

    if (!read_header(source, max_pixels))
        return false;
    const conv_tensor view = out->view;
    if (!image_allocate(out, view.type, view.size, max_pixels))
        return false;
    for (int pass = 0; pass < source->passes; pass++)
        for (int64_t y = 0; y < view.size[AXIS_H]; y++)
            png_read_row(source->png, view_row(&out->view, 0, 0, y), NULL);
    png_read_end(source->png, source->info);
    to_machine_order(&out->view);
    return exif_apply(out);
}

static bool try_reading(bool (*read)(png_source *, int64_t), png_source *source, int64_t max_pixels)
{
    source->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
    source->info = png_create_info_struct(source->png);
    if (!source->info)
        return FAIL("libpng did not start");
    png_set_read_fn(source->png, source, read_bytes);
    if (setjmp(png_jmpbuf(source->png)))
        return false;
    return read(source, max_pixels);
}

static void release_source(void *state)
{
    png_source *source = state;

    png_destroy_read_struct(&source->png, &source->info, NULL);
}

bool decode_png_file(const input *file, const read_options *options, image *out)
{
    png_source source = {.file = file, .meta.out = out};
    const bool ok = try_reading(read_image, &source, options->max_pixels);

    png_metadata_finish(&source.meta);
    release_source(&source);
    return ok;
}

bool decode_png(const uint8_t *data, size_t size, const read_options *options, image *out)
{
    const input file = input_from_memory(data, size);
    return decode_png_file(&file, options, out);
}

/* Takes an ancillary chunk, or drops it with a warning. `offset` is that of its type. */
static bool take_late_chunk(png_source *source, const char *type, size_t offset, size_t length)
{
    if (length >= PNG_USER_CHUNK_MALLOC_MAX) {
        warn_of_dropped_chunk(source, type, false);
        return true;
    }
    uint8_t *chunk = malloc(length + 8);
    const bool ok = chunk && input_read_at(source->file, chunk, length + 8, offset);
    if (ok && crc32(0, chunk, (uInt)length + 4) != png_get_uint_32(chunk + 4 + length))
        warn_of_dropped_chunk(source, type, true);
    else if (ok && length > 0)
        png_metadata_take(&source->meta, type, chunk + 4, length);
    free(chunk);
    return ok;
}

/*
 * Scans for metadata that follows the samples, because the output needs it before its first row.
 * libpng has read the header of the first IDAT. It will report a broken chunk when it gets there.
 */
static bool read_late_metadata(png_source *source)
{
    enum { HEADER_BYTES = 8, CRC_BYTES = 4 };
    const input *file = source->file;
    uint8_t header[HEADER_BYTES + 1] = "";
    const char *type = (const char *)header + 4;

    for (size_t at = source->used - HEADER_BYTES; file->size - at >= HEADER_BYTES + CRC_BYTES;) {
        if (!input_read_at(file, header, HEADER_BYTES, at))
            return false;
        const size_t length = png_get_uint_32(header);
        if (strcmp(type, "IEND") == 0 || length > file->size - at - HEADER_BYTES - CRC_BYTES)
            break;
        if (header[4] >= 'a' && strcmp(type, "tRNS") != 0 &&
            !take_late_chunk(source, type, at + 4, length))
            return false;
        at += HEADER_BYTES + length + CRC_BYTES;
    }
    return true;
}

/* Rows above `top` are decoded into the first row of the view, and so skipped. */
static void read_rows(row_reader *in, int64_t top, const conv_tensor *rows)
{
    png_source *source = in->state;

    for (; source->next_row < top + rows->size[AXIS_H]; source->next_row++) {
        const int64_t y = source->next_row - top;
        png_read_row(source->png, view_row(rows, 0, 0, y > 0 ? y : 0), NULL);
    }
    if (source->next_row == in->header.view.size[AXIS_H])
        png_read_end(source->png, source->info);
}

static bool restart(row_reader *in)
{
    png_source *source = in->state;
    const conv_tensor *before = &in->header.view;
    image header = {0};

    release_source(source);
    *source = (png_source){.file = &in->file, .has_all_metadata = true, .meta.out = &header};
    const bool ok = try_reading(read_header, source, INT64_MAX);
    source->meta.out = NULL;
    return ok && ((header.view.stride[AXIS_H] == before->stride[AXIS_H] && source->passes == 1) ||
                  FAIL("the PNG's header changed while it was being read"));
}

static bool decode_rows(row_reader *in, int64_t page, int64_t top, const conv_tensor *rows)
{
    png_source *source = in->state;

    (void)page;
    if (top < source->next_row && !restart(in))
        return false;
    if (setjmp(png_jmpbuf(source->png)))
        return false;
    read_rows(in, top, rows);
    to_machine_order(rows);
    return true;
}

bool rows_open_png(row_reader *in, const read_options *options)
{
    png_source *source = in->state = malloc(sizeof *source);

    if (!source || options->page_number > 1)
        return false;
    *source = (png_source){.file = &in->file, .meta.out = &in->header};
    in->release = release_source;
    in->decode = decode_rows;
    const bool ok = try_reading(read_header, source, INT64_MAX) && source->passes == 1 &&
                    view_bytes(&in->header.view) >= in->min_bytes && read_late_metadata(source) &&
                    exif_apply(&in->header);
    png_metadata_finish(&source->meta);
    source->has_all_metadata = true;
    return ok;
}
