/* Opens a format's row reader, and caches decoded blocks for formats that need it. */
#include "files/rows.h"

#include "files/failure.h"
#include "files/formats.h"
#include "files/output.h"
#include "files/parallel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool open_format(row_reader *in, const read_options *options)
{
    const image_format *format = format_of_file(&in->file);
    const conv_tensor *view = &in->header.view;

    return format && format->open_rows && format->open_rows(in, options) &&
           view_bytes(view) >= in->min_bytes &&
           view_bytes(view) / (size_t)view->size[AXIS_N] >= in->min_bytes / ROWS_MIN_PAGE_FRACTION;
}

/* A chunk is a whole number of blocks high, and gives each thread enough to decode. */
static bool allocate_chunk(row_reader *in, int64_t max_pixels)
{
    const conv_tensor *view = &in->header.view;
    const int64_t height = view->size[AXIS_H], channels = view->size[AXIS_C];
    const int64_t row_bytes = (int64_t)view_bytes(view) / view->size[AXIS_N] / height;
    const int64_t max_bytes = (int64_t)in->min_bytes, min_bytes = max_bytes / 8;
    int64_t bytes = (int64_t)parallel_threads() * 2 * PARALLEL_BYTES;

    bytes = bytes < min_bytes ? min_bytes : bytes;
    bytes = bytes > max_bytes ? max_bytes : bytes;
    const int64_t rows = (bytes / row_bytes / in->block_rows + 1) * in->block_rows;
    int64_t size[4] = {1, channels + in->extra_channels, rows < height ? rows : height,
                       view->size[AXIS_W]};
    /* One block for the whole image would save no memory. */
    if (in->block_rows >= height && view->size[AXIS_N] == 1)
        return false;
    in->chunk.axes = in->header.axes;
    if (!image_allocate(&in->chunk, view->type, size, max_pixels))
        return false;
    size[AXIS_C] = channels;
    const bool ok = image_describe(&in->chunk, view->type, size, max_pixels);
    in->chunk.view.data = in->chunk.storage;
    return ok;
}

row_reader *rows_open_input(input file, const read_options *options, size_t min_bytes)
{
    row_reader *in = malloc(sizeof *in);

    if (!in) {
        input_free(&file);
        return NULL;
    }
    *in = (row_reader){.file = file, .min_bytes = min_bytes, .chunk_page = -1};
    if (open_format(in, options) && (!in->block_rows || allocate_chunk(in, options->max_pixels)))
        return in;
    rows_close(in);
    return NULL;
}

row_reader *rows_open(const char *path, const read_options *options)
{
    struct stat status;
    input file;

    /* Opening a named pipe would consume it. */
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    if (input_open(path, &file))
        return rows_open_input(file, options, ROWS_MIN_BYTES);
    input_free(&file);
    return NULL;
}

static int64_t plane_count(const conv_tensor *view)
{
    return view->stride[AXIS_C] < view->stride[AXIS_W] ? 1 : view->size[AXIS_C];
}

static size_t plane_bytes(const conv_tensor *view)
{
    return view_bytes(view) / (size_t)(view->size[AXIS_N] * plane_count(view));
}

void rows_copy(const conv_tensor *from, const conv_tensor *to)
{
    for (int64_t n = 0; n < to->size[AXIS_N]; n++)
        for (int64_t c = 0; c < plane_count(to); c++)
            memmove(view_row(to, n, c, 0), view_row(from, n, c, 0), plane_bytes(to));
}

static bool copy_from_image(row_reader *in, int64_t page, int64_t top, const conv_tensor *rows)
{
    const conv_tensor one = conv_tensor_slice(*(const conv_tensor *)in->state, AXIS_N, page, 1);
    const conv_tensor from = conv_tensor_slice(one, AXIS_H, top, rows->size[AXIS_H]);

    rows_copy(&from, rows);
    return true;
}

row_reader *rows_open_image(const image *whole)
{
    const conv_tensor *view = &whole->view;
    image header = *whole;
    bool is_packed = image_describe(&header, view->type, view->size, INT64_MAX);

    for (int axis = AXIS_C; axis <= AXIS_W; axis++)
        is_packed &= view->size[axis] == 1 || view->stride[axis] == header.view.stride[axis];
    row_reader *in = is_packed ? malloc(sizeof *in) : NULL;
    conv_tensor *samples = in ? malloc(sizeof *samples) : NULL;
    if (!samples) {
        free(in);
        return NULL;
    }
    *samples = *view;
    header.maxval = whole->maxval;
    header.storage = header.part_list = NULL;
    header.file = (input){0};
    *in = (row_reader){.header = header, .decode = copy_from_image, .state = samples};
    return in;
}

static bool decode(row_reader *in, int64_t page, int64_t top, const conv_tensor *rows)
{
    const bool decoded = in->decode(in, page, top, rows);
    return input_is_unchanged(&in->file) && decoded;
}

static bool decode_chunk(row_reader *in, int64_t page, int64_t top)
{
    const int64_t left = in->header.view.size[AXIS_H] - top,
                  chunk_rows = in->chunk.view.size[AXIS_H];

    if (page == in->chunk_page && top == in->chunk_top)
        return true;
    in->chunk_page = page;
    in->chunk_top = top;
    const conv_tensor rows =
        conv_tensor_slice(in->chunk.view, AXIS_H, 0, left < chunk_rows ? left : chunk_rows);
    return decode(in, page, top, &rows);
}

bool rows_read(row_reader *in, int64_t page, int64_t top, const conv_tensor *to)
{
    const int64_t chunk_rows = in->chunk.view.size[AXIS_H], height = to->size[AXIS_H];

    if (!in->block_rows)
        return decode(in, page, top, to);
    for (int64_t done = 0; done < height;) {
        const int64_t skipped = (top + done) % chunk_rows;
        const int64_t count =
            chunk_rows - skipped < height - done ? chunk_rows - skipped : height - done;
        if (!decode_chunk(in, page, top + done - skipped))
            return false;
        const conv_tensor from = conv_tensor_slice(in->chunk.view, AXIS_H, skipped, count);
        const conv_tensor rows = conv_tensor_slice(*to, AXIS_H, done, count);
        rows_copy(&from, &rows);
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
    input_free(&in->file);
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
