/* Decides how alpha is treated, and resamples an alpha channel that is copied to the output. */
#include "alpha.h"

#include <string.h>

bool alpha_choose(result *out, const image *source, operation_kind kind)
{
    result_settings *settings = &out->settings;

    out->copies_alpha =
        image_alpha_channel(source) >= 0 &&
        (settings->keep_alpha || (kind == OPERATION_COPIES_ALPHA && !settings->plain_alpha));
    settings->keep_alpha = out->copies_alpha;
    return image_alpha_channel(source) >= 0 && kind == OPERATION_SMOOTHS && !out->copies_alpha &&
           !settings->plain_alpha && !source->meta.premultiplied && !out->format->needs_colours;
}

/* Along one axis, output i takes the alpha of input first + i * stride. */
typedef struct sampling {
    int64_t first, stride, size;
    bool wraps;
} sampling;

/* `from_last` is 0 for x, 1 for y and 2 for z. */
static sampling sampling_of(const conv_desc *desc, int from_last, int64_t inputs, int64_t outputs)
{
    const conv_window *w = &desc->window;
    const conv_depth_window axes[] = {{w->stride_x, w->dilation_x, w->pad_left, w->pad_right},
                                      {w->stride_y, w->dilation_y, w->pad_top, w->pad_bottom},
                                      desc->depth_window};
    const conv_depth_window axis = axes[from_last];
    const int64_t middle = ((filter_taps(desc, from_last) - 1) * axis.dilation + 1) / 2;
    const bool is_aligned =
        desc->padding == CONV_PAD_SAME || (axis.stride == 1 && inputs == outputs);

    return (sampling){is_aligned ? 0 : middle - axis.pad_front, axis.stride, inputs,
                      desc->border == CONV_BORDER_WRAP};
}

static int64_t nearest(sampling axis, int64_t output)
{
    const int64_t index = axis.first + output * axis.stride;

    if (axis.wraps)
        return (index % axis.size + axis.size) % axis.size;
    return index < 0 ? 0 : index < axis.size ? index : axis.size - 1;
}

/* The source's page whose alpha an output page takes. */
static int64_t nearest_page(const result *out, const conv_desc *desc, int64_t page)
{
    const stack_axes *in = &out->stack;

    if (!desc->volume)
        return page;
    const int64_t depth = out->target.size[AXIS_N] / in->outer / in->inner,
                  slice = page / in->inner;
    const int64_t z = nearest(sampling_of(desc, 2, in->depth, depth), slice % depth);
    return (slice / depth * in->depth + z) * in->inner + page % in->inner;
}

bool alpha_copy(result *out, const conv_desc *desc)
{
    const bool keeps_bands = out->target.size[AXIS_C] == out->source->view.size[AXIS_C];

    if (!out->copies_alpha || out->drops_alpha || !(out->source->has_alpha || keeps_bands))
        return true;
    const conv_tensor from =
        conv_tensor_slice(out->source->view, AXIS_C, image_alpha_channel(out->source), 1);
    const int64_t *to = out->target.size, size[4] = {to[AXIS_N], 1, to[AXIS_H], to[AXIS_W]};
    const sampling down = sampling_of(desc, 1, from.size[AXIS_H], size[AXIS_H]);
    const sampling across = sampling_of(desc, 0, from.size[AXIS_W], size[AXIS_W]);
    const size_t bytes = sample_bytes(from.type);

    if (memcmp(size, from.size, sizeof size) == 0 && down.stride == 1 && across.stride == 1 &&
        desc->depth_window.stride <= 1) {
        out->alpha.view = from;
        return true;
    }
    if (!out->alpha.storage && !image_allocate(&out->alpha, from.type, size, INT64_MAX))
        return false;
    for (int64_t n = 0; n < size[AXIS_N]; n++) {
        for (int64_t y = 0; y < size[AXIS_H]; y++) {
            const char *row = view_row(&from, nearest_page(out, desc, n), 0, nearest(down, y));
            char *next = view_row(&out->alpha.view, n, 0, y);
            for (int64_t x = 0; x < size[AXIS_W]; x++, next += bytes)
                memcpy(next, row + nearest(across, x) * from.stride[AXIS_W], bytes);
        }
    }
    return true;
}
