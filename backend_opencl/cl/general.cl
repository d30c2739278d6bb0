/* Every valid convolution and pooling: 64-bit indices, compensated sums, and no workspace. */
#include "wide.cl"

#include "general.h"

/* The first tap of an output's window that reads at or past `limit`. */
INLINE wide tap_at(const wide_axis *a, wide output, wide limit)
{
    wide distance = max(limit - (output * a->stride - a->pad), (wide)0) + a->dilation - 1;
    take_wide(&distance, a->dilation);
    return min(distance, a->taps);
}

INLINE float weight_at(const general_job *job, global const float *weights, wide k, wide c, wide y,
                       wide x)
{
    weights += job->out.c;
    if (job->is_separable)
        return weights[y] * weights[job->y.taps + x];
    return weights[k * job->filter_stride + (c * job->y.taps + y) * job->x.taps + x];
}

/* One member's share of a window. Pooling leaves out the padding. */
INLINE float window_share(const general_job *job, global const uchar *in,
                          global const float *weights, element at, int member)
{
    const int combination = job->family.combination, border = job->family.border;
    const bool pools = combination != WEIGH;
    const wide top = pools ? tap_at(&job->y, at.y, 0) : 0,
               left = pools ? tap_at(&job->x, at.x, 0) : 0;
    const wide bottom = pools ? tap_at(&job->y, at.y, job->in.h) : job->y.taps;
    const wide right = pools ? tap_at(&job->x, at.x, job->in.w) : job->x.taps;
    element from = at;
    take_wide(&from.c, job->filters);
    from.c *= job->channels;

    long_sum sum = {neutral(combination), 0};
    for (wide c = 0; c < job->channels; c++, from.c++)
        for (wide y = top + member / job->team_columns; y < bottom; y += job->team_rows) {
            from.y = wide_border_index(
                border, at.y * job->y.stride - job->y.pad + y * job->y.dilation, job->in.h);
            for (wide x = left + member % job->team_columns; x < right; x += job->team_columns) {
                from.x = wide_border_index(
                    border, at.x * job->x.stride - job->x.pad + x * job->x.dilation, job->in.w);
                const float sample = from.y < 0 || from.x < 0
                                         ? job->border_value
                                         : load(in, job->family.in.type, offset_of(&job->in, from));
                if (combination == LARGEST)
                    sum.total = larger(sum.total, sample);
                else
                    add_to(&sum,
                           sample * (pools ? job->scale : weight_at(job, weights, at.c, c, y, x)));
            }
        }
    return sum.total;
}

INLINE float counted(const wide_axis *a, wide output)
{
    return tap_at(a, output, a->counted_end) - tap_at(a, output, a->counted_begin);
}

/* Neighbouring work-items take adjacent channels if those are first, and else share a window. */
KERNEL general(const general_job job, OPERANDS)
{
    local float shares[GROUP];
    const forms f = job.family;
    const int members = job.team_rows * job.team_columns, teams = GROUP / members;
    const int member = job.is_channels_first ? ITEM / teams : ITEM % members;
    const int team = job.is_channels_first ? ITEM % teams : ITEM / members;
    for (wide first = get_group_id(0) * teams; first < job.outputs;
         first += get_num_groups(0) * teams) {
        const element at =
            find_element(&job.out, job.is_channels_first, min(first + team, job.outputs - 1));
        float value = window_share(&job, AT(const uchar, in), AT(const float, weights), at, member);
        value = team_total(shares, f.combination, value, member, members,
                           job.is_channels_first ? teams : 1);
        if (member == 0 && first + team < job.outputs) {
            if (f.combination == WEIGH)
                value += AT(const float, weights)[at.c];
            if (f.combination == AVERAGE)
                value = mean_of(value, counted(&job.y, at.y) * counted(&job.x, at.x), job.scale);
            if (f.has_residual)
                value += load(AT(uchar, residual), f.residual.type, offset_of(&job.residual, at));
            store(AT(uchar, out), f.out.type, offset_of(&job.out, at),
                  convi_activate(job.activation, value));
        }
    }
}
