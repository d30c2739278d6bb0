/*
 * A fork-join thread pool without locks. A caller reserves idle workers, offers each of them its
 * job, and runs tasks itself. It then withdraws the offers that were not accepted, so it waits only
 * for tasks that have started. Workers start on demand, and end when they have long been idle
 * or the library is unloaded.
 */
#include "base/arith.h"
#include "base/platform.h"
#include "runtime/executor.h"

#include <fenv.h>
#include <stdalign.h>
#include <stdatomic.h>

/*
 * How long a wait spins before it sleeps. YuNet at 320x256 has 75 us between two parallel layers on
 * Zen 5, and a sleep there costs 3% of the pass.
 */
enum { SPIN_NANOSECONDS = 90000 };

/* A worker whose last two waits were this long does not spin, since its jobs come one by one. */
enum { LONG_WAIT_NANOSECONDS = 1000000 };

/*
 * A worker ends after this long without a job, or it would keep a process alive after the last of
 * the program's threads has called pthread_exit().
 */
enum { IDLE_SECONDS = 2 };

/* After the system has refused a thread, no other is requested until this period ends. */
enum { RETRY_NANOSECONDS = 100000000 };

enum { MAX_WORKERS = CONV_MAX_THREADS - 1, CACHE_LINE = 64 };

/*
 * A worker changes OFFERED to RUNNING, that to FINISHED, and IDLE to ENDED. Callers make all other
 * changes. An ENDED worker's thread has yet to be joined.
 */
enum { ABSENT, IDLE, RESERVED, OFFERED, RUNNING, FINISHED, STOPPING, ENDED };

typedef struct job {
    void (*task)(void *argument, int index);
    void *argument;
    int count;
    atomic_bool is_taken[CONV_MAX_THREADS];
} job;

/* Only the caller that has reserved a worker writes its plain fields. */
typedef struct worker {
    alignas(CACHE_LINE) atomic_int state;
    atomic_int sleepers;  /* The threads that sleep until `state` changes. */
    atomic_uint affinity; /* The convi_system_affinity_hash() of its thread. */
    convi_thread thread;
    job *job;
    int first_task;
} worker;

/* The workers that one call has reserved. */
typedef struct team {
    job *job;
    unsigned affinity;
    int size;
    short members[MAX_WORKERS];
} team;

static worker workers[MAX_WORKERS];
static atomic_int machine_cpus; /* 0 until the pool is first used. */
static atomic_uint refused_period;
static atomic_bool is_closed;

static void spin_hint(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* Most cores ignore `yield`. */
#endif
}

static bool change_state(worker *w, int from, int to)
{
    return atomic_load(&w->state) == from && atomic_compare_exchange_strong(&w->state, &from, to);
}

static void signal_state(worker *w, int state)
{
    atomic_store(&w->state, state);
    if (atomic_load(&w->sleepers) > 0)
        convi_system_wake(&w->state);
}

/* Waits for one of the states whose bits are in `wanted`. It may return early, after a sleep. */
static int await_state(worker *w, unsigned wanted, int64_t spin_until)
{
    enum { SPINS_PER_CLOCK_READ = 16 };
    int state = atomic_load(&w->state);
    for (int spins = 0; !(wanted >> state & 1); spins++) {
        if (spins % SPINS_PER_CLOCK_READ == 0 && convi_system_nanoseconds() >= spin_until) {
            atomic_fetch_add(&w->sleepers, 1);
            convi_system_sleep_while(&w->state, state, IDLE_SECONDS);
            atomic_fetch_sub(&w->sleepers, 1);
            return atomic_load(&w->state);
        }
        spin_hint();
        state = atomic_load(&w->state);
    }
    return state;
}

/* Each thread starts at the same task in every job, since its data may still be in the cache. */
static void run_tasks(job *j, int first)
{
    const int count = j->count;
    for (int i = first; i < first + count; i++) {
        const int index = i < count ? i : i - count;
        if (!atomic_load(&j->is_taken[index]) && !atomic_exchange(&j->is_taken[index], true))
            j->task(j->argument, index);
    }
}

static void *worker_main(void *argument)
{
    worker *self = argument;
    int long_waits = 0;
    fesetenv(FE_DFL_ENV); /* A thread inherits the floating-point mode of its creator. */
    for (;;) {
        const int64_t start = convi_system_nanoseconds();
        const int state = await_state(self, 1U << OFFERED | 1U << STOPPING,
                                      start + (long_waits < 2 ? SPIN_NANOSECONDS : 0));
        const int64_t waited = convi_system_nanoseconds() - start;
        if (state == STOPPING ||
            (waited >= IDLE_SECONDS * INT64_C(1000000000) && change_state(self, IDLE, ENDED)))
            return NULL;
        long_waits = waited >= LONG_WAIT_NANOSECONDS ? (int)convi_min(long_waits + 1, 2) : 0;
        if (change_state(self, OFFERED, RUNNING)) {
            run_tasks(self->job, self->first_task);
            signal_state(self, FINISHED);
        }
    }
}

