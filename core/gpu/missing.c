/*
 * Runs backend/missing.h on a GPU. Small windows in f32 take one fused kernel. Other problems take
 * three operations on whole tensors, which lie in the workspace.
 */
#include "gpu/missing.h"

#include "backend/accuracy.h"
#include "backend/context.h"
#include "backend/missing.h"
#include "base/arith.h"
#include "runtime/address.h"

#include <string.h>

enum { SPLIT, FILTER, MERGE, STEPS };
enum {
    MAX_GROUPS = 1 << 22, /* Every device can launch so many. */
    TILE_ROWS = CONVI_MISSING_TILE_ROWS,
    MAX_FUSED_PIXEL = 4,
    /* Of a 2-D kernel. On an H200, three steps with an FFT draw level here at 4000x3000. */
    MAX_FUSED_TAPS = 15 * 15
};

typedef struct missing_op {
    convi_op op;
    const conv_context *ctx;
    convi_op *step[STEPS];
    ptrdiff_t split_bytes, filtered_bytes;
} missing_op;

static conv_status run(const convi_op *op, const convi_operands *given)
{
    const missing_op *self = (const missing_op *)op;
    const convi_address split = convi_address_align(self->ctx, given->workspace, CONVI_ALIGNMENT);
    const convi_address filtered = {split.base, split.offset + self->split_bytes};
    const convi_address rest = {split.base, filtered.offset + self->filtered_bytes};
    const convi_operands operands[STEPS] = {
        {.in = given->in, .out = split, .queue = given->queue},
        {.in = split, .out = filtered, .workspace = rest, .queue = given->queue},
        {.in = filtered, .out = given->out, .residual = split, .queue = given->queue}};
    conv_status status = CONV_OK;
    for (int i = 0; i < STEPS && status == CONV_OK; i++)
        status = self->step[i]->run(self->step[i], &operands[i]);
    return status;
}

static void destroy(convi_op *op)
{
    missing_op *self = (missing_op *)op;
    for (int i = 0; i < STEPS; i++)
        convi_op_destroy(self->step[i]);
    convi_free(self->ctx, self);
}

static convi_missing_tensor tensor_of(const convi_layout *l)
{
    const bool has_vectors =
        l->c == 4 && l->c_stride == 1 && (l->n_stride | l->h_stride | l->w_stride) % 4 == 0;
    return (convi_missing_tensor){l->n,        l->c,        l->h,        l->w,       l->n_stride,
                                  l->c_stride, l->h_stride, l->w_stride, has_vectors};
}

static convi_missing_axis axis_of(convi_pool_axis a, ptrdiff_t anchor)
{
    return (convi_missing_axis){a.axis.taps, a.axis.stride,   a.axis.pad,
                                anchor,      a.counted_begin, a.counted_end};
}

static convi_missing_args args_of(const convi_problem *p, const convi_missing_job *job)
{
    return (convi_missing_args){tensor_of(&job->in),
                                tensor_of(&job->out),
                                tensor_of(&job->split),
                                tensor_of(&job->filtered),
                                axis_of(job->y, p->missing.anchor_y),
                                axis_of(job->x, p->missing.anchor_x),
                                axis_of(job->z, p->missing.anchor_z),
                                .in_slices = job->z.size,
                                .in_slice_bytes = convi_slice_offset(&job->in, 1),
                                .out_slice_bytes = convi_slice_offset(&job->out, 1),
                                .split_slice_stride = job->split.d_stride,
                                .filtered_slice_stride = job->filtered.d_stride,
                                .group_inputs = p->in.c / p->groups,
                                .group_outputs = p->out.c / p->groups,
                                .rule = job->rule,
                                .in_type = p->in.type,
                                .out_type = p->out.type,
                                .border = p->border,
                                .has_anchor = p->missing.has_anchor,
                                .border_value = (real)p->border_value};
}

/* Whether a fused kernel can compute the problem within the error bounds, given a tile for it. */
static bool can_fuse(const convi_problem *problem)
{
    convi_problem p = *problem;
    convi_measure_sums(&p);
    if (p.y.dilation > 1 || p.x.dilation > 1 || p.in.d > 0)
        return false;
    /* A fused kernel tells a maximum by its method, which is another if there is only a border. */
    if (convi_is_max_pooling(&p) && p.missing.method != CONVI_MISSING_MAXIMUM)
        return false;
    if (p.kind == CONVI_POOLING)
        return convi_separable_sums_suffice(&p);
    /* Only a quotient lets the weights be scaled down, so that a blur's sums cannot overflow. */
    return convi_channels_alike(&p) && p.y.stride == 1 && p.x.stride == 1 &&
           (convi_missing_has_weights(p.missing.method) || !convi_is_blur(&p)) &&
           (p.weights ? convi_filter_taps(&p) <= MAX_FUSED_TAPS && convi_plain_sum_suffices(&p)
                      : convi_separable_sums_suffice(&p));
}

