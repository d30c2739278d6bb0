/* Parses a model from a file or from memory, within a memory budget. */
#include "model.h"

#include "base/arith.h"
#include "base/sort.h"
#include "file.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * The parser's budget. Parsing copies the weights once, and takes about a kilobyte for each node. A
 * file of millions of empty messages would otherwise take a hundred times its size.
 */
enum { PARSED_BYTES_PER_BYTE = 3, PARSED_BYTES_EXTRA = 128 << 20 };

static conv_status refuse_content(const char *data, size_t size)
{
    static const struct {
        const char *start, *description;
    } mistakes[] = {
        {"version https://git-lfs",
         "a Git LFS pointer, not the model; 'git lfs pull' fetches that"},
        {"<", "a web page, not the model; download the raw file"},
        {"PK\3\4", "a zip archive, such as a PyTorch checkpoint, not an ONNX model"},
        {"\x08", "truncated or damaged"}, /* A model begins with its field 1, an integer. */
    };
    size_t blank = 0;
    while (blank < size && isspace((unsigned char)data[blank]))
        blank++;
    const char *description = size == 0 ? "empty" : "not an ONNX model";
    for (int i = 0; i < CONVI_COUNT(mistakes); i++) {
        const size_t length = strlen(mistakes[i].start);
        if (size - blank >= length && memcmp(data + blank, mistakes[i].start, length) == 0)
            description = mistakes[i].description;
    }
    return convi_fail(CONV_ERR_ARGUMENT, "the file (%zu bytes) is %s", size, description);
}

static conv_status find_opset(const Convi__Model *parsed, int64_t *opset)
{
    *opset = parsed->ir_version < 3 ? 1 : 0; /* Older models name no opset. */
    for (size_t i = 0; i < parsed->n_opsets; i++)
        if (!*parsed->opsets[i]->domain || strcmp(parsed->opsets[i]->domain, "ai.onnx") == 0)
            *opset = parsed->opsets[i]->version;
    if (*opset < 1 && parsed->n_opsets == 0)
        return convi_fail(CONV_ERR_ARGUMENT, "the model names no version of ONNX's operator set; "
                                             "it may be truncated");
    return CONV_OK;
}

static void *parser_allocate(void *zone, size_t bytes)
{
    return convi_zone_allocate(zone, 1, bytes);
}

static void parser_free(void *zone, void *memory)
{
    (void)zone;
    (void)memory;
}

static conv_status parse(convi_model *model, const void *data, size_t size)
{
    ProtobufCAllocator allocator = {parser_allocate, parser_free, &model->zone};
    const uint64_t budget = (uint64_t)size * PARSED_BYTES_PER_BYTE + PARSED_BYTES_EXTRA;
    model->zone.budget = budget < SIZE_MAX ? (size_t)budget : SIZE_MAX;

    const Convi__Model *parsed = convi__model__unpack(&allocator, size, data);
    if (model->zone.status == CONV_ERR_LIMIT)
        return convi_fail(CONV_ERR_ARGUMENT, "the file holds far more parts than any model");
    if (model->zone.status != CONV_OK)
        return model->zone.status;
    if (!parsed || !parsed->graph || parsed->ir_version < 1)
        return refuse_content(data, size);
    model->graph = parsed->graph;
    model->zone.budget = model->options.max_bytes;
    return find_opset(parsed, &model->opset);
}

static conv_status check_size(const convi_model *model, uint64_t size)
{
    if (size > model->options.max_bytes)
        return convi_fail(CONV_ERR_LIMIT, "%" PRIu64 " bytes are past the limit of %zu for a model",
                          size, model->options.max_bytes);
    if (size > INT32_MAX)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "%" PRIu64 " bytes are more than an ONNX file can hold", size);
    return CONV_OK;
}

