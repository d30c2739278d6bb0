/* libtiff on a stdio stream, with its messages turned into failures. */
#ifndef CONV_APPS_TIFF_STREAM_H
#define CONV_APPS_TIFF_STREAM_H

#include <tiffio.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Returns NULL on failure. TIFFClose() leaves the stream open. */
TIFF *tiff_open(FILE *file, const char *mode);

/* Whether a call succeeded and nothing has gone wrong since tiff_open(). If not, sets a reason. */
bool tiff_check(bool succeeded);

/* Starts tiff_check() afresh, on a thread that takes over a handle. */
void tiff_forget_failure(void);

/* The name of a damaged tag of metadata that was passed over since tiff_open(), or NULL. */
const char *tiff_dropped_tag(void);

/* Writes a strip into room that the caller has left in the file. NULL data only lists it. */
bool tiff_write_strip_at(TIFF *tiff, uint32_t strip, void *data, size_t size, uint64_t offset);

#endif
