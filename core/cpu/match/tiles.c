/* Walks the tiles of a frame, and sends each template's scores to its map or to the candidates. */
#include "base/arith.h"
#include "cpu/match/scorer.h"
#include "cpu/rows.h"

#include <string.h>

typedef struct score_run {
    convi_cpu_scorer *scorer;
    const convi_batch *batch;
    const char *frame;
    const convi_map *maps; /* NULL for candidates. */
} score_run;

typedef struct arena {
    float *memory;
    ptrdiff_t used;
} arena;

static float *take(arena *a, ptrdiff_t floats)
{
    float *taken = a->memory && floats > 0 ? a->memory + a->used : NULL;
    a->used += convi_round_up(floats, CONVI_ALIGNMENT / sizeof(float));
    return taken;
}

static void lay_out_view(const convi_tile *t, bool may_have_gaps, arena *a, convi_view *view)
{
    const convi_score_problem *p = &t->scorer->problem;
    const ptrdiff_t plane = t->batch->fft.plane_elements,
                    spectrum = t->batch->fft.spectrum_elements;
    const bool masks = t->batch->has_masks;
    const bool means = masks || p->method != CONV_ZNCC;
    view->samples = take(a, p->frame.c * plane);
    view->spectra = take(a, p->frame.c * spectrum);
    view->weights = take(a, plane);
    view->means = take(a, means * p->frame.c * plane);
    view->squares_spectrum = take(a, masks * spectrum);
    view->gaps = take(a, may_have_gaps * plane);
    view->touched = take(a, may_have_gaps * plane);
    view->gaps_spectrum = take(a, (may_have_gaps && masks) * spectrum);
}

ptrdiff_t convi_tile_lay_out(convi_tile *t, float *memory)
{
    const convi_score_problem *p = &t->scorer->problem;
    const convi_fft *fft = &t->batch->fft;
    arena a = {memory, 0};
    t->samples = take(&a, p->frame.c * fft->plane_elements);
    t->scores = take(&a, fft->plane_elements);
    t->best = take(&a, (p->mode == CONVI_BEST_CANDIDATES) * fft->plane_elements);
    t->owners = take(&a, (p->mode == CONVI_BEST_CANDIDATES) * fft->plane_elements);
    if (!t->scorer->transforms)
        return a.used;
    t->work = take(&a, fft->plane_elements);
    t->retry = take(&a, fft->plane_elements);
    t->line = take(&a, fft->line_elements);
    t->scratch = (double *)take(&a, 4 * (fft->pitch + 2 * t->kernels->lanes));
    lay_out_view(t, p->frame.type == CONV_F32, &a, &t->first);
    lay_out_view(t, true, &a, &t->second);
    return a.used;
}

void convi_tile_read(const convi_tile *t, float *planes)
{
    const convi_layout *frame = &t->scorer->problem.frame;
    const convi_fft *fft = &t->batch->fft;
    const convi_row_reader reader = {
        t->kernels->line, frame->type, frame->w, frame->w_stride, 1, CONV_BORDER_CONSTANT, 0};
    for (ptrdiff_t y = t->y; y < t->y + t->height; y++, planes += fft->pitch)
        for (ptrdiff_t c = 0; c < frame->c; c++) {
            const bool inside = y >= 0 && y < frame->h;
            convi_read_row(&reader, inside ? t->frame + convi_byte_offset(frame, 0, c, y, 0) : NULL,
                           t->x, 1, t->width, planes + c * fft->plane_elements);
        }
}

void convi_tile_keep_samples(convi_tile *t)
{
    if (!t->has_samples)
        convi_tile_read(t, t->samples);
    t->has_samples = true;
}

static void score_member(convi_tile *t, convi_score_rows to)
{
    if (t->scorer->transforms) {
        convi_score_by_transform(t, to);
        return;
    }
    for (ptrdiff_t y = 0; y < t->area.rows; y++)
        convi_score_exactly(t, y, 0, t->columns, to.at + y * to.pitch);
}

