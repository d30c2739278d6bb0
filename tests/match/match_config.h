/*
 * The run configurations of a matcher on one context: each algorithm, with the data in each memory.
 */
#ifndef CONV_TESTS_MATCH_CONFIG_H
#define CONV_TESTS_MATCH_CONFIG_H

#include "scene.h"

typedef enum memory_kind { IN_PLACE, ON_DEVICE, PAGE_LOCKED, MEMORY_KINDS } memory_kind;

typedef struct match_config {
    conv_context *ctx;
    const char *algorithm;
    memory_kind frame;
    int index;
} match_config;

/* The default algorithm on the scene's own memory. */
match_config match_config_default(conv_context *ctx);

/* Moves on to the next forced algorithm or, on a GPU, the next memory. */
void match_config_next(match_config *w);

#define FOR_EACH_MATCH_CONFIG(w, context)                                                          \
    for (match_config w = match_config_default(context); (w).ctx; match_config_next(&(w)))

/* A copy of a host tensor in a buffer, with the same strides; or the tensor itself. */
typedef struct placed_tensor {
    conv_tensor view;
    conv_buffer *buffer;
} placed_tensor;

placed_tensor place_tensor(conv_context *ctx, const guarded *tensor, memory_kind where);

/* A frame of noise and its map on the device, a stream, and a matcher for the square at 3, 4. */
typedef struct map_fixture {
    scene s;
    guarded map;
    placed_tensor frame, device_map;
    conv_matcher *matcher;
} map_fixture;

void map_fixture_create(conv_context *ctx, int height, int width, int side, map_fixture *f);
void map_fixture_destroy(map_fixture *f);

typedef conv_status search_call(conv_matcher *matcher, const conv_tensor *frame,
                                const conv_find_options *options, size_t *count);

/* Gives the hits, for the caller to free. False on failure, or if a forced algorithm declined. */
bool search_with(const match_config *w, const scene *s, search_call *call, hit_list *hits);

/* Checks that two lists hold the same hits in the same order. */
void check_same_hits(const hit_list *actual, const hit_list *expected);

/* These check every configuration against the reference. The first returns the number of hits. */
int64_t check_hits(conv_context *ctx, const scene *s);
void check_maps(conv_context *ctx, const scene *s, rng *random);

#endif
