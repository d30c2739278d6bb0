/*
 * The host's side of matching on a GPU, on the mock: uploads, windows, downloads and their order.
 */
#include "harness.h"
#include "match_config.h"
#include "mock_scorer.h"
#include "random_scene.h"
#include "reference.h"
#include "shapes.h"

#include <stdlib.h>

enum { STRIP_BYTES = 4000 };

TEST(mock_match_random_problems)
{
    conv_context *ctx = mock_matching_gpu(STRIP_BYTES);
    check_random_maps(ctx, test_scaled(30));
    check_random_hits(ctx, test_scaled(20));
    mock_gpu_destroy(ctx);
}

/* So large that its few windows are cheaper to fetch than it is. Parts lie in the corners. */
static scene sparse_scene(rng *random, unsigned layout)
{
    scene s = scene_of(noise_image(random, CONV_F32, 2, 300, 500, layout, 0, 255));
    scene_add(&s, noise_image(random, CONV_U8, 2, 5, 6, LAYOUT_PLANAR, 0, 255));
    for (int i = 0; i < 5; i++)
        scene_paste(&s, 0, i < 4 ? i / 2 * 295 : 100, i < 4 ? i % 2 * 494 : 200, random, 10);
    s.options.threshold = 0.9;
    return s;
}

TEST(mock_match_fetches_only_windows_and_in_one_transfer)
{
    conv_context *ctx = mock_matching_gpu(STRIP_BYTES), *cpu = test_context(1);
    mock_state *state = mock_gpu_state(ctx);
    rng random = {test_seed()};
    for (int subpixel = 0; subpixel < 2; subpixel++) {
        scene s = sparse_scene(&random, subpixel ? LAYOUT_INTERLEAVED : LAYOUT_REVERSED);
        s.options.subpixel = subpixel;
        hit_list expected;
        REQUIRE(search_with(&(match_config){.ctx = cpu}, &s, conv_matcher_find, &expected));
        CHECK_EQUAL(expected.count, 5);

        const placed_tensor frame = place_tensor(ctx, &s.frame, ON_DEVICE);
        conv_matcher *matcher;
        conv_hit hits[8];
        REQUIRE_OK(conv_matcher_create(ctx, s.parts, 1, &s.options, &matcher));
        state->transfers = 0;
        CHECK_OK(conv_matcher_find(matcher, &frame.view, NULL, NULL));
        const size_t count = conv_matcher_hits(matcher, hits, sizeof *hits, 8);
        check_same_hits(&(hit_list){hits, (int64_t)count}, &expected);
        CHECK_EQUAL(state->transfers, 1 + subpixel);
        CHECK_THAT(state->allocated[CONV_BUFFER_PAGE_LOCKED], <, 5000);
        conv_matcher_destroy(matcher);
        conv_buffer_destroy(frame.buffer);
        free(expected.at);
        scene_destroy(&s);
    }
    conv_context_destroy(cpu);
    mock_gpu_destroy(ctx);
}

TEST(mock_match_uploads_a_locked_frame_as_it_lies)
{
    conv_context *ctx = mock_matching_gpu(STRIP_BYTES);
    mock_state *state = mock_gpu_state(ctx);
    rng random = {test_seed()};
    scene s = sparse_scene(&random, LAYOUT_INTERLEAVED);
    conv_buffer *lock;
    hit_list hits;
    REQUIRE_OK(conv_buffer_lock(ctx, s.frame.memory, s.frame.bytes, &lock));
    if (search_with(&(match_config){.ctx = ctx}, &s, conv_matcher_find, &hits))
        CHECK_EQUAL(hits.count, 5);
    CHECK_EQUAL(state->transfers, 1);
    CHECK_EQUAL(state->locked_bytes, 2 * 300 * 500 * sizeof(float));
    free(hits.at);
    conv_buffer_destroy(lock);
    scene_destroy(&s);
    mock_gpu_destroy(ctx);
}

