/* Creates test problems with random weights and inputs, and formats them for failure reports. */
#include "problem.h"

#include "harness.h"
#include "reference.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* OpenCL's f64 is optional. Any other refusal than the documented one fails the test. */
bool test_has_f64(void)
{
    static int has_f64 = -1;
    if (strcmp(test_backend(), "opencl") != 0 || has_f64 >= 0)
        return has_f64 != 0;
    conv_context *ctx = test_context(1);
    const conv_pool_desc desc = CONV_POOL_DESC_INIT;
    const conv_tensor pixel = conv_tensor_planar(NULL, CONV_F64, 1, 1, 1, 1);
    conv_plan *plan;
    const conv_status status = conv_plan_create_pool(ctx, &desc, &pixel, &pixel, NULL, &plan);
    has_f64 = status == CONV_OK;
    if (!has_f64)
        CHECK_ERROR(status, CONV_ERR_UNSUPPORTED, "OpenCL device f64 cl_khr_fp64");
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
    return has_f64;
}

conv_type draw_sample_type(rng *random)
{
    static const conv_type types[] = {CONV_F32, CONV_U8, CONV_U16, CONV_I16, CONV_F64};
    return types[random_int(random, 0, test_has_f64() ? 4 : 3)];
}

bool problem_is_f64(const problem *p)
{
    return p->input.view.type == CONV_F64 || p->output.view.type == CONV_F64 ||
           (p->desc.residual.rank && p->desc.residual.type == CONV_F64);
}

/* Each filter sums to about `gain`, and every weight is large enough that omitting it shows. */
static void fill_filters(rng *random, const conv_tensor *weights, double gain, bool symmetric)
{
    const conv_tensor all = reference_image(weights);
    const int64_t width = all.size[3], plane = all.size[2] * width, taps = all.size[1] * plane;
    double *value = calloc((size_t)taps, sizeof *value);
    REQUIRE(value);
    for (int64_t k = 0; k < all.size[0]; k++) {
        double shortfall = random_real(random, 0.7, 1.3);
        for (int64_t i = 0; i < taps; i++) {
            value[i] = symmetric && 2 * i >= taps ? value[taps - 1 - i]
                                                  : random_real(random, -1, 1) / sqrt((double)taps);
            shortfall -= value[i];
        }
        for (int64_t i = 0; i < taps; i++)
            tensor_store(&all, k, i / plane, i % plane / width, i % width,
                         gain * (value[i] + shortfall / (double)taps));
    }
    free(value);
}

static guarded create_vector(rng *random, conv_type type, int64_t count, unsigned layout)
{
    guarded vector = layout_create(random, type, (int64_t[]){1, 1, 1, count}, layout);
    vector.view = layout_with_rank(vector.view, 1);
    return vector;
}

static void create_weights(problem *p, rng *random, const problem_shape *shape)
{
    const double gain = full_scale(shape->out_type) / full_scale(shape->in_type);
    const unsigned layout = shape->weight_layout & ~(unsigned)LAYOUT_LOW_RANK;
    const conv_type type =
        shape->in_type == CONV_F64 || shape->out_type == CONV_F64 ? CONV_F64 : CONV_F32;
    if (shape->form == WEIGHTS_SEPARABLE) {
        p->column = create_vector(random, type, shape->kernel_height, layout);
        p->row = create_vector(random, type, shape->kernel_width, layout);
        p->desc.column = p->column.view;
        p->desc.row = p->row.view;
        fill_filters(random, &p->desc.column, gain, shape->symmetric);
        fill_filters(random, &p->desc.row, 1, shape->symmetric);
        return;
    }
    const bool full = shape->form == WEIGHTS_FULL;
    const int64_t outer = p->desc.transposed ? shape->channels : shape->filters;
    const int64_t inner = p->desc.transposed ? shape->filters : shape->channels;
    const int64_t size[4] = {full ? outer : 1, full ? inner / shape->groups : 1,
                             shape->kernel_height, shape->kernel_width};
    p->weights = layout_create(random, type, size, layout);
    if (shape->same_filters)
        p->weights.view.stride[0] = 0;
    p->desc.weights = layout_with_rank(p->weights.view, full ? 4 : 2);
    fill_filters(random, &p->desc.weights, gain, shape->symmetric);
}

