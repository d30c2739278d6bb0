/* Cuts a layer into blocks, and runs them. */
#include "cpu/layer/layer.h"

#include <string.h>

enum {
    MAX_REACH = 4096,         /* Of a window, a stride or a padding. */
    MAX_WORKSPACE = 7 << 20,  /* Per worker. */
    STAGED_BYTES = 320 << 10, /* Most of Zen 3's L2. */
    LEAST_PIXELS = 48, /* Blocks grow past the cache rather than read the weights for fewer. */
    EVEN_BLOCKS = 16,  /* With so many for each worker, an odd one does not matter. */
    MOST_TASKS = 8     /* For each worker. */
};

static bool is_near(const convi_axis *axis, ptrdiff_t size, ptrdiff_t outputs)
{
    return convi_window_span(axis) <= MAX_REACH && axis->stride <= MAX_REACH &&
           axis->pad <= MAX_REACH && (outputs - 1) * axis->stride - size <= MAX_REACH;
}

bool convi_layer_applies(const convi_problem *p, const char **why)
{
    *why = "it takes no separable filter";
    if (!p->weights)
        return false;
    *why = "it takes windows, strides and paddings of at most 4096 pixels";
    return is_near(&p->y, p->in.h, p->out.h) && is_near(&p->x, p->in.w, p->out.w);
}

static bool is_one_to_one(const convi_axis *axis, ptrdiff_t inputs, ptrdiff_t outputs)
{
    return axis->taps == 1 && axis->stride == 1 && axis->pad == 0 && inputs == outputs;
}

bool convi_is_pointwise(const convi_problem *p)
{
    return is_one_to_one(&p->y, p->in.h, p->out.h) && is_one_to_one(&p->x, p->in.w, p->out.w);
}

static bool has_pixels(const convi_layout *layout)
{
    return layout->type == CONV_F32 && (layout->c_step == 1 || layout->c == 1);
}

static bool is_padded(const convi_axis *axis, ptrdiff_t size, ptrdiff_t outputs)
{
    return axis->pad > 0 || (outputs - 1) * axis->stride + convi_window_span(axis) > size;
}

static ptrdiff_t inputs_under(const convi_block_axis *a, const convi_axis *axis, ptrdiff_t outputs)
{
    return (outputs - 1) * a->stride + (axis->taps - 1) * a->dilation + 1;
}

static bool needs_border(const convi_layer *l, bool vertical)
{
    const convi_problem *p = &l->problem;
    const bool zeros = p->border == CONV_BORDER_CONSTANT && p->border_value == 0;
    return vertical ? is_padded(&p->y, p->in.h, p->out.h) && !(zeros && l->skips_rows)
                    : is_padded(&p->x, p->in.w, p->out.w) && !(zeros && l->skips_columns);
}

static void cut_axis(convi_block_axis *a, const convi_axis *axis, ptrdiff_t outputs, ptrdiff_t size,
                     bool staged)
{
    a->size = convi_min(size, outputs);
    a->count = convi_div_up(outputs, a->size);
    a->stride = axis->stride;
    a->dilation = axis->dilation;
    a->period = a->jump = PTRDIFF_MAX;
    const ptrdiff_t under_tap = (a->size - 1) * axis->stride + 1;
    if (staged && axis->stride > convi_window_span(axis)) {
        a->stride = a->period = convi_window_span(axis);
        a->jump = axis->stride;
    } else if (staged && axis->dilation > under_tap) {
        a->dilation = a->period = under_tap;
        a->jump = axis->dilation;
    }
}

/*
 * Long pixels start on a line of the cache, where that wastes little. Pixels that lie a multiple of
 * 1 KB apart would crowd into few of its sets.
 */
static ptrdiff_t pixel_pitch(ptrdiff_t channels)
{
    if (channels > 4 * CONVI_LINE_FLOATS)
        channels = convi_round_up(channels, CONVI_LINE_FLOATS);
    return channels % 256 == 0 ? channels + CONVI_LINE_FLOATS : channels;
}

/* A size past MAX_WORKSPACE only needs to stay past it. */
static ptrdiff_t bounded(double size)
{
    return (ptrdiff_t)fmin(size, MAX_WORKSPACE);
}

