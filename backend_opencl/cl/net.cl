/* A network's small operations. Work-items are numbered along the loops, so stores coalesce. */
#include "common.cl"

#include "backend/functions.h"
#include "net.h"

INLINE float evaluate(int function, float a, float b)
{
    switch (function) {
    case CONVI_COPY:
        return a;
    case CONVI_SIGMOID:
        return 1 / (1 + exp(-a));
    case CONVI_HARD_SWISH:
        return a * limited(a * (1.f / 6) + 0.5f, 0, 1);
    case CONVI_TANH:
        return tanh(a);
    case CONVI_EXP:
        return exp(a);
    case CONVI_SQRT:
        return sqrt(a);
    case CONVI_FLOOR:
        return floor(a);
    case CONVI_ADD:
        return a + b;
    case CONVI_SUB:
        return a - b;
    case CONVI_MUL:
        return a * b;
    case CONVI_DIV:
        return fabs(b) > 0x1p-100f && fabs(b) < 0x1p100f ? quotient(a, b) : a / b;
    case CONVI_PRELU:
        return a < 0 ? a * b : a;
    }
    return convi_exact_function((convi_function)function, a, b);
}

KERNEL elementwise(const elementwise_job job, OUTPUT(in), OUTPUT(out), OUTPUT(other), INPUT(none))
{
    FOR_EACH_INDEX (index, job.loops.count) {
        place at = locate(&job.loops, index);
        for (int i = 0; i < job.run; i++) {
            const float a = load(AT(uchar, in), job.type, at.a + i * job.a_stride);
            const float b =
                job.function >= CONVI_ADD ? AT(float, other)[at.b + i * job.b_stride] : 0;
            AT(float, out)
            [at.out + i * job.out_stride] =
                limited(evaluate(job.function, a, b), job.low, job.high);
        }
    }
}

KERNEL reduce(const reduce_job job, OPERANDS)
{
    local float shares[GROUP];
    const int combination = job.reduction == CONVI_REDUCTION_MAX ? LARGEST : AVERAGE;
    const int teams = GROUP / job.team, member = ITEM % job.team;
    /* It keeps the sum of a mean from overflowing. */
    const float scale = job.reduction == CONVI_REDUCTION_MEAN
                            ? ldexp(1.0f, -1 - ilogb((float)job.reduced.count))
                            : 1;
    for (wide first = get_group_id(0) * teams; first < job.kept.count;
         first += get_num_groups(0) * teams) {
        const wide output = first + ITEM / job.team;
        const place at = locate(&job.kept, min(output, job.kept.count - 1));
        long_sum sum = {neutral(combination), 0};
        for (wide i = member; i < job.reduced.count; i += job.team) {
            const place term = locate(&job.reduced, i);
            const float a = AT(const float, in)[at.a + term.a];
            if (combination == LARGEST)
                sum.total = larger(sum.total, a);
            else
                add_to(&sum, job.reduction == CONVI_REDUCTION_DOT
                                 ? a * AT(float, residual)[at.b + term.b]
                                 : a * scale);
        }
        const float total = team_total(shares, combination, sum.total, member, job.team, 1);
        if (member == 0 && output < job.kept.count)
            AT(float, out)
        [at.out] = job.reduction == CONVI_REDUCTION_MEAN ? mean_of(total, job.reduced.count, scale)
                                                         : total;
    }
}

KERNEL resample(const resample_job job, OPERANDS)
{
    FOR_EACH_INDEX (index, job.loops.count) {
        const place at = locate(&job.loops, index);
        const int2 blend = AT(const int2, weights)[at.position];
        const float weight = as_float(blend.y);
        global const float *a = AT(const float, in) + at.a + blend.x * job.along_stride;
        const float value = weight == 0 ? *a : convi_lerp(*a, a[job.along_stride], weight);
        AT(float, out)[at.out] = value;
    }
}

KERNEL keep_rows(const select_job job, INPUT(table), OUTPUT(kept))
{
    const int row = get_global_id(0);
    global const float *values = AT(const float, table) + (wide)row * job.columns;
    if (row >= job.rows || !(*values >= job.threshold))
        return;
    global uint *record = AT(uint, kept) + 1 + atomic_inc(AT(uint, kept)) * (job.columns + 1);
    record[0] = row;
    for (int i = 0; i < job.columns; i++)
        record[1 + i] = as_uint(values[i]);
}
