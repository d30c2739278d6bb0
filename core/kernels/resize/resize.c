/* The microkernels of a resize, which sum in f32. */
#include "base/arith.h"
#include "kernels/int_vec.h"

enum { ROWS = CONVI_RESIZE_ROWS, BLOCK = CONVI_RESIZE_BLOCK };
enum { GROUP = 4, GROUP_SAMPLES = GROUP * LANES }; /* Four vectors of floats make one of bytes. */

/* Sums rows [first, end) of the vectors at `offset_bytes`. */
INLINE void sum_block(conv_type type, const convi_resize_vertical *p, ptrdiff_t first,
                      ptrdiff_t end, ptrdiff_t offset_bytes, int vectors, vec *sums)
{
    const ptrdiff_t stride_bytes = LANES * (ptrdiff_t)conv_type_size(type);
    UNROLLED_FOR (int i = 0; i < vectors; i++)
        sums[i] = vec_mul(load_samples(type, p->rows[first] + offset_bytes + i * stride_bytes),
                          vec_set(p->weights[first]));
    ROLLED_FOR (ptrdiff_t t = first + 1; t < end; t++) {
        const char *row = p->rows[t] + offset_bytes;
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            sums[i] = vec_fma(load_samples(type, row + i * stride_bytes), vec_set(p->weights[t]),
                              sums[i]);
    }
}

/* `taps` is a constant up to BLOCK, or 0 for any number. */
INLINE void sum_vectors(conv_type from, conv_type type, int taps, const convi_resize_vertical *p,
                        ptrdiff_t x, int vectors, char *to)
{
    const ptrdiff_t offset_bytes = x * (ptrdiff_t)conv_type_size(from);
    vec sums[GROUP], block[GROUP];
    sum_block(from, p, 0, taps ? taps : convi_min(p->taps, BLOCK), offset_bytes, vectors, sums);
    for (ptrdiff_t t = BLOCK; !taps && t < p->taps; t += BLOCK) {
        sum_block(from, p, t, convi_min(p->taps, t + BLOCK), offset_bytes, vectors, block);
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            sums[i] = vec_add(sums[i], block[i]);
    }
    store_vectors(type, to + x * (ptrdiff_t)conv_type_size(type), sums, vectors);
}

/* Takes the whole groups, with the rows and weights in registers. Returns where it stopped. */
INLINE ptrdiff_t sum_few_rows(conv_type from, conv_type type, int taps,
                              const convi_resize_vertical *pass, char *to)
{
    const char *rows[GROUP];
    float weights[GROUP];
    UNROLLED_FOR (int t = 0; t < taps; t++) {
        rows[t] = pass->rows[t];
        weights[t] = pass->weights[t];
    }
    const ptrdiff_t count = pass->count, bytes = (ptrdiff_t)conv_type_size(from);
    ptrdiff_t x = 0;
    for (; x + GROUP_SAMPLES <= count; x += GROUP_SAMPLES) {
        vec sums[GROUP];
        UNROLLED_FOR (int t = 0; t < taps; t++)
            UNROLLED_FOR (int i = 0; i < GROUP; i++) {
                const vec samples = load_samples(from, rows[t] + (x + i * LANES) * bytes);
                sums[i] = t == 0 ? vec_mul(samples, vec_set(weights[t]))
                                 : vec_fma(samples, vec_set(weights[t]), sums[i]);
            }
        store_vectors(type, to + x * (ptrdiff_t)conv_type_size(type), sums, GROUP);
    }
    return x;
}

/* The last vector overlaps the one before it. */
INLINE void sum_rows(conv_type from, conv_type type, const convi_resize_vertical *pass, char *to)
{
    const convi_resize_vertical p = *pass;
    ptrdiff_t x = 0;
    if (LANES > 1 && p.taps == 2)
        x = sum_few_rows(from, type, 2, &p, to);
    else if (LANES > 1 && p.taps == 4)
        x = sum_few_rows(from, type, 4, &p, to);
    for (; LANES > 1 && x + GROUP_SAMPLES <= p.count; x += GROUP_SAMPLES)
        sum_vectors(from, type, 0, &p, x, GROUP, to);
    for (; x < p.count; x += LANES)
        sum_vectors(from, type, 0, &p, convi_min(x, p.count - LANES), 1, to);
}

static void sum_f32(const convi_resize_vertical *pass, void *to)
{
    sum_rows(CONV_F32, CONV_F32, pass, to);
}

INLINE void sum_converting(conv_type type, bool is_input, const convi_resize_vertical *pass,
                           void *to)
{
    if (type == CONV_F32)
        sum_f32(pass, to);
    else
        sum_rows(is_input ? type : CONV_F32, is_input ? CONV_F32 : type, pass, to);
}

