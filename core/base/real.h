/*
 * The type that a source computes in. Most sources are compiled once, and `real` is then float.
 * Those that CMake passes to conv_f64_sources() are compiled a second time with REAL_IS_DOUBLE
 * defined, for problems whose compute_type is f64. This file is C, CUDA and OpenCL C.
 *
 * A struct with members of type `real` passes only between sources of one precision.
 */
#ifndef CONVI_BASE_REAL_H
#define CONVI_BASE_REAL_H

#ifndef __OPENCL_C_VERSION__
#include <float.h>
#include <math.h>
#elif defined(REAL_IS_DOUBLE)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

/*
 * REAL_NAME() gives an external name its suffix, so that both forms can be linked. REAL_CHOICE()
 * picks what differs between them.
 */
#ifdef REAL_IS_DOUBLE
#ifdef __i386__ /* A kernel's arguments must be laid out as on the device. */
typedef double real __attribute__((aligned(8)));
#else
typedef double real;
#endif
#define REAL_NAME(name) name##_f64
#define REAL_CHOICE(for_f32, for_f64) for_f64
#else
typedef float real;
#define REAL_NAME(name) name
#define REAL_CHOICE(for_f32, for_f64) for_f32
#endif

#define REAL_IS_F64 REAL_CHOICE(0, 1)
#define REAL_TYPE REAL_CHOICE(CONV_F32, CONV_F64)
#define REAL_MAX REAL_CHOICE(FLT_MAX, DBL_MAX)

/* The form of a function of math.h for reals, such as REAL_MATH(fabs). */
#if defined(__OPENCL_C_VERSION__) || defined(REAL_IS_DOUBLE)
#define REAL_MATH(function) function
#else
#define REAL_MATH(function) function##f
#endif

#endif