/* The tile's first window is at (y, x) of the map, which may be above it or to its left. */
static void score_into_map(convi_tile *t, const convi_map *map, ptrdiff_t y, ptrdiff_t x)
{
    float *scores = (float *)convi_pointer(map->at);
    if (y >= 0 && x >= 0 && t->columns == t->area.columns) {
        const convi_score_rows to = {scores + y * map->stride + x, map->stride};
        t->ahead = (convi_fft_ahead){(uintptr_t)to.at, to.pitch * (ptrdiff_t)sizeof(float),
                                     t->columns * (ptrdiff_t)sizeof(float), t->area.rows};
        score_member(t, to);
        return;
    }
    const ptrdiff_t skipped = convi_max(-x, 0), pitch = t->area.pitch;
    score_member(t, (convi_score_rows){t->scores, pitch});
    for (ptrdiff_t row = convi_max(-y, 0); row < t->area.rows && skipped < t->columns; row++)
        memcpy(scores + (y + row) * map->stride + x + skipped, t->scores + row * pitch + skipped,
               (t->columns - skipped) * sizeof *scores);
}

/* Places the tile of a task in the frame. */
static void place(convi_tile *t, ptrdiff_t index)
{
    const convi_score_problem *p = &t->scorer->problem;
    const convi_batch *b = t->batch;
    index = convi_tile_of_task(index, b->tiling.down * b->tiling.across, t->scorer->workers);
    t->x = b->left + convi_take_index(&index, b->tiling.across) * b->tiling.columns;
    t->y = b->top + index * b->tiling.rows;
    t->height = convi_min(b->tiling.rows + b->h - 1,
                          p->frame.h + (p->same_size ? (b->h - 1) / 2 : 0) - t->y);
    t->width = convi_min(b->tiling.columns + b->w - 1,
                         p->frame.w + (p->same_size ? (b->w - 1) / 2 : 0) - t->x);
}

static void score_tile(const void *argument, ptrdiff_t index, int worker)
{
    const score_run *run = argument;
    const convi_cpu_scorer *s = run->scorer;
    const convi_score_problem *p = &s->problem;
    const convi_batch *b = run->batch;
    convi_tile t = {run->scorer, b,      s->ctx->kernels,
                    run->frame,  worker, .sign = p->method == CONV_SSD && !run->maps ? -1 : 1};
    if (!run->maps &&
        atomic_load_explicit(&run->scorer->found_count, memory_order_relaxed) > p->capacity)
        return; /* The list has overflowed, and is of no use. */
    convi_tile_lay_out(&t, s->memory + worker * s->worker_floats);
    place(&t, index + s->workers); /* Most likely this worker's next. */
    t.ahead = convi_fft_rows_ahead(&p->frame, run->frame, t.y, t.x, t.height, t.width);
    place(&t, index);
    if (s->transforms)
        convi_view_open(&t);

    for (t.member = b->members; t.member < b->members + b->count; t.member++) {
        const convi_packed_template *templ = t.member->templ;
        const ptrdiff_t y = t.y + (p->same_size ? templ->h / 2 : 0);
        const ptrdiff_t x = t.x + (p->same_size ? templ->w / 2 : 0);
        const ptrdiff_t rows = p->frame.h - (p->same_size ? 0 : templ->h - 1) - y;
        const ptrdiff_t columns = p->frame.w - (p->same_size ? 0 : templ->w - 1) - x;
        if (rows <= 0 || columns <= 0)
            continue;
        t.columns = convi_min(columns, b->tiling.columns);
        t.area = (convi_area){convi_min(rows, b->tiling.rows),
                              convi_max(t.columns, t.kernels->lanes), b->fft.pitch};
        if (run->maps) {
            score_into_map(&t, &run->maps[templ - p->templates], y, x);
        } else {
            score_member(&t, (convi_score_rows){t.scores, t.area.pitch});
            convi_peaks_add(&t);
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

conv_status convi_score_candidates(convi_scorer *scorer, convi_address frame, void *queue,
                                   const convi_peak **found, ptrdiff_t *count)
{
    convi_cpu_scorer *s = (convi_cpu_scorer *)scorer;
    convi_peaks_begin(s);
    const conv_status status = convi_score_maps(scorer, frame, NULL, queue);
    *count = convi_peaks_end(s);
    *found = s->found;
    return status;
}
