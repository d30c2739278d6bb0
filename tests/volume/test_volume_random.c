/* Seeded random convolutions and poolings of volumes, against the float64 reference. */
#include "../library/counting_allocator.h"
#include "../library/hard_data.h"
#include "../memory/mock_gpu.h"
#include "harness.h"
#include "reference.h"
#include "volume.h"

#include <inttypes.h>
#include <string.h>

enum { AXES = 3, CHECKED_OUTPUTS = 400 };

typedef enum family { SEPARABLE, DENSE, LAYER, TRANSPOSED, POOLING, FAMILIES } family;

/* What a problem is drawn from. */
typedef struct recipe {
    family family;
    bool is_large; /* It takes several tiles without a limit on the workspace. */
    conv_missing missing;
    bool takes_f64;
    bool is_for_mock; /* It takes no missing data, which a maximum with a border may need. */
} recipe;

typedef struct window {
    int64_t taps[AXES], stride[AXES], dilation[AXES], before[AXES], after[AXES];
    conv_padding padding;
} window;

static int64_t usually_1(rng *random, int percent, int64_t max)
{
    return random_chance(random, percent) ? 1 : random_int(random, 1, max);
}

static window draw_window(rng *random, recipe r)
{
    const bool is_same =
        r.family != TRANSPOSED && (random_chance(random, 50) || (r.missing && r.family != POOLING));
    window w = {.padding = is_same ? CONV_PAD_SAME : CONV_PAD_EXPLICIT};
    const int64_t max_taps = r.family == SEPARABLE || r.family == POOLING ? 9 : 5;
    const bool is_plain = random_chance(random, 40);
    for (int a = 0; a < AXES; a++) {
        w.taps[a] = random_int(random, 1, max_taps);
        w.stride[a] = usually_1(random, is_plain ? 100 : 50, random_chance(random, 90) ? 3 : 8);
        w.dilation[a] = usually_1(random, is_plain ? 100 : 70, random_chance(random, 90) ? 3 : 12);
        const int64_t max_pad = r.family == POOLING || r.family == TRANSPOSED ? w.taps[a] - 1
                                : random_chance(random, 80)                   ? 3
                                                                              : 25;
        w.before[a] = is_same || r.missing ? 0 : random_int(random, 0, max_pad);
        w.after[a] = is_same || r.missing ? 0 : random_int(random, 0, max_pad);
    }
    return w;
}

static void set_window(volume_problem *p, const window *w)
{
    p->desc.window = p->pool.window =
        (conv_window){w->stride[1], w->stride[2], w->dilation[1], w->dilation[2],
                      w->before[1], w->before[2], w->after[1],    w->after[2]};
    p->desc.depth_window = p->pool.depth_window =
        (conv_depth_window){w->stride[0], w->dilation[0], w->before[0], w->after[0]};
    p->desc.padding = p->pool.padding = w->padding;
}

static conv_type draw_type(rng *random, recipe r)
{
    static const conv_type TYPES[] = {CONV_F32, CONV_F32, CONV_F32, CONV_U8,
                                      CONV_U16, CONV_I16, CONV_F64};
    return TYPES[random_int(random, 0, COUNT_OF(TYPES) - (r.takes_f64 ? 1 : 2))];
}

static unsigned draw_layout(rng *random)
{
    return random_chance(random, 50)   ? layout_any(random)
           : random_chance(random, 50) ? LAYOUT_INTERLEAVED
                                       : LAYOUT_PLANAR;
}

