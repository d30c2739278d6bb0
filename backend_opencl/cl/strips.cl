/*
 * Depthwise layers, small groups, and pooling across channels. A work-item has four filters for a
 * column of ROWS pixels. Its neighbours have the next filters, and the cache does the sharing.
 */
#include "float4.cl"

typedef struct reader {
    global const uchar *in;
    int4 channels; /* Their offsets, for the first of each filter's group. */
    int y, x;      /* The first window's corner. */
} reader;

INLINE float4 samples_at(const strips_family *f, const reader *r, int offset, bool has_vectors)
{
    if (has_vectors)
        return load_vector(r->in, offset + r->channels.x);
    if (f->gathering == SHARED)
        return load(r->in, f->layer.forms.in.type, offset + r->channels.x);
    return gather(r->in, f->layer.forms.in.type, offset + r->channels);
}

INLINE float4 combined_quad(int combination, float4 total, float4 samples, float4 weights)
{
    if (combination == LARGEST)
        return total > samples || isnan(total) ? total : samples;
    return total + samples * weights;
}

/* Loads are clamped into the image, not skipped, so that windows which overlap share them. */
INLINE void add_windows(float4 *totals, const strips_family *f, const strips_job *job,
                        const reader *r, global const float4 *weights, bool has_vectors)
{
    const view in = job->views.in;
    const int combination = f->layer.forms.combination;
    const int channels = f->gathering == SIDE_BY_SIDE ? 1 : job->channels;
    for (int c = 0; c < channels; c++)
        for (int across = 0; across < f->x.taps; across++) {
            const int x = r->x + across * f->x.dilation;
            const int start = c * (int)in.c_stride + clamp(x, 0, in.w - 1) * in.w_stride;
            UNROLL_FIXED
            for (int down = 0; down < f->y.taps; down++) {
                const int tap = (c * f->y.taps + down) * f->x.taps + across;
                const float4 weight =
                    combination == WEIGH ? weights[tap * job->quads.value] : job->views.scale;
                UNROLL
                for (int i = 0; i < ROWS; i++) {
                    const int y = r->y + (i * f->y.stride + down * f->y.dilation);
                    float4 samples =
                        samples_at(f, r, start + clamp(y, 0, in.h - 1) * in.h_stride, has_vectors);
                    samples = is_within(y, in.h) && is_within(x, in.w) ? samples
                                                                       : job->views.border_value;
                    totals[i] = combined_quad(combination, totals[i], samples, weight);
                }
            }
        }
}

INLINE float4 averaged(const strips_family *f, const views *v, int y, int x, float4 sums)
{
    const float count =
        (float)taps_within(y, f->y.taps, f->y.dilation, v->counted_top, v->counted_bottom) *
        (float)taps_within(x, f->x.taps, f->x.dilation, v->counted_left, v->counted_right);
    return (float4)(mean_of(sums.x, count, v->scale), mean_of(sums.y, count, v->scale),
                    mean_of(sums.z, count, v->scale), mean_of(sums.w, count, v->scale));
}

KERNEL strips(const strips_job job, OPERANDS)
{
    const strips_family f = FAMILY(job);
    const views v = job.views;
    const int combination = f.layer.forms.combination;
    uint n = get_global_id(0);
    if (n >= job.items)
        return;
    const int own_quad = split(&n, job.quads), x = split(&n, job.columns),
              top = split(&n, job.bands) * ROWS;

    const int4 filters = min(4 * own_quad + (int4)(0, 1, 2, 3), job.all_filters - 1);
    const int4 channels = f.gathering == SIDE_BY_SIDE ? filters
                          : f.gathering == SHARED ? (int4)(filters.x / job.filters * job.channels)
                                                  : filters / job.filters * job.channels;
    const reader r = {AT(const uchar, in),
                      (int)n * (int)v.in.n_stride + channels * (int)v.in.c_stride,
                      top * f.y.stride - v.top, x * f.x.stride - v.left};
    global const float4 *weights = AT(const float4, weights) + own_quad;
    float4 totals[ROWS];
    UNROLL
    for (int i = 0; i < ROWS; i++)
        totals[i] = neutral(combination);
    if (f.layer.in_quads && is_aligned(r.in))
        add_windows(totals, &f, &job, &r, weights + job.quads.value, true);
    else
        add_windows(totals, &f, &job, &r, weights + job.quads.value, false);

    const quad_sink to = quad_sink_of(&f.layer, AT(uchar, out), AT(uchar, residual));
    UNROLL
    for (int i = 0; i < ROWS; i++) {
        if (combination == WEIGH)
            totals[i] += *weights;
        if (combination == AVERAGE)
            totals[i] = averaged(&f, &v, r.y + i * f.y.stride, r.x, totals[i]);
        if (top + i < v.out.h)
            put_quad(&f.layer.forms, &v, &to, pixel_offsets(&v, n, top + i, x), 4 * own_quad,
                     job.all_filters - 4 * own_quad, totals[i]);
    }
}
