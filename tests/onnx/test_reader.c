/* What the reader makes of each way to write a model, and of bad ones. */
#include "fixtures.h"
#include "random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BYTES(literal) literal, sizeof(literal) - 1

/* Checks the one output of a model for the input [1 0 2; 30 1 0], or for none. */
static void expect_output(writer *w, size_t input_count, conv_tensor expected)
{
    static const float x[] = {1, 0, 2, 30, 1, 0};
    const conv_tensor input = conv_tensor_planar(x, CONV_F32, 1, 1, 2, 3);
    conv_context *ctx = test_context(1);
    conv_net *net;
    net_results results = {0};
    if (CHECK_OK(load_written(ctx, w, &net)) &&
        CHECK_OK(run_net(net, &input, input_count, &results)))
        check_close(&results.views[0], &expected, 0, 0);
    results_free(&results);
    conv_net_destroy(net);
    conv_context_destroy(ctx);
}

static void expect_filtered(writer *w)
{
    expect_output(w, 1, conv_tensor_planar((float[]){1, 0, 20, 1}, CONV_F32, 1, 1, 2, 2));
}

static void expect_bytes_refused(const void *data, size_t size, conv_status status,
                                 const char *words)
{
    conv_context *ctx = test_context(1);
    conv_net *net = (conv_net *)ctx;
    CHECK_ERROR(conv_onnx_load_memory(ctx, data, size, NULL, &net), status, words);
    CHECK(net == NULL);
    conv_context_destroy(ctx);
}

static void expect_refused(writer *w, conv_status status, const char *words)
{
    const ProtobufCBinaryData bytes = writer_pack(w);
    expect_bytes_refused(bytes.data, bytes.len, status, words);
    writer_destroy(w);
}

TEST(reader_takes_the_quirks_of_exporters)
{
    expect_filtered(small_filter());

    writer *w = small_filter();
    writer_input(w, "w", "1 1 1 2"); /* Weights among the inputs. */
    w->graph.inputs[0]->type->tensor->shape->axes[1]->size = -1;
    w->graph.inputs[0]->type->tensor->shape->axes[3]->size = 0;
    w->graph.nodes[0]->domain = w->model.opsets[0]->domain = "ai.onnx";
    expect_filtered(w);

    w = small_filter();
    w->graph.inputs[0]->type->tensor->shape = NULL;
    Convi__Node *first = w->graph.nodes[0];
    w->graph.nodes[0] = w->graph.nodes[1];
    w->graph.nodes[1] = first;
    expect_filtered(w);
}

TEST(reader_takes_the_upsample_of_opset_6)
{
    static const float y[] = {1, 0.5f, 0, 1, 2, 2, 30, 15.5f, 1, 0.5f, 0, 0};
    writer *w = writer_create(6);
    writer_input(w, "x", "1 1 2 3");
    writer_node(w, "y = Upsample(x) mode=bilinear height_scale=1.0 width_scale=2.0");
    writer_output(w, "y");
    expect_output(w, 1, conv_tensor_planar(y, CONV_F32, 1, 1, 2, 6));
}

TEST(reader_takes_a_model_from_before_opsets)
{
    writer *w = small_filter();
    w->graph.n_nodes = 0;
    Convi__Node *node = writer_node(w, "sums = Conv(x,w) group=1 strides=[1,1] auto_pad=VALID");
    writer_node(w, "y = Relu(sums)");
    for (size_t i = 0; i < node->n_attributes; i++)
        node->attributes[i]->has_kind = false;
    w->model.ir_version = 1;
    w->model.n_opsets = 0;
    expect_filtered(w);
}

static writer *model_of_one_tensor(Convi__Element element, const char *sizes,
                                   Convi__Tensor **tensor)
{
    writer *w = writer_create(13);
    *tensor = writer_tensor(w, "t", element, sizes);
    writer_node(w, "y = Identity(t)");
    writer_output(w, "y");
    return w;
}

static writer *model_of_raw(Convi__Element element, const char *sizes, const char *raw,
                            size_t bytes)
{
    Convi__Tensor *tensor;
    writer *w = model_of_one_tensor(element, sizes, &tensor);
    tensor->has_raw = true;
    tensor->raw = (ProtobufCBinaryData){bytes, memcpy(writer_allocate(w, bytes), raw, bytes)};
    return w;
}

static conv_tensor integers(const int64_t *values, int64_t count)
{
    return conv_tensor_dense(values, CONV_I64, 1, &count);
}

