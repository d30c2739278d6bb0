/* An allocator that counts calls and live blocks, checks alignments, and fails one chosen call. */
#include "counting_allocator.h"

#include "harness.h"

#include <stdlib.h>
#include <string.h>

static void *counting_allocate(void *user, size_t bytes, size_t alignment)
{
    counting_allocator *counts = user;
    REQUIRE(alignment && (alignment & (alignment - 1)) == 0 && bytes % alignment == 0);
    if (++counts->calls == counts->fail_at)
        return NULL;
    void *memory = aligned_alloc(alignment, bytes);
    REQUIRE(memory);
    counts->live++;
    counts->total_bytes += bytes;
    return memset(memory, 0xff, bytes); /* NaN, to expose reads of uninitialised memory. */
}

static void counting_release(void *user, void *memory)
{
    counting_allocator *counts = user;
    counts->live -= memory != NULL;
    free(memory);
}

conv_status create_counting_context(counting_allocator *counts, int threads, conv_context **ctx)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = test_backend();
    options.threads = threads;
    options.allocator = (conv_allocator){counting_allocate, counting_release, counts};
    return conv_context_create(&options, ctx);
}
