/*
 * Models and faces. filter.onnx is y = Relu(Conv(x, [1 -10])), for rows of 3. yunet.onnx has
 * YuNet's inputs and outputs, and takes blue cells of 8, 16 and 32 pixels for faces.
 */
#include "check.h"

static char bytes[8192];

static size_t read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    CHECK(file);
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    return size;
}

static void use_net(conv_net *net)
{
    float y[2] = {0};
    const float x[] = {50, 2, 1};
    const conv_tensor in = conv_tensor_planar(x, CONV_F32, 1, 1, 1, 3);
    const conv_tensor out = conv_tensor_planar(y, CONV_F32, 1, 1, 1, 2);
    OK(conv_net_run(net, &in, 1, &out, 1, NULL));
    CHECK_FLOATS(y, 30, 0);
    conv_net_destroy(net);
}

static void use_detector(conv_detector *detector)
{
    static uint8_t pixels[64][96][3];
    for (int y = 16; y < 32; y++)
        for (int x = 48; x < 64; x++)
            pixels[y][x][2] = 255;
    const conv_tensor picture = conv_tensor_interleaved(pixels, CONV_U8, 1, 3, 64, 96);
    OK(conv_detector_plan(detector, &picture, CONV_RGB));
    CHECK(conv_net_arena_size(conv_detector_net(detector)) > 0);
    OK(conv_detector_profile(detector, &picture, CONV_RGB));

    size_t count;
    conv_face face;
    OK(conv_detector_find(detector, &picture, CONV_RGB, NULL, &count));
    CHECK(count == 1 && conv_detector_faces(detector, &face, sizeof face, 1) == 1);
    CHECK(face.y == 16 && face.x == 48 && face.height == 16 && face.width == 16);
    CHECK(face.landmark_y[CONV_NOSE_TIP] == 24 && face.landmark_x[CONV_NOSE_TIP] == 52);
    CHECK_NEAR(face.score, 1);
    OK(conv_detector_find(detector, &picture, CONV_BGR, NULL, &count));
    CHECK(count == 0);
    conv_detector_destroy(detector);
}

int main(void)
{
    conv_context *ctx;
    conv_net *net;
    OK(conv_context_create(NULL, &ctx));
    OK(conv_onnx_load(ctx, "filter.onnx", NULL, &net));
    use_net(net);
    OK(conv_onnx_load_memory(ctx, bytes, read_file("filter.onnx"), NULL, &net));
    use_net(net);

    conv_onnx_options small = CONV_ONNX_OPTIONS_INIT;
    small.max_bytes = 10;
    CHECK(conv_onnx_load(ctx, "filter.onnx", &small, &net) == CONV_ERR_LIMIT && !net);

    conv_detector *detector;
    conv_detector_options options = CONV_DETECTOR_OPTIONS_INIT;
    options.max_overlap = 0.2;
    OK(conv_detector_load(ctx, "yunet.onnx", &options, &detector));
    use_detector(detector);
    OK(conv_detector_load_memory(ctx, bytes, read_file("yunet.onnx"), &options, &detector));
    use_detector(detector);
    CHECK(conv_detector_load(ctx, "filter.onnx", NULL, &detector) == CONV_ERR_ARGUMENT);
    conv_context_destroy(ctx);
    return 0;
}
