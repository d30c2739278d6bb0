/* Metadata in a TIFF's tags. */
#ifndef CONV_APPS_TIFF_METADATA_H
#define CONV_APPS_TIFF_METADATA_H

#include "files/image.h"
#include "files/tiff_stream.h"

/* Reads the current directory's metadata. Damaged metadata is dropped, with a warning. */
void tiff_read_metadata(TIFF *tiff, image *out);

/* Sets the tags of the directory that is being written. */
bool tiff_write_metadata(TIFF *tiff, const image *source);

#endif
