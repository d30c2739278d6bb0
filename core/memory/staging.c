#include "memory/staging.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/platform.h"
#include "memory/packed.h"
#include "memory/slot.h"
#include "memory/strips.h"

enum {
    LANES = 3, /* One strip each going in, in the kernel, and coming out. */
    /* At 50 GB/s a strip spends some ten times as long on the link as in calls to the driver. */
    STRIP_BYTES = 8 << 20
};

/* The operation for one shape of strip. A residual is loaded into the output's slot. */
typedef struct part {
    convi_op *op;
    convi_layout in, out;
    size_t in_bytes, out_bytes;
} part;

/* Takes one strip at a time through all its steps, in the order of its queue. */
typedef struct lane {
    void *queue;
    convi_slot in, out;
    void *workspace;
} lane;

/* What runs change. */
typedef struct pipeline {
    convi_mutex mutex;
    lane lane[LANES];
} pipeline;

typedef struct staged_op {
    convi_op op;
    const conv_context *ctx;
    convi_layout in, out, residual;
    bool has_residual;
    conv_border border;
    convi_strips strips;
    part part[CONVI_STRIP_SHAPES];
    int lanes;
    pipeline *pipeline;
} staged_op;

typedef struct views {
    convi_staged_view in, out, residual;
} views;

static conv_status start_strip(const staged_op *self, lane *on, const views *view, ptrdiff_t index)
{
    const conv_context *ctx = self->ctx;
    const convi_strip strip = convi_strips_at(&self->strips, index);
    const part *p = &self->part[strip.shape];
    const convi_slice in = {&p->in, p->in_bytes, strip.image, strip.in_row, self->border};
    const convi_slice out = {&p->out, p->out_bytes, strip.image, strip.out_row, self->border};
    const convi_operands operands = {.in = {on->in.device, 0},
                                     .out = {on->out.device, 0},
                                     .residual = {self->has_residual ? on->out.device : NULL, 0},
                                     .workspace = {on->workspace, 0},
                                     .queue = on->queue};

    conv_status status = convi_slot_load(ctx, &on->in, &view->in, &in, on->queue);
    if (status == CONV_OK && self->has_residual)
        status = convi_slot_load(ctx, &on->out, &view->residual, &out, on->queue);
    if (status == CONV_OK)
        status = p->op->run(p->op, &operands);
    if (status == CONV_OK)
        status = convi_slot_store(ctx, &on->out, &view->out, &out, on->queue);
    return status;
}

/* Waits even after a failure, since queued work may still touch the caller's memory. */
static conv_status finish_strip(const staged_op *self, lane *on, conv_status so_far)
{
    const conv_status waited = self->ctx->device->gpu->queue_wait(self->ctx, on->queue);
    const conv_status status = so_far != CONV_OK ? so_far : waited;
    if (status == CONV_OK)
        convi_slot_deliver(self->ctx, &on->out);
    on->out.must_deliver = false;
    return status;
}

static conv_status run_strips(const staged_op *self, const views *view)
{
    lane *lanes = self->pipeline->lane;
    conv_status status = CONV_OK;
    ptrdiff_t started = 0;
    while (started < self->strips.count && status == CONV_OK) {
        lane *next = &lanes[started % self->lanes];
        if (started >= self->lanes)
            status = finish_strip(self, next, status);
        if (status == CONV_OK)
            status = start_strip(self, next, view, started++);
    }
    for (int i = 0; i < self->lanes; i++)
        status = finish_strip(self, &lanes[(started + i) % self->lanes], status);
    return status;
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const staged_op *self = (const staged_op *)op;
    const conv_context *ctx = self->ctx;
    if (ctx->device->gpu->is_capturing(ctx, operands->queue))
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "a run on host tensors cannot be captured in a graph");
    const bool on_device = self->in.memory != CONV_HOST || self->out.memory != CONV_HOST ||
                           (self->has_residual && self->residual.memory != CONV_HOST);
    conv_status status = CONV_OK;
    if (on_device || operands->queue)
        status = ctx->device->gpu->queue_wait(ctx, operands->queue);
    if (status != CONV_OK)
        return status;

    views view = {.in = convi_staged_view_of(ctx, &self->in, operands->in),
                  .out = convi_staged_view_of(ctx, &self->out, operands->out)};
    if (self->has_residual)
        view.residual = convi_staged_view_of(ctx, &self->residual, operands->residual);
    convi_mutex_lock(&self->pipeline->mutex);
    status = run_strips(self, &view);
    convi_mutex_unlock(&self->pipeline->mutex);
    return status;
}

static void destroy(convi_op *op)
{
    staged_op *self = (staged_op *)op;
    const conv_context *ctx = self->ctx;
    for (int i = 0; i < self->lanes; i++) {
        lane *on = &self->pipeline->lane[i];
        if (on->queue)
            ctx->device->gpu->queue_destroy(ctx, on->queue);
        if (on->workspace)
            ctx->device->release(ctx, CONV_BUFFER_DEVICE, on->workspace);
        convi_slot_release(ctx, &on->in);
        convi_slot_release(ctx, &on->out);
    }
    for (int i = 0; i < CONVI_STRIP_SHAPES; i++)
        convi_op_destroy(self->part[i].op);
    convi_mutex_destroy(&self->pipeline->mutex);
    convi_free(ctx, self->pipeline);
    convi_free(ctx, self);
}

