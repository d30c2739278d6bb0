/* Staging: converts a block of any type, layout and border to channels-last f32, and back. */
#include "base/border.h"
#include "cpu/layer/layer.h"
#include "cpu/rows.h"

/* The size of the buffer on the stack through which samples are transposed. */
enum { CHANNELS = CONVI_LINE_FLOATS, COLUMNS = 256, LINE_STRIDE = COLUMNS + CONVI_LINE_FLOATS };

/* Copies `count` pixels of the input that are `from_stride` samples apart. */
static void load_pixels(const convi_layer *l, const char *from, ptrdiff_t from_stride,
                        ptrdiff_t count, float *to)
{
    const convi_kernels *kernels = l->base.kernels;
    const convi_layout *in = &l->problem.in;
    const ptrdiff_t pixel_stride = l->x.in_stride, bytes = convi_element_bytes(in);
    if (pixel_stride == 1) {
        kernels->line->load(in->type, from, from_stride, count, to);
    } else if (in->c_stride == 1 && from_stride == in->c && pixel_stride == in->c) {
        kernels->line->load(in->type, from, 1, count * in->c, to);
    } else if (in->c_stride == 1 && in->type == CONV_F32) {
        kernels->layer->gather((const float *)from, from_stride, 1,
                               &(convi_lines){to, count, in->c, pixel_stride});
    } else if (count == 1 || (in->c_stride == 1 && in->c >= kernels->lanes)) {
        for (ptrdiff_t x = 0; x < count; x++)
            kernels->line->load(in->type, from + x * from_stride * bytes, in->c_stride, in->c,
                                to + x * pixel_stride);
    } else if (in->type == CONV_F32 && from_stride == 1) {
        kernels->layer->transpose((const float *)from, in->c_stride, in->c, count, to,
                                  pixel_stride);
    } else {
        float lines[CHANNELS * LINE_STRIDE];
        for (ptrdiff_t x = 0; x < count; x += COLUMNS)
            for (ptrdiff_t c = 0; c < in->c; c += CHANNELS) {
                const ptrdiff_t columns = convi_min(COLUMNS, count - x);
                const ptrdiff_t channels = convi_min(CHANNELS, in->c - c);
                for (ptrdiff_t i = 0; i < channels; i++)
                    kernels->line->load(in->type,
                                        from + ((c + i) * in->c_stride + x * from_stride) * bytes,
                                        from_stride, columns, lines + i * LINE_STRIDE);
                kernels->layer->transpose(lines, LINE_STRIDE, channels, columns,
                                          to + x * pixel_stride + c, pixel_stride);
            }
    }
}

static void fill_pixels(const convi_layer *l, ptrdiff_t count, float *to)
{
    convi_fill_lines(l, (float)l->problem.border_value,
                     (convi_lines){to, 1, count * l->x.in_stride, 0});
}

/* Copies pixels x, x + stride, ... of a row and of its border. */
static void load_run(const convi_layer *l, const char *row, ptrdiff_t x, ptrdiff_t stride,
                     ptrdiff_t count, float *to)
{
    const convi_problem *p = &l->problem;
    while (count > 0) {
        const ptrdiff_t source = convi_border_index(p->border, x, p->in.w);
        const bool inside = x >= 0 && x < p->in.w;
        const ptrdiff_t run = inside ? convi_min(convi_div_up(p->in.w - x, stride), count) : 1;
        if (source < 0)
            fill_pixels(l, 1, to);
        else
            load_pixels(l, row + convi_byte_offset(&p->in, 0, 0, 0, source),
                        run > 1 ? stride * p->in.w_stride : 1, run, to);
        x += run * stride;
        to += run * l->x.in_stride;
        count -= run;
    }
}

