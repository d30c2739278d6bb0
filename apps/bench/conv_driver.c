/* conv itself, on any back end. */
#include "driver.h"

#include <stdio.h>

typedef struct planned {
    conv_context *cpu;
    conv_plan *plan;
} planned;

static bool applies(const workload *w, int threads, int candidate)
{
    (void)candidate;
    conv_backend_info openmp = CONV_BACKEND_INFO_INIT;
    conv_backend_query("openmp", &openmp);
    return is_convolution(w) && (threads == 1 || openmp.available);
}

static bool open_cpu(const attempt *a, conv_context **ctx)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = a->backend;
    options.threads = a->threads;
    if (!conv_ok(conv_context_create(&options, ctx)))
        return false;
    return conv_context_threads(*ctx) == a->threads ||
           FAIL("conv would use %d threads, not %d", conv_context_threads(*ctx), a->threads);
}

static bool prepare(attempt *a)
{
    const problem *p = a->problem;
    planned *s = a->state;
    if (!p->gpu && !open_cpu(a, &s->cpu))
        return false;

    conv_context *ctx = p->gpu ? p->gpu : s->cpu;
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    options.algorithm = p->settings->algorithm;
    if (!conv_ok(conv_plan_create(ctx, &p->desc, &p->input, &p->output, &options, &s->plan)))
        return false;
    snprintf(a->label, sizeof a->label, "%s %s", conv_context_backend(ctx),
             conv_plan_algorithm(s->plan));
    return true;
}

static bool run(attempt *a)
{
    const planned *s = a->state;
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    options.stream = a->problem->stream;
    return conv_ok(conv_plan_run(s->plan, &a->problem->input, &a->problem->output, &options));
}

static void release(attempt *a)
{
    planned *s = a->state;
    conv_plan_destroy(s->plan);
    conv_context_destroy(s->cpu);
}

const driver conv_driver = {.role = ROLE_CONV,
                            .candidate_count = 1,
                            .state_size = sizeof(planned),
                            .applies = applies,
                            .prepare = prepare,
                            .run = run,
                            .release = release};
