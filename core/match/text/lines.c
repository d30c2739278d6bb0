/* Finds the ink of a symbol's template, and groups hits into lines of text in reading order. */
#include "base/sort.h"
#include "match/matcher.h"

/* The largest difference between a pixel and the first pixel, in any channel. */
static float contrast_at(const convi_sparse_template *sparse, ptrdiff_t pixel)
{
    float max_contrast = 0;
    for (ptrdiff_t c = 0; c < sparse->channels; c++) {
        const float *plane = sparse->compact + c * sparse->dense.pixels;
        max_contrast = fmaxf(max_contrast, fabsf(plane[pixel] - plane[0]));
    }
    return max_contrast;
}

/* The box bounds the pixels with a quarter of the maximum contrast. Those with half are counted. */
convi_ink convi_ink_of(const convi_sparse_template *sparse)
{
    const convi_packed_template *templ = &sparse->dense;
    ptrdiff_t strongest = 0;
    float max_contrast = 0;
    for (ptrdiff_t i = 0; i < templ->pixels; i++) {
        const float contrast = contrast_at(sparse, i);
        strongest = contrast > max_contrast ? i : strongest;
        max_contrast = contrast > max_contrast ? contrast : max_contrast;
    }
    convi_ink ink = {.pixels = 0};
    for (ptrdiff_t c = 0; c < sparse->channels; c++) {
        const float *plane = sparse->compact + c * templ->pixels;
        ink.contrast[c] = (double)plane[strongest] - plane[0];
    }

    ptrdiff_t top = templ->h, left = templ->w, bottom = 0, right = 0, i = 0;
    for (const convi_mask_span *s = sparse->spans; s < sparse->spans + sparse->span_count; s++) {
        for (ptrdiff_t x = s->x; x < s->x + s->length; x++) {
            const float contrast = contrast_at(sparse, i++);
            if (contrast < max_contrast / 4)
                continue;
            ink.pixels += contrast >= max_contrast / 2;
            top = convi_min(top, s->y);
            bottom = convi_max(bottom, s->y + 1);
            left = convi_min(left, x);
            right = convi_max(right, x + 1);
        }
    }
    ink.is_tight = top == 0 || left == 0 || bottom == templ->h || right == templ->w;
    if (ink.is_tight)
        ink.pixels = convi_min(ink.pixels, templ->pixels - ink.pixels);
    ink.box =
        (convi_box){(double)(top + bottom - templ->h) / 2, (double)(left + right - templ->w) / 2,
                    (double)(bottom - top), (double)(right - left)};
    return ink;
}

/* A line of text, tracked from left to right by its full-size symbols. */
typedef struct line {
    double y, x, height; /* Of the last such symbol. */
    ptrdiff_t number, rank;
} line;

/* The lines share one slope, so that even a short line can be extrapolated across a gap. */
typedef struct page {
    line *lines;
    ptrdiff_t count;
    double rise, run;
} page;

/* The nearest line within half of its own height or the symbol's; or else a new one. */
static line *line_for(page *p, const conv_hit *hit)
{
    line *best = NULL;
    double min_distance = INFINITY;
    for (line *l = p->lines; l < p->lines + p->count; l++) {
        const double distance = fabs(l->y + p->rise / p->run * (hit->cx - l->x) - hit->cy);
        if (distance < min_distance && 2 * distance <= fmax(l->height, (double)hit->height)) {
            best = l;
            min_distance = distance;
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
    const double height = (double)hit->height;
    if (height < CONVI_FULL_SIZE * l->height)
        return;
    if (l->height < CONVI_FULL_SIZE * height) {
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

void convi_sort_for_reading(conv_matcher *matcher)
{
    convi_sort(matcher->hits.items, matcher->hit_count, sizeof(conv_hit), is_read_before);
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
    convi_sort_for_reading(matcher);
    /* The slope is damped at first, since between a few symbols it is mostly rounding. */
    page p = {.lines = matcher->table.items, .run = 2 * (double)hits->height};
    for (conv_hit *hit = hits; hit < hits + count; hit++) {
        line *l = line_for(&p, hit);
        hit->line = l->number;
        extend(&p, l, hit);
    }
    rank_lines(&p);
    for (conv_hit *hit = hits; hit < hits + count; hit++)
        hit->line = p.lines[hit->line].rank;
    convi_sort_for_reading(matcher);
    return CONV_OK;
}
