/* Checks a resize against its tensors. */
#include "plan/problem.h"

#include "base/error.h"
#include "base/input_limits.h"
#include "plan/rewrite.h"

static conv_status check_settings(const conv_resize_desc *desc)
{
    if ((unsigned)desc->method > CONV_RESIZE_NEAREST)
        return convi_fail(CONV_ERR_ARGUMENT, "the interpolation, %d, is unknown",
                          (int)desc->method);
    if ((unsigned)desc->edge > CONV_EDGE_REPLICATE)
        return convi_fail(CONV_ERR_ARGUMENT, "the edge rule, %d, is unknown", (int)desc->edge);
    if (!(isgreaterequal(desc->cubic_a, -1) && desc->cubic_a <= 0))
        return convi_fail(CONV_ERR_ARGUMENT, "cubic_a is %g; it must be from -1 to 0",
                          desc->cubic_a);
    return convi_options_check("conv_resize_desc", CONV_PRECISION_F32, desc->reserved);
}

/* `name` is that of the axis's size. */
static conv_status read_axis(const conv_resize_desc *desc, const char *name, ptrdiff_t size,
                             ptrdiff_t count, double origin, double extent, convi_resize_axis *axis)
{
    if (size > CONVI_MAX_RESIZED || count > CONVI_MAX_RESIZED)
        return convi_fail(CONV_ERR_ARGUMENT, "cannot resize a %s of %td to %td; the limit is %d",
                          name, size, count, CONVI_MAX_RESIZED);
    const double used = extent != 0 ? extent : (double)size - origin;
    const double half_step = used / (double)count / 2, slack = 0.5 + 1e-9;
    if (!(isgreater(half_step, 0) && origin + half_step >= -slack &&
          origin + used - half_step <= (double)size + slack && used <= 2 * ((double)size + 1)))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the rectangle's %s of %g from %g does not fit the input's of %td", name,
                          used, origin, size);
    *axis = convi_resize_axis_of(desc, size, count, origin, used);
    return CONV_OK;
}

convi_problem convi_resize_problem(ptrdiff_t images, ptrdiff_t channels, const convi_resize *resize)
{
    return (convi_problem){
        .kind = CONVI_RESIZE,
        .out = {.n = images, .c = channels, .h = resize->y.count, .w = resize->x.count},
        .y = {convi_resize_taps(&resize->y), 1, 1, 0},
        .x = {convi_resize_taps(&resize->x), 1, 1, 0},
        .groups = channels,
        .epilogue.activation = convi_no_activation(),
        .workspace_limit = SIZE_MAX,
        .resize = *resize};
}

conv_status convi_resize_read(const conv_resize_desc *given, const conv_tensor *input,
                              const conv_tensor *output, convi_problem *p)
{
    if (!given)
        return convi_fail_null("the description");
    conv_resize_desc desc = CONV_RESIZE_DESC_INIT;
    convi_layout in, out;
    convi_resize resize;
    conv_status status = convi_struct_read("conv_resize_desc", given, &desc, sizeof desc);
    if (status == CONV_OK)
        status = check_settings(&desc);
    if (status == CONV_OK)
        status = convi_layout_read("the input", input, &in);
    if (status == CONV_OK)
        status = convi_layout_read_output("the output", output, false, &out);
    if (status == CONV_OK && (in.n != out.n || in.c != out.c))
        status = convi_fail(CONV_ERR_ARGUMENT,
                            "the input is " CONVI_SIZES " and the output " CONVI_SIZES
                            " (N, C, H, W), but a resize keeps N and C",
                            CONVI_SIZES_OF(&in), CONVI_SIZES_OF(&out));
    if (status == CONV_OK)
        status = read_axis(&desc, "height", in.h, out.h, desc.top, desc.height, &resize.y);
    if (status == CONV_OK)
        status = read_axis(&desc, "width", in.w, out.w, desc.left, desc.width, &resize.x);
    if (status != CONV_OK)
        return status;
    *p = convi_resize_problem(in.n, in.c, &resize);
    p->in = in;
    p->out = out;
    p->compute_type = in.type == CONV_F64 || out.type == CONV_F64 ? CONV_F64 : CONV_F32;
    return CONV_OK;
}

/* Whether output i is the mean of samples 2 * i and 2 * i + 1. */
static bool halves(const convi_resize_axis *a)
{
    return (a->method == CONV_RESIZE_AREA ||
            (a->method == CONV_RESIZE_LINEAR && a->width == a->unit)) &&
           a->size == 2 * a->count && a->stride == 2 * a->unit && 2 * a->start == a->unit;
}

void convi_resize_to_pooling(const conv_context *ctx, convi_problem *p)
{
    if (!halves(&p->resize.y) || !halves(&p->resize.x))
        return;
    convi_problem pooling = *p;
    pooling.kind = CONVI_POOLING;
    pooling.pooling = (convi_pooling){.reducer = CONVI_REDUCE_MEAN};
    pooling.y = pooling.x = (convi_axis){2, 2, 1, 0};
    if (convi_min_cost(ctx, &pooling) < convi_min_cost(ctx, p))
        *p = pooling;
}
