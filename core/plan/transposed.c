/*
 * A polyphase decomposition. Outputs that lie a stride apart use the same taps of the kernel. So
 * each such phase is a convolution with stride 1, by those taps alone, into a strided view of the
 * output.
 */
#include "plan/rewrite.h"

#include "backend/context.h"
#include "base/arith.h"
#include "base/error.h"

/* A phase along one axis. */
typedef struct phase {
    ptrdiff_t out_first, out_stride, outputs;
    ptrdiff_t in_first, inputs;     /* 0 inputs if no tap reads a pixel. */
    ptrdiff_t last_tap, tap_stride; /* Its tap i is the kernel's last_tap - i * tap_stride. */
    convi_axis axis;
} phase;

/* The convolution of one phase. */
typedef struct phase_op {
    convi_op *op;
    ptrdiff_t in, out, residual; /* Where its views start, in bytes. */
} phase_op;

typedef struct transposed_op {
    convi_op op;
    const conv_context *ctx;
    ptrdiff_t count;
    phase_op phase_ops[];
} transposed_op;

/* The state while the phases are prepared. */
typedef struct builder {
    transposed_op *self;
    const convi_problem *whole;
    const char *algorithm;
    void *weights; /* Room for those of any phase. */
    ptrdiff_t max_taps;
} builder;

static phase find_phase(const convi_axis *a, ptrdiff_t inputs, ptrdiff_t outputs, ptrdiff_t first)
{
    const ptrdiff_t common = convi_gcd(a->stride, a->dilation);
    phase f = {.out_first = first,
               .out_stride = a->stride,
               .outputs = convi_div_up(outputs - first, a->stride),
               .last_tap = a->taps - 1,
               .tap_stride = a->stride / common};
    while (f.last_tap >= 0 && (first + a->pad - f.last_tap * a->dilation) % a->stride != 0)
        f.last_tap--;
    if (f.last_tap < 0)
        return f;

    const ptrdiff_t start = (first + a->pad - f.last_tap * a->dilation) / a->stride;
    const ptrdiff_t taps = f.last_tap / f.tap_stride + 1;
    f.axis = (convi_axis){taps, 1, taps > 1 ? a->dilation / common : 1, convi_max(-start, 0)};
    const ptrdiff_t end = convi_min(start + f.outputs - 1 + convi_window_span(&f.axis), inputs);
    f.in_first = convi_max(start, 0);
    f.inputs = convi_max(end - f.in_first, 0);
    return f;
}

/* The same outputs, with one tap that reads only the padding: they get the bias, and no NaN. */
static phase without_taps(phase f)
{
    f.in_first = 0;
    f.inputs = 1;
    f.axis = (convi_axis){.taps = 1, .stride = 1, .dilation = 1, .pad = f.outputs};
    return f;
}

/* Keeps `count` elements of an axis, which lie `every` apart. */
static void slice_axis(ptrdiff_t *size, ptrdiff_t *stride, ptrdiff_t count, ptrdiff_t every)
{
    *size = count;
    *stride = count > 1 ? *stride * every : 0;
}

static ptrdiff_t slice_output(convi_layout *layout, const phase *y, const phase *x)
{
    const ptrdiff_t offset = convi_byte_offset(layout, 0, 0, y->out_first, x->out_first);
    slice_axis(&layout->h, &layout->h_stride, y->outputs, y->out_stride);
    slice_axis(&layout->w, &layout->w_stride, x->outputs, x->out_stride);
    return offset;
}

/* Copies a phase's taps out of one row of reals. Returns the end of the copy. */
static char *pick_taps(const convi_problem *p, const void *from, const phase *f, char *to)
{
    for (ptrdiff_t i = 0; i < f->axis.taps; i++)
        convi_set_real(p, to, i, convi_real(p, from, f->last_tap - i * f->tap_stride));
    return to + f->axis.taps * convi_real_bytes(p);
}

static void pick_weights(const convi_problem *whole, const phase *y, const phase *x, char *to,
                         convi_problem *p)
{
    if (!whole->weights) {
        char *row = pick_taps(p, whole->any_column, y, to);
        pick_taps(p, whole->any_row, x, row);
        p->any_column = to;
        p->any_row = row;
        return;
    }
    p->any_weights = to;
    p->filter_stride = whole->filter_stride ? p->in.c / p->groups * y->axis.taps * x->axis.taps : 0;
    for (ptrdiff_t plane = 0; plane < convi_weight_planes(whole); plane++)
        for (ptrdiff_t i = 0; i < y->axis.taps; i++) {
            const ptrdiff_t row = plane * whole->y.taps + y->last_tap - i * y->tap_stride;
            to =
                pick_taps(p, convi_real_address(p, whole->any_weights, row * whole->x.taps), x, to);
        }
}

