/* A network device for the mock GPU, which queues the CPU's operations and runs them later. */
#include "mock_net.h"

#include "backend/context.h"
#include "harness.h"
#include "net/run/execute.h"

#include <stdlib.h>
#include <string.h>

/* What the CPU's operations see: the mock's threads and kernels, and the CPU's device. */
static conv_context host;

typedef struct mock_step {
    convi_op op;
    const conv_context *ctx;
    convi_op *on_cpu;
} mock_step;

typedef struct queued {
    const conv_context *ctx;
    const convi_op *on_cpu;
    convi_operands operands;
    convi_select select;
} queued;

static conv_status later(const conv_context *ctx, void *queue, mock_call *call, queued what)
{
    queued *kept = malloc(sizeof *kept);
    REQUIRE(kept);
    *kept = what;
    kept->ctx = ctx;
    const conv_status status = mock_gpu_enqueue(ctx, queue, call, kept);
    if (status != CONV_OK)
        free(kept);
    return status;
}

static void do_step(void *argument)
{
    queued *q = argument;
    convi_address *const tensors[] = {&q->operands.in, &q->operands.out, &q->operands.more_in[0],
                                      &q->operands.more_in[1]};
    for (int i = 0; i < COUNT_OF(tensors); i++)
        if (tensors[i]->base)
            *tensors[i] = mock_gpu_host_address(q->ctx, *tensors[i]);
    CHECK_OK(q->on_cpu->run(q->on_cpu, &q->operands));
    free(q);
}

static conv_status run_step(const convi_op *op, const convi_operands *operands)
{
    const mock_step *self = (const mock_step *)op;
    return later(self->ctx, operands->queue, do_step,
                 (queued){.on_cpu = self->on_cpu, .operands = *operands});
}

static void destroy_step(convi_op *op)
{
    mock_step *self = (mock_step *)op;
    self->on_cpu->destroy(self->on_cpu);
    free(self);
}

static convi_op **new_step(const conv_context *ctx, convi_op **op)
{
    mock_step *self = malloc(sizeof *self);
    REQUIRE(self);
    *self = (mock_step){{.run = run_step, .destroy = destroy_step}, ctx, NULL};
    *op = &self->op;
    return &self->on_cpu;
}

static conv_status elementwise(const conv_context *ctx, const convi_elementwise *e, convi_op **op)
{
    return host.device->net->elementwise(&host, e, new_step(ctx, op));
}

static conv_status reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op)
{
    return host.device->net->reduce(&host, r, new_step(ctx, op));
}

static conv_status resample(const conv_context *ctx, const convi_resample *r, convi_op **op)
{
    return host.device->net->resample(&host, r, new_step(ctx, op));
}

/* From the last row to the first, since core must not rely on an order. */
static void do_select(void *argument)
{
    queued *q = argument;
    const convi_select *s = &q->select;
    const float *table = mock_gpu_host_address(q->ctx, s->table).base;
    uint32_t *count = mock_gpu_host_address(q->ctx, s->kept).base;
    *count = 0;
    for (ptrdiff_t row = s->rows - 1; row >= 0; row--)
        if (table[row * s->columns] >= s->threshold) {
            uint32_t *record = count + 1 + (*count)++ * (s->columns + 1);
            *record = (uint32_t)row;
            memcpy(record + 1, table + row * s->columns, s->columns * sizeof *table);
        }
    free(q);
}

static conv_status select_rows(const conv_context *ctx, const convi_select *s, void *queue)
{
    return later(ctx, queue, do_select, (queued){.select = *s});
}

/* Like a real recording, it keeps the addresses of the run that was recorded. */
typedef struct mock_recording {
    convi_queue_work *work;
    convi_execution run;
} mock_recording;

static conv_status record(const conv_context *ctx, convi_queue_work *work, void *argument,
                          void **recording)
{
    (void)ctx;
    mock_recording *r = *recording = malloc(sizeof *r);
    REQUIRE(r);
    *r = (mock_recording){work, *(convi_execution *)argument};
    return CONV_OK;
}

static conv_status replay(const conv_context *ctx, void *recording, void *queue)
{
    (void)ctx;
    mock_recording *r = recording;
    return r->work(&r->run, queue);
}

static void destroy_recording(const conv_context *ctx, void *recording)
{
    (void)ctx;
    free(recording);
}

conv_context *mock_net_gpu(void)
{
    static const convi_net_device net = {.elementwise = elementwise,
                                         .reduce = reduce,
                                         .resample = resample,
                                         .select = select_rows,
                                         .record = record,
                                         .replay = replay,
                                         .destroy_recording = destroy_recording};
    conv_context *cpu = test_context(1), *ctx = mock_gpu_create(1 << 20);
    host = *ctx;
    host.device = cpu->device;
    conv_context_destroy(cpu);
    convi_gpu *gpu;
    mock_gpu_device(ctx, &gpu)->net = &net;
    return ctx;
}
