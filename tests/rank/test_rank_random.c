/* Seeded random rank filters in every run configuration, against the reference. */
#include "../library/hard_data.h"
#include "harness.h"
#include "rank.h"
#include "reference.h"

#include <stdlib.h>

static const conv_type TYPES[] = {CONV_U8,  CONV_U8,  CONV_U16, CONV_I16,
                                  CONV_F32, CONV_F32, CONV_F64};

static int64_t draw_side(rng *random, int64_t max)
{
    const int64_t kind = random_int(random, 0, 9);
    const int64_t side = kind < 4   ? 2 * random_int(random, 1, 3) + 1
                         : kind < 8 ? random_int(random, 1, 16)
                                    : random_int(random, 1, max);
    return side < max ? side : max;
}

static int64_t draw_origin(rng *random, int64_t side)
{
    return random_int(random, 0, side - 1) - side / 2;
}

static conv_rank_desc draw_settings(rng *random, conv_rank rank, bool is_volume)
{
    static const double BORDER_VALUES[] = {0,  0,   -0.0,     0.3,       100.5,
                                           -7, 1e9, INFINITY, -INFINITY, NAN};
    conv_rank_desc d = CONV_RANK_DESC_INIT;
    const int64_t max_side = is_volume ? 9 : random_chance(random, 80) ? 35 : 140;
    d.rank = rank;
    d.border = (conv_border)random_int(random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
    d.border_value = BORDER_VALUES[random_int(random, 0, COUNT_OF(BORDER_VALUES) - 1)];
    d.height = draw_side(random, max_side);
    d.width = d.height < 50 && random_chance(random, 55) ? d.height : draw_side(random, max_side);
    d.depth = is_volume ? draw_side(random, max_side) : 1;
    if (random_chance(random, 25)) {
        d.origin_z = draw_origin(random, d.depth);
        d.origin_y = draw_origin(random, d.height);
        d.origin_x = draw_origin(random, d.width);
    }
    return d;
}

/* The image shrinks until the reference visits about `budget` samples at most. */
static rank_shape draw_shape(rng *random, const conv_rank_desc *d, bool is_volume, double budget)
{
    static const int64_t CHANNELS[] = {1, 1, 1, 1, 1, 2, 3, 3, 4, 4, 5, 19};
    const int64_t aspect = random_int(random, 0, 9);
    rank_shape s = {.batch = random_chance(random, 85) ? 1 : random_int(random, 2, 3)};
    s.channels = CHANNELS[random_int(random, 0, COUNT_OF(CHANNELS) - 1)];
    s.depth = is_volume ? random_int(random, 1, 14) : 0;
    s.height = random_int(random, 1, aspect < 2 ? 5 : aspect == 2 ? 700 : 90);
    s.width = random_int(random, 1, aspect == 0 ? 20000 : aspect < 3 ? 6 : 300);
    s.type = TYPES[random_int(random, 0, COUNT_OF(TYPES) - 1)];
    s.in_layout = layout_usual(random) | (random_chance(random, 70) ? LAYOUT_INTERLEAVED : 0);
    s.out_layout = layout_usual(random) | (s.in_layout & LAYOUT_INTERLEAVED);
    if (random_chance(random, 25)) {
        s.in_layout =
            layout_any(random) | (random_chance(random, 10) && !is_volume ? LAYOUT_BROADCAST : 0);
        s.out_layout = layout_any(random);
    }
    s.form = random_chance(random, 45) ? FOOTPRINT_RECTANGLE
             : random_chance(random, 30)
                 ? FOOTPRINT_ELLIPSE
                 : (footprint_form)random_int(random, 0, FOOTPRINT_FORMS - 1);
    const double cost = (double)((8 + d->depth * d->height * d->width) * s.batch * s.channels) *
                        (double)(is_volume ? s.depth : 1);
    while (cost * (double)(s.height * s.width) > budget && s.height * s.width > 1) {
        const bool narrows = s.height == 1 || (s.width > 1 && random_chance(random, 40));
        int64_t *side = narrows ? &s.width : &s.height;
        *side = *side * 2 / 3;
    }
    return s;
}

/* Sets about `percent` in 100 samples, in short runs. */
static void sprinkle(const conv_tensor *image, rng *random, int percent, double value)
{
    FOR_EACH_ROW (*image, n, c, y)
        for (int64_t x = 0, run = 0; x < image->size[3]; x++, run--) {
            if (run <= 0 && random_int(random, 0, 199) < percent)
                run = random_int(random, 1, 3);
            if (run > 0)
                tensor_store(image, n, c, y, x, value);
        }
}

/* A slope makes the minimum and the maximum lie at a window's rim, however large that is. */
static void fill_slope(const conv_tensor *image, rng *random)
{
    const double down = random_real(random, -1, 1), across = random_real(random, -1, 1);
    const double scale = full_scale(image->type) / 2;
    const double reach = (double)(image->size[2] + image->size[3]);
    FOR_EACH_ROW (*image, n, c, y)
        for (int64_t x = 0; x < image->size[3]; x++) {
            const double slope = (down * (double)y + across * (double)x) / reach;
            tensor_store(image, n, c, y, x, scale * (1 + slope + random_real(random, -0.02, 0.02)));
        }
}

static void draw_data(problem *p, rng *random)
{
    static const double MISSING_VALUES[] = {0, 0, 255, 65535, -9999, -32768, 7, 0.1, -INFINITY};
    const conv_tensor image = rank_input_slices(p);
    const int64_t kind = random_int(random, 0, 9);
    if (kind < 3) {
        tensor_fill_hard(&image, random);
    } else if (kind < 6) {
        fill_slope(&image, random);
    } else if (kind == 6) {
        sprinkle(&image, random, 100, 0);
        sprinkle(&image, random, 100, -0.0);
    }
    if (random_chance(random, 75))
        return;
    p->rank.missing = (conv_missing)random_int(random, CONV_MISSING_NAN, CONV_MISSING_VALUE_TO_NAN);
    p->rank.missing_value = MISSING_VALUES[random_int(random, 0, COUNT_OF(MISSING_VALUES) - 1)];
    sprinkle(&image, random, random_chance(random, 70) ? 10 : 190, p->rank.missing_value);
    sprinkle(&image, random, 2, NAN);
}

/* Checks `count` problems, of the kinds from `first` to `last`. */
static void check_generated(conv_rank first, conv_rank last, bool is_volume, int count)
{
    conv_context *ctx = test_context(0);
    conv_stream *stream;
    REQUIRE_OK(conv_stream_create(ctx, &stream));
    rng seeds = {test_seed() + first};
    for (int i = 0; i < count && !test_failed(); i++) {
        rng random = {random_bits(&seeds)};
        const conv_rank rank = (conv_rank)random_int(&random, first, last);
        const conv_rank_desc settings = draw_settings(&random, rank, is_volume);
        const double budget = (i % 16 ? 4e5 : 5e6) / (rank == CONV_RANK_MEDIAN ? 3 : 1);
        problem p =
            rank_create(&random, draw_shape(&random, &settings, is_volume, budget), settings);
        draw_data(&p, &random);
        double *values = rank_expected(&p);
        FOR_EACH_RUN_CONFIG (r, ctx) {
            run_config varied = run_config_vary(r, &random, stream);
            if (rank > CONV_RANK_MAX && !r.options.algorithm) /* Two passes need a workspace. */
                varied.options.workspace_limit = r.options.workspace_limit;
            if (!r.options.algorithm || is_rank_filter(r.options.algorithm))
                rank_check(&varied, &p, values);
        }
        free(values);
        problem_destroy(&p);
    }
    conv_stream_destroy(stream);
    conv_context_destroy(ctx);
}

TEST(rank_random_medians)
{
    check_generated(CONV_RANK_MEDIAN, CONV_RANK_MEDIAN, false, test_scaled(600));
}

TEST(rank_random_minima_and_maxima)
{
    check_generated(CONV_RANK_MIN, CONV_RANK_MAX, false, test_scaled(800));
}

TEST(rank_random_openings_and_top_hats)
{
    check_generated(CONV_RANK_OPEN, CONV_RANK_BLACKHAT, false, test_scaled(400));
}

TEST(rank_random_volumes)
{
    check_generated(CONV_RANK_MEDIAN, CONV_RANK_BLACKHAT, true, test_scaled(400));
}

/* Kernels are specialised by size, so every square and disk is tested on plain images. */
TEST(rank_squares_and_disks_of_each_size)
{
    enum { SIZES = 17, CASES = SIZES * 2 * 3 * COUNT_OF(TYPES) };
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int step = 0; step < test_scaled(CASES) && !test_failed(); step++) {
        const int i = test_shuffled(step, CASES);
        conv_rank_desc d = CONV_RANK_DESC_INIT;
        d.height = d.width = 1 + i % SIZES;
        d.rank = (conv_rank)(i / SIZES % 3);
        d.border = (conv_border)random_int(&random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
        rank_shape s = {.type = TYPES[i / (SIZES * 6)], .channels = random_int(&random, 1, 4)};
        s.form = i / (SIZES * 3) % 2 ? FOOTPRINT_ELLIPSE : FOOTPRINT_RECTANGLE;
        s.height = d.height + random_int(&random, 0, 4);
        s.width = d.width + random_int(&random, 60, 150) / s.channels;
        s.in_layout = s.out_layout = LAYOUT_INTERLEAVED;
        problem p = rank_create(&random, s, d);
        rank_check_every_config(ctx, &p);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* The CPU takes these in one microkernel, which cuts long rows into segments. */
TEST(rank_small_footprints_on_long_rows)
{
    static const footprint_form FORMS[] = {FOOTPRINT_RECTANGLE, FOOTPRINT_ELLIPSE, FOOTPRINT_CROSS};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(200) && !test_failed(); i++) {
        const conv_rank rank = (conv_rank)random_int(&random, CONV_RANK_MIN, CONV_RANK_BLACKHAT);
        conv_rank_desc d = draw_settings(&random, rank, false);
        d.height = draw_side(&random, 7);
        d.width = draw_side(&random, 7);
        d.origin_y = draw_origin(&random, d.height);
        d.origin_x = random_chance(&random, 70) ? 0 : draw_origin(&random, d.width);
        rank_shape s = {.channels = random_int(&random, 1, 4), .form = FORMS[i % COUNT_OF(FORMS)]};
        s.type = TYPES[random_int(&random, 0, COUNT_OF(TYPES) - 1)];
        s.height = random_int(&random, 1, 9);
        s.width = random_int(&random, 64, 2500) / s.channels;
        s.in_layout = s.out_layout = LAYOUT_INTERLEAVED;
        problem p = rank_create(&random, s, d);
        draw_data(&p, &random);
        rank_check_every_config(ctx, &p);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}
