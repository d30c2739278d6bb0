/* Draws random problems. Each draw_*() function is one family of shapes. */
#include "generate.h"

#include "harness.h"
#include "reference.h"

/* One random number per statement: C leaves open the order of those within an expression. */

/* A number from 1 to `usual`, or one time in four from 1 to `rare`. */
static int64_t skewed(rng *random, int64_t usual, int64_t rare)
{
    const int64_t high = random_chance(random, 25) ? rare : usual;
    return random_int(random, 1, high);
}

static void draw_groups(rng *random, problem_shape *shape, int64_t max_per_group)
{
    shape->form = WEIGHTS_FULL;
    shape->channels = shape->groups * skewed(random, 4, max_per_group);
    shape->filters = shape->groups * skewed(random, 4, max_per_group);
}

/* Small images, with every feature of conv_desc. */
static void draw_anything(rng *random, problem_shape *shape, conv_window *window)
{
    shape->batch = skewed(random, 1, 3);
    shape->height = skewed(random, 12, 70);
    shape->width = skewed(random, 20, 150);
    shape->kernel_height = skewed(random, 5, 20);
    shape->kernel_width = skewed(random, 5, 20);
    shape->form = (weight_form)random_int(random, WEIGHTS_SHARED, WEIGHTS_FULL);
    if (shape->form == WEIGHTS_FULL) {
        shape->groups = skewed(random, 2, 5);
        draw_groups(random, shape, 20);
        shape->same_filters = random_chance(random, 15);
    } else {
        shape->channels = skewed(random, 4, 20);
        shape->groups = random_chance(random, 50) ? shape->channels : 1;
    }
    shape->in_type = draw_sample_type(random);
    shape->out_type = draw_sample_type(random);
    shape->in_layout = layout_any(random);
    shape->in_layout |= random_chance(random, 15) ? LAYOUT_BROADCAST : 0;
    shape->out_layout = layout_any(random);
    shape->weight_layout = layout_any(random);
    if (random_chance(random, 50)) {
        window->stride_y = skewed(random, 2, 7);
        window->stride_x = skewed(random, 2, 7);
    }
    if (random_chance(random, 40)) {
        window->dilation_y = skewed(random, 2, 5);
        window->dilation_x = skewed(random, 2, 5);
    }
}

/*
 * Image filters: few channels, long rows, and every kernel size that may have a specialised kernel.
 */
static void draw_image_filter(rng *random, problem_shape *shape)
{
    const bool wide = random_chance(random, 70);
    shape->batch = random_chance(random, 10) ? 2 : 1;
    shape->channels = random_int(random, 1, 4);
    shape->height = wide ? skewed(random, 12, 40) : random_int(random, 30, 300);
    shape->width = wide ? 200 + skewed(random, 800, 4000) : random_int(random, 30, 300);
    if (random_chance(random, 30))
        shape->width = (shape->width + 63) / 64 * 64;
    shape->kernel_width =
        random_chance(random, 60) ? random_int(random, 1, 9) : random_int(random, 1, 35);
    shape->kernel_height = random_chance(random, 60) ? shape->kernel_width : skewed(random, 7, 35);
    shape->form = (weight_form)random_int(random, WEIGHTS_SHARED, WEIGHTS_FULL);
    shape->filters = skewed(random, 4, 9);
    if (shape->form == WEIGHTS_FULL && random_chance(random, 25))
        shape->groups = shape->filters = shape->channels;
    shape->symmetric = random_chance(random, 25);

    shape->in_type = random_chance(random, 50) ? CONV_U8 : CONV_F32;
    shape->out_type = shape->in_type;
    if (random_chance(random, 35)) {
        shape->in_type = draw_sample_type(random);
        shape->out_type = draw_sample_type(random);
    }
    const unsigned order = random_chance(random, 50) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    shape->in_layout = order | layout_usual(random);
    shape->out_layout = order | layout_usual(random);
    if (random_chance(random, 10))
        shape->out_layout ^= LAYOUT_INTERLEAVED;
}

