/* Walks the grid of everyday filters: draws each case, checks it, times it and prints its row. */
#include "everyday.h"

#include "driver.h"
#include "everyday_jobs.h"
#include "harness.h"
#include "lcg.h"
#include "reference.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64, MAX_PEER_CALLS = 4, NAME_BYTES = 64 };

static const struct {
    const char *name;
    int height, width;
} SIZES[] = {{"small", 64, 64}, {"medium", 480, 640}, {"large", 2160, 3840}};

static const struct {
    const char *name;
    conv_type type;
    double max;
} TYPES[] = {{"u8", CONV_U8, UINT8_MAX},
             {"u16", CONV_U16, UINT16_MAX},
             {"f32", CONV_F32, 1},
             {"f64", CONV_F64, 1}};

static const int CHANNELS[] = {1, 3, 4};

/* What is timed. OpenCV's calls follow from PEER on. */
enum { ONE_CALL, PLAN, PLANNING, COPY, PEER, MAX_TIMED = PEER + MAX_PEER_CALLS };

typedef struct row {
    everyday_case c;
    char name[NAME_BYTES];
    double max; /* Of a sample. */
    conv_context *ctx;
    const char *algorithm;
    conv_plan *plan;
    opencv_call *peers[MAX_PEER_CALLS];
    char peer_names[MAX_PEER_CALLS][NAME_BYTES];
    double seconds[MAX_TIMED]; /* Infinite for what is absent. */
} row;

static size_t bytes_of(const conv_tensor *image)
{
    return (size_t)image->stride[0];
}

static bool run_once(const row *r, int which)
{
    const everyday_case *c = &r->c;
    conv_plan *plan = NULL;
    if (which == ONE_CALL)
        return conv_ok(everyday_call(c));
    if (which == PLAN)
        return conv_ok(conv_plan_run(r->plan, &c->input, &c->output, NULL));
    if (which == PLANNING) {
        const bool ok = conv_ok(everyday_plan(r->ctx, c, r->algorithm, &plan));
        conv_plan_destroy(plan);
        return ok;
    }
    /* The smaller image's bytes stand for those of both. */
    const size_t in = bytes_of(&c->input), out = bytes_of(&c->output);
    return memcpy(c->output.data, c->input.data, in < out ? in : out) != NULL;
}

static bool run(const row *r, int which, int64_t count)
{
    if (which >= PEER)
        return r->peers[which - PEER] && opencv_call_run(r->peers[which - PEER], count);
    bool ok = true;
    for (int64_t i = 0; i < count && ok; i++)
        ok = run_once(r, which);
    return ok;
}

static double seconds_each(const row *r, int which, int64_t count)
{
    const double start = harness_seconds();
    return run(r, which, count) ? (harness_seconds() - start) / (double)count : INFINITY;
}

/* Takes the minimum over interleaved rounds, of batches that are long enough for the clock. */
static void time_row(row *r)
{
    enum { MIN_ROUNDS = 2, MAX_ROUNDS = 25 };
    static const double BATCH_SECONDS = 1e-4, SECONDS_EACH = 0.01;
    for (int round = 1; round < MAX_ROUNDS; round++)
        for (int i = 0; i < MAX_TIMED; i++) {
            const double best = r->seconds[i];
            if (isfinite(best) && (round < MIN_ROUNDS || round * best < SECONDS_EACH))
                r->seconds[i] = fmin(best, seconds_each(r, i, 1 + (int64_t)(BATCH_SECONDS / best)));
        }
}

/*
 * Compares a sample of the outputs. OpenCV rounds its weights and its partial sums of integers, and
 * its area resize of large f32 images is 2.5e-4 from the exact result.
 */
