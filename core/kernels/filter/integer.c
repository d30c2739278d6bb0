/*
 * The integer microkernels for convolutions. Each walks down one group of columns of its tile, and
 * then takes the next group.
 */
#include "kernels/isa.h"

#if LANES > 1

#include "kernels/filter/integer_registers.h"

enum { MAX_ROWS = 4, HAS_32_REGISTERS = LANES == 16 || (LANES == 4 && sizeof(void *) == 8) };

/* Filters of any size, on register tiles of a few rows. */

typedef enum method { NARROW, WIDE, SYMMETRIC, DENSE } method;

/* 16-bit sums take the first two of a row's accumulators, as do the sums of WORDS. */
typedef i32vec accumulators[MAX_ROWS][4];

/* The accumulators take up to half of the registers. */
INLINE int rows_of(source from, method how)
{
    return HAS_32_REGISTERS || from == WORDS || how == NARROW ? MAX_ROWS : MAX_ROWS / 2;
}

/* Loads a group as one or two vectors of 16-bit lanes. */
INLINE void load_group(source from, const char *in, u16vec sign_flip, i16vec halves[2])
{
    if (from == BYTES) {
        u8vec_widen(halves, load_once(in));
        return;
    }
    halves[0] = (i16vec)(from == WORDS ? (u16vec)load_once(in) ^ sign_flip : (u16vec)load_once(in));
    halves[1] = from == WORDS ? halves[0] : (i16vec)load_once(in + VEC_BYTES);
}

INLINE void load_mirrored(source from, const char *in, const char *mirror, i16vec halves[2])
{
    if (from == BYTES)
        u8vec_add_widening(halves, load_once(in), load_once(mirror));
    else
        UNROLLED_FOR (int h = 0; h < 2; h++)
            halves[h] = (i16vec)((u16vec)bytes_load(in + h * VEC_BYTES) +
                                 (u16vec)bytes_load(mirror + h * VEC_BYTES));
}

INLINE void add_pair(source from, method how, bool is_first, const convi_integer_filter *f,
                     const convi_tap_pair *pair, const char *const rows[MAX_ROWS], ptrdiff_t stride,
                     accumulators sums)
{
    const ptrdiff_t last = (f->height - 1) * stride + (f->width - 1) * f->pixel_bytes;
    const ptrdiff_t at[2] = {pair->y[0] * stride + pair->x[0] * f->pixel_bytes,
                             pair->y[1] * stride + pair->x[1] * f->pixel_bytes};
    const i16vec weights = weight_pair(pair->weights);
    const int tile_rows = rows_of(from, how), halves = from == WORDS ? 1 : 2;
    UNROLLED_FOR (int r = 0; r < tile_rows; r++) {
        if (how == NARROW) {
            i16vec narrow[2] = {(i16vec)sums[r][0], (i16vec)sums[r][1]};
            u8vec_add_products(narrow, load_once(rows[r] + at[0]), load_once(rows[r] + at[1]),
                               weights);
            sums[r][0] = (i32vec)narrow[0];
            sums[r][1] = (i32vec)narrow[1];
            continue;
        }
        i16vec taps[2][2];
        UNROLLED_FOR (int i = 0; i < 2; i++)
            if (how == SYMMETRIC && !(is_first && i == 0))
                load_mirrored(from, rows[r] + at[i], rows[r] + (last - at[i]), taps[i]);
            else
                load_group(from, rows[r] + at[i], (u16vec){0} + f->sign_flip, taps[i]);
        UNROLLED_FOR (int h = 0; h < halves; h++)
            i16vec_add_products(sums[r] + 2 * h, taps[0][h], taps[1][h], weights);
    }
}

/* Rows past `last_row` repeat it. */
INLINE void sum_listed(source from, method how, const convi_integer_filter *f, const char *in,
                       ptrdiff_t stride, ptrdiff_t last_row, accumulators sums)
{
    const char *rows[MAX_ROWS];
    UNROLLED_FOR (int r = 0; r < MAX_ROWS; r++)
        rows[r] = in + convi_min(r, last_row) * stride;
    if (how == SYMMETRIC)
        add_pair(from, how, true, f, f->pairs, rows, stride, sums);
    ROLLED_FOR (int i = how == SYMMETRIC; i < f->pair_count; i++)
        add_pair(from, how, false, f, f->pairs + i, rows, stride, sums);
}

