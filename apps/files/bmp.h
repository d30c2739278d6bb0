/* The parsed header of a BMP file. */
#ifndef CONV_APPS_BMP_H
#define CONV_APPS_BMP_H

#include "files/image.h"

typedef struct bmp_file {
    const uint8_t *palette, *raster, *end;
    int64_t colours, entry_bytes; /* Of the palette. */
    int64_t height, width, row_bytes;
    int bits;
    bool top_down, is_rle, has_masks;
    uint8_t masks[16]; /* Red, green, blue and alpha, as stored. */
} bmp_file;

/* Decodes up to 8 bits a pixel, into grey if the palette has nothing else. */
bool bmp_read_indexed(const bmp_file *bmp, image *out);

#endif
