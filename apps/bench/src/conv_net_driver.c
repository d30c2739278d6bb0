/* The drivers that run a network, or the face detector, with conv. */
#include "net_driver.h"
#include "problem.h"

#include <stdio.h>

enum { MAX_FACES = 256 };

typedef struct net_state {
    conv_context *ctx;
    conv_net *net;
    conv_detector *detector;
    conv_tensor input, outputs[MAX_NET_OUTPUTS];
    conv_buffer *buffers[1 + MAX_NET_OUTPUTS];
    size_t buffer_count, output_count, face_count;
    conv_face faces[MAX_FACES];
} net_state;

/* Points a packed view at new memory. */
static bool allocate(net_state *s, conv_buffer_kind kind, conv_tensor *view)
{
    conv_buffer **buffer = &s->buffers[s->buffer_count++];
    if (!conv_ok(conv_buffer_create(s->ctx, kind, tensor_bytes(view), buffer)))
        return false;
    view->data = conv_buffer_data(*buffer);
    view->memory = conv_buffer_memory(*buffer);
    return true;
}

static bool open_with_input(net_trial *a, conv_buffer_kind kind)
{
    net_state *s = a->state;
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = a->backend;
    options.threads = a->threads;
    s->input = a->input;
    return conv_ok(conv_context_create(&options, &s->ctx)) && allocate(s, kind, &s->input) &&
           conv_ok(conv_copy(s->ctx, &a->input, &s->input, NULL)) &&
           conv_ok(conv_stream_wait(s->ctx, NULL));
}

static bool describe(net_trial *a, const conv_net *net)
{
    const net_state *s = a->state;
    conv_job job = CONV_JOB_INIT;
    snprintf(a->label, sizeof a->label, "%s, %.1f MB of arena", conv_context_backend(s->ctx),
             (double)conv_net_arena_size(net) / 1e6);
    const bool ok = conv_ok(conv_net_job(net, &job));
    a->flops = job.flops;
    return ok;
}

static bool prepare_net(net_trial *a)
{
    net_state *s = a->state;
    conv_net_options net = CONV_NET_OPTIONS_INIT;
    conv_onnx_options onnx = CONV_ONNX_OPTIONS_INIT;
    net.algorithm = a->algorithm;
    net.precision = a->precision;
    onnx.net = &net;
    if (!open_with_input(a, CONV_BUFFER_DEVICE) ||
        !conv_ok(conv_onnx_load_memory(s->ctx, a->model, a->model_size, &onnx, &s->net)) ||
        !conv_ok(conv_net_plan(s->net, &s->input, 1)))
        return false;
    for (size_t i = 0; i < MAX_NET_OUTPUTS && conv_net_output_name(s->net, i); i++) {
        if (!conv_ok(conv_net_output_shape(s->net, i, &s->outputs[i])) ||
            !allocate(s, CONV_BUFFER_DEVICE, &s->outputs[i]))
            return false;
        s->output_count++;
    }
    return describe(a, s->net);
}

static bool run_net(net_trial *a, int64_t count)
{
    net_state *s = a->state;
    while (count-- > 0)
        if (!conv_ok(conv_net_run(s->net, &s->input, 1, s->outputs, s->output_count, NULL)))
            return false;
    return conv_ok(conv_stream_wait(s->ctx, NULL));
}

static bool fetch_outputs(net_trial *a, float *results, size_t *count)
{
    const net_state *s = a->state;
    *count = 0;
    for (const conv_tensor *from = s->outputs; from < s->outputs + s->output_count; from++) {
        const conv_tensor to =
            conv_tensor_dense(results + *count, CONV_F32, (int)from->rank, from->size);
        *count += tensor_bytes(&to) / sizeof *results;
        if (*count > MAX_NET_RESULTS)
            return FAIL("the outputs are too large to check");
        if (!conv_ok(conv_copy(s->ctx, from, &to, NULL)))
            return false;
    }
    return conv_ok(conv_stream_wait(s->ctx, NULL));
}

static bool prepare_detector(net_trial *a)
{
    net_state *s = a->state;
    conv_net_options net = CONV_NET_OPTIONS_INIT;
    conv_onnx_options onnx = CONV_ONNX_OPTIONS_INIT;
    conv_detector_options options = CONV_DETECTOR_OPTIONS_INIT;
    net.algorithm = a->algorithm;
    net.precision = a->precision;
    onnx.net = &net;
    options.onnx = &onnx;
    return open_with_input(a, CONV_BUFFER_PAGE_LOCKED) &&
           conv_ok(conv_detector_load_memory(s->ctx, a->model, a->model_size, &options,
                                             &s->detector)) &&
           conv_ok(conv_detector_plan(s->detector, &s->input, CONV_RGB)) &&
           describe(a, conv_detector_net(s->detector));
}

static bool run_detector(net_trial *a, int64_t count)
{
    net_state *s = a->state;
    while (count-- > 0) {
        if (!conv_ok(conv_detector_find(s->detector, &s->input, CONV_RGB, NULL, NULL)))
            return false;
        s->face_count = conv_detector_faces(s->detector, s->faces, sizeof *s->faces, MAX_FACES);
    }
    return true;
}

static bool fetch_boxes(net_trial *a, float *results, size_t *count)
{
    const net_state *s = a->state;
    *count = 0;
    for (const conv_face *face = s->faces; face < s->faces + s->face_count; face++) {
        const double box[] = {face->y, face->x, face->height, face->width};
        for (int i = 0; i < 4; i++)
            results[(*count)++] = (float)box[i];
    }
    return s->face_count > 0 || FAIL("no face was found");
}

static void release(net_trial *a)
{
    net_state *s = a->state;
    conv_net_destroy(s->net);
    conv_detector_destroy(s->detector);
    for (size_t i = 0; i < s->buffer_count; i++)
        conv_buffer_destroy(s->buffers[i]);
    conv_context_destroy(s->ctx);
}

const net_driver conv_net_driver = {sizeof(net_state), prepare_net, run_net, fetch_outputs,
                                    release};
const net_driver conv_face_driver = {sizeof(net_state), prepare_detector, run_detector, fetch_boxes,
                                     release};
