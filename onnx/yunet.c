/* Wraps YuNet in a net that resizes, pads and builds the pyramid, and decodes that net's output. */
#include "yunet.h"

#include "base/arith.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { FINEST_STRIDE = 8, COARSEST_STRIDE = 32, STRIDE_COUNT = 3 };
enum { SCORE_COLUMN = 0, BOX_COLUMN = 1, LANDMARK_COLUMN = 5, COLUMN_COUNT = 15 };
enum { CLASS, OBJECT, BOX, LANDMARKS, HEAD_COUNT };

enum {
    /* An image with a longer side gets a level 1. So 640 x 640, YuNet's usual input, gets none. */
    MAX_SIDE_WITHOUT_PYRAMID = 640,
    /*
     * In a level's own pixels. YuNet-n's boxes are accurate up to this size. It splits a larger
     * face into several boxes, nearly all of 500 to 700 pixels.
     */
    MAX_FACE_SIDE = 480,
    /* From level 1 up. It is 384 pixels of the level before, so the ranges of sizes overlap. */
    MIN_FACE_SIDE = 96
};

/* The model's outputs. */
static const char *const HEADS[STRIDE_COUNT][HEAD_COUNT] = {
    {"cls_8", "obj_8", "bbox_8", "kps_8"},
    {"cls_16", "obj_16", "bbox_16", "kps_16"},
    {"cls_32", "obj_32", "bbox_32", "kps_32"},
};

/* The prefix of the names in the second copy of the model. */
#define MOSAIC "mosaic:"

typedef struct value_name {
    char text[32];
} value_name;

static value_name numbered(const char *prefix, const char *stem, int number)
{
    value_name name;
    snprintf(name.text, sizeof name.text, "%sconv:%s_%d", prefix, stem, number);
    return name;
}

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
    for (int stride = 0; stride < STRIDE_COUNT; stride++)
        for (int head = 0; head < HEAD_COUNT; head++)
            if (!has_output(graph, HEADS[stride][head]))
                return convi_fail(CONV_ERR_ARGUMENT,
                                  "not a YuNet face detector: it has no output '%s'",
                                  HEADS[stride][head]);
    return CONV_OK;
}

static conv_status find_input(const convi_model *model, const Convi__Value **input)
{
    size_t count = 0;
    for (size_t i = 0; i < model->graph->n_inputs; i++) {
        if (!convi_model_has_initializer(model, model->graph->inputs[i]->name)) {
            *input = model->graph->inputs[i];
            count++;
        }
    }
    if (count != 1)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "not a YuNet face detector: it takes %zu inputs, not one image", count);
    return CONV_OK;
}

/* Returns the input's declared size if YuNet could run at it, and otherwise zeros. */
static convi_image_size declared_size(const Convi__Value *input)
{
    const Convi__Value__Shape *shape =
        input->type && input->type->tensor ? input->type->tensor->shape : NULL;
    for (int axis = 2; shape && shape->n_axes == 4 && axis < 4; axis++) {
        const int64_t size = shape->axes[axis]->size;
        if (size <= 0 || size > INT16_MAX || size % COARSEST_STRIDE != 0)
            shape = NULL;
    }
    if (!shape || shape->n_axes != 4)
        return (convi_image_size){0, 0};
    return (convi_image_size){shape->axes[2]->size, shape->axes[3]->size};
}

static bool shrinks(const convi_yunet *yunet)
{
    return yunet->max_side > 0 || yunet->fixed.height > 0;
}

static bool has_pyramid(const convi_yunet *yunet)
{
    return yunet->fixed.height == 0 &&
           (yunet->max_side == 0 || yunet->max_side > MAX_SIDE_WITHOUT_PYRAMID);
}

static const char *level_0(const convi_yunet *yunet)
{
    return shrinks(yunet) ? "conv:shrunk" : "conv:image";
}

/* Adds to a net. The first failure sticks, and later calls do nothing. */
typedef struct net_builder {
    conv_net *net;
    conv_status status;
} net_builder;

#define TRY(b, call) ((b)->status = (b)->status == CONV_OK ? (call) : (b)->status)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void add_input(net_builder *b, const char *name)
{
    TRY(b, conv_net_add_input(b->net, name, CONV_NET_ANY, NULL));
}

/* `inputs` ends with NULL. */
static void add_node(net_builder *b, const char *op, const char *const *inputs, const char *output,
                     const conv_attribute *attributes, size_t attribute_count)
{
    conv_node node = {sizeof node, op,      NULL, 13,         inputs,
                      0,           &output, 1,    attributes, attribute_count};
    while (inputs[node.input_count])
        node.input_count++;
    TRY(b, conv_net_add_node(b->net, &node));
}

