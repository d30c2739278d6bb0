/* The float64 reference of template matching: scores, peak search and greedy NMS. */
#include "reference_match.h"

#include "reference.h"

#include <stdlib.h>

typedef struct pose {
    double cy, cx, cosine, sine;
    bool is_whole; /* Unrotated, at whole pixels, and with zero padding. */
} pose;

/* As reference_load() for one image of rank 4, but quick enough for millions of windows. */
static inline double load(const conv_tensor *image, int64_t c, int64_t y, int64_t x)
{
    const void *at = (const char *)image->data + image->offset + c * image->stride[1] +
                     y * image->stride[2] + x * image->stride[3];
    return reference_sample(image->type, at);
}

static double sample(const conv_tensor *frame, int64_t c, double y, double x, bool is_whole)
{
    const double last_y = (double)(frame->size[2] - 1), last_x = (double)(frame->size[3] - 1);
    if (is_whole) {
        const bool inside = y >= 0 && y <= last_y && x >= 0 && x <= last_x;
        return inside ? load(frame, c, (int64_t)y, (int64_t)x) : 0;
    }
    y = fmin(fmax(y, 0), last_y);
    x = fmin(fmax(x, 0), last_x);
    double rows[2];
    for (int i = 0; i < 2; i++) {
        const int64_t row = (int64_t)(i ? ceil(y) : floor(y));
        const double left = load(frame, c, row, (int64_t)floor(x));
        rows[i] = left + (x - floor(x)) * (load(frame, c, row, (int64_t)ceil(x)) - left);
    }
    return rows[0] + (y - floor(y)) * (rows[1] - rows[0]);
}

/* One channel's samples under the mask, as pairs of the template's and the frame's. */
static int64_t list_pairs(const conv_template *templ, const conv_tensor *frame, int64_t c,
                          const pose *at, double (*pairs)[2])
{
    const conv_tensor image = reference_image(&templ->image);
    const conv_tensor mask = templ->mask.rank > 0 ? reference_image(&templ->mask) : templ->mask;
    int64_t count = 0;
    for (int64_t y = 0; y < image.size[2]; y++) {
        for (int64_t x = 0; x < image.size[3]; x++) {
            if (mask.rank > 0 && load(&mask, 0, y, x) == 0)
                continue;
            const double down = (double)y - (double)(image.size[2] - 1) / 2;
            const double right = (double)x - (double)(image.size[3] - 1) / 2;
            pairs[count][0] = load(&image, c, y, x);
            pairs[count++][1] = sample(frame, c, at->cy + down * at->cosine - right * at->sine,
                                       at->cx + right * at->cosine + down * at->sine, at->is_whole);
        }
    }
    return count;
}

static void *allocate(int64_t count, size_t bytes)
{
    void *memory = calloc((size_t)count + 1, bytes);
    if (!memory)
        abort();
    return memory;
}

static reference_score score(conv_method method, const conv_template *templ,
                             const conv_tensor *given, const pose *at)
{
    const conv_tensor image = reference_image(&templ->image), frame = reference_image(given);
    double(*pairs)[2] = allocate(image.size[2] * image.size[3], sizeof *pairs);
    double products = 0, template_squares = 0, window_squares = 0, distance = 0, first = 0;
    bool is_flat = true;
    reference_score result = {0};
    for (int64_t c = 0; c < image.size[1]; c++) {
        const int64_t count = list_pairs(templ, &frame, c, at, pairs);
        first = c == 0 ? pairs[0][1] : first;
        double mean[2] = {0, 0};
        for (int side = 0; side < 2; side++) {
            for (int64_t i = 0; i < count; i++)
                mean[side] += pairs[i][side] - pairs[0][side];
            mean[side] = pairs[0][side] + mean[side] / (double)count;
        }
        for (int64_t i = 0; i < count; i++) {
            const double t = pairs[i][0], f = pairs[i][1];
            const double a = method == CONV_ZNCC ? t - mean[0] : t;
            const double b = method == CONV_ZNCC ? f - mean[1] : f;
            is_flat = is_flat && f == first;
            products += a * b;
            template_squares += a * a;
            window_squares += b * b;
            distance += (t - f) * (t - f);
            result.spread += (t - mean[0]) * (t - mean[0]) + (f - mean[0]) * (f - mean[0]);
            result.template_norm += fabs(t);
            result.peak = fmax(result.peak, fabs(f));
        }
    }
    free(pairs);
    result.is_blank = is_flat || window_squares == 0 || !isfinite(window_squares);
    const double normalised =
        result.is_blank ? 0 : products / sqrt(template_squares * window_squares);
    result.value = method == CONV_SSD ? distance : method == CONV_CCORR ? products : normalised;
    return result;
}

reference_score reference_score_at(conv_method method, const conv_template *templ,
                                   const conv_tensor *frame, int64_t y, int64_t x)
{
    const conv_tensor image = reference_image(&templ->image);
    const pose at = {(double)y + (double)(image.size[2] - 1) / 2,
                     (double)x + (double)(image.size[3] - 1) / 2, 1, 0, true};
    return score(method, templ, frame, &at);
}

double reference_score_of_pose(conv_method method, const conv_template *templ,
                               const conv_tensor *frame, double cy, double cx, double degrees)
{
    const double radians = degrees * acos(-1) / 180;
    const pose at = {cy, cx, cos(radians), sin(radians), false};
    return score(method, templ, frame, &at).value;
}

