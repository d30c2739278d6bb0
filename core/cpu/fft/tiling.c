/* The cost model that picks the tile size for overlap-save. */
#include "base/arith.h"
#include "cpu/fft/transform.h"
#include "cpu/tuning.h"

enum { MAX_SIDE = 1 << 15, MAX_SIZES = 64 };

/* In bytes. A job goes past the first two only where that saves much time. */
static const double WORKER_BUDGET = 6e6, SPECTRA_BUDGET = 48e6;
static const double MAX_MEMORY = PTRDIFF_MAX > INT32_MAX ? 8e9 : 1e9;
/* A tiling that fails is_compact() must be this much faster to be chosen. */
static const double COMPACT_GAIN = 1.13;

typedef struct tile_side {
    ptrdiff_t samples, outputs, tiles;
} tile_side;

/* The sizes worth trying along an axis: 1, 3 or 5 times a power of two, from `unit` up. */
static int list_sides(const convi_tiled_axis *axis, ptrdiff_t unit, tile_side *sides)
{
    int count = 0;
    for (ptrdiff_t odd = 1; odd <= 5; odd += 2)
        for (ptrdiff_t samples = odd * unit; samples <= MAX_SIDE; samples *= 2) {
            if (samples < axis->span)
                continue;
            ptrdiff_t outputs = (samples - axis->span) / axis->stride + 1;
            if (outputs < axis->outputs)
                outputs -= outputs % axis->multiple;
            if (outputs == 0)
                continue;
            sides[count++] = (tile_side){samples, outputs, convi_div_up(axis->outputs, outputs)};
            if (outputs >= axis->outputs)
                break;
        }
    return count;
}

/*
 * What a transform costs per sample, in multiply-adds, while `planes` are in use. Fitted to tiles
 * from 64x64 to 768x768 on Zen 3, whose L2 cache of 512 KB is the smallest that is common;
 * on Zen 5 for the passes of radix 3 or 5, and for planes of many megabytes; and on Skylake for
 * slow caches.
 */
static double transform_work(ptrdiff_t rows, ptrdiff_t columns, double planes)
{
    const double height = (double)rows, width = (double)columns;
    const int odd_passes =
        (rows % 3 == 0 || rows % 5 == 0) + (columns % 3 == 0 || columns % 5 == 0);
    const double spill = log2(planes * height * width * sizeof(float) / 400e3);
    return 11 + log2(height * width) + 64 / height + 128 / width + odd_passes +
           (convi_cpu_tuning()->has_slow_outer_caches ? 6 : 2.2) * fmax(spill, 0) +
           3 * fmax(spill - 4, 0);
}

double convi_fft_seconds(const convi_kernels *kernels, const convi_fft *fft)
{
    const ptrdiff_t height = 2 * fft->y.points, width = fft->x.points;
    return convi_cpu_seconds(kernels, (double)(height * width) * transform_work(height, width, 4));
}

static double seconds(const convi_kernels *kernels, const convi_fft_job *job, const tile_side *y,
                      const tile_side *x)
{
    const double height = (double)y->samples, width = (double)x->samples;
    const double tiles = (double)y->tiles * (double)x->tiles;
    const double transform = transform_work(y->samples, x->samples,
                                            (job->busy_planes + job->spectra) *
                                                kernels->fft->element_bytes / sizeof(float));
    const double work = (job->forwards + job->inverses + job->products / 10) * transform;
    return convi_cpu_seconds(kernels, height * width * (tiles * work + job->spectra * transform));
}

/* With room for a line in f64, a row, and the alignment of each part. */
static double worker_bytes(const convi_kernels *kernels, double planes, const convi_tiling *tiling)
{
    convi_fft fft;
    convi_fft_set_planes(kernels->fft, tiling, &fft);
    return kernels->fft->element_bytes * (planes * (double)fft.plane_elements +
                                          2 * (double)fft.line_elements + (double)fft.stride) +
           8 * CONVI_ALIGNMENT;
}

/* Whether a plan for two threads reserves under 8 MB per thread, spectra included. */
static bool is_compact(const convi_fft_job *job, double plane_bytes, double reserved)
{
    return job->spare_planes == 0 ||
           2 * reserved + (job->spectra + job->spare_spectra + 1.1) * plane_bytes < 16e6;
}

convi_tiling convi_fft_tiling(const convi_kernels *kernels, const convi_fft_job *job)
{
    const ptrdiff_t unit = convi_max(kernels->lanes, 4);
    tile_side heights[MAX_SIZES], widths[MAX_SIZES];
    const int height_count = list_sides(&job->y, 2 * unit, heights);
    const int width_count = list_sides(&job->x, unit, widths);

    convi_tiling best = {0};
    double min_excess = INFINITY, min_score = INFINITY;
    for (int i = 0; i < height_count * width_count; i++) {
        const tile_side *y = &heights[i / width_count], *x = &widths[i % width_count];
        const double plane = kernels->fft->element_bytes * (double)y->samples * (double)x->samples;
        if (plane * (job->planes + job->spectra) > MAX_MEMORY)
            continue;
        const convi_tiling tiling = {y->samples,
                                     x->samples,
                                     y->outputs,
                                     x->outputs,
                                     y->tiles,
                                     x->tiles,
                                     seconds(kernels, job, y, x)};
        const double bytes = worker_bytes(kernels, job->planes, &tiling);
        const double reserved = worker_bytes(kernels, job->planes + job->spare_planes, &tiling);
        const double excess = fmax(1, reserved / fmax((double)job->workspace_limit, 1));
        /* Past a budget, twice the memory has to save a fifth of the time. */
        const double over_budget =
            fmax(bytes / WORKER_BUDGET, plane * job->spectra / SPECTRA_BUDGET);
        const double score = tiling.seconds * cbrt(fmax(1, over_budget)) *
                             (is_compact(job, plane, reserved) ? 1 : COMPACT_GAIN);
        if (excess < min_excess || (excess == min_excess && score < min_score)) {
            min_excess = excess;
            min_score = score;
            best = tiling;
        }
    }
    return best;
}
