/* XNNPACK, on channels-last layers and max pools. */
#include "bench/src/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xnnpack.h>

#define CALL(function, ...) succeeded(#function, function(__VA_ARGS__))

#define PADS(window)                                                                               \
    (uint32_t)(window).pad_top, (uint32_t)(window).pad_right, (uint32_t)(window).pad_bottom,       \
        (uint32_t)(window).pad_left

typedef struct layer {
    xnn_operator_t op;
    pthreadpool_t pool; /* NULL for one thread. */
    float *input;       /* A copy, since XNNPACK reads past the end. */
} layer;

static bool succeeded(const char *call, enum xnn_status status)
{
    return status == xnn_status_success || FAIL("%s: status %d", call, (int)status);
}

static bool applies(const workload *w, int threads, int candidate)
{
    (void)threads, (void)candidate;
    const bool is_max_pool = w->op->kind == OP_MAX_POOL && w->type == CONV_F32 && w->kh * w->kw > 1;
    return w->interleaved && (is_layer(w) || is_max_pool) && w->kh * w->kw <= 256;
}

static bool set_up_convolution(layer *l, const problem *p)
{
    const workload *w = p->work;
    const int64_t channels = w->c / w->groups, taps = w->kh * w->kw;
    const uint32_t stride = (uint32_t)w->stride;
    const uint32_t dilation = (uint32_t)w->dilation;
    float *weights = problem_allocate(p, (size_t)p->weight_bytes); /* [k][kh][kw][channels] */
    if (!weights)
        return false;
    for (int64_t i = 0; i < w->k * channels; i++)
        for (int64_t tap = 0; tap < taps; tap++)
            weights[(i / channels * taps + tap) * channels + i % channels] =
                p->weights[i * taps + tap];

    const bool created =
        CALL(xnn_create_convolution2d_nhwc_f32, PADS(w->window), (uint32_t)w->kh, (uint32_t)w->kw,
             stride, stride, dilation, dilation, (uint32_t)w->groups, (size_t)channels,
             (size_t)(w->k / w->groups), (size_t)w->c, (size_t)w->k, weights, NULL, -INFINITY,
             INFINITY, 0, &l->op);
    free(weights);
    return created && CALL(xnn_setup_convolution2d_nhwc_f32, l->op, (size_t)p->batch, (size_t)w->h,
                           (size_t)w->w, l->input, p->output.data, l->pool);
}

static bool set_up_max_pool(layer *l, const problem *p)
{
    const workload *w = p->work;
    const uint32_t stride = (uint32_t)w->stride;
    const uint32_t dilation = (uint32_t)w->dilation;
    const size_t channels = (size_t)w->c;
    return CALL(xnn_create_max_pooling2d_nhwc_f32, PADS(w->window), (uint32_t)w->kh,
                (uint32_t)w->kw, stride, stride, dilation, dilation, channels, channels, channels,
                -INFINITY, INFINITY, 0, &l->op) &&
           CALL(xnn_setup_max_pooling2d_nhwc_f32, l->op, (size_t)p->batch, (size_t)w->h,
                (size_t)w->w, l->input, p->output.data, l->pool);
}

static bool prepare(trial *a)
{
    const problem *p = a->problem;
    layer *l = a->state;
    const size_t bytes = tensor_bytes(&p->input);
    snprintf(a->label, sizeof a->label, "nhwc");
    a->border = CONV_BORDER_CONSTANT;
    l->input = problem_allocate(p, bytes + XNN_EXTRA_BYTES);
    if (!l->input || !CALL(xnn_initialize, NULL))
        return false;
    memcpy(l->input, p->input.data, bytes);
    if (a->threads > 1) {
        l->pool = pthreadpool_create((size_t)a->threads);
        if (!l->pool)
            return FAIL("no pool of %d threads", a->threads);
    }
    return is_layer(p->work) ? set_up_convolution(l, p) : set_up_max_pool(l, p);
}

static bool run(trial *a)
{
    const layer *l = a->state;
    return CALL(xnn_run_operator, l->op, l->pool);
}

static void release(trial *a)
{
    layer *l = a->state;
    if (l->op)
        xnn_delete_operator(l->op);
    pthreadpool_destroy(l->pool);
    free(l->input);
}

const driver xnnpack_driver = {.role = ROLE_PEER,
                               .candidate_count = 1,
                               .state_size = sizeof(layer),
                               .applies = applies,
                               .prepare = prepare,
                               .run = run,
                               .release = release};
