/*
 * The input and output transforms of Winograd's F(2, 3), with the interpolation points 0, 1, -1 and
 * infinity, and of F(4, 3), which adds 2 and -2. Lanes are channels, so nothing is shuffled.
 */
#include "kernels/layer/epilogue.h"

#include <math.h>

enum { SIDE = CONVI_WINOGRAD_MAX_SIDE, QUADRANTS = CONVI_WINOGRAD_MAX_QUADRANTS };

INLINE void input_1d(int m, vec *t, const vec *d)
{
    if (m == 2) {
        t[0] = vec_sub(d[0], d[2]);
        t[1] = vec_add(d[1], d[2]);
        t[2] = vec_sub(d[2], d[1]);
        t[3] = vec_sub(d[3], d[1]);
        return;
    }
    const vec two = vec_set(2), four = vec_set(4);
    const vec a = vec_fnma(four, d[2], d[4]), b = vec_fnma(four, d[1], d[3]);
    const vec c = vec_sub(d[4], d[2]), e = vec_sub(d[3], d[1]);
    t[0] = vec_fma(four, vec_sub(d[0], d[2]), c);
    t[1] = vec_add(a, b);
    t[2] = vec_sub(a, b);
    t[3] = vec_fma(two, e, c);
    t[4] = vec_fnma(two, e, c);
    t[5] = vec_fnma(four, e, vec_sub(d[5], d[3]));
}

INLINE void output_1d(int m, vec *y, const vec *t)
{
    const vec a = vec_add(t[1], t[2]), b = vec_sub(t[1], t[2]);
    if (m == 2) {
        y[0] = vec_add(t[0], a);
        y[1] = vec_add(b, t[3]);
        return;
    }
    const vec c = vec_add(t[3], t[4]), d = vec_sub(t[3], t[4]);
    y[0] = vec_add(vec_add(t[0], a), c);
    y[1] = vec_fma(vec_set(2), d, b);
    y[2] = vec_fma(vec_set(4), c, a);
    y[3] = vec_fma(vec_set(8), d, vec_add(b, t[5]));
}

#ifndef VEC_HAS_LARGER_ABS
INLINE vec vec_larger_abs(vec a, vec b)
{
    return vec_larger(vec_abs(a), vec_abs(b));
}
#endif

/* The maxima of adjacent lanes of `a`, and then of `b`. */
INLINE vec max_of_pairs(vec a, vec b)
{
    return vec_max(vec_evens(a, b), vec_odds(a, b));
}

/* Stores the largest lane of each of four vectors, or NaN if it has one. */
INLINE void store_max_lanes(const vec *four, float *to)
{
    if (LANES == 1) {
        UNROLLED_FOR (int i = 0; i < 4; i++)
            vec_store(to + i, four[i]);
        return;
    }
    float lanes[LANES];
    vec all = max_of_pairs(max_of_pairs(four[0], four[1]), max_of_pairs(four[2], four[3]));
    UNROLLED_FOR (int left = LANES; left > 4; left /= 2)
        all = max_of_pairs(all, all);
    vec_store(lanes, all);
    UNROLLED_FOR (int i = 0; i < 4; i++)
        to[i] = lanes[i % LANES];
}

/* The largest magnitudes so far in each lane: in each quadrant's pixels, and on the tile's edge. */
typedef struct running_magnitudes {
    vec quadrants[QUADRANTS], edge;
    vec zero; /* Becomes NaN with any sample that is not finite. */
} running_magnitudes;

INLINE void measure_column(int m, int x, const vec *d, running_magnitudes *r)
{
    vec edge = vec_larger_abs(d[0], d[m + 1]);
    UNROLLED_FOR (int y = 0; y < m; y += 2) {
        const vec pair = vec_larger_abs(d[y + 1], d[y + 2]);
        if (x == 0 || x == m + 1)
            edge = vec_larger(edge, pair);
        else
            r->quadrants[y + (x - 1) / 2] = vec_larger(r->quadrants[y + (x - 1) / 2], pair);
    }
    r->edge = vec_larger(r->edge, edge);
}

