/* libtiff on a stdio stream, with its messages turned into failures. */
#ifndef CONV_APPS_TIFF_STREAM_H
#define CONV_APPS_TIFF_STREAM_H

#include <tiffio.h>

#include <stdbool.h>
#include <stdio.h>

/* Returns NULL on failure. TIFFClose() leaves the stream open. */
TIFF *tiff_open(FILE *file, const char *mode);

/* Whether a call succeeded and nothing has gone wrong since tiff_open(). If not, sets a reason. */
bool tiff_check(bool succeeded);

#endif