/* A channel count from 1 to `max`, which half the time is a multiple of 16. */
static int64_t draw_channels(rng *random, int64_t max)
{
    const int64_t multiple = random_chance(random, 50) ? 16 : 1;
    return multiple * random_int(random, 1, max / multiple);
}

/* Draws the channels of a layer: dense, deep (large K), depthwise, grouped, or a network's stem. */
static void draw_layer_channels(rng *random, problem_shape *shape)
{
    const int64_t kind = random_int(random, 0, 99);
    shape->channels = draw_channels(random, 80);
    shape->filters = draw_channels(random, 150);
    if (kind < 15) {
        shape->channels = draw_channels(random, 1200);
        shape->filters = draw_channels(random, 40);
    } else if (kind < 35) {
        shape->groups = shape->channels;
        shape->filters = shape->channels * skewed(random, 1, 5);
    } else if (kind < 50) {
        shape->groups = skewed(random, 8, 32);
        draw_groups(random, shape, 20);
        if (random_chance(random, 50))
            shape->channels = shape->filters = shape->groups << random_int(random, 1, 4);
    } else if (kind < 60) {
        shape->channels = random_int(random, 1, 4);
        shape->in_type = random_chance(random, 50) ? CONV_U8 : CONV_F32;
    }
}

/* Channels-last as a rule, now and then as a slice of a larger tensor. */
static unsigned draw_layer_layout(rng *random)
{
    if (random_chance(random, 10))
        return layout_any(random);
    unsigned flags = random_chance(random, 80) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    flags |= random_chance(random, 15) ? LAYOUT_SPARSE : 0;
    return flags | (random_chance(random, 40) ? layout_usual(random) : 0);
}

/* Photographs: 8-bit pixels under the small square kernels that blur and sharpen them. */
static void draw_photograph(rng *random, problem_shape *shape)
{
    shape->batch = skewed(random, 1, 3);
    shape->channels = random_int(random, 1, 4);
    shape->height = skewed(random, 30, 150);
    shape->width = skewed(random, 100, 700);
    shape->form = random_chance(random, 50) ? WEIGHTS_SHARED : WEIGHTS_SEPARABLE;
    shape->kernel_height = shape->kernel_width =
        1 + 2 * random_int(random, 1, shape->form == WEIGHTS_SHARED ? 2 : 4);
    shape->in_type = shape->out_type = CONV_U8;
    const unsigned order = random_chance(random, 80) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    shape->in_layout = order | layout_usual(random);
    shape->out_layout = order | layout_usual(random);
}

/* Blurs and other small odd squares, whose weights are symmetric as a rule. */
static void draw_smoothing(rng *random, problem_shape *shape)
{
    draw_photograph(random, shape);
    shape->in_type = random_chance(random, 70) ? CONV_F32 : draw_sample_type(random);
    shape->out_type = random_chance(random, 80) ? shape->in_type : draw_sample_type(random);
    shape->symmetric = random_chance(random, 80);
    if (shape->form == WEIGHTS_SEPARABLE && random_chance(random, 50)) {
        shape->kernel_height = 1 + 2 * random_int(random, 0, 25);
        shape->kernel_width = 1 + 2 * random_int(random, 0, 25);
        shape->width = skewed(random, 100, 2500);
    }
}

/* Layers of networks: many channels of f32 under small kernels. */
static void draw_layer(rng *random, problem_shape *shape, conv_window *window)
{
    static const int64_t kernels[] = {1, 1, 3, 3, 3, 3, 3, 3, 5, 7};
    shape->form = WEIGHTS_FULL;
    shape->batch = skewed(random, 1, 3);
    shape->height = skewed(random, 20, 60);
    shape->width = skewed(random, 30, 500);
    shape->kernel_height = shape->kernel_width = kernels[random_int(random, 0, 9)];
    if (random_chance(random, 10))
        shape->kernel_width = random_int(random, 1, 10);
    draw_layer_channels(random, shape);
    if (random_chance(random, 80))
        shape->border = CONV_BORDER_CONSTANT;
    shape->in_layout = draw_layer_layout(random);
    shape->out_layout = draw_layer_layout(random);
    window->stride_y = window->stride_x = random_chance(random, 25) ? 2 : 1;
    window->dilation_y = window->dilation_x =
        random_chance(random, 20) ? 1 + skewed(random, 2, 12) : 1;
}