INLINE void store_magnitudes(const running_magnitudes *r, convi_tile_magnitudes *to)
{
    float lanes[LANES];
    vec tile = r->edge;
    UNROLLED_FOR (int i = 0; i < QUADRANTS; i++)
        tile = vec_larger(tile, r->quadrants[i]);
    tile = vec_add(tile, r->zero);
    UNROLLED_FOR (int left = LANES; left > 1; left /= 2)
        tile = max_of_pairs(tile, tile);
    vec_store(lanes, tile);
    to->tile = lanes[0];
    store_max_lanes(r->quadrants, to->quadrants);
}

/* The last vector of channels overlaps the one before it. */
INLINE ptrdiff_t vector_start(ptrdiff_t next, ptrdiff_t channels)
{
    return next + LANES <= channels ? next : channels - LANES;
}

INLINE void transform_input(int m, const float *const *pixels, ptrdiff_t channels, float *points,
                            ptrdiff_t stride, convi_tile_magnitudes *magnitudes)
{
    const int side = m + 2;
    const vec zero = vec_set(0);
    running_magnitudes running = {{zero, zero, zero, zero}, zero, zero};
    for (ptrdiff_t next = 0; next < channels; next += LANES) {
        const ptrdiff_t c = vector_start(next, channels);
        vec half[SIDE][SIDE], d[SIDE], t[SIDE];
        UNROLLED_FOR (int x = 0; x < side; x++) {
            UNROLLED_FOR (int y = 0; y < side; y++)
                d[y] = vec_load(pixels[y * side + x] + c);
            measure_column(m, x, d, &running);
            input_1d(m, half[x], d);
        }
        ptrdiff_t at = c;
        UNROLLED_FOR (int y = 0; y < side; y++) {
            UNROLLED_FOR (int x = 0; x < side; x++)
                d[x] = half[x][y];
            input_1d(m, t, d);
            /* Every pixel contributes to one of the four corner points. */
            if (y == 0 || y == side - 1)
                running.zero = vec_fma(vec_add(t[0], t[side - 1]), zero, running.zero);
            UNROLLED_FOR (int x = 0; x < side; x++, at = opaque_index(at + stride))
                vec_store(points + at, t[x]);
        }
    }
    store_magnitudes(&running, magnitudes);
}

static void measure_pixels(int count, const float *const *pixels, ptrdiff_t channels, float *each)
{
    for (int first = 0; first < count; first += 4) {
        vec largest[4] = {vec_set(0), vec_set(0), vec_set(0), vec_set(0)};
        for (ptrdiff_t next = 0; next < channels; next += LANES) {
            const ptrdiff_t c = vector_start(next, channels);
            UNROLLED_FOR (int i = 0; i < 4; i++)
                largest[i] = vec_max(largest[i], vec_abs(vec_load(pixels[first + i] + c)));
        }
        UNROLLED_FOR (int i = 0; i < 4; i++)
            largest[i] = vec_if_less(largest[i], vec_set(INFINITY), largest[i], vec_set(INFINITY));
        store_max_lanes(largest, each + first);
    }
}

static void copy_window(const float *const *pixels, ptrdiff_t channels, float *taps,
                        ptrdiff_t stride)
{
    for (ptrdiff_t next = 0; next < channels; next += LANES) {
        const ptrdiff_t c = vector_start(next, channels);
        UNROLLED_FOR (int tap = 0; tap < 3 * 3; tap++)
            vec_store(taps + tap * stride + c, vec_load(pixels[tap] + c));
    }
}

