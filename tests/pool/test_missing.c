/* Missing data and weighting by alpha, against quotients of the float64 reference's filters. */
#include "hard_data.h"
#include "pooling.h"
#include "reference.h"
#include "reference_pool.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct answer {
    double value, tolerance; /* NaN for a missing output; infinity if anything will do. */
} answer;

/* The inputs of the reference's filters, each in f64, and the constant border of each. */
enum { VALUES, WEIGHTS, INVALID, PLANES };

typedef struct oracle {
    const problem *p;
    conv_missing missing;
    double value;
    conv_tensor in, out;
    guarded plane[PLANES];
    double border[PLANES];
    bool smooths;
} oracle;

static bool is_missing(const oracle *o, double sample)
{
    return isnan(sample) || (o->missing != CONV_MISSING_NAN && sample == o->value);
}

static bool has_negative_weight(const problem *p)
{
    const conv_tensor w = reference_image(p->desc.weights.rank ? &p->desc.weights : &p->desc.row);
    bool found = false;
    FOR_EACH_ROW (w, k, c, y)
        for (int64_t x = 0; x < w.size[3]; x++)
            found |= reference_load(&w, k, c, y, x) < 0;
    return found;
}

static void split(const oracle *o, double sample, double alpha, double parts[PLANES])
{
    const bool has_alpha = o->missing == CONV_MISSING_ALPHA;
    const double weight = has_alpha ? alpha : !is_missing(o, sample);
    const bool is_max = o->p->pools && o->p->pool.pooling == CONV_POOL_MAX;
    parts[VALUES] = (weight > 0 ? sample * weight : is_max ? -INFINITY : o->smooths ? 0 : NAN);
    parts[WEIGHTS] = weight;
    parts[INVALID] = weight == 0;
}

static double border_of(const problem *p)
{
    if (p->pools)
        return p->pool.border_value;
    return p->desc.border_value_f64 != 0 ? p->desc.border_value_f64 : p->desc.border_value;
}

static oracle oracle_create(const problem *p, rng *random)
{
    oracle o = {.p = p,
                .missing = p->pools ? p->pool.missing : p->desc.missing,
                .value = p->desc.missing_value_f64 != 0 ? p->desc.missing_value_f64
                         : p->pools                     ? p->pool.missing_value
                                                        : p->desc.missing_value,
                .in = reference_image(&p->input.view),
                .out = reference_image(&p->output.view),
                .smooths = p->pools || !has_negative_weight(p)};
    split(&o, border_of(p), border_of(p), o.border);
    for (int i = 0; i < PLANES; i++)
        o.plane[i] = layout_create(random, CONV_F64, o.in.size, LAYOUT_PLANAR);
    FOR_EACH_ROW (o.in, n, c, y)
        for (int64_t x = 0; x < o.in.size[3]; x++) {
            double parts[PLANES];
            split(&o, reference_load(&o.in, n, c, y, x),
                  reference_load(&o.in, n, o.in.size[1] - 1, y, x), parts);
            for (int i = 0; i < PLANES; i++)
                tensor_store(&o.plane[i].view, n, c, y, x, parts[i]);
        }
    return o;
}

/* One output of the plain operation, without the bias. `scale` receives M * S. */
static double filtered(const oracle *o, const conv_tensor *input, double border,
                       const int64_t at[4], double *scale)
{
    conv_pool_desc pool = o->p->pool;
    pool.border_value = border;
    if (o->p->pools)
        return reference_pool_at(&pool, input, at, scale);
    conv_desc desc = o->p->desc;
    reference_window window;
    desc.bias.rank = 0;
    desc.border_value = 0;
    desc.border_value_f64 = border;
    desc.clamp_min = -INFINITY;
    desc.clamp_max = INFINITY;
    reference_windows(&desc, input, at[0], at[1], at[2], at[3], 1, &window);
    *scale = window.peak * window.gain;
    return reference_at(&desc, input, at[0], at[1], at[2], at[3]);
}

