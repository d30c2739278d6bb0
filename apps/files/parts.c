/* Adds, replaces and drops the parts of an image's metadata. */
#include "files/parts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void *part_set(image *out, metadata_part part, const void *data, size_t size)
{
    out->meta.parts[part] = (blob){0};
    if (size == 0)
        return NULL;
    if (part == PART_ICC && !icc_is_whole(data, size)) {
        part_drop_damaged(out, part);
        return NULL;
    }
    part_storage *storage = calloc(1, sizeof *storage + size + 1);
    if (!storage) {
        image_warn(out, "there was no memory for its %s", metadata_part_info(part)->name);
        return NULL;
    }
    storage->next = out->part_list;
    out->part_list = storage;
    out->meta.parts[part] = (blob){storage->data, size};
    return memcpy(storage->data, data, size);
}

void part_set_resolution(image *out, resolution density)
{
    if (density.unit != UNIT_INCH && density.unit != UNIT_CENTIMETRE)
        density.unit = UNIT_NONE;
    if (density.x > 0 && density.y > 0 && isfinite(density.x + density.y) &&
        (density.unit != UNIT_NONE || density.x != 1 || density.y != 1))
        part_set(out, PART_RESOLUTION, &density, sizeof density);
}

void part_drop_damaged(image *out, metadata_part part)
{
    out->meta.parts[part] = (blob){0};
    image_warn(out, "its damaged %s was dropped", metadata_part_info(part)->name);
}

void part_list_as_lost(image *out, const char *name)
{
    const char *before = part_data(out, PART_OTHER) ? part_data(out, PART_OTHER) : "";
    char list[1024];

    const int length = snprintf(list, sizeof list, "%s%s%s", before, *before ? ", " : "", name);
    if (!strstr(before, name) && length < (int)sizeof list)
        part_set(out, PART_OTHER, list, (size_t)length);
}

void parts_lose(image *out, uint64_t parts)
{
    for (metadata_part part = 0; part < PART_OTHER; part++) {
        if ((parts & PART_BIT(part)) && part_data(out, part)) {
            out->meta.parts[part] = (blob){0};
            part_list_as_lost(out, metadata_part_info(part)->name);
        }
    }
}

bool part_stream_open(part_stream *stream, image *out)
{
    if (!stream->file)
        stream->file = open_memstream(&stream->data, &stream->size);
    if (!stream->file)
        image_warn(out, "there was no memory for its metadata");
    return stream->file != NULL;
}

void part_stream_close(part_stream *stream, image *out, metadata_part part)
{
    if (!stream->file)
        return;
    const bool is_whole = !ferror(stream->file);
    if (fclose(stream->file) == 0 && is_whole)
        part_set(out, part, stream->data, stream->size);
    else
        parts_lose(out, PART_BIT(part));
    free(stream->data);
    *stream = (part_stream){0};
}