static conv_status parse_file(convi_model *model, const char *path)
{
    convi_zone scratch = {.allocator = model->zone.allocator, .budget = SIZE_MAX};
    convi_file file;
    void *data = NULL;
    conv_status status = convi_file_open(path, &file);
    if (status == CONV_OK)
        status = check_size(model, file.size);
    if (status == CONV_OK && !(data = convi_zone_allocate(&scratch, 1, (size_t)file.size)))
        status = CONV_ERR_MEMORY;
    if (status == CONV_OK)
        status = convi_file_read(&file, 0, (size_t)file.size, data);
    convi_file_close(&file);
    if (status == CONV_OK)
        status = parse(model, data, (size_t)file.size);
    convi_zone_clear(&scratch);
    return status;
}

static conv_status copy_folder_of(convi_model *model, const char *path)
{
    const char *slash = strrchr(path, '/');
    const size_t length = slash ? (size_t)(slash - path) + 1 : 0;
    char *folder = convi_model_allocate(model, length + 2, 1);
    if (!folder)
        return model->zone.status;
    snprintf(folder, length + 2, "%.*s.", (int)length, path);
    model->options.folder = folder;
    return CONV_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool name_is_less(const void *a, const void *b)
{
    return compare_names(a, b) < 0;
}

static conv_status index_initializers(convi_model *model)
{
    const size_t count = model->graph->n_initializers;
    const char **names = model->initializer_names =
        convi_model_allocate(model, count, sizeof *names);
    if (!names)
        return model->zone.status;
    for (size_t i = 0; i < count; i++)
        names[i] = model->graph->initializers[i]->name;
    convi_sort(names, (ptrdiff_t)count, sizeof(char *), name_is_less);
    return CONV_OK;
}

bool convi_model_has_initializer(const convi_model *model, const char *name)
{
    return bsearch(&name, model->initializer_names, model->graph->n_initializers, sizeof name,
                   compare_names);
}

conv_status convi_model_open(conv_context *ctx, convi_model_source source,
                             const conv_onnx_options *options, convi_model *model)
{
    *model = (convi_model){.ctx = ctx,
                           .options = CONV_ONNX_OPTIONS_INIT,
                           .zone = {.allocator = conv_context_allocator(ctx), .packs = true}};
    if (!ctx)
        return convi_fail_null("the context");
    if (!source.path && !source.data)
        return convi_fail_null("the model");
    conv_status status =
        convi_struct_read("conv_onnx_options", options, &model->options, sizeof model->options);
    if (status == CONV_OK)
        status = source.path ? parse_file(model, source.path) : check_size(model, source.size);
    if (status == CONV_OK && !source.path)
        status = parse(model, source.data, source.size);
    if (status == CONV_OK && source.path && !model->options.folder)
        status = copy_folder_of(model, source.path);
    return status == CONV_OK ? index_initializers(model) : status;
}

conv_status convi_model_close(convi_model *model, convi_model_source source, conv_status status)
{
    convi_zone_clear(&model->zone);
    return status != CONV_OK && source.path ? convi_fail_in(status, "%s", source.path) : status;
}

void *convi_model_allocate(convi_model *model, size_t count, size_t item_bytes)
{
    void *memory = convi_zone_allocate(&model->zone, count, item_bytes);
    if (!memory && model->zone.status == CONV_ERR_LIMIT)
        convi_set_message("the model's data is past the limit of %zu bytes",
                          model->options.max_bytes);
    return memory;
}

void convi_model_note_unsupported(convi_model *model, const char *format, ...)
{
    char item[160];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(item, sizeof item, format, arguments);
    va_end(arguments);

    const size_t used = strlen(model->unsupported);
    if (!strstr(model->unsupported, item))
        snprintf(model->unsupported + used, sizeof model->unsupported - used, "%s%s",
                 used ? "; " : "", item);
}

conv_status convi_model_finish(const convi_model *model, conv_net *net)
{
    const conv_status status = conv_net_finish(net);
    if (!*model->unsupported || status == CONV_ERR_MEMORY)
        return status;
    if (status == CONV_ERR_UNSUPPORTED)
        return convi_fail(status, "%s; %s", conv_last_error(), model->unsupported);
    return convi_fail(CONV_ERR_UNSUPPORTED, "conv does not support %s", model->unsupported);
}
