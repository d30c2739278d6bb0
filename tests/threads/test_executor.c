/* Tests the built-in executors, the thread pool and OpenMP, through conv_context_executor(). */
#define _GNU_SOURCE

#include "harness.h"
#include "sanitizer.h"
#include "thread_count.h"
#include "workload.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#endif

enum { CALLERS = 4, MAX_TASKS = 64, HANG_SECONDS = 120, SKIPPED = 77 };

typedef void task_function(void *argument, int index);

static void run(const conv_context *ctx, int count, task_function *task, void *argument)
{
    const conv_executor *executor = conv_context_executor(ctx);
    executor->run(executor->user, count, task, argument);
}

/* Sleeps for a millisecond between two polls, and ends the test if that goes on for too long. */
static void poll_again(int *polls)
{
    REQUIRE(++*polls < HANG_SECONDS * 1000);
    usleep(1000);
}

static void await_count(atomic_int *count, int wanted)
{
    for (int polls = 0; *count < wanted;)
        poll_again(&polls);
}

/* A forked child has an empty pool. It exits with SKIPPED if it cannot set the scenario up. */
static void check_in_new_process(void (*scenario)(void))
{
    if (!test_can_fork())
        return;
    fflush(stdout);
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        alarm(HANG_SECONDS);
        scenario();
        fflush(stdout);
        _exit(test_failed());
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
        test_skip("the system does not enforce the limit that this needs");
    else
        CHECK_EQUAL(status, 0);
}

/* The counts are not atomic, so that ThreadSanitizer checks what the executor synchronises. */
typedef struct call_counts {
    const conv_context *ctx;
    int depth;
    int calls[MAX_TASKS];
} call_counts;

static void check_each_task_runs_once(const conv_context *ctx, int count, int depth);

static void count_call(void *argument, int index)
{
    call_counts *t = argument;
    t->calls[index]++;
    if (index % 3 == 0)
        sched_yield(); /* Lets the workers start, even on one CPU. */
    if (t->depth > 0 && index % 7 == 1)
        check_each_task_runs_once(t->ctx, 3, t->depth - 1);
}

static void check_each_task_runs_once(const conv_context *ctx, int count, int depth)
{
    call_counts t = {.ctx = ctx, .depth = depth};
    run(ctx, count, count_call, &t);
    for (int i = 0; i < MAX_TASKS; i++)
        CHECK_EQUAL(t.calls[i], i < count);
}

static void call_repeatedly(void *ctx, int caller)
{
    for (int i = 0; i < test_scaled(100) && !test_failed(); i++) {
        check_each_task_runs_once(ctx, test_shuffled(i + caller, conv_context_threads(ctx) + 1), 2);
        if (i % 5 == 4)
            usleep(1500); /* The workers fall asleep. */
    }
}

TEST(executor_runs_each_task_once_in_overlapping_and_nested_calls)
{
    conv_context *ctx = test_context(getenv("OMP_PROC_BIND") ? 3 : MAX_TASKS);
    run_on_new_threads(NULL, CALLERS, call_repeatedly, ctx);
    conv_context_destroy(ctx);
}

/* What a task finds on a thread other than the caller's. */
typedef struct observation {
    atomic_int started;
    pthread_t caller;
    long thread_id;
    int rounding;
    bool in_openmp;
    sigset_t blocked;
    cpu_set_t cpus;
} observation;

static void observe(void *argument, int index)
{
    observation *o = argument;
    (void)index;
    o->started++;
    await_count(&o->started, 2);
    if (pthread_equal(pthread_self(), o->caller))
        return;
    o->thread_id = syscall(SYS_gettid);
    o->rounding = fegetround();
#ifdef _OPENMP
    o->in_openmp = omp_in_parallel();
#endif
    pthread_sigmask(SIG_BLOCK, NULL, &o->blocked);
    REQUIRE(sched_getaffinity(0, sizeof o->cpus, &o->cpus) == 0);
}

static void observe_worker(const char *backend, observation *o)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = backend;
    options.threads = 2;
    REQUIRE_OK(conv_context_create(&options, &ctx));
    *o = (observation){.caller = pthread_self()};
    run(ctx, 2, observe, o);
    conv_context_destroy(ctx);
}

static void check_new_worker(void)
{
    observation o;
    fesetround(FE_UPWARD);
    observe_worker("cpu", &o);
    CHECK_EQUAL(o.rounding, FE_TONEAREST);
    CHECK(sigismember(&o.blocked, SIGINT) && sigismember(&o.blocked, SIGCHLD));
    CHECK(!sigismember(&o.blocked, SIGBUS) && !sigismember(&o.blocked, SIGSEGV));
    pthread_sigmask(SIG_BLOCK, NULL, &o.blocked);
    CHECK(!sigismember(&o.blocked, SIGINT));
}

TEST(executor_workers_start_anew_in_a_child_without_signals_or_the_callers_rounding)
{
    observation o;
    observe_worker("cpu", &o);
    check_in_new_process(check_new_worker);
}

