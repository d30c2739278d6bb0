/* What every file of the CUDA back end needs: the device, errors as statuses, and memory. */
#ifndef CONVI_CUDA_RUNTIME_RUNTIME_H
#define CONVI_CUDA_RUNTIME_RUNTIME_H

#include "backend/context.h"

#include <cuda_runtime_api.h>

/* The limits of a pitched 2-D texture. The pitch and the alignments are in bytes. */
typedef struct convi_cuda_texture_limits {
    int width, height, pitch, alignment, pitch_alignment;
} convi_cuda_texture_limits;

/* A context's device_state. */
typedef struct convi_cuda_state {
    int ordinal;
    int multiprocessors;
    int capability;            /* 90 for sm_90. */
    int shared_bytes;          /* The maximum for a block that opts in. */
    bool has_dependent_launch; /* Programmatic dependent launch: see launch.cuh. */
    convi_cuda_texture_limits texture;
} convi_cuda_state;

static inline const convi_cuda_state *convi_cuda(const conv_context *ctx)
{
    return (const convi_cuda_state *)ctx->device_state;
}

/* Sets the message from `call`, up to any parenthesis, and from the error's name. */
void convi_cuda_report(cudaError_t error, const char *call);

static inline conv_status convi_cuda_check(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return CONV_OK;
    convi_cuda_report(error, call);
    return error == cudaErrorMemoryAllocation ? CONV_ERR_MEMORY : CONV_ERR_DEVICE;
}

#define CONVI_CUDA_CALL(call) convi_cuda_check(call, #call)

/* Precedes the first call into CUDA. Fails in a process that was forked after such a call. */
conv_status convi_cuda_start(void);

/* What the calling thread had set before convi_cuda_enter(). */
typedef struct convi_cuda_scope {
    int device; /* -1 if it was not changed. */
    enum cudaStreamCaptureMode capture_mode;
} convi_cuda_scope;

/*
 * Every call into CUDA lies between these two, which may nest. Between them the context's device is
 * current, and allocating or waiting does not invalidate another stream's graph capture. Call the
 * second only if the first succeeded.
 */
conv_status convi_cuda_enter(const conv_context *ctx, convi_cuda_scope *scope);
void convi_cuda_leave(const convi_cuda_scope *scope);

/* Sets `status` to the expression `work`, which is evaluated between those two. */
#define CONVI_CUDA_ENTERED(status, ctx, work)                                                      \
    do {                                                                                           \
        convi_cuda_scope scope;                                                                    \
        (status) = convi_cuda_enter(ctx, &scope);                                                  \
        if ((status) == CONV_OK) {                                                                 \
            (status) = (work);                                                                     \
            convi_cuda_leave(&scope);                                                              \
        }                                                                                          \
    } while (0)

/* Makes one call between them, without a status, so that an earlier error message is kept. */
#define CONVI_CUDA_QUIETLY(ctx, call)                                                              \
    do {                                                                                           \
        convi_cuda_scope scope;                                                                    \
        if (convi_cuda_enter(ctx, &scope) == CONV_OK) {                                            \
            if ((call) != cudaSuccess)                                                             \
                (void)cudaGetLastError();                                                          \
            convi_cuda_leave(&scope);                                                              \
        }                                                                                          \
    } while (0)

/* In resources.c: members of convi_device. */
extern const convi_gpu convi_cuda_gpu;
conv_status convi_cuda_allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                                void **memory);
void convi_cuda_release(const conv_context *ctx, conv_buffer_kind kind, void *memory);

/* In capture.c: the callbacks of convi_gpu that follow the life of a caller's graph. */
conv_status convi_cuda_graph_watch(const conv_context *ctx, void *queue, void **watch);
convi_graph_state convi_cuda_graph_state(const conv_context *ctx, void *watch, void *queue);
void convi_cuda_graph_unwatch(const conv_context *ctx, void *watch);

/* In copy.cu. Loading its kernel shows what code the build holds for the current device. */
conv_status convi_cuda_copy_strided(const convi_copy *copy, cudaStream_t stream);
cudaError_t convi_cuda_load_copy(struct cudaFuncAttributes *code);

#endif
