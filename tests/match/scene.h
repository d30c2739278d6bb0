/* A test scene: a frame, the templates to look for in it, the options, and the reference's hits. */
#ifndef CONV_TESTS_SCENE_H
#define CONV_TESTS_SCENE_H

#include "layouts.h"

#include <conv/conv.h>

enum { MAX_PARTS = 12 };

typedef struct scene {
    guarded frame, images[MAX_PARTS], masks[MAX_PARTS];
    conv_template parts[MAX_PARTS];
    int count;
    conv_matcher_options options;
    conv_find_options find;
    conv_map_options map;
} scene;

typedef struct hit_list {
    conv_hit *at;
    int64_t count;
} hit_list;

/* An image of rank 4 in a layout of layouts.h, filled with noise from `low` to `high`. */
guarded noise_image(rng *random, conv_type type, int64_t channels, int64_t h, int64_t w,
                    unsigned layout, double low, double high);

/* Takes over the frame. All options are the defaults. */
scene scene_of(guarded frame);
void scene_destroy(scene *s);

/* Takes over a template's image, and gives its index. */
int scene_add(scene *s, guarded image);

/* Adds a copy of a part of the frame as a template. */
int scene_cut(scene *s, int64_t y, int64_t x, int64_t h, int64_t w);

/* Gives a template a mask: an ellipse, less `holes` percent of its pixels. */
void scene_mask(scene *s, int index, rng *random, int holes);

/* Draws a template's pixels into the frame, with noise of up to `noise` either way. */
void scene_paste(const scene *s, int index, int64_t y, int64_t x, rng *random, double noise);

/* The reference's hits, in the scene's region. Free `at`. */
hit_list scene_hits(const scene *s);

#endif
