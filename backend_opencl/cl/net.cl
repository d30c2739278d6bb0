/*
 * The elementwise, reducing, resampling and selecting kernels of networks. Consecutive work-items
 * take consecutive iterations of the loop nest, so stores coalesce.
 */
#include "common.cl"

#include "backend/functions.h"
#include "net.h"

/* OpenCL's own division may be off by 2.5 ULP, so it is refined where the reciprocal is safe. */
INLINE float evaluate(int function, float a, float b, float c)
{
    if (function == CONVI_DIV && fabs(b) > 0x1p-100f && fabs(b) < 0x1p100f)
        return precise_divide(a, b);
    return convi_evaluate((convi_function)function, a, b, c);
}

KERNEL elementwise(const elementwise_args args, OPERANDS, INPUT(b), INPUT(c))
{
    const loop run = args.per_item;
    FOR_EACH_INDEX (index, args.loops.count) {
        const loop_offsets at = locate(&args.loops, index);
        for (int i = 0; i < (int)run.count; i++) {
            const float a = load(AT(const uchar, in), args.type, at.in[0] + i * run.in_stride[0]);
            const float b =
                args.arity > 1 ? AT(const float, b)[at.in[1] + i * run.in_stride[1]] : 0;
            const float c =
                args.arity > 2 ? AT(const float, c)[at.in[2] + i * run.in_stride[2]] : 0;
            global float *out = AT(float, out) + at.out + i * run.out_stride;
            *out = convi_activate(args.activation, evaluate(args.function, a, b, c));
        }
    }
}

KERNEL reduce(const reduce_args args, OPERANDS, INPUT(b))
{
    local float partials[GROUP];
    const int reducer = args.reduction == CONVI_REDUCTION_MAX ? MAXIMUM : AVERAGE;
    const int outputs_per_group = GROUP / args.items_per_output,
              lane = ITEM % args.items_per_output;
    /* The terms of a mean are scaled down by a power of two, so that their sum cannot overflow. */
    const bool is_mean = args.reduction == CONVI_REDUCTION_MEAN;
    const float scale = is_mean ? ldexp(1.0f, -1 - ilogb((float)args.reduced.count)) : 1;
    for (wide first = get_group_id(0) * outputs_per_group; first < args.kept.count;
         first += get_num_groups(0) * outputs_per_group) {
        const wide output = first + ITEM / args.items_per_output;
        const loop_offsets at = locate(&args.kept, min(output, args.kept.count - 1));
        long_sum sum = {identity(reducer), 0};
        for (wide i = lane; i < args.reduced.count; i += args.items_per_output) {
            const loop_offsets term = locate(&args.reduced, i);
            const float a = AT(const float, in)[at.in[0] + term.in[0]];
            if (reducer == MAXIMUM)
                sum.total = max_or_nan(sum.total, a);
            else
                add_to(&sum, args.reduction == CONVI_REDUCTION_DOT
                                 ? a * AT(const float, b)[at.in[1] + term.in[1]]
                                 : a * scale);
        }
        const float total =
            team_reduce(partials, reducer, sum.total, lane, args.items_per_output, 1);
        global float *out = AT(float, out) + at.out;
        if (lane == 0 && output < args.kept.count)
            *out = is_mean ? mean_of(total, args.reduced.count, scale) : total;
    }
}

KERNEL resample(const resample_args args, OPERANDS)
{
    FOR_EACH_INDEX (index, args.loops.count) {
        const loop_offsets at = locate(&args.loops, index);
        const int source = AT(const int, weights)[at.table_index];
        AT(float, out)[at.out] = AT(const float, in)[at.in[0] + source * args.index_stride];
    }
}

KERNEL keep_rows(const select_args args, INPUT(table), OUTPUT(kept))
{
    const int row = get_global_id(0);
    global const float *values = AT(const float, table) + (wide)row * args.columns;
    if (row >= args.rows || !(*values >= args.threshold))
        return;
    global uint *record = AT(uint, kept) + 1 + atomic_inc(AT(uint, kept)) * (args.columns + 1);
    record[0] = row;
    for (int i = 0; i < args.columns; i++)
        record[1 + i] = as_uint(values[i]);
}
