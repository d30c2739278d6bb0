/*
 * Describes a TIFF's pages, and checks that conv can read them. Thumbnails and masks are skipped.
 */
#ifndef CONV_APPS_TIFF_PAGE_H
#define CONV_APPS_TIFF_PAGE_H

#include "files/codecs.h"
#include "files/samples.h"
#include "files/tiff_stream.h"

typedef enum tiff_colours {
    COLOURS_AS_STORED,
    COLOURS_INVERTED,
    COLOURS_PALETTE,
    COLOURS_CMYK,
    COLOURS_LAB,
    COLOURS_RENDERED /* YCbCr and the like, which libtiff converts to 8-bit RGB. */
} tiff_colours;

/* The codecs that need a path of their own. With an unusual order of bits, any is CODEC_OTHER. */
typedef enum tiff_codec { CODEC_OTHER, CODEC_NONE, CODEC_DEFLATE } tiff_codec;

typedef struct tiff_page {
    uint32_t height, width;
    uint32_t block_height, block_width; /* Of a strip or a tile. */
    uint16_t samples, orientation, photometric;
    sample_format format;
    tiff_colours colours;
    band_roles bands;
    int inner_alpha; /* As in the metadata record. */
    bool planar, has_alpha, premultiplied;
    bool is_jpeg, is_tiled;
    bool is_swapped; /* The file's byte order is not the machine's. */
    tiff_codec codec;
    uint16_t predictor; /* PREDICTOR_NONE unless the codec is deflate. */
} tiff_page;

/* What tiff_inspect() finds. */
typedef struct tiff_contents {
    tiff_page first;
    int64_t count;  /* Of the pages to read. */
    bool is_imagej; /* In ImageJ's files, palettes and white-is-zero are only for display. */
    bool has_other_pages, has_mask;
} tiff_contents;

/* These are about the current directory. */
bool tiff_is_page(TIFF *tiff);
bool tiff_describe_page(TIFF *tiff, bool is_imagej, tiff_page *page);

/* Whether two pages decode to the same size, type and channels. */
bool tiff_pages_are_alike(const tiff_page *a, const tiff_page *b);

/* Whether a strip or tile was left out of the file, as GDAL does with one that is all nodata. */
bool tiff_block_is_sparse(TIFF *tiff, uint32_t block);

/*
 * Counts and checks the pages to read, before any is allocated. The first becomes the current one.
 */
bool tiff_inspect(TIFF *tiff, size_t file_size, const read_options *options, tiff_contents *out);

#endif
