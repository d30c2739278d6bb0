/* conv run: runs an ONNX model on .npy arrays. */
#include "backend.h"
#include "explain.h"
#include "files/formats.h"
#include "files/output.h"
#include "files/paths.h"
#include "option_values.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct run_settings {
    const char *folder;
    int64_t max_model_bytes;
} run_settings;

typedef struct inference {
    const arguments *given;
    const run_settings *settings;
    const char *model;
    conv_context *ctx;
    conv_net *net;
    size_t input_count, output_count;
    image *arrays;
    conv_tensor *inputs, *outputs;
    char **paths; /* Of the outputs. */
} inference;

static bool decode_array(const read_options *options, image *array)
{
    const image_format *format = format_of_file(&array->file);
    if (!format || !format->is_array)
        return FAIL("not a .npy array");
    /* As for images, the limit counts four values as a pixel. */
    const int64_t limit = options->max_pixels < INT64_MAX / 4 ? 4 * options->max_pixels : INT64_MAX;
    const read_options file_limit = {.max_pixels = limit};
    return format_load_input(&array->file, &file_limit) &&
           decode_npy_tensor(array->file.data, array->file.size, limit, array);
}

static bool read_array(const char *path, const read_options *options, image *array)
{
    const bool decoded = input_open(path, &array->file) && decode_array(options, array);

    if (!input_close(&array->file, decoded))
        return false;
    if (array->storage)
        input_free(&array->file);
    notify_of_warning(path, array);
    return true;
}

static bool read_inputs(inference *work)
{
    work->arrays = calloc(work->input_count + 1, sizeof *work->arrays);
    work->inputs = calloc(work->input_count + 1, sizeof *work->inputs);
    if (!work->arrays || !work->inputs)
        return FAIL("no memory for the inputs");
    for (size_t i = 0; i < work->input_count; i++) {
        const char *path = work->given->operands[1 + i];
        if (!read_array(path, &work->given->common.reading, &work->arrays[i]))
            return FAIL_IN(path);
        work->inputs[i] = work->arrays[i].view;
    }
    return true;
}

/* Adds the model's inputs, with their declared sizes and their files, to the failure's reason. */
static void list_inputs(const inference *work)
{
    conv_tensor shape;

    for (size_t i = 0; conv_net_input_name(work->net, i); i++) {
        failure_set("%s\n  input '%s'", failure_reason(), conv_net_input_name(work->net, i));
        conv_net_input_shape(work->net, i, &shape);
        for (int axis = 0; axis < shape.rank; axis++) {
            char size[24] = "any";
            if (shape.size[axis] != CONV_NET_ANY)
                snprintf(size, sizeof size, "%" PRId64, shape.size[axis]);
            failure_set("%s%s%s", failure_reason(), axis ? " x " : " of ", size);
        }
        failure_set("%s: %s", failure_reason(),
                    i < work->input_count ? work->given->operands[1 + i] : "not given");
        if (i < work->input_count && work->inputs[i].type == CONV_I64)
            failure_set("%s, whose integers are taken as sizes or indices; save data as float32",
                        failure_reason());
    }
}

static bool plan_net(const inference *work)
{
    size_t wanted = 0;

    while (conv_net_input_name(work->net, wanted))
        wanted++;
    if (wanted != work->input_count)
        failure_set("the model takes %zu input%s, not %zu", wanted, wanted == 1 ? "" : "s",
                    work->input_count);
    else if (library_ok(conv_net_plan(work->net, work->inputs, work->input_count)))
        return true;
    list_inputs(work);
    return FAIL_IN(work->model);
}

static void release_net(void *argument)
{
    inference *work = argument;

    conv_net_destroy(work->net);
    work->net = NULL;
}

static bool prepare_net(conv_context *ctx, void *argument)
{
    inference *work = argument;
    const uint64_t max_bytes = (uint64_t)work->settings->max_model_bytes;
    conv_net_options net = CONV_NET_OPTIONS_INIT;
    conv_onnx_options options = CONV_ONNX_OPTIONS_INIT;

    net.algorithm = work->given->common.algorithm;
    options.net = &net;
    if (max_bytes > 0)
        options.max_bytes = max_bytes < SIZE_MAX ? (size_t)max_bytes : SIZE_MAX;
    const conv_status status = conv_onnx_load(ctx, work->model, &options, &work->net);
    if (status == CONV_ERR_LIMIT)
        return FAIL("%s; --max-model-bytes raises it", conv_last_error());
    if (library_ok(status) && plan_net(work))
        return true;
    release_net(work);
    return false;
}

static const conv_net *net_of_inference(const void *work)
{
    return ((const inference *)work)->net;
}

