/* Scores every problem, window by window in double precision. */
#include "base/arith.h"
#include "cpu/cpu.h"
#include "device/context.h"

typedef struct direct_scorer {
    convi_scorer scorer;
    const conv_context *ctx;
    convi_score_problem problem;
    convi_candidate *found;
    float *rows; /* Three of the frame's width. */
} direct_scorer;

static double sample(const convi_layout *frame, const char *at, ptrdiff_t c, ptrdiff_t y,
                     ptrdiff_t x)
{
    if (y < 0 || x < 0 || y >= frame->h || x >= frame->w)
        return 0;
    return convi_sample(frame->type, at + convi_byte_offset(frame, 0, c, y, x));
}

static float score(const convi_score_problem *p, const convi_pattern *t, const char *frame,
                   ptrdiff_t y, ptrdiff_t x)
{
    double product = 0, norm = 0, difference = 0, first = NAN;
    bool flat = true;
    for (ptrdiff_t c = 0; c < p->frame.c; c++) {
        double sum = 0, pivot = p->method == CONV_ZNCC ? NAN : 0;
        for (ptrdiff_t i = 0; i < t->h * t->w; i++) {
            if (t->mask && !t->mask[i])
                continue;
            const double value = sample(&p->frame, frame, c, y + i / t->w, x + i % t->w);
            const double weight = t->values[c * t->h * t->w + i];
            first = isnan(first) ? value : first;
            pivot = isnan(pivot) ? value : pivot;
            flat &= value == first;
            sum += value - pivot;
            norm += (value - pivot) * (value - pivot);
            product += (value - pivot) * (p->method == CONV_ZNCC ? weight - t->mean[c] : weight);
            difference += (value - weight) * (value - weight);
        }
        norm -= p->method == CONV_ZNCC ? sum * sum / (double)t->pixels : 0;
    }
    if (p->method == CONV_CCORR || p->method == CONV_SSD)
        return (float)(p->method == CONV_SSD ? difference : product);
    if (flat || !(norm > 0) || !isfinite(norm))
        return 0;
    product /= sqrt(norm * (p->method == CONV_ZNCC ? t->deviation : t->energy));
    return (float)fmax(-1, fmin(1, product));
}

static conv_status maps(convi_scorer *base, convi_address frame, const convi_map *to, void *queue)
{
    const convi_score_problem *p = &((direct_scorer *)base)->problem;
    (void)queue;
    for (ptrdiff_t k = 0; k < p->count; k++) {
        const convi_pattern *t = &p->patterns[k];
        const ptrdiff_t top = p->same_size ? t->h / 2 : 0, left = p->same_size ? t->w / 2 : 0;
        float *map = (float *)convi_pointer(to[k].at);
        for (ptrdiff_t y = 0; y < p->frame.h - (p->same_size ? 0 : t->h - 1); y++)
            for (ptrdiff_t x = 0; x < p->frame.w - (p->same_size ? 0 : t->w - 1); x++)
                map[y * to[k].pitch + x] = score(p, t, convi_pointer(frame), y - top, x - left);
    }
    return CONV_OK;
}

static bool is_peak(const float *rows, ptrdiff_t h, ptrdiff_t w, ptrdiff_t y, ptrdiff_t x)
{
    const float centre = rows[y % 3 * w + x];
    for (ptrdiff_t v = convi_max(y - 1, 0); v < convi_min(y + 2, h); v++)
        for (ptrdiff_t u = convi_max(x - 1, 0); u < convi_min(x + 2, w); u++) {
            const float other = rows[v % 3 * w + u];
            if (other > centre || (other == centre && (v < y || (v == y && u < x))))
                return false;
        }
    return true;
}

static conv_status candidates(convi_scorer *base, convi_address frame, void *queue,
                              const convi_candidate **found, ptrdiff_t *count)
{
    const direct_scorer *s = (direct_scorer *)base;
    const convi_score_problem *p = &s->problem;
    const float sign = p->method == CONV_SSD ? -1 : 1;
    (void)queue;
    *found = s->found;
    *count = 0;
    for (ptrdiff_t k = 0; k < p->count; k++) {
        const convi_pattern *t = &p->patterns[k];
        const ptrdiff_t h = p->frame.h - t->h + 1, w = p->frame.w - t->w + 1, first = *count;
        const bool best_only = isnan(t->threshold);
        double least = best_only ? -INFINITY : sign * t->threshold - 1e-6 * fabs(t->threshold);
        for (ptrdiff_t y = -1; y < h; y++) {
            for (ptrdiff_t x = 0; x < w && y + 1 < h; x++) {
                const float value = sign * score(p, t, convi_pointer(frame), y + 1, x);
                s->rows[(y + 1) % 3 * w + x] = isfinite(value) ? value : -INFINITY;
            }
            for (ptrdiff_t x = 0; x < w && y >= 0; x++) {
                const float value = s->rows[y % 3 * w + x];
                if (!(value > least) || !is_peak(s->rows, h, w, y, x))
                    continue;
                if (best_only) {
                    least = value;
                    *count = first;
                }
                if (*count < p->capacity)
                    s->found[*count] =
                        (convi_candidate){(int32_t)k, (int32_t)y, (int32_t)x, sign * value};
                ++*count;
            }
        }
    }
    return CONV_OK;
}

static void destroy(convi_scorer *base)
{
    direct_scorer *s = (direct_scorer *)base;
    convi_free(s->ctx, s->found);
    convi_free(s->ctx, s->rows);
    convi_free(s->ctx, s);
}

static bool applies(const conv_context *ctx, const convi_score_problem *p, const char **why)
{
    (void)ctx, (void)p, (void)why;
    return true;
}

static double cost(const conv_context *ctx, const convi_score_problem *p)
{
    double taps = 0;
    for (ptrdiff_t k = 0; k < p->count; k++)
        taps += (double)p->patterns[k].pixels;
    return convi_cpu_seconds(ctx->kernels, 100 * taps * (double)convi_element_count(&p->frame));
}

static conv_status prepare(const conv_context *ctx, const convi_score_problem *p,
                           convi_scorer **made)
{
    direct_scorer *s = convi_allocate(ctx, 1, sizeof *s);
    if (!s)
        return CONV_ERR_MEMORY;
    *s = (direct_scorer){{maps, candidates, destroy, 0}, ctx, *p, NULL, NULL};
    s->found = convi_allocate(ctx, convi_max(p->capacity, 1), sizeof *s->found);
    s->rows = convi_allocate(ctx, p->frame.w, 3 * sizeof *s->rows);
    if (!s->found || !s->rows) {
        destroy(&s->scorer);
        return CONV_ERR_MEMORY;
    }
    *made = &s->scorer;
    return CONV_OK;
}

const convi_score_algorithm convi_cpu_score_direct = {"direct", applies, cost, prepare};
