/* The memory that matchers take. */
#include "counting_allocator.h"
#include "harness.h"
#include "match_config.h"
#include "shapes.h"

#include <stdlib.h>

enum { MEGABYTE = 1000000, CALLS = 4 };

static scene small_scene(guarded *map)
{
    rng random = {test_seed()};
    scene s = scene_of(noise_image(&random, CONV_U8, 1, 60, 90, LAYOUT_PLANAR, 60, 100));
    const shape part = random_shape(&random, SHAPE_SMOOTH, 32, 32);
    scene_mask(&s, scene_add_shape(&s, &part), &random, 0);
    for (int i = 0; i < 2; i++)
        scene_draw(&s, &part, &(conv_hit){.cy = 30.2, .cx = 22.4 + 44 * i}, &random, 2);
    s.options.subpixel = 1;
    s.options.threshold = 0.9;
    s.options.max_candidates = 1000;
    s.map.stretch = 1;
    s.find.mark_unread = 1;
    *map = noise_image(&random, CONV_F32, 1, 29, 59, LAYOUT_PLANAR, 0, 0);
    return s;
}

/* Calls 0 and 3 search, the last with angles; 1 reads; 2 makes the map. */
static conv_status create_for(int call, conv_context *ctx, scene *s, conv_matcher **matcher)
{
    s->options.angle_to = call == 3 ? 20 : 0;
    return conv_matcher_create(ctx, s->parts, 1, &s->options, matcher);
}

static conv_status use(int call, conv_matcher *matcher, const scene *s, const guarded *map)
{
    if (call == 2)
        return conv_matcher_maps(matcher, &s->frame.view, &map->view, &s->map);
    size_t count;
    const conv_status status = (call == 1 ? conv_matcher_read : conv_matcher_find)(
        matcher, &s->frame.view, &s->find, &count);
    CHECK_EQUAL(count, status == CONV_OK ? 2 : 0);
    return status;
}

TEST(match_allocates_nothing_for_a_repeated_frame)
{
    counting_allocator counts = {0};
    conv_context *ctx;
    guarded map;
    scene s = small_scene(&map);
    REQUIRE_OK(create_counting_context(&counts, 2, &ctx));
    for (int call = 0; call < CALLS; call++) {
        conv_matcher *matcher;
        REQUIRE_OK(create_for(call, ctx, &s, &matcher));
        int calls = 0;
        for (int round = 0; round < 2; round++) {
            calls = counts.calls;
            CHECK_OK(use(call, matcher, &s, &map));
            CHECK_OK(use((call + 1) % 3, matcher, &s, &map));
        }
        CHECK_EQUAL(counts.calls, calls);
        conv_matcher_destroy(matcher);
    }
    conv_context_destroy(ctx);
    CHECK_EQUAL(counts.live, 0);
    guarded_destroy(&map);
    scene_destroy(&s);
}

TEST(match_may_run_out_of_memory_at_any_allocation)
{
    counting_allocator counts = {0};
    conv_context *ctx;
    guarded map;
    scene s = small_scene(&map);
    REQUIRE_OK(create_counting_context(&counts, 1, &ctx));
    const int live = counts.live;
    for (int call = 0; call < CALLS; call++) {
        for (int nth = 1; counts.calls >= counts.fail_at && !test_failed(); nth++) {
            test_note("call %d, allocation %d", call, nth);
            counts.fail_at = counts.calls + nth;
            conv_matcher *matcher;
            conv_status status = create_for(call, ctx, &s, &matcher);
            if (status == CONV_OK)
                status = use(call, matcher, &s, &map);
            CHECK_EQUAL(status, counts.calls >= counts.fail_at ? CONV_ERR_MEMORY : CONV_OK);
            if (matcher && status != CONV_OK)
                CHECK_OK(use(call, matcher, &s, &map));
            conv_matcher_destroy(matcher);
            CHECK_EQUAL(counts.live, live);
        }
        counts.fail_at = 0;
    }
    conv_context_destroy(ctx);
    guarded_destroy(&map);
    scene_destroy(&s);
}

