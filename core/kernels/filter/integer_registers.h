/* The integer microkernels for small separable filters, whose two passes meet in registers. */
#ifndef CONVI_KERNELS_FILTER_INTEGER_REGISTERS_H
#define CONVI_KERNELS_FILTER_INTEGER_REGISTERS_H

#include "kernels/filter/integer_epilogue.h"
#include "kernels/filter/integer_groups.h"

/* The lanes of its sums have 16 bits for BYTES, and 32 for WORDS. */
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
        store_output(e, out,
                     i16vec_narrow_to_u8(normalize_bytes(f, (u16vec)first),
                                         normalize_bytes(f, (u16vec)second)));
    } else {
        const u32vec even = normalize_words(f, first - (second << 16)) & UINT16_MAX;
        store_output(e, out, (u8vec)(even | normalize_words(f, second) << 16));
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

typedef struct delays {
    u32vec sums[2][CONVI_MAX_REGISTER_TAPS - 1];
    binomial_sum binomial[4];
} delays;

/* Takes in the next row. If that `ends_window`, it stores the window's result. */
INLINE void next_row(const register_filter *f, const epilogue *e, delays *d, const char *in,
                     bool ends_window, char *out)
{
    if (f->shape == CONVI_BINOMIAL_TAPS && (f->from == WORDS || f->taps == 3)) {
        const binomial_sum sum =
            add_binomial_row(f->from, f->taps, in, f->pixel_bytes, d->binomial);
        if (ends_window)
            store_output(e, out, exact_mean(f->from, 2 * (f->taps - 1), sum));
        return;
    }
    u32vec sums[2];
    filter_row(f, in, sums);
    UNROLLED_FOR (int h = 0; h < 2; h++)
        sums[h] = filter_column(f, d->sums[h], sums[h]);
    if (ends_window)
        finish_in_registers(f, e, sums[0], sums[1], out);
}

/*
 * Where little work hides the memory, a few rows at a time are faster than a whole band, although
 * they filter more rows: on Zen 5, by a quarter for a 3x3 box on 640x480 RGB.
 */
enum { FEW_ROWS = 6, MIN_WIDE_BYTES = 1024 };

/* Filters FEW_ROWS rows from `top` on, or else all the rows. */
INLINE void filter_groups(const register_filter *f, const epilogue *e, const convi_integer_tile *t,
                          bool has_few_rows, ptrdiff_t top)
{
    const ptrdiff_t out_bytes = f->shape == CONVI_ANY_TAPS ? (ptrdiff_t)conv_type_size(e->type)
                                                           : VEC_BYTES / group_of(f->from);
    for (ptrdiff_t x = 0; x < t->count; x += group_of(f->from)) {
        const char *in = group_input(f->from, t, x) + top * t->in_stride_bytes;
        char *out = group_output(f->from, t, x, out_bytes) + top * t->out_stride_bytes;
        delays d = {0};
        if (has_few_rows) {
            UNROLLED_FOR (int y = 1 - f->taps; y < FEW_ROWS; y++, in += t->in_stride_bytes) {
                if (y >= 0)
                    prefetch_tile(t, in, out, VEC_BYTES);
                next_row(f, e, &d, in, y >= 0, out);
                out += y >= 0 ? t->out_stride_bytes : 0;
            }
            continue;
        }
        ROLLED_FOR (int y = 1; y < f->taps; y++, in += t->in_stride_bytes)
            next_row(f, e, &d, in, false, out);
        for (ptrdiff_t y = 0; y < t->rows;
             y++, in += t->in_stride_bytes, out += t->out_stride_bytes) {
            prefetch_tile(t, in, out, group_of(f->from) * out_bytes);
            next_row(f, e, &d, in, true, out);
        }
    }
}

INLINE void in_registers(source from, int taps, convi_register_filter shape,
                         const convi_integer_filter *filter, const convi_integer_tile *tile)
{
    const convi_integer_tile t = *tile;
    const epilogue e = epilogue_of(from == BYTES, &filter->epilogue, t.streams);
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
    if (taps > 3 || shape == CONVI_ANY_TAPS || t.streams || t.rows < FEW_ROWS ||
        t.count * (from == BYTES ? 1 : 2) < MIN_WIDE_BYTES) {
        filter_groups(&f, &e, &t, false, 0);
        return;
    }
    for (ptrdiff_t y = 0; y < t.rows; y += FEW_ROWS)
        filter_groups(&f, &e, &t, true, convi_min(y, t.rows - FEW_ROWS));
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
    const epilogue e = epilogue_of(false, &filter->epilogue, t.streams);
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

#endif
