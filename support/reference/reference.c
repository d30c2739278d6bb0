/* The float64 reference of convolution and transposed convolution, as direct loops. */
#include "reference.h"

#include <stdlib.h>

/* How windows lie along one axis of the input. */
typedef struct axis {
    int64_t size, taps, stride, dilation, before, after;
} axis;

conv_tensor reference_image(const conv_tensor *tensor)
{
    const int64_t missing = 4 - tensor->rank;
    conv_tensor image = *tensor;
    image.rank = 4;
    for (int i = 0; i < 4; i++) {
        image.size[i] = i < missing ? 1 : tensor->size[i - missing];
        image.stride[i] = i < missing ? 0 : tensor->stride[i - missing];
    }
    return image;
}

void *reference_address(const conv_tensor *tensor, int64_t n, int64_t c, int64_t y, int64_t x)
{
    const int64_t index[4] = {n, c, y, x};
    int64_t offset = tensor->offset;
    for (int i = 0; i < tensor->rank; i++)
        offset += index[4 - tensor->rank + i] * tensor->stride[i];
    return (char *)tensor->data + offset;
}

double reference_load(const conv_tensor *tensor, int64_t n, int64_t c, int64_t y, int64_t x)
{
    return reference_sample(tensor->type, reference_address(tensor, n, c, y, x));
}

/* Half to even, saturated to [min, max]. NaN becomes 0. */
static double round_to_range(double value, double min, double max)
{
    if (isnan(value))
        return 0;
    if (value <= min || value >= max)
        return value <= min ? min : max;
    const int below = (int)value - (value < (int)value);
    const double rest = value - below;
    return below + (rest > 0.5 || (rest == 0.5 && below % 2 != 0));
}

double reference_round(conv_type type, double value)
{
    switch (type) {
    case CONV_U8:
        return round_to_range(value, 0, UINT8_MAX);
    case CONV_U16:
        return round_to_range(value, 0, UINT16_MAX);
    case CONV_I16:
        return round_to_range(value, INT16_MIN, INT16_MAX);
    case CONV_F32:
    case CONV_F64:
    case CONV_I64:
        break;
    }
    return value;
}

static int64_t extent(const axis *a)
{
    return (a->taps - 1) * a->dilation + 1;
}

static void describe_axes(const conv_desc *desc, const conv_tensor *input, axis *down, axis *across)
{
    const conv_window *w = &desc->window;
    const conv_tensor *weights = &desc->weights;
    const int64_t height = weights->rank ? weights->size[weights->rank - 2] : desc->column.size[0];
    const int64_t width = weights->rank ? weights->size[weights->rank - 1] : desc->row.size[0];
    const int64_t *size = input->size + input->rank - 2;

    *down = (axis){size[0], height, w->stride_y, w->dilation_y, w->pad_top, w->pad_bottom};
    *across = (axis){size[1], width, w->stride_x, w->dilation_x, w->pad_left, w->pad_right};
    if (desc->padding == CONV_PAD_SAME) {
        down->before = extent(down) / 2;
        down->after = extent(down) - 1 - down->before;
        across->before = extent(across) / 2;
        across->after = extent(across) - 1 - across->before;
    }
}

static int64_t window_count(const axis *a)
{
    const int64_t spare = a->before + a->size + a->after - extent(a);
    return spare < 0 ? 0 : spare / a->stride + 1;
}

static int64_t transposed_count(const axis *a, int64_t output_pad)
{
    return (a->size - 1) * a->stride + output_pad + extent(a) - a->before - a->after;
}

void reference_output_size(const conv_desc *desc, const conv_tensor *input, int64_t size[4])
{
    const conv_tensor image = reference_image(input);
    axis down, across;
    describe_axes(desc, input, &down, &across);
    size[0] = image.size[0];
    size[1] = desc->weights.rank == 4 ? desc->weights.size[0] : image.size[1];
    size[2] = window_count(&down);
    size[3] = window_count(&across);
    if (desc->transposed) {
        size[1] = desc->weights.rank == 4 ? desc->weights.size[1] * desc->groups : image.size[1];
        size[2] = transposed_count(&down, desc->output_pad_y);
        size[3] = transposed_count(&across, desc->output_pad_x);
    }
}