static void draw_input(volume_problem *p, rng *random, recipe r, int64_t channels)
{
    const int64_t side = r.family == TRANSPOSED ? 7 : 20;
    int64_t size[5] = {usually_1(random, 60, 3), channels, random_int(random, 1, side),
                       random_int(random, 1, side), random_int(random, 1, 2 * side)};
    if (r.is_large) {
        size[0] = 1;
        size[2] = random_int(random, 10, 40);
        size[3] = random_int(random, 100, 300);
        size[4] = random_int(random, 200, 400) / channels;
    }
    const conv_type type = draw_type(random, r);
    p->input = volume_create(random, type, size, draw_layout(random));
    const conv_tensor *slices = &p->input.slices.view;
    if (!r.missing && random_chance(random, 50))
        tensor_fill_hard(slices, random);
    else
        tensor_fill(slices, random, r.missing ? 0 : lowest_value(type), full_scale(type));

    /* Holes in single samples, and in whole runs of them. */
    const double hole = r.missing == CONV_MISSING_NAN ? NAN : 0;
    const int percent = r.missing ? (int)random_int(random, 0, 100) : 0;
    FOR_EACH_ROW (*slices, n, c, y)
        for (int64_t x = 0; percent > 0 && x < slices->size[3]; x++)
            if (random_chance(random, percent) || (percent % 2 && x < slices->size[3] / 2))
                tensor_store(slices, n, c, y, x, hole);
}

/* Replaces [kd][kh][kw] weights by the product of their three first edges, which plans should find.
 */
static void make_separable(const conv_tensor *w)
{
    const double corner = reference_load(w, 0, 0, 0, 0);
    for (int64_t i = w->size[0] * w->size[1] * w->size[2] - 1; i >= 0; i--) {
        const int64_t z = i / w->size[2] / w->size[1], y = i / w->size[2] % w->size[1],
                      x = i % w->size[2];
        tensor_store(w, 0, z, y, x,
                     reference_load(w, 0, z, 0, 0) * reference_load(w, 0, 0, y, 0) *
                         reference_load(w, 0, 0, 0, x) / corner / corner);
    }
}

static void draw_weights(volume_problem *p, rng *random, recipe r, const int64_t taps[AXES])
{
    conv_desc *d = &p->desc;
    const int64_t channels = p->input.view.size[1];
    const double low = r.missing == CONV_MISSING_ALPHA || random_chance(random, 50) ? 0.1 : -1;
    if (r.family == SEPARABLE || (r.family == TRANSPOSED && random_chance(random, 25))) {
        conv_tensor *const factors[AXES] = {&d->tube, &d->column, &d->row};
        for (int a = 0; a < AXES; a++)
            *factors[a] = volume_add_constant(p, random, 1, (int64_t[]){1, 1, 1, 1, taps[a]},
                                              low / (double)taps[a], 2 / (double)taps[a]);
        return;
    }
    int64_t size[5] = {1, 1, taps[0], taps[1], taps[2]};
    const bool has_filters =
        r.family == LAYER || (r.family == TRANSPOSED && random_chance(random, 70));
    if (has_filters) {
        for (d->groups = usually_1(random, 50, channels); channels % d->groups != 0;)
            d->groups++;
        const bool is_depthwise = random_chance(random, 30);
        d->groups = is_depthwise ? channels : d->groups;
        const int64_t filters = is_depthwise ? 1 : random_int(random, 1, d->groups > 4 ? 2 : 9);
        size[0] = d->transposed ? channels : filters * d->groups;
        size[1] = d->transposed ? filters : channels / d->groups;
    }
    const double scale = 2 / (double)(taps[0] * taps[1] * taps[2]);
    /* With missing data, one negative weight changes the method for all the filters. */
    const bool is_positive = low > 0 || (r.missing && has_filters);
    d->weights = volume_add_constant(p, random, has_filters ? 5 : 3, size,
                                     (is_positive ? 0.1 : low) * scale, scale);
    if (!has_filters && random_chance(random, 30))
        make_separable(&d->weights);
}

