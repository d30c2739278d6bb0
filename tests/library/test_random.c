/* Seeded random problems on every run configuration, against the reference. */
#include "generate.h"
#include "hard_data.h"
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <stdio.h>
#include <string.h>

enum { MAX_ALGORITHMS = 64, EXTRA_PROBLEMS = 2000 };

static void check_output_size(const problem *p)
{
    const conv_tensor output = reference_image(&p->output.view);
    int64_t size[4];
    problem_note(p, "");
    if (CHECK_OK(conv_desc_output_size(&p->desc, &p->input.view, size)))
        for (int axis = 0; axis < 4; axis++)
            CHECK_EQUAL(size[axis], output.size[axis]);
}

/* Whether an algorithm cannot run here, because it needs another GPU, a library or SIMD. */
static bool is_unavailable(conv_context *ctx, const char *algorithm)
{
    if (strcmp(algorithm, "planes") == 0 || strcmp(algorithm, "integer") == 0 ||
        strcmp(algorithm, "fixed_point") == 0)
        return strcmp(conv_context_backend(ctx), "scalar") == 0;
    if (needs_x86(algorithm))
        return strncmp(conv_context_backend(ctx), "avx", 3) != 0;
    rng random = {1};
    const problem_shape shape = {.form = WEIGHTS_FULL, .channels = 32, .filters = 32};
    problem p = problem_create(&random, shape, NULL);
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    options.algorithm = algorithm;
    conv_plan *plan;
    const bool unavailable =
        plan_problem(ctx, &p, &options, &plan) == CONV_ERR_UNSUPPORTED &&
        (strstr(conv_last_error(), "needs a GPU") || strstr(conv_last_error(), "cannot be opened"));
    conv_plan_destroy(plan);
    problem_destroy(&p);
    return unavailable;
}

/* How often each algorithm has run when it was forced; -1 for one that cannot run here. */
typedef struct coverage {
    int algorithms, runs[MAX_ALGORITHMS];
} coverage;

static coverage coverage_create(conv_context *ctx)
{
    coverage t = {0};
    REQUIRE(!conv_context_algorithm(ctx, MAX_ALGORITHMS));
    for (const char *name; (name = conv_context_algorithm(ctx, t.algorithms)); t.algorithms++)
        t.runs[t.algorithms] =
            is_pooling(name) || is_rank_filter(name) || is_resize(name) || is_unavailable(ctx, name)
                ? -1
                : 0;
    return t;
}

/* Whether the named algorithm, or for NULL any, has run fewer than `min_runs` times. */
static bool is_undertested(conv_context *ctx, const coverage *t, const char *name, int min_runs)
{
    for (int a = 0; a < t->algorithms; a++)
        if (t->runs[a] >= 0 && t->runs[a] < min_runs &&
            (!name || name == conv_context_algorithm(ctx, a)))
            return true;
    return false;
}

typedef problem generator(rng *random, double budget);

/*
 * Checks `count` problems in every run configuration. It then draws more for the algorithms that
 * have run fewer than `min_runs` times, so that none passes untested at any scale.
 */
static void check_generated(generator *generate, int count, int min_runs)
{
    conv_context *ctx = test_context(0);
    conv_stream *stream;
    REQUIRE_OK(conv_stream_create(ctx, &stream));
    coverage t = coverage_create(ctx);

    rng seeds = {test_seed()};
    for (int i = 0; !test_failed() && (i < count || (i < count + EXTRA_PROBLEMS &&
                                                     is_undertested(ctx, &t, NULL, min_runs)));
         i++) {
        rng random = {random_bits(&seeds)};
        problem p = generate(&random, i >= count ? 3e5 : i % 16 ? 1.5e6 : 1.5e7);
        expected e = expected_everywhere(&p);
        check_output_size(&p);
        FOR_EACH_RUN_CONFIG (r, ctx) {
            if (i >= count &&
                !(r.options.algorithm && is_undertested(ctx, &t, r.options.algorithm, min_runs)))
                continue;
            const run_config varied = run_config_vary(r, &random, stream);
            const bool ran = run_config_check(&varied, &p, &e);
            for (int a = 0; ran && a < t.algorithms; a++)
                t.runs[a] += r.options.algorithm == conv_context_algorithm(ctx, a);
        }
        expected_destroy(&e);
        problem_destroy(&p);
    }

    for (int a = 0; a < t.algorithms && min_runs > 0 && !test_failed(); a++) {
        if (t.runs[a] < 0)
            continue;
        test_note("Algorithm %s", conv_context_algorithm(ctx, a));
        printf("      %s ran %d times\n", conv_context_algorithm(ctx, a), t.runs[a]);
        CHECK_THAT(t.runs[a], >=, min_runs);
    }
    conv_stream_destroy(stream);
    conv_context_destroy(ctx);
}

TEST(random_problems)
{
    const int count = test_scaled(1000);
    check_generated(generate_problem, count, 2 + count / 100);
}

TEST(random_tall_images)
{
    check_generated(generate_tall, 10 + test_scaled(100), 0);
}

TEST(random_layers)
{
    check_generated(generate_layer, test_scaled(600), 0);
}

static problem make_hard(problem p, rng *random)
{
    tensor_fill_hard(&p.input.view, random);
    p.is_hard = true;
    if (random_chance(random, 50))
        problem_make_blur(&p, random);
    return p;
}

static problem generate_hard_problem(rng *random, double budget)
{
    return make_hard(random_chance(random, 25) ? generate_layer(random, budget)
                                               : generate_problem(random, budget),
                     random);
}

static problem generate_hard_f64(rng *random, double budget)
{
    return make_hard(generate_f64(random, budget), random);
}

