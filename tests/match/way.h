/* The ways in which one context can match: each algorithm, with the data in each memory. */
#ifndef CONV_TESTS_WAY_H
#define CONV_TESTS_WAY_H

#include "scene.h"

typedef enum residence { IN_PLACE, ON_DEVICE, PAGE_LOCKED, RESIDENCES } residence;

typedef struct way {
    conv_context *ctx;
    const char *algorithm;
    residence frame;
    int index;
} way;

/* The default algorithm on the scene's own memory. */
way way_default(conv_context *ctx);

/* Moves on to the next forced algorithm or, on a GPU, the next memory. */
void way_next(way *w);

#define FOR_EACH_WAY(w, context) for (way w = way_default(context); (w).ctx; way_next(&(w)))

/* A copy of a host tensor in a buffer, with the same strides; or the tensor itself. */
typedef struct placed {
    conv_tensor view;
    conv_buffer *buffer;
} placed;

placed place_tensor(conv_context *ctx, const guarded *tensor, residence where);

/* A frame of noise and its map on the device, a stream, and a matcher for the square at 3, 4. */
typedef struct map_fixture {
    scene s;
    guarded map;
    placed frame, there;
    conv_matcher *matcher;
} map_fixture;

void map_fixture_create(conv_context *ctx, int height, int width, int side, map_fixture *f);
void map_fixture_destroy(map_fixture *f);

typedef conv_status search_call(conv_matcher *matcher, const conv_tensor *frame,
                                const conv_find_options *options, size_t *count);

/* Gives the hits, for the caller to free. False on failure, or if a forced algorithm declined. */
bool way_search(const way *w, const scene *s, search_call *call, hit_list *hits);

/* Checks that two lists hold the same hits in the same order. */
void check_same_hits(const hit_list *actual, const hit_list *expected);

/* These check every way against the reference. The first gives the number of hits. */
int64_t check_hits(conv_context *ctx, const scene *s);
void check_maps(conv_context *ctx, const scene *s, rng *random);

#endif