static conv_status add_phase(builder *b, phase y, phase x)
{
    static const union {
        float f32;
        double f64;
    } zero = {.f64 = 0};
    const bool has_taps = y.inputs > 0 && x.inputs > 0;
    convi_problem p = *b->whole;
    if (has_taps) {
        pick_weights(b->whole, &y, &x, b->weights, &p);
    } else {
        y = without_taps(y);
        x = without_taps(x);
        slice_axis(&p.in.c, &p.in.c_stride, 1, 1);
        p.groups = 1;
        p.any_weights = &zero;
        p.filter_stride = 0;
        p.column = p.row = NULL;
    }
    p.kind = CONVI_CONVOLUTION;
    p.y = y.axis;
    p.x = x.axis;

    phase_op *added = &b->self->phase_ops[b->self->count++];
    added->in = convi_byte_offset(&p.in, 0, 0, y.in_first, x.in_first);
    slice_axis(&p.in.h, &p.in.h_stride, y.inputs, 1);
    slice_axis(&p.in.w, &p.in.w_stride, x.inputs, 1);
    added->out = slice_output(&p.out, &y, &x);
    added->residual = p.epilogue.has_residual ? slice_output(&p.epilogue.residual, &y, &x) : 0;
    const conv_status status =
        convi_op_create(b->self->ctx, &p, has_taps ? b->algorithm : NULL, &added->op);
    if (status != CONV_OK)
        return status;

    /* The phases run one after another, in one workspace. The one with the most taps gives the
     * name. */
    convi_op *op = &b->self->op;
    const ptrdiff_t taps = has_taps ? p.y.taps * p.x.taps : 0;
    if (added->op->workspace_bytes > op->workspace_bytes)
        op->workspace_bytes = added->op->workspace_bytes;
    if (taps > b->max_taps)
        op->algorithm = added->op->algorithm;
    b->max_taps = convi_max(b->max_taps, taps);
    return CONV_OK;
}

static conv_status add_phases(builder *b, ptrdiff_t y_phases, ptrdiff_t x_phases)
{
    const convi_problem *p = b->whole;
    const phase whole_rows = {.out_stride = 1, .outputs = p->out.w};
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < y_phases && status == CONV_OK; i++) {
        const phase y = find_phase(&p->y, p->in.h, p->out.h, i);
        if (y.inputs == 0)
            status = add_phase(b, y, whole_rows);
        for (ptrdiff_t j = 0; y.inputs > 0 && j < x_phases && status == CONV_OK; j++)
            status = add_phase(b, y, find_phase(&p->x, p->in.w, p->out.w, j));
    }
    if (status == CONV_OK && b->algorithm && b->max_taps == 0)
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "the %s algorithm does not apply: the padding cuts off every product",
                          b->algorithm);
    return status;
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const transposed_op *self = (const transposed_op *)op;
    conv_status status = CONV_OK;
    for (const phase_op *p = self->phase_ops;
         p < self->phase_ops + self->count && status == CONV_OK; p++) {
        convi_operands moved = *operands;
        moved.in.offset += p->in;
        moved.out.offset += p->out;
        moved.residual.offset += p->residual;
        status = p->op->run(p->op, &moved);
    }
    return status;
}

static void destroy(convi_op *op)
{
    transposed_op *self = (transposed_op *)op;
    for (ptrdiff_t i = 0; i < self->count; i++)
        convi_op_destroy(self->phase_ops[i].op);
    convi_free(self->ctx, self);
}

conv_status convi_transposed_create(const conv_context *ctx, const convi_problem *problem,
                                    const char *algorithm, convi_op **op)
{
    const convi_axis *y = &problem->y, *x = &problem->x;
    const ptrdiff_t y_phases = convi_min(y->stride, problem->out.h);
    const ptrdiff_t x_phases = convi_min(x->stride, problem->out.w);
    const ptrdiff_t max_phases = y_phases + convi_min(y_phases, y->taps) * x_phases;
    const ptrdiff_t weights =
        problem->weights ? convi_weight_planes(problem) * y->taps * x->taps : y->taps + x->taps;
    transposed_op *self = convi_allocate(ctx, 1, sizeof *self + max_phases * sizeof(phase_op));
    if (!self)
        return CONV_ERR_MEMORY;
    *self = (transposed_op){.op = {.run = run, .destroy = destroy}, .ctx = ctx};

    builder b = {self, problem, algorithm, convi_allocate(ctx, weights, convi_real_bytes(problem)),
                 -1};
    const conv_status status = b.weights ? add_phases(&b, y_phases, x_phases) : CONV_ERR_MEMORY;
    convi_free(ctx, b.weights);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}