/* Adds input rows 2 * index and the next to the output rows [begin, end). */
INLINE void add_row_pair(source from, int begin, int end, const convi_integer_filter *f,
                         const char *in, ptrdiff_t stride, ptrdiff_t last_input, int index,
                         accumulators sums)
{
    const int width = from == LINES ? 1 : f->width, halves = from == WORDS ? 1 : 2;
    const u16vec sign_flip = (u16vec){0} + f->sign_flip;
    const char *upper = in + convi_min(2 * index, last_input) * stride;
    const char *lower = in + convi_min(2 * index + 1, last_input) * stride;
    int x = 0;
    _Pragma("GCC unroll 1") do
    {
        i16vec a[2], b[2];
        load_group(from, upper + x * f->pixel_bytes, sign_flip, a);
        load_group(from, lower + x * f->pixel_bytes, sign_flip, b);
        UNROLLED_FOR (int r = begin; r < end; r++) {
            const ptrdiff_t tap = (ptrdiff_t)(index - r / 2) * width + x;
            const i16vec weights = weight_pair(f->pairs[2 * tap + r % 2].weights);
            UNROLLED_FOR (int h = 0; h < halves; h++)
                i16vec_add_products(sums[r] + 2 * h, a[h], b[h], weights);
        }
    }
    while (++x < width)
        ;
}

INLINE void sum_dense(source from, const convi_integer_filter *f, const char *in, ptrdiff_t stride,
                      ptrdiff_t last_row, accumulators sums)
{
    const ptrdiff_t last_input = last_row + f->height - 1;
    const int row_pairs = f->height / 2 + 1, tile_rows = rows_of(from, DENSE);
    if (tile_rows > 2)
        add_row_pair(from, 0, 2, f, in, stride, last_input, 0, sums);
    ROLLED_FOR (int i = tile_rows > 2; i < row_pairs; i++)
        add_row_pair(from, 0, tile_rows, f, in, stride, last_input, i, sums);
    if (tile_rows > 2)
        add_row_pair(from, 2, tile_rows, f, in, stride, last_input, row_pairs, sums);
}

INLINE void finish_row(source from, method how, bool to_lines, const epilogue *e, i32vec sums[4],
                       char *out)
{
    if (to_lines)
        UNROLLED_FOR (int h = 0; h < 2; h++)
            bytes_store(out + h * VEC_BYTES,
                        how == NARROW
                            ? (u8vec)sums[h]
                            : (u8vec)i32vec_narrow_to_i16(sums[2 * h] >> (i32vec)e->shift,
                                                          sums[2 * h + 1] >> (i32vec)e->shift));
    else if (how == NARROW)
        finish_narrow(e, (i16vec)sums[0], (i16vec)sums[1], out);
    else if (from == WORDS)
        finish_words(e, sums, out);
    else
        finish_bytes(e, sums, out);
}

INLINE void in_tiles(source from, method how, bool to_lines, const convi_integer_filter *filter,
                     const convi_integer_tile *tile)
{
    const convi_integer_tile t = *tile;
    const epilogue e = epilogue_of(how == NARROW, &filter->epilogue, t.streams);
    const ptrdiff_t height = filter->height;
    const int tile_rows = rows_of(from, how);
    const ptrdiff_t out_bytes = (ptrdiff_t)conv_type_size(e.type);
    for (ptrdiff_t x = 0; x < t.count; x += group_of(from)) {
        const char *first_in = group_input(from, &t, x);
        char *first_out = to_lines ? t.out + 2 * x : group_output(from, &t, x, out_bytes);
        for (ptrdiff_t y = 0; y < t.rows; y += tile_rows) {
            const char *in = first_in + y * t.in_stride_bytes;
            const ptrdiff_t last_row = t.rows - 1 - y;
            accumulators sums;
            UNROLLED_FOR (int i = 0; i < 4 * MAX_ROWS; i++)
                sums[i / 4][i % 4] = (i32vec)e.offset;
            if (how == DENSE)
                sum_dense(from, filter, in, t.in_stride_bytes, last_row, sums);
            else
                sum_listed(from, how, filter, in, t.in_stride_bytes, last_row, sums);
            UNROLLED_FOR (int r = 0; r < tile_rows; r++) {
                if (r > last_row)
                    break;
                char *out = first_out + (y + r) * t.out_stride_bytes;
                prefetch_tile(&t, in + (r + height - 1) * t.in_stride_bytes, out,
                              group_of(from) * out_bytes);
                finish_row(from, how, to_lines, &e, sums[r], out);
            }
        }
    }
}