/* The filters here have "same" padding, which puts an output on input (y, x) * stride. */
static bool was_missing(const oracle *o, const int64_t at[4])
{
    const problem *p = o->p;
    const conv_window *w = p->pools ? &p->pool.window : &p->desc.window;
    if (p->pools && (w->stride_y > 1 || w->stride_x > 1 || o->in.size[2] != o->out.size[2] ||
                     o->in.size[3] != o->out.size[3]))
        return false;
    const int64_t groups = p->desc.groups, in = o->in.size[1], out = o->out.size[1];
    const int64_t c = in == out ? at[1] : at[1] / (out / groups) * (in / groups);
    return is_missing(o,
                      reference_load(&o->in, at[0], c, at[2] * w->stride_y, at[3] * w->stride_x));
}

/* The bound grows as the valid samples' share of the kernel falls. */
static answer unbiased_answer(const oracle *o, const int64_t at[4])
{
    static const answer MISSING = {NAN, 0}, ANYTHING = {0, INFINITY};
    const bool has_alpha = o->missing == CONV_MISSING_ALPHA;
    const double error = problem_is_f64(o->p) ? 1e-12 : o->out.type == CONV_F32 ? 1e-4 : 4e-6;
    double scale, weight_scale, unused;
    if (!has_alpha && was_missing(o, at))
        return MISSING;
    const double total = filtered(o, &o->plane[VALUES].view, o->border[VALUES], at, &scale);
    if (o->p->pools && o->p->pool.pooling == CONV_POOL_MAX)
        return total == -INFINITY ? MISSING : (answer){total, 0};
    if (!o->smooths)
        return (answer){total, error * scale};

    double weight = filtered(o, &o->plane[WEIGHTS].view, o->border[WEIGHTS], at, &weight_scale);
    if (has_alpha && (weight == 0 || at[1] == o->in.size[1] - 1)) {
        const double plain = filtered(o, &o->in, border_of(o->p), at, &scale);
        return (answer){plain, error * scale};
    }
    double sum = 1;
    if (o->p->pools && !has_alpha && o->p->pool.count_padding && !o->p->pool.has_border &&
        !is_missing(o, 0))
        weight = 1 - filtered(o, &o->plane[INVALID].view, 0, at, &unused);
    if (!o->p->pools) {
        reference_window window;
        reference_windows(&o->p->desc, &o->in, at[0], at[1], at[2], at[3], 1, &window);
        sum = window.gain;
    }
    if (weight < 1e-6 * sum)
        return weight == 0 ? MISSING : ANYTHING;
    const double mean = total / weight * sum;
    return (answer){mean, error * (scale * sum + fabs(mean) * weight_scale) / weight};
}

static answer answer_at(const oracle *o, const int64_t at[4])
{
    const conv_desc *desc = &o->p->desc;
    answer a = unbiased_answer(o, at);
    const double bias = desc->bias.rank ? reference_load(&desc->bias, 0, 0, 0, at[1]) : 0;
    if (isnan(a.value))
        return (answer){NAN, 0};
    const bool is_f64 = o->out.type == CONV_F64;
    if (fabs(a.value) > (is_f64 ? DBL_MAX : FLT_MAX) || !isfinite(a.tolerance) ||
        (!o->smooths && a.tolerance > (is_f64 ? 1e-15 * DBL_MAX : 1e-7 * FLT_MAX)))
        a.tolerance = INFINITY; /* Whether a sum overflows is up to the plain filter. */
    a.value = fmin(fmax(a.value + bias, desc->clamp_min), desc->clamp_max);
    a.tolerance += (is_f64 ? 1e-15 : 2e-7) * (fabs(bias) + fabs(a.value));
    return a;
}