/* Returns false if the window leaves too little of a tile, or the tile does not fit. */
static bool choose_tile(const convi_problem *p, const convi_missing_device *device,
                        convi_missing_launch *launch)
{
    convi_missing_args *a = &launch->args;
    const int method = a->rule.method;
    const ptrdiff_t planes = method == CONVI_MISSING_ALPHA ? 1 : p->in.c;
    const ptrdiff_t width = CONVI_MISSING_TILE_WIDTH(method, device->group);
    const ptrdiff_t row_bytes = (width + 1) * CONVI_MISSING_PARTS(method) * (ptrdiff_t)sizeof(real);
    if ((p->in.c > MAX_FUSED_PIXEL && (planes == 1 || convi_is_interleaved(&p->in))) ||
        device->group % TILE_ROWS != 0 || convi_max(p->x.taps, p->x.stride) > width / 2 ||
        p->y.stride > TILE_ROWS)
        return false;
    const ptrdiff_t rows = TILE_ROWS / p->y.stride, columns = (width - p->x.taps) / p->x.stride + 1;
    /* The last run along a row may read into the next. */
    const ptrdiff_t lines = convi_max((rows - 1) * p->y.stride + p->y.taps, rows + 1);
    const ptrdiff_t down = convi_div_up(p->out.h, rows), across = convi_div_up(p->out.w, columns);
    launch->groups = p->in.n * planes * down * across;
    if (lines > device->local_bytes / row_bytes || launch->groups > MAX_GROUPS)
        return false;
    launch->kernel =
        p->y.stride > 1 || p->x.stride > 1 ? CONVI_MISSING_FUSED_POOL : CONVI_MISSING_FUSED_FILTER;
    launch->local_bytes = (int)(lines * row_bytes);
    a->tile_rows = (int)rows;
    a->tile_columns = (int)columns;
    a->tiles_down = (int)down;
    a->tiles_across = (int)across;
    a->is_separable = !p->weights;
    return true;
}

/* Writes the weights as gpu/missing_args.h describes. Returns the factor that they have got. */
static real pack_weights(const convi_problem *p, real *to)
{
    if (p->kind == CONVI_POOLING) {
        for (ptrdiff_t i = 0; i < p->y.taps + p->x.taps; i++)
            to[i] = i < p->y.taps ? convi_pool_scale(p) : 1;
        return convi_pool_scale(p);
    }
    const real scale = convi_missing_has_weights(p->missing.method) ? convi_filter_scale(p) : 1;
    const real column_scale =
        p->weights || scale == 1 ? 1 : convi_overflow_scale(p, p->column, p->y.taps);
    for (ptrdiff_t y = 0; !p->weights && y < p->y.taps; y++)
        *to++ = p->column[y] * column_scale;
    for (ptrdiff_t x = 0; x < p->x.taps; x++)
        for (ptrdiff_t y = 0; y < (p->weights ? p->y.taps : 1); y++)
            *to++ =
                (p->weights ? p->weights[y * p->x.taps + x] : p->row[x]) * (scale / column_scale);
    return scale;
}

static conv_status prepare_fused(const conv_context *ctx, const convi_problem *p,
                                 const convi_missing_device *device, convi_missing_launch launch,
                                 convi_op **op)
{
    const ptrdiff_t filter_floats = launch.constant_count;
    launch.constant_count += p->y.taps * p->x.taps + 1;
    real *constants = convi_allocate_zeroed(ctx, launch.constant_count, sizeof *constants);
    if (!constants)
        return CONV_ERR_MEMORY;
    launch.constants = memcpy(constants, launch.constants, filter_floats * sizeof *constants);
    const real scale = pack_weights(p, constants + filter_floats);
    launch.args.rule.min_weight *= scale;
    launch.args.tap_weight =
        convi_has_weights(p) ? scale * constants[0] / (real)(p->y.taps * p->x.taps) : scale;
    const conv_status status = device->prepare(ctx, &launch, op);
    if (status == CONV_OK)
        (*op)->algorithm = "fused";
    convi_free(ctx, constants);
    return status;
}

