/*
 * Bilinear warping, and the pyramid's filter. The warp works on chunks, in three passes: positions
 * in vectors, scalar copies of each position's two pairs of pixels, and interpolation in vectors.
 * That needs no gather instruction, and serves every type.
 */
#include "kernels/isa.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { CHUNK = 256, PADDED = CHUNK + LANES };

typedef struct chunk {
    float y[PADDED], x[PADDED]; /* Positions, and then their fractions. */
    ptrdiff_t offsets[PADDED];  /* In bytes, of the upper left pixels. */
    _Alignas(float) char pairs[2][sizeof(float[2 * PADDED])]; /* The upper and the lower row. */
} chunk;

/* Lists positions from pixel `*done` of `*span` on, advances both, and returns the count. */
INLINE int list_positions(const convi_warp *warp, const convi_mask_span **span, int32_t *done,
                          chunk *c)
{
    static const float RAMP[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    _Static_assert(LANES <= sizeof RAMP / sizeof *RAMP, "the ramp fills a vector");
    const vec zero = vec_set(0), dy = vec_set((float)-warp->sine),
              dx = vec_set((float)warp->cosine);
    const vec bottom = vec_set((float)(warp->h - 1)), right = vec_set((float)(warp->w - 1));
    int count = 0;
    while (count < CHUNK && *span < warp->spans + warp->span_count) {
        const double v = (*span)->y, u = (*span)->x + *done;
        const vec y = vec_set((float)(warp->y + v * warp->cosine - u * warp->sine));
        const vec x = vec_set((float)(warp->x + u * warp->cosine + v * warp->sine));
        const int left = (*span)->length - *done, run = left < CHUNK - count ? left : CHUNK - count;
        vec along = vec_load(RAMP);
        for (int i = 0; i < run; i += LANES, along = vec_add(along, vec_set(LANES))) {
            vec_store(c->y + count + i, vec_clamp(vec_fma(along, dy, y), zero, bottom));
            vec_store(c->x + count + i, vec_clamp(vec_fma(along, dx, x), zero, right));
        }
        count += run;
        *done = run == left ? 0 : *done + run;
        *span += run == left;
    }
    /* The last vector is filled up with a position that is safe to read. */
    vec_store(c->y + count, zero);
    vec_store(c->x + count, zero);
    return count;
}

/* Splits the positions into offsets and fractions. Offsets stop short of the last row or column. */
INLINE void split(const convi_warp *warp, int32_t last_row, int32_t last_column, int count,
                  chunk *c)
{
    const ptrdiff_t row_stride_bytes = warp->row_stride_bytes,
                    column_stride_bytes = warp->column_stride_bytes;
    for (int first = 0; first < count; first += LANES) {
        ROLLED_FOR (int i = first; i < first + LANES; i++) {
            const int32_t y = (int32_t)c->y[i], row = y < last_row ? y : last_row;
            const int32_t x = (int32_t)c->x[i], column = x < last_column ? x : last_column;
            c->y[i] -= (float)row;
            c->x[i] -= (float)column;
            c->offsets[i] = row * row_stride_bytes + column * column_stride_bytes;
        }
    }
}

/* `count` is whole vectors. The opaque offsets keep compilers from emulating a gather. */
INLINE void copy_pairs(const char *plane, ptrdiff_t size, ptrdiff_t below, ptrdiff_t beside,
                       int count, chunk *c)
{
    enum { GROUP = LANES == 1 ? 1 : 4 };
    char *upper = c->pairs[0], *lower = c->pairs[1];
    if (beside == size) {
        for (ptrdiff_t first = 0; first < count; first += GROUP) {
            UNROLLED_FOR (int k = 0; k < GROUP; k++) {
                const ptrdiff_t i = first + k, at = opaque_index(c->offsets[i]);
                memcpy(upper + 2 * i * size, plane + at, 2 * size);
                memcpy(lower + 2 * i * size, plane + below + at, 2 * size);
            }
        }
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        const char *at = plane + opaque_index(c->offsets[i]);
        UNROLLED_FOR (int k = 0; k < 2; k++) {
            memcpy(upper + (2 * i + k) * size, at + k * beside, size);
            memcpy(lower + (2 * i + k) * size, at + k * beside + below, size);
        }
    }
}

INLINE vec lerp(vec a, vec b, vec share)
{
    return vec_fma(share, vec_sub(b, a), a);
}

/* Leaves the samples in `c->y`. */
INLINE void interpolate(conv_type type, ptrdiff_t size, bool clamps, const convi_warp *warp,
                        int count, chunk *c)
{
    const vec centre = vec_set(warp->centre), offset = vec_set(warp->offset);
    const vec high = vec_set(warp->radius), low = vec_set(-warp->radius);
    for (int i = 0; i < count; i += LANES) {
        vec rows[2];
        UNROLLED_FOR (int r = 0; r < 2; r++) {
            vec p[2];
            UNROLLED_FOR (int k = 0; k < 2; k++) {
                p[k] =
                    vec_sub(load_samples(type, c->pairs[r] + (2 * i + k * LANES) * size), centre);
                if (clamps)
                    p[k] = vec_larger(vec_if_less(p[k], high, p[k], high), low);
            }
            rows[r] = lerp(vec_evens(p[0], p[1]), vec_odds(p[0], p[1]), vec_load(c->x + i));
        }
        vec_store(c->y + i, vec_add(lerp(rows[0], rows[1], vec_load(c->y + i)), offset));
    }
}

INLINE void warp_as(conv_type type, ptrdiff_t size, const convi_warp *warp, float *to)
{
    const bool has_below = warp->h > 1 && !warp->is_on_grid;
    const bool has_beside = warp->w > 1 && !warp->is_on_grid;
    const convi_type_traits traits = convi_traits(type);
    const float half = (float)(traits.max - traits.min) / 2, middle = (float)traits.min + half;
    const bool clamps =
        warp->radius < (traits.is_integer ? half + fabsf(warp->centre - middle) : INFINITY);
    const convi_mask_span *span = warp->spans;
    chunk c;
    for (int32_t done = 0; span < warp->spans + warp->span_count;) {
        const int count = list_positions(warp, &span, &done, &c);
        split(warp, warp->h - 1 - has_below, warp->w - 1 - has_beside, count, &c);
        copy_pairs(warp->plane, size, has_below ? warp->row_stride_bytes : 0,
                   has_beside ? warp->column_stride_bytes : 0, (count + LANES - 1) / LANES * LANES,
                   &c);
        if (clamps)
            interpolate(type, size, true, warp, count, &c);
        else
            interpolate(type, size, false, warp, count, &c);
        memcpy(to, c.y, count * sizeof *to);
        to += count;
    }
}

static void warp(const convi_warp *given, float *to)
{
    const convi_warp own = *given;
    switch (own.type) {
    case CONV_F32:
        warp_as(CONV_F32, sizeof(float), &own, to);
        break;
    case CONV_U8:
        warp_as(CONV_U8, sizeof(uint8_t), &own, to);
        break;
    case CONV_U16:
        warp_as(CONV_U16, sizeof(uint16_t), &own, to);
        break;
    case CONV_I16:
        warp_as(CONV_I16, sizeof(int16_t), &own, to);
        break;
    case CONVI_TYPES_BEYOND_F32:
        break;
    }
}

static void project(const float *vectors, const float *samples, ptrdiff_t count, double *products)
{
    dvec sums[3] = {dvec_set(0), dvec_set(0), dvec_set(0)};
    ptrdiff_t whole = 0;
    for (; whole + DOUBLE_LANES <= count; whole += DOUBLE_LANES) {
        const dvec sample = dvec_load_f32(samples + whole);
        UNROLLED_FOR (int k = 0; k < 3; k++)
            sums[k] = dvec_fma(dvec_load_f32(vectors + k * count + whole), sample, sums[k]);
    }
    UNROLLED_FOR (int k = 0; k < 3; k++) {
        double lanes[DOUBLE_LANES];
        dvec_store(lanes, dvec_last(dvec_running_sum(sums[k])));
        products[k] = lanes[0];
        for (ptrdiff_t i = whole; i < count; i++)
            products[k] += (double)vectors[k * count + i] * samples[i];
    }
}

/* (a + 3 b + 3 c + d) / 8, but no further from (b + c) / 2 than b and c are. */
INLINE vec limited_binomial(vec a, vec b, vec c, vec d)
{
    const vec half = vec_set(0.5F), eighth = vec_set(0.125F);
    const vec middle = vec_fma(b, half, vec_mul(c, half)), limit = vec_abs(vec_sub(b, middle));
    const vec curve = vec_fnma(middle, vec_set(0.25F), vec_fma(a, eighth, vec_mul(d, eighth)));
    const vec limited = vec_if_less(curve, limit, curve, limit); /* NaN becomes the limit. */
    return vec_add(middle, vec_larger(limited, vec_sub(vec_set(0), limit)));
}

static void halve(const float *const *rows, ptrdiff_t count, float *to)
{
    _Static_assert(3 * LANES <= CONVI_HALVE_SLACK, "whole vectors are read");
    float line[2 * CONVI_HALVE_BLOCK + CONVI_HALVE_SLACK];
    const ptrdiff_t length = (count + LANES - 1) / LANES * 2 * LANES + 2;
    assert(length >= 2 * LANES + 2);
    for (ptrdiff_t i = 0; i < length; i += LANES)
        vec_store(line + i, limited_binomial(vec_load(rows[0] + i), vec_load(rows[1] + i),
                                             vec_load(rows[2] + i), vec_load(rows[3] + i)));
    for (ptrdiff_t i = 0; 2 * i + 2 < length; i += LANES) {
        const float *at = line + 2 * i;
        const vec first[] = {vec_load(at), vec_load(at + LANES)};
        const vec second[] = {vec_load(at + 2), vec_load(at + 2 + LANES)};
        const vec result =
            limited_binomial(vec_evens(first[0], first[1]), vec_odds(first[0], first[1]),
                             vec_evens(second[0], second[1]), vec_odds(second[0], second[1]));
        if (i + LANES <= count)
            vec_store(to + i, result);
        else
            vec_store_part(to + i, result, (int)(count - i));
    }
}

const convi_resample_kernels ISA_NAME(resample) = {warp, project, halve};
