#include "cpu/rows.h"

#include "base/arith.h"
#include "base/border.h"

enum { CHUNK = 256 }; /* Columns that pass through the stack at a time. */

const char *convi_input_row(const convi_problem *problem, const convi_operands *operands,
                            ptrdiff_t n, ptrdiff_t c, ptrdiff_t y)
{
    y = convi_border_index(problem->border, y, problem->in.h);
    return y < 0 ? NULL : convi_pointer(operands->in) + convi_byte_offset(&problem->in, n, c, y, 0);
}

static void copy_border(const convi_row_reader *r, const char *row, ptrdiff_t first,
                        ptrdiff_t stride, ptrdiff_t count, float *line)
{
    const ptrdiff_t sample_bytes = r->step * (ptrdiff_t)conv_type_size(r->type);
    const ptrdiff_t pixels = r->width / r->pixel;
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t at = first + i * stride;
        const ptrdiff_t x = (at < 0 ? at - r->pixel + 1 : at) / r->pixel;
        const ptrdiff_t source = at + (convi_border_index(r->border, x, pixels) - x) * r->pixel;
        line[i] = convi_sample(r->type, row + source * sample_bytes);
    }
}

static inline void read_border(const convi_row_reader *r, const char *row, ptrdiff_t first,
                               ptrdiff_t stride, ptrdiff_t count, float *line)
{
    if (!row || r->border == CONV_BORDER_CONSTANT)
        for (ptrdiff_t i = 0; i < count; i++)
            line[i] = r->border_value;
    else if (count > 0)
        copy_border(r, row, first, stride, count, line);
}

/* How many of first, first + stride, ... lie below `limit`, out of `count`. */
static ptrdiff_t count_below(ptrdiff_t limit, ptrdiff_t first, ptrdiff_t stride, ptrdiff_t count)
{
    const ptrdiff_t room = convi_max(limit - first, 0);
    return convi_min(stride == 1 ? room : convi_div_up(room, stride), count);
}

void convi_read_row(const convi_row_reader *reader, const char *row, ptrdiff_t first,
                    ptrdiff_t stride, ptrdiff_t count, float *line)
{
    const ptrdiff_t begin = row ? count_below(0, first, stride, count) : count;
    const ptrdiff_t end = row ? count_below(reader->width, first, stride, count) : count;
    read_border(reader, row, first, stride, begin, line);
    if (row && end > begin) {
        const ptrdiff_t at = (first + begin * stride) * reader->step;
        reader->kernels->load(reader->type, row + at * conv_type_size(reader->type),
                              end - begin > 1 ? stride * reader->step : 1, end - begin,
                              line + begin);
    }
    read_border(reader, row, first + end * stride, stride, count - end, line + end);
}

static void add_residual(const convi_line_kernels *kernels, const convi_layout *layout,
                         const char *residual, float *sums, ptrdiff_t count)
{
    float chunk[CHUNK];
    for (ptrdiff_t x = 0; x < count; x += CHUNK) {
        const ptrdiff_t columns = convi_min(CHUNK, count - x);
        kernels->load(layout->type, residual + convi_byte_offset(layout, 0, 0, 0, x),
                      layout->w_step, columns, chunk);
        kernels->add(chunk, columns, sums + x);
    }
}

static void store_pixels(const convi_line_kernels *kernels, const convi_layout *layout,
                         const convi_row_sums *row, char *out)
{
    float chunk[CHUNK * CONVI_MAX_INTERLEAVE];
    for (ptrdiff_t x = 0; x < row->count; x += CHUNK) {
        const ptrdiff_t columns = convi_min(CHUNK, row->count - x);
        kernels->interleave(row->sums + x, row->pitch, row->channels, columns, chunk);
        kernels->store(chunk, columns * row->channels, layout->type,
                       out + convi_byte_offset(layout, 0, 0, 0, x), 1);
    }
}

void convi_write_row(const convi_kernels *kernels, const convi_problem *problem,
                     const convi_operands *operands, const convi_row_sums *row)
{
    const convi_layout *layout = &problem->out, *residual = &problem->residual;
    char *out =
        convi_pointer(operands->out) + convi_byte_offset(layout, row->n, row->c, row->y, row->x);
    const bool whole_pixels = convi_is_interleaved(layout) && row->channels == layout->c &&
                              layout->c <= CONVI_MAX_INTERLEAVE;

    for (ptrdiff_t c = 0; c < row->channels; c++) {
        float *sums = row->sums + c * row->pitch;
        if (problem->has_residual)
            add_residual(kernels->line, residual,
                         convi_pointer(operands->residual) +
                             convi_byte_offset(residual, row->n, row->c + c, row->y, row->x),
                         sums, row->count);
        if (convi_has_clamp(problem))
            kernels->line->clamp(problem->clamp_min, problem->clamp_max, row->count, sums);
        if (!whole_pixels)
            kernels->line->store(sums, row->count, layout->type,
                                 out + convi_byte_offset(layout, 0, c, 0, 0), layout->w_step);
    }
    if (whole_pixels)
        store_pixels(kernels->line, layout, row, out);
}
