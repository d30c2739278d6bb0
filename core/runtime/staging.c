#include "runtime/staging.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/platform.h"
#include "runtime/packed.h"
#include "runtime/slot.h"
#include "runtime/stream.h"
#include "runtime/strips.h"

enum { LANES = 3 }; /* One strip each going in, in the kernel, and coming out. */
enum { IN, OUT, RESIDUAL, TENSORS };

/* The operation for one shape of strip, and how its tensors lie on the device. */
typedef struct part {
    convi_op *op;
    convi_layout packed[TENSORS];
    size_t bytes[TENSORS];
} part;

/* Takes one strip at a time through all its steps, in the order of its queue. */
typedef struct lane {
    void *queue;
    convi_slot slot[TENSORS];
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
    convi_layout layout[TENSORS];
    bool has_residual;
    conv_border border;
    convi_strips strips;
    part part[CONVI_STRIP_SHAPES];
    int lanes;
    pipeline *pipeline;
} staged_op;

static int count_tensors(const staged_op *self)
{
    return self->has_residual ? TENSORS : RESIDUAL;
}

static conv_status start_strip(const staged_op *self, lane *on, const convi_staged_view *view,
                               ptrdiff_t index)
{
    const convi_strip strip = convi_strips_at(&self->strips, index);
    const part *p = &self->part[strip.shape];
    convi_slice slice[TENSORS];
    for (int t = 0; t < TENSORS; t++)
        slice[t] = (convi_slice){&p->packed[t], p->bytes[t], strip.image,
                                 t == IN ? strip.in_row : strip.out_row, self->border};
    const convi_operands operands = {.in = {on->slot[IN].device, 0},
                                     .out = {on->slot[OUT].device, 0},
                                     .residual = {on->slot[RESIDUAL].device, 0},
                                     .workspace = {on->workspace, 0},
                                     .queue = on->queue};

    const conv_context *ctx = self->ctx;
    conv_status status = convi_slot_load(ctx, &on->slot[IN], &view[IN], &slice[IN], on->queue);
    if (status == CONV_OK && self->has_residual)
        status =
            convi_slot_load(ctx, &on->slot[RESIDUAL], &view[RESIDUAL], &slice[RESIDUAL], on->queue);
    if (status == CONV_OK)
        status = p->op->run(p->op, &operands);
    if (status == CONV_OK)
        status = convi_slot_store(ctx, &on->slot[OUT], &view[OUT], &slice[OUT], on->queue);
    return status;
}

static conv_status finish_strip(const staged_op *self, lane *on, conv_status so_far)
{
    const conv_status status = convi_queue_finish(self->ctx, on->queue, so_far);
    if (status == CONV_OK)
        convi_slot_deliver(self->ctx, &on->slot[OUT]);
    on->slot[OUT].must_deliver = false;
    return status;
}

static conv_status run_strips(const staged_op *self, const convi_staged_view *view)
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

    /* Waiting for the default queue can mean waiting for all others, so it takes a reason. */
    bool follows_queue = operands->queue != NULL;
    const convi_address at[TENSORS] = {operands->in, operands->out, operands->residual};
    convi_staged_view view[TENSORS];
    for (int t = 0; t < count_tensors(self); t++) {
        view[t] = convi_staged_view_of(ctx, &self->layout[t], at[t]);
        follows_queue |= self->layout[t].memory != CONV_HOST;
    }
    conv_status status =
        follows_queue ? ctx->device->gpu->queue_wait(ctx, operands->queue) : CONV_OK;
    if (status != CONV_OK)
        return status;

    convi_mutex_lock(&self->pipeline->mutex);
    status = run_strips(self, view);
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
        for (int t = 0; t < TENSORS; t++)
            convi_slot_release(ctx, &on->slot[t]);
    }
    for (int i = 0; i < CONVI_STRIP_SHAPES; i++)
        convi_op_destroy(self->part[i].op);
    convi_mutex_destroy(&self->pipeline->mutex);
    convi_free(ctx, self->pipeline);
    convi_free(ctx, self);
}

