/* cuDNN at f32 accuracy, on copies of the data in either layout. The copying is not timed. */
#include "bench/src/driver.h"

#include <cudnn.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(function, ...) succeeded(#function, function(__VA_ARGS__))

static const struct layout {
    const char *name;
    cudnnTensorFormat_t format;
} layouts[] = {{"NCHW", CUDNN_TENSOR_NCHW}, {"NHWC", CUDNN_TENSOR_NHWC}};

static const char *const algorithms[CUDNN_CONVOLUTION_FWD_ALGO_COUNT] = {
    "IMPLICIT_GEMM", "IMPLICIT_PRECOMP_GEMM", "GEMM", "DIRECT", "FFT", "FFT_TILING",
    "WINOGRAD",      "WINOGRAD_NONFUSED"};

static const float one = 1, zero = 0;

typedef struct images {
    cudnnTensorDescriptor_t given, own; /* The problem's layout, and the candidate's. */
    conv_buffer *copy;
} images;

typedef struct layer {
    cudnnHandle_t handle;
    images input, output;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    cudnnConvolutionFwdAlgo_t algorithm;
    cudnnPoolingDescriptor_t pooling;
    conv_buffer *weights, *workspace;
    size_t workspace_size;
} layer;

static bool succeeded(const char *call, cudnnStatus_t status)
{
    return status == CUDNN_STATUS_SUCCESS || FAIL("%s: %s", call, cudnnGetErrorString(status));
}

/* cuDNN's padding is symmetric. Trying its algorithms on over 1024 taps takes many seconds. */
static bool applies(const workload *w, int threads, int candidate)
{
    (void)threads, (void)candidate;
    return (is_layer(w) || is_plain_pooling(w)) && w->window.pad_top == w->window.pad_bottom &&
           w->window.pad_left == w->window.pad_right && w->kh * w->kw <= 1024;
}

static bool describe(cudnnTensorDescriptor_t *desc, const conv_tensor *t,
                     cudnnTensorFormat_t format)
{
    return CALL(cudnnCreateTensorDescriptor, desc) &&
           CALL(cudnnSetTensor4dDescriptor, *desc, format, CUDNN_DATA_FLOAT, (int)t->size[0],
                (int)t->size[1], (int)t->size[2], (int)t->size[3]);
}

static bool make_images(images *i, const problem *p, const conv_tensor *t,
                        cudnnTensorFormat_t format)
{
    return describe(&i->given, t, p->work->interleaved ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW) &&
           describe(&i->own, t, format) && problem_gpu_buffer(p, NULL, tensor_bytes(t), &i->copy);
}

/* With NHWC images, the weights are [k][kh][kw][c / groups]. */
static bool make_filter(layer *l, const problem *p, cudnnTensorFormat_t format)
{
    const workload *w = p->work;
    const int64_t depth = w->c / w->groups, area = w->kh * w->kw;
    const size_t bytes = tensor_bytes(&p->desc.weights);
    float *ordered = problem_allocate(p, bytes);
    if (!ordered)
        return false;
    for (int64_t i = 0; i < w->k * depth * area; i++) {
        const int64_t k = i / area / depth, c = i / area % depth, tap = i % area;
        ordered[format == CUDNN_TENSOR_NHWC ? (k * area + tap) * depth + c : i] = p->weights[i];
    }
    const bool uploaded = problem_gpu_buffer(p, ordered, bytes, &l->weights);
    free(ordered);
    return uploaded && CALL(cudnnCreateFilterDescriptor, &l->filter) &&
           CALL(cudnnSetFilter4dDescriptor, l->filter, CUDNN_DATA_FLOAT, format, (int)w->k,
                (int)depth, (int)w->kh, (int)w->kw);
}

static bool make_convolution(layer *l, const workload *w)
{
    const int top = (int)w->window.pad_top, left = (int)w->window.pad_left;
    const int stride = (int)w->stride, dilation = (int)w->dilation;
    return CALL(cudnnCreateConvolutionDescriptor, &l->convolution) &&
           CALL(cudnnSetConvolution2dDescriptor, l->convolution, top, left, stride, stride,
                dilation, dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT) &&
           CALL(cudnnSetConvolutionGroupCount, l->convolution, (int)w->groups) &&
           CALL(cudnnSetConvolutionMathType, l->convolution, CUDNN_FMA_MATH);
}

