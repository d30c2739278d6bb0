/* Parts that are functions of the plane, so that they can be drawn at any pose. */
#ifndef CONV_TESTS_SHAPES_H
#define CONV_TESTS_SHAPES_H

#include "scene.h"

typedef enum shape_kind {
    SHAPE_SMOOTH, /* Long waves. */
    SHAPE_FINE,   /* Waves of 3 to 5 pixels, which no pyramid keeps. */
    SHAPE_BLOCKS, /* Sharp bars and discs. */
    SHAPE_GEAR,   /* Round but for small teeth and a hole. */
    SHAPE_KINDS
} shape_kind;

enum { SHAPE_TERMS = 12 };

typedef struct shape {
    shape_kind kind;
    int64_t h, w;
    struct shape_term {
        double y, x, angle, size, weight[4];
    } term[SHAPE_TERMS];
} shape;

shape random_shape(rng *random, shape_kind kind, int64_t h, int64_t w);

/* Adds the upright shape as a template. Its values lie within 0 to 255, around 128. */
int scene_add_shape(scene *s, const shape *part);

/* Draws the shape, a little larger than its template, with noise of up to `noise` either way. */
void scene_draw(const scene *s, const shape *part, const conv_hit *pose, rng *random, double noise);

#endif
