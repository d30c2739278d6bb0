/* Reads input rows with their borders, and writes output rows through the epilogue. */
#include "cpu/rows.h"

#include "base/arith.h"
#include "base/border.h"
#include "kernels/layer/layer.h"

#include <string.h>

enum { CHUNK = 256 }; /* Columns that pass through the stack at a time. */
enum { MAX_MOVE_BYTES = 16, MAX_PIXEL_CHANNELS = 16 };
enum { WIDE_BORDER = 12 };

const char *convi_input_row(const convi_problem *problem, const convi_operands *operands,
                            ptrdiff_t n, ptrdiff_t c, ptrdiff_t y)
{
    y = convi_border_index(problem->border, y, problem->in.h);
    return y < 0 ? NULL : convi_element_at(operands->in, &problem->in, n, c, y, 0);
}

static void copy_border(const convi_row_reader *r, const char *row, ptrdiff_t first,
                        ptrdiff_t stride, ptrdiff_t count, real *line)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(r->type);
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t x = convi_border_index(r->border, first + i * stride, r->width);
        if (r->pixel > CONVI_MAX_INTERLEAVE)
            r->kernels->load(r->type, row + x * r->stride * bytes, 1, r->pixel,
                             line + i * r->pixel);
        else
            for (ptrdiff_t c = 0; c < r->pixel; c++)
                line[i * r->pixel + c] =
                    convi_real_sample(r->type, row + (x * r->stride + c) * bytes);
    }
}

/* Copies a wide border as a few runs of the row: forwards, backwards, or one sample repeated. */
static void copy_border_runs(const convi_row_reader *r, const char *row, ptrdiff_t first,
                             ptrdiff_t count, real *line)
{
    for (ptrdiff_t i = 0; i < count;) {
        const convi_border_run run = convi_border_run_at(r->border, first + i, count - i, r->width);
        r->kernels->load(r->type, row + run.first * r->stride * conv_type_size(r->type),
                         run.direction * r->stride, run.count, line + i);
        i += run.count;
    }
}

static inline void read_border(const convi_row_reader *r, const char *row, ptrdiff_t first,
                               ptrdiff_t stride, ptrdiff_t count, real *line)
{
    if (!row || r->border == CONV_BORDER_CONSTANT)
        for (ptrdiff_t i = 0; i < count * r->pixel; i++)
            line[i] = r->border_value;
    else if (count >= WIDE_BORDER && stride == 1 && r->pixel == 1)
        copy_border_runs(r, row, first, count, line);
    else if (count > 0)
        copy_border(r, row, first, stride, count, line);
}

/* Copies `move` bytes, a constant, for each pixel but the last. The next overwrites the excess. */
static inline void pack_pixels(const char *from, ptrdiff_t stride_bytes, ptrdiff_t count, char *to,
                               ptrdiff_t pixel_bytes, size_t move)
{
#pragma GCC unroll 8
    for (; count > 1; count--, from += stride_bytes, to += pixel_bytes)
        memcpy(to, from, move);
    memcpy(to, from, pixel_bytes);
}

void convi_pack_pixels(const char *from, ptrdiff_t stride_bytes, ptrdiff_t count,
                       ptrdiff_t pixel_bytes, char *to)
{
    /* A move may read past a pixel only if another lies above it. The others go exactly. */
    char repeated[MAX_MOVE_BYTES] = {0};
    const bool has_excess = pixel_bytes < MAX_MOVE_BYTES && (pixel_bytes & (pixel_bytes - 1)) != 0;
    if (has_excess && stride_bytes == 0) {
        from = memcpy(repeated, from, pixel_bytes);
    } else if (has_excess && stride_bytes < pixel_bytes) {
        /* Those are the first of reversed pixels, and all of overlapping ones. */
        const ptrdiff_t rest = stride_bytes <= -pixel_bytes ? convi_max(count - 1, 1) : 1;
        for (; count > rest; count--, from += stride_bytes, to += pixel_bytes)
            memcpy(to, from, pixel_bytes);
    }
    if (pixel_bytes == 1)
        pack_pixels(from, stride_bytes, count, to, 1, 1);
    else if (pixel_bytes == 2)
        pack_pixels(from, stride_bytes, count, to, 2, 2);
    else if (pixel_bytes <= 4)
        pack_pixels(from, stride_bytes, count, to, pixel_bytes, 4);
    else if (pixel_bytes <= 8)
        pack_pixels(from, stride_bytes, count, to, pixel_bytes, 8);
    else if (pixel_bytes <= MAX_MOVE_BYTES)
        pack_pixels(from, stride_bytes, count, to, pixel_bytes, MAX_MOVE_BYTES);
    else
        for (ptrdiff_t x = 0; x < count; x++)
            memcpy(to + x * pixel_bytes, from + x * stride_bytes, pixel_bytes);
}

