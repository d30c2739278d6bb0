/* The steps before and after the network, on a model whose answers can be worked out by hand. */
#include "fixtures.h"
#include "guarded.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct bench {
    conv_context *ctx;
    conv_detector *detector;
} bench;

static conv_status load(conv_context *ctx, writer *w, const conv_detector_options *options,
                        conv_detector **detector)
{
    const ProtobufCBinaryData model = writer_pack(w);
    const conv_status status =
        conv_detector_load_memory(ctx, model.data, model.len, options, detector);
    writer_destroy(w);
    return status;
}

/* With an overlap of 0.2, a cell of 16 suppresses the four of 8 within it. */
static bench open_bench(bool has_fixed_size, double threshold, double max_overlap, int64_t max_side)
{
    const conv_detector_options options = {sizeof options, NULL,     threshold,
                                           max_overlap,    max_side, 100};
    bench b = {test_context(0), NULL};
    REQUIRE_OK(load(b.ctx, small_yunet(has_fixed_size), &options, &b.detector));
    return b;
}

static void close_bench(bench b)
{
    conv_detector_destroy(b.detector);
    conv_context_destroy(b.ctx);
}

/* In one channel, a square on black. Every other channel is white. */
static guarded draw(conv_tensor layout, int channel, int top, int left, int side)
{
    const guarded image = guarded_create(layout, GUARD_AT_END);
    FOR_EACH_ROW (image.view, n, c, y)
        for (int64_t x = 0; x < layout.size[3]; x++) {
            const bool is_inside = y >= top && y < top + side && x >= left && x < left + side;
            tensor_store(&image.view, n, c, y, x, c != channel || is_inside ? 255 : 0);
        }
    return image;
}

static guarded draw_grey(int height, int width, int top, int left, int side)
{
    return draw(conv_tensor_planar(NULL, CONV_U8, 1, 1, height, width), 0, top, left, side);
}

static size_t count_faces(bench b, const conv_tensor *image, conv_channel_order order)
{
    size_t count;
    CHECK_OK(conv_detector_find(b.detector, image, order, NULL, &count));
    return count;
}

static void check_best(bench b, double top, double left, double side, double score)
{
    conv_face face = {0};
    CHECK_EQUAL(conv_detector_faces(b.detector, &face, sizeof face, 1), 1);
    CHECK_EQUAL(face.y, top);
    CHECK_EQUAL(face.x, left);
    CHECK_EQUAL(face.height, side);
    CHECK_EQUAL(face.width, side);
    CHECK_THAT(fabs(face.score - score), <, 1e-5);
    for (int k = 0; k < 5; k++) {
        CHECK_EQUAL(face.landmark_y[k], top + side * k / 4);
        CHECK_EQUAL(face.landmark_x[k], left + side * k / 8);
    }
}

TEST(detector_takes_every_layout)
{
    const conv_tensor rgb = conv_tensor_interleaved(NULL, CONV_U8, 1, 3, 50, 75);
    conv_tensor upside_down = rgb;
    upside_down.stride[2] = -rgb.stride[2];
    const struct {
        conv_tensor layout;
        conv_channel_order order;
        int blue;
    } cases[] = {
        {rgb, CONV_RGB, 2},
        {rgb, CONV_BGR, 0},
        {upside_down, CONV_RGB, 2},
        {conv_tensor_planar(NULL, CONV_U8, 1, 3, 50, 75), CONV_RGB, 2},
        {conv_tensor_pitched(NULL, CONV_U8, 3, 50, 75, 256), CONV_BGR, 0},
        {conv_tensor_pitched(NULL, CONV_U8, 4, 50, 75, 301), CONV_RGB, 2},
        {conv_tensor_interleaved(NULL, CONV_U8, 1, 4, 64, 96), CONV_BGR, 0},
        {conv_tensor_pitched(NULL, CONV_U8, 1, 50, 75, 80), CONV_RGB, 0},
    };
    const bench b = open_bench(false, 0.6, 0.2, 0);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_note("layout %d", i);
        guarded image = draw(cases[i].layout, cases[i].blue, 16, 48, 16);
        CHECK_EQUAL(count_faces(b, &image.view, cases[i].order), 1);
        check_best(b, 16, 48, 16, 1);
        guarded_destroy(&image);
    }
    close_bench(b);
}