TEST(random_problems_in_f64)
{
    if (!test_has_f64()) {
        test_skip("the device has no f64");
        return;
    }
    check_generated(generate_f64, test_scaled(400), 0);
    check_generated(generate_hard_f64, test_scaled(600), 0);
}

TEST(random_problems_on_hard_data)
{
    const int count = test_scaled(1000);
    check_generated(generate_hard_problem, count, 2 + count / 100);
}

/* Kernels are specialised by size, so every size is tested. */
TEST(random_data_for_each_kernel_size)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int step = 0; step < test_scaled(35 * 6) && !test_failed(); step++) {
        const int i = test_shuffled(step, 35 * 6);
        const int64_t size = 1 + i % 35;
        const bool is_rgb8 = i / 35 % 2;
        problem_shape shape = {.form = (weight_form)(i / 70 % 3),
                               .channels = is_rgb8 ? 3 : 1,
                               .filters = size < 12 ? 3 : 1,
                               .kernel_height = size,
                               .kernel_width = size,
                               .height = size + 6,
                               .width = size + (is_rgb8 ? 70 : 170)};
        shape.in_type = shape.out_type = is_rgb8 ? CONV_U8 : CONV_F32;
        shape.in_layout = shape.out_layout = is_rgb8 ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
        shape.border = (conv_border)random_int(&random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
        if (size > 12 && shape.form != WEIGHTS_SEPARABLE)
            shape.height = random_int(&random, 3, 9);
        problem p = problem_create(&random, shape, NULL);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Checks a layer with a bias, half the time a ReLU, and half the time a residual if it may. */
static void check_with_epilogue(conv_context *ctx, rng *random, problem_shape shape,
                                conv_desc settings, bool may_add_residual)
{
    settings.clamp_min = random_chance(random, 50) ? 0 : -INFINITY;
    problem p = problem_create(random, shape, &settings);
    problem_add_bias(&p, random);
    if (may_add_residual && random_chance(random, 50))
        problem_add_residual_in_place(&p, random);
    check_every_config(ctx, &p, NULL);
    problem_destroy(&p);
}

/* Covers every NR remainder of a GEMM, and every channel remainder of a depthwise layer. */
TEST(random_layers_of_each_width)
{
    enum { WIDTHS = 72, KINDS = 5 };
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int step = 0; step < test_scaled(WIDTHS * KINDS) && !test_failed(); step++) {
        const int i = test_shuffled(step, WIDTHS * KINDS), kind = i / WIDTHS;
        const bool depthwise = kind >= 2;
        problem_shape shape = {.form = WEIGHTS_FULL,
                               .filters = 1 + i % WIDTHS,
                               .in_layout = LAYOUT_INTERLEAVED,
                               .out_layout = LAYOUT_INTERLEAVED};
        shape.groups = depthwise ? shape.filters : 1;
        shape.channels = depthwise ? shape.filters : random_int(&random, 1, 12);
        shape.kernel_height = shape.kernel_width = kind == 0 ? 1 : kind == 4 ? 5 : 3;
        shape.height = random_int(&random, 1, 12);
        shape.width = random_int(&random, 1, kind == 4 && shape.filters < 16 ? 600 : 40);
        conv_desc settings = CONV_DESC_INIT;
        settings.padding = CONV_PAD_SAME;
        settings.window.stride_y = settings.window.stride_x = kind == 3 ? 2 : 1;
        check_with_epilogue(ctx, &random, shape, settings, !depthwise);
    }
    conv_context_destroy(ctx);
}

/* The planar algorithms have a code path for each remainder of a row, and for each stride. */
TEST(random_planes_of_each_width)
{
    enum { WIDTHS = 70, KINDS = 4 };
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int step = 0; step < test_scaled(WIDTHS * KINDS) && !test_failed(); step++) {
        const int i = test_shuffled(step, WIDTHS * KINDS), kind = i / WIDTHS;
        const bool depthwise = kind >= 2, deep = !depthwise && i % 10 == 0;
        problem_shape shape = {.form = WEIGHTS_FULL, .width = 1 + i % WIDTHS};
        shape.channels = deep ? random_int(&random, 500, 1100) : random_int(&random, 2, 6);
        shape.groups = depthwise ? shape.channels : 1;
        shape.filters = shape.groups * random_int(&random, 1, depthwise ? 2 : 15);
        shape.kernel_height = shape.kernel_width = depthwise ? 3 + 2 * (i % 3) : 1;
        shape.height = random_int(&random, 1, deep ? 4 : 70);
        conv_desc settings = CONV_DESC_INIT;
        settings.padding = CONV_PAD_SAME;
        settings.window.stride_y = settings.window.stride_x = 1 + kind % 2;
        settings.window.dilation_y = settings.window.dilation_x = i % 4 == 0 ? 2 : 1;
        check_with_epilogue(ctx, &random, shape, settings, !depthwise);
    }
    conv_context_destroy(ctx);
}

TEST(random_integer_weights)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int form = WEIGHTS_SHARED; form <= WEIGHTS_FULL; form++) {
        const problem_shape shape = {.form = (weight_form)form,
                                     .channels = 2,
                                     .filters = 3,
                                     .height = 9,
                                     .width = 40,
                                     .kernel_height = 3,
                                     .kernel_width = 4};
        problem p = problem_create(&random, shape, NULL);
        /* The strides stay those of floats, so these weights are not dense either. */
        p.desc.weights.type = form == WEIGHTS_FULL ? CONV_U16 : CONV_U8;
        p.desc.column.type = CONV_U8;
        p.desc.row.type = CONV_U16;
        problem_fill_weights(&p, &random, 0, 300);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}
