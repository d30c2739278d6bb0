/* The manual's C blocks about conv::onnx, on small models under the names that they give. */
#include "harness.h"

#if HAS_ONNX
#include "fixtures.h"

#include <math.h>
#include <stdio.h>

static void save(writer *w, const char *path)
{
    REQUIRE(writer_save(w, path));
    writer_destroy(w);
}

TEST(model)
{
    size_t count;
    writer *w = writer_create(13);
    writer_input(w, "x", "1 3 224 224");
    writer_weights(w, "w", "3 1000", &count)[999] = 2;
    writer_node(w, "peaks = GlobalMaxPool(x)");
    writer_node(w, "row = Flatten(peaks)");
    writer_node(w, "y = MatMul(row,w)");
    writer_output(w, "y");
    save(w, "mobilenet.onnx");

    static float pixels[3 * 224 * 224], logits[1000];
    pixels[0] = 21;
    conv_context *ctx = test_context(1);
#include "onnx.running-a-model.1.inc"
    CHECK(output.rank == 2 && output.size[0] == 1 && output.size[1] == 1000);
    CHECK_THAT(fabsf(logits[999] - 42), <, 1e-3);
    conv_context_destroy(ctx);
    remove("mobilenet.onnx");
}

TEST(faces)
{
    save(small_yunet(false), "yunet_n_dynamic.onnx");
    static uint8_t bgr[32][32][3];
    for (int i = 0; i < 8 * 8; i++)
        bgr[i / 8][8 + i % 8][0] = 255;
    const struct {
        void *data;
        int rows, cols, step;
    } mat = {bgr, 32, 32, sizeof *bgr};
    conv_context *ctx = test_context(1);
#include "onnx.faces.1.inc"
    REQUIRE(count == 1);
    CHECK(faces[0].y == 0 && faces[0].x == 8 && faces[0].width == 8);
    conv_context_destroy(ctx);
    remove("yunet_n_dynamic.onnx");
}
#else
TEST(models)
{
    test_skip("conv::onnx is not built");
}
#endif
