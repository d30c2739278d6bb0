/* Images that are drawn to mark pixels: the masks of templates, and footprints. */
#ifndef CONV_APPS_MASK_H
#define CONV_APPS_MASK_H

#include "kernel.h"

/* Whether a pixel is not fully transparent. */
bool mask_is_visible(const image *img, int64_t page, int64_t y, int64_t x);

/* Whether a pixel is visible, and has a colour sample of a magnitude above `black`. */
bool mask_is_set(const image *img, double black, int64_t page, int64_t y, int64_t x);

/* Replaces an image with one of 1 where it is set, and 0 elsewhere. */
grey_converter mask_to_footprint;

#endif
