/* A 64-bit index or size in a kernel's arguments. This file is C, CUDA and OpenCL C. */
#ifndef CONVI_GPU_INDEX_H
#define CONVI_GPU_INDEX_H

#ifdef __OPENCL_C_VERSION__
typedef long convi_index;
#else
typedef long long convi_index __attribute__((aligned(8))); /* As on the device, on i386 too. */
#endif

#endif
