/* Reads and writes EXIF data, through libexif. */
#ifndef CONV_APPS_EXIF_H
#define CONV_APPS_EXIF_H

#include "files/image.h"

#include <stdio.h>

/* What comes before the TIFF header in a JPEG's segment; sizeof counts both of its zeros. */
#define EXIF_MARK "Exif\0"

/*
 * Applies the orientation in PART_EXIF to a decoded image, and takes the resolution if it has none.
 */
bool exif_apply(image *out);

/* Where a TIFF file has its EXIF and GPS directories; 0 for one that is absent. */
typedef struct exif_directories {
    uint64_t offsets[2];
    bool is_big_tiff;
    bool is_big_endian; /* For reading. */
} exif_directories;

/* Builds PART_EXIF from those directories of a TIFF file. */
void exif_read_directories(const input *file, const exif_directories *where, image *out);

/* Appends PART_EXIF's directories to a TIFF file of the machine's byte order. */
bool exif_write_directories(const image *source, FILE *file, exif_directories *where);

#if CONV_HAS_EXIF
#include <libexif/exif-data.h>

/* Parses PART_EXIF, or gives an empty record if that is absent. Returns NULL without memory. */
ExifData *exif_load(const image *source);

/* Sets PART_EXIF, and releases the record. */
void exif_store(ExifData *exif, image *out);

/* Replaces an entry with one of zeros, and returns its bytes; NULL without memory. */
uint8_t *exif_add(ExifContent *directory, unsigned tag, ExifFormat format, size_t count);
#endif

#endif
