/*
 * Stockham's FFT of a line that size / 8 work-items share. Member j holds the points j, j + size /
 * 8, ... before and after. The first stage has a radix of 2, 4 or 8, and the others of 8.
 */
#ifndef CONVI_TRANSFORM_CL
#define CONVI_TRANSFORM_CL

#include "common.cl"
#include "fft.h"

/* A group's lines, with a gap after every 16 points against bank conflicts. */
#define EXCHANGE (GROUP * POINTS / 16 * 17)

typedef struct line {
    local float2 *points;
    int step; /* Between those. */
    int size, member;
    global const float2 *roots; /* For each later stage, [point - 1][position]. */
} line;

INLINE float2 times(float2 a, float2 b)
{
    return (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

INLINE float2 turned(float2 a)
{
    return (float2)(a.y, -a.x);
}

INLINE void radix2(float2 *a, float2 *b)
{
    const float2 difference = *a - *b;
    *a += *b;
    *b = difference;
}

/* Of v[0], v[2], v[4] and v[6]. */
INLINE void radix4(float2 *v)
{
    const float2 a = v[0] + v[4], b = v[0] - v[4], c = v[2] + v[6], d = turned(v[2] - v[6]);
    v[0] = a + c;
    v[2] = b + d;
    v[4] = a - c;
    v[6] = b - d;
}

INLINE void radix8(float2 *v)
{
    radix4(v);
    radix4(v + 1);
    const float2 even[4] = {v[0], v[2], v[4], v[6]};
    const float2 odd[4] = {v[1], (v[3] + turned(v[3])) * M_SQRT1_2_F, turned(v[5]),
                           (turned(v[7]) - v[7]) * M_SQRT1_2_F};
    UNROLL
    for (int i = 0; i < 4; i++) {
        v[i] = even[i] + odd[i];
        v[i + 4] = even[i] - odd[i];
    }
}

INLINE int padded(int index)
{
    return index + (index >> 4);
}

/* Written so that a constant offset stays one. */
INLINE local float2 *point(const line *l, int base, int offset)
{
    const int at =
        IS_FIXED && offset % 16 == 0 ? padded(base) + padded(offset) : padded(base + offset);
    return l->points + at * l->step;
}

INLINE int first_radix(int size)
{
    return size & 0x249 ? 8 : size & 0x492 ? 2 : 4;
}

INLINE void first_stage(float2 *v, int radix)
{
    if (radix == 8) {
        radix8(v);
    } else if (radix == 4) {
        radix4(v);
        radix4(v + 1);
    } else {
        UNROLL
        for (int i = 0; i < 4; i++)
            radix2(v + i, v + i + 4);
    }
}

/* Called by the whole group. */
INLINE void transform(float2 *v, const line *l)
{
    const int radix = first_radix(l->size), team = l->size / POINTS, each = POINTS / radix;
    first_stage(v, radix);
    UNROLL_FIXED
    for (int done = radix; done < l->size; done *= 8) {
        const int before = l->member & (done / 8 - 1), position = l->member & (done - 1);
        SYNC();
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            if (done == radix)
                point(l, l->member * radix,
                      (i & (each - 1)) * team * radix)[i * radix / 8 * l->step] = v[i];
            else
                *point(l, (l->member - before) * 8 + before, i * (done / 8)) = v[i];
        }
        SYNC();
        v[0] = *point(l, l->member, 0);
        UNROLL
        for (int i = 1; i < POINTS; i++)
            v[i] = times(*point(l, l->member, i * team), l->roots[i * done - radix + position]);
        radix8(v);
    }
}

INLINE void swap_parts(float2 *v)
{
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = v[i].yx;
}

/* Not divided by the size. */
INLINE void transform_back(float2 *v, const line *l)
{
    swap_parts(v);
    transform(v, l);
    swap_parts(v);
}

#endif
