/* Rotated parts beside what must not matter: plain paper, glare, edges, and each other. */
#include "harness.h"
#include "poses.h"
#include "reference.h"
#include "reference_match.h"
#include "shapes.h"

#include <stdlib.h>

static const double DEGREE = 3.14159265358979323846 / 180;

typedef struct offset {
    double y, x;
} offset;

/* A pixel of the frame, from the centre of a part and along its axes. */
static offset within_part(const conv_hit *pose, int64_t row, int64_t column)
{
    const double cosine = cos(pose->angle * DEGREE), sine = sin(pose->angle * DEGREE);
    const double down = (double)row - pose->cy, right = (double)column - pose->cx;
    return (offset){down * cosine + right * sine, right * cosine - down * sine};
}

static scene plain_scene(rng *random, conv_type type, int64_t h, int64_t w, double value)
{
    return scene_of(noise_image(random, type, 1, h, w, layout_any(random), value, value));
}

/* Copies the first template to a pose that puts it on whole pixels. */
static void paste_exactly(const scene *s, const conv_hit *pose)
{
    const conv_tensor frame = s->frame.view, *part = &s->parts[0].image;
    FOR_EACH_ROW (frame, n, c, row) {
        for (int64_t column = 0; column < frame.size[3]; column++) {
            const offset at = within_part(pose, row, column);
            const int64_t y = lround(at.y + (double)(part->size[2] - 1) / 2);
            const int64_t x = lround(at.x + (double)(part->size[3] - 1) / 2);
            if (y >= 0 && y < part->size[2] && x >= 0 && x < part->size[3])
                tensor_store(&frame, n, c, row, column, reference_load(part, n, c, y, x));
        }
    }
}

TEST_SCENES(match_rotated_exact_copies_of_faint_parts_on_white_and_black, 2, 4 + test_scaled(28))
{
    scene s = plain_scene(random, CONV_U8, 110, 110, i / 4 % 2 ? 0 : 255);
    const int64_t h = 2 * random_int(random, 12, 32), w = 2 * random_int(random, 12, 32);
    const shape part = random_shape(random, i % 3 ? SHAPE_BLOCKS : SHAPE_SMOOTH, h, w);
    const conv_tensor image = s.parts[scene_add_shape(&s, &part)].image;
    FOR_EACH_ROW (image, n, c, y)
        for (int64_t x = 0; x < w; x++)
            tensor_store(&image, n, c, y, x, 110 + reference_load(&image, n, c, y, x) / 6);
    const conv_hit pose = {.cy = 0.5 + (double)random_int(random, 40, 70),
                           .cx = 0.5 + (double)random_int(random, 40, 70),
                           .angle = 90 * (i % 4)};
    paste_exactly(&s, &pose);
    s.options.angle_from = pose.angle - 10;
    s.options.angle_to = pose.angle + 14;
    s.options.method = i % 5 == 4 ? CONV_SSD : CONV_ZNCC;
    hit_list hits = find_in_any_memory(ctx, &s, random);
    if (CHECK(hits.count > 0)) {
        CHECK_THAT(hypot(hits.at->cy - pose.cy, hits.at->cx - pose.cx), ==, 0);
        CHECK_THAT(hits.at->angle, ==, pose.angle);
        CHECK(hits.at->score == (s.options.method == CONV_SSD ? 0 : 1));
    }
    free(hits.at);
    scene_destroy(&s);
}

