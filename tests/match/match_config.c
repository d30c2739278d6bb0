/* Runs searches and maps in each configuration, and compares them with the float64 reference. */
#include "match_config.h"

#include "harness.h"
#include "reference.h"
#include "reference_match.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static bool is_gpu(const conv_context *ctx)
{
    return test_backend_is_gpu() || strcmp(conv_context_backend(ctx), "mock") == 0;
}

match_config match_config_default(conv_context *ctx)
{
    return (match_config){.ctx = ctx};
}

void match_config_next(match_config *w)
{
    static const char *const ALGORITHMS[] = {"direct", "fft"};
    const int memories = is_gpu(w->ctx) ? MEMORY_KINDS : 1, next = w->index++;
    if (next / memories >= COUNT_OF(ALGORITHMS)) {
        w->ctx = NULL;
        return;
    }
    w->algorithm = ALGORITHMS[next / memories];
    w->frame = (memory_kind)(next % memories);
}

static conv_tensor bytes_of(void *data, size_t count, conv_memory memory)
{
    conv_tensor bytes = conv_tensor_dense(data, CONV_U8, 1, &(int64_t){(int64_t)count});
    bytes.memory = memory;
    return bytes;
}

/* Copies the whole allocation, so that the guard bytes around the view are copied too. */
static void copy_memory(conv_context *ctx, const guarded *tensor, const placed_tensor *copy,
                        bool back)
{
    const conv_tensor here = bytes_of(tensor->memory, tensor->bytes, CONV_HOST);
    const conv_tensor there = bytes_of(copy->view.data, tensor->bytes, copy->view.memory);
    REQUIRE_OK(conv_copy(ctx, back ? &there : &here, back ? &here : &there, NULL));
    REQUIRE_OK(conv_stream_wait(ctx, NULL));
}

placed_tensor place_tensor(conv_context *ctx, const guarded *tensor, memory_kind where)
{
    placed_tensor copy = {tensor->view, NULL};
    if (where == IN_PLACE)
        return copy;
    const conv_buffer_kind kind = where == ON_DEVICE ? CONV_BUFFER_DEVICE : CONV_BUFFER_PAGE_LOCKED;
    REQUIRE_OK(conv_buffer_create(ctx, kind, tensor->bytes, &copy.buffer));
    copy.view.data = conv_buffer_data(copy.buffer);
    copy.view.memory = conv_buffer_memory(copy.buffer);
    copy_memory(ctx, tensor, &copy, false);
    return copy;
}

static conv_status create(const match_config *w, const scene *s, conv_matcher **matcher)
{
    conv_matcher_options options = s->options;
    options.algorithm = w->algorithm;
    return conv_matcher_create(w->ctx, s->parts, (size_t)s->count, &options, matcher);
}

static bool has_run(const match_config *w, const conv_matcher *matcher, conv_status status)
{
    if ((status == CONV_ERR_UNSUPPORTED && w->algorithm) || !CHECK_OK(status))
        return false;
    return !w->algorithm || CHECK_TEXT(conv_matcher_algorithm(matcher), w->algorithm);
}

static void report_config(const match_config *w)
{
    static const char *const MEMORIES[] = {"host", "device", "page-locked"};
    FAIL("that was the %s algorithm, with a frame in %s memory",
         w->algorithm ? w->algorithm : "default", MEMORIES[w->frame]);
}

bool search_with(const match_config *w, const scene *s, search_call *call, hit_list *hits)
{
    const placed_tensor frame = place_tensor(w->ctx, &s->frame, w->frame);
    conv_matcher *matcher;
    size_t count = 0;
    conv_status status = create(w, s, &matcher);
    if (status == CONV_OK)
        status = call(matcher, &frame.view, &s->find, &count);
    const bool ran = has_run(w, matcher, status);
    *hits = (hit_list){ran ? calloc(count + 1, sizeof *hits->at) : NULL, (int64_t)count};
    if (ran)
        CHECK_EQUAL(conv_matcher_hits(matcher, hits->at, sizeof *hits->at, count + 1), count);
    conv_matcher_destroy(matcher);
    conv_buffer_destroy(frame.buffer);
    return ran;
}

