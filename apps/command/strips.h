/*
 * Takes a large image through conv filter or conv pool in overlapping strips. Every strip has the
 * same height and is treated as an image of its own, with the same padding, so one plan serves all.
 * The output rows whose windows reach past a cut are discarded.
 */
#ifndef CONV_APPS_STRIPS_H
#define CONV_APPS_STRIPS_H

#include "files/rows.h"
#include "result.h"

#include <conv/convolution.h>

/* How the windows of an operation lie along the height. */
typedef struct row_windows {
    int64_t taps; /* Or 0 if an output may depend on any row. */
    conv_window window;
    conv_padding padding;
} row_windows;

typedef struct strips {
    row_reader *reader; /* NULL if the image is read in one piece. */
    const char *path;
    int64_t max_pixels; /* For the whole of the input, and of the output. */
    int64_t height, stride, extent, pad_top;
} strips;

/*
 * Leaves `reader` NULL unless the file, the operation and the output all suit strips. Otherwise
 * `source` becomes an image of a strip's size, whose samples are yet to be read.
 */
bool strips_open(const char *path, const read_options *options, row_windows windows,
                 const result *out, strips *all, image *source);

/* About how many strips there are. */
double strips_count(const strips *all);

/* Fills the result's target from the source. The `data` of their views varies between calls. */
typedef bool strip_step(void *work);

/* Reads, processes and writes all the strips, and reports as result_save() does. */
bool strips_run(const strips *all, image *source, result *out, strip_step *step, void *work);

void strips_close(strips *all);

#endif
