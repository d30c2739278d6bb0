/* Runs the algorithm "resize" on a band of one strip. */
#include "cpu/resize/separable.h"
#include "cpu/rows.h"

enum { ROWS = CONVI_RESIZE_ROWS, RING = CONVI_RESIZE_RING, MAX_PREFETCHED_ROWS = 16 };

typedef struct strip {
    const convi_separable_resize *op;
    const convi_kernels *kernels;
    char *memory;
    const char *in; /* The first tap of the first output, in row 0. */
    char *out;      /* The first output, in row 0. */
    ptrdiff_t left, width;
    ptrdiff_t in_count, out_count; /* The samples of a line. */
    bool is_out_dense;
    bool is_out_direct; /* The last pass can store its results in the output. */
    convi_resize_horizontal horizontal;
    convi_prefetch ahead;
    const char **ahead_rows;
} strip;

/* Copies the taps of outputs [begin, end) from two rows. The next output overwrites any excess. */
static inline __attribute__((always_inline)) void gather_by(const strip *s,
                                                            const char *const rows[2],
                                                            char *const to[2], ptrdiff_t begin,
                                                            ptrdiff_t end, size_t move_bytes)
{
    const convi_resize_op *r = &s->op->resize;
    const int32_t *first = r->x.first + s->left;
    const ptrdiff_t pixel_bytes = convi_byte_offset(&r->in, 0, 0, 0, 1);
    const ptrdiff_t run_bytes = r->x.taps * pixel_bytes;
    const char *a = rows[0] - *first * pixel_bytes, *b = rows[1] - *first * pixel_bytes;
    char *to_a = to[0], *to_b = to[1];
    for (ptrdiff_t x = begin; x < end; x++) {
        const ptrdiff_t from = first[x] * pixel_bytes;
        memcpy(to_a + x * run_bytes, a + from, move_bytes);
        memcpy(to_b + x * run_bytes, b + from, move_bytes);
    }
}

/* Each output is one move of a constant size, unless that would read past the row. */
static void gather(const strip *s, const char *const rows[2], char *const to[2])
{
    const convi_resize_op *r = &s->op->resize;
    const ptrdiff_t pixel_bytes = convi_byte_offset(&r->in, 0, 0, 0, 1);
    const ptrdiff_t bytes = r->x.taps * pixel_bytes;
    const ptrdiff_t move = bytes <= 8 ? 8 : convi_round_up(bytes, 16);
    ptrdiff_t end = move <= 64 ? s->width : 0;
    while (end > 0 && (r->in.w - r->x.first[s->left + end - 1]) * pixel_bytes < move)
        end--;
    if (move == 8)
        gather_by(s, rows, to, 0, end, 8);
    else if (move == 16)
        gather_by(s, rows, to, 0, end, 16);
    else if (move == 32)
        gather_by(s, rows, to, 0, end, 32);
    else if (move == 48)
        gather_by(s, rows, to, 0, end, 48);
    else
        gather_by(s, rows, to, 0, end, 64);
    gather_by(s, rows, to, end, s->width, (size_t)bytes);
}

/* Replaces each of some input rows by its contiguous copy. */
static void pack_rows(const strip *s, const char **rows, ptrdiff_t count)
{
    const convi_separable_resize *op = s->op;
    const convi_layout *in = &op->resize.in;
    for (ptrdiff_t i = 0, last; i < count; i = last + 1) {
        last = op->is_sparse ? convi_min(i + 1, count - 1) : i;
        char *const packed[2] = {s->memory + op->packed_at + i * op->packed_stride_bytes,
                                 s->memory + op->packed_at + last * op->packed_stride_bytes};
        if (op->is_sparse)
            gather(s, (const char *[]){rows[i], rows[last]}, packed);
        else
            convi_pack_pixels(rows[i], convi_byte_offset(in, 0, 0, 0, 1),
                              s->in_count / op->channels, op->channels * convi_element_bytes(in),
                              packed[0]);
        rows[i] = packed[0];
        rows[last] = packed[1];
    }
}

