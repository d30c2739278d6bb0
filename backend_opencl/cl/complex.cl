/* The complex type of gpu/fft/stockham.h: f64 if the program sets HAS_F64 to 1, or else f32. */
#ifndef CONVI_COMPLEX_CL
#define CONVI_COMPLEX_CL

#include "common.cl"

#if defined(HAS_F64) && HAS_F64
typedef double2 complex_real;
#define SQRT_HALF M_SQRT1_2
#else
typedef float2 complex_real;
#define SQRT_HALF M_SQRT1_2_F
#endif

#define COMPLEX(re, im) ((complex_real)(re, im))

#endif
