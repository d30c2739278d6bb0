/* Checks a description against its tensors. This is the one place where its sizes can overflow. */
#include "plan/problem.h"

#include "base/error.h"

#include <inttypes.h>

/* What the caller said about one axis. */
typedef struct axis_request {
    const char *name, *before_name, *after_name;
    int64_t size, taps, stride, dilation, before, after;
} axis_request;

static conv_status check_range(const char *what, const char *which, int64_t value, int64_t least)
{
    if (value < least)
        return convi_fail(CONV_ERR_ARGUMENT, "the %s %s is %" PRId64 "; it must be at least %d",
                          which, what, value, (int)least);
    if (value > CONVI_MAX_EXTENT)
        return convi_fail(CONV_ERR_ARGUMENT, "the %s %s, %" PRId64 ", overflows", which, what,
                          value);
    return CONV_OK;
}

static conv_status check_axis(const axis_request *r, conv_padding padding)
{
    conv_status status = check_range("stride", r->name, r->stride, 1);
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
    if (padding == CONV_PAD_SAME && (r->before != 0 || r->after != 0))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the padding is CONV_PAD_SAME, but %s %" PRId64 " and %s %" PRId64
                          " are given too",
                          r->before_name, r->before, r->after_name, r->after);
    return CONV_OK;
}

static conv_status read_axis(const axis_request *r, conv_padding padding, convi_axis *axis,
                             ptrdiff_t *outputs)
{
    const conv_status status = check_axis(r, padding);
    if (status != CONV_OK)
        return status;

    const bool same = padding == CONV_PAD_SAME;
    const int64_t span = (r->taps - 1) * r->dilation + 1;
    const int64_t padded = r->size + (same ? span - 1 : r->before + r->after);
    if (span > padded)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the %s window spans %" PRId64 " pixels, but the input has %" PRId64
                          ", or %" PRId64 " with its padding",
                          r->name, span, r->size, padded);
    *outputs = (ptrdiff_t)((padded - span) / r->stride + 1);
    /* A step that is never taken becomes 1, which more algorithms accept. */
    *axis = (convi_axis){.taps = (ptrdiff_t)r->taps,
                         .stride = *outputs > 1 ? (ptrdiff_t)r->stride : 1,
                         .dilation = r->taps > 1 ? (ptrdiff_t)r->dilation : 1,
                         .pad = (ptrdiff_t)(same ? span / 2 : r->before)};
    return CONV_OK;
}

static conv_status read_constant(const char *name, const conv_tensor *tensor, bool rank_is_right,
                                 const char *ranks, convi_layout *layout)
{
    if (!rank_is_right)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has rank %" PRId64 "; it must be %s", name,
                          tensor->rank, ranks);
    if (tensor->memory == CONV_DEVICE)
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be in host memory", name);
    return convi_layout_read(name, tensor, layout);
}

/* Gives the sizes that the kernel would have as 4-D weights, and the groups that go with them. */
static conv_status read_kernel(const conv_desc *desc, ptrdiff_t channels, convi_layout *kernel,
                               int64_t *groups)
{
    const int64_t rank = desc->weights.rank;
    const bool separable = desc->column.rank != 0 || desc->row.rank != 0;
    if (separable == (rank != 0))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "give either the weights or a column and a row; %s are given",
                          separable ? "both" : "neither");

    conv_status status;
    if (separable) {
        convi_layout column = {0};
        status = read_constant("the column", &desc->column, desc->column.rank == 1, "1", &column);
        if (status == CONV_OK)
            status = read_constant("the row", &desc->row, desc->row.rank == 1, "1", kernel);
        kernel->h = column.w;
    } else {
        status = read_constant("the weights tensor", &desc->weights, rank == 2 || rank == 4,
                               "2 or 4", kernel);
    }
    *groups = desc->groups;
    if (status != CONV_OK || rank == 4)
        return status;

    if (desc->groups != 1 && desc->groups != channels)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "%" PRId64 " groups need 4-D weights: this kernel filters each of the "
                          "%td channels alike",
                          desc->groups, channels);
    *groups = kernel->n = channels;
    return CONV_OK;
}

static conv_status check_groups(int64_t groups, ptrdiff_t channels, const convi_layout *kernel)
{
    if (groups < 1 || channels % groups != 0 || kernel->n % groups != 0)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "%" PRId64 " groups do not divide both the %td input channels and the "
                          "%td filters",
                          groups, channels, kernel->n);
    if (kernel->c != channels / groups)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the weights are " CONVI_SIZES ", for %td channels per group, but the "
                          "input has %td channels in %" PRId64 " groups",
                          CONVI_SIZES_OF(kernel), kernel->c, channels, groups);
    return CONV_OK;
}

