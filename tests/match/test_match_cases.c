/* Frames that matchers are known to get wrong. */
#include "harness.h"
#include "match_config.h"
#include "reference.h"

#include <stdlib.h>

static void fill_box(const scene *s, int64_t y, int64_t x, int64_t h, int64_t w, rng *random,
                     double low, double high)
{
    const conv_tensor box = conv_tensor_region(s->frame.view, y, x, h, w);
    tensor_fill(&box, random, low, high);
}

static scene noise_scene(rng *random, conv_type type, int64_t h, int64_t w, double low, double high)
{
    return scene_of(noise_image(random, type, 1, h, w, LAYOUT_PLANAR, low, high));
}

/* Checks the maps and the hits, and that there are `hits` of those. Destroys the scene. */
static void check_scene(scene *s, rng *random, int64_t hits)
{
    conv_context *ctx = test_context(2);
    check_maps(ctx, s, random);
    CHECK_EQUAL(check_hits(ctx, s), hits);
    conv_context_destroy(ctx);
    scene_destroy(s);
}

TEST(match_on_a_large_offset)
{
    rng random = {test_seed()};
    scene s = noise_scene(&random, CONV_F32, 70, 90, 0, 1);
    FOR_EACH_ROW (s.frame.view, n, c, y)
        for (int64_t x = 0; x < 90; x++)
            tensor_store(&s.frame.view, n, c, y, x, (double)(60000 + random_int(&random, 0, 7)));
    scene_cut(&s, 20, 30, 16, 16);
    s.options.threshold = 1;
    check_scene(&s, &random, 1);
}

/* The margin that a search allows for its error has no place in a map. */
TEST(match_maps_ignore_the_threshold)
{
    rng random = {test_seed()};
    scene s = noise_scene(&random, CONV_U8, 50, 60, 200, 255);
    conv_context *ctx = test_context(1);
    const int dot = scene_add(&s, noise_image(&random, CONV_U8, 1, 32, 32, LAYOUT_PLANAR, 0, 0));
    tensor_store(&s.parts[dot].image, 0, 0, 5, 7, 100);
    s.options.method = CONV_CCORR;
    s.options.threshold = 1;
    check_maps(ctx, &s, &random);
    conv_context_destroy(ctx);
    scene_destroy(&s);
}

TEST(match_on_samples_near_the_largest_float)
{
    rng random = {test_seed()};
    scene s = noise_scene(&random, CONV_F32, 24, 30, 0, 2.5e38);
    scene_cut(&s, 3, 4, 16, 16);
    check_scene(&s, &random, 1);
}

TEST(match_on_a_half_black_frame)
{
    rng random = {test_seed()};
    for (int i = 0; i < 4; i++) {
        scene s = noise_scene(&random, i < 2 ? CONV_U8 : CONV_F32, 60, 100, 0, 255);
        fill_box(&s, 0, 0, 60, 50, &random, 0, 0);
        fill_box(&s, 30, 70, 30, 30, &random, 201.3, 201.3);
        scene_cut(&s, 5, 60, 13, 12);
        if (i % 2)
            scene_mask(&s, 0, &random, 10);
        check_scene(&s, &random, 1);
    }
}

TEST(match_a_faint_area_beside_a_bright_one)
{
    rng random = {test_seed()};
    static const struct {
        conv_type type;
        double low, high, bright;
    } FRAMES[] = {{CONV_U8, 0, 1, 255},
                  {CONV_U16, 100, 102, 65535},
                  {CONV_U16, 65533, 65535, 65535},
                  {CONV_F32, 0, 1e-4, 1e5}};
    for (int i = 0; i < 2 * COUNT_OF(FRAMES); i++) {
        test_note("frame %d", i / 2);
        scene s = noise_scene(&random, FRAMES[i / 2].type, 50, 90, 0, FRAMES[i / 2].bright);
        fill_box(&s, 0, 40, 50, 50, &random, FRAMES[i / 2].low, FRAMES[i / 2].high);
        scene_cut(&s, 20, 42, 12, 11);
        if (i % 2)
            scene_mask(&s, 0, &random, 0);
        check_scene(&s, &random, 1);
    }
}

TEST(match_beside_values_that_are_not_finite)
{
    rng random = {test_seed()};
    for (int i = 0; i < 8; i++) {
        test_note("method %d", i / 2);
        scene s = noise_scene(&random, CONV_F32, 50, 70, -1, 1);
        s.options.method = (conv_method)(i / 2);
        scene_cut(&s, 20, 30, 10, 11);
        tensor_store(&s.frame.view, 0, 0, 25, 41, NAN);
        tensor_store(&s.frame.view, 0, 0, 5, 5, INFINITY);
        if (i % 2) {
            scene_mask(&s, 0, &random, 0);
            tensor_store(&s.frame.view, 0, 0, 20, 30, NAN);
            tensor_store(&s.parts[0].image, 0, 0, 0, 0, NAN);
        }
        s.map.stretch = i == 4;
        check_scene(&s, &random, 1);
    }
}

