/* Resizing: random problems against the float64 reference, other libraries' results, bad input. */
#include "hard_data.h"
#include "harness.h"
#include "reference_resize.h"
#include "run_config.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* `size` is N, C, and the heights and widths of the input and then of the output. */
static problem resize_create(rng *random, const int64_t size[6], conv_type in_type,
                             unsigned in_layout, conv_type out_type, unsigned out_layout)
{
    problem p = {.desc = CONV_DESC_INIT, .resizes = true, .resize = CONV_RESIZE_DESC_INIT};
    p.input = layout_create(random, in_type, size, in_layout);
    p.output = layout_create(random, out_type, (int64_t[]){size[0], size[1], size[4], size[5]},
                             out_layout);
    tensor_fill(&p.input.view, random, lowest_value(in_type), full_scale(in_type));
    return p;
}

/* The error that docs/limits.md allows. */
static double tolerance(const problem *p, double exact, const reference_window *w)
{
    const double unit = 1e-12 * w->peak * w->gain;
    if (!is_float_type(p->output.view.type))
        return 0.55 + 2e6 * unit;
    if (p->output.view.type == CONV_F64)
        return unit;
    return FLT_MIN + fmin(1e8 * unit, w->has_negative ? INFINITY : 1e-3 * exact + unit);
}

typedef struct answer {
    double value, tolerance;
    bool may_overflow; /* It truly lies beyond the range of the output. */
} answer;

static answer *find_answers(const problem *p)
{
    const conv_tensor out = reference_image(&p->output.view);
    const int64_t *size = out.size;
    answer *answers = calloc((size_t)(size[0] * size[1] * size[2] * size[3]), sizeof *answers);
    REQUIRE(answers);
    answer *next = answers;
    FOR_EACH_ROW (out, n, c, y)
        for (int64_t x = 0; x < size[3]; x++, next++) {
            reference_window window;
            const double exact = reference_resize_at(&p->resize, &p->input.view, size[2], size[3],
                                                     (int64_t[]){n, c, y, x}, &window);
            const double low = reference_round(out.type, -INFINITY);
            const double high = reference_round(out.type, INFINITY);
            next->value =
                isnan(exact) ? reference_round(out.type, exact) : fmin(fmax(exact, low), high);
            next->tolerance = isfinite(exact) ? tolerance(p, exact, &window) : 0;
            next->may_overflow = out.type == CONV_F64
                                     ? window.has_negative && fabs(exact) == DBL_MAX
                                     : fabs(exact) + 1e-12 * window.peak > FLT_MAX * (1 + 1e-9);
        }
    return answers;
}

static bool agrees(double actual, answer wanted)
{
    if (isnan(wanted.value))
        return isnan(actual);
    if (isinf(actual) && isfinite(wanted.value) && wanted.may_overflow)
        return true;
    return actual == wanted.value || fabs(actual - wanted.value) <= wanted.tolerance;
}

/* Returns whether the configuration ran. */
static bool check_config(const run_config *r, conv_context *other, const problem *p,
                         const answer *answers)
{
    if (!(other ? run_config_compare(r, other, p) : run_config_run(r, p)))
        return false;
    const conv_tensor out = reference_image(&p->output.view);
    FOR_EACH_ROW (out, n, c, y)
        for (int64_t x = 0; x < out.size[3] && !test_failed(); x++, answers++)
            if (!agrees(reference_load(&out, n, c, y, x), *answers))
                FAIL("output %d, %d, %d, %d is %.17g, not %.17g within %g", (int)n, (int)c, (int)y,
                     (int)x, reference_load(&out, n, c, y, x), answers->value, answers->tolerance);
    guarded_erase_view(&p->output);
    CHECK(guarded_is_untouched(&p->output));
    return true;
}

static void check_all_configs(conv_context *ctx, const problem *p)
{
    answer *answers = find_answers(p);
    FOR_EACH_RUN_CONFIG (r, ctx)
        check_config(&r, NULL, p, answers);
    free(answers);
}

static bool has_f64(conv_context *ctx)
{
    const conv_resize_desc desc = CONV_RESIZE_DESC_INIT;
    const conv_tensor image = conv_tensor_planar(NULL, CONV_F64, 1, 1, 1, 1);
    conv_plan *plan;
    const conv_status status = conv_plan_create_resize(ctx, &desc, &image, &image, NULL, &plan);
    conv_plan_destroy(plan);
    CHECK(status == CONV_OK || strcmp(conv_context_backend(ctx), "opencl") == 0);
    return status == CONV_OK;
}

