/* Reads, applies and updates EXIF data through libexif. */
#include "files/exif.h"

#include "files/carry.h"
#include "files/failure.h"
#include "files/parts.h"

#if CONV_HAS_EXIF

#include <math.h>
#include <stdlib.h>
#include <string.h>

ExifData *exif_load(const image *source)
{
    /* libexif takes the block as it is in JPEG: after EXIF_MARK, and within 64 KiB. */
    uint8_t block[1 << 16] = EXIF_MARK;
    const blob part = source->meta.parts[PART_EXIF];
    const size_t capacity = sizeof block - sizeof EXIF_MARK,
                 size = part.size < capacity ? part.size : capacity;
    ExifData *exif = exif_data_new();

    if (!exif || !part.data)
        return exif;
    exif_data_unset_option(exif, EXIF_DATA_OPTION_IGNORE_UNKNOWN_TAGS);
    exif_data_unset_option(exif, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    memcpy(block + sizeof EXIF_MARK, part.data, size);
    exif_data_load_data(exif, block, (unsigned)(sizeof EXIF_MARK + size));
    return exif;
}

void exif_store(ExifData *exif, image *out)
{
    unsigned char *block = NULL;
    unsigned size = 0;

    exif_data_save_data(exif, &block, &size);
    if (block && size > sizeof EXIF_MARK)
        part_set(out, PART_EXIF, block + sizeof EXIF_MARK, size - sizeof EXIF_MARK);
    else
        parts_lose(out, PART_BIT(PART_EXIF));
    free(block);
    exif_data_unref(exif);
}

uint8_t *exif_add(ExifContent *directory, unsigned tag, ExifFormat format, size_t count)
{
    const size_t size = count * exif_format_get_size(format);
    ExifEntry *entry = exif_entry_new();

    if (!entry)
        return NULL;
    exif_content_remove_entry(directory, exif_content_get_entry(directory, (ExifTag)tag));
    entry->tag = (ExifTag)tag;
    entry->format = format;
    entry->components = count;
    entry->data = calloc(size, 1);
    entry->size = (unsigned)size;
    if (entry->data)
        exif_content_add_entry(directory, entry);
    uint8_t *bytes = entry->parent ? entry->data : NULL;
    exif_entry_unref(entry);
    return bytes;
}

/* Returns a numeric tag of IFD0, or `fallback`. */
static double number_of(ExifData *exif, ExifTag tag, double fallback)
{
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], tag);
    const ExifByteOrder order = exif_data_get_byte_order(exif);

    if (!entry || entry->size < exif_format_get_size(entry->format))
        return fallback;
    if (entry->format == EXIF_FORMAT_SHORT)
        return exif_get_short(entry->data, order);
    if (entry->format == EXIF_FORMAT_LONG)
        return exif_get_long(entry->data, order);
    if (entry->format != EXIF_FORMAT_RATIONAL)
        return fallback;
    const ExifRational ratio = exif_get_rational(entry->data, order);
    return ratio.denominator ? (double)ratio.numerator / ratio.denominator : fallback;
}

/* libexif silently skips damaged entries, so this compares the count of IFD0's with the file's. */
static bool lost_entries(ExifData *exif, blob part)
{
    enum { HEADER_BYTES = 8, POINTER_ENTRIES = 2 };
    const uint8_t *data = part.data;
    const ExifByteOrder order = exif_data_get_byte_order(exif);

    if (part.size < HEADER_BYTES ||
        (memcmp(data, "II*\0", 4) != 0 && memcmp(data, "MM\0*", 4) != 0))
        return true;
    const size_t start = exif_get_long(data + 4, order);
    return start > part.size - 2 ||
           exif_get_short(data + start, order) > exif->ifd[EXIF_IFD_0]->count + POINTER_ENTRIES;
}

bool exif_apply(image *out)
{
    const resolution *own = part_data(out, PART_RESOLUTION);

    if (!part_data(out, PART_EXIF))
        return true;
    ExifData *exif = exif_load(out);
    if (!exif)
        return FAIL("no memory for EXIF data");
    const bool is_empty = exif->ifd[EXIF_IFD_0]->count + exif->ifd[EXIF_IFD_EXIF]->count +
                              exif->ifd[EXIF_IFD_GPS]->count ==
                          0;
    if (lost_entries(exif, out->meta.parts[PART_EXIF]))
        image_warn(out, "%s EXIF was dropped", is_empty ? "its damaged" : "a damaged part of its");
    if (is_empty)
        part_set(out, PART_EXIF, NULL, 0);

    const double orientation = number_of(exif, EXIF_TAG_ORIENTATION, 1);
    const double unit = number_of(exif, EXIF_TAG_RESOLUTION_UNIT, UNIT_INCH);
    if (!own || own->unit == UNIT_NONE)
        part_set_resolution(out, (resolution){number_of(exif, EXIF_TAG_X_RESOLUTION, 0),
                                              number_of(exif, EXIF_TAG_Y_RESOLUTION, 0),
                                              (resolution_unit)fmin(unit, UINT8_MAX)});
    exif_data_unref(exif);
    return image_orient(out, (int)fmin(orientation, UINT8_MAX));
}

static void set_number(ExifData *exif, ExifIfd ifd, ExifTag tag, ExifFormat format, double value)
{
    const ExifByteOrder order = exif_data_get_byte_order(exif);
    const double denominator = value == round(value) || value > 4e5 ? 1 : 1e4;
    const ExifLong whole = (ExifLong)fmin(round(value * denominator), UINT32_MAX);
    uint8_t *bytes = exif_add(exif->ifd[ifd], tag, format, 1);

    if (bytes && format == EXIF_FORMAT_SHORT)
        exif_set_short(bytes, order, (ExifShort)whole);
    else if (bytes && format == EXIF_FORMAT_LONG)
        exif_set_long(bytes, order, whole);
    else if (bytes)
        exif_set_rational(bytes, order, (ExifRational){whole, (ExifLong)denominator});
}

