/* Real models against ONNX Runtime's outputs, and real photos against OpenCV's faces. */
#include "fixtures.h"

#include "files/formats.h"

#include <math.h>
#include <stdio.h>

/* The path of a file under CONV_TEST_DATA, as test_data() gives it. */
static const char *data_file(const char *folder, const char *stem, const char *ending)
{
    char name[256];
    snprintf(name, sizeof name, "%s%s%s", folder, stem, ending);
    return test_data(name);
}

static void read_array(const char *model, const char *kind, const char *name, image *array)
{
    char file[256];
    snprintf(file, sizeof file, "models/%s/%s%s.npy", model, kind, name);
    const char *path = test_data(file);
    *array = (image){0};
    REQUIRE(path && input_read(path, &array->file) &&
            decode_npy_tensor(array->file.data, array->file.size, INT64_MAX, array));
}

static void check_model(const char *model, size_t output_count)
{
    const char *path = data_file("models/", model, ".onnx");
    if (!path)
        return;
    conv_context *ctx = test_context(0);
    conv_net *net;
    image array;
    net_results results;
    REQUIRE_OK(conv_onnx_load(ctx, path, NULL, &net));
    read_array(model, "input", "", &array);
    const bool ran = CHECK_OK(run_net(net, &array.view, 1, &results)) &&
                     CHECK_EQUAL(results.count, output_count);
    for (size_t i = 0; ran && i < results.count; i++) {
        test_note("output %s", conv_net_output_name(net, i));
        image_free(&array);
        read_array(model, "output_", conv_net_output_name(net, i), &array);
        check_close(&results.views[i], &array.view, 1e-4, 0);
    }
    image_free(&array);
    results_free(&results);
    conv_net_destroy(net);
    conv_context_destroy(ctx);
}

TEST(model_yunet_fixed)
{
    check_model("yunet_n_640_640", 12);
}

TEST(model_yunet_dynamic)
{
    check_model("yunet_n_dynamic", 12);
}

TEST(model_mnist)
{
    check_model("mnist-8", 1);
}

TEST(model_espcn)
{
    check_model("espcn_x3", 1);
}

TEST(model_ultraface)
{
    check_model("ultraface_slim_320", 2);
}

static void check_face(const conv_face *face, FILE *table, double pixels, double score)
{
    double row[15];
    for (int i = 0; i < 15; i++)
        REQUIRE(fscanf(table, "%lf,", &row[i]) == 1);
    const double box[] = {face->x, face->y, face->width, face->height};
    for (int i = 0; i < 14; i++) {
        const double actual =
            i < 4 ? box[i] : (i % 2 ? face->landmark_y : face->landmark_x)[i / 2 - 2];
        CHECK_THAT(fabs(actual - row[i]), <=, pixels);
    }
    CHECK_THAT(fabs(face->score - row[14]), <=, score);
}

static void check_photo(const char *model, const char *photo, size_t face_count, int64_t max_side)
{
    image picture = {0};
    const read_options reading = {DEFAULT_MAX_PIXELS, AXES_ANY};
    const char *path = data_file("faces/", photo, ".png");
    if (path && !CONV_HAS_PNG)
        test_skip("this build has no libpng");
    if (!path || !CONV_HAS_PNG)
        return;
    REQUIRE(image_load(path, &reading, &picture));

    conv_context *ctx = test_context(0);
    conv_detector_options options = CONV_DETECTOR_OPTIONS_INIT;
    options.max_side = max_side;
    conv_detector *detector;
    conv_face faces[4];
    REQUIRE_OK(conv_detector_load(ctx, data_file("models/", model, ".onnx"), &options, &detector));
    CHECK_OK(conv_detector_find(detector, &picture.view, CONV_RGB, NULL, NULL));
    if (CHECK_EQUAL(conv_detector_faces(detector, faces, sizeof *faces, 4), face_count)) {
        FILE *table = fopen(data_file("faces/", photo, ".yunet_n.csv"), "r");
        REQUIRE(table && fscanf(table, "%*s") == 0);
        /* The network sees other pixels in a shrunk photo, and finds much the same face. */
        for (size_t i = 0; i < face_count; i++)
            check_face(&faces[i], table, max_side ? 6 : 0.05, max_side ? 0.05 : 1e-4);
        fclose(table);
    }
    conv_detector_destroy(detector);
    conv_context_destroy(ctx);
    image_free(&picture);
}

TEST(faces_with_the_fixed_model)
{
    check_photo("yunet_n_640_640", "astronaut", 1, 0);
    check_photo("yunet_n_640_640", "apollo11", 3, 0);
}

TEST(faces_with_the_dynamic_model)
{
    check_photo("yunet_n_dynamic", "astronaut", 1, 0);
    check_photo("yunet_n_dynamic", "apollo11", 3, 0);
}

TEST(faces_in_a_shrunk_photo)
{
    check_photo("yunet_n_dynamic", "astronaut", 1, 300);
}

TEST(faces_take_a_small_arena)
{
    const char *path = test_data("models/yunet_n_dynamic.onnx");
    if (!path)
        return;
    conv_context *ctx = test_context(2);
    conv_detector *detector;
    const conv_tensor picture = conv_tensor_interleaved(NULL, CONV_U8, 1, 3, 480, 640);
    REQUIRE_OK(conv_detector_load(ctx, path, NULL, &detector));
    CHECK_OK(conv_detector_plan(detector, &picture, CONV_BGR));
    CHECK_THAT(conv_net_arena_size(conv_detector_net(detector)), <, 12e6);
    conv_detector_destroy(detector);
    conv_context_destroy(ctx);
}