TEST(detector_takes_a_matrix_and_device_memory)
{
    const bench b = open_bench(false, 0.6, 0.2, 0);
    guarded grey = draw_grey(50, 75, 32, 16, 16);
    conv_tensor view = conv_tensor_dense(grey.view.data, CONV_U8, 2, (int64_t[]){50, 75});
    view.offset = grey.view.offset;
    CHECK_EQUAL(count_faces(b, &view, CONV_BGR), 1);
    check_best(b, 32, 16, 16, 1);

    guarded rgb = draw(conv_tensor_interleaved(NULL, CONV_U8, 1, 3, 50, 75), 2, 0, 32, 16);
    conv_buffer *buffer;
    REQUIRE_OK(conv_buffer_create_like(b.ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &rgb.view,
                                       &view, &buffer));
    REQUIRE_OK(conv_copy(b.ctx, &rgb.view, &view, NULL));
    CHECK_EQUAL(count_faces(b, &view, CONV_RGB), 1);
    check_best(b, 0, 32, 16, 1);
    conv_buffer_destroy(buffer);
    guarded_destroy(&grey);
    guarded_destroy(&rgb);
    close_bench(b);
}

TEST(detector_follows_changing_sizes)
{
    const bench b = open_bench(false, 0.6, 0.2, 0);
    guarded odd = draw_grey(227, 333, 208, 320, 16), usual = draw_grey(480, 640, 464, 624, 16);
    guarded dot = draw_grey(1, 1, 0, 0, 1);
    for (int round = 0; round < 2; round++) {
        CHECK_THAT(count_faces(b, &odd.view, CONV_RGB), ==, 1);
        check_best(b, 208, 320, 16, sqrt(13.0 / 16)); /* The rest of the cell is padding. */
        CHECK_EQUAL(count_faces(b, &usual.view, CONV_RGB), 1);
        check_best(b, 464, 624, 16, 1);
        CHECK_EQUAL(count_faces(b, &dot.view, CONV_RGB), 0);
    }
    guarded_destroy(&odd);
    guarded_destroy(&usual);
    guarded_destroy(&dot);
    close_bench(b);
}

TEST(detector_thresholds_and_suppresses)
{
    /* One cell of 16 scores 1, the four of 8 in it 0.8, and the one of 32 around it 0.25. */
    static const struct {
        double threshold, max_overlap;
        size_t count;
    } cases[] = {{0.81, 1, 1}, {0.79, 1, 5}, {0.2, 1, 6}, {0.2, 0.25, 6}, {0.2, 0.24, 1}};
    guarded image = draw_grey(64, 64, 48, 32, 16);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_note("case %d", i);
        const bench b = open_bench(false, cases[i].threshold, cases[i].max_overlap, 0);
        conv_face faces[8];
        const size_t count = count_faces(b, &image.view, CONV_RGB);
        CHECK_EQUAL(count, cases[i].count);
        CHECK_EQUAL(conv_detector_faces(b.detector, faces, sizeof *faces, 8), count);
        check_best(b, 48, 32, 16, 1);
        for (size_t k = 1; k < count; k++)
            CHECK_EQUAL(faces[k].width, k < 5 ? 8 : 32);
        close_bench(b);
    }
    guarded_destroy(&image);
}

TEST(detector_shrinks_only_what_is_too_large)
{
    guarded small = draw_grey(40, 90, 16, 64, 16), large = draw_grey(150, 288, 48, 192, 48);
    for (int has_fixed_size = 0; has_fixed_size < 2; has_fixed_size++) {
        test_note("%s", has_fixed_size ? "to a rigid model's size" : "to max_side");
        const bench b = open_bench(has_fixed_size, 0.6, 0.2, has_fixed_size ? 0 : 96);
        CHECK_EQUAL(count_faces(b, &small.view, CONV_RGB), 1);
        check_best(b, 16, 64, 16, 1);
        CHECK_EQUAL(count_faces(b, &large.view, CONV_RGB), 1);
        check_best(b, 48, 192, 48, 1);
        close_bench(b);
    }
    guarded_destroy(&small);
    guarded_destroy(&large);
}

/* Only the cells of 32 score 1, and their boxes are four cells wide. */
static writer *yunet_of_large_boxes(void)
{
    writer *w = small_yunet(false);
    for (size_t i = 0; i < w->graph.n_initializers; i++) {
        const Convi__Tensor *bias = w->graph.initializers[i];
        if (strcmp(bias->name, "bbox_32.b") == 0)
            bias->floats[2] = bias->floats[3] = logf(4);
        else if (strcmp(bias->name, "obj_32.b") == 0)
            bias->floats[0] = 1;
        else if (strcmp(bias->name, "obj_16.b") == 0)
            bias->floats[0] = 0.64F;
    }
    return w;
}