TEST(match_twelve_objects_in_every_type)
{
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    scene s = noise_scene(&random, CONV_U8, 70, 100, 0, 255);
    scene_add(&s, noise_image(&random, CONV_U8, 1, 11, 13, LAYOUT_PLANAR, 0, 255));
    for (int i = 0; i < 12; i++)
        scene_paste(&s, 0, i / 4 * 59 / 2, i % 4 * 29, &random, 30);
    hit_list expected = scene_hits(&s), hits;
    CHECK_EQUAL(expected.count, 12);

    const guarded bytes = s.frame;
    for (int type = 0; type < 3; type++) {
        s.frame = noise_image(&random, (conv_type)type, 1, 70, 100, LAYOUT_PLANAR, 0, 0);
        FOR_EACH_ROW (bytes.view, n, c, y)
            for (int64_t x = 0; x < 100; x++)
                tensor_store(&s.frame.view, n, c, y, x, reference_load(&bytes.view, n, c, y, x));
        FOR_EACH_MATCH_CONFIG(w, ctx)
        {
            if (search_with(&w, &s, conv_matcher_find, &hits))
                check_same_hits(&hits, &expected);
            free(hits.at);
        }
        guarded_destroy(&s.frame);
    }
    s.frame = bytes;
    free(expected.at);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

TEST(match_gives_a_plateau_its_first_position)
{
    rng random = {test_seed()};
    for (int i = 0; i < 2; i++) {
        scene s = noise_scene(&random, CONV_U8, 600, 24, 10, 10);
        for (int x = 8; x < 16; x++) {
            const double value = (double)random_int(&random, 50, 255);
            fill_box(&s, 0, x, 600, 1, &random, value, value);
        }
        scene_cut(&s, 300, 7, 5, 10);
        s.options.method = i ? CONV_SSD : CONV_ZNCC;
        s.options.threshold = i ? 0 : 0.99;
        check_scene(&s, &random, 1);
    }
}

TEST(match_orders_equal_hits_by_template_and_position)
{
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    scene s = noise_scene(&random, CONV_U8, 60, 60, 0, 255);
    for (int i = 0; i < 2; i++)
        scene_add(&s, noise_image(&random, CONV_U8, 1, 8, 9, LAYOUT_PLANAR, 0, 255));
    static const int PLACES[][3] = {{0, 20, 5}, {0, 20, 40}, {0, 50, 0}, {1, 0, 51}, {1, 35, 20}};
    for (int i = 0; i < COUNT_OF(PLACES); i++)
        scene_paste(&s, PLACES[i][0], PLACES[i][1], PLACES[i][2], &random, 0);
    hit_list hits;
    FOR_EACH_MATCH_CONFIG(w, ctx)
    {
        if (search_with(&w, &s, conv_matcher_find, &hits) && CHECK_EQUAL(hits.count, 5))
            for (int i = 0; i < 5; i++)
                CHECK(hits.at[i].index == PLACES[i][0] && hits.at[i].y == PLACES[i][1] &&
                      hits.at[i].x == PLACES[i][2] && hits.at[i].score == 1);
        free(hits.at);
    }
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

TEST(match_on_a_strip_70000_long)
{
    rng random = {test_seed()};
    for (int tall = 0; tall < 2; tall++) {
        scene s = noise_scene(&random, CONV_U8, tall ? 70000 : 7, tall ? 7 : 70000, 0, 255);
        scene_add(&s, noise_image(&random, CONV_U8, 1, 6, 6, LAYOUT_PLANAR, 0, 255));
        static const int64_t PLACES[] = {0, 32767, 65535, 69994};
        for (int i = 0; i < COUNT_OF(PLACES); i++)
            scene_paste(&s, 0, tall ? PLACES[i] : i % 2, tall ? i % 2 : PLACES[i], &random, 10);
        s.options.threshold = 0.95;
        check_scene(&s, &random, 4);
    }
}

TEST(match_a_template_as_large_as_the_frame)
{
    rng random = {test_seed()};
    scene s = noise_scene(&random, CONV_U16, 150, 210, 0, 4095);
    scene_cut(&s, 0, 0, 150, 210);
    scene_cut(&s, 3, 1, 145, 206);
    s.options.max_overlap = 1;
    check_scene(&s, &random, 2);
}

TEST(match_frames_of_changing_sizes)
{
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    scene s = noise_scene(&random, CONV_U8, 480, 640, 0, 255);
    scene_cut(&s, 100, 200, 12, 12);
    conv_matcher *matcher;
    REQUIRE_OK(conv_matcher_create(ctx, s.parts, 1, NULL, &matcher));
    static const int64_t VIEWS[][4] = {
        {50, 60, 227, 333}, {0, 0, 480, 640}, {100, 200, 12, 12}, {51, 61, 227, 333}};
    for (int i = 0; i < COUNT_OF(VIEWS); i++) {
        const int64_t *at = VIEWS[i];
        const conv_tensor view = conv_tensor_region(s.frame.view, at[0], at[1], at[2], at[3]);
        size_t count;
        conv_hit hit;
        CHECK_OK(conv_matcher_find(matcher, &view, NULL, &count));
        if (CHECK_EQUAL(count, 1) && conv_matcher_hits(matcher, &hit, sizeof hit, 1))
            CHECK(hit.y == (double)(100 - at[0]) && hit.x == (double)(200 - at[1]));
    }
    conv_matcher_destroy(matcher);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}