TEST(reader_converts_raw_values)
{
    expect_output(model_of_raw(CONVI__ELEMENT__FLOAT, "1", BYTES("\0\0\xC0\xBF")), 0,
                  conv_tensor_vector((float[]){-1.5F}, 1));
    expect_output(model_of_raw(CONVI__ELEMENT__DOUBLE, "1", BYTES("\0\0\0\0\0\0\x04\x40")), 0,
                  conv_tensor_vector((float[]){2.5F}, 1));
    expect_output(
        model_of_raw(CONVI__ELEMENT__FLOAT16, "5", BYTES("\0\x3C\xFF\xFB\1\0\0\x7C\0\x7E")), 0,
        conv_tensor_vector((float[]){1, -65504, 0x1p-24F, INFINITY, NAN}, 5));
    expect_output(model_of_raw(CONVI__ELEMENT__BFLOAT16, "1", BYTES("\x40\xC0")), 0,
                  conv_tensor_vector((float[]){-3}, 1));
    expect_output(model_of_raw(CONVI__ELEMENT__INT8, "2", BYTES("\x80\x7F")), 0,
                  conv_tensor_vector((float[]){-128, 127}, 2));
    expect_output(model_of_raw(CONVI__ELEMENT__UINT16, "1", BYTES("\xFE\xFF")), 0,
                  conv_tensor_vector((float[]){65534}, 1));
    expect_output(model_of_raw(CONVI__ELEMENT__INT32, "1", BYTES("\xFE\xFF\xFF\xFF")), 0,
                  integers((int64_t[]){-2}, 1));
    expect_output(model_of_raw(CONVI__ELEMENT__INT64, "1", BYTES("\1\0\0\0\1\0\0\0")), 0,
                  integers((int64_t[]){4294967297}, 1));
}

TEST(reader_converts_listed_values)
{
    int32_t listed[] = {0xC100, -7};
    double precise = 0.1;
    Convi__Tensor *tensor;
    writer *w = model_of_one_tensor(CONVI__ELEMENT__FLOAT16, "1", &tensor);
    tensor->n_int32s = 1;
    tensor->int32s = listed;
    expect_output(w, 0, conv_tensor_vector((float[]){-2.5F}, 1));

    w = model_of_one_tensor(CONVI__ELEMENT__INT32, "2", &tensor);
    tensor->n_int32s = 2;
    tensor->int32s = listed;
    expect_output(w, 0, integers((int64_t[]){0xC100, -7}, 2));

    w = model_of_one_tensor(CONVI__ELEMENT__DOUBLE, "", &tensor);
    tensor->n_doubles = 1;
    tensor->doubles = &precise;
    expect_output(w, 0, conv_tensor_dense((float[]){0.1F}, CONV_F32, 0, NULL));
}

TEST(reader_says_what_a_file_is_instead)
{
    expect_bytes_refused(BYTES(""), CONV_ERR_ARGUMENT, "empty");
    expect_bytes_refused(
        BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:8f\nsize 2\n"),
        CONV_ERR_ARGUMENT, "Git LFS pointer");
    expect_bytes_refused(BYTES("\n\n<!DOCTYPE html>"), CONV_ERR_ARGUMENT, "web page");
    expect_bytes_refused(BYTES("PK\3\4\0\0"), CONV_ERR_ARGUMENT, "zip");
    expect_bytes_refused(BYTES("\x89PNG\r\n"), CONV_ERR_ARGUMENT, "not ONNX");
}

TEST(reader_refuses_every_truncation)
{
    writer *w = small_filter();
    const ProtobufCBinaryData bytes = writer_pack(w);
    for (size_t size = 1; size < bytes.len; size++) {
        test_note("%zu of %zu bytes", size, bytes.len);
        expect_bytes_refused(bytes.data, size, CONV_ERR_ARGUMENT, "truncated");
    }
    writer_destroy(w);
}

TEST(reader_refuses_a_broken_graph)
{
    writer *w = small_filter();
    w->graph.nodes[0]->inputs[0] = "y";
    expect_refused(w, CONV_ERR_ARGUMENT, "cycle _node");

    w = small_filter();
    w->graph.n_initializers = 0;
    expect_refused(w, CONV_ERR_ARGUMENT, "sums_node 'w'");

    w = small_filter();
    writer_node(w, "sums = Relu(x)");
    expect_refused(w, CONV_ERR_ARGUMENT, "'sums'");

    w = small_filter();
    writer_output(w, "nowhere");
    expect_refused(w, CONV_ERR_ARGUMENT, "'nowhere'");

    w = small_filter();
    w->graph.n_outputs = 0;
    expect_refused(w, CONV_ERR_ARGUMENT, "output");
}