/* Maps a position into the image by the border rule. Returns -1 for the constant border. */
int64_t reference_border_index(conv_border border, int64_t i, int64_t size)
{
    while (i < 0 || i >= size) {
        if (border == CONV_BORDER_CONSTANT)
            return -1;
        if (border == CONV_BORDER_REPLICATE || size == 1)
            i = i < 0 ? 0 : size - 1;
        else if (border == CONV_BORDER_REFLECT)
            i = i < 0 ? -i - 1 : 2 * size - 1 - i;
        else if (border == CONV_BORDER_REFLECT101)
            i = i < 0 ? -i : 2 * size - 2 - i;
        else
            i += i < 0 ? size : -size;
    }
    return i;
}

/* Reads `count` pixels from (y, x) on, out of an image that its border extends without end. */
static void read_line(const conv_desc *desc, const conv_tensor *image, int64_t n, int64_t c,
                      int64_t y, int64_t x, int64_t count, double *line)
{
    const int64_t row = reference_border_index(desc->border, y, image->size[2]);
    const double constant =
        desc->border_value_f64 != 0 ? desc->border_value_f64 : desc->border_value;
    for (int64_t i = 0; i < count; i++) {
        const int64_t column = reference_border_index(desc->border, x + i, image->size[3]);
        line[i] = row < 0 || column < 0 ? constant : reference_load(image, n, c, row, column);
    }
}

static double weight(const conv_desc *desc, int64_t k, int64_t c, int64_t y, int64_t x)
{
    if (desc->weights.rank)
        return reference_load(&desc->weights, k, c, y, x);
    return reference_load(&desc->column, 0, 0, 0, y) * reference_load(&desc->row, 0, 0, 0, x);
}

/* A row of outputs. It collects either their values and magnitudes, or their windows. */
typedef struct row_accumulators {
    double *value, *magnitude;
    reference_window *windows;
} row_accumulators;

/* Adds a weight to every window's sum of absolute weights, also where it meets no sample. */
static void add_weight(double factor, int64_t count, row_accumulators to)
{
    for (int64_t i = 0; to.windows && i < count; i++) {
        to.windows[i].gain += fabs(factor);
        to.windows[i].has_negative |= factor < 0;
    }
}

static void accumulate(double factor, const double *line, int64_t stride, int64_t first,
                       int64_t count, row_accumulators to)
{
    for (int64_t i = 0; to.windows && i < count; i++) {
        reference_window *window = &to.windows[first + i];
        const double sample = line[i * stride];
        if (fabs(sample) > window->peak && isfinite(sample))
            window->peak = fabs(sample);
        window->products += fabs(factor * sample);
        window->has_negative |= sample < 0;
    }
    for (int64_t i = 0; to.value && i < count; i++) {
        const double term = factor * line[i * stride];
        to.value[first + i] += term;
        to.magnitude[first + i] += fabs(term);
    }
}

static void add_products(const conv_desc *desc, const conv_tensor *input, int64_t n, int64_t k,
                         int64_t y, int64_t x, int64_t count, row_accumulators to)
{
    const conv_tensor image = reference_image(input);
    const int is_filter_bank = desc->weights.rank == 4;
    const int64_t channels = is_filter_bank ? desc->weights.size[1] : 1;
    const int64_t first =
        is_filter_bank ? k / (desc->weights.size[0] / desc->groups) * channels : k;
    axis down, across;
    describe_axes(desc, input, &down, &across);

    const int64_t length = (count - 1) * across.stride + extent(&across);
    double *line = calloc((size_t)length, sizeof *line);
    if (!line)
        abort();

    for (int64_t c = 0; c < channels; c++) {
        for (int64_t ky = 0; ky < down.taps; ky++) {
            read_line(desc, &image, n, first + c,
                      y * down.stride - down.before + ky * down.dilation,
                      x * across.stride - across.before, length, line);
            for (int64_t kx = 0; kx < across.taps; kx++) {
                const double factor =
                    desc->flip ? weight(desc, k, c, down.taps - 1 - ky, across.taps - 1 - kx)
                               : weight(desc, k, c, ky, kx);
                add_weight(factor, count, to);
                accumulate(factor, line + kx * across.dilation, across.stride, 0, count, to);
            }
        }
    }
    free(line);
}

