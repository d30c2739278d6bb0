/*
 * Finds the ink in a line of text that no symbol accounts for. Between a line's symbols, and on
 * from its ends, each column of the line's band is thresholded halfway from paper to ink (a
 * projection profile). Runs of inked columns are cut into cells at the line's pitch, and a cell
 * with about as much ink as a symbol is an unread one.
 */
#include "kernels/kernels.h"
#include "match/matcher.h"

/* One column of a line's band. */
typedef struct column {
    ptrdiff_t ink, top, bottom; /* The inked pixels: their count, and their first and last row. */
    bool is_crossed; /* Ink passes right through the line, as a border or a shadow does. */
} column;

typedef struct text_line {
    conv_matcher *matcher;
    const convi_image *frame;
    ptrdiff_t first, end; /* Its hits. */
    double height, width; /* Of the ink of its tallest symbol, and of its mean one. */
    double pitch, slope;
    double min_ink, min_height; /* The minima over all templates, in pixels. */
} text_line;

/* The local illumination, fitted on a symbol: darkness = dot(pixel, weights) - paper. */
typedef struct lighting {
    double weights[CONVI_MAX_TEMPLATE_CHANNELS], paper; /* Darkness is 0 for paper and 1 for ink. */
} lighting;

/* The columns beside one symbol, as far as the next one or the frame's edge. */
typedef struct gap {
    ptrdiff_t start, count, direction;
    bool is_open; /* No symbol follows. */
    double y, x;  /* A point of the band's middle. */
    lighting light;
} gap;

/* The box of a hit's ink, in the frame. */
static convi_box ink_of(const text_line *line, ptrdiff_t index)
{
    const conv_hit *hit = (const conv_hit *)line->matcher->hits.items + index;
    const convi_ink *ink = &line->matcher->inks[hit->index];
    if (ink->is_tight)
        return (convi_box){hit->cy, hit->cx, (double)hit->height, (double)hit->width};
    return (convi_box){hit->cy + ink->box.y, hit->cx + ink->box.x, ink->box.h, ink->box.w};
}

static bool is_full_size(const text_line *line, ptrdiff_t index)
{
    return ink_of(line, index).h >= CONVI_FULL_SIZE * line->height;
}

static void measure_line(text_line *line)
{
    static const double MAX_PITCH = 1.7, USUAL_PITCH = 1.25; /* In widths of the widest symbol. */
    double widest = 0, widths = 0, distances = 0, pairs = 0;
    line->height = 0;
    for (ptrdiff_t i = line->first; i < line->end; i++) {
        line->height = fmax(line->height, ink_of(line, i).h);
        widest = fmax(widest, ink_of(line, i).w);
        widths += ink_of(line, i).w;
    }
    ptrdiff_t first = -1, last = -1;
    for (ptrdiff_t i = line->first; i < line->end; i++) {
        first = first < 0 && is_full_size(line, i) ? i : first;
        last = is_full_size(line, i) ? i : last;
        const double distance =
            i > line->first ? ink_of(line, i).x - ink_of(line, i - 1).x : INFINITY;
        if (distance <= MAX_PITCH * widest) {
            distances += distance;
            pairs++;
        }
    }
    line->width = widths / (double)(line->end - line->first);
    line->pitch = fmax(pairs > 0 ? distances / pairs : USUAL_PITCH * widest, line->width);
    /* A short line counts as nearly level, since its slope is mostly rounding. */
    const convi_box a = ink_of(line, first), b = ink_of(line, last);
    line->slope = (b.y - a.y) / (b.x - a.x + 2 * line->height);
}

static double darkness(const text_line *line, const lighting *light, ptrdiff_t y, ptrdiff_t x)
{
    const convi_image *frame = line->frame;
    double sum = -light->paper;
    for (ptrdiff_t c = 0; c < frame->layout.c; c++)
        sum += light->weights[c] * convi_sample(frame->layout.type, convi_pixel(frame, c, y, x));
    return sum;
}

/* Swaps ink and paper if the pixels around a box are mostly ink. */
static void check_polarity(const text_line *line, const conv_hit *hit, lighting *light)
{
    const convi_layout *frame = &line->frame->layout;
    const ptrdiff_t top = lround(hit->y) - 1, bottom = top + (ptrdiff_t)hit->height + 1;
    const ptrdiff_t left = lround(hit->x) - 1, right = left + (ptrdiff_t)hit->width + 1;
    ptrdiff_t votes = 0;
    for (ptrdiff_t y = top; y <= bottom; y++)
        for (ptrdiff_t x = left; x <= right; x += y == top || y == bottom ? 1 : right - left)
            if (y >= 0 && y < frame->h && x >= 0 && x < frame->w)
                votes += darkness(line, light, y, x) > 0.5 ? 1 : -1;
    if (votes <= 0)
        return;
    light->paper = -(light->paper + 1);
    for (ptrdiff_t c = 0; c < frame->c; c++)
        light->weights[c] = -light->weights[c];
}

