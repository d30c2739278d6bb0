/* What gpu/fft/stockham.h needs: in f64 for a program that sets HAS_F64 to 1, and otherwise in f32.
 */
#ifndef CONVI_COMPLEX_CL
#define CONVI_COMPLEX_CL

#include "common.cl"

#if defined(HAS_F64) && HAS_F64
typedef double2 complex_real;
#define HALF_ROOT M_SQRT1_2
#else
typedef float2 complex_real;
#define HALF_ROOT M_SQRT1_2_F
#endif

#define COMPLEX(re, im) ((complex_real)(re, im))

#endif