static bool agrees(const oracle *o, answer a, double got)
{
    const conv_type type = o->out.type;
    const double marker = o->missing == CONV_MISSING_VALUE ? o->value : NAN;
    const double stored = type == CONV_F32 ? (float)marker : reference_round(type, marker);
    if (isnan(a.value))
        return isnan(stored) ? isnan(got) : got == stored;
    if (a.tolerance == INFINITY)
        return true;
    if (is_float_type(type))
        return got != stored &&
               fabs(got - a.value) <= a.tolerance + (type == CONV_F32 ? FLT_MIN : DBL_MIN);
    const double step = fabs(got - marker) == 1 && stored == marker ? 1 : 0.55;
    return got != marker && fabs(got - fmin(fmax(a.value, lowest_value(type)), full_scale(type))) <=
                                step + a.tolerance;
}

static void check_output(const oracle *o, const answer *next, const char *algorithm)
{
    FOR_EACH_ROW (o->out, n, c, y)
        for (int64_t x = 0; x < o->out.size[3] && !test_failed(); x++, next++) {
            const double got = reference_load(&o->out, n, c, y, x);
            if (!agrees(o, *next, got))
                FAIL("%s, with missing data %d (%g): output %" PRId64 ", %" PRId64 ", %" PRId64
                     ", %" PRId64 " is %.9g, not %.9g within %g",
                     algorithm, (int)o->missing, o->value, n, c, y, x, got, next->value,
                     next->tolerance);
        }
    guarded_erase_view(&o->p->output);
    CHECK(guarded_is_untouched(&o->p->output));
}

/* Checks a problem on every run configuration, and destroys it. */
static void check_missing(conv_context *ctx, problem *p, rng *random)
{
    oracle o = oracle_create(p, random);
    const int64_t *size = o.out.size;
    answer *answers = calloc((size_t)(size[0] * size[1] * size[2] * size[3]), sizeof *answers);
    answer *next = answers;
    REQUIRE(answers);
    FOR_EACH_ROW (o.out, n, c, y)
        for (int64_t x = 0; x < size[3]; x++)
            *next++ = answer_at(&o, (int64_t[]){n, c, y, x});
    FOR_EACH_RUN_CONFIG (r, ctx) {
        const char *algorithm = test_failed() ? NULL : run_config_run(&r, p);
        if (algorithm)
            check_output(&o, answers, algorithm);
    }
    free(answers);
    for (int i = 0; i < PLANES; i++)
        guarded_destroy(&o.plane[i]);
    problem_destroy(p);
}

/* Sets random samples, and a rectangle, to `value` in the channels from `first` on. */
static void punch_holes(const problem *p, rng *random, int64_t first, double value)
{
    static const int PERCENTS[] = {0, 0, 2, 30, 95};
    const conv_tensor in = reference_image(&p->input.view);
    const int percent = PERCENTS[random_int(random, 0, COUNT_OF(PERCENTS) - 1)];
    const int64_t top = random_int(random, 0, in.size[2]), left = random_int(random, 0, in.size[3]);
    FOR_EACH_ROW (in, n, c, y)
        for (int64_t x = 0; c >= first && x < in.size[3]; x++)
            if (random_chance(random, percent) || (y >= top && x < left))
                tensor_store(&in, n, c, y, x, value);
}

static void add_missing(problem *p, rng *random, conv_missing missing)
{
    static const float FLOATS[] = {-9999, 0, -FLT_MAX, 9.97e36f, 1, NAN};
    const conv_tensor in = reference_image(&p->input.view);
    const double top = full_scale(in.type);
    static const double DOUBLES[] = {-9999.9, 0, -DBL_MAX, 1e300, 1, NAN};
    const int64_t which = random_int(random, 0, COUNT_OF(FLOATS) - 1);
    const double integers[] = {lowest_value(in.type), floor(top / 2), top};
    const double value = in.type == CONV_F64   ? DOUBLES[which]
                         : in.type == CONV_F32 ? FLOATS[which]
                                               : integers[which % 3];
    if (missing == CONV_MISSING_ALPHA) {
        tensor_fill(&in, random, 0, top);
        punch_holes(p, random, in.size[1] - 1, 0);
        p->desc.border_value = fabsf(p->desc.border_value);
    } else {
        if (random_chance(random, 50))
            tensor_fill_hard(&in, random);
        punch_holes(p, random, 0, missing == CONV_MISSING_NAN ? NAN : value);
        if (random_chance(random, 30))
            p->desc.border_value_f64 = value;
    }
    p->desc.missing = p->pool.missing = missing;
    p->desc.missing_value_f64 = p->pool.missing_value_f64 = value;
}

