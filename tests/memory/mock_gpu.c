/* The mock GPU of mock_gpu.h: an implementation of convi_device and convi_gpu with lazy queues. */
#define _DEFAULT_SOURCE

#include "mock_gpu.h"

#include "backend/context.h"
#include "base/arith.h"
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_BLOCKS = 64, MAX_QUEUES = 16, WORKSPACE_BYTES = 100, UNINITIALISED = 0xff };

/* The handle of device memory is a range of addresses that fault; the bytes lie elsewhere. */
typedef struct block {
    char *handle, *bytes;
    size_t size;
    bool borrowed;
} block;

typedef struct mock_op {
    convi_op op;
    const conv_context *ctx;
    convi_op *on_cpu;
    atomic_int queued;
} mock_op;

/* A position in a queue, which is what an event records. */
typedef struct queue_point {
    struct mock_queue *queue;
    long position;
} queue_point;

typedef struct work {
    struct work *next;
    /* The first of these that is set says what to do; if none is, it is `copy`. */
    queue_point awaited;
    mock_op *op;
    mock_call *call;
    void *argument;
    convi_operands operands;
    convi_copy copy;
} work;

typedef struct mock_queue {
    work *first, *last;
    long queued, done;
    bool in_use;
} mock_queue;

typedef struct mock {
    conv_context ctx;
    conv_context *cpu;
    convi_device device;
    convi_gpu gpu;
    pthread_mutex_t mutex; /* Guards the queues and the state, which runs change. */
    mock_state state;
    block blocks[MAX_BLOCKS];
    mock_queue queues[MAX_QUEUES]; /* The first is the default. */
    int events, watches;
} mock;

static mock *mock_of(const conv_context *ctx)
{
    return ctx->device_state;
}

static bool must_fail(const conv_context *ctx)
{
    mock_state *state = &mock_of(ctx)->state;
    return state->fail_in > 0 && --state->fail_in == 0;
}

/* The block that holds all of a range, or NULL. */
static block *find_block(mock *m, const void *start, size_t size)
{
    for (block *b = m->blocks; b < m->blocks + MAX_BLOCKS; b++) {
        const uintptr_t offset = (uintptr_t)start - (uintptr_t)b->handle;
        if (b->handle && offset < b->size && size <= b->size - offset)
            return b;
    }
    return NULL;
}

static void add_block(mock *m, block added)
{
    block *b = m->blocks;
    for (; b->handle; b++)
        REQUIRE(b + 1 < m->blocks + MAX_BLOCKS);
    *b = added;
}

static char *host_pointer(mock *m, conv_memory memory, convi_address at, size_t size)
{
    if (memory == CONV_HOST)
        return convi_pointer(at);
    const block *b = find_block(m, convi_pointer(at), size);
    REQUIRE(b && b->handle == at.base && b->bytes != b->handle);
    return b->bytes + at.offset;
}

static conv_status allocate(const conv_context *ctx, conv_buffer_kind kind, size_t size,
                            void **memory)
{
    if (must_fail(ctx))
        return CONV_ERR_MEMORY;
    char *bytes = malloc(size);
    char *handle = kind == CONV_BUFFER_DEVICE
                       ? mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                       : bytes;
    REQUIRE(bytes && handle != MAP_FAILED);
    memset(bytes, UNINITIALISED, size);
    add_block(mock_of(ctx), (block){handle, bytes, size, false});
    mock_of(ctx)->state.allocated[kind] += size;
    *memory = handle;
    return CONV_OK;
}

static void release(const conv_context *ctx, conv_buffer_kind kind, void *memory)
{
    block *b = find_block(mock_of(ctx), memory, 1);
    REQUIRE(b && b->handle == memory && (kind == CONV_BUFFER_DEVICE) == (b->bytes != b->handle));
    if (kind == CONV_BUFFER_DEVICE)
        munmap(b->handle, b->size);
    free(b->bytes);
    mock_of(ctx)->state.allocated[kind] -= b->size;
    *b = (block){0};
}

static conv_status lock(const conv_context *ctx, void *memory, size_t size)
{
    if (must_fail(ctx))
        return CONV_ERR_DEVICE;
    add_block(mock_of(ctx), (block){memory, memory, size, true});
    return CONV_OK;
}

