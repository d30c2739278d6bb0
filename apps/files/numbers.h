/*
 * A rectangle of numbers as people type or export it: a table (see table.h), perhaps under a
 * title, or an array in the brackets of NumPy, MATLAB, JSON or C. A number may be a fraction.
 */
#ifndef CONV_APPS_NUMBERS_H
#define CONV_APPS_NUMBERS_H

#include "files/image.h"

/* Gives a packed f64 view of rank 2. Call image_free() even after a failure. */
bool numbers_parse(const void *data, size_t size, image *out);

#endif
