/* The one-call functions that people know by name. Each only fills in a description. */
#include <conv/filter.h>
#include <conv/pool.h>

#include "base/error.h"

#include <stdbool.h>

conv_status conv_filter(const float *kernel, int64_t height, int64_t width, conv_border border,
                        const conv_tensor *input, const conv_tensor *output)
{
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_matrix(kernel, height, width);
    desc.padding = CONV_PAD_SAME;
    desc.border = border;
    return conv_convolve(&desc, input, output);
}

conv_status conv_filter_separable(const float *column, int64_t height, const float *row,
                                  int64_t width, conv_border border, const conv_tensor *input,
                                  const conv_tensor *output)
{
    conv_desc desc = CONV_DESC_INIT;
    desc.column = conv_tensor_vector(column, height);
    desc.row = conv_tensor_vector(row, width);
    desc.padding = CONV_PAD_SAME;
    desc.border = border;
    return conv_convolve(&desc, input, output);
}

static conv_status box(bool is_volume, int64_t depth, int64_t height, int64_t width,
                       conv_border border, const conv_tensor *input, const conv_tensor *output)
{
    /* A pooling would take this size for that of the input. */
    if (depth == CONV_POOL_GLOBAL || height == CONV_POOL_GLOBAL || width == CONV_POOL_GLOBAL)
        return convi_fail(CONV_ERR_ARGUMENT, "a side of the box is -1; it must be at least 1");
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    desc.volume = is_volume;
    desc.depth = depth;
    desc.height = height;
    desc.width = width;
    desc.padding = CONV_PAD_SAME;
    desc.has_border = 1;
    desc.border = border;
    return conv_pool(&desc, input, output);
}

conv_status conv_box(int64_t height, int64_t width, conv_border border, const conv_tensor *input,
                     const conv_tensor *output)
{
    return box(false, 0, height, width, border, input, output);
}

conv_status conv_box_3d(int64_t depth, int64_t height, int64_t width, conv_border border,
                        const conv_tensor *input, const conv_tensor *output)
{
    return box(true, depth, height, width, border, input, output);
}

conv_status conv_median(int64_t height, int64_t width, conv_border border, const conv_tensor *input,
                        const conv_tensor *output)
{
    return conv_morphology(CONV_RANK_MEDIAN, NULL, height, width, border, input, output);
}

conv_status conv_morphology(conv_rank rank, const uint8_t *footprint, int64_t height, int64_t width,
                            conv_border border, const conv_tensor *input, const conv_tensor *output)
{
    conv_rank_desc desc = CONV_RANK_DESC_INIT;
    desc.rank = rank;
    desc.border = border;
    desc.height = height;
    desc.width = width;
    if (footprint)
        desc.footprint = conv_tensor_dense(footprint, CONV_U8, 2, (const int64_t[]){height, width});
    return conv_rank_filter(&desc, input, output);
}

conv_status conv_resize(conv_interpolation method, const conv_tensor *input,
                        const conv_tensor *output)
{
    conv_resize_desc desc = CONV_RESIZE_DESC_INIT;
    desc.method = method;
    return conv_resize_with(&desc, input, output);
}
