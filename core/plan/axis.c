/* Checks a sliding window's size, stride, dilation and padding, and counts its outputs. */
#include "base/arith.h"
#include "base/error.h"
#include "plan/problem.h"

#include <inttypes.h>

/* One axis of a convi_window_desc, with its names for messages. */
typedef struct request {
    const char *name, *before_name, *after_name;
    int64_t size, taps, stride, dilation, before, after, output_pad;
    conv_padding padding;
    bool ceil_mode;
} request;

static conv_status check_range(const char *what, const char *which, int64_t value, int64_t min)
{
    if (value < min)
        return convi_fail(CONV_ERR_ARGUMENT, "the %s %s is %" PRId64 "; it must be at least %d",
                          which, what, value, (int)min);
    if (value > CONVI_MAX_EXTENT)
        return convi_fail(CONV_ERR_ARGUMENT, "the %s %s, %" PRId64 ", overflows", which, what,
                          value);
    return CONV_OK;
}

static conv_status check_axis(const request *r)
{
    if ((unsigned)r->padding > CONV_PAD_SAME)
        return convi_fail(CONV_ERR_ARGUMENT, "the kind of padding, %d, is unknown",
                          (int)r->padding);
    conv_status status = check_range("window size", r->name, r->taps, 1);
    if (status == CONV_OK)
        status = check_range("stride", r->name, r->stride, 1);
    if (status == CONV_OK)
        status = check_range("dilation", r->name, r->dilation, 1);
    if (status == CONV_OK)
        status = check_range("padding", r->before_name, r->before, 0);
    if (status == CONV_OK)
        status = check_range("padding", r->after_name, r->after, 0);
    if (status != CONV_OK)
        return status;
    if (r->taps - 1 > (CONVI_MAX_EXTENT - 1) / r->dilation)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the %s window, %" PRId64 " taps with dilation %" PRId64 ", overflows",
                          r->name, r->taps, r->dilation);
    if (r->padding == CONV_PAD_SAME && (r->before != 0 || r->after != 0))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the padding is CONV_PAD_SAME, but %s %" PRId64 " and %s %" PRId64
                          " are given too",
                          r->before_name, r->before, r->after_name, r->after);
    return CONV_OK;
}

/* The window's extent in pixels, for a request that has been checked. */
static int64_t span_of(const request *r)
{
    return (r->taps - 1) * r->dilation + 1;
}

static int64_t padding_of(const request *r)
{
    return r->padding == CONV_PAD_SAME ? span_of(r) - 1 : r->before + r->after;
}

/* A stride or a dilation that has no effect becomes 1, which more algorithms accept. */
static convi_axis make_axis(const request *r, bool uses_stride)
{
    return (convi_axis){.taps = (ptrdiff_t)r->taps,
                        .stride = uses_stride ? (ptrdiff_t)r->stride : 1,
                        .dilation = r->taps > 1 ? (ptrdiff_t)r->dilation : 1,
                        .pad =
                            (ptrdiff_t)(r->padding == CONV_PAD_SAME ? span_of(r) / 2 : r->before)};
}

/* With `ceil_mode`, the last window may stick out by less than a stride, even as the first. */
static conv_status count_windows(const request *r, convi_axis *axis, ptrdiff_t *outputs)
{
    const bool ceil_mode = r->ceil_mode && r->padding == CONV_PAD_EXPLICIT;
    const int64_t span = span_of(r), padded = r->size + padding_of(r);
    const int64_t spare = padded - span + (ceil_mode ? r->stride - 1 : 0);
    if (spare < 0)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the %s window spans %" PRId64 " pixels, but the input has %" PRId64
                          ", or %" PRId64 " with its padding",
                          r->name, span, r->size, padded);
    *outputs = (ptrdiff_t)(spare / r->stride + 1);
    *outputs -= ceil_mode && (*outputs - 1) * r->stride - r->before >= r->size;
    *axis = make_axis(r, *outputs > 1);
    return CONV_OK;
}

/* Returns the index of a window that lies wholly in the padding, or -1. */
static ptrdiff_t find_empty_window(const convi_axis *axis, ptrdiff_t size, ptrdiff_t outputs)
{
    if (axis->pad >= convi_window_span(axis))
        return 0;
    if ((outputs - 1) * axis->stride - axis->pad >= size)
        return outputs - 1;
    /* A dilation may skip the whole input. The taps' positions repeat within `size` windows. */
    for (ptrdiff_t i = 0; axis->dilation > size && i < convi_min(outputs, size + 1); i++) {
        const ptrdiff_t before = axis->pad - i * axis->stride;
        if (before > 0 && convi_round_up(before, axis->dilation) - before >= size)
            return i;
    }
    return -1;
}

