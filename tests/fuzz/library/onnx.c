/* Fuzzes ONNX: loads any bytes as a model and as a detector, plans them, and runs what is small. */
#include "capped_context.h"
#include "draw.h"
#include "fuzz.h"

#include <conv/faces.h>

enum { MAX_PORTS = 12, MAX_ELEMENTS = 20000, MAX_FLOPS = 1000000, FREE_SIZE = 4 };

/* Gives a packed view small values, which also serve as sizes, axes and scales. */
static bool fill(conv_tensor *view)
{
    const double count = count_elements(view);
    if (!(count <= MAX_ELEMENTS))
        return false;
    view->data = malloc((size_t)count * (size_t)conv_type_size(view->type) + (count == 0));
    FUZZ_REQUIRE(view->data);
    for (int i = 0; i < (int)count; i++)
        if (view->type == CONV_I64)
            ((int64_t *)view->data)[i] = 1 + i / 2 % 3;
        else
            ((float *)view->data)[i] = (float)(1 + i / 2 % 3);
    return true;
}

static bool make_input(const conv_net *net, size_t index, conv_tensor *view)
{
    conv_tensor shape;
    FUZZ_REQUIRE(conv_net_input_shape(net, index, &shape) == CONV_OK);
    for (int axis = 0; axis < CONV_MAX_RANK; axis++)
        if (shape.rank == CONV_NET_ANY || shape.size[axis] == CONV_NET_ANY)
            shape.size[axis] = axis < 2 ? 1 : FREE_SIZE;
    *view = conv_tensor_dense(NULL, shape.type, shape.rank == CONV_NET_ANY ? 4 : (int)shape.rank,
                              shape.size);
    return fill(view);
}

static bool is_quick(const conv_net *net)
{
    conv_job job = CONV_JOB_INIT;
    FUZZ_REQUIRE(conv_net_job(net, &job) == CONV_OK);
    return job.flops <= MAX_FLOPS;
}

static void plan_and_run(conv_net *net)
{
    conv_tensor in[MAX_PORTS] = {{0}}, out[MAX_PORTS] = {{0}};
    size_t inputs = 0, outputs = 0;
    bool ready = true;
    for (; ready && conv_net_input_name(net, inputs); inputs++)
        ready = inputs < MAX_PORTS && make_input(net, inputs, &in[inputs]);
    ready = ready && succeeded(conv_net_plan(net, in, inputs)) && is_quick(net);
    for (; ready && conv_net_output_name(net, outputs); outputs++)
        ready = outputs < MAX_PORTS &&
                succeeded(conv_net_output_shape(net, outputs, &out[outputs])) &&
                fill(&out[outputs]);
    if (ready) {
        conv_selection kept = CONV_SELECTION_INIT;
        FUZZ_REQUIRE(conv_net_run(net, in, inputs, out, outputs, NULL) == CONV_OK);
        succeeded(conv_net_select(net, in, inputs, 2, NULL, &kept));
    }
    for (int i = 0; i < MAX_PORTS; i++) {
        free(in[i].data);
        free(out[i].data);
    }
}

static void find_faces(conv_detector *detector)
{
    conv_tensor image = conv_tensor_interleaved(NULL, CONV_U8, 1, 3, 20, 37);
    FUZZ_REQUIRE(give_data(&image, 256));
    if (succeeded(conv_detector_plan(detector, &image, CONV_RGB)) &&
        is_quick(conv_detector_net(detector)))
        succeeded(conv_detector_find(detector, &image, CONV_RGB, NULL, NULL));
    free(image.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    conv_context *ctx = capped_context_create("cpu", 2);
    conv_net_options net_options = CONV_NET_OPTIONS_INIT;
    conv_onnx_options options = CONV_ONNX_OPTIONS_INIT;
    net_options.algorithm = size % 2 ? "chain" : NULL;
    options.net = &net_options;
    conv_net *net;
    conv_detector *detector = NULL;
    if (succeeded(conv_onnx_load_memory(ctx, data, size, &options, &net))) {
        plan_and_run(net);
        if (succeeded(conv_detector_load_memory(ctx, data, size, NULL, &detector)))
            find_faces(detector);
    }
    conv_detector_destroy(detector);
    conv_net_destroy(net);
    capped_context_destroy(ctx);
    return 0;
}
