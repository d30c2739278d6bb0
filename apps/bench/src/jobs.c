/* Registers, checks and times the matching jobs. */
#include "jobs.h"

#include "files/failure.h"
#include "harness.h"
#include "implementations.h"
#include "job_scene.h"
#include "problem.h"

#include <stdio.h>

typedef struct job {
    const char *name;
    bool (*make)(const settings *s, job_scene *scene);
    job_scene scene; /* Made when a case first needs it. */
} job;

typedef struct job_case {
    job *job;
    const settings *settings;
    const char *backend; /* NULL for OpenCV. */
    int threads;
    char label[96], skipped[256];
    bool is_wrong;

    conv_context *ctx;
    conv_matcher *matcher;
    conv_buffer *buffer;
    conv_tensor frame; /* Page-locked. */
    conv_hit hits[MAX_JOB_HITS];
    size_t hit_count;
    void *opencv_maps;
} job_case;

static job jobs[] = {{.name = "weld_hits", .make = scene_of_welds},
                     {.name = "clips_turned", .make = scene_of_clips}};

enum { JOB_COUNT = sizeof jobs / sizeof *jobs };

/* Each thread count on each CPU back end, and then the GPUs and OpenCV. */
static job_case cases[JOB_COUNT * (MAX_THREAD_COUNTS * CPU_BACKEND_COUNT + 3)];
static int case_count;

static bool run_once(job_case *c)
{
#ifdef BENCH_HAS_OPENCV
    if (!c->backend)
        return opencv_match(&c->job->scene, &c->opencv_maps);
#endif
    if (!conv_ok(conv_matcher_find(c->matcher, &c->frame, NULL, &c->hit_count)))
        return false;
    conv_matcher_hits(c->matcher, c->hits, sizeof *c->hits, MAX_JOB_HITS);
    return true;
}

static bool run(void *argument, int64_t count)
{
    while (count-- > 0)
        if (!run_once(argument))
            return false;
    return true;
}

/* Checks that every template is found, to within a pixel and a degree. */
static bool check_hits(const job_case *c)
{
    const job_scene *scene = &c->job->scene;
    if (c->hit_count != (size_t)scene->hit_count)
        return FAIL("%zu hits, but the frame holds %d parts", c->hit_count, scene->hit_count);
    for (const conv_hit *truth = scene->hits; truth < scene->hits + scene->hit_count; truth++) {
        bool found = false;
        for (const conv_hit *hit = c->hits; hit < c->hits + c->hit_count; hit++)
            found |= hit->index == truth->index && fabs(hit->angle - truth->angle) <= 1 &&
                     hypot(hit->cy - truth->cy, hit->cx - truth->cx) <= 1;
        if (!found)
            return FAIL("the part at x %g, y %g was not found", truth->cx, truth->cy);
    }
    return true;
}

static bool set_up(job_case *c)
{
    job_scene *scene = &c->job->scene;
    if (!scene->frame.data && !c->job->make(c->settings, scene)) {
        job_scene_free(scene);
        return false;
    }
    if (!c->backend) {
        snprintf(c->label, sizeof c->label, "%d x matchTemplate, unrotated", scene->template_count);
        return run_once(c);
    }
    conv_context_options context = CONV_CONTEXT_OPTIONS_INIT;
    context.backend = c->backend;
    context.threads = c->threads;
    conv_matcher_options options = scene->options;
    options.algorithm = c->settings->algorithm;
    if (!conv_ok(conv_context_create(&context, &c->ctx)) ||
        !conv_ok(conv_buffer_create_like(c->ctx, CONV_BUFFER_PAGE_LOCKED, CONV_ROWS_PACKED,
                                         &scene->frame, &c->frame, &c->buffer)) ||
        !conv_ok(conv_copy(c->ctx, &scene->frame, &c->frame, NULL)) ||
        !conv_ok(conv_matcher_create(c->ctx, scene->templates, (size_t)scene->template_count,
                                     &options, &c->matcher)) ||
        !run_once(c))
        return false;
    snprintf(c->label, sizeof c->label, "%s %s, %zu hits, %.1f MB of workspace",
             conv_context_backend(c->ctx), conv_matcher_algorithm(c->matcher), c->hit_count,
             (double)conv_matcher_workspace_size(c->matcher) / 1e6);
    c->is_wrong = !check_hits(c);
    return !c->is_wrong;
}

static bool prepare(void *argument, harness_report *report)
{
    job_case *c = argument;
    const job_scene *scene = &c->job->scene;
    if (!c->label[0] && !c->skipped[0] && !set_up(c))
        snprintf(c->skipped, sizeof c->skipped, "%s", failure_reason());
    if (c->skipped[0])
        return FAIL("%s", c->skipped);
    const double bytes = (double)tensor_bytes(&scene->frame);
    const double taps = (double)tensor_bytes(&scene->templates[0].image) * scene->template_count;
    *report = (harness_report){c->label, 2 * bytes * taps, bytes};
    return true;
}

/*
 * With 0 threads, conv uses all CPUs for the host's part of the work, and the case's name says t1.
 */
static void add_case(job *work, const settings *s, const char *backend, int threads)
{
    job_case *c = &cases[case_count++];
    *c = (job_case){.job = work, .settings = s, .backend = backend, .threads = threads};
    char name[64];
    snprintf(name, sizeof name, "%s/%s%s/t%d", work->name, backend ? "conv_" : "opencv",
             backend ? backend : "", threads > 0 ? threads : 1);
    harness_add(name, prepare, run, c);
}

void jobs_add(const settings *s)
{
    for (job *work = jobs; work < jobs + JOB_COUNT; work++) {
        for (int i = 0; i < CPU_BACKEND_COUNT; i++) {
            int threads[MAX_THREAD_COUNTS];
            const int count = cpu_thread_counts(cpu_backends[i], threads);
            for (int t = 0; t < count; t++)
                add_case(work, s, cpu_backends[i], threads[t]);
        }
#ifdef BENCH_HAS_OPENCV
        add_case(work, s, NULL, 1);
#endif
#ifdef BENCH_HAS_CUDA
        add_case(work, s, "cuda", 0);
#endif
#ifdef BENCH_HAS_OPENCL
        add_case(work, s, "opencl", 0);
#endif
    }
}

bool jobs_finish(void)
{
    int wrong = 0;
    for (job_case *c = cases; c < cases + case_count; c++) {
        wrong += c->is_wrong;
        conv_matcher_destroy(c->matcher);
        conv_buffer_destroy(c->buffer);
        conv_context_destroy(c->ctx);
#ifdef BENCH_HAS_OPENCV
        opencv_match_release(c->opencv_maps);
#endif
    }
    for (job *work = jobs; work < jobs + JOB_COUNT; work++)
        job_scene_free(&work->scene);
    return wrong == 0 || FAIL("conv's hits were wrong in %d of the cases", wrong);
}