/* Fits the template to its window. False if the window has none of the template's contrast. */
static bool measure_light(const text_line *line, ptrdiff_t index, lighting *light)
{
    const conv_matcher *matcher = line->matcher;
    const conv_hit *hit = (const conv_hit *)matcher->hits.items + index;
    const convi_ink *ink = &matcher->inks[hit->index];
    const convi_sparse_template *sparse = &matcher->prepared[hit->index].sparse;
    const ptrdiff_t pixels = sparse->dense.pixels;
    float *window = matcher->samples.items;
    const ptrdiff_t y = convi_clamp(lround(hit->y), 0, line->frame->layout.h - sparse->dense.h);
    const ptrdiff_t x = convi_clamp(lround(hit->x), 0, line->frame->layout.w - sparse->dense.w);
    convi_gather_window(matcher->ctx, sparse, line->frame, y, x, window);
    const double gain =
        convi_measures[CONV_ZNCC].score(matcher->ctx->kernels->compare, sparse, window).gain;
    if (!(gain > 0))
        return false;
    double squares = 0;
    for (ptrdiff_t c = 0; c < sparse->channels; c++)
        squares += ink->contrast[c] * ink->contrast[c];
    light->paper = 0;
    for (ptrdiff_t c = 0; c < sparse->channels; c++, window += pixels) {
        const double mean =
            matcher->ctx->kernels->compare->moments(window, 0, window, 0, pixels).sum /
            (double)pixels;
        light->weights[c] = ink->contrast[c] / (squares * gain);
        light->paper += light->weights[c] *
                        (mean + gain * (sparse->compact[c * pixels] - sparse->dense.mean[c]));
    }
    if (ink->is_tight)
        check_polarity(line, hit, light);
    return isfinite(light->paper);
}

/* Counts a column's ink. A blank column also updates the paper's level, as a moving average. */
static column scan_column(const text_line *line, gap *g, ptrdiff_t x)
{
    static const double ADAPTATION_RATE = 0.25, CROSSED_SHARE = 0.9;
    const double middle = g->y + line->slope * ((double)x - g->x);
    const ptrdiff_t last = line->frame->layout.h - 1, half = lround(line->height / 2);
    const ptrdiff_t top = lround(middle - (line->height - 1) / 2),
                    bottom = top + lround(line->height) - 1;
    column found = {0, PTRDIFF_MAX, -1, false};
    double blank = 0, rows = 0, inked = 0;
    for (ptrdiff_t y = convi_max(top - half, 0); y <= convi_min(bottom + half, last); y++) {
        const double value = darkness(line, &g->light, y, x);
        const bool is_ink = !(value < 0.5); /* What is not finite hides a symbol as a blot does. */
        rows++;
        inked += is_ink;
        if (y < top || y > bottom)
            continue;
        blank += fmax(value, -0.5);
        found.ink += is_ink;
        found.top = is_ink ? convi_min(found.top, y) : found.top;
        found.bottom = is_ink ? y : found.bottom;
    }
    found.is_crossed = inked >= CROSSED_SHARE * rows && rows > line->height + 1;
    if (found.ink == 0)
        g->light.paper += ADAPTATION_RATE * blank / line->height;
    return found;
}

/* Adds a hit for columns `from` up to `to` of a gap, if they have the ink of a symbol. */
static conv_status add_cell(const text_line *line, const gap *g, ptrdiff_t from, ptrdiff_t to)
{
    static const double MIN_INK_SHARE = 0.4, MIN_HEIGHT_SHARE = 0.5;
    const column *columns = line->matcher->table.items;
    column all = {0, PTRDIFF_MAX, -1, false};
    for (const column *c = columns + from; c < columns + to; c++)
        all = (column){all.ink + c->ink, convi_min(all.top, c->top),
                       convi_max(all.bottom, c->bottom)};
    if ((double)all.ink < MIN_INK_SHARE * line->min_ink ||
        (double)(all.bottom - all.top + 1) < MIN_HEIGHT_SHARE * line->min_height)
        return CONV_OK;
    const ptrdiff_t left = g->direction > 0 ? g->start + from : g->start - (to - 1);
    conv_matcher *matcher = line->matcher;
    const conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->hits, matcher->hit_count + 1, sizeof(conv_hit));
    conv_hit *hits = matcher->hits.items;
    if (status == CONV_OK)
        hits[matcher->hit_count++] = (conv_hit){.index = CONV_UNREAD,
                                                .y = (double)all.top,
                                                .x = (double)left,
                                                .cy = (double)(all.top + all.bottom) / 2,
                                                .cx = (double)left + (double)(to - from - 1) / 2,
                                                .height = all.bottom - all.top + 1,
                                                .width = to - from,
                                                .line = hits[line->first].line};
    return status;
}

