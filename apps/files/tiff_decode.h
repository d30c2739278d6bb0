/* Decodes rows of the current page of a TIFF, and converts their colours. */
#ifndef CONV_APPS_TIFF_DECODE_H
#define CONV_APPS_TIFF_DECODE_H

#include "files/tiff_deflate.h"

/* Decodes one plane of a compressed strip row by row, and so keeps the codec's state. */
typedef struct tiff_scanner {
    tiff_reader in;
    tiff_decompressor *decompressor; /* Of the current strip; NULL if libtiff decodes that. */
    int64_t next_row;
} tiff_scanner;

typedef struct tiff_decoder {
    tiff_reader in;
    tiff_contents contents;
    double fill;            /* The stored value of a sparse block. */
    size_t max_strip_bytes; /* A larger compressed strip is decoded row by row. */
    tiff_scanner *scanners; /* One for each plane, once they are needed. */
    int scanner_count;
} tiff_decoder;

/* Sets the view (without data), maxval and nodata value that the decoded pages will have. */
bool tiff_describe_image(tiff_decoder *decoder, int64_t max_pixels, image *out);

/* The channels that decoding needs room for: one more than the image's for CMYK. */
int64_t tiff_decoded_channels(const tiff_page *page);
double tiff_decoded_row_bytes(const tiff_page *page);

/* Decoding must start at a multiple of this row count; 0 if it can start anywhere. */
int64_t tiff_row_alignment(const tiff_decoder *decoder, const tiff_page *page);

/*
 * Decodes `count` rows from `top` on into packed, interleaved rows at `to`, which has room for
 * tiff_decoded_channels(). A warning about the samples goes to `warnings`.
 */
bool tiff_decode_rows(tiff_decoder *decoder, int64_t top, int64_t count, void *to, image *warnings);

void tiff_close_decoder(tiff_decoder *decoder);

#endif
