/*
 * Streams a large image through conv filter, pool or rank in overlapping strips. Every strip has
 * the same height and is treated as an image of its own, with the same padding, so one plan serves
 * all. Output rows whose windows reach past the strip into the rest of the image are discarded.
 *
 * With --volume a strip is a slab. Slices then count as rows, and each volume of the stack as a
 * page.
 */
#ifndef CONV_APPS_STRIPS_H
#define CONV_APPS_STRIPS_H

#include "files/rows.h"
#include "result.h"

#include <conv/convolution.h>

/* The vertical geometry of an operation or, from slab_windows(), that along the depth. */
typedef struct row_windows {
    int64_t taps; /* Or 0 if an output may depend on any row. */
    conv_window window;
    conv_padding padding;
    bool wraps;
} row_windows;

row_windows slab_windows(int64_t taps, conv_depth_window window, conv_padding padding, bool wraps);

typedef struct strips {
    row_reader *reader; /* NULL if the image is read in one piece. */
    image loaded;       /* What the reader reads, after strips_cut(). */
    const char *path;
    int64_t pages, page_rows; /* Of the whole input. */
    int64_t slice_pages;      /* With --volume, the file's pages in one slice; else 0. */
    int64_t max_pixels;       /* The limit for the whole input, and for the whole output. */
    int64_t max_pixels_in_memory;
    int64_t height, stride, extent, pad_top;
    int64_t last_top;        /* The first input row of a page's last strip. */
    bool wraps;              /* Strips reach past the page, and get the rows of its other end. */
    bool is_double_buffered; /* Otherwise reading and writing wait for the filter. */
} strips;

/*
 * Leaves `reader` NULL unless the file and the operation suit strips. Otherwise `source` becomes an
 * image of a strip's size, whose samples are yet to be read.
 */
bool strips_open(const char *path, const read_options *options, row_windows windows,
                 const result *out, strips *stream, image *source);

/*
 * Likewise after strips_open() has declined, for a `source` that was then loaded whole. This keeps
 * the intermediate images small. If it opens a reader, `stream` takes over the loaded image.
 */
bool strips_cut(const read_options *options, row_windows windows, const result *out, strips *stream,
                image *source);

/* The approximate number of strips. */
double strips_count(const strips *stream);

/* The output rows that one strip contributes. */
typedef struct strip_rows {
    int64_t page;
    int64_t first, count; /* Within the strip's own output. */
} strip_rows;

/* Fills the result's target from the source. The `data` of their views varies between calls. */
typedef bool strip_step(void *work, strip_rows rows);

/* Reads all the strips and calls `step` for each, but writes nothing. */
bool strips_scan(const strips *stream, image *source, result *out, strip_step *step, void *work);

/* Reads, processes and writes all the strips, and reports as result_save() does. */
bool strips_run(const strips *stream, image *source, result *out, strip_step *step, void *work);

void strips_close(strips *stream);

#endif
