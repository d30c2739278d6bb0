/* Configures and prepares the CPU's scorers: batches of templates, tiles, spectra, workspace. */
#include "base/arith.h"
#include "base/sort.h"
#include "cpu/cpu.h"
#include "cpu/match/tile.h"

#include <string.h>

enum {
    SMALL_SIDE = 32, /* Templates up to this size all share a batch. */
    DIRECT_ROWS = 32,
    DIRECT_COLUMNS = 240 /* The outputs per tile of the direct scorer. */
};

/* Threads beyond the first few are used only while their planes fit in this many bytes. */
static const size_t WORKSPACE_BUDGET = (size_t)48 << 20, FEW_THREADS = 8;

typedef struct scorer_config {
    bool uses_fft;
    double seconds;
    convi_tiling tilings[CONVI_MAX_BATCHES];
} scorer_config;
CONVI_ASSERT_CONFIG_FITS(scorer_config);

/* Sums over a batch: its distinct unmasked sizes, its distinct masks, and its pixels. */
typedef struct batch_work {
    double sizes, masks, pixels;
} batch_work;

static bool have_same_size(const convi_packed_template *a, const convi_packed_template *b)
{
    return a->h == b->h && a->w == b->w;
}

static bool have_same_window(const convi_packed_template *a, const convi_packed_template *b)
{
    return have_same_size(a, b) && a->pixels == b->pixels &&
           (a->mask && b->mask ? memcmp(a->mask, b->mask, a->h * a->w) == 0 : a->mask == b->mask);
}

static ptrdiff_t longer_side(const convi_packed_template *templ)
{
    return convi_max(templ->h, templ->w);
}

/* Batches the smallest templates whose longer side is above `done`, within a factor of 2. */
static batch_work gather_batch(const convi_score_problem *p, ptrdiff_t done, convi_batch *b)
{
    *b = (convi_batch){.count = 0};
    ptrdiff_t shortest = PTRDIFF_MAX;
    for (ptrdiff_t k = 0; k < p->count; k++)
        if (longer_side(&p->templates[k]) > done)
            shortest = convi_min(shortest, longer_side(&p->templates[k]));

    batch_work work = {0};
    const convi_packed_template *last = NULL;
    ptrdiff_t min_h = PTRDIFF_MAX, min_w = PTRDIFF_MAX;
    for (const convi_packed_template *t = p->templates; t < p->templates + p->count; t++) {
        if (longer_side(t) <= done ||
            (longer_side(t) > SMALL_SIDE && longer_side(t) / 2 > shortest))
            continue;
        b->count++;
        b->h = convi_max(b->h, t->h), min_h = convi_min(min_h, t->h);
        b->w = convi_max(b->w, t->w), min_w = convi_min(min_w, t->w);
        b->has_masks |= t->mask != NULL;
        work.masks += t->mask && !(last && have_same_window(last, t));
        work.sizes += !t->mask && !(last && have_same_size(last, t));
        work.pixels += (double)t->pixels;
        last = t;
    }
    b->top = p->same_size ? -(b->h / 2) : 0;
    b->left = p->same_size ? -(b->w / 2) : 0;
    b->rows = p->frame.h - (p->same_size ? min_h / 2 : min_h - 1) - b->top;
    b->columns = p->frame.w - (p->same_size ? min_w / 2 : min_w - 1) - b->left;
    return work;
}

static convi_tiling direct_tiling(const convi_kernels *kernels, const convi_score_problem *p,
                                  const convi_batch *b, batch_work work)
{
    convi_tiling t = {.rows = convi_min(b->rows, DIRECT_ROWS),
                      .columns = convi_min(b->columns, DIRECT_COLUMNS)};
    t.height = convi_round_up(t.rows + b->h - 1, 2);
    t.width = convi_round_up(t.columns + b->w - 1, kernels->lanes);
    t.down = convi_div_up(b->rows, t.rows);
    t.across = convi_div_up(b->columns, t.columns);
    const double windows =
        (double)b->rows * (double)convi_round_up(b->columns, kernels->score->block);
    t.seconds = convi_direct_seconds(kernels, p->frame.c, work.pixels / (double)b->count,
                                     windows * (double)b->count);
    return t;
}

