/*
 * One decoder, and perhaps an encoder, for each format; formats.h is the way to them.
 *
 * A decoder fills a zeroed image, which the caller frees even after a failure. The image may point
 * into `data`. An encoder takes what image_allocate() made, within the limits of its format.
 */
#ifndef CONV_APPS_CODECS_H
#define CONV_APPS_CODECS_H

#include "files/image.h"

#include <stdio.h>

/* The width is limited because libpng allocates and clears two rows before it sees any data. */
#define PNG_MAX_SIDE (1 << 24)

/* Huffman coding takes at least one bit for each block of 8 x 8 pixels. */
#define JPEG_MAX_PIXELS_PER_BYTE 512

typedef struct read_options {
    int64_t max_pixels;
    image_axes layout;   /* Of a 3-D array; AXES_ANY takes H x W x C for up to 4 channels. */
    int64_t page_number; /* The one page to read, from 1; or 0 for all. */
    bool is_volume;      /* A 4-D array may then have its channels last, as a 3-D one may. */
    bool is_limit_given; /* The user chose `max_pixels`, so it holds for streamed images too. */
} read_options;

typedef bool image_decoder(const uint8_t *data, size_t size, const read_options *options,
                           image *out);
typedef bool file_decoder(const input *file, const read_options *options, image *out);
/* Refuses a file that its first bytes show to be past the limit. The decoder checks the rest. */
typedef bool header_check(blob head, size_t file_size, const read_options *options);
typedef bool image_encoder(const image *img, FILE *file);

image_decoder decode_bmp, decode_fits, decode_jpeg, decode_npy, decode_png, decode_pnm, decode_tiff,
    decode_webp;
file_decoder decode_fits_file, decode_png_file, decode_tiff_file; /* These read on demand. */
header_check check_bmp_header, check_npy_header, check_pnm_header;
image_encoder encode_fits, encode_jpeg, encode_npy, encode_png, encode_pnm, encode_tiff,
    encode_webp;

/*
 * Appends rows after encode_png() of a view without data. `adler` starts at 1. The image's last row
 * ends the file.
 */
bool append_png_rows(FILE *file, const conv_tensor *rows, int64_t top, int64_t height,
                     unsigned long *adler);

/* Whether a file of `count` pages has the one that the options ask for. */
bool check_page_exists(const read_options *options, int64_t count);

/* Narrows the view of a batch to the page that the options ask for, if any. */
bool image_select_page(const read_options *options, image *out);

/* As decode_npy(), but the view has the array's own rank and sizes. */
bool decode_npy_array(const uint8_t *data, size_t size, int64_t max_elements, image *out);

/* Likewise for a network's input: a scalar has rank 0, and int32 and int64 become CONV_I64. */
bool decode_npy_tensor(const uint8_t *data, size_t size, int64_t max_elements, image *out);

/* Takes a packed view of any rank. */
bool encode_npy_tensor(const conv_tensor *view, FILE *file);

#endif
