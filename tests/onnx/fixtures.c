/* Writes the small models that the tests share, and runs and compares nets. */
#include "fixtures.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

writer *small_filter(void)
{
    writer *w = writer_create(13);
    writer_input(w, "x", "1 1 ? 3");
    writer_values(w, "w", CONVI__ELEMENT__FLOAT, "1 1 1 2", "1 -10");
    writer_node(w, "sums = Conv(x,w)");
    writer_node(w, "y = Relu(sums)");
    writer_output(w, "y");
    return w;
}

static void add_head(writer *w, const char *kind, int stride, int channels, const char *bias,
                     bool has_fixed_size)
{
    char output[16], name[32], text[32];
    size_t count;
    snprintf(output, sizeof output, "%s_%d", kind, stride);
    snprintf(name, sizeof name, "%s.w", output);
    snprintf(text, sizeof text, "%d 3 1 1", channels);
    writer_weights(w, name, text, &count)[0] = strcmp(kind, "cls") == 0 ? 1 / 255.0F : 0;
    snprintf(name, sizeof name, "%s.b", output);
    snprintf(text, sizeof text, "%d", channels);
    writer_values(w, name, CONVI__ELEMENT__FLOAT, text, bias);
    snprintf(name, sizeof name, "%s.shape", output);
    snprintf(text, sizeof text, "1 %d %d", has_fixed_size ? 96 * 64 / (stride * stride) : -1,
             channels);
    writer_values(w, name, CONVI__ELEMENT__INT64, "3", text);

    writer_node(w, "%s.planes = Conv(cells_%d,%s.w,%s.b)", output, stride, output, output);
    writer_node(w, "%s.pixels = Transpose(%s.planes) perm=[0,2,3,1]", output, output);
    writer_node(w, "%s = Reshape(%s.pixels,%s.shape)", output, output, output);
    writer_output(w, output);
}

writer *small_yunet(bool has_fixed_size)
{
    writer *w = writer_create(11);
    writer_input(w, "input", "1 3 64 96");
    for (int s = 8; s <= 32; s *= 2) {
        writer_node(w, "cells_%d = AveragePool(input) kernel_shape=[%d,%d] strides=[%d,%d]", s, s,
                    s, s, s);
        add_head(w, "cls", s, 1, "0", has_fixed_size);
        add_head(w, "obj", s, 1, s == 8 ? "0.64" : s == 16 ? "1" : "0.25", has_fixed_size);
        add_head(w, "bbox", s, 4, "0.5 0.5 0 0", has_fixed_size);
        add_head(w, "kps", s, 10, "0 0 0.125 0.25 0.25 0.5 0.375 0.75 0.5 1", has_fixed_size);
    }
    return w;
}

conv_status load_written(conv_context *ctx, writer *w, conv_net **net)
{
    const ProtobufCBinaryData bytes = writer_pack(w);
    const conv_status status = conv_onnx_load_memory(ctx, bytes.data, bytes.len, NULL, net);
    writer_destroy(w);
    return status;
}

int64_t element_count(const conv_tensor *view)
{
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= view->size[axis];
    return count;
}

conv_status run_net(conv_net *net, const conv_tensor *inputs, size_t count, net_results *results)
{
    results->count = 0;
    const conv_status status = conv_net_plan(net, inputs, count);
    if (status != CONV_OK)
        return status;
    for (; conv_net_output_name(net, results->count); results->count++) {
        REQUIRE(results->count < MAX_OUTPUTS);
        conv_tensor *view = &results->views[results->count];
        REQUIRE_OK(conv_net_output_shape(net, results->count, view));
        const size_t bytes = (size_t)(element_count(view) * conv_type_size(view->type));
        REQUIRE(view->data = malloc(bytes + 1));
        memset(view->data, 0xFF, bytes);
    }
    return conv_net_run(net, inputs, count, results->views, results->count, NULL);
}

void results_free(net_results *results)
{
    while (results->count > 0)
        free(results->views[--results->count].data);
}

static double element_at(const conv_tensor *view, int64_t i)
{
    return view->type == CONV_I64 ? (double)((int64_t *)view->data)[i] : ((float *)view->data)[i];
}

bool check_close(const conv_tensor *actual, const conv_tensor *expected, double absolute,
                 double relative)
{
    bool agree =
        CHECK_EQUAL(actual->type, expected->type) && CHECK_EQUAL(actual->rank, expected->rank);
    for (int axis = 0; agree && axis < expected->rank; axis++)
        agree = CHECK_EQUAL(actual->size[axis], expected->size[axis]);
    for (int64_t i = 0, count = element_count(expected); agree && i < count; i++) {
        const double a = element_at(actual, i), e = element_at(expected, i);
        agree = isfinite(e) ? fabs(a - e) <= absolute + relative * fabs(e)
                : isnan(e)  ? isnan(a)
                            : a == e;
        if (!agree)
            FAIL("element %" PRId64 " is %.9g, not %.9g", i, a, e);
    }
    return agree;
}
