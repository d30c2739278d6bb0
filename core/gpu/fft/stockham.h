/*
 * Stockham's FFT of a line that size / 8 work-items share. Lane j holds the points j, j + size / 8,
 * ... before and after. The first stage has a radix of 2, 4 or 8, and the others of 8.
 *
 * This is device code for both CUDA and OpenCL. The file that includes it defines the type
 * `complex_real`, COMPLEX(re, im), SQRT_HALF, and the macros of backend_opencl/cl/common.cl.
 */
#ifndef CONVI_GPU_FFT_STOCKHAM_H
#define CONVI_GPU_FFT_STOCKHAM_H

#include "gpu/fft/line_points.h"

typedef struct line {
    LOCAL complex_real *points;
    int stride; /* Between neighbouring points of the line. */
    int size, lane;
    GLOBAL const complex_real *twiddles; /* For each later stage, [point - 1][position]. */
} line;

INLINE complex_real multiply(complex_real a, complex_real b)
{
    return COMPLEX(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

INLINE complex_real multiply_by_minus_i(complex_real a)
{
    return COMPLEX(a.y, -a.x);
}

INLINE void radix2(complex_real *a, complex_real *b)
{
    const complex_real difference = *a - *b;
    *a = *a + *b;
    *b = difference;
}

/* Transforms v[0], v[2], v[4] and v[6]. */
INLINE void radix4(complex_real *v)
{
    const complex_real a = v[0] + v[4], b = v[0] - v[4], c = v[2] + v[6],
                       d = multiply_by_minus_i(v[2] - v[6]);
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
    const complex_real odd[4] = {v[1], (v[3] + multiply_by_minus_i(v[3])) * SQRT_HALF,
                                 multiply_by_minus_i(v[5]),
                                 (multiply_by_minus_i(v[7]) - v[7]) * SQRT_HALF};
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

/* In a specialised program, a constant offset stays a constant in the address. */
INLINE LOCAL complex_real *point(const line *l, int base, int offset)
{
    const int at =
        IS_SPECIALISED && offset % 16 == 0 ? padded(base) + padded(offset) : padded(base + offset);
    return l->points + at * l->stride;
}

/* For lines along the rows of a tile: the lanes of a line are neighbouring work-items. */
INLINE line row_line(int size, LOCAL complex_real *exchange, GLOBAL const complex_real *twiddles)
{
    const unsigned lanes = size / POINTS;
    const line made = {exchange + ITEM / lanes * padded(size), 1, size, (int)(ITEM % lanes),
                       twiddles};
    return made;
}

/* For lines down the columns: neighbouring work-items have neighbouring columns. */
INLINE line column_line(int size, LOCAL complex_real *exchange, GLOBAL const complex_real *twiddles)
{
    const unsigned lines = GROUP * POINTS / size;
    const line made = {exchange + ITEM % lines, (int)lines, size, (int)(ITEM / lines), twiddles};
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

/* The whole work-group must call this. */
INLINE void transform(complex_real *v, const line *l)
{
    const int radix = first_radix(l->size), lanes = l->size / POINTS, each = POINTS / radix;
    first_stage(v, radix);
    UNROLL_SPECIALISED
    for (int done = radix; done < l->size; done *= 8) {
        const int before = l->lane & (done / 8 - 1), position = l->lane & (done - 1);
        SYNC();
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            if (done == radix)
                point(l, l->lane * radix,
                      (i & (each - 1)) * lanes * radix)[i * radix / 8 * l->stride] = v[i];
            else
                *point(l, (l->lane - before) * 8 + before, i * (done / 8)) = v[i];
        }
        SYNC();
        v[0] = *point(l, l->lane, 0);
        UNROLL
        for (int i = 1; i < POINTS; i++)
            v[i] =
                multiply(*point(l, l->lane, i * lanes), l->twiddles[i * done - radix + position]);
        radix8(v);
    }
}

INLINE void swap_parts(complex_real *v)
{
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = COMPLEX(v[i].y, v[i].x);
}

/* The inverse by swapping real and imaginary parts. It is not divided by the size. */
INLINE void inverse_transform(complex_real *v, const line *l)
{
    swap_parts(v);
    transform(v, l);
    swap_parts(v);
}

#endif
