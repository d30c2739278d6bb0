/* Subpixel positions and angles. */
#include "harness.h"
#include "poses.h"
#include "reference.h"
#include "reference_match.h"
#include "shapes.h"

#include <stdlib.h>

TEST_SCENES(match_subpixel_without_angles, 2, test_scaled(32))
{
    scene s = background_scene(random, i % 5 ? 1 : 3, 80, 84);
    const shape part = random_shape(random, (shape_kind)(i % SHAPE_KINDS), 48, 48 + i % 3);
    scene_add_shape(&s, &part);
    if (i % 3 == 1)
        scene_mask(&s, 0, random, 5);
    conv_hit pose = {.cy = random_real(random, 24, 55), .cx = random_real(random, 25, 58)};
    scene_draw(&s, &part, &pose, random, 3);
    s.options.subpixel = 1;
    s.options.method = i % 7 ? CONV_ZNCC : CONV_SSD;
    s.options.threshold = i % 7 ? 0.7 : NAN;
    check_found(ctx, &s, random, &pose, 1);
    scene_destroy(&s);
}

/* The hardest case for pixel locking: noise, which the shift itself has blurred. */
TEST_SCENES(match_subpixel_of_a_shifted_copy, 1, 1)
{
    scene s = scene_of(noise_image(random, CONV_F32, 1, 70, 70, LAYOUT_PLANAR, 0, 255));
    scene_cut(&s, 10, 12, 48, 48);
    const conv_tensor *frame = &s.frame.view;
    for (int64_t y = 69; y > 0; y--) {
        for (int64_t x = 69; x > 0; x--) {
            double rows[2];
            for (int up = 0; up < 2; up++)
                rows[up] = 0.75 * reference_load(frame, 0, 0, y - up, x) +
                           0.25 * reference_load(frame, 0, 0, y - up, x - 1);
            tensor_store(frame, 0, 0, y, x, (rows[0] + rows[1]) / 2);
        }
    }
    s.options.subpixel = 1;
    s.options.threshold = 0.5;
    check_found(ctx, &s, random, &(conv_hit){.cy = 33.5 + 0.5, .cx = 35.5 + 0.25}, 1);
    scene_destroy(&s);
}

/* Two parts side by side, of one template or of two that start at different levels. */
static scene rotated_scene(rng *random, int number, int64_t side, conv_hit poses[2])
{
    const int64_t cell = side * 17 / 10;
    scene s = background_scene(random, number % 5 == 4 ? 3 : 1, cell, 2 * cell);
    shape parts[2];
    for (int i = 0; i < 2; i++) {
        const shape_kind kind = (shape_kind)((number + 2 * i) % SHAPE_KINDS);
        if (i == 0 || number % 3 == 0) {
            parts[i] = random_shape(random, kind, side, side + random_int(random, 0, side / 5));
            const int index = scene_add_shape(&s, &parts[i]);
            if (kind != SHAPE_GEAR && random_chance(random, 30))
                scene_mask(&s, index, random, 0);
        }
        poses[i] = (conv_hit){.index = s.count - 1,
                              .cy = (double)cell / 2 + random_real(random, -3, 3),
                              .cx = (double)cell * (i + 0.5) + random_real(random, -3, 3),
                              .angle = random_real(random, -180, 180)};
        scene_draw(&s, &parts[s.count - 1], &poses[i], random, 4);
    }
    allow_every_angle(&s);
    return s;
}

TEST_SCENES(match_rotated_parts, 2, test_scaled(16))
{
    conv_hit poses[2];
    const bool is_fine = i % 2 == SHAPE_FINE; /* It has hundreds of angles to try. */
    scene s = rotated_scene(random, i, is_fine ? 48 : random_int(random, 48, 110), poses);
    check_found(ctx, &s, random, poses, 2);
    scene_destroy(&s);
}

/* Some of each part is hidden, so that its score is near the threshold. Returns the hit count. */
static int64_t check_covered_parts(conv_context *ctx, rng *random, int number)
{
    const match_config w = match_config_default(ctx);
    conv_hit poses[2];
    scene s = rotated_scene(random, number, random_int(random, 48, 64), poses);
    for (int part = 0; part < 2; part++) {
        const int64_t width = random_int(random, 8, 30);
        const conv_tensor patch =
            conv_tensor_region(s.frame.view, (int64_t)poses[part].cy - random_int(random, 0, 20),
                               (int64_t)poses[part].cx - 20, 12, width);
        tensor_fill(&patch, random, 100, 170);
    }
    s.options.threshold = 0.75;
    hit_list coarse = {0}, fine = {0};
    const bool ran = search_with(&w, &s, conv_matcher_find, &coarse);
    s.options.exhaustive = 1;
    if (ran && search_with(&w, &s, conv_matcher_find, &fine))
        check_poses(&s, &coarse, &fine);
    free(coarse.at);
    free(fine.at);
    scene_destroy(&s);
    return fine.count;
}