static bool agrees(const row *r, const void *ours)
{
    enum { SAMPLES = 1000 };
    const conv_tensor *output = &r->c.output;
    const int64_t size = conv_type_size(output->type), count = (int64_t)bytes_of(output) / size;
    const double tolerance = r->max > 1 ? 2 + 1e-3 * r->max : 1e-3;
    uint64_t seed = 1;
    for (int i = 0; i < SAMPLES; i++) {
        const int64_t at = lcg_bits(&seed) % count * size;
        if (!(fabs(reference_sample(output->type, (const char *)output->data + at) -
                   reference_sample(output->type, (const char *)ours + at)) <= tolerance))
            return false;
    }
    return true;
}

/* Runs everything once. Fails if OpenCV does the job, and none of its calls gives conv's result. */
static bool check_row(row *r, void *ours)
{
    const conv_tensor *output = &r->c.output;
    for (int i = PEER; i-- > 0;)
        if (!isfinite(r->seconds[i] = seconds_each(r, i, 1)))
            return false;
    memcpy(ours, output->data, bytes_of(output));
    int ran = 0, agreed = 0;
    for (int i = PEER; i < MAX_TIMED; i++) {
        r->peers[i - PEER] =
            opencv_call_create(&r->c, i - PEER, r->peer_names[i - PEER], NAME_BYTES);
        memset(output->data, 0, bytes_of(output));
        const double seconds = seconds_each(r, i, 1);
        ran += isfinite(seconds);
        r->seconds[i] = isfinite(seconds) && agrees(r, ours) ? seconds : INFINITY;
        agreed += isfinite(r->seconds[i]);
    }
    return ran == 0 || agreed > 0 || FAIL("conv and OpenCV disagree");
}

/* The ratios of one group of cases. */
typedef struct summary {
    int count;
    double sum_of_logs, min;
    char worst[NAME_BYTES];
} summary;

static void print_row(const row *r, summary *s)
{
    int best = PEER;
    for (int i = PEER; i < MAX_TIMED; i++)
        best = r->seconds[i] < r->seconds[best] ? i : best;
    const double ratio = r->seconds[best] / r->seconds[r->algorithm ? PLAN : ONE_CALL];
    printf("%s\t%dx%d", r->name, (int)r->c.input.size[3], (int)r->c.input.size[2]);
    for (int i = 0; i < PEER; i++)
        printf("\t%.2f", r->seconds[i] * 1e6);
    printf("\t%s", conv_plan_algorithm(r->plan));
    if (!isfinite(ratio)) {
        puts("\t-\t-\t-");
        return;
    }
    printf("\t%.2f\t%.2f\t%s\n", r->seconds[best] * 1e6, ratio, r->peer_names[best - PEER]);
    fflush(stdout);
    if (s->count++ == 0 || ratio < s->min) {
        s->min = ratio;
        memcpy(s->worst, r->name, NAME_BYTES);
    }
    s->sum_of_logs += log(ratio);
}

static void *allocate_image(const conv_tensor *image)
{
    void *data = aligned_alloc(ALIGNMENT, (bytes_of(image) + ALIGNMENT) / ALIGNMENT * ALIGNMENT);
    return data ? memset(data, 0, bytes_of(image)) : NULL;
}

/* Noise, from 0 to the type's maximum or to 1. */
static void fill_image(const conv_tensor *image, uint64_t seed)
{
    const size_t count = bytes_of(image) / (size_t)conv_type_size(image->type);
    if (image->type == CONV_F32)
        for (size_t i = 0; i < count; i++)
            ((float *)image->data)[i] = (lcg_signed(&seed) + 1) / 2;
    else if (image->type == CONV_F64)
        for (size_t i = 0; i < count; i++)
            ((double *)image->data)[i] = lcg_bits(&seed) * 0x1p-32;
    else
        for (size_t i = 0; i < bytes_of(image); i++)
            ((uint8_t *)image->data)[i] = (uint8_t)(lcg_bits(&seed) >> 24);
}

