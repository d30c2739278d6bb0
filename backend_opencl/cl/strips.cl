/*
 * Depthwise layers, small groups, and channels-last pooling. A work-item computes four filters for
 * a column of ROWS pixels. Its neighbours take the next filters, and share loads through the cache.
 */
#include "float4.cl"

typedef struct reader {
    global const uchar *in;
    int4 channels; /* For each filter, the offset of its group's first channel. */
    int y, x;      /* The first window's corner. */
} reader;

INLINE float4 samples_at(const strips_constants *f, const reader *r, int offset, bool has_vectors)
{
    if (has_vectors)
        return load_vector(r->in, offset + r->channels.x);
    if (f->channel_mode == SAME_GROUP)
        return load(r->in, f->layer.traits.in.type, offset + r->channels.x);
    return gather(r->in, f->layer.traits.in.type, offset + r->channels);
}

INLINE float4 accumulate_float4(int reducer, float4 total, float4 samples, float4 weights)
{
    if (reducer == MAXIMUM)
        return total > samples || isnan(total) ? total : samples;
    return total + samples * weights;
}

/* Loads are clamped into the image, not skipped, so that windows which overlap share them. */
INLINE void add_windows(float4 *acc, const strips_constants *f, const strips_args *args,
                        const reader *r, global const float4 *weights, bool has_vectors)
{
    const view in = args->views.in;
    const int reducer = f->layer.traits.reducer;
    const int channels = f->channel_mode == DEPTHWISE ? 1 : args->channels;
    for (int c = 0; c < channels; c++)
        for (int across = 0; across < f->x.taps; across++) {
            const int x = r->x + across * f->x.dilation;
            const int start = c * (int)in.c_stride + clamp(x, 0, in.w - 1) * in.w_stride;
            UNROLL_SPECIALISED
            for (int down = 0; down < f->y.taps; down++) {
                const int tap = (c * f->y.taps + down) * f->x.taps + across;
                const float4 weight = reducer == WEIGHTED_SUM
                                          ? weights[tap * (uint)args->vectors.value]
                                          : args->views.scale;
                UNROLL
                for (int i = 0; i < ROWS; i++) {
                    const int y = r->y + (i * f->y.stride + down * f->y.dilation);
                    float4 samples =
                        samples_at(f, r, start + clamp(y, 0, in.h - 1) * in.h_stride, has_vectors);
                    samples = is_within(y, in.h) && is_within(x, in.w) ? samples
                                                                       : args->views.border_value;
                    acc[i] = accumulate_float4(reducer, acc[i], samples, weight);
                }
            }
        }
}

INLINE float4 averaged(const strips_constants *f, const views *v, int y, int x, float4 acc)
{
    const float count =
        (float)taps_within(y, f->y.taps, f->y.dilation, v->counted_top, v->counted_bottom) *
        (float)taps_within(x, f->x.taps, f->x.dilation, v->counted_left, v->counted_right);
    return (float4)(mean_of(acc.x, count, v->scale), mean_of(acc.y, count, v->scale),
                    mean_of(acc.z, count, v->scale), mean_of(acc.w, count, v->scale));
}

KERNEL strips(const strips_args args, OPERANDS)
{
    const strips_constants f = CONSTANTS(args);
    const views v = args.views;
    const int reducer = f.layer.traits.reducer;
    uint n = get_global_id(0);
    if (n >= args.items)
        return;
    const int own_vector = fast_divmod(&n, args.vectors), x = fast_divmod(&n, args.columns),
              top = fast_divmod(&n, args.bands) * ROWS;

    const int4 filters = min(4 * own_vector + (int4)(0, 1, 2, 3), args.all_filters - 1);
    const int4 channels = f.channel_mode == DEPTHWISE ? filters
                          : f.channel_mode == SAME_GROUP
                              ? (int4)(filters.x / args.filters * args.channels)
                              : filters / args.filters * args.channels;
    const reader r = {AT(const uchar, in),
                      (int)n * (int)v.in.n_stride + channels * (int)v.in.c_stride,
                      top * f.y.stride - v.top, x * f.x.stride - v.left};
    global const float4 *weights = AT(const float4, weights) + own_vector;
    float4 acc[ROWS];
    UNROLL
    for (int i = 0; i < ROWS; i++)
        acc[i] = identity(reducer);
    /* With signed offsets among the weights, depthwise 7x7 takes 6% longer on an H100. */
    global const float4 *taps = weights + (uint)args.vectors.value;
    if (f.layer.in_is_float4 && is_aligned(r.in))
        add_windows(acc, &f, &args, &r, taps, true);
    else
        add_windows(acc, &f, &args, &r, taps, false);

    const float4_epilogue to = float4_epilogue_of(&f.layer, AT(uchar, out), AT(uchar, residual));
    UNROLL
    for (int i = 0; i < ROWS; i++) {
        if (reducer == WEIGHTED_SUM)
            acc[i] += *weights;
        if (reducer == AVERAGE)
            acc[i] = averaged(&f, &v, r.y + i * f.y.stride, r.x, acc[i]);
        if (top + i < v.out.h)
            store_float4(&f.layer.traits, &v, &to, pixel_offsets(&v, n, top + i, x), 4 * own_vector,
                         args.all_filters - 4 * own_vector, acc[i]);
    }
}