TEST(match_rotated_covered_parts_as_an_exhaustive_search_does)
{
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    int64_t found = 0;
    for (int i = 0; (i < test_scaled(8) || found == 0) && !test_failed(); i++) {
        test_note("scene %d", i);
        found += check_covered_parts(ctx, &random, 2 * i + (i % 4 == 3) * (1 + i / 4 % 2 * 2));
    }
    conv_context_destroy(ctx);
}

/* In these scenes, the top level's optimum is nearer to another tooth than to the true one. */
TEST_SCENES(match_rotated_covered_gears_keep_their_tooth, 2, 8)
{
    static const uint64_t SEEDS[] = {
        17625880088628106746u, 12802910701488002531u, 11427361922505620574u, 11971870015654653037u,
        6405900749776632451u,  15627921592557184396u, 13134717836912924873u, 10205273564917527784u};
    *random = (rng){SEEDS[i]};
    CHECK_EQUAL(check_covered_parts(ctx, random, SHAPE_KINDS + SHAPE_GEAR), 2);
}

/* In this scene, a whole Gauss-Newton step at the top level jumps over one part's peak. */
TEST_SCENES(match_rotated_covered_fine_texture_is_not_lost, 2, 1)
{
    *random = (rng){9522308199147510215u};
    CHECK_EQUAL(check_covered_parts(ctx, random, 4 * SHAPE_KINDS + SHAPE_FINE), 2);
}

/* One part, near the middle of a frame that gets 30% brighter from the part's top to its bottom. */
static scene unevenly_lit_scene(rng *random, const shape *part, conv_hit *pose)
{
    scene s = scene_of(noise_image(random, CONV_F32, 1, 100, 100, LAYOUT_PLANAR, 60, 100));
    *pose = (conv_hit){.cy = 49.3, .cx = 50.2, .angle = random_real(random, -15, 15)};
    scene_add_shape(&s, part);
    scene_draw(&s, part, pose, random, 2);
    const conv_tensor frame = s.frame.view;
    FOR_EACH_ROW (frame, n, c, y)
        for (int64_t x = 0; x < frame.size[3]; x++)
            tensor_store(&frame, n, c, y, x,
                         reference_load(&frame, n, c, y, x) * (0.7 + 0.006 * (double)y));
    s.options.angle_from = -20;
    s.options.angle_to = 20;
    s.options.threshold =
        reference_score_of_pose(CONV_ZNCC, &s.parts[0], &frame, pose->cy, pose->cx, pose->angle) -
        0.05;
    return s;
}

TEST_SCENES(match_rotated_under_uneven_light, 1, test_scaled(12))
{
    const shape part = random_shape(random, i % 2 ? SHAPE_GEAR : SHAPE_BLOCKS, 56, 56);
    conv_hit pose;
    scene s = unevenly_lit_scene(random, &part, &pose);
    check_found(ctx, &s, random, &pose, 1);
    scene_destroy(&s);
}

/* Little fixes a pose along the stripes. Alignment alone drifts off a third of these parts. */
TEST(match_rotated_stripes_under_uneven_light)
{
    conv_context *ctx = test_context(1);
    const match_config w = match_config_default(ctx);
    rng random = {test_seed()};
    int lost = 0;
    for (int i = 0; i < 50 + test_scaled(150); i++) {
        shape stripes = random_shape(&random, SHAPE_SMOOTH, 56, 56);
        for (int t = 0; t < SHAPE_TERMS; t++)
            stripes.term[t].angle = random_real(&random, -0.1, 0.1);
        conv_hit pose;
        scene s = unevenly_lit_scene(&random, &stripes, &pose);
        hit_list hits = {0};
        lost += !search_with(&w, &s, conv_matcher_find, &hits) || hits.count == 0;
        free(hits.at);
        scene_destroy(&s);
    }
    CHECK_EQUAL(lost, 0);
    conv_context_destroy(ctx);
}

