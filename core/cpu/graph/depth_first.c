/*
 * Depth-first fusion: runs consecutive layers row by row, so that the values between them stay in
 * the cache.
 *
 * Each layer reads a line buffer of kh rows with the padding written in, which the layer's own
 * algorithm sees as a small image with one output row. The line buffer is circular, so a
 * convolution has kh operations, with the weights rotated by rows, and first_row % kh chooses one.
 */
#include "cpu/graph/graph.h"
#include "cpu/op.h"
#include "kernels/layer/layer.h"

#include <string.h>

enum {
    MAX_TAPS = 7,
    /* Halo rows, summed over the layers, that two threads both compute. */
    MAX_HALO_ROWS = 8,
    MAX_WEIGHT_BYTES = 64 << 10, /* Each output row reads all of a layer's weights. */
    /* On Zen 4, fusion adds 4% to YuNet's time with values of 1.3 MB, and saves 20% with 33 MB. */
    MIN_VALUE_BYTES = 2 << 20,
    MIN_WIDTH = 48
};

typedef struct stage {
    convi_op *rotations[MAX_TAPS]; /* One for each rotation of the weights; one for a pooling. */
    convi_axis y;
    ptrdiff_t height; /* Of the input. */
    float padding;
    /*
     * In floats: the line buffer's offset in a worker's memory, its row stride, and the offset and
     * length of the unpadded part of a row.
     */
    ptrdiff_t buffer_offset, row_stride, left, length;
} stage;

typedef struct fused_op {
    convi_cpu_op base;
    conv_context serial; /* A single-threaded context for the layers, which run within a task. */
    convi_layout in, out, residual;
    bool reads_in_place; /* Whether the first layer reads the input with no line buffer. */
    const convi_problem *const *layers; /* They last only while the operation is prepared. */
    int count;
    ptrdiff_t buffer_floats;
    stage stages[CONVI_MAX_FUSED_LAYERS];
} fused_op;

/* The state of one worker, which computes a band of output rows. */
typedef struct band {
    const fused_op *fused;
    convi_address in, workspace;
    float *line_buffers;
    ptrdiff_t next[CONVI_MAX_FUSED_LAYERS]; /* The first row that each line buffer lacks. */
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
    const convi_layout *in = &b->fused->in;
    const convi_kernels *kernels = b->fused->base.kernels;
    const void *from = convi_pointer(row_of(in, b->in, 0, y));
    if (has_packed_rows(in))
        kernels->line->load(in->type, from, 1, in->w * in->c, to);
    else
        kernels->layer->transpose(from, in->c_stride, in->c, in->w, to, in->c);
}

/*
 * Computes row `y` of a layer, after recursively filling its line buffer. Input rows are numbered
 * from the top of the padding.
 */
static void compute_row(band *b, int layer, ptrdiff_t y, convi_address out, convi_address residual)
{
    const stage *s = &b->fused->stages[layer];
    const ptrdiff_t first = y * s->y.stride, end = first + s->y.taps;
    convi_operands operands = {{b->line_buffers + s->buffer_offset}, out, residual, b->workspace};
    if (layer == 0 && b->fused->reads_in_place)
        operands.in = row_of(&b->fused->in, b->in, 0, first);
    else
        for (ptrdiff_t row = convi_max(first, b->next[layer]); row < end; row++) {
            float *to =
                b->line_buffers + s->buffer_offset + row % s->y.taps * s->row_stride + s->left;
            if (row < s->y.pad || row - s->y.pad >= s->height)
                fill(to, s->length, s->padding);
            else if (layer == 0)
                load_row(b, row - s->y.pad, to);
            else
                compute_row(b, layer - 1, row - s->y.pad, (convi_address){to}, (convi_address){0});
        }
    b->next[layer] = end;
    const convi_op *op = s->rotations[s->rotations[1] ? first % s->y.taps : 0];
    op->run(op, &operands); /* The CPU's operations cannot fail. */
}

