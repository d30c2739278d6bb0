/* Chooses a layer's block size, and partitions the blocks among the threads. */
#include "cpu/layer/layer.h"

enum {
    MAX_DISTANCE = 4096,      /* Of a window, a stride or a padding. */
    STAGED_BYTES = 320 << 10, /* Most of Zen 3's L2. */
    MIN_PIXELS = 48,  /* Blocks outgrow the cache rather than read the weights for fewer pixels. */
    EVEN_BLOCKS = 16, /* With this many per worker, one more or less does not matter. */
    MAX_TASKS = 8     /* For each worker. */
};

static bool is_within_limits(const convi_axis *axis, ptrdiff_t size, ptrdiff_t outputs)
{
    return convi_window_span(axis) <= MAX_DISTANCE && axis->stride <= MAX_DISTANCE &&
           axis->pad <= MAX_DISTANCE && (outputs - 1) * axis->stride - size <= MAX_DISTANCE;
}

const char *convi_layer_why_not(const convi_problem *p)
{
    if (p->excludes_layers)
        return "its partial sums could overflow";
    if (!p->weights)
        return "it takes no separable filter";
    if (!is_within_limits(&p->y, p->in.h, p->out.h) || !is_within_limits(&p->x, p->in.w, p->out.w))
        return "it takes windows, strides and paddings of at most 4096 pixels";
    return NULL;
}

static bool is_one_to_one(const convi_axis *axis, ptrdiff_t inputs, ptrdiff_t outputs)
{
    return axis->taps == 1 && axis->stride == 1 && axis->pad == 0 && inputs == outputs;
}

bool convi_is_pointwise(const convi_problem *p)
{
    return is_one_to_one(&p->y, p->in.h, p->out.h) && is_one_to_one(&p->x, p->in.w, p->out.w);
}

static bool is_channels_last(const convi_layout *layout)
{
    return layout->type == CONV_F32 && (layout->c_stride == 1 || layout->c == 1);
}

static bool is_padded(const convi_axis *axis, ptrdiff_t size, ptrdiff_t outputs)
{
    return axis->pad > 0 || convi_input_span(axis, outputs) > size;
}

static bool needs_border(const convi_layer *l, bool vertical)
{
    const convi_problem *p = &l->problem;
    const bool zeros = p->border == CONV_BORDER_CONSTANT && p->border_value == 0;
    return vertical ? is_padded(&p->y, p->in.h, p->out.h) && !(zeros && l->skips_rows)
                    : is_padded(&p->x, p->in.w, p->out.w) && !(zeros && l->skips_columns);
}

bool convi_stages_input(const convi_layer *l)
{
    const convi_layout *in = &l->problem.in;
    return !l->is_planar && (!is_channels_last(in) || in->c < l->min_channels ||
                             needs_border(l, true) || needs_border(l, false));
}

bool convi_stages_output(const convi_layer *l)
{
    const convi_problem *p = &l->problem;
    return !l->is_planar &&
           (!is_channels_last(&p->out) ||
            (p->epilogue.has_residual && !is_channels_last(&p->epilogue.residual)));
}

static void set_axis_block_size(convi_block_axis *a, const convi_axis *axis, ptrdiff_t outputs,
                                ptrdiff_t size, bool staged)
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
 * The stride of staged pixels. Those of many channels are aligned to cache lines, which wastes
 * little. A multiple of 1 KB is avoided, since it would use few of the cache's sets.
 */
static ptrdiff_t pixel_stride(ptrdiff_t channels)
{
    if (channels > 4 * CONVI_LINE_FLOATS)
        channels = convi_round_up(channels, CONVI_LINE_FLOATS);
    return channels % 256 == 0 ? channels + CONVI_LINE_FLOATS : channels;
}

/* Saturates a size at CONVI_WORKER_BUDGET, so that products of sizes cannot overflow. */
static ptrdiff_t bounded(double size)
{
    return (ptrdiff_t)fmin(size, CONVI_WORKER_BUDGET);
}

static ptrdiff_t array_bytes(ptrdiff_t rows, ptrdiff_t row_floats)
{
    return convi_round_up(bounded((double)rows * (double)row_floats * sizeof(float)),
                          CONVI_ALIGNMENT);
}