static problem_shape draw_shape(rng *random, conv_missing missing, int64_t side)
{
    const unsigned usual = random_chance(random, 60) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    const bool is_usual = random_chance(random, 70);
    problem_shape s = {.batch = random_chance(random, 15) ? 2 : 1};
    s.channels = random_int(random, missing == CONV_MISSING_ALPHA ? 2 : 1, 4);
    s.height = random_int(random, 1, side);
    s.width = random_int(random, 1, side);
    s.in_type = draw_sample_type(random);
    s.out_type = random_chance(random, 50)                     ? s.in_type
                 : random_chance(random, 20) && test_has_f64() ? CONV_F64
                                                               : CONV_F32;
    s.in_layout = is_usual ? usual : layout_any(random);
    s.out_layout = is_usual ? usual : layout_any(random);
    return s;
}

static problem create_filter(rng *random, problem_shape shape, conv_missing missing)
{
    conv_desc desc = CONV_DESC_INIT;
    desc.padding = CONV_PAD_SAME;
    if (random_chance(random, 25)) {
        desc.window.stride_y = random_int(random, 1, 3);
        desc.window.stride_x = random_int(random, 1, 3);
        desc.window.dilation_y = random_int(random, 1, 2);
        desc.window.dilation_x = random_int(random, 1, 2);
    }
    desc.border_value = random_chance(random, 50) ? 0 : 3;
    if (random_chance(random, 10))
        desc.clamp_min = 0.25f;
    shape.border = (conv_border)random_int(random, 0, CONV_BORDER_WRAP);
    problem p = problem_create(random, shape, &desc);
    if (missing == CONV_MISSING_ALPHA || random_chance(random, 75))
        problem_make_blur(&p, random);
    else if (shape.form == WEIGHTS_SEPARABLE) /* So that the row alone tells the signs. */
        tensor_fill(&p.desc.column, random, 0.1, 1);
    if (random_chance(random, 20))
        problem_add_bias(&p, random);
    add_missing(&p, random, missing);
    return p;
}

static conv_missing draw_missing(rng *random)
{
    return (conv_missing)random_int(random, CONV_MISSING_NAN, CONV_MISSING_ALPHA);
}

TEST(missing_random_filters)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < test_scaled(400) && !test_failed(); i++) {
        const conv_missing missing = draw_missing(&random);
        problem_shape shape = draw_shape(&random, missing, 40);
        const int64_t side = random_chance(&random, 15) ? 25 : 7;
        shape.kernel_height = random_int(&random, 1, side);
        shape.kernel_width = random_int(&random, 1, side);
        shape.form = (weight_form)random_int(&random, WEIGHTS_SHARED,
                                             missing == CONV_MISSING_ALPHA ? WEIGHTS_SEPARABLE
                                                                           : WEIGHTS_FULL);
        if (shape.form == WEIGHTS_FULL) {
            shape.groups = random_chance(&random, 50) ? shape.channels : 1;
            shape.filters = shape.groups * random_int(&random, 1, 3);
        }
        problem p = create_filter(&random, shape, missing);
        check_missing(ctx, &p, &random);
    }
    conv_context_destroy(ctx);
}

