/*
 * Names for a source that is compiled for floats and, with REAL_IS_DOUBLE defined, for doubles.
 * An `rvec` is a vector of `real`.
 */
#ifndef CONVI_KERNELS_FFT_REAL_H
#define CONVI_KERNELS_FFT_REAL_H

#include "kernels/isa.h"

#ifdef REAL_IS_DOUBLE

typedef double real;
typedef dvec rvec;
#define REAL_LANES DOUBLE_LANES
#define rvec_set dvec_set
#define rvec_load dvec_load
#define rvec_store dvec_store
#define rvec_keep(a) (a)
/* Without the casts, gcc 9 takes a result in an initialiser for one lane. */
#define rvec_add(a, b) ((dvec)((a) + (b)))
#define rvec_sub(a, b) ((dvec)((a) - (b)))
#define rvec_mul(a, b) ((dvec)((a) * (b)))
#define rvec_fma dvec_fma
#define rvec_fnma(a, b, c) dvec_fma(-(a), b, c)
#define rvec_transpose dvec_transpose

#else

typedef float real;
typedef vec rvec;
#define REAL_LANES LANES
#define rvec_set vec_set
#define rvec_load vec_load
#define rvec_store vec_store
#define rvec_keep vec_keep
#define rvec_add vec_add
#define rvec_sub vec_sub
#define rvec_mul vec_mul
#define rvec_fma vec_fma
#define rvec_fnma vec_fnma
#define rvec_transpose vec_transpose

#endif

#endif