static void set_block_size(convi_layer *l, ptrdiff_t rows, ptrdiff_t columns)
{
    const convi_problem *p = &l->problem;
    convi_block_axis *y = &l->y, *x = &l->x;
    *y = (convi_block_axis){.in_stride = p->in.h_stride,
                            .out_stride = p->out.h_stride,
                            .residual_stride = p->epilogue.residual.h_stride};
    *x = (convi_block_axis){.in_stride = p->in.w_stride,
                            .out_stride = p->out.w_stride,
                            .residual_stride = p->epilogue.residual.w_stride};
    set_axis_block_size(y, &p->y, p->out.h, rows, l->stages_input);
    set_axis_block_size(x, &p->x, p->out.w, columns, l->stages_input);
    if (l->stages_input) {
        x->in_stride = pixel_stride(convi_max(p->in.c, l->min_channels));
        y->has_border = needs_border(l, true) || y->jump != y->period;
        x->has_border = needs_border(l, false) || x->jump != x->period;
        const ptrdiff_t under = convi_inputs_under(x, &p->x, x->size);
        const ptrdiff_t kept = x->has_border ? under : convi_min(under, p->in.w);
        y->in_stride = bounded((double)x->in_stride * (double)kept);
        l->staged_input_bytes = array_bytes(convi_inputs_under(y, &p->y, y->size), y->in_stride);
    }
    if (l->stages_output) {
        x->out_stride = pixel_stride(p->out.c);
        y->out_stride = bounded((double)x->out_stride * (double)x->size);
        l->staged_output_bytes = array_bytes(y->size, y->out_stride);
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
    return l->worker_bytes >= CONVI_WORKER_BUDGET ||
           (size_t)l->worker_bytes + CONVI_ALIGNMENT > l->problem.workspace_limit ||
           (l->staged_input_bytes + l->staged_output_bytes > STAGED_BYTES &&
            l->y.size * l->x.size >= 2 * convi_max(l->min_pixels, MIN_PIXELS));
}

/*
 * Halves the block along one axis, or returns false. Long rows suit the memory, but the input of a
 * block with few rows is mostly halo.
 */
static bool shrink(convi_layer *l)
{
    const convi_problem *p = &l->problem;
    const bool rows = l->y.size > l->unit_rows, columns = l->x.size > l->unit_columns;
    const bool flat = l->y.size < 4 * (p->y.taps - 1) && l->x.size > 8 * l->y.size;
    if (rows && !(columns && flat))
        set_block_size(l, part_of(l->y.size, 2, l->unit_rows), l->x.size);
    else if (columns)
        set_block_size(l, l->y.size, part_of(l->x.size, 2, l->unit_columns));
    return rows || columns;
}

static void choose_blocks(convi_layer *l)
{
    const convi_problem *p = &l->problem;
    l->stages_input = convi_stages_input(l);
    l->stages_output = convi_stages_output(l);

    const ptrdiff_t columns = convi_balanced_size(p->out.w, l->max_columns, l->unit_columns);
    const ptrdiff_t tallest = convi_div_up(l->target_pixels, convi_min(columns, p->out.w));
    set_block_size(l, convi_balanced_size(p->out.h, tallest, l->unit_rows), columns);
    while (is_too_large(l) && shrink(l))
        continue;
}

/* The cost of staging one sample, in scalar multiply-adds. */
static double staging_work(const convi_layer *l, const convi_layout *layout)
{
    enum { COPY = 4, TRANSPOSE = 14, SCALAR_COPY_VECTORS = 2 };
    const double lanes = l->base.kernels->lanes;
    if (layout->c_stride == 1 || layout->c == 1)
        return layout == &l->problem.in ? COPY : COPY * lanes;
    return (double)layout->c >= lanes ? TRANSPOSE : SCALAR_COPY_VECTORS * lanes;
}

static double total_seconds(const convi_layer *l)
{
    const convi_problem *p = &l->problem;
    const double floats = (double)convi_block_count(l) / sizeof(float);
    return l->compute_seconds +
           convi_cpu_seconds(l->base.kernels,
                             floats * ((double)l->staged_input_bytes * staging_work(l, &p->in) +
                                       (double)l->staged_output_bytes * staging_work(l, &p->out)));
}

convi_estimate convi_layer_configure(convi_layer *l)
{
    choose_blocks(l);
    if (l->worker_bytes >= CONVI_WORKER_BUDGET)
        return convi_decline("the pixels that it keeps would not fit its workspace");
    return convi_takes(total_seconds(l));
}

/*
 * A task is a range of (block, filter unit) pairs, with the filters varying fastest. Tasks that
 * split a block each read its input, and every block reads all the weights. So blocks are made
 * smaller if the weights are the smaller operand, or if the pairs do not divide evenly. Several
 * tasks per worker balance unequal cores, but on Zen 3 they cost a 1 ms layer up to 15%, as its
 * data moves between caches.
 */
static ptrdiff_t choose_tasks(convi_layer *l, ptrdiff_t workers)
{
    static const double TASK_SECONDS = 1e-3;
    const convi_problem *p = &l->problem;
    const ptrdiff_t blocks = convi_block_count(l);
    const bool has_small_weights =
        l->weight_bytes < 2 * convi_packed_bytes(&p->in) / (double)blocks;
    const ptrdiff_t all = blocks * convi_filter_units(l);
    const bool uneven = all < EVEN_BLOCKS * workers && all % workers != 0 &&
                        2 * p->out.h * p->out.w >= MIN_PIXELS * workers;
    if (blocks < EVEN_BLOCKS * workers && (has_small_weights || uneven || all < 2 * workers)) {
        const ptrdiff_t even = workers / convi_gcd(workers, p->out.n * l->x.count);
        const ptrdiff_t rows = part_of(p->out.h, convi_round_up(l->y.count, even), l->unit_rows);
        const convi_block_axis whole = l->y;
        set_block_size(l, convi_min(rows, whole.size), l->x.size);
        /* Multiplying zero padding instead of skipping it could change a result. */
        if (l->y.has_border != whole.has_border)
            set_block_size(l, whole.size, l->x.size);
    }
    const double each = fmin(total_seconds(l) / (double)workers / TASK_SECONDS, MAX_TASKS);
    return convi_min(workers * convi_max((ptrdiff_t)each, 1),
                     convi_block_count(l) * convi_filter_units(l));
}

conv_status convi_layer_finish(void *self, const convi_problem *problem)
{
    convi_layer *l = self;
    convi_partition *p = &l->base.partition;
    /* The tasks depend on the number of workers, so that is first found for a task per thread. */
    const convi_work work = {total_seconds(l), l->base.ctx->threads, 1,
                             .worker_bytes = l->worker_bytes};
    convi_cpu_schedule(&l->base, problem, work);
    p->tasks = p->workers > 1 ? choose_tasks(l, p->workers) : 1;
    p->worker_bytes = l->worker_bytes;
    l->pack(l);
    return l->base.zone.status == CONV_OK ? CONV_OK : CONV_ERR_MEMORY;
}
