/*
 * NPP, with one call for each plane or interleaved image. Its only border is `replicate`, so it is
 * timed and checked with that, whatever the row asks for.
 */
#include "bench/src/driver.h"

#include <cuda_runtime_api.h>
#include <nppi_filtering_functions.h>
#include <nppi_statistics_functions.h>
#include <stdio.h>
#include <stdlib.h>

enum { FILTER, ROW_THEN_COLUMN, GAUSS, METHODS };

static const char *const methods[METHODS] = {
    "nppiFilterBorder", "nppiFilterRowBorder and ColumnBorder", "nppiFilterGaussAdvancedBorder"};

typedef struct filter {
    NppStreamContext context;
    conv_buffer *weights;
    conv_buffer *between; /* The row pass's result, or the scratch memory of ZNCC. */
    NppiSize size;
    int stride_bytes;
    bool is_f32, is_colour;
} filter;

/* Calls the variant for the pixel format. The two stems are the names up to the channel count. */
#define CALL(f, f32_stem, u8_stem, from, to, ...)                                                  \
    succeeded(#f32_stem, (f)->is_f32 ? CALL_STEM(f, f32_stem, from, to, __VA_ARGS__)               \
                                     : CALL_STEM(f, u8_stem, from, to, __VA_ARGS__))
#define CALL_STEM(f, stem, from, to, ...)                                                          \
    ((f)->is_colour ? stem##_C3R_Ctx : stem##_C1R_Ctx)(                                            \
        from, (f)->stride_bytes, (f)->size, (NppiPoint){0, 0}, to, (f)->stride_bytes, (f)->size,   \
        __VA_ARGS__, NPP_BORDER_REPLICATE, (f)->context)

/* Statuses above zero are warnings. */
static bool succeeded(const char *call, NppStatus status)
{
    return status >= NPP_SUCCESS || FAIL("%s or its 8-bit form: status %d", call, (int)status);
}

static bool applies(const workload *w, int threads, int candidate)
{
    (void)threads;
    if (w->op->kind == OP_ZNCC)
        return candidate == FILTER && w->type == CONV_F32 && w->c == 1;
    if (w->op->kind == OP_AVERAGE_POOL)
        return candidate == FILTER && is_plain_pooling(w) && w->stride == 1 &&
               (!w->interleaved || w->c == 1) && (!is_padded(w) || keeps_size(w));
    if (!is_convolution(w) || w->type == CONV_U16 || w->c != w->groups || w->stride != 1 ||
        w->dilation != 1 || !keeps_size(w))
        return false;
    const bool is_bank = w->op->kind == OP_FILTER_BANK;
    if (w->interleaved && w->k > 1 && (is_bank || w->c != 3))
        return false;
    return candidate == FILTER || (w->op->kind == OP_GAUSSIAN && w->kh == w->kw && w->kh % 2 == 1);
}

static bool describe_stream(NppStreamContext *context, cudaStream_t stream)
{
    struct cudaDeviceProp device;
    cudaError_t error = cudaGetDevice(&context->nCudaDeviceId);
    if (error == cudaSuccess)
        error = cudaStreamGetFlags(stream, &context->nStreamFlags);
    if (error == cudaSuccess)
        error = cudaGetDeviceProperties(&device, context->nCudaDeviceId);
    if (error != cudaSuccess)
        return FAIL("describing the device to NPP: %s", cudaGetErrorString(error));

    context->hStream = stream;
    context->nMultiProcessorCount = device.multiProcessorCount;
    context->nMaxThreadsPerMultiProcessor = device.maxThreadsPerMultiProcessor;
    context->nMaxThreadsPerBlock = device.maxThreadsPerBlock;
    context->nSharedMemPerBlock = device.sharedMemPerBlock;
    context->nCudaDevAttrComputeCapabilityMajor = device.major;
    context->nCudaDevAttrComputeCapabilityMinor = device.minor;
    return true;
}

/* NPP takes a kernel's taps in reverse order. A Gaussian is its own reverse. */
static bool upload_kernels(filter *f, const problem *p)
{
    const workload *w = p->work;
    const int64_t area = w->kh * w->kw, count = area * (w->op->kind == OP_FILTER_BANK ? w->k : 1);
    float *taps = problem_allocate(p, count * sizeof *taps);
    if (!taps)
        return false;
    for (int64_t i = 0; i < count; i++) {
        taps[i] = w->op->kind == OP_GAUSSIAN ? p->weights[i / w->kw] * p->weights[w->kh + i % w->kw]
                                             : p->weights[i / area * area + area - 1 - i % area];
    }
    const bool ok = problem_gpu_buffer(p, taps, count * sizeof *taps, &f->weights);
    free(taps);
    return ok;
}

static bool prepare_zncc(trial *a)
{
    const problem *p = a->problem;
    filter *f = a->state;
    size_t bytes = 0;
    snprintf(a->label, sizeof a->label, "nppiCrossCorrValid_NormLevel");
    return succeeded(a->label, nppiValidNormLevelGetBufferHostSize_32f_C1R_Ctx(f->size, &bytes,
                                                                               f->context)) &&
           problem_gpu_buffer(p, NULL, bytes + 1, &f->between) &&
           problem_gpu_buffer(p, p->weights, (size_t)p->weight_bytes, &f->weights);
}

