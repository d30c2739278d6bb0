/*
 * Runs a chain of layers row by row, so that what passes between them stays in the cache.
 *
 * Each layer reads a ring of as many rows as its window is high, with the padding written in. To
 * the layer's own algorithm that is a small image with one row of output. Rows never move in the
 * ring: the weights turn instead, so a convolution has one operation for each turn.
 */
#include "backend/context.h"
#include "base/arith.h"
#include "cpu/cpu.h"
#include "cpu/graph/graph.h"
#include "kernels/layer/layer.h"

#include <string.h>

enum {
    MAX_TAPS = 7,
    MAX_OVERLAP = 8,             /* Rows that two threads both compute, over all the layers. */
    MAX_WEIGHT_BYTES = 64 << 10, /* Each row reads them all. */
    /* On Zen 4, chains add 4% to YuNet's time with values of 1.3 MB, and save 20% with 33 MB. */
    MIN_VALUE_BYTES = 2 << 20,
    MIN_WIDTH = 48
};

typedef struct stage {
    convi_op *turns[MAX_TAPS]; /* By the slot of the window's first row. A pooling has one. */
    convi_axis y;
    ptrdiff_t height; /* Of the input. */
    float padding;
    /* In floats: the ring among a worker's, a row with its padding, and the input within that. */
    ptrdiff_t ring, pitch, left, length;
} stage;

typedef struct chain {
    convi_op op;
    const conv_context *ctx;
    conv_context serial; /* For the layers, which run within a task. */
    convi_layout in, out, residual;
    bool reads_in_place; /* Then the first layer has no ring. */
    ptrdiff_t ring_floats, worker_bytes;
    int workers, count;
    stage stages[];
} chain;

/* One worker's way down an image. */
typedef struct band {
    const chain *chain;
    convi_address in, workspace;
    float *rings;
    ptrdiff_t next[CONVI_MAX_FUSED_LAYERS]; /* The first row that each ring does not have yet. */
} band;

static void fill(float *to, ptrdiff_t count, float value)
{
    for (ptrdiff_t i = 0; i < count; i++)
        to[i] = value;
}

static convi_address row_of(const convi_layout *layout, convi_address at, ptrdiff_t n, ptrdiff_t y)
{
    return (convi_address){at.base, at.offset + convi_byte_offset(layout, n, 0, y, 0)};
}

static bool has_packed_rows(const convi_layout *layout)
{
    return (layout->c_stride == 1 || layout->c == 1) && layout->w_stride == layout->c;
}

static void load_row(const band *b, ptrdiff_t y, float *to)
{
    const convi_layout *in = &b->chain->in;
    const convi_kernels *kernels = b->chain->ctx->kernels;
    const void *from = convi_pointer(row_of(in, b->in, 0, y));
    if (has_packed_rows(in))
        kernels->line->load(in->type, from, 1, in->w * in->c, to);
    else
        kernels->layer->transpose(from, in->c_stride, in->c, in->w, to, in->c);
}

/* Computes row `y` of a layer, and before it all that this needs. Ring rows count the padding. */
static void compute_row(band *b, int layer, ptrdiff_t y, convi_address out, convi_address residual)
{
    const stage *s = &b->chain->stages[layer];
    const ptrdiff_t first = y * s->y.stride, end = first + s->y.taps;
    convi_operands operands = {{b->rings + s->ring}, out, residual, b->workspace};
    if (layer == 0 && b->chain->reads_in_place)
        operands.in = row_of(&b->chain->in, b->in, 0, first);
    else
        for (ptrdiff_t row = convi_max(first, b->next[layer]); row < end; row++) {
            float *to = b->rings + s->ring + row % s->y.taps * s->pitch + s->left;
            if (row < s->y.pad || row - s->y.pad >= s->height)
                fill(to, s->length, s->padding);
            else if (layer == 0)
                load_row(b, row - s->y.pad, to);
            else
                compute_row(b, layer - 1, row - s->y.pad, (convi_address){to}, (convi_address){0});
        }
    b->next[layer] = end;
    const convi_op *op = s->turns[s->turns[1] ? first % s->y.taps : 0];
    op->run(op, &operands); /* The CPU's operations cannot fail. */
}

typedef struct job {
    const chain *chain;
    const convi_operands *operands;
} job;

