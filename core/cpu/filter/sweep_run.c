/* Runs a sweep: keeps each segment's lines ready, and hands them to the kernel pass by pass. */
#include "cpu/filter/sweep.h"

#include "backend/context.h"
#include "base/arith.h"
#include "base/border.h"
#include "base/float_mode.h"

enum {
    LINE_FLOATS = CONVI_CACHE_LINE / sizeof(float),
    MAX_BLOCK_LINES = 16, /* Rows times filters, of any kernel. */
    MIN_BLOCKS = 4        /* A narrower middle is not worth a segment of its own. */
};

/* Output columns x .. x + width of a tile. */
typedef struct segment {
    ptrdiff_t x, width;
    bool in_place;
    ptrdiff_t first_pixel, pixels, skip; /* What it reads, and the samples before its first. */
    float *ring;                         /* Its columns of the ring. */
    const float **lines;                 /* [channels][depth], in the order of the current pass. */
} segment;

typedef struct task {
    const convi_sweep *sweep;
    const convi_operands *operands;
    char *memory;
    ptrdiff_t n, filter, group; /* The first of the bundle. */
    const char *in;             /* The bundle's first planes. */
    char *out;
    ptrdiff_t row_bytes, channel_bytes; /* Of the input. */
    ptrdiff_t phase, row, end_row;      /* Rows count within the phase. */
    ptrdiff_t slot;                     /* The line of the ring that is overwritten next. */
    segment segments[CONVI_SWEEP_SEGMENTS];
    int segment_count;
} task;

/* In the bundle's first filter. */
static char *output_at(const task *t, ptrdiff_t x)
{
    const convi_sweep *s = t->sweep;
    return t->out + convi_byte_offset(&s->problem.out, 0, 0, t->phase + t->row * s->row_phases, x);
}

static bool starts_cache_line(const char *address)
{
    return (uintptr_t)address % CONVI_CACHE_LINE == 0;
}

/* Row `y` of the bundle's first channel; NULL for a constant border. */
static inline const char *input_row(const task *t, ptrdiff_t y)
{
    y = convi_border_index(t->sweep->problem.border, y, t->sweep->problem.in.h);
    return y < 0 ? NULL : t->in + y * t->row_bytes;
}

/* The input row of line `line` of the current pass. */
static ptrdiff_t row_of_line(const task *t, ptrdiff_t line)
{
    const convi_axis *y = &t->sweep->problem.y;
    return (t->phase + t->row * t->sweep->row_phases) * y->stride - y->pad + line * y->dilation;
}

static void add_segment(task *t, ptrdiff_t x, ptrdiff_t end, bool in_place)
{
    if (x == end)
        return;
    const convi_sweep *s = t->sweep;
    segment *next = t->segments + t->segment_count++;
    const ptrdiff_t pixel = s->reader.pixel;
    *next = (segment){.x = x,
                      .width = end - x,
                      .in_place = in_place,
                      .first_pixel = x / pixel * s->problem.x.stride - s->problem.x.pad,
                      .pixels = convi_div_up(end + s->halo, pixel) - x / pixel,
                      .skip = x % pixel,
                      .ring = (float *)(t->memory + s->memory.ring),
                      .lines = (const float **)(t->memory + s->memory.lines)};
    if (t->segment_count > 1) {
        const segment *last = next - 1;
        const ptrdiff_t used = last->width + s->block + (s->separable ? 0 : s->overhang);
        next->ring = last->ring + convi_round_up(used, LINE_FLOATS);
        next->lines = last->lines + s->channels * s->depth;
    }
}

