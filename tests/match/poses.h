/* Checks a search against the poses at which parts were drawn. */
#ifndef CONV_TESTS_POSES_H
#define CONV_TESTS_POSES_H

#include "way.h"

/* Of the pose's template; NULL if that has none. */
const conv_hit *nearest_hit(const hit_list *hits, const conv_hit *pose);

/* There is one hit for each pose, within 0.1 pixel and 0.2 degrees, with the reference's score. */
void check_poses(const scene *s, const hit_list *hits, const hit_list *poses);

/* Searches in one way: the scorers have their own tests, and forcing them here would take long. */
hit_list find_in_any_memory(conv_context *ctx, const scene *s, rng *random);
void check_found(conv_context *ctx, const scene *s, rng *random, conv_hit *poses, int count);

/* A frame of faint noise, in any type and layout. */
scene backdrop(rng *random, int64_t channels, int64_t h, int64_t w);

void allow_every_angle(scene *s);

#endif