TEST(reader_refuses_sizes_that_lie)
{
    const Convi__Element f32 = CONVI__ELEMENT__FLOAT;
    expect_refused(model_of_raw(f32, "4294967296 4294967296", BYTES("")), CONV_ERR_ARGUMENT,
                   "'t' overflow");
    expect_refused(model_of_raw(f32, "0 4294967296 4294967296", BYTES("")), CONV_ERR_ARGUMENT,
                   "'t' overflow");
    expect_refused(model_of_raw(f32, "-1 -1", BYTES("abcd")), CONV_ERR_ARGUMENT, "'t' -1");
    expect_refused(model_of_raw(f32, "10000 10000", BYTES("abcd")), CONV_ERR_ARGUMENT,
                   "'t' 400000000 4");
    expect_refused(model_of_raw(f32, "1", BYTES("abcde")), CONV_ERR_ARGUMENT, "'t' 4 5");
    expect_refused(model_of_raw(f32, "1 1 1 1 1 1 1 1 1", BYTES("abcd")), CONV_ERR_UNSUPPORTED,
                   "'t' 9 axes");

    writer *w = small_filter();
    w->graph.initializers[0]->n_floats = 1;
    expect_refused(w, CONV_ERR_ARGUMENT, "'w' 2 1");
}

TEST(reader_lists_all_that_is_unsupported)
{
    writer *w = small_filter();
    writer_node(w, "a = LSTM(y,y,y)");
    writer_node(w, "b = Conv(a,w) sparkle=1");
    writer_node(w, "c = Relu(b)")->domain = "com.example";
    writer_node(w, "d = Pad(c,w) mode=spiral");
    writer_node(w, "e = If(d) then_branch=0")->attributes[0]->kind = (Convi__Attribute__Kind)5;
    writer_tensor(w, "labels", CONVI__ELEMENT__STRING, "2");
    writer_output(w, "e");
    expect_refused(w, CONV_ERR_UNSUPPORTED,
                   "LSTM a_node sparkle b_node com.example.Relu spiral If STRING");

    w = small_filter();
    w->graph.inputs[0]->type->tensor = NULL;
    expect_refused(w, CONV_ERR_UNSUPPORTED, "not tensors");
}

TEST(reader_keeps_the_declared_sizes)
{
    conv_context *ctx = test_context(1);
    conv_net *net;
    REQUIRE_OK(load_written(ctx, small_filter(), &net));
    const conv_tensor wide = conv_tensor_planar(NULL, CONV_F32, 1, 1, 2, 4);
    const conv_tensor flat = conv_tensor_matrix(NULL, 2, 3);
    CHECK_ERROR(conv_net_plan(net, &wide, 1), CONV_ERR_ARGUMENT, "'x' 3 4");
    CHECK_ERROR(conv_net_plan(net, &flat, 1), CONV_ERR_ARGUMENT, "'x'");
    conv_net_destroy(net);
    conv_context_destroy(ctx);
}

/* Puts a length-delimited field's tag and length before `*start`, which moves. */
static void wrap_in_field(uint8_t **start, const uint8_t *end, uint8_t tag)
{
    const size_t length = (size_t)(end - *start);
    *start -= 5;
    (*start)[0] = tag;
    for (int i = 0; i < 4; i++)
        (*start)[1 + i] = (uint8_t)((length >> 7 * i & 127) | (i < 3 ? 128 : 0));
}

enum { NODE_TAG = 0x0A, ATTRIBUTE_TAG = 0x2A, SUBGRAPH_TAG = 0x32, GRAPH_TAG = 0x3A };

static void expect_graph_refused(uint8_t *start, const uint8_t *end, conv_status status,
                                 const char *words)
{
    wrap_in_field(&start, end, GRAPH_TAG);
    *--start = 1;
    *--start = 0x08; /* The version of the format. */
    expect_bytes_refused(start, (size_t)(end - start), status, words);
}