/* The middle lies clear of the borders, and starts where streaming stores fill whole lines. */
static void cut_tile(task *t, ptrdiff_t x, ptrdiff_t end)
{
    const convi_sweep *s = t->sweep;
    const convi_problem *p = &s->problem;
    const ptrdiff_t columns = s->kernel->columns, pad = p->x.pad * s->reader.pixel;
    ptrdiff_t first = x, last = end;

    if (s->reads_in_place && pad > x)
        first += convi_round_up(pad - x, s->separable ? LINE_FLOATS : columns);
    if (s->pass.stream && first < end)
        first += -(uintptr_t)output_at(t, first) % CONVI_CACHE_LINE / sizeof(float);
    if (s->reads_in_place) {
        /* Kernels read whole blocks, which must end within the input's row. */
        const ptrdiff_t block = s->separable ? s->ctx->kernels->row->columns : columns;
        const ptrdiff_t reach = s->halo + (s->separable ? s->ctx->kernels->lanes - 1 : 0);
        const ptrdiff_t clear = (p->in.w + pad - reach - first) / block * block;
        if (first + clear < end)
            last = first + clear / columns * columns;
    }
    if (last - first < MIN_BLOCKS * s->block) {
        add_segment(t, x, end, false);
        return;
    }
    add_segment(t, x, first, false);
    add_segment(t, first, last, s->reads_in_place);
    add_segment(t, last, end, false);
}

/* Gives a segment's part of an input row as floats: where they lie, or else in `buffer`. */
static inline const float *load_line(const convi_sweep *s, const segment *seg, const char *row,
                                     float *buffer)
{
    const convi_axis *x = &s->problem.x;
    if (seg->in_place && row)
        return (const float *)row + seg->first_pixel * s->reader.pixel + seg->skip;
    convi_read_row(&s->reader, row, seg->first_pixel, x->stride, seg->pixels, buffer);
    for (ptrdiff_t phase = 1; __builtin_expect(phase < s->phases, 0); phase++)
        convi_read_row(&s->reader, row, seg->first_pixel + phase * x->dilation, x->stride,
                       seg->pixels, buffer + phase * s->phase_stride);
    return buffer + seg->skip;
}

/* A row filter prefetches the `next` row, which leaves the pass only its stores to wait for. */
static __attribute__((noinline)) const float *
filter_line(const task *t, const segment *seg, const char *row, const char *next, float *slot)
{
    const convi_sweep *s = t->sweep;
    const float *line = load_line(s, seg, row, (float *)(t->memory + s->memory.loaded));
    const convi_prefetch ahead = {.rows = &next,
                                  .count = next != NULL,
                                  .start = seg->x * s->prefetch_stride,
                                  .column_bytes = s->prefetch_stride};
    s->row_kernel->run(&s->row_filter, line, seg->width, slot, &ahead);
    return slot;
}

/* Makes input row `y` of channel `c` line `line` of each segment. */
static __attribute__((noinline)) void fetch_line(const task *t, ptrdiff_t c, ptrdiff_t y,
                                                 ptrdiff_t line)
{
    const convi_sweep *s = t->sweep;
    const char *first = input_row(t, y), *row = first ? first + c * t->channel_bytes : NULL;
    const ptrdiff_t slot = (c * s->depth + t->slot) * s->ring_stride, at = c * s->depth + line;
    const segment *seg = t->segments, *const end = seg + t->segment_count;
    if (!s->separable) {
        for (; seg < end; seg++)
            seg->lines[at] = load_line(s, seg, row, seg->ring + slot);
        return;
    }
    const char *next = s->prefetch_stride ? input_row(t, y + s->problem.y.dilation) : NULL;
    if (next)
        next += c * t->channel_bytes;
    for (; seg < end; seg++)
        seg->lines[at] = filter_line(t, seg, row, next, seg->ring + slot);
}

/* Fills the ring of a sweep that keeps the image. */
static void filter_image(const task *t)
{
    const convi_sweep *s = t->sweep;
    const ptrdiff_t height = s->problem.in.h;
    for (ptrdiff_t line = 0; line < s->channels * s->ring_lines; line++) {
        const ptrdiff_t c = line / s->ring_lines, y = line % s->ring_lines;
        const char *row = y < height ? t->in + y * t->row_bytes + c * t->channel_bytes : NULL;
        for (const segment *seg = t->segments; seg < t->segments + t->segment_count; seg++)
            filter_line(t, seg, row, NULL, seg->ring + line * s->ring_stride);
    }
}

