#include "onnx/yunet.h"

#include "base/arith.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { FINEST_STRIDE = 8, COARSEST_STRIDE = 32, STRIDE_COUNT = 3 };
enum { SCORE_COLUMN = 0, BOX_COLUMN = 1, LANDMARK_COLUMN = 5, COLUMN_COUNT = 15 };
enum { CLASS, OBJECT, BOX, LANDMARKS, HEAD_COUNT };

/* The model's outputs, and two values of our own for each stride. */
static const struct {
    const char *heads[HEAD_COUNT], *score, *rows;
} levels[STRIDE_COUNT] = {
    {{"cls_8", "obj_8", "bbox_8", "kps_8"}, "conv:score_8", "conv:rows_8"},
    {{"cls_16", "obj_16", "bbox_16", "kps_16"}, "conv:score_16", "conv:rows_16"},
    {{"cls_32", "obj_32", "bbox_32", "kps_32"}, "conv:score_32", "conv:rows_32"},
};

static bool has_output(const Convi__Graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->n_outputs; i++)
        if (strcmp(graph->outputs[i]->name, name) == 0)
            return true;
    return false;
}

static conv_status check_outputs(const Convi__Graph *graph)
{
    if (has_output(graph, "loc") && has_output(graph, "conf") && has_output(graph, "iou"))
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "this is the earlier YuNet, with anchors and the outputs loc, conf and "
                          "iou; take one from 2023 or later");
    for (int level = 0; level < STRIDE_COUNT; level++)
        for (int head = 0; head < HEAD_COUNT; head++)
            if (!has_output(graph, levels[level].heads[head]))
                return convi_fail(CONV_ERR_ARGUMENT,
                                  "not a YuNet face detector: it has no output '%s'",
                                  levels[level].heads[head]);
    return CONV_OK;
}

static conv_status find_input(const convi_model *model, const Convi__Value **input)
{
    size_t count = 0;
    for (size_t i = 0; i < model->graph->n_inputs; i++) {
        if (!convi_model_stores(model, model->graph->inputs[i]->name)) {
            *input = model->graph->inputs[i];
            count++;
        }
    }
    if (count != 1)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "not a YuNet face detector: it takes %zu inputs, not one picture", count);
    return CONV_OK;
}

/* Zeros unless the input declares a size that YuNet could run at. */
static convi_extent declared_extent(const Convi__Value *input)
{
    const Convi__Value__Shape *shape =
        input->type && input->type->tensor ? input->type->tensor->shape : NULL;
    for (int axis = 2; shape && shape->n_axes == 4 && axis < 4; axis++) {
        const int64_t size = shape->axes[axis]->size;
        if (size <= 0 || size > INT16_MAX || size % COARSEST_STRIDE != 0)
            shape = NULL;
    }
    if (!shape || shape->n_axes != 4)
        return (convi_extent){0, 0};
    return (convi_extent){shape->axes[2]->size, shape->axes[3]->size};
}

/* `inputs` ends with NULL. The attribute is optional. */
static conv_status add_node(conv_net *net, const char *op, const char *const *inputs,
                            const char *output, const conv_attribute *attribute)
{
    conv_node node = {sizeof node, op,      NULL, 13,        inputs,
                      0,           &output, 1,    attribute, attribute != NULL};
    while (inputs[node.input_count])
        node.input_count++;
    return conv_net_add_node(net, &node);
}

static conv_status add_concat(conv_net *net, const char *const *inputs, int64_t axis,
                              const char *output)
{
    return add_node(net, "Concat", inputs, output,
                    &(conv_attribute){"axis", CONV_ATTRIBUTE_INTS, 1, &axis});
}

static bool shrinks(const convi_yunet *yunet)
{
    return yunet->max_side > 0 || yunet->fixed.height > 0;
}

