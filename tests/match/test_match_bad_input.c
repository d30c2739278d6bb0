/* Each mistake gets a message that names it, and leaves the matcher usable. */
#include "harness.h"
#include "match_config.h"

#include <string.h>

typedef struct fixture {
    rng random;
    conv_context *ctx;
    scene s; /* A frame 50 wide and 40 high, and two templates 9 wide and 8 high. */
    conv_matcher *matcher;
} fixture;

static fixture set_up(void)
{
    fixture f = {.random = {test_seed()}, .ctx = test_context(1)};
    f.s = scene_of(noise_image(&f.random, CONV_F32, 1, 40, 50, LAYOUT_PLANAR, 0, 255));
    scene_cut(&f.s, 2, 3, 8, 9);
    scene_cut(&f.s, 20, 30, 8, 9);
    REQUIRE_OK(conv_matcher_create(f.ctx, f.s.parts, 2, NULL, &f.matcher));
    return f;
}

static void tear_down(fixture *f)
{
    size_t count;
    CHECK_OK(conv_matcher_find(f->matcher, &f->s.frame.view, NULL, &count));
    CHECK_EQUAL(count, 2);
    conv_matcher_destroy(f->matcher);
    scene_destroy(&f->s);
    conv_context_destroy(f->ctx);
}

static conv_status create(const fixture *f, const conv_template *parts,
                          const conv_matcher_options *options)
{
    conv_matcher *matcher = f->matcher;
    const conv_status status = conv_matcher_create(f->ctx, parts, 2, options, &matcher);
    CHECK((matcher != NULL) == (status == CONV_OK));
    conv_matcher_destroy(matcher);
    return status;
}

/* `change` works on `part`, the second template, and on `options`. */
#define CHECK_CREATE(f, change, status, words)                                                     \
    do {                                                                                           \
        conv_template parts[2] = {(f).s.parts[0], (f).s.parts[1]}, *part = &parts[1];              \
        conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;                                  \
        (void)part, (change);                                                                      \
        CHECK_ERROR(create(&(f), parts, &options), status, words);                                 \
    } while (0)

#define CHECK_REFUSED(f, change, words) CHECK_CREATE(f, change, CONV_ERR_ARGUMENT, words)

TEST(match_refuses_bad_templates)
{
    static const float zeros[5 * 8 * 9], sevens[] = {7, 7, 7, 7}, holed[] = {1, NAN, 3, 4};
    const conv_tensor black = conv_tensor_matrix(zeros, 8, 9),
                      flat = conv_tensor_matrix(sevens, 2, 2);
    fixture f = set_up();
    CHECK_REFUSED(f, part->image = flat, "template 1 flat 7");
    CHECK_REFUSED(f, (part->image = black, options.method = CONV_NCC), "template 1 zero");
    CHECK_CREATE(f, (part->image = flat, options.method = CONV_NCC), CONV_OK, "");
    CHECK_CREATE(f, (part->image = black, options.method = CONV_SSD, options.subpixel = 1), CONV_OK,
                 "");
    CHECK_REFUSED(f, (part->image = flat, options.method = CONV_SSD, options.angle_to = 9),
                  "template 1 flat angle");
    CHECK_REFUSED(f, part->image = conv_tensor_matrix(holed, 2, 2), "template 1 finite");
    CHECK_REFUSED(f, part->mask = black, "template 1 empty mask");
    CHECK_REFUSED(f, part->mask = flat, "template 1 mask 9 8 2");
    CHECK_REFUSED(f, part->mask = conv_tensor_planar(zeros, CONV_F32, 1, 3, 8, 9),
                  "template 1 mask 3 channels");
    CHECK_REFUSED(f, part->mask = conv_tensor_matrix(NULL, 8, 9), "template 1 mask NULL");
    CHECK_REFUSED(f, part->image = conv_tensor_planar(zeros, CONV_F32, 1, 3, 8, 9),
                  "template 1 3 channels first");
    CHECK_REFUSED(f, part->image = conv_tensor_planar(zeros, CONV_F32, 1, 5, 8, 9),
                  "template 1 5 channels 4");
    CHECK_REFUSED(f, part->image = conv_tensor_planar(zeros, CONV_F32, 2, 1, 8, 9),
                  "template 1 batch 2");
    CHECK_REFUSED(f, part->image.memory = CONV_DEVICE, "template 1 host");
    CHECK_REFUSED(f, part->image.size[3] = 0, "template 1 size 0");
    CHECK_REFUSED(f, part->threshold = 80, "template 1 threshold 80");
    CHECK_REFUSED(f, parts[0].struct_size = 0, "conv_template struct_size");
    tear_down(&f);
}

