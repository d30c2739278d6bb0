/*
 * The integer microkernels for convolutions. Each walks down one group of columns of its tile, and
 * then takes the next group.
 */
#include "base/arith.h"
#include "kernels/filter/integer_epilogue.h"

#if LANES > 1

enum { MAX_ROWS = 4, HAS_32_REGISTERS = LANES == 16 || (LANES == 4 && sizeof(void *) == 8) };

typedef enum source { BYTES, WORDS, LINES } source;

/* gcc would otherwise load again for each half of an unpack, which doubles the unaligned loads. */
INLINE u8vec load_once(const char *from)
{
    return (u8vec)vec_keep((vec)bytes_load(from));
}

INLINE int group_of(source from)
{
    return from == WORDS ? VEC_BYTES / 2 : VEC_BYTES;
}

/* The first input of the group that is `x` samples into a tile. */
INLINE const char *group_input(source from, const convi_integer_tile *t, ptrdiff_t x)
{
    return t->in +
           (from == LINES ? x : convi_min(x, t->count - group_of(from))) * (from == BYTES ? 1 : 2);
}

INLINE char *group_output(source from, const convi_integer_tile *t, ptrdiff_t x, ptrdiff_t bytes)
{
    return t->out + convi_min(x, t->count - group_of(from)) * bytes;
}

/* Separable filters in registers. Their lanes have 16 bits for BYTES, and 32 for WORDS. */

typedef struct register_filter {
    source from;
    int taps;
    convi_register_filter shape;
    ptrdiff_t pixel_bytes;
    u16vec sign_flip;
    i16vec row[CONVI_MAX_REGISTER_TAPS / 2 + 1];
    u32vec column[CONVI_MAX_REGISTER_TAPS], offset;
} register_filter;

INLINE u32vec add_lanes(source from, u32vec a, u32vec b)
{
    return from == BYTES ? (u32vec)((u16vec)a + (u16vec)b) : a + b;
}

INLINE u32vec multiply_lanes(source from, u32vec a, u32vec b)
{
    return from == BYTES ? (u32vec)((u16vec)a * (u16vec)b) : a * b;
}

INLINE int16_t fixed_tap(convi_register_filter shape, int taps, int i)
{
    static const int16_t BINOMIAL[6] = {1, 4, 6, 4, 1};
    return (int16_t)(shape == CONVI_BOX_TAPS ? i < taps : BINOMIAL[i]);
}

/*
 * A box on u16 needs no widening. A lane is even + 2^16 * odd, so the wrapped sum of the lanes and
 * the sum of the odd samples give that of the even ones.
 */
INLINE void sum_words(const register_filter *f, const char *in, u32vec sums[2])
{
    sums[0] = sums[1] = (u32vec){0};
    UNROLLED_FOR (int i = 0; i < f->taps; i++) {
        const u32vec lanes = (u32vec)load_once(in + i * f->pixel_bytes);
        sums[0] += lanes;
        sums[1] += lanes >> 16;
    }
}

INLINE void filter_row(const register_filter *f, const char *in, u32vec sums[2])
{
    if (f->from == WORDS && f->shape == CONVI_BOX_TAPS) {
        sum_words(f, in, sums);
        return;
    }
    i16vec narrow[2] = {{0}, {0}};
    i32vec wide[2] = {{0}, {0}};
    UNROLLED_FOR (int i = 0; i < f->taps; i += 2) {
        const bool is_last = i + 1 == f->taps;
        const u8vec a = load_once(in + i * f->pixel_bytes);
        const u8vec b = is_last ? (u8vec){0} : load_once(in + (i + 1) * f->pixel_bytes);
        if (f->from == WORDS) {
            i16vec_add_products(wide, (i16vec)((u16vec)a ^ f->sign_flip),
                                (i16vec)(is_last ? (u16vec)b : (u16vec)b ^ f->sign_flip),
                                f->row[i / 2]);
        } else if (is_last && f->shape != CONVI_ANY_TAPS) {
            i16vec last[2];
            u8vec_widen(last, a);
            narrow[0] += last[0];
            narrow[1] += last[1];
        } else {
            u8vec_add_products(narrow, a, b, f->row[i / 2]);
        }
    }
    UNROLLED_FOR (int h = 0; h < 2; h++)
        sums[h] = f->from == BYTES ? (u32vec)narrow[h] : (u32vec)wide[h];
}

/*
 * Takes the next row's sum, and returns that of the window which it ends. A binomial filter is a
 * cascade of sums of two, and any other is an FIR filter in transposed form.
 */
