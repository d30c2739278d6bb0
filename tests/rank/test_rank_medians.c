/*
 * Medians that the random problems are too small for. The reference would be too slow here, so
 * drawn outputs are checked by counting the samples of their windows that are below and equal.
 */
#include "harness.h"
#include "rank.h"
#include "reference.h"

#include <string.h>

typedef enum content { NOISE, SLOPE, CONSTANT, TWO_VALUES, CLUSTERS, CRITICAL } content;

typedef struct median_case {
    conv_type type;
    content content;
    int64_t height, width, window_height, window_width;
    footprint_form form;
} median_case;

static bool window_has(const problem *p, int64_t y, int64_t x)
{
    return p->rank.footprint.rank == 0 || reference_load(&p->weights.view, 0, 0, y, x) != 0;
}

/*
 * By the zero-one principle, a network selects the median if it does so for windows of 0 and 1. As
 * it is monotonic, the windows that one sample would tip suffice. These are laid side by side.
 */
static void fill_critical(const problem *p, const conv_tensor *image, rng *random)
{
    const int64_t height = p->rank.height, width = p->rank.width, box = height * width;
    int64_t count = 0;
    for (int64_t i = 0; i < box; i++)
        count += window_has(p, i / width, i % width);
    for (int64_t y = 0; y + height <= image->size[2]; y += height)
        for (int64_t x = 0; x + width <= image->size[3]; x += width)
            for (int64_t i = 0, left = count, zeros = count / 2 + random_int(random, 0, 1);
                 left > 0; i++) {
                if (!window_has(p, i / width, i % width))
                    continue;
                const bool is_zero = random_int(random, 1, left--) <= zeros;
                zeros -= is_zero;
                tensor_store(image, 0, 0, y + i / width, x + i % width, !is_zero);
            }
}

static void fill(const problem *p, content kind, rng *random)
{
    const conv_tensor image = rank_input_slices(p);
    if (kind == CRITICAL)
        fill_critical(p, &image, random);
    for (int64_t y = 0; kind != NOISE && kind != CRITICAL && y < image.size[2]; y++)
        for (int64_t x = 0; x < image.size[3]; x++) {
            /* Clusters are so tight that only the last bits of an f64 order them. */
            const double cluster = (double)random_int(random, -20, 20) * 1e9;
            const double value = kind == SLOPE ? (double)(x + 2 * y) / 8 + random_real(random, 0, 9)
                                 : kind == TWO_VALUES ? 255.0 * random_chance(random, 50)
                                 : kind == CLUSTERS   ? cluster + random_real(random, 0, 1)
                                                      : 200;
            tensor_store(&image, 0, 0, y, x, value);
        }
}

static int64_t replicated(int64_t index, int64_t size)
{
    return index < 0 ? 0 : index < size ? index : size - 1;
}

static bool is_median(const problem *p, const conv_tensor *output, int64_t y, int64_t x)
{
    const conv_tensor image = rank_input_slices(p);
    const double median = reference_load(output, 0, 0, y, x);
    const int64_t height = p->rank.height, width = p->rank.width;
    int64_t count = 0, below = 0, equal = 0;
    for (int64_t i = 0; i < height; i++)
        for (int64_t j = 0; j < width; j++) {
            if (!window_has(p, i, j))
                continue;
            const double sample =
                reference_load(&image, 0, 0, replicated(y + i - height / 2, image.size[2]),
                               replicated(x + j - width / 2, image.size[3]));
            count++;
            below += sample < median;
            equal += sample == median;
        }
    return below <= count / 2 && count / 2 < below + equal;
}

/* Tiles and vectors begin at multiples of 16, so half of the draws are beside one. */
static int64_t draw_place(rng *random, const median_case *c, int64_t size, int64_t window)
{
    const int64_t place = random_int(random, 0, size + 15);
    if (c->content == CRITICAL)
        return place % (size / window) * window + window / 2;
    return replicated(random_chance(random, 50) ? place % size
                                                : place / 16 * 16 - random_int(random, 0, 1),
                      size);
}

/* The general algorithm is slow, so it is tried only where no other takes a case. */
static bool is_tried(const char *algorithm, int checked)
{
    return strcmp(algorithm, "rank-general") != 0 || (checked == 0 && test_backend_is_gpu());
}

