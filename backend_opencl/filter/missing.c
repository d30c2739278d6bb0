/* Launches the kernels of cl/missing.cl for gpu/missing.h. */
#include "gpu/missing.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/cl/common.h"
#include "backend_opencl/runtime/op.h"

#include <string.h>

static int group_size(const conv_context *ctx)
{
    return (int)convi_min(convi_cl(ctx)->group, CONVI_MISSING_GROUP);
}

static conv_status prepare(const conv_context *ctx, const convi_missing_launch *launch,
                           convi_op **op)
{
    static const char *const KERNELS[] = {[CONVI_MISSING_SPLIT] = "split_missing",
                                          [CONVI_MISSING_MERGE] = "merge_missing",
                                          [CONVI_MISSING_FUSED_FILTER] = "filter_missing",
                                          [CONVI_MISSING_FUSED_POOL] = "pool_missing"};
    convi_missing_args args = launch->args;
    args.out_type = type_code((conv_type)args.out_type);
    const convi_cl_op_desc desc = {
        {convi_cl_source_missing,
         group_size(ctx),
         {{"IN_TYPE", type_code((conv_type)args.in_type)}, {"METHOD", args.rule.method}},
         .is_elastic = launch->local_bytes == 0,
         .is_f64 = REAL_IS_F64},
        KERNELS[launch->kernel],
        &args,
        sizeof args,
        launch->groups,
        launch->local_bytes};
    const size_t bytes = launch->constant_count * sizeof *launch->constants;
    void *copy = convi_allocate(ctx, bytes, 1);
    return convi_cl_op_create(ctx, &desc, copy ? memcpy(copy, launch->constants, bytes) : NULL,
                              bytes, op);
}

conv_status REAL_NAME(convi_cl_missing)(const conv_context *ctx, const convi_problem *problem,
                                        const char *algorithm, convi_op **op)
{
    const convi_missing_device device = {group_size(ctx), convi_cl(ctx)->local_bytes, prepare};
    return convi_gpu_missing(ctx, problem, algorithm, &device, op);
}
