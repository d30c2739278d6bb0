/* CCORR on hard data: a pixel outside a window, or outside its mask, never matters. */
#include "hard_data.h"
#include "harness.h"
#include "match_config.h"
#include "reference.h"

#include <stdlib.h>

static scene ccorr_scene(rng *random, int64_t channels, int64_t h, int64_t w, double low,
                         double high)
{
    scene s = scene_of(noise_image(random, CONV_F32, channels, h, w, LAYOUT_PLANAR, low, high));
    s.options.method = CONV_CCORR;
    return s;
}

TEST(match_ccorr_maps_on_hard_data)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 4 + test_scaled(60) && !test_failed(); i++) {
        const int64_t channels = random_chance(&random, 25) ? 3 : 1;
        const int64_t side = random_int(&random, 6, 16);
        scene s = ccorr_scene(&random, channels, 50, 90, 0, 1);
        tensor_fill_hard(&s.frame.view, &random);
        scene_add(&s, noise_image(&random, CONV_F32, channels, side, side + 3, LAYOUT_PLANAR,
                                  i % 3 ? 0 : -0.002, 0.002));
        if (i % 2)
            scene_mask(&s, 0, &random, 10);
        s.map.same_size = random_chance(&random, 30);
        test_note("Problem %d", i);
        check_maps(ctx, &s, &random);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

TEST(match_ccorr_finds_the_best_beside_a_fill_value)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int masked = 0; masked < 2; masked++) {
        scene s = ccorr_scene(&random, 1, 100, 160, 0.01, 0.02);
        const conv_tensor strip = conv_tensor_region(s.frame.view, 0, 0, 100, 30);
        tensor_fill(&strip, &random, -9999, -9999);
        scene_cut(&s, 40, 70, 24, 24);
        if (masked)
            scene_mask(&s, 0, &random, 0);
        CHECK_EQUAL(check_hits(ctx, &s), 1);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

/* The weights add up to 0, so a score is small beside the rounding errors of the offset. */
TEST(match_ccorr_finds_a_hit_at_its_threshold_on_a_large_offset)
{
    enum { SIDE = 24, TOP = 30, LEFT = 41 };
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 10 && !test_failed(); i++) {
        const int64_t channels = i % 3 ? 1 : 3;
        const double offset = i % 2 ? 1e6 : -1e6;
        scene s = ccorr_scene(&random, channels, 80, 100, offset, offset + 2);
        scene_add(&s, noise_image(&random, CONV_F32, channels, SIDE, SIDE, LAYOUT_PLANAR, -1, 1));
        const conv_tensor *weights = &s.images[0].view;
        double score = 0;
        for (int at = 0; at < channels * SIDE * SIDE; at++) {
            const int c = at / (SIDE * SIDE), y = at / SIDE % SIDE, x = at % SIDE;
            const double weight = (x % 2 ? -1 : 1) * reference_load(weights, 0, c, y, x - x % 2);
            const float sample = (float)(offset + 2 * weight);
            tensor_store(weights, 0, c, y, x, weight);
            tensor_store(&s.frame.view, 0, c, TOP + y, LEFT + x, sample);
            score += weight * sample;
        }
        s.options.threshold = score - 1e-4;
        hit_list hits;
        if (search_with(&(match_config){ctx, NULL, IN_PLACE, 0}, &s, conv_matcher_find, &hits) &&
            CHECK_EQUAL(hits.count, 1))
            CHECK(hits.at[0].y == TOP && hits.at[0].x == LEFT);
        free(hits.at);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

/* The scores of the noise have a standard deviation of 54, and the threshold is six of those. */
TEST(match_ccorr_passes_no_noise_of_a_dark_u16_frame)
{
    enum { SIDE = 48 };
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    scene s = scene_of(noise_image(&random, CONV_U16, 1, 150, 150, LAYOUT_PLANAR, 0, 0));
    scene_add(&s, noise_image(&random, CONV_F32, 1, SIDE, SIDE, LAYOUT_PLANAR, 0, 0));
    for (int at = 0; at < 150 * 150; at++)
        tensor_store(&s.frame.view, 0, 0, at / 150, at % 150,
                     (double)random_int(&random, 100, 103));
    for (int at = 0; at < SIDE * SIDE; at += 2) {
        const double weight = random_chance(&random, 50) ? 1 : -1;
        tensor_store(&s.images[0].view, 0, 0, at / SIDE, at % SIDE, weight);
        tensor_store(&s.images[0].view, 0, 0, at / SIDE, at % SIDE + 1, -weight);
    }
    s.options.method = CONV_CCORR;
    s.options.threshold = 324;
    s.options.max_candidates = 1;
    hit_list hits;
    if (search_with(&(match_config){ctx, NULL, IN_PLACE, 0}, &s, conv_matcher_find, &hits))
        CHECK_EQUAL(hits.count, 0);
    free(hits.at);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

/* Eight templates of one size and threshold share strips of 32 MB, of which this takes two. */
TEST(large_ccorr_search_joins_its_strips)
{
    enum { TEMPLATES = 8, HEIGHT = 1102, WIDTH = 1000 };
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    scene s = ccorr_scene(&random, 1, HEIGHT, WIDTH, -0.01, 0.01);
    for (int k = 0; k < TEMPLATES; k++) {
        scene_add(&s, noise_image(&random, CONV_F32, 1, 12, 12, LAYOUT_PLANAR, -1, 1));
        scene_paste(&s, k, 542 + k, 100 * k, &random, 0);
    }
    s.options.threshold = 30;
    s.options.max_overlap = 1;
    hit_list hits;
    if (search_with(&(match_config){ctx, NULL, IN_PLACE, 0}, &s, conv_matcher_find, &hits))
        CHECK_EQUAL(hits.count, TEMPLATES);
    for (int64_t i = 0; hits.at && i < hits.count; i++) {
        CHECK_EQUAL(hits.at[i].y, 542 + hits.at[i].index);
        CHECK_EQUAL(hits.at[i].x, 100 * hits.at[i].index);
    }
    free(hits.at);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}