static void run_task(const void *argument, ptrdiff_t task, int worker)
{
    const chain *c = ((const job *)argument)->chain;
    const convi_operands *operands = ((const job *)argument)->operands;
    float *rings = (float *)(convi_aligned_workspace(operands) + worker * c->worker_bytes);
    band b = {.chain = c, .workspace = {rings + c->ring_floats}, .rings = rings};
    for (const stage *s = c->stages + c->reads_in_place; s < c->stages + c->count; s++)
        for (ptrdiff_t slot = 0; slot < s->y.taps; slot++) {
            float *row = rings + s->ring + slot * s->pitch;
            fill(row, s->left, s->padding);
            fill(row + s->left + s->length, s->pitch - s->left - s->length, s->padding);
        }

    const ptrdiff_t rows = c->out.n * c->out.h, each = convi_div_up(rows, c->workers);
    for (ptrdiff_t i = task * each; i < convi_min((task + 1) * each, rows); i++) {
        const ptrdiff_t n = i / c->out.h, y = i % c->out.h;
        if (y == 0)
            memset(b.next, 0, sizeof b.next);
        b.in = row_of(&c->in, operands->in, n, 0);
        compute_row(&b, c->count - 1, y, row_of(&c->out, operands->out, n, y),
                    row_of(&c->residual, operands->residual, n, y));
    }
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const job j = {(const chain *)op, operands};
    convi_parallel_for(j.chain->ctx, j.chain->workers, j.chain->workers, run_task, &j);
    return CONV_OK;
}

static void destroy(convi_op *op)
{
    chain *c = (chain *)op;
    for (int i = 0; i < c->count; i++)
        for (int turn = 0; turn < MAX_TAPS; turn++)
            convi_op_destroy(c->stages[i].turns[turn]);
    convi_free(c->ctx, c);
}

/* The inputs that the windows along an axis cover, with the padding. */
static ptrdiff_t covered(const convi_axis *axis, ptrdiff_t outputs)
{
    return (outputs - 1) * axis->stride + axis->taps;
}

static bool is_padded(const convi_problem *p)
{
    return p->y.pad > 0 || p->x.pad > 0 || covered(&p->y, p->out.h) > p->in.h ||
           covered(&p->x, p->out.w) > p->in.w;
}

static ptrdiff_t ring_width(const convi_problem *p)
{
    return convi_max(covered(&p->x, p->out.w), p->x.pad + p->in.w);
}

static convi_layout packed_rows(ptrdiff_t channels, ptrdiff_t rows, ptrdiff_t width)
{
    const ptrdiff_t pitch = convi_round_up(width * channels, CONVI_ALIGNMENT / sizeof(float));
    return (convi_layout){CONV_F32, CONV_HOST, 1, channels, rows, width, 0, 1, pitch, channels};
}

/* `row` has the layer's own weights. */
static conv_status prepare_turns(chain *c, stage *s, convi_problem row)
{
    const ptrdiff_t count = row.out.c * row.filter_stride, window = row.y.taps * row.x.taps;
    if (row.kind == CONVI_POOLING || row.y.taps == 1)
        return convi_op_create(&c->serial, &row, NULL, s->turns);
    const float *given = row.weights;
    float *turned = convi_allocate(c->ctx, count, sizeof *turned);
    conv_status status = turned ? CONV_OK : CONV_ERR_MEMORY;
    row.weights = turned;
    for (ptrdiff_t turn = 0; turn < row.y.taps && status == CONV_OK; turn++) {
        for (ptrdiff_t i = 0; i < count; i++)
            turned[i - i % window + (i + turn * row.x.taps) % window] = given[i];
        status = convi_op_create(&c->serial, &row, NULL, &s->turns[turn]);
    }
    convi_free(c->ctx, turned);
    return status;
}

static conv_status prepare_stage(chain *c, int layer, const convi_problem *p)
{
    convi_problem row = *p;
    row.y.pad = row.x.pad = row.pooling.pad_bottom = row.pooling.pad_right = 0;
    row.y.stride = row.in.n = row.in.h = row.out.n = row.out.h = 1;
    row.epilogue.residual.n = row.epilogue.residual.h = 1;
    if (layer > 0 || !c->reads_in_place)
        row.in = packed_rows(p->in.c, p->y.taps, ring_width(p));
    if (layer < c->count - 1)
        row.out = packed_rows(p->out.c, 1, p->out.w);

    stage *s = &c->stages[layer];
    *s = (stage){.y = p->y,
                 .height = p->in.h,
                 .padding = p->kind == CONVI_POOLING ? -INFINITY : 0,
                 .ring = c->ring_floats,
                 .pitch = row.in.h_stride,
                 .left = p->x.pad * p->in.c,
                 .length = p->in.w * p->in.c};
    if (layer > 0 || !c->reads_in_place)
        c->ring_floats += s->y.taps * s->pitch;
    return prepare_turns(c, s, row);
}