static conv_type draw_type(rng *random, bool with_f64)
{
    static const conv_type types[] = {CONV_U8,  CONV_U8,  CONV_F32, CONV_F32,
                                      CONV_U16, CONV_I16, CONV_F64};
    return types[random_int(random, 0, COUNT_OF(types) - 1 - !with_f64)];
}

/* Two sizes of up to about `limit`: related by a whole factor, by a small one, or not at all. */
static void draw_sizes(rng *random, int64_t limit, int64_t *in, int64_t *out)
{
    const int64_t factor = random_int(random, 1, 5), base = random_int(random, 1, limit);
    const int kind = (int)random_int(random, 0, 3);
    const int64_t small = kind == 0   ? (base + factor - 1) / factor
                          : kind == 1 ? random_int(random, (base + 2) / 3, base)
                          : kind == 2 ? random_int(random, 1, base)
                                      : 1 + base / random_int(random, 4, 40);
    const int64_t large = kind == 0 ? small * factor : base;
    const bool shrinks = random_chance(random, 60);
    *in = shrinks ? large : small;
    *out = shrinks ? small : large;
}

/* In eighths of a sample, so that the reference and the library agree on which weights are 0. */
static void draw_interval(rng *random, int64_t size, double *origin, double *extent)
{
    const int64_t first = random_int(random, -4, 8 * size - 1);
    *origin = (double)first / 8;
    *extent =
        random_chance(random, 20) ? 0 : (double)random_int(random, 1, 8 * size + 4 - first) / 8;
}

static unsigned draw_layout(rng *random)
{
    return random_chance(random, 30)
               ? layout_any(random)
               : layout_usual(random) | (random_chance(random, 70) ? LAYOUT_INTERLEAVED : 0);
}

static problem draw_problem(rng *random, bool with_f64)
{
    const bool is_wide = random_chance(random, 25), is_deep = !is_wide && random_chance(random, 15);
    int64_t size[6] = {random_chance(random, 15) ? 2 : 1, random_int(random, 1, is_deep ? 70 : 4)};
    draw_sizes(random, is_wide || is_deep ? 12 : 90, &size[2], &size[4]);
    draw_sizes(random, is_wide ? 2600 : is_deep ? 60 : 150, &size[3], &size[5]);
    const conv_type in = draw_type(random, with_f64);
    const conv_type out = random_chance(random, 65) ? in : draw_type(random, with_f64);
    const unsigned layout = draw_layout(random);
    problem p =
        resize_create(random, size, in, layout | (random_chance(random, 3) ? LAYOUT_BROADCAST : 0),
                      out, random_chance(random, 65) ? layout : draw_layout(random));
    if (random_chance(random, 50))
        tensor_fill_hard(&p.input.view, random);
    conv_resize_desc *d = &p.resize;
    d->method = (conv_interpolation)(random_int(random, 0, 6) % 4);
    d->antialias = random_chance(random, 50);
    d->edge = random_chance(random, 50) ? CONV_EDGE_EXCLUDE : CONV_EDGE_REPLICATE;
    d->cubic_a = -0.25 * (double)random_int(random, 0, 4);
    if (random_chance(random, 20)) {
        draw_interval(random, size[2], &d->top, &d->height);
        draw_interval(random, size[3], &d->left, &d->width);
    }
    return p;
}

TEST(resize_random_problems)
{
    const int count = test_scaled(800);
    conv_context *ctx = test_context(3), *single = test_context(1);
    const bool with_f64 = has_f64(ctx);
    rng random = {test_seed()};
    int forced = 0;
    for (int i = 0; i < count && !test_failed(); i++) {
        problem p = draw_problem(&random, with_f64);
        answer *answers = find_answers(&p);
        FOR_EACH_RUN_CONFIG (r, ctx) {
            const char *name = r.options.algorithm;
            if (name && !is_resize(name))
                continue;
            r.own_workspace = random_chance(&random, 30);
            if (!name && random_chance(&random, 15))
                r.options.workspace_limit = 0;
            const bool ran = check_config(&r, test_backend_is_gpu() ? NULL : single, &p, answers);
            forced += ran && name && strcmp(name, "resize") == 0;
        }
        free(answers);
        problem_destroy(&p);
    }
    CHECK_THAT(forced, >=, 0.5 * count);
    conv_context_destroy(single);
    conv_context_destroy(ctx);
}

