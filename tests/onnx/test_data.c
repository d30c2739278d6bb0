/* Real models against ONNX Runtime's outputs, and real photos against OpenCV's faces. */
#include "fixtures.h"

#include "files/formats.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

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

/* False if the test is skipped. */
static bool load_photo(const char *photo, image *frame)
{
    const read_options reading = {.max_pixels = DEFAULT_MAX_PIXELS};
    const char *path = data_file("faces/", photo, ".png");
    if (path && !CONV_HAS_PNG)
        test_skip("this build has no libpng");
    if (!path || !CONV_HAS_PNG)
        return false;
    REQUIRE(image_load(path, &reading, frame));
    return true;
}

static void check_photo(const char *model, const char *photo, size_t face_count, int64_t max_side)
{
    image frame = {0};
    if (!load_photo(photo, &frame))
        return;
    conv_context *ctx = test_context(0);
    conv_detector_options options = CONV_DETECTOR_OPTIONS_INIT;
    options.max_side = max_side;
    conv_detector *detector;
    conv_face faces[4];
    REQUIRE_OK(conv_detector_load(ctx, data_file("models/", model, ".onnx"), &options, &detector));
    CHECK_OK(conv_detector_find(detector, &frame.view, CONV_RGB, NULL, NULL));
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
    image_free(&frame);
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

/* The square from 150, 40 to 300, 190, enlarged bilinearly. Free its data. */
static conv_tensor enlarge_face(const conv_tensor *photo, int side)
{
    uint8_t *pixels = malloc((size_t)side * side * 3), *to = pixels;
    REQUIRE(pixels);
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++) {
            const double y = 39.5 + (row + 0.5) * 150 / side, down = y - floor(y);
            const double x = 149.5 + (column + 0.5) * 150 / side, across = x - floor(x);
            const int64_t below = photo->stride[2], beside = photo->stride[3];
            for (int c = 0; c < 3; c++) {
                const uint8_t *at =
                    (const uint8_t *)view_row(photo, 0, c, (int64_t)y) + (int64_t)x * beside;
                const double upper = at[0] + across * (at[beside] - at[0]);
                const double lower = at[below] + across * (at[below + beside] - at[below]);
                *to++ = (uint8_t)lround(upper + down * (lower - upper));
            }
        }
    return conv_tensor_interleaved(pixels, CONV_U8, 1, 3, side, side);
}

/* In the photo, the face's box is 90 pixels wide, and its centre is at 223, 119. */
TEST(faces_that_fill_a_large_image)
{
    const int sides[] = {1100, test_scaled(100) >= 100 ? 3000 : 1600};
    image photo = {0};
    if (!load_photo("astronaut", &photo))
        return;
    conv_context *ctx = test_context(0);
    conv_detector *detector;
    REQUIRE_OK(conv_detector_load(ctx, test_data("models/yunet_n_dynamic.onnx"), NULL, &detector));
    for (int i = 0; i < COUNT_OF(sides); i++) {
        const conv_tensor large = enlarge_face(&photo.view, sides[i]);
        const double scale = 150.0 / sides[i];
        size_t count;
        conv_face face = {0};
        CHECK_OK(conv_detector_find(detector, &large, CONV_RGB, NULL, &count));
        CHECK_EQUAL(count, 1);
        conv_detector_faces(detector, &face, sizeof face, 1);
        CHECK_THAT(fabs(face.width * scale - 90), <, 6);
        CHECK_THAT(fabs(150 + (face.x + face.width / 2) * scale - 223), <, 6);
        CHECK_THAT(fabs(40 + (face.y + face.height / 2) * scale - 119), <, 6);
        free(large.data);
    }
    conv_detector_destroy(detector);
    conv_context_destroy(ctx);
    image_free(&photo);
}

TEST(faces_take_a_small_arena)
{
    const char *path = test_data("models/yunet_n_dynamic.onnx");
    if (!path)
        return;
    conv_context *ctx = test_context(2);
    conv_detector *detector;
    const conv_tensor frame = conv_tensor_interleaved(NULL, CONV_U8, 1, 3, 480, 640);
    REQUIRE_OK(conv_detector_load(ctx, path, NULL, &detector));
    CHECK_OK(conv_detector_plan(detector, &frame, CONV_BGR));
    CHECK_THAT(conv_net_arena_size(conv_detector_net(detector)), <, 12e6);
    conv_detector_destroy(detector);
    conv_context_destroy(ctx);
}