TEST(missing_random_poolings)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < test_scaled(400) && !test_failed(); i++) {
        const conv_missing missing = draw_missing(&random);
        problem_shape shape = draw_shape(&random, missing, i % 20 ? 40 : 300);
        const int64_t side = random_int(&random, 1, 7), stride = random_int(&random, 1, side);
        const bool is_max = missing != CONV_MISSING_ALPHA && random_chance(&random, 30);
        conv_pool_desc desc = pooling_square(is_max ? CONV_POOL_MAX : CONV_POOL_AVERAGE, side,
                                             stride, random_int(&random, 0, 1) * (side / 2));
        desc.ceil_mode = random_chance(&random, 30);
        desc.count_padding = random_chance(&random, 30);
        desc.has_border = random_chance(&random, 40);
        desc.border = (conv_border)random_int(&random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
        desc.border_value = (double)random_int(&random, 0, 1);
        if (random_chance(&random, 5))
            desc = (conv_pool_desc)CONV_POOL_DESC_INIT;
        shape.height += side;
        shape.width += side;
        problem p = pooling_create(&random, shape, &desc);
        add_missing(&p, &random, missing);
        check_missing(ctx, &p, &random);
    }
    conv_context_destroy(ctx);
}

/* Windows up to the largest whose bytes and count share a float, on images of several tiles. */
TEST(missing_averages_of_bytes)
{
    static const int64_t windows[][2] = {{15, 1}, {3, 1}, {12, 12}, {8, 8}, {2, 2}, {16, 4}};
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < 2 * (int)COUNT_OF(windows) && !test_failed(); i++) {
        const int64_t side = windows[i / 2][0], stride = windows[i / 2][1];
        const problem_shape shape = {.channels = i % 2 ? 4 : 1,
                                     .height = 50,
                                     .width = 150,
                                     .in_type = CONV_U8,
                                     .out_type = CONV_U8,
                                     .in_layout = LAYOUT_INTERLEAVED,
                                     .out_layout = LAYOUT_INTERLEAVED};
        const conv_pool_desc desc =
            pooling_square(CONV_POOL_AVERAGE, side, stride, (side - stride) / 2);
        for (int has_holes = 0; has_holes <= 1; has_holes++) {
            problem p = pooling_create(&random, shape, &desc);
            add_missing(&p, &random, i % 2 ? CONV_MISSING_ALPHA : CONV_MISSING_VALUE);
            const conv_tensor in = reference_image(&p.input.view);
            if (!has_holes)
                tensor_fill(&in, &random, 200, 254);
            check_missing(ctx, &p, &random);
        }
    }
    conv_context_destroy(ctx);
}

/* Images of several tiles, a narrow one that is transposed, and kernels that are folded. */
TEST(missing_tiles_and_folded_kernels)
{
    static const int64_t sizes[][4] = {
        {150, 420, 3, 5}, {20, 4100, 2, 3}, {300, 2, 5, 3}, {9, 14, 61, 70}, {70, 90, 17, 17}};
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < test_scaled(30) && !test_failed(); i++) {
        const int64_t *size = sizes[i % COUNT_OF(sizes)];
        const conv_missing missing = draw_missing(&random);
        problem_shape shape = draw_shape(&random, missing, 1);
        shape.height = size[0];
        shape.width = size[1];
        shape.kernel_height = size[2];
        shape.kernel_width = size[3];
        shape.form = random_chance(&random, 50) ? WEIGHTS_SHARED : WEIGHTS_SEPARABLE;
        problem p = create_filter(&random, shape, missing);
        check_missing(ctx, &p, &random);
    }
    conv_context_destroy(ctx);
}

static problem create_wide_blur(rng *random, problem_shape shape, conv_missing missing)
{
    shape.form = WEIGHTS_SEPARABLE;
    shape.border = (conv_border)random_int(random, 0, CONV_BORDER_WRAP);
    conv_desc desc = CONV_DESC_INIT;
    desc.padding = CONV_PAD_SAME;
    desc.border_value = random_chance(random, 50) ? 0 : 3;
    problem p = problem_create(random, shape, &desc);
    const conv_tensor axes[] = {reference_image(&p.desc.column), reference_image(&p.desc.row)};
    for (int i = 0; i < COUNT_OF(axes); i++) {
        const double taps = (double)axes[i].size[3];
        for (int64_t x = 0; x < axes[i].size[3]; x++)
            tensor_store(&axes[i], 0, 0, 0, x,
                         2 / taps * exp(-12 * pow((double)x / taps - 0.5, 2)));
    }
    add_missing(&p, random, missing);
    return p;
}