/* Tall images, a few pixels wide, whose channels are filtered alike. */
static void draw_tall(rng *random, problem_shape *shape, conv_window *window)
{
    shape->form = random_chance(random, 50) ? WEIGHTS_SHARED : WEIGHTS_SEPARABLE;
    shape->batch = skewed(random, 1, 2);
    shape->channels = skewed(random, 1, 4);
    shape->height = random_int(random, 500, 1500);
    shape->width = skewed(random, 8, 20);
    shape->kernel_height = skewed(random, 5, 15);
    shape->kernel_width = skewed(random, 3, 9);
    shape->in_type = draw_sample_type(random);
    shape->out_type = random_chance(random, 70) ? shape->in_type : draw_sample_type(random);
    const unsigned order = random_chance(random, 50) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    shape->in_layout = order | layout_usual(random);
    shape->out_layout = order | layout_usual(random);
    window->stride_y = skewed(random, 1, 4);
    window->stride_x = skewed(random, 1, 3);
    window->dilation_y = skewed(random, 1, 3);
    window->dilation_x = skewed(random, 1, 3);
}

/* Depthwise 3x3 layers of planar networks. */
static void draw_planes(rng *random, problem_shape *shape, conv_window *window)
{
    shape->form = random_chance(random, 80) ? WEIGHTS_FULL : WEIGHTS_SHARED;
    shape->batch = skewed(random, 1, 3);
    shape->channels = shape->filters = shape->groups = skewed(random, 4, 40);
    shape->height = skewed(random, 30, 200);
    shape->width = random_int(random, 1, 120);
    shape->kernel_height = shape->kernel_width = 3;
    shape->border = CONV_BORDER_CONSTANT;
    shape->in_layout = LAYOUT_PLANAR | layout_usual(random);
    shape->out_layout = LAYOUT_PLANAR | layout_usual(random);
    window->stride_y = window->stride_x = random_int(random, 1, 2);
}

static void shrink(rng *random, problem_shape *shape, double budget)
{
    const int64_t channel_pairs = shape->form == WEIGHTS_FULL
                                      ? shape->channels / shape->groups * shape->filters
                                      : shape->channels;
    const int64_t per_pixel =
        shape->batch * channel_pairs * shape->kernel_height * shape->kernel_width;
    while ((double)(per_pixel * shape->height * shape->width) > budget &&
           shape->height * shape->width > 1) {
        int64_t *side = random_chance(random, 65) ? &shape->height : &shape->width;
        *side -= (*side + 1) / 3;
    }
}

/* Pads one axis, and lengthens the image if no window would fit. */
static void draw_padding(rng *random, int64_t span, int64_t *size, int64_t *before, int64_t *after)
{
    const int64_t max = random_chance(random, 35) ? 0 : span / 2 + skewed(random, 1, 12);
    *before = random_int(random, 0, max);
    *after = random_int(random, 0, max);
    if (*before + *size + *after < span)
        *size += span - 1 - *before - *after;
}

