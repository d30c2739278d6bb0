/* Reading: where a symbol's ink lies, and how symbols form lines of text. */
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
        for (const convi_span *s = stencil->spans; s < stencil->spans + stencil->span_count; s++) {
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
    double first_y, first_x, last_y, last_x, height;
    double level; /* Its place on the page, with the slope taken out. */
    ptrdiff_t number;
} line;

/* The slope of a short line is mostly rounding, so it is damped. */
static double expected_y(const line *l, double x)
{
    const double slope = (l->last_y - l->first_y) / (l->last_x - l->first_x + 2 * l->height);
    return l->last_y + slope * (x - l->last_x);
}

/* The nearest line that shares half of the symbol's height, or of its own; else `count`. */
static ptrdiff_t nearest_line(const line *lines, ptrdiff_t count, const conv_hit *hit)
{
    ptrdiff_t best = count;
    double least = INFINITY;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double distance = fabs(expected_y(&lines[i], hit->cx) - hit->cy);
        if (distance < least && 2 * distance <= fmax(lines[i].height, (double)hit->height)) {
            best = i;
            least = distance;
        }
    }
    return best;
}

static void extend(line *l, const conv_hit *hit)
{
    static const double FULL_SIZE = 0.8;
    const double height = (double)hit->height;
    if (height < FULL_SIZE * l->height)
        return;
    if (l->height < FULL_SIZE * height) {
        l->first_y = hit->cy;
        l->first_x = hit->cx;
        l->height = height;
    }
    l->last_y = hit->cy;
    l->last_x = hit->cx;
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
    return a->level != b->level ? a->level < b->level : a->number < b->number;
}

/* Afterwards `level` of line i holds the rank, from the top, of the line that was there. */
static void rank_lines(line *lines, ptrdiff_t count)
{
    double rise = 0, run = 1;
    for (const line *l = lines; l < lines + count; l++) {
        rise += l->last_y - l->first_y;
        run += l->last_x - l->first_x;
    }
    for (line *l = lines; l < lines + count; l++)
        l->level = l->first_y + l->last_y - rise / run * (l->first_x + l->last_x);
    convi_sort(lines, count, sizeof *lines, is_above);
    for (ptrdiff_t i = 0; i < count; i++)
        lines[lines[i].number].level = (double)i;
}

conv_status convi_order_lines(conv_matcher *matcher)
{
    conv_hit *hits = matcher->hits.items;
    const ptrdiff_t count = matcher->hit_count;
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->table, count, sizeof(line));
    if (status != CONV_OK || count == 0)
        return status;
    line *lines = matcher->table.items;
    ptrdiff_t line_count = 0;
    convi_sort(hits, count, sizeof *hits, is_read_before);
    for (conv_hit *hit = hits; hit < hits + count; hit++) {
        hit->line = nearest_line(lines, line_count, hit);
        if (hit->line == line_count)
            lines[line_count++] = (line){.number = (ptrdiff_t)hit->line};
        extend(&lines[hit->line], hit);
    }
    rank_lines(lines, line_count);
    for (conv_hit *hit = hits; hit < hits + count; hit++)
        hit->line = (int64_t)lines[hit->line].level;
    convi_sort(hits, count, sizeof *hits, is_read_before);
    return CONV_OK;
}
