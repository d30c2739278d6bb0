/* Runs the direct and separable algorithms: advances the line buffer, and calls the microkernel. */
#include "cpu/filter/line_buffer.h"

#include "base/border.h"
#include "base/float_mode.h"

enum {
    MAX_BLOCK_LINES = 16, /* The maximum of rows times filters over all microkernels. */
    MIN_BLOCKS = 4        /* A narrower middle is not worth a segment of its own. */
};

/* Output columns x .. x + width of a tile. */
typedef struct segment {
    ptrdiff_t x, width;
    bool in_place;
    /* The input pixels, and the samples to skip in the first. */
    ptrdiff_t first_pixel, pixels, skip;
    real *ring;         /* Its columns of the ring. */
    const real **lines; /* [channels][depth], in the order of the current pass. */
} segment;

typedef struct task {
    const convi_line_buffer_op *op;
    const convi_operands *operands;
    char *memory;
    ptrdiff_t n, filter, group; /* The first of the bundle. */
    const char *in;             /* The bundle's first planes. */
    char *out;
    ptrdiff_t row_bytes, channel_bytes; /* Of the input. */
    ptrdiff_t phase, row, end_row;      /* Rows count within the phase. */
    ptrdiff_t slot;                     /* The line of the ring that is overwritten next. */
    segment segments[CONVI_TILE_SEGMENTS];
    int segment_count;
} task;

/* Returns the address of column `x` in the current output row of the bundle's first filter. */
static char *output_at(const task *t, ptrdiff_t x)
{
    const convi_line_buffer_op *op = t->op;
    return t->out +
           convi_byte_offset(&op->problem.out, 0, 0, t->phase + t->row * op->row_phases, x);
}

/* Returns input row `y` of the bundle's first channel, or NULL for a constant border. */
static inline const char *input_row(const task *t, ptrdiff_t y)
{
    y = convi_border_index(t->op->problem.border, y, t->op->problem.in.h);
    return y < 0 ? NULL : t->in + y * t->row_bytes;
}

/* Returns the input row that a line of the current pass holds. */
static ptrdiff_t row_of_line(const task *t, ptrdiff_t line)
{
    const convi_axis *y = &t->op->problem.y;
    return (t->phase + t->row * t->op->row_phases) * y->stride - y->pad + line * y->dilation;
}

static void add_segment(task *t, ptrdiff_t x, ptrdiff_t end, bool in_place)
{
    if (x == end)
        return;
    const convi_line_buffer_op *op = t->op;
    segment *next = t->segments + t->segment_count++;
    const ptrdiff_t pixel = op->reader.pixel;
    *next = (segment){.x = x,
                      .width = end - x,
                      .in_place = in_place,
                      .first_pixel = x / pixel * op->problem.x.stride - op->problem.x.pad,
                      .pixels = convi_div_up(end + op->halo, pixel) - x / pixel,
                      .skip = x % pixel,
                      .ring = (real *)(t->memory + op->memory.ring),
                      .lines = (const real **)(t->memory + op->memory.lines)};
    if (t->segment_count > 1) {
        const segment *last = next - 1;
        const ptrdiff_t used = last->width + op->block + (op->separable ? 0 : op->overhang);
        next->ring = last->ring + convi_round_up(used, CONVI_LINE_REALS);
        next->lines = last->lines + op->channels * op->depth;
    }
}