static convi_tiling fft_tiling(const convi_kernels *kernels, const convi_score_problem *p,
                               const convi_batch *b, batch_work work)
{
    /* To count a worker's planes, lay them out so large that nothing else matters. */
    enum { PLANE = 1 << 16 };
    const convi_batch nominal = {.has_masks = b->has_masks,
                                 .fft = {.plane_elements = PLANE, .spectrum_elements = PLANE}};
    const double channels = (double)p->frame.c, count = (double)b->count;
    /* Running sums cost about as much as a transform, and finishing a third of one. */
    const convi_fft_job job = {
        .y = {b->rows, b->h, 1, 1},
        .x = {convi_max(b->columns, kernels->lanes), b->w, 1, kernels->lanes},
        .forwards = channels * (1.3 + work.sizes) + b->has_masks,
        .inverses = 1.3 * count + work.masks * (channels + 1.5),
        .products = count * channels + work.masks * (channels + 1),
        .spectra = count * channels + work.masks,
        .planes = (double)convi_worker_floats(p, kernels, &nominal, true) / PLANE,
        .busy_planes = 2 * channels + 2,
        .workspace_limit = SIZE_MAX};
    return convi_fft_tiling(kernels, &job);
}

/* Returns the estimated seconds, or INFINITY if some template is too large to transform. */
static double choose_tilings(const conv_context *ctx, const convi_score_problem *p, bool uses_fft,
                             scorer_config *config)
{
    config->uses_fft = uses_fft;
    config->seconds = 0;
    convi_batch b = {.count = 0};
    for (ptrdiff_t i = 0, placed = 0; placed < p->count; i++, placed += b.count) {
        const batch_work work = gather_batch(p, convi_max(b.h, b.w), &b);
        config->tilings[i] = (uses_fft ? fft_tiling : direct_tiling)(ctx->kernels, p, &b, work);
        config->seconds += config->tilings[i].height > 0 ? config->tilings[i].seconds : INFINITY;
    }
    return config->seconds;
}

static convi_estimate configure_direct(const conv_context *ctx, const convi_score_problem *p,
                                       void *config)
{
    return convi_takes(choose_tilings(ctx, p, false, config));
}

static convi_estimate configure_fft(const conv_context *ctx, const convi_score_problem *p,
                                    void *config)
{
    static const double PLANNING_SECONDS = 20e-6; /* Choosing the tiles, and making their tables. */
    const double seconds = choose_tilings(ctx, p, true, config) + PLANNING_SECONDS;
    return seconds < INFINITY ? convi_takes(seconds)
                              : convi_decline("its tiles and spectra would be too large");
}

static bool is_smaller(const void *first, const void *second)
{
    const convi_packed_template *a = ((const convi_member *)first)->templ;
    const convi_packed_template *b = ((const convi_member *)second)->templ;
    return longer_side(a) != longer_side(b) ? longer_side(a) < longer_side(b)
           : a->h != b->h                   ? a->h < b->h
           : a->w != b->w                   ? a->w < b->w
                                            : a < b;
}

static conv_status make_batches(convi_cpu_scorer *s, const scorer_config *config)
{
    const convi_score_problem *p = &s->problem;
    convi_member *m = convi_zone_allocate(&s->zone, p->count, sizeof *m);
    if (!m)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t k = 0; k < p->count; k++)
        m[k] = (convi_member){.templ = &p->templates[k]};
    convi_sort(m, p->count, sizeof *m, is_smaller);
    for (ptrdiff_t k = 1; k < p->count; k++) {
        m[k].same_size = have_same_size(m[k - 1].templ, m[k].templ);
        m[k].same_window = have_same_window(m[k - 1].templ, m[k].templ);
    }
    for (ptrdiff_t placed = 0, done = 0; placed < p->count; s->batch_count++) {
        convi_batch *b = &s->batches[s->batch_count];
        gather_batch(p, done, b);
        b->tiling = config->tilings[s->batch_count];
        b->members = m + placed;
        placed += b->count;
        done = convi_max(b->h, b->w);
    }
    return CONV_OK;
}

/* Transforms a channel of a template or, for a channel of -1, its mask. */
static void transform_template(const convi_cpu_scorer *s, const convi_fft *fft,
                               const convi_packed_template *t, ptrdiff_t c, float *spectrum)
{
    const conv_method method = s->problem.method;
    const double pixels = (double)t->pixels, squares = convi_template_squares(method, t);
    const double length = c < 0 ? pixels : squares > 0 ? sqrt(squares * pixels) : 1;
    const double mean = c >= 0 && (method == CONV_ZNCC || method == CONV_SSD) ? t->mean[c] : 0;
    const double scale = convi_fft_scale(fft) / length;
    float *plane = s->memory;
    convi_fft_pad(fft, 0, 0, 0, plane);
    for (ptrdiff_t y = 0, at = 0; y < t->h; y++)
        for (ptrdiff_t x = 0; x < t->w; x++, at++)
            if (!t->mask || t->mask[at])
                plane[y * fft->stride + x] =
                    (float)(scale * (c < 0 ? 1 : t->values[c * t->h * t->w + at] - mean));
    s->ctx->kernels->fft->forward(fft, plane, plane, spectrum, NULL);
}

