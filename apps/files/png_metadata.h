/* Metadata in a PNG's chunks. Text that conv need not understand is carried without unpacking. */
#ifndef CONV_APPS_PNG_METADATA_H
#define CONV_APPS_PNG_METADATA_H

#include "files/parts.h"

typedef struct png_metadata {
    image *out;
    part_stream colour, text;
    uint64_t seen; /* PART_BIT()s. Only a part's first chunk is unpacked. */
} png_metadata;

/* Takes an ancillary chunk whose checksum is right. */
void png_metadata_take(png_metadata *reader, const char *type, const uint8_t *data, size_t size);

/* Follows the last chunk, even after a failure. */
void png_metadata_finish(png_metadata *reader);

/* Writes the chunks that go between IHDR and IDAT. */
bool png_metadata_write(const image *source, FILE *file);

bool png_chunk_write(FILE *file, const char *type, const uint8_t *data, size_t size);
void png_put_integer(uint8_t *to, unsigned long value);

#endif