/* On the device, each of its rows is padded to many times its length. */
TEST(mock_match_stages_a_narrow_frame_in_small_strips)
{
    conv_context *ctx = mock_matching_gpu(STRIP_BYTES);
    rng random = {test_seed()};
    scene s = scene_of(noise_image(&random, CONV_U8, 1, 1900, 1, LAYOUT_PLANAR, 0, 255));
    scene_cut(&s, 700, 0, 40, 1);
    conv_matcher *matcher;
    size_t count;
    REQUIRE_OK(conv_matcher_create(ctx, s.parts, 1, &s.options, &matcher));
    CHECK_OK(conv_matcher_find(matcher, &s.frame.view, NULL, &count));
    CHECK_EQUAL(count, 1);
    CHECK_THAT(mock_gpu_state(ctx)->allocated[CONV_BUFFER_PAGE_LOCKED], <=, STRIP_BYTES);
    conv_matcher_destroy(matcher);
    scene_destroy(&s);
    mock_gpu_destroy(ctx);
}

static conv_context *set_up_maps(map_fixture *f)
{
    conv_context *ctx = mock_matching_gpu(STRIP_BYTES);
    map_fixture_create(ctx, 20, 30, 5, f);
    return ctx;
}

static void tear_down_maps(conv_context *ctx, map_fixture *f)
{
    map_fixture_destroy(f);
    mock_gpu_destroy(ctx);
}

static void download_map(conv_context *ctx, const map_fixture *f, conv_stream *stream)
{
    CHECK_OK(conv_copy(ctx, &f->device_map.view, &f->map.view, stream));
    CHECK_OK(conv_stream_wait(ctx, stream));
}

/* The mock's scorer checks that it is not destroyed with work on a queue. */
TEST(mock_match_only_queues_maps_on_the_device)
{
    map_fixture f;
    conv_context *ctx = set_up_maps(&f);

    mock_gpu_state(ctx)->capturing = true;
    f.s.find.stream = f.s.map.stream;
    CHECK_ERROR(conv_matcher_find(f.matcher, &f.frame.view, &f.s.find, NULL), CONV_ERR_UNSUPPORTED,
                "captured");
    CHECK_ERROR(conv_matcher_maps(f.matcher, &f.frame.view, &f.map.view, &f.s.map),
                CONV_ERR_UNSUPPORTED, "captured");
    mock_gpu_state(ctx)->capturing = false;

    CHECK_OK(conv_matcher_maps(f.matcher, &f.frame.view, &f.device_map.view, &f.s.map));
    for (int destroyed = 0; destroyed < 2; destroyed++) {
        download_map(ctx, &f, NULL);
        CHECK_THAT(fabs(reference_load(&f.map.view, 0, 0, 3, 4) - destroyed), <, 1e-3);
        conv_matcher_destroy(f.matcher);
        f.matcher = NULL;
    }
    tear_down_maps(ctx, &f);
}

/* The queued work stands for the graph, and the mock's scorer checks that it outlasts that. */
TEST(mock_match_keeps_a_captured_scorer_through_other_frames)
{
    map_fixture f;
    conv_context *ctx = set_up_maps(&f);
    const conv_tensor other = conv_tensor_region(f.s.frame.view, 9, 9, 6, 7);
    const conv_tensor other_map = conv_tensor_region(f.map.view, 0, 0, 2, 3);

    mock_gpu_state(ctx)->capturing = true;
    CHECK_OK(conv_matcher_maps(f.matcher, &f.frame.view, &f.device_map.view, &f.s.map));
    mock_gpu_state(ctx)->capturing = false;
    CHECK_OK(conv_matcher_maps(f.matcher, &other, &other_map, NULL));
    download_map(ctx, &f, f.s.map.stream);
    CHECK_THAT(fabs(reference_load(&f.map.view, 0, 0, 3, 4) - 1), <, 1e-3);

    tear_down_maps(ctx, &f);
}

