/* Wide kernels that have algorithms of their own on the CPU: boxes, and smooth ones. */
#include "hard_data.h"
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <string.h>

/* One random number per statement: C leaves open the order of those within an expression. */

static int64_t draw_size(rng *random, int64_t max)
{
    return (int64_t)pow((double)max + 1, sqrt(random_real(random, 0, 1)));
}

static problem_shape draw_shape(rng *random, int64_t max_taps)
{
    static const int64_t channels[] = {1, 1, 1, 2, 3, 3, 4, 5, 7, 8, 16, 19};
    problem_shape s = {.channels = channels[random_int(random, 0, COUNT_OF(channels) - 1)],
                       .form = WEIGHTS_SEPARABLE};
    s.batch = random_chance(random, 10) ? 2 : 1;
    s.kernel_height = draw_size(random, random_chance(random, 30) ? 5 : max_taps);
    s.kernel_width = draw_size(random, random_chance(random, 30) ? 5 : max_taps);
    s.width = draw_size(random, random_chance(random, 30) ? 12000 / s.channels : 300);
    s.height = draw_size(random, 2 + 150000 / (s.width * s.channels + 200));
    s.border = (conv_border)random_int(random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
    s.in_type = draw_sample_type(random);
    s.out_type = random_chance(random, 70) ? s.in_type : draw_sample_type(random);
    const bool is_usual = random_chance(random, 80);
    s.in_layout = is_usual ? layout_usual(random) | LAYOUT_INTERLEAVED : layout_any(random);
    s.out_layout = is_usual ? layout_usual(random) | LAYOUT_INTERLEAVED : layout_any(random);
    return s;
}

static void draw_padding(rng *random, int64_t size, int64_t taps, int64_t *before, int64_t *after)
{
    *before = random_int(random, 0, taps + 2);
    *after = random_int(random, taps > size + *before ? taps - size - *before : 0, taps + 2);
}

static problem draw_problem(rng *random, problem_shape s)
{
    conv_desc d = CONV_DESC_INIT;
    if (random_chance(random, 70)) {
        d.padding = CONV_PAD_SAME;
    } else {
        draw_padding(random, s.height, s.kernel_height, &d.window.pad_top, &d.window.pad_bottom);
        draw_padding(random, s.width, s.kernel_width, &d.window.pad_left, &d.window.pad_right);
    }
    if (random_chance(random, 50))
        d.border_value = (float)random_int(random, 0, 8) / 2;
    if (random_chance(random, 10))
        d.clamp_max = (float)full_scale(s.out_type) / 2;
    problem p = problem_create(random, s, &d);
    if (random_chance(random, 10))
        problem_add_residual(&p, random, s.out_type, s.out_layout);
    if (s.channels == 1 && random_chance(random, 20))
        problem_add_bias(&p, random);
    p.is_hard = random_chance(random, 50);
    if (p.is_hard)
        tensor_fill_hard(&p.input.view, random);
    return p;
}

/* Checks the default algorithm, and on the CPU the named one with two counts of threads. */
static void check_and_destroy(conv_context *contexts[2], const char *algorithm, problem *p,
                              rng *random)
{
    enum { PRODUCTS = 4000000, WIDTH = 64 };
    const int64_t segments = 4 + PRODUCTS / WIDTH / problem_taps(p);
    const conv_tensor out = reference_image(&p->output.view);
    const int64_t outputs = out.size[0] * out.size[1] * out.size[2] * out.size[3];
    expected e = outputs <= segments * WIDTH ? expected_everywhere(p)
                                             : expected_sample(p, random, segments, WIDTH);
    e.is_sample &= !p->is_hard;
    run_config r = run_config_default(contexts[0]);
    run_config_check(&r, p, &e);
    if (!test_backend_is_gpu()) {
        r.options.algorithm = algorithm;
        r.own_workspace = true;
        if (CHECK(run_config_check(&r, p, &e) != NULL))
            run_config_compare(&r, contexts[1], p);
    }
    expected_destroy(&e);
    problem_destroy(p);
}

static void check_drawn(const char *algorithm, problem (*draw)(rng *random), int count)
{
    conv_context *contexts[] = {test_context(1), test_context(5)};
    rng seeds = {test_seed()};
    for (int i = 0; i < (test_backend_is_gpu() ? count / 10 : count) && !test_failed(); i++) {
        rng random = {random_bits(&seeds)};
        problem p = draw(&random);
        check_and_destroy(contexts, algorithm, &p, &random);
    }
    for (int i = 0; i < COUNT_OF(contexts); i++)
        conv_context_destroy(contexts[i]);
}

static double type_gain(const problem_shape *s)
{
    return full_scale(s->out_type) / full_scale(s->in_type);
}

static problem draw_box(rng *random)
{
    problem_shape s = draw_shape(random, random_chance(random, 85) ? 60 : 400);
    if (random_chance(random, 20) && s.kernel_height * s.kernel_width < 2000)
        s.form = WEIGHTS_SHARED;
    problem p = draw_problem(random, s);
    const double area = (double)(s.kernel_height * s.kernel_width);
    const double gain =
        random_chance(random, 70) ? type_gain(&s) : random_real(random, -area, area);
    const double weight = s.form == WEIGHTS_SHARED ? gain / area : gain / (double)s.kernel_height;
    problem_fill_weights(&p, random, weight, weight);
    if (s.form == WEIGHTS_SEPARABLE)
        tensor_fill(&p.desc.row, random, 1 / (double)s.kernel_width, 1 / (double)s.kernel_width);
    return p;
}

TEST(wide_boxes)
{
    check_drawn("box", draw_box, test_scaled(400));
}

/* A Gaussian cut at 2 to 6 sigma, one of its derivatives, a triangle or a raised cosine. */
static void fill_smooth(rng *random, const conv_tensor *taps, double gain)
{
    const int64_t count = taps->size[0], kind = random_int(random, 0, 9);
    const double reach = random_chance(random, 60) ? 4 : random_real(random, 2, 6);
    double sum = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < count; i++) {
            const double t = (double)(2 * i + 1) / (double)count - 1, u = t * reach;
            const double value = count < 3   ? 1
                                 : kind == 0 ? 1 - fabs(t)
                                 : kind == 1 ? 1 + cos(t * acos(-1))
                                 : kind == 2 ? u * exp(-u * u / 2)
                                 : kind == 3 ? (u * u - 1) * exp(-u * u / 2)
                                             : exp(-u * u / 2);
            if (pass == 0)
                sum += fabs(value);
            else
                tensor_store(taps, 0, 0, 0, i, value * gain / sum);
        }
}

