/* Seeded problems of every method, type, layout and option. */
#ifndef CONV_TESTS_RANDOM_SCENE_H
#define CONV_TESTS_RANDOM_SCENE_H

#include <conv/context.h>

/* Each checks `count` problems against the reference, in every run configuration. */
void check_random_maps(conv_context *ctx, int count);
void check_random_hits(conv_context *ctx, int count);

#endif
