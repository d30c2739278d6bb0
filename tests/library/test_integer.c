/* The CPU's filters in integer lanes: exact for whole weights, and within the bound for others. */
#include "hard_data.h"
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <math.h>
#include <string.h>

enum { MAX_SIDE = 35 };

static bool has_integer_lanes(void)
{
    const bool has_them = !test_backend_is_gpu() && strcmp(test_backend(), "scalar") != 0;
    if (!has_them)
        test_skip("only a CPU with vector instructions has these algorithms");
    return has_them;
}

/* Widths take every value up to a few vectors, and some are long enough for several tiles. */
static problem_shape draw_image(rng *random, int index)
{
    problem_shape shape = {.batch = 1 + random_chance(random, 10)};
    shape.channels = random_int(random, 1, random_chance(random, 90) ? 4 : 19);
    shape.width = index % 40 == 39 ? random_int(random, 500, 2500) : 1 + index % 331;
    shape.height = random_int(random, 1, shape.width > 100 || random_chance(random, 70) ? 21 : 150);
    shape.border = (conv_border)random_int(random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
    const unsigned order = random_chance(random, 70) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    shape.in_layout = order | layout_usual(random);
    shape.out_layout = order | layout_usual(random);
    shape.in_type = shape.out_type = CONV_U8;
    return shape;
}

static conv_type any_integer_type(rng *random)
{
    const conv_type types[] = {CONV_U8, CONV_U8, CONV_U16, CONV_I16};
    return types[random_int(random, 0, 3)];
}

static conv_desc draw_window(rng *random, const problem_shape *shape)
{
    conv_desc desc = CONV_DESC_INIT;
    desc.border_value = (float)random_int(random, 0, shape->in_type == CONV_U8 ? 255 : 30000);
    desc.padding = CONV_PAD_SAME;
    if (random_chance(random, 25)) {
        desc.padding = CONV_PAD_EXPLICIT;
        desc.window.pad_top = random_int(random, 0, shape->kernel_height - 1);
        desc.window.pad_bottom = shape->kernel_height - desc.window.pad_top;
        desc.window.pad_left = random_int(random, 0, 90);
        desc.window.pad_right = shape->kernel_width + random_int(random, 0, 90);
    }
    return desc;
}

/* Noise, hard data, or only the type's two extremes, which give the largest sums. */
static void fill_input(const problem *p, rng *random)
{
    const int64_t kind = random_int(random, 0, 3);
    if (kind == 0)
        tensor_fill_hard(&p->input.view, random);
    else if (kind == 1)
        tensor_fill(&p->input.view, random, -1e9, random_chance(random, 50) ? 1e9 : 2e10);
}

static void scale_tensor(const conv_tensor *tensor, double factor)
{
    const conv_tensor t = reference_image(tensor);
    FOR_EACH_ROW (t, n, c, y)
        for (int64_t x = 0; x < t.size[3]; x++)
            tensor_store(&t, n, c, y, x, reference_load(&t, n, c, y, x) * factor);
}

typedef enum family { BOX, BINOMIAL, SYMMETRIC, ANY } family;

/* Returns the sum of the weights' magnitudes. */
static double fill_whole(const conv_tensor *tensor, rng *random, family kind, int64_t largest)
{
    const conv_tensor t = reference_image(tensor);
    const int64_t width = t.size[3], least = random_chance(random, 50) ? -largest : 0;
    double gain = 0, binomial = 1;
    for (int64_t y = 0; y < t.size[2]; y++)
        for (int64_t x = 0; x < width; x++) {
            const double weight = kind == BOX        ? 1
                                  : kind == BINOMIAL ? binomial
                                  : kind == SYMMETRIC && 2 * x >= width
                                      ? reference_load(&t, 0, 0, y, width - 1 - x)
                                      : (double)random_int(random, x + y == 0 ? 1 : least, largest);
            binomial = x + 1 < width ? binomial * (double)(width - 1 - x) / (double)(x + 1) : 1;
            tensor_store(&t, 0, 0, y, x, weight);
            gain += fabs(weight);
        }
    return gain;
}

static void add_uniform_bias(problem *p, double value)
{
    const int64_t channels = reference_image(&p->output.view).size[1];
    p->bias = guarded_create(conv_tensor_dense(NULL, CONV_F32, 1, &channels), GUARD_AT_END);
    p->desc.bias = p->bias.view;
    tensor_fill(&p->desc.bias, &(rng){0}, value, value);
}

/* Divides the weights, the bias and the expected sums. Outputs of integers then have no slack. */
static void divide(problem *p, expected *e, rng *random, double divisor)
{
    const double split = p->desc.weights.rank ? 1 : random_real(random, 0.1, 10);
    scale_tensor(p->desc.weights.rank ? &p->desc.weights : &p->desc.column, split / divisor);
    if (!p->desc.weights.rank)
        scale_tensor(&p->desc.row, 1 / split);
    if (p->desc.bias.rank)
        scale_tensor(&p->desc.bias, 1 / divisor);
    if (random_chance(random, 15)) {
        p->desc.clamp_min = (float)random_real(random, -50, 100);
        p->desc.clamp_max =
            (float)random_real(random, 100, 2 * full_scale(p->output.view.type) + 100);
    }
    for (int64_t i = 0; i < e->segments * e->width; i++) {
        e->value[i] = fmin(fmax(e->value[i] / divisor, p->desc.clamp_min), p->desc.clamp_max);
        e->magnitude[i] = p->output.view.type == CONV_F32 ? e->magnitude[i] / divisor : 0;
    }
}

static problem_shape draw_whole_shape(rng *random, int index, family kind)
{
    problem_shape shape = draw_image(random, index);
    shape.form = random_chance(random, 70) ? WEIGHTS_SEPARABLE : WEIGHTS_SHARED;
    shape.in_type = shape.out_type = any_integer_type(random);
    if (random_chance(random, 35))
        shape.out_type = random_chance(random, 30) ? CONV_F32 : any_integer_type(random);
    shape.kernel_height = shape.kernel_width = 1 + 2 * random_int(random, 1, 3);
    if (random_chance(random, 30)) {
        shape.kernel_height = random_int(random, 1, kind == BINOMIAL ? 9 : 12);
        shape.kernel_width = random_int(random, 1, kind == BINOMIAL ? 9 : 12);
    }
    return shape;
}

static run_config forced(conv_context *ctx, const char *algorithm)
{
    run_config r = run_config_default(ctx);
    r.options.algorithm = algorithm;
    return r;
}

TEST(integer_whole_weights_are_exact)
{
    if (!has_integer_lanes())
        return;
    conv_context *ctx = test_context(0);
    const run_config r = forced(ctx, "integer");
    const int count = 100 + test_scaled(2000);
    rng random = {test_seed()};
    int runs = 0;
    for (int i = 0; i < count && !test_failed(); i++) {
        const family kind = (family)random_int(&random, BOX, ANY);
        const problem_shape shape = draw_whole_shape(&random, i, kind);
        const conv_desc settings = draw_window(&random, &shape);
        const int64_t largest = random_chance(&random, 75) ? 4 : 90;
        problem p = problem_create(&random, shape, &settings);
        double gain =
            fill_whole(p.desc.weights.rank ? &p.desc.weights : &p.desc.row, &random, kind, largest);
        gain *= p.desc.weights.rank ? 1 : fill_whole(&p.desc.column, &random, kind, largest);
        const double divisor = random_chance(&random, 60) ? gain
                               : random_chance(&random, 50)
                                   ? (double)random_int(&random, 1, 30)
                                   : ldexp(1, (int)random_int(&random, 0, 9));
        if (random_chance(&random, 20))
            add_uniform_bias(&p, divisor * (double)random_int(&random, -128, 128));
        fill_input(&p, &random);
        expected e = expected_everywhere(&p);
        divide(&p, &e, &random, divisor);
        runs += run_config_check(&r, &p, &e) != NULL;
        expected_destroy(&e);
        problem_destroy(&p);
    }
    CHECK_THAT(runs, >, 0.5 * count);
    conv_context_destroy(ctx);
}

/* Outputs of over 12 MB take non-temporal stores on some CPUs. */
TEST(integer_large_outputs)
{
    if (!has_integer_lanes())
        return;
    conv_context *ctx = test_context(0);
    const run_config r = forced(ctx, "integer");
    const conv_type outputs[] = {CONV_U8, CONV_I16, CONV_F32};
    rng random = {test_seed()};
    for (int i = 0; i < COUNT_OF(outputs); i++) {
        const problem_shape shape = {.height = 320 >> i,
                                     .width = 40000 - 3 * i,
                                     .kernel_height = 3,
                                     .kernel_width = 3,
                                     .in_type = CONV_U8,
                                     .out_type = outputs[i],
                                     .out_layout = LAYOUT_ALIGNED};
        problem p = problem_create(&random, shape, NULL);
        const double gain = fill_whole(&p.desc.weights, &random, i > 0 ? ANY : BOX, 4);
        scale_tensor(&p.desc.weights, i > 0 ? 1 : 1 / gain);
        expected e = expected_sample(&p, &random, 8, shape.width);
        CHECK(run_config_check(&r, &p, &e));
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

static void fill_gaussian(const conv_tensor *taps, rng *random)
{
    const int64_t count = taps->size[0];
    const double sigma = (double)count / random_real(random, 3, 8);
    double weights[MAX_SIDE], sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += weights[i] = exp(-pow(((double)i - (double)(count - 1) / 2) / sigma, 2) / 2);
    for (int64_t i = 0; i < count; i++)
        tensor_store(taps, 0, 0, 0, i, weights[i] / sum);
}

TEST(integer_fixed_point_keeps_the_bound)
{
    if (!has_integer_lanes())
        return;
    conv_context *ctx = test_context(0);
    const run_config r = forced(ctx, "fixed_point");
    const int count = 50 + test_scaled(400);
    rng random = {test_seed()};
    int runs = 0;
    for (int i = 0; i < count && !test_failed(); i++) {
        problem_shape shape = draw_image(&random, 3 * i);
        const bool is_separable = random_chance(&random, 65), is_long = is_separable && i % 8 == 0;
        shape.form = is_separable ? WEIGHTS_SEPARABLE : WEIGHTS_SHARED;
        shape.kernel_height = random_int(&random, 1, is_long ? MAX_SIDE : 11);
        shape.kernel_width = random_int(&random, 1, is_long ? MAX_SIDE : 11);
        if (i % 3 == 1)
            shape.kernel_height = shape.kernel_width = 1 + 2 * random_int(&random, 1, 3);
        shape.out_type = any_integer_type(&random);
        const conv_desc settings = draw_window(&random, &shape);
        problem p = problem_create(&random, shape, &settings);
        const double scale = 1 / sqrt((double)(shape.kernel_height * shape.kernel_width));
        problem_fill_weights(&p, &random, -scale, 1.5 * scale);
        if (is_separable && random_chance(&random, 60)) {
            fill_gaussian(&p.desc.column, &random);
            fill_gaussian(&p.desc.row, &random);
        }
        if (random_chance(&random, 30))
            add_uniform_bias(&p, random_real(&random, -100, 200));
        fill_input(&p, &random);
        expected e = expected_everywhere(&p);
        runs += run_config_check(&r, &p, &e) != NULL;
        expected_destroy(&e);
        problem_destroy(&p);
    }
    CHECK_THAT(runs, >, 0.5 * count);
    conv_context_destroy(ctx);
}

/* As a strided filter, and on the same tensors as an average. */
TEST(integer_halving_is_exact)
{
    if (!has_integer_lanes())
        return;
    conv_context *ctx = test_context(0);
    const run_config filter = forced(ctx, "integer"), average = forced(ctx, "pool-integer");
    rng random = {test_seed()};
    for (int i = 0; i < 100 + test_scaled(600) && !test_failed(); i++) {
        problem_shape shape = draw_image(&random, i);
        shape.channels = random_int(&random, 1, 4);
        shape.height++;
        shape.width++;
        shape.kernel_height = shape.kernel_width = 2;
        shape.in_type = shape.out_type = any_integer_type(&random);
        conv_desc settings = CONV_DESC_INIT;
        settings.window.stride_y = settings.window.stride_x = 2;
        problem p = problem_create(&random, shape, &settings);
        problem_fill_weights(&p, &random, 0.25, 0.25);
        fill_input(&p, &random);
        expected e = expected_everywhere(&p);
        memset(e.magnitude, 0, (size_t)(e.segments * e.width) * sizeof *e.magnitude);
        CHECK(run_config_check(&filter, &p, &e));
        p.pools = true;
        p.pool = (conv_pool_desc)CONV_POOL_DESC_INIT;
        p.pool.height = p.pool.width = 2;
        p.pool.window = settings.window;
        CHECK(run_config_check(&average, &p, &e));
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}
