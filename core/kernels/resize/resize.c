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

INLINE void sum_vectors(conv_type from, conv_type type, const convi_resize_vertical *p, ptrdiff_t x,
                        int vectors, char *to)
{
    const ptrdiff_t offset_bytes = x * (ptrdiff_t)conv_type_size(from);
    vec sums[GROUP], block[GROUP];
    sum_block(from, p, 0, convi_min(p->taps, BLOCK), offset_bytes, vectors, sums);
    for (ptrdiff_t t = BLOCK; t < p->taps; t += BLOCK) {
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
        char *at = to + x * (ptrdiff_t)conv_type_size(type);
        UNROLLED_FOR (int i = 0; i < GROUP_SAMPLES * conv_type_size(type); i += CONVI_CACHE_LINE)
            if (from == CONV_F32)
                prefetch_far((uintptr_t)at + i + pass->ahead_bytes);
        store_vectors(type, at, sums, GROUP);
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
        sum_vectors(from, type, &p, x, GROUP, to);
    for (; x < p.count; x += LANES)
        sum_vectors(from, type, &p, convi_min(x, p.count - LANES), 1, to);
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

/* Converts a vector for each line, and stores `lanes` of each from sample `x` on. */
INLINE void store_as(conv_type type, const convi_resize_horizontal *p, ptrdiff_t x, ptrdiff_t lanes,
                     const vec *sums)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    char *to = p->to + x * bytes;
    if (type == CONV_F32 && lanes == LANES) {
        UNROLLED_FOR (int r = 0; r < ROWS; r++)
            vec_store((float *)(to + r * p->to_stride_bytes), sums[r]);
        return;
    }
    _Alignas(vec) char converted[ROWS * sizeof(vec) + VEC_BYTES];
    store_vectors(type, converted, sums, ROWS);
    UNROLLED_FOR (int r = 0; r < ROWS; r++, to += p->to_stride_bytes)
        if (lanes == LANES)
            memcpy(to, converted + r * LANES * bytes, LANES * bytes);
        else
            bytes_store_part(to, bytes_load(converted + r * LANES * bytes), (int)(lanes * bytes));
}

static __attribute__((noinline)) void store_last(const convi_resize_horizontal *p, ptrdiff_t x,
                                                 vec a, vec b, vec c, vec d)
{
    DISPATCH_TYPE(p->type, store_as, p, x, (p->count - x) % LANES, (vec[ROWS]){a, b, c, d});
}

/* The lanes past a group's end are overwritten by the next group. `p` is a copy of `pass`. */
INLINE void store_lines(const convi_resize_horizontal *pass, const convi_resize_horizontal *p,
                        ptrdiff_t x, const vec *sums)
{
    if (LANES > 1 && x + LANES > p->count)
        store_last(pass, x, sums[0], sums[1], sums[2], sums[3]);
    else
        DISPATCH_TYPE(p->type, store_as, p, x, LANES, sums);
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
    ptrdiff_t prefetched = p.ahead->start;
    for (ptrdiff_t x = 0; x * p.channels < p.count; x++) {
        prefetch_up_to(p.ahead, x + 1, &prefetched);
        const float *weights = p.weights + x * p.taps;
        for (ptrdiff_t c = 0; c < p.channels; c += LANES) {
            const float *from = p.from + p.offsets[x] + c;
            vec totals[ROWS];
            add_pixels(&p, from, weights, 0, convi_min(BLOCK, p.taps), totals);
            for (ptrdiff_t t = BLOCK; t < p.taps; t += BLOCK)
                add_pixels(&p, from, weights, t, convi_min(t + BLOCK, p.taps), totals);
            store_lines(pass, &p, x * p.channels + c, totals);
        }
    }
}

#if LANES > 1
enum { MAX_WINDOW_TAPS = 4 };

#ifdef VEC_HAS_MASKS
enum { NARROW_OPERATIONS = 2, WIDE_OPERATIONS = 2 };
#else
enum { NARROW_OPERATIONS = 3, WIDE_OPERATIONS = 5 };

/* sum + a * weight, or `sum` where the weight is 0, even if `a` is NaN. */
INLINE vec vec_add_weighted(vec sum, vec a, vec weight)
{
    return vec_fma((vec)((i32vec)a & (weight != vec_set(0))), weight, sum);
}
#endif

INLINE vec load_line(const convi_resize_horizontal *p, bool blends, int r, ptrdiff_t x)
{
    if (!blends)
        return vec_keep(vec_load(p->from + r * p->from_stride + x));
    return vec_add_weighted(vec_mul(vec_load(p->rows[r][0] + x), vec_set(p->row_weights[r][0])),
                            vec_load(p->rows[r][1] + x), vec_set(p->row_weights[r][1]));
}

/* Adds the taps of the window at `x` to each line's sums. */
INLINE void add_window(const convi_resize_horizontal *p, ptrdiff_t x, bool blends, bool is_wide,
                       int taps, const vec_order *orders, const float *weights, vec *sums)
{
    vec weight[MAX_WINDOW_TAPS];
    UNROLLED_FOR (int t = 0; t < taps; t++)
        weight[t] = vec_load(weights + t * LANES);
    UNROLLED_FOR (int r = 0; r < ROWS; r++) {
        const vec low = load_line(p, blends, r, x);
        const vec high = is_wide ? load_line(p, blends, r, x + LANES) : low;
        UNROLLED_FOR (int t = 0; t < taps; t++)
            sums[r] = vec_add_weighted(sums[r],
                                       is_wide ? vec_permute_two(low, high, orders[t])
                                               : vec_permute(low, orders[t]),
                                       weight[t]);
    }
}

INLINE void by_permutes(const convi_resize_horizontal *pass, bool blends, bool is_wide, int taps)
{
    convi_resize_horizontal p = *pass;
    p.type = blends ? CONV_F32 : p.type;
    const float *weights = p.weights;
    ptrdiff_t prefetched = p.ahead->start;
    for (ptrdiff_t g = 0, x = 0; x < p.count; g++, x += p.pixels * p.channels) {
        prefetch_up_to(p.ahead, g + 1, &prefetched);
        /* A narrow window means an enlargement, which waits for its stores. */
        UNROLLED_FOR (int r = 0; r < ROWS; r++)
            if (blends && !is_wide)
                prefetch_near((uintptr_t)p.to + r * p.to_stride_bytes +
                              (x + 8 * LANES) * sizeof(float));
        vec_order orders[MAX_WINDOW_TAPS];
        UNROLLED_FOR (int t = 0; t < taps; t++) {
            int32_t lanes[LANES];
            bytes_store(
                lanes, (u8vec)((i32vec)bytes_load(p.orders + g * LANES) + t * (int32_t)p.channels));
            orders[t] = vec_load_order(lanes);
        }
        ptrdiff_t from = p.offsets[g];
        vec sums[ROWS];
        UNROLLED_FOR (int r = 0; r < ROWS; r++)
            sums[r] = vec_set(0);
        ptrdiff_t left = p.taps;
        do {
            add_window(&p, from, blends, is_wide, taps, orders, weights, sums);
            from += taps * p.channels;
            weights += taps * LANES;
        } while (!blends && (left -= taps) > 0);
        store_lines(pass, &p, x, sums);
    }
}

static void blending_1(const convi_resize_horizontal *pass)
{
    by_permutes(pass, true, false, 2);
}

static void blending_2(const convi_resize_horizontal *pass)
{
    by_permutes(pass, true, true, 2);
}

enum { BLOCKS = LANES / 4 };

/* The horizontal sums of one group in one row, which are exact. */
INLINE vec sum_pairs(const char *row, const int32_t *offsets, const int16_t *taps, int pairs)
{
    const u8vec blocks = bytes_load_blocks(row, offsets);
    i32vec sums = {0};
    UNROLLED_FOR (int i = 0; i < pairs; i++, taps += 4 * LANES)
        sums +=
            i16vec_add_adjacent_products((i16vec)u8vec_shuffle_each_block(blocks, bytes_load(taps)),
                                         (i16vec)bytes_load(taps + 2 * LANES));
    return __builtin_convertvector(sums, vec);
}

/* If there are fewer rows than `count`, the last is repeated with a weight of 0. */
INLINE void sum_blocks(const convi_resize_blocks *pass, int pairs, const convi_resize_vertical *v,
                       int count, vec_order order, float *to)
{
    const convi_resize_blocks p = *pass;
    const ptrdiff_t ahead_bytes = v->ahead_bytes;
    const char *rows[GROUP];
    vec weights[GROUP];
    UNROLLED_FOR (int t = 0; t < count; t++) {
        rows[t] = v->rows[convi_min(t, v->taps - 1)];
        weights[t] = vec_set(t < v->taps ? v->weights[t] / (1 << CONVI_RESIZE_WEIGHT_BITS) : 0);
    }
    for (ptrdiff_t g = 0; g < p.groups; g++, to += BLOCKS * p.results) {
        vec sums = vec_set(0);
        UNROLLED_FOR (int t = 0; t < count; t++) {
            if (ahead_bytes != 0)
                prefetch_far((uintptr_t)rows[t] + p.offsets[g * BLOCKS] + ahead_bytes);
            const vec row =
                sum_pairs(rows[t], p.offsets + g * BLOCKS, p.taps + g * pairs * 4 * LANES, pairs);
            sums = t == 0 ? vec_mul(row, weights[t]) : vec_fma(row, weights[t], sums);
        }
        vec_store(to, p.results == 4 ? sums : vec_permute(sums, order));
    }
}

static void by_blocks(const convi_resize_blocks *pass, const convi_resize_vertical *rows, float *to)
{
    static const int32_t ORDERS[3][16] = {
        {0, 4, 8, 12}, {0, 1, 4, 5, 8, 9, 12, 13}, {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14}};
    const vec_order order = vec_load_order(ORDERS[(pass->results - 1) % 3]);
    if (pass->pairs == 1)
        rows->taps == 1 ? sum_blocks(pass, 1, rows, 1, order, to)
                        : sum_blocks(pass, 1, rows, 2, order, to);
    else
        rows->taps == 1 ? sum_blocks(pass, 2, rows, 1, order, to)
                        : sum_blocks(pass, 2, rows, 4, order, to);
}

#define BY_BLOCKS by_blocks
#define PERMUTING_KERNELS(X) X(1, 2) X(1, 4) X(2, 2) X(2, 4)
#else
#define PERMUTING_KERNELS(X)
#define BY_BLOCKS NULL
#endif

#define DEFINE(vectors, taps)                                                                      \
    static void by_permutes_##vectors##_##taps(const convi_resize_horizontal *pass)                \
    {                                                                                              \
        by_permutes(pass, false, (vectors) > 1, taps);                                             \
    }
PERMUTING_KERNELS(DEFINE)

#define LIST(vectors, taps)                                                                        \
    {by_permutes_##vectors##_##taps, (taps) == 2 ? blending_##vectors : NULL, vectors, taps,       \
     (vectors) > 1 ? WIDE_OPERATIONS : NARROW_OPERATIONS},
static const convi_permuting_kernel permuting[] = {PERMUTING_KERNELS(LIST){NULL}};

const convi_resize_kernels ISA_NAME(resize) = {sum_samples, sum_floats, by_pixels, permuting,
                                               BY_BLOCKS};
