/* Launches the kernel of cl/rank.cl for gpu/rank/device.h. */
#include "backend_opencl/algorithms.h"
#include "backend_opencl/cl/common.h"
#include "backend_opencl/runtime/op.h"

/* Some drivers keep a little local memory for themselves. A launch needs some, used or not. */
enum { RESERVED_LOCAL_BYTES = 256, MIN_LOCAL_BYTES = 16, MAX_LOCAL_BYTES = 256 << 10 };

/* There is one size of group, since each would need a program of its own. */
static convi_rank_limits limits(const conv_context *ctx)
{
    const convi_cl_state *state = convi_cl(ctx);
    const int local_bytes = (int)convi_min(state->local_bytes, MAX_LOCAL_BYTES);
    return (convi_rank_limits){state->units, state->group, state->group,
                               local_bytes - RESERVED_LOCAL_BYTES};
}

static conv_status prepare(const conv_context *ctx, const convi_rank_launch *launch,
                           void *constants, size_t bytes, convi_op **op)
{
    convi_rank_args args = launch->args;
    const bool is_f64 = launch->type == CONV_F64 || args.out_type == CONV_F64;
    if (args.out_type >= 0)
        args.out_type = type_code((conv_type)args.out_type);
    const convi_cl_op_desc desc = {{convi_cl_source_rank,
                                    launch->group,
                                    {{"KIND", launch->kernel},
                                     {"SIZE", launch->size},
                                     {"BYTES", (int)conv_type_size(launch->type)}},
                                    .is_elastic = launch->kernel == CONVI_RANK_GENERAL,
                                    .is_f64 = is_f64},
                                   "rank_filter",
                                   &args,
                                   sizeof args,
                                   launch->groups,
                                   convi_max(launch->local_bytes, MIN_LOCAL_BYTES),
                                   .workspace_bytes = launch->workspace_bytes,
                                   .takes_workspace = true};
    return convi_cl_op_create(ctx, &desc, constants, bytes, op);
}

const convi_rank_device convi_cl_rank = {limits, prepare};
