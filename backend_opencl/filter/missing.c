/* Plans cl/missing.cl. */
#include "backend_opencl/cl/missing.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "gpu/missing.h"

#include <string.h>

static conv_status make_step(const conv_context *ctx, const convi_missing_job *given,
                             const convi_missing_filter *filters, convi_op **op)
{
    const ptrdiff_t count = convi_element_count(filters ? &given->out : &given->split);
    const missing_job job = {.in = wide_view_of(&given->in),
                             .out = wide_view_of(&given->out),
                             .split = wide_view_of(&given->split),
                             .filtered = wide_view_of(&given->filtered),
                             .y = wide_axis_of(given->y),
                             .x = wide_axis_of(given->x),
                             .anchor_y = given->missing.anchor_y,
                             .anchor_x = given->missing.anchor_x,
                             .groups = given->groups,
                             .count = count,
                             .rule = given->rule,
                             .in_type = type_code(given->in.type),
                             .out_type = type_code(given->out.type),
                             .border = given->border,
                             .has_anchor = given->missing.has_anchor,
                             .border_value = given->border_value};
    const int group = convi_cl(ctx)->group;
    const convi_cl_op_desc desc = {{convi_cl_source_missing, group, .is_elastic = true},
                                   filters ? "merge_missing" : "split_missing",
                                   &job,
                                   sizeof job,
                                   convi_cl_groups(group, count)};
    if (!filters)
        return convi_cl_op_create(ctx, &desc, NULL, 0, op);
    const size_t bytes = given->out.c * sizeof *filters;
    void *copy = convi_allocate(ctx, bytes, 1);
    return convi_cl_op_create(ctx, &desc, copy ? memcpy(copy, filters, bytes) : NULL, bytes, op);
}

conv_status convi_cl_missing(const conv_context *ctx, const convi_problem *problem,
                             const char *algorithm, convi_op **op)
{
    return convi_gpu_missing(ctx, problem, algorithm, make_step, op);
}