void check_same_hits(const hit_list *actual, const hit_list *expected)
{
    CHECK_EQUAL(actual->count, expected->count);
    for (int64_t i = 0; i < actual->count && i < expected->count; i++) {
        const conv_hit *a = &actual->at[i], *e = &expected->at[i];
        if (a->index != e->index || a->y != e->y || a->x != e->x || a->cy != e->cy ||
            a->cx != e->cx || a->angle != e->angle || a->height != e->height ||
            a->width != e->width || !(fabs(a->score - e->score) <= 1e-9 * (1 + fabs(e->score)))) {
            FAIL("hit %d is template %d at y %g, x %g with %.12g; expected %d at %g, %g with %.12g",
                 (int)i, (int)a->index, a->y, a->x, a->score, (int)e->index, e->y, e->x, e->score);
            return;
        }
    }
}

int64_t check_hits(conv_context *ctx, const scene *s)
{
    hit_list expected = scene_hits(s), hits;
    FOR_EACH_MATCH_CONFIG(w, ctx)
    {
        if (test_failed())
            break;
        if (search_with(&w, s, conv_matcher_find, &hits))
            check_same_hits(&hits, &expected);
        free(hits.at);
        if (test_failed())
            report_config(&w);
    }
    free(expected.at);
    return expected.count;
}

typedef struct expected_map {
    int64_t h, w;
    double *value, *tolerance;
} expected_map;

static double largest_finite(const conv_tensor *frame)
{
    double largest = 0;
    FOR_EACH_ROW (*frame, n, c, y) {
        for (int64_t x = 0; x < frame->size[3]; x++) {
            const double value = fabs(reference_load(frame, n, c, y, x));
            largest = isfinite(value) ? fmax(largest, value) : largest;
        }
    }
    return largest;
}

/* Stretching spreads the errors of the minimum and maximum. A constant map may become anything. */
static void stretch_expected(const expected_map *map)
{
    double min_score = INFINITY, max_score = -INFINITY, error = 0;
    for (int64_t i = 0; i < map->h * map->w; i++) {
        if (!isfinite(map->value[i]))
            continue;
        min_score = fmin(min_score, map->value[i]);
        max_score = fmax(max_score, map->value[i]);
        error = fmax(error, map->tolerance[i]);
    }
    for (int64_t i = 0; i < map->h * map->w; i++) {
        map->value[i] =
            (map->value[i] - min_score) / (max_score > min_score ? max_score - min_score : 1);
        map->tolerance[i] = max_score > min_score ? 4 * error / (max_score - min_score) : 1;
    }
}

static expected_map expect_map(const scene *s, int index)
{
    const conv_method method = s->options.method;
    const int64_t *part = s->parts[index].image.size, *frame = s->frame.view.size;
    const bool same = s->map.same_size;
    expected_map map = {.h = frame[2] - (same ? 0 : part[2] - 1),
                        .w = frame[3] - (same ? 0 : part[3] - 1)};
    map.value = calloc((size_t)(2 * map.h * map.w), sizeof(double));
    REQUIRE(map.value);
    map.tolerance = map.value + map.h * map.w;
    const double largest = largest_finite(&s->frame.view);
    for (int64_t i = 0; i < map.h * map.w; i++) {
        const reference_score score = reference_score_at(method, &s->parts[index], &s->frame.view,
                                                         i / map.w - (same ? part[2] / 2 : 0),
                                                         i % map.w - (same ? part[3] / 2 : 0));
        map.value[i] = score.value;
        map.tolerance[i] = method == CONV_SSD ? 1e-5 * score.spread
                           : method == CONV_CCORR
                               ? score.template_norm * fmin(1e-5 * largest, 1e-4 * score.peak)
                           : score.is_blank ? 0
                                            : 1e-3;
    }
    if (s->map.stretch)
        stretch_expected(&map);
    return map;
}

static void compare_map(const scene *s, int index, const guarded *map, const expected_map *expected)
{
    const conv_method method = s->options.method;
    const bool is_normalised = method == CONV_ZNCC || method == CONV_NCC;
    const double lowest = s->map.stretch || method == CONV_SSD ? 0 : is_normalised ? -1 : -INFINITY;
    const double highest = s->map.stretch || is_normalised ? 1 : INFINITY;
    double min_score = INFINITY, max_score = -INFINITY;
    for (int64_t i = 0; i < expected->h * expected->w; i++) {
        const double score = reference_load(&map->view, 0, 0, i / expected->w, i % expected->w);
        const double right = expected->value[i];
        min_score = isfinite(score) ? fmin(min_score, score) : min_score;
        max_score = isfinite(score) ? fmax(max_score, score) : max_score;
        /* A score that is too large for a float is an infinity of its sign. */
        if (isinf(score) && copysign(1, score) * right + expected->tolerance[i] > FLT_MAX)
            continue;
        if (isfinite(right) ? fabs(score - right) <= expected->tolerance[i] && score >= lowest &&
                                  score <= highest
                            : !isfinite(score))
            continue;
        FAIL("map %d has %.9g at y %d, x %d; expected %.9g within %.3g", index, score,
             (int)(i / expected->w), (int)(i % expected->w), right, expected->tolerance[i]);
        return;
    }
    if (s->map.stretch)
        CHECK(min_score == 0 && (max_score == 1 || max_score == 0));
    guarded_erase_view(map);
    CHECK(guarded_is_untouched(map));
}

