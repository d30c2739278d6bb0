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

/* A phase of the output. An image has a single one along z. */
typedef struct phases {
    phase z, y, x;
} phases;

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

static ptrdiff_t slice_output(convi_layout *layout, const phases *f)
{
    const ptrdiff_t offset = convi_byte_offset(layout, 0, 0, f->y.out_first, f->x.out_first) +
                             convi_slice_offset(layout, f->z.out_first);
    if (layout->d > 0)
        slice_axis(&layout->d, &layout->d_stride, f->z.outputs, f->z.out_stride);
    slice_axis(&layout->h, &layout->h_stride, f->y.outputs, f->y.out_stride);
    slice_axis(&layout->w, &layout->w_stride, f->x.outputs, f->x.out_stride);
    return offset;
}

static ptrdiff_t slice_input(convi_layout *layout, const phases *f)
{
    const ptrdiff_t offset = convi_byte_offset(layout, 0, 0, f->y.in_first, f->x.in_first) +
                             convi_slice_offset(layout, f->z.in_first);
    if (layout->d > 0)
        slice_axis(&layout->d, &layout->d_stride, f->z.inputs, 1);
    slice_axis(&layout->h, &layout->h_stride, f->y.inputs, 1);
    slice_axis(&layout->w, &layout->w_stride, f->x.inputs, 1);
    return offset;
}

/* Copies a phase's taps out of one row of reals. Returns the end of the copy. */
static char *pick_taps(const convi_problem *p, const void *from, const phase *f, char *to)
{
    for (ptrdiff_t i = 0; i < f->axis.taps; i++)
        convi_set_real(p, to, i, convi_real(p, from, f->last_tap - i * f->tap_stride));
    return to + f->axis.taps * convi_real_bytes(p);
}

/* Copies a phase's taps out of `count` adjacent planes of the weights, from `first` on. */
static char *pick_planes(const convi_problem *whole, const phases *f, ptrdiff_t first,
                         ptrdiff_t count, char *to)
{
    for (ptrdiff_t plane = first; plane < first + count; plane++)
        for (ptrdiff_t i = 0; i < f->y.axis.taps; i++) {
            const ptrdiff_t row = plane * whole->y.taps + f->y.last_tap - i * f->y.tap_stride;
            to =
                pick_taps(whole, convi_real_address(whole, whole->any_weights, row * whole->x.taps),
                          &f->x, to);
        }
    return to;
}

static void pick_weights(const convi_problem *whole, const phases *f, char *to, convi_problem *p)
{
    if (!whole->weights) {
        char *row = pick_taps(p, whole->any_column, &f->y, to);
        char *tube = pick_taps(p, whole->any_row, &f->x, row);
        p->any_column = to;
        p->any_row = row;
        if (whole->any_tube) {
            pick_taps(p, whole->any_tube, &f->z, tube);
            p->any_tube = tube;
        }
        return;
    }
    const ptrdiff_t channels = p->in.c / p->groups;
    p->any_weights = to;
    p->filter_stride =
        whole->filter_stride ? channels * f->z.axis.taps * f->y.axis.taps * f->x.axis.taps : 0;
    for (ptrdiff_t k = 0; k < convi_distinct_filters(whole); k++)
        for (ptrdiff_t i = 0; i < f->z.axis.taps; i++) {
            const ptrdiff_t slice = k * whole->z.taps + f->z.last_tap - i * f->z.tap_stride;
            to = pick_planes(whole, f, slice * channels, channels, to);
        }
}

