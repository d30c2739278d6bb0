/*
 * conv keeps the caller's floating-point mode, gives the same results in any, and raises no trap.
 */
#define _GNU_SOURCE

#include "workload.h"

#include <fenv.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { TRAPPED = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };

static int rounding;
static _Thread_local unsigned entered;

static unsigned read_mode(void)
{
#ifdef __x86_64__
    return _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
#else
    return (unsigned)fegetround();
#endif
}

static void enter_other_mode(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(rounding);
#ifdef __GLIBC__
    feenableexcept(TRAPPED); /* Most ARM cores have no traps, so the flags are checked too. */
#endif
    entered = read_mode();
}

static void check_mode(void)
{
    CHECK(read_mode() == entered && fegetround() == rounding);
    CHECK(!fetestexcept(TRAPPED));
}

typedef struct wrapped_task {
    void (*task)(void *argument, int index);
    void *argument;
} wrapped_task;

static void run_wrapped(void *argument, int index)
{
    const wrapped_task *work = argument;
    enter_other_mode();
    work->task(work->argument, index);
    check_mode();
}

static void run_in_other_mode(void *user, int count, void (*task)(void *argument, int index),
                              void *argument)
{
    run_on_new_threads(user, count, run_wrapped, &(wrapped_task){task, argument});
}

void check_in_other_float_modes(workload *run, int variant)
{
    static const int roundings[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *usual = test_context(1), *ctx;
    options.backend = test_backend();
    options.threads = 2;
    options.executor.run = run_in_other_mode;
    REQUIRE_OK(conv_context_create(&options, &ctx));
    const uint64_t expected = run(usual, variant);
    for (int i = 0; i < COUNT_OF(roundings) && i < test_scaled(COUNT_OF(roundings)); i++) {
        test_note("variant %d, rounding %d", variant, i);
        rounding = roundings[i];
        enter_other_mode();
        workload_set_hook(check_mode);
        const uint64_t actual = run(ctx, variant);
        check_mode();
        workload_set_hook(NULL);
        fesetenv(FE_DFL_ENV);
        CHECK(actual == expected);
    }
    conv_context_destroy(ctx);
    conv_context_destroy(usual);
}
