/* Walks the tiles of a frame in parallel, and sends the scores to maps or to peaks.c. */
#include "base/arith.h"
#include "cpu/match/fft.h"

#include <string.h>

typedef struct score_run {
    convi_cpu_scorer *scorer;
    const convi_batch *batch;
    const char *frame;
    const convi_map *maps; /* NULL for candidates. */
} score_run;

/* What a worker holds while it scores one tile. */
typedef struct worker_state {
    convi_tile_scratch scratch;
    float *scores; /* For those that do not go straight into a map. */
    convi_peak_finder peaks;
    convi_fft_scoring fft;
} worker_state;

typedef struct arena {
    float *memory;
    ptrdiff_t used;
} arena;

static float *allocate(arena *a, ptrdiff_t floats)
{
    float *taken = a->memory && floats > 0 ? a->memory + a->used : NULL;
    a->used += convi_round_up(floats, CONVI_ALIGNMENT / sizeof(float));
    return taken;
}

static void lay_out_centred(const convi_score_problem *p, const convi_batch *b, bool may_clip,
                            arena *a, convi_centred_tile *centred)
{
    const ptrdiff_t plane = b->fft.plane_elements, spectrum = b->fft.spectrum_elements;
    centred->samples = allocate(a, p->frame.c * plane);
    centred->spectra = allocate(a, p->frame.c * spectrum);
    centred->weights = allocate(a, plane);
    centred->means = allocate(a, (b->has_masks || p->method != CONV_ZNCC) * p->frame.c * plane);
    centred->squares_spectrum = allocate(a, b->has_masks * spectrum);
    centred->clipped = allocate(a, may_clip * plane);
    centred->clipped_share = allocate(a, may_clip * plane);
    centred->clipped_spectrum = allocate(a, (may_clip && b->has_masks) * spectrum);
}

/* Returns the floats that it takes from `a`. */
static ptrdiff_t lay_out(const convi_score_problem *p, const convi_kernels *kernels,
                         const convi_batch *b, bool uses_fft, arena a, worker_state *state)
{
    const ptrdiff_t plane = b->fft.plane_elements;
    state->scratch.samples = allocate(&a, p->frame.c * plane);
    state->scores = allocate(&a, plane);
    state->peaks.best = allocate(&a, (p->mode == CONVI_BEST_CANDIDATES) * plane);
    state->peaks.owners = allocate(&a, (p->mode == CONVI_BEST_CANDIDATES) * plane);
    if (!uses_fft)
        return a.used;
    state->scratch.plane = allocate(&a, plane);
    state->fft.retry = allocate(&a, plane);
    state->scratch.line = allocate(&a, b->fft.line_elements);
    state->scratch.sums = (double *)allocate(&a, 4 * (b->fft.stride + 2 * kernels->lanes));
    lay_out_centred(p, b, !convi_is_integer(p->frame.type), &a, &state->fft.first);
    lay_out_centred(p, b, true, &a, &state->fft.second);
    return a.used;
}

ptrdiff_t convi_worker_floats(const convi_score_problem *p, const convi_kernels *kernels,
                              const convi_batch *b, bool uses_fft)
{
    worker_state unused;
    return lay_out(p, kernels, b, uses_fft, (arena){NULL}, &unused);
}

static void score_windows(const score_run *run, const convi_tile *t, const convi_tile_windows *w,
                          worker_state *state, convi_score_rows to)
{
    if (run->scorer->uses_fft)
        convi_score_by_fft(t, w, &state->fft, to);
    else
        for (ptrdiff_t y = 0; y < w->area.rows; y++)
            convi_score_directly(t, w, y, 0, w->columns, to.at + y * to.stride);
}

/* The tile's first window is at (y, x) of the map, which may be above it or to its left. */
static void score_into_map(const score_run *run, const convi_tile *t, const convi_tile_windows *w,
                           worker_state *state, ptrdiff_t y, ptrdiff_t x)
{
    const convi_map *map = &run->maps[w->templ - t->problem->templates];
    float *scores = (float *)convi_pointer(map->at);
    if (y >= 0 && x >= 0 && w->columns == w->area.columns) {
        const convi_score_rows to = {scores + y * map->stride + x, map->stride};
        state->scratch.ahead =
            (convi_fft_ahead){(uintptr_t)to.at, to.stride * (ptrdiff_t)sizeof(float),
                              w->columns * (ptrdiff_t)sizeof(float), w->area.rows};
        score_windows(run, t, w, state, to);
        return;
    }
    const ptrdiff_t skipped = convi_max(-x, 0), stride = w->area.stride;
    score_windows(run, t, w, state, (convi_score_rows){state->scores, stride});
    for (ptrdiff_t row = convi_max(-y, 0); row < w->area.rows && skipped < w->columns; row++)
        memcpy(scores + (y + row) * map->stride + x + skipped,
               state->scores + row * stride + skipped, (w->columns - skipped) * sizeof *scores);
}