/* As fetch_line(), from the image that is kept. */
static void find_line(const task *t, ptrdiff_t c, ptrdiff_t y, ptrdiff_t line)
{
    const convi_sweep *s = t->sweep;
    const ptrdiff_t row = convi_border_index(s->problem.border, y, s->problem.in.h);
    const ptrdiff_t slot = c * s->ring_lines + (row < 0 ? s->problem.in.h : row);
    for (const segment *seg = t->segments; seg < t->segments + t->segment_count; seg++)
        seg->lines[c * s->depth + line] = seg->ring + slot * s->ring_stride;
}

/* Moves the window of lines down, keeping those that the last pass and this one share. */
static void advance(task *t, ptrdiff_t fresh)
{
    const convi_sweep *s = t->sweep;
    const ptrdiff_t kept = s->depth - fresh;
    for (int i = 0; i < t->segment_count; i++) {
        const float **lines = t->segments[i].lines;
        for (ptrdiff_t at = 0; at < s->channels * s->depth - fresh; at++)
            lines[at] = lines[at + fresh];
    }
    ptrdiff_t y = row_of_line(t, kept);
    for (ptrdiff_t line = kept; line < s->depth; line++, y += s->problem.y.dilation) {
        for (ptrdiff_t c = 0; c < s->channels; c++)
            (s->keeps_image ? find_line : fetch_line)(t, c, y, line);
        t->slot = t->slot + 1 < s->depth ? t->slot + 1 : 0;
    }
}

/* Lists the rows that the next pass will add. */
static convi_prefetch look_ahead(const task *t, ptrdiff_t fresh)
{
    const convi_sweep *s = t->sweep;
    const char **rows = (const char **)(t->memory + s->memory.ahead);
    convi_prefetch ahead = {.rows = rows, .column_bytes = s->prefetch_stride};
    if (s->separable || !s->prefetch_stride || t->row + s->kernel->rows >= t->end_row)
        return ahead;

    const ptrdiff_t planes = convi_is_interleaved(&s->problem.in) ? 1 : s->channels;
    for (ptrdiff_t line = s->depth - fresh; line < s->depth; line++) {
        const char *row = input_row(t, row_of_line(t, line + s->kernel->rows * s->row_stride));
        for (ptrdiff_t c = 0; row && c < planes; c++)
            rows[ahead.count++] = row + c * t->channel_bytes;
    }
    return ahead;
}

/* Points a pass at `rows` rows of `count` filters. The rest of its block is dropped. */
static void aim(const convi_sweep *s, char *start, ptrdiff_t rows, ptrdiff_t count, char **out)
{
    const int block_rows = s->kernel->rows, filters = s->kernel->filters;
    const ptrdiff_t row_bytes = s->out_row_bytes, filter_bytes = s->out_filter_bytes;
    for (int f = 0; f < filters; f++)
        for (int r = 0; r < block_rows; r++)
            out[r * filters + f] =
                f < count && r < rows ? start + r * row_bytes + f * filter_bytes : NULL;
}

static void write_sums(const task *t, const segment *seg)
{
    const convi_sweep *s = t->sweep;
    for (ptrdiff_t r = 0; r < convi_min(s->kernel->rows, t->end_row - t->row); r++) {
        const convi_row_sums row = {
            .sums = (float *)(t->memory + s->memory.sums) + r * s->filters * s->sums_stride,
            .pitch = s->sums_stride,
            .n = t->n,
            .c = t->filter,
            .y = t->phase + (t->row + r) * s->row_phases,
            .x = seg->x,
            .channels = s->filters,
            .count = seg->width,
        };
        convi_write_row(s->ctx->kernels, &s->problem, t->operands, &row);
    }
}

static void run_kernel(const convi_sweep *s, const convi_direct_pass *pass)
{
    void (*const run)(const convi_direct_pass *) =
        s->compensates ? s->kernel->run_compensated : s->kernel->run;
    run(pass);
    if (!s->scaled_weights || !convi_take_overflow())
        return;
    const convi_unscaling how = {s->scale, pass->bias, pass->clamp ? pass->low : -INFINITY,
                                 pass->clamp ? pass->high : INFINITY};
    convi_direct_pass scaled = *pass;
    scaled.weights = s->scaled_weights + (pass->weights - s->pass.weights);
    scaled.bias = NULL;
    scaled.clamp = false;
    scaled.unscaling = &how;
    run(&scaled);
    convi_take_overflow(); /* Some outputs may truly be too large. */
}

