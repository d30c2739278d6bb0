#include "alloc_faults.h"

#include "backend/context.h"
#include "base/error.h"
#include "workload.h"

#include <stdio.h>

enum { HOST, DEVICE, MOST_BLOCKS = 1024 };

static struct {
    conv_allocator allocator;
    const convi_device *real;
    convi_device device;
    convi_gpu gpu;
    live_allocations held;
    struct block {
        void *memory;
        size_t bytes;
    } blocks[MOST_BLOCKS]; /* Of the device. */
    int requests, first_refused;
    bool lasts; /* Whether the requests after the first refusal are refused too. */
    bool has_struck;
} state;

static int refusals[2];

static bool refuses(int side)
{
    if (++state.requests != state.first_refused)
        return state.has_struck && state.lasts;
    refusals[side]++;
    return state.has_struck = true;
}

bool alloc_faults_fail_device_call(void)
{
    return refuses(DEVICE);
}

bool alloc_faults_recover(void)
{
    if (!state.has_struck)
        return false;
    state.has_struck = false;
    return true;
}

live_allocations alloc_faults_live(void)
{
    return state.held;
}

/* It lies before each block. malloc_usable_size() would vary with the block's address. */
typedef struct header {
    size_t bytes;
    void *start;
} header;

static void *allocate_on_host(void *user, size_t bytes, size_t alignment)
{
    if (refuses(HOST))
        return NULL;
    REQUIRE(alignment >= sizeof(header));
    char *start = state.allocator.allocate(user, alignment + bytes, alignment);
    REQUIRE(start);
    header *memory = (header *)(start + alignment);
    memory[-1] = (header){bytes, start};
    state.held.count++;
    state.held.bytes += bytes;
    return memory;
}

static void release_on_host(void *user, void *memory)
{
    const header block = ((header *)memory)[-1];
    state.held.count--;
    state.held.bytes -= block.bytes;
    state.allocator.release(user, block.start);
}

static conv_status refusal(void)
{
    return convi_fail(CONV_ERR_MEMORY, "the device is out of memory");
}

static conv_status counted(conv_status status)
{
    state.held.count += status == CONV_OK;
    return status;
}

static struct block *find_block(const void *memory)
{
    struct block *b = state.blocks;
    for (; b->memory != memory; b++)
        REQUIRE(b + 1 < state.blocks + MOST_BLOCKS);
    return b;
}

static conv_status allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                            void **memory)
{
    const conv_status status =
        refuses(DEVICE) ? refusal() : state.real->allocate(ctx, kind, bytes, memory);
    if (status == CONV_OK) {
        *find_block(NULL) = (struct block){*memory, bytes};
        state.held.bytes += bytes;
    }
    return counted(status);
}

static void release(const conv_context *ctx, conv_buffer_kind kind, void *memory)
{
    struct block *b = find_block(memory);
    state.held.count -= memory != NULL;
    state.held.bytes -= b->bytes;
    *b = (struct block){0};
    state.real->release(ctx, kind, memory);
}

static conv_status lock(const conv_context *ctx, void *memory, size_t bytes)
{
    return counted(refuses(DEVICE) ? refusal() : state.real->gpu->lock(ctx, memory, bytes));
}

static void unlock(const conv_context *ctx, void *memory)
{
    state.held.count--;
    state.real->gpu->unlock(ctx, memory);
}

static conv_status queue_create(const conv_context *ctx, void **queue)
{
    return counted(refuses(DEVICE) ? refusal() : state.real->gpu->queue_create(ctx, queue));
}

static void queue_destroy(const conv_context *ctx, void *queue)
{
    state.held.count--;
    state.real->gpu->queue_destroy(ctx, queue);
}

static conv_status event_create(const conv_context *ctx, void **event)
{
    return counted(refuses(DEVICE) ? refusal() : state.real->gpu->event_create(ctx, event));
}

static void event_destroy(const conv_context *ctx, void *event)
{
    state.held.count--;
    state.real->gpu->event_destroy(ctx, event);
}

void alloc_faults_begin(conv_context *ctx)
{
    state.held = (live_allocations){0};
    state.first_refused = 0;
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
    CHECK_EQUAL(state.held.count, 0);
    ctx->allocator = state.allocator;
    ctx->device = state.real;
    state.first_refused = 0;
}

void check_with_alloc_faults(conv_context *ctx, workload *run, int variant, int most)
{
    const uint64_t expected = run(ctx, variant); /* And the context makes what it keeps. */
    alloc_faults_begin(ctx);
    state.requests = 0;
    CHECK(run(ctx, variant) == expected);
    const int requests = state.requests, trials = requests < most ? requests : most;
    CHECK_THAT(requests, >, 0);
    for (int trial = 0; trial < trials && !test_failed(); trial++) {
        state.requests = 0;
        state.first_refused = 1 + (int)((int64_t)trial * requests / trials);
        state.lasts = (trial + variant / 2) % 2;
        test_note("variant %d, request %d of %d", variant, state.first_refused, requests);
        CHECK(run(ctx, variant) == expected);
        CHECK_THAT(state.requests, >=, state.first_refused);
        CHECK_EQUAL(state.held.count, 0);
    }
    alloc_faults_end(ctx);
}

void report_alloc_faults(void)
{
    printf("      %d refusals on the host, %d on the device\n", refusals[HOST], refusals[DEVICE]);
    refusals[HOST] = refusals[DEVICE] = 0;
}
