/* Runs a builder's net, and compares it with the reference. */
#include "net_builder.h"
#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The values are near 1, so errors are relative to a magnitude of at least 1. */
void check_near(const float *actual, const array *expected)
{
    double error = 0, norm = 0, count = 0;
    int64_t wrong_nans = 0;
    for (int64_t i = 0; i < array_count(expected); i++) {
        wrong_nans += !isnan(actual[i]) != !isnan(expected->at[i]);
        if (isnan(expected->at[i]))
            continue;
        error += (actual[i] - expected->at[i]) * (actual[i] - expected->at[i]);
        norm += expected->at[i] * expected->at[i];
        count++;
    }
    CHECK_EQUAL(wrong_nans, 0);
    CHECK_THAT(sqrt(error), <=, 2e-5 * sqrt(fmax(norm, count)));
}

int count_nodes(const conv_net *net, const char *algorithm)
{
    int count = 0;
    for (size_t i = 0; i < conv_net_node_count(net); i++) {
        conv_node_info info = CONV_NODE_INFO_INIT;
        REQUIRE_OK(conv_net_node_info(net, i, &info));
        count += strcmp(info.algorithm, algorithm) == 0;
    }
    return count;
}

static conv_tensor in_buffer(const net_builder *s, const conv_tensor *like, conv_buffer **buffer)
{
    conv_tensor view;
    REQUIRE_OK(conv_buffer_create_like(s->ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, like, &view,
                                       buffer));
    return view;
}

/* An image of any layout, with axes of size 1 before those of the array. */
static guarded image_for(net_builder *s, const array *expected)
{
    int64_t size[4] = {1, 1, 1, 1};
    memcpy(size + 4 - expected->rank, expected->size, expected->rank * sizeof *size);
    const unsigned layout = random_chance(&s->data, 50) ? layout_any(&s->data) : LAYOUT_PLANAR;
    return layout_create(&s->data, CONV_F32, size, layout & ~LAYOUT_LOW_RANK);
}

static uint64_t check_output(const guarded *image, const array *expected, uint64_t hash)
{
    float *packed = calloc((size_t)array_count(expected), sizeof *packed), *to = packed;
    REQUIRE(packed);
    FOR_EACH_ROW (image->view, n, c, y)
        for (int64_t x = 0; x < image->view.size[3]; x++)
            *to++ = (float)reference_load(&image->view, n, c, y, x);
    check_near(packed, expected);
    for (const unsigned char *byte = (void *)packed; byte < (unsigned char *)to; byte++)
        hash = hash * 257 + *byte;
    free(packed);
    guarded_erase_view(image);
    CHECK(guarded_is_untouched(image));
    return hash;
}

uint64_t check_net(net_builder *s, conv_net *net, unsigned where)
{
    conv_tensor inputs[MAX_NET_PORTS], outputs[MAX_NET_PORTS];
    conv_buffer *buffers[2 * MAX_NET_PORTS + 1] = {0}, **buffer = buffers;
    guarded images[MAX_NET_PORTS];
    const int output_count = s->output_count;
    test_note("%s", s->description);
    for (int i = 0; i < s->input_count; i++) {
        inputs[i] = s->input_views[i];
        if (where & INPUTS_IN_BUFFERS) {
            inputs[i] = in_buffer(s, &s->input_views[i], buffer++);
            REQUIRE_OK(conv_copy(s->ctx, &s->input_views[i], &inputs[i], NULL));
        }
    }
    REQUIRE_OK(conv_net_plan(net, inputs, s->input_count));
    for (int i = 0; i < output_count; i++) {
        images[i] = image_for(s, &s->outputs[i]->expected);
        outputs[i] = layout_with_rank(images[i].view, s->outputs[i]->expected.rank);
        if (where & OUTPUTS_IN_BUFFERS)
            outputs[i] = in_buffer(s, &outputs[i], buffer++);
    }
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    if (where & OWN_WORKSPACE) {
        options.workspace_size = conv_net_arena_size(net);
        REQUIRE_OK(conv_buffer_create(s->ctx, CONV_BUFFER_DEVICE, options.workspace_size, buffer));
        options.workspace = conv_buffer_data(*buffer++);
    }

    uint64_t hash = 0;
    CHECK_OK(conv_net_run(net, inputs, s->input_count, outputs, output_count, &options));
    for (int i = 0; i < output_count; i++) {
        const conv_tensor view = layout_with_rank(images[i].view, outputs[i].rank);
        if (where & OUTPUTS_IN_BUFFERS) {
            CHECK_OK(conv_copy(s->ctx, &outputs[i], &view, NULL));
            CHECK_OK(conv_stream_wait(s->ctx, NULL));
        }
        test_note("Output %s of %s", s->outputs[i]->name, s->description);
        hash = check_output(&images[i], &s->outputs[i]->expected, hash);
        guarded_destroy(&images[i]);
    }
    while (buffer > buffers)
        conv_buffer_destroy(*--buffer);
    return hash;
}

resident_net resident_net_create(const net_builder *s)
{
    resident_net r = {.s = s, .options = CONV_RUN_OPTIONS_INIT};
    const conv_tensor table = conv_tensor_dense(NULL, CONV_F32, 2, s->outputs[0]->expected.size);
    r.in = in_buffer(s, s->input_views, &r.buffers[0]);
    r.out = in_buffer(s, &table, &r.buffers[1]);
    REQUIRE_OK(conv_stream_create(s->ctx, &r.options.stream));
    REQUIRE_OK(conv_copy(s->ctx, s->input_views, &r.in, r.options.stream));
    REQUIRE_OK(conv_stream_wait(s->ctx, r.options.stream));
    REQUIRE_OK(conv_net_plan(s->net, &r.in, 1));
    return r;
}

void resident_net_check(const resident_net *r)
{
    const array *expected = &r->s->outputs[0]->expected;
    const size_t count = (size_t)array_count(expected);
    float *values = calloc(2 * count, sizeof *values);
    REQUIRE(values);
    const conv_tensor table = conv_tensor_dense(values, CONV_F32, 2, expected->size);
    const conv_tensor zeros = conv_tensor_dense(values + count, CONV_F32, 2, expected->size);
    CHECK_OK(conv_copy(r->s->ctx, &r->out, &table, r->options.stream));
    CHECK_OK(conv_copy(r->s->ctx, &zeros, &r->out, r->options.stream));
    CHECK_OK(conv_stream_wait(r->s->ctx, r->options.stream));
    check_near(values, expected);
    free(values);
}

void resident_net_destroy(const resident_net *r)
{
    conv_stream_destroy(r->options.stream);
    conv_buffer_destroy(r->buffers[0]);
    conv_buffer_destroy(r->buffers[1]);
}