static void add_concat(net_builder *b, const char *const *inputs, int64_t axis, const char *output)
{
    add_node(b, "Concat", inputs, output, &(conv_attribute){"axis", CONV_ATTRIBUTE_INTS, 1, &axis},
             1);
}

static void add_preprocessing(net_builder *b, const convi_yunet *yunet, const char *model_input)
{
    static const conv_attribute linear = {"mode", CONV_ATTRIBUTE_TEXT, .text = "linear"};
    add_input(b, "conv:image");
    add_input(b, "conv:pads");
    if (shrinks(yunet)) {
        add_input(b, "conv:sizes");
        add_node(b, "Resize", NAMES("conv:image", "", "", "conv:sizes"), "conv:shrunk", &linear, 1);
    }
    add_node(b, "Pad", NAMES(level_0(yunet), "conv:pads"), model_input, NULL, 0);
}

/*
 * A pyramid level is the mean of each 4 x 4 block of the one before, including partial blocks. Its
 * Pad fits it to the mosaic, or crops all its rows if the image is too small for that level.
 */
static void add_mosaic(net_builder *b, const convi_yunet *yunet, const char *mosaic)
{
    enum { SIDE = CONVI_FACE_LEVEL_RATIO };
    static const int64_t sides[] = {SIDE, SIDE}, border[] = {0, 0, SIDE - 1, SIDE - 1};
    static const conv_attribute window[] = {{"kernel_shape", CONV_ATTRIBUTE_INTS, 2, sides},
                                            {"strides", CONV_ATTRIBUTE_INTS, 2, sides},
                                            {"pads", CONV_ATTRIBUTE_INTS, 4, border}};
    value_name levels[CONVI_FACE_LEVELS], tiles[CONVI_FACE_LEVELS];
    const char *parts[CONVI_FACE_LEVELS] = {NULL};
    for (int i = 1; i < CONVI_FACE_LEVELS; i++) {
        const value_name pads = numbered("", "pads", i);
        levels[i] = numbered("", "level", i);
        tiles[i] = numbered("", "tile", i);
        parts[i - 1] = tiles[i].text;
        add_node(b, "AveragePool", NAMES(i == 1 ? level_0(yunet) : levels[i - 1].text),
                 levels[i].text, window, CONVI_COUNT(window));
        add_input(b, pads.text);
        add_node(b, "Pad", NAMES(levels[i].text, pads.text), tiles[i].text, NULL, 0);
    }
    add_concat(b, parts, 2, mosaic);
}

/* Concatenates each stride's outputs in the copy with this prefix. Stores the results' names. */
static void add_rows(net_builder *b, const char *prefix, value_name *rows)
{
    for (int i = 0; i < STRIDE_COUNT; i++) {
        const value_name score = numbered(prefix, "score", FINEST_STRIDE << i);
        value_name heads[HEAD_COUNT];
        for (int head = 0; head < HEAD_COUNT; head++)
            snprintf(heads[head].text, sizeof heads[head].text, "%s%s", prefix, HEADS[i][head]);
        rows[i] = numbered(prefix, "rows", FINEST_STRIDE << i);
        add_node(b, "Mul", NAMES(heads[CLASS].text, heads[OBJECT].text), score.text, NULL, 0);
        add_concat(b, NAMES(score.text, heads[BOX].text, heads[LANDMARKS].text), 2, rows[i].text);
    }
}

/* For a small image the Slice keeps no rows, and planning removes all the steps that feed it. */
static void add_pyramid(net_builder *b, convi_model *model, char *input, const convi_yunet *yunet)
{
    static const int64_t zero = 0, one = 1;
    const conv_tensor start = conv_tensor_dense(&zero, CONV_I64, 1, &one);
    const conv_tensor axis = conv_tensor_dense(&one, CONV_I64, 1, &one);
    value_name rows[STRIDE_COUNT];
    TRY(b, convi_model_prefix(model, MOSAIC, &input));
    add_mosaic(b, yunet, input);
    TRY(b, convi_model_repeat_nodes(model, MOSAIC, b->net));
    add_rows(b, MOSAIC, rows);
    add_concat(b, NAMES(rows[0].text, rows[1].text, rows[2].text), 1, "conv:mosaic_cells");
    add_input(b, "conv:mosaic_rows");
    TRY(b, conv_net_add_constant(b->net, "conv:zero", &start));
    TRY(b, conv_net_add_constant(b->net, "conv:one", &axis));
    add_node(b, "Slice", NAMES("conv:mosaic_cells", "conv:zero", "conv:mosaic_rows", "conv:one"),
             "conv:more_cells", NULL, 0);
}