/* Gaussians that are long enough for `smooth` to use moments, along one axis at a time. */
TEST(missing_wide_blurs)
{
    static const int64_t sizes[][4] = {{330, 9, 131, 3}, {7, 600, 3, 131}};
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < test_scaled(12) && !test_failed(); i++) {
        const int64_t *size = sizes[i % 2];
        const conv_missing missing = i & 2 ? CONV_MISSING_ALPHA : draw_missing(&random);
        problem_shape shape = draw_shape(&random, missing, 1);
        shape.height = size[0];
        shape.width = size[1];
        shape.kernel_height = size[2];
        shape.kernel_width = size[3];
        problem p = create_wide_blur(&random, shape, missing);
        check_missing(ctx, &p, &random);
    }
    conv_context_destroy(ctx);
}

/* Only the windows in the hole need the plain colours, and each task starts on those afresh. */
TEST(missing_wide_blurs_ignore_the_threads)
{
    if (test_backend_is_gpu()) {
        test_skip("only the CPU has threads");
        return;
    }
    rng random = {test_seed()};
    conv_context *few = test_context(1), *many = test_context(5);
    for (int i = 0; i < 4; i++) {
        const problem_shape shape = {.channels = 4,
                                     .height = 700,
                                     .width = 600,
                                     .kernel_height = 201,
                                     .kernel_width = 201,
                                     .in_layout = LAYOUT_INTERLEAVED,
                                     .out_layout = LAYOUT_INTERLEAVED};
        problem p = create_wide_blur(&random, shape, i % 2 ? CONV_MISSING_ALPHA : CONV_MISSING_NAN);
        const run_config r = run_config_default(few);
        CHECK(run_config_compare(&r, many, &p));
        problem_destroy(&p);
    }
    conv_context_destroy(few);
    conv_context_destroy(many);
}

/* With 2 threads the tiles run in parallel, and with 16 the work within each tile does. */
TEST(missing_results_ignore_the_threads)
{
    rng random = {test_seed()};
    conv_context *few = test_context(2), *many = test_context(16);
    for (int i = 0; i < 4; i++) {
        const problem_shape shape = {.channels = 2,
                                     .height = 260,
                                     .width = 300,
                                     .kernel_height = i < 2 ? 3 : 15,
                                     .kernel_width = i < 2 ? 3 : 15};
        problem p = create_filter(&random, shape, i % 2 ? CONV_MISSING_ALPHA : CONV_MISSING_VALUE);
        const run_config r = run_config_default(few);
        CHECK(run_config_compare(&r, many, &p));
        problem_destroy(&p);
    }
    conv_context_destroy(few);
    conv_context_destroy(many);
}

TEST(missing_example_by_hand)
{
    static const float kernel[] = {0.25f, 0.5f, 0.25f};
    uint8_t row[] = {40, 10, 100, 90, 110, 90}, out[6] = {0};
    const uint8_t right[] = {25, 20, 100, 97};
    const conv_tensor input = conv_tensor_planar(row, CONV_U8, 1, 1, 1, 6);
    const conv_tensor output = conv_tensor_planar(out, CONV_U8, 1, 1, 1, 6);
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_matrix(kernel, 1, 3);
    desc.padding = CONV_PAD_SAME;
    desc.border = CONV_BORDER_REFLECT101;
    desc.missing = CONV_MISSING_VALUE;
    desc.missing_value = 100;
    CHECK_OK(conv_convolve(&desc, &input, &output));
    /* The last two means are 100, which is the marker, so they move by one. */
    for (int x = 0; x < 4; x++)
        CHECK_EQUAL(out[x], right[x]);
    for (int x = 4; x < 6; x++)
        CHECK_EQUAL(abs(out[x] - 100), 1);
}