/* Cuts a run of columns into cells. A crossed run is a symbol only as a blot between two others. */
static conv_status add_run(const text_line *line, const gap *g, ptrdiff_t from, ptrdiff_t to)
{
    const column *columns = line->matcher->table.items;
    ptrdiff_t crossed = 0;
    for (ptrdiff_t i = from; i < to; i++)
        crossed += columns[i].is_crossed;
    if (crossed > 0 && (double)(to - from) < line->width / 2)
        return CONV_OK;
    const ptrdiff_t cells =
        convi_max(lround(((double)(to - from) + line->pitch - line->width) / line->pitch), 1);
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < cells && status == CONV_OK; i++)
        status = add_cell(line, g, from + (ptrdiff_t)((int64_t)(to - from) * i / cells),
                          from + (ptrdiff_t)((int64_t)(to - from) * (i + 1) / cells));
    return status;
}

static conv_status scan_gap(const text_line *line, gap *g)
{
    /* In pitches: the blank that ends a run of ink, and the one that ends a line. */
    static const double RUN_BREAK = 0.6, LINE_BREAK = 2;
    /* Of the line's height. Fewer pixels in a column are noise, or a rule along the line. */
    static const double MIN_COLUMN = 0.15;
    column *columns = line->matcher->table.items;
    ptrdiff_t from = -1, to = 0, text_end = 0; /* The current run, and the last symbol's end. */
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i <= g->count && status == CONV_OK; i++) {
        if (i < g->count)
            columns[i] = scan_column(line, g, g->start + i * g->direction);
        const bool is_end =
            i == g->count || (g->is_open && columns[i].is_crossed) ||
            (g->is_open && from < 0 && (double)(i - text_end) > LINE_BREAK * line->pitch);
        if (!is_end && (double)columns[i].ink > MIN_COLUMN * line->height) {
            from = from < 0 ? i : from;
            to = i + 1;
        } else if (from >= 0 && (is_end || (double)(i - to) >= RUN_BREAK * line->pitch)) {
            const ptrdiff_t before = line->matcher->hit_count;
            status = add_run(line, g, from, to);
            text_end = line->matcher->hit_count > before ? to : text_end;
            from = -1;
        }
        if (is_end)
            break;
    }
    return status;
}

/* Scans from a symbol to the left, for a direction of -1, or to the right. */
static conv_status scan_beside(const text_line *line, ptrdiff_t index, ptrdiff_t direction)
{
    static const double BLUR = 1; /* Pixels beside a symbol's ink that still belong to it. */
    const ptrdiff_t next = index + direction, last = line->frame->layout.w - 1;
    const convi_box own = ink_of(line, index);
    const double sign = (double)direction;
    gap g = {.start = lround(own.x + sign * ((own.w + 1) / 2 + BLUR)),
             .direction = direction,
             .is_open = next < line->first || next >= line->end};
    const ptrdiff_t stop =
        g.is_open ? (direction > 0 ? last : 0)
                  : lround(ink_of(line, next).x - ((ink_of(line, next).w + 1) / 2 + BLUR));
    g.count = (convi_clamp(stop, 0, last) - g.start) * direction + 1;
    if (g.count < 1 || g.start < 0 || g.start > last || !measure_light(line, index, &g.light))
        return CONV_OK;

    ptrdiff_t anchor = index; /* The nearest full-size symbol, by preference to the left. */
    while (anchor > line->first && !is_full_size(line, anchor))
        anchor--;
    while (!is_full_size(line, anchor))
        anchor++;
    g.y = ink_of(line, anchor).y;
    g.x = ink_of(line, anchor).x;
    return scan_gap(line, &g);
}

conv_status convi_mark_unread(convi_search *search)
{
    conv_matcher *matcher = search->matcher;
    const ptrdiff_t count = matcher->hit_count;
    if (count == 0)
        return CONV_OK;
    conv_status status =
        convi_array_reserve(matcher->ctx, &matcher->table, search->frame.layout.w, sizeof(column));
    if (status == CONV_OK)
        status = convi_array_reserve(matcher->ctx, &matcher->samples, matcher->max_samples,
                                     sizeof(float));
    if (status == CONV_OK)
        status = convi_fetch_images(&matcher->transfers, &search->frame, 1, search->queue);

    text_line line = {matcher, &search->frame, .min_ink = INFINITY, .min_height = INFINITY};
    for (const convi_ink *ink = matcher->inks; ink < matcher->inks + matcher->count; ink++) {
        line.min_ink = fmin(line.min_ink, (double)ink->pixels);
        line.min_height = fmin(line.min_height, ink->box.h);
    }
    for (; line.end < count && status == CONV_OK; line.first = line.end) {
        const conv_hit *hits = matcher->hits.items;
        while (line.end < count && hits[line.end].line == hits[line.first].line)
            line.end++;
        measure_line(&line);
        status = scan_beside(&line, line.first, -1);
        for (ptrdiff_t i = line.first; i < line.end && status == CONV_OK; i++)
            status = scan_beside(&line, i, 1);
    }
    convi_sort_for_reading(matcher);
    return status;
}