TEST(mock_match_keeps_a_captured_convolution_through_maps_of_another_stride)
{
    map_fixture f;
    conv_context *ctx = set_up_maps(&f);
    conv_matcher_destroy(f.matcher);
    f.s.options.method = CONV_CCORR;
    REQUIRE_OK(conv_matcher_create(ctx, f.s.parts, 1, &f.s.options, &f.matcher));
    const conv_tensor frame = conv_tensor_region(f.frame.view, 3, 4, 6, 5);
    const conv_tensor adjacent_rows = conv_tensor_region(f.device_map.view, 0, 0, 2, 1);
    conv_tensor alternate_rows = conv_tensor_region(f.device_map.view, 0, 1, 2, 1);
    alternate_rows.stride[2] *= 2;

    mock_gpu_state(ctx)->capturing = true;
    CHECK_OK(conv_matcher_maps(f.matcher, &frame, &adjacent_rows, &f.s.map));
    CHECK_OK(conv_matcher_maps(f.matcher, &frame, &alternate_rows, &f.s.map));
    mock_gpu_state(ctx)->capturing = false;
    CHECK_TEXT(conv_matcher_algorithm(f.matcher), "convolution");
    download_map(ctx, &f, f.s.map.stream);
    const double second_score = reference_load(&f.map.view, 0, 0, 1, 0);
    CHECK(second_score > 0 && second_score == reference_load(&f.map.view, 0, 0, 2, 1));

    tear_down_maps(ctx, &f);
}

/* A search, or maps if there is a view for them; and after a failure, the same again. */
static conv_status try_twice(conv_context *ctx, const scene *s, const conv_tensor *frame,
                             const conv_tensor *map)
{
    conv_matcher *matcher;
    conv_status first = conv_matcher_create(ctx, s->parts, 1, &s->options, &matcher);
    for (int round = 0; matcher && round < 2; round++) {
        size_t count = 1;
        const conv_status status = map ? conv_matcher_maps(matcher, frame, map, &s->map)
                                       : conv_matcher_find(matcher, frame, NULL, &count);
        if (round == 0)
            first = status;
        else
            CHECK_OK(status);
        if (status == CONV_OK && CHECK_EQUAL(count, 1))
            break;
    }
    conv_matcher_destroy(matcher);
    return first;
}

TEST(mock_match_survives_a_failure_at_any_call)
{
    conv_context *ctx = mock_matching_gpu(STRIP_BYTES);
    mock_state *state = mock_gpu_state(ctx);
    rng random = {test_seed()};
    scene s = scene_of(noise_image(&random, CONV_U8, 1, 70, 70, LAYOUT_PLANAR, 60, 100));
    const shape part = random_shape(&random, SHAPE_SMOOTH, 32, 32);
    scene_add_shape(&s, &part);
    scene_draw(&s, &part, &(conv_hit){.cy = 35.5, .cx = 30.5}, &random, 2);
    s.map.stretch = 1;
    guarded map = noise_image(&random, CONV_F32, 1, 39, 39, LAYOUT_PLANAR, 0, 0);
    for (int i = 0; i < 3 * MEMORY_KINDS; i++) {
        const placed_tensor frame = place_tensor(ctx, &s.frame, (memory_kind)(i % MEMORY_KINDS));
        s.options.angle_to = i / MEMORY_KINDS == 1 ? 10 : 0;
        for (int call = 1; state->fail_in == 0 && !test_failed(); call++) {
            test_note("case %d, call %d", i, call);
            state->fail_in = call;
            const conv_status status =
                try_twice(ctx, &s, &frame.view, i / MEMORY_KINDS == 2 ? &map.view : NULL);
            CHECK((status == CONV_OK) == (state->fail_in > 0));
        }
        state->fail_in = 0;
        conv_buffer_destroy(frame.buffer);
    }
    guarded_destroy(&map);
    scene_destroy(&s);
    mock_gpu_destroy(ctx);
}
