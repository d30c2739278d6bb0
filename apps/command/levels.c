/* Samples pass through blocks of floats, so that each step is a plain loop that vectorises. */
#include "levels.h"

#include "files/parallel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 256 };

typedef struct pass {
    conv_tensor from, to;
    level_map map;
    int32_t maxval;
    level_losses found;
} pass;

/* A row is counted through the pictures, then down, then through the channels. */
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

/* Callers give a constant type, which leaves the loops without a branch. */
static inline void load_as(conv_type type, const char *from, int64_t step, int count,
                           float *restrict block)
{
    const int64_t size = (int64_t)sample_bytes(type);

    if (step == size)
        for (int i = 0; i < count; i++)
            block[i] = sample_get(from + i * size, type);
    else
        for (int i = 0; i < count; i++)
            block[i] = sample_get(from + i * step, type);
}

static inline void store_as(conv_type type, char *to, int64_t step, int count,
                            const float *restrict block)
{
    const int64_t size = (int64_t)sample_bytes(type);

    if (step == size)
        for (int i = 0; i < count; i++)
            sample_set(to + i * size, type, block[i]);
    else
        for (int i = 0; i < count; i++)
            sample_set(to + i * step, type, block[i]);
}

static void load(const conv_tensor *view, int64_t row, int64_t x, int count, float *block)
{
    const char *from = sample_at(view, row, x);

    if (view->type == CONV_U8)
        load_as(CONV_U8, from, view->stride[AXIS_W], count, block);
    else if (view->type == CONV_U16)
        load_as(CONV_U16, from, view->stride[AXIS_W], count, block);
    else
        load_as(CONV_F32, from, view->stride[AXIS_W], count, block);
}

static void store(const conv_tensor *view, int64_t row, int64_t x, int count, const float *block)
{
    char *to = sample_at(view, row, x);

    if (view->type == CONV_U8)
        store_as(CONV_U8, to, view->stride[AXIS_W], count, block);
    else if (view->type == CONV_U16)
        store_as(CONV_U16, to, view->stride[AXIS_W], count, block);
    else
        store_as(CONV_F32, to, view->stride[AXIS_W], count, block);
}

/* A range for each place in a block, since compilers do not vectorise one running minimum. */
typedef struct block_ranges {
    float least[BLOCK], greatest[BLOCK];
} block_ranges;

static void clear_ranges(block_ranges *ranges)
{
    for (int i = 0; i < BLOCK; i++) {
        ranges->least[i] = INFINITY;
        ranges->greatest[i] = -INFINITY;
    }
}

/* Passes over NaN. */
static void widen_ranges(block_ranges *restrict ranges, const float *block, int count)
{
    for (int i = 0; i < count; i++) {
        ranges->least[i] = block[i] < ranges->least[i] ? block[i] : ranges->least[i];
        ranges->greatest[i] = block[i] > ranges->greatest[i] ? block[i] : ranges->greatest[i];
    }
}

void level_losses_add(level_losses *total, level_losses more)
{
    total->clipped += more.clipped;
    total->not_numbers += more.not_numbers;
    total->reach.least = fminf(total->reach.least, more.reach.least);
    total->reach.greatest = fmaxf(total->reach.greatest, more.reach.greatest);
}

static void hand_in(pass *whole, level_losses counts, const block_ranges *ranges)
{
    parallel_lock();
    for (int i = 0; i < BLOCK; i++) {
        counts.reach = (level_range){ranges->least[i], ranges->greatest[i]};
        level_losses_add(&whole->found, counts);
        counts = (level_losses){0};
    }
    parallel_unlock();
}

static level_losses run_pass(pass whole, parallel_part *part)
{
    whole.found.reach = (level_range){INFINITY, -INFINITY};
    if (is_interleaved(&whole.from) && is_interleaved(&whole.to)) {
        join_channels(&whole.from);
        join_channels(&whole.to);
    }
    parallel_for(row_count(&whole.from), (int64_t)view_bytes(&whole.from), part, &whole);
    return whole.found;
}

static bool measure_rows(void *argument, int64_t first, int64_t end)
{
    pass *whole = argument;
    block_ranges ranges;
    float block[BLOCK];

    clear_ranges(&ranges);
    for (int64_t row = first; row < end; row++) {
        for (int64_t x = 0; x < whole->from.size[AXIS_W]; x += BLOCK) {
            const int count = block_length(&whole->from, x);
            load(&whole->from, row, x, count, block);
            for (int i = 0; i < count; i++)
                block[i] = fabsf(block[i]) < INFINITY ? block[i] : NAN;
            widen_ranges(&ranges, block, count);
        }
    }
    hand_in(whole, (level_losses){0}, &ranges);
    return true;
}

