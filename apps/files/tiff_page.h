/* What a TIFF's pages hold, and whether conv can read them. Thumbnails and masks are no pages. */
#ifndef CONV_APPS_TIFF_PAGE_H
#define CONV_APPS_TIFF_PAGE_H

#include "files/samples.h"
#include "files/tiff_stream.h"

typedef enum tiff_colours {
    COLOURS_AS_STORED,
    COLOURS_INVERTED,
    COLOURS_PALETTE,
    COLOURS_INKS,
    COLOURS_RENDERED /* YCbCr and Lab, which libtiff turns into 8-bit RGB. */
} tiff_colours;

typedef struct tiff_page {
    uint32_t height, width;
    uint32_t block_height, block_width; /* Of a strip or a tile. */
    uint16_t samples, orientation;
    sample_format format;
    tiff_colours colours;
    band_roles bands;
    int inner_alpha; /* As in the metadata record. */
    bool planar, has_alpha, premultiplied;
} tiff_page;

/* These two are about the current directory. */
bool tiff_is_page(TIFF *tiff);
bool tiff_describe_page(TIFF *tiff, tiff_page *page);

/* Counts and checks the pages, before any memory is spent on them. Stops at the first again. */
bool tiff_survey(TIFF *tiff, size_t file_size, int64_t max_pixels, tiff_page *first,
                 int64_t *count);

#endif
