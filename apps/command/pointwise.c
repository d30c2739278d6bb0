/* Samples pass through blocks of floats, so that each step is a plain loop that vectorises. */
#include "pointwise.h"

#include "files/parallel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 256 };

typedef struct pass {
    conv_tensor from, to;
    linear_map map;
    int32_t maxval;
    bool only_measures;
    clip_stats found;
} pass;

/* Rows are numbered with the channel varying fastest, then y, then the page. */
static int64_t row_count(const conv_tensor *view)
{
    return view->size[AXIS_N] * view->size[AXIS_H] * view->size[AXIS_C];
}

static char *sample_at(const conv_tensor *view, int64_t row, int64_t x)
{
    const int64_t channels = view->size[AXIS_C], height = view->size[AXIS_H];
    char *start = view_row(view, row / channels / height, row % channels, row / channels % height);

    return start + x * view->stride[AXIS_W];
}

static int block_length(const conv_tensor *view, int64_t x)
{
    return view->size[AXIS_W] - x < BLOCK ? (int)(view->size[AXIS_W] - x) : BLOCK;
}

static bool is_interleaved(const conv_tensor *view)
{
    return view->stride[AXIS_W] == view->size[AXIS_C] * view->stride[AXIS_C];
}

static void join_channels(conv_tensor *view)
{
    view->size[AXIS_W] *= view->size[AXIS_C];
    view->stride[AXIS_W] = view->stride[AXIS_C];
    view->size[AXIS_C] = 1;
}

/* Calls function(type, ...) with `type` as a constant. */
#define DISPATCH_TYPE(type, function, ...)                                                         \
    switch (type) {                                                                                \
    case CONV_U8:                                                                                  \
        function(CONV_U8, __VA_ARGS__);                                                            \
        break;                                                                                     \
    case CONV_U16:                                                                                 \
        function(CONV_U16, __VA_ARGS__);                                                           \
        break;                                                                                     \
    case CONV_I16:                                                                                 \
        function(CONV_I16, __VA_ARGS__);                                                           \
        break;                                                                                     \
    case CONV_F32:                                                                                 \
        function(CONV_F32, __VA_ARGS__);                                                           \
        break;                                                                                     \
    case CONV_F64:                                                                                 \
        function(CONV_F64, __VA_ARGS__);                                                           \
        break;                                                                                     \
    case CONV_I64:                                                                                 \
        abort(); /* No image has this type. */                                                     \
    }

/* Callers give a constant type, which leaves the loops without a branch. */
static inline void load_as(conv_type type, const char *from, int64_t stride_bytes, int count,
                           float *restrict block)
{
    const int64_t size = (int64_t)sample_bytes(type);

    if (stride_bytes == size)
        for (int i = 0; i < count; i++)
            block[i] = (float)sample_get(from + i * size, type);
    else
        for (int i = 0; i < count; i++)
            block[i] = (float)sample_get(from + i * stride_bytes, type);
}

static inline void store_as(conv_type type, char *to, int64_t stride_bytes, int count,
                            const float *restrict block)
{
    const int64_t size = (int64_t)sample_bytes(type);

    if (stride_bytes == size)
        for (int i = 0; i < count; i++)
            sample_set(to + i * size, type, block[i]);
    else
        for (int i = 0; i < count; i++)
            sample_set(to + i * stride_bytes, type, block[i]);
}

static void load(const conv_tensor *view, int64_t row, int64_t x, int count, float *block)
{
    const char *from = sample_at(view, row, x);

    DISPATCH_TYPE(view->type, load_as, from, view->stride[AXIS_W], count, block);
}

static void store(const conv_tensor *view, int64_t row, int64_t x, int count, const float *block)
{
    char *to = sample_at(view, row, x);

    DISPATCH_TYPE(view->type, store_as, to, view->stride[AXIS_W], count, block);
}

/* A range for each position in a block, since compilers do not vectorise one running minimum. */
typedef struct block_ranges {
    float min[BLOCK], max[BLOCK];
} block_ranges;

static void clear_ranges(block_ranges *ranges)
{
    for (int i = 0; i < BLOCK; i++) {
        ranges->min[i] = INFINITY;
        ranges->max[i] = -INFINITY;
    }
}

