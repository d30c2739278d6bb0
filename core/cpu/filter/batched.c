/*
 * The batched algorithm, for many small images whose rows are too short for vectors. It transposes
 * a group of them into the interleaved channels of one image, has another algorithm filter or pool
 * that, and transposes the result back.
 */
#include "cpu/pool/pool.h"
#include "kernels/layer/layer.h"

#include <string.h>

enum {
    MIN_GROUP = 16, /* The number of items in a group is a power of four. */
    MAX_GROUP = 256,
    GROUP_BYTES = 32 << 10
};

/* An item is a plane, or an image of a few interleaved channels. */
typedef struct batched_op {
    convi_cpu_op base;
    conv_context serial; /* For the inner operation, which runs within a task. */
    convi_layout in, out;
    ptrdiff_t pixel, items, group;
    ptrdiff_t buffer_bytes; /* A worker has three buffers, and the inner workspace. */
    double seconds;
} batched_op;
CONVI_ASSERT_CONFIG_FITS(batched_op);

/* The items that one pass takes, and the worker's buffers. */
typedef struct group {
    const batched_op *op;
    ptrdiff_t first, count;
    char *buffers[3];
} group;

static ptrdiff_t item_samples(const batched_op *op, const convi_layout *layout)
{
    return layout->h * layout->w * op->pixel;
}

static ptrdiff_t item_offset(const batched_op *op, const convi_layout *layout, ptrdiff_t item)
{
    const ptrdiff_t planes = layout->c / op->pixel;
    return convi_byte_offset(layout, item / planes, item % planes, 0, 0);
}

/* Whether the group is full, and contiguous in the tensor. */
static bool is_contiguous(const group *g, const convi_layout *l)
{
    const ptrdiff_t samples = item_samples(g->op, l), planes = l->c / g->op->pixel;
    return g->count == g->op->group && (l->h == 1 || l->h_stride == l->w * g->op->pixel) &&
           (planes == 1 || l->c_stride == samples) &&
           (l->n == 1 || l->n_stride == planes * samples);
}

/* Copies the group's items from a tensor into a contiguous buffer if `packs`, or else back. */
static void copy_rows(const group *g, const convi_layout *l, char *tensor, char *packed, bool packs)
{
    const ptrdiff_t samples = l->w * g->op->pixel, rows = l->h_stride == samples ? 1 : l->h;
    const ptrdiff_t bytes = l->h / rows * samples * convi_element_bytes(l);
    for (ptrdiff_t i = 0; i < g->count; i++) {
        char *row = tensor + item_offset(g->op, l, g->first + i);
        for (ptrdiff_t y = 0; y < rows; y++, packed += bytes) {
            char *at = row + convi_byte_offset(l, 0, 0, y, 0);
            memcpy(packs ? packed : at, packs ? at : packed, bytes);
        }
    }
    if (packs)
        memset(packed, 0, (g->op->group - g->count) * rows * bytes);
}

/*
 * Transposes [item][sample] to [sample][item], or back. Narrow samples take one four-way perfect
 * shuffle for each factor of four in the group, alternating between the buffers.
 */
static void transpose(const group *g, const convi_layout *l, bool back, const char *from, char *to)
{
    const convi_kernels *kernels = g->op->base.kernels;
    const ptrdiff_t items = g->op->group, samples = item_samples(g->op, l);
    if (convi_element_bytes(l) == sizeof(float)) {
        const ptrdiff_t rows = back ? samples : items, columns = back ? items : samples;
        kernels->layer->transpose((const float *)from, columns, rows, columns, (float *)to, rows);
        return;
    }
    for (ptrdiff_t left = items; left > 1; left /= 4) {
        char *next = left == 4 ? to : g->buffers[from == g->buffers[1] ? 2 : 1];
        (back ? kernels->line->unshuffle : kernels->line->shuffle)(l->type, from,
                                                                   items / 4 * samples, next);
        from = next;
    }
}

static void run_group(const group *g, const convi_operands *operands)
{
    const batched_op *op = g->op;
    char *in = convi_pointer(operands->in), *out = convi_pointer(operands->out);
    const bool reads_in_place = is_contiguous(g, &op->in),
               writes_in_place = is_contiguous(g, &op->out);
    if (!reads_in_place)
        copy_rows(g, &op->in, in, g->buffers[1], true);
    transpose(g, &op->in, false,
              reads_in_place ? in + item_offset(op, &op->in, g->first) : g->buffers[1],
              g->buffers[0]);

    const convi_operands inner = {.in = {g->buffers[0]},
                                  .out = {g->buffers[1]},
                                  .workspace = {g->buffers[2] + op->buffer_bytes}};
    op->base.inner[0]->run(op->base.inner[0], &inner); /* The CPU's operations cannot fail. */

    transpose(g, &op->out, true, g->buffers[1],
              writes_in_place ? out + item_offset(op, &op->out, g->first) : g->buffers[0]);
    if (!writes_in_place)
        copy_rows(g, &op->out, out, g->buffers[0], false);
}

