/*
 * The microkernels of the median. They compare keys: integers of the samples' size, which are in
 * the samples' order. Keys of one byte are unsigned, and the others signed. The largest key stands
 * for NaN and for missing samples, where there can be any.
 */
#ifndef CONVI_KERNELS_MEDIAN_H
#define CONVI_KERNELS_MEDIAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Room for one sample or key of any size. */
typedef union convi_sample_bits {
    int64_t i64;
    int32_t i32;
    int16_t i16;
    uint8_t u8;
    uint16_t u16;
    float f32;
    double f64;
} convi_sample_bits;

/*
 * How samples become keys. A float's key is its signed magnitude bits, so -0 and 0 share one. An
 * integer's is its bits XOR `flip`; if samples may be missing, the keys above `missing` then move
 * down by one, which frees the largest.
 */
typedef struct convi_key_coding {
    bool skips_missing;
    int64_t flip, missing;
    int64_t marker; /* The bits of the sample that the largest key becomes. */
} convi_key_coding;

/*
 * A block of outputs, and the keys of their windows with the border in place. A volume's slices are
 * interleaved line by line, so the window of output row y starts at line y * depth. Kernels may
 * read the lines of CONVI_MAX_NETWORK_ROWS more rows, and CONVI_NETWORK_BYTES bytes past any line.
 */
typedef struct convi_median_tile {
    char *keys;
    char *out;
    ptrdiff_t line_bytes, out_stride_bytes, pixel_bytes;
    ptrdiff_t rows, row_bytes;       /* Of the outputs. */
    ptrdiff_t depth, lines, columns; /* Of a window; its lines are those of all its slices. */
    ptrdiff_t anchor_bytes;          /* From a window's first key to that of its output's place. */
    bool has_missing;                /* Whether the largest key may be there, as NaN or missing. */
    const convi_key_coding *coding;
    /* The addresses of the next tile's new samples and of its outputs, which may be prefetched. */
    uintptr_t next_in, next_out;
    ptrdiff_t in_stride_bytes;
} convi_median_tile;

/*
 * An interpreted network works on CONVI_NETWORK_BYTES of a row at once, which a tile's rows must
 * have. Each of its wires carries a block of CONVI_BLOCK_KEYS keys in ascending order.
 */
enum { CONVI_NETWORK_BYTES = 128, CONVI_BLOCK_KEYS = 8, CONVI_MAX_NETWORK_ROWS = 16 };
enum { CONVI_BLOCK_BYTES = CONVI_BLOCK_KEYS * CONVI_NETWORK_BYTES };

typedef enum convi_network_opcode {
    CONVI_NETWORK_SORT,  /* Sorts the keys in[0..7] into the block `low`. */
    CONVI_NETWORK_MERGE, /* Merges the blocks in[0] and in[1] into `low` and `high`. Either may be
                            0. */
    /* low = in[1][i] for the least i below 4 for which in[2][2 * i + 1] is missing, or else in[0].
     */
    CONVI_NETWORK_SELECT,
    CONVI_NETWORK_STORE, /* Output row `low` is the key in[0]. */
    CONVI_NETWORK_MARK   /* Output row `low` becomes the marker where the key in[0] is missing. */
} convi_network_opcode;

/*
 * Operands are offsets in bytes. Those from 0 up are in the tile, from the first key of the first
 * window. Negative ones are in scratch memory, which ends at the tile's first cache line. The
 * largest key is at -CONVI_NETWORK_BYTES.
 */
typedef struct convi_network_step {
    convi_network_opcode opcode;
    int32_t in[CONVI_BLOCK_KEYS], low, high;
} convi_network_step;

/* A selection network that computes `rows` rows of outputs together. */
typedef struct convi_network {
    const convi_network_step *steps;
    ptrdiff_t count;
    ptrdiff_t clean_count; /* The first steps, which suffice if no key is missing. */
    ptrdiff_t rows, scratch_bytes;
} convi_network;

