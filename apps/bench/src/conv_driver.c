/* The driver that runs conv's plans and matchers, on any back end. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct conv_state {
    conv_context *cpu;
    conv_plan *plan;
    conv_matcher *matcher;
    conv_tensor *maps;
} conv_state;

static bool applies(const workload *w, int threads, int candidate)
{
    (void)threads;
    (void)candidate;
    return is_convolution(w) || is_pooling(w) || w->op->kind == OP_ZNCC;
}

static bool open_cpu(const trial *a, conv_context **ctx)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = a->backend;
    options.threads = a->threads;
    if (!conv_ok(conv_context_create(&options, ctx)))
        return false;
    return conv_context_threads(*ctx) == a->threads ||
           FAIL("conv would use %d threads, not %d", conv_context_threads(*ctx), a->threads);
}

static bool score_frames(const trial *a)
{
    const problem *p = a->problem;
    const conv_state *s = a->state;
    conv_map_options options = CONV_MAP_OPTIONS_INIT;
    options.stream = p->stream;
    for (int64_t image = 0; image < p->batch; image++) {
        const conv_tensor frame = conv_tensor_slice(p->input, 0, image, 1);
        for (int64_t k = 0; k < p->work->k; k++)
            s->maps[k] = conv_tensor_slice(conv_tensor_slice(p->output, 0, image, 1), 1, k, 1);
        if (!conv_ok(conv_matcher_maps(s->matcher, &frame, s->maps, &options)))
            return false;
    }
    return true;
}

static bool prepare_matcher(trial *a, conv_context *ctx)
{
    const problem *p = a->problem;
    const workload *w = p->work;
    conv_state *s = a->state;
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    options.algorithm = a->algorithm;
    s->maps = problem_allocate(p, w->k * sizeof *s->maps);
    conv_template *templates = problem_allocate(p, w->k * sizeof *templates);
    for (int64_t k = 0; templates && k < w->k; k++) {
        templates[k] = (conv_template)CONV_TEMPLATE_INIT;
        templates[k].image = conv_tensor_planar(p->weights + k * w->c * w->kh * w->kw, CONV_F32, 1,
                                                w->c, w->kh, w->kw);
    }
    /* A matcher picks its algorithm when it sees the first frame. */
    const bool ok = s->maps && templates &&
                    conv_ok(conv_matcher_create(ctx, templates, w->k, &options, &s->matcher)) &&
                    score_frames(a);
    free(templates);
    if (ok)
        snprintf(a->label, sizeof a->label, "%s %s", conv_context_backend(ctx),
                 conv_matcher_algorithm(s->matcher));
    return ok;
}

static bool prepare(trial *a)
{
    const problem *p = a->problem;
    conv_state *s = a->state;
    if (!p->gpu && !open_cpu(a, &s->cpu))
        return false;

    conv_context *ctx = p->gpu ? p->gpu : s->cpu;
    if (p->work->op->kind == OP_ZNCC)
        return prepare_matcher(a, ctx);
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    options.precision = p->settings->tf32 ? CONV_PRECISION_TF32 : CONV_PRECISION_F32;
    options.algorithm = a->algorithm;
    if (!conv_ok(
            is_pooling(p->work)
                ? conv_plan_create_pool(ctx, &p->pool, &p->input, &p->output, &options, &s->plan)
                : conv_plan_create(ctx, &p->desc, &p->input, &p->output, &options, &s->plan)))
        return false;
    snprintf(a->label, sizeof a->label, "%s %s", conv_context_backend(ctx),
             conv_plan_algorithm(s->plan));
    return true;
}

static bool run(trial *a)
{
    const conv_state *s = a->state;
    if (s->matcher)
        return score_frames(a);
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    options.stream = a->problem->stream;
    return conv_ok(conv_plan_run(s->plan, &a->problem->input, &a->problem->output, &options));
}

static void release(trial *a)
{
    conv_state *s = a->state;
    free(s->maps);
    conv_matcher_destroy(s->matcher);
    conv_plan_destroy(s->plan);
    conv_context_destroy(s->cpu);
}

const driver conv_driver = {.role = ROLE_CONV,
                            .candidate_count = 1,
                            .state_size = sizeof(conv_state),
                            .applies = applies,
                            .prepare = prepare,
                            .run = run,
                            .release = release};