level_range levels_finite_range(const conv_tensor *view)
{
    return run_pass((pass){.from = *view, .to = *view}, measure_rows).reach;
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

level_range levels_robust_range(const conv_tensor *view)
{
    enum { SAMPLES = 4096, ONE_OUTLIER_IN = 500 };
    const double golden_ratio = 0.6180339887498949; /* A Fibonacci lattice covers an area evenly. */
    float samples[SAMPLES];
    int count = 0;

    for (int i = 0; i < SAMPLES; i++) {
        const int64_t x = (int64_t)(fmod(i * golden_ratio, 1) * (double)view->size[AXIS_W]);
        samples[count] = sample_get(sample_at(view, row_count(view) * i / SAMPLES, x), view->type);
        count += isfinite(samples[count]) != 0;
    }
    qsort(samples, (size_t)count, sizeof *samples, compare_floats);
    int first = 0, last = count - 1;
    while (first < count && samples[first] == samples[0])
        first++;
    while (last >= 0 && samples[last] == samples[count - 1])
        last--;
    const int outliers = (last - first) / ONE_OUTLIER_IN;
    if (first >= last || samples[first + outliers] == samples[last - outliers])
        return levels_finite_range(view);
    return (level_range){samples[first + outliers], samples[last - outliers]};
}

static void fit_integers(float *block, int count, float top, level_losses *lost)
{
    const float whole_numbers_only = 0x1.8p23F;
    int clipped = 0, not_numbers = 0;

    for (int i = 0; i < count; i++) {
        clipped += (block[i] < -0.5F) | (block[i] >= top + 0.5F);
        not_numbers += isnan(block[i]) != 0;
        const float shifted = block[i] + whole_numbers_only, whole = shifted - whole_numbers_only;
        const float raised = whole > 0 ? whole : 0;
        block[i] = raised < top ? raised : top;
    }
    lost->clipped += clipped;
    lost->not_numbers += not_numbers;
}

static bool map_rows(void *argument, int64_t first, int64_t end)
{
    pass *whole = argument;
    const level_map map = whole->map;
    const bool changes = map.origin != 0 || map.scale != 1 || map.base != 0;
    level_losses lost = {0};
    block_ranges ranges;
    float block[BLOCK];

    clear_ranges(&ranges);
    for (int64_t row = first; row < end; row++) {
        for (int64_t x = 0; x < whole->from.size[AXIS_W]; x += BLOCK) {
            const int count = block_length(&whole->from, x);
            load(&whole->from, row, x, count, block);
            for (int i = 0; changes && i < count; i++)
                block[i] = (float)((block[i] - map.origin) * map.scale + map.base);
            widen_ranges(&ranges, block, count);
            if (whole->to.type != CONV_F32)
                fit_integers(block, count, (float)whole->maxval, &lost);
            store(&whole->to, row, x, count, block);
        }
    }
    hand_in(whole, lost, &ranges);
    return true;
}

level_losses levels_map(const conv_tensor *from, level_map map, const conv_tensor *to,
                        int32_t maxval)
{
    return run_pass((pass){.from = *from, .to = *to, .map = map, .maxval = maxval}, map_rows);
}

static bool weigh_colours(void *argument, int64_t first, int64_t end)
{
    const pass *whole = argument;
    float rgb[3][BLOCK];

    for (int64_t y = first; y < end; y++) {
        float *luma = view_row(&whole->to, 0, 0, y);
        for (int64_t x = 0; x < whole->from.size[AXIS_W]; x += BLOCK) {
            const int count = block_length(&whole->from, x);
            for (int c = 0; c < 3; c++)
                load(&whole->from, 3 * y + c, x, count, rgb[c]);
            for (int i = 0; i < count; i++)
                luma[x + i] = (float)(0.299 * rgb[0][i] + 0.587 * rgb[1][i] + 0.114 * rgb[2][i]);
        }
    }
    return true;
}

bool levels_luma(const conv_tensor *rgb, image *luma)
{
    const int64_t size[4] = {1, 1, rgb->size[AXIS_H], rgb->size[AXIS_W]};

    if (!luma->storage || memcmp(size, luma->view.size, sizeof size) != 0) {
        image_free(luma);
        if (!image_allocate(luma, CONV_F32, size, INT64_MAX))
            return false;
    }
    return parallel_for(size[AXIS_H], (int64_t)view_bytes(rgb), weigh_colours,
                        &(pass){.from = *rgb, .to = luma->view});
}
