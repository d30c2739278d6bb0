/* A least-recently-used list of plans, and the keys that find them. */
#include "api/plan_cache.h"

#include "backend/context.h"
#include "base/error.h"
#include "base/platform.h"

#include <stdatomic.h>
#include <string.h>

enum { MAX_PLANS = 16, MAX_PLAN_BYTES = 2 << 20 };

/*
 * Nobody waits for this lock: a thread that finds it taken does without the cache. So a child that
 * was forked while it was held cannot hang.
 */
static atomic_flag is_locked = ATOMIC_FLAG_INIT;
static convi_cached_plan *plans[MAX_PLANS + 1]; /* The latest first, up to a NULL. */

static void give_up(convi_plan_key *key)
{
    key->size = CONVI_MAX_KEY_BYTES + 1;
}

static bool is_valid(const convi_plan_key *key)
{
    return key->size <= CONVI_MAX_KEY_BYTES;
}

void convi_key_add(convi_plan_key *key, const void *bytes, size_t count)
{
    if (!is_valid(key) || count > CONVI_MAX_KEY_BYTES - key->size) {
        give_up(key);
        return;
    }
    memcpy(key->bytes + key->size, bytes, count);
    key->size += count;
}

void convi_key_add_layout(convi_plan_key *key, const conv_tensor *tensor)
{
    if (!tensor || tensor->rank < 0 || tensor->rank > CONV_MAX_RANK) {
        give_up(key);
        return;
    }
    int64_t fields[3 + 2 * CONV_MAX_RANK], *end = fields;
    *end++ = tensor->rank;
    if (tensor->rank > 0) {
        *end++ = tensor->type;
        *end++ = tensor->memory;
    }
    for (int axis = 0; axis < tensor->rank; axis++) {
        *end++ = tensor->size[axis];
        *end++ = tensor->stride[axis];
    }
    convi_key_add(key, fields, (size_t)(end - fields) * sizeof *fields);
}

/* Returns 0 unless the tensor is a packed array in host memory, which may fit a key. */
static size_t packed_bytes(const conv_tensor *tensor)
{
    int64_t bytes = tensor->data && tensor->memory == CONV_HOST ? conv_type_size(tensor->type) : 0;
    for (int axis = (int)tensor->rank; axis-- > 0; bytes *= tensor->size[axis]) {
        const int64_t size = tensor->size[axis];
        if (size < 1 || size > CONVI_MAX_KEY_BYTES || bytes > CONVI_MAX_KEY_BYTES ||
            (size > 1 && tensor->stride[axis] != bytes))
            return 0;
    }
    return (size_t)bytes;
}

void convi_key_add_values(convi_plan_key *key, const conv_tensor *tensor)
{
    convi_key_add_layout(key, tensor);
    if (!is_valid(key) || tensor->rank == 0)
        return;
    const size_t bytes = packed_bytes(tensor);
    if (bytes > 0 && tensor->offset == (ptrdiff_t)tensor->offset)
        convi_key_add(key, (const char *)tensor->data + tensor->offset, bytes);
    else
        give_up(key);
}

static bool try_lock(void)
{
    return !atomic_flag_test_and_set_explicit(&is_locked, memory_order_acquire);
}

static void unlock(void)
{
    atomic_flag_clear_explicit(&is_locked, memory_order_release);
}

convi_cached_plan *convi_plan_cache_take(const convi_plan_key *key)
{
    if (!is_valid(key) || !try_lock())
        return NULL;
    convi_cached_plan **at = plans;
    while (*at && ((*at)->key_size != key->size || memcmp((*at)->key, key->bytes, key->size) != 0))
        at++;
    convi_cached_plan *found = *at;
    for (; *at; at++)
        at[0] = at[1];
    unlock();
    return found;
}

static void *allocate_counted(void *user, size_t bytes, size_t alignment)
{
    convi_cached_plan *entry = user;
    entry->allocated_bytes += bytes;
    return convi_system_allocate(NULL, bytes, alignment);
}

conv_status convi_plan_cache_open(const convi_plan_key *key, const char *backend, int threads,
                                  convi_cached_plan **entry)
{
    const size_t key_size = is_valid(key) ? key->size : 0, bytes = sizeof **entry + key_size;
    convi_cached_plan *made = *entry = convi_system_allocate(NULL, bytes, sizeof(void *));
    if (!made)
        return convi_fail(CONV_ERR_MEMORY, "cannot allocate %zu bytes of host memory", bytes);
    *made = (convi_cached_plan){.key_size = key_size};
    memcpy(made->key, key->bytes, key_size);

    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = backend;
    options.threads = threads;
    options.allocator = (conv_allocator){allocate_counted, convi_system_release, made};
    return conv_context_create(&options, &made->ctx);
}

void convi_plan_cache_discard(convi_cached_plan *entry)
{
    if (!entry)
        return;
    conv_plan_destroy(entry->plan);
    conv_context_destroy(entry->ctx);
    convi_system_release(NULL, entry);
}

void convi_plan_cache_return(convi_cached_plan *entry)
{
    if (entry && entry->plan && entry->key_size > 0 && entry->allocated_bytes <= MAX_PLAN_BYTES &&
        !entry->ctx->device->gpu && try_lock()) {
        /* Each moves one place down, and the last of a full list is left over. */
        for (int i = 0; entry && i < MAX_PLANS; i++) {
            convi_cached_plan *older = plans[i];
            plans[i] = entry;
            entry = older;
        }
        unlock();
    }
    convi_plan_cache_discard(entry);
}

/* The lock stays taken, so that calls after this one keep nothing. */
__attribute__((destructor)) static void close_cache(void)
{
    if (try_lock())
        for (int i = 0; i < MAX_PLANS; i++)
            convi_plan_cache_discard(plans[i]);
}
