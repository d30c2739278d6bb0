/*
 * ONNX's own test cases. Each gives its stored outputs or is refused as unsupported, and one that
 * has only the operators that conv promises may be refused only for a reason that is listed here.
 * Every promised operator has a case that passes, and no other operator has.
 */
#include "fixtures.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 1024 };

/* From the table in docs/onnx.md, with a space on each side of each name. */
static const char promised[] = PROMISED_OPERATORS;

/* docs/onnx.md says the same in words. Some of these cases came after ONNX 1.12. */
static const char *const refused[] = {
    /* Layers */
    "*3d*", "*_argmax_*", "*_training_*", "*_dropout_*mask*",
    /* Pow, with other exponents */
    "*_pow", "*_pow_bcast_array", "*_pow_example", "*_pow_types_*",
    /* Types */
    "*_to_*FLOAT16*", "*FLOAT[48]*", "*INT[24]*", "*STRING*", "*_uint32", "*_uint64",
    "*_identity_opt", "*_identity_sequence"};

/* Here conv follows ONNX Runtime, as conformance_of_aligned_corners checks, and ONNX does not. */
static const char disputed[] = "*/test_resize_downsample_scales_*_align_corners*";

static bool may_be_refused(const char *name)
{
    for (int i = 0; i < COUNT_OF(refused); i++)
        if (fnmatch(refused[i], name, 0) == 0)
            return true;
    return false;
}

/* NULL if there is no such file. */
static void *read_message(const ProtobufCMessageDescriptor *kind, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    REQUIRE(fseek(file, 0, SEEK_END) == 0);
    const size_t size = (size_t)ftell(file);
    uint8_t *bytes = malloc(size + 1);
    rewind(file);
    REQUIRE(bytes && fread(bytes, 1, size, file) == size);
    fclose(file);
    void *message = protobuf_c_message_unpack(kind, NULL, size, bytes);
    free(bytes);
    return message;
}

/* If `uses` is given, it counts each operator at the place of its name in `promised`. */
static bool has_only_promised(const char *folder, int *uses)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    Convi__Model *model = read_message(&convi__model__descriptor, path);
    REQUIRE(model && model->graph);
    bool is_promised = true;
    for (size_t i = 0; i < model->graph->n_nodes; i++) {
        char word[80];
        snprintf(word, sizeof word, " %s ", model->graph->nodes[i]->op);
        const char *place = strstr(promised, word);
        is_promised = is_promised && place;
        if (place && uses)
            uses[place - promised]++;
    }
    convi__model__free_unpacked(model, NULL);
    return is_promised;
}

/* These files keep their values as raw bytes. The tests run on little-endian machines. */
static bool convert(const Convi__Tensor *stored, conv_tensor *view)
{
    const Convi__Element element = stored->element;
    const bool is_i64 = element == CONVI__ELEMENT__INT64 || element == CONVI__ELEMENT__INT32 ||
                        element == CONVI__ELEMENT__BOOL;
    *view =
        conv_tensor_dense(NULL, is_i64 ? CONV_I64 : CONV_F32, (int)stored->n_sizes, stored->sizes);
    const int64_t count = element_count(view);
    const void *raw = stored->raw.data;
    float *reals = view->data = calloc((size_t)count + 1, sizeof(int64_t));
    int64_t *integers = view->data;
    REQUIRE(view->data);
    for (int64_t i = 0; i < count; i++) {
        if (element == CONVI__ELEMENT__FLOAT)
            reals[i] = raw ? ((const float *)raw)[i] : stored->floats[i];
        else if (element == CONVI__ELEMENT__DOUBLE && raw)
            reals[i] = (float)((const double *)raw)[i];
        else if (element == CONVI__ELEMENT__UINT8 && raw)
            reals[i] = ((const uint8_t *)raw)[i];
        else if (element == CONVI__ELEMENT__INT8 && raw)
            reals[i] = ((const int8_t *)raw)[i];
        else if (element == CONVI__ELEMENT__UINT16 && raw)
            reals[i] = ((const uint16_t *)raw)[i];
        else if (element == CONVI__ELEMENT__INT16 && raw)
            reals[i] = ((const int16_t *)raw)[i];
        else if (element == CONVI__ELEMENT__INT64 && raw)
            integers[i] = ((const int64_t *)raw)[i];
        else if (element == CONVI__ELEMENT__INT32 && raw)
            integers[i] = ((const int32_t *)raw)[i];
        else if (element == CONVI__ELEMENT__BOOL && raw)
            integers[i] = ((const uint8_t *)raw)[i];
        else
            return false;
    }
    return true;
}

