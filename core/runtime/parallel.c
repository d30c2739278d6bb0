/*
 * Spreads tasks over the context's executor. Each worker starts with the task of its own number,
 * whose data may still be in its cache, and then draws from one counter.
 */
#include "backend/context.h"
#include "base/arith.h"
#include "base/float_mode.h"

#include <stdatomic.h>

typedef struct loop {
    convi_task *task;
    const void *argument;
    ptrdiff_t count;
    atomic_ptrdiff_t next;
} loop;

static void work(void *argument, int worker)
{
    loop *shared = argument;
    const convi_float_mode mode = convi_float_mode_enter();
    for (ptrdiff_t index = worker; index < shared->count;
         index = atomic_fetch_add_explicit(&shared->next, 1, memory_order_relaxed))
        shared->task(shared->argument, index, worker);
    convi_float_mode_leave(mode);
}

void convi_parallel_for(const conv_context *ctx, int workers, ptrdiff_t count, convi_task *task,
                        const void *argument)
{
    workers = (int)convi_min(convi_min(workers, ctx->threads), count);
    loop shared = {
        .task = task, .argument = argument, .count = count, .next = convi_max(workers, 1)};
    if (workers > 1)
        ctx->executor.run(ctx->executor.user, workers, work, &shared);
    else
        work(&shared, 0);
}

typedef struct wrapped_task {
    convi_task *task;
    const void *argument;
    atomic_bool *overflowed;
} wrapped_task;

static void watch_for_overflow(const void *argument, ptrdiff_t index, int worker)
{
    const wrapped_task *wrapped = argument;
    wrapped->task(wrapped->argument, index, worker);
    if (convi_take_overflow())
        atomic_store_explicit(wrapped->overflowed, true, memory_order_relaxed);
}

bool convi_parallel_overflows(const conv_context *ctx, int workers, ptrdiff_t count,
                              convi_task *task, const void *argument)
{
    atomic_bool overflowed = false;
    convi_parallel_for(ctx, workers, count, watch_for_overflow,
                       &(wrapped_task){task, argument, &overflowed});
    return atomic_load_explicit(&overflowed, memory_order_relaxed);
}

static void round_toward_zero(const void *argument, ptrdiff_t index, int worker)
{
    const wrapped_task *wrapped = argument;
    convi_round_toward_zero();
    wrapped->task(wrapped->argument, index, worker);
}

void convi_parallel_saturating(const conv_context *ctx, int workers, ptrdiff_t count,
                               convi_task *task, const void *argument)
{
    if (convi_parallel_overflows(ctx, workers, count, task, argument))
        convi_parallel_for(ctx, workers, count, round_toward_zero,
                           &(wrapped_task){task, argument, NULL});
}

int convi_workers_for(const conv_context *ctx, double seconds, size_t bytes_each,
                      size_t workspace_limit)
{
    static const double WAKE_SECONDS = 10e-6; /* Less work than this is not worth a thread. */
    double workers = fmin(ctx->threads, seconds / WAKE_SECONDS);
    if (bytes_each > 0)
        workers = fmin(workers, (double)(size_t)(workspace_limit / bytes_each));
    return (int)fmax(workers, 1);
}
