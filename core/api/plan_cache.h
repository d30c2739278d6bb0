/*
 * The CPU plans of the latest one-call functions, so that repeating a call does not repeat its
 * planning. A caller takes a plan out while it runs, so no two threads share one.
 */
#ifndef CONVI_API_PLAN_CACHE_H
#define CONVI_API_PLAN_CACHE_H

#include <conv/plan.h>

#include <stdbool.h>

enum { CONVI_MAX_KEY_BYTES = 8 << 10 };

/* All that a plan depends on, as bytes. Equal keys mean equal plans. */
typedef struct convi_plan_key {
    size_t size; /* More than CONVI_MAX_KEY_BYTES if the plan cannot be cached. */
    unsigned char bytes[CONVI_MAX_KEY_BYTES];
} convi_plan_key;

void convi_key_add(convi_plan_key *key, const void *bytes, size_t count);

/* These two take tensors that have not been checked. The second adds the elements too. */
void convi_key_add_layout(convi_plan_key *key, const conv_tensor *tensor);
void convi_key_add_values(convi_plan_key *key, const conv_tensor *tensor);

/* A plan with a context of its own. */
typedef struct convi_cached_plan {
    conv_context *ctx;
    conv_plan *plan;
    size_t allocated_bytes; /* By the context, in all. */
    bool is_small;          /* Its job has one thread, however many there are. */
    size_t key_size;
    unsigned char key[];
} convi_cached_plan;

/* Removes the key's plan from the cache, or returns NULL. */
convi_cached_plan *convi_plan_cache_take(const convi_plan_key *key);

/* Makes an entry with a context, but no plan yet. */
conv_status convi_plan_cache_open(const convi_plan_key *key, const char *backend, int threads,
                                  convi_cached_plan **entry);

/* The first keeps the entry, unless it has no plan, is large or is a GPU's. Both accept NULL. */
void convi_plan_cache_return(convi_cached_plan *entry);
void convi_plan_cache_discard(convi_cached_plan *entry);

#endif
