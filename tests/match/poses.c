/* Compares hits with true poses, and their scores with the float64 reference. */
#include "poses.h"

#include "reference_match.h"
#include "shapes.h"

#include <stdlib.h>

static const double MAX_PIXELS = 0.1, MAX_DEGREES = 0.2;

const conv_hit *nearest_hit(const hit_list *hits, const conv_hit *pose)
{
    const conv_hit *best = NULL;
    for (const conv_hit *hit = hits->at; hit < hits->at + hits->count; hit++)
        if (hit->index == pose->index &&
            (!best || hypot(hit->cy - pose->cy, hit->cx - pose->cx) <
                          hypot(best->cy - pose->cy, best->cx - pose->cx)))
            best = hit;
    return best;
}

void check_poses(const scene *s, const hit_list *hits, const hit_list *poses)
{
    const conv_matcher_options *options = &s->options;
    CHECK_EQUAL(hits->count, poses->count);
    for (const conv_hit *pose = poses->at; pose < poses->at + poses->count; pose++) {
        const conv_hit *hit = nearest_hit(hits, pose);
        if (!hit) {
            FAIL("template %d was not found", (int)pose->index);
            continue;
        }
        CHECK_THAT(hypot(hit->cy - pose->cy, hit->cx - pose->cx), <=, MAX_PIXELS);
        CHECK_THAT(fabs(remainder(hit->angle - pose->angle, 360)), <=, MAX_DEGREES);
        CHECK(hit->angle >= options->angle_from && hit->angle <= options->angle_to);
        CHECK_THAT(fabs(hit->cx - hit->x - (double)(hit->width - 1) / 2), <, 1e-9);
        CHECK_THAT(fabs(hit->cy - hit->y - (double)(hit->height - 1) / 2), <, 1e-9);
        if (options->angle_from == 0 && options->angle_to == 0)
            continue;
        const double score = reference_score_of_pose(options->method, &s->parts[hit->index],
                                                     &s->frame.view, hit->cy, hit->cx, hit->angle);
        CHECK_THAT(fabs(hit->score - score), <=, 1e-4 * fabs(score));
    }
}

hit_list find_in_any_memory(conv_context *ctx, const scene *s, rng *random)
{
    match_config w = match_config_default(ctx);
    if (test_backend_is_gpu())
        w.frame = (memory_kind)random_int(random, 0, MEMORY_KINDS - 1);
    hit_list hits;
    search_with(&w, s, conv_matcher_find, &hits);
    return hits;
}

void check_found(conv_context *ctx, const scene *s, rng *random, conv_hit *poses, int count)
{
    const hit_list hits = find_in_any_memory(ctx, s, random);
    check_poses(s, &hits, &(hit_list){poses, count});
    free(hits.at);
}

scene background_scene(rng *random, int64_t channels, int64_t h, int64_t w)
{
    const conv_type type = (conv_type)random_int(random, 0, 2);
    return scene_of(noise_image(random, type, channels, h, w, layout_any(random), 60, 100));
}

void allow_every_angle(scene *s)
{
    s->options.angle_from = -180;
    s->options.angle_to = 180;
}

scene one_part_scene(rng *random, int64_t h, int64_t w, int64_t part_h, int64_t part_w,
                     const conv_hit *pose)
{
    scene s = background_scene(random, 1, h, w);
    const shape part = random_shape(random, SHAPE_BLOCKS, part_h, part_w);
    scene_add_shape(&s, &part);
    scene_draw(&s, &part, pose, random, 2);
    return s;
}

void run_scenes(int threads, int count, scene_case *check)
{
    conv_context *ctx = test_context(threads);
    rng random = {test_seed()};
    for (int i = 0; i < count && !test_failed(); i++) {
        test_note("scene %d", i);
        check(ctx, &random, i);
    }
    conv_context_destroy(ctx);
}