static void sum_samples(conv_type type, const convi_resize_vertical *pass, float *to)
{
    DISPATCH_TYPE(type, sum_converting, true, pass, to);
}

static void sum_floats(conv_type type, const convi_resize_vertical *pass, void *to)
{
    DISPATCH_TYPE(type, sum_converting, false, pass, to);
}

/* Adds taps [first, end) of one vector of each line to `totals`. */
INLINE void add_pixels(const convi_resize_horizontal *p, const float *from, const float *weights,
                       ptrdiff_t first, ptrdiff_t end, vec *totals)
{
    vec sums[ROWS];
    UNROLLED_FOR (int r = 0; r < ROWS; r++)
        sums[r] = vec_set(0);
    ROLLED_FOR (ptrdiff_t t = first; t < end; t++)
        if (weights[t] != 0)
            UNROLLED_FOR (int r = 0; r < ROWS; r++)
                sums[r] = vec_fma(vec_load(from + r * p->from_stride + t * p->channels),
                                  vec_set(weights[t]), sums[r]);
    UNROLLED_FOR (int r = 0; r < ROWS; r++)
        totals[r] = first == 0 ? sums[r] : vec_add(totals[r], sums[r]);
}

static void by_pixels(const convi_resize_horizontal *pass)
{
    const convi_resize_horizontal p = *pass;
    for (ptrdiff_t x = 0; x < p.groups; x++) {
        const float *weights = p.weights + x * p.taps;
        for (ptrdiff_t c = 0; c < p.channels; c += LANES) {
            const float *from = p.from + p.offsets[x] + c;
            vec totals[ROWS];
            add_pixels(&p, from, weights, 0, convi_min(BLOCK, p.taps), totals);
            for (ptrdiff_t t = BLOCK; t < p.taps; t += BLOCK)
                add_pixels(&p, from, weights, t, convi_min(t + BLOCK, p.taps), totals);
            UNROLLED_FOR (int r = 0; r < ROWS; r++)
                vec_store(p.to + r * p.to_stride + x * p.channels + c, totals[r]);
        }
    }
}

#if LANES > 1
/* Adds two taps to each line's sums. Samples without a weight are cleared, as they may be NaN. */
INLINE void add_pair(const float *from, ptrdiff_t from_stride, bool is_wide,
                     const vec_order *orders, const float *weights, bool is_first, vec *sums)
{
    const vec weight[2] = {vec_load(weights), vec_load(weights + LANES)};
    UNROLLED_FOR (int r = 0; r < ROWS; r++) {
        const vec low = vec_keep(vec_load(from + r * from_stride));
        const vec high = is_wide ? vec_keep(vec_load(from + r * from_stride + LANES)) : low;
        UNROLLED_FOR (int t = 0; t < 2; t++) {
            const vec taken =
                is_wide ? vec_permute_two(low, high, orders[t]) : vec_permute(low, orders[t]);
            const vec kept = (vec)((i32vec)taken & (weight[t] != vec_set(0)));
            sums[r] =
                is_first && t == 0 ? vec_mul(kept, weight[t]) : vec_fma(kept, weight[t], sums[r]);
        }
    }
}

INLINE void by_permutes(const convi_resize_horizontal *pass, bool is_wide)
{
    const convi_resize_horizontal p = *pass;
    const float *weights = p.weights;
    float *to = p.to;
    for (ptrdiff_t g = 0; g < p.groups; g++, to += p.pixels * p.channels) {
        int32_t next[LANES];
        bytes_store(next, (u8vec)((i32vec)bytes_load(p.orders + g * LANES) + (int32_t)p.channels));
        const vec_order orders[2] = {vec_load_order(p.orders + g * LANES), vec_load_order(next)};
        const float *from = p.from + p.offsets[g];
        vec sums[ROWS];
        add_pair(from, p.from_stride, is_wide, orders, weights, true, sums);
        ROLLED_FOR (ptrdiff_t t = 2; t < p.taps; t += 2)
            add_pair(from + t * p.channels, p.from_stride, is_wide, orders, weights + t * LANES,
                     false, sums);
        weights += p.taps * LANES;
        UNROLLED_FOR (int r = 0; r < ROWS; r++)
            vec_store(to + r * p.to_stride, sums[r]);
    }
}

static void by_narrow_permutes(const convi_resize_horizontal *pass)
{
    by_permutes(pass, false);
}

static void by_wide_permutes(const convi_resize_horizontal *pass)
{
    by_permutes(pass, true);
}
#endif

const convi_resize_kernels ISA_NAME(resize) = {
    sum_samples,
    sum_floats,
    by_pixels,
#if LANES > 1
    {by_narrow_permutes, by_wide_permutes},
#endif
};