static conv_status check_bias(const conv_tensor *bias, ptrdiff_t filters)
{
    if (bias->rank == 0)
        return CONV_OK;
    convi_layout layout;
    const conv_status status = read_constant("the bias", bias, bias->rank == 1, "1", &layout);
    if (status == CONV_OK && layout.w != filters)
        return convi_fail(CONV_ERR_ARGUMENT, "the bias has %td values for %td output channels",
                          layout.w, filters);
    return status;
}

static conv_status check_settings(const conv_desc *desc)
{
    if ((unsigned)desc->padding > CONV_PAD_SAME)
        return convi_fail(CONV_ERR_ARGUMENT, "the kind of padding, %d, is unknown",
                          (int)desc->padding);
    if ((unsigned)desc->border > CONV_BORDER_WRAP)
        return convi_fail(CONV_ERR_ARGUMENT, "the border, %d, is unknown", (int)desc->border);
    if (!(desc->clamp_min <= desc->clamp_max))
        return convi_fail(CONV_ERR_ARGUMENT, "the clamp, from %g to %g, holds no value",
                          desc->clamp_min, desc->clamp_max);
    return CONV_OK;
}

/* Fills all that follows from the description and the input, the output's sizes included. */
static conv_status read_geometry(const conv_desc *desc, const conv_tensor *input, convi_problem *p)
{
    *p = (convi_problem){.border = desc->border,
                         .border_value = desc->border_value,
                         .clamp_min = desc->clamp_min,
                         .clamp_max = desc->clamp_max,
                         .workspace_limit = SIZE_MAX};
    convi_layout kernel = {0};
    int64_t groups = 0;
    conv_status status = check_settings(desc);
    if (status == CONV_OK)
        status = convi_layout_read("the input", input, &p->in);
    if (status == CONV_OK)
        status = read_kernel(desc, p->in.c, &kernel, &groups);
    if (status == CONV_OK)
        status = check_groups(groups, p->in.c, &kernel);
    if (status == CONV_OK)
        status = check_bias(&desc->bias, kernel.n);
    if (status != CONV_OK)
        return status;

    const conv_window *w = &desc->window;
    const axis_request y = {"vertical",  "top",         "bottom",   p->in.h,      kernel.h,
                            w->stride_y, w->dilation_y, w->pad_top, w->pad_bottom};
    const axis_request x = {"horizontal", "left",        "right",     p->in.w,     kernel.w,
                            w->stride_x,  w->dilation_x, w->pad_left, w->pad_right};
    p->groups = (ptrdiff_t)groups;
    p->out.n = p->in.n;
    p->out.c = kernel.n;
    status = read_axis(&y, desc->padding, &p->y, &p->out.h);
    if (status == CONV_OK)
        status = read_axis(&x, desc->padding, &p->x, &p->out.w);
    return status;
}

static conv_status expect_sizes(const char *name, const convi_layout *given,
                                const convi_layout *needed)
{
    if (convi_same_sizes(given, needed))
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT,
                      "%s is " CONVI_SIZES " (N, C, H, W), but this convolution gives " CONVI_SIZES,
                      name, CONVI_SIZES_OF(given), CONVI_SIZES_OF(needed));
}

conv_status convi_desc_read(const conv_desc *given, conv_desc *desc)
{
    if (!given)
        return convi_fail_null("the description");
    *desc = (conv_desc)CONV_DESC_INIT;
    return convi_struct_read("conv_desc", given, desc, sizeof *desc);
}

conv_status convi_problem_read(const conv_desc *desc, const conv_tensor *input,
                               const conv_tensor *output, convi_problem *problem)
{
    conv_status status = read_geometry(desc, input, problem);
    const convi_layout needed = problem->out;
    if (status == CONV_OK)
        status = convi_layout_read_output("the output", output, &problem->out);
    if (status == CONV_OK)
        status = expect_sizes("the output", &problem->out, &needed);
    problem->has_residual = desc->residual.rank != 0;
    if (status == CONV_OK && problem->has_residual)
        status = convi_layout_read("the residual", &desc->residual, &problem->residual);
    if (status == CONV_OK && problem->has_residual)
        status = expect_sizes("the residual", &problem->residual, &needed);
    return status;
}

conv_status conv_desc_output_size(const conv_desc *desc, const conv_tensor *input, int64_t size[4])
{
    if (!size)
        return convi_fail_null("the array of sizes");
    conv_desc known;
    convi_problem problem;
    conv_status status = convi_desc_read(desc, &known);
    if (status == CONV_OK)
        status = read_geometry(&known, input, &problem);
    if (status != CONV_OK)
        return status;
    size[0] = problem.out.n;
    size[1] = problem.out.c;
    size[2] = problem.out.h;
    size[3] = problem.out.w;
    return CONV_OK;
}