/* Transposed convolution in scatter form, of which only what lands in this row segment is kept. */
static void add_transposed(const conv_desc *desc, const conv_tensor *input, int64_t n, int64_t k,
                           int64_t y, int64_t x, int64_t count, row_accumulators to)
{
    const int is_filter_bank = desc->weights.rank == 4;
    const int64_t channels = is_filter_bank ? desc->weights.size[0] / desc->groups : 1;
    const int64_t filters = is_filter_bank ? desc->weights.size[1] : 1,
                  first = k / filters * channels;
    axis down, across;
    describe_axes(desc, input, &down, &across);

    for (int64_t tap = 0; tap < channels * down.taps * across.taps; tap++) {
        const int64_t kx = tap % across.taps, ky = tap / across.taps % down.taps;
        const int64_t c = first + tap / across.taps / down.taps;
        const double factor =
            desc->flip ? weight(desc, c, k % filters, down.taps - 1 - ky, across.taps - 1 - kx)
                       : weight(desc, c, k % filters, ky, kx);
        add_weight(factor, count, to);
        for (int64_t row = 0; row < down.size; row++) {
            if (row * down.stride + ky * down.dilation - down.before != y)
                continue;
            for (int64_t column = 0; column < across.size; column++) {
                const int64_t i = column * across.stride + kx * across.dilation - across.before - x;
                const double sample = reference_load(input, n, c, row, column);
                if (i >= 0 && i < count)
                    accumulate(factor, &sample, 1, i, 1, to);
            }
        }
    }
}

static double bias_at(const conv_desc *desc, int64_t k)
{
    return desc->bias.rank ? reference_load(&desc->bias, 0, 0, 0, k) : 0;
}

static double residual_at(const conv_desc *desc, int64_t n, int64_t k, int64_t y, int64_t x)
{
    return desc->residual.rank ? reference_load(&desc->residual, n, k, y, x) : 0;
}

void reference_windows(const conv_desc *desc, const conv_tensor *input, int64_t n, int64_t k,
                       int64_t y, int64_t x, int64_t count, reference_window *windows)
{
    for (int64_t i = 0; i < count; i++)
        windows[i] = (reference_window){.addend = fabs(bias_at(desc, k)) +
                                                  fabs(residual_at(desc, n, k, y, x + i))};
    (desc->transposed ? add_transposed : add_products)(desc, input, n, k, y, x, count,
                                                       (row_accumulators){NULL, NULL, windows});
}

void reference_row(const conv_desc *desc, const conv_tensor *input, int64_t n, int64_t k, int64_t y,
                   int64_t x, int64_t count, double *value, double *magnitude)
{
    const double bias = bias_at(desc, k);
    for (int64_t i = 0; i < count; i++) {
        const double residual = residual_at(desc, n, k, y, x + i);
        value[i] = bias + residual;
        magnitude[i] = fabs(bias) + fabs(residual);
    }
    (desc->transposed ? add_transposed : add_products)(desc, input, n, k, y, x, count,
                                                       (row_accumulators){value, magnitude, NULL});
    for (int64_t i = 0; i < count; i++) {
        if (value[i] < desc->clamp_min)
            value[i] = desc->clamp_min;
        if (value[i] > desc->clamp_max)
            value[i] = desc->clamp_max;
    }
}

double reference_at(const conv_desc *desc, const conv_tensor *input, int64_t n, int64_t k,
                    int64_t y, int64_t x)
{
    double value, magnitude;
    reference_row(desc, input, n, k, y, x, 1, &value, &magnitude);
    return value;
}