/* The strip's first tap in input row `y`. */
static const char *input_row(const strip *s, ptrdiff_t y)
{
    return s->in + convi_byte_offset(&s->op->resize.in, 0, 0, y, 0);
}

static float *line_at(const strip *s, ptrdiff_t at, ptrdiff_t stride, ptrdiff_t index)
{
    return (float *)(s->memory + at) + index * stride;
}

static float *input_line(const strip *s, ptrdiff_t index)
{
    return line_at(s, s->op->inputs_at, s->horizontal.from_stride, index);
}

static float *output_line(const strip *s, ptrdiff_t index)
{
    return line_at(s, s->op->outputs_at, s->op->output_stride, index);
}

/* Lists the rows with a weight in output row `y`, from the line buffer or from the input. */
static inline convi_resize_vertical list_rows(const strip *s, ptrdiff_t y, ptrdiff_t count)
{
    const convi_separable_resize *op = s->op;
    const convi_resize_table *table = &op->resize.y;
    const char **rows = (const char **)(s->memory + op->rows_at);
    float *weights = (float *)(s->memory + op->weights_at);
    ptrdiff_t taps = 0;
    for (ptrdiff_t t = 0; t < table->taps; t++) {
        const ptrdiff_t row = table->first[y] + t;
        weights[taps] = (float)table->weights[y * table->taps + t];
        if (weights[taps] != 0)
            rows[taps++] = op->is_horizontal_first
                               ? (const char *)output_line(s, (size_t)row % RING)
                               : input_row(s, row);
    }
    if (op->packs && !op->is_horizontal_first)
        pack_rows(s, rows, taps);
    return (convi_resize_vertical){rows, weights, taps, count};
}

/* Converts a line to output row `y`. */
static void write_line(const strip *s, const float *line, ptrdiff_t y)
{
    const convi_layout *out = &s->op->resize.out;
    const convi_line_kernels *kernels = s->kernels->line;
    const ptrdiff_t channels = s->op->channels;
    char *row = s->out + convi_byte_offset(out, 0, 0, y, 0);
    if (s->is_out_dense && s->op->resize.base.streams) {
        kernels->emit(line, s->out_count, -0.0f, true, (float *)row, 0);
    } else if (s->is_out_dense || channels == 1) {
        kernels->store(line, s->out_count, out->type, row, channels == 1 ? out->w_stride : 1);
    } else if (channels > s->width || (out->c_stride == 1 && channels >= s->kernels->lanes)) {
        for (ptrdiff_t x = 0; x < s->width; x++)
            kernels->store(line + x * channels, channels, out->type,
                           row + convi_byte_offset(out, 0, 0, 0, x), out->c_stride);
    } else {
        float *plane = line_at(s, s->op->result_at, s->op->output_stride, 1);
        for (ptrdiff_t c = 0; c < channels; c++) {
            void *to = row + convi_byte_offset(out, 0, c, 0, 0);
            const bool is_direct = convi_has_float_rows(out);
            kernels->load(CONV_F32, line + c, channels, s->width, is_direct ? to : plane);
            if (!is_direct)
                kernels->store(plane, s->width, out->type, to, out->w_stride);
        }
    }
}

/* The vertical pass of output row `y`, from the input to a line. */
static void sum_input_rows(const strip *s, ptrdiff_t y, float *line)
{
    const conv_type type = s->op->resize.in.type;
    const convi_resize_vertical pass = list_rows(s, y, s->in_count);
    if (s->in_count >= s->kernels->lanes) {
        s->kernels->resize->sum_samples(type, &pass, line);
        return;
    }
    for (ptrdiff_t x = 0; x < s->in_count; x++) {
        double sum = 0;
        for (ptrdiff_t t = 0; t < pass.taps; t++)
            sum +=
                pass.weights[t] * convi_sample_f64(type, pass.rows[t] + x * conv_type_size(type));
        line[x] = (float)sum;
    }
}

/* Leaves the vertical pass of `count` output rows to the horizontal one. Idle lines repeat the
 * last. */
