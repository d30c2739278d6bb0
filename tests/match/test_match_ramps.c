/* Frames on which far more positions tie than `max_candidates`, searched for their best hits. */
#include "harness.h"
#include "poses.h"
#include "reference.h"
#include "reference_match.h"

#include <stdlib.h>

enum { HEIGHT = 150, WIDTH = 200, SIDE = 12 };

/* A step edge, and a ramp that is exact in u16 and has rounding errors in f32. */
static scene ramp_scene(rng *random, conv_type type)
{
    scene s = scene_of(noise_image(random, type, 1, HEIGHT, WIDTH, layout_any(random), 0, 0));
    const conv_tensor frame = s.frame.view;
    FOR_EACH_ROW (frame, n, c, y)
        for (int64_t x = 0; x < WIDTH; x++)
            tensor_store(&frame, n, c, y, x, (type == CONV_F32 ? 0.37 : 1) * (double)x);
    scene_add(&s, noise_image(random, CONV_U8, 1, SIDE, SIDE, LAYOUT_PLANAR, 0, 0));
    const conv_tensor right = conv_tensor_region(s.parts[0].image, 0, SIDE / 2, SIDE, SIDE / 2);
    tensor_fill(&right, random, 200, 200);
    s.options.max_candidates = 300;
    return s;
}

TEST(match_the_best_hit_on_a_ramp)
{
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    for (int i = 0; i < 2; i++) {
        scene s = ramp_scene(&random, i ? CONV_F32 : CONV_U16);
        s.options.max_hits = 1;
        const double score = reference_score_at(CONV_ZNCC, s.parts, &s.frame.view, 0, 0).value;
        FOR_EACH_MATCH_CONFIG(w, ctx)
        {
            test_note("ramp %d, configuration %d", i, w.index);
            hit_list hits;
            if (search_with(&w, &s, conv_matcher_find, &hits) && CHECK_EQUAL(hits.count, 1)) {
                CHECK_THAT(fabs(hits.at->score - score), <, 1e-5);
                /* The plateau's first position. */
                CHECK(hits.at->y == 0 && (i || hits.at->x == 0));
            }
            free(hits.at);
        }
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

/* The second template is shorter, and one of its copies lies below the last row of the first. */
TEST(match_parts_ahead_of_the_ramp_that_they_lie_on)
{
    static const int PLACES[][3] = {{0, 0, 20}, {0, 71, 100}, {0, 138, 50}, {1, 146, 180}};
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    scene s = ramp_scene(&random, CONV_F32);
    scene_add(&s, noise_image(&random, CONV_U8, 1, 4, 9, LAYOUT_PLANAR, 0, 255));
    const conv_tensor grain = conv_tensor_region(s.parts[0].image, 0, 0, SIDE, 2);
    tensor_fill(&grain, &random, 0, 20); /* So that its copies are single peaks. */
    for (int i = 0; i < COUNT_OF(PLACES); i++)
        scene_paste(&s, PLACES[i][0], PLACES[i][1], PLACES[i][2], &random, 0);
    s.options.max_hits = COUNT_OF(PLACES) + 3;
    FOR_EACH_MATCH_CONFIG(w, ctx)
    {
        test_note("configuration %d", w.index);
        hit_list hits;
        if (search_with(&w, &s, conv_matcher_find, &hits) &&
            CHECK_EQUAL(hits.count, s.options.max_hits))
            for (int i = 0; i < COUNT_OF(PLACES); i++)
                CHECK(hits.at[i].index == PLACES[i][0] && hits.at[i].y == PLACES[i][1] &&
                      hits.at[i].x == PLACES[i][2] && hits.at[i].score == 1);
        free(hits.at);
    }
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

/* Noise passes a low threshold everywhere, on any scorer. */
TEST(match_the_best_hits_of_more_candidates_than_are_held)
{
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    for (int i = 0; i < 3; i++) {
        test_note("case %d", i);
        scene s = scene_of(noise_image(&random, CONV_U8, 1, 90, 70, layout_any(&random), 0, 255));
        for (int k = 0; k < 2; k++)
            scene_add(&s, noise_image(&random, CONV_U8, 1, 5 + 4 * k, 7, LAYOUT_PLANAR, 0, 255));
        s.options.method = i == 2 ? CONV_SSD : CONV_ZNCC;
        s.options.threshold = i == 2 ? 1e9 : 0;
        s.options.per_template = i == 1;
        s.options.max_hits = 5;
        s.options.max_candidates = 200;
        CHECK_EQUAL(check_hits(ctx, &s), i == 1 ? 10 : 5);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

TEST(match_rotated_best_hit_on_a_ramp)
{
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    scene s = ramp_scene(&random, CONV_F32);
    s.options.max_hits = 1;
    s.options.angle_from = -10;
    s.options.angle_to = 10;
    hit_list hits = find_in_any_memory(ctx, &s, &random);
    if (CHECK_EQUAL(hits.count, 1))
        CHECK_THAT(hits.at->score, >=,
                   reference_score_at(CONV_ZNCC, s.parts, &s.frame.view, 0, 0).value - 1e-5);
    free(hits.at);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}