static bool prepare(trial *a)
{
    const problem *p = a->problem;
    const workload *w = p->work;
    filter *f = a->state;
    f->size = (NppiSize){(int)w->w, (int)w->h};
    f->stride_bytes = (int)p->input.stride[2];
    f->is_f32 = w->type == CONV_F32;
    f->is_colour = w->interleaved && w->c == 3;
    a->border = CONV_BORDER_REPLICATE;
    snprintf(a->label, sizeof a->label, "%s, replicate", methods[a->candidate]);

    if (!describe_stream(&f->context, conv_stream_native(p->stream)))
        return false;
    if (w->op->kind == OP_ZNCC)
        return prepare_zncc(a);
    if (is_pooling(w)) {
        snprintf(a->label, sizeof a->label,
                 is_padded(w) ? "nppiFilterBoxBorder, replicate" : "nppiFilterBox");
        return true;
    }
    if (a->candidate == FILTER)
        return upload_kernels(f, p);
    /* The kernel is square, so the column serves as the row too. */
    return problem_gpu_buffer(p, p->weights, w->kh * sizeof(float), &f->weights) &&
           (a->candidate == GAUSS ||
            problem_gpu_buffer(p, NULL, w->h * f->stride_bytes, &f->between));
}

static bool average_plane(const trial *a, const float *from, float *to)
{
    const filter *f = a->state;
    const workload *w = a->problem->work;
    const NppiSize window = {(int)w->kw, (int)w->kh}, outputs = {(int)w->out_w, (int)w->out_h};
    const NppiPoint origin = {0, 0}, anchor = {(int)w->window.pad_left, (int)w->window.pad_top};
    const int out_stride_bytes = (int)a->problem->output.stride[2];
    if (!is_padded(w))
        return succeeded(a->label,
                         nppiFilterBox_32f_C1R_Ctx(from, f->stride_bytes, to, out_stride_bytes,
                                                   outputs, window, anchor, f->context));
    return succeeded(a->label, nppiFilterBoxBorder_32f_C1R_Ctx(
                                   from, f->stride_bytes, f->size, origin, to, out_stride_bytes,
                                   outputs, window, anchor, NPP_BORDER_REPLICATE, f->context));
}

static bool filter_plane(const trial *a, const void *from, void *to, const float *taps)
{
    const filter *f = a->state;
    const workload *w = a->problem->work;
    const int side = (int)w->kh, centre = side / 2;
    if (is_pooling(w))
        return average_plane(a, from, to);
    if (w->op->kind == OP_ZNCC)
        return succeeded(a->label,
                         nppiCrossCorrValid_NormLevel_32f_C1R_Ctx(
                             from, f->stride_bytes, f->size, taps, (int)(w->kw * sizeof *taps),
                             (NppiSize){(int)w->kw, side}, to, (int)a->problem->output.stride[2],
                             conv_buffer_data(f->between), f->context));
    if (a->candidate == FILTER) {
        const NppiSize kernel = {(int)w->kw, side};
        const NppiPoint anchor = {(int)w->window.pad_right, (int)w->window.pad_bottom};
        return CALL(f, nppiFilterBorder_32f, nppiFilterBorder32f_8u, from, to, taps, kernel,
                    anchor);
    }
    if (a->candidate == GAUSS)
        return CALL(f, nppiFilterGaussAdvancedBorder_32f, nppiFilterGaussAdvancedBorder_8u, from,
                    to, side, taps);
    void *between = conv_buffer_data(f->between);
    return CALL(f, nppiFilterRowBorder_32f, nppiFilterRowBorder32f_8u, from, between, taps, side,
                centre) &&
           CALL(f, nppiFilterColumnBorder_32f, nppiFilterColumnBorder32f_8u, between, to, taps,
                side, centre);
}

static bool run(trial *a)
{
    const problem *p = a->problem;
    const workload *w = p->work;
    const filter *f = a->state;
    const float *taps = f->weights ? conv_buffer_data(f->weights) : p->weights;
    const int64_t kernel_stride =
        w->op->kind == OP_FILTER_BANK || w->op->kind == OP_ZNCC ? w->kh * w->kw : 0;
    for (int64_t image = 0; image < p->batch; image++) {
        for (int64_t k = 0; k < (w->interleaved ? 1 : w->k); k++) {
            if (!filter_plane(a, tensor_plane(&p->input, image, k / (w->k / w->c)),
                              tensor_plane(&p->output, image, k), taps + k * kernel_stride))
                return false;
        }
    }
    return true;
}

static void release(trial *a)
{
    filter *f = a->state;
    conv_buffer_destroy(f->weights);
    conv_buffer_destroy(f->between);
}

const driver npp_driver = {.role = ROLE_PEER,
                           .candidate_count = METHODS,
                           .state_size = sizeof(filter),
                           .applies = applies,
                           .prepare = prepare,
                           .run = run,
                           .release = release};
