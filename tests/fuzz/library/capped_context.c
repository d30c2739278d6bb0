/* The fuzz targets' context, with a capped allocator and a serial executor. */
#include "capped_context.h"

#include "fuzz.h"

enum { MAX_BYTES = 32 << 20 }; /* Counts freed blocks too, which also bounds the time. */

static size_t total_bytes;
static long live;

static void *allocate(void *user, size_t bytes, size_t alignment)
{
    (void)user;
    if (bytes > MAX_BYTES - total_bytes)
        return NULL;
    void *memory = aligned_alloc(alignment, bytes);
    FUZZ_REQUIRE(memory);
    total_bytes += bytes;
    live++;
    return memory;
}

static void release(void *user, void *memory)
{
    (void)user;
    live--;
    free(memory);
}

static void run_serially(void *user, int count, void (*task)(void *argument, int index),
                         void *argument)
{
    (void)user;
    while (count-- > 0)
        task(argument, count);
}

conv_context *capped_context_create(const char *backend, int threads)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = backend;
    options.threads = threads;
    options.executor.run = run_serially;
    options.allocator = (conv_allocator){allocate, release, NULL};
    total_bytes = 0;
    FUZZ_REQUIRE(conv_context_create(&options, &ctx) == CONV_OK);
    return ctx;
}

void capped_context_destroy(conv_context *ctx)
{
    conv_context_destroy(ctx);
    FUZZ_REQUIRE(live == 0);
}

int succeeded(conv_status status)
{
    FUZZ_REQUIRE(status == CONV_OK || *conv_last_error());
    conv_set_last_error("%s", "");
    return status == CONV_OK;
}
