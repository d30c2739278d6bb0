/* Reading: where a symbol's ink lies, and how symbols form lines of text. */
#include "base/sort.h"
#include "match/matcher.h"

/* Ink differs from the first pixel by more than a quarter of the most that any pixel does. */
convi_box convi_ink_box(const convi_stencil *stencil)
{
    const convi_pattern *pattern = &stencil->pattern;
    const ptrdiff_t pixels = pattern->pixels;
    float most = 0;
    for (ptrdiff_t c = 0; c < stencil->channels; c++)
        for (const float *at = stencil->packed + c * pixels, *blank = at; at < blank + pixels; at++)
            most = fmaxf(most, fabsf(*at - *blank));

    ptrdiff_t top = pattern->h, left = pattern->w, bottom = 0, right = 0;
    const float *at = stencil->packed;
    for (ptrdiff_t c = 0; c < stencil->channels; c++) {
        const float blank = *at;
        for (const convi_mask_span *s = stencil->spans; s < stencil->spans + stencil->span_count;
             s++) {
            for (ptrdiff_t x = s->x; x < s->x + s->length; x++) {
                if (fabsf(*at++ - blank) < most / 4)
                    continue;
                top = convi_min(top, s->y);
                bottom = convi_max(bottom, s->y + 1);
                left = convi_min(left, x);
                right = convi_max(right, x + 1);
            }
        }
    }
    return (convi_box){(double)(top + bottom - pattern->h) / 2,
                       (double)(left + right - pattern->w) / 2, (double)(bottom - top),
                       (double)(right - left)};
}

/* A line follows its full-size symbols, since a full stop or a dash would lead it astray. */
typedef struct line {
    double y, x, height; /* Of the last such symbol. */
    ptrdiff_t number, rank;
} line;

/* The lines share one slope, so that a short one knows its course across a gap. */
typedef struct page {
    line *lines;
    ptrdiff_t count;
    double rise, run;
} page;

/* The nearest line that shares half of the symbol's height, or of its own; else a new one. */
static line *line_for(page *p, const conv_hit *hit)
{
    line *best = NULL;
    double least = INFINITY;
    for (line *l = p->lines; l < p->lines + p->count; l++) {
        const double distance = fabs(l->y + p->rise / p->run * (hit->cx - l->x) - hit->cy);
        if (distance < least && 2 * distance <= fmax(l->height, (double)hit->height)) {
            best = l;
            least = distance;
        }
    }
    if (!best) {
        best = &p->lines[p->count];
        *best = (line){.number = p->count++};
    }
    return best;
}

static void extend(page *p, line *l, const conv_hit *hit)
{
    static const double FULL_SIZE = 0.8;
    const double height = (double)hit->height;
    if (height < FULL_SIZE * l->height)
        return;
    if (l->height < FULL_SIZE * height) {
        l->height = height;
    } else {
        p->rise += hit->cy - l->y;
        p->run += hit->cx - l->x;
    }
    l->y = hit->cy;
    l->x = hit->cx;
}

static bool is_read_before(const void *first, const void *second)
{
    const conv_hit *a = first, *b = second;
    if (a->line != b->line)
        return a->line < b->line;
    return a->cx != b->cx ? a->cx < b->cx : a->cy != b->cy ? a->cy < b->cy : a->index < b->index;
}

static bool is_above(const void *first, const void *second)
{
    const line *a = first, *b = second;
    return a->y != b->y ? a->y < b->y : a->number < b->number;
}

/* Afterwards element i holds the rank, from the top, of line number i. */
static void rank_lines(const page *p)
{
    for (line *l = p->lines; l < p->lines + p->count; l++)
        l->y -= p->rise / p->run * l->x;
    convi_sort(p->lines, p->count, sizeof *p->lines, is_above);
    for (ptrdiff_t i = 0; i < p->count; i++)
        p->lines[p->lines[i].number].rank = i;
}

conv_status convi_order_lines(conv_matcher *matcher)
{
    conv_hit *hits = matcher->hits.items;
    const ptrdiff_t count = matcher->hit_count;
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->table, count, sizeof(line));
    if (status != CONV_OK || count == 0)
        return status;
    convi_sort(hits, count, sizeof *hits, is_read_before);
    /* A level start, since the slope between the first few symbols is mostly rounding. */
    page p = {.lines = matcher->table.items, .run = 2 * (double)hits->height};
    for (conv_hit *hit = hits; hit < hits + count; hit++) {
        line *l = line_for(&p, hit);
        hit->line = l->number;
        extend(&p, l, hit);
    }
    rank_lines(&p);
    for (conv_hit *hit = hits; hit < hits + count; hit++)
        hit->line = p.lines[hit->line].rank;
    convi_sort(hits, count, sizeof *hits, is_read_before);
    return CONV_OK;
}
