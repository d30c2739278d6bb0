/* Checks a pooling against its tensors. */
#include "plan/problem.h"

#include "base/error.h"

conv_status convi_pooling_geometry(const conv_pool_desc *given, const conv_tensor *input,
                                   convi_problem *p)
{
    if (!given)
        return convi_fail_null("the description");
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    conv_status status = convi_struct_read("conv_pool_desc", given, &desc, sizeof desc);
    if (status != CONV_OK)
        return status;
    if ((unsigned)desc.pooling > CONV_POOL_MAX)
        return convi_fail(CONV_ERR_ARGUMENT, "the kind of pooling, %d, is unknown",
                          (int)desc.pooling);
    if (desc.has_border && (unsigned)desc.border > CONV_BORDER_WRAP)
        return convi_fail(CONV_ERR_ARGUMENT, "the border, %d, is unknown", (int)desc.border);

    *p = (convi_problem){
        .kind = CONVI_POOLING,
        .border = desc.has_border ? desc.border : CONV_BORDER_CONSTANT,
        .border_value = desc.has_border ? desc.border_value : 0,
        .pooling = {.reducer = desc.pooling == CONV_POOL_MAX ? CONVI_REDUCE_MAX : CONVI_REDUCE_MEAN,
                    .counts_padding = desc.count_padding,
                    .has_border = desc.has_border},
        .epilogue.activation = convi_no_activation(),
        .workspace_limit = SIZE_MAX};
    status = convi_problem_read_input(input, desc.volume, p);
    p->out.n = p->in.n;
    p->groups = p->out.c = p->in.c;
    const convi_window_desc window = {desc.window,
                                      desc.padding,
                                      desc.height == CONV_POOL_GLOBAL ? p->in.h : desc.height,
                                      desc.width == CONV_POOL_GLOBAL ? p->in.w : desc.width,
                                      .ceil_mode = desc.ceil_mode,
                                      .depth_window = desc.depth_window,
                                      .depth =
                                          desc.depth == CONV_POOL_GLOBAL ? p->in.d : desc.depth};
    if (status == CONV_OK)
        status = convi_axes_read(&window, p);
    const double missing =
        desc.missing_value_f64 != 0 ? desc.missing_value_f64 : desc.missing_value;
    return status == CONV_OK ? convi_missing_read(desc.missing, missing, p) : status;
}

conv_status convi_pooling_read(const conv_pool_desc *desc, const conv_tensor *input,
                               const conv_tensor *output, convi_problem *problem)
{
    const conv_status status = convi_pooling_geometry(desc, input, problem);
    return status == CONV_OK ? convi_problem_read_output(output, problem) : status;
}

conv_status conv_pool_desc_output_size(const conv_pool_desc *desc, const conv_tensor *input,
                                       int64_t size[4])
{
    convi_problem problem;
    const conv_status status = convi_pooling_geometry(desc, input, &problem);
    return status == CONV_OK ? convi_problem_output_size(&problem, false, size) : status;
}

conv_status conv_pool_desc_output_size_3d(const conv_pool_desc *desc, const conv_tensor *input,
                                          int64_t size[5])
{
    convi_problem problem;
    const conv_status status = convi_pooling_geometry(desc, input, &problem);
    return status == CONV_OK ? convi_problem_output_size(&problem, true, size) : status;
}
