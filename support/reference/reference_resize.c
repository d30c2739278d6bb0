/* Finds the weights of one output along each axis, and sums over their outer product. */
#include "reference_resize.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* The weights of samples [first, first + count). */
typedef struct taps {
    int64_t first, count;
    double *weights;
} taps;

static double keys(double a, double x)
{
    if (x == 1 || x >= 2)
        return 0;
    return x < 1 ? (a + 2) * x * x * x - (a + 3) * x * x + 1 : a * (x - 1) * (x - 2) * (x - 2);
}

/*
 * The weight of the sample [0, outputs) in the output [low, low + extent). Lengths are multiplied
 * by the number of outputs, which keeps them exact.
 */
static double weight_of(const conv_resize_desc *desc, double outputs, double low, double extent)
{
    const double centre = low + extent / 2;
    const double x =
        fabs(centre - outputs / 2) / (desc->antialias ? fmax(extent, outputs) : outputs);
    switch (desc->method) {
    case CONV_RESIZE_LINEAR:
        return fmax(1 - x, 0);
    case CONV_RESIZE_CUBIC:
        return keys(desc->cubic_a, x);
    case CONV_RESIZE_AREA:
        return fmax(fmin(low + extent, outputs) - fmax(low, 0), 0);
    case CONV_RESIZE_NEAREST:
        break;
    }
    return centre >= 0 && centre < outputs;
}

static int64_t within(int64_t index, int64_t size)
{
    return index < 0 ? 0 : index < size ? index : size - 1;
}

static taps find_taps(const conv_resize_desc *desc, int64_t size, int64_t outputs, double origin,
                      double extent, int64_t i)
{
    extent = extent != 0 ? extent : (double)size - origin;
    const double count = (double)outputs, low = origin * count + (double)i * extent;
    const int64_t centre = (int64_t)floor((low + extent / 2) / count);
    const int64_t reach = 3 + (int64_t)(2 * extent / count);
    const bool replicates = desc->edge == CONV_EDGE_REPLICATE && desc->method != CONV_RESIZE_AREA;
    taps t = {.first = within(centre - reach, size)};
    t.count = within(centre + reach, size) - t.first + 1;
    t.weights = calloc((size_t)t.count, sizeof *t.weights);
    if (!t.weights)
        abort();
    double sum = 0;
    for (int64_t j = centre - reach; j <= centre + reach; j++)
        if (replicates || j == within(j, size)) {
            const double weight = weight_of(desc, count, low - (double)j * count, extent);
            t.weights[within(j, size) - t.first] += weight;
            sum += weight;
        }
    for (int64_t j = 0; j < t.count; j++)
        t.weights[j] = sum != 0 ? t.weights[j] / sum : t.first + j == within(centre, size);
    return t;
}

double reference_resize_at(const conv_resize_desc *desc, const conv_tensor *input, int64_t height,
                           int64_t width, const int64_t at[4], reference_window *window)
{
    const conv_tensor in = reference_image(input);
    const taps y = find_taps(desc, in.size[2], height, desc->top, desc->height, at[2]);
    const taps x = find_taps(desc, in.size[3], width, desc->left, desc->width, at[3]);
    double sum = 0, sixteenth = 0; /* The second cannot overflow. */
    *window = (reference_window){0};
    for (int64_t i = 0; i < y.count; i++)
        for (int64_t j = 0; j < x.count && y.weights[i] != 0; j++) {
            const double weight = y.weights[i] * x.weights[j];
            if (weight == 0)
                continue;
            const double sample = reference_load(&in, at[0], at[1], y.first + i, x.first + j);
            sum += weight * sample;
            sixteenth += weight / 16 * sample;
            window->peak = isfinite(sample) ? fmax(window->peak, fabs(sample)) : window->peak;
            window->gain += fabs(weight);
            window->has_negative |= weight < 0 || sample < 0;
        }
    free(y.weights);
    free(x.weights);
    if (isfinite(sum))
        return sum;
    return isfinite(sixteenth) ? fmin(fmax(16 * sixteenth, -DBL_MAX), DBL_MAX) : sixteenth;
}