static void update_geometry(ExifData *exif, const image *out)
{
    const resolution *density = part_data(out, PART_RESOLUTION);
    const double width = (double)out->view.size[AXIS_W], height = (double)out->view.size[AXIS_H];
    const struct {
        ExifIfd ifd;
        ExifTag tag;
        ExifFormat format;
        double value;
    } entries[] = {{EXIF_IFD_0, EXIF_TAG_ORIENTATION, EXIF_FORMAT_SHORT, 1},
                   {EXIF_IFD_0, EXIF_TAG_IMAGE_WIDTH, EXIF_FORMAT_LONG, width},
                   {EXIF_IFD_0, EXIF_TAG_IMAGE_LENGTH, EXIF_FORMAT_LONG, height},
                   {EXIF_IFD_EXIF, EXIF_TAG_PIXEL_X_DIMENSION, EXIF_FORMAT_LONG, width},
                   {EXIF_IFD_EXIF, EXIF_TAG_PIXEL_Y_DIMENSION, EXIF_FORMAT_LONG, height}};

    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
        if (exif_content_get_entry(exif->ifd[entries[i].ifd], entries[i].tag))
            set_number(exif, entries[i].ifd, entries[i].tag, entries[i].format, entries[i].value);
    if (density) {
        set_number(exif, EXIF_IFD_0, EXIF_TAG_X_RESOLUTION, EXIF_FORMAT_RATIONAL, density->x);
        set_number(exif, EXIF_IFD_0, EXIF_TAG_Y_RESOLUTION, EXIF_FORMAT_RATIONAL, density->y);
        set_number(exif, EXIF_IFD_0, EXIF_TAG_RESOLUTION_UNIT, EXIF_FORMAT_SHORT, density->unit);
    }
}

/* The thumbnail shows the unfiltered image, which a blur may be meant to hide. */
static void remove_thumbnail(ExifData *exif)
{
    ExifContent *directory = exif->ifd[EXIF_IFD_1];

    for (unsigned count = directory->count; count > 0; count--)
        exif_content_remove_entry(directory, directory->entries[count - 1]);
    free(exif->data);
    exif->data = NULL;
    exif->size = 0;
}

/* Moves text parts into EXIF for a format with no other place for them, and out of it for TIFF. */
static void exchange_text(ExifContent *directory, const image_format *format, image *out)
{
    for (metadata_part part = PART_DESCRIPTION; part <= PART_DATE; part++) {
        const uint16_t tag = metadata_part_info(part)->tiff_tag;
        const ExifEntry *entry = exif_content_get_entry(directory, (ExifTag)tag);
        const blob text = out->meta.parts[part];
        const bool has_one_place = format->is_tiff || format->parts_in_exif;
        if (has_one_place && text.data && entry && entry->data &&
            strncmp(text.data, (const char *)entry->data, entry->size) != 0)
            part_list_as_lost(out, "EXIF text that other metadata replaces");
        if (text.data && (format->parts_in_exif & PART_BIT(part))) {
            uint8_t *bytes = exif_add(directory, tag, EXIF_FORMAT_ASCII, text.size + 1);
            if (bytes)
                memcpy(bytes, text.data, text.size);
        } else if (!text.data && entry && entry->data && format->is_tiff) {
            part_set(out, part, entry->data, strnlen((const char *)entry->data, entry->size));
        }
    }
}

/* A TIFF has its own IFD0, which takes only the text and the resolution from EXIF's. */
static void list_if_lost_in_tiff(ExifEntry *entry, void *out)
{
    const char *name = exif_tag_get_name_in_ifd(entry->tag, EXIF_IFD_0);

    for (metadata_part part = PART_DESCRIPTION; part <= PART_DATE; part++)
        if (metadata_part_info(part)->tiff_tag == entry->tag)
            return;
    if (entry->tag > EXIF_TAG_RESOLUTION_UNIT && entry->tag != EXIF_TAG_YCBCR_POSITIONING)
        part_list_as_lost(out, name ? name : "private EXIF tags");
}

static bool needs_exif(const image_format *format, const image *out)
{
    const resolution *density = part_data(out, PART_RESOLUTION);
    resolution rounded;

    for (metadata_part part = 0; part < PART_COUNT; part++)
        if (part_data(out, part) && (format->parts_in_exif & PART_BIT(part)))
            return true;
    /* JPEG's own header has only whole numbers. */
    return part_data(out, PART_EXIF) ||
           (format->parts_in_exif && density && !resolution_as_integers(density, &rounded));
}

void exif_update(const image_format *format, image *out)
{
    if (!needs_exif(format, out))
        return;
    ExifData *exif = exif_load(out);
    if (!exif) {
        parts_lose(out, PART_BIT(PART_EXIF) | format->parts_in_exif);
        return;
    }
    update_geometry(exif, out);
    remove_thumbnail(exif);
    exchange_text(exif->ifd[EXIF_IFD_0], format, out);
    if (format->is_tiff)
        exif_content_foreach_entry(exif->ifd[EXIF_IFD_0], list_if_lost_in_tiff, out);
    exif_store(exif, out);
}

#else

bool exif_apply(image *out)
{
    return !part_data(out, PART_EXIF) ||
           FAIL("its EXIF orientation needs libexif, and this conv was built without it");
}

void exif_update(const image_format *format, image *out)
{
    parts_lose(out, format->parts_in_exif);
}

#endif
