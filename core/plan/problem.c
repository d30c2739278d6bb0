/* Checks a convolution against its tensors. Past this point its sizes cannot overflow. */
#include "plan/problem.h"

#include "base/error.h"
#include "base/input_limits.h"

#include <inttypes.h>
#include <stdio.h>

static conv_status read_constant(const char *name, const conv_tensor *tensor, bool rank_is_right,
                                 const char *ranks, convi_layout *layout)
{
    if (!rank_is_right)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has rank %" PRId64 "; it must be %s", name,
                          tensor->rank, ranks);
    if (tensor->memory == CONV_DEVICE)
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be in host memory", name);
    /* Of the constants, only a volume's weights have an odd rank above 1. */
    return convi_layout_read_as(name, tensor, tensor->rank == 3 || tensor->rank == 5, layout);
}

/* Gives the sizes of the outer product of a column, a row and, for a volume, a tube. */
static conv_status read_factors(const conv_desc *desc, convi_layout *kernel)
{
    convi_layout column = {0}, tube = {0};
    conv_status status =
        read_constant("the column", &desc->column, desc->column.rank == 1, "1", &column);
    if (status == CONV_OK)
        status = read_constant("the row", &desc->row, desc->row.rank == 1, "1", kernel);
    if (status == CONV_OK && (desc->volume || desc->tube.rank != 0))
        status = read_constant("the tube", &desc->tube, desc->volume && desc->tube.rank == 1,
                               desc->volume ? "1 for a volume" : "0 unless `volume` is 1", &tube);
    kernel->h = column.w;
    kernel->d = tube.w;
    return status;
}

/* Gives the sizes that the kernel would have as 4-D weights, and the groups that go with them. */
static conv_status read_kernel(const conv_desc *desc, ptrdiff_t channels, convi_layout *kernel,
                               int64_t *groups)
{
    const int64_t rank = desc->weights.rank;
    const bool separable = desc->column.rank != 0 || desc->row.rank != 0 || desc->tube.rank != 0;
    if (separable == (rank != 0))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "give either the weights or a column and a row; %s are given",
                          separable ? "both" : "neither");

    const int64_t axes = 2 + desc->volume;
    const conv_status status =
        separable
            ? read_factors(desc, kernel)
            : read_constant("the weights tensor", &desc->weights, rank == axes || rank == axes + 2,
                            desc->volume ? "3 or 5 for a volume"
                                         : "2 or 4 for an image, or else `volume` must be 1",
                            kernel);
    *groups = desc->groups;
    if (status != CONV_OK || rank >= 4)
        return status;

    if (desc->groups != 1 && desc->groups != channels)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "%" PRId64 " groups need %d-D weights: this kernel filters each of the "
                          "%td channels alike",
                          desc->groups, (int)axes + 2, channels);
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

/* From the sizes of transposed weights to those of ordinary ones. */
static conv_status exchange_channels(int64_t groups, ptrdiff_t channels, convi_layout *kernel)
{
    if (groups < 1 || kernel->n != channels || channels % groups != 0)
        return convi_fail(
            CONV_ERR_ARGUMENT,
            "transposed weights are [c][k / groups]%s[kh][kw], but these are " CONVI_SIZES
            ", and the input has %td channels in %" PRId64 " groups",
            kernel->d > 0 ? "[kd]" : "", CONVI_SIZES_OF(kernel), channels, groups);
    kernel->n = kernel->c * (ptrdiff_t)groups;
    kernel->c = channels / (ptrdiff_t)groups;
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

static double border_value_of(const conv_desc *desc)
{
    return desc->border_value_f64 != 0 ? desc->border_value_f64 : desc->border_value;
}

static conv_status check_settings(const conv_desc *desc)
{
    if ((unsigned)desc->border > CONV_BORDER_WRAP)
        return convi_fail(CONV_ERR_ARGUMENT, "the border, %d, is unknown", (int)desc->border);
    if (!islessequal(desc->clamp_min, desc->clamp_max))
        return convi_fail(CONV_ERR_ARGUMENT, "the clamp, from %g to %g, holds no value",
                          desc->clamp_min, desc->clamp_max);
    if (!desc->transposed && (desc->output_pad_y != 0 || desc->output_pad_x != 0))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the output padding is %" PRId64 "x%" PRId64
                          ", but the convolution is not transposed",
                          desc->output_pad_y, desc->output_pad_x);
    if (!desc->transposed && desc->output_pad_z != 0)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the output padding is %" PRId64
                          " slices, but the convolution is not transposed",
                          desc->output_pad_z);
    if (desc->transposed && (desc->padding == CONV_PAD_SAME ||
                             desc->border != CONV_BORDER_CONSTANT || border_value_of(desc) != 0))
        return convi_fail(
            CONV_ERR_ARGUMENT,
            "a transposed convolution needs explicit padding and a constant border of 0");
    return CONV_OK;
}