TEST(executor_workers_run_on_their_callers_cpus)
{
    cpu_set_t allowed, one;
    observation o;
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
        observe_worker("cpu", &o);
        CHECK(CPU_EQUAL(&o.cpus, &one));
    }
    REQUIRE(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
    observe_worker("cpu", &o);
    CHECK(CPU_EQUAL(&o.cpus, &allowed));
}

static bool is_in_state(long thread_id, char state)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%ld/stat", thread_id);
    FILE *file = fopen(text, "r");
    const char *name_end = file && fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    if (file)
        fclose(file);
    return (name_end ? name_end[2] : 'X') == state;
}

/* Linux's states are S for a thread that sleeps, and X for one that has ended. */
TEST(executor_workers_sleep_when_idle_then_end_and_are_replaced)
{
    observation first, second;
    observe_worker("cpu", &first);
    for (int polls = 0; !is_in_state(first.thread_id, 'S');)
        poll_again(&polls);
    for (int polls = 0; !is_in_state(first.thread_id, 'X');)
        poll_again(&polls);
    observe_worker("cpu", &second);
    CHECK(second.thread_id != 0 && second.thread_id != first.thread_id);
}

static atomic_int held, released;

static void hold_thread(int signal_number)
{
    (void)signal_number;
    held = 1;
    while (!released)
        sched_yield();
}

/* A signal handler stands for another program that has taken the worker's CPU. */
static void call_while_worker_is_held(void)
{
    conv_context *ctx = test_context(2);
    observation o;
    observe_worker("cpu", &o);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = hold_thread}, NULL);
    REQUIRE(syscall(SYS_tgkill, getpid(), o.thread_id, SIGPROF) == 0);
    await_count(&held, 1);
    check_each_task_runs_once(ctx, 2, 0);
    released = 1;
    conv_context_destroy(ctx);
}

TEST(executor_never_waits_for_a_worker_that_has_not_started)
{
    if (UNDER_THREAD_SANITIZER) {
        test_skip("ThreadSanitizer holds back signals in the child of a process with threads");
        return;
    }
    check_in_new_process(call_while_worker_is_held);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void call_at_the_thread_limit(void *ctx, int caller)
{
    enum { NOBODY = 65534 }; /* The limit does not apply to root. */
    static atomic_int started, limited;
    started++;
    await_count(&started, CALLERS);
    if (caller == 0) {
        pthread_t thread;
        if ((getuid() == 0 && setuid(NOBODY) != 0) ||
            setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) != 0 ||
            pthread_create(&thread, NULL, do_nothing, NULL) == 0)
            _exit(SKIPPED);
        limited = 1;
    }
    await_count(&limited, 1);
    call_repeatedly(ctx, caller);
}

static void call_without_new_threads(void)
{
    conv_context *ctx = test_context(8);
    check_each_task_runs_once(ctx, 2, 0); /* The callers then share this one worker. */
    run_on_new_threads(NULL, CALLERS, call_at_the_thread_limit, ctx);
    conv_context_destroy(ctx);
}

TEST(executor_goes_on_when_threads_are_refused)
{
    check_in_new_process(call_without_new_threads);
}

static void block_for_ever(void *started, int index)
{
    (void)index;
    ++*(atomic_int *)started;
    for (;;)
        pause();
}

static void *run_endless_job(void *started)
{
    run(test_context(2), 2, block_for_ever, started);
    return NULL;
}

static void exit_beside_workers(void)
{
    static atomic_int started;
    pthread_t thread;
    conv_context *ctx = test_context(4);
    check_each_task_runs_once(ctx, 4, 0);
    conv_context_destroy(ctx);
    REQUIRE(pthread_create(&thread, NULL, run_endless_job, &started) == 0);
    pthread_detach(thread);
    await_count(&started, 2);
    exit(test_failed());
}

TEST(executor_lets_a_process_exit_with_busy_and_idle_workers)
{
    check_in_new_process(exit_beside_workers);
}

static int threads_for(int requested)
{
    conv_context *ctx = test_context(requested);
    const int threads = conv_context_threads(ctx);
    conv_context_destroy(ctx);
    return threads;
}

TEST(executor_default_count_is_capped_by_omp_num_threads)
{
    static const char *const no_caps[] = {"", "0", "-1", "many", "99999999999999999999"};
    const int all = threads_for(0);
    for (int i = 0; i < COUNT_OF(no_caps); i++) {
        setenv("OMP_NUM_THREADS", no_caps[i], 1);
        CHECK_EQUAL(threads_for(0), all);
    }
    setenv("OMP_NUM_THREADS", "1,8", 1);
    CHECK_EQUAL(threads_for(0), 1);
    CHECK_EQUAL(threads_for(3), 3);
    unsetenv("OMP_NUM_THREADS");
}

#ifdef _OPENMP

TEST(executor_is_openmp_only_when_named_or_binding)
{
    observation o;
    observe_worker("cpu", &o);
    CHECK_EQUAL(o.in_openmp, omp_get_proc_bind() != omp_proc_bind_false);
    observe_worker("openmp", &o);
    CHECK(o.in_openmp);
}

#endif