/* Noise between pixels, which scores more at the nearest whole pixel than it does when sampled. */
TEST_SCENES(match_rotated_keeps_each_upright_hit_and_its_score, 2, 2 + test_scaled(10))
{
    scene s = scene_of(noise_image(random, CONV_F32, 1, 60, 90, layout_any(random), 0, 255));
    scene_add(&s, noise_image(random, CONV_U8, 1, 16, 20, LAYOUT_PLANAR, 0, 255));
    for (int k = 0; k < 6; k++)
        scene_paste(&s, 0, k / 3 * INT64_C(44), k % 3 * INT64_C(34), random, 30 * k);
    const conv_tensor frame = s.frame.view;
    FOR_EACH_ROW (frame, n, c, y)
        for (int64_t x = 89; x > 0; x--)
            tensor_store(&frame, n, c, y, x,
                         0.75 * reference_load(&frame, n, c, y, x) +
                             0.25 * reference_load(&frame, n, c, y, x - 1));
    s.options.threshold = 0.4;
    hit_list upright = scene_hits(&s);
    CHECK_EQUAL(upright.count, 6);
    s.options.angle_from = i % 2 ? 345 : -4;
    s.options.angle_to = i % 2 ? 360 : 11;
    hit_list hits = find_in_any_memory(ctx, &s, random);
    for (const conv_hit *e = upright.at; e < upright.at + upright.count; e++) {
        const conv_hit *hit = nearest_hit(&hits, e);
        if (CHECK(hit && hypot(hit->cy - e->cy, hit->cx - e->cx) < 1))
            CHECK_THAT(hit->score, >=, e->score - 1e-12);
    }
    free(hits.at);
    free(upright.at);
    scene_destroy(&s);
}

/* Fills what is 3 pixels or more outside a square template, or outside the disc within it. */
static void surround(const scene *s, const conv_hit *pose, double radius, bool is_disc,
                     double value)
{
    const conv_tensor frame = s->frame.view;
    FOR_EACH_ROW (frame, n, c, row) {
        for (int64_t column = 0; column < frame.size[3]; column++) {
            const offset at = within_part(pose, row, column);
            if ((is_disc ? hypot(at.y, at.x) : fmax(fabs(at.y), fabs(at.x))) >= radius + 3)
                tensor_store(&frame, n, c, row, column, value);
        }
    }
}

TEST_SCENES(match_rotated_amid_glare_fill_and_nan, 2, 4 + test_scaled(20))
{
    static const double VALUES[] = {65535, -9999, NAN, INFINITY};
    const int64_t side = random_int(random, 48, 110), size = side * 16 / 10;
    scene s = plain_scene(random, i % 4 ? CONV_F32 : CONV_U16, size, size, 128);
    const shape part = random_shape(random, i % 5 ? SHAPE_BLOCKS : SHAPE_SMOOTH, side, side);
    scene_add_shape(&s, &part);
    if (i % 3 == 2)
        scene_mask(&s, 0, random, 0);
    conv_hit pose = {.cy = (double)size / 2 + random_real(random, -4, 4),
                     .cx = (double)size / 2 + random_real(random, -4, 4),
                     .angle = random_real(random, -180, 180)};
    scene_draw(&s, &part, &pose, random, 2);
    surround(&s, &pose, (double)side / 2, i % 3 == 2, VALUES[i % 4]);
    allow_every_angle(&s);
    s.options.threshold = 0.9;
    check_found(ctx, &s, random, &pose, 1);
    scene_destroy(&s);
}

/* An L of bright metal, with blank margins in its template. Its centre lies between its arms. */
enum { BRACKET_H = 64, BRACKET_W = 80, BELT = 60, METAL = 190 };

/* How deep a point lies in the bracket; negative outside it. */
static double bracket_depth(offset at)
{
    return fmax(fmin(34 - fabs(at.x), 7 - fabs(at.y + 19)),
                fmin(7 - fabs(at.x + 27), 26 - fabs(at.y)));
}

static void draw_bracket(const conv_tensor *image, const conv_hit *pose)
{
    FOR_EACH_ROW (*image, n, c, row) {
        for (int64_t column = 0; column < image->size[3]; column++) {
            const double t = fmin(bracket_depth(within_part(pose, row, column)) / 2 + 0.5, 1);
            if (t > 0)
                tensor_store(image, n, c, row, column, BELT + (METAL - BELT) * t * t * (3 - 2 * t));
        }
    }
}