/* Writes "YxX" or, for a volume, "ZxYxX". Returns `text`. */
static const char *format_sides(const convi_problem *p, ptrdiff_t z, ptrdiff_t y, ptrdiff_t x,
                                char text[CONVI_SIZES_BYTES])
{
    const int used = p->in.d > 0 ? snprintf(text, CONVI_SIZES_BYTES, "%tdx", z) : 0;
    snprintf(text + used, (size_t)(CONVI_SIZES_BYTES - used), "%tdx%td", y, x);
    return text;
}

static conv_status check_limits(const conv_desc *desc, const convi_problem *p)
{
    const double depth = (double)p->z.taps, height = (double)p->y.taps, width = (double)p->x.taps;
    const bool is_separable = desc->weights.rank == 0;
    char text[CONVI_SIZES_BYTES];
    if ((is_separable ? fmax(depth, fmax(height, width)) : depth * height * width) > CONVI_MAX_TAPS)
        return convi_fail(CONV_ERR_ARGUMENT, "the kernel is %s; the limit is %d taps%s",
                          format_sides(p, p->z.taps, p->y.taps, p->x.taps, text), CONVI_MAX_TAPS,
                          is_separable ? " a side" : "");
    if (desc->transposed &&
        (double)p->z.stride * (double)p->y.stride * (double)p->x.stride > CONVI_MAX_PHASES)
        return convi_fail(
            CONV_ERR_ARGUMENT, "the transposed strides are %s; the limit on their product is %d",
            format_sides(p, p->z.stride, p->y.stride, p->x.stride, text), CONVI_MAX_PHASES);
    return CONV_OK;
}

conv_status convi_problem_read_input(const conv_tensor *input, int64_t volume,
                                     convi_problem *problem)
{
    if (volume != 0 && volume != 1)
        return convi_fail(CONV_ERR_ARGUMENT, "`volume` is %" PRId64 "; it must be 0 or 1", volume);
    const conv_status status = convi_layout_read_as("the input", input, volume, &problem->in);
    if (status == CONV_OK && volume && input->rank < 3)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "`volume` is 1, but the input is a flat %tdx%td image of rank %" PRId64
                          "; a volume has rank 3 to 5",
                          problem->in.h, problem->in.w, input->rank);
    return status;
}

conv_status convi_convolution_geometry(const conv_desc *desc, const conv_tensor *input,
                                       convi_problem *p)
{
    *p = (convi_problem){.kind = desc->transposed ? CONVI_TRANSPOSED : CONVI_CONVOLUTION,
                         .border = desc->border,
                         .epilogue.activation = {desc->clamp_min, desc->clamp_max},
                         .workspace_limit = SIZE_MAX};
    convi_layout kernel = {0};
    int64_t groups = 0;
    conv_status status = check_settings(desc);
    if (status == CONV_OK)
        status = convi_problem_read_input(input, desc->volume, p);
    if (status == CONV_OK)
        status = read_kernel(desc, p->in.c, &kernel, &groups);
    if (status == CONV_OK && desc->transposed && desc->weights.rank >= 4)
        status = exchange_channels(groups, p->in.c, &kernel);
    if (status == CONV_OK)
        status = check_groups(groups, p->in.c, &kernel);
    if (status == CONV_OK)
        status = check_bias(&desc->bias, kernel.n);
    if (status != CONV_OK)
        return status;

    p->groups = (ptrdiff_t)groups;
    p->out.n = p->in.n;
    p->out.c = kernel.n;
    const convi_window_desc window = {
        desc->window,       desc->padding, kernel.h,           kernel.w, desc->output_pad_y,
        desc->output_pad_x, false,         desc->depth_window, kernel.d, desc->output_pad_z};
    status = convi_axes_read(&window, p);
    return status == CONV_OK ? check_limits(desc, p) : status;
}

