/* oneDNN, on copies of the data in each layout that it may prefer. The copying is not timed. */
#include "bench/src/driver.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(function, ...) succeeded(#function, function(__VA_ARGS__))

static const struct layout {
    const char *name;
    dnnl_format_tag_t tag;
    int64_t min_channels; /* Fewer would leave most of each block empty. */
} layouts[] = {{"any", dnnl_format_tag_any, 1},
               {"nhwc", dnnl_nhwc, 1},
               {"nChw16c", dnnl_nChw16c, 16},
               {"nChw8c", dnnl_nChw8c, 8}};

enum { SOURCE, WEIGHTS, DESTINATION, OPERANDS };

typedef struct operand {
    dnnl_memory_desc_t given_desc, wanted_desc;
    dnnl_memory_t given, own; /* The problem's data, and the copy that the primitive uses. */
    void *storage;
} operand;

typedef struct layer {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_desc_t desc;
    dnnl_primitive_t primitive;
    operand operands[OPERANDS];
} layer;

static bool succeeded(const char *call, dnnl_status_t status)
{
    return status == dnnl_success || FAIL("%s: %s", call, dnnl_status2str(status));
}

/* It has no FFT, so one run of a larger kernel over an image can take minutes. */
static bool applies(const workload *w, int threads, int candidate)
{
    /* Pooling leaves the layout to the caller, so it gets the one that `any` means with AVX2. */
    const dnnl_format_tag_t left_out = is_pooling(w) ? dnnl_format_tag_any : dnnl_nChw8c;
    (void)threads;
    if (layouts[candidate].tag == left_out)
        return false;
    return (is_layer(w) || is_plain_pooling(w)) && w->kh * w->kw <= 256 &&
           w->c >= layouts[candidate].min_channels;
}

static bool describe(operand *o, const conv_tensor *tensor, dnnl_format_tag_t wanted)
{
    const int rank = (int)tensor->rank;
    dnnl_dims_t sizes = {0}, strides = {0};
    for (int axis = 0; axis < rank; axis++) {
        sizes[axis] = tensor->size[axis];
        strides[axis] = tensor->stride[axis] / (int64_t)sizeof(float);
    }
    return CALL(dnnl_memory_desc_create_with_strides, &o->given_desc, rank, sizes, dnnl_f32,
                strides) &&
           CALL(dnnl_memory_desc_create_with_tag, &o->wanted_desc, rank, sizes, dnnl_f32, wanted);
}

static bool describe_operands(layer *l, const problem *p, dnnl_format_tag_t tag)
{
    const workload *w = p->work;
    const int64_t sizes[5] = {w->groups, w->k / w->groups, w->c / w->groups, w->kh, w->kw};
    const conv_tensor weights = is_layer(w) && w->groups > 1
                                    ? conv_tensor_dense(p->weights, CONV_F32, 5, sizes)
                                    : p->desc.weights;
    return describe(&l->operands[SOURCE], &p->input, tag) &&
           describe(&l->operands[WEIGHTS], &weights, dnnl_format_tag_any) &&
           describe(&l->operands[DESTINATION], &p->output, tag);
}

static bool describe_primitive(layer *l, const workload *w)
{
    const dnnl_dims_t stride = {w->stride, w->stride};
    const dnnl_dims_t before = {w->window.pad_top, w->window.pad_left};
    const dnnl_dims_t after = {w->window.pad_bottom, w->window.pad_right};
    const dnnl_dims_t gaps = {w->dilation - 1, w->dilation - 1};
    const dnnl_dims_t window = {w->kh, w->kw};
    if (is_pooling(w))
        return CALL(
            dnnl_pooling_forward_primitive_desc_create, &l->desc, l->engine, dnnl_forward_inference,
            w->op->kind == OP_MAX_POOL ? dnnl_pooling_max : dnnl_pooling_avg_include_padding,
            l->operands[SOURCE].wanted_desc, l->operands[DESTINATION].wanted_desc, stride, window,
            gaps, before, after, NULL);
    return CALL(dnnl_convolution_forward_primitive_desc_create, &l->desc, l->engine,
                dnnl_forward_inference, dnnl_convolution_auto, l->operands[SOURCE].wanted_desc,
                l->operands[WEIGHTS].wanted_desc, NULL, l->operands[DESTINATION].wanted_desc,
                stride, gaps, before, after, NULL);
}

