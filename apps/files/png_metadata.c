/* Parses and writes a PNG's ancillary chunks. */
#include "files/png_metadata.h"

#include "files/failure.h"
#include "files/output.h"
#include "files/text.h"

#include <png.h>
#define ZLIB_CONST
#include <zlib.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* This limit stops decompression bombs: a few megabytes can inflate to gigabytes. */
enum { MAX_UNPACKED_BYTES = 16 << 20, PHYS_BYTES = 9 };

void png_put_integer(uint8_t *to, unsigned long value)
{
    png_save_uint_32(to, (png_uint_32)value);
}

/* A chunk whose data is a head and a body. */
static bool write_chunk(FILE *file, const char *type, blob head, blob body)
{
    uint8_t length[4], crc[4];
    uLong sum = crc32(0, (const uint8_t *)type, 4);

    sum = crc32(crc32(sum, head.data, (uInt)head.size), body.data, (uInt)body.size);
    png_put_integer(length, head.size + body.size);
    png_put_integer(crc, sum);
    return output_bytes(file, length, 4) && output_bytes(file, type, 4) &&
           output_bytes(file, head.data, head.size) && output_bytes(file, body.data, body.size) &&
           output_bytes(file, crc, 4);
}

bool png_chunk_write(FILE *file, const char *type, const uint8_t *data, size_t size)
{
    return write_chunk(file, type, (blob){"", 0}, (blob){data, size});
}

static void unpack_part(image *out, metadata_part part, const uint8_t *data, size_t size)
{
    uLongf length = MAX_UNPACKED_BYTES;
    uint8_t *unpacked = malloc(length);

    if (unpacked && uncompress(unpacked, &length, data, size) == Z_OK)
        part_set(out, part, unpacked, length);
    else
        part_drop_damaged(out, part);
    free(unpacked);
}

static bool is_ascii(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (data[i] == 0 || data[i] > 127)
            return false;
    return true;
}

/* The offset past the string that starts at `at`; above `size` if it has no end. */
static size_t skip_string(const uint8_t *data, size_t size, size_t at)
{
    return at >= size ? size + 1 : at + strnlen((const char *)data + at, size - at) + 1;
}

/*
 * Takes text whose keyword names a part. After the keyword, zTXt has a method, and iTXt has a flag
 * for compression, a method, a language and a translated keyword. Only iTXt is UTF-8.
 */
static bool take_known_text(png_metadata *reader, char kind, const uint8_t *data, size_t size)
{
    size_t start = skip_string(data, size, 0);

    if (start >= size)
        return false;
    const bool is_packed = kind == 'z' || (kind == 'i' && data[start]);
    start = kind == 'i' ? skip_string(data, size, skip_string(data, size, start + 2))
                        : start + (kind == 'z');
    for (metadata_part part = 0; start < size && part < PART_COUNT; part++) {
        const char *keyword = metadata_part_info(part)->png_keyword;
        if (!keyword || strcmp(keyword, (const char *)data) != 0 || (reader->seen & PART_BIT(part)))
            continue;
        reader->seen |= PART_BIT(part);
        if (is_packed)
            unpack_part(reader->out, part, data + start, size - start);
        else
            part_set(reader->out, part, data + start, size - start);
        const blob words = reader->out->meta.parts[part];
        if (kind == 'i' || part == PART_XMP || is_ascii(words.data, words.size))
            return true;
        part_set(reader->out, part, NULL, 0);
    }
    return false;
}

static void take_resolution(image *out, const uint8_t *data, size_t size)
{
    resolution rounded;

    if (size != PHYS_BYTES) {
        part_drop_damaged(out, PART_RESOLUTION);
        return;
    }
    const double x = png_get_uint_32(data), y = png_get_uint_32(data + 4);
    const resolution exact =
        data[8] ? (resolution){x / 100, y / 100, UNIT_CENTIMETRE} : (resolution){x, y, UNIT_NONE};
    /* 11811 per metre stands for 300 dpi. */
    const bool is_round = resolution_as_integers(&exact, &rounded) &&
                          round(rounded.x * resolution_units_per_metre(&rounded)) == x &&
                          round(rounded.y * resolution_units_per_metre(&rounded)) == y;
    part_set_resolution(out, is_round ? rounded : exact);
}

static bool is_one_of(const char *type, const char *types)
{
    for (; *types; types += 4)
        if (memcmp(type, types, 4) == 0)
            return true;
    return false;
}

