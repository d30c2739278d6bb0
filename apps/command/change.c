/* Computes where the output's pixel grid lies on the input's, from the window geometry. */
#include "change.h"

/* An output pixel lies at the centre of its window. */
static grid_axis axis_of(int64_t taps, int64_t dilation, int64_t pad, int64_t stride)
{
    return (grid_axis){(double)(taps - 1) * (double)dilation / 2 - (double)pad, (double)stride};
}

/* Without a stride, the default padding keeps the input's grid, for a kernel of even size too. */
static grid_axis same_axis_of(int64_t taps, int64_t dilation, int64_t stride)
{
    const int64_t extent = (taps - 1) * dilation + 1;
    return stride == 1 ? (grid_axis){0, 1} : axis_of(taps, dilation, extent / 2, stride);
}

static pixel_grid grid_of(const conv_window *window, int64_t height, int64_t width)
{
    return (pixel_grid){.y = axis_of(height, window->dilation_y, window->pad_top, window->stride_y),
                        .x =
                            axis_of(width, window->dilation_x, window->pad_left, window->stride_x)};
}

int64_t filter_taps(const conv_desc *desc, int from_last)
{
    const conv_tensor *weights = &desc->weights;
    const conv_tensor *const factors[] = {&desc->row, &desc->column, &desc->tube};

    return weights->rank ? weights->size[weights->rank - 1 - from_last]
                         : factors[from_last]->size[0];
}

image_change change_by_filter(const conv_desc *desc)
{
    const conv_tensor *weights = &desc->weights;
    const conv_window *window = &desc->window;
    const conv_depth_window *deep = &desc->depth_window;
    const int64_t rank = weights->rank, height = filter_taps(desc, 1), width = filter_taps(desc, 0);
    image_change change = {.grid = grid_of(window, height, width)};

    if (desc->padding == CONV_PAD_SAME)
        change.grid = (pixel_grid){.y = same_axis_of(height, window->dilation_y, window->stride_y),
                                   .x = same_axis_of(width, window->dilation_x, window->stride_x)};
    if (desc->volume)
        change.grid.z =
            desc->padding == CONV_PAD_SAME
                ? same_axis_of(filter_taps(desc, 2), deep->dilation, deep->stride)
                : axis_of(filter_taps(desc, 2), deep->dilation, deep->pad_front, deep->stride);
    change.mixes_bands = rank >= 4 && (weights->size[1] != 1 || weights->size[0] != desc->groups);
    return change;
}

image_change change_by_pooling(const conv_pool_desc *desc, const conv_tensor *source)
{
    image_change change = {.grid = grid_of(&desc->window, desc->height, desc->width)};
    const conv_depth_window *deep = &desc->depth_window;
    const int64_t *size = source->size + desc->volume, depth = source->size[AXIS_H];

    if (desc->volume)
        change.grid.z = desc->depth == CONV_POOL_GLOBAL
                            ? axis_of(depth, 1, 0, depth)
                            : axis_of(desc->depth, deep->dilation, deep->pad_front, deep->stride);
    if (desc->height == CONV_POOL_GLOBAL)
        change.grid.y = axis_of(size[AXIS_H], 1, 0, size[AXIS_H]);
    if (desc->width == CONV_POOL_GLOBAL)
        change.grid.x = axis_of(size[AXIS_W], 1, 0, size[AXIS_W]);
    return change;
}