static bool create_primitive(layer *l, trial *a)
{
    const char *kernel = "";
    a->border = CONV_BORDER_CONSTANT;
    if (!describe_primitive(l, a->problem->work) ||
        !CALL(dnnl_primitive_desc_query, l->desc, dnnl_query_impl_info_str, 0, (void *)&kernel))
        return false;

    snprintf(a->label, sizeof a->label, "%s %s", layouts[a->candidate].name, kernel);
    if (strncmp(kernel, "ref", 3) == 0)
        return FAIL("%s: only the slow reference code takes this layout", a->label);
    return CALL(dnnl_primitive_create, &l->primitive, l->desc);
}

static bool bind(layer *l, const problem *p, int index, dnnl_query_t query, void *data)
{
    operand *o = &l->operands[index];
    const_dnnl_memory_desc_t chosen = dnnl_primitive_desc_query_md(l->desc, query, 0);
    o->storage = problem_allocate(p, dnnl_memory_desc_get_size(chosen));
    return o->storage && CALL(dnnl_memory_create, &o->given, o->given_desc, l->engine, data) &&
           CALL(dnnl_memory_create, &o->own, chosen, l->engine, o->storage);
}

static bool execute(const layer *l, dnnl_primitive_t primitive, int count,
                    const dnnl_exec_arg_t *arguments)
{
    return CALL(dnnl_primitive_execute, primitive, l->stream, count, arguments) &&
           CALL(dnnl_stream_wait, l->stream);
}

static bool reorder(const layer *l, dnnl_memory_t from, dnnl_memory_t to)
{
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    const_dnnl_memory_desc_t from_desc, to_desc;
    dnnl_primitive_desc_t desc = NULL;
    dnnl_primitive_t primitive = NULL;
    const bool ok = CALL(dnnl_memory_get_memory_desc, from, &from_desc) &&
                    CALL(dnnl_memory_get_memory_desc, to, &to_desc) &&
                    CALL(dnnl_reorder_primitive_desc_create, &desc, from_desc, l->engine, to_desc,
                         l->engine, NULL) &&
                    CALL(dnnl_primitive_create, &primitive, desc) &&
                    execute(l, primitive, 2, arguments);
    dnnl_primitive_destroy(primitive);
    dnnl_primitive_desc_destroy(desc);
    return ok;
}

static bool prepare(trial *a)
{
    const problem *p = a->problem;
    layer *l = a->state;
    omp_set_num_threads(a->threads);
    return CALL(dnnl_engine_create, &l->engine, dnnl_cpu, 0) &&
           CALL(dnnl_stream_create, &l->stream, l->engine, dnnl_stream_default_flags) &&
           describe_operands(l, p, layouts[a->candidate].tag) && create_primitive(l, a) &&
           bind(l, p, SOURCE, dnnl_query_src_md, p->input.data) &&
           bind(l, p, DESTINATION, dnnl_query_dst_md, p->output.data) &&
           reorder(l, l->operands[SOURCE].given, l->operands[SOURCE].own) &&
           (is_pooling(p->work) ||
            (bind(l, p, WEIGHTS, dnnl_query_weights_md, p->weights) &&
             reorder(l, l->operands[WEIGHTS].given, l->operands[WEIGHTS].own)));
}

static bool run(trial *a)
{
    const layer *l = a->state;
    const dnnl_exec_arg_t arguments[OPERANDS] = {{DNNL_ARG_SRC, l->operands[SOURCE].own},
                                                 {DNNL_ARG_DST, l->operands[DESTINATION].own},
                                                 {DNNL_ARG_WEIGHTS, l->operands[WEIGHTS].own}};
    omp_set_num_threads(a->threads); /* It is global, and cases take turns. */
    return execute(l, l->primitive, OPERANDS - is_pooling(a->problem->work), arguments);
}

static bool fetch(trial *a)
{
    const layer *l = a->state;
    return reorder(l, l->operands[DESTINATION].own, l->operands[DESTINATION].given);
}

static void release(trial *a)
{
    layer *l = a->state;
    for (operand *o = l->operands; o < l->operands + OPERANDS; o++) {
        dnnl_memory_destroy(o->given);
        dnnl_memory_destroy(o->own);
        dnnl_memory_desc_destroy(o->given_desc);
        dnnl_memory_desc_destroy(o->wanted_desc);
        free(o->storage);
    }
    dnnl_primitive_destroy(l->primitive);
    dnnl_primitive_desc_destroy(l->desc);
    dnnl_stream_destroy(l->stream);
    dnnl_engine_destroy(l->engine);
}

const driver onednn_driver = {.role = ROLE_PEER,
                              .candidate_count = sizeof layouts / sizeof *layouts,
                              .state_size = sizeof(layer),
                              .applies = applies,
                              .prepare = prepare,
                              .run = run,
                              .fetch = fetch,
                              .release = release};