/* These may run as poolings. */
TEST(resize_by_exact_halving)
{
    conv_context *ctx = test_context(0);
    const bool with_f64 = has_f64(ctx);
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(60) && !test_failed(); i++) {
        const int64_t height = random_int(&random, 1, 20), width = random_int(&random, 1, 150);
        const int64_t size[] = {1, 1 + i % 4, 2 * height, 2 * width, height, width};
        const conv_type type = draw_type(&random, with_f64);
        const unsigned layout = draw_layout(&random);
        problem p = resize_create(&random, size, type, layout, type, layout);
        tensor_fill_hard(&p.input.view, &random);
        p.resize.method = random_chance(&random, 50) ? CONV_RESIZE_AREA : CONV_RESIZE_LINEAR;
        p.resize.antialias = random_chance(&random, 30);
        check_all_configs(ctx, &p);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* The input ends at a guard page, and with a stride below 1 its first pixel is there. */
TEST(resize_reads_nothing_past_reversed_pixels)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 60 && !test_failed(); i++) {
        const unsigned layout = LAYOUT_INTERLEAVED | (i % 2 ? LAYOUT_REVERSED : LAYOUT_BROADCAST);
        const conv_type type = i % 3 ? CONV_U8 : CONV_F32;
        problem p =
            resize_create(&random, (const int64_t[]){1, 3, 1, 27, 3, 11}, type, layout, type, 0);
        check_all_configs(ctx, &p);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Weights that add up to a little over 1 make the sums of the last rows overflow. */
TEST(resize_rounds_to_nearest_beside_an_overflow)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int64_t width = 80; width < 90 && !test_failed(); width++) {
        problem p = resize_create(&random, (const int64_t[]){1, 1, 30, 76, 13, width}, CONV_F32, 0,
                                  CONV_U16, 0);
        tensor_fill(&p.input.view, &random, 0, 1000);
        for (int64_t i = 0; i < (int64_t)20 * 76; i++)
            tensor_store(&p.input.view, 0, 0, 10 + i / 76, i % 76, FLT_MAX);
        p.resize.method = CONV_RESIZE_AREA;
        check_all_configs(ctx, &p);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* On a flat image the rounding errors of a long sum can all have one sign. */
TEST(resize_by_huge_factors)
{
    static const int64_t sizes[][6] = {{1, 1, 1, 60000, 50000, 1}, {1, 1, 60000, 1, 1, 50000},
                                       {1, 1, 500, 700, 1, 1},     {1, 3, 1, 1, 70, 300},
                                       {1, 1, 2, 200000, 1, 3},    {1, 2, 90000, 2, 2, 3},
                                       {1, 3, 350, 420, 20, 24},   {1, 1, 1, 1, 1, 1}};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 3 * COUNT_OF(sizes) && !test_failed(); i++) {
        const conv_type type = i % 2 ? CONV_U16 : CONV_F32;
        problem p = resize_create(&random, sizes[i / 3], type, LAYOUT_INTERLEAVED, type, 0);
        p.resize.method = (conv_interpolation)(i % 3);
        const double value = floor(random_real(&random, 60000, 65535));
        tensor_fill(&p.input.view, &random, value, value);
        FOR_EACH_RUN_CONFIG (r, ctx)
            if (run_config_run(&r, &p))
                check_all_outputs(&p, value, type == CONV_F32 ? 1e-4 * value : 0);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Rasters mark missing data with -FLT_MAX, on which rounding alone could overflow. */
TEST(resize_keeps_a_fill_finite)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < (has_f64(ctx) ? 12 : 6); i++) {
        const conv_type type = i < 6 ? CONV_F32 : CONV_F64;
        const double fill = i < 6 ? -FLT_MAX : -DBL_MAX;
        const int64_t size[] = {1, 1, 23, 47, i % 2 ? 9 : 37, i % 2 ? 19 : 71};
        problem p = resize_create(&random, size, type, 0, type, 0);
        p.resize.method = (conv_interpolation)(i / 2 % 3);
        tensor_fill(&p.input.view, &random, fill, fill);
        FOR_EACH_RUN_CONFIG (r, ctx)
            if (run_config_run(&r, &p))
                check_all_outputs(&p, fill, -1e-6 * fill);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* The numbers are what Pillow 13 and OpenCV 5 give for this row of floats. */
TEST(resize_matches_pillow_and_opencv)
{
    static const double row[] = {10, 200, 30, 0, 90, 250, 40};
    static const struct {
        conv_interpolation method;
        bool is_opencv;
        double three[3], nine[9];
    } cases[] = {
        {CONV_RESIZE_LINEAR,
         false,
         {95.7143, 54.7059, 140.7143},
         {10, 136.6667, 124.4444, 23.3333, 0, 70, 178.8889, 180, 40}},
        {CONV_RESIZE_CUBIC,
         false,
         {94.2339, 51.917, 142.6613},
         {1.0059, 151.0714, 141.454, 11.6187, 0, 62.9904, 200.4252, 193.9286, 30.0592}},
        {CONV_RESIZE_NEAREST, false, {200, 0, 250}, {10, 200, 200, 30, 0, 90, 250, 250, 40}},
        {CONV_RESIZE_LINEAR,
         true,
         {136.6667, 0, 180},
         {10, 136.6667, 124.4444, 23.3333, 0, 70, 178.8889, 180, 40}},
        {CONV_RESIZE_CUBIC,
         true,
         {159.0741, 0, 201.6666},
         {-2.5104, 159.0741, 147.6269, 4.321, 0, 55.1646, 208.9986, 201.6666, 26.1728}},
        {CONV_RESIZE_AREA,
         true,
         {94.2857, 34.2857, 137.1429},
         {10, 145.7143, 127.1429, 25.7143, 0, 77.1429, 181.4286, 190, 40}},
    };
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        const int64_t width = i % 2 ? 9 : 3;
        problem p = resize_create(&random, (int64_t[]){1, 1, 1, COUNT_OF(row), 1, width}, CONV_U8,
                                  0, CONV_F32, 0);
        for (int x = 0; x < COUNT_OF(row); x++)
            tensor_store(&p.input.view, 0, 0, 0, x, row[x]);
        p.resize.method = cases[i / 2].method;
        if (cases[i / 2].is_opencv) {
            p.resize.antialias = 0;
            p.resize.edge = CONV_EDGE_REPLICATE;
            p.resize.cubic_a = -0.75;
        }
        const double *wanted = i % 2 ? cases[i / 2].nine : cases[i / 2].three;
        const run_config r = run_config_default(ctx);
        CHECK(run_config_run(&r, &p));
        for (int x = 0; x < width; x++)
            CHECK_THAT(fabs(reference_load(&p.output.view, 0, 0, 0, x) - wanted[x]), <, 1e-3);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

static void check_refused(conv_context *ctx, const conv_resize_desc *desc, conv_tensor output,
                          const char *words)
{
    const conv_tensor input = conv_tensor_planar(NULL, CONV_U8, 1, 3, 10, 20);
    conv_job job = CONV_JOB_INIT;
    conv_plan *plan;
    CHECK_ERROR(conv_plan_create_resize(ctx, desc, &input, &output, NULL, &plan), CONV_ERR_ARGUMENT,
                words);
    CHECK(plan == NULL);
    CHECK_ERROR(conv_resize_desc_job(desc, &input, &output, &job), CONV_ERR_ARGUMENT, words);
}

#define CHECK_SETTING(field, value, words)                                                         \
    do {                                                                                           \
        conv_resize_desc changed = desc;                                                           \
        changed.field = value;                                                                     \
        check_refused(ctx, &changed, output, words);                                               \
    } while (0)

TEST(resize_refuses_bad_input)
{
    conv_context *ctx = test_context(1);
    const conv_resize_desc desc = CONV_RESIZE_DESC_INIT;
    const conv_tensor output = conv_tensor_planar(NULL, CONV_U8, 1, 3, 5, 40);
    check_refused(ctx, NULL, output, "description");
    check_refused(ctx, &desc, conv_tensor_planar(NULL, CONV_U8, 1, 4, 5, 5), "1x3x10x20 1x4x5x5");
    check_refused(ctx, &desc, conv_tensor_planar(NULL, CONV_U8, 1, 3, 0, 5), "output");
    conv_tensor vast = conv_tensor_planar(NULL, CONV_U8, 1, 3, 1, (1 << 27) + 1);
    check_refused(ctx, &desc, vast, sizeof(void *) > 4 ? "width 134217729 limit" : "");
    CHECK_SETTING(method, (conv_interpolation)7, "interpolation 7");
    CHECK_SETTING(edge, (conv_resize_edge)5, "edge 5");
    CHECK_SETTING(reserved, 3, "reserved 3");
    CHECK_SETTING(cubic_a, NAN, "cubic_a nan");
    CHECK_SETTING(cubic_a, 0.5, "cubic_a 0.5");
    CHECK_SETTING(top, 10, "height 10");
    CHECK_SETTING(top, -3, "height -3");
    CHECK_SETTING(left, NAN, "width nan");
    CHECK_SETTING(left, -INFINITY, "width inf");
    CHECK_SETTING(width, -2, "width -2");
    CHECK_SETTING(width, 22, "width 22 20");
    CHECK_SETTING(height, 1e300, "height 1e+300");
    conv_context_destroy(ctx);
}