/* `pass` is the task's, and has the rows to prefetch. */
static void compute(const task *t, const segment *seg, convi_direct_pass *pass, char **out)
{
    const convi_sweep *s = t->sweep;
    char *to = s->stores_directly ? output_at(t, seg->x) : t->memory + s->memory.sums;
    const ptrdiff_t coming_rows = pass->ahead.count, block = t->group * s->group_blocks;
    pass->width = seg->width;
    pass->ahead.start = seg->x * s->prefetch_stride;
    pass->stream = s->pass.stream && starts_cache_line(to);
    pass->weights = s->pass.weights + block * s->block_weights;
    ptrdiff_t filter = block * s->kernel->filters;

    for (ptrdiff_t group = 0; group < s->bundle; group++) {
        pass->lines = seg->lines + group * pass->channels * s->depth;
        for (ptrdiff_t f = 0; f < s->group_filters; f += s->kernel->filters) {
            aim(s, to + (group * s->group_filters + f) * s->out_filter_bytes, t->end_row - t->row,
                s->group_filters - f, out);
            pass->bias = s->pass.bias ? s->pass.bias + filter : NULL;
            run_kernel(s, pass);
            pass->weights += s->block_weights;
            filter += s->kernel->filters;
            pass->ahead.count = 0;
        }
    }
    pass->ahead.count = coming_rows;
    if (!s->stores_directly)
        write_sums(t, seg);
}

static void run_task(const void *argument, ptrdiff_t index, int worker)
{
    task t = *(const task *)argument;
    const convi_sweep *s = t.sweep;
    const convi_problem *p = &s->problem;

    const ptrdiff_t x = convi_take_index(&index, s->tiles) * s->tile;
    t.phase = convi_take_index(&index, s->row_phases);
    t.row = convi_take_index(&index, s->bands) * s->band;
    t.end_row = convi_min(t.row + s->band, convi_div_up(p->out.h - t.phase, s->row_phases));
    if (t.row >= t.end_row)
        return;
    const ptrdiff_t bundle = convi_take_index(&index, p->groups / s->bundle);
    t.n = index;
    t.group = bundle * s->bundle;
    t.filter = bundle * s->filters;
    t.in += convi_byte_offset(&p->in, t.n, bundle * s->channels, 0, 0);
    t.out += convi_byte_offset(&p->out, t.n, t.filter, 0, 0);
    t.memory += worker * s->memory.size;
    cut_tile(&t, x, convi_min(x + s->tile, p->out.w));
    if (s->keeps_image)
        filter_image(&t);

    char *out[MAX_BLOCK_LINES];
    convi_direct_pass pass = s->pass;
    pass.out = out;
    const ptrdiff_t fresh = convi_min(s->kernel->rows * s->row_stride, s->depth);
    for (ptrdiff_t needed = s->depth; t.row < t.end_row; t.row += s->kernel->rows, needed = fresh) {
        advance(&t, needed);
        pass.ahead = look_ahead(&t, fresh);
        for (int i = 0; i < t.segment_count; i++)
            compute(&t, t.segments + i, &pass, out);
    }
    if (s->pass.stream)
        s->ctx->kernels->fence();
}

conv_status convi_sweep_run(const convi_op *op, const convi_operands *operands)
{
    const convi_sweep *s = (const convi_sweep *)op;
    const convi_problem *p = &s->problem;
    const task common = {.sweep = s,
                         .operands = operands,
                         .memory = convi_aligned_workspace(operands),
                         .in = convi_pointer(operands->in),
                         .out = convi_pointer(operands->out),
                         .row_bytes = convi_byte_offset(&p->in, 0, 0, 1, 0),
                         .channel_bytes = convi_byte_offset(&p->in, 0, 1, 0, 0)};
    convi_parallel_for(s->ctx, s->workers, s->bands * convi_sweep_tasks_per_band(s), run_task,
                       &common);
    return CONV_OK;
}
