/* The names and tags of metadata parts, and conversions between units of resolution. */
#include "files/metadata.h"

#include <math.h>
#include <string.h>

const part_info *metadata_part_info(metadata_part part)
{
    static const part_info parts[PART_COUNT] = {
        [PART_ICC] = {"ICC profile", 34675, NULL},
        [PART_EXIF] = {"EXIF", 0, NULL},
        [PART_XMP] = {"XMP", 700, "XML:com.adobe.xmp"},
        [PART_IPTC] = {"IPTC", 33723, NULL},
        [PART_RESOLUTION] = {"resolution", 0, NULL},
        [PART_COMMENT] = {"comment", 0, "Comment"},
        [PART_DESCRIPTION] = {"description", 270, "Description"},
        [PART_TITLE] = {"title", 269, "Title"},
        [PART_ARTIST] = {"author", 315, "Author"},
        [PART_COPYRIGHT] = {"copyright", 33432, "Copyright"},
        [PART_MAKE] = {"camera make", 271, "Make"},
        [PART_MODEL] = {"camera model", 272, "Source"},
        [PART_SOFTWARE] = {"software name", 305, "Software"},
        [PART_DATE] = {"date", 306, "Creation Time"},
        [PART_GEO_SCALE] = {"georeferencing", 33550, NULL},
        [PART_GEO_TIEPOINTS] = {"georeferencing", 33922, NULL},
        [PART_GEO_MATRIX] = {"georeferencing", 34264, NULL},
        [PART_GEO_KEYS] = {"georeferencing", 34735, NULL},
        [PART_GEO_DOUBLES] = {"georeferencing", 34736, NULL},
        [PART_GEO_TEXT] = {"georeferencing", 34737, NULL},
        [PART_RPC] = {"RPC model", 50844, NULL},
        [PART_GDAL] = {"GDAL metadata", 42112, NULL},
        [PART_IMAGEJ] = {"ImageJ axes and calibration", 0, NULL},
        [PART_IMAGEJ_COUNTS] = {"ImageJ properties", 50838, NULL},
        [PART_IMAGEJ_BLOCKS] = {"ImageJ properties", 50839, NULL},
        [PART_PALETTE] = {"display palette", 0, NULL},
        [PART_OME] = {"OME-XML", 0, NULL},
        [PART_SHAPE] = {"array description", 0, NULL},
        [PART_PRIVATE_TAGS] = {"private TIFF tags", 0, NULL},
        [PART_PNG_COLOUR] = {"PNG gamma and primaries", 0, NULL},
        [PART_PNG_TEXT] = {"PNG text", 0, NULL},
        [PART_FITS] = {"FITS header", 0, NULL},
        [PART_OTHER] = {"other metadata", 0, NULL},
    };

    return &parts[part];
}

bool icc_is_whole(const uint8_t *data, size_t size)
{
    enum { HEADER_BYTES = 132, SIGNATURE_AT = 36 };

    return size >= HEADER_BYTES && memcmp(data + SIGNATURE_AT, "acsp", 4) == 0 &&
           ((size_t)data[0] << 24 | (size_t)data[1] << 16 | (size_t)data[2] << 8 | data[3]) <= size;
}

double resolution_units_per_metre(const resolution *density)
{
    return density->unit == UNIT_INCH ? 1 / 0.0254 : density->unit == UNIT_CENTIMETRE ? 100 : 1;
}

static bool is_near_integer(double value)
{
    return value <= UINT16_MAX && fabs(value - round(value)) <= value / 1000;
}

bool resolution_as_integers(const resolution *density, resolution *rounded)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        const resolution_unit unit = attempt == 0 ? UNIT_INCH : UNIT_CENTIMETRE;
        rounded->unit = density->unit == UNIT_NONE ? UNIT_NONE : unit;
        const double scale =
            resolution_units_per_metre(density) / resolution_units_per_metre(rounded);
        rounded->x = round(density->x * scale);
        rounded->y = round(density->y * scale);
        if (is_near_integer(density->x * scale) && is_near_integer(density->y * scale))
            return true;
    }
    return false;
}