/* Splits a tile, so that its middle avoids the borders and is aligned for streaming stores. */
static void split_tile(task *t, ptrdiff_t x, ptrdiff_t end)
{
    const convi_line_buffer_op *op = t->op;
    const convi_problem *p = &op->problem;
    const ptrdiff_t columns = op->kernel->columns, pad = p->x.pad * op->reader.pixel;
    ptrdiff_t first = x, last = end;

    if (op->reads_in_place && pad > x)
        first += convi_round_up(pad - x, op->separable ? CONVI_LINE_REALS : columns);
    if (op->pass.stream && first < end)
        first += -(uintptr_t)output_at(t, first) % CONVI_CACHE_LINE / sizeof(real);
    if (op->reads_in_place) {
        /* Microkernels read whole register tiles, which must end within the input's row. */
        const ptrdiff_t block = op->separable ? op->base.kernels->row->columns : columns;
        const ptrdiff_t reach = op->halo + (op->separable ? op->base.kernels->lanes - 1 : 0);
        const ptrdiff_t clear = (p->in.w + pad - reach - first) / block * block;
        if (first + clear < end)
            last = first + clear / columns * columns;
    }
    if (last - first < MIN_BLOCKS * op->block) {
        add_segment(t, x, end, false);
        return;
    }
    add_segment(t, x, first, false);
    add_segment(t, first, last, op->reads_in_place);
    add_segment(t, last, end, false);
}

/* Returns a segment's part of an input row as reals: in place, or converted into `buffer`. */
static inline const real *load_line(const convi_line_buffer_op *op, const segment *seg,
                                    const char *row, real *buffer)
{
    const convi_axis *x = &op->problem.x;
    if (seg->in_place && row)
        return (const real *)row + seg->first_pixel * op->reader.pixel + seg->skip;
    convi_read_row(&op->reader, row, seg->first_pixel, x->stride, seg->pixels, buffer);
    for (ptrdiff_t phase = 1; __builtin_expect(phase < op->phases, 0); phase++)
        convi_read_row(&op->reader, row, seg->first_pixel + phase * x->dilation, x->stride,
                       seg->pixels, buffer + phase * op->phase_stride);
    return buffer + seg->skip;
}

/* The horizontal pass. It prefetches the `next` row, so the vertical pass waits only to store. */
static __attribute__((noinline)) const real *
filter_line(const task *t, const segment *seg, const char *row, const char *next, real *slot)
{
    const convi_line_buffer_op *op = t->op;
    const real *line = load_line(op, seg, row, (real *)(t->memory + op->memory.loaded));
    const convi_prefetch ahead = {.rows = &next,
                                  .count = next != NULL,
                                  .start = seg->x * op->prefetch_column_bytes,
                                  .column_bytes = op->prefetch_column_bytes};
    op->row_kernel->run(&op->row_filter, line, seg->width, slot, &ahead);
    return slot;
}

/* Loads input row `y` of channel `c` as line `line` of each segment. */
static __attribute__((noinline)) void fetch_line(const task *t, ptrdiff_t c, ptrdiff_t y,
                                                 ptrdiff_t line)
{
    const convi_line_buffer_op *op = t->op;
    const char *first = input_row(t, y), *row = first ? first + c * t->channel_bytes : NULL;
    const ptrdiff_t slot = (c * op->depth + t->slot) * op->ring_stride, at = c * op->depth + line;
    const segment *seg = t->segments, *const end = seg + t->segment_count;
    if (!op->separable) {
        for (; seg < end; seg++)
            seg->lines[at] = load_line(op, seg, row, seg->ring + slot);
        return;
    }
    const char *next = op->prefetch_column_bytes ? input_row(t, y + op->problem.y.dilation) : NULL;
    if (next)
        next += c * t->channel_bytes;
    for (; seg < end; seg++)
        seg->lines[at] = filter_line(t, seg, row, next, seg->ring + slot);
}

/* For `keeps_image`: runs the horizontal pass on every row of the image. */
static void filter_image(const task *t)
{
    const convi_line_buffer_op *op = t->op;
    const ptrdiff_t height = op->problem.in.h;
    for (ptrdiff_t line = 0; line < op->channels * op->ring_lines; line++) {
        const ptrdiff_t c = line / op->ring_lines, y = line % op->ring_lines;
        const char *row = y < height ? t->in + y * t->row_bytes + c * t->channel_bytes : NULL;
        for (const segment *seg = t->segments; seg < t->segments + t->segment_count; seg++)
            filter_line(t, seg, row, NULL, seg->ring + line * op->ring_stride);
    }
}