static void draw_convolution(volume_problem *p, rng *random, recipe r, const window *w)
{
    conv_desc *d = &p->desc;
    d->transposed = r.family == TRANSPOSED;
    d->flip = random_chance(random, 30);
    if (d->transposed) {
        d->output_pad_z = random_int(random, 0, w->stride[0] - 1);
        d->output_pad_y = random_int(random, 0, w->stride[1] - 1);
        d->output_pad_x = random_int(random, 0, w->stride[2] - 1);
    } else {
        d->border = (conv_border)random_int(random, 0, CONV_BORDER_WRAP);
        d->border_value = random_chance(random, 50) ? 0 : (float)random_real(random, 0, 300);
    }
    draw_weights(p, random, r, w->taps);
    if (random_chance(random, 20)) {
        d->clamp_min = 0;
        d->clamp_max = random_chance(random, 50) ? INFINITY : 200;
    }
}

static void draw_pooling(volume_problem *p, rng *random, recipe r, const window *w)
{
    conv_pool_desc *d = &p->pool;
    int64_t *const sides[AXES] = {&d->depth, &d->height, &d->width};
    for (int a = 0; a < AXES; a++)
        *sides[a] = random_chance(random, 4) ? CONV_POOL_GLOBAL : w->taps[a];
    d->pooling = d->missing != CONV_MISSING_ALPHA && random_chance(random, 50) ? CONV_POOL_MAX
                                                                               : CONV_POOL_AVERAGE;
    d->ceil_mode = random_chance(random, 40);
    d->count_padding = random_chance(random, 40);
    d->has_border = random_chance(random, 40) && !(r.is_for_mock && d->pooling == CONV_POOL_MAX);
    if (d->has_border) {
        d->border = (conv_border)random_int(random, 0, CONV_BORDER_WRAP);
        d->border_value = random_chance(random, 50) ? 0 : (double)random_int(random, 0, 200);
    }
}

static void draw_epilogue(volume_problem *p, rng *random, recipe r)
{
    const conv_tensor *out = &p->output.view;
    if (random_chance(random, 40))
        p->desc.bias =
            volume_add_constant(p, random, 1, (int64_t[]){1, 1, 1, 1, out->size[1]}, -3, 3);
    if (r.missing || !random_chance(random, 25))
        return;
    r.takes_f64 = out->type == CONV_F64;
    p->residual = volume_create(random, draw_type(random, r), out->size, draw_layout(random));
    tensor_fill(&p->residual.slices.view, random, 0, 50);
    p->desc.residual = p->residual.view;
}

static volume_problem draw_problem(rng *random, recipe r)
{
    for (;;) {
        volume_problem p = volume_problem_init(r.family == POOLING);
        const window w = draw_window(random, r);
        const int64_t channels = r.missing == CONV_MISSING_ALPHA ? random_int(random, 2, 4)
                                 : r.family == LAYER             ? random_int(random, 1, 16)
                                                                 : usually_1(random, 40, 5);
        p.desc.missing = p.pool.missing = r.missing;
        set_window(&p, &w);
        draw_input(&p, random, r, channels);
        if (p.pools)
            draw_pooling(&p, random, r, &w);
        else
            draw_convolution(&p, random, r, &w);
        const conv_type type = random_chance(random, 60) ? p.input.view.type : draw_type(random, r);
        if (volume_add_output(&p, random, type, draw_layout(random))) {
            if (!p.pools)
                draw_epilogue(&p, random, r);
            return p;
        }
        volume_problem_destroy(&p);
    }
}

static void note_problem(const volume_problem *p, recipe r, int index, size_t limit)
{
    const int64_t *in = p->input.view.size, *out = p->output.view.size;
    test_note("problem %d of family %d: %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64
              " of type %d to %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64
              " of type %d, border %d, missing %d, workspace %zu",
              index, r.family, in[0], in[1], in[2], in[3], in[4], p->input.view.type, out[1],
              out[2], out[3], out[4], p->output.view.type,
              p->pools ? p->pool.border : p->desc.border, r.missing, limit);
}

