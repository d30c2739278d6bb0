/* How an operation on sliding windows is cut into strips that pass through a GPU. */
#ifndef CONVI_RUNTIME_STRIPS_H
#define CONVI_RUNTIME_STRIPS_H

#include "backend/problem.h"

enum {
    CONVI_STRIP_ALIGNMENT = 16, /* In bytes, of the rows on the device: a GPU's widest load. */
    CONVI_HEAD = 0,
    CONVI_BODY,
    CONVI_TAIL,
    CONVI_STRIP_SHAPES
};

/* The sizes of `repeats` successive strips of the full width, which share one operation. */
typedef struct convi_strip_shape {
    ptrdiff_t repeats;
    ptrdiff_t images, in_rows, out_rows;
    ptrdiff_t pad; /* Above. */
} convi_strip_shape;

/*
 * Strips are either rows of one image, or whole images. A volume is cut into slabs, and its slices
 * count as rows here. With a constant border, the head strip has
 * all the windows that reach above the image, and the tail strip those that reach below. With any
 * other border no strip of rows has padding, because its upload includes the rows of the border.
 */
typedef struct convi_strips {
    ptrdiff_t count;
    convi_strip_shape shape[CONVI_STRIP_SHAPES];
    bool of_rows;
    convi_axis y;
} convi_strips;

typedef struct convi_strip {
    int shape;
    ptrdiff_t image, in_row, out_row; /* The first of each; `in_row` may lie in the border. */
} convi_strip;

/* Exchanges a volume's depth and height, so that `h` is the axis that is cut; or undoes that. */
convi_layout convi_strips_view(convi_layout layout);

/* A strip's input and output take about `bytes`, or more if its windows are too tall for that. */
convi_strips convi_strips_cut(const convi_problem *problem, size_t bytes);

convi_strip convi_strips_at(const convi_strips *strips, ptrdiff_t index);

#endif
