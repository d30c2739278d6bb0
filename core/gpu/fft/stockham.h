/*
 * Stockham's FFT of a line that size / 8 work-items share. Member j holds the points j, j + size /
 * 8, ... before and after. The first stage has a radix of 2, 4 or 8, and the others of 8.
 *
 * This is device code for both CUDA and OpenCL. The file that includes it defines the type
 * `complex_real`, COMPLEX(re, im) and HALF_ROOT, the root of 1/2, beside the macros of
 * backend_opencl/cl/common.cl.
 */
#ifndef CONVI_GPU_FFT_STOCKHAM_H
#define CONVI_GPU_FFT_STOCKHAM_H

#include "gpu/fft/line_points.h"

typedef struct line {
    LOCAL complex_real *points;
    int step; /* Between those. */
    int size, member;
    GLOBAL const complex_real *roots; /* For each later stage, [point - 1][position]. */
} line;

INLINE complex_real times(complex_real a, complex_real b)
{
    return COMPLEX(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

INLINE complex_real times_minus_i(complex_real a)
{
    return COMPLEX(a.y, -a.x);
}

INLINE void radix2(complex_real *a, complex_real *b)
{
    const complex_real difference = *a - *b;
    *a = *a + *b;
    *b = difference;
}

/* Of v[0], v[2], v[4] and v[6]. */
INLINE void radix4(complex_real *v)
{
    const complex_real a = v[0] + v[4], b = v[0] - v[4], c = v[2] + v[6],
                       d = times_minus_i(v[2] - v[6]);
    v[0] = a + c;
    v[2] = b + d;
    v[4] = a - c;
    v[6] = b - d;
}

INLINE void radix8(complex_real *v)
{
    radix4(v);
    radix4(v + 1);
    const complex_real even[4] = {v[0], v[2], v[4], v[6]};
    const complex_real odd[4] = {v[1], (v[3] + times_minus_i(v[3])) * HALF_ROOT,
                                 times_minus_i(v[5]), (times_minus_i(v[7]) - v[7]) * HALF_ROOT};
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
INLINE LOCAL complex_real *point(const line *l, int base, int offset)
{
    const int at =
        IS_SPECIALISED && offset % 16 == 0 ? padded(base) + padded(offset) : padded(base + offset);
    return l->points + at * l->step;
}

/* Work-items of one line are neighbours, for lines that lie along the rows of a tile. */
INLINE line row_line(int size, LOCAL complex_real *exchange, GLOBAL const complex_real *roots)
{
    const unsigned team = size / POINTS;
    const line made = {exchange + ITEM / team * padded(size), 1, size, (int)(ITEM % team), roots};
    return made;
}

/* Neighbouring work-items have neighbouring columns. */
INLINE line column_line(int size, LOCAL complex_real *exchange, GLOBAL const complex_real *roots)
{
    const unsigned lines = GROUP * POINTS / size;
    const line made = {exchange + ITEM % lines, (int)lines, size, (int)(ITEM / lines), roots};
    return made;
}

INLINE int first_radix(int size)
{
    return size & 0x249 ? 8 : size & 0x492 ? 2 : 4;
}

INLINE void first_stage(complex_real *v, int radix)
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
INLINE void transform(complex_real *v, const line *l)
{
    const int radix = first_radix(l->size), team = l->size / POINTS, each = POINTS / radix;
    first_stage(v, radix);
    UNROLL_SPECIALISED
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

INLINE void swap_parts(complex_real *v)
{
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = COMPLEX(v[i].y, v[i].x);
}

/* The inverse, not divided by the size. */
INLINE void transform_back(complex_real *v, const line *l)
{
    swap_parts(v);
    transform(v, l);
    swap_parts(v);
}

#endif