/* A small workspace makes small tiles, so that small volumes have many. `other` may be NULL. */
static void check_problem(conv_context *ctx, conv_context *other, rng *random, recipe r, int index)
{
    volume_problem p = draw_problem(random, r);
    const bool uses_buffers = random_chance(random, 50);
    size_t limit =
        !r.is_large && random_chance(random, 60) ? 1u << random_int(random, 10, 16) : SIZE_MAX;
    conv_status status;
    for (;; limit *= 2) {
        note_problem(&p, r, index, limit);
        status = volume_run(ctx, &p, limit, uses_buffers);
        if (status != CONV_ERR_UNSUPPORTED || limit > SIZE_MAX / 2)
            break;
    }
    if (CHECK_OK(status))
        volume_check(&p, random, r.is_large ? 4 * CHECKED_OUTPUTS : CHECKED_OUTPUTS);
    if (other && limit == SIZE_MAX) {
        guarded first = guarded_copy(&p.output.slices);
        CHECK_OK(volume_run(other, &p, limit, uses_buffers));
        CHECK(guarded_equal(&first, &p.output.slices));
        guarded_destroy(&first);
    }
    volume_problem_destroy(&p);
}

static void check_problems(int count, recipe r)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(1), *other = test_backend_is_gpu() ? NULL : test_context(3);
    const bool has_missing = r.missing != CONV_MISSING_NONE;
    for (int i = 0; i < test_scaled(count) && !test_failed(); i++) {
        r.family = (family)(i % FAMILIES);
        r.missing = has_missing ? (conv_missing)random_int(&random, 1, CONV_MISSING_ALPHA) : 0;
        if (((has_missing || r.is_large) && r.family == TRANSPOSED) ||
            (r.missing == CONV_MISSING_ALPHA && r.family == LAYER))
            r.family = SEPARABLE;
        check_problem(ctx, other, &random, r, i);
    }
    conv_context_destroy(other);
    conv_context_destroy(ctx);
}

TEST(volume_random_problems)
{
    check_problems(1000, (recipe){.takes_f64 = strcmp(test_backend(), "opencl") != 0});
}

TEST(volume_random_missing_data)
{
    check_problems(400, (recipe){.missing = CONV_MISSING_NAN});
}

TEST(volume_random_large_problems)
{
    check_problems(20, (recipe){.is_large = true});
    check_problems(10, (recipe){.is_large = true, .missing = CONV_MISSING_NAN});
}

TEST(volume_plans_survive_failing_allocations)
{
    rng random = {test_seed()};
    counting_allocator counts = {0};
    conv_context *ctx;
    REQUIRE_OK(create_counting_context(&counts, 2, &ctx));
    for (int i = 0; i < test_scaled(50) && !test_failed(); i++) {
        const recipe r = {.family = (family)(i % FAMILIES)};
        volume_problem p = draw_problem(&random, r);
        conv_status status = CONV_ERR_MEMORY;
        note_problem(&p, r, i, SIZE_MAX);
        /* A GPU's context may keep what its first plan allocates. */
        CHECK_OK(volume_run(ctx, &p, SIZE_MAX, false));
        const int live = counts.live;
        for (int call = 1; status == CONV_ERR_MEMORY; call++) {
            counts.fail_at = counts.calls + call;
            status = volume_run(ctx, &p, SIZE_MAX, false);
            CHECK_EQUAL(counts.live, live);
        }
        counts.fail_at = 0;
        if (CHECK_OK(status))
            volume_check(&p, &random, CHECKED_OUTPUTS);
        volume_problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(mock_volumes_pass_in_slabs)
{
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(200) && !test_failed(); i++) {
        conv_context *ctx = mock_gpu_create((size_t)1 << random_int(&random, 8, 16));
        check_problem(ctx, NULL, &random,
                      (recipe){.family = (family)(i % FAMILIES), .is_for_mock = true}, i);
        mock_gpu_destroy(ctx);
    }
}