/* Replaces each unsafe UTF-8 character of the name with '_', so the file stays in the folder. */
static char *path_of_output(const char *folder, const char *name)
{
    static const char kept[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";
    char *path = NULL;
    size_t size;
    FILE *text = open_memstream(&path, &size);

    if (!text)
        return NULL;
    fprintf(text, "%s%soutput_", folder, folder[strlen(folder) - 1] == '/' ? "" : "/");
    for (const char *at = name; *at; at++)
        if (at == name || (*at & 0xC0) != 0x80 || (at[-1] & 0x80) == 0)
            fputc(strchr(kept, *at) ? *at : '_', text);
    fputs(".npy", text);
    if (fclose(text) == 0)
        return path;
    free(path);
    return NULL;
}

static bool prepare_output(inference *work, size_t index)
{
    const char *name = conv_net_output_name(work->net, index);
    conv_tensor *view = &work->outputs[index];
    const char *path = work->paths[index] = path_of_output(work->settings->folder, name);

    if (!library_ok(conv_net_output_shape(work->net, index, view)))
        return false;
    view->data = malloc(view_bytes(view) + 1);
    if (!path || !view->data)
        return FAIL("no memory for the %zu bytes of the output '%s'", view_bytes(view), name);
    for (size_t i = 0; i < index; i++) {
        const char *earlier = conv_net_output_name(work->net, i);
        if (strcmp(path, work->paths[i]) == 0 && strcmp(name, earlier) != 0)
            return FAIL("the outputs '%s' and '%s' would both be %s", earlier, name, path);
    }
    return output_check(path) || FAIL_IN(path);
}

static bool prepare_outputs(inference *work)
{
    size_t count = 0;

    while (conv_net_output_name(work->net, count))
        count++;
    work->outputs = calloc(count + 1, sizeof *work->outputs);
    work->paths = calloc(count + 1, sizeof *work->paths);
    if (!work->outputs || !work->paths)
        return FAIL("no memory for the outputs");
    work->output_count = count;
    bool ok = path_make_folder(work->settings->folder) || FAIL_IN(work->settings->folder);
    for (size_t i = 0; ok && i < count; i++)
        ok = prepare_output(work, i);
    return ok;
}

static bool run_net(const inference *work, double start)
{
    const double planned = clock_seconds();

    if (!library_ok(conv_net_run(work->net, work->inputs, work->input_count, work->outputs,
                                 work->output_count, NULL)))
        return FAIL_IN(work->model);
    const double seconds = clock_seconds() - planned;
    if (!work->given->common.explain)
        return true;
    if (!library_ok(conv_net_profile(work->net, work->inputs, work->input_count)))
        return FAIL_IN(work->model);
    explain_nodes(work->net);
    explain_run(work->ctx, "by node", conv_net_arena_size(work->net), planned - start, seconds);
    return true;
}

static bool write_array(FILE *file, const void *view)
{
    return encode_npy_tensor(view, file);
}

static bool run_and_save(inference *work)
{
    const net_steps steps = {prepare_net, net_of_inference, release_net};

    if (!read_inputs(work))
        return false;
    const double start = clock_seconds();
    bool ok = backend_open_for_net(&work->given->common, steps, work, 1, &work->ctx) &&
              prepare_outputs(work) && run_net(work, start);
    for (size_t i = 0; ok && i < work->output_count; i++)
        ok =
            output_write(work->paths[i], write_array, &work->outputs[i]) || FAIL_IN(work->paths[i]);
    return ok;
}

static exit_status run_model(const arguments *given)
{
    inference work = {.given = given,
                      .settings = given->settings,
                      .model = given->operands[0],
                      .input_count = (size_t)given->operand_count - 1};

    if (!work.settings->folder) {
        failure_set("--out is missing");
        return EXIT_USAGE;
    }
    const bool ok = run_and_save(&work);
    release_net(&work);
    conv_context_destroy(work.ctx);
    for (size_t i = 0; work.arrays && i < work.input_count; i++)
        image_free(&work.arrays[i]);
    for (size_t i = 0; i < work.output_count; i++) {
        free(work.outputs[i].data);
        free(work.paths[i]);
    }
    free(work.arrays);
    free(work.inputs);
    free(work.outputs);
    free(work.paths);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

#define AT(field) offsetof(run_settings, field)

static const option_spec options[] = {
    {"out", "DIR", parse_text, AT(folder), "the folder for the outputs; it is made if missing"},
    {"max-model-bytes", "N", parse_count, AT(max_model_bytes),
     "the limit on the model's data (default 2147483647)"},
    {0},
};

static run_settings settings;

const command run_command = {
    .name = "run",
    .summary = "Run an ONNX model on arrays.",
    .usage = "MODEL.onnx IN.npy... --out DIR [OPTION...]",
    .details = "The arrays are the model's inputs that have no stored value, in its order and in\n"
               "its own shapes; given none, conv lists them. Each output is written to\n"
               "DIR/output_NAME.npy, with any character outside A-Za-z0-9_.- as _.\n"
               "\n"
               "Example:\n"
               "  conv run mnist-8.onnx digit.npy --out results --explain\n",
    .options = options,
    .settings = &settings,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .run = run_model,
};
