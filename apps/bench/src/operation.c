/* The table of ops: how each makes its weights and description, and computes an exact output. */
#include "operation.h"

#include "files/failure.h"
#include "lcg.h"
#include "reference.h"
#include "reference_match.h"
#include "reference_pool.h"

#include <string.h>

/*
 * Fills in all of the description but the weights, and allocates `count` weights. Each output sums
 * `taps` products.
 */
static bool describe_convolution(problem *p, int64_t count, int64_t taps)
{
    const workload *w = p->work;
    p->desc = (conv_desc)CONV_DESC_INIT;
    p->desc.groups = w->groups;
    p->desc.border = w->border;
    p->desc.window = w->window;
    p->flops = 2 * (double)taps * (double)(p->batch * w->k * w->out_h * w->out_w);
    p->weight_bytes = (double)count * sizeof(float);
    p->weights = problem_allocate(p, count * sizeof(float));
    return p->weights != NULL;
}

static void scale_to_unit_sum(float *taps, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += taps[i];
    for (int64_t i = 0; i < count; i++)
        taps[i] = (float)(taps[i] / sum);
}

/* Integer images get weighted means, because outputs that saturate would hide errors. */
static bool describe_random(problem *p, int64_t filters, int64_t taps)
{
    if (!describe_convolution(p, filters * taps, taps))
        return false;
    const bool is_mean = p->work->type != CONV_F32;
    uint64_t seed = 2;
    for (int64_t i = 0; i < filters * taps; i++)
        p->weights[i] = lcg_signed(&seed) + (is_mean ? 1.25F : 0);
    for (int64_t k = 0; is_mean && k < filters; k++)
        scale_to_unit_sum(p->weights + k * taps, taps);
    return true;
}

static bool describe_bank(problem *p)
{
    const workload *w = p->work;
    if (!describe_random(p, w->k, w->c / w->groups * w->kh * w->kw))
        return false;
    p->desc.weights =
        conv_tensor_planar(p->weights, CONV_F32, w->k, w->c / w->groups, w->kh, w->kw);
    return true;
}

static bool describe_filter(problem *p)
{
    if (!describe_random(p, 1, p->work->kh * p->work->kw))
        return false;
    p->desc.weights = conv_tensor_matrix(p->weights, p->work->kh, p->work->kw);
    return true;
}

static conv_tensor make_gaussian(float *taps, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const double distance = ((double)i - (double)(count - 1) / 2) / gaussian_sigma(count);
        taps[i] = (float)exp(-distance * distance / 2);
    }
    scale_to_unit_sum(taps, count);
    return conv_tensor_vector(taps, count);
}

static bool describe_gaussian(problem *p)
{
    const workload *w = p->work;
    if (!describe_convolution(p, w->kh + w->kw, w->kh + w->kw))
        return false;
    p->desc.column = make_gaussian(p->weights, w->kh);
    p->desc.row = make_gaussian(p->weights + w->kh, w->kw);
    return true;
}

static double expect_convolution(const problem *p, conv_border border, const int64_t at[4])
{
    conv_desc desc = p->desc;
    desc.border = border;
    return reference_at(&desc, &p->host_input, at[0], at[1], at[2], at[3]);
}

static bool describe_templates(problem *p)
{
    const workload *w = p->work;
    if (w->stride != 1 || w->dilation != 1 || w->groups != 1 || is_padded(w))
        return FAIL("zncc needs a stride, dilation and groups of 1, and no padding");
    return describe_random(p, w->k, w->c * w->kh * w->kw);
}

static double expect_zncc(const problem *p, conv_border border, const int64_t at[4])
{
    const workload *w = p->work;
    const conv_tensor frame = conv_tensor_slice(p->host_input, 0, at[0], 1);
    conv_template templ = CONV_TEMPLATE_INIT;
    (void)border;
    templ.image = conv_tensor_slice(
        conv_tensor_planar(p->weights, CONV_F32, w->k, w->c, w->kh, w->kw), 0, at[1], 1);
    return reference_score_at(CONV_ZNCC, &templ, &frame, at[2], at[3]).value;
}

/* Also makes the weights of the equivalent box filter, for peers that compute an average as one. */
static bool describe_pooling(problem *p)
{
    const workload *w = p->work;
    const int64_t area = w->kh * w->kw;
    if (!describe_convolution(p, area, 0))
        return false;
    for (int64_t i = 0; i < area; i++)
        p->weights[i] = 1 / (float)area;
    p->desc.weights = conv_tensor_matrix(p->weights, w->kh, w->kw);
    p->weight_bytes = 0;

    p->pool = (conv_pool_desc)CONV_POOL_DESC_INIT;
    p->pool.pooling = w->op->kind == OP_MAX_POOL ? CONV_POOL_MAX : CONV_POOL_AVERAGE;
    p->pool.height = w->kh;
    p->pool.width = w->kw;
    p->pool.window = p->desc.window;
    p->pool.count_padding = 1;
    return true;
}

static double expect_pooling(const problem *p, conv_border border, const int64_t at[4])
{
    double magnitude;
    return border == CONV_BORDER_CONSTANT
               ? reference_pool_at(&p->pool, &p->host_input, at, &magnitude)
               : expect_convolution(p, border, at);
}

static const operation operations[] = {
    {"conv", OP_FILTER_BANK, CONV_F32, false, describe_bank, expect_convolution},
    {"separable", OP_GAUSSIAN, CONV_F32, false, describe_gaussian, expect_convolution},
    {"conv_u8", OP_FILTER, CONV_U8, true, describe_filter, expect_convolution},
    {"separable_u8", OP_GAUSSIAN, CONV_U8, true, describe_gaussian, expect_convolution},
    {"zncc", OP_ZNCC, CONV_F32, false, describe_templates, expect_zncc},
    {"avgpool", OP_AVERAGE_POOL, CONV_F32, false, describe_pooling, expect_pooling},
    {"maxpool", OP_MAX_POOL, CONV_F32, true, describe_pooling, expect_pooling},
};

const operation *operation_find(const char *name)
{
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        if (strcmp(name, operations[i].name) == 0)
            return &operations[i];
    }
    failure_set("'%s' is not an op; they are", name);
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++)
        failure_set("%s%s %s", failure_reason(), i ? "," : "", operations[i].name);
    return NULL;
}