/* The rows of the partition are groups. */
static void run_task(const void *self, convi_cpu_task task)
{
    const batched_op *op = self;
    char *memory = task.memory;
    group g = {op, .buffers = {memory, memory + op->buffer_bytes, memory + 2 * op->buffer_bytes}};
    for (ptrdiff_t i = task.first_row; i < task.end_row; i++) {
        g.first = i * op->group;
        g.count = convi_min(op->group, op->items - g.first);
        run_group(&g, task.operands);
    }
}

typedef struct inner_problem {
    convi_problem problem;
    float bias[MAX_GROUP * CONVI_MAX_INTERLEAVE];
} inner_problem;

static void describe_inner(const batched_op *op, const convi_problem *p, inner_problem *inner)
{
    const size_t own_bytes = 3 * (size_t)op->buffer_bytes + 2 * CONVI_ALIGNMENT;
    convi_problem *q = &inner->problem;
    *q = *p;
    q->groups = op->group * op->pixel;
    q->in = convi_packed_pixels(p->in.type, q->groups, p->in.h, p->in.w);
    q->out = convi_packed_pixels(p->out.type, q->groups, p->out.h, p->out.w);
    q->workspace_limit = p->workspace_limit > own_bytes ? p->workspace_limit - own_bytes : 0;
    q->excludes_layers =
        p->in.type == CONV_F32 && !p->is_blur && convi_has_weights(p) && convi_filter_scale(p) < 1;
    q->epilogue.bias = inner->bias;
    for (ptrdiff_t c = 0; c < q->groups; c++)
        inner->bias[c] = p->epilogue.bias ? p->epilogue.bias[0] : 0;
}

static conv_status finish(void *self, const convi_problem *p)
{
    batched_op *op = self;
    inner_problem inner;
    describe_inner(op, p, &inner);
    const conv_status status = convi_op_create(&op->serial, &inner.problem, NULL, op->base.inner);
    if (status != CONV_OK)
        return status;
    const ptrdiff_t inner_bytes = (ptrdiff_t)op->base.inner[0]->workspace_bytes;
    const convi_work work = {op->seconds, 1, convi_div_up(op->items, op->group),
                             .worker_bytes = 3 * op->buffer_bytes +
                                             convi_round_up(inner_bytes, CONVI_ALIGNMENT)};
    convi_cpu_schedule(&op->base, p, work);
    return CONV_OK;
}

const char *convi_why_not_batched(const convi_problem *p)
{
    if (convi_has_weights(p) && (p->epilogue.has_residual || !convi_channels_alike(p)))
        return "it needs one kernel for all channels, and no residual";
    if (convi_pixel_samples(p) > CONVI_MAX_INTERLEAVE || !convi_has_packed_rows(p))
        return "it needs packed rows, planar or with up to 4 channels interleaved, in and out";
    return NULL;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const double per_group = 100e-9, transpose_multiply_adds = 12; /* The latter for each sample. */
    const char *why = convi_why_not_batched(p);
    if (why)
        return convi_decline(why);
    const ptrdiff_t pixel = convi_pixel_samples(p), items = p->in.n * p->in.c / pixel;
    if (items < 2 ||
        convi_max(p->in.h * p->in.w, p->out.h * p->out.w) * pixel > CONVI_MAX_BATCHED_SAMPLES)
        return convi_decline("it needs several images or planes, of up to 4096 samples each");

    batched_op *op = config;
    *op = (batched_op){
        convi_cpu_op_of(ctx, sizeof *op, run_task, finish), *ctx, p->in, p->out, pixel, items};
    op->serial.threads = 1;
    const ptrdiff_t inputs = item_samples(op, &p->in), outputs = item_samples(op, &p->out);
    const ptrdiff_t item_bytes =
        convi_max(inputs * convi_element_bytes(&p->in), outputs * convi_element_bytes(&p->out));
    op->group = MIN_GROUP;
    while (op->group < MAX_GROUP && 4 * op->group <= items &&
           4 * op->group * item_bytes <= GROUP_BYTES)
        op->group *= 4;
    op->buffer_bytes = convi_round_up(op->group * item_bytes, CONVI_ALIGNMENT);

    inner_problem inner;
    describe_inner(op, p, &inner);
    const double samples = (double)(op->group * (inputs + outputs));
    op->seconds = (double)convi_div_up(items, op->group) *
                  (per_group + convi_cpu_seconds(ctx->kernels, transpose_multiply_adds * samples) +
                   convi_min_cost(ctx, &inner.problem));
    return convi_takes(op->seconds);
}

const convi_algorithm convi_cpu_batched = {"batched", CONVI_TYPES_WITHIN_F32, configure,
                                           convi_cpu_prepare};
const convi_algorithm convi_cpu_pool_batched = {"pool-batched", CONVI_TYPES_WITHIN_F32, configure,
                                                convi_cpu_prepare};