static convi_tile tile_of_task(const score_run *run, ptrdiff_t task, convi_tile_scratch *scratch)
{
    const convi_score_problem *p = &run->scorer->problem;
    const convi_batch *b = run->batch;
    ptrdiff_t index =
        convi_tile_of_task(task, b->tiling.down * b->tiling.across, run->scorer->workers);
    convi_tile t = {p, run->scorer->ctx->kernels, &b->fft, run->frame, scratch};
    t.x = b->left + convi_take_index(&index, b->tiling.across) * b->tiling.columns;
    t.y = b->top + index * b->tiling.rows;
    t.height = convi_min(b->tiling.rows + b->h - 1,
                         p->frame.h + (p->same_size ? (b->h - 1) / 2 : 0) - t.y);
    t.width = convi_min(b->tiling.columns + b->w - 1,
                        p->frame.w + (p->same_size ? (b->w - 1) / 2 : 0) - t.x);
    return t;
}

static void score_tile(const void *argument, ptrdiff_t task, int worker)
{
    const score_run *run = argument;
    convi_cpu_scorer *s = run->scorer;
    const convi_score_problem *p = &s->problem;
    const convi_batch *b = run->batch;
    if (!run->maps && atomic_load_explicit(&s->found_count, memory_order_relaxed) > p->capacity)
        return; /* The list has overflowed, and is of no use. */
    worker_state state = {.peaks = {s, b->members + b->count, worker}};
    const convi_tile t = tile_of_task(run, task, &state.scratch);
    const convi_tile next = tile_of_task(run, task + s->workers, NULL); /* To prefetch. */
    lay_out(p, t.kernels, b, s->uses_fft, (arena){s->memory + worker * s->worker_floats}, &state);
    state.scratch.ahead =
        convi_fft_rows_ahead(&p->frame, run->frame, next.y, next.x, next.height, next.width);
    if (s->uses_fft)
        convi_centre_on_mean(&t, b->has_masks, &state.fft.first);

    const float sign = p->method == CONV_SSD && !run->maps ? -1 : 1;
    for (const convi_member *m = b->members; m < b->members + b->count; m++) {
        const ptrdiff_t y = t.y + (p->same_size ? m->templ->h / 2 : 0);
        const ptrdiff_t x = t.x + (p->same_size ? m->templ->w / 2 : 0);
        const ptrdiff_t rows =
            convi_min(convi_map_side(p, p->frame.h, m->templ->h) - y, b->tiling.rows);
        const ptrdiff_t columns =
            convi_min(convi_map_side(p, p->frame.w, m->templ->w) - x, b->tiling.columns);
        if (rows <= 0 || columns <= 0)
            continue;
        const convi_area area = {rows, convi_max(columns, t.kernels->lanes), b->fft.stride};
        const convi_tile_windows w = {m, m->templ, columns, area, sign};
        if (run->maps) {
            score_into_map(run, &t, &w, &state, y, x);
        } else {
            score_windows(run, &t, &w, &state, (convi_score_rows){state.scores, area.stride});
            convi_peaks_add(&t, &w, &state.peaks, state.scores);
        }
    }
}

conv_status convi_score_maps(convi_scorer *scorer, convi_address frame, const convi_map *maps,
                             void *queue)
{
    convi_cpu_scorer *s = (convi_cpu_scorer *)scorer;
    (void)queue;
    for (const convi_batch *b = s->batches; b < s->batches + s->batch_count; b++) {
        const score_run run = {s, b, convi_pointer(frame), maps};
        convi_parallel_for(s->ctx, s->workers, b->tiling.down * b->tiling.across, score_tile, &run);
    }
    return CONV_OK;
}

conv_status convi_score_peaks(convi_scorer *scorer, convi_address frame, void *queue,
                              const convi_peak **found, ptrdiff_t *count)
{
    convi_cpu_scorer *s = (convi_cpu_scorer *)scorer;
    convi_peaks_begin(s);
    const conv_status status = convi_score_maps(scorer, frame, NULL, queue);
    *count = convi_peaks_end(s);
    *found = s->found;
    return status;
}