void png_metadata_take(png_metadata *reader, const char *type, const uint8_t *data, size_t size)
{
    const bool is_text = is_one_of(type, "tEXtzTXtiTXt"), is_safe_to_copy = type[3] >= 'a';
    const size_t profile = skip_string(data, size, 0) + 1;
    image *out = reader->out;
    part_stream *stream = NULL;

    if (is_one_of(type, "iCCP")) {
        if (profile >= size)
            part_drop_damaged(out, PART_ICC);
        else if (!(reader->seen & PART_BIT(PART_ICC)))
            unpack_part(out, PART_ICC, data + profile, size - profile);
        reader->seen |= PART_BIT(PART_ICC);
    } else if (is_one_of(type, "eXIf")) {
        if (!part_data(out, PART_EXIF))
            part_set(out, PART_EXIF, data, size);
    } else if (is_one_of(type, "pHYs")) {
        take_resolution(out, data, size);
    } else if (is_one_of(type, "gAMAcHRMsRGBcICP")) {
        stream = &reader->colour;
    } else if (is_one_of(type, "oFFssCALpCALacTL")) {
        part_list_as_lost(out, *type == 'a' ? "animation" : "PNG offsets and scales");
    } else if (is_text ? !take_known_text(reader, *type, data, size) : is_safe_to_copy) {
        stream = &reader->text;
    }
    if (stream && part_stream_open(stream, out)) {
        uint8_t length[4], crc[4];
        png_put_integer(length, size);
        png_put_integer(crc, crc32(crc32(0, (const uint8_t *)type, 4), data, (uInt)size));
        fwrite(length, 1, 4, stream->file);
        fwrite(type, 1, 4, stream->file);
        fwrite(data, 1, size, stream->file);
        fwrite(crc, 1, 4, stream->file);
    }
}

void png_metadata_finish(png_metadata *reader)
{
    part_stream_close(&reader->colour, reader->out, PART_PNG_COLOUR);
    part_stream_close(&reader->text, reader->out, PART_PNG_TEXT);
}

static bool write_profile(FILE *file, blob profile)
{
    static const char head[] = "ICC profile\0"; /* A name, and the method 0. */
    uLongf size = compressBound(profile.size);
    uint8_t *packed = malloc(size);
    const bool ok = packed && compress(packed, &size, profile.data, profile.size) == Z_OK
                        ? write_chunk(file, "iCCP", (blob){head, sizeof head}, (blob){packed, size})
                        : FAIL("no memory to compress an ICC profile");

    free(packed);
    return ok;
}

static bool write_resolution(FILE *file, const resolution *density)
{
    const bool has_unit = density->unit != UNIT_NONE;
    const double scale =
        has_unit ? resolution_units_per_metre(density) : 1e6 / fmax(density->x, density->y);
    uint8_t data[PHYS_BYTES] = {[8] = has_unit};

    png_put_integer(data, (unsigned long)lround(density->x * scale));
    png_put_integer(data + 4, (unsigned long)lround(density->y * scale));
    return png_chunk_write(file, "pHYs", data, sizeof data);
}

static bool write_text(FILE *file, metadata_part part, blob words)
{
    enum { ITXT_FIELDS = 4 };
    const bool is_plain = part != PART_XMP && is_ascii(words.data, words.size);
    char head[32] = "";
    const int length = snprintf(head, sizeof head, "%s", metadata_part_info(part)->png_keyword);
    char *valid = text_as_utf8(words.data);

    if (!valid)
        return FAIL("no memory for %zu bytes of text", words.size);
    const bool ok = write_chunk(file, is_plain ? "tEXt" : "iTXt",
                                (blob){head, (size_t)length + 1 + (is_plain ? 0 : ITXT_FIELDS)},
                                (blob){valid, strlen(valid)});
    free(valid);
    return ok;
}

bool png_metadata_write(const image *source, FILE *file)
{
    bool ok = true;

    for (metadata_part part = 0; ok && part < PART_COUNT; part++) {
        const blob content = source->meta.parts[part];
        if (!content.data)
            continue;
        if (part == PART_ICC)
            ok = write_profile(file, content);
        else if (part == PART_EXIF)
            ok = png_chunk_write(file, "eXIf", content.data, content.size);
        else if (part == PART_RESOLUTION)
            ok = write_resolution(file, content.data);
        else if (part == PART_PNG_COLOUR || part == PART_PNG_TEXT)
            ok = output_bytes(file, content.data, content.size);
        else if (metadata_part_info(part)->png_keyword)
            ok = write_text(file, part, content);
    }
    return ok;
}