/* A white square that is one cell of 32 at its level. Finer levels see a crowd of faces in it. */
TEST(detector_finds_a_large_face_and_not_its_parts)
{
    static const struct {
        int height, width, top, left, side;
    } cases[] = {{300, 641, 128, 384, 128}, {1100, 1930, 512, 1024, 512}};
    const conv_detector_options options = {sizeof options, NULL, 0.95, 0.3, 0, 1000};
    bench b = {test_context(0), NULL};
    REQUIRE_OK(load(b.ctx, yunet_of_large_boxes(), &options, &b.detector));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const int top = cases[i].top, left = cases[i].left, side = cases[i].side;
        guarded image = draw_grey(cases[i].height, cases[i].width, top, left, side);
        conv_face face = {0};
        CHECK_EQUAL(count_faces(b, &image.view, CONV_RGB), 1);
        conv_detector_faces(b.detector, &face, sizeof face, 1);
        CHECK_THAT(fabs(face.width - 4 * side) + fabs(face.height - 4 * side), <, 0.01);
        CHECK_THAT(fabs(face.y - (top - 1.5 * side)) + fabs(face.x - (left - 1.5 * side)), <, 0.01);
        CHECK(face.landmark_y[0] == top && face.landmark_x[0] == left);
        guarded_destroy(&image);
    }
    close_bench(b);
}

TEST(detector_leaves_small_faces_to_the_first_level)
{
    const conv_detector_options options = {sizeof options, NULL, 0.95, 0.3, 0, 1000};
    bench b = {test_context(0), NULL};
    REQUIRE_OK(load(b.ctx, small_yunet(false), &options, &b.detector));
    guarded image = draw_grey(128, 700, 64, 128, 64);
    CHECK_EQUAL(count_faces(b, &image.view, CONV_RGB), 16);
    check_best(b, 64, 128, 16, 1);
    guarded_destroy(&image);
    close_bench(b);
}