/* Skips NaN. */
static void widen_ranges(block_ranges *restrict ranges, const float *block, int count)
{
    for (int i = 0; i < count; i++) {
        ranges->min[i] = block[i] < ranges->min[i] ? block[i] : ranges->min[i];
        ranges->max[i] = block[i] > ranges->max[i] ? block[i] : ranges->max[i];
    }
}

void clip_stats_add(clip_stats *total, clip_stats more)
{
    total->clipped += more.clipped;
    total->nan_count += more.nan_count;
    total->range.min = more.range.min < total->range.min ? more.range.min : total->range.min;
    total->range.max = more.range.max > total->range.max ? more.range.max : total->range.max;
}

static void merge_stats(pass *job, clip_stats counts, const block_ranges *ranges)
{
    parallel_lock();
    for (int i = 0; i < BLOCK; i++) {
        counts.range = (value_range){ranges->min[i], ranges->max[i]};
        clip_stats_add(&job->found, counts);
        counts = (clip_stats){0};
    }
    parallel_unlock();
}

static clip_stats run_pass(pass job, parallel_task *task)
{
    job.found.range = (value_range){INFINITY, -INFINITY};
    if (is_interleaved(&job.from) && is_interleaved(&job.to)) {
        join_channels(&job.from);
        join_channels(&job.to);
    }
    parallel_for(row_count(&job.from), (int64_t)view_bytes(&job.from), task, &job);
    return job.found;
}

static bool measure_rows(void *argument, int64_t first, int64_t end)
{
    pass *job = argument;
    block_ranges ranges;
    float block[BLOCK];

    clear_ranges(&ranges);
    for (int64_t row = first; row < end; row++) {
        for (int64_t x = 0; x < job->from.size[AXIS_W]; x += BLOCK) {
            const int count = block_length(&job->from, x);
            load(&job->from, row, x, count, block);
            for (int i = 0; i < count; i++)
                block[i] = fabsf(block[i]) < INFINITY ? block[i] : NAN;
            widen_ranges(&ranges, block, count);
        }
    }
    merge_stats(job, (clip_stats){0}, &ranges);
    return true;
}

/* Does the work of measure_rows() or of map_rows() where floats would lose precision. */
static bool visit_rows_in_f64(void *argument, int64_t first, int64_t end)
{
    pass *job = argument;
    const bool rounds = !type_is_float(job->to.type);
    const double bottom = traits_of(job->to.type)->min, top = job->maxval;
    clip_stats found = {.range = {INFINITY, -INFINITY}};

    for (int64_t row = first; row < end; row++) {
        const char *from = sample_at(&job->from, row, 0);
        char *to = sample_at(&job->to, row, 0);
        for (int64_t x = 0; x < job->from.size[AXIS_W]; x++) {
            const double sample = sample_get(from + x * job->from.stride[AXIS_W], job->from.type);
            /* The halves cannot overflow. */
            double value =
                job->map.origin == 0
                    ? sample * job->map.scale + job->map.base
                    : (sample / 2 - job->map.origin / 2) * (2 * job->map.scale) + job->map.base;
            if (!job->only_measures || isfinite(value)) {
                found.range.min = value < found.range.min ? value : found.range.min;
                found.range.max = value > found.range.max ? value : found.range.max;
            }
            if (rounds) {
                found.clipped += value < bottom - 0.5 || value >= top + 0.5;
                found.nan_count += isnan(value) != 0;
                value = isnan(value) ? 0 : nearbyint(fmin(fmax(value, bottom), top));
            }
            if (!job->only_measures)
                sample_set(to + x * job->to.stride[AXIS_W], job->to.type, value);
        }
    }
    parallel_lock();
    clip_stats_add(&job->found, found);
    parallel_unlock();
    return true;
}

