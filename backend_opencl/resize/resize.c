/* The host side of cl/resize.cl. */
#include "gpu/resize.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/cl/common.h"
#include "backend_opencl/runtime/op.h"

CONVI_ASSERT_CONFIG_FITS(convi_resize_launches);

static convi_resize_device device_of(const conv_context *ctx, int group)
{
    return (convi_resize_device){group, convi_cl(ctx)->units, CONV_F32};
}

static convi_estimate finish(const conv_context *ctx, const convi_problem *p,
                             convi_resize_launches *l)
{
    for (convi_resize_pass *pass = l->pass; pass < l->pass + l->passes; pass++) {
        pass->in_type = type_code((conv_type)pass->in_type);
        pass->out_type = type_code((conv_type)pass->out_type);
    }
    return convi_takes(convi_cl_seconds(ctx, l->items, l->instructions, convi_problem_bytes(p)));
}

static convi_estimate configure_tiles(const conv_context *ctx, const convi_problem *p, void *config)
{
    const char *why_not = convi_resize_plan_tiles(p, device_of(ctx, convi_cl(ctx)->group), config);
    return why_not ? convi_decline(why_not) : finish(ctx, p, config);
}

static conv_status prepare_tiles(const conv_context *ctx, const convi_problem *p,
                                 const void *config, convi_op **op)
{
    const convi_resize_launches *l = config;
    const convi_cl_op_desc desc = {
        {convi_cl_source_resize, convi_cl(ctx)->group, .is_elastic = true},
        "resize_tiles",
        l->pass,
        sizeof *l->pass,
        (ptrdiff_t)l->pass->groups};
    return convi_cl_op_create(ctx, &desc, convi_resize_pack_tables(ctx, p, l), l->table_bytes, op);
}

static convi_estimate configure_general(const conv_context *ctx, const convi_problem *p,
                                        void *config)
{
    convi_resize_plan_outputs(p, device_of(ctx, CONVI_CL_MIN_GROUP), config);
    return finish(ctx, p, config);
}

static ptrdiff_t groups_of(const convi_resize_pass *pass)
{
    return convi_cl_groups(1, (ptrdiff_t)pass->groups);
}

static conv_status prepare_general(const conv_context *ctx, const convi_problem *p,
                                   const void *config, convi_op **op)
{
    const convi_resize_launches *l = config;
    const convi_cl_op_desc desc = {{convi_cl_source_resize, CONVI_CL_MIN_GROUP},
                                   "resize_first",
                                   l->pass,
                                   sizeof l->pass,
                                   groups_of(&l->pass[0]),
                                   .second_kernel = "resize_second",
                                   .second_groups = l->passes > 1 ? groups_of(&l->pass[1]) : 0,
                                   .workspace_bytes = l->workspace_bytes};
    return convi_cl_op_create(ctx, &desc, convi_resize_pack_tables(ctx, p, l), l->table_bytes, op);
}

const convi_algorithm convi_cl_resize = {"resize", CONVI_TYPES_WITHIN_F32, configure_tiles,
                                         prepare_tiles};
const convi_algorithm convi_cl_resize_general = {"resize-general", CONVI_TYPES_WITHIN_F32,
                                                 configure_general, prepare_general};