/* The mask reaches two pixels past the metal. */
static scene bracket_scene(rng *random, int64_t size, bool has_mask)
{
    const conv_hit middle = {.cy = (BRACKET_H - 1) / 2.0, .cx = (BRACKET_W - 1) / 2.0};
    scene s = plain_scene(random, CONV_U8, size, size, BELT);
    scene_add(&s, noise_image(random, CONV_U8, 1, BRACKET_H, BRACKET_W, LAYOUT_PLANAR, BELT, BELT));
    draw_bracket(&s.parts[0].image, &middle);
    allow_every_angle(&s);
    if (!has_mask)
        return s;
    s.masks[0] = noise_image(random, CONV_U8, 1, BRACKET_H, BRACKET_W, LAYOUT_PLANAR, 0, 0);
    const conv_tensor mask = s.parts[0].mask = s.masks[0].view;
    FOR_EACH_ROW (mask, n, c, y)
        for (int64_t x = 0; x < BRACKET_W; x++)
            tensor_store(&mask, n, c, y, x, bracket_depth(within_part(&middle, y, x)) >= -2);
    return s;
}

/* How far the metal reaches from the centre, in a direction of the frame. */
static double bracket_reach(double angle, double down, double right)
{
    static const offset CORNERS[] = {{-26, -34}, {-26, 34}, {-12, 34}, {26, -20}, {26, -34}};
    const double cosine = cos(angle * DEGREE), sine = sin(angle * DEGREE);
    double reach = 0;
    for (const offset *c = CORNERS; c < CORNERS + COUNT_OF(CORNERS); c++)
        reach = fmax(reach,
                     down * (c->y * cosine - c->x * sine) + right * (c->x * cosine + c->y * sine));
    return reach;
}

TEST_SCENES(match_rotated_whole_parts_at_the_edge_of_frame_and_region, 2, 4 + test_scaled(20))
{
    enum { SIZE = 140, INSET = 9 };
    scene s = bracket_scene(random, SIZE, i % 3 == 1);
    const int inset = i % 5 < 2 ? INSET : 0;
    const double sign = i % 2 ? 1 : -1, down = i / 2 % 2 ? sign : 0, right = sign - down;
    conv_hit pose = {.angle = random_real(random, -180, 180)};
    const double shift =
        SIZE / 2.0 - inset - random_real(random, 1.5, 4) - bracket_reach(pose.angle, down, right);
    pose.cy = (SIZE - 1) / 2.0 + down * shift;
    pose.cx = (SIZE - 1) / 2.0 + right * shift;
    draw_bracket(&s.frame.view, &pose);
    s.find.top = s.find.left = inset;
    s.find.height = s.find.width = SIZE - 2 * inset;
    check_found(ctx, &s, random, &pose, 1);
    scene_destroy(&s);
}

/* Each lies in the crook of the other, so their boxes are nearly the same. */
TEST_SCENES(match_rotated_masks_decide_the_overlap, 2, 1 + test_scaled(3))
{
    scene s = bracket_scene(random, 150, true);
    const double angle = random_real(random, -180, 0);
    const double cosine = cos(angle * DEGREE), sine = sin(angle * DEGREE);
    conv_hit poses[] = {{.cy = 70.3, .cx = 72.6, .angle = angle},
                        {.cy = 70.3 + 18 * cosine - 4 * sine,
                         .cx = 72.6 + 4 * cosine + 18 * sine,
                         .angle = angle + 180}};
    for (int k = 0; k < 2; k++)
        draw_bracket(&s.frame.view, &poses[k]);
    s.options.max_overlap = 0.05;
    check_found(ctx, &s, random, poses, 2);
    scene_destroy(&s);
}

