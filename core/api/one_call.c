/* The calls that pick a back end, plan, run and wait. */
#include <conv/filter.h>
#include <conv/pool.h>

#include "plan/problem.h"

static conv_status open_for(const conv_job *job, conv_context **ctx)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    const conv_status status = conv_backend_choose(job, &options.backend);
    return status == CONV_OK ? conv_context_create(&options, ctx) : status;
}

/* Waits for the run, if all has gone well so far, and cleans up. */
static conv_status finish(conv_status status, conv_context *ctx, conv_plan *plan)
{
    if (status == CONV_OK)
        status = conv_stream_wait(ctx, NULL);
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
    return status;
}

conv_status conv_convolve(const conv_desc *desc, const conv_tensor *input,
                          const conv_tensor *output)
{
    conv_desc known;
    conv_job job = CONV_JOB_INIT;
    conv_context *ctx = NULL;
    conv_plan *plan = NULL;

    conv_status status = convi_desc_read(desc, &known);
    if (status == CONV_OK)
        status = conv_desc_job(&known, input, output, &job);
    if (status == CONV_OK)
        status = open_for(&job, &ctx);
    if (status == CONV_OK)
        status = conv_plan_create(ctx, &known, input, output, NULL, &plan);
    if (status == CONV_OK)
        status = conv_plan_run_residual(
            plan, input, known.residual.rank != 0 ? &known.residual : NULL, output, NULL);
    return finish(status, ctx, plan);
}

conv_status conv_pool(const conv_pool_desc *desc, const conv_tensor *input,
                      const conv_tensor *output)
{
    conv_job job = CONV_JOB_INIT;
    conv_context *ctx = NULL;
    conv_plan *plan = NULL;

    conv_status status = conv_pool_desc_job(desc, input, output, &job);
    if (status == CONV_OK)
        status = open_for(&job, &ctx);
    if (status == CONV_OK)
        status = conv_plan_create_pool(ctx, desc, input, output, NULL, &plan);
    if (status == CONV_OK)
        status = conv_plan_run(plan, input, output, NULL);
    return finish(status, ctx, plan);
}

conv_status conv_filter(const float *kernel, int64_t height, int64_t width, conv_border border,
                        const conv_tensor *input, const conv_tensor *output)
{
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_matrix(kernel, height, width);
    desc.padding = CONV_PAD_SAME;
    desc.border = border;
    return conv_convolve(&desc, input, output);
}

conv_status conv_filter_separable(const float *column, int64_t height, const float *row,
                                  int64_t width, conv_border border, const conv_tensor *input,
                                  const conv_tensor *output)
{
    conv_desc desc = CONV_DESC_INIT;
    desc.column = conv_tensor_vector(column, height);
    desc.row = conv_tensor_vector(row, width);
    desc.padding = CONV_PAD_SAME;
    desc.border = border;
    return conv_convolve(&desc, input, output);
}