static bool make_pooling(layer *l, const workload *w)
{
    const int top = (int)w->window.pad_top, left = (int)w->window.pad_left;
    const int stride = (int)w->stride;
    const cudnnPoolingMode_t mode = w->op->kind == OP_MAX_POOL
                                        ? CUDNN_POOLING_MAX
                                        : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    return CALL(cudnnCreatePoolingDescriptor, &l->pooling) &&
           CALL(cudnnSetPooling2dDescriptor, l->pooling, mode, CUDNN_PROPAGATE_NAN, (int)w->kh,
                (int)w->kw, top, left, stride, stride);
}

static bool find_algorithm(layer *l)
{
    cudnnConvolutionFwdAlgoPerf_t fastest_first[CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int count = 0;
    if (!CALL(cudnnFindConvolutionForwardAlgorithm, l->handle, l->input.own, l->filter,
              l->convolution, l->output.own, CUDNN_CONVOLUTION_FWD_ALGO_COUNT, &count,
              fastest_first))
        return false;

    for (int i = 0; i < count; i++) {
        const cudnnConvolutionFwdAlgoPerf_t *result = &fastest_first[i];
        if (result->status != CUDNN_STATUS_SUCCESS || result->mathType == CUDNN_TENSOR_OP_MATH ||
            result->mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION)
            continue;
        l->algorithm = result->algo;
        return CALL(cudnnGetConvolutionForwardWorkspaceSize, l->handle, l->input.own, l->filter,
                    l->convolution, l->output.own, l->algorithm, &l->workspace_size);
    }
    return FAIL("none of cuDNN's %d algorithms runs this at f32 accuracy", count);
}

static bool prepare(trial *a)
{
    const problem *p = a->problem;
    const cudnnTensorFormat_t format = layouts[a->candidate].format;
    layer *l = a->state;
    a->border = CONV_BORDER_CONSTANT;
    if (!CALL(cudnnCreate, &l->handle) ||
        !CALL(cudnnSetStream, l->handle, conv_stream_native(p->stream)) ||
        !make_images(&l->input, p, &p->input, format) ||
        !make_images(&l->output, p, &p->output, format))
        return false;
    if (is_pooling(p->work)
            ? !make_pooling(l, p->work)
            : !make_filter(l, p, format) || !make_convolution(l, p->work) || !find_algorithm(l))
        return false;

    snprintf(a->label, sizeof a->label, "%s %s", layouts[a->candidate].name,
             l->pooling ? "pooling" : algorithms[l->algorithm]);
    return (l->workspace_size == 0 ||
            problem_gpu_buffer(p, NULL, l->workspace_size, &l->workspace)) &&
           CALL(cudnnTransformTensor, l->handle, &one, l->input.given, p->input.data, &zero,
                l->input.own, conv_buffer_data(l->input.copy));
}

static bool run(trial *a)
{
    const layer *l = a->state;
    if (l->pooling)
        return CALL(cudnnPoolingForward, l->handle, l->pooling, &one, l->input.own,
                    conv_buffer_data(l->input.copy), &zero, l->output.own,
                    conv_buffer_data(l->output.copy));
    return CALL(cudnnConvolutionForward, l->handle, &one, l->input.own,
                conv_buffer_data(l->input.copy), l->filter, conv_buffer_data(l->weights),
                l->convolution, l->algorithm, l->workspace ? conv_buffer_data(l->workspace) : NULL,
                l->workspace_size, &zero, l->output.own, conv_buffer_data(l->output.copy));
}

static bool fetch(trial *a)
{
    const layer *l = a->state;
    return CALL(cudnnTransformTensor, l->handle, &one, l->output.own,
                conv_buffer_data(l->output.copy), &zero, l->output.given, a->problem->output.data);
}

static void release_images(images *i)
{
    if (i->given)
        cudnnDestroyTensorDescriptor(i->given);
    if (i->own)
        cudnnDestroyTensorDescriptor(i->own);
    conv_buffer_destroy(i->copy);
}

static void release(trial *a)
{
    layer *l = a->state;
    release_images(&l->input);
    release_images(&l->output);
    conv_buffer_destroy(l->weights);
    conv_buffer_destroy(l->workspace);
    if (l->filter)
        cudnnDestroyFilterDescriptor(l->filter);
    if (l->convolution)
        cudnnDestroyConvolutionDescriptor(l->convolution);
    if (l->pooling)
        cudnnDestroyPoolingDescriptor(l->pooling);
    if (l->handle)
        cudnnDestroy(l->handle);
}

const driver cudnn_driver = {.role = ROLE_PEER,
                             .candidate_count = sizeof layouts / sizeof *layouts,
                             .state_size = sizeof(layer),
                             .applies = applies,
                             .prepare = prepare,
                             .run = run,
                             .fetch = fetch,
                             .release = release};