problem problem_create(rng *random, problem_shape shape, const conv_desc *settings)
{
    int64_t *counts[] = {&shape.batch,         &shape.channels,    &shape.height,
                         &shape.width,         &shape.filters,     &shape.groups,
                         &shape.kernel_height, &shape.kernel_width};
    for (int i = 0; i < COUNT_OF(counts); i++)
        *counts[i] += *counts[i] == 0;

    problem p = {.desc = CONV_DESC_INIT};
    p.desc.padding = CONV_PAD_SAME;
    if (settings)
        p.desc = *settings;
    p.desc.border = shape.border;
    p.desc.groups = shape.groups;
    create_weights(&p, random, &shape);

    int64_t size[4] = {shape.batch, shape.channels, shape.height, shape.width};
    const bool is_signed = lowest_value(shape.out_type) < 0 || shape.in_type == CONV_I16;
    p.input = layout_create(random, shape.in_type, size, shape.in_layout);
    if (!shape.unfilled)
        tensor_fill(&p.input.view, random, is_signed ? lowest_value(shape.in_type) : 0,
                    full_scale(shape.in_type));

    reference_output_size(&p.desc, &p.input.view, size);
    REQUIRE(size[2] > 0 && size[3] > 0);
    p.output = layout_create(random, shape.out_type, size, shape.out_layout);
    return p;
}

void problem_destroy(problem *p)
{
    guarded *all[] = {&p->input,  &p->output, &p->residual, &p->weights,
                      &p->column, &p->row,    &p->bias};
    for (int i = 0; i < COUNT_OF(all); i++)
        guarded_destroy(all[i]);
}

void problem_add_bias(problem *p, rng *random)
{
    const conv_tensor output = reference_image(&p->output.view);
    const double amplitude = full_scale(output.type) / 4;
    const conv_type type = random_chance(random, 10) ? output.type : CONV_F32;
    const unsigned layout = random_chance(random, 25) ? LAYOUT_BROADCAST | LAYOUT_SPARSE : 0;
    p->bias = create_vector(random, type, output.size[1], layout);
    p->desc.bias = p->bias.view;
    tensor_fill(&p->desc.bias, random, -amplitude, amplitude);
}

static void fill_residual(problem *p, rng *random)
{
    const double amplitude = fmax(full_scale(p->output.view.type) / 4, 2);
    p->desc.residual = p->residual.view;
    tensor_fill(&p->desc.residual, random, lowest_value(p->desc.residual.type) < 0 ? -amplitude : 0,
                fmin(amplitude, p->desc.residual.type == CONV_U8 ? UINT8_MAX : amplitude));
}

void problem_add_residual(problem *p, rng *random, conv_type type, unsigned layout)
{
    const conv_tensor output = reference_image(&p->output.view);
    p->residual = layout_create(random, type, output.size, layout);
    fill_residual(p, random);
}

void problem_add_residual_in_place(problem *p, rng *random)
{
    p->residual = guarded_copy(&p->output);
    p->in_place = true;
    fill_residual(p, random);
}

void problem_fill_weights(const problem *p, rng *random, double low, double high)
{
    if (p->desc.weights.rank) {
        tensor_fill(&p->desc.weights, random, low, high);
    } else {
        tensor_fill(&p->desc.column, random, low, high);
        tensor_fill(&p->desc.row, random, low, high);
    }
}

int64_t problem_taps(const problem *p)
{
    const conv_tensor input = reference_image(&p->input.view);
    if (p->pools) /* Pooling is separable. */
        return (p->pool.height > 0 ? p->pool.height : input.size[2]) +
               (p->pool.width > 0 ? p->pool.width : input.size[3]);
    if (!p->desc.weights.rank)
        return p->desc.column.size[0] * p->desc.row.size[0];
    const conv_tensor weights = reference_image(&p->desc.weights);
    const int64_t channels = p->desc.transposed && p->desc.weights.rank == 4
                                 ? input.size[1] / p->desc.groups
                                 : weights.size[1];
    return channels * weights.size[2] * weights.size[3];
}

