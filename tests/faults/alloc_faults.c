/* Injects allocation faults by replacing a context's allocator and its device's functions. */
#include "alloc_faults.h"

#include "backend/context.h"
#include "base/error.h"
#include "workload.h"

#include <stdio.h>

enum { HOST, DEVICE, MAX_BLOCKS = 1024 };

static struct {
    conv_allocator allocator;
    const convi_device *real;
    convi_device device;
    convi_gpu gpu;
    live_allocations live;
    struct block {
        void *memory;
        size_t bytes;
    } blocks[MAX_BLOCKS]; /* Of the device. */
    int requests, first_failure;
    bool is_persistent; /* Whether every request after the first failure fails too. */
    bool has_failed;
} state;

static int faults[2];

static bool must_fail(int side)
{
    if (++state.requests != state.first_failure)
        return state.has_failed && state.is_persistent;
    faults[side]++;
    return state.has_failed = true;
}

bool alloc_faults_fail_device_call(void)
{
    return must_fail(DEVICE);
}

bool alloc_faults_recover(void)
{
    if (!state.has_failed)
        return false;
    state.has_failed = false;
    return true;
}

live_allocations alloc_faults_live(void)
{
    return state.live;
}

/* Precedes each host block. malloc_usable_size() would vary with the block's address. */
typedef struct header {
    size_t bytes;
    void *start;
} header;

static void *allocate_on_host(void *user, size_t bytes, size_t alignment)
{
    if (must_fail(HOST))
        return NULL;
    REQUIRE(alignment >= sizeof(header));
    char *start = state.allocator.allocate(user, alignment + bytes, alignment);
    REQUIRE(start);
    header *memory = (header *)(start + alignment);
    memory[-1] = (header){bytes, start};
    state.live.count++;
    state.live.bytes += bytes;
    return memory;
}

static void release_on_host(void *user, void *memory)
{
    const header block = ((header *)memory)[-1];
    state.live.count--;
    state.live.bytes -= block.bytes;
    state.allocator.release(user, block.start);
}

static conv_status out_of_memory(void)
{
    return convi_fail(CONV_ERR_MEMORY, "the device is out of memory");
}

static conv_status counted(conv_status status)
{
    state.live.count += status == CONV_OK;
    return status;
}

static struct block *find_block(const void *memory)
{
    struct block *b = state.blocks;
    for (; b->memory != memory; b++)
        REQUIRE(b + 1 < state.blocks + MAX_BLOCKS);
    return b;
}

static conv_status allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                            void **memory)
{
    const conv_status status =
        must_fail(DEVICE) ? out_of_memory() : state.real->allocate(ctx, kind, bytes, memory);
    if (status == CONV_OK) {
        *find_block(NULL) = (struct block){*memory, bytes};
        state.live.bytes += bytes;
    }
    return counted(status);
}

static void release(const conv_context *ctx, conv_buffer_kind kind, void *memory)
{
    struct block *b = find_block(memory);
    state.live.count -= memory != NULL;
    state.live.bytes -= b->bytes;
    *b = (struct block){0};
    state.real->release(ctx, kind, memory);
}

static conv_status lock(const conv_context *ctx, void *memory, size_t bytes)
{
    return counted(must_fail(DEVICE) ? out_of_memory() : state.real->gpu->lock(ctx, memory, bytes));
}

static void unlock(const conv_context *ctx, void *memory)
{
    state.live.count--;
    state.real->gpu->unlock(ctx, memory);
}

static conv_status queue_create(const conv_context *ctx, void **queue)
{
    return counted(must_fail(DEVICE) ? out_of_memory() : state.real->gpu->queue_create(ctx, queue));
}

static void queue_destroy(const conv_context *ctx, void *queue)
{
    state.live.count--;
    state.real->gpu->queue_destroy(ctx, queue);
}

static conv_status event_create(const conv_context *ctx, void **event)
{
    return counted(must_fail(DEVICE) ? out_of_memory() : state.real->gpu->event_create(ctx, event));
}

static void event_destroy(const conv_context *ctx, void *event)
{
    state.live.count--;
    state.real->gpu->event_destroy(ctx, event);
}

void alloc_faults_begin(conv_context *ctx)
{
    state.live = (live_allocations){0};
    state.first_failure = 0;
    state.allocator = ctx->allocator;
    state.real = ctx->device;
    ctx->allocator.allocate = allocate_on_host;
    ctx->allocator.release = release_on_host;
    if (!state.real->gpu)
        return;
    state.gpu = *state.real->gpu;
    state.gpu.lock = lock;
    state.gpu.unlock = unlock;
    state.gpu.queue_create = queue_create;
    state.gpu.queue_destroy = queue_destroy;
    state.gpu.event_create = event_create;
    state.gpu.event_destroy = event_destroy;
    state.device = *state.real;
    state.device.allocate = allocate;
    state.device.release = release;
    state.device.gpu = &state.gpu;
    ctx->device = &state.device;
}

void alloc_faults_end(conv_context *ctx)
{
    CHECK_EQUAL(state.live.count, 0);
    ctx->allocator = state.allocator;
    ctx->device = state.real;
    state.first_failure = 0;
}

void check_with_alloc_faults(conv_context *ctx, workload *run, int variant, int max_trials)
{
    const uint64_t expected = run(ctx, variant); /* Also fills the context's caches. */
    alloc_faults_begin(ctx);
    state.requests = 0;
    CHECK(run(ctx, variant) == expected);
    const int requests = state.requests, trials = requests < max_trials ? requests : max_trials;
    CHECK_THAT(requests, >, 0);
    for (int trial = 0; trial < trials && !test_failed(); trial++) {
        state.requests = 0;
        state.first_failure = 1 + (int)((int64_t)trial * requests / trials);
        state.is_persistent = (trial + variant / 2) % 2;
        test_note("variant %d, request %d of %d", variant, state.first_failure, requests);
        CHECK(run(ctx, variant) == expected);
        CHECK_THAT(state.requests, >=, state.first_failure);
        CHECK_EQUAL(state.live.count, 0);
    }
    alloc_faults_end(ctx);
}

void report_alloc_faults(void)
{
    printf("      %d faults on the host, %d on the device\n", faults[HOST], faults[DEVICE]);
    faults[HOST] = faults[DEVICE] = 0;
}
