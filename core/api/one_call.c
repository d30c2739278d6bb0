/* The calls that take a description, and pick a back end, plan, run and wait. */
#include <conv/filter.h>
#include <conv/pool.h>

#include "api/backends.h"
#include "api/plan_cache.h"
#include "backend/context.h"
#include "base/arith.h"
#include "base/error.h"
#include "plan/problem.h"
#include "runtime/executor.h"

/* Such a job gets one thread, since even counting the process's CPUs would slow it down. */
static const double SMALL_JOB_SECONDS = 3e-6;

typedef enum call_kind { CONVOLUTION, POOLING, RANK, RESIZE } call_kind;

typedef struct call {
    call_kind kind;
    const void *desc; /* Of this release's size. */
    const conv_tensor *input, *residual, *output;
} call;

static conv_status add_to_job(const call *c, conv_job *job)
{
    switch (c->kind) {
    case CONVOLUTION:
        return conv_desc_job(c->desc, c->input, c->output, job);
    case POOLING:
        return conv_pool_desc_job(c->desc, c->input, c->output, job);
    case RANK:
        return conv_rank_desc_job(c->desc, c->input, c->output, job);
    case RESIZE:
        return conv_resize_desc_job(c->desc, c->input, c->output, job);
    }
    __builtin_unreachable();
}

static conv_status create_plan(const call *c, conv_context *ctx, conv_plan **plan)
{
    switch (c->kind) {
    case CONVOLUTION:
        return conv_plan_create(ctx, c->desc, c->input, c->output, NULL, plan);
    case POOLING:
        return conv_plan_create_pool(ctx, c->desc, c->input, c->output, NULL, plan);
    case RANK:
        return conv_plan_create_rank(ctx, c->desc, c->input, c->output, NULL, plan);
    case RESIZE:
        return conv_plan_create_resize(ctx, c->desc, c->input, c->output, NULL, plan);
    }
    __builtin_unreachable();
}

static conv_status make_entry(const call *c, const convi_plan_key *key, convi_cached_plan **entry)
{
    conv_job job = CONV_JOB_INIT;
    const char *backend;
    conv_status status = add_to_job(c, &job);
    const bool is_small = status == CONV_OK && convi_job_cpu_seconds(&job, 1) < SMALL_JOB_SECONDS;
    if (status == CONV_OK)
        status = is_small ? convi_threads_from_environment(&job.threads)
                          : convi_resolve_threads(0, &job.threads);
    job.threads = is_small ? 1 : job.threads;
    if (status == CONV_OK)
        status = conv_backend_choose(&job, &backend);
    if (status == CONV_OK)
        status = convi_plan_cache_open(key, backend, job.threads, entry);
    if (status != CONV_OK)
        return status;
    (*entry)->is_small = is_small;
    return create_plan(c, (*entry)->ctx, &(*entry)->plan);
}

static conv_status find_entry(const call *c, convi_plan_key *key, convi_cached_plan **entry)
{
    const char *backend;
    const conv_status status = convi_backend_from_environment(&backend);
    if (status != CONV_OK)
        return status;
    const intptr_t settings[] = {c->kind, (intptr_t)backend};
    convi_key_add_layout(key, c->input);
    convi_key_add_layout(key, c->output);
    convi_key_add(key, settings, sizeof settings);

    convi_cached_plan *found = convi_plan_cache_take(key);
    int threads;
    if (found && (found->is_small || (convi_resolve_threads(0, &threads) == CONV_OK &&
                                      threads == found->ctx->threads))) {
        *entry = found;
        return CONV_OK;
    }
    convi_plan_cache_discard(found);
    return make_entry(c, key, entry);
}

/* `key` holds the description so far. */
static conv_status run(const call *c, convi_plan_key *key)
{
    convi_cached_plan *entry = NULL;
    conv_status status = find_entry(c, key, &entry);
    if (status == CONV_OK)
        status = conv_plan_run_residual(entry->plan, c->input, c->residual, c->output, NULL);
    if (status == CONV_OK)
        status = conv_stream_wait(entry->ctx, NULL);
    convi_plan_cache_return(entry);
    return status;
}

/* Starts a key with a description. Its `tensors`, which are in order, are left to the caller. */
static void start_key(convi_plan_key *key, const void *desc, size_t size,
                      const conv_tensor *const *tensors, int count)
{
    const char *from = desc;
    key->size = 0;
    for (int i = 0; i < count; i++) {
        convi_key_add(key, from, (size_t)((const char *)tensors[i] - from));
        from = (const char *)(tensors[i] + 1);
    }
    convi_key_add(key, from, (size_t)((const char *)desc + size - from));
}

conv_status conv_convolve(const conv_desc *desc, const conv_tensor *input,
                          const conv_tensor *output)
{
    conv_desc d;
    const conv_status status = convi_desc_read(desc, &d);
    if (status != CONV_OK)
        return status;
    const conv_tensor *const tensors[] = {&d.weights, &d.column,   &d.row,
                                          &d.bias,    &d.residual, &d.tube};
    convi_plan_key key;
    start_key(&key, &d, sizeof d, tensors, CONVI_COUNT(tensors));
    for (int i = 0; i < CONVI_COUNT(tensors); i++)
        (tensors[i] == &d.residual ? convi_key_add_layout : convi_key_add_values)(&key, tensors[i]);
    return run(&(call){CONVOLUTION, &d, input, d.residual.rank != 0 ? &d.residual : NULL, output},
               &key);
}

/* For a description without tensors. `known` holds its defaults, and is the call's `desc`. */
static conv_status run_plain(const call *c, const char *name, const void *given, void *known,
                             size_t size)
{
    const conv_status status =
        given ? convi_struct_read(name, given, known, size) : convi_fail_null("the description");
    if (status != CONV_OK)
        return status;
    convi_plan_key key;
    start_key(&key, known, size, NULL, 0);
    return run(c, &key);
}

conv_status conv_pool(const conv_pool_desc *desc, const conv_tensor *input,
                      const conv_tensor *output)
{
    conv_pool_desc d = CONV_POOL_DESC_INIT;
    return run_plain(&(call){POOLING, &d, input, NULL, output}, "conv_pool_desc", desc, &d,
                     sizeof d);
}

conv_status conv_resize_with(const conv_resize_desc *desc, const conv_tensor *input,
                             const conv_tensor *output)
{
    conv_resize_desc d = CONV_RESIZE_DESC_INIT;
    return run_plain(&(call){RESIZE, &d, input, NULL, output}, "conv_resize_desc", desc, &d,
                     sizeof d);
}

conv_status conv_rank_filter(const conv_rank_desc *desc, const conv_tensor *input,
                             const conv_tensor *output)
{
    conv_rank_desc d;
    const conv_status status = convi_rank_desc_read(desc, &d);
    if (status != CONV_OK)
        return status;
    const conv_tensor *footprint = &d.footprint;
    convi_plan_key key;
    start_key(&key, &d, sizeof d, &footprint, 1);
    convi_key_add_values(&key, footprint);
    return run(&(call){RANK, &d, input, NULL, output}, &key);
}
