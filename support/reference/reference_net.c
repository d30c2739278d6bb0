/* The float64 reference of the network operators, as direct loops. */
#include "reference_net.h"

#include <math.h>
#include <stdlib.h>

/* Loops over the elements of `a`, with `i` their index and `p` their position. */
#define FOR_EACH_ELEMENT(a, i, p)                                                                  \
    for (int64_t i = 0, (p)[CONV_MAX_RANK] = {0};                                                  \
         (i) < array_count(&(a)) && (array_position(&(a), i, p), true); (i)++)

array array_like(array shape)
{
    shape.at = calloc((size_t)array_count(&shape) + 1, sizeof *shape.at);
    if (!shape.at)
        abort();
    return shape;
}

int64_t array_count(const array *a)
{
    int64_t count = 1;
    for (int axis = 0; axis < a->rank; axis++)
        count *= a->size[axis];
    return count;
}

void array_position(const array *a, int64_t index, int64_t *position)
{
    for (int axis = a->rank - 1; axis >= 0; index /= a->size[axis--])
        position[axis] = index % a->size[axis];
}

/* An axis of size 1 is broadcast. */
double *array_element(const array *a, const int64_t *position)
{
    int64_t index = 0;
    for (int axis = 0; axis < a->rank; axis++)
        index = index * a->size[axis] + (a->size[axis] > 1 ? position[axis] : 0);
    return a->at + index;
}

array reference_elementwise(double (*function)(double, double), const array *a, const array *b)
{
    const array *shorter = a->rank < b->rank ? a : b;
    array out = shorter == a ? *b : *a;
    for (int back = 1; back <= shorter->rank; back++)
        if (out.size[out.rank - back] == 1)
            out.size[out.rank - back] = shorter->size[shorter->rank - back];
    out = array_like(out);
    FOR_EACH_ELEMENT (out, i, p)
        out.at[i] = function(*array_element(a, p + out.rank - a->rank),
                             *array_element(b, p + out.rank - b->rank));
    return out;
}

static array windows_of(const array *x, int64_t channels, square_window w)
{
    array out = {4, .size = {x->size[0], channels}};
    for (int axis = 2; axis < 4; axis++)
        out.size[axis] = (x->size[axis] + w.before + w.after - w.taps) / w.stride + 1;
    return array_like(out);
}

/* The pixel under a tap of the window of output `p`, in channel 0; NULL in the padding. */
static const double *under_tap(const array *x, const int64_t *p, square_window w, int tap)
{
    const int64_t row = p[2] * w.stride - w.before + tap / w.taps;
    const int64_t column = p[3] * w.stride - w.before + tap % w.taps;
    if (row < 0 || row >= x->size[2] || column < 0 || column >= x->size[3])
        return NULL;
    return x->at + (p[0] * x->size[1] * x->size[2] + row) * x->size[3] + column;
}

array reference_conv(const array *x, const array *weights, const array *bias, square_window w)
{
    const int64_t channels = weights->size[1], plane = x->size[2] * x->size[3];
    const int64_t group_filters = weights->size[0] / (x->size[1] / channels);
    const int taps = w.taps * w.taps;
    const array out = windows_of(x, weights->size[0], w);
    FOR_EACH_ELEMENT (out, i, p) {
        const int64_t first = p[1] / group_filters * channels;
        out.at[i] = bias->at[p[1]];
        for (int tap = 0; tap < taps; tap++) {
            const double *pixel = under_tap(x, p, w, tap);
            for (int64_t c = 0; pixel && c < channels; c++)
                out.at[i] +=
                    pixel[(first + c) * plane] * weights->at[(p[1] * channels + c) * taps + tap];
        }
    }
    return out;
}

array reference_pool(const array *x, bool maximum, square_window w)
{
    const array out = windows_of(x, x->size[1], w);
    FOR_EACH_ELEMENT (out, i, p) {
        double sum = 0, count = 0, largest = -INFINITY;
        for (int tap = 0; tap < w.taps * w.taps; tap++) {
            const double *pixel = under_tap(x, p, w, tap);
            if (!pixel)
                continue;
            const double value = pixel[p[1] * x->size[2] * x->size[3]];
            largest = value > largest || isnan(value) ? value : largest;
            sum += value;
            count++;
        }
        out.at[i] = maximum ? largest : sum / count;
    }
    return out;
}

/* `b` is one matrix, or has as many as `a`. */
array reference_matmul(const array *a, const array *b)
{
    const int64_t depth = a->size[a->rank - 1], rows = a->size[a->rank - 2];
    const int64_t columns = b->size[b->rank - 1];
    array out = *a;
    out.size[out.rank - 1] = columns;
    out = array_like(out);
    for (int64_t i = 0; i < array_count(&out); i++) {
        const double *matrix = b->at + (b->rank > 2 ? i / columns / rows * depth * columns : 0);
        for (int64_t k = 0; k < depth; k++)
            out.at[i] += a->at[i / columns * depth + k] * matrix[k * columns + i % columns];
    }
    return out;
}

array reference_mean(const array *x, int axis)
{
    array out = *x;
    out.size[axis] = 1;
    out = array_like(out);
    FOR_EACH_ELEMENT (*x, i, p)
        *array_element(&out, p) += x->at[i] / (double)x->size[axis];
    return out;
}

array reference_softmax(const array *x, int axis)
{
    const array out = array_like(*x);
    for (int64_t i = 0; i < array_count(x); i++)
        out.at[i] = exp(x->at[i]);
    const array means = reference_mean(&out, axis);
    FOR_EACH_ELEMENT (out, i, p)
        out.at[i] /= *array_element(&means, p) * (double)x->size[axis];
    free(means.at);
    return out;
}

array reference_transpose(const array *x, const int *order)
{
    array out = *x;
    for (int axis = 0; axis < x->rank; axis++)
        out.size[axis] = x->size[order[axis]];
    out = array_like(out);
    FOR_EACH_ELEMENT (out, i, p) {
        int64_t from[CONV_MAX_RANK] = {0};
        for (int axis = 0; axis < x->rank; axis++)
            from[order[axis]] = p[axis];
        out.at[i] = *array_element(x, from);
    }
    return out;
}

array reference_concat(const array *a, const array *b, int axis)
{
    array out = *a;
    out.size[axis] += b->size[axis];
    out = array_like(out);
    FOR_EACH_ELEMENT (out, i, p) {
        const bool is_second = p[axis] >= a->size[axis];
        p[axis] -= is_second ? a->size[axis] : 0;
        out.at[i] = *array_element(is_second ? b : a, p);
    }
    return out;
}

array reference_resample(const array *x, int axis, const double *from, int64_t count)
{
    array out = *x;
    out.size[axis] = count;
    out = array_like(out);
    FOR_EACH_ELEMENT (out, i, p) {
        const double at = from[p[axis]], fraction = at - floor(at);
        if (at < 0 || at > (double)(x->size[axis] - 1))
            continue;
        p[axis] = (int64_t)at;
        out.at[i] = (1 - fraction) * *array_element(x, p);
        p[axis]++;
        out.at[i] += fraction > 0 ? fraction * *array_element(x, p) : 0;
    }
    return out;
}
