#include "files/rows.h"

#include "files/failure.h"
#include "files/formats.h"
#include "files/output.h"
#include "files/parallel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A chunk gives each thread its share to decode, within these bounds. */
enum { MIN_CHUNK_BYTES = 4 << 20, MAX_CHUNK_BYTES = 32 << 20 };

static bool open_format(row_reader *in, const read_options *options)
{
    const image_format *format = format_of_file(in->descriptor);

    return format && format->open_rows && format->open_rows(in, options);
}

static bool allocate_chunk(row_reader *in, int64_t max_pixels)
{
    const conv_tensor *view = &in->header.view;
    const int64_t height = view->size[AXIS_H];
    const int64_t page_bytes = (int64_t)view_bytes(view) / view->size[AXIS_N];
    int64_t bytes = (int64_t)parallel_threads() * 2 * PARALLEL_BYTES;

    if (view_bytes(view) < ROWS_MIN_BYTES || page_bytes < ROWS_MIN_PAGE_BYTES)
        return false;
    bytes = bytes < MIN_CHUNK_BYTES ? MIN_CHUNK_BYTES : bytes;
    bytes = bytes > MAX_CHUNK_BYTES ? MAX_CHUNK_BYTES : bytes;
    const int64_t rows = (bytes / (page_bytes / height) / in->block_rows + 1) * in->block_rows;
    const int64_t size[4] = {1, view->size[AXIS_C], rows < height ? rows : height,
                             view->size[AXIS_W]};
    /* One block for the whole image would save no memory. */
    if (in->block_rows >= height && view->size[AXIS_N] == 1)
        return false;
    in->chunk.axes = in->header.axes;
    in->chunk.meta = in->header.meta;
    return image_allocate(&in->chunk, view->type, size, max_pixels);
}

row_reader *rows_open(const char *path, const read_options *options)
{
    struct stat status;

    /* Opening a named pipe would use it up. */
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    row_reader *in = malloc(sizeof *in);
    if (!in)
        return NULL;
    *in = (row_reader){.descriptor = open(path, O_RDONLY), .chunk_page = -1, .block_rows = 1};
    if (in->descriptor >= 0 && fstat(in->descriptor, &in->status) == 0 &&
        open_format(in, options) && allocate_chunk(in, options->max_pixels))
        return in;
    rows_close(in);
    return NULL;
}

static int64_t plane_count(const conv_tensor *view)
{
    return view->stride[AXIS_C] < view->stride[AXIS_W] ? 1 : view->size[AXIS_C];
}

static size_t plane_bytes(const conv_tensor *view)
{
    return view_bytes(view) / (size_t)plane_count(view);
}

void rows_copy(const conv_tensor *from, const conv_tensor *to)
{
    for (int64_t c = 0; c < plane_count(to); c++)
        memmove(view_row(to, 0, c, 0), view_row(from, 0, c, 0), plane_bytes(to));
}

static bool decode_chunk(row_reader *in, int64_t page, int64_t top)
{
    const int64_t left = in->header.view.size[AXIS_H] - top, room = in->chunk.view.size[AXIS_H];

    if (page == in->chunk_page && top == in->chunk_top)
        return true;
    in->chunk_page = page;
    in->chunk_top = top;
    const bool decoded = in->decode(in, left < room ? left : room);
    return input_is_unchanged(in->descriptor, &in->status) && decoded;
}

bool rows_read(row_reader *in, int64_t page, int64_t top, const conv_tensor *to)
{
    const int64_t room = in->chunk.view.size[AXIS_H], height = to->size[AXIS_H];

    for (int64_t done = 0; done < height;) {
        const int64_t skipped = (top + done) % room;
        const int64_t count = room - skipped < height - done ? room - skipped : height - done;
        if (!decode_chunk(in, page, top + done - skipped))
            return false;
        const conv_tensor from = conv_tensor_slice(in->chunk.view, AXIS_H, skipped, count);
        const conv_tensor part = conv_tensor_slice(*to, AXIS_H, done, count);
        rows_copy(&from, &part);
        done += count;
    }
    return true;
}

void rows_close(row_reader *in)
{
    if (!in)
        return;
    if (in->release)
        in->release(in->state);
    free(in->state);
    if (in->descriptor >= 0)
        close(in->descriptor);
    image_free(&in->chunk);
    image_free(&in->header);
    free(in);
}

bool rows_write(FILE *file, int64_t start, const conv_tensor *whole, int64_t page, int64_t top,
                const conv_tensor *from)
{
    start += page * whole->stride[AXIS_N] + top * whole->stride[AXIS_H];
    for (int64_t c = 0; c < plane_count(from); c++) {
        if (fseeko(file, start + c * whole->stride[AXIS_C], SEEK_SET) != 0)
            return FAIL("%s", strerror(errno));
        if (!output_bytes(file, view_row(from, 0, c, 0), plane_bytes(from)))
            return false;
    }
    return true;
}
