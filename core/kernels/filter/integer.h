/*
 * Microkernels that filter u8, u16 and i16 images in integer lanes, with whole-number weights.
 *
 * A row of interleaved pixels is a row of samples, whose taps lie a pixel apart. The microkernels
 * know no borders: `stage` copies the parts of an image that touch one.
 */
#ifndef CONVI_KERNELS_FILTER_INTEGER_H
#define CONVI_KERNELS_FILTER_INTEGER_H

#include <conv/convolution.h>

#include <stdbool.h>

/* How a sum, to which the offset has been added, is divided. */
typedef enum convi_rounding {
    CONVI_ROUND_NONE,
    CONVI_ROUND_DOWN, /* A shift, only of 32-bit sums. The offset includes a half. */
    /* A shift, with halves to even. For 32-bit sums, the offset includes a half. */
    CONVI_ROUND_EVEN,
    /*
     * By an odd divisor, which leaves no halves. A 16-bit sum is multiplied by `multiplier` /
     * 2^(16 + shift), and a 32-bit one, which must be below 2^22, by `scale`.
     */
    CONVI_ROUND_ODD,
    CONVI_ROUND_DIVIDE /* By any `divisor`, with halves to even. For 32-bit sums below 2^22. */
} convi_rounding;

/* An integer output is clamp(round(sum + offset)), saturated. An f32 is (sum + offset) * scale. */
typedef struct convi_integer_epilogue {
    conv_type type;
    convi_rounding rounding;
    int32_t offset; /* It wraps, as the sums do. */
    int shift, multiplier;
    float scale, divisor;
    bool clamps;
    int32_t min, max;
} convi_integer_epilogue;

/* Two weights that one instruction multiplies by, and in a list of taps their positions. */
typedef struct convi_tap_pair {
    int16_t weights[2];
    uint8_t y[2], x[2];
} convi_tap_pair;

enum { CONVI_MAX_REGISTER_TAPS = 7 };

typedef struct convi_integer_filter {
    int height, width;
    ptrdiff_t pixel_bytes;
    /* 16-bit samples are multiplied as signed numbers, after an XOR with this: 0x8000 for u16. */
    uint16_t sign_flip;
    const convi_tap_pair *pairs; /* Their order depends on the microkernel. */
    int pair_count;
    int16_t row[CONVI_MAX_REGISTER_TAPS + 1], column[CONVI_MAX_REGISTER_TAPS + 1]; /* Then zeros. */
    int32_t line_offset, line_shift; /* For `symmetric_in_registers`. */
    convi_integer_epilogue epilogue;
} convi_integer_filter;

/*
 * One call's outputs. `count` is at least a group, which is the samples of one vector of the image.
 * If it is no multiple of that, the last group overlaps the one before.
 *
 * Between the two passes of a separable filter lie *lines* of i16. They hold whole groups, each as
 * the two halves of a widened vector.
 */
typedef struct convi_integer_tile {
    const char *in; /* The first sample of the first window. */
    char *out;
    ptrdiff_t in_stride_bytes, out_stride_bytes, rows, count;
    ptrdiff_t in_ahead_bytes, out_ahead_bytes; /* Prefetch distances, or 0. */
    /* A filter may make non-temporal stores, which need a fence later. Each group must be aligned.
     */
    bool streams;
} convi_integer_tile;

typedef void convi_integer_kernel(const convi_integer_filter *filter,
                                  const convi_integer_tile *tile);

/* Separable filters of 3, 5 or 7 taps a side, whose two passes meet in registers. */
typedef enum convi_register_filter {
    CONVI_ANY_TAPS, /* `row` and `column`. */
    /* These two keep the type, u8 or u16, and ignore the weights and the epilogue. */
    CONVI_BINOMIAL_TAPS,
    CONVI_BOX_TAPS,
    CONVI_REGISTER_FILTERS
} convi_register_filter;

