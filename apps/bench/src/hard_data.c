/*
 * conv-bench-hard BACKEND SIDE KERNEL... times filters on hard data beside clean data.
 *
 * The image is SIDE x SIDE floats, and the CPU uses one thread. A KERNEL is a kind and a size, such
 * as blur:25. Each row gives the time on noise, and then that on each scene as a multiple of it.
 */
#define _POSIX_C_SOURCE 200809L

#include "lcg.h"

#include <conv/conv.h>

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/*
 * Noise from `low` to `high`, with `value` on a fraction of the samples, or for 0 on the left half.
 */
typedef struct scene {
    const char *name;
    float low, high, value;
    double fraction;
} scene;

static const scene SCENES[] = {{"clean, us", 0.5F, 1.5F, 1, 1e-3},
                               {"signed", -1, 1, 1, 1e-3},
                               {"star", 0.5F, 1.5F, 1e8F, 1e-5},
                               {"1e12", 1, 2, 1e12F, 1e-5},
                               {"sparse", 0, 0, 1, 1e-4},
                               {"-9999", 0.01F, 0.02F, -9999, 0},
                               {"-FLT_MAX", 0.5F, 1.5F, -FLT_MAX, 0},
                               {"9.97e36", 0.5F, 1.5F, 9.97e36F, 0},
                               {"-inf", 0.5F, 1.5F, -INFINITY, 0},
                               {"1% NaN", 0.5F, 1.5F, NAN, 0.01}};
enum { SCENE_COUNT = sizeof SCENES / sizeof *SCENES, ROUNDS = 5 };

typedef struct job {
    conv_context *ctx;
    conv_plan *plan;
    conv_matcher *matcher;
    conv_tensor host, in, out;
} job;

static void check(conv_status status)
{
    if (status == CONV_OK)
        return;
    fprintf(stderr, "conv-bench-hard: %s\n", conv_last_error());
    exit(1);
}

static float *allocate_floats(int64_t count)
{
    float *floats = calloc((size_t)count, sizeof *floats);
    if (!floats) {
        perror("conv-bench-hard");
        exit(1);
    }
    return floats;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void draw(const job *j, const scene *s)
{
    const int64_t side = j->host.size[3];
    float *samples = j->host.data;
    uint64_t state = 1;
    for (int64_t i = 0; i < side * side; i++) {
        const float noise = s->low + (s->high - s->low) * (lcg_signed(&state) + 1) / 2;
        const int is_special =
            s->fraction > 0 ? lcg_bits(&state) < s->fraction * UINT32_MAX : i % side < side / 2;
        samples[i] = is_special ? s->value : noise;
    }
    check(conv_copy(j->ctx, &j->host, &j->in, NULL));
}

static double seconds_each(const job *j, int runs)
{
    conv_map_options same = CONV_MAP_OPTIONS_INIT;
    same.same_size = 1;
    check(conv_stream_wait(j->ctx, NULL));
    const double start = now();
    for (int i = 0; i < runs; i++)
        check(j->plan ? conv_plan_run(j->plan, &j->in, &j->out, NULL)
                      : conv_matcher_maps(j->matcher, &j->in, &j->out, &same));
    check(conv_stream_wait(j->ctx, NULL));
    return (now() - start) / runs;
}

static double min_seconds(const job *j)
{
    seconds_each(j, 1); /* A warm-up, which may compile kernels or make spectra. */
    double best = seconds_each(j, 1);
    for (int round = 0; round < ROUNDS && best < 0.1; round++)
        best = fmin(best, seconds_each(j, 1 + (int)(2e-3 / best)));
    return best;
}

/* "gauss" is separable and "blur" is its product; "signed" and the template "ccorr" are noise. */
static void prepare(job *j, const char *kind, int64_t size)
{
    float *line = allocate_floats(size), *weights = allocate_floats(size * size), sum = 0;
    uint64_t state = 2;
    for (int64_t i = 0; i < size; i++)
        sum += line[i] = expf(-8 * powf((float)(2 * i + 1) / (float)size - 1, 2));
    for (int64_t i = 0; i < size; i++)
        line[i] /= sum;
    for (int64_t i = 0; i < size * size; i++)
        weights[i] = strcmp(kind, "blur") == 0 ? line[i / size] * line[i % size]
                                               : lcg_signed(&state) / (float)(size * size);

    conv_desc desc = CONV_DESC_INIT;
    desc.padding = CONV_PAD_SAME;
    desc.border = CONV_BORDER_REFLECT101;
    if (strcmp(kind, "gauss") == 0)
        desc.column = desc.row = conv_tensor_vector(line, size);
    else
        desc.weights = conv_tensor_matrix(weights, size, size);
    conv_template templ = CONV_TEMPLATE_INIT;
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    templ.image = conv_tensor_planar(weights, CONV_F32, 1, 1, size, size);
    options.method = CONV_CCORR;
    j->plan = NULL;
    j->matcher = NULL;
    check(strcmp(kind, "ccorr") == 0
              ? conv_matcher_create(j->ctx, &templ, 1, &options, &j->matcher)
              : conv_plan_create(j->ctx, &desc, &j->in, &j->out, NULL, &j->plan));
    free(line);
    free(weights);
}

static void time_kernel(job *j, char *name)
{
    char *colon = strchr(name, ':');
    const int64_t size = colon ? strtol(colon + 1, NULL, 10) : 0;
    if (size < 1) {
        fprintf(stderr, "conv-bench-hard: %s has no size after a colon\n", name);
        exit(2);
    }
    printf("%-12s", name);
    *colon = '\0';
    prepare(j, name, size);
    double clean = 0;
    for (int i = 0; i < SCENE_COUNT; i++) {
        draw(j, &SCENES[i]);
        const double seconds = min_seconds(j);
        clean = i == 0 ? seconds : clean;
        printf(" %9.1f", i == 0 ? seconds * 1e6 : seconds / clean);
    }
    printf("  %s\n", j->plan ? conv_plan_algorithm(j->plan) : conv_matcher_algorithm(j->matcher));
    conv_plan_destroy(j->plan);
    conv_matcher_destroy(j->matcher);
}

int main(int argc, char **argv)
{
    const int64_t side = argc > 3 ? strtol(argv[2], NULL, 10) : 0;
    if (side < 1) {
        fprintf(stderr, "Usage: conv-bench-hard BACKEND SIDE (gauss|blur|signed|ccorr):SIZE...\n");
        return 2;
    }
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = argv[1];
    options.threads = 1;
    job j = {.host = conv_tensor_planar(allocate_floats(side * side), CONV_F32, 1, 1, side, side)};
    conv_buffer *in, *out;
    check(conv_context_create(&options, &j.ctx));
    check(
        conv_buffer_create_like(j.ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &j.host, &j.in, &in));
    check(conv_buffer_create_like(j.ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &j.host, &j.out,
                                  &out));

    printf("%-12s", "kernel");
    for (int i = 0; i < SCENE_COUNT; i++)
        printf(" %9s", SCENES[i].name);
    printf("\n");
    for (int i = 3; i < argc; i++)
        time_kernel(&j, argv[i]);
    conv_buffer_destroy(in);
    conv_buffer_destroy(out);
    conv_context_destroy(j.ctx);
    free(j.host.data);
    return 0;
}