TEST(detector_refuses_bad_images_and_goes_on)
{
    const bench b = open_bench(false, 0.6, 0.2, 0);
    guarded good = draw_grey(32, 32, 0, 16, 16), white = draw_grey(96, 96, 0, 0, 96);
    void *data = white.memory;
    const struct {
        conv_tensor view;
        conv_status status;
        const char *words;
    } cases[] = {
        {white.view, CONV_ERR_LIMIT, "180 max_candidates 100"},
        {conv_tensor_planar(data, CONV_U16, 1, 3, 8, 8), CONV_ERR_ARGUMENT, "u8"},
        {conv_tensor_planar(data, CONV_U8, 2, 3, 8, 8), CONV_ERR_ARGUMENT, "one image"},
        {conv_tensor_planar(data, CONV_U8, 1, 2, 8, 8), CONV_ERR_ARGUMENT, "channels"},
        {conv_tensor_planar(data, CONV_U8, 1, 3, 0, 8), CONV_ERR_ARGUMENT, "0"},
        {conv_tensor_planar(NULL, CONV_U8, 1, 3, 8, 8), CONV_ERR_ARGUMENT, "NULL"},
        {conv_tensor_dense(data, CONV_U8, 1, (int64_t[]){8}), CONV_ERR_ARGUMENT, "axes"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        test_note("case %d", i);
        conv_face face;
        CHECK_EQUAL(count_faces(b, &good.view, CONV_RGB), 1);
        CHECK_ERROR(conv_detector_find(b.detector, &cases[i].view, CONV_RGB, NULL, NULL),
                    cases[i].status, cases[i].words);
        CHECK_EQUAL(conv_detector_faces(b.detector, &face, sizeof face, 1), 0);
    }
    CHECK_ERROR(conv_detector_find(b.detector, NULL, CONV_RGB, NULL, NULL), CONV_ERR_ARGUMENT,
                "NULL");
    CHECK_ERROR(conv_detector_find(NULL, &good.view, CONV_RGB, NULL, NULL), CONV_ERR_ARGUMENT,
                "NULL");
    guarded_destroy(&good);
    guarded_destroy(&white);
    close_bench(b);
}

TEST(detector_refuses_other_models_and_bad_options)
{
    conv_context *ctx = test_context(1);
    conv_detector *detector;
    CHECK_ERROR(load(ctx, small_filter(), NULL, &detector), CONV_ERR_ARGUMENT, "not YuNet 'cls_8'");

    writer *w = small_yunet(false);
    writer_input(w, "depth", "1");
    CHECK_ERROR(load(ctx, w, NULL, &detector), CONV_ERR_ARGUMENT, "not YuNet 2 inputs");

    w = small_yunet(false);
    w->graph.nodes[0]->attributes[1]->integers[0] = 4; /* A stride. */
    CHECK_ERROR(load(ctx, w, NULL, &detector), CONV_ERR_ARGUMENT, "not YuNet cells");

    w = small_filter();
    writer_output(w, "loc");
    writer_output(w, "conf");
    writer_output(w, "iou");
    CHECK_ERROR(load(ctx, w, NULL, &detector), CONV_ERR_UNSUPPORTED, "earlier YuNet");

    const conv_detector_options bad[] = {{sizeof *bad, NULL, NAN, 0.3, 0, 1},
                                         {sizeof *bad, NULL, 0.6, 1.5, 0, 1},
                                         {sizeof *bad, NULL, 0.6, 0.3, -1, 1},
                                         {sizeof *bad, NULL, 0.6, 0.3, 0, 0}};
    const char *const names[] = {"threshold", "max_overlap", "max_side", "max_candidates"};
    for (int i = 0; i < COUNT_OF(bad); i++)
        CHECK_ERROR(load(ctx, small_yunet(false), &bad[i], &detector), CONV_ERR_ARGUMENT, names[i]);
    CHECK(detector == NULL);
    conv_context_destroy(ctx);
}

TEST(detector_gives_faces_of_the_size_that_the_caller_knows)
{
    const bench b = open_bench(false, 0.6, 1, 0);
    guarded image = draw_grey(32, 48, 16, 32, 16);
    double older[2][2];
    struct {
        conv_face face;
        double more;
    } newer[2];
    memset(newer, 1, sizeof newer);
    CHECK_EQUAL(count_faces(b, &image.view, CONV_RGB), 5);
    CHECK_EQUAL(conv_detector_faces(b.detector, (conv_face *)older, sizeof *older, 2), 2);
    CHECK_EQUAL(conv_detector_faces(b.detector, &newer->face, sizeof *newer, 2), 2);
    CHECK(older[1][0] == 16 && older[1][1] == 32);
    CHECK(newer[1].face.width == 8 && newer[0].more == 0 && newer[1].more == 0);
    guarded_destroy(&image);
    close_bench(b);
}

static size_t find_all(conv_context *ctx, const conv_tensor *image, double max_overlap,
                       conv_face *faces, size_t capacity)
{
    conv_detector_options options = CONV_DETECTOR_OPTIONS_INIT;
    conv_detector *detector;
    options.threshold = 0;
    options.max_overlap = max_overlap;
    REQUIRE_OK(load(ctx, small_yunet(false), &options, &detector));
    CHECK_OK(conv_detector_find(detector, image, CONV_RGB, NULL, NULL));
    const size_t count = conv_detector_faces(detector, faces, sizeof *faces, capacity);
    conv_detector_destroy(detector);
    return count;
}

static double overlap_of(const conv_face *a, const conv_face *b)
{
    const double shared = fmax(fmin(a->y + a->height, b->y + b->height) - fmax(a->y, b->y), 0) *
                          fmax(fmin(a->x + a->width, b->x + b->width) - fmax(a->x, b->x), 0);
    return shared / (a->height * a->width + b->height * b->width - shared);
}

TEST(detector_suppresses_a_crowd_as_comparing_all_pairs_does)
{
    enum { CELLS = 7 * 9 * (16 + 4 + 1) };
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    guarded image =
        guarded_create(conv_tensor_planar(NULL, CONV_U8, 1, 1, 7 * 32, 9 * 32), GUARD_AT_END);
    for (int cell = 0; cell < 7 * 9 * 16; cell++) {
        const conv_tensor part = conv_tensor_region(image.view, cell / 36 * 8, cell % 36 * 8, 8, 8);
        tensor_fill(&part, &random, 0, random_real(&random, 0, 255));
    }
    conv_face *all = calloc(2 * CELLS, sizeof *all), *kept = all + CELLS;
    REQUIRE(all && find_all(ctx, &image.view, 1, all, CELLS) == CELLS);
    for (int tenths = 0; tenths <= 2; tenths += 2) {
        const size_t count = find_all(ctx, &image.view, tenths / 10.0, kept, CELLS);
        size_t expected = 0;
        for (const conv_face *face = all; face < all + CELLS && !test_failed(); face++) {
            size_t better = 0;
            while (better < expected && overlap_of(&kept[better], face) <= tenths / 10.0)
                better++;
            if (better == expected && CHECK(expected++ < count))
                CHECK(kept[better].score == face->score && overlap_of(&kept[better], face) == 1);
        }
        CHECK_EQUAL(count, expected);
    }
    free(all);
    guarded_destroy(&image);
    conv_context_destroy(ctx);
}