static conv_status prepare_step(missing_op *self, const convi_missing_device *device,
                                convi_missing_launch launch, int step, ptrdiff_t slices)
{
    const convi_missing_tensor t = step == SPLIT ? launch.args.split : launch.args.out;
    launch.kernel = step == SPLIT ? CONVI_MISSING_SPLIT : CONVI_MISSING_MERGE;
    launch.args.slice_items = t.n * t.c * t.w * convi_div_up((ptrdiff_t)t.h, CONVI_MISSING_BLOCK);
    launch.args.items = launch.args.slice_items * slices;
    launch.groups =
        convi_min(convi_div_up((ptrdiff_t)launch.args.items, device->group), MAX_GROUPS);
    return device->prepare(self->ctx, &launch, &self->step[step]);
}

static conv_status prepare_filter(missing_op *self, const convi_missing_job *job,
                                  convi_problem ordinary, const char *algorithm)
{
    if (convi_missing_has_weights(job->rule.method)) { /* They are further images of the batch. */
        ordinary.in.n = ordinary.out.n = 2 * job->in.n;
        ordinary.in.n_stride = job->split.n_stride;
        ordinary.out.n_stride = job->filtered.n_stride;
    }
    /* This hint spares an FFT the f64 pass that the windows of zeros within a hole would need. */
    const convi_axis y = ordinary.y, x = ordinary.x;
    ordinary.missing.has_anchor =
        job->rule.method == CONVI_MISSING_MEAN && ordinary.weights &&
        convi_channels_alike(&ordinary) && (y.stride | x.stride | y.dilation | x.dilation) == 1 &&
        job->missing.anchor_y == y.taps / 2 && job->missing.anchor_x == x.taps / 2;
    const conv_status status =
        convi_missing_prepare(self->ctx, job, &ordinary, algorithm, &self->step[FILTER]);
    if (status != CONV_OK)
        return status;
    self->split_bytes = convi_missing_bytes(job, &job->split);
    self->filtered_bytes = convi_missing_bytes(job, &job->filtered);
    self->op.algorithm = self->step[FILTER]->algorithm;
    self->op.workspace_bytes = (size_t)(self->split_bytes + self->filtered_bytes) +
                               self->step[FILTER]->workspace_bytes + CONVI_ALIGNMENT;
    return CONV_OK;
}

static conv_status prepare_steps(const conv_context *ctx, const convi_missing_job *job,
                                 const convi_problem *ordinary, const char *algorithm,
                                 const convi_missing_device *device,
                                 const convi_missing_launch *launch, convi_op **op)
{
    missing_op *self = convi_allocate(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    *self = (missing_op){.op = {.run = run, .destroy = destroy}, .ctx = ctx};
    conv_status status = prepare_filter(self, job, *ordinary, algorithm);
    if (status == CONV_OK)
        status = prepare_step(self, device, *launch, SPLIT, convi_slices(&job->split));
    if (status == CONV_OK)
        status = prepare_step(self, device, *launch, MERGE, convi_slices(&job->out));
    if (status != CONV_OK) {
        destroy(&self->op);
        return status;
    }
    *op = &self->op;
    return CONV_OK;
}

conv_status convi_gpu_missing(const conv_context *ctx, const convi_problem *p,
                              const char *algorithm, const convi_missing_device *device,
                              convi_op **op)
{
    const convi_missing_tile whole = {
        p->in.n, p->in.c, p->out.h, p->out.w, convi_is_interleaved(&p->in), 1, p->out.d};
    convi_missing_job job;
    convi_problem ordinary;
    conv_status status = convi_missing_lower(p, whole, &job, &ordinary);
    if (status != CONV_OK)
        return status;
    convi_missing_filter *filters = convi_missing_filters(ctx, p);
    if (!filters)
        return CONV_ERR_MEMORY;
    const convi_missing_launch launch = {.args = args_of(p, &job),
                                         .constants = (const real *)filters,
                                         .constant_count = 2 * p->out.c};
    convi_missing_launch fused = launch;
    status = !REAL_IS_F64 && !algorithm && can_fuse(p) && choose_tile(p, device, &fused)
                 ? prepare_fused(ctx, p, device, fused, op)
                 : CONV_ERR_UNSUPPORTED;
    if (status == CONV_ERR_UNSUPPORTED)
        status = prepare_steps(ctx, &job, &ordinary, algorithm, device, &launch, op);
    convi_free(ctx, filters);
    return status;
}