/* Up to 16 bytes of a row's border: row[from + indices[i]], or for a negative `from` a constant. */
typedef struct convi_border_piece {
    ptrdiff_t to, from; /* In bytes from the row's first sample. */
    uint8_t indices[16];
} convi_border_piece;

/* Copies bytes [begin, end) of some rows, with their borders. With no pieces, it is a plain copy.
 */
typedef struct convi_staging {
    const char *image;
    ptrdiff_t stride_bytes, height, row_bytes;
    conv_border border;
    uint16_t constant; /* Two bytes of a constant border. */
    ptrdiff_t top, rows, begin, end;
    /* Those left of the image, and then those right of it. Each writes 16 bytes. */
    const convi_border_piece *pieces[2];
    ptrdiff_t piece_counts[2];
    char *to;
    ptrdiff_t to_stride_bytes;
} convi_staging;

/* Halving by a 2x2 mean. A tile's `rows` and `count` are those of the output. */
typedef struct convi_halving {
    conv_type type;
    int channels; /* From 1 to 4. A pixel of reals must fit in a vector, and a row fill one. */
    float scale;  /* For f32 and f64: 1, or 0.25 so that no sum can overflow. */
    /*
     * For integers, a shuffle of 16 bytes that brings each sample beside the one a pixel to its
     * right. Otherwise, for each 32-bit lane of the output, that of the left one of its two pixels.
     */
    uint8_t pairing[16];
} convi_halving;

static inline convi_halving convi_halving_of(conv_type type, int channels)
{
    const int bytes = (int)conv_type_size(type);
    convi_halving h = {type, channels, 1, {0}};
    if (bytes >= 4) {
        const int pixel_lanes = channels * bytes / 4;
        for (int i = 0; i < 16; i++)
            h.pairing[i] =
                (uint8_t)(i < pixel_lanes ? i : h.pairing[i - pixel_lanes] + 2 * pixel_lanes);
        return h;
    }
    for (int i = 0; i < (channels == 3 ? 12 : 16); i++) {
        const int sample = i / bytes, output = sample / 2;
        const int pixel = output / channels * 2 + sample % 2;
        h.pairing[i] = (uint8_t)((pixel * channels + output % channels) * bytes + i % bytes);
    }
    return h;
}

typedef void convi_halving_kernel(const convi_halving *halving, const convi_integer_tile *tile);

/*
 * Arrays of two are for 8-bit and for 16-bit images. The latter cannot become u8. The scalar back
 * end has none of these.
 */
typedef struct convi_integer_kernels {
    /* By (taps - 3) / 2, or NULL. Sums are twice as wide as the samples. */
    convi_integer_kernel *in_registers[2][3][CONVI_REGISTER_FILTERS];
    /*
     * The same for a symmetric row and column on bytes, with 32-bit sums of lines, which hold (sum
     * + line_offset) >> line_shift. Index 1, which may be NULL, has 16-bit row sums and no shift.
     */
    convi_integer_kernel *symmetric_in_registers[3][2];
    convi_integer_kernel *listed[2]; /* A list of taps. Sums are twice as wide as the samples. */
    convi_integer_kernel *narrow_to_lines; /* The same on bytes, with the offset but no rounding. */
    /*
     * A list of taps on bytes, with 32-bit sums, which are rounded down. In a symmetric one, each
     * tap but the very first also stands for its mirror image.
     */
    convi_integer_kernel *wide_to_lines, *symmetric_to_lines;
    convi_integer_kernel *symmetric_from_lines;
    /*
     * Every tap, with 32-bit sums. Output rows y and y + 1 share their pairs of input rows, so
     * `pairs` is [height / 2 + 1][width][2]: the weights of rows 2i and 2i + 1, then of 2i - 1 and
     * 2i. Bytes and lines cannot become f32.
     */
    convi_integer_kernel *dense[2], *dense_from_lines;
    convi_halving_kernel *halve;
    void (*stage)(const convi_staging *staging);
} convi_integer_kernels;

static inline int convi_vector_bytes(int lanes)
{
    return 4 * lanes;
}

#endif