/* Checks each algorithm that takes the case, in about `budget` loads each. */
static void check_case(conv_context *ctx, rng *random, const median_case *c, int64_t budget)
{
    conv_rank_desc d = CONV_RANK_DESC_INIT;
    d.border = CONV_BORDER_REPLICATE;
    d.height = c->window_height;
    d.width = c->window_width;
    const rank_shape shape = {
        .height = c->height, .width = c->width, .type = c->type, .form = c->form};
    problem p = rank_create(random, shape, d);
    p.rank.height = d.height; /* A footprint has left these 0. */
    p.rank.width = d.width;
    fill(&p, c->content, random);
    const conv_tensor *in = &p.input.view, *out = &p.output.view;
    int checked = 0;
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    for (int i = 0; (options.algorithm = conv_context_algorithm(ctx, i)); i++) {
        conv_plan *plan;
        if (!is_tried(options.algorithm, checked) ||
            conv_plan_create_rank(ctx, &p.rank, in, out, &options, &plan) != CONV_OK)
            continue;
        tensor_fill(out, random, 2, 100);
        REQUIRE_OK(conv_plan_run(plan, in, out, NULL));
        conv_plan_destroy(plan);
        for (int64_t left = budget; left > 0 && !test_failed(); left -= d.height * d.width) {
            const int64_t y = draw_place(random, c, c->height, d.height),
                          x = draw_place(random, c, c->width, d.width);
            if (!is_median(&p, out, y, x))
                FAIL("%s, %dx%d: output (%d, %d) is not the median", options.algorithm,
                     (int)d.height, (int)d.width, (int)y, (int)x);
        }
        checked++;
    }
    CHECK(checked > 0);
    problem_destroy(&p);
}

static void check_cases(const median_case *cases, int count, int64_t budget)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < count && !test_failed(); i++)
        check_case(ctx, &random, &cases[i], test_scaled((int)budget));
    conv_context_destroy(ctx);
}

TEST(rank_median_large_windows_across_tiles)
{
    static const median_case CASES[] = {
        {CONV_U8, SLOPE, 300, 700, 31, 31, FOOTPRINT_RECTANGLE},
        {CONV_U8, NOISE, 40, 300, 255, 257, FOOTPRINT_RECTANGLE}, /* The largest histogram. */
        {CONV_U8, TWO_VALUES, 300, 90, 256, 257, FOOTPRINT_RECTANGLE},
        {CONV_U16, SLOPE, 450, 330, 101, 101, FOOTPRINT_RECTANGLE},
        {CONV_I16, NOISE, 280, 200, 64, 50, FOOTPRINT_RECTANGLE},
        {CONV_F32, NOISE, 330, 250, 75, 75, FOOTPRINT_ELLIPSE},
        {CONV_F32, SLOPE, 200, 150, 41, 70, FOOTPRINT_RING},
        {CONV_U16, NOISE, 20, 40, 401, 401, FOOTPRINT_ELLIPSE}, /* Squared radii overflow. */
        {CONV_F32, SLOPE, 3, 9000, 1, 2001, FOOTPRINT_RECTANGLE},
        {CONV_F64, CLUSTERS, 150, 130, 33, 33, FOOTPRINT_RECTANGLE},
        {CONV_F64, CLUSTERS, 90, 70, 7, 7, FOOTPRINT_RECTANGLE},
    };
    check_cases(CASES, COUNT_OF(CASES), 3000000);
}

TEST(rank_median_of_constant_and_two_valued_images)
{
    static const median_case CASES[] = {
        {CONV_U8, CONSTANT, 70, 150, 21, 21, FOOTPRINT_RECTANGLE},
        {CONV_U8, TWO_VALUES, 140, 150, 20, 21, FOOTPRINT_RECTANGLE},
        {CONV_F32, CONSTANT, 140, 70, 15, 15, FOOTPRINT_RECTANGLE},
        {CONV_U16, TWO_VALUES, 140, 90, 35, 35, FOOTPRINT_RECTANGLE},
        {CONV_F64, TWO_VALUES, 70, 70, 19, 19, FOOTPRINT_ELLIPSE},
    };
    check_cases(CASES, COUNT_OF(CASES), 1000000);
}

TEST(rank_median_networks_by_the_zero_one_principle)
{
    static const median_case CASES[] = {
        {CONV_U8, CRITICAL, 120, 600, 3, 3, FOOTPRINT_RECTANGLE},
        {CONV_U8, CRITICAL, 500, 1500, 5, 5, FOOTPRINT_RECTANGLE},
        {CONV_U8, CRITICAL, 200, 600, 4, 6, FOOTPRINT_RECTANGLE},
        {CONV_U8, CRITICAL, 224, 700, 7, 7, FOOTPRINT_RECTANGLE},
        {CONV_U8, CRITICAL, 288, 900, 9, 9, FOOTPRINT_RECTANGLE},
        {CONV_U8, CRITICAL, 544, 680, 17, 17, FOOTPRINT_RECTANGLE},
        {CONV_U8, CRITICAL, 528, 300, 33, 1, FOOTPRINT_RECTANGLE},
        {CONV_U8, CRITICAL, 352, 660, 11, 11, FOOTPRINT_ELLIPSE},
    };
    check_cases(CASES, COUNT_OF(CASES), 1000000);
}

/* These are prefetched, and written with non-temporal stores on CPUs that gain by that. */
TEST(rank_median_of_large_frames)
{
    static const median_case CASES[] = {{CONV_F32, SLOPE, 1501, 2048, 3, 3, FOOTPRINT_RECTANGLE},
                                        {CONV_F32, NOISE, 801, 2049, 5, 5, FOOTPRINT_RECTANGLE}};
    check_cases(CASES, COUNT_OF(CASES), 500000);
}
