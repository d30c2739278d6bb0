/* Model loading and face detection under every stress test of workload.h. */
#include "alloc_faults.h"
#include "fixtures.h"
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { VARIANTS = 4, MAX_FACES = 64 };

static char folder[256], model_path[300], data_path[300];
static writer *yunets[2];
static ProtobufCBinaryData yunet_bytes[2];

/* A model whose weights are doubles in another file: a tenth, and one too large for f32. */
static void write_models(void)
{
    static const double weights[] = {0.1, 1e300};
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/conv-test-XXXXXX",
             parent && *parent == '/' ? parent : "/tmp");
    REQUIRE(mkdtemp(folder));
    snprintf(model_path, sizeof model_path, "%s/model.onnx", folder);
    snprintf(data_path, sizeof data_path, "%s/weights", folder);
    FILE *file = fopen(data_path, "wb");
    REQUIRE(file && fwrite(weights, sizeof weights, 1, file) == 1 && fclose(file) == 0);

    writer *w = writer_create(13);
    writer_input(w, "x", "? 2");
    writer_external(w, writer_tensor(w, "w", CONVI__ELEMENT__DOUBLE, "2"), "weights", NULL, NULL);
    writer_node(w, "y = Mul(x,w)");
    writer_output(w, "y");
    REQUIRE(writer_save(w, model_path));
    writer_destroy(w);
    for (int i = 0; i < 2; i++)
        yunet_bytes[i] = writer_pack(yunets[i] = small_yunet(i));
}

static void remove_models(void)
{
    CHECK(unlink(model_path) == 0 && unlink(data_path) == 0 && rmdir(folder) == 0);
    for (int i = 0; i < 2; i++)
        writer_destroy(yunets[i]);
}

static uint64_t model_workload(conv_context *ctx, int variant)
{
    const conv_tensor input = workload_noise(conv_tensor_matrix(NULL, 9 + variant, 2), 1);
    const conv_tensor output = workload_noise(input, 2);
    conv_net *net;
    TRY(conv_onnx_load(ctx, model_path, NULL, &net));
    TRY(conv_net_run(net, &input, 1, &output, 1, NULL));
    const uint64_t hash = hash_bytes(1, output.data, packed_bytes(&output));
    conv_net_destroy(net);
    free(input.data);
    free(output.data);
    return hash;
}

/* From variant 2 on, the model has a fixed size. */
static uint64_t detector_workload(conv_context *ctx, int variant)
{
    const ProtobufCBinaryData model = yunet_bytes[variant / 2];
    conv_tensor image = workload_noise(conv_tensor_interleaved(NULL, CONV_U8, 1, 3, 41, 70), 1);
    void *const pixels = image.data;
    conv_detector_options options = CONV_DETECTOR_OPTIONS_INIT;
    conv_detector *detector;
    options.max_side = 59;
    TRY(conv_detector_load_memory(ctx, model.data, model.len, &options, &detector));
    conv_buffer *buffer = workload_upload(ctx, variant % 2, &image);
    conv_face faces[MAX_FACES];
    TRY(conv_detector_find(detector, &image, CONV_RGB, NULL, NULL));
    const size_t count = conv_detector_faces(detector, faces, sizeof *faces, MAX_FACES);
    CHECK(count > 0);
    TRY(conv_detector_profile(detector, &image, CONV_RGB));
    conv_detector_destroy(detector);
    conv_buffer_destroy(buffer);
    free(pixels);
    return hash_bytes(1, faces, count * sizeof *faces);
}

TEST(faults_of_memory_in_models_and_detectors)
{
    conv_context *ctx = test_context(2);
    write_models();
    check_with_alloc_faults(ctx, model_workload, 0, test_scaled(200));
    for (int variant = 0; variant < VARIANTS; variant += VARIANTS - 1)
        check_with_alloc_faults(ctx, detector_workload, variant, test_scaled_twice(300));
    report_alloc_faults();
    remove_models();
    conv_context_destroy(ctx);
}

TEST(faults_of_float_modes_threads_and_fork)
{
    write_models();
    check_in_other_float_modes(model_workload, 0);
    for (int variant = 0; variant < VARIANTS; variant += VARIANTS - 1)
        check_in_other_float_modes(detector_workload, variant);
    check_on_four_threads(model_workload, VARIANTS);
    check_on_four_threads(detector_workload, VARIANTS);
    if (!test_backend_is_gpu())
        check_in_child(detector_workload, 0);
    remove_models();
}

static size_t find_faces(void *detector, const conv_tensor *image)
{
    size_t count;
    REQUIRE_OK(conv_detector_find(detector, image, CONV_RGB, NULL, &count));
    return count;
}

/*
 * Uses the model at `path`, or for NULL the small one. A threshold of 0 makes every cell a
 * candidate.
 */
static void soak_detector(const char *path, int frames)
{
    const conv_tensor image = workload_noise(conv_tensor_planar(NULL, CONV_U8, 1, 1, 48, 70), 1);
    conv_detector_options options = CONV_DETECTOR_OPTIONS_INIT;
    conv_context *ctx = test_context(2);
    conv_detector *detector;
    writer *w = small_yunet(false);
    const ProtobufCBinaryData model = writer_pack(w);
    options.threshold = 0;
    for (int round = 0; round < 2; round++) { /* Round 0 fills the context's caches. */
        if (round == 1)
            alloc_faults_begin(ctx);
        REQUIRE_OK(
            path ? conv_detector_load(ctx, path, &options, &detector)
                 : conv_detector_load_memory(ctx, model.data, model.len, &options, &detector));
        if (round == 1)
            check_flat_memory(find_faces, detector, &image, 1, frames);
        else
            find_faces(detector, &image);
        conv_detector_destroy(detector);
    }
    alloc_faults_end(ctx);
    writer_destroy(w);
    conv_context_destroy(ctx);
    free(image.data);
}

TEST(faults_detector_memory_stays_flat)
{
    soak_detector(NULL, test_scaled(200));
}

TEST(huge_run_of_100000_frames_through_a_detector)
{
    const char *path = test_data("models/yunet_n_dynamic.onnx");
    if (path)
        soak_detector(path, test_scaled(100000));
}
