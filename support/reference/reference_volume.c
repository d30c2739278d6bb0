/* The float64 reference of volumes: each output visits every tap of its window. */
#include "reference_volume.h"

#include "reference.h"

enum { AXES = 3, CONSTANT = -1, ABSENT = -2 };

typedef struct axis {
    int64_t size, taps, stride, dilation, before, after, output_pad;
} axis;

/* What a convolution and a pooling have in common. */
typedef struct geometry {
    axis axes[AXES];
    int64_t filters, groups;
    conv_border border;
    double border_value, missing_value;
    conv_missing missing;
} geometry;

double reference_volume_load(const conv_tensor *tensor, const int64_t at[5])
{
    const char *element = (const char *)tensor->data + tensor->offset;
    for (int i = 0; i < tensor->rank; i++)
        element += at[5 - tensor->rank + i] * tensor->stride[i];
    return reference_sample(tensor->type, element);
}

static void describe_axes(geometry *g, const conv_tensor *input, const int64_t taps[AXES],
                          const conv_depth_window *d, const conv_window *w, conv_padding padding)
{
    const axis all[AXES] = {{0, 0, d->stride ? d->stride : 1, d->dilation ? d->dilation : 1,
                             d->pad_front, d->pad_back, 0},
                            {0, 0, w->stride_y, w->dilation_y, w->pad_top, w->pad_bottom, 0},
                            {0, 0, w->stride_x, w->dilation_x, w->pad_left, w->pad_right, 0}};
    for (int i = 0; i < AXES; i++) {
        axis *a = &g->axes[i];
        *a = all[i];
        a->size = input->size[2 + i];
        a->taps = taps[i] == CONV_POOL_GLOBAL ? a->size : taps[i];
        if (padding == CONV_PAD_SAME) {
            a->before = ((a->taps - 1) * a->dilation + 1) / 2;
            a->after = (a->taps - 1) * a->dilation - a->before;
        }
    }
}

static geometry describe(const reference_volume *v)
{
    const conv_desc *d = v->desc;
    const conv_pool_desc *p = v->pool;
    geometry g = {.filters = v->input->size[1], .groups = v->input->size[1]};
    if (p) {
        describe_axes(&g, v->input, (int64_t[]){p->depth, p->height, p->width}, &p->depth_window,
                      &p->window, p->padding);
        g.border = p->has_border ? p->border : CONV_BORDER_CONSTANT;
        g.border_value = p->has_border ? p->border_value : 0;
        g.missing = p->missing;
        g.missing_value = p->missing_value;
        return g;
    }
    const int64_t factors[AXES] = {d->tube.size[0], d->column.size[0], d->row.size[0]};
    describe_axes(&g, v->input,
                  d->weights.rank ? d->weights.size + d->weights.rank - AXES : factors,
                  &d->depth_window, &d->window, d->padding);
    g.axes[0].output_pad = d->output_pad_z;
    g.axes[1].output_pad = d->output_pad_y;
    g.axes[2].output_pad = d->output_pad_x;
    if (d->weights.rank == 5) {
        g.groups = d->groups;
        g.filters = d->transposed ? d->weights.size[1] * d->groups : d->weights.size[0];
    }
    g.border = d->border;
    g.border_value = d->border_value;
    g.missing = d->missing;
    g.missing_value = d->missing_value;
    return g;
}

/* The input index that a tap of an output reads, or CONSTANT, or ABSENT. */
static int64_t source_of(const reference_volume *v, const geometry *g, const axis *a,
                         int64_t output, int64_t tap)
{
    if (v->desc && v->desc->transposed) {
        const int64_t spread = output + a->before - tap * a->dilation;
        return spread >= 0 && spread % a->stride == 0 && spread / a->stride < a->size
                   ? spread / a->stride
                   : ABSENT;
    }
    const int64_t i = output * a->stride - a->before + tap * a->dilation;
    if (i >= 0 && i < a->size)
        return i;
    const conv_pool_desc *p = v->pool;
    if (p && !p->has_border &&
        (i >= a->size + a->after || !p->count_padding || p->pooling == CONV_POOL_MAX))
        return ABSENT;
    return reference_fold(g->border, i, a->size);
}