static conv_status expect_sizes(const char *name, const convi_layout *given,
                                const convi_layout *needed)
{
    if (convi_same_sizes(given, needed))
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT,
                      "%s is " CONVI_SIZES " (N, C, %sH, W), but this operation gives " CONVI_SIZES,
                      name, CONVI_SIZES_OF(given), given->d > 0 ? "D, " : "",
                      CONVI_SIZES_OF(needed));
}

conv_status convi_problem_read_output(const conv_tensor *output, convi_problem *problem)
{
    const convi_layout needed = problem->out;
    const conv_status status =
        convi_layout_read_output("the output", output, needed.d > 0, &problem->out);
    if (problem->in.type == CONV_F64 || problem->out.type == CONV_F64)
        problem->compute_type = CONV_F64;
    return status == CONV_OK ? expect_sizes("the output", &problem->out, &needed) : status;
}

conv_status convi_problem_output_size(const convi_problem *problem, bool is_volume, int64_t *size)
{
    const convi_layout *out = &problem->out;
    if (!size)
        return convi_fail_null("the array of sizes");
    if (is_volume != (out->d > 0))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the output is " CONVI_SIZES ", but %d sizes are asked for",
                          CONVI_SIZES_OF(out), 4 + is_volume);
    *size++ = out->n;
    *size++ = out->c;
    if (is_volume)
        *size++ = out->d;
    *size++ = out->h;
    *size = out->w;
    return CONV_OK;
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
    conv_status status = convi_convolution_geometry(desc, input, problem);
    if (status == CONV_OK)
        status = convi_problem_read_output(output, problem);
    problem->epilogue.has_residual = desc->residual.rank != 0;
    if (status == CONV_OK && problem->epilogue.has_residual)
        status = convi_layout_read_as("the residual", &desc->residual, desc->volume,
                                      &problem->epilogue.residual);
    if (status == CONV_OK && problem->epilogue.has_residual)
        status = expect_sizes("the residual", &problem->epilogue.residual, &problem->out);
    if (status != CONV_OK)
        return status;
    if (problem->epilogue.has_residual && problem->epilogue.residual.type == CONV_F64)
        problem->compute_type = CONV_F64;
    problem->border_value = convi_round_real(problem, border_value_of(desc));
    return convi_missing_read(
        desc->missing, desc->missing_value_f64 != 0 ? desc->missing_value_f64 : desc->missing_value,
        problem);
}

static conv_status find_output_size(const conv_desc *desc, const conv_tensor *input, bool is_volume,
                                    int64_t *size)
{
    conv_desc known;
    convi_problem problem;
    conv_status status = convi_desc_read(desc, &known);
    if (status == CONV_OK)
        status = convi_convolution_geometry(&known, input, &problem);
    return status == CONV_OK ? convi_problem_output_size(&problem, is_volume, size) : status;
}

conv_status conv_desc_output_size(const conv_desc *desc, const conv_tensor *input, int64_t size[4])
{
    return find_output_size(desc, input, false, size);
}

conv_status conv_desc_output_size_3d(const conv_desc *desc, const conv_tensor *input,
                                     int64_t size[5])
{
    return find_output_size(desc, input, true, size);
}

conv_status convi_options_check(const char *name, conv_precision precision, int reserved)
{
    if (precision != CONV_PRECISION_F32 && precision != CONV_PRECISION_TF32)
        return convi_fail(CONV_ERR_ARGUMENT, "%d is not a precision", (int)precision);
    if (reserved != 0)
        return convi_fail(CONV_ERR_ARGUMENT, "%s.reserved is %d, but must be 0", name, reserved);
    return CONV_OK;
}
