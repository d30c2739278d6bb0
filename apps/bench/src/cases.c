/*
 * Registers the cases of a workload table with Google Benchmark, and sets each up when it first
 * runs.
 */
#include "cases.h"

#include "autotune.h"
#include "harness.h"
#include "implementations.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct bench_case {
    struct suite *suite;
    const workload *work;
    const implementation *implementation;
    trial trial;       /* Has state while the case is set up. */
    char skipped[256]; /* Why set-up failed, so that it is not tried again. */
} bench_case;

/* Only the row that ran last holds memory, so a table may be far larger than the machine. */
typedef struct suite {
    const settings *settings;
    bench_case *cases;
    size_t count;
    const workload *current;
    problem *on_cpu, *on_cuda, *on_opencl;
    int wrong_results;
} suite;

static void switch_row(suite *s, const workload *w)
{
    for (size_t i = 0; i < s->count; i++)
        trial_release(s->cases[i].implementation->driver, &s->cases[i].trial);
    problem_destroy(s->on_cpu);
    problem_destroy(s->on_cuda);
    problem_destroy(s->on_opencl);
    s->on_cpu = s->on_cuda = s->on_opencl = NULL;
    s->current = w;
}

static bool set_up(bench_case *c)
{
    suite *s = c->suite;
    const implementation *impl = c->implementation;
    if (s->current != c->work)
        switch_row(s, c->work);

    problem **shared = !impl->on_gpu                        ? &s->on_cpu
                       : strcmp(impl->backend, "cuda") == 0 ? &s->on_cuda
                                                            : &s->on_opencl;
    if (!*shared)
        *shared = problem_create(c->work, impl->on_gpu ? impl->backend : NULL, s->settings);
    if (!*shared)
        return false;

    c->trial.problem = *shared;
    const trial_status result = autotune(impl->driver, &c->trial);
    s->wrong_results += result == TRIAL_WRONG && impl->driver->role == ROLE_CONV;
    return result == TRIAL_READY;
}

static bool prepare_case(void *argument, harness_report *report)
{
    bench_case *c = argument;
    if (!c->trial.state && !c->skipped[0] && !set_up(c))
        snprintf(c->skipped, sizeof c->skipped, "%s", failure_reason());
    *report = (harness_report){c->trial.label, c->trial.flops, c->trial.bytes};
    return c->trial.state || FAIL("%s", c->skipped);
}

static bool run_case(void *argument, int64_t count)
{
    bench_case *c = argument;
    return trial_repeat(c->implementation->driver, &c->trial, count);
}

static void add_case(suite *s, const workload *w, const implementation *impl, int threads)
{
    if (!implementation_applies(impl, w, threads))
        return;

    bench_case *c = &s->cases[s->count++];
    *c = (bench_case){.suite = s,
                      .work = w,
                      .implementation = impl,
                      .trial = {.backend = impl->backend,
                                .algorithm = s->settings->algorithm,
                                .threads = threads}};
    char name[sizeof w->name + 64];
    snprintf(name, sizeof name, "%s/%s/t%d", w->name, impl->name, threads);
    harness_add(name, prepare_case, run_case, c);
}

static void add_row(suite *s, const workload *w)
{
    for (int i = 0; i < implementation_count; i++) {
        const implementation *impl = &implementations[i];
        /* A GPU is not queried, since that would start its driver. */
        int threads[MAX_THREAD_COUNTS] = {1};
        const int count = impl->on_gpu ? 1 : cpu_thread_counts(impl->backend, threads);
        for (int t = 0; t < count; t++)
            add_case(s, w, impl, threads[t]);
    }
}

bool cases_run(const workload_list *list, const settings *chosen)
{
    suite s = {.settings = chosen};
    s.cases = calloc(list->count * implementation_count * MAX_THREAD_COUNTS, sizeof *s.cases);
    if (!s.cases)
        return FAIL("no memory for the cases of %zu rows", list->count);
    for (size_t i = 0; i < list->count; i++)
        add_row(&s, &list->rows[i]);

    const bool any = harness_finish();
    switch_row(&s, NULL);
    free(s.cases);
    if (!any)
        return FAIL("no case was selected; --benchmark_list_tests names them");
    return s.wrong_results == 0 ||
           FAIL("conv disagreed with the reference in %d of the cases", s.wrong_results);
}