TEST(match_rotated_within_a_range)
{
    static const struct {
        double from, to, angle;
        int count;
        conv_method method;
    } CASES[] = {{-180, 180, 179.95, 1, CONV_ZNCC}, {-180, 180, -179.9, 1, CONV_ZNCC},
                 {170, 190, -175, 1, CONV_ZNCC},    {0, 360, -40, 1, CONV_ZNCC},
                 {-10, 10, 10, 1, CONV_ZNCC},       {90, 90, 90, 1, CONV_ZNCC},
                 {-10, 10, 60, 0, CONV_ZNCC},       {0, 45, 30, 1, CONV_NCC},
                 {0, 45, 30, 1, CONV_SSD}};
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        test_note("%g within %g to %g", CASES[i].angle, CASES[i].from, CASES[i].to);
        conv_hit pose = {.cy = 54.3, .cx = 61.8, .angle = CASES[i].angle};
        scene s = one_part_scene(&random, 110, 120, 60, 64, &pose);
        s.options.angle_from = CASES[i].from;
        s.options.angle_to = CASES[i].to;
        s.options.method = CASES[i].method;
        s.options.max_hits = 1;
        s.find = (conv_find_options){sizeof s.find, NULL, 5, 7, 100, 110, 0};
        check_found(ctx, &s, &random, &pose, CASES[i].count);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

/* The upright search finds this part, whose rim then has twenty pixels to go to its true pose. */
TEST_SCENES(match_follows_a_large_part_far_beyond_the_range, 1, 4)
{
    conv_hit pose = {.cy = 170.3, .cx = 168.8, .angle = i % 2 ? 9 : -9};
    scene s = one_part_scene(random, 340, 340, 260, 260, &pose);
    s.options.angle_from = i < 2 ? -7 : -1;
    s.options.angle_to = -s.options.angle_from;
    s.options.threshold =
        reference_score_of_pose(CONV_ZNCC, s.parts, &s.frame.view, 170.5, 168.5, 0) - 0.01;
    s.options.max_hits = 1;
    hit_list hits = find_in_any_memory(ctx, &s, random);
    if (CHECK_EQUAL(hits.count, 1)) {
        CHECK_THAT(hypot(hits.at->cy - pose.cy, hits.at->cx - pose.cx), <, 0.1);
        CHECK_THAT(fabs(hits.at->angle - pose.angle), <, 0.2);
    }
    free(hits.at);
    scene_destroy(&s);
}

/* Most of the frame passes, so most poses are deferred. None may be reported in that state. */
TEST_SCENES(match_refines_every_hit_of_a_low_threshold, 2, 1)
{
    conv_hit pose = {.cy = 64.3, .cx = 71.8, .angle = 40};
    scene s = one_part_scene(random, 200, 240, 60, 64, &pose);
    allow_every_angle(&s);
    s.options.method = CONV_NCC;
    s.options.threshold = 0.5;
    hit_list hits = find_in_any_memory(ctx, &s, random);
    if (CHECK_THAT(hits.count, >, 5))
        check_poses(&s, &(hit_list){.at = hits.at, .count = 1},
                    &(hit_list){.at = &pose, .count = 1});
    for (int64_t k = 0; k < hits.count; k++) {
        CHECK_EQUAL(hits.at[k].line, 0);
        CHECK_THAT(hits.at[k].score, >=, s.options.threshold);
    }
    free(hits.at);
    scene_destroy(&s);
}

TEST_SCENES(match_rotated_at_the_edges, 2, test_scaled(4))
{
    const int64_t side = random_int(random, 48, 100), size = 3 * side + i;
    scene s = background_scene(random, 1, size, size);
    const shape part = random_shape(random, i % 2 ? SHAPE_SMOOTH : SHAPE_BLOCKS, side, side);
    scene_mask(&s, scene_add_shape(&s, &part), random, 0);
    const double near = (double)side / 2, far = (double)(size - 1) - near;
    conv_hit poses[4];
    for (int k = 0; k < 4; k++) {
        poses[k] = (conv_hit){.cy = k / 2 ? far : near,
                              .cx = k % 2 ? far : near,
                              .angle = random_real(random, -180, 180)};
        scene_draw(&s, &part, &poses[k], random, 2);
    }
    allow_every_angle(&s);
    check_found(ctx, &s, random, poses, 4);
    scene_destroy(&s);
}

/* Upright boxes of these bars would overlap almost wholly; the rotated ones do not touch. */
TEST_SCENES(match_rotated_boxes_decide_the_overlap, 1, 1)
{
    scene s = background_scene(random, 1, 260, 150);
    const shape bar = random_shape(random, SHAPE_SMOOTH, 48, 200);
    scene_add_shape(&s, &bar);
    conv_hit poses[] = {{.cy = 125.2, .cx = 47.4, .angle = 84},
                        {.cy = 130, .cx = 101, .angle = 84}};
    for (int k = 0; k < 2; k++)
        scene_draw(&s, &bar, &poses[k], random, 2);
    s.options.angle_from = 70;
    s.options.angle_to = 110;
    s.options.max_overlap = 0;
    check_found(ctx, &s, random, poses, 2);

    poses[1].cx = poses[0].cx + 44; /* Now the second covers a little of the first. */
    scene_draw(&s, &bar, &poses[0], random, 2);
    scene_draw(&s, &bar, &poses[1], random, 2);
    check_found(ctx, &s, random, &poses[1], 1);
    scene_destroy(&s);
}
