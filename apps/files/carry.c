/* Copies metadata to an output, drops what its format cannot hold, and updates the rest. */
#include "files/carry.h"

#include "files/samples.h"
#include "files/stack.h"
#include "files/xml.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void update_resolution(const pixel_grid *grid, const image_format *format, image *out)
{
    const resolution *before = part_data(out, PART_RESOLUTION);

    if (!before)
        return;
    const resolution after = {before->x / grid->x.stride, before->y / grid->y.stride, before->unit};
    part_set(out, PART_RESOLUTION, &after, sizeof after);
    if (format->is_tiff)
        return;

    /* Outside TIFF, a resolution without a unit is only an aspect ratio. PNG counts per metre. */
    const double scale = resolution_units_per_metre(&after);
    if (after.unit == UNIT_NONE && after.x == after.y)
        part_set(out, PART_RESOLUTION, NULL, 0);
    else if (after.unit != UNIT_NONE && (after.x * scale < 1 || after.x * scale > INT32_MAX ||
                                         after.y * scale < 1 || after.y * scale > INT32_MAX))
        parts_lose(out, PART_BIT(PART_RESOLUTION));
}

/* XMP repeats some of EXIF. A thumbnail would show the unfiltered image. */
static bool edit_xmp(xml_item *item, void *context)
{
    const image *out = context;
    const resolution *density = part_data(out, PART_RESOLUTION);
    const xml_span name = item->name;
    const bool is_x = xml_equals(name, "tiff:XResolution");
    char *text = item->replacement;
    const size_t capacity = sizeof item->replacement;

    if (xml_equals(name, "tiff:Orientation"))
        snprintf(text, capacity, "1");
    else if (xml_equals(name, "tiff:ImageWidth") || xml_equals(name, "exif:PixelXDimension"))
        snprintf(text, capacity, "%" PRId64, out->view.size[AXIS_W]);
    else if (xml_equals(name, "tiff:ImageLength") || xml_equals(name, "exif:PixelYDimension"))
        snprintf(text, capacity, "%" PRId64, out->view.size[AXIS_H]);
    else if (density && (is_x || xml_equals(name, "tiff:YResolution")))
        snprintf(text, capacity, "%.0f/10000", 10000 * (is_x ? density->x : density->y));
    else if (density && xml_equals(name, "tiff:ResolutionUnit"))
        snprintf(text, capacity, "%d", (int)density->unit);
    return !xml_is_named(name, "Thumbnails") && !xml_is_named(name, "HasExtendedXMP");
}

/* tifffile's description starts {"shape": [..., H, W]; the samples may come before H or after W. */
static void update_shape(const image_change *change, image *out)
{
    const char *text = part_data(out, PART_SHAPE), *found = NULL;
    const int64_t *before = change->source->view.size, *after = out->view.size;
    part_stream stream = {0};
    char sides[48];

    if (!text)
        return;
    const char *end = text + strcspn(text, "]");
    const int length =
        snprintf(sides, sizeof sides, "%" PRId64 ", %" PRId64, before[AXIS_H], before[AXIS_W]);
    for (const char *at = text + 1; at + length <= end; at++)
        if (strchr("[ ", at[-1]) && strncmp(at, sides, (size_t)length) == 0 &&
            strchr(",]", at[length]) && (at + length == end) == (before[AXIS_C] == 1))
            found = at;
    const char *depth =
        change->grid.z.stride != 0 ? shape_find_axes(text, before[AXIS_N], &(stack_axes){0}) : NULL;
    if (!found || before[AXIS_C] != after[AXIS_C] || change->source->meta.is_single_page ||
        (change->grid.z.stride != 0 && (!depth || depth >= found)) ||
        !part_stream_open(&stream, out)) {
        parts_lose(out, PART_BIT(PART_SHAPE));
        return;
    }
    if (depth) {
        fprintf(stream.file, "%.*s%" PRId64, (int)(depth - text), text, carry_depth(change, out));
        text = depth + strcspn(depth, ",");
    }
    fwrite(text, 1, (size_t)(found - text), stream.file);
    fprintf(stream.file, "%" PRId64 ", %" PRId64 "%s", after[AXIS_H], after[AXIS_W],
            found + length);
    part_stream_close(&stream, out, PART_SHAPE);
}

