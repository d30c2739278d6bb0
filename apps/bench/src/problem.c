/* Allocates a workload's tensors on the host or a GPU, and fills its input with seeded noise. */
#define _DEFAULT_SOURCE /* madvise */

#include "problem.h"

#include "files/failure.h"
#include "lcg.h"
#include "operation.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

bool conv_ok(conv_status status)
{
    return status == CONV_OK || FAIL("%s", conv_last_error());
}

size_t tensor_bytes(const conv_tensor *tensor)
{
    int64_t bytes = conv_type_size(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= tensor->size[axis];
    return (size_t)bytes;
}

conv_tensor tensor_as_bytes(const conv_tensor *tensor, size_t count)
{
    conv_tensor row = conv_tensor_planar(tensor->data, CONV_U8, 1, 1, 1, (int64_t)count);
    row.memory = tensor->memory;
    return row;
}

void *tensor_plane(const conv_tensor *tensor, int64_t image, int64_t channel)
{
    return (char *)tensor->data + image * tensor->stride[0] + channel * tensor->stride[1];
}

static void *allocate_aligned(size_t bytes)
{
    const size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    const size_t rounded = (bytes / alignment + 1) * alignment;
    void *memory = aligned_alloc(alignment, rounded);
#ifdef MADV_HUGEPAGE
    if (memory && alignment == HUGE_PAGE)
        madvise(memory, rounded, MADV_HUGEPAGE); /* Advice, which the system may ignore. */
#endif
    return memory;
}

void *problem_allocate(const problem *p, size_t bytes)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): no workload is empty. */
    void *memory = p->settings->plain_malloc ? malloc(bytes) : allocate_aligned(bytes);
    if (!memory)
        failure_set("no memory for %zu bytes", bytes);
    return memory;
}

bool problem_wait(const problem *p)
{
    return !p->gpu || conv_ok(conv_stream_wait(p->gpu, p->stream));
}

static bool transfer(const problem *p, const conv_tensor *from, const conv_tensor *to)
{
    return !p->gpu || (conv_ok(conv_copy(p->gpu, from, to, p->stream)) && problem_wait(p));
}

bool problem_poison_output(const problem *p)
{
    /* NaN, or the largest integer, which no weighted mean of random samples comes near. */
    memset(p->host_output.data, 0xFF, tensor_bytes(&p->host_output));
    return transfer(p, &p->host_output, &p->output);
}

bool problem_fetch_output(const problem *p)
{
    return transfer(p, &p->output, &p->host_output);
}

bool problem_gpu_buffer(const problem *p, const void *contents, size_t bytes, conv_buffer **buffer)
{
    if (!conv_ok(conv_buffer_create(p->gpu, CONV_BUFFER_DEVICE, bytes, buffer)))
        return false;
    const conv_tensor from = conv_tensor_planar(contents, CONV_U8, 1, 1, 1, (int64_t)bytes);
    conv_tensor to = from;
    to.data = conv_buffer_data(*buffer);
    to.memory = conv_buffer_memory(*buffer);
    return !contents || transfer(p, &from, &to);
}

static bool make_images(const problem *p, int64_t channels, int64_t height, int64_t width,
                        conv_tensor *images)
{
    const workload *w = p->work;
    *images = (w->interleaved ? conv_tensor_interleaved : conv_tensor_planar)(
        NULL, w->type, p->batch, channels, height, width);
    images->data = problem_allocate(p, tensor_bytes(images));
    return images->data != NULL;
}

static void fill_randomly(const conv_tensor *images)
{
    uint64_t seed = 1;
    const size_t bytes = tensor_bytes(images);
    if (images->type == CONV_F32) {
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            ((float *)images->data)[i] = lcg_signed(&seed);
    } else {
        for (size_t i = 0; i < bytes; i++)
            ((uint8_t *)images->data)[i] = (uint8_t)(lcg_bits(&seed) >> 24);
    }
}

static bool make_host_data(problem *p)
{
    const workload *w = p->work;
    if (!w->op->describe(p) || !make_images(p, w->c, w->h, w->w, &p->host_input) ||
        !make_images(p, w->k, w->out_h, w->out_w, &p->host_output))
        return false;
    fill_randomly(&p->host_input);
    p->input = p->host_input;
    p->output = p->host_output;
    return true;
}

static bool open_gpu(problem *p, const char *backend)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = backend;
    return conv_ok(conv_context_create(&options, &p->gpu)) &&
           conv_ok(conv_stream_create(p->gpu, &p->stream));
}

static bool make_gpu_data(problem *p)
{
    return conv_ok(conv_buffer_create_like(p->gpu, CONV_BUFFER_DEVICE, CONV_ROWS_PACKED,
                                           &p->host_input, &p->input, &p->gpu_input)) &&
           conv_ok(conv_buffer_create_like(p->gpu, CONV_BUFFER_DEVICE, CONV_ROWS_PACKED,
                                           &p->host_output, &p->output, &p->gpu_output)) &&
           transfer(p, &p->host_input, &p->input);
}

/* An OpenCL device that is a CPU gets the CPU's batch. */
static bool has_gpu(const char *backend)
{
    conv_device_info device = CONV_DEVICE_INFO_INIT;
    for (int i = 0; backend && !device.is_gpu; i++)
        if (conv_device_query(backend, i, &device) != CONV_OK)
            break;
    return device.is_gpu;
}

problem *problem_create(const workload *w, const char *gpu_backend, const settings *s)
{
    problem *p = malloc(sizeof *p);
    if (!p) {
        failure_set("no memory for the problem");
        return NULL;
    }
    *p = (problem){.work = w, .settings = s, .batch = has_gpu(gpu_backend) ? w->n_gpu : w->n_cpu};
    if (gpu_backend ? open_gpu(p, gpu_backend) && make_host_data(p) && make_gpu_data(p)
                    : make_host_data(p))
        return p;
    problem_destroy(p);
    return NULL;
}

void problem_destroy(problem *p)
{
    if (!p)
        return;
    conv_buffer_destroy(p->gpu_input);
    conv_buffer_destroy(p->gpu_output);
    conv_stream_destroy(p->stream);
    conv_context_destroy(p->gpu);
    free(p->host_input.data);
    free(p->host_output.data);
    free(p->weights);
    free(p);
}