static ptrdiff_t array_bytes(ptrdiff_t rows, ptrdiff_t row_floats)
{
    return convi_round_up(bounded((double)rows * (double)row_floats * sizeof(float)),
                          CONVI_ALIGNMENT);
}

static void cut(convi_layer *l, ptrdiff_t rows, ptrdiff_t columns)
{
    const convi_problem *p = &l->problem;
    convi_block_axis *y = &l->y, *x = &l->x;
    *y = (convi_block_axis){
        .in_step = p->in.h_step, .out_step = p->out.h_step, .residual_step = p->residual.h_step};
    *x = (convi_block_axis){
        .in_step = p->in.w_step, .out_step = p->out.w_step, .residual_step = p->residual.w_step};
    cut_axis(y, &p->y, p->out.h, rows, l->stages_input);
    cut_axis(x, &p->x, p->out.w, columns, l->stages_input);
    if (l->stages_input) {
        x->in_step = pixel_pitch(convi_max(p->in.c, l->least_channels));
        y->has_border = needs_border(l, true) || y->jump != y->period;
        x->has_border = needs_border(l, false) || x->jump != x->period;
        const ptrdiff_t under = inputs_under(x, &p->x, x->size);
        const ptrdiff_t kept = x->has_border ? under : convi_min(under, p->in.w);
        y->in_step = bounded((double)x->in_step * (double)kept);
        l->staged_input_bytes = array_bytes(inputs_under(y, &p->y, y->size), y->in_step);
    }
    if (l->stages_output) {
        x->out_step = pixel_pitch(p->out.c);
        y->out_step = bounded((double)x->out_step * (double)x->size);
        l->staged_output_bytes = array_bytes(y->size, y->out_step);
    }
    l->worker_bytes = l->staged_input_bytes + l->staged_output_bytes +
                      convi_round_up(bounded(l->scratch_bytes), CONVI_ALIGNMENT);
}

/* The size of each of `parts` nearly equal parts. */
static ptrdiff_t part_of(ptrdiff_t whole, ptrdiff_t parts, ptrdiff_t unit)
{
    return convi_round_up(convi_div_up(whole, parts), unit);
}

static bool is_too_large(const convi_layer *l)
{
    return l->worker_bytes >= MAX_WORKSPACE ||
           (size_t)l->worker_bytes + CONVI_ALIGNMENT > l->problem.workspace_limit ||
           (l->staged_input_bytes + l->staged_output_bytes > STAGED_BYTES &&
            l->y.size * l->x.size >= 2 * convi_max(l->least_pixels, LEAST_PIXELS));
}

/* Long rows suit the memory, but a block of few rows stages mostly those of its neighbours. */
static bool shrink(convi_layer *l)
{
    const convi_problem *p = &l->problem;
    const bool rows = l->y.size > l->unit_rows, columns = l->x.size > l->unit_columns;
    const bool flat = l->y.size < 4 * (p->y.taps - 1) && l->x.size > 8 * l->y.size;
    if (rows && !(columns && flat))
        cut(l, part_of(l->y.size, 2, l->unit_rows), l->x.size);
    else if (columns)
        cut(l, l->y.size, part_of(l->x.size, 2, l->unit_columns));
    return rows || columns;
}

bool convi_layer_design(convi_layer *l, const char **why)
{
    const convi_problem *p = &l->problem;
    if (!l->is_planar) {
        l->stages_input = !has_pixels(&p->in) || p->in.c < l->least_channels ||
                          needs_border(l, true) || needs_border(l, false);
        l->stages_output = !has_pixels(&p->out) || (p->has_residual && !has_pixels(&p->residual));
    }

    const ptrdiff_t columns =
        part_of(p->out.w, convi_div_up(p->out.w, l->most_columns), l->unit_columns);
    const ptrdiff_t tallest = convi_div_up(l->best_pixels, convi_min(columns, p->out.w));
    cut(l, part_of(p->out.h, convi_div_up(p->out.h, tallest), l->unit_rows), columns);
    while (is_too_large(l) && shrink(l))
        continue;
    *why = "the pixels that it keeps would not fit its workspace";
    return l->worker_bytes < MAX_WORKSPACE;
}

static ptrdiff_t block_count(const convi_layer *l)
{
    return l->problem.out.n * l->y.count * l->x.count;
}