/* Drops an ICC profile for another colour space, and a palette unless the output is 8-bit grey. */
static void check_colours(const image_format *format, image *out)
{
    enum { COLOUR_SPACE_AT = 16 };
    const char *profile = part_data(out, PART_ICC);
    const bool is_rgb = format->is_always_rgb ||
                        (format->is_tiff ? image_is_rgb(out) : out->view.size[AXIS_C] >= 3);

    if (profile && memcmp(profile + COLOUR_SPACE_AT, is_rgb ? "RGB " : "GRAY", 4) != 0)
        parts_lose(out, PART_BIT(PART_ICC));
    if (out->view.type != CONV_U8 || out->view.size[AXIS_C] != 1)
        parts_lose(out, PART_BIT(PART_PALETTE));
}

static bool holds_raw_data(const image_format *format)
{
    return format->types & TYPE_BIT(CONV_F32);
}

void carry_convert_samples(const image_change *change, const image_format *format, image *rows)
{
    if (holds_raw_data(format))
        return;
    if (rows->meta.premultiplied && image_alpha_channel(rows) >= 0)
        samples_unpremultiply(rows);
    if (change->source->meta.bands == BANDS_WHITE_IS_ZERO && !change->mixes_bands)
        samples_invert(rows);
}

/* Only TIFF has these flags. For other formats, they are lost unless the samples are converted. */
static void clear_sample_flags(const image_format *format, image *out)
{
    metadata *meta = &out->meta;

    if (meta->premultiplied && image_alpha_channel(out) >= 0) {
        if (holds_raw_data(format))
            part_list_as_lost(out, "the mark that colour is premultiplied by alpha");
        meta->premultiplied = false;
    }
    if (meta->bands == BANDS_WHITE_IS_ZERO) {
        if (holds_raw_data(format))
            part_list_as_lost(out, "the mark that 0 is white");
        meta->bands = BANDS_GREY;
    }
}

static void lose_oversized_parts(const image_format *format, image *out)
{
    for (metadata_part part = 0; format->max_part_bytes && part < PART_OTHER; part++) {
        const size_t segments = part == PART_ICC ? UINT8_MAX : 1;
        if (out->meta.parts[part].size > segments * format->max_part_bytes)
            parts_lose(out, PART_BIT(part));
    }
}

void carry_metadata(const image_change *change, const image_format *format, bool strip, image *out)
{
    const metadata *source = &change->source->meta;
    const bool keeps_roles =
        !change->mixes_bands && (!strip || source->bands == BANDS_WHITE_IS_ZERO);

    out->meta.bands = keeps_roles ? source->bands : BANDS_UNSTATED;
    out->meta.pages_differ = source->pages_differ;
    memcpy(out->meta.parts, source->parts, sizeof source->parts);
    if (!format->is_tiff)
        clear_sample_flags(format, out);
    if (strip) {
        memset(out->meta.parts, 0, sizeof out->meta.parts);
        return;
    }
    if (!(format->parts & PART_BIT(PART_COMMENT)) && !part_data(out, PART_DESCRIPTION) &&
        (format->parts & PART_BIT(PART_DESCRIPTION))) {
        out->meta.parts[PART_DESCRIPTION] = out->meta.parts[PART_COMMENT];
        out->meta.parts[PART_COMMENT] = (blob){0};
    }
    parts_lose(out, ~format->parts);
    lose_oversized_parts(format, out);
    check_colours(format, out);
    update_resolution(&change->grid, format, out);
    update_shape(change, out);
    xml_edit_part(out, PART_XMP, edit_xmp, out);
    exif_update(format, out);
    geotiff_update(change, out);
    imagej_update(change, out);
    ome_update(change, out);
    fits_update(change, out);
    /* A TIFF page has one description. */
    if (part_data(out, PART_OME) || part_data(out, PART_IMAGEJ) || part_data(out, PART_SHAPE))
        parts_lose(out, PART_BIT(PART_DESCRIPTION));
    lose_oversized_parts(format, out);
}