/* The rows of the partition are counted through all images. */
static void run_task(const void *self, convi_cpu_task task)
{
    const fused_op *c = self;
    const convi_operands *operands = task.operands;
    float *line_buffers = (float *)task.memory;
    band b = {
        .fused = c, .workspace = {line_buffers + c->buffer_floats}, .line_buffers = line_buffers};
    for (const stage *s = c->stages + c->reads_in_place; s < c->stages + c->count; s++)
        for (ptrdiff_t line = 0; line < s->y.taps; line++) {
            float *row = line_buffers + s->buffer_offset + line * s->row_stride;
            fill(row, s->left, s->padding);
            fill(row + s->left + s->length, s->row_stride - s->left - s->length, s->padding);
        }

    for (ptrdiff_t i = task.first_row; i < task.end_row; i++) {
        const ptrdiff_t n = i / c->out.h, y = i % c->out.h;
        if (y == 0)
            memset(b.next, 0, sizeof b.next);
        b.in = row_of(&c->in, operands->in, n, 0);
        compute_row(&b, c->count - 1, y, row_of(&c->out, operands->out, n, y),
                    row_of(&c->residual, operands->residual, n, y));
    }
}

static void destroy(convi_op *op)
{
    fused_op *c = (fused_op *)op;
    for (int i = 0; i < c->count; i++)
        for (int rotation = 0; rotation < MAX_TAPS; rotation++)
            convi_op_destroy(c->stages[i].rotations[rotation]);
    convi_cpu_destroy(op);
}

static bool is_padded(const convi_problem *p)
{
    return p->y.pad > 0 || p->x.pad > 0 || convi_input_span(&p->y, p->out.h) > p->in.h ||
           convi_input_span(&p->x, p->out.w) > p->in.w;
}

static ptrdiff_t buffer_width(const convi_problem *p)
{
    return convi_max(convi_input_span(&p->x, p->out.w), p->x.pad + p->in.w);
}

static convi_layout packed_rows(ptrdiff_t channels, ptrdiff_t rows, ptrdiff_t width)
{
    const ptrdiff_t row_stride = convi_round_up(width * channels, CONVI_ALIGNMENT / sizeof(float));
    return (convi_layout){CONV_F32, CONV_HOST, 1, channels,   rows,
                          width,    0,         1, row_stride, channels};
}

/* Prepares the one-row problem `row` once for each rotation of its weights. */
static conv_status prepare_rotations(fused_op *c, stage *s, convi_problem row)
{
    const ptrdiff_t count = row.out.c * row.filter_stride, window = row.y.taps * row.x.taps;
    if (!convi_has_weights(&row) || row.y.taps == 1)
        return convi_op_create(&c->serial, &row, NULL, s->rotations);
    const float *given = row.weights;
    float *rotated = convi_allocate(c->base.ctx, count, sizeof *rotated);
    conv_status status = rotated ? CONV_OK : CONV_ERR_MEMORY;
    row.weights = rotated;
    for (ptrdiff_t rotation = 0; rotation < row.y.taps && status == CONV_OK; rotation++) {
        for (ptrdiff_t i = 0; i < count; i++)
            rotated[i - i % window + (i + rotation * row.x.taps) % window] = given[i];
        status = convi_op_create(&c->serial, &row, NULL, &s->rotations[rotation]);
    }
    convi_free(c->base.ctx, rotated);
    return status;
}

static conv_status prepare_stage(fused_op *c, int layer, const convi_problem *p)
{
    convi_problem row = *p;
    row.y.pad = row.x.pad = row.pooling.pad_bottom = row.pooling.pad_right = 0;
    row.y.stride = row.in.n = row.in.h = row.out.n = row.out.h = 1;
    row.epilogue.residual.n = row.epilogue.residual.h = 1;
    if (layer > 0 || !c->reads_in_place)
        row.in = packed_rows(p->in.c, p->y.taps, buffer_width(p));
    if (layer < c->count - 1)
        row.out = packed_rows(p->out.c, 1, p->out.w);

    stage *s = &c->stages[layer];
    *s = (stage){.y = p->y,
                 .height = p->in.h,
                 .padding = convi_is_max_pooling(p) ? -INFINITY : 0,
                 .buffer_offset = c->buffer_floats,
                 .row_stride = row.in.h_stride,
                 .left = p->x.pad * p->in.c,
                 .length = p->in.w * p->in.c};
    if (layer > 0 || !c->reads_in_place)
        c->buffer_floats += s->y.taps * s->row_stride;
    return prepare_rotations(c, s, row);
}