TEST(match_refuses_bad_options)
{
    fixture f = set_up();
    CHECK_REFUSED(f, options.method = (conv_method)9, "method 9");
    CHECK_REFUSED(f, options.threshold = -1.5, "threshold -1.5");
    CHECK_REFUSED(f, (options.method = CONV_SSD, options.threshold = -1), "SSD -1");
    CHECK_REFUSED(f, options.max_overlap = 30, "max_overlap 30");
    CHECK_REFUSED(f, options.max_overlap = NAN, "max_overlap nan");
    CHECK_REFUSED(f, options.max_hits = -2, "max_hits -2");
    CHECK_REFUSED(f, options.max_candidates = 0, "max_candidates 0");
    CHECK_REFUSED(f, options.angle_from = 30, "angles 30 rise");
    CHECK_REFUSED(f, options.angle_to = INFINITY, "angles inf");
    CHECK_CREATE(f, options.algorithm = "magic", CONV_ERR_UNSUPPORTED, "magic direct");
    CHECK_CREATE(f, options.algorithm = "auto", CONV_OK, "");

    conv_matcher *matcher;
    CHECK_ERROR(conv_matcher_create(f.ctx, f.s.parts, 0, NULL, &matcher), CONV_ERR_ARGUMENT,
                "0 templates");
    CHECK_ERROR(conv_matcher_create(f.ctx, NULL, 1, NULL, &matcher), CONV_ERR_ARGUMENT,
                "templates NULL");
    CHECK_ERROR(conv_matcher_create(NULL, f.s.parts, 1, NULL, &matcher), CONV_ERR_ARGUMENT,
                "context NULL");
    CHECK_ERROR(conv_matcher_create(f.ctx, f.s.parts, 1, NULL, NULL), CONV_ERR_ARGUMENT,
                "matcher NULL");
    tear_down(&f);
}

static void check_search_refused(const fixture *f, conv_tensor frame, const int64_t *region,
                                 const char *words)
{
    conv_find_options options = CONV_FIND_OPTIONS_INIT;
    if (region)
        options = (conv_find_options){sizeof options, NULL,      region[0], region[1],
                                      region[2],      region[3], 0};
    size_t count;
    conv_hit hit;
    CHECK_OK(conv_matcher_find(f->matcher, &f->s.frame.view, NULL, &count));
    CHECK_ERROR(conv_matcher_find(f->matcher, &frame, &options, &count), CONV_ERR_ARGUMENT, words);
    CHECK_EQUAL(count + conv_matcher_hits(f->matcher, &hit, sizeof hit, 1), 0);
}

TEST(match_refuses_bad_frames_and_regions)
{
    fixture f = set_up();
    const conv_tensor frame = f.s.frame.view;
    check_search_refused(&f, conv_tensor_region(frame, 0, 0, 7, 50), NULL,
                         "template 0 larger frame 8 7");
    check_search_refused(&f, conv_tensor_region(frame, 0, 0, 1, 1), NULL,
                         "template 0 larger frame");
    check_search_refused(&f, conv_tensor_planar(&f, CONV_U8, 1, 3, 8, 9), NULL, "3 channels 1");
    check_search_refused(&f, conv_tensor_planar(&f, CONV_U8, 2, 1, 8, 9), NULL, "batch 2");
    check_search_refused(&f, conv_tensor_matrix(NULL, 20, 20), NULL, "frame NULL");
    check_search_refused(&f, frame, (const int64_t[]){5, 45, 20, 10}, "region 45 10 leaves 50");
    check_search_refused(&f, frame, (const int64_t[]){-1, 0, 20, 20}, "region -1 leaves");
    check_search_refused(&f, frame, (const int64_t[]){INT64_MAX, 0, INT64_MAX, 20},
                         "region leaves");
    check_search_refused(&f, frame, (const int64_t[]){3, 4, 0, 0}, "region none");
    check_search_refused(&f, frame, (const int64_t[]){0, 0, 20, 8}, "template 0 larger region 9 8");
    if (!test_backend_is_gpu()) {
        conv_tensor elsewhere = frame;
        elsewhere.memory = CONV_DEVICE;
        check_search_refused(&f, elsewhere, NULL, "frame device memory");
    }
    CHECK_ERROR(conv_matcher_find(f.matcher, NULL, NULL, NULL), CONV_ERR_ARGUMENT, "frame NULL");
    CHECK_ERROR(conv_matcher_read(NULL, &frame, NULL, NULL), CONV_ERR_ARGUMENT, "matcher NULL");
    tear_down(&f);
}

