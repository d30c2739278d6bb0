/* cuBLAS, which is opened on first use, so that programs start without it. */
#ifndef CONVI_CUDA_LAYER_CUBLAS_H
#define CONVI_CUDA_LAYER_CUBLAS_H

#include "backend_cuda/runtime/runtime.h"

enum { CONVI_CUBLAS_WORKSPACE = 4 << 20, CONVI_CUBLAS_ALIGNMENT = 256 };

typedef struct convi_cublas convi_cublas;

/* C[m][n] = A[m][k] * transpose(B[n][k]), for row-major f32 matrices in device memory. */
typedef struct convi_cublas_gemm {
    int m, n, k;
    const void *a, *b;
    void *c;
    int a_stride, b_stride, c_stride;
} convi_cublas_gemm;

/* Gives CONV_ERR_UNSUPPORTED if the library is missing. Stores NULL on failure. */
conv_status convi_cublas_create(const conv_context *ctx, conv_precision precision,
                                convi_cublas **cublas);

/* Accepts NULL. */
void convi_cublas_destroy(convi_cublas *cublas);

/* Call it within convi_cuda_enter(). Several threads may at once, each with its own workspace. */
conv_status convi_cublas_run(convi_cublas *cublas, const convi_cublas_gemm *gemm, void *workspace,
                             cudaStream_t stream);

#endif