static conv_status finish(void *self, const convi_problem *none)
{
    fused_op *c = self;
    (void)none;
    c->base.op.destroy = destroy;
    double products = 0;
    size_t workspace = 0;
    for (int i = 0; i < c->count; i++) {
        const convi_problem *p = c->layers[i];
        const conv_status status = prepare_stage(c, i, p);
        if (status != CONV_OK)
            return status;
        for (int rotation = 0; rotation < MAX_TAPS && c->stages[i].rotations[rotation]; rotation++)
            workspace = convi_max(workspace, c->stages[i].rotations[rotation]->workspace_bytes);
        products += (double)convi_element_count(&p->out) * convi_filter_taps(p);
    }
    const ptrdiff_t bytes =
        convi_round_up(c->buffer_floats * sizeof(float) + workspace, CONVI_ALIGNMENT);
    const convi_work work = {convi_cpu_seconds(c->base.kernels, products), 1, c->out.n * c->out.h,
                             .worker_bytes = bytes, .tasks_per_worker = 1};
    c->base.partition = convi_partition_work(c->base.ctx, &work, SIZE_MAX);
    return CONV_OK;
}

conv_status convi_cpu_depth_first(const conv_context *ctx, const convi_problem *const *layers,
                                  int count, convi_op **op)
{
    const convi_problem *first = layers[0], *last = layers[count - 1];
    fused_op c = {convi_cpu_op_of(ctx, sizeof c, run_task, finish),
                  *ctx,
                  first->in,
                  last->out,
                  last->epilogue.residual,
                  .layers = layers,
                  .count = count};
    c.serial.threads = 1;
    c.reads_in_place = first->y.taps == 1 && !is_padded(first);
    return convi_cpu_prepare(ctx, NULL, &c, op);
}

static bool has_small_window(const convi_axis *axis)
{
    return axis->taps <= MAX_TAPS && axis->stride <= MAX_TAPS && axis->pad < axis->taps &&
           axis->dilation == 1;
}

static bool can_fuse(const convi_problem *p)
{
    return has_small_window(&p->y) && has_small_window(&p->x) &&
           buffer_width(p) <= p->in.w + 2 * MAX_TAPS &&
           (p->kind == CONVI_CONVOLUTION ||
            (p->kind == CONVI_POOLING && (convi_is_max_pooling(p) || !is_padded(p))));
}

/*
 * Whether fusing layer `p` after `before` saves time. Dense windows on many channels are left to
 * Winograd, which needs several rows. A pooling ends the sequence, since each halo row after it
 * would cost two before it.
 */
static bool is_profitable(const convi_problem *before, const convi_problem *p)
{
    const double weights = (double)p->out.c * (double)p->filter_stride * (double)p->y.taps;
    const bool is_thin = p->y.taps == 1 || p->in.c <= CONVI_MAX_INTERLEAVE;
    if (p->in.w < MIN_WIDTH || weights * sizeof(float) > MAX_WEIGHT_BYTES)
        return false;
    if (!before) /* A first layer's line buffer costs an extra copy of the input. */
        return is_thin;
    return (is_thin || p->kind == CONVI_POOLING || p->groups == p->in.c) &&
           before->kind == CONVI_CONVOLUTION && convi_packed_bytes(&p->in) >= MIN_VALUE_BYTES;
}

/* The thread count must play no part, since rotating the weights changes the order of a sum. */
int convi_cpu_fusable_layers(const convi_problem *const *layers, int count, bool is_forced)
{
    const convi_layout *in = &layers[0]->in;
    if (!has_packed_rows(in) && !convi_has_float_rows(in))
        return 0;
    int length = 0;
    for (ptrdiff_t halo_rows = 0; length < count; length++) {
        const convi_problem *p = layers[length], *before = length > 0 ? layers[length - 1] : NULL;
        halo_rows += before ? convi_max(p->y.taps - p->y.stride, 0) : 0;
        if (!can_fuse(p) ||
            !(is_forced || (is_profitable(before, p) && halo_rows <= MAX_HALO_ROWS)))
            break;
    }
    return length > 1 ? length : 0;
}
