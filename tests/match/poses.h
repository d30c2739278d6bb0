/* Checks a search against the poses at which parts were drawn. */
#ifndef CONV_TESTS_POSES_H
#define CONV_TESTS_POSES_H

#include "harness.h"
#include "match_config.h"

/* The nearest hit of the pose's template; NULL if that has none. */
const conv_hit *nearest_hit(const hit_list *hits, const conv_hit *pose);

/* There is one hit for each pose, within 0.1 pixel and 0.2 degrees, with the reference's score. */
void check_poses(const scene *s, const hit_list *hits, const hit_list *poses);

/* Uses only the default algorithm: the scorers have their own tests, and are slow if forced. */
hit_list find_in_any_memory(conv_context *ctx, const scene *s, rng *random);
void check_found(conv_context *ctx, const scene *s, rng *random, conv_hit *poses, int count);

/* A frame of faint noise, in any type and layout. */
scene background_scene(rng *random, int64_t channels, int64_t h, int64_t w);

void allow_every_angle(scene *s);

/* Such a frame, with a part of sharp blocks at `pose`, which is the only template. */
scene one_part_scene(rng *random, int64_t h, int64_t w, int64_t part_h, int64_t part_w,
                     const conv_hit *pose);

typedef void scene_case(conv_context *ctx, rng *random, int i);

/* Calls `check` for each i below `count`, with one context and one seeded generator. */
void run_scenes(int threads, int count, scene_case *check);

/* Like TEST(), but the body that follows is a scene_case. */
#define TEST_SCENES(name, threads, count)                                                          \
    static scene_case name##_scene;                                                                \
    TEST(name)                                                                                     \
    {                                                                                              \
        run_scenes(threads, count, name##_scene);                                                  \
    }                                                                                              \
    static void name##_scene(conv_context *ctx, rng *random, __attribute__((unused)) int i)

#endif
