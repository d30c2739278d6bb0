/* Fuzzes matching: creates any matcher, and searches or scores two small frames with it. */
#include "capped_context.h"
#include "draw.h"
#include "fuzz.h"

#include <conv/match.h>

enum { MAX_TEMPLATES = 3, MAX_HITS = 16, MAX_SAMPLES = 3000, MAX_TEMPLATE_SAMPLES = 600 };

static conv_matcher_options draw_options(source *from)
{
    static const char *const algorithms[] = {NULL, NULL, "direct", "fft"};
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    const int flags = draw_below(from, 256), rotation = draw_below(from, 8);
    options.method = (conv_method)(flags & 3);
    options.algorithm = algorithms[flags >> 2 & 3];
    options.subpixel = flags >> 4 & 1;
    options.per_template = flags >> 5 & 1;
    options.exhaustive = flags >> 6 & 1;
    options.threshold = flags >> 7 ? (double)draw_number(from, -4, 13) / 8 : NAN;
    options.max_overlap = (double)draw_number(from, 0, 5) / 4;
    options.max_hits = draw_number(from, 0, 4);
    options.max_candidates = 1 + draw_below(from, 256);
    if (rotation == 7) {
        options.angle_from = 6 * (double)draw_number(from, -60, 121);
        options.angle_to = options.angle_from + (double)draw_number(from, 0, 30);
    }
    return options;
}

/*
 * The view has no data if it is malformed or too large. Few distinct values make flat windows and
 * ties.
 */
static conv_tensor draw_image(source *from, int64_t channels, int side, double max_samples)
{
    static const unsigned values[] = {200, 200, 2, 1};
    int64_t size[4] = {1, channels};
    size[2] = draw_number(from, 1, side);
    size[3] = draw_number(from, 1, side);
    conv_tensor view = draw_view(from, size);
    if (count_elements(&view) <= max_samples)
        give_data(&view, values[draw_below(from, 4)]);
    return view;
}

static void check_hits(const conv_matcher *matcher, conv_method method, size_t template_count)
{
    conv_hit hits[MAX_HITS];
    const size_t count = conv_matcher_hits(matcher, hits, sizeof *hits, MAX_HITS);
    for (const conv_hit *hit = hits; hit < hits + count; hit++) {
        FUZZ_REQUIRE(hit->index == CONV_UNREAD || (size_t)hit->index < template_count);
        FUZZ_REQUIRE(isfinite(hit->cy + hit->cx + hit->angle));
        FUZZ_REQUIRE(method > CONV_NCC ? hit->score >= 0 : fabs(hit->score) <= 1);
    }
}

static void score(conv_matcher *matcher, const conv_template *templates, size_t count,
                  const conv_tensor *frame, int flags)
{
    conv_map_options options = CONV_MAP_OPTIONS_INIT;
    conv_tensor maps[MAX_TEMPLATES];
    options.same_size = flags & 1;
    options.stretch = flags >> 1 & 1;
    for (size_t i = 0; i < count; i++) {
        const int64_t *cut = options.same_size ? (int64_t[]){1, 1, 1, 1} : templates[i].image.size;
        maps[i] =
            conv_tensor_matrix(NULL, frame->size[2] - cut[2] + 1, frame->size[3] - cut[3] + 1);
        give_data(&maps[i], 1);
    }
    const bool scored = succeeded(conv_matcher_maps(matcher, frame, maps, &options));
    for (size_t i = 0; i < count; i++) {
        for (int64_t at = 0; scored && at < maps[i].size[0] * maps[i].size[1]; at++)
            FUZZ_REQUIRE(isfinite(((const float *)maps[i].data)[at]));
        free(maps[i].data);
    }
}

static bool search(source *from, conv_matcher *matcher, const conv_tensor *frame, int flags)
{
    conv_find_options options = CONV_FIND_OPTIONS_INIT;
    int64_t *const region[] = {&options.top, &options.left, &options.height, &options.width};
    for (int i = 0; i < 4 && (flags & 1); i++)
        *region[i] = draw_number(from, 0, 30);
    options.mark_unread = 1;
    return succeeded(
        (flags & 2 ? conv_matcher_read : conv_matcher_find)(matcher, frame, &options, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    source from = {data, data + size};
    const int choices = draw_below(&from, 256);
    conv_context *ctx = capped_context_create(choices & 1 ? "scalar" : "cpu", choices & 2 ? 3 : 1);
    const conv_matcher_options options = draw_options(&from);
    const int64_t channels = 1 + (choices >> 2 & 7) % 5;
    const size_t count = 1 + (size_t)(choices >> 5) % MAX_TEMPLATES;
    conv_template templates[MAX_TEMPLATES];
    for (size_t i = 0; i < count; i++) {
        templates[i] = (conv_template)CONV_TEMPLATE_INIT;
        templates[i].image = draw_image(&from, channels, 24, MAX_TEMPLATE_SAMPLES);
        const int64_t *sides = templates[i].image.size;
        if (draw_below(&from, 4) == 3) {
            templates[i].mask = draw_view(&from, (int64_t[]){1, 1, sides[2], sides[3]});
            give_data(&templates[i].mask, 3);
        }
    }
    conv_matcher *matcher;
    const bool made = succeeded(conv_matcher_create(ctx, templates, count, &options, &matcher));
    for (int round = 0; made && round < 2; round++) {
        const conv_tensor frame = draw_image(&from, channels, 60, MAX_SAMPLES);
        const int flags = draw_below(&from, 8);
        if (frame.data && (flags & 4))
            score(matcher, templates, count, &frame, flags);
        else if (search(&from, matcher, &frame, flags))
            check_hits(matcher, options.method, count);
        free(frame.data);
    }
    conv_matcher_destroy(matcher);
    capped_context_destroy(ctx);
    for (size_t i = 0; i < count; i++) {
        free(templates[i].image.data);
        free(templates[i].mask.data);
    }
    return 0;
}
