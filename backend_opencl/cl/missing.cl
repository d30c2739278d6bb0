/* The two kernels of gpu/missing.h: a work-item per sample, with 64-bit indices. */
#include "wide.cl"

#include "missing.h"

INLINE float sample_at(const missing_job *job, global const uchar *in, element at)
{
    return at.y < 0 || at.x < 0 ? job->border_value
                                : load(in, job->in_type, offset_of(&job->in, at));
}

INLINE convi_weighted split_sample(const missing_job *job, global const uchar *in, element at)
{
    const convi_weighted absent = {job->rule.fill, 0};
    const wide y = at.y - job->y.pad, x = at.x - job->x.pad, last = job->in.c - 1;
    if (y < job->y.counted_begin || y >= job->y.counted_end || x < job->x.counted_begin ||
        x >= job->x.counted_end)
        return absent;
    at.y = wide_border_index(job->border, y, job->in.h);
    at.x = wide_border_index(job->border, x, job->in.w);
    const float sample = sample_at(job, in, at);
    if (job->rule.method != CONVI_MISSING_ALPHA)
        return convi_missing_split(&job->rule, sample);
    const element alpha = {at.n, last, at.y, at.x};
    return convi_alpha_split(sample, sample_at(job, in, alpha), at.c == last);
}

KERNEL split_missing(const missing_job job, OPERANDS)
{
    FOR_EACH_INDEX (index, job.count) {
        const element at = find_element(&job.split, job.split.c_stride == 1, index);
        const convi_weighted parts = split_sample(&job, AT(const uchar, in), at);
        global float *value = AT(float, out) + offset_of(&job.split, at);
        *value = parts.value;
        if (convi_missing_has_weights(job.rule.method))
            value[job.split.n * job.split.n_stride] = parts.weight;
    }
}

INLINE convi_weighted weighted_at(const missing_job *job, const wide_view *v,
                                  global const float *values, element at)
{
    global const float *value = values + offset_of(v, at);
    const convi_weighted found = {
        *value, convi_missing_has_weights(job->rule.method) ? value[v->n * v->n_stride] : *value};
    return found;
}

INLINE float anchor_of(const missing_job *job, global const float *values, element at)
{
    if (job->in.c != job->out.c)
        at.c = at.c / (job->out.c / job->groups) * (job->in.c / job->groups);
    at.y = at.y * job->y.stride + job->anchor_y;
    at.x = at.x * job->x.stride + job->anchor_x;
    return weighted_at(job, &job->split, values, at).weight;
}

KERNEL merge_missing(const missing_job job, OPERANDS)
{
    global const float *filtered = AT(const float, in);
    FOR_EACH_INDEX (index, job.count) {
        const element at = find_element(&job.out, job.out.c_stride == 1, index);
        const element alpha = {at.n, job.out.c - 1, at.y, at.x};
        const convi_missing_filter filter = AT(const convi_missing_filter, weights)[at.c];
        const convi_weighted own = weighted_at(&job, &job.filtered, filtered, at);
        const float anchor = job.has_anchor ? anchor_of(&job, AT(const float, residual), at) : 1;
        const float value =
            job.rule.method == CONVI_MISSING_ALPHA
                ? convi_alpha_merge(&job.rule, own,
                                    weighted_at(&job, &job.filtered, filtered, alpha),
                                    at.c == alpha.c, filter)
                : convi_missing_merge(&job.rule, own, anchor, filter);
        store(AT(uchar, out), job.out_type, offset_of(&job.out, at), value);
    }
}