static problem draw_smooth(rng *random)
{
    problem_shape s = draw_shape(random, 500);
    int64_t *const taps[] = {&s.kernel_height, &s.kernel_width};
    if (random_chance(random, 30)) {
        const int64_t axis = random_int(random, 0, 1);
        *taps[axis] = random_int(random, 300, 2500);
        *taps[!axis] = random_int(random, 1, 3);
    }
    s.in_type = s.in_type == CONV_F64 ? CONV_F32 : s.in_type;
    s.out_type = s.out_type == CONV_F64 ? CONV_F32 : s.out_type;
    problem p = draw_problem(random, s);
    fill_smooth(random, &p.desc.column, type_gain(&s));
    fill_smooth(random, &p.desc.row, 1);
    return p;
}

TEST(wide_smooth_kernels)
{
    check_drawn("smooth", draw_smooth, test_scaled(200));
}

/* Columns alternate between v and v + 1, so that every mean of an even width is a tie. */
TEST(wide_boxes_round_half_to_even)
{
    static const conv_type TYPES[] = {CONV_U8, CONV_U16, CONV_I16};
    if (test_backend_is_gpu()) {
        test_skip("a GPU multiplies by the rounded weights");
        return;
    }
    rng random = {test_seed()};
    conv_context *ctx = test_context(1);
    for (int i = 0; i < 30; i++) {
        const problem_shape s = {.height = 20,
                                 .width = 100,
                                 .kernel_height = 3 + i % 11,
                                 .kernel_width = 6 + 2 * (i % 7),
                                 .form = WEIGHTS_SEPARABLE,
                                 .border = CONV_BORDER_WRAP,
                                 .in_type = TYPES[i % 3],
                                 .out_type = TYPES[i % 3]};
        problem p = problem_create(&random, s, NULL);
        const double low = floor(random_real(&random, lowest_value(s.in_type), 254));
        const double column = 1 / (double)s.kernel_height, row = 1 / (double)s.kernel_width;
        tensor_fill(&p.desc.column, &random, column, column);
        tensor_fill(&p.desc.row, &random, row, row);
        for (int64_t at = 0; at < s.height * s.width; at++)
            tensor_store(&p.input.view, 0, 0, at / s.width, at % s.width, low + (double)(at % 2));
        run_config r = run_config_default(ctx);
        r.options.algorithm = "box";
        if (CHECK(run_config_run(&r, &p) != NULL))
            check_all_outputs(&p, rint(low + 0.5), 0);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* The kernels may be wider than the image. Nothing is run. */
TEST(wide_kernels_get_their_algorithms_in_little_memory)
{
    enum { MAX_TAPS = 8001 };
    static const int64_t TAPS[] = {641, 801, 2401, MAX_TAPS};
    static double taps[MAX_TAPS];
    if (test_backend_is_gpu()) {
        test_skip("these are the CPU's algorithms");
        return;
    }
    conv_context *ctx = test_context(16);
    for (int i = 0; i < 4 * COUNT_OF(TAPS); i++) {
        const int64_t count = TAPS[i / 4];
        const bool is_box = i % 2;
        REQUIRE_OK(conv_gaussian_taps((double)(count - 1) / 8, 0, count, taps));
        for (int64_t j = 0; is_box && j < count; j++)
            taps[j] = 1 / (double)count;
        conv_desc desc = CONV_DESC_INIT;
        desc.column = desc.row = conv_tensor_dense(taps, CONV_F64, 1, &count);
        desc.padding = CONV_PAD_SAME;
        desc.border = CONV_BORDER_REFLECT;
        const conv_tensor image =
            conv_tensor_interleaved(NULL, CONV_U8, 1, i & 2 ? 3 : 1, 3000, 4000);
        conv_plan *plan;
        test_note("%d taps", (int)count);
        REQUIRE_OK(conv_plan_create(ctx, &desc, &image, &image, NULL, &plan));
        CHECK(strcmp(conv_plan_algorithm(plan), is_box ? "box" : "smooth") == 0);
        CHECK_THAT(conv_plan_workspace_size(plan), <, 70e6);
        conv_plan_destroy(plan);

        const conv_tensor holed =
            conv_tensor_interleaved(NULL, CONV_U8, 1, i & 2 ? 4 : 1, 3000, 4000);
        desc.missing = i & 2 ? CONV_MISSING_ALPHA : CONV_MISSING_VALUE;
        /* The padded image must be within the size limit of tensors, which is lower on 32 bits. */
        if (count > (sizeof(void *) < 8 ? 801 : 2401))
            continue;
        /* `smooth` weights by alpha only where a vector holds whole pixels. */
        if (desc.missing == CONV_MISSING_ALPHA && strcmp(test_backend(), "scalar") == 0)
            continue;
        REQUIRE_OK(conv_plan_create(ctx, &desc, &holed, &holed, NULL, &plan));
        CHECK_THAT(conv_plan_workspace_size(plan), <, 140e6);
        conv_plan_destroy(plan);
    }
    conv_context_destroy(ctx);
}