enum { CONVI_BAND_PASS_ROWS = 4, CONVI_MAX_BAND_ROWS = 32, CONVI_MAX_BAND_PIXEL_BYTES = 16 };

/* Rows of a 3x3 median that is read straight from an image: at least a pass, of at least a vector.
 */
typedef struct convi_median_band {
    const char *const *lines; /* [rows + 2] rows of samples, from the one above the first output. */
    char *out;
    ptrdiff_t rows, row_bytes, pixel_bytes, out_stride_bytes;
    /* The pixels beside a row are those at these offsets in it, or in `constants` if that is set.
     */
    ptrdiff_t left_bytes, right_bytes;
    const char *constants;
    ptrdiff_t ahead_bytes; /* From each line to the one that is prefetched. */
    bool streams;          /* Stores are non-temporal. The stride must be whole cache lines. */
} convi_median_band;

typedef struct convi_key_kernels {
    /* Returns whether a key may be missing. */
    bool (*encode)(const convi_key_coding *coding, const void *samples, ptrdiff_t bytes,
                   void *keys);
    /* Turns a tile's outputs from keys into samples, in whole vectors. */
    void (*decode)(const convi_median_tile *tile);
    /* Only a back end with vectors has the rest, or a histogram. */
    void (*interpret)(const convi_network *network, const convi_median_tile *tile);
    /* For 3x3 and 5x5, by `has_missing`. Each may be NULL. A row needs only one vector. */
    void (*square[2][2])(const convi_median_tile *tile);
    /*
     * The first is for unsigned integers and floats, and the second, which may be NULL, for floats.
     * They give up, and return false, at NaN, and the first also at a negative or infinite float.
     */
    bool (*band[2])(const convi_median_band *band);
} convi_key_kernels;

/* The histograms of one column of a tile take this many bytes at most. */
enum { CONVI_COLUMN_HISTOGRAM_BYTES = 256 + 32 + 4 };

/* Ranks are searched this many at a time. A missing key's group is CONVI_NO_GROUP. */
enum { CONVI_RANK_GROUP = 64, CONVI_NO_GROUP = UINT16_MAX };

/* The squared distance from the middle of a window, modulo 65536. */
static inline uint16_t convi_squared_radius(ptrdiff_t line, ptrdiff_t column, ptrdiff_t lines,
                                            ptrdiff_t columns)
{
    const uint32_t y = (uint32_t)(line - lines / 2), x = (uint32_t)(column - columns / 2);
    return (uint16_t)(y * y + x * x);
}

/* The ordinal transform of a tile, and the shape of the window that slides down it. */
typedef struct convi_ordinal_tile {
    /*
     * The place of each key in ascending order, without the missing ones. Lines of UINT16_MAX fill
     * up the last group.
     */
    const uint16_t *column_of, *line_of;
    ptrdiff_t count;
    /* Each key's rank / CONVI_RANK_GROUP. A window's height of CONVI_NO_GROUP comes before. */
    const uint16_t *groups;
    ptrdiff_t stride;
    /* The elements that a window gains and loses as it moves down a row, from its new start. */
    const int32_t *gained, *lost;
    ptrdiff_t edge_count, window_count;
    const uint8_t *footprint; /* [lines][columns], or NULL for a box. */
    /*
     * The footprint has every element of its box whose convi_squared_radius() is below `inner`, and
     * none above `outer`. Only those between are looked up, which for a disk are few or none.
     */
    uint16_t inner, outer;
} convi_ordinal_tile;

typedef struct convi_median_kernels {
    int vector_bytes;
    const convi_key_kernels *keys[4]; /* For keys of 1, 2, 4 and 8 bytes. */
    /*
     * These two take one channel, and write keys. The first takes bytes, and a box of at most 255
     * lines and 65535 elements. Its memory is aligned, and has a histogram for each column of keys.
     */
    void (*histogram)(const convi_median_tile *tile, void *memory);
    void (*ordinal)(const convi_median_tile *tile, const convi_ordinal_tile *ordinal);
} convi_median_kernels;

#endif
