/* Small discrete Fourier transforms in registers. Each lane carries a transform of its own. */
#ifndef CONVI_KERNELS_FFT_BUTTERFLY_H
#define CONVI_KERNELS_FFT_BUTTERFLY_H

#include "kernels/isa.h"

typedef struct cvec {
    vec re, im;
} cvec;

INLINE cvec sum(cvec a, cvec b)
{
    return (cvec){vec_add(a.re, b.re), vec_add(a.im, b.im)};
}

INLINE cvec difference(cvec a, cvec b)
{
    return (cvec){vec_sub(a.re, b.re), vec_sub(a.im, b.im)};
}

/* a - i b */
INLINE cvec minus_i(cvec a, cvec b)
{
    return (cvec){vec_add(a.re, b.im), vec_sub(a.im, b.re)};
}

/* a + i b */
INLINE cvec plus_i(cvec a, cvec b)
{
    return (cvec){vec_sub(a.re, b.im), vec_add(a.im, b.re)};
}

/* a + factor * b */
INLINE cvec plus_scaled(cvec a, real factor, cvec b)
{
    return (cvec){vec_fma(vec_set(factor), b.re, a.re), vec_fma(vec_set(factor), b.im, a.im)};
}

INLINE cvec minus_scaled(cvec a, real factor, cvec b)
{
    return (cvec){vec_fnma(vec_set(factor), b.re, a.re), vec_fnma(vec_set(factor), b.im, a.im)};
}

/* swap(dft(swap(x))) is the unnormalized inverse DFT, and swap(swap(a) * b) is a * conj(b). */
INLINE cvec swapped(cvec a)
{
    return (cvec){a.im, a.re};
}

INLINE cvec times(cvec a, cvec b)
{
    return (cvec){vec_fnma(a.im, b.im, vec_mul(a.re, b.re)),
                  vec_fma(a.im, b.re, vec_mul(a.re, b.im))};
}

/* x = a - i factor b, and y = a + i factor b. */
INLINE void add_sub_i(cvec a, real factor, cvec b, cvec *x, cvec *y)
{
    const vec f = vec_set(factor);
    *x = (cvec){vec_fma(f, b.im, a.re), vec_fnma(f, b.re, a.im)};
    *y = (cvec){vec_fnma(f, b.im, a.re), vec_fma(f, b.re, a.im)};
}

INLINE void dft3(cvec *x)
{
    const real sine = (real)0.8660254037844386; /* sin(2 pi / 3) */
    const cvec both = sum(x[1], x[2]);
    add_sub_i(minus_scaled(x[0], 0.5f, both), sine, difference(x[1], x[2]), &x[1], &x[2]);
    x[0] = sum(x[0], both);
}

INLINE void dft4(cvec *y, cvec a, cvec b, cvec c, cvec d)
{
    const cvec even = sum(a, c), odd = sum(b, d);
    y[0] = sum(even, odd);
    y[2] = difference(even, odd);
    y[1] = minus_i(difference(a, c), difference(b, d));
    y[3] = plus_i(difference(a, c), difference(b, d));
}

INLINE void dft5(cvec *x)
{
    /* The cosines and sines of 2 pi / 5 and 4 pi / 5. */
    const real cos1 = (real)0.30901699437494745, cos2 = (real)-0.8090169943749475;
    const real sin1 = (real)0.9510565162951535, sin2 = (real)0.5877852522924731;
    const cvec outer = sum(x[1], x[4]), inner = sum(x[2], x[3]);
    const cvec wide = difference(x[1], x[4]), narrow = difference(x[2], x[3]);
    add_sub_i(plus_scaled(plus_scaled(x[0], cos1, outer), cos2, inner), sin1,
              plus_scaled(wide, sin2 / sin1, narrow), &x[1], &x[4]);
    add_sub_i(plus_scaled(plus_scaled(x[0], cos2, outer), cos1, inner), sin1,
              minus_scaled(narrow, sin2 / sin1, wide), &x[3], &x[2]);
    x[0] = sum(x[0], sum(outer, inner));
}

INLINE void dft8(cvec *x)
{
    const real half_root = (real)0.7071067811865476;
    cvec even[4], odd[4];
    dft4(even, x[0], x[2], x[4], x[6]);
    dft4(odd, x[1], x[3], x[5], x[7]);
    const cvec first = minus_i(odd[1], odd[1]), third = plus_i(odd[3], odd[3]);
    x[0] = sum(even[0], odd[0]);
    x[4] = difference(even[0], odd[0]);
    x[2] = minus_i(even[2], odd[2]);
    x[6] = plus_i(even[2], odd[2]);
    x[1] = plus_scaled(even[1], half_root, first);
    x[5] = minus_scaled(even[1], half_root, first);
    x[3] = minus_scaled(even[3], half_root, third);
    x[7] = plus_scaled(even[3], half_root, third);
}

INLINE void dft(int radix, cvec *x)
{
    if (radix == 3)
        dft3(x);
    else if (radix == 4)
        dft4(x, x[0], x[1], x[2], x[3]);
    else if (radix == 5)
        dft5(x);
    else
        dft8(x);
}

#endif