TEST(reader_keeps_floats_and_integers_apart)
{
    static const Convi__Element elements[] = {CONVI__ELEMENT__FLOAT, CONVI__ELEMENT__UINT8,
                                              CONVI__ELEMENT__INT32, CONVI__ELEMENT__INT64};
    const conv_tensor given[] = {conv_tensor_dense(&(float){7}, CONV_F32, 0, NULL),
                                 conv_tensor_dense(&(int64_t){7}, CONV_I64, 0, NULL)};
    conv_context *ctx = test_context(1);
    for (int i = 0; i < COUNT_OF(elements); i++) {
        conv_net *net;
        writer *w = writer_create(13);
        writer_input(w, "x", "")->type->tensor->element = elements[i];
        writer_node(w, "y = Div(x,x)");
        writer_output(w, "y");
        REQUIRE_OK(load_written(ctx, w, &net));
        CHECK_OK(conv_net_plan(net, &given[i / 2], 1));
        CHECK_ERROR(conv_net_plan(net, &given[1 - i / 2], 1), CONV_ERR_ARGUMENT, "'x' i64");
        conv_net_destroy(net);
    }
    conv_context_destroy(ctx);
}

TEST(reader_survives_deep_nesting_and_many_messages)
{
    enum { DEPTH = 100000, SIZE = 6000000 };
    uint8_t *bytes = malloc(SIZE), *end = bytes + SIZE, *start = end;
    REQUIRE(bytes);
    for (int level = 0; level < DEPTH; level++) {
        wrap_in_field(&start, end, SUBGRAPH_TAG);
        wrap_in_field(&start, end, ATTRIBUTE_TAG);
        wrap_in_field(&start, end, NODE_TAG);
    }
    expect_graph_refused(start, end, CONV_ERR_ARGUMENT, "node 1 no operator");

    for (start = end; start > bytes + 16;) {
        *--start = 0;
        *--start = NODE_TAG;
    }
    expect_graph_refused(start, end, CONV_ERR_ARGUMENT, "more parts");
    expect_graph_refused(end - 2 * 100001, end, CONV_ERR_ARGUMENT, "100001 nodes 100000");
    free(bytes);
}

TEST(reader_survives_damage)
{
    conv_context *ctx = test_context(1);
    writer *w = small_yunet(false);
    const ProtobufCBinaryData whole = writer_pack(w);
    uint8_t *bytes = writer_allocate(w, whole.len);
    rng random = {test_seed()};
    int loaded = 0, refused = 0;
    for (int trial = 0; trial < 100 + test_scaled(400); trial++) {
        test_note("trial %d", trial);
        memcpy(bytes, whole.data, whole.len);
        bytes[random_int(&random, 0, (int64_t)whole.len - 1)] ^=
            (uint8_t)(1 << random_int(&random, 0, 7));
        conv_detector *detector;
        conv_set_last_error("%s", "");
        const conv_status status =
            conv_detector_load_memory(ctx, bytes, whole.len, NULL, &detector);
        CHECK(status == CONV_OK ? detector != NULL : !detector && *conv_last_error());
        loaded += status == CONV_OK;
        refused += status != CONV_OK;
        conv_detector_destroy(detector);
    }
    CHECK(loaded > 0 && refused > 0);
    writer_destroy(w);
    conv_context_destroy(ctx);
}

TEST(reader_checks_its_arguments)
{
    conv_context *ctx = test_context(1);
    conv_net *net;
    conv_onnx_options options = {0};
    CHECK_ERROR(conv_onnx_load(NULL, "a.onnx", NULL, &net), CONV_ERR_ARGUMENT, "context NULL");
    CHECK_ERROR(conv_onnx_load(ctx, NULL, NULL, &net), CONV_ERR_ARGUMENT, "model NULL");
    CHECK_ERROR(conv_onnx_load_memory(ctx, NULL, 9, NULL, &net), CONV_ERR_ARGUMENT, "model NULL");
    CHECK_ERROR(conv_onnx_load(ctx, "a.onnx", NULL, NULL), CONV_ERR_ARGUMENT, "net NULL");
    CHECK_ERROR(conv_onnx_load(ctx, "a.onnx", &options, &net), CONV_ERR_ARGUMENT, "struct_size");
    options = (conv_onnx_options)CONV_ONNX_OPTIONS_INIT;
    options.max_bytes = 3;
    CHECK_ERROR(conv_onnx_load_memory(ctx, "four", 4, &options, &net), CONV_ERR_LIMIT, "4 3");
    conv_context_destroy(ctx);
}