static void list_blended_rows(strip *s, ptrdiff_t top, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < ROWS; i++) {
        const convi_resize_vertical pass = list_rows(s, top + convi_min(i, count - 1), 0);
        for (ptrdiff_t t = 0; t < 2; t++) {
            s->horizontal.rows[i][t] = (const float *)pass.rows[t < pass.taps ? t : 0];
            s->horizontal.row_weights[i][t] = t < pass.taps ? pass.weights[t] : 0;
        }
    }
}

/* Runs the horizontal pass into the lines from `index` on. */
static void resize_lines(strip *s, ptrdiff_t index)
{
    s->horizontal.type = CONV_F32;
    s->horizontal.to = (char *)output_line(s, index);
    s->horizontal.to_stride_bytes = s->op->output_stride * (ptrdiff_t)sizeof(float);
    s->op->run_horizontal(&s->horizontal);
}

/* Has the next horizontal pass prefetch the rows of outputs [top, bottom), from row `next` on. */
static void plan_prefetch(strip *s, ptrdiff_t next, ptrdiff_t top, ptrdiff_t bottom)
{
    const convi_resize_table *table = &s->op->resize.y;
    s->ahead.count = 0;
    for (ptrdiff_t y = top; y < bottom; y++)
        for (next = convi_max(next, table->first[y]);
             next < table->first[y] + table->taps && s->ahead.count < MAX_PREFETCHED_ROWS; next++)
            if (table->weights[y * table->taps + next - table->first[y]] != 0)
                s->ahead_rows[s->ahead.count++] = input_row(s, next);
}

static void run_vertical_first(strip *s, ptrdiff_t top, ptrdiff_t bottom)
{
    const convi_resize_op *r = &s->op->resize;
    for (ptrdiff_t y = top; y < bottom; y += ROWS) {
        const ptrdiff_t rows = convi_min(ROWS, bottom - y);
        if (s->op->blended_floats > 0)
            list_blended_rows(s, y, rows);
        else
            for (ptrdiff_t i = 0; i < rows; i++)
                sum_input_rows(s, y + i, input_line(s, i));
        if (s->op->prefetches)
            plan_prefetch(s, r->y.first[y + rows - 1] + r->y.taps, y + ROWS,
                          convi_min(y + 2 * ROWS, bottom));
        if (s->is_out_direct && rows == ROWS) {
            s->horizontal.type = r->out.type;
            s->horizontal.to = s->out + convi_byte_offset(&r->out, 0, 0, y, 0);
            s->horizontal.to_stride_bytes = convi_byte_offset(&r->out, 0, 0, 1, 0);
            s->op->run_horizontal(&s->horizontal);
            continue;
        }
        resize_lines(s, 0);
        for (ptrdiff_t i = 0; i < rows; i++)
            write_line(s, output_line(s, i), y + i);
    }
}

/* The vertical pass of output row `y`, from the line buffer to the output. */
static void sum_buffered_rows(const strip *s, ptrdiff_t y)
{
    const convi_resize_op *r = &s->op->resize;
    const ptrdiff_t lanes = s->kernels->lanes;
    convi_resize_vertical pass = list_rows(s, y, convi_max(s->out_count, lanes));
    if (s->is_out_direct && s->out_count >= lanes) {
        pass.ahead_bytes = convi_byte_offset(&r->out, 0, 0, 1, 0);
        s->kernels->resize->sum_floats(r->out.type, &pass,
                                       s->out + convi_byte_offset(&r->out, 0, 0, y, 0));
        return;
    }
    float *line = line_at(s, s->op->result_at, 0, 0);
    s->kernels->resize->sum_floats(CONV_F32, &pass, line);
    write_line(s, line, y);
}