static conv_status pack_strip(const convi_layout *whole, ptrdiff_t images, ptrdiff_t rows,
                              convi_layout *packed, size_t *bytes)
{
    *packed = *whole;
    packed->memory = CONV_DEVICE;
    packed->n = images;
    packed->h = rows;
    return convi_layout_pack(packed, CONVI_STRIP_ALIGNMENT, bytes);
}

static conv_status prepare_part(const conv_context *ctx, const convi_problem *problem,
                                const char *algorithm, const convi_strip_shape *shape, part *p)
{
    conv_status status =
        pack_strip(&problem->in, shape->images, shape->in_rows, &p->in, &p->in_bytes);
    if (status == CONV_OK)
        status = pack_strip(&problem->out, shape->images, shape->out_rows, &p->out, &p->out_bytes);
    if (status != CONV_OK)
        return status;

    convi_problem strip = *problem;
    strip.in = p->in;
    strip.out = p->out;
    if (strip.has_residual)
        strip.residual = p->out;
    strip.y.pad = shape->pad;
    return convi_op_create(ctx, &strip, algorithm, &p->op);
}

static conv_status prepare_lane(const staged_op *self, lane *on)
{
    const conv_context *ctx = self->ctx;
    ptrdiff_t in_bytes = 0, out_bytes = 0, workspace_bytes = 0;
    for (const part *p = self->part; p < self->part + CONVI_STRIP_SHAPES; p++) {
        in_bytes = convi_max(in_bytes, p->in_bytes);
        out_bytes = convi_max(out_bytes, p->out_bytes);
        workspace_bytes = convi_max(workspace_bytes, p->op ? p->op->workspace_bytes : 0);
    }
    const bool out_for_host =
        self->out.memory == CONV_HOST || (self->has_residual && self->residual.memory == CONV_HOST);

    conv_status status = ctx->device->gpu->queue_create(ctx, &on->queue);
    if (status == CONV_OK)
        status = convi_slot_allocate(ctx, in_bytes, self->in.memory == CONV_HOST, &on->in);
    if (status == CONV_OK)
        status = convi_slot_allocate(ctx, out_bytes, out_for_host, &on->out);
    if (status == CONV_OK && workspace_bytes > 0)
        status = ctx->device->allocate(ctx, CONV_BUFFER_DEVICE, workspace_bytes, &on->workspace);
    return status;
}

static conv_status prepare(staged_op *self, const convi_problem *problem, const char *algorithm)
{
    ptrdiff_t most_rows = 0;
    for (int i = 0; i < CONVI_STRIP_SHAPES; i++) {
        const convi_strip_shape *shape = &self->strips.shape[i];
        if (shape->repeats == 0)
            continue;
        const conv_status status =
            prepare_part(self->ctx, problem, algorithm, shape, &self->part[i]);
        if (status != CONV_OK)
            return status;
        /* The parts may differ in algorithm. The one that does most of the work gives the name. */
        const ptrdiff_t rows = shape->repeats * shape->images * shape->out_rows;
        if (rows > most_rows)
            self->op.algorithm = self->part[i].op->algorithm;
        most_rows = convi_max(most_rows, rows);
    }
    conv_status status = CONV_OK;
    for (int i = 0; i < self->lanes && status == CONV_OK; i++)
        status = prepare_lane(self, &self->pipeline->lane[i]);
    return status;
}

conv_status convi_staged_create_sized(const conv_context *ctx, const convi_problem *problem,
                                      const char *algorithm, size_t strip_bytes, convi_op **op)
{
    *op = NULL;
    staged_op *self = convi_allocate(ctx, 1, sizeof *self);
    pipeline *lanes = convi_allocate_zeroed(ctx, 1, sizeof *lanes);
    if (!self || !lanes) {
        convi_free(ctx, self);
        convi_free(ctx, lanes);
        return CONV_ERR_MEMORY;
    }
    convi_mutex_init(&lanes->mutex);
    const convi_strips strips =
        convi_strips_cut(&problem->in, &problem->out, &problem->y, problem->border, strip_bytes);
    *self = (staged_op){.op = {.run = run, .destroy = destroy},
                        .ctx = ctx,
                        .in = problem->in,
                        .out = problem->out,
                        .residual = problem->residual,
                        .has_residual = problem->has_residual,
                        .border = problem->border,
                        .strips = strips,
                        .lanes = (int)convi_min(strips.count, LANES),
                        .pipeline = lanes};

    const conv_status status = prepare(self, problem, algorithm);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}

conv_status convi_staged_create(const conv_context *ctx, const convi_problem *problem,
                                const char *algorithm, convi_op **op)
{
    return convi_staged_create_sized(ctx, problem, algorithm, STRIP_BYTES, op);
}
