/* A scorer for the mock GPU, which queues the CPU's scorer and checks that it outlives its work. */
#include "mock_scorer.h"

#include "backend/context.h"
#include "backend/stretch.h"
#include "harness.h"

#include <stdlib.h>

typedef struct mock_scorer {
    convi_scorer scorer;
    const conv_context *ctx;
    conv_context *cpu;
    convi_scorer *on_cpu;
    ptrdiff_t count;
    int queued;
} mock_scorer;

typedef struct map_work {
    mock_scorer *self;
    convi_address frame;
    ptrdiff_t h, w; /* For stretching. */
    convi_map maps[];
} map_work;

static conv_status queue_work(const conv_context *ctx, void *queue, mock_call *call,
                              const map_work *head, const convi_map *maps, ptrdiff_t count)
{
    map_work *work = malloc(sizeof *work + (size_t)count * sizeof *maps);
    REQUIRE(work);
    *work = *head;
    for (ptrdiff_t i = 0; i < count; i++)
        work->maps[i] = (convi_map){mock_gpu_host_address(ctx, maps[i].at), maps[i].stride};
    const conv_status status = mock_gpu_enqueue(ctx, queue, call, work);
    if (status != CONV_OK)
        free(work);
    return status;
}

static void do_maps(void *argument)
{
    map_work *work = argument;
    CHECK_OK(work->self->on_cpu->maps(work->self->on_cpu, work->frame, work->maps, NULL));
    work->self->queued--;
    free(work);
}

static conv_status maps(convi_scorer *scorer, convi_address frame, const convi_map *to, void *queue)
{
    mock_scorer *self = (mock_scorer *)scorer;
    const conv_status status =
        queue_work(self->ctx, queue, do_maps,
                   &(map_work){.self = self, .frame = mock_gpu_host_address(self->ctx, frame)}, to,
                   self->count);
    self->queued += status == CONV_OK;
    return status;
}

static void do_stretch(void *argument)
{
    map_work *work = argument;
    float *map = (float *)convi_pointer(work->maps->at), min_score = INFINITY,
          max_score = -INFINITY;
    for (int pass = 0; pass < 2; pass++) {
        for (ptrdiff_t i = 0; i < work->h * work->w; i++) {
            float *score = &map[i / work->w * work->maps->stride + i % work->w];
            if (pass == 1) {
                *score = convi_stretched(*score, min_score, max_score);
            } else if (isfinite(*score)) {
                min_score = fminf(min_score, *score);
                max_score = fmaxf(max_score, *score);
            }
        }
    }
    free(work);
}

static conv_status stretch(const conv_context *ctx, convi_map map, ptrdiff_t h, ptrdiff_t w,
                           convi_address scratch, void *queue)
{
    scratch.offset += CONVI_STRETCH_BYTES - 1;
    mock_gpu_host_address(ctx, scratch);
    return queue_work(ctx, queue, do_stretch, &(map_work){.h = h, .w = w}, &map, 1);
}

static conv_status candidates(convi_scorer *scorer, convi_address frame, void *queue,
                              const convi_peak **found, ptrdiff_t *count)
{
    const mock_scorer *self = (mock_scorer *)scorer;
    const conv_status status = self->ctx->device->gpu->queue_wait(self->ctx, queue);
    if (status != CONV_OK)
        return status;
    return self->on_cpu->candidates(self->on_cpu, mock_gpu_host_address(self->ctx, frame), NULL,
                                    found, count);
}

static void destroy(convi_scorer *scorer)
{
    mock_scorer *self = (mock_scorer *)scorer;
    REQUIRE(self->queued == 0);
    self->on_cpu->destroy(self->on_cpu);
    conv_context_destroy(self->cpu);
    free(self);
}

static convi_estimate configure(const conv_context *ctx, const convi_score_problem *problem,
                                void *config)
{
    (void)ctx, (void)config;
    CHECK(problem->frame.memory == CONV_DEVICE);
    return convi_takes((double)problem->count);
}

/* The CPU's cheapest scorer does the work. */
static conv_status prepare(const conv_context *ctx, const convi_score_problem *problem,
                           const void *unused, convi_scorer **scorer)
{
    (void)unused;
    mock_scorer *self = malloc(sizeof *self);
    REQUIRE(self);
    conv_context *cpu = test_context(1);
    *self = (mock_scorer){{maps, candidates, destroy, 0}, ctx, cpu, NULL, problem->count, 0};
    convi_score_problem on_host = *problem;
    on_host.frame.memory = CONV_HOST;
    const convi_score_algorithm *best = NULL;
    double min_seconds = INFINITY;
    convi_config config;
    for (const convi_score_algorithm *const *row = cpu->device->scorers; *row; row++) {
        const convi_estimate estimate = (*row)->configure(cpu, &on_host, &config);
        if (!estimate.why_not && estimate.seconds < min_seconds) {
            best = *row;
            min_seconds = estimate.seconds;
        }
    }
    REQUIRE(best && !best->configure(cpu, &on_host, &config).why_not);
    REQUIRE_OK(best->prepare(cpu, &on_host, &config, &self->on_cpu));
    *scorer = &self->scorer;
    return CONV_OK;
}

conv_context *mock_matching_gpu(size_t strip_bytes)
{
    static const convi_score_algorithm row = {"direct", configure, prepare};
    static const convi_score_algorithm *const scorers[] = {&row, NULL};
    conv_context *ctx = mock_gpu_create(strip_bytes);
    convi_gpu *gpu;
    mock_gpu_device(ctx, &gpu)->scorers = scorers;
    gpu->stretch = stretch;
    return ctx;
}
