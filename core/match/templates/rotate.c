/* Makes rotated copies of a template, with a guard band that keeps out the background. */
#include "match/search/pose_search.h"

#include <string.h>

conv_status convi_guard_create(conv_matcher *matcher, ptrdiff_t index, convi_guard *guard)
{
    const convi_packed_template *p = &matcher->templates[index];
    *guard = (convi_guard){.whole = p, .is_filter = matcher->options.method == CONV_CCORR};
    if (!p->mask)
        return CONV_OK;
    const ptrdiff_t stride = p->w + 1;
    int32_t *sums = convi_zone_allocate_zeroed(&matcher->zone, (p->h + 1) * stride, sizeof *sums);
    if (!sums)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t y = 0; y < p->h; y++) {
        int32_t in_row = 0;
        for (ptrdiff_t x = 0; x < p->w; x++) {
            in_row += p->mask[y * p->w + x];
            sums[(y + 1) * stride + x + 1] = sums[y * stride + x + 1] + in_row;
        }
    }
    guard->sums = sums;
    return CONV_OK;
}

/*
 * Whether the level's pixel at y, x from the template's centre stays within the mask. The pixel
 * covers a square of the frame, and the pose may be off by half its side. That makes a square of
 * half-side 1, whose half-extent along the template's axes is `spread`.
 */
static bool stays_inside(const convi_guard *guard, double y, double x, double spread)
{
    const convi_packed_template *p = guard->whole;
    const double scale = (double)(1 << guard->level);
    const double down = scale * (spread + fabs(x) * guard->half_step) - guard->overhang;
    const double across = scale * (spread + fabs(y) * guard->half_step) - guard->overhang;
    if (down <= 0 && across <= 0)
        return true;
    /* Relative to the template's corner. A pixel counts if the rectangle holds its centre. */
    const double row = scale * y + (double)p->h / 2, column = scale * x + (double)p->w / 2;
    const double half_h = down > 0.5 ? down : 0.5, half_w = across > 0.5 ? across : 0.5;
    if (row - half_h < -0.5 || column - half_w < -0.5)
        return false;
    const ptrdiff_t top = (ptrdiff_t)(row - half_h + 0.5), bottom = (ptrdiff_t)(row + half_h + 0.5);
    const ptrdiff_t left = (ptrdiff_t)(column - half_w + 0.5);
    const ptrdiff_t right = (ptrdiff_t)(column + half_w + 0.5);
    if (bottom > p->h || right > p->w)
        return false;
    if (!guard->sums)
        return true;
    const int32_t *upper = guard->sums + top * (p->w + 1);
    const int32_t *lower = guard->sums + bottom * (p->w + 1);
    return lower[right] - lower[left] - upper[right] + upper[left] ==
           (bottom - top) * (right - left);
}

/*
 * Halving leaves a rectangle off centre. It is cropped to be symmetric, so that rotated copies can
 * share the scorer's window statistics.
 */
static bool is_guarded(const convi_guard *guard, double y, double x, double spread)
{
    const convi_alignment_model *model = guard->model;
    const convi_sparse_template *sparse = model->sparse;
    const convi_mask_span *first = sparse->spans, *last = first + sparse->span_count - 1;
    if (guard->is_filter)
        return true;
    if (!guard->whole->mask &&
        (fabs(y) > model->cy - first->y + 0.5 || fabs(y) > last->y - model->cy + 0.5 ||
         fabs(x) > model->cx - first->x + 0.5 ||
         fabs(x) > first->x + first->length - model->cx - 0.5))
        return false;
    return stays_inside(guard, y, x, spread);
}

conv_status convi_guarded_part(convi_zone *zone, const convi_guard *guard,
                               convi_packed_template *part)
{
    static const double MEAN_SPREAD = 1.27; /* The mean of |cos| + |sin|. */
    const convi_alignment_model *model = guard->model;
    const convi_packed_template *p = &model->sparse->dense;
    const convi_template_builder builder =
        convi_builder_create(zone, model->sparse->channels, p->h, p->w);
    if (!builder.values)
        return CONV_ERR_MEMORY;
    memcpy(builder.values, p->values, builder.channels * p->h * p->w * sizeof(float));
    for (ptrdiff_t y = 0; y < p->h; y++)
        for (ptrdiff_t x = 0; x < p->w; x++)
            builder.mask[y * p->w + x] =
                convi_template_has(p, y, x) &&
                is_guarded(guard, (double)y - model->cy, (double)x - model->cx, MEAN_SPREAD);
    *part = convi_builder_finish(&builder);
    return CONV_OK;
}