static conv_status build_net(convi_model *model, char *input, convi_yunet *yunet)
{
    value_name rows[STRIDE_COUNT];
    const char *more_cells = has_pyramid(yunet) ? "conv:more_cells" : NULL;
    conv_net_destroy(yunet->net);
    net_builder b = {.status = conv_net_create(model->ctx, model->options.net, &yunet->net)};
    b.net = yunet->net;
    add_preprocessing(&b, yunet, input);
    TRY(&b, convi_model_add_graph(model, b.net));
    add_rows(&b, "", rows);
    if (more_cells)
        add_pyramid(&b, model, input, yunet);
    add_concat(&b, NAMES(rows[0].text, rows[1].text, rows[2].text, more_cells), 1, "conv:cells");
    TRY(&b, conv_net_add_output(b.net, "conv:cells"));
    return TRY(&b, convi_model_finish(model, b.net));
}

/* Plans for a small image, which shows whether the graph has YuNet's shapes. */
static conv_status try_planning(const convi_yunet *yunet)
{
    const conv_tensor image =
        conv_tensor_interleaved(NULL, CONV_U8, 1, 3, COARSEST_STRIDE, 2 * COARSEST_STRIDE);
    convi_yunet_frame frame;
    const conv_status status = convi_yunet_plan(yunet, &image, &frame);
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

    /* A declared size seldom binds, but a graph simplifier may have built it into the nodes. */
    status = try_planning(yunet);
    if (status != CONV_ERR_ARGUMENT || declared_size(input).height == 0)
        return status;
    yunet->fixed = declared_size(input);
    status = build_net(model, input->name, yunet);
    return status == CONV_OK ? try_planning(yunet) : status;
}

static convi_image_size shrink_to_fit(convi_image_size given, convi_image_size limit)
{
    const double height = (double)given.height, width = (double)given.width;
    const double scale = fmin((double)limit.height / height, (double)limit.width / width);
    if (limit.height == 0 || scale >= 1)
        return given;
    return (convi_image_size){llround(fmax(height * scale, 1)), llround(fmax(width * scale, 1))};
}

static int64_t cell_count(convi_image_size padded, int64_t stride)
{
    return (padded.height / stride) * (padded.width / stride);
}

static int64_t row_count(convi_image_size padded)
{
    int64_t cells = 0;
    for (int64_t stride = FINEST_STRIDE; stride <= COARSEST_STRIDE; stride *= 2)
        cells += cell_count(padded, stride);
    return cells;
}

static conv_status check_table(const conv_net *net, const convi_yunet_frame *frame)
{
    const int64_t cells = row_count(frame->padded) + frame->mosaic_rows;
    conv_tensor table;
    const conv_status status = conv_net_output_shape(net, 0, &table);
    if (status == CONV_OK && (table.rank != 3 || table.size[0] != 1 || table.size[1] != cells ||
                              table.size[2] != COLUMN_COUNT))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "at %" PRId64 " x %" PRId64 " the outputs should give %" PRId64
                          " cells of %d values, and give %" PRId64 " of %" PRId64,
                          frame->padded.width, frame->padded.height, cells, COLUMN_COUNT,
                          table.size[0] * table.size[1], table.size[2]);
    return status;
}

static int64_t round_up_to_cells(int64_t pixels)
{
    return pixels + (-pixels & (COARSEST_STRIDE - 1));
}

static void append_integer_input(convi_yunet_frame *frame, const int64_t *values, int64_t count)
{
    frame->inputs[frame->input_count++] = conv_tensor_dense(values, CONV_I64, 1, &count);
}

/* Level 1 always has a place in the mosaic, since YuNet cannot be planned for an empty image. */
static void lay_out_mosaic(convi_yunet_frame *frame)
{
    enum { RATIO = CONVI_FACE_LEVEL_RATIO, BOTTOM = 6, RIGHT = 7 };
    convi_image_size level = frame->shrunk;
    for (int i = 1; i < CONVI_FACE_LEVELS; i++) {
        const int64_t max_side = i == 1 ? MAX_SIDE_WITHOUT_PYRAMID : MAX_FACE_SIDE;
        if (frame->level_count == i && (level.height > max_side || level.width > max_side))
            frame->level_count++;
        level = (convi_image_size){(level.height + RATIO - 1) / RATIO,
                                   (level.width + RATIO - 1) / RATIO};
        if (i == 1)
            frame->mosaic.width = round_up_to_cells(level.width);
        const int64_t height =
            i == 1 || i < frame->level_count ? round_up_to_cells(level.height) : 0;
        frame->level_top[i] = frame->mosaic.height;
        frame->mosaic.height += height;
        frame->pads[i][BOTTOM] = height - level.height;
        frame->pads[i][RIGHT] = frame->mosaic.width - level.width;
        append_integer_input(frame, frame->pads[i], CONVI_COUNT(frame->pads[i]));
    }
    frame->mosaic_rows = frame->level_count > 1 ? row_count(frame->mosaic) : 0;
    append_integer_input(frame, &frame->mosaic_rows, 1);
}