static double seconds_of(const conv_context *ctx, const convi_problem *p)
{
    const ptrdiff_t taps = p->kind == CONVI_POOLING ? p->y.taps * p->x.taps : p->filter_stride;
    return convi_cpu_seconds(ctx->kernels, (double)convi_element_count(&p->out) * (double)taps);
}

conv_status convi_cpu_depth_first(const conv_context *ctx, const convi_problem *const *layers,
                                  int count, convi_op **op)
{
    const convi_problem *first = layers[0], *last = layers[count - 1];
    chain *c = convi_allocate_zeroed(ctx, sizeof *c + count * sizeof *c->stages, 1);
    if (!c)
        return CONV_ERR_MEMORY;
    *c = (chain){{run, destroy},          ctx,           *ctx, first->in, last->out,
                 last->epilogue.residual, .count = count};
    c->serial.threads = 1;
    c->reads_in_place = first->y.taps == 1 && !is_padded(first);

    double seconds = 0;
    size_t workspace = 0;
    for (int i = 0; i < count; i++) {
        const conv_status status = prepare_stage(c, i, layers[i]);
        if (status != CONV_OK) {
            destroy(&c->op);
            return status;
        }
        for (int turn = 0; turn < MAX_TAPS && c->stages[i].turns[turn]; turn++)
            workspace = convi_max(workspace, c->stages[i].turns[turn]->workspace_bytes);
        seconds += seconds_of(ctx, layers[i]);
    }
    c->worker_bytes = convi_round_up(c->ring_floats * sizeof(float) + workspace, CONVI_ALIGNMENT);
    c->workers = convi_workers_for(ctx, seconds, 0, 0);
    c->op.workspace_bytes = c->workers * (size_t)c->worker_bytes + CONVI_ALIGNMENT;
    *op = &c->op;
    return CONV_OK;
}

static bool has_small_window(const convi_axis *axis)
{
    return axis->taps <= MAX_TAPS && axis->stride <= MAX_TAPS && axis->pad < axis->taps &&
           axis->dilation == 1;
}

static bool can_chain(const convi_problem *p)
{
    return has_small_window(&p->y) && has_small_window(&p->x) &&
           ring_width(p) <= p->in.w + 2 * MAX_TAPS &&
           (p->kind == CONVI_CONVOLUTION ||
            (p->kind == CONVI_POOLING && (convi_is_max_pooling(p) || !is_padded(p))));
}

/*
 * Dense windows on many channels are left to Winograd, which needs several rows. A pooling ends a
 * chain: each row that threads shared after it would be two before it.
 */
static bool pays(const convi_problem *before, const convi_problem *p)
{
    const double weights = (double)p->out.c * (double)p->filter_stride * (double)p->y.taps;
    const bool is_thin = p->y.taps == 1 || p->in.c <= CONVI_MAX_INTERLEAVE;
    if (p->in.w < MIN_WIDTH || weights * sizeof(float) > MAX_WEIGHT_BYTES)
        return false;
    if (!before) /* Its ring would be one more copy of the input. */
        return is_thin;
    return (is_thin || p->kind == CONVI_POOLING || p->groups == p->in.c) &&
           before->kind != CONVI_POOLING && convi_packed_bytes(&p->in) >= MIN_VALUE_BYTES;
}

/* The number of threads plays no part, since the turns change the order of a sum. */
int convi_cpu_fusable_layers(const convi_problem *const *layers, int count, bool is_forced)
{
    const convi_layout *in = &layers[0]->in;
    if (!has_packed_rows(in) && !convi_has_float_rows(in))
        return 0;
    int length = 0;
    for (ptrdiff_t overlap = 0; length < count; length++) {
        const convi_problem *p = layers[length], *before = length > 0 ? layers[length - 1] : NULL;
        overlap += before ? convi_max(p->y.taps - p->y.stride, 0) : 0;
        if (!can_chain(p) || !(is_forced || (pays(before, p) && overlap <= MAX_OVERLAP)))
            break;
    }
    return length > 1 ? length : 0;
}
