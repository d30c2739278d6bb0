#include "ledger.h"

#include "harness.h"

#include <stdlib.h>
#include <string.h>

static void *ledger_allocate(void *user, size_t bytes, size_t alignment)
{
    ledger *book = user;
    REQUIRE(alignment && (alignment & (alignment - 1)) == 0 && bytes % alignment == 0);
    if (++book->calls == book->fail_at)
        return NULL;
    void *memory = aligned_alloc(alignment, bytes);
    REQUIRE(memory);
    book->live++;
    book->total_bytes += bytes;
    return memset(memory, 0xff, bytes); /* NaN, for whatever is used before it is set. */
}

static void ledger_release(void *user, void *memory)
{
    ledger *book = user;
    book->live -= memory != NULL;
    free(memory);
}

conv_status open_with_ledger(ledger *book, int threads, conv_context **ctx)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = test_backend();
    options.threads = threads;
    options.allocator = (conv_allocator){ledger_allocate, ledger_release, book};
    return conv_context_create(&options, ctx);
}