TEST(match_rotated_drops_a_part_beyond_the_range)
{
    static const double ANGLES[] = {13, -13, 11.5, -16};
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    for (int i = 0; i < COUNT_OF(ANGLES); i++) {
        test_note("%g degrees", ANGLES[i]);
        scene s = bracket_scene(&random, 120, i == 1);
        conv_hit pose = {.cy = 60.2, .cx = 58.7, .angle = ANGLES[i]};
        draw_bracket(&s.frame.view, &pose);
        s.options.angle_from = -10;
        s.options.angle_to = 10;
        s.options.threshold = i == 1 ? 0.7 : 0.85;
        check_found(ctx, &s, &random, &pose, 0);

        /* At this threshold the upright search finds it, so it stays, at its true pose. */
        s.options.threshold = 0.6;
        s.options.max_hits = 1;
        hit_list hits = find_in_any_memory(ctx, &s, &random);
        if (fabs(ANGLES[i]) < 15 && !s.parts[0].mask.rank && CHECK_EQUAL(hits.count, 1))
            CHECK_THAT(fabs(hits.at->angle - pose.angle), <, 0.2);
        free(hits.at);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}

/* Noise decides the angle of a disc. That is no reason to lose it. */
TEST_SCENES(match_rotated_keeps_a_round_part_in_any_range, 1, 2 + test_scaled(8))
{
    scene s = scene_of(noise_image(random, CONV_U8, 1, 90, 90, LAYOUT_PLANAR, 55, 65));
    scene_add(&s, noise_image(random, CONV_U8, 1, 51, 51, LAYOUT_PLANAR, 55, 65));
    for (int k = 0; k < 2; k++) {
        const conv_tensor image = k ? s.frame.view : s.parts[0].image;
        FOR_EACH_ROW (image, n, c, y)
            for (int64_t x = 0; x < image.size[3]; x++)
                tensor_store(&image, n, c, y, x,
                             reference_load(&image, n, c, y, x) +
                                 60 * (1 + tanh(20 - hypot((double)y - (k ? 44.3 : 25),
                                                           (double)x - (k ? 40.6 : 25)))));
    }
    s.options.angle_from = 20;
    s.options.angle_to = 24;
    hit_list hits = find_in_any_memory(ctx, &s, random);
    if (CHECK_EQUAL(hits.count, 1)) {
        CHECK_THAT(hypot(hits.at->cy - 44.3, hits.at->cx - 40.6), <, 0.1);
        CHECK(hits.at->angle >= 20 && hits.at->angle <= 24);
    }
    free(hits.at);
    scene_destroy(&s);
}

/* A bright bar, whose faint grain is not the template's. Its ZNCC is about 0. */
TEST(match_rotated_by_the_method_that_was_asked_for)
{
    static const struct {
        conv_method method;
        double threshold;
    } CASES[] = {{CONV_SSD, NAN},
                 {CONV_SSD, 2e5},
                 {CONV_NCC, 0.995},
                 {CONV_CCORR, NAN},
                 {CONV_CCORR, 4.2e7}};
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        test_note("case %d", i);
        scene s = scene_of(noise_image(&random, CONV_U8, 1, 90, 100, layout_any(&random), 0, 90));
        scene_add(&s, noise_image(&random, CONV_U8, 1, 20, 56, LAYOUT_PLANAR, 195, 205));
        const conv_hit pose = {.cy = 44.4, .cx = 52.8, .angle = random_real(&random, 25, 35)};
        const conv_tensor frame = s.frame.view;
        FOR_EACH_ROW (frame, n, c, y)
            for (int64_t x = 0; x < frame.size[3]; x++)
                if (fabs(within_part(&pose, y, x).y) < 11 && fabs(within_part(&pose, y, x).x) < 29)
                    tensor_store(&frame, n, c, y, x, random_real(&random, 195, 205));
        s.options.method = CASES[i].method;
        s.options.threshold = CASES[i].threshold;
        s.options.angle_from = 15;
        s.options.angle_to = 45;
        hit_list hits = find_in_any_memory(ctx, &s, &random);
        const conv_hit *hit = hits.at;
        if (CHECK_EQUAL(hits.count, 1)) {
            CHECK_THAT(hypot(hit->cy - pose.cy, hit->cx - pose.cx), <, 1.5);
            CHECK_THAT(fabs(hit->angle - pose.angle), <, 2);
            const double score = reference_score_of_pose(s.options.method, s.parts, &frame, hit->cy,
                                                         hit->cx, hit->angle);
            CHECK_THAT(fabs(hit->score - score), <=, 1e-4 * score);
        }
        free(hits.at);
        scene_destroy(&s);
    }
    conv_context_destroy(ctx);
}
