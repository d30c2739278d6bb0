/* Resizing in float64, written from its definition. As in reference.h, it checks nothing. */
#ifndef CONV_SUPPORT_REFERENCE_RESIZE_H
#define CONV_SUPPORT_REFERENCE_RESIZE_H

#include "reference.h"

#include <conv/resize.h>

/*
 * Returns one output of a resize to `height` by `width`, not rounded to any type, but finite
 * if its samples are. `window`
 * describes the samples that have a weight in it.
 */
double reference_resize_at(const conv_resize_desc *desc, const conv_tensor *input, int64_t height,
                           int64_t width, const int64_t at[4], reference_window *window);

#endif