static bool is_complete(const team *t)
{
    return t->size >= t->job->count - 1;
}

/* Takes a reserved worker. */
static void offer(team *t, worker *w)
{
    t->members[t->size++] = (short)(w - workers);
    w->job = t->job;
    w->first_task = t->size;
    signal_state(w, OFFERED);
}

/* A worker runs on its caller's CPUs. With `may_migrate`, one on other CPUs is moved there. */
static void add_idle_workers(team *t, int limit, bool may_migrate)
{
    for (worker *w = workers; w < workers + limit && !is_complete(t); w++) {
        if ((!may_migrate && atomic_load(&w->affinity) != t->affinity) ||
            !change_state(w, IDLE, RESERVED))
            continue;
        if (atomic_load(&w->affinity) != t->affinity) {
            convi_thread_inherit_affinity(w->thread);
            atomic_store(&w->affinity, t->affinity);
        }
        offer(t, w);
    }
}

static void add_new_workers(team *t, int limit)
{
    const unsigned period = (unsigned)(convi_system_nanoseconds() / RETRY_NANOSECONDS) + 1;
    if (atomic_load(&refused_period) == period || atomic_load(&is_closed))
        return;
    for (worker *w = workers; w < workers + limit && !is_complete(t); w++) {
        if (change_state(w, ENDED, RESERVED))
            convi_thread_join(w->thread);
        else if (!change_state(w, ABSENT, RESERVED))
            continue;
        if (!convi_thread_start(&w->thread, worker_main, w)) {
            atomic_store(&refused_period, period);
            atomic_store(&w->state, ABSENT);
            return;
        }
        atomic_store(&w->affinity, t->affinity);
        offer(t, w);
    }
}

static void release(worker *w)
{
    if (change_state(w, OFFERED, IDLE))
        return;
    while (atomic_load(&w->state) != FINISHED)
        await_state(w, 1U << FINISHED, convi_system_nanoseconds() + SPIN_NANOSECONDS);
    atomic_store(&w->state, IDLE);
}

/* A forked child has none of its parent's other threads. */
static void forget_workers(void)
{
    for (worker *w = workers; w < workers + MAX_WORKERS; w++) {
        if (atomic_load(&w->state) == ABSENT)
            continue;
        atomic_store(&w->state, ABSENT);
        atomic_store(&w->sleepers, 0);
    }
}

static void open_pool(void)
{
    if (!convi_system_on_fork(forget_workers))
        atomic_store(&is_closed, true);
    atomic_store(&machine_cpus, convi_system_online_cpus());
}

/*
 * Runs at dlclose(), which unmaps the workers' code, and at exit. Only at exit can a worker be
 * busy, and it then ends with the process.
 */
__attribute__((destructor)) static void close_pool(void)
{
    const int count = atomic_load(&machine_cpus) > 0 ? MAX_WORKERS : 0;
    atomic_store(&is_closed, true);
    for (worker *w = workers; w < workers + count; w++) {
        if (!change_state(w, IDLE, RESERVED) && !change_state(w, ENDED, RESERVED))
            continue;
        signal_state(w, STOPPING);
        convi_thread_join(w->thread);
    }
}

void convi_thread_pool_run(int count, void (*task)(void *argument, int index), void *argument)
{
    static convi_once once;
    convi_system_once(&once, open_pool);

    job j; /* Its array and the team's are long, so only the parts in use are initialised. */
    j.task = task;
    j.argument = argument;
    j.count = count;
    for (int i = 0; i < count; i++)
        atomic_init(&j.is_taken[i], i == 0);
    team t;
    t.job = &j;
    t.affinity = convi_system_affinity_hash();
    t.size = 0;

    /* Calls that overlap share a worker for each further CPU, unless one alone asks for more. */
    const int limit = (int)convi_min(convi_max(count, atomic_load(&machine_cpus)) - 1, MAX_WORKERS);
    add_idle_workers(&t, limit, false);
    if (!is_complete(&t)) {
        add_new_workers(&t, limit);
        add_idle_workers(&t, limit, true);
    }
    task(argument, 0);
    run_tasks(&j, 0);
    for (int i = 0; i < t.size; i++)
        release(&workers[t.members[i]]);
}
