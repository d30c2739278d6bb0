/* An operation that is one kernel on the input, the output, the residual and some weights. */
#ifndef CONVI_CL_RUNTIME_OP_H
#define CONVI_CL_RUNTIME_OP_H

#include "backend_opencl/runtime/runtime.h"

typedef struct convi_cl_op_desc {
    convi_cl_build build;
    const char *kernel;
    const void *args;
    size_t args_bytes;
    ptrdiff_t groups;
    size_t local_bytes;
    /* Optional, as for split-K. Both kernels then get the workspace as a fifth buffer. */
    const char *second_kernel;
    ptrdiff_t second_groups;
    size_t workspace_bytes;
    bool takes_workspace; /* A single kernel has that parameter too. */
    int more_inputs;      /* How many of convi_operands.more_in are the kernel's last buffers. */
} convi_cl_op_desc;

/*
 * Takes over `weights`, which is the result of convi_allocate(). If that is NULL and `weight_bytes`
 * is not 0, the allocation failed, and so does this.
 */
conv_status convi_cl_op_create(const conv_context *ctx, const convi_cl_op_desc *desc, void *weights,
                               size_t weight_bytes, convi_op **op);

/* Estimates the time of `items` work-items of `instructions` each, which move `bytes` in all. */
double convi_cl_seconds(const conv_context *ctx, double items, double instructions, double bytes);

#endif
