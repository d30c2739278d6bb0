/*
 * The metadata record. Readers fill it, and writers store what their format can hold. A part is one
 * block of metadata, such as an ICC profile.
 */
#ifndef CONV_APPS_METADATA_H
#define CONV_APPS_METADATA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The roles of the first bands. Any further band is alpha, or has no stated role. */
typedef enum band_roles {
    BANDS_UNSTATED, /* As in an array. */
    BANDS_GREY,
    BANDS_WHITE_IS_ZERO,
    BANDS_RGB
} band_roles;

/* Numbers within a part have the machine's byte order, unless the part has a format of its own. */
typedef enum metadata_part {
    PART_ICC,
    PART_EXIF, /* From its TIFF header on. */
    PART_XMP,
    PART_IPTC,
    PART_RESOLUTION, /* A `resolution`. */
    PART_COMMENT,

    /* Text that TIFF and EXIF keep under the same tags. */
    PART_DESCRIPTION,
    PART_TITLE,
    PART_ARTIST,
    PART_COPYRIGHT,
    PART_MAKE,
    PART_MODEL,
    PART_SOFTWARE,
    PART_DATE,

    PART_GEO_SCALE,
    PART_GEO_TIEPOINTS,
    PART_GEO_MATRIX,
    PART_GEO_KEYS,
    PART_GEO_DOUBLES,
    PART_GEO_TEXT,
    PART_RPC,
    PART_GDAL,
    PART_IMAGEJ, /* The description, with axes and calibration. */
    PART_IMAGEJ_COUNTS,
    PART_IMAGEJ_BLOCKS,
    PART_PALETTE, /* For display: 3 x 256 uint16_t. */
    PART_OME,
    PART_SHAPE, /* The JSON description of tifffile. */
    PART_PRIVATE_TAGS,

    PART_PNG_COLOUR, /* Whole chunks, as is the next. */
    PART_PNG_TEXT,
    PART_FITS,  /* Cards of 80 characters. */
    PART_OTHER, /* A list, for the user, of what the file holds and no writer takes. */
    PART_COUNT
} metadata_part;

#define PART_BIT(part) (UINT64_C(1) << (part))
#define PART_RANGE(first, last) (2 * PART_BIT(last) - PART_BIT(first))
#define TEXT_PARTS PART_RANGE(PART_DESCRIPTION, PART_DATE)
#define GEO_PARTS PART_RANGE(PART_GEO_SCALE, PART_RPC)

/* A zero byte follows the data, which is NULL if the part is absent. */
typedef struct blob {
    const void *data;
    size_t size;
} blob;

/* The values are TIFF's. */
typedef enum resolution_unit { UNIT_NONE = 1, UNIT_INCH, UNIT_CENTIMETRE } resolution_unit;

typedef struct resolution {
    double x, y; /* Pixels per unit. */
    resolution_unit unit;
} resolution;

/* The centre of output pixel i lies at the input's pixel index first + i * stride. */
typedef struct grid_axis {
    double first, stride;
} grid_axis;

typedef struct pixel_grid {
    grid_axis y, x;
    grid_axis
        z; /* Its stride is 0 unless the slices of a volume have moved, or changed in number. */
} pixel_grid;

/* A copy of the record shares its parts, which last as long as the image that they were set on. */
typedef struct metadata {
    bool has_nodata;
    double nodata; /* The value that marks a missing sample; it may be NaN. */

    band_roles bands;
    int inner_alpha;    /* The alpha channel if other bands follow it, else 0. */
    bool premultiplied; /* The colour samples are multiplied by alpha. */

    bool is_single_page; /* The image is one page, of a file that has more. */
    bool pages_differ;   /* The georeferencing is that of the first page alone. */
    blob parts[PART_COUNT];
} metadata;

typedef struct part_info {
    const char *name;        /* For messages. */
    uint16_t tiff_tag;       /* Or 0. */
    const char *png_keyword; /* Or NULL. */
} part_info;

const part_info *metadata_part_info(metadata_part part);

/* Whether the bytes are an ICC profile of at least the length that its header declares. */
bool icc_is_whole(const uint8_t *data, size_t size);

/* How many of the resolution's units make a metre; 1 for no unit. */
double resolution_units_per_metre(const resolution *density);

/* Gives the resolution in whole numbers of 16 bits, if some unit allows that to within 0.1%. */
bool resolution_as_integers(const resolution *density, resolution *rounded);

static inline bool grid_is_unchanged(const pixel_grid *grid)
{
    return grid->x.first == 0 && grid->y.first == 0 && grid->x.stride == 1 && grid->y.stride == 1 &&
           grid->z.stride == 0;
}

/* The input coordinate of the output's edge, where pixel i of the input spans i to i + 1. */
static inline double grid_edge(grid_axis axis)
{
    return axis.first + (1 - axis.stride) / 2;
}

#endif
