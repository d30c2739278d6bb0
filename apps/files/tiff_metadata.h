/* Metadata in a TIFF's tags. */
#ifndef CONV_APPS_TIFF_METADATA_H
#define CONV_APPS_TIFF_METADATA_H

#include "files/image.h"
#include "files/tiff_stream.h"

/* Which part the current directory's description is: ImageJ's, OME's, tifffile's, or plain text. */
metadata_part tiff_description_kind(TIFF *tiff);

/* Sets the part of that kind. */
void tiff_read_description(TIFF *tiff, image *out);

/* Reads the current directory's metadata. Damaged metadata is dropped, with a warning. */
void tiff_read_metadata(TIFF *tiff, const input *file, image *out);

/* Notes whether a later page has other georeferencing than the first. */
void tiff_compare_metadata(TIFF *tiff, image *out);

/* Sets the tags of the directory that is being written, which is page n. */
bool tiff_write_metadata(TIFF *tiff, const image *source, int64_t n, bool is_big_tiff);

#endif