static void draw_settings(rng *random, problem_shape *shape, conv_desc *desc)
{
    conv_window *w = &desc->window;
    const double scale = full_scale(shape->out_type);
    if (random_chance(random, 60)) {
        desc->padding = CONV_PAD_SAME;
    } else {
        draw_padding(random, (shape->kernel_height - 1) * w->dilation_y + 1, &shape->height,
                     &w->pad_top, &w->pad_bottom);
        draw_padding(random, (shape->kernel_width - 1) * w->dilation_x + 1, &shape->width,
                     &w->pad_left, &w->pad_right);
    }
    /* The constant need not be a value of the input's type. */
    if (random_chance(random, 35))
        desc->border_value = (float)(random_real(random, -0.3, 1.3) * full_scale(shape->in_type));
    if (shape->in_type == CONV_F64 && random_chance(random, 50))
        desc->border_value_f64 = random_real(random, -0.3, 1.3);
    desc->flip = random_chance(random, 30);
    if (random_chance(random, 20))
        desc->clamp_min =
            random_chance(random, 50) ? 0 : (float)random_real(random, 0, 0.4 * scale);
    if (random_chance(random, 15))
        desc->clamp_max = (float)random_real(random, 0.5 * scale, scale);
}

static void draw_residual(rng *random, problem *p, const problem_shape *shape)
{
    if (random_chance(random, 40)) {
        problem_add_residual_in_place(p, random);
    } else if (random_chance(random, 60)) {
        problem_add_residual(p, random, shape->out_type, shape->out_layout);
    } else {
        const conv_type type = draw_sample_type(random);
        const unsigned layout = layout_any(random);
        problem_add_residual(p, random, type,
                             random_chance(random, 30) ? layout | LAYOUT_BROADCAST : layout);
    }
}

/* Gives all weights the value of the first. */
static void make_box(const problem *p)
{
    const conv_tensor *const factors[] = {&p->desc.weights, &p->desc.column, &p->desc.row};
    for (int i = 0; i < COUNT_OF(factors); i++) {
        const double first = factors[i]->rank ? reference_load(factors[i], 0, 0, 0, 0) : 0;
        if (factors[i]->rank)
            tensor_fill(factors[i], &(rng){0}, first, first);
    }
}

/* `family`, from 0 to 99, selects the family of shapes. */
static problem generate(rng *random, int64_t family, double budget, bool is_f64)
{
    conv_desc settings = CONV_DESC_INIT;
    problem_shape shape = {.groups = 1};
    shape.border = (conv_border)random_int(random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);

    if (family < 26)
        draw_anything(random, &shape, &settings.window);
    else if (family < 36)
        draw_photograph(random, &shape);
    else if (family < 44)
        draw_tall(random, &shape, &settings.window);
    else if (family < 56)
        draw_smoothing(random, &shape);
    else if (family < 80)
        draw_image_filter(random, &shape);
    else if (family < 85)
        draw_planes(random, &shape, &settings.window);
    else
        draw_layer(random, &shape, &settings.window);
    const int64_t doubles = is_f64 ? random_int(random, 0, 5) : -1; /* Mostly both, else either. */
    shape.in_type = doubles > 0 ? CONV_F64 : shape.in_type;
    shape.out_type = doubles >= 0 && doubles != 1 ? CONV_F64 : shape.out_type;
    shrink(random, &shape, budget);
    draw_settings(random, &shape, &settings);

    problem p = problem_create(random, shape, &settings);
    if (shape.form != WEIGHTS_FULL && random_chance(random, 10))
        make_box(&p);
    if (family >= 26 && family < 30) /* A box, whose weights are whole numbers over a divisor. */
        problem_fill_weights(&p, random, 0.125, 0.125);
    if (random_chance(random, 35))
        problem_add_bias(&p, random);
    if (random_chance(random, 20))
        draw_residual(random, &p, &shape);
    return p;
}

problem generate_f64(rng *random, double budget)
{
    return generate(random, random_int(random, 0, 99), budget, true);
}

problem generate_problem(rng *random, double budget)
{
    return generate(random, random_int(random, 0, 99), budget, false);
}

problem generate_tall(rng *random, double budget)
{
    return generate(random, 40, budget, false);
}

problem generate_layer(rng *random, double budget)
{
    return generate(random, 99, budget, false);
}