/* In multiply-adds of one lane, for each sample. */
static double staging_work(const convi_layer *l, const convi_layout *layout)
{
    const ptrdiff_t lanes = l->ctx->kernels->lanes;
    if (layout->c_step == 1 || layout->c == 1)
        return layout == &l->problem.in ? 4 : 4 * (double)lanes;
    return layout->c >= lanes ? 14 : 2 * (double)lanes;
}

double convi_layer_seconds(const convi_layer *l)
{
    const convi_problem *p = &l->problem;
    const double floats = (double)block_count(l) / sizeof(float);
    return l->compute_seconds +
           convi_cpu_seconds(l->ctx->kernels,
                             floats * ((double)l->staged_input_bytes * staging_work(l, &p->in) +
                                       (double)l->staged_output_bytes * staging_work(l, &p->out)));
}

static ptrdiff_t units_of(const convi_layer *l)
{
    return convi_div_up(l->problem.out.c, l->unit_filters);
}

/*
 * A task is a run of units, counted through the filters of one block after another. Tasks that
 * split a block each read its input, and every block reads all the weights, so more blocks are cut
 * where the weights are the smaller, or the units cannot be shared evenly. Several tasks to a
 * worker even out unequal cores, but on Zen 3 they cost a 1 ms layer up to 15%, as its data moves
 * between the caches.
 */
static void share_out(convi_layer *l)
{
    static const double TASK_SECONDS = 1e-3;
    const convi_problem *p = &l->problem;
    const ptrdiff_t workers = l->workers, blocks = block_count(l);
    const bool light = l->weight_bytes < 2 * convi_packed_bytes(&p->in) / (double)blocks;
    const ptrdiff_t all = blocks * units_of(l);
    const bool uneven = all < EVEN_BLOCKS * workers && all % workers != 0 &&
                        2 * p->out.h * p->out.w >= LEAST_PIXELS * workers;
    if (blocks < EVEN_BLOCKS * workers && (light || uneven || all < 2 * workers)) {
        const ptrdiff_t even = workers / convi_gcd(workers, p->out.n * l->x.count);
        const ptrdiff_t rows = part_of(p->out.h, convi_round_up(l->y.count, even), l->unit_rows);
        cut(l, convi_min(rows, l->y.size), l->x.size);
    }
    const double each = fmin(convi_layer_seconds(l) / (double)workers / TASK_SECONDS, MOST_TASKS);
    l->tasks = convi_min(workers * convi_max((ptrdiff_t)each, 1), block_count(l) * units_of(l));
}

static convi_extent extent_of(const convi_block_axis *a, const convi_axis *axis, ptrdiff_t first,
                              ptrdiff_t outputs, ptrdiff_t size)
{
    convi_extent e = {.outputs = convi_min(a->size, outputs - first)};
    e.end = inputs_under(a, axis, e.outputs);
    if (!a->has_border) {
        const ptrdiff_t start = first * axis->stride - axis->pad;
        e.begin = convi_clamp(-start, 0, e.end);
        e.end = convi_clamp(size - start, e.begin, e.end);
    }
    return e;
}

static void find_input(const convi_layer *l, const convi_operands *operands, convi_place at,
                       convi_block *b)
{
    const convi_problem *p = &l->problem;
    const ptrdiff_t y = convi_clamp(at.y * p->y.stride - p->y.pad, 0, p->in.h - 1);
    const ptrdiff_t x = convi_clamp(at.x * p->x.stride - p->x.pad, 0, p->in.w - 1);
    b->in = (const float *)(convi_pointer(operands->in) + convi_byte_offset(&p->in, at.n, 0, y, x));

    const ptrdiff_t rows = l->y.size * p->y.stride, next = y + convi_max(rows, p->y.taps);
    if (l->x.count == 1 && p->in.c_step <= 1 && p->in.h_step == p->in.w * p->in.c && next < p->in.h)
        b->next_input = (convi_span){
            (uintptr_t)convi_pointer(operands->in) + convi_byte_offset(&p->in, at.n, 0, next, 0),
            convi_byte_offset(&p->in, 0, 0, convi_min(rows, p->in.h - next), 0)};
}