/* Reads input_0.pb, input_1.pb, ..., or the outputs. False if one has a type that runs lack. */
static bool read_tensors(const char *folder, const char *kind, net_results *tensors)
{
    bool is_usable = !strstr(folder, "BFLOAT16"); /* Some releases store those as uint16. */
    for (tensors->count = 0; is_usable && tensors->count < MAX_OUTPUTS;) {
        char path[PATH_BYTES];
        snprintf(path, sizeof path, "%s/test_data_set_0/%s_%zu.pb", folder, kind, tensors->count);
        Convi__Tensor *stored = read_message(&convi__tensor__descriptor, path);
        if (!stored)
            break;
        is_usable = convert(stored, &tensors->views[tensors->count++]);
        convi__tensor__free_unpacked(stored, NULL);
    }
    return is_usable;
}

typedef enum outcome { PASSED, REFUSED, OTHER_TYPES, WRONG } outcome;

static outcome run_case(conv_context *ctx, const char *folder)
{
    char model[PATH_BYTES];
    snprintf(model, sizeof model, "%s/model.onnx", folder);
    test_note("%s", folder);
    net_results inputs = {0}, expected = {0}, actual = {0};
    conv_net *net;
    outcome result = WRONG;

    conv_status status = conv_onnx_load(ctx, model, NULL, &net);
    if (status == CONV_OK &&
        !(read_tensors(folder, "input", &inputs) && read_tensors(folder, "output", &expected)))
        result = OTHER_TYPES;
    else if (status == CONV_OK)
        status = run_net(net, inputs.views, inputs.count, &actual);

    if (status == CONV_ERR_UNSUPPORTED &&
        (may_be_refused(strrchr(folder, '/')) || !has_only_promised(folder, NULL))) {
        result = REFUSED;
    } else if (result == WRONG && CHECK_OK(status) && CHECK_EQUAL(actual.count, expected.count)) {
        /* This one stores four decimals. */
        const double absolute = strstr(folder, "_last_window_starts_on_pad") ? 1e-4 : 1e-5;
        result = PASSED;
        for (size_t i = 0; i < expected.count; i++)
            if (!check_close(&actual.views[i], &expected.views[i], absolute, 1e-4))
                result = WRONG;
    }
    results_free(&inputs);
    results_free(&expected);
    results_free(&actual);
    conv_net_destroy(net);
    return result;
}

static bool find_cases(glob_t *folders)
{
    if (glob(ONNX_CASES "/*/*/model.onnx", 0, NULL, folders) != 0) {
        test_skip("%s holds no cases; Debian's libonnx-testdata has them", ONNX_CASES);
        return false;
    }
    for (size_t i = 0; i < folders->gl_pathc; i++)
        *strrchr(folders->gl_pathv[i], '/') = '\0';
    return true;
}

