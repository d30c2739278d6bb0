/* The float64 reference of max and average pooling, as direct loops. */
#include "reference_pool.h"

#include "reference.h"

typedef struct axis {
    int64_t size, taps, stride, dilation, before, after;
} axis;

static axis describe_axis(const conv_pool_desc *desc, const conv_tensor *input, bool down)
{
    const conv_window *w = &desc->window;
    const int64_t size = reference_image(input).size[down ? 2 : 3];
    axis a = down
                 ? (axis){size, desc->height, w->stride_y, w->dilation_y, w->pad_top, w->pad_bottom}
                 : (axis){size, desc->width, w->stride_x, w->dilation_x, w->pad_left, w->pad_right};
    if (a.taps == CONV_POOL_GLOBAL)
        a.taps = size;
    if (desc->padding == CONV_PAD_SAME) {
        a.before = ((a.taps - 1) * a.dilation + 1) / 2;
        a.after = (a.taps - 1) * a.dilation - a.before;
    }
    return a;
}

static int64_t position(const axis *a, int64_t output, int64_t tap)
{
    return output * a->stride - a->before + tap * a->dilation;
}

static int64_t taps_between(const axis *a, int64_t output, int64_t low, int64_t high)
{
    int64_t count = 0;
    for (int64_t tap = 0; tap < a->taps; tap++)
        count += position(a, output, tap) >= low && position(a, output, tap) < high;
    return count;
}

/* Returns the number of windows along an axis, or 0 if any of them holds no pixel. */
static int64_t count_windows(const conv_pool_desc *desc, axis a)
{
    const double steps =
        (double)(a.before + a.size + a.after - (a.taps - 1) * a.dilation - 1) / (double)a.stride;
    const bool ceiling = desc->ceil_mode && desc->padding == CONV_PAD_EXPLICIT;
    if (ceiling ? steps <= -1 : steps < 0)
        return 0;
    int64_t count = (int64_t)(ceiling ? ceil(steps) : floor(steps)) + 1;
    if (ceiling && position(&a, count - 1, 0) >= a.size)
        count--;
    for (int64_t i = 0; i < count; i++)
        if (!desc->has_border && taps_between(&a, i, 0, a.size) == 0)
            return 0;
    return count;
}

bool reference_pool_size(const conv_pool_desc *desc, const conv_tensor *input, int64_t size[4])
{
    const conv_tensor image = reference_image(input);
    size[0] = image.size[0];
    size[1] = image.size[1];
    size[2] = count_windows(desc, describe_axis(desc, input, true));
    size[3] = count_windows(desc, describe_axis(desc, input, false));
    return size[2] > 0 && size[3] > 0;
}

static double divisor(const conv_pool_desc *desc, const axis *a, int64_t output)
{
    if (desc->has_border)
        return (double)a->taps;
    return (double)(desc->count_padding ? taps_between(a, output, -a->before, a->size + a->after)
                                        : taps_between(a, output, 0, a->size));
}

double reference_pool_at(const conv_pool_desc *desc, const conv_tensor *input, const int64_t at[4],
                         double *magnitude)
{
    const axis down = describe_axis(desc, input, true), across = describe_axis(desc, input, false);
    const conv_border border = desc->has_border ? desc->border : CONV_BORDER_CONSTANT;
    const double constant = desc->pooling == CONV_POOL_MAX
                                ? reference_round(input->type, desc->border_value)
                                : desc->border_value;
    double sum = 0, absolute_sum = 0, largest = -INFINITY;
    for (int64_t i = 0; i < down.taps; i++) {
        for (int64_t j = 0; j < across.taps; j++) {
            const int64_t y = reference_border_index(border, position(&down, at[2], i), down.size);
            const int64_t x =
                reference_border_index(border, position(&across, at[3], j), across.size);
            if ((y < 0 || x < 0) && !desc->has_border)
                continue;
            const double sample =
                y < 0 || x < 0 ? constant : reference_load(input, at[0], at[1], y, x);
            sum += sample;
            absolute_sum += fabs(sample);
            if (sample > largest || isnan(sample))
                largest = sample;
        }
    }
    const double count = divisor(desc, &down, at[2]) * divisor(desc, &across, at[3]);
    *magnitude = desc->pooling == CONV_POOL_MAX ? 0 : absolute_sum / count;
    return desc->pooling == CONV_POOL_MAX ? largest : sum / count;
}