/* For `keeps_image`: as fetch_line(), but the row is already in the ring. */
static void find_kept_line(const task *t, ptrdiff_t c, ptrdiff_t y, ptrdiff_t line)
{
    const convi_line_buffer_op *op = t->op;
    const ptrdiff_t row = convi_border_index(op->problem.border, y, op->problem.in.h);
    const ptrdiff_t slot = c * op->ring_lines + (row < 0 ? op->problem.in.h : row);
    for (const segment *seg = t->segments; seg < t->segments + t->segment_count; seg++)
        seg->lines[c * op->depth + line] = seg->ring + slot * op->ring_stride;
}

/* Moves the line buffer down by `new_lines`, and keeps the lines that both passes read. */
static void advance(task *t, ptrdiff_t new_lines)
{
    const convi_line_buffer_op *op = t->op;
    const ptrdiff_t kept = op->depth - new_lines;
    for (int i = 0; i < t->segment_count; i++) {
        const real **lines = t->segments[i].lines;
        for (ptrdiff_t at = 0; at < op->channels * op->depth - new_lines; at++)
            lines[at] = lines[at + new_lines];
    }
    ptrdiff_t y = row_of_line(t, kept);
    for (ptrdiff_t line = kept; line < op->depth; line++, y += op->problem.y.dilation) {
        for (ptrdiff_t c = 0; c < op->channels; c++)
            (op->keeps_image ? find_kept_line : fetch_line)(t, c, y, line);
        t->slot = t->slot + 1 < op->depth ? t->slot + 1 : 0;
    }
}

/* Lists the input rows that the next pass will load. */
static convi_prefetch rows_to_prefetch(const task *t, ptrdiff_t new_lines)
{
    const convi_line_buffer_op *op = t->op;
    const char **rows = (const char **)(t->memory + op->memory.ahead);
    convi_prefetch ahead = {.rows = rows, .column_bytes = op->prefetch_column_bytes};
    if (op->separable || !op->prefetch_column_bytes || t->row + op->kernel->rows >= t->end_row)
        return ahead;

    const ptrdiff_t planes = convi_is_interleaved(&op->problem.in) ? 1 : op->channels;
    for (ptrdiff_t line = op->depth - new_lines; line < op->depth; line++) {
        const char *row = input_row(t, row_of_line(t, line + op->kernel->rows * op->row_stride));
        for (ptrdiff_t c = 0; row && c < planes; c++)
            rows[ahead.count++] = row + c * t->channel_bytes;
    }
    return ahead;
}

/* Points `out` at `rows` rows of `count` filters. The rest of the register tile is discarded. */
static void set_outputs(const convi_line_buffer_op *op, char *start, ptrdiff_t rows,
                        ptrdiff_t count, char **out)
{
    const int block_rows = op->kernel->rows, filters = op->kernel->filters;
    const ptrdiff_t row_bytes = op->out_row_bytes, filter_bytes = op->out_filter_bytes;
    for (int f = 0; f < filters; f++)
        for (int r = 0; r < block_rows; r++)
            out[r * filters + f] =
                f < count && r < rows ? start + r * row_bytes + f * filter_bytes : NULL;
}

static void write_sums(const task *t, const segment *seg)
{
    const convi_line_buffer_op *op = t->op;
    for (ptrdiff_t r = 0; r < convi_min(op->kernel->rows, t->end_row - t->row); r++) {
        const convi_row_sums row = {
            .sums = (real *)(t->memory + op->memory.sums) + r * op->filters * op->sums_stride,
            .stride = op->sums_stride,
            .n = t->n,
            .c = t->filter,
            .y = t->phase + (t->row + r) * op->row_phases,
            .x = seg->x,
            .channels = op->filters,
            .count = seg->width,
        };
        convi_write_row(op->base.kernels, &op->problem, t->operands, &row);
    }
}