TEST(conformance_of_every_case)
{
    glob_t folders;
    if (!find_cases(&folders))
        return;
    conv_context *ctx = test_context(0);
    int counts[WRONG + 1] = {0}, uses[sizeof promised] = {0};
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        if (fnmatch(disputed, folders.gl_pathv[i], 0) == 0)
            continue;
        const outcome result = run_case(ctx, folders.gl_pathv[i]);
        counts[result]++;
        if (result == PASSED && !has_only_promised(folders.gl_pathv[i], uses))
            FAIL("it passes, but docs/onnx.md does not list all its operators");
    }
    test_note("%s", "all the cases");
    for (const char *at = promised; at[1]; at += 1 + strcspn(at + 1, " "))
        if (uses[at - promised] == 0)
            FAIL("no case with %.*s passes", (int)strcspn(at + 1, " "), at + 1);
    printf("      %d right, %d refused, %d with other types, %d wrong\n", counts[PASSED],
           counts[REFUSED], counts[OTHER_TYPES], counts[WRONG]);
    CHECK_THAT(counts[PASSED], >=, 333);
    conv_context_destroy(ctx);
    globfree(&folders);
}

TEST(conformance_of_the_listed_convolutions_and_pools)
{
    const char *list_path = test_data("onnx-cases.txt");
    glob_t folders;
    if (!list_path || !find_cases(&folders))
        return;
    globfree(&folders);
    FILE *list = fopen(list_path, "r");
    REQUIRE(list);
    conv_context *ctx = test_context(0);
    int passed = 0;
    for (char name[256], folder[512]; fscanf(list, "%255s", name) == 1;) {
        snprintf(folder, sizeof folder, "%s/%s", ONNX_CASES, name);
        const outcome result = run_case(ctx, folder);
        CHECK_EQUAL(result, strstr(name, "with_argmax") ? REFUSED : PASSED);
        passed += result == PASSED;
    }
    CHECK_EQUAL(passed, 73);
    conv_context_destroy(ctx);
    fclose(list);
}

/* Resizes the row 0, 1, 2, ..., so each output is the place that it was taken from. */
static void expect_positions(writer *w, int64_t width, const float *indices, int64_t count)
{
    const float row[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    const conv_tensor input = conv_tensor_vector(row, width);
    const conv_tensor expected = conv_tensor_vector(indices, count);
    conv_context *ctx = test_context(1);
    conv_net *net;
    net_results results;
    writer_input(w, "x", "?");
    writer_output(w, "y");
    REQUIRE_OK(load_written(ctx, w, &net));
    if (CHECK_OK(run_net(net, &input, 1, &results)))
        check_close(&results.views[0], &expected, 0, 0);
    results_free(&results);
    conv_net_destroy(net);
    conv_context_destroy(ctx);
}

TEST(conformance_of_nearest_samples)
{
    /* As ONNX's case for opset 10 had it, shrinking rounds up. */
    writer *w = writer_create(10);
    writer_values(w, "scales", CONVI__ELEMENT__FLOAT, "1", "0.6");
    writer_node(w, "y = Resize(x,scales)");
    expect_positions(w, 4, (float[]){0, 2}, 2);

    /* Outputs 3 and 10 lie exactly on inputs, though 14 / 10 is not exact. */
    w = writer_create(13);
    writer_values(w, "sizes", CONVI__ELEMENT__INT64, "1", "14");
    writer_values(w, "none", CONVI__ELEMENT__FLOAT, "0", "");
    writer_node(w, "y = Resize(x,none,none,sizes) nearest_mode=ceil");
    expect_positions(w, 10, (float[]){0, 1, 2, 2, 3, 4, 5, 5, 6, 7, 7, 8, 9, 9}, 14);

    /* As PyTorch exports a third, which in f32 is a little more. */
    w = writer_create(13);
    writer_values(w, "scales", CONVI__ELEMENT__FLOAT, "1", "0.333333333");
    writer_node(w, "y = Resize(x,scales,scales) nearest_mode=floor "
                   "coordinate_transformation_mode=asymmetric");
    expect_positions(w, 9, (float[]){0, 3, 6}, 3);
}

TEST(conformance_of_aligned_corners)
{
    writer *w = writer_create(13);
    writer_values(w, "scales", CONVI__ELEMENT__FLOAT, "1", "0.5");
    writer_node(w, "y = Resize(x,scales,scales) mode=linear "
                   "coordinate_transformation_mode=align_corners");
    expect_positions(w, 7, (float[]){0, 3, 6}, 3);
}
