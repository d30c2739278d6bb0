/*
 * The microkernels of pool-pixels. One vector of channels slides along two output rows at once.
 * Each input column is loaded and pooled vertically once, and reused by all the windows over it.
 */
#include "base/arith.h"
#include "kernels/pool/reduce.h"

#if LANES > 1

enum { ROWS = CONVI_PIXEL_ROWS, MAX_TAPS = 5, MAX_STRIDE = 2 };

/* Where masked loads are free, the last vector of channels may be partial. */
#ifdef VEC_LOADS_ANY_LANES
enum { MASKS = true, MIN_CHANNELS = 1 };
#else
enum { MASKS = false, MIN_CHANNELS = LANES };
#endif

/* The compile-time constants of one specialisation. */
typedef struct shape {
    convi_reducer reducer;
    int taps, stride;
    bool scales;
} shape;

typedef struct window_state {
    uintptr_t in, out;
    int lanes;
    vec columns[ROWS][MAX_TAPS]; /* The latest input columns, each pooled vertically. */
} window_state;

INLINE void consume_column(shape s, const convi_pixel_pass *p, window_state *k, bool exists)
{
    vec inputs[(ROWS - 1) * MAX_STRIDE + MAX_TAPS];
    const unsigned valid_rows = exists ? p->valid_rows : 0;
    const float *pixel = (const float *)k->in;
    UNROLLED_FOR (int y = 0; y < (ROWS - 1) * s.stride + s.taps; y++) {
        inputs[y] = vec_identity(s.reducer);
        if (__builtin_expect((valid_rows & 1U << y) != 0, 1))
            inputs[y] = MASKS ? vec_load_part(pixel, k->lanes) : vec_load(pixel);
        if (s.scales)
            inputs[y] = vec_mul(inputs[y], vec_set(p->scale));
        pixel = opaque((const float *)((uintptr_t)pixel + p->in_stride_bytes));
    }
    UNROLLED_FOR (int y = 0; y < ROWS; y++) {
        UNROLLED_FOR (int x = 1; x < s.taps; x++)
            k->columns[y][x - 1] = k->columns[y][x];
        k->columns[y][s.taps - 1] = reduce_taps(s.reducer, s.taps, inputs + y * s.stride);
    }
    k->in += p->channels * sizeof(float);
}

/* Divides the sums of the windows whose first input column is `left`. */
INLINE void divide(shape s, const convi_pixel_pass *p, ptrdiff_t left, vec *sums)
{
    const float area = (float)(s.taps * s.taps);
    const ptrdiff_t begin = p->x.counted_begin, end = p->x.counted_end;
    if (!s.scales &&
        __builtin_expect(p->has_full_rows && left >= begin && left + s.taps <= end, 1)) {
        UNROLLED_FOR (int y = 0; y < ROWS; y++)
            sums[y] = divide_by(sums[y], area, convi_inverse_of(area));
        return;
    }
    const float columns = (float)(convi_min(left + s.taps, end) - convi_max(left, begin));
    UNROLLED_FOR (int y = 0; y < ROWS; y++)
        sums[y] = vec_div(sums[y], vec_set(columns * p->row_counts[y] * (s.scales ? p->scale : 1)));
}

INLINE void store_column(shape s, const convi_pixel_pass *p, window_state *k, ptrdiff_t left)
{
    vec pooled[ROWS];
    UNROLLED_FOR (int y = 0; y < ROWS; y++)
        pooled[y] = reduce_taps(s.reducer, s.taps, k->columns[y]);
    if (s.reducer == CONVI_REDUCE_MEAN)
        divide(s, p, left, pooled);
    UNROLLED_FOR (int y = 0; y < ROWS; y++) {
        float *out = (float *)(k->out + y * p->out_stride_bytes);
        if (y > 0 && __builtin_expect(p->is_single_row, 0))
            break;
        if (MASKS)
            vec_store_part(out, pooled[y], k->lanes);
        else
            vec_store(out, pooled[y]);
    }
    k->out += p->channels * sizeof(float);
}

/* Starts some windows before output `x`, without storing them, to fill the state. */
INLINE void slide(shape s, const convi_pixel_pass *given, ptrdiff_t channel, ptrdiff_t x,
                  ptrdiff_t end)
{
    const convi_pixel_pass copy = *given, *p = &copy; /* No store can alias it. */
    const int shared = s.taps - s.stride;
    const ptrdiff_t first = x * s.stride - p->x.axis.pad, last = end * s.stride - p->x.axis.pad;
    const ptrdiff_t begin = convi_max(first, 0);
    ptrdiff_t left = first - convi_round_up(shared, s.stride);
    window_state k = {p->in + ((left + shared) * p->channels + channel) * sizeof(float),
                      (uintptr_t)p->out + (x * p->channels + channel) * sizeof(float),
                      (int)convi_min(p->channels - channel, LANES)};
    do {
        UNROLLED_FOR (int i = shared; i < s.taps; i++)
            consume_column(s, p, &k, (size_t)(left + i - begin) < (size_t)(p->x.size - begin));
        if (__builtin_expect(left >= first, 1))
            store_column(s, p, &k, left);
    } while ((left += s.stride) < last);
}

/* Vectors narrower than a cache line read each line several times, which only some shapes repay. */
#if LANES >= 16
#define POOLS(X, r) X(r, 3, 1) X(r, 3, 2) X(r, 5, 1) X(r, 5, 2)
#else
#define POOLS(X, r) X(r, 3, 1) X(r, 5, 2)
#endif
#define SHAPES(X) POOLS(X, MEAN) POOLS(X, MAX)

#else

#define SHAPES(X)

#endif

#define DEFINE(r, taps, stride)                                                                    \
    static void slide_##r##_##taps##_##stride(const convi_pixel_pass *pass, ptrdiff_t channel,     \
                                              ptrdiff_t x, ptrdiff_t end)                          \
    {                                                                                              \
        if (CONVI_REDUCE_##r == CONVI_REDUCE_MEAN && pass->scale != 1)                             \
            slide((shape){CONVI_REDUCE_##r, taps, stride, true}, pass, channel, x, end);           \
        else                                                                                       \
            slide((shape){CONVI_REDUCE_##r, taps, stride}, pass, channel, x, end);                 \
    }
SHAPES(DEFINE)

#define LIST(r, taps, stride)                                                                      \
    {slide_##r##_##taps##_##stride, CONVI_REDUCE_##r, taps, stride, MIN_CHANNELS},
const convi_pixel_kernel ISA_NAME(pool_pixels)[] = {SHAPES(LIST){NULL}};
