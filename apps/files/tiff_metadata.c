/* Reads and writes the metadata tags of a TIFF. */
#include "files/tiff_metadata.h"

#include "files/exif.h"
#include "files/failure.h"
#include "files/imagej.h"
#include "files/parts.h"

#include <stdlib.h>
#include <string.h>

enum { TAG_GDAL_NODATA = 42113, PALETTE_COLOURS = 256 };

static const uint32_t exif_tags[2] = {TIFFTAG_EXIFIFD, TIFFTAG_GPSIFD};

/* PART_PRIVATE_TAGS is a series of these, each followed by its values and padded to 8 bytes. */
typedef struct private_tag {
    uint16_t tag, type;
    uint32_t size;
} private_tag;

static size_t padding_after(size_t size)
{
    return (sizeof(private_tag) - size % sizeof(private_tag)) % sizeof(private_tag);
}

static TIFFDataType type_of_part(metadata_part part)
{
    if (part == PART_GEO_KEYS)
        return TIFF_SHORT;
    if (part == PART_IMAGEJ_COUNTS)
        return TIFF_LONG;
    if ((PART_BIT(part) & TEXT_PARTS) || part == PART_GEO_TEXT || part == PART_GDAL)
        return TIFF_ASCII;
    return PART_BIT(part) & GEO_PARTS ? TIFF_DOUBLE : TIFF_BYTE;
}

/*
 * A tag's values; none if it is absent. A type other than TIFF_BYTE must match, or else the size is
 * set without data. How libtiff passes the count depends on whether its version knows the tag.
 */
static blob get_values(TIFF *tiff, uint32_t tag, TIFFDataType type)
{
    const TIFFField *field = TIFFFindField(tiff, tag, TIFF_ANY);
    const char *data = NULL;
    uint32_t count = 0;
    uint16_t short_count = 0;

    if (!field)
        return (blob){0};
    const TIFFDataType own = TIFFFieldDataType(field);
    if (!TIFFFieldPassCount(field))
        count = own == TIFF_ASCII && TIFFGetField(tiff, tag, &data) && data ? UINT32_MAX : 0;
    else if (TIFFFieldReadCount(field) == TIFF_VARIABLE2)
        TIFFGetField(tiff, tag, &count, &data);
    else if (TIFFGetField(tiff, tag, &short_count, &data))
        count = short_count;
    if (!data || count == 0)
        return (blob){0};
    if ((type != TIFF_BYTE && own != type) || own == TIFF_RATIONAL || own == TIFF_SRATIONAL)
        return (blob){NULL, count};
    return (blob){data,
                  own == TIFF_ASCII ? strnlen(data, count) : count * (size_t)TIFFDataWidth(own)};
}

/* Text must be followed by a zero byte. */
static bool set_values(TIFF *tiff, uint32_t tag, TIFFDataType type, blob values)
{
    static char name[] = "metadata";
    const TIFFFieldInfo info = {tag, TIFF_VARIABLE2, TIFF_VARIABLE2, type, FIELD_CUSTOM, 1, 1,
                                name};

    if (!TIFFFindField(tiff, tag, TIFF_ANY))
        TIFFMergeFieldInfo(tiff, &info, 1);
    const TIFFField *field = TIFFFindField(tiff, tag, TIFF_ANY);
    if (!field)
        return tiff_check(false);
    const TIFFDataType own = TIFFFieldDataType(field);
    const uint32_t count =
        (uint32_t)(values.size / (size_t)TIFFDataWidth(own)) + (own == TIFF_ASCII);
    return count == 0 ||
           tiff_check(TIFFFieldPassCount(field) ? TIFFSetField(tiff, tag, count, values.data)
                                                : TIFFSetField(tiff, tag, values.data));
}

static metadata_part kind_of_description(const char *text)
{
    if (strncmp(text, "ImageJ=", 7) == 0)
        return PART_IMAGEJ;
    if (strncmp(text, "{\"shape\":", 9) == 0)
        return PART_SHAPE;
    return *text == '<' && strstr(text, "OME>") ? PART_OME : PART_DESCRIPTION;
}

metadata_part tiff_description_kind(TIFF *tiff)
{
    const blob text = get_values(tiff, TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII);
    return kind_of_description(text.data ? text.data : "");
}

void tiff_read_description(TIFF *tiff, image *out)
{
    const blob text = get_values(tiff, TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII);
    const metadata_part part = tiff_description_kind(tiff);

    /* tifffile's bare shape adds nothing to the size of a single page. */
    if (part == PART_SHAPE && TIFFLastDirectory(tiff) && !strstr(text.data, "], \""))
        return;
    if (text.data)
        part_set(out, part, text.data, text.size);
}

