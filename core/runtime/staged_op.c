/*
 * The tensors pass through the GPU in strips. Each strip is uploaded, computed and downloaded on
 * one of three queues, so that the transfers of its neighbours overlap its kernel.
 */
#include "runtime/staged_op.h"

#include "base/arith.h"
#include "base/border.h"
#include "base/error.h"
#include "base/platform.h"
#include "runtime/packed.h"
#include "runtime/staging_buffer.h"
#include "runtime/stream.h"
#include "runtime/strided.h"
#include "runtime/strips.h"

enum { STAGES = 3 }; /* One strip each in the upload, the kernel and the download. */
enum { IN, OUT, RESIDUAL, TENSORS };

/* The operation for one shape of strip, and how its tensors lie on the device. */
typedef struct strip_op {
    convi_op *op;
    convi_layout packed[TENSORS];
    size_t bytes[TENSORS];
} strip_op;

/* The memory and the queue of one strip in flight. */
typedef struct stage {
    void *queue;
    convi_block tensor[TENSORS], workspace;
    convi_staging_buffer staging[TENSORS]; /* Of the tensors in host memory. */
    convi_copy download;
    bool is_download_staged;
} stage;

typedef struct staged_op {
    convi_op op;
    const conv_context *ctx;
    convi_layout layout[TENSORS]; /* These and the packed ones are from convi_strips_view(). */
    bool has_residual;
    conv_border border;
    convi_strips strips;
    strip_op strip_op[CONVI_STRIP_SHAPES];
    int stages;
    /* Runs change the stages, so the mutex lets in one at a time. */
    convi_mutex mutex;
    stage stage[STAGES];
} staged_op;

static int count_tensors(const staged_op *self)
{
    return self->has_residual ? TENSORS : RESIDUAL;
}

/* The rows of one of the caller's tensors that belong to a strip. */
typedef struct slice {
    const convi_layout *whole, *packed;
    convi_address at;     /* Of the whole tensor. */
    ptrdiff_t image, row; /* The first of each. Rows of the input may lie in its border. */
    conv_border border;   /* If any do, it is not the constant one. */
} slice;

static convi_address address_in_whole(const slice *s, ptrdiff_t row)
{
    return (convi_address){s->at.base,
                           s->at.offset + convi_byte_offset(s->whole, s->image, 0, row, 0)};
}

/* The upload of a slice's rows from `*done` on, as far as their sources are evenly spaced. */
static convi_copy next_rows(const slice *s, void *device, ptrdiff_t *done)
{
    const ptrdiff_t height = s->whole->h, row = s->row + *done;
    if (height < 1) /* The layout has been checked, which analysers cannot see. */
        __builtin_unreachable();
    const ptrdiff_t first = convi_border_index(s->border, row, height);
    const ptrdiff_t spacing = convi_border_index(s->border, row + 1, height) - first;
    convi_layout from = *s->whole, to = *s->packed;
    from.h_stride *= spacing;
    to.h = 1;
    while (*done + to.h < s->packed->h &&
           convi_border_index(s->border, row + to.h, height) == first + to.h * spacing)
        to.h++;

    const convi_address to_at = {device, convi_byte_offset(&to, 0, 0, *done, 0)};
    *done += to.h;
    return convi_copy_between(&from, address_in_whole(s, first), &to, to_at);
}

/* Staged rows go first, in one transfer, since it overwrites any direct rows between them. */
static conv_status upload(const conv_context *ctx, const slice *s,
                          const convi_staging_buffer *buffer, void *queue)
{
    convi_byte_range staged = {PTRDIFF_MAX, 0};
    bool has_direct_rows = false;
    for (ptrdiff_t done = 0; done < s->packed->h;) {
        const convi_copy copy = next_rows(s, buffer->device.base, &done);
        if (!convi_needs_staging(ctx, &copy)) {
            has_direct_rows = true;
            continue;
        }
        convi_staging_copy_on_host(ctx, buffer, &copy);
        const convi_byte_range range = convi_staging_range(buffer, &copy);
        staged.begin = convi_min(staged.begin, range.begin);
        staged.end = convi_max(staged.end, range.end);
    }
    conv_status status = convi_staging_transfer(ctx, buffer, staged, CONV_DEVICE, queue);
    for (ptrdiff_t done = 0; has_direct_rows && done < s->packed->h && status == CONV_OK;) {
        const convi_copy copy = next_rows(s, buffer->device.base, &done);
        if (staged.end == 0 || !convi_needs_staging(ctx, &copy))
            status = convi_copy_queue(ctx, &copy, queue);
    }
    return status;
}