conv_status convi_yunet_plan(const convi_yunet *yunet, const conv_tensor *image,
                             convi_yunet_frame *frame)
{
    const convi_image_size given = {image->size[2], image->size[3]};
    const convi_image_size shrunk = shrink_to_fit(
        shrink_to_fit(given, (convi_image_size){yunet->max_side, yunet->max_side}), yunet->fixed);
    convi_image_size padded = yunet->fixed;
    if (padded.height == 0)
        padded =
            (convi_image_size){round_up_to_cells(shrunk.height), round_up_to_cells(shrunk.width)};
    *frame = (convi_yunet_frame){
        .given = given,
        .shrunk = shrunk,
        .padded = padded,
        .level_count = 1,
        .pads = {{[6] = padded.height - shrunk.height, [7] = padded.width - shrunk.width}},
        .sizes = {1, 3, shrunk.height, shrunk.width},
        .inputs = {*image},
        .input_count = 1};
    append_integer_input(frame, frame->pads[0], CONVI_COUNT(frame->pads[0]));
    if (shrinks(yunet))
        append_integer_input(frame, frame->sizes, CONVI_COUNT(frame->sizes));
    if (has_pyramid(yunet))
        lay_out_mosaic(frame);
    const conv_status status = conv_net_plan(yunet->net, frame->inputs, frame->input_count);
    return status == CONV_OK ? check_table(yunet->net, frame) : status;
}

/* An anchor point. `y` and `x` count cells of the stride, from the corner of its level. */
typedef struct cell {
    int level;
    int64_t stride, y, x;
} cell;

static cell cell_of_row(const convi_yunet_frame *frame, int64_t row)
{
    const bool is_in_mosaic = row >= row_count(frame->padded);
    const convi_image_size image = is_in_mosaic ? frame->mosaic : frame->padded;
    cell c = {.stride = FINEST_STRIDE};
    row -= is_in_mosaic ? row_count(frame->padded) : 0;
    for (; row >= cell_count(image, c.stride); c.stride *= 2)
        row -= cell_count(image, c.stride);
    c.y = row / (image.width / c.stride);
    c.x = row % (image.width / c.stride);
    while (is_in_mosaic && c.level + 1 < frame->level_count &&
           c.y * c.stride >= frame->level_top[c.level + 1])
        c.level++;
    c.y -= frame->level_top[c.level] / c.stride;
    return c;
}

bool convi_yunet_decode(const convi_yunet_frame *frame, int level, int64_t row, const float *values,
                        conv_face *face)
{
    const cell c = cell_of_row(frame, row);
    if (c.level != level)
        return false;
    const float *box = values + BOX_COLUMN, *landmarks = values + LANDMARK_COLUMN;
    const double rows = exp((double)box[3]), columns = exp((double)box[2]);
    const double side = (double)c.stride * fmax(rows, columns);
    if ((level > 0 && side < MIN_FACE_SIDE) ||
        (level + 1 < frame->level_count && side > MAX_FACE_SIDE))
        return false;

    /* The size of one cell, in pixels of the caller's image. */
    const double cell_pixels = (double)c.stride * pow(CONVI_FACE_LEVEL_RATIO, level);
    const double cell_height =
        cell_pixels * (double)frame->given.height / (double)frame->shrunk.height;
    const double cell_width =
        cell_pixels * (double)frame->given.width / (double)frame->shrunk.width;
    const double y = (double)c.y, x = (double)c.x;
    *face = (conv_face){.height = cell_height * rows,
                        .width = cell_width * columns,
                        .score = sqrt(fmin(values[SCORE_COLUMN], 1))};
    face->y = cell_height * (y + box[1]) - face->height / 2;
    face->x = cell_width * (x + box[0]) - face->width / 2;
    for (int i = 0; i < CONVI_COUNT(face->landmark_y); i++) {
        face->landmark_y[i] = cell_height * (y + landmarks[2 * i + 1]);
        face->landmark_x[i] = cell_width * (x + landmarks[2 * i]);
    }
    return true;
}
