/* Finds which pages of a stack are the slices of one volume, from the file's metadata. */
#ifndef CONV_APPS_STACK_H
#define CONV_APPS_STACK_H

#include "files/image.h"

/* The pages are [outer][depth][inner]. In ImageJ's order, those are frames, slices and channels. */
typedef struct stack_axes {
    int64_t outer, depth, inner;
} stack_axes;

/* Fails for a flat image, and for metadata that does not agree with the pages. */
bool stack_find_axes(const image *source, stack_axes *axes);

/* Each of these gives `depth` and `inner` from one kind of metadata, or fails. */
bool imagej_find_axes(const char *description, int64_t pages, stack_axes *axes);
bool ome_find_axes(const image *source, stack_axes *axes);

/* Likewise for tifffile's description, if it fits the pages. Returns the depth's digits, or NULL.
 */
const char *shape_find_axes(const char *text, int64_t pages, stack_axes *axes);

/* The number of the first FITS axis above 2 that is longer than 1; else 3. `size` receives that. */
int fits_find_depth(blob header, int64_t *size);

#endif
