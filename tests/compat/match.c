/* Hits, readings and maps, of a frame that holds a T and, to its right, an L. */
#include "check.h"

enum { SIDE = 5, HEIGHT = 9, WIDTH = 20, TOP = 2, T_LEFT = 3, L_LEFT = 12 };

static const float letters[2][SIDE][SIDE] = {
    {{0}, {0, 9, 0, 0}, {0, 9, 0, 0}, {0, 9, 9, 9}, {0}},
    {{0}, {0, 9, 9, 9}, {0, 0, 9, 0}, {0, 0, 9, 0}, {0}},
};
static float pixels[HEIGHT][WIDTH];
static conv_tensor frame;
static conv_template templates[2];
static conv_hit hits[4];

/* Returns the number of hits. */
static size_t find(conv_context *ctx, const conv_matcher_options *options,
                   const conv_find_options *where)
{
    conv_matcher *matcher;
    size_t count;
    OK(conv_matcher_create(ctx, templates, 2, options, &matcher));
    OK(conv_matcher_find(matcher, &frame, where, &count));
    CHECK(conv_matcher_hits(matcher, hits, sizeof *hits, 4) == count);
    conv_matcher_destroy(matcher);
    return count;
}

static void finding(conv_context *ctx)
{
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    CHECK(find(ctx, NULL, NULL) == 2);
    options.max_hits = 1;
    CHECK(find(ctx, &options, NULL) == 1);
    options.per_template = 1;
    CHECK(find(ctx, &options, NULL) == 2);

    conv_find_options right = CONV_FIND_OPTIONS_INIT;
    right.top = 1;
    right.left = right.width = 10;
    right.height = 8;
    const double scores[] = {[CONV_ZNCC] = 1, [CONV_NCC] = 1, [CONV_CCORR] = 405, [CONV_SSD] = 0};
    options.per_template = 0;
    for (int method = CONV_ZNCC; method <= CONV_SSD; method++) {
        options.method = (conv_method)method;
        CHECK(find(ctx, &options, &right) == 1);
        CHECK(hits->index == 0 && hits->y == TOP && hits->x == L_LEFT && hits->angle == 0);
        CHECK(hits->cy == TOP + 2 && hits->cx == L_LEFT + 2 && hits->line == 0);
        CHECK(hits->height == SIDE && hits->width == SIDE);
        CHECK_NEAR(hits->score, scores[method]);
    }

    options.method = CONV_ZNCC;
    options.subpixel = options.exhaustive = 1;
    options.angle_from = -10;
    options.angle_to = 10;
    CHECK(find(ctx, &options, &right) == 1);
    CHECK(fabs(hits->x - L_LEFT) < 0.2 && fabs(hits->angle) < 2);
}

static void reading(conv_matcher *matcher)
{
    size_t count;
    OK(conv_matcher_read(matcher, &frame, NULL, &count));
    CHECK(count == 2 && conv_matcher_hits(matcher, hits, sizeof *hits, 4) == 2);
    CHECK(hits[0].index == 1 && hits[0].x == T_LEFT && hits[1].index == 0 && hits[1].line == 0);
    CHECK_TEXT(conv_matcher_algorithm(matcher), "fft");
    CHECK(conv_matcher_workspace_size(matcher) > 0);

    /* A program whose conv_hit had only its first field. */
    int64_t indices[2];
    CHECK(conv_matcher_hits(matcher, (conv_hit *)indices, sizeof *indices, 2) == 2);
    CHECK(indices[0] == 1 && indices[1] == 0);
}

static void maps(conv_matcher *matcher)
{
    static float scores[2][HEIGHT][WIDTH];
    conv_tensor same[2], valid[2];
    for (int i = 0; i < 2; i++) {
        same[i] = conv_tensor_matrix(scores[i][0], HEIGHT, WIDTH);
        valid[i] = conv_tensor_region(same[i], 0, 0, HEIGHT - SIDE + 1, WIDTH - SIDE + 1);
    }
    OK(conv_matcher_maps(matcher, &frame, valid, NULL));
    CHECK_NEAR(scores[0][TOP][L_LEFT], 1);
    CHECK_NEAR(scores[0][TOP][T_LEFT], 0.25);

    conv_map_options options = CONV_MAP_OPTIONS_INIT;
    options.same_size = options.stretch = 1;
    OK(conv_matcher_maps(matcher, &frame, same, &options));
    CHECK_NEAR(scores[1][TOP + 2][T_LEFT + 2], 1);
    CHECK(scores[1][0][0] > 0.1F); /* A flat window, whose 0 is not the least score. */
}

int main(void)
{
    for (int y = 0; y < SIDE; y++) {
        memcpy(&pixels[TOP + y][L_LEFT], letters[0][y], sizeof letters[0][y]);
        memcpy(&pixels[TOP + y][T_LEFT], letters[1][y], sizeof letters[1][y]);
    }
    frame = conv_tensor_matrix(pixels[0], HEIGHT, WIDTH);
    for (int i = 0; i < 2; i++) {
        templates[i] = (conv_template)CONV_TEMPLATE_INIT;
        templates[i].image = conv_tensor_matrix(letters[i][0], SIDE, SIDE);
    }
    conv_job job = CONV_JOB_INIT;
    OK(conv_match_job(templates, 2, &frame, &job));
    CHECK(job.flops > 0 && job.bytes > 0);

    conv_context *ctx;
    conv_matcher *matcher;
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    options.algorithm = "fft";
    OK(conv_context_create(NULL, &ctx));
    finding(ctx);
    OK(conv_matcher_create(ctx, templates, 2, &options, &matcher));
    reading(matcher);
    maps(matcher);
    conv_matcher_destroy(matcher);

    options.max_candidates = 1;
    OK(conv_matcher_create(ctx, templates, 2, &options, &matcher));
    CHECK(conv_matcher_find(matcher, &frame, NULL, NULL) == CONV_ERR_LIMIT);
    conv_matcher_destroy(matcher);

    templates[0].mask = templates[0].image; /* Which leaves only the flat ink. */
    CHECK(conv_matcher_create(ctx, templates, 2, NULL, &matcher) == CONV_ERR_ARGUMENT);
    CHECK(!matcher && strncmp(conv_last_error(), "template 0", 10) == 0);
    conv_context_destroy(ctx);
    return 0;
}
