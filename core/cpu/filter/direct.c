/* Few channels and a small kernel: every tap is one multiply-add. */
#include "cpu/cpu.h"
#include "cpu/filter/line_buffer.h"

static bool applies(const conv_context *ctx, const convi_problem *problem, const char **why)
{
    return convi_sweep_applies(ctx, problem, false, why);
}

static double cost(const conv_context *ctx, const convi_problem *problem)
{
    return convi_sweep_cost(ctx, problem, false);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem, convi_op **op)
{
    return convi_sweep_prepare(ctx, problem, false, op);
}

CONVI_ADAPT(convi_cpu_direct, "direct", applies, cost, prepare, false);