static void read_nodata(TIFF *tiff, image *out)
{
    const blob value = get_values(tiff, TAG_GDAL_NODATA, TIFF_ASCII);
    char text[400] = "", *end;

    if (value.data && value.size < sizeof text)
        memcpy(text, value.data, value.size);
    out->meta.nodata = strtod(text, &end);
    out->meta.has_nodata = end != text && end[strspn(end, " \n")] == '\0';
    if (value.size > 0 && !out->meta.has_nodata)
        image_warn(out, "its damaged nodata value was dropped");
}

static void read_resolution(TIFF *tiff, image *out)
{
    float x = 0, y = 0;
    uint16_t unit = RESUNIT_INCH;

    TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &x);
    TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &y);
    TIFFGetField(tiff, TIFFTAG_RESOLUTIONUNIT, &unit);
    /* In ImageJ, 1 x 1 may be a calibration: its unit is in the description. */
    if (x == 1 && y == 1 && unit == RESUNIT_NONE && part_data(out, PART_IMAGEJ))
        part_set(out, PART_RESOLUTION, &(resolution){1, 1, UNIT_NONE}, sizeof(resolution));
    else
        part_set_resolution(out, (resolution){x, y, (resolution_unit)unit});
}

/* Whether a tag is read elsewhere, or only describes the source's encoding. */
static bool is_handled(uint32_t tag)
{
    for (metadata_part part = 0; part < PART_COUNT; part++)
        if (metadata_part_info(part)->tiff_tag == tag)
            return true;
    return tag == TAG_GDAL_NODATA || tag == exif_tags[0] || tag == exif_tags[1] ||
           tag == TIFFTAG_YCBCRCOEFFICIENTS || tag == TIFFTAG_INKSET ||
           tag == TIFFTAG_LERC_PARAMETERS;
}

/*
 * Carries private text, bytes and reals unchanged. Integers are dropped: they may be file offsets.
 */
static void read_other_tags(TIFF *tiff, image *out)
{
    part_stream stream = {0};

    for (int i = 0; i < TIFFGetTagListCount(tiff); i++) {
        const uint32_t tag = TIFFGetTagListEntry(tiff, i);
        const TIFFField *field = TIFFFindField(tiff, tag, TIFF_ANY);
        if (!field || is_handled(tag))
            continue;
        const TIFFDataType type = TIFFFieldDataType(field);
        const bool is_private = strncmp(TIFFFieldName(field), "Tag ", 4) == 0;
        const blob values = get_values(tiff, tag, type);
        const bool is_portable = type == TIFF_ASCII || type == TIFF_DOUBLE || type == TIFF_FLOAT ||
                                 (is_private && (type == TIFF_BYTE || type == TIFF_UNDEFINED));
        if (values.data && is_portable && values.size < UINT32_MAX &&
            part_stream_open(&stream, out)) {
            const private_tag header = {(uint16_t)tag, (uint16_t)type, (uint32_t)values.size};
            fwrite(&header, sizeof header, 1, stream.file);
            fwrite(values.data, 1, values.size, stream.file);
            fwrite(&(uint64_t){0}, 1, 1 + padding_after(values.size + 1), stream.file);
        } else if (values.size > 0 || !is_private) {
            char name[64];
            snprintf(name, sizeof name, "TIFF tag %u", (unsigned)tag);
            part_list_as_lost(out, name);
        }
    }
    part_stream_close(&stream, out, PART_PRIVATE_TAGS);
}

void tiff_read_metadata(TIFF *tiff, const input *file, image *out)
{
    char signature[4] = "";
    const bool has_signature = input_read_at(file, signature, sizeof signature, 0);
    exif_directories exif = {.is_big_tiff = signature[2] == '+' || signature[3] == '+',
                             .is_big_endian = *signature == 'M'};

    for (metadata_part part = 0; part < PART_COUNT; part++) {
        const uint16_t tag = metadata_part_info(part)->tiff_tag;
        if (!tag || part == PART_DESCRIPTION)
            continue;
        const blob values = get_values(tiff, tag, type_of_part(part));
        if (values.data)
            part_set(out, part, values.data, values.size);
        else if (values.size > 0)
            part_drop_damaged(out, part);
    }
    tiff_read_description(tiff, out);
    imagej_check_properties(out);
    read_nodata(tiff, out);
    read_resolution(tiff, out);
    read_other_tags(tiff, out);
    for (int i = 0; i < 2; i++)
        TIFFGetField(tiff, exif_tags[i], &exif.offsets[i]);
    if (has_signature && (exif.offsets[0] || exif.offsets[1]))
        exif_read_directories(file, &exif, out);
}

