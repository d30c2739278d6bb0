/* Opens libtiff on an input or on a stdio stream, and converts its messages to failures. */
#ifndef CONV_APPS_TIFF_STREAM_H
#define CONV_APPS_TIFF_STREAM_H

#include "files/input.h"

#include <tiffio.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* A libtiff handle with a file position of its own. It serves one thread at a time. */
typedef struct tiff_reader {
    const input *file;
    uint64_t position;
    TIFF *tiff;
} tiff_reader;

/* The reader must not move until tiff_close_reader(), which accepts a zeroed or failed one. */
bool tiff_open_reader(const input *file, tiff_reader *in);
void tiff_close_reader(tiff_reader *in);

/* Returns NULL on failure. TIFFClose() leaves the stream open. */
TIFF *tiff_open_writer(FILE *file, bool is_big_tiff);

/* Whether a call succeeded and nothing has gone wrong since opening. If not, sets a reason. */
bool tiff_check(bool succeeded);

/* Starts tiff_check() afresh, on a thread that takes over a handle. */
void tiff_forget_failure(void);

/* The name of a damaged tag of metadata that was skipped since opening, or NULL. */
const char *tiff_dropped_tag(void);

/*
 * Writes a strip at an offset that the caller has reserved. With NULL data it only records the
 * strip.
 */
bool tiff_write_strip_at(TIFF *tiff, uint32_t strip, void *data, size_t size, uint64_t offset);

#endif