/* Makes the row stride negative, as in a bottom-up bitmap. */
static void flip_rows(conv_tensor *view)
{
    const int64_t rows = view->rank - 2;
    if (rows < 0)
        return;
    view->offset += (view->size[rows] - 1) * view->stride[rows];
    view->stride[rows] = -view->stride[rows];
}

static void check_maps_with(const match_config *w, const scene *s, const expected_map *expected,
                            rng *random)
{
    const placed_tensor frame = place_tensor(w->ctx, &s->frame, w->frame);
    const bool beside_frame = !is_gpu(w->ctx) || random_chance(random, 60);
    guarded maps[MAX_PARTS];
    placed_tensor copies[MAX_PARTS];
    conv_tensor views[MAX_PARTS];
    for (int i = 0; i < s->count; i++) {
        const int64_t size[] = {1, 1, expected[i].h, expected[i].w};
        const memory_kind where = beside_frame ? w->frame : (memory_kind)random_int(random, 0, 2);
        maps[i] = layout_create(random, CONV_F32, size, layout_usual(random));
        if (where != ON_DEVICE && (w->index + i) % 2 == 0)
            flip_rows(&maps[i].view);
        copies[i] = place_tensor(w->ctx, &maps[i], where);
        views[i] = copies[i].view;
    }
    conv_matcher *matcher;
    conv_status status = create(w, s, &matcher);
    if (status == CONV_OK)
        status = conv_matcher_maps(matcher, &frame.view, views, &s->map);
    const bool ran = has_run(w, matcher, status);
    for (int i = 0; i < s->count; i++) {
        if (copies[i].buffer)
            copy_memory(w->ctx, &maps[i], &copies[i], true);
        if (ran)
            compare_map(s, i, &maps[i], &expected[i]);
        conv_buffer_destroy(copies[i].buffer);
        guarded_destroy(&maps[i]);
    }
    conv_matcher_destroy(matcher);
    conv_buffer_destroy(frame.buffer);
}

void check_maps(conv_context *ctx, const scene *s, rng *random)
{
    expected_map expected[MAX_PARTS];
    for (int i = 0; i < s->count; i++)
        expected[i] = expect_map(s, i);
    FOR_EACH_MATCH_CONFIG(w, ctx)
    {
        if (test_failed())
            break;
        check_maps_with(&w, s, expected, random);
        if (test_failed())
            report_config(&w);
    }
    for (int i = 0; i < s->count; i++)
        free(expected[i].value);
}

void map_fixture_create(conv_context *ctx, int height, int width, int side, map_fixture *f)
{
    rng random = {test_seed()};
    f->s = scene_of(noise_image(&random, CONV_U8, 1, height, width, LAYOUT_PLANAR, 0, 255));
    scene_cut(&f->s, 3, 4, side, side);
    f->map =
        noise_image(&random, CONV_F32, 1, height - side + 1, width - side + 1, LAYOUT_PLANAR, 0, 0);
    f->frame = place_tensor(ctx, &f->s.frame, ON_DEVICE);
    f->device_map = place_tensor(ctx, &f->map, ON_DEVICE);
    REQUIRE_OK(conv_stream_create(ctx, &f->s.map.stream));
    REQUIRE_OK(conv_matcher_create(ctx, f->s.parts, 1, NULL, &f->matcher));
}

void map_fixture_destroy(map_fixture *f)
{
    conv_matcher_destroy(f->matcher);
    conv_stream_destroy(f->s.map.stream);
    conv_buffer_destroy(f->device_map.buffer);
    conv_buffer_destroy(f->frame.buffer);
    guarded_destroy(&f->map);
    scene_destroy(&f->s);
}