static int64_t count_outputs(const reference_volume *v, const axis *a)
{
    const int64_t span = (a->taps - 1) * a->dilation + 1, padding = a->before + a->after;
    if (v->desc && v->desc->transposed)
        return (a->size - 1) * a->stride + span + a->output_pad - padding;
    const bool ceiling = v->pool && v->pool->ceil_mode && v->pool->padding == CONV_PAD_EXPLICIT;
    const double steps = (double)(a->size + padding - span) / (double)a->stride;
    int64_t count = (int64_t)(ceiling ? ceil(steps) : floor(steps)) + 1;
    count -= ceiling && (count - 1) * a->stride - a->before >= a->size;
    for (int64_t output = 0; v->pool && !v->pool->has_border && output < count; output++) {
        bool has_pixel = false;
        for (int64_t tap = 0; tap < a->taps; tap++) {
            const int64_t i = output * a->stride - a->before + tap * a->dilation;
            has_pixel = has_pixel || (i >= 0 && i < a->size);
        }
        if (!has_pixel)
            return 0;
    }
    return count;
}

bool reference_volume_size(const reference_volume *v, int64_t size[5])
{
    const geometry g = describe(v);
    size[0] = v->input->size[0];
    size[1] = g.filters;
    for (int i = 0; i < AXES; i++)
        size[2 + i] = count_outputs(v, &g.axes[i]);
    return size[2] > 0 && size[3] > 0 && size[4] > 0;
}

/* `c` counts within the group of filter `k`. */
static double weight_of(const conv_desc *d, const geometry *g, int64_t k, int64_t c,
                        const int64_t given[AXES])
{
    int64_t at[5] = {k, c};
    for (int i = 0; i < AXES; i++)
        at[2 + i] = d->flip ? g->axes[i].taps - 1 - given[i] : given[i];
    if (!d->weights.rank)
        return reference_load(&d->tube, 0, 0, 0, at[2]) *
               reference_load(&d->column, 0, 0, 0, at[3]) * reference_load(&d->row, 0, 0, 0, at[4]);
    if (d->transposed && d->weights.rank == 5) {
        const int64_t filters = g->filters / g->groups;
        at[0] = k / filters * (d->weights.size[0] / g->groups) + c;
        at[1] = k % filters;
    }
    return reference_volume_load(&d->weights, at);
}

static bool is_missing(const geometry *g, double sample)
{
    const bool has_value =
        g->missing == CONV_MISSING_VALUE || g->missing == CONV_MISSING_VALUE_TO_NAN;
    return ((has_value || g->missing == CONV_MISSING_NAN) && isnan(sample)) ||
           (has_value && sample == g->missing_value);
}

/* Over a window. A sample's share is 0 if it is missing, its alpha if it has one, and else 1. */
typedef struct sums {
    double plain, shared, shares, kernel; /* Of weight times: sample, both, share, and 1. */
    double gain, products, peak, peak_share, largest;
    bool has_missing, has_negative_sample;
} sums;

static void add_sample(sums *s, double weight, double sample, double share, bool is_valid)
{
    s->kernel += weight;
    s->gain += fabs(weight);
    s->has_missing |= !is_valid;
    if (!is_valid)
        return;
    s->plain += weight * sample;
    s->shared += share > 0 ? weight * sample * share : 0;
    s->shares += weight * share;
    s->products += fabs(weight * sample);
    s->peak = fmax(s->peak, isfinite(sample) ? fabs(sample) : 0);
    s->peak_share = fmax(s->peak_share, share);
    s->largest = sample > s->largest || isnan(sample) ? sample : s->largest;
    s->has_negative_sample |= sample < 0;
}