static conv_status prepare_part(const staged_op *self, const convi_problem *problem,
                                const char *algorithm, const convi_strip_shape *shape, part *p)
{
    for (int t = 0; t < count_tensors(self); t++) {
        p->packed[t] = self->layout[t];
        p->packed[t].memory = CONV_DEVICE;
        p->packed[t].n = shape->images;
        p->packed[t].h = t == IN ? shape->in_rows : shape->out_rows;
        const conv_status status =
            convi_layout_pack(&p->packed[t], CONVI_STRIP_ALIGNMENT, &p->bytes[t]);
        if (status != CONV_OK)
            return status;
    }
    convi_problem strip = *problem;
    strip.in = p->packed[IN];
    strip.out = p->packed[OUT];
    strip.epilogue.residual = p->packed[RESIDUAL];
    strip.y.pad = shape->pad;
    return convi_op_create(self->ctx, &strip, algorithm, &p->op);
}

static conv_status prepare_lane(const staged_op *self, lane *on)
{
    const conv_context *ctx = self->ctx;
    ptrdiff_t bytes[TENSORS] = {0}, workspace_bytes = 0;
    for (const part *p = self->part; p < self->part + CONVI_STRIP_SHAPES; p++) {
        for (int t = 0; t < TENSORS; t++)
            bytes[t] = convi_max(bytes[t], p->bytes[t]);
        workspace_bytes = convi_max(workspace_bytes, p->op ? p->op->workspace_bytes : 0);
    }
    conv_status status = ctx->device->gpu->queue_create(ctx, &on->queue);
    for (int t = 0; t < count_tensors(self) && status == CONV_OK; t++)
        status =
            convi_slot_allocate(ctx, bytes[t], self->layout[t].memory == CONV_HOST, &on->slot[t]);
    if (status == CONV_OK && workspace_bytes > 0)
        status = ctx->device->allocate(ctx, CONV_BUFFER_DEVICE, workspace_bytes, &on->workspace);
    return status;
}

static conv_status prepare(staged_op *self, const convi_problem *problem, const char *algorithm)
{
    ptrdiff_t max_rows = 0;
    for (int i = 0; i < CONVI_STRIP_SHAPES; i++) {
        const convi_strip_shape *shape = &self->strips.shape[i];
        if (shape->repeats == 0)
            continue;
        const conv_status status = prepare_part(self, problem, algorithm, shape, &self->part[i]);
        if (status != CONV_OK)
            return status;
        /* The parts may differ in algorithm. The one that does most of the work gives the name. */
        const ptrdiff_t rows = shape->repeats * shape->images * shape->out_rows;
        if (rows > max_rows)
            self->op.algorithm = self->part[i].op->algorithm;
        max_rows = convi_max(max_rows, rows);
    }
    conv_status status = CONV_OK;
    for (int i = 0; i < self->lanes && status == CONV_OK; i++)
        status = prepare_lane(self, &self->pipeline->lane[i]);
    return status;
}

static convi_strips cut_strips(const conv_context *ctx, const convi_problem *problem)
{
    /* A transposed convolution goes by whole images, as one with a window that tall would. */
    const convi_axis whole = {
        .taps = problem->in.h, .stride = 1, .dilation = 1, .pad = problem->y.pad};
    return convi_strips_cut(&problem->in, &problem->out,
                            problem->kind == CONVI_TRANSPOSED ? &whole : &problem->y,
                            problem->border, ctx->device->gpu->strip_bytes);
}

conv_status convi_staged_create(const conv_context *ctx, const convi_problem *problem,
                                const char *algorithm, convi_op **op)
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
    const convi_strips strips = cut_strips(ctx, problem);
    *self = (staged_op){.op = {.run = run, .destroy = destroy},
                        .ctx = ctx,
                        .layout = {problem->in, problem->out, problem->epilogue.residual},
                        .has_residual = problem->epilogue.has_residual,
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
