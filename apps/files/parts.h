/*
 * Edits the parts of an image's metadata. Damage or a lack of memory gives a warning, not a
 * failure.
 */
#ifndef CONV_APPS_PARTS_H
#define CONV_APPS_PARTS_H

#include "files/image.h"

#include <stdio.h>

static inline const void *part_data(const image *source, metadata_part part)
{
    return source->meta.parts[part].data;
}

/* Returns the part's new bytes, which are a copy, or NULL if they are none or are damaged. */
void *part_set(image *out, metadata_part part, const void *data, size_t size);

/* Ignores a meaningless resolution: one that is not positive, or is 1 x 1 without a unit. */
void part_set_resolution(image *out, resolution density);

/* Removes the part, with a warning. */
void part_drop_damaged(image *out, metadata_part part);

/* Adds a name to the list in PART_OTHER, unless it is there. */
void part_list_as_lost(image *out, const char *name);

/* Removes those of the parts that are present, and lists them as lost. Takes PART_BIT()s. */
void parts_lose(image *out, uint64_t parts);

/* Collects a part's bytes. */
typedef struct part_stream {
    FILE *file;
    char *data;
    size_t size;
} part_stream;

/* Does nothing if the stream is open. Without memory it warns, and returns false. */
bool part_stream_open(part_stream *stream, image *out);

/* Sets the part from the stream, and frees that. Accepts a zeroed stream. */
void part_stream_close(part_stream *stream, image *out, metadata_part part);

#endif