static conv_status add_phase(builder *b, phases f)
{
    static const union {
        float f32;
        double f64;
    } zero = {.f64 = 0};
    const bool has_taps = f.z.inputs > 0 && f.y.inputs > 0 && f.x.inputs > 0;
    convi_problem p = *b->whole;
    if (has_taps) {
        pick_weights(b->whole, &f, b->weights, &p);
    } else {
        f = (phases){without_taps(f.z), without_taps(f.y), without_taps(f.x)};
        /* The padding along y and x suffices, so all slices share one input. */
        f.z.inputs = f.z.outputs;
        f.z.axis.pad = p.in.d_stride = 0;
        slice_axis(&p.in.c, &p.in.c_stride, 1, 1);
        p.groups = 1;
        p.any_weights = &zero;
        p.filter_stride = 0;
        p.any_tube = p.column = p.row = NULL;
    }
    p.kind = CONVI_CONVOLUTION;
    p.z = f.z.axis;
    p.y = f.y.axis;
    p.x = f.x.axis;

    phase_op *added = &b->self->phase_ops[b->self->count++];
    added->in = slice_input(&p.in, &f);
    added->out = slice_output(&p.out, &f);
    added->residual = p.epilogue.has_residual ? slice_output(&p.epilogue.residual, &f) : 0;
    const conv_status status =
        convi_op_create(b->self->ctx, &p, has_taps ? b->algorithm : NULL, &added->op);
    if (status != CONV_OK)
        return status;

    /* The phases run one after another, in one workspace. The one with the most taps gives the
     * name. */
    convi_op *op = &b->self->op;
    const ptrdiff_t taps = has_taps ? p.z.taps * p.y.taps * p.x.taps : 0;
    if (added->op->workspace_bytes > op->workspace_bytes)
        op->workspace_bytes = added->op->workspace_bytes;
    if (taps > b->max_taps)
        op->algorithm = added->op->algorithm;
    b->max_taps = convi_max(b->max_taps, taps);
    return CONV_OK;
}

static ptrdiff_t count_phases(const convi_axis *a, ptrdiff_t outputs)
{
    return convi_min(a->stride, outputs);
}

/* Adds the phases within one along z. If that has no taps, one phase takes its whole slices. */
static conv_status add_plane_phases(builder *b, phase z)
{
    const convi_problem *p = b->whole;
    const phase all_rows = {.out_stride = 1, .outputs = p->out.h};
    const phase all_columns = {.out_stride = 1, .outputs = p->out.w};
    if (z.inputs == 0)
        return add_phase(b, (phases){z, all_rows, all_columns});
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < count_phases(&p->y, p->out.h) && status == CONV_OK; i++) {
        const phase y = find_phase(&p->y, p->in.h, p->out.h, i);
        if (y.inputs == 0)
            status = add_phase(b, (phases){z, y, all_columns});
        for (ptrdiff_t j = 0;
             y.inputs > 0 && j < count_phases(&p->x, p->out.w) && status == CONV_OK; j++)
            status = add_phase(b, (phases){z, y, find_phase(&p->x, p->in.w, p->out.w, j)});
    }
    return status;
}

static conv_status add_phases(builder *b)
{
    const convi_problem *p = b->whole;
    const ptrdiff_t inputs = convi_slices(&p->in), outputs = convi_slices(&p->out);
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < count_phases(&p->z, outputs) && status == CONV_OK; i++)
        status = add_plane_phases(b, find_phase(&p->z, inputs, outputs, i));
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
    const convi_axis *z = &problem->z, *y = &problem->y, *x = &problem->x;
    const ptrdiff_t y_phases = count_phases(y, problem->out.h);
    const ptrdiff_t max_phases =
        count_phases(z, convi_slices(&problem->out)) *
        (y_phases + convi_min(y_phases, y->taps) * count_phases(x, problem->out.w));
    const ptrdiff_t weights = problem->weights ? convi_weight_planes(problem) * y->taps * x->taps
                                               : z->taps + y->taps + x->taps;
    transposed_op *self = convi_allocate(ctx, 1, sizeof *self + max_phases * sizeof(phase_op));
    if (!self)
        return CONV_ERR_MEMORY;
    *self = (transposed_op){.op = {.run = run, .destroy = destroy}, .ctx = ctx};

    builder b = {self, problem, algorithm, convi_allocate(ctx, weights, convi_real_bytes(problem)),
                 -1};
    const conv_status status = b.weights ? add_phases(&b) : CONV_ERR_MEMORY;
    convi_free(ctx, b.weights);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}
