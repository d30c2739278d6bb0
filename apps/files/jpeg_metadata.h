/* Metadata in a JPEG's segments. */
#ifndef CONV_APPS_JPEG_METADATA_H
#define CONV_APPS_JPEG_METADATA_H

#include "files/parts.h"

#include <jpeglib.h>

typedef struct jpeg_metadata {
    image *out;
    blob profile[UINT8_MAX + 1]; /* The ICC profile's segments, by their numbers from 1. */
    int profile_segments;
} jpeg_metadata;

/* Call this before jpeg_read_header(), on a source in memory. `client_data` is a jpeg_metadata. */
void jpeg_metadata_listen(j_decompress_ptr jpeg);

/* Call this once the image is decoded. */
void jpeg_metadata_finish(j_decompress_ptr jpeg);

/* Takes the place of jpeg_start_compress(). */
void jpeg_start_with_metadata(j_compress_ptr jpeg, const image *source);

#endif