static sums sum_window(const reference_volume *v, const geometry *g, const int64_t at[5])
{
    const int64_t channels = v->input->size[1] / g->groups;
    const int64_t first = at[1] / (g->filters / g->groups) * channels;
    sums s = {.largest = -INFINITY};
    for (int64_t i = 0; i < g->axes[0].taps * g->axes[1].taps * g->axes[2].taps; i++) {
        const int64_t tap[AXES] = {i / g->axes[2].taps / g->axes[1].taps,
                                   i / g->axes[2].taps % g->axes[1].taps, i % g->axes[2].taps};
        int64_t from[5] = {at[0], v->input->size[1] - 1}, lowest = 0;
        for (int a = 0; a < AXES; a++) {
            from[2 + a] = source_of(v, g, &g->axes[a], at[2 + a], tap[a]);
            lowest = from[2 + a] < lowest ? from[2 + a] : lowest;
        }
        const double alpha = lowest < 0 ? g->border_value : reference_volume_load(v->input, from);
        for (int64_t c = 0; c < channels && lowest != ABSENT; c++) {
            from[1] = first + c;
            const double sample =
                lowest < 0 ? g->border_value : reference_volume_load(v->input, from);
            add_sample(&s, v->desc ? weight_of(v->desc, g, at[1], c, tap) : 1, sample,
                       g->missing == CONV_MISSING_ALPHA ? alpha : 1, !is_missing(g, sample));
        }
    }
    return s;
}

/* The sum of the absolute weights of filter `k`. Also notes whether one is negative. */
static double measure_filter(const reference_volume *v, const geometry *g, int64_t k,
                             bool *has_negative)
{
    const axis *a = g->axes;
    double gain = 0;
    for (int64_t c = 0; c < v->input->size[1] / g->groups; c++)
        for (int64_t i = 0; i < a[0].taps * a[1].taps * a[2].taps; i++) {
            const int64_t tap[AXES] = {i / a[2].taps / a[1].taps, i / a[2].taps % a[1].taps,
                                       i % a[2].taps};
            const double weight = weight_of(v->desc, g, k, c, tap);
            gain += fabs(weight);
            *has_negative |= weight < 0;
        }
    return gain;
}

/* Whether the sample that an output stands for is missing. A filter's padding must be "same". */
static bool was_missing(const reference_volume *v, const geometry *g, const int64_t size[5],
                        const int64_t at[5])
{
    const int64_t channels = v->input->size[1];
    int64_t from[5] = {at[0], channels == g->filters
                                  ? at[1]
                                  : at[1] / (g->filters / g->groups) * (channels / g->groups)};
    for (int a = 0; a < AXES; a++) {
        const axis *along = &g->axes[a];
        if (v->pool && (size[2 + a] != along->size || (along->stride > 1 && along->size > 1)))
            return false;
        from[2 + a] = at[2 + a] * along->stride;
    }
    return is_missing(g, reference_volume_load(v->input, from));
}

reference_voxel reference_volume_at(const reference_volume *v, const int64_t size[5],
                                    const int64_t at[5])
{
    const geometry g = describe(v);
    const sums s = sum_window(v, &g, at);
    bool has_negative_weight = false;
    const double gain = v->desc ? measure_filter(v, &g, at[1], &has_negative_weight) : 1;
    const double divisor = v->desc ? 1 : s.kernel;
    reference_voxel out = {.value = s.plain / divisor,
                           .scale = s.peak * gain,
                           .products = s.products / divisor,
                           .has_negative = has_negative_weight || s.has_negative_sample};
    const bool has_alpha = g.missing == CONV_MISSING_ALPHA;
    if (g.missing != CONV_MISSING_NONE && !has_alpha)
        out.is_missing =
            was_missing(v, &g, size, at) || (has_negative_weight ? s.has_missing : s.shares == 0);
    if (v->pool && v->pool->pooling == CONV_POOL_MAX) {
        out.value = s.largest;
        out.scale = 0;
    } else if (g.missing != CONV_MISSING_NONE && !has_negative_weight && s.shares > 0 &&
               !(has_alpha && at[1] == size[1] - 1)) {
        out.value = s.shared / s.shares * gain;
        out.scale = 2 * s.peak * s.peak_share * gain * s.kernel / s.shares;
    }
    if (v->pool)
        return out;

    const conv_desc *d = v->desc;
    const double bias = d->bias.rank ? reference_load(&d->bias, 0, 0, 0, at[1]) : 0;
    const double residual = d->residual.rank ? reference_volume_load(&d->residual, at) : 0;
    out.addend = fabs(bias) + fabs(residual);
    out.value += bias + residual;
    if (!isnan(out.value))
        out.value = fmin(fmax(out.value, d->clamp_min), d->clamp_max);
    return out;
}