static bool run_row(row *r, uint64_t seed, summary *s)
{
    everyday_case *c = &r->c;
    everyday_describe(c, &seed);
    c->input.data = allocate_image(&c->input);
    c->output.data = allocate_image(&c->output);
    void *ours = allocate_image(&c->output);
    bool ok =
        (c->input.data && c->output.data && ours) || FAIL("there is no memory for the images");
    if (ok)
        fill_image(&c->input, seed);
    ok = ok && conv_ok(everyday_plan(r->ctx, c, r->algorithm, &r->plan)) && check_row(r, ours);
    if (ok) {
        time_row(r);
        print_row(r, s);
    } else {
        fprintf(stderr, "conv-bench: %s: %s\n", r->name, failure_reason());
    }
    for (int i = 0; i < MAX_PEER_CALLS; i++)
        opencv_call_destroy(r->peers[i]);
    conv_plan_destroy(r->plan);
    free(c->input.data);
    free(c->output.data);
    free(ours);
    return ok;
}

/* Seed 0 keeps the side, and any other scales it by 0.7 to 1.3. */
static int64_t draw_side(int side, uint64_t user_seed, uint64_t *seed)
{
    return user_seed == 0 ? side : lround(side * (1 + 0.3 * lcg_signed(seed)));
}

/* Returns the number of cases that failed. */
static int run_size(const settings *s, const regex_t *pattern, conv_context *ctx, int size,
                    summary *sum)
{
    const int per_job = sizeof TYPES / sizeof *TYPES * sizeof CHANNELS / sizeof *CHANNELS;
    const int channel_counts = sizeof CHANNELS / sizeof *CHANNELS;
    int failures = 0;
    for (int i = 0; everyday_jobs[i / per_job].name; i++) {
        const int type = i % per_job / channel_counts, channels = CHANNELS[i % channel_counts];
        row r = {.c.job = &everyday_jobs[i / per_job],
                 .max = TYPES[type].max,
                 .ctx = ctx,
                 .algorithm = s->algorithm};
        snprintf(r.name, sizeof r.name, "%s/%s/c%d/%s", r.c.job->name, TYPES[type].name, channels,
                 SIZES[size].name);
        if (regexec(pattern, r.name, 0, NULL, 0) != 0)
            continue;
        uint64_t seed = (s->seed << 32) + (uint64_t)i * 7919;
        lcg_bits(&seed);
        const int64_t height = draw_side(SIZES[size].height, s->seed, &seed);
        const int64_t width = draw_side(SIZES[size].width, s->seed, &seed);
        r.c.input = conv_tensor_interleaved(NULL, TYPES[type].type, 1, channels, height, width);
        failures += !run_row(&r, seed, sum);
    }
    return failures;
}

bool everyday_run(const settings *s)
{
    enum { SIZE_COUNT = sizeof SIZES / sizeof *SIZES };
    regex_t pattern;
    conv_context *ctx;
    if (regcomp(&pattern, s->everyday, REG_EXTENDED | REG_NOSUB) != 0)
        return FAIL("'%s' is no regular expression", s->everyday);
    setenv("CONV_THREADS", "1", 0); /* The one-call functions have no other setting. */
    if (!conv_ok(conv_context_create(NULL, &ctx))) {
        regfree(&pattern);
        return false;
    }
    puts("name\tsize\tcall_us\tplan_us\tplanning_us\tcopy_us\talgorithm\tpeer_us\tratio\tpeer");
    summary sums[SIZE_COUNT] = {{0}};
    int failures = 0;
    for (int size = 0; size < SIZE_COUNT; size++)
        failures += run_size(s, &pattern, ctx, size, &sums[size]);
    for (int size = 0; size < SIZE_COUNT; size++)
        if (sums[size].count > 0)
            printf("# %s: %d cases, geometric mean %.2f, lowest %.2f (%s)\n", SIZES[size].name,
                   sums[size].count, exp(sums[size].sum_of_logs / sums[size].count), sums[size].min,
                   sums[size].worst);
    conv_context_destroy(ctx);
    regfree(&pattern);
    return failures == 0 || FAIL("conv failed or was wrong in %d cases", failures);
}