static void unlock(const conv_context *ctx, void *memory)
{
    block *b = find_block(mock_of(ctx), memory, 1);
    REQUIRE(b && b->borrowed);
    *b = (block){0};
}

static bool is_locked(const conv_context *ctx, const void *memory, size_t size)
{
    return find_block(mock_of(ctx), memory, size) != NULL;
}

static void do_copy(mock *m, const convi_copy *copy)
{
    const size_t size = (size_t)copy->run_bytes;
    for (ptrdiff_t run = 0;; run++) {
        convi_address from = copy->from, to = copy->to;
        ptrdiff_t rest = run;
        for (const convi_copy_axis *a = copy->axis; a < copy->axis + copy->rank; a++) {
            from.offset += rest % a->count * a->from_stride;
            to.offset += rest % a->count * a->to_stride;
            rest /= a->count;
        }
        if (rest > 0)
            return;
        memcpy(host_pointer(m, copy->to_memory, to, size),
               host_pointer(m, copy->from_memory, from, size), size);

        const convi_address host = copy->from_memory == CONV_HOST ? from : to;
        const block *b = find_block(m, convi_pointer(host), size);
        m->state.locked_bytes += b && b->borrowed ? size : 0;
    }
}

static void do_op(mock *m, mock_op *op, convi_operands operands)
{
    op->queued--;
    if (op->op.workspace_bytes > 0)
        memset(host_pointer(m, CONV_DEVICE, operands.workspace, WORKSPACE_BYTES), 0,
               WORKSPACE_BYTES);
    convi_address *const tensors[] = {&operands.in, &operands.out, &operands.residual};
    for (int i = 0; i < COUNT_OF(tensors); i++)
        if (tensors[i]->base)
            *tensors[i] = (convi_address){host_pointer(m, CONV_DEVICE, *tensors[i], 1), 0};
    CHECK_OK(op->on_cpu->run(op->on_cpu, &operands));
}

static void work_until(mock *m, queue_point end)
{
    mock_queue *queue = end.queue;
    while (queue->done < end.position) {
        work *w = queue->first;
        queue->first = w->next;
        queue->done++;
        if (w->awaited.queue)
            work_until(m, w->awaited);
        else if (w->op)
            do_op(m, w->op, w->operands);
        else if (w->call)
            w->call(w->argument);
        else
            do_copy(m, &w->copy);
        free(w);
    }
}

static queue_point end_of(const conv_context *ctx, void *handle)
{
    mock_queue *queue = handle ? handle : mock_of(ctx)->queues;
    REQUIRE(queue->in_use);
    return (queue_point){queue, queue->queued};
}

static conv_status enqueue(const conv_context *ctx, void *handle, work added)
{
    if (must_fail(ctx))
        return CONV_ERR_DEVICE;
    mock *m = mock_of(ctx);
    work *w = malloc(sizeof *w);
    REQUIRE(w);
    *w = added;

    pthread_mutex_lock(&m->mutex);
    mock_queue *queue = end_of(ctx, handle).queue;
    *(queue->first ? &queue->last->next : &queue->first) = w;
    queue->last = w;
    queue->queued++;
    int busy = 0;
    for (int i = 0; i < MAX_QUEUES; i++)
        busy += m->queues[i].first != NULL;
    m->state.max_busy_queues = (int)convi_max(m->state.max_busy_queues, busy);
    m->state.kernels += w->op != NULL;
    m->state.transfers += w->copy.from_memory != w->copy.to_memory;
    pthread_mutex_unlock(&m->mutex);
    return CONV_OK;
}

static conv_status enqueue_copy(const conv_context *ctx, const convi_copy *copy, void *queue)
{
    CHECK(copy->from_memory == CONV_DEVICE || copy->to_memory == CONV_DEVICE);
    if (copy->from_memory != copy->to_memory && copy->rank > 0) {
        CHECK_EQUAL(copy->rank, 1);
        CHECK_THAT(convi_min(copy->axis[0].from_stride, copy->axis[0].to_stride), >=,
                   copy->run_bytes);
    }
    return enqueue(ctx, queue, (work){.copy = *copy});
}

