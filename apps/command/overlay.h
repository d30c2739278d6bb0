/* Saves a copy of a frame with its results drawn on it. */
#ifndef CONV_APPS_OVERLAY_H
#define CONV_APPS_OVERLAY_H

#include "destination.h"

/* In the frame's coordinates, with the centre of its first pixel at (0, 0). */
typedef struct overlay_box {
    double cy, cx, height, width;
    double angle; /* Degrees, counter-clockwise as seen. */
    int64_t kind; /* Picks the colour. */
    char above[48], below[16];
    int mark_count; /* Points that get a dot each. */
    double mark_y[5], mark_x[5];
} overlay_box;

/* Returns the box of the result at `index`. */
typedef overlay_box overlay_source(const void *results, size_t index);

exit_status overlay_open(const char *path, destination *out);

/* Saves 8-bit RGB of the frame's size. A label that would cover another is left out. */
bool overlay_save(destination *to, const frame *source, overlay_source *box_at, const void *results,
                  size_t count);

#endif
