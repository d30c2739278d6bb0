/* Every method on frames whose samples are huge, tiny, or of a wide range. */
#include "hard_data.h"
#include "harness.h"
#include "match_config.h"

#include <float.h>

/* The index runs through the methods, with and without a mask. */
static scene noise_scene(rng *random, int index, double level)
{
    static const conv_method methods[] = {CONV_ZNCC, CONV_NCC, CONV_SSD, CONV_CCORR};
    const int64_t channels = random_chance(random, 25) ? 3 : 1, side = random_int(random, 6, 16);
    scene s = scene_of(noise_image(random, CONV_F32, channels, 50, 90, LAYOUT_PLANAR, 0, level));
    s.options.method = methods[index % 4];
    scene_add(&s, noise_image(random, CONV_F32, channels, side, side + 3, LAYOUT_PLANAR, 0, 0.002));
    if (index / 4 % 2)
        scene_mask(&s, 0, random, 10);
    s.map.same_size = random_chance(random, 30);
    test_note("Problem %d", index);
    return s;
}

TEST(match_maps_on_hard_data)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 8 + test_scaled(100) && !test_failed(); i++) {
        scene s = noise_scene(&random, i, 1);
        tensor_fill_hard(&s.frame.view, &random);
        check_maps(ctx, &s, &random);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

TEST(match_maps_beside_huge_fills_and_on_extreme_scales)
{
    static const struct {
        double level, fill;
    } frames[] = {{1, 1e15}, {1, 1e30}, {1, -FLT_MAX}, {1e30, 9.97e36}, {1e16, 0}, {1e-20, 0}};
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 8 * COUNT_OF(frames) && !test_failed(); i++) {
        scene s = noise_scene(&random, i, frames[i / 8].level);
        const conv_tensor half = conv_tensor_region(s.frame.view, 0, 0, 50, 45);
        tensor_fill(&half, &random, frames[i / 8].fill, frames[i / 8].fill);
        check_maps(ctx, &s, &random);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

/* The error near an outlier must not make every peak of its tile a candidate. */
TEST(match_masked_ccorr_has_few_candidates_among_outliers)
{
    if (test_backend_is_gpu()) {
        test_skip("it is about the CPU's tiles");
        return;
    }
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 2; i++) {
        scene s = scene_of(noise_image(&random, CONV_F32, 1, 100, 160, LAYOUT_PLANAR, 0, 1));
        scene_add(&s, noise_image(&random, CONV_F32, 1, 12, 12, LAYOUT_PLANAR, 50, 100));
        scene_mask(&s, 0, &random, 0);
        scene_paste(&s, 0, 40, 70, &random, 0);
        for (int64_t x = 20; x < 160; x += 40)
            tensor_store(&s.frame.view, 0, 0, 20, x, i ? -1e30 : -1e12);
        s.options.method = CONV_CCORR;
        s.options.threshold = 5e5;
        s.options.max_candidates = 100;
        CHECK_EQUAL(check_hits(ctx, &s), 1);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}