static conv_status queue_create(const conv_context *ctx, void **handle)
{
    if (must_fail(ctx))
        return CONV_ERR_DEVICE;
    mock_queue *queue = mock_of(ctx)->queues;
    for (; queue->in_use || queue->first; queue++)
        REQUIRE(queue + 1 < mock_of(ctx)->queues + MAX_QUEUES);
    queue->in_use = true;
    *handle = queue;
    return CONV_OK;
}

static void queue_destroy(const conv_context *ctx, void *handle)
{
    end_of(ctx, handle).queue->in_use = false;
}

static conv_status queue_wait(const conv_context *ctx, void *handle)
{
    pthread_mutex_lock(&mock_of(ctx)->mutex);
    work_until(mock_of(ctx), end_of(ctx, handle));
    pthread_mutex_unlock(&mock_of(ctx)->mutex);
    return must_fail(ctx) ? CONV_ERR_DEVICE : CONV_OK;
}

static bool is_capturing(const conv_context *ctx, void *handle)
{
    return handle && mock_of(ctx)->state.capturing;
}

static conv_status graph_watch(const conv_context *ctx, void *queue, void **watch)
{
    CHECK(is_capturing(ctx, queue));
    if (must_fail(ctx))
        return CONV_ERR_DEVICE;
    int *graph = *watch = malloc(sizeof *graph);
    REQUIRE(graph);
    *graph = mock_of(ctx)->state.graph;
    mock_of(ctx)->watches++;
    return CONV_OK;
}

static convi_graph_state graph_state(const conv_context *ctx, void *watch, void *queue)
{
    const mock_state *state = &mock_of(ctx)->state;
    const int graph = *(const int *)watch;
    if (graph < state->first_live_graph)
        return CONVI_GRAPH_DESTROYED;
    return is_capturing(ctx, queue) && graph == state->graph ? CONVI_GRAPH_RECORDING
                                                             : CONVI_GRAPH_ALIVE;
}

static void graph_unwatch(const conv_context *ctx, void *watch)
{
    mock_of(ctx)->watches--;
    free(watch);
}

static conv_status event_create(const conv_context *ctx, void **event)
{
    if (must_fail(ctx))
        return CONV_ERR_DEVICE;
    *event = calloc(1, sizeof(queue_point));
    REQUIRE(*event);
    mock_of(ctx)->events++;
    return CONV_OK;
}

static void event_destroy(const conv_context *ctx, void *event)
{
    mock_of(ctx)->events--;
    free(event);
}

static conv_status event_record(const conv_context *ctx, void *event, void *queue)
{
    CHECK(!is_capturing(ctx, queue));
    pthread_mutex_lock(&mock_of(ctx)->mutex);
    *(queue_point *)event = end_of(ctx, queue);
    pthread_mutex_unlock(&mock_of(ctx)->mutex);
    return must_fail(ctx) ? CONV_ERR_DEVICE : CONV_OK;
}

static conv_status event_await(const conv_context *ctx, void *event, void *queue)
{
    const queue_point awaited = *(queue_point *)event;
    CHECK(!is_capturing(ctx, queue));
    return awaited.queue ? enqueue(ctx, queue, (work){.awaited = awaited}) : CONV_OK;
}

static conv_status enqueue_run(const convi_op *op, const convi_operands *operands)
{
    mock_op *self = (mock_op *)(uintptr_t)op;
    const conv_status status =
        enqueue(self->ctx, operands->queue, (work){.op = self, .operands = *operands});
    self->queued += status == CONV_OK;
    return status;
}

static void destroy_op(convi_op *op)
{
    mock_op *self = (mock_op *)op;
    REQUIRE(self->queued == 0);
    self->on_cpu->destroy(self->on_cpu);
    free(self);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    (void)ctx, (void)problem, (void)config;
    return convi_takes(0);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem,
                           const void *unused, convi_op **op)
{
    if (must_fail(ctx))
        return CONV_ERR_MEMORY;
    CHECK(problem->in.memory == CONV_DEVICE && problem->out.memory == CONV_DEVICE);
    CHECK(!problem->epilogue.has_residual || problem->epilogue.residual.memory == CONV_DEVICE);
    CHECK(problem->in.h > 0 && problem->out.h > 0 && problem->y.pad >= 0);
    (void)unused;
    convi_problem on_host = *problem;
    on_host.in.memory = on_host.out.memory = on_host.epilogue.residual.memory = CONV_HOST;

    const conv_context *cpu = mock_of(ctx)->cpu;
    const convi_algorithm *const *general = cpu->device->algorithms[problem->kind];
    while (general[1])
        general++;
    const convi_algorithm *algorithm =
        convi_is_f64(problem) && (*general)->f64 ? (*general)->f64 : *general;
    convi_config config;
    REQUIRE(!algorithm->configure(cpu, &on_host, &config).why_not);
    mock_op *self = malloc(sizeof *self);
    REQUIRE(self);
    const size_t workspace = problem->workspace_limit >= WORKSPACE_BYTES ? WORKSPACE_BYTES : 0;
    *self = (mock_op){
        {.run = enqueue_run, .destroy = destroy_op, .workspace_bytes = workspace}, ctx, NULL, 0};
    REQUIRE_OK(algorithm->prepare(cpu, &on_host, &config, &self->on_cpu));
    *op = &self->op;
    return CONV_OK;
}