static bool is_peak(const double *map, int64_t h, int64_t w, int64_t at)
{
    for (int64_t y = at / w - 1; y <= at / w + 1; y++)
        for (int64_t x = at % w - 1; x <= at % w + 1; x++)
            if (y >= 0 && y < h && x >= 0 && x < w &&
                (y * w + x < at ? map[y * w + x] >= map[at] : map[y * w + x] > map[at]))
                return false;
    return isfinite(map[at]);
}

/* Lists one template's peaks. Scores are multiplied by `sign`, so that higher is better. */
static int64_t list_peaks(const conv_template *templates, int64_t index,
                          const conv_matcher_options *options, const conv_tensor *frame,
                          double sign, conv_hit *peaks)
{
    const conv_tensor image = reference_image(&templates[index].image);
    const int64_t height = image.size[2], width = image.size[3];
    const int64_t h = frame->size[2] - height + 1, w = frame->size[3] - width + 1;
    double threshold =
        isnan(templates[index].threshold) ? options->threshold : templates[index].threshold;
    if (isnan(threshold) && (options->method == CONV_ZNCC || options->method == CONV_NCC))
        threshold = 0.8;
    double *map = allocate(h * w, sizeof *map);
    for (int64_t at = 0; at < h * w; at++)
        map[at] =
            sign *
            reference_score_at(options->method, &templates[index], frame, at / w, at % w).value;

    int64_t count = 0;
    for (int64_t at = 0; at < h * w; at++) {
        if (map[at] < sign * threshold || !is_peak(map, h, w, at))
            continue;
        if (isnan(threshold) && count == 1 && map[at] <= peaks[0].score)
            continue;
        const int64_t row = at / w;
        const double y = (double)row, x = (double)(at % w);
        count = isnan(threshold) ? 1 : count + 1;
        peaks[count - 1] = (conv_hit){.index = index,
                                      .y = y,
                                      .x = x,
                                      .cy = y + (double)(height - 1) / 2,
                                      .cx = x + (double)(width - 1) / 2,
                                      .score = map[at],
                                      .height = height,
                                      .width = width};
    }
    free(map);
    return count;
}

static int compare_hits(const void *first, const void *second)
{
    const conv_hit *a = first, *b = second;
    const double order[] = {b->score - a->score, (double)(a->index - b->index), a->y - b->y,
                            a->x - b->x};
    for (int i = 0; i < 4; i++)
        if (order[i] != 0)
            return order[i] < 0 ? -1 : 1;
    return 0;
}

/* Whether a hit's mask, or without one its box, covers a pixel of the frame. */
static bool covers(const conv_template *templates, const conv_hit *hit, int64_t y, int64_t x)
{
    const int64_t row = y - (int64_t)hit->y, column = x - (int64_t)hit->x;
    if (row < 0 || column < 0 || row >= hit->height || column >= hit->width)
        return false;
    if (templates[hit->index].mask.rank == 0)
        return true;
    const conv_tensor mask = reference_image(&templates[hit->index].mask);
    return load(&mask, 0, row, column) != 0;
}

static double iou(const conv_template *templates, const conv_hit *a, const conv_hit *b)
{
    if (fabs(a->cy - b->cy) >= (double)(a->height + b->height) / 2 ||
        fabs(a->cx - b->cx) >= (double)(a->width + b->width) / 2)
        return 0;
    double in_a = 0, in_b = 0, shared = 0;
    for (int64_t i = 0; i < a->height * a->width; i++) {
        const int64_t y = (int64_t)a->y + i / a->width, x = (int64_t)a->x + i % a->width;
        in_a += covers(templates, a, y, x);
        shared += covers(templates, a, y, x) && covers(templates, b, y, x);
    }
    for (int64_t i = 0; i < b->height * b->width; i++)
        in_b += covers(templates, b, (int64_t)b->y + i / b->width, (int64_t)b->x + i % b->width);
    return shared / (in_a + in_b - shared);
}

conv_hit *reference_hits(const conv_template *templates, int64_t count,
                         const conv_matcher_options *options, const conv_tensor *frame,
                         int64_t *hit_count)
{
    const conv_tensor image = reference_image(frame);
    const double sign = options->method == CONV_SSD ? -1 : 1;
    conv_hit *hits = allocate(count * image.size[2] * image.size[3], sizeof *hits);
    int64_t peaks = 0, kept = 0;
    for (int64_t i = 0; i < count; i++)
        peaks += list_peaks(templates, i, options, &image, sign, hits + peaks);
    qsort(hits, (size_t)peaks, sizeof *hits, compare_hits);

    for (int64_t i = 0; i < peaks; i++) {
        int64_t better = 0;
        bool is_covered = false;
        for (int64_t j = 0; j < kept; j++) {
            if (options->per_template && hits[j].index != hits[i].index)
                continue;
            better++;
            is_covered = is_covered || iou(templates, &hits[i], &hits[j]) > options->max_overlap;
        }
        if (is_covered || (options->max_hits > 0 && better >= options->max_hits))
            continue;
        hits[kept] = hits[i];
        hits[kept++].score *= sign;
    }
    *hit_count = kept;
    return hits;
}