typedef struct text {
    char chars[1800];
    size_t length;
} text;

#define APPEND(to, ...)                                                                            \
    ((to)->length +=                                                                               \
     (size_t)snprintf((to)->chars + (to)->length, sizeof(to)->chars - (to)->length, __VA_ARGS__))

static void describe_tensor(text *out, const char *name, const conv_tensor *tensor)
{
    static const char *const types[] = {"f32", "u8", "u16", "i64", "i16", "f64"};
    if (!tensor->rank)
        return;
    APPEND(out, "\n    %-8s %s at %" PRId64 ", size:stride", name, types[tensor->type],
           tensor->offset);
    for (int axis = 0; axis < tensor->rank; axis++)
        APPEND(out, " %" PRId64 ":%" PRId64, tensor->size[axis], tensor->stride[axis]);
}

static void describe_rank(text *out, const conv_rank_desc *d)
{
    describe_tensor(out, "footprint", &d->footprint);
    APPEND(out, "\n    rank %d of %" PRId64 "x%" PRId64 "x%" PRId64, (int)d->rank, d->depth,
           d->height, d->width);
    APPEND(out, ", origin %" PRId64 " %" PRId64 " %" PRId64, d->origin_z, d->origin_y, d->origin_x);
    APPEND(out, ", border %d (%g), missing %d (%g)", (int)d->border, d->border_value,
           (int)d->missing, d->missing_value);
}

static void describe_resize(text *out, const conv_resize_desc *d)
{
    APPEND(out, "\n    resize %d, antialias %d, edge %d, a %g, of %gx%g at %g, %g", (int)d->method,
           d->antialias, (int)d->edge, d->cubic_a, d->height, d->width, d->top, d->left);
}

void problem_note(const problem *p, const char *remark)
{
    const conv_desc *d = &p->desc;
    const conv_window *w = p->pools ? &p->pool.window : &d->window;
    text out = {.length = 0};
    describe_tensor(&out, "input", &p->input.view);
    describe_tensor(&out, "output", &p->output.view);
    if (p->ranks)
        describe_rank(&out, &p->rank);
    if (p->resizes)
        describe_resize(&out, &p->resize);
    if (p->ranks || p->resizes) {
        test_note("%s%s", remark, out.chars);
        return;
    }
    describe_tensor(&out, "weights", &d->weights);
    describe_tensor(&out, "column", &d->column);
    describe_tensor(&out, "row", &d->row);
    describe_tensor(&out, "bias", &d->bias);
    describe_tensor(&out, p->in_place ? "in place" : "residual", &d->residual);
    APPEND(&out, "\n    groups %" PRId64 ", stride %" PRId64 "x%" PRId64, d->groups, w->stride_y,
           w->stride_x);
    APPEND(&out, ", dilation %" PRId64 "x%" PRId64, w->dilation_y, w->dilation_x);
    if ((p->pools ? p->pool.padding : d->padding) == CONV_PAD_SAME)
        APPEND(&out, ", same");
    else
        APPEND(&out, ", pad %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, w->pad_top, w->pad_left,
               w->pad_bottom, w->pad_right);
    APPEND(&out, ", border %d (%g), flip %d, clamp %g to %g", (int)d->border, d->border_value,
           d->flip, d->clamp_min, d->clamp_max);
    if (d->transposed)
        APPEND(&out, ", transposed, output padding %" PRId64 "x%" PRId64, d->output_pad_y,
               d->output_pad_x);
    if (p->pools)
        APPEND(&out, "\n    pooling %d of %" PRId64 "x%" PRId64 ", ceil %d, padding counted %d",
               (int)p->pool.pooling, p->pool.height, p->pool.width, p->pool.ceil_mode,
               p->pool.count_padding);
    if (p->pools && p->pool.has_border)
        APPEND(&out, ", border %d of %g", (int)p->pool.border, p->pool.border_value);
    test_note("%s%s", remark, out.chars);
}