conv_context *mock_gpu_create(size_t strip_bytes)
{
    static const convi_algorithm convolution = {"mock", CONVI_SAMPLE_TYPES, configure,
                                                .prepare = prepare},
                                 pooling = {"pool-mock", CONVI_SAMPLE_TYPES, configure,
                                            .prepare = prepare};
    static const convi_algorithm *const convolutions[] = {&convolution, NULL};
    static const convi_algorithm *const poolings[] = {&pooling, NULL};
    static const convi_algorithm resize = {"resize-mock", CONVI_SAMPLE_TYPES, configure,
                                           .prepare = prepare};
    static const convi_algorithm *const resizes[] = {&resize, NULL};
    mock *m = calloc(1, sizeof *m);
    REQUIRE(m && pthread_mutex_init(&m->mutex, NULL) == 0);
    m->gpu = (convi_gpu){.strip_bytes = strip_bytes,
                         .lock = lock,
                         .unlock = unlock,
                         .is_locked = is_locked,
                         .copy = enqueue_copy,
                         .queue_create = queue_create,
                         .queue_destroy = queue_destroy,
                         .queue_wait = queue_wait,
                         .is_capturing = is_capturing,
                         .graph_watch = graph_watch,
                         .graph_state = graph_state,
                         .graph_unwatch = graph_unwatch,
                         .event_create = event_create,
                         .event_destroy = event_destroy,
                         .event_record = event_record,
                         .event_await = event_await};
    m->device = (convi_device){.allocate = allocate,
                               .release = release,
                               .pitch_alignment = 256,
                               .gpu = &m->gpu,
                               .memory = CONV_DEVICE,
                               .algorithms = {[CONVI_CONVOLUTION] = convolutions,
                                              [CONVI_POOLING] = poolings,
                                              [CONVI_RESIZE] = resizes}};
    m->queues[0].in_use = true;
    m->cpu = test_context(1);
    m->ctx = *m->cpu;
    m->ctx.backend = "mock";
    m->ctx.device = &m->device;
    m->ctx.device_state = m;
    return &m->ctx;
}

mock_state *mock_gpu_state(const conv_context *ctx)
{
    return &mock_of(ctx)->state;
}

convi_device *mock_gpu_device(const conv_context *ctx, convi_gpu **gpu)
{
    *gpu = &mock_of(ctx)->gpu;
    return &mock_of(ctx)->device;
}

conv_status mock_gpu_enqueue(const conv_context *ctx, void *queue, mock_call *call, void *argument)
{
    return enqueue(ctx, queue, (work){.call = call, .argument = argument});
}

convi_address mock_gpu_host_address(const conv_context *ctx, convi_address at)
{
    return (convi_address){host_pointer(mock_of(ctx), CONV_DEVICE, at, 1), 0};
}

void mock_gpu_destroy(conv_context *ctx)
{
    mock *m = mock_of(ctx);
    for (int i = 0; i < MAX_BLOCKS; i++)
        CHECK(!m->blocks[i].handle);
    for (int i = 0; i < MAX_QUEUES; i++)
        CHECK(!m->queues[i].first && m->queues[i].in_use == (i == 0));
    CHECK_EQUAL(m->events, 0);
    CHECK_EQUAL(m->watches, 0);
    conv_context_destroy(m->cpu);
    pthread_mutex_destroy(&m->mutex);
    free(m);
}