INLINE u32vec filter_column(const register_filter *f, u32vec *delays, u32vec next)
{
    const int last = f->taps - 1;
    if (f->shape == CONVI_BINOMIAL_TAPS) {
        UNROLLED_FOR (int i = 0; i < last; i++) {
            const u32vec sum = add_lanes(f->from, next, delays[i]);
            delays[i] = next;
            next = sum;
        }
        return next;
    }
    if (f->shape == CONVI_BOX_TAPS && f->taps == 5) { /* Sums of two rows, and then of four. */
        const u32vec two = add_lanes(f->from, next, delays[0]);
        const u32vec five = add_lanes(f->from, next, delays[3]);
        delays[3] = add_lanes(f->from, two, delays[2]);
        delays[2] = delays[1];
        delays[1] = two;
        delays[0] = next;
        return five;
    }
    u32vec sum = f->offset;
    UNROLLED_FOR (int i = 0; i <= last; i++) {
        const u32vec term =
            f->shape == CONVI_BOX_TAPS ? next : multiply_lanes(f->from, next, f->column[i]);
        const u32vec longer = add_lanes(f->from, sum, term);
        sum = i < last ? delays[i] : longer;
        if (i < last)
            delays[i] = longer;
    }
    return sum;
}

/* The means of boxes, and of the 5x5 binomial of bytes, whose sum takes all 16 bits. */
INLINE i16vec normalize_bytes(const register_filter *f, u16vec sum)
{
    const i16vec zero = {0};
    if (f->shape == CONVI_BOX_TAPS) /* The factors are 2^15 / 9, and 2^18 / 25. */
        return f->taps == 3 ? i16vec_multiply_q15((i16vec)sum, zero + 3641)
                            : i16vec_multiply_q15(i16vec_multiply_high((i16vec)sum, zero + 10486),
                                                  zero + 8192);
    return (i16vec)((u16vec_decrement_if_clear(sum, (u16vec)zero + 256) + 128) >> 8);
}

/* Returns a box's mean in the low 16 bits of a float, as round_floats() does. */
INLINE u32vec normalize_words(const register_filter *f, u32vec sum)
{
    return (u32vec)vec_fma((vec) __builtin_convertvector((i32vec)sum, floats),
                           vec_set(1.0f / (float)(f->taps * f->taps)), vec_set(0x1p23f));
}

INLINE void finish_in_registers(const register_filter *f, const epilogue *e, u32vec first,
                                u32vec second, char *out)
{
    if (f->shape == CONVI_ANY_TAPS && f->from == BYTES) {
        finish_narrow(e, (i16vec)first, (i16vec)second, out);
    } else if (f->shape == CONVI_ANY_TAPS) {
        finish_words(e, (i32vec[]){(i32vec)first, (i32vec)second}, out);
    } else if (f->from == BYTES) {
        bytes_store(out, i16vec_narrow_to_u8(normalize_bytes(f, (u16vec)first),
                                             normalize_bytes(f, (u16vec)second)));
    } else {
        const u32vec even = normalize_words(f, first - (second << 16)) & UINT16_MAX;
        bytes_store(out, (u8vec)(even | normalize_words(f, second) << 16));
    }
}

INLINE void in_registers(source from, int taps, convi_register_filter shape,
                         const convi_integer_filter *filter, const convi_integer_tile *tile)
{
    const convi_integer_tile t = *tile;
    const epilogue e = epilogue_of(from == BYTES, &filter->epilogue);
    const ptrdiff_t out_bytes = (ptrdiff_t)conv_type_size(e.type);
    register_filter f;
    f.from = from;
    f.taps = taps;
    f.shape = shape;
    f.pixel_bytes = filter->pixel_bytes;
    f.sign_flip = (u16vec){0} + filter->sign_flip;
    f.offset = shape == CONVI_ANY_TAPS ? e.offset : (u32vec){0};
    UNROLLED_FOR (int i = 0; i < taps; i++) {
        f.column[i] = broadcast(from == BYTES, filter->column[i]);
        if (i % 2 == 0)
            f.row[i / 2] = shape == CONVI_ANY_TAPS
                               ? weight_pair(filter->row + i)
                               : weight_pair((const int16_t[]){fixed_tap(shape, taps, i),
                                                               fixed_tap(shape, taps, i + 1)});
    }
    for (ptrdiff_t x = 0; x < t.count; x += group_of(from)) {
        const char *in = group_input(from, &t, x);
        char *out = group_output(from, &t, x, out_bytes);
        u32vec delays[2][CONVI_MAX_REGISTER_TAPS - 1] = {{{0}}}, sums[2];
        ROLLED_FOR (int y = 1; y < taps; y++, in += t.in_stride_bytes) {
            filter_row(&f, in, sums);
            filter_column(&f, delays[0], sums[0]);
            filter_column(&f, delays[1], sums[1]);
        }
        for (ptrdiff_t y = 0; y < t.rows; y++, in += t.in_stride_bytes, out += t.out_stride_bytes) {
            prefetch_tile(&t, in, out, group_of(from) * out_bytes);
            filter_row(&f, in, sums);
            finish_in_registers(&f, &e, filter_column(&f, delays[0], sums[0]),
                                filter_column(&f, delays[1], sums[1]), out);
        }
    }
}