static conv_status add_front(const convi_yunet *yunet, const char *model_input)
{
    static const conv_attribute linear = {"mode", CONV_ATTRIBUTE_TEXT, .text = "linear"};
    static const char *const resize_inputs[] = {"conv:picture", "", "", "conv:sizes", NULL};
    const char *const pad_inputs[] = {shrinks(yunet) ? "conv:shrunk" : "conv:picture", "conv:pads",
                                      NULL};
    conv_net *net = yunet->net;
    conv_status status = conv_net_add_input(net, "conv:picture", CONV_NET_ANY, NULL);
    if (status == CONV_OK)
        status = conv_net_add_input(net, "conv:pads", CONV_NET_ANY, NULL);
    if (status == CONV_OK && shrinks(yunet))
        status = conv_net_add_input(net, "conv:sizes", CONV_NET_ANY, NULL);
    if (status == CONV_OK && shrinks(yunet))
        status = add_node(net, "Resize", resize_inputs, "conv:shrunk", &linear);
    return status == CONV_OK ? add_node(net, "Pad", pad_inputs, model_input, NULL) : status;
}

static conv_status add_table(conv_net *net)
{
    const char *parts[STRIDE_COUNT + 1] = {NULL};
    conv_status status = CONV_OK;
    for (int level = 0; status == CONV_OK && level < STRIDE_COUNT; level++) {
        const char *const *heads = levels[level].heads;
        const char *const factors[] = {heads[CLASS], heads[OBJECT], NULL};
        const char *const columns[] = {levels[level].score, heads[BOX], heads[LANDMARKS], NULL};
        parts[level] = levels[level].rows;
        status = add_node(net, "Mul", factors, levels[level].score, NULL);
        if (status == CONV_OK)
            status = add_concat(net, columns, 2, parts[level]);
    }
    if (status == CONV_OK)
        status = add_concat(net, parts, 1, "conv:cells");
    return status == CONV_OK ? conv_net_add_output(net, "conv:cells") : status;
}

static conv_status build_net(convi_model *model, const char *input, convi_yunet *yunet)
{
    conv_net_destroy(yunet->net);
    conv_status status = conv_net_create(model->ctx, model->options.net, &yunet->net);
    if (status == CONV_OK)
        status = add_front(yunet, input);
    if (status == CONV_OK)
        status = convi_model_add_graph(model, yunet->net);
    if (status == CONV_OK)
        status = add_table(yunet->net);
    return status == CONV_OK ? convi_model_finish(model, yunet->net) : status;
}

/* Planning for any small picture shows whether the graph has YuNet's shapes. */
static conv_status try_planning(const convi_yunet *yunet)
{
    const conv_tensor picture =
        conv_tensor_interleaved(NULL, CONV_U8, 1, 3, COARSEST_STRIDE, 2 * COARSEST_STRIDE);
    convi_yunet_pass pass;
    const conv_status status = convi_yunet_plan(yunet, &picture, &pass);
    if (status == CONV_ERR_ARGUMENT)
        return convi_fail_in(status, "%s", "not a YuNet face detector");
    return status;
}

conv_status convi_yunet_build(convi_model *model, int64_t max_side, convi_yunet *yunet)
{
    *yunet = (convi_yunet){.max_side = max_side};
    const Convi__Value *input = NULL;
    conv_status status = check_outputs(model->graph);
    if (status == CONV_OK)
        status = find_input(model, &input);
    if (status == CONV_OK)
        status = build_net(model, input->name, yunet);
    if (status != CONV_OK)
        return status;

    /* A fixed size is seldom more than declared, but a simplifier may write it into the nodes. */
    status = try_planning(yunet);
    if (status != CONV_ERR_ARGUMENT || declared_extent(input).height == 0)
        return status;
    yunet->fixed = declared_extent(input);
    status = build_net(model, input->name, yunet);
    return status == CONV_OK ? try_planning(yunet) : status;
}

