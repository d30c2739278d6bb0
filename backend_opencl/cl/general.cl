/* The fallback for every convolution and pooling: 64-bit indices, Kahan sums, no workspace. */
#include "wide.cl"

#include "general.h"

/* The first tap of an output's window that reads at or past `limit`. */
INLINE wide tap_at(const wide_axis *a, wide output, wide limit)
{
    wide distance = max(limit - (output * a->stride - a->pad), (wide)0) + a->dilation - 1;
    divmod_wide(&distance, a->dilation);
    return min(distance, a->taps);
}

INLINE real weight_at(const general_args *args, global const real *weights, wide k, wide c, wide y,
                      wide x)
{
    weights += args->out.c;
    if (args->is_separable)
        return weights[y] * weights[args->y.taps + x];
    return weights[k * args->filter_stride + (c * args->y.taps + y) * args->x.taps + x];
}

/* Reduces one team member's part of a window. Pooling skips the padding. */
INLINE real window_partial(const general_args *args, global const uchar *in,
                           global const real *weights, element at, int member)
{
    const int reducer = args->constants.reducer, border = args->constants.border;
    const bool pools = reducer != WEIGHTED_SUM;
    const wide top = pools ? tap_at(&args->y, at.y, 0) : 0,
               left = pools ? tap_at(&args->x, at.x, 0) : 0;
    const wide bottom = pools ? tap_at(&args->y, at.y, args->in.h) : args->y.taps;
    const wide right = pools ? tap_at(&args->x, at.x, args->in.w) : args->x.taps;
    element from = at;
    divmod_wide(&from.c, args->filters);
    from.c *= args->channels;

    long_sum sum = {identity(reducer), 0};
    for (wide c = 0; c < args->channels; c++, from.c++)
        for (wide y = top + member / args->team_columns; y < bottom; y += args->team_rows) {
            from.y = wide_border_index(
                border, at.y * args->y.stride - args->y.pad + y * args->y.dilation, args->in.h);
            for (wide x = left + member % args->team_columns; x < right; x += args->team_columns) {
                from.x = wide_border_index(
                    border, at.x * args->x.stride - args->x.pad + x * args->x.dilation, args->in.w);
                const real sample = from.y < 0 || from.x < 0 ? args->border_value
                                                             : load(in, args->constants.in.type,
                                                                    offset_of(&args->in, from));
                if (reducer == MAXIMUM)
                    sum.total = max_or_nan(sum.total, sample);
                else
                    add_to(&sum, sample * (pools ? args->scale
                                                 : weight_at(args, weights, at.c, c, y, x)));
            }
        }
    return sum.total;
}

INLINE real counted(const wide_axis *a, wide output)
{
    return tap_at(a, output, a->counted_end) - tap_at(a, output, a->counted_begin);
}

/* Neighbouring work-items take adjacent channels if those are first, and else share a window. */
KERNEL general(const general_args args, OPERANDS)
{
    local real partials[GROUP];
    const traits f = args.constants;
    const int members = args.team_rows * args.team_columns, teams = GROUP / members;
    const int member = args.is_channels_first ? ITEM / teams : ITEM % members;
    const int team = args.is_channels_first ? ITEM % teams : ITEM / members;
    for (wide first = get_group_id(0) * teams; first < args.outputs;
         first += get_num_groups(0) * teams) {
        const element at =
            find_element(&args.out, args.is_channels_first, min(first + team, args.outputs - 1));
        real value =
            window_partial(&args, AT(const uchar, in), AT(const real, weights), at, member);
        value = team_reduce(partials, f.reducer, value, member, members,
                            args.is_channels_first ? teams : 1);
        if (member == 0 && first + team < args.outputs) {
            if (f.reducer == WEIGHTED_SUM)
                value += AT(const real, weights)[at.c];
            if (f.reducer == AVERAGE)
                value = mean_of(value, counted(&args.y, at.y) * counted(&args.x, at.x), args.scale);
            if (f.has_residual)
                value += load(AT(uchar, residual), f.residual.type, offset_of(&args.residual, at));
            store(AT(uchar, out), f.out.type, offset_of(&args.out, at),
                  convi_activate(args.activation, value));
        }
    }
}