/*
 * Binomial filters of u8 and u16 in lanes no wider than the samples. A tree of rounded averages
 * gives the mean or slightly more, and the wrapped sum gives its exact low bits.
 */

typedef struct binomial_sum {
    u8vec mean, wrapped;
} binomial_sum;

INLINE u8vec average(source from, u8vec a, u8vec b)
{
    return from == BYTES ? u8vec_average(a, b) : (u8vec)u16vec_average((u16vec)a, (u16vec)b);
}

INLINE u8vec add_wrapping(source from, u8vec a, u8vec b)
{
    return from == BYTES ? a + b : (u8vec)((u16vec)a + (u16vec)b);
}

/* Filters a row, and passes it through a cascade of sums of two, which filters the columns. */
INLINE binomial_sum add_binomial_row(source from, int taps, const char *in, ptrdiff_t pixel_bytes,
                                     binomial_sum *delays)
{
    u8vec x[5];
    UNROLLED_FOR (int i = 0; i < taps; i++)
        x[i] = load_once(in + i * pixel_bytes);
    const u8vec middle = x[taps / 2];
    binomial_sum next = {average(from, average(from, x[0], x[taps - 1]), middle),
                         add_wrapping(from, add_wrapping(from, x[0], x[taps - 1]),
                                      add_wrapping(from, middle, middle))};
    if (taps == 5) { /* From 1 0 2 0 1 to 1 4 6 4 1. */
        next.mean = average(from, average(from, next.mean, middle), average(from, x[1], x[3]));
        next.wrapped =
            (u8vec)((u16vec)next.wrapped + (((u16vec)x[1] + (u16vec)middle + (u16vec)x[3]) << 2));
    }
    UNROLLED_FOR (int i = 0; i < taps - 1; i++) {
        const binomial_sum sum = {average(from, next.mean, delays[i].mean),
                                  add_wrapping(from, next.wrapped, delays[i].wrapped)};
        delays[i] = next;
        next = sum;
    }
    return next;
}

/* The mean is less than 16 too large, so four low bits correct it. */
INLINE u8vec exact_mean(source from, int shift, binomial_sum s)
{
    if (from == BYTES) {
        const u8vec rounded = u8vec_decrement_if_clear(s.wrapped, (u8vec){0} + 16) + 8;
        return s.mean - ((s.mean - (u8vec)((u16vec)rounded >> 4)) & 15);
    }
    const u16vec bit = (u16vec){0} + (uint16_t)(1 << shift), mean = (u16vec)s.mean;
    const u16vec rounded = u16vec_decrement_if_clear((u16vec)s.wrapped, bit) + (bit >> 1);
    return (u8vec)(mean - ((mean - (rounded >> shift)) & 15));
}

INLINE void binomial_by_averages(source from, int taps, const convi_integer_filter *filter,
                                 const convi_integer_tile *tile)
{
    const convi_integer_tile t = *tile;
    const ptrdiff_t pixel_bytes = filter->pixel_bytes;
    for (ptrdiff_t x = 0; x < t.count; x += group_of(from)) {
        const char *in = group_input(from, &t, x);
        char *out = group_output(from, &t, x, from == BYTES ? 1 : 2);
        binomial_sum delays[4] = {{{0}}};
        UNROLLED_FOR (int y = 1; y < taps; y++, in += t.in_stride_bytes)
            add_binomial_row(from, taps, in, pixel_bytes, delays);
        _Pragma("GCC unroll 2") for (ptrdiff_t y = 0; y < t.rows; y++)
        {
            prefetch_tile(&t, in, out, VEC_BYTES);
            bytes_store(out, exact_mean(from, 2 * (taps - 1),
                                        add_binomial_row(from, taps, in, pixel_bytes, delays)));
            in += t.in_stride_bytes;
            out += t.out_stride_bytes;
        }
    }
}

/* Symmetric filters on bytes in registers, whose columns need 32-bit sums. */

/* `terms` are the middle tap, and then the sums of the taps at each distance from it. */
INLINE void sum_symmetric(int taps, const i16vec *terms, const i16vec *weights, u32vec offset,
                          i32vec sums[2])
{
    const int radius = taps / 2;
    sums[0] = sums[1] = (i32vec)offset;
    UNROLLED_FOR (int i = 0; i <= radius; i += 2)
        i16vec_add_products(sums, terms[i], terms[i < radius ? i + 1 : i], weights[i / 2]);
}