static conv_status make_spectra(convi_cpu_scorer *s, convi_batch *b)
{
    const ptrdiff_t channels = s->problem.frame.c;
    convi_member *members = b->members;
    ptrdiff_t count = b->count * channels;
    for (ptrdiff_t k = 0; k < b->count; k++)
        count += members[k].templ->mask && !members[k].same_window;
    convi_fft_create(s->ctx, s->ctx->kernels->fft, &b->tiling, &s->zone, &b->fft);
    float *next = convi_zone_allocate(&s->zone, count, b->fft.spectrum_elements * sizeof *next);
    if (s->zone.status != CONV_OK)
        return CONV_ERR_MEMORY;
    for (convi_member *m = members; m < members + b->count; m++) {
        const bool new_mask = m->templ->mask && !m->same_window;
        m->mask_spectrum = new_mask ? next : m->same_window ? m[-1].mask_spectrum : NULL;
        m->spectra = next + new_mask * b->fft.spectrum_elements;
        for (ptrdiff_t c = -new_mask; c < channels; c++, next += b->fft.spectrum_elements)
            transform_template(s, &b->fft, m->templ, c, next);
    }
    return CONV_OK;
}

static conv_status make_workspace(convi_cpu_scorer *s, double seconds)
{
    const convi_score_problem *p = &s->problem;
    ptrdiff_t max_tiles = 1;
    for (convi_batch *b = s->batches; b < s->batches + s->batch_count; b++) {
        convi_fft_set_planes(s->ctx->kernels->fft, &b->tiling, &b->fft);
        s->worker_floats =
            convi_max(s->worker_floats, convi_worker_floats(p, s->ctx->kernels, b, s->uses_fft));
        max_tiles = convi_max(max_tiles, b->tiling.down * b->tiling.across);
    }
    const size_t each = s->worker_floats * sizeof(float);
    const size_t limit = each < WORKSPACE_BUDGET / FEW_THREADS ? WORKSPACE_BUDGET
                         : each < SIZE_MAX / FEW_THREADS       ? each * FEW_THREADS
                                                               : each;
    s->workers = (int)convi_min(convi_workers_for(s->ctx, seconds, each, limit), max_tiles);
    s->scorer.workspace_bytes = s->workers * each;
    s->memory = convi_zone_allocate(&s->zone, s->workers, each);
    if (!s->memory || p->mode == CONVI_MAPS)
        return s->memory ? CONV_OK : CONV_ERR_MEMORY;

    s->scorer.workspace_bytes += (p->capacity + s->workers * p->count) * sizeof *s->found;
    s->found = convi_zone_allocate(&s->zone, p->capacity, sizeof *s->found);
    s->best_peaks = convi_zone_allocate(&s->zone, p->count, s->workers * sizeof *s->best_peaks);
    return s->found && s->best_peaks ? CONV_OK : CONV_ERR_MEMORY;
}

static void destroy(convi_scorer *base)
{
    convi_cpu_scorer *s = (convi_cpu_scorer *)base;
    convi_zone_clear(&s->zone);
    convi_free(s->ctx, s);
}

static conv_status prepare(const conv_context *ctx, const convi_score_problem *p,
                           const void *configured, convi_scorer **made)
{
    const scorer_config *config = configured;
    convi_cpu_scorer *s = convi_allocate(ctx, 1, sizeof *s);
    if (!s)
        return CONV_ERR_MEMORY;
    *s = (convi_cpu_scorer){{convi_score_maps, convi_score_peaks, destroy},
                            ctx,
                            *p,
                            config->uses_fft,
                            {&ctx->allocator, SIZE_MAX}};
    conv_status status = make_batches(s, config);
    if (status == CONV_OK)
        status = make_workspace(s, config->seconds);
    for (int i = 0; s->uses_fft && status == CONV_OK && i < s->batch_count; i++)
        status = make_spectra(s, &s->batches[i]);
    if (status == CONV_OK)
        *made = &s->scorer;
    else
        destroy(&s->scorer);
    return status;
}

const convi_score_algorithm convi_cpu_score_fft = {"fft", configure_fft, prepare};
const convi_score_algorithm convi_cpu_score_direct = {"direct", configure_direct, prepare};