TEST(match_refuses_bad_maps)
{
    static float memory[2][33][2 * 42];
    fixture f = set_up();
    const conv_tensor *frame = &f.s.frame.view;
    const conv_tensor good = conv_tensor_matrix(memory[1][0], 33, 42);
    conv_tensor sparse = good, crowded = good;
    sparse.stride[0] *= 2;
    sparse.stride[1] *= 2;
    crowded.stride[0] = 4;
    const struct {
        conv_tensor map;
        const char *words;
    } cases[] = {{conv_tensor_matrix(memory[1][0], 33, 41), "map 1 33x41 33x42"},
                 {conv_tensor_planar(memory[1], CONV_U8, 1, 1, 33, 42), "map 1 f32"},
                 {sparse, "map 1 adjacent"},
                 {crowded, "map 1 overlap"},
                 {conv_tensor_matrix(memory[0][1], 33, 42), "map 1 overlaps 0"},
                 {conv_tensor_region(*frame, 0, 0, 33, 42), "map 1 overlaps frame"}};
    conv_tensor maps[2] = {conv_tensor_matrix(memory[0][0], 33, 42)};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        maps[1] = cases[i].map;
        CHECK_ERROR(conv_matcher_maps(f.matcher, frame, maps, NULL), CONV_ERR_ARGUMENT,
                    cases[i].words);
    }
    const conv_tensor tiny = conv_tensor_region(*frame, 0, 0, 5, 5);
    CHECK_ERROR(conv_matcher_maps(f.matcher, &tiny, maps, NULL), CONV_ERR_ARGUMENT, "larger");
    CHECK_ERROR(conv_matcher_maps(f.matcher, frame, NULL, NULL), CONV_ERR_ARGUMENT, "maps NULL");
    tear_down(&f);
}

TEST(match_reports_too_many_candidates)
{
    fixture f = set_up();
    FOR_EACH_MATCH_CONFIG(w, f.ctx)
    {
        conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
        options.threshold = 0.05;
        options.max_candidates = 20;
        options.algorithm = w.algorithm;
        conv_matcher *matcher;
        if (conv_matcher_create(f.ctx, f.s.parts, 2, &options, &matcher) == CONV_ERR_UNSUPPORTED)
            continue;
        CHECK_ERROR(conv_matcher_find(matcher, &f.s.frame.view, NULL, NULL), CONV_ERR_LIMIT,
                    "20 0.05 max_candidates");
        const conv_tensor corner = conv_tensor_region(f.s.frame.view, 2, 3, 8, 9);
        size_t count;
        CHECK_OK(conv_matcher_find(matcher, &corner, NULL, &count));
        CHECK_EQUAL(count, 1);
        conv_matcher_destroy(matcher);
    }
    tear_down(&f);
}

TEST(match_reads_only_with_a_threshold)
{
    fixture f = set_up();
    conv_matcher *matcher;
    f.s.options.method = CONV_SSD;
    REQUIRE_OK(conv_matcher_create(f.ctx, f.s.parts, 2, &f.s.options, &matcher));
    CHECK_ERROR(conv_matcher_read(matcher, &f.s.frame.view, NULL, NULL), CONV_ERR_ARGUMENT,
                "template 0 threshold");
    conv_matcher_destroy(matcher);
    tear_down(&f);
}

TEST(match_gives_hits_of_any_size)
{
    fixture f = set_up();
    struct {
        conv_hit known;
        double added;
    } larger[3];
    int64_t smaller[3] = {7, 7, 7};
    memset(larger, 0xff, sizeof larger);
    CHECK_OK(conv_matcher_find(f.matcher, &f.s.frame.view, NULL, NULL));
    CHECK_EQUAL(conv_matcher_hits(f.matcher, &larger->known, sizeof *larger, 3), 2);
    CHECK(larger[1].known.x == 30 && larger[1].added == 0 && larger[2].known.index == -1);
    CHECK_EQUAL(conv_matcher_hits(f.matcher, (void *)smaller, sizeof *smaller, 3), 2);
    CHECK(smaller[0] == 0 && smaller[1] == 1 && smaller[2] == 7);
    CHECK_EQUAL(conv_matcher_hits(f.matcher, &larger->known, sizeof *larger, 1), 1);
    tear_down(&f);
}

TEST(match_sizes_up_a_job)
{
    fixture f = set_up();
    conv_job one = CONV_JOB_INIT, two = CONV_JOB_INIT;
    conv_tensor frame = f.s.frame.view;
    CHECK_OK(conv_match_job(f.s.parts, 1, &frame, &one));
    CHECK(one.flops > 0 && one.bytes == 40 * 50 * sizeof(float) && !one.on_device);
    frame.memory = CONV_DEVICE;
    for (int i = 0; i < 2; i++)
        CHECK_OK(conv_match_job(f.s.parts, 2, &frame, &two));
    CHECK(two.flops == 4 * one.flops && two.bytes == 2 * one.bytes && two.on_device);
    CHECK_ERROR(conv_match_job(f.s.parts, 2, NULL, &two), CONV_ERR_ARGUMENT, "frame NULL");
    CHECK_ERROR(conv_match_job(f.s.parts, 2, &frame, NULL), CONV_ERR_ARGUMENT, "job NULL");
    tear_down(&f);
}
