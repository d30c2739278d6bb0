/*
 * The transforms of Winograd's F(2, 3), at 0, 1, -1 and infinity, and F(4, 3), at 2 and -2 too.
 * Lanes are channels, so nothing is shuffled.
 */
#include "kernels/sink.h"

enum { SIDE = CONVI_WINOGRAD_MAX_SIDE };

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

/* The last vector overlaps the one before it. */
INLINE void transform_input(int m, const float *const *pixels, ptrdiff_t channels, float *points,
                            ptrdiff_t pitch)
{
    const int side = m + 2;
    for (ptrdiff_t next = 0; next < channels; next += LANES) {
        const ptrdiff_t c = next + LANES <= channels ? next : channels - LANES;
        vec half[SIDE][SIDE], d[SIDE], t[SIDE];
        UNROLLED_FOR (int x = 0; x < side; x++) {
            UNROLLED_FOR (int y = 0; y < side; y++)
                d[y] = vec_load(pixels[y * side + x] + c);
            input_1d(m, half[x], d);
        }
        ptrdiff_t at = c;
        UNROLLED_FOR (int y = 0; y < side; y++) {
            UNROLLED_FOR (int x = 0; x < side; x++)
                d[x] = half[x][y];
            input_1d(m, t, d);
            UNROLLED_FOR (int x = 0; x < side; x++, at = opaque_index(at + pitch))
                vec_store(points + at, t[x]);
        }
    }
}

/* One vector of filters, from `k` on, in row `y` of the tile. */
INLINE void store_row(int m, const convi_tile_sink *to, int y, ptrdiff_t k, int part, vec *sums)
{
    if (to->sink.residual) {
        const float *residual = to->sink.residual + y * to->residual_y + k;
        UNROLLED_FOR (int x = 0; x < m; x++)
            if (x < to->columns)
                sums[x] = vec_add(sums[x], load_lanes(residual + x * to->residual_x, part));
    }
    clamp_sums(&to->sink, sums, m);
    float *out = to->sink.out + y * to->out_y + k;
    UNROLLED_FOR (int x = 0; x < m; x++)
        if (x < to->columns) {
            store_lanes(out + x * to->out_x, sums[x], part);
            prefetch_near((uintptr_t)out + (x + m) * to->out_x * sizeof *out); /* The next tile. */
        }
}

INLINE void output_vector(int m, const float *points, ptrdiff_t pitch, ptrdiff_t k, int part,
                          const convi_tile_sink *to)
{
    const int side = m + 2;
    vec half[SIDE][SIDE], t[SIDE], sums[SIDE];
    points += k;
    UNROLLED_FOR (int x = 0; x < side; x++) {
        const float *column = opaque(points + x * pitch);
        UNROLLED_FOR (int y = 0; y < side; y++)
            t[y] = vec_load(column + y * side * pitch);
        output_1d(m, half[x], t);
    }
    UNROLLED_FOR (int y = 0; y < m; y++) {
        if (y >= to->rows)
            break;
        UNROLLED_FOR (int x = 0; x < side; x++)
            t[x] = half[x][y];
        output_1d(m, sums, t);
        store_row(m, to, y, k, part, sums);
    }
}

INLINE void transform_output(int m, const float *points, ptrdiff_t pitch, ptrdiff_t filters,
                             const convi_tile_sink *to)
{
    const convi_tile_sink given = *to;
    ptrdiff_t k = 0;
    for (; k + LANES <= filters; k += LANES)
        output_vector(m, points, pitch, k, 0, &given);
    if (LANES > 1 && filters % LANES)
        output_vector(m, points, pitch, k, (int)(filters % LANES), &given);
}

#define DEFINE(m)                                                                                  \
    static void input_##m(const float *const *pixels, ptrdiff_t channels, float *points,           \
                          ptrdiff_t pitch)                                                         \
    {                                                                                              \
        transform_input(m, pixels, channels, points, pitch);                                       \
    }                                                                                              \
    static void output_##m(const float *points, ptrdiff_t pitch, ptrdiff_t filters,                \
                           const convi_tile_sink *to)                                              \
    {                                                                                              \
        transform_output(m, points, pitch, filters, to);                                           \
    }
DEFINE(2)
DEFINE(4)

const convi_winograd_kernels ISA_NAME(winograd)[] = {{input_2, output_2}, {input_4, output_4}};