void tiff_compare_metadata(TIFF *tiff, image *out)
{
    for (metadata_part part = PART_GEO_SCALE; part <= PART_GDAL; part++) {
        const blob own = get_values(tiff, metadata_part_info(part)->tiff_tag, type_of_part(part));
        const blob first = out->meta.parts[part];
        if (own.data && own.size == first.size && first.data &&
            memcmp(own.data, first.data, own.size) == 0)
            continue;
        out->meta.pages_differ |= own.data || first.data;
        if (own.data)
            part_list_as_lost(out,
                              "the GeoTIFF and GDAL tags of later pages (--page N keeps them)");
    }
}

/* Plain text that looks like a description of axes is put in quotes, so that it stays text. */
static bool write_description(TIFF *tiff, const image *source)
{
    static const metadata_part kinds[] = {PART_OME, PART_IMAGEJ, PART_SHAPE, PART_DESCRIPTION};

    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        const blob text = source->meta.parts[kinds[i]];
        if (!text.data)
            continue;
        if (kinds[i] != PART_DESCRIPTION || kind_of_description(text.data) == PART_DESCRIPTION)
            return set_values(tiff, TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, text);
        char *quoted = malloc(text.size + 3);
        if (!quoted)
            return FAIL("no memory for a description of %zu bytes", text.size);
        snprintf(quoted, text.size + 3, "\"%s\"", (const char *)text.data);
        const bool ok = tiff_check(TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, quoted));
        free(quoted);
        return ok;
    }
    return true;
}

static bool write_first_page_tags(TIFF *tiff, const image *source, bool is_big_tiff)
{
    const blob tags = source->meta.parts[PART_PRIVATE_TAGS];
    exif_directories exif = {.is_big_tiff = is_big_tiff};
    bool ok = write_description(tiff, source) &&
              (!part_data(source, PART_EXIF) ||
               exif_write_directories(source, TIFFClientdata(tiff), &exif));

    for (int i = 0; ok && i < 2; i++)
        ok = !exif.offsets[i] || tiff_check(TIFFSetField(tiff, exif_tags[i], exif.offsets[i]));
    for (size_t at = 0; ok && at < tags.size;) {
        const private_tag *header = (const private_tag *)tags.data + at / sizeof *header;
        ok = set_values(tiff, header->tag, header->type, (blob){header + 1, header->size});
        at += sizeof *header + header->size + 1 + padding_after((size_t)header->size + 1);
    }
    return ok;
}

bool tiff_write_metadata(TIFF *tiff, const image *source, int64_t n, bool is_big_tiff)
{
    const metadata *meta = &source->meta;
    const uint64_t on_every_page =
        PART_BIT(PART_ICC) | (meta->pages_differ ? 0 : GEO_PARTS | PART_BIT(PART_GDAL));
    const resolution *density = part_data(source, PART_RESOLUTION);
    const uint16_t *palette = part_data(source, PART_PALETTE);
    char nodata[32];
    const blob nodata_text = {nodata,
                              (size_t)snprintf(nodata, sizeof nodata, "%.17g", meta->nodata)};
    bool ok = !meta->has_nodata || set_values(tiff, TAG_GDAL_NODATA, TIFF_ASCII, nodata_text);

    for (metadata_part part = 0; ok && part < PART_COUNT; part++) {
        const uint16_t tag = metadata_part_info(part)->tiff_tag;
        if (tag && part != PART_DESCRIPTION && meta->parts[part].data &&
            (n == 0 || (on_every_page & PART_BIT(part))))
            ok = set_values(tiff, tag, type_of_part(part), meta->parts[part]);
    }
    if (density) {
        TIFFSetField(tiff, TIFFTAG_XRESOLUTION, density->x);
        TIFFSetField(tiff, TIFFTAG_YRESOLUTION, density->y);
        TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, (int)density->unit);
    }
    if (palette) {
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE);
        TIFFSetField(tiff, TIFFTAG_COLORMAP, palette, palette + PALETTE_COLOURS,
                     palette + 2 * PALETTE_COLOURS);
    }
    return ok && (n > 0 || write_first_page_tags(tiff, source, is_big_tiff));
}