static void load_row(const convi_layer *l, const char *row, ptrdiff_t first, ptrdiff_t count,
                     float *to)
{
    const convi_block_axis *x = &l->x;
    if (!row)
        fill_pixels(l, count, to);
    else if (x->period == 1)
        load_run(l, row, first, x->jump, count, to);
    else if (x->period >= count)
        load_run(l, row, first, 1, count, to);
    else
        for (ptrdiff_t i = 0; i < count; i += x->period, first += x->jump)
            load_run(l, row, first, 1, convi_min(x->period, count - i), to + i * x->in_stride);
}

/* Whether a block's rows are contiguous, so that they can be copied as one. */
static bool rows_adjoin(const convi_layout *layout, ptrdiff_t columns)
{
    return columns == layout->w && columns > 1 && layout->h_stride == columns * layout->w_stride;
}

void convi_stage_input(const convi_layer *l, const convi_operands *operands,
                       const convi_layer_block *block, float *to)
{
    const convi_block_origin at = block->at;
    const convi_problem *p = &l->problem;
    const ptrdiff_t top = at.y * p->y.stride - p->y.pad + block->y.begin;
    const ptrdiff_t left = at.x * p->x.stride - p->x.pad + block->x.begin;
    const ptrdiff_t rows = block->y.end - block->y.begin, columns = block->x.end - block->x.begin;
    if (l->y.in_stride == columns * l->x.in_stride && left == 0 && rows_adjoin(&p->in, columns) &&
        l->x.period >= columns && l->y.period >= rows && top >= 0 && top + rows <= p->in.h) {
        load_pixels(l, convi_input_row(p, operands, at.n, 0, top), p->in.w_stride, rows * columns,
                    to);
        return;
    }
    for (ptrdiff_t i = 0; i < rows; i++) {
        const ptrdiff_t y = top + i / l->y.period * l->y.jump + i % l->y.period;
        load_row(l, convi_input_row(p, operands, at.n, 0, y), left, columns,
                 to + i * l->y.in_stride);
    }
}

static void store_pixels(const convi_layer *l, const convi_operands *operands,
                         convi_block_origin at, const convi_layer_block *block, const float *from,
                         ptrdiff_t count)
{
    const convi_kernels *kernels = l->base.kernels;
    const convi_problem *p = &l->problem;
    const ptrdiff_t pixel_stride = l->x.out_stride;
    const bool is_direct = !p->epilogue.has_residual && convi_has_float_rows(&p->out);
    float lines[CHANNELS * LINE_STRIDE];
    convi_row_sums row = {.sums = lines, .stride = LINE_STRIDE, .n = at.n, .y = at.y};

    for (row.c = block->first_filter; row.c < block->end_filter; row.c += CHANNELS)
        for (ptrdiff_t x = 0; x < count; x += COLUMNS) {
            row.channels = convi_min(CHANNELS, block->end_filter - row.c);
            row.count = convi_min(COLUMNS, count - x);
            row.x = at.x + x;
            char *out = convi_element_at(operands->out, &p->out, row.n, row.c, row.y, row.x);
            kernels->layer->transpose(from + x * pixel_stride + row.c, pixel_stride, row.count,
                                      row.channels, is_direct ? (float *)out : lines,
                                      is_direct ? p->out.c_stride : LINE_STRIDE);
            if (!is_direct)
                convi_write_row(kernels, p, operands, &row);
        }
}

void convi_unstage_output(const convi_layer *l, const convi_operands *operands,
                          const convi_layer_block *block)
{
    convi_block_origin at = block->at;
    const convi_problem *p = &l->problem;
    const ptrdiff_t rows = block->y.outputs, columns = block->x.outputs;
    const bool as_one = rows_adjoin(&p->out, columns) &&
                        (!p->epilogue.has_residual || rows_adjoin(&p->epilogue.residual, columns));
    for (ptrdiff_t y = 0; y < (as_one ? 1 : rows); y++, at.y++)
        store_pixels(l, operands, at, block, block->epilogue.out + y * l->y.out_stride,
                     as_one ? rows * columns : columns);
}