/* Drops the oldest of the lines, and appends that of one row. */
INLINE void append_line(const register_filter *f, bool is_narrow, i32vec shift, const char *in,
                        i16vec lines[2][CONVI_MAX_REGISTER_TAPS])
{
    const int radius = f->taps / 2, last = f->taps - 1;
    const char *middle = in + radius * f->pixel_bytes;
    i16vec terms[2][CONVI_MAX_REGISTER_TAPS / 2 + 1];
    u32vec narrow_sums[2] = {{0}, {0}};
    if (is_narrow)
        filter_row(f, in, narrow_sums);
    else
        UNROLLED_FOR (int i = 0; i <= radius; i++) {
            i16vec halves[2];
            if (i == 0)
                u8vec_widen(halves, load_once(middle));
            else
                u8vec_add_widening(halves, load_once(middle - i * f->pixel_bytes),
                                   load_once(middle + i * f->pixel_bytes));
            terms[0][i] = halves[0];
            terms[1][i] = halves[1];
        }
    UNROLLED_FOR (int h = 0; h < 2; h++) {
        i32vec sums[2];
        UNROLLED_FOR (int i = 0; i < last; i++)
            lines[h][i] = lines[h][i + 1];
        if (!is_narrow)
            sum_symmetric(f->taps, terms[h], f->row, f->offset, sums);
        lines[h][last] = is_narrow ? (i16vec)add_lanes(BYTES, narrow_sums[h], f->offset)
                                   : i32vec_narrow_to_i16(sums[0] >> shift, sums[1] >> shift);
    }
}

INLINE void symmetric_in_registers(int taps, bool is_narrow, const convi_integer_filter *filter,
                                   const convi_integer_tile *tile)
{
    const convi_integer_tile t = *tile;
    const epilogue e = epilogue_of(false, &filter->epilogue);
    const ptrdiff_t out_bytes = (ptrdiff_t)conv_type_size(e.type);
    const int radius = taps / 2, first_tap = is_narrow ? 0 : radius;
    const i32vec shift = (i32vec){0} + filter->line_shift;
    const i16vec column[2] = {weight_pair(filter->column + radius),
                              weight_pair(filter->column + radius + 2)};
    register_filter f = {BYTES, taps, CONVI_ANY_TAPS, filter->pixel_bytes,
                         .offset = broadcast(is_narrow, filter->line_offset)};
    UNROLLED_FOR (int i = first_tap; i < taps; i += 2)
        f.row[(i - first_tap) / 2] = weight_pair(filter->row + i);
    for (ptrdiff_t x = 0; x < t.count; x += VEC_BYTES) {
        const char *in = group_input(BYTES, &t, x);
        char *out = group_output(BYTES, &t, x, out_bytes);
        i16vec lines[2][CONVI_MAX_REGISTER_TAPS] = {{{0}}};
        ROLLED_FOR (ptrdiff_t y = 1 - taps; y < t.rows; y++, in += t.in_stride_bytes) {
            append_line(&f, is_narrow, shift, in, lines);
            if (y < 0)
                continue;
            i32vec sums[4];
            UNROLLED_FOR (int h = 0; h < 2; h++) {
                i16vec terms[CONVI_MAX_REGISTER_TAPS / 2 + 1] = {lines[h][radius]};
                UNROLLED_FOR (int i = 1; i <= radius; i++)
                    terms[i] =
                        (i16vec)((u16vec)lines[h][radius - i] + (u16vec)lines[h][radius + i]);
                sum_symmetric(taps, terms, column, e.offset, sums + 2 * h);
            }
            prefetch_tile(&t, in, out, VEC_BYTES * out_bytes);
            finish_bytes(&e, sums, out);
            out += t.out_stride_bytes;
        }
    }
}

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
    const epilogue e = epilogue_of(how == NARROW, &filter->epilogue);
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
    KERNEL(box_##from##taps, in_registers, from, taps, CONVI_BOX_TAPS)
#define REGISTER_ROW(from, taps)                                                                   \
    {                                                                                              \
        any_##from##taps, binomial_##from##taps, box_##from##taps                                  \
    }

REGISTER_KERNELS(BYTES, 3)
REGISTER_KERNELS(BYTES, 5)
REGISTER_KERNELS(WORDS, 3)
REGISTER_KERNELS(WORDS, 5)
KERNEL(binomial_BYTES3, binomial_by_averages, BYTES, 3)
KERNEL(binomial_BYTES5, in_registers, BYTES, 5, CONVI_BINOMIAL_TAPS)
KERNEL(binomial_WORDS3, binomial_by_averages, WORDS, 3)
KERNEL(binomial_WORDS5, binomial_by_averages, WORDS, 5)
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