#define KERNEL(name, template, ...)                                                                \
    static void name(const convi_integer_filter *filter, const convi_integer_tile *tile)           \
    {                                                                                              \
        template(__VA_ARGS__, filter, tile);                                                       \
    }

KERNEL(listed_bytes, in_tiles, BYTES, NARROW, false)
KERNEL(narrow_to_lines, in_tiles, BYTES, NARROW, true)
KERNEL(listed_words, in_tiles, WORDS, WIDE, false)
KERNEL(wide_to_lines, in_tiles, BYTES, WIDE, true)
KERNEL(symmetric_to_lines, in_tiles, BYTES, SYMMETRIC, true)
KERNEL(symmetric_from_lines, in_tiles, LINES, SYMMETRIC, false)
KERNEL(dense_bytes, in_tiles, BYTES, DENSE, false)
KERNEL(dense_words, in_tiles, WORDS, DENSE, false)
KERNEL(dense_from_lines, in_tiles, LINES, DENSE, false)

#define REGISTER_KERNELS(from, taps)                                                               \
    KERNEL(any_##from##taps, in_registers, from, taps, CONVI_ANY_TAPS)                             \
    KERNEL(binomial_##from##taps, in_registers, from, taps, CONVI_BINOMIAL_TAPS)                   \
    KERNEL(box_##from##taps, in_registers, from, taps, CONVI_BOX_TAPS)
#define REGISTER_ROW(from, taps)                                                                   \
    {                                                                                              \
        any_##from##taps, binomial_##from##taps, box_##from##taps                                  \
    }

REGISTER_KERNELS(BYTES, 3)
REGISTER_KERNELS(BYTES, 5)
REGISTER_KERNELS(WORDS, 3)
REGISTER_KERNELS(WORDS, 5)
KERNEL(any_WORDS7, in_registers, WORDS, 7, CONVI_ANY_TAPS)
KERNEL(symmetric3, symmetric_in_registers, 3, false)
KERNEL(symmetric5, symmetric_in_registers, 5, false)
KERNEL(symmetric7, symmetric_in_registers, 7, false)
KERNEL(symmetric_narrow7, symmetric_in_registers, 7, true)

const convi_integer_kernels ISA_NAME(integer) = {
    .in_registers = {{REGISTER_ROW(BYTES, 3), REGISTER_ROW(BYTES, 5)},
                     {REGISTER_ROW(WORDS, 3),
                      REGISTER_ROW(WORDS, 5),
                      {HAS_32_REGISTERS ? any_WORDS7 : NULL}}},
    .symmetric_in_registers = {{symmetric3}, {symmetric5}, {symmetric7, symmetric_narrow7}},
    .listed = {listed_bytes, listed_words},
    .narrow_to_lines = narrow_to_lines,
    .wide_to_lines = wide_to_lines,
    .symmetric_to_lines = symmetric_to_lines,
    .symmetric_from_lines = symmetric_from_lines,
    .dense = {dense_bytes, dense_words},
    .dense_from_lines = dense_from_lines,
    .halve = ISA_NAME(halve),
    .stage = ISA_NAME(stage_border),
};

#else

const convi_integer_kernels ISA_NAME(integer) = {0};

#endif
