/* Seeded random poolings on every run configuration, against the reference. */
#include "pooling.h"
#include "reference.h"
#include "reference_pool.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

/* One random number per statement: C leaves open the order of those within an expression. */

static void draw_axis(rng *random, int64_t max, int64_t *taps, int64_t *stride, int64_t *dilation)
{
    *taps = random_int(random, 1, max);
    *stride = random_chance(random, 50) ? 1 : random_int(random, 1, *taps + 2);
    *dilation = random_chance(random, 80) ? 1 : random_int(random, 2, 4);
}

/* The description may be invalid. */
static conv_pool_desc draw_desc(rng *random, int64_t max_taps)
{
    conv_pool_desc d = CONV_POOL_DESC_INIT;
    conv_window *w = &d.window;
    const int64_t family = random_int(random, 0, 99);
    if (family < 35) {
        d.height = d.width = random_int(random, 2, 3);
        w->stride_y = w->stride_x = random_int(random, 1, 2);
    } else if (family < 50) {
        d.height = random_int(random, 4, max_taps);
        d.width = random_int(random, 4, max_taps);
    } else if (family < 92) {
        draw_axis(random, family < 70 ? 5 : max_taps, &d.height, &w->stride_y, &w->dilation_y);
        draw_axis(random, family < 70 ? 5 : max_taps, &d.width, &w->stride_x, &w->dilation_x);
    }
    if (random_chance(random, 15)) {
        d.padding = CONV_PAD_SAME;
    } else if (d.height != CONV_POOL_GLOBAL && random_chance(random, 70)) {
        w->pad_top = random_int(random, 0, d.height);
        w->pad_bottom = random_int(random, 0, d.height);
        w->pad_left = random_int(random, 0, d.width);
        w->pad_right = random_int(random, 0, d.width);
    }
    d.pooling = (conv_pooling)random_int(random, CONV_POOL_AVERAGE, CONV_POOL_MAX);
    d.ceil_mode = random_chance(random, 40);
    d.count_padding = random_chance(random, 50);
    d.has_border = random_chance(random, 30);
    d.border = (conv_border)random_int(random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
    d.border_value = random_chance(random, 50) ? 0 : (double)random_int(random, -2, 400) / 2;
    return d;
}

static problem_shape draw_shape(rng *random)
{
    static const int64_t channels[] = {1, 1, 1, 2, 3, 4, 8, 16, 19, 32, 68, 131};
    problem_shape s = {.channels = channels[random_int(random, 0, COUNT_OF(channels) - 1)]};
    s.batch = random_chance(random, 25) ? 3 : 1;
    s.height = random_int(random, 1, random_chance(random, 70) ? 12 : 80);
    s.width = random_int(random, 1, s.channels < 4 && random_chance(random, 30) ? 1200 : 40);
    if (s.channels <= 4 && random_chance(random, 15)) {
        s.height = random_int(random, 300, 1200);
        s.width = random_int(random, 2, 12);
    }
    s.in_layout = random_chance(random, 50) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    s.out_layout = s.in_layout;
    if (random_chance(random, 50)) {
        s.in_layout |= layout_usual(random);
        s.out_layout |= layout_usual(random);
    } else if (random_chance(random, 40)) {
        s.in_layout = layout_any(random);
        s.in_layout |= random_chance(random, 20) ? LAYOUT_BROADCAST : 0;
        s.out_layout = layout_any(random);
    }
    if (random_chance(random, 35)) {
        s.in_type = draw_sample_type(random);
        s.out_type = draw_sample_type(random);
    } else if (random_chance(random, 35)) {
        s.in_type = s.out_type = draw_sample_type(random);
    }
    return s;
}

/* Draws until a problem is valid and small. The library must agree on which are valid. */
static problem draw_problem(rng *random, int64_t max_taps, double budget)
{
    for (;;) {
        const conv_pool_desc desc = draw_desc(random, max_taps);
        const problem_shape s = draw_shape(random);
        const conv_tensor input =
            conv_tensor_planar(NULL, CONV_F32, s.batch, s.channels, s.height, s.width);
        int64_t size[4], given[4];
        const bool valid = reference_pool_size(&desc, &input, size);
        CHECK_EQUAL(conv_pool_desc_output_size(&desc, &input, given),
                    valid ? CONV_OK : CONV_ERR_ARGUMENT);
        if (!valid || !CHECK(memcmp(size, given, sizeof size) == 0))
            continue;
        const int64_t taps = desc.height > 0 ? desc.height * desc.width : s.height * s.width;
        if ((double)(size[0] * size[1] * size[2] * size[3] * (taps + 20)) <= budget)
            return pooling_create(random, s, &desc);
    }
}

static int64_t min_size(int64_t taps, int64_t padding)
{
    return padding < taps ? taps - padding : 1;
}

/* Draws a network's layer: 3x3 or 5x5 on channels-last f32, which pool-pixels takes. */
static problem draw_layer(rng *random)
{
    const int64_t taps = random_chance(random, 50) ? 3 : 5, stride = random_int(random, 1, 2);
    const conv_pooling kind = (conv_pooling)random_int(random, CONV_POOL_AVERAGE, CONV_POOL_MAX);
    conv_pool_desc desc = pooling_square(kind, taps, stride, 0);
    conv_window *w = &desc.window;
    w->pad_top = random_int(random, 0, taps - 1);
    w->pad_bottom = random_int(random, 0, taps - 1);
    w->pad_left = random_int(random, 0, taps - 1);
    w->pad_right = random_int(random, 0, taps - 1);
    desc.ceil_mode = random_chance(random, 40);
    desc.count_padding = random_chance(random, 50);

    problem_shape s = {.channels = random_int(random, 2, 40)};
    s.batch = random_chance(random, 25) ? 2 : 1;
    s.height = random_int(random, min_size(taps, w->pad_top + w->pad_bottom), 11);
    s.width = random_int(random, min_size(taps, w->pad_left + w->pad_right),
                         random_chance(random, 30) ? 110 : 12);
    s.in_layout = LAYOUT_INTERLEAVED | layout_usual(random);
    s.out_layout = LAYOUT_INTERLEAVED | layout_usual(random);
    return pooling_create(random, s, &desc);
}

static void plant_outliers(rng *random, const conv_tensor *input)
{
    static const double outliers[] = {NAN, NAN, INFINITY, -INFINITY, 1e30};
    const conv_tensor image = reference_image(input);
    for (int i = 0; i < 3; i++) {
        int64_t at[4];
        for (int axis = 0; axis < 4; axis++)
            at[axis] = random_int(random, 0, image.size[axis] - 1);
        tensor_store(&image, at[0], at[1], at[2], at[3],
                     outliers[random_int(random, 0, COUNT_OF(outliers) - 1)]);
    }
}

typedef enum data_kind { WIDE_RANGE, OFFSET, FILL, SPARSE } data_kind;

/* Rewrites the samples of a random rectangle, in all planes. */
static void make_hard(rng *random, const conv_tensor *input)
{
    static const double fills[] = {-9999, -FLT_MAX, FLT_MAX, 9.97e36, 0, NAN};
    const conv_tensor image = reference_image(input);
    const data_kind kind = (data_kind)random_int(random, WIDE_RANGE, SPARSE);
    const double fill = image.type == CONV_F32 ? fills[random_int(random, 0, COUNT_OF(fills) - 1)]
                                               : full_scale(image.type) - 2;
    const int64_t top = random_int(random, 0, image.size[2] / 2);
    const int64_t left = random_int(random, 0, image.size[3] / 2);
    const int64_t bottom = random_int(random, top, 2 * image.size[2]);
    const int64_t right = random_int(random, left, 2 * image.size[3]);
    FOR_EACH_ROW (image, n, c, y)
        for (int64_t x = left; x <= right && x < image.size[3] && y >= top && y <= bottom; x++) {
            const double draw = random_real(random, -1, 1);
            const double value = kind == WIDE_RANGE ? pow(10, 25 * draw)
                                 : kind == OFFSET   ? 3e4 + draw
                                 : kind == FILL     ? fill
                                                    : 200 * (draw > 0.96);
            tensor_store(&image, n, c, y, x, value);
        }
}

/* On the CPU, one in five is a layer. Half have hard data. */
static problem draw_any(rng *random, int index)
{
    problem p = index % 5 == 4 && !test_backend_is_gpu()
                    ? draw_layer(random)
                    : draw_problem(random, 40, index % 8 ? 1e6 : 1e7);
    for (int i = 0; i < 3 && random_chance(random, 50); i++)
        make_hard(random, &p.input.view);
    if (p.input.view.type == CONV_F32 && random_chance(random, 30))
        plant_outliers(random, &p.input.view);
    return p;
}

/* Checks up to `problems` new problems, until `r` has accepted `wanted`. Returns that count. */
static int run_until(const run_config *r, rng *random, int problems, int wanted)
{
    int accepted = 0;
    for (int i = 0; i < problems && accepted < wanted && !test_failed(); i++) {
        problem p = draw_any(random, i);
        if (run_config_run(r, &p)) {
            expected e = expected_everywhere(&p);
            accepted += run_config_check(r, &p, &e) != NULL;
            expected_destroy(&e);
        }
        problem_destroy(&p);
    }
    return accepted;
}

static bool needs_vectors(const char *algorithm)
{
    return strcmp(algorithm, "pool-planes") == 0 || strcmp(algorithm, "pool-pixels") == 0 ||
           strcmp(algorithm, "pool-integer") == 0;
}

/* Each output is judged by the samples of its own window. */
TEST(pool_random_problems)
{
    enum { MAX_CONFIGS = 140 };
    const int count = test_scaled(1500), wanted = 3 + count / 100;
    int accepted[MAX_CONFIGS] = {0};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < count && !test_failed(); i++) {
        problem p = draw_any(&random, i);
        expected e = expected_everywhere(&p);
        FOR_EACH_RUN_CONFIG (r, ctx) {
            REQUIRE(r.index < MAX_CONFIGS);
            r.own_workspace = random_chance(&random, 30);
            if (!r.options.algorithm && random_chance(&random, 25))
                r.options.workspace_limit = 0;
            accepted[r.index] += run_config_check(&r, &p, &e) != NULL;
        }
        expected_destroy(&e);
        problem_destroy(&p);
    }

    /* An algorithm that declined nearly everything would pass untested. Two need vectors. */
    FOR_EACH_RUN_CONFIG (r, ctx) {
        const char *name = r.options.algorithm;
        if (!name || !is_pooling(name) || test_failed() ||
            (needs_vectors(name) && strcmp(conv_context_backend(ctx), "scalar") == 0))
            continue;
        accepted[r.index] += run_until(&r, &random, 500, wanted - accepted[r.index]);
        test_note("Algorithm %s", name);
        printf("      %s ran %d times\n", name, accepted[r.index]);
        CHECK_THAT(accepted[r.index], >=, wanted);
    }
    conv_context_destroy(ctx);
}

TEST(mock_pooling_passes_in_strips)
{
    const int count = 100 + test_scaled(400);
    rng random = {test_seed()};
    int cut = 0;
    for (int i = 0; i < count && !test_failed(); i++) {
        problem p = draw_problem(&random, 8, 1e5);
        if (!p.pool.has_border || p.pool.pooling != CONV_POOL_MAX) /* It has no rank filters. */
            cut += check_in_strips(&random, &p) > 3;
        problem_destroy(&p);
    }
    CHECK_THAT(cut, >, 0.1 * count);
}
