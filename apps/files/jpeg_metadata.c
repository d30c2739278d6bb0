/* Reads and writes EXIF, XMP, ICC, IPTC and comments in a JPEG's marker segments. */
#include "files/jpeg_metadata.h"

#include "files/exif.h"

#include <jerror.h>

#include <string.h>

#define XMP_MARK "http://ns.adobe.com/xap/1.0/"
#define EXTENDED_XMP_MARK "http://ns.adobe.com/xmp/extension/"
#define ICC_MARK "ICC_PROFILE"
#define PHOTOSHOP_MARK "Photoshop 3.0"
#define IPTC_RESOURCE "8BIM\4\4"

enum { APP1 = JPEG_APP0 + 1, APP2 = JPEG_APP0 + 2, APP13 = JPEG_APP0 + 13 };

/* Moves past the mark and its final zero, if the segment begins with them. */
static bool skip_mark(blob *segment, const char *mark, size_t size)
{
    if (segment->size <= size || memcmp(segment->data, mark, size) != 0)
        return false;
    *segment = (blob){(const char *)segment->data + size, segment->size - size};
    return true;
}

#define SKIP_MARK(segment, mark) skip_mark(segment, mark, sizeof(mark))

/* A Photoshop resource is "8BIM", a number, a Pascal string, a size and data, padded to even. */
static void take_iptc(image *out, const uint8_t *data, size_t size)
{
    enum { NAME_AT = 6 };

    for (size_t at = 0; at + NAME_AT < size && memcmp(data + at, "8BIM", 4) == 0;) {
        const size_t start = at + NAME_AT + (data[at + NAME_AT] + 2U) / 2 * 2 + 4;
        const size_t length = start > size ? 0 : (size_t)(data[start - 2] << 8 | data[start - 1]);
        const bool is_whole = start + length <= size && !data[start - 4] && !data[start - 3];
        if (memcmp(data + at, IPTC_RESOURCE, NAME_AT) == 0 && !part_data(out, PART_IPTC)) {
            if (is_whole)
                part_set(out, PART_IPTC, data + start, length);
            else
                part_drop_damaged(out, PART_IPTC);
        }
        at = is_whole ? start + length + length % 2 : size;
    }
}

static void take_segment(jpeg_metadata *reader, int marker, blob segment)
{
    image *out = reader->out;
    metadata_part part = PART_COUNT;

    if (marker == JPEG_COM) {
        part = PART_COMMENT;
    } else if (marker == APP1 && SKIP_MARK(&segment, EXIF_MARK)) {
        part = PART_EXIF;
    } else if (marker == APP1 && SKIP_MARK(&segment, XMP_MARK)) {
        part = PART_XMP;
    } else if (marker == APP1 && SKIP_MARK(&segment, EXTENDED_XMP_MARK)) {
        part_list_as_lost(out, "the extension of XMP");
    } else if (marker == APP13 && SKIP_MARK(&segment, PHOTOSHOP_MARK)) {
        take_iptc(out, segment.data, segment.size);
    } else if (marker == APP2 && SKIP_MARK(&segment, ICC_MARK) && segment.size > 2) {
        const uint8_t *numbers = segment.data;
        reader->profile[numbers[0]] = (blob){numbers + 2, segment.size - 2};
        reader->profile_segments = numbers[1];
    }
    if (part != PART_COUNT && !part_data(out, part))
        part_set(out, part, segment.data, segment.size);
    else if (part == PART_COMMENT)
        part_list_as_lost(out, "further comments");
}

/* jpeg_save_markers() would copy every segment, in time that grows with their number squared. */
static boolean on_marker(j_decompress_ptr jpeg)
{
    const uint8_t *at = jpeg->src->next_input_byte;
    const size_t left = jpeg->src->bytes_in_buffer;
    const size_t stated = left < 2 ? 0 : (size_t)(at[0] << 8 | at[1]);
    const size_t length = stated < 2 ? 2 : stated;

    if (length > left)
        ERREXIT(jpeg, JWRN_JPEG_EOF);
    take_segment(jpeg->client_data, jpeg->unread_marker, (blob){at + 2, length - 2});
    jpeg->src->skip_input_data(jpeg, (long)length);
    return TRUE;
}

void jpeg_metadata_listen(j_decompress_ptr jpeg)
{
    static const int markers[] = {APP1, APP2, APP13, JPEG_COM};

    for (size_t i = 0; i < sizeof markers / sizeof *markers; i++)
        jpeg_set_marker_processor(jpeg, markers[i], on_marker);
}

void jpeg_metadata_finish(j_decompress_ptr jpeg)
{
    const jpeg_metadata *reader = jpeg->client_data;
    part_stream stream = {0};
    bool is_whole = true;

    for (int i = 1; is_whole && i <= reader->profile_segments; i++) {
        is_whole = reader->profile[i].data && part_stream_open(&stream, reader->out);
        if (is_whole)
            fwrite(reader->profile[i].data, 1, reader->profile[i].size, stream.file);
    }
    part_stream_close(&stream, reader->out, PART_ICC);
    if (!is_whole)
        part_drop_damaged(reader->out, PART_ICC);
    /* JFIF numbers the units from 0. Without one, the densities are an aspect ratio. */
    if (jpeg->density_unit != 0 || jpeg->X_density != jpeg->Y_density)
        part_set_resolution(reader->out, (resolution){jpeg->X_density, jpeg->Y_density,
                                                      (resolution_unit)(jpeg->density_unit + 1)});
}

static void write_segment(j_compress_ptr jpeg, int marker, blob head, blob body)
{
    if (!body.data)
        return;
    jpeg_write_m_header(jpeg, marker, (unsigned)(head.size + body.size));
    for (size_t i = 0; i < head.size + body.size; i++)
        jpeg_write_m_byte(jpeg, i < head.size ? ((const uint8_t *)head.data)[i]
                                              : ((const uint8_t *)body.data)[i - head.size]);
}

void jpeg_start_with_metadata(j_compress_ptr jpeg, const image *source)
{
    const blob *parts = source->meta.parts;
    const blob iptc = parts[PART_IPTC];
    uint8_t resource[sizeof PHOTOSHOP_MARK + 12] = PHOTOSHOP_MARK "\0" IPTC_RESOURCE;
    resolution density;

    if (parts[PART_RESOLUTION].data &&
        resolution_as_integers(parts[PART_RESOLUTION].data, &density)) {
        jpeg->density_unit = (UINT8)(density.unit - 1);
        jpeg->X_density = (UINT16)density.x;
        jpeg->Y_density = (UINT16)density.y;
    }
    jpeg_start_compress(jpeg, TRUE);
    write_segment(jpeg, APP1, (blob){EXIF_MARK, sizeof EXIF_MARK}, parts[PART_EXIF]);
    write_segment(jpeg, APP1, (blob){XMP_MARK, sizeof XMP_MARK}, parts[PART_XMP]);
    if (parts[PART_ICC].data)
        jpeg_write_icc_profile(jpeg, parts[PART_ICC].data, (unsigned)parts[PART_ICC].size);
    resource[sizeof resource - 2] = (uint8_t)(iptc.size >> 8);
    resource[sizeof resource - 1] = (uint8_t)iptc.size;
    write_segment(jpeg, APP13, (blob){resource, sizeof resource},
                  (blob){iptc.data, iptc.size + iptc.size % 2});
    write_segment(jpeg, JPEG_COM, (blob){"", 0}, parts[PART_COMMENT]);
}
