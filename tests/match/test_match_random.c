/* Seeded random matching problems, against the float64 reference. */
#include "random_scene.h"

#include "harness.h"
#include "match_config.h"
#include "reference.h"
#include "reference_match.h"

/* Products for the reference, in one problem. */
static const double BUDGET = 6e5;

typedef struct range {
    double low, high;
} range;

static range range_for(rng *random, conv_type type)
{
    if (type == CONV_I16)
        return random_chance(random, 25) ? (range){-30100, -30000} : (range){-32768, 32767};
    if (random_chance(random, 25))
        return type == CONV_U8 ? (range){200, 240} : (range){60000, 60100};
    return type == CONV_U8    ? (range){0, 255}
           : type == CONV_U16 ? (range){0, 65535}
                              : (range){-1, 1};
}

static void add_part(scene *s, rng *random, int64_t h, int64_t w, range values)
{
    const conv_tensor *frame = &s->frame.view;
    const conv_type type = random_chance(random, 80) ? frame->type : CONV_F32;
    const int index = scene_add(s, noise_image(random, type, frame->size[1], h, w,
                                               layout_any(random), values.low, values.high));
    if (random_chance(random, 30))
        scene_mask(s, index, random, h * w > 30 && random_chance(random, 50) ? 20 : 0);
    /* A tiny template or mask may come out flat. */
    const conv_template *part = &s->parts[index];
    while (s->options.method <= CONV_NCC &&
           reference_score_at(s->options.method, part, &part->image, 0, 0).is_blank) {
        s->parts[index].mask.rank = 0;
        tensor_fill(&part->image, random, values.low, values.high);
    }
    for (int copies = 0; copies < 4 && h <= frame->size[2] && w <= frame->size[3]; copies++)
        scene_paste(s, index, random_int(random, 0, frame->size[2] - h),
                    random_int(random, 0, frame->size[3] - w), random,
                    (values.high - values.low) * random_real(random, 0.05, 0.4));
}

/* Small frames with large templates, and frames of several tiles with small ones. */
static scene random_scene(rng *random, int64_t min_side, bool same_size)
{
    static const conv_type types[] = {CONV_F32, CONV_U8, CONV_U16, CONV_I16};
    const conv_type type = types[random_int(random, 0, 3)];
    const conv_method method = (conv_method)random_int(random, 0, 4) % 4;
    const int64_t channels = random_chance(random, 60) ? 1 : random_int(random, 2, 4);
    const int64_t count = random_int(random, 1, 4), side = random_int(random, min_side + 1, 24);
    const double positions = 2 * BUDGET / (double)(channels * count * side * side);
    const int64_t rows = (int64_t)pow(positions, random_real(random, 0, 1));
    const int64_t h = side - 1 + rows, w = side - 1 + (int64_t)(positions / (double)rows);
    const range values = range_for(random, type);
    scene s = scene_of(
        noise_image(random, type, channels, h, w, layout_any(random), values.low, values.high));
    s.options.method = method;
    s.map.same_size = same_size;

    const bool one_size = random_chance(random, 40);
    int64_t part_h = 0, part_w = 0;
    for (int i = 0; i < count; i++) {
        while (part_h * part_w < 2 || (i > 0 && !one_size && random_chance(random, 80))) {
            part_h = random_int(random, min_side, side + (same_size ? 2 : 0));
            part_w = random_int(random, min_side, side + (same_size ? 2 : 0));
        }
        add_part(&s, random, part_h, part_w, values);
    }
    return s;
}

static void note(const scene *s, int number)
{
    const int64_t *frame = s->frame.view.size, *first = s->parts[0].image.size;
    test_note("problem %d: method %d, type %d, frame %dx%dx%d, %d templates, the first %dx%d%s%s%s",
              number, (int)s->options.method, (int)s->frame.view.type, (int)frame[1], (int)frame[2],
              (int)frame[3], s->count, (int)first[2], (int)first[3],
              s->parts[0].mask.rank ? " with a mask" : "", s->map.same_size ? ", same size" : "",
              s->map.stretch ? ", stretched" : "");
}

void check_random_maps(conv_context *ctx, int count)
{
    rng random = {test_seed()};
    for (int i = 0; i < count && !test_failed(); i++) {
        scene s = random_scene(&random, 1, random_chance(&random, 25));
        s.map.stretch = random_chance(&random, 20);
        note(&s, i);
        check_maps(ctx, &s, &random);
        scene_destroy(&s);
    }
}

/* Somewhat better than the best of a few windows, so that some pass but most do not. */
static double random_threshold(const scene *s, int index, rng *random)
{
    const int64_t *frame = s->frame.view.size, *part = s->parts[index].image.size;
    const double sign = s->options.method == CONV_SSD ? -1 : 1;
    double best = -INFINITY;
    for (int i = 0; i < 30; i++)
        best = fmax(best,
                    sign * reference_score_at(s->options.method, &s->parts[index], &s->frame.view,
                                              random_int(random, 0, frame[2] - part[2]),
                                              random_int(random, 0, frame[3] - part[3]))
                               .value);
    return sign * (best - 1e-11 * fabs(best));
}

static void choose_options(scene *s, rng *random)
{
    const int64_t *frame = s->frame.view.size;
    int64_t h = 0, w = 0;
    for (int i = 0; i < s->count; i++) {
        if (random_chance(random, 75))
            s->parts[i].threshold = random_threshold(s, i, random);
        h = h > s->parts[i].image.size[2] ? h : s->parts[i].image.size[2];
        w = w > s->parts[i].image.size[3] ? w : s->parts[i].image.size[3];
    }
    if (s->options.method == CONV_ZNCC && random_chance(random, 50))
        s->options.threshold = random_real(random, 0.3, 0.9);
    s->options.max_overlap = (const double[]){0.3, 0.3, 0, 0.6, 1}[random_int(random, 0, 4)];
    s->options.max_hits = random_chance(random, 40) ? random_int(random, 1, 6) : 0;
    s->options.per_template = random_chance(random, 30);
    if (random_chance(random, 30)) {
        s->find.height = random_int(random, h, frame[2]);
        s->find.width = random_int(random, w, frame[3]);
        s->find.top = random_int(random, 0, frame[2] - s->find.height);
        s->find.left = random_int(random, 0, frame[3] - s->find.width);
    }
}

/* On a large offset all scores but ZNCC's and SSD's tie within f32, so no list is the right one. */
static bool has_only_near_ties(const scene *s)
{
    return (s->options.method == CONV_NCC || s->options.method == CONV_CCORR) &&
           fabs(reference_load(&s->parts[0].image, 0, 0, 0, 0) - 60050) <= 50;
}

void check_random_hits(conv_context *ctx, int count)
{
    rng random = {test_seed()};
    int64_t hits = 0;
    for (int i = 0; (i < count || hits == 0) && !test_failed(); i++) {
        scene s = random_scene(&random, 4, false);
        choose_options(&s, &random);
        note(&s, i);
        if (!has_only_near_ties(&s))
            hits += check_hits(ctx, &s);
        scene_destroy(&s);
    }
}

TEST(match_random_maps)
{
    conv_context *ctx = test_context(2);
    check_random_maps(ctx, test_scaled(50));
    conv_context_destroy(ctx);
}

TEST(match_random_hits)
{
    conv_context *ctx = test_context(2);
    check_random_hits(ctx, test_scaled(60));
    conv_context_destroy(ctx);
}
