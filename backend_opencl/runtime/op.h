/* An operation that is one kernel on the input, the output, the residual and some weights. */
#ifndef CONVI_CL_RUNTIME_OP_H
#define CONVI_CL_RUNTIME_OP_H

#include "backend_opencl/runtime/runtime.h"

typedef struct convi_cl_recipe {
    convi_cl_build build;
    const char *kernel;
    const void *job;
    size_t job_bytes;
    ptrdiff_t groups;
    size_t local_bytes;
    /* Optional: a second kernel, to which the first hands a workspace as their fifth buffer. */
    const char *finisher;
    ptrdiff_t finisher_groups;
    size_t workspace_bytes;
} convi_cl_recipe;

/*
 * `weights` is from convi_allocate(), and is freed. With `weight_bytes`, NULL stands for a failure
 * of that call.
 */
conv_status convi_cl_op_create(const conv_context *ctx, const convi_cl_recipe *recipe,
                               void *weights, size_t weight_bytes, convi_op **op);

/* The seconds that so many work-items take, with so many instructions each, and `bytes` to move. */
double convi_cl_seconds(const conv_context *ctx, double items, double instructions, double bytes);

#endif
