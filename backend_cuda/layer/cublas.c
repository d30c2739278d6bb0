/* Loads cuBLAS at run time, and calls its SGEMM. */
#include "backend_cuda/layer/cublas.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/platform.h"

#include <stdio.h>
#include <string.h>

/* From cublas_api.h, which a toolkit need not have. */
enum { STATUS_ALLOC_FAILED = 3, OP_N = 0, OP_T = 1, PEDANTIC_MATH = 2, TF32_TENSOR_OP_MATH = 3 };

struct convi_cublas {
    const conv_context *ctx;
    void *handle;
    convi_mutex mutex; /* The stream and the workspace are state of the handle. */
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_math_mode)(void *handle, int mode);
    int (*set_stream)(void *handle, cudaStream_t stream);
    int (*set_workspace)(void *handle, void *workspace, size_t bytes);
    int (*sgemm)(void *handle, int op_a, int op_b, int m, int n, int k, const float *alpha,
                 const float *a, int lda, const float *b, int ldb, const float *beta, float *c,
                 int ldc);
    const char *(*status_name)(int status);
};

static conv_status load(convi_cublas *self)
{
    char name[32];
    snprintf(name, sizeof name, "libcublas.so.%d", CUDART_VERSION / 1000);
    const char *reason;
    void *library = convi_system_open_library(name, &reason);
    if (!library)
        return convi_fail(CONV_ERR_UNSUPPORTED, "cuBLAS cannot be opened: %s", reason);

    const struct {
        void *place;
        const char *name;
    } wanted[] = {{&self->create, "cublasCreate_v2"},
                  {&self->destroy, "cublasDestroy_v2"},
                  {&self->set_math_mode, "cublasSetMathMode"},
                  {&self->set_stream, "cublasSetStream_v2"},
                  {&self->set_workspace, "cublasSetWorkspace_v2"},
                  {&self->sgemm, "cublasSgemm_v2"},
                  {&self->status_name, "cublasGetStatusName"}};
    for (int i = 0; i < CONVI_COUNT(wanted); i++) {
        void *function = convi_system_find_function(library, wanted[i].name);
        if (!function)
            return convi_fail(CONV_ERR_UNSUPPORTED, "%s has no %s", name, wanted[i].name);
        memcpy(wanted[i].place, (const void *)&function, sizeof function);
    }
    return CONV_OK;
}

static conv_status check(const convi_cublas *self, const char *action, int result)
{
    if (result == 0)
        return CONV_OK;
    return convi_fail(result == STATUS_ALLOC_FAILED ? CONV_ERR_MEMORY : CONV_ERR_DEVICE,
                      "cuBLAS failed to %s, with %s", action, self->status_name(result));
}

static conv_status start(convi_cublas *self, conv_precision precision)
{
    convi_cuda_scope scope;
    const conv_status status = convi_cuda_enter(self->ctx, &scope);
    if (status != CONV_OK)
        return status;
    void *handle = NULL;
    int result = self->create(&handle);
    if (result == 0) {
        self->handle = handle;
        /* The default mode leaves cuBLAS free to take a shorter format. */
        result = self->set_math_mode(handle, precision == CONV_PRECISION_TF32 ? TF32_TENSOR_OP_MATH
                                                                              : PEDANTIC_MATH);
    }
    convi_cuda_leave(&scope);
    /* A cuBLAS that does not suit the driver is as good as missing: another algorithm can run. */
    const conv_status started = check(self, "start", result);
    return started == CONV_ERR_DEVICE ? CONV_ERR_UNSUPPORTED : started;
}

conv_status convi_cublas_create(const conv_context *ctx, conv_precision precision,
                                convi_cublas **cublas)
{
    *cublas = NULL;
    convi_cublas *self = convi_allocate_zeroed(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    self->ctx = ctx;
    convi_mutex_init(&self->mutex);
    conv_status status = load(self);
    if (status == CONV_OK)
        status = start(self, precision);
    if (status == CONV_OK)
        *cublas = self;
    else
        convi_cublas_destroy(self);
    return status;
}

void convi_cublas_destroy(convi_cublas *cublas)
{
    if (!cublas)
        return;
    convi_cuda_scope scope;
    if (cublas->handle && convi_cuda_enter(cublas->ctx, &scope) == CONV_OK) {
        cublas->destroy(cublas->handle);
        convi_cuda_leave(&scope);
    }
    convi_mutex_destroy(&cublas->mutex);
    convi_free(cublas->ctx, cublas);
}

conv_status convi_cublas_run(convi_cublas *cublas, const convi_cublas_gemm *gemm, void *workspace,
                             cudaStream_t stream)
{
    static const float one = 1, zero = 0;
    convi_mutex_lock(&cublas->mutex);
    int result = cublas->set_stream(cublas->handle, stream);
    if (result == 0) /* Setting the stream resets it. */
        result = cublas->set_workspace(cublas->handle, workspace, CONVI_CUBLAS_WORKSPACE);
    if (result == 0)
        result =
            cublas->sgemm(cublas->handle, OP_T, OP_N, gemm->n, gemm->m, gemm->k, &one, gemm->b,
                          gemm->b_stride, gemm->a, gemm->a_stride, &zero, gemm->c, gemm->c_stride);
    convi_mutex_unlock(&cublas->mutex);
    return check(cublas, "multiply", result);
}
