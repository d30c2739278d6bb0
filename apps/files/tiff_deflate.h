/*
 * Does two things for TIFF's deflate, with zlib, that libtiff does not. It decodes a strip row by
 * row without holding its compressed bytes, and it always verifies deflate's checksum.
 */
#ifndef CONV_APPS_TIFF_DEFLATE_H
#define CONV_APPS_TIFF_DEFLATE_H

#include "files/tiff_page.h"

typedef struct tiff_decompressor tiff_decompressor;

/* A strip or tile of the current directory, which decodes to `rows` rows. */
typedef struct tiff_block {
    const tiff_reader *in;
    const tiff_page *page;
    uint32_t index;
    int64_t rows;
    size_t row_bytes;
} tiff_block;

/* Decodes a block in one piece, with any codec. */
bool tiff_decompress_block(tiff_block block, uint8_t *to);

/* Whether tiff_decompressor_open() takes the block. */
bool tiff_decompressor_suits(tiff_block block);

/* Returns NULL on failure. The decompressor uses the input file, but not the libtiff handle. */
tiff_decompressor *tiff_decompressor_open(tiff_block block);

/* Decodes the next row, in the machine's byte order. The last row also verifies the checksum. */
bool tiff_decompress_row(tiff_decompressor *in, uint8_t *to);

/* Accepts NULL. */
void tiff_decompressor_close(tiff_decompressor *in);

#endif
