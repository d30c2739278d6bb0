/* Frames with large regions of low variance, which the FFT scorer must centre again or clear. */
#include "harness.h"
#include "match_config.h"
#include "reference.h"

enum { HEIGHT = 110, WIDTH = 180, SIDE = 14 };

typedef enum frame_kind { PLATEAUS, FADE, HOT_PIXEL, HOLE, FRAME_KINDS } frame_kind;

static float sample_of(frame_kind kind, int64_t c, int64_t y, int64_t x, float noise)
{
    const int64_t plateau = y / 55 * 3 + x / 60;
    if (kind == PLATEAUS) /* Two are flat: one grey, and one coloured. */
        return (float)(plateau * 7 % 6 * 9000 + (plateau == 4) * c) +
               (plateau % 3 == 1 ? 0 : noise);
    if (kind == FADE)
        return (1 + noise) * expf(-0.1f * (float)x);
    if (kind == HOT_PIXEL)
        return y == 60 && x == 90 && c == 0 ? 1e18f : noise;
    return y > 50 && x > 120 && c == 0 ? NAN : x < 60 ? 60000 * noise : 100 + noise;
}

static scene scene_in(frame_kind kind, int64_t channels, rng *random)
{
    scene s = scene_of(noise_image(random, CONV_F32, channels, HEIGHT, WIDTH, LAYOUT_PLANAR, 0, 1));
    for (int64_t c = 0; c < channels; c++)
        for (int64_t y = 0; y < HEIGHT; y++)
            for (int64_t x = 0; x < WIDTH; x++) {
                float *sample = reference_address(&s.frame.view, 0, c, y, x);
                *sample = sample_of(kind, c, y, x, *sample);
            }
    scene_cut(&s, 20, 130, SIDE, SIDE);
    scene_mask(&s, scene_cut(&s, 22, 133, SIDE, SIDE + 3), random, 0);
    return s;
}

TEST(match_large_low_variance_regions_at_many_offsets)
{
    static const conv_method METHODS[] = {CONV_ZNCC, CONV_NCC, CONV_SSD};
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < FRAME_KINDS * COUNT_OF(METHODS); i++) {
        test_note("frame %d, method %d", i % FRAME_KINDS, METHODS[i / FRAME_KINDS]);
        scene s = scene_in(i % FRAME_KINDS, i % FRAME_KINDS == PLATEAUS ? 2 : 1, &random);
        s.options.method = METHODS[i / FRAME_KINDS];
        s.map.same_size = i % 3 == 1;
        check_maps(ctx, &s, &random);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

TEST(match_templates_of_far_different_sizes_across_tiles)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    scene s = scene_of(noise_image(&random, CONV_U8, 1, 76, 640, LAYOUT_PLANAR, 0, 255));
    scene_cut(&s, 3, 500, 70, 5);
    scene_cut(&s, 40, 20, 6, 7);
    scene_cut(&s, 60, 300, 4, 90);
    scene_cut(&s, 10, 200, 9, 20);
    s.options.threshold = 0.95;
    CHECK_EQUAL(check_hits(ctx, &s), s.count);
    s.map.same_size = 1;
    check_maps(ctx, &s, &random);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}