static convi_extent shrink_to_fit(convi_extent given, convi_extent room)
{
    const double height = (double)given.height, width = (double)given.width;
    const double scale = fmin((double)room.height / height, (double)room.width / width);
    if (room.height == 0 || scale >= 1)
        return given;
    return (convi_extent){llround(fmax(height * scale, 1)), llround(fmax(width * scale, 1))};
}

static int64_t cell_count(convi_extent padded, int64_t stride)
{
    return (padded.height / stride) * (padded.width / stride);
}

static conv_status check_table(const conv_net *net, convi_extent padded)
{
    int64_t cells = 0;
    for (int64_t stride = FINEST_STRIDE; stride <= COARSEST_STRIDE; stride *= 2)
        cells += cell_count(padded, stride);
    conv_tensor table;
    const conv_status status = conv_net_output_shape(net, 0, &table);
    if (status == CONV_OK && (table.rank != 3 || table.size[0] != 1 || table.size[1] != cells ||
                              table.size[2] != COLUMN_COUNT))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "at %" PRId64 " x %" PRId64 " the outputs should give %" PRId64
                          " cells of %d values, and give %" PRId64 " of %" PRId64,
                          padded.width, padded.height, cells, COLUMN_COUNT,
                          table.size[0] * table.size[1], table.size[2]);
    return status;
}

conv_status convi_yunet_plan(const convi_yunet *yunet, const conv_tensor *picture,
                             convi_yunet_pass *pass)
{
    const convi_extent given = {picture->size[2], picture->size[3]};
    const convi_extent shrunk = shrink_to_fit(
        shrink_to_fit(given, (convi_extent){yunet->max_side, yunet->max_side}), yunet->fixed);
    convi_extent padded = yunet->fixed;
    if (padded.height == 0)
        padded = (convi_extent){shrunk.height + (-shrunk.height & (COARSEST_STRIDE - 1)),
                                shrunk.width + (-shrunk.width & (COARSEST_STRIDE - 1))};
    *pass = (convi_yunet_pass){
        .given = given,
        .shrunk = shrunk,
        .padded = padded,
        .pads = {[6] = padded.height - shrunk.height, [7] = padded.width - shrunk.width},
        .sizes = {1, 3, shrunk.height, shrunk.width},
        .inputs = {*picture, conv_tensor_dense(pass->pads, CONV_I64, 1, &(int64_t){8}),
                   conv_tensor_dense(pass->sizes, CONV_I64, 1, &(int64_t){4})},
        .input_count = shrinks(yunet) ? 3 : 2};
    const conv_status status = conv_net_plan(yunet->net, pass->inputs, pass->input_count);
    return status == CONV_OK ? check_table(yunet->net, padded) : status;
}

conv_face convi_yunet_decode(const convi_yunet_pass *pass, int64_t row, const float *values)
{
    int64_t stride = FINEST_STRIDE;
    for (; row >= cell_count(pass->padded, stride); stride *= 2)
        row -= cell_count(pass->padded, stride);
    const int64_t columns = pass->padded.width / stride, cell_y = row / columns;
    const double y = (double)cell_y, x = (double)(row % columns);
    /* The given picture's pixels in one cell. */
    const double tall = (double)(stride * pass->given.height) / (double)pass->shrunk.height;
    const double wide = (double)(stride * pass->given.width) / (double)pass->shrunk.width;

    const float *box = values + BOX_COLUMN, *landmarks = values + LANDMARK_COLUMN;
    conv_face face = {.height = tall * exp((double)box[3]),
                      .width = wide * exp((double)box[2]),
                      .score = sqrt(fmin(values[SCORE_COLUMN], 1))};
    face.y = tall * (y + box[1]) - face.height / 2;
    face.x = wide * (x + box[0]) - face.width / 2;
    for (int i = 0; i < CONVI_COUNT(face.landmark_y); i++) {
        face.landmark_y[i] = tall * (y + landmarks[2 * i + 1]);
        face.landmark_x[i] = wide * (x + landmarks[2 * i]);
    }
    return face;
}