/* The quotient of the two sums may round to infinity, although the mean is finite. */
TEST(missing_means_of_the_largest_float)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    const problem_shape shape = {.height = 20, .width = 40, .kernel_height = 3, .kernel_width = 3};
    problem p = problem_create(&random, shape, NULL);
    problem_fill_weights(&p, &random, 0.001, 0.01);
    tensor_fill(&p.input.view, &random, -FLT_MAX, -FLT_MAX);
    p.desc.missing = CONV_MISSING_VALUE;
    for (int64_t i = 0; i < shape.height * shape.width; i++)
        if (random_chance(&random, 30))
            tensor_store(&p.input.view, 0, 0, i / shape.width, i % shape.width, 0);
    check_missing(ctx, &p, &random);
    conv_context_destroy(ctx);
}

/* An FFT may ignore the outputs in a hole, but not dark ones beside it, in a tile with a bright
 * part. */
TEST(missing_dark_samples_beside_a_hole)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    for (int channels = 1; channels <= 2; channels++) {
        const problem_shape shape = {.channels = channels,
                                     .height = 40,
                                     .width = 50,
                                     .kernel_height = 9,
                                     .kernel_width = 9,
                                     .in_layout = LAYOUT_INTERLEAVED,
                                     .out_layout = LAYOUT_INTERLEAVED};
        problem p = problem_create(&random, shape, NULL);
        problem_make_blur(&p, &random);
        p.desc.missing = CONV_MISSING_NAN;
        const conv_tensor in = reference_image(&p.input.view);
        tensor_fill(&in, &random, 1e6, 2e6);
        FOR_EACH_ROW (in, n, c, y)
            for (int64_t x = 0; y >= 10 && x < 30; x++)
                tensor_store(&in, n, c, y, x, y >= 25 && x < 15 && c == channels - 1 ? 0.1 : NAN);
        check_missing(ctx, &p, &random);
    }
    conv_context_destroy(ctx);
}

static void expect_refusal(conv_context *ctx, const problem *p, const char *words)
{
    conv_plan *plan;
    CHECK_ERROR(plan_problem(ctx, p, NULL, &plan), CONV_ERR_ARGUMENT, words);
}

TEST(missing_bad_descriptions)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    const problem_shape shape = {.channels = 2, .height = 5, .width = 5, .kernel_width = 3};
    problem p = problem_create(&random, shape, NULL);
    p.desc.missing = (conv_missing)5;
    expect_refusal(ctx, &p, "missing 5 unknown");
    p.desc.missing = CONV_MISSING_ALPHA;
    problem_fill_weights(&p, &random, 0.5, 1);
    conv_plan *plan;
    p.desc.window.dilation_x = 1 << 24;
    CHECK_ERROR(plan_problem(ctx, &p, NULL, &plan), CONV_ERR_UNSUPPORTED, "window too large");
    p.desc.window.dilation_x = 1;
    problem_fill_weights(&p, &random, -1, -0.5);
    expect_refusal(ctx, &p, "alpha negative");
    problem_add_residual(&p, &random, CONV_F32, LAYOUT_PLANAR);
    expect_refusal(ctx, &p, "missing residual");
    problem_destroy(&p);

    const conv_pool_desc maximum = pooling_square(CONV_POOL_MAX, 2, 2, 0);
    p = pooling_create(&random, shape, &maximum);
    p.pool.missing = CONV_MISSING_ALPHA;
    CHECK_ERROR(conv_plan_create_pool(ctx, &p.pool, &p.input.view, &p.output.view, NULL, &plan),
                CONV_ERR_ARGUMENT, "maximum alpha");
    problem_destroy(&p);
    conv_context_destroy(ctx);
}
