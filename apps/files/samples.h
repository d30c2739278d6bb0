/* Samples as files store them, and their conversion to the library's types. */
#ifndef CONV_APPS_SAMPLES_H
#define CONV_APPS_SAMPLES_H

#include "files/image.h"

typedef struct sample_format {
    char kind;    /* 'u' unsigned, 'i' signed or 'f' floating-point. */
    int bits;     /* Integers of up to 16 bits are packed from the top of each byte. */
    bool swapped; /* The byte order is not the machine's. */
} sample_format;

static inline bool machine_is_little_endian(void)
{
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
}

/* Reverses the bytes of each whole element of `width` bytes. */
void swap_bytes(uint8_t *data, size_t size, size_t width);

/* Whether samples_convert() takes the format. */
bool sample_format_is_known(sample_format format);

/* Unsigned samples of up to 16 bits stay integers. i16 and f64 stay, and all others become f32. */
conv_type sample_format_type(sample_format format);

/* Whether samples are stored exactly as their conv_type holds them. */
bool sample_format_is_native(sample_format format);

/* Sample `index` of a row of packed unsigned integers of up to 16 bits. */
unsigned samples_unpack(const uint8_t *row, size_t index, int bits);

/*
 * Converts `count` samples, keeping their values, and stores them `stride_bytes` apart. Sets the
 * image's warning if an integer had to be rounded.
 */
void samples_convert(const uint8_t *from, sample_format format, size_t count, void *to,
                     size_t stride_bytes, image *img);

/* Adds the warning for a value that f32 cannot hold. */
void samples_warn_of_rounding(image *out, double value);

/* Rounds a packed view of f64, of any rank, to f32. Leaves other types alone. */
bool samples_narrow_f64(image *img);

/* Scales a packed image whose maxval is that of 1 to 7 bits to 0..255. Leaves others alone. */
void samples_widen_to_8_bits(image *img);

/* Replaces each sample v of a packed integer image with maxval - v, except in alpha. */
void samples_invert(image *img);

/* Divides the colours of a packed integer image by its alpha. */
void samples_unpremultiply(image *out);

/* Replaces the first three channels of a packed image of 8 or 16 bits, which are Lab, with sRGB. */
void samples_lab_to_rgb(image *out, bool is_icc_encoding);

/* Replaces the first four channels of a packed integer image, which are CMYK, with RGB. */
void samples_cmyk_to_rgb(image *img);

#endif
