/* A column times a row: each input row is filtered once, and the column runs over the results. */
#include "cpu/cpu.h"
#include "cpu/filter/line_buffer.h"

static bool applies(const conv_context *ctx, const convi_problem *problem, const char **why)
{
    *why = "it needs the kernel as a column and a row";
    return !problem->weights && convi_sweep_applies(ctx, problem, true, why);
}

static double cost(const conv_context *ctx, const convi_problem *problem)
{
    return convi_sweep_cost(ctx, problem, true);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem, convi_op **op)
{
    return convi_sweep_prepare(ctx, problem, true, op);
}

CONVI_ADAPT(convi_cpu_separable, "separable", applies, cost, prepare, false);