/* Samples bilinearly. With a caller's mask, at least half of the weight must lie inside it. */
static void sample_template(const convi_guard *guard, double y, double x,
                            const convi_template_builder *to, ptrdiff_t at)
{
    const convi_packed_template *from = &guard->model->sparse->dense;
    const ptrdiff_t top = (ptrdiff_t)floor(y), left = (ptrdiff_t)floor(x);
    double weights = 0, sums[CONVI_MAX_TEMPLATE_CHANNELS] = {0};
    for (int corner = 0; corner < 4; corner++) {
        const ptrdiff_t row = top + corner / 2, column = left + corner % 2;
        if (!convi_template_has(from, row, column))
            continue;
        const double weight = (1 - fabs(y - (double)row)) * (1 - fabs(x - (double)column));
        weights += weight;
        for (ptrdiff_t c = 0; c < to->channels; c++)
            sums[c] += weight * convi_template_at(from, c, row, column);
    }
    to->mask[at] = guard->is_filter || !guard->whole->mask ? weights > 0 : weights >= 0.5;
    for (ptrdiff_t c = 0; c < to->channels && to->mask[at]; c++)
        to->values[c * to->h * to->w + at] = (float)(sums[c] / (guard->is_filter ? 1 : weights));
}

/* Finishes a copy of `wide` without its empty outer rows and columns, about the same centre. */
static conv_status trim(convi_zone *zone, const convi_template_builder *wide,
                        convi_packed_template *trimmed)
{
    ptrdiff_t rows = 0, columns = 0; /* On either side of the middle. */
    for (ptrdiff_t y = 0; y < wide->h; y++) {
        for (ptrdiff_t x = 0; x < wide->w; x++) {
            if (wide->mask[y * wide->w + x]) {
                rows = convi_max(rows, convi_abs(y - wide->h / 2));
                columns = convi_max(columns, convi_abs(x - wide->w / 2));
            }
        }
    }
    const convi_template_builder builder =
        convi_builder_create(zone, wide->channels, 2 * rows + 1, 2 * columns + 1);
    if (!builder.values)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t y = 0; y < builder.h; y++) {
        const ptrdiff_t first = (wide->h / 2 - rows + y) * wide->w + wide->w / 2 - columns;
        memcpy(builder.mask + y * builder.w, wide->mask + first, builder.w);
        for (ptrdiff_t c = 0; c < builder.channels; c++)
            memcpy(builder.values + (c * builder.h + y) * builder.w,
                   wide->values + c * wide->h * wide->w + first, builder.w * sizeof(float));
    }
    *trimmed = convi_builder_finish(&builder);
    return CONV_OK;
}

conv_status convi_rotate_template(convi_zone *zone, const convi_guard *guard, double angle,
                                  convi_packed_template *rotated)
{
    const convi_alignment_model *model = guard->model;
    const convi_sparse_template *sparse = model->sparse;
    const double cosine = cos(angle * CONVI_DEGREE), sine = sin(angle * CONVI_DEGREE);
    ptrdiff_t rows = 0, columns = 0; /* On either side of the middle. */
    for (ptrdiff_t i = 0; i < 2 * sparse->span_count; i++) {
        const convi_mask_span *s = &sparse->spans[i / 2];
        const double y = s->y - model->cy, x = s->x + (i % 2 ? s->length - 1 : 0) - model->cx;
        rows = convi_max(rows, lround(fabs(y * cosine - x * sine)) + guard->is_filter);
        columns = convi_max(columns, lround(fabs(x * cosine + y * sine)) + guard->is_filter);
    }
    convi_zone scratch = {zone->allocator, SIZE_MAX};
    const convi_template_builder builder =
        convi_builder_create(&scratch, sparse->channels, 2 * rows + 1, 2 * columns + 1);
    if (!builder.values)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t row = -rows, at = 0; row <= rows; row++) {
        for (ptrdiff_t column = -columns; column <= columns; column++, at++) {
            const double y = (double)row * cosine + (double)column * sine;
            const double x = (double)column * cosine - (double)row * sine;
            if (is_guarded(guard, y, x, fabs(cosine) + fabs(sine)))
                sample_template(guard, model->cy + y, model->cx + x, &builder, at);
        }
    }
    const conv_status status = trim(zone, &builder, rotated);
    convi_zone_clear(&scratch);
    return status;
}
