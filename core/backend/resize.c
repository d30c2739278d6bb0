/* Computes the weights of a resize. */
#include "backend/resize.h"

#include "base/arith.h"

convi_resize_axis convi_resize_axis_of(const conv_resize_desc *desc, ptrdiff_t size,
                                       ptrdiff_t count, double origin, double extent)
{
    const double unit = 2 * (double)count, stride = 2 * extent;
    return (convi_resize_axis){.size = size,
                               .count = count,
                               .unit = unit,
                               .start = origin * unit + (stride - unit) / 2,
                               .stride = stride,
                               .width = desc->antialias && stride > unit ? stride : unit,
                               .method = desc->method,
                               .edge = desc->edge,
                               .cubic_a = desc->cubic_a};
}

/* A sample has a weight if it is nearer than this to the centre of an output. */
static double radius_of(const convi_resize_axis *a)
{
    switch (a->method) {
    case CONV_RESIZE_LINEAR:
        return a->width;
    case CONV_RESIZE_CUBIC:
        return 2 * a->width;
    case CONV_RESIZE_AREA:
        return (a->stride + a->unit) / 2;
    case CONV_RESIZE_NEAREST:
        break;
    }
    return a->unit / 2;
}

/* floor(), which is a call on x86 without SSE4.1. */
static inline ptrdiff_t round_down(double x)
{
    const ptrdiff_t truncated = (ptrdiff_t)x;
    return truncated - (x < (double)truncated);
}

static bool is_whole(double x)
{
    return x == (double)(int64_t)x;
}

bool convi_resize_is_exact(const convi_resize_axis *a)
{
    return (double)a->size * a->unit < 0x1p48 && is_whole(a->unit) && is_whole(a->stride) &&
           is_whole(a->start) && is_whole(a->width);
}

/* The most samples within the radius, counting those outside the input. */
static ptrdiff_t window_of(const convi_resize_axis *a)
{
    const ptrdiff_t window = -round_down(-2 * radius_of(a) / a->unit);
    if (a->method == CONV_RESIZE_NEAREST || !convi_resize_is_exact(a) ||
        !is_whole(convi_resize_step(a)))
        return window;
    /* With a whole step, all the outputs have the window of the first. */
    const double low = (a->start - radius_of(a)) / a->unit;
    return convi_max(-round_down(-(a->start + radius_of(a)) / a->unit) - round_down(low) - 1, 1);
}

ptrdiff_t convi_resize_taps(const convi_resize_axis *axis)
{
    return convi_min(window_of(axis), axis->size);
}

/* An axis, with what its loops would otherwise compute again. */
typedef struct kernel {
    convi_resize_axis axis;
    double radius, inverse_width;
    ptrdiff_t window, taps;
} kernel;

static inline double at_least_0(double x)
{
    return x > 0 ? x : 0;
}

/* The weight at an offset from the centre, up to a factor. The cubic is factored by its roots. */
static inline double weight_at(const kernel *k, conv_interpolation method, double offset)
{
    const double distance = fabs(offset), inside = at_least_0(k->radius - distance);
    switch (method) {
    case CONV_RESIZE_LINEAR:
        return inside;
    case CONV_RESIZE_CUBIC: {
        const double a = k->axis.cubic_a, x = distance * k->inverse_width;
        const double rest = inside * k->inverse_width, beyond = distance - k->axis.width;
        return beyond * (beyond < 0 ? ((a + 2) * x - 1) * x - 1 : a * rest * rest);
    }
    case CONV_RESIZE_AREA: {
        const double shorter = k->axis.stride < k->axis.unit ? k->axis.stride : k->axis.unit;
        return inside < shorter ? inside : shorter;
    }
    case CONV_RESIZE_NEAREST:
        break;
    }
    return 1;
}

/* Adds the weights of samples [low, low + window) outside the input to the edges. Returns their
 * sum. */
static double replicate_edges(const kernel *k, double centre, ptrdiff_t low, double *weights)
{
    const convi_resize_axis *a = &k->axis;
    double sum = 0;
    for (ptrdiff_t j = low; j < low + k->window; j++) {
        if (j >= 0 && j < a->size)
            continue;
        const double weight = weight_at(k, a->method, (double)j * a->unit - centre);
        weights[j < 0 ? 0 : k->taps - 1] += weight;
        sum += weight;
    }
    return sum;
}

/* For an output that is so far outside that no sample has a weight. */
static void take_nearest(const kernel *k, ptrdiff_t low, double *weights)
{
    memset(weights, 0, k->taps * sizeof *weights);
    weights[low < 0 ? 0 : k->taps - 1] = 1;
}

static inline __attribute__((always_inline)) void
fill_as(const kernel *k, conv_interpolation method, ptrdiff_t taps, const convi_resize_table *table)
{
    const convi_resize_axis a = k->axis;
    const bool replicates = a.edge == CONV_EDGE_REPLICATE &&
                            (method == CONV_RESIZE_LINEAR || method == CONV_RESIZE_CUBIC);
    const kernel local = *k;
    double *restrict weights = table->weights;
    for (ptrdiff_t i = 0; i < a.count; i++, weights += taps) {
        const double centre = a.start + (double)i * a.stride;
        const ptrdiff_t low = round_down((centre - local.radius) / a.unit) + 1;
        const ptrdiff_t first = convi_clamp(low, 0, a.size - taps);
        const double offset = (double)first * a.unit - centre;
        double sum = 0;
        for (int t = 0; t < taps; t++)
            sum += weights[t] = weight_at(&local, method, offset + t * a.unit);
        if (replicates && (low < 0 || low + local.window > a.size))
            sum += replicate_edges(k, centre, low, weights);
        table->first[i] = (int32_t)first;
        if (sum == 0)
            take_nearest(k, low, weights);
        else
            for (int t = 0; t < taps; t++)
                weights[t] /= sum;
    }
}

/* Planning is a large part of the time of a small image, so the short loops are unrolled. */
static void fill(const convi_resize_axis *axis, const convi_resize_table *table)
{
    const kernel k = {*axis, radius_of(axis), 1 / axis->width, window_of(axis), table->taps};
    if (axis->method == CONV_RESIZE_LINEAR && k.taps == 2)
        fill_as(&k, CONV_RESIZE_LINEAR, 2, table);
    else if (axis->method == CONV_RESIZE_CUBIC && k.taps == 4)
        fill_as(&k, CONV_RESIZE_CUBIC, 4, table);
    else
        fill_as(&k, axis->method, k.taps, table);
}

conv_status convi_resize_tabulate(convi_zone *zone, const convi_resize *resize,
                                  convi_resize_table *rows, convi_resize_table *columns)
{
    const convi_resize_axis *y = &resize->y, *x = &resize->x;
    rows->taps = convi_resize_taps(y);
    columns->taps = convi_resize_taps(x);
    const size_t y_weights = (size_t)y->count * (size_t)rows->taps;
    const size_t weights = y_weights + (size_t)x->count * (size_t)columns->taps;
    rows->weights =
        convi_zone_allocate(zone, weights + (size_t)(y->count + x->count + 1) / 2, sizeof(double));
    if (!rows->weights)
        return zone->status;
    columns->weights = rows->weights + y_weights;
    rows->first = (int32_t *)(rows->weights + weights);
    columns->first = rows->first + y->count;
    fill(y, rows);
    fill(x, columns);
    return CONV_OK;
}