static void run_kernel(const convi_line_buffer_op *op, const convi_direct_pass *pass)
{
    void (*const run)(const convi_direct_pass *) =
        op->compensates ? op->kernel->run_compensated : op->kernel->run;
    run(pass);
    if (!op->scaled_weights || !convi_take_overflow())
        return;
    const convi_unscaling unscaling = {op->scale, pass->bias, pass->activation};
    convi_direct_pass scaled = *pass;
    scaled.weights = op->scaled_weights + (pass->weights - op->pass.weights);
    scaled.bias = NULL;
    scaled.has_activation = scaled.saturates = false;
    scaled.unscaling = &unscaling;
    run(&scaled);
    convi_take_overflow(); /* Some outputs may truly be too large. */
}

/* Runs all the bundle's filters on a segment. Only the first call prefetches `pass->ahead`. */
static void compute(const task *t, const segment *seg, convi_direct_pass *pass, char **out)
{
    const convi_line_buffer_op *op = t->op;
    char *to = op->stores_directly ? output_at(t, seg->x) : t->memory + op->memory.sums;
    const ptrdiff_t prefetched_rows = pass->ahead.count, block = t->group * op->group_blocks;
    pass->width = seg->width;
    pass->ahead.start = seg->x * op->prefetch_column_bytes;
    pass->stream = op->pass.stream && (uintptr_t)to % CONVI_CACHE_LINE == 0;
    pass->weights = op->pass.weights + block * op->block_weights;
    ptrdiff_t filter = block * op->kernel->filters;

    for (ptrdiff_t group = 0; group < op->bundle; group++) {
        pass->lines = seg->lines + group * pass->channels * op->depth;
        for (ptrdiff_t f = 0; f < op->group_filters; f += op->kernel->filters) {
            set_outputs(op, to + (group * op->group_filters + f) * op->out_filter_bytes,
                        t->end_row - t->row, op->group_filters - f, out);
            pass->bias = op->pass.bias ? op->pass.bias + filter : NULL;
            run_kernel(op, pass);
            pass->weights += op->block_weights;
            filter += op->kernel->filters;
            pass->ahead.count = 0;
        }
    }
    pass->ahead.count = prefetched_rows;
    if (!op->stores_directly)
        write_sums(t, seg);
}

void convi_line_buffer_compute(const void *self, convi_cpu_task given)
{
    const convi_line_buffer_op *op = self;
    const convi_problem *p = &op->problem;
    task t = {op, given.operands, given.memory, .row = given.first_row};
    const ptrdiff_t x = convi_take_index(&given.strip, op->tiles) * op->tile;
    t.phase = convi_take_index(&given.strip, op->row_phases);
    t.end_row = convi_min(given.end_row, convi_div_up(p->out.h - t.phase, op->row_phases));
    if (t.row >= t.end_row)
        return;
    const ptrdiff_t bundle = convi_take_index(&given.strip, p->groups / op->bundle);
    t.n = given.strip;
    t.group = bundle * op->bundle;
    t.filter = bundle * op->filters;
    t.in = convi_element_at(t.operands->in, &p->in, t.n, bundle * op->channels, 0, 0);
    t.out = convi_element_at(t.operands->out, &p->out, t.n, t.filter, 0, 0);
    t.row_bytes = convi_byte_offset(&p->in, 0, 0, 1, 0);
    t.channel_bytes = convi_byte_offset(&p->in, 0, 1, 0, 0);
    split_tile(&t, x, convi_min(x + op->tile, p->out.w));
    if (op->keeps_image)
        filter_image(&t);

    char *out[MAX_BLOCK_LINES];
    convi_direct_pass pass = op->pass;
    pass.out = out;
    const ptrdiff_t new_lines = convi_min(op->kernel->rows * op->row_stride, op->depth);
    for (ptrdiff_t needed = op->depth; t.row < t.end_row;
         t.row += op->kernel->rows, needed = new_lines) {
        advance(&t, needed);
        pass.ahead = rows_to_prefetch(&t, new_lines);
        for (int i = 0; i < t.segment_count; i++)
            compute(&t, t.segments + i, &pass, out);
    }
}
