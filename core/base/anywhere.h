/* For functions that are compiled as C, as CUDA device code and as OpenCL C. */
#ifndef CONVI_ANYWHERE_H
#define CONVI_ANYWHERE_H

#ifdef __CUDACC__
#define CONVI_ANYWHERE __host__ __device__
#else
#define CONVI_ANYWHERE
#endif

#endif