static convi_sink sink_of(const convi_layer *l, const convi_operands *operands, convi_place at,
                          float *staged)
{
    const convi_problem *p = &l->problem;
    convi_sink sink = {staged, NULL, convi_has_clamp(p), p->clamp_min, p->clamp_max};
    if (l->stages_output) {
        sink.clamp &= !p->has_residual;
        return sink;
    }
    sink.out =
        (float *)(convi_pointer(operands->out) + convi_byte_offset(&p->out, at.n, 0, at.y, at.x));
    if (p->has_residual)
        sink.residual = (const float *)(convi_pointer(operands->residual) +
                                        convi_byte_offset(&p->residual, at.n, 0, at.y, at.x));
    return sink;
}

typedef struct layer_run {
    const convi_layer *layer;
    const convi_operands *operands;
} layer_run;

static void run_block(const layer_run *run, ptrdiff_t index, ptrdiff_t first_unit,
                      ptrdiff_t end_unit, int worker)
{
    const convi_layer *l = run->layer;
    const convi_problem *p = &l->problem;
    convi_place at;
    at.x = convi_take_index(&index, l->x.count) * l->x.size;
    at.y = convi_take_index(&index, l->y.count) * l->y.size;
    at.n = index;

    char *input = NULL, *output = NULL;
    convi_block block = {.at = at,
                         .y = extent_of(&l->y, &p->y, at.y, p->out.h, p->in.h),
                         .x = extent_of(&l->x, &p->x, at.x, p->out.w, p->in.w),
                         .first_filter = first_unit * l->unit_filters,
                         .end_filter = convi_min(end_unit * l->unit_filters, p->out.c)};
    if (l->worker_bytes > 0) {
        input = convi_aligned_workspace(run->operands) + worker * l->worker_bytes;
        output = input + l->staged_input_bytes;
        block.scratch = output + l->staged_output_bytes;
    }
    block.sink = sink_of(l, run->operands, at, (float *)output);
    if (l->is_planar)
        block.in = (const float *)convi_pointer(run->operands->in) + at.n * p->in.n_step;
    else
        find_input(l, run->operands, at, &block);
    if (l->stages_input) {
        convi_stage_input(l, run->operands, &block, (float *)input);
        block.in = (const float *)input;
    }
    l->compute(l, &block);
    if (l->stages_output)
        convi_unstage_output(l, run->operands, &block);
}

static void run_task(const void *argument, ptrdiff_t task, int worker)
{
    const layer_run *run = argument;
    const convi_layer *l = run->layer;
    const ptrdiff_t units = units_of(l), all = block_count(l) * units;
    const ptrdiff_t each = all / l->tasks, longer = all % l->tasks;
    const ptrdiff_t first = task * each + convi_min(task, longer);
    const ptrdiff_t end = first + each + (task < longer);
    for (ptrdiff_t block = first / units; block * units < end; block++)
        run_block(run, block, convi_max(first - block * units, 0),
                  convi_min(end - block * units, units), worker);
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const convi_layer *l = (const convi_layer *)op;
    const layer_run argument = {l, operands};
    convi_parallel_for(l->ctx, l->workers, l->tasks, run_task, &argument);
    return CONV_OK;
}

static void destroy(convi_op *op)
{
    convi_layer *l = (convi_layer *)op;
    for (int i = 0; i < CONVI_COUNT(l->arrays); i++)
        convi_free(l->ctx, l->arrays[i]);
    convi_free(l->ctx, l);
}

void *convi_layer_create(const convi_layer *design, size_t bytes)
{
    convi_layer *l = convi_allocate(design->ctx, 1, bytes);
    if (!l)
        return NULL;
    memcpy(l, design, bytes);
    const size_t limit = l->problem.workspace_limit;
    l->workers = convi_workers_for(l->ctx, convi_layer_seconds(l), (size_t)l->worker_bytes,
                                   limit > CONVI_ALIGNMENT ? limit - CONVI_ALIGNMENT : 0);
    l->tasks = 1;
    if (l->workers > 1)
        share_out(l);
    l->op = (convi_op){.run = run, .destroy = destroy};
    if (l->worker_bytes > 0)
        l->op.workspace_bytes = l->workers * (size_t)l->worker_bytes + CONVI_ALIGNMENT;
    return l;
}

conv_status convi_layer_deliver(convi_layer *layer, int arrays, convi_op **op)
{
    for (int i = 0; i < arrays; i++)
        if (!layer->arrays[i]) {
            destroy(&layer->op);
            return CONV_ERR_MEMORY;
        }
    *op = &layer->op;
    return CONV_OK;
}