static conv_status download(const conv_context *ctx, const slice *s, stage *current)
{
    convi_layout to = *s->whole;
    to.n = s->packed->n;
    to.h = s->packed->h;
    current->download = convi_copy_between(s->packed, current->staging[OUT].device, &to,
                                           address_in_whole(s, s->row));
    return convi_staging_download(ctx, &current->staging[OUT], &current->download, current->queue,
                                  &current->is_download_staged);
}

static conv_status start_strip(const staged_op *self, stage *current, const convi_address *at,
                               ptrdiff_t index)
{
    const convi_strip strip = convi_strips_at(&self->strips, index);
    const strip_op *p = &self->strip_op[strip.shape];
    slice slices[TENSORS];
    for (int t = 0; t < TENSORS; t++)
        slices[t] = (slice){&self->layout[t],
                            &p->packed[t],
                            at[t],
                            strip.image,
                            t == IN ? strip.in_row : strip.out_row,
                            self->border};
    const convi_operands operands = {.in = current->staging[IN].device,
                                     .out = current->staging[OUT].device,
                                     .residual = current->staging[RESIDUAL].device,
                                     .workspace = {current->workspace.memory, 0},
                                     .queue = current->queue};

    const conv_context *ctx = self->ctx;
    conv_status status = upload(ctx, &slices[IN], &current->staging[IN], current->queue);
    if (status == CONV_OK && self->has_residual)
        status = upload(ctx, &slices[RESIDUAL], &current->staging[RESIDUAL], current->queue);
    if (status == CONV_OK)
        status = p->op->run(p->op, &operands);
    return status == CONV_OK ? download(ctx, &slices[OUT], current) : status;
}

static conv_status finish_strip(const staged_op *self, stage *current, conv_status so_far)
{
    const conv_status status = convi_queue_finish(self->ctx, current->queue, so_far);
    if (status == CONV_OK && current->is_download_staged)
        convi_staging_copy_on_host(self->ctx, &current->staging[OUT], &current->download);
    current->is_download_staged = false;
    return status;
}

static conv_status run_strips(staged_op *self, const convi_address *at)
{
    stage *stages = self->stage;
    conv_status status = CONV_OK;
    ptrdiff_t started = 0;
    while (started < self->strips.count && status == CONV_OK) {
        stage *next = &stages[started % self->stages];
        if (started >= self->stages)
            status = finish_strip(self, next, status);
        if (status == CONV_OK)
            status = start_strip(self, next, at, started++);
    }
    for (int i = 0; i < self->stages; i++)
        status = finish_strip(self, &stages[(started + i) % self->stages], status);
    return status;
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    staged_op *self = (staged_op *)(uintptr_t)op;
    const conv_context *ctx = self->ctx;
    if (ctx->device->gpu->is_capturing(ctx, operands->queue))
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "a run on host tensors cannot be captured in a graph");

    /* Waiting for the default queue can mean waiting for all others, so it is done only when a
     * tensor in device memory may depend on it. */
    bool follows_queue = operands->queue != NULL;
    for (int t = 0; t < count_tensors(self); t++)
        follows_queue |= self->layout[t].memory != CONV_HOST;
    conv_status status =
        follows_queue ? ctx->device->gpu->queue_wait(ctx, operands->queue) : CONV_OK;
    if (status != CONV_OK)
        return status;

    convi_mutex_lock(&self->mutex);
    status = run_strips(self, (convi_address[]){operands->in, operands->out, operands->residual});
    convi_mutex_unlock(&self->mutex);
    return status;
}

static void destroy(convi_op *op)
{
    staged_op *self = (staged_op *)op;
    const conv_context *ctx = self->ctx;
    for (int i = 0; i < self->stages; i++) {
        stage *current = &self->stage[i];
        if (current->queue)
            ctx->device->gpu->queue_destroy(ctx, current->queue);
        convi_block_release(ctx, &current->workspace);
        for (int t = 0; t < TENSORS; t++) {
            convi_block_release(ctx, &current->tensor[t]);
            convi_block_release(ctx, &current->staging[t].locked);
        }
    }
    for (int i = 0; i < CONVI_STRIP_SHAPES; i++)
        convi_op_destroy(self->strip_op[i].op);
    convi_mutex_destroy(&self->mutex);
    convi_free(ctx, self);
}