/* Pixels with gaps between them are packed first, so that whole vectors can be converted. */
static void read_spaced_pixels(const convi_row_reader *r, const char *from, ptrdiff_t stride,
                               ptrdiff_t count, real *line)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(r->type), pixel_bytes = r->pixel * bytes;
    if (pixel_bytes > MAX_MOVE_BYTES) {
        for (ptrdiff_t x = 0; x < count; x++)
            r->kernels->load(r->type, from + x * stride * bytes, 1, r->pixel, line + x * r->pixel);
        return;
    }
    _Alignas(real) char packed[CHUNK * MAX_MOVE_BYTES];
    for (ptrdiff_t x = 0; x < count; x += CHUNK) {
        const ptrdiff_t pixels = convi_min(CHUNK, count - x);
        convi_pack_pixels(from + x * stride * bytes, stride * bytes, pixels, pixel_bytes, packed);
        r->kernels->load(r->type, packed, 1, pixels * r->pixel, line + x * r->pixel);
    }
}

static inline void read_inside(const convi_row_reader *r, const char *row, ptrdiff_t first,
                               ptrdiff_t stride, ptrdiff_t count, real *line)
{
    const char *from = row + first * r->stride * conv_type_size(r->type);
    const ptrdiff_t from_stride = count > 1 ? stride * r->stride : r->pixel;
    if (from_stride == r->pixel)
        r->kernels->load(r->type, from, 1, count * r->pixel, line);
    else if (r->pixel == 1)
        r->kernels->load(r->type, from, from_stride, count, line);
    else
        read_spaced_pixels(r, from, from_stride, count, line);
}

void convi_read_row(const convi_row_reader *reader, const char *row, ptrdiff_t first,
                    ptrdiff_t stride, ptrdiff_t count, real *line)
{
    const ptrdiff_t begin = row ? convi_min(convi_steps_to(-first, stride), count) : count;
    const ptrdiff_t end =
        row ? convi_min(convi_steps_to(reader->width - first, stride), count) : count;
    read_border(reader, row, first, stride, begin, line);
    if (row && end > begin)
        read_inside(reader, row, first + begin * stride, stride, end - begin,
                    line + begin * reader->pixel);
    read_border(reader, row, first + end * stride, stride, count - end, line + end * reader->pixel);
}

static void add_residual(const convi_line_kernels *kernels, const convi_layout *layout,
                         const char *residual, real *sums, ptrdiff_t count)
{
    real chunk[CHUNK];
    for (ptrdiff_t x = 0; x < count; x += CHUNK) {
        const ptrdiff_t columns = convi_min(CHUNK, count - x);
        kernels->load(layout->type, residual + convi_byte_offset(layout, 0, 0, 0, x),
                      layout->w_stride, columns, chunk);
        kernels->add(chunk, columns, sums + x);
    }
}

static void store_pixels(const convi_kernels *kernels, const convi_layout *layout,
                         const convi_row_sums *row, char *out)
{
    real chunk[CHUNK * CONVI_MAX_INTERLEAVE];
    const ptrdiff_t max_columns =
        row->channels > CONVI_MAX_INTERLEAVE ? CONVI_COUNT(chunk) / MAX_PIXEL_CHANNELS : CHUNK;
    for (ptrdiff_t x = 0; x < row->count; x += max_columns) {
        const ptrdiff_t columns = convi_min(max_columns, row->count - x);
        if (row->channels > CONVI_MAX_INTERLEAVE)
            kernels->layer->transpose((const float *)row->sums + x, row->stride, row->channels,
                                      columns, (float *)chunk, row->channels);
        else
            kernels->line->interleave(row->sums + x, row->stride, row->channels, columns, chunk);
        kernels->line->store(chunk, columns * row->channels, layout->type,
                             out + convi_byte_offset(layout, 0, 0, 0, x), 1);
    }
}

void convi_write_row(const convi_kernels *kernels, const convi_problem *problem,
                     const convi_operands *operands, const convi_row_sums *row)
{
    const convi_layout *layout = &problem->out, *residual = &problem->epilogue.residual;
    char *out = convi_element_at(operands->out, layout, row->n, row->c, row->y, row->x);
    const bool whole_pixels =
        convi_is_interleaved(layout) && row->channels == layout->c &&
        layout->c <= (kernels->layer ? MAX_PIXEL_CHANNELS : CONVI_MAX_INTERLEAVE);

    for (ptrdiff_t c = 0; c < row->channels; c++) {
        real *sums = row->sums + c * row->stride;
        if (problem->epilogue.has_residual)
            add_residual(
                kernels->line, residual,
                convi_element_at(operands->residual, residual, row->n, row->c + c, row->y, row->x),
                sums, row->count);
        if (convi_has_activation(problem))
            kernels->line->activate(problem->epilogue.activation, row->count, sums);
        if (!whole_pixels)
            kernels->line->store(sums, row->count, layout->type,
                                 out + convi_byte_offset(layout, 0, c, 0, 0), layout->w_stride);
    }
    if (whole_pixels)
        store_pixels(kernels, layout, row, out);
}