static conv_status count_pooled(const request *r, bool has_border, convi_axis *axis,
                                ptrdiff_t *after, ptrdiff_t *outputs)
{
    const conv_status status = count_windows(r, axis, outputs);
    if (status != CONV_OK)
        return status;

    *after = (ptrdiff_t)padding_of(r) - axis->pad;
    const ptrdiff_t empty = has_border ? -1 : find_empty_window(axis, (ptrdiff_t)r->size, *outputs);
    if (empty >= 0)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "%s window %td lies wholly in the padding: it spans %" PRId64
                          " pixels, and the input has %" PRId64 ", with %s padding %td and %s %td",
                          r->name, empty, span_of(r), r->size, r->before_name, axis->pad,
                          r->after_name, *after);
    return CONV_OK;
}

static conv_status count_transposed(const request *r, convi_axis *axis, ptrdiff_t *outputs)
{
    const int64_t output_pad = r->output_pad;
    const conv_status status = check_range("output padding", r->name, output_pad, 0);
    if (status != CONV_OK)
        return status;
    if (output_pad >= r->stride && output_pad >= r->dilation)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the %s output padding is %" PRId64 "; it must be less than the stride, "
                          "%" PRId64 ", or the dilation, %" PRId64,
                          r->name, output_pad, r->stride, r->dilation);
    if (r->size - 1 > CONVI_MAX_EXTENT / r->stride)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the %s output, of %" PRId64 " pixels with stride %" PRId64 ", overflows",
                          r->name, r->size, r->stride);

    const int64_t whole = (r->size - 1) * r->stride + span_of(r) + output_pad;
    if (padding_of(r) >= whole)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the %s padding, %" PRId64 " in all, leaves none of the %" PRId64
                          " outputs",
                          r->name, padding_of(r), whole);
    *outputs = (ptrdiff_t)(whole - padding_of(r));
    *axis = make_axis(r, r->size > 1);
    return CONV_OK;
}

static conv_status read_axis(const convi_problem *p, const request *r, convi_axis *axis,
                             ptrdiff_t *pooling_pad_after, ptrdiff_t *outputs)
{
    const conv_status status = check_axis(r);
    if (status != CONV_OK)
        return status;
    switch (p->kind) {
    case CONVI_CONVOLUTION:
    case CONVI_RANK:
        return count_windows(r, axis, outputs);
    case CONVI_POOLING:
        return count_pooled(r, p->pooling.has_border, axis, pooling_pad_after, outputs);
    case CONVI_TRANSPOSED:
        return count_transposed(r, axis, outputs);
    case CONVI_RESIZE:
        break;
    }
    __builtin_unreachable();
}

static conv_status read_depth(const convi_window_desc *d, convi_problem *p)
{
    const conv_depth_window *w = &d->depth_window;
    const request z = {"depth",
                       "front",
                       "back",
                       p->in.d,
                       d->depth,
                       w->stride ? w->stride : 1,
                       w->dilation ? w->dilation : 1,
                       w->pad_front,
                       w->pad_back,
                       d->output_pad_z,
                       d->padding,
                       d->ceil_mode};
    if (p->in.d > 0)
        return read_axis(p, &z, &p->z, &p->pooling.pad_back, &p->out.d);
    p->z = (convi_axis){1, 1, 1, 0};
    if ((uint64_t)d->depth <= 1 && z.stride == 1 && z.dilation == 1 &&
        (z.before | z.after | z.output_pad) == 0)
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT,
                      "`volume` is 0, but the window has a depth of %" PRId64
                      ", with stride %" PRId64 ", dilation %" PRId64 ", padding %" PRId64
                      " and %" PRId64 ", and output padding %" PRId64,
                      z.taps, z.stride, z.dilation, z.before, z.after, z.output_pad);
}

conv_status convi_axes_read(const convi_window_desc *d, convi_problem *p)
{
    const conv_window *w = &d->window;
    const request y = {"vertical",    "top",           "bottom",      p->in.h,
                       d->height,     w->stride_y,     w->dilation_y, w->pad_top,
                       w->pad_bottom, d->output_pad_y, d->padding,    d->ceil_mode};
    const request x = {"horizontal", "left",          "right",       p->in.w,
                       d->width,     w->stride_x,     w->dilation_x, w->pad_left,
                       w->pad_right, d->output_pad_x, d->padding,    d->ceil_mode};
    conv_status status = read_depth(d, p);
    if (status == CONV_OK)
        status = read_axis(p, &y, &p->y, &p->pooling.pad_bottom, &p->out.h);
    return status == CONV_OK ? read_axis(p, &x, &p->x, &p->pooling.pad_right, &p->out.w) : status;
}
