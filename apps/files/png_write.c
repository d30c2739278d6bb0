/*
 * Writes PNG through zlib. Compression takes far longer than any filter, and libpng does it on one
 * thread. So segments of rows are deflated in parallel and joined into one stream, as pigz does.
 * The bytes do not depend on the number of threads.
 */
#include "files/codecs.h"
#include "files/failure.h"
#include "files/output.h"
#include "files/parallel.h"
#include "files/png_metadata.h"

#include <zlib.h>

#include <stdlib.h>
#include <string.h>

enum { FILTER_SUB = 1, ZLIB_HEADER_BYTES = 2, ADLER_BYTES = 4, FLUSH_BYTES = 16 };

typedef struct segment {
    int64_t top, rows;
    bool is_first, is_last; /* Of the whole image. */
    uint8_t *bytes;         /* Deflated, with room for the checksum. */
    size_t size;
    uLong adler;
} segment;

typedef struct segment_group {
    const conv_tensor *view;
    int count;
    segment segments[PARALLEL_MAX_THREADS];
} segment_group;

/* The size of a row with its leading filter-type byte. */
static size_t filtered_row_bytes(const conv_tensor *view)
{
    return 1 + (size_t)view->stride[AXIS_H];
}

/* PNG's Sub filter: each byte minus the same byte of the pixel to its left. */
static void filter_row(const conv_tensor *view, int64_t y, uint8_t *restrict to)
{
    const int64_t channels = view->size[AXIS_C], count = channels * view->size[AXIS_W];
    const uint8_t *narrow = view_row(view, 0, 0, y);
    const uint16_t *wide = view_row(view, 0, 0, y);

    *to++ = FILTER_SUB;
    if (view->type == CONV_U8) {
        memcpy(to, narrow, (size_t)channels);
        for (int64_t i = channels; i < count; i++)
            to[i] = (uint8_t)(narrow[i] - narrow[i - channels]);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const unsigned left = i < channels ? 0 : wide[i - channels];
        to[2 * i] = (uint8_t)((wide[i] >> 8) - (left >> 8));
        to[2 * i + 1] = (uint8_t)(wide[i] - left);
    }
}

/*
 * The first segment has the zlib header, and the last ends the stream. Others end in a sync flush.
 */
static bool deflate_rows(z_stream *stream, const conv_tensor *view, uint8_t *row, segment *out)
{
    const int64_t end = out->top + out->rows;
    const int ending = out->is_last ? Z_FINISH : Z_SYNC_FLUSH;
    const uInt row_bytes = (uInt)filtered_row_bytes(view);
    const size_t header = out->is_first ? ZLIB_HEADER_BYTES : 0;
    const size_t capacity = deflateBound(stream, (uLong)out->rows * row_bytes) + FLUSH_BYTES;

    out->bytes = malloc(header + capacity + ADLER_BYTES);
    if (!out->bytes)
        return FAIL("no memory for %zu bytes of a PNG", capacity);
    memcpy(out->bytes, "\x78\1", header);
    stream->next_out = out->bytes + header;
    stream->avail_out = (uInt)capacity;
    out->adler = adler32(0, NULL, 0);
    for (int64_t y = out->top; y < end; y++) {
        filter_row(view, y, row);
        out->adler = adler32(out->adler, row, row_bytes);
        stream->next_in = row;
        stream->avail_in = row_bytes;
        if (deflate(stream, y + 1 < end ? Z_NO_FLUSH : ending) < 0 || stream->avail_out == 0)
            return FAIL("zlib could not compress the PNG");
    }
    out->size = header + stream->total_out;
    return true;
}

static bool deflate_segments(void *argument, int64_t first, int64_t end)
{
    enum { RAW_WINDOW_BITS = -15, MEMORY_LEVEL = 8 };
    segment_group *group = argument;
    uint8_t *row = malloc(filtered_row_bytes(group->view));
    z_stream stream = {0};
    bool ok = (row && deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, RAW_WINDOW_BITS, MEMORY_LEVEL,
                                   Z_RLE) == Z_OK) ||
              FAIL("no memory to compress a PNG");

    for (int64_t i = first; ok && i < end; i++) {
        ok = deflate_rows(&stream, group->view, row, &group->segments[i]);
        deflateReset(&stream);
    }
    deflateEnd(&stream);
    free(row);
    return ok;
}

static bool write_segment(FILE *file, const conv_tensor *view, segment *each, uLong *adler)
{
    const size_t filtered = (size_t)each->rows * filtered_row_bytes(view);

    *adler = adler32_combine(*adler, each->adler, (z_off_t)filtered);
    if (each->is_last) {
        png_put_integer(each->bytes + each->size, *adler);
        each->size += ADLER_BYTES;
    }
    return png_chunk_write(file, "IDAT", each->bytes, each->size);
}

bool append_png_rows(FILE *file, const conv_tensor *rows, int64_t top, int64_t height,
                     unsigned long *adler)
{
    const int64_t count = rows->size[AXIS_H];
    const int64_t segment_rows = PARALLEL_BYTES / rows->stride[AXIS_H] + 1;
    const bool ends_image = top + count == height;
    bool ok = true;

    for (int64_t y = 0; ok && y < count;) {
        segment_group group = {.view = rows};
        for (; group.count < parallel_threads() && y < count; y += segment_rows)
            group.segments[group.count++] =
                (segment){.top = y,
                          .rows = count - y < segment_rows ? count - y : segment_rows,
                          .is_first = top + y == 0,
                          .is_last = ends_image && y + segment_rows >= count};
        ok = parallel_for(group.count, group.count * PARALLEL_BYTES, deflate_segments, &group);
        for (int i = 0; i < group.count; i++) {
            ok = ok && write_segment(file, rows, &group.segments[i], adler);
            free(group.segments[i].bytes);
        }
    }
    return ok && (!ends_image || png_chunk_write(file, "IEND", (const uint8_t *)"", 0));
}

bool encode_png(const image *img, FILE *file)
{
    static const uint8_t colour_type_of_channels[] = {[1] = 0, [2] = 4, [3] = 2, [4] = 6};
    const conv_tensor *view = &img->view;
    uint8_t header[13] = {
        [8] = view->type == CONV_U16 ? 16 : 8, [9] = colour_type_of_channels[view->size[AXIS_C]]};

    png_put_integer(header, (uLong)view->size[AXIS_W]);
    png_put_integer(header + 4, (uLong)view->size[AXIS_H]);
    return output_bytes(file, "\x89PNG\r\n\x1A\n", 8) &&
           png_chunk_write(file, "IHDR", header, sizeof header) && png_metadata_write(img, file) &&
           (!view->data || append_png_rows(file, view, 0, view->size[AXIS_H], &(uLong){1}));
}