static void run_horizontal_first(strip *s, ptrdiff_t top, ptrdiff_t bottom)
{
    const convi_resize_op *r = &s->op->resize;
    const ptrdiff_t begin = r->y.first[top], end = r->y.first[bottom - 1] + r->y.taps;
    ptrdiff_t next = begin / ROWS * ROWS; /* The first input row that is not yet in the buffer. */
    if (s->out_count < s->kernels->lanes) /* The vertical pass reads a whole vector. */
        memset(output_line(s, 0), 0, RING * s->op->output_stride * sizeof(float));
    for (ptrdiff_t y = top; y < bottom; y++) {
        for (; next < r->y.first[y] + r->y.taps; next += ROWS) {
            for (ptrdiff_t i = convi_max(next, begin); i < convi_min(next + ROWS, end); i++) {
                const char *row = input_row(s, i);
                if (s->op->packs)
                    pack_rows(s, &row, 1);
                s->kernels->line->load(r->in.type, row, 1, s->in_count, input_line(s, i - next));
            }
            s->ahead.count = s->op->prefetches ? convi_clamp(end - next - ROWS, 0, ROWS) : 0;
            for (ptrdiff_t i = 0; i < s->ahead.count; i++)
                s->ahead_rows[i] = input_row(s, next + ROWS + i);
            resize_lines(s, next % RING);
        }
        sum_buffered_rows(s, y);
    }
}

/*
 * The horizontal pass also computes on idle lines and past the ends. Those are cleared, so that
 * what the workspace held cannot raise an overflow, which would change the rounding.
 */
static void clear_lines(const strip *s, ptrdiff_t rows)
{
    const ptrdiff_t end = s->in_count + 2 * s->kernels->lanes;
    const ptrdiff_t begin = s->op->is_horizontal_first || rows < ROWS ? 0 : s->in_count;
    for (ptrdiff_t i = 0; i < ROWS; i++)
        memset(input_line(s, i) + begin, 0, (end - begin) * sizeof(float));
}

void convi_separable_resize_compute(const void *self, convi_cpu_task task)
{
    const convi_separable_resize *op = self;
    const convi_resize_op *r = &op->resize;
    ptrdiff_t n = task.strip;
    const ptrdiff_t left = convi_take_index(&n, op->strips) * op->strip_width;
    const ptrdiff_t c = convi_take_index(&n, r->in.c / op->channels);
    const ptrdiff_t right = convi_min(left + op->strip_width, r->out.w);
    if (task.scale != 1) {
        for (ptrdiff_t i = c; i < c + op->channels; i++)
            convi_resize_in_f64(
                r, task.operands,
                (convi_resize_region){n, i, task.first_row, task.end_row, left, right, 1});
        return;
    }
    const char *ahead_rows[MAX_PREFETCHED_ROWS];
    strip s = {.op = op,
               .kernels = r->base.kernels,
               .memory = task.memory,
               .in = convi_element_at(task.operands->in, &r->in, n, c, 0, r->x.first[left]),
               .out = convi_element_at(task.operands->out, &r->out, n, c, 0, left),
               .left = left,
               .width = right - left,
               .in_count = (convi_resize_column(op, left, right - 1) + r->x.taps) * op->channels,
               .out_count = (right - left) * op->channels,
               .is_out_dense =
                   op->channels == 1 ? r->out.w_stride == 1 : convi_is_interleaved(&r->out),
               .horizontal = op->horizontal,
               .ahead.rows = ahead_rows,
               .ahead_rows = ahead_rows};
    convi_resize_horizontal *h = &s.horizontal;
    const ptrdiff_t group = left / h->pixels, lanes = h->pixels > 1 ? s.kernels->lanes : 1;
    h->from = input_line(&s, 0);
    h->count = s.out_count;
    h->ahead = &s.ahead;
    if (op->prefetches)
        s.ahead.column_bytes =
            s.in_count * convi_element_bytes(&r->in) / convi_div_up(s.width, h->pixels) + 1;
    /* Floats may be too large for the microkernels to saturate. */
    s.is_out_direct = s.is_out_dense && !r->base.streams &&
                      (convi_is_integer(r->in.type) || !convi_is_integer(r->out.type));
    h->offsets += group;
    h->orders += group * lanes;
    h->weights += group * h->taps * lanes;
    if (op->blended_floats == 0)
        clear_lines(&s, task.end_row - task.first_row);
    if (op->is_horizontal_first)
        run_horizontal_first(&s, task.first_row, task.end_row);
    else
        run_vertical_first(&s, task.first_row, task.end_row);
}
