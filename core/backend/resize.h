/* One axis of a resize, and the table of weights that every device computes it from. */
#ifndef CONVI_BACKEND_RESIZE_H
#define CONVI_BACKEND_RESIZE_H

#include "base/zone.h"

#include <conv/resize.h>

/*
 * Sample j lies at j * unit, and the centre of output i at start + i * stride. A common factor
 * makes these whole numbers where it can, so that a weight which should be 0 is exactly 0.
 */
typedef struct convi_resize_axis {
    ptrdiff_t size, count; /* Of the input and of the output. */
    double unit, start, stride;
    double width; /* The distance that is 1 to the kernel: `unit`, or more for antialiasing. */
    conv_interpolation method;
    conv_resize_edge edge;
    double cubic_a;
} convi_resize_axis;

/* Output i is the sum of weights[i * taps + t] * sample[first[i] + t], without weights of 0. */
typedef struct convi_resize_table {
    ptrdiff_t taps;
    int32_t *first; /* It never decreases, and all the taps lie in the input. */
    double *weights;
} convi_resize_table;

typedef struct convi_resize {
    convi_resize_axis y, x;
} convi_resize;

/* The axis on which `count` outputs divide `extent` samples from `origin` on. */
convi_resize_axis convi_resize_axis_of(const conv_resize_desc *desc, ptrdiff_t size,
                                       ptrdiff_t count, double origin, double extent);

/* The most samples that an output reads. */
ptrdiff_t convi_resize_taps(const convi_resize_axis *axis);

/* The samples from one output to the next. */
static inline double convi_resize_step(const convi_resize_axis *axis)
{
    return axis->stride / axis->unit;
}

/* Whether all positions are whole numbers that a double holds. */
bool convi_resize_is_exact(const convi_resize_axis *axis);

/* Whether some weights may be negative, so that a sum can exceed the largest sample. */
static inline bool convi_resize_overshoots(const convi_resize *resize)
{
    return resize->y.method == CONV_RESIZE_CUBIC || resize->x.method == CONV_RESIZE_CUBIC;
}

/* Builds the tables of both axes in one piece of the zone, and returns the zone's status. */
conv_status convi_resize_tabulate(convi_zone *zone, const convi_resize *resize,
                                  convi_resize_table *rows, convi_resize_table *columns);

#endif