static conv_status prepare_strip_op(const staged_op *self, const convi_problem *problem,
                                    const char *algorithm, const convi_strip_shape *shape,
                                    strip_op *p)
{
    convi_problem strip = *problem;
    convi_layout *const layouts[TENSORS] = {&strip.in, &strip.out, &strip.epilogue.residual};
    for (int t = 0; t < count_tensors(self); t++) {
        convi_layout part = self->layout[t];
        part.memory = CONV_DEVICE;
        part.n = shape->images;
        part.h = t == IN ? shape->in_rows : shape->out_rows;
        *layouts[t] = convi_strips_view(part);
        const conv_status status =
            convi_layout_pack(layouts[t], CONVI_STRIP_ALIGNMENT, &p->bytes[t]);
        if (status != CONV_OK)
            return status;
        p->packed[t] = convi_strips_view(*layouts[t]);
    }
    (strip.in.d > 0 ? &strip.z : &strip.y)->pad = shape->pad;
    return convi_op_create(self->ctx, &strip, algorithm, &p->op);
}

static conv_status prepare_stage(const staged_op *self, stage *current)
{
    const conv_context *ctx = self->ctx;
    ptrdiff_t bytes[TENSORS] = {0}, workspace_bytes = 0;
    for (const strip_op *p = self->strip_op; p < self->strip_op + CONVI_STRIP_SHAPES; p++) {
        for (int t = 0; t < TENSORS; t++)
            bytes[t] = convi_max(bytes[t], p->bytes[t]);
        workspace_bytes = convi_max(workspace_bytes, p->op ? p->op->workspace_bytes : 0);
    }
    conv_status status = ctx->device->gpu->queue_create(ctx, &current->queue);
    for (int t = 0; t < count_tensors(self) && status == CONV_OK; t++) {
        status = convi_block_reserve(ctx, &current->tensor[t], CONV_BUFFER_DEVICE, bytes[t]);
        current->staging[t].device.base = current->tensor[t].memory;
        if (status == CONV_OK && self->layout[t].memory == CONV_HOST)
            status = convi_staging_reserve(ctx, &current->staging[t], bytes[t]);
    }
    if (status == CONV_OK)
        status = convi_block_reserve(ctx, &current->workspace, CONV_BUFFER_DEVICE, workspace_bytes);
    return status;
}

static conv_status prepare(staged_op *self, const convi_problem *problem, const char *algorithm)
{
    ptrdiff_t max_rows = 0;
    for (int i = 0; i < CONVI_STRIP_SHAPES; i++) {
        const convi_strip_shape *shape = &self->strips.shape[i];
        if (shape->repeats == 0)
            continue;
        const conv_status status =
            prepare_strip_op(self, problem, algorithm, shape, &self->strip_op[i]);
        if (status != CONV_OK)
            return status;
        /* The shapes may differ in algorithm. The one that does most of the work gives the name. */
        const ptrdiff_t rows = shape->repeats * shape->images * shape->out_rows;
        if (rows > max_rows)
            self->op.algorithm = self->strip_op[i].op->algorithm;
        max_rows = convi_max(max_rows, rows);
    }
    conv_status status = CONV_OK;
    for (int i = 0; i < self->stages && status == CONV_OK; i++)
        status = prepare_stage(self, &self->stage[i]);
    return status;
}

conv_status convi_staged_create(const conv_context *ctx, const convi_problem *problem,
                                const char *algorithm, convi_op **op)
{
    *op = NULL;
    staged_op *self = convi_allocate(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    const convi_strips strips = convi_strips_cut(problem, ctx->device->gpu->strip_bytes);
    *self = (staged_op){.op = {.run = run, .destroy = destroy},
                        .ctx = ctx,
                        .layout = {convi_strips_view(problem->in), convi_strips_view(problem->out),
                                   convi_strips_view(problem->epilogue.residual)},
                        .has_residual = problem->epilogue.has_residual,
                        .border = problem->border,
                        .strips = strips,
                        .stages = (int)convi_min(strips.count, STAGES)};
    convi_mutex_init(&self->mutex);

    const conv_status status = prepare(self, problem, algorithm);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}