/* The epilogue of row `y` of a tile, for the vector of filters that starts at `k`. */
INLINE void store_row(int m, const convi_winograd_epilogue *to, int y, ptrdiff_t k, int part,
                      vec *acc)
{
    const unsigned mask = to->mask >> y * m;
    const vec bias = vec_load(to->bias + k);
    UNROLLED_FOR (int x = 0; x < m; x++)
        acc[x] = vec_add(acc[x], bias);
    if (to->epilogue.residual) {
        const float *residual = to->epilogue.residual + y * to->residual_y + k;
        UNROLLED_FOR (int x = 0; x < m; x++)
            if (mask >> x & 1)
                acc[x] = vec_add(acc[x], load_lanes(residual + x * to->residual_x, part));
    }
    activate(&to->epilogue, acc, m);
    float *out = to->epilogue.out + y * to->out_y + k;
    UNROLLED_FOR (int x = 0; x < m; x++)
        if (mask >> x & 1) {
            store_lanes(out + x * to->out_x, acc[x], part);
            prefetch_near((uintptr_t)out + (x + m) * to->out_x * sizeof *out); /* The next tile. */
        }
}

static void store_pixel(const float *acc, const float *bias, ptrdiff_t filters,
                        const convi_kernel_epilogue *epilogue)
{
    const convi_winograd_epilogue to = {.epilogue = *epilogue, .bias = bias, .mask = 1};
    for (ptrdiff_t k = 0; k < filters; k += LANES) {
        vec sum = vec_load(acc + k);
        store_row(1, &to, 0, k, k + LANES <= filters ? 0 : (int)(filters - k), &sum);
    }
}

INLINE void output_vector(int m, const float *points, ptrdiff_t stride, ptrdiff_t k, int part,
                          const convi_winograd_epilogue *to)
{
    const int side = m + 2;
    vec half[SIDE][SIDE], t[SIDE], acc[SIDE];
    points += k;
    UNROLLED_FOR (int x = 0; x < side; x++) {
        const float *column = opaque(points + x * stride);
        UNROLLED_FOR (int y = 0; y < side; y++)
            t[y] = vec_load(column + y * side * stride);
        output_1d(m, half[x], t);
    }
    UNROLLED_FOR (int y = 0; y < m; y++) {
        if (to->mask >> y * m == 0)
            break;
        UNROLLED_FOR (int x = 0; x < side; x++)
            t[x] = half[x][y];
        output_1d(m, acc, t);
        store_row(m, to, y, k, part, acc);
    }
}

INLINE void transform_output(int m, const float *points, ptrdiff_t stride, ptrdiff_t filters,
                             const convi_winograd_epilogue *to)
{
    const convi_winograd_epilogue given = *to;
    ptrdiff_t k = 0;
    for (; k + LANES <= filters; k += LANES)
        output_vector(m, points, stride, k, 0, &given);
    if (LANES > 1 && filters % LANES)
        output_vector(m, points, stride, k, (int)(filters % LANES), &given);
}

#define DEFINE(m)                                                                                  \
    static void input_##m(const float *const *pixels, ptrdiff_t channels, float *points,           \
                          ptrdiff_t stride, convi_tile_magnitudes *magnitudes)                     \
    {                                                                                              \
        transform_input(m, pixels, channels, points, stride, magnitudes);                          \
    }                                                                                              \
    static void magnitudes_##m(const float *const *pixels, ptrdiff_t channels, float *each)        \
    {                                                                                              \
        measure_pixels(((m) + 2) * ((m) + 2), pixels, channels, each);                             \
    }                                                                                              \
    static void output_##m(const float *points, ptrdiff_t stride, ptrdiff_t filters,               \
                           const convi_winograd_epilogue *to)                                      \
    {                                                                                              \
        transform_output(m, points, stride, filters, to);                                          \
    }
DEFINE(2)
DEFINE(4)

const convi_winograd_kernels ISA_NAME(winograd)[] = {
    {input_2, magnitudes_2, copy_window, output_2, store_pixel},
    {input_4, magnitudes_4, copy_window, output_4, store_pixel}};