/* The templates are cut from the frame. Gives all the memory taken, in megabytes. */
static double search_for_many(int64_t side, int count, int64_t part_side)
{
    counting_allocator counts = {0};
    conv_context *ctx;
    conv_matcher *matcher;
    rng random = {test_seed()};
    guarded frame = noise_image(&random, CONV_U8, 1, side, side, LAYOUT_PLANAR, 0, 255);
    conv_template *parts = calloc((size_t)count, sizeof *parts);
    conv_hit *hits = calloc((size_t)count, sizeof *hits);
    REQUIRE(parts && hits);
    const int64_t spacing = (side - part_side) / 32;
    for (int i = 0; i < count; i++) {
        parts[i] = (conv_template)CONV_TEMPLATE_INIT;
        parts[i].image = conv_tensor_region(frame.view, i / 32 * spacing, i % 32 * spacing,
                                            part_side, part_side);
    }
    size_t found;
    REQUIRE_OK(create_counting_context(&counts, 2, &ctx));
    REQUIRE_OK(conv_matcher_create(ctx, parts, (size_t)count, NULL, &matcher));
    CHECK_OK(conv_matcher_find(matcher, &frame.view, NULL, &found));
    CHECK_EQUAL(found, count);
    const int64_t listed = (int64_t)conv_matcher_hits(matcher, hits, sizeof *hits, (size_t)count);
    for (int64_t i = 0; i < listed && !test_failed(); i++)
        CHECK(hits[i].index == i && (int64_t)hits[i].y == i / 32 * spacing &&
              (int64_t)hits[i].x == i % 32 * spacing);
    const size_t on_device = test_backend_is_gpu() ? conv_matcher_workspace_size(matcher) : 0;
    conv_matcher_destroy(matcher);
    conv_context_destroy(ctx);
    free(hits);
    free(parts);
    guarded_destroy(&frame);
    return (double)(counts.total_bytes + on_device) / MEGABYTE;
}

/* Their maps would take 400 MB. */
TEST(match_makes_no_map_for_each_of_1000_templates)
{
    CHECK_THAT(search_for_many(320, 1000, 9), <, 100);
}

TEST(match_a_large_frame_in_little_memory)
{
    CHECK_THAT(search_for_many(5120, 3, 63), <=, test_backend_is_gpu() ? 128 : 64);
}

static double workspace_for_side(conv_context *ctx, const conv_tensor *frame, int64_t side)
{
    conv_template part = CONV_TEMPLATE_INIT;
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    conv_matcher *matcher;
    size_t found;
    part.image = conv_tensor_region(*frame, 0, 0, side, side);
    options.max_candidates = 10;
    options.algorithm = "fft";
    REQUIRE_OK(conv_matcher_create(ctx, &part, 1, &options, &matcher));
    CHECK_OK(conv_matcher_find(matcher, frame, NULL, &found));
    CHECK_EQUAL(found, 1);
    const double bytes = (double)conv_matcher_workspace_size(matcher);
    conv_matcher_destroy(matcher);
    return bytes;
}

/*
 * A tile that barely holds the template yields a few scores for a whole transform. A template as
 * large as its frame shows what such a tile takes.
 */
TEST(match_gives_a_large_template_tiles_with_room_to_move)
{
    if (test_backend_is_gpu())
        return;
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    guarded frame = noise_image(&random, CONV_U8, 1, 900, 900, LAYOUT_PLANAR, 0, 255);
    for (int64_t side = 255; side < 320; side += 61) {
        test_note("side %d", (int)side);
        const conv_tensor tight = conv_tensor_region(frame.view, 0, 0, side, side);
        CHECK_THAT(workspace_for_side(ctx, &frame.view, side), >,
                   2 * workspace_for_side(ctx, &tight, side));
    }
    guarded_destroy(&frame);
    conv_context_destroy(ctx);
}

/* Their maps would take 100 GB. */
TEST(huge_match_of_1000_templates)
{
    CHECK_THAT(search_for_many(5120, 1000, 12), <, 300);
}