value_range pointwise_finite_range(const conv_tensor *view)
{
    const pass job = {.from = *view, .to = *view, .map.scale = 1, .only_measures = true};
    return run_pass(job, view->type == CONV_F64 ? visit_rows_in_f64 : measure_rows).range;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

value_range pointwise_robust_range(const conv_tensor *view)
{
    enum { SAMPLES = 4096, ONE_OUTLIER_IN = 500 };
    const double golden_ratio = 0.6180339887498949; /* A Fibonacci lattice covers an area evenly. */
    double samples[SAMPLES];
    int count = 0;

    for (int i = 0; i < SAMPLES; i++) {
        const int64_t x = (int64_t)(fmod(i * golden_ratio, 1) * (double)view->size[AXIS_W]);
        samples[count] = sample_get(sample_at(view, row_count(view) * i / SAMPLES, x), view->type);
        count += isfinite(samples[count]) != 0;
    }
    qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
    int first = 0, last = count - 1;
    while (first < count && samples[first] == samples[0])
        first++;
    while (last >= 0 && samples[last] == samples[count - 1])
        last--;
    const int outliers = (last - first) / ONE_OUTLIER_IN;
    if (first >= last || samples[first + outliers] == samples[last - outliers])
        return pointwise_finite_range(view);
    return (value_range){samples[first + outliers], samples[last - outliers]};
}

static void round_and_clip(float *block, int count, float bottom, float top, clip_stats *lost)
{
    const float rounding_constant = 0x1.8p23F;
    int clipped = 0, nan_count = 0;

    for (int i = 0; i < count; i++) {
        clipped += (block[i] < bottom - 0.5F) | (block[i] >= top + 0.5F);
        nan_count += isnan(block[i]) != 0;
        const float shifted = block[i] + rounding_constant, job = shifted - rounding_constant;
        const float raised = job > bottom ? job : job <= bottom ? bottom : 0;
        block[i] = raised < top ? raised : top;
    }
    lost->clipped += clipped;
    lost->nan_count += nan_count;
}

static bool map_rows(void *argument, int64_t first, int64_t end)
{
    pass *job = argument;
    const linear_map map = job->map;
    const bool changes = map.origin != 0 || map.scale != 1 || map.base != 0;
    const bool rounds = !type_is_float(job->to.type);
    const float bottom = (float)traits_of(job->to.type)->min;
    clip_stats lost = {0};
    block_ranges ranges;
    float block[BLOCK];

    clear_ranges(&ranges);
    for (int64_t row = first; row < end; row++) {
        for (int64_t x = 0; x < job->from.size[AXIS_W]; x += BLOCK) {
            const int count = block_length(&job->from, x);
            load(&job->from, row, x, count, block);
            for (int i = 0; changes && i < count; i++)
                block[i] = (float)((block[i] - map.origin) * map.scale + map.base);
            widen_ranges(&ranges, block, count);
            if (rounds)
                round_and_clip(block, count, bottom, (float)job->maxval, &lost);
            store(&job->to, row, x, count, block);
        }
    }
    merge_stats(job, lost, &ranges);
    return true;
}

clip_stats pointwise_map(const conv_tensor *from, linear_map map, const conv_tensor *to,
                         int32_t maxval)
{
    return run_pass((pass){.from = *from, .to = *to, .map = map, .maxval = maxval},
                    from->type == CONV_F64 || to->type == CONV_F64 ? visit_rows_in_f64 : map_rows);
}

static bool compute_luma(void *argument, int64_t first, int64_t end)
{
    const pass *job = argument;
    float rgb[3][BLOCK];

    for (int64_t y = first; y < end; y++) {
        float *luma = view_row(&job->to, 0, 0, y);
        for (int64_t x = 0; x < job->from.size[AXIS_W]; x += BLOCK) {
            const int count = block_length(&job->from, x);
            for (int c = 0; c < 3; c++)
                load(&job->from, 3 * y + c, x, count, rgb[c]);
            for (int i = 0; i < count; i++)
                luma[x + i] = (float)(0.299 * rgb[0][i] + 0.587 * rgb[1][i] + 0.114 * rgb[2][i]);
        }
    }
    return true;
}

bool pointwise_luma(const conv_tensor *rgb, image *luma)
{
    const int64_t size[4] = {1, 1, rgb->size[AXIS_H], rgb->size[AXIS_W]};

    if (!luma->storage || memcmp(size, luma->view.size, sizeof size) != 0) {
        image_free(luma);
        if (!image_allocate(luma, CONV_F32, size, INT64_MAX))
            return false;
    }
    return parallel_for(size[AXIS_H], (int64_t)view_bytes(rgb), compute_luma,
                        &(pass){.from = *rgb, .to = luma->view});
}
