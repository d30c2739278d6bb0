/* Chooses the tile size for overlap-save, and plans its FFT. Filters and matching share this. */
#ifndef CONVI_CPU_FFT_TRANSFORM_H
#define CONVI_CPU_FFT_TRANSFORM_H

#include "backend/context.h"
#include "base/zone.h"
#include "kernels/kernels.h"

/* Output i reads `span` samples from i * stride. */
typedef struct convi_tiled_axis {
    ptrdiff_t outputs, span, stride;
    ptrdiff_t multiple; /* Tiles step by a multiple of this many outputs. */
} convi_tiled_axis;

typedef struct convi_fft_job {
    convi_tiled_axis y, x;
    double forwards, inverses, products; /* Transforms and products per tile. */
    double spectra;                      /* Spectra of kernels, which are prepared once. */
    double planes, busy_planes;          /* A worker's planes, and its working set. */
    double spare_planes, spare_spectra;  /* Reserved for hard data only. */
    size_t workspace_limit;
} convi_fft_job;

typedef struct convi_tiling {
    ptrdiff_t height, width; /* The tile size; 0 if the job is too large for any. */
    ptrdiff_t rows, columns; /* The outputs per tile. */
    ptrdiff_t down, across;  /* The number of tiles. */
    double seconds;
} convi_tiling;

convi_tiling convi_fft_tiling(const convi_kernels *kernels, const convi_fft_job *job);

/* The tile of a task. Tasks that run side by side lie far apart, and share no cache lines. */
static inline ptrdiff_t convi_tile_of_task(ptrdiff_t task, ptrdiff_t tasks, int workers)
{
    const ptrdiff_t share = tasks / workers;
    return task < share * workers ? task % workers * share + task / workers : task;
}

/* The estimated time of one transform. */
double convi_fft_seconds(const convi_kernels *kernels, const convi_fft *fft);

/* Sets only the layout of planes and spectra in `fft`, without the passes. */
void convi_fft_set_planes(const convi_fft_kernels *kernels, const convi_tiling *tiling,
                          convi_fft *fft);

/* Sets all of `fft`, with its twiddle factors in `zone`, whose status tells of a failure. */
void convi_fft_create(const conv_context *ctx, const convi_fft_kernels *kernels,
                      const convi_tiling *tiling, convi_zone *zone, convi_fft *fft);

/* The normalization, 1 / points, which is folded into the kernel. */
static inline double convi_fft_scale(const convi_fft *fft)
{
    return 1 / ((double)fft->y.points * (double)fft->x.points);
}

/* The rows to prefetch: a rectangle, clipped to the image. None if its samples lie far apart. */
convi_fft_ahead convi_fft_rows_ahead(const convi_layout *layout, const char *pixels, ptrdiff_t y,
                                     ptrdiff_t x, ptrdiff_t height, ptrdiff_t width);

/* Sets all of a plane to `value`, except for its first rows and columns. */
static inline void convi_fft_pad(const convi_fft *fft, ptrdiff_t rows, ptrdiff_t columns,
                                 real value, real *plane)
{
    const ptrdiff_t width = fft->x.points;
    for (ptrdiff_t y = columns < width ? 0 : rows; y < 2 * fft->y.points; y++)
        for (ptrdiff_t x = y < rows ? columns : 0; x < width; x++)
            plane[y * fft->stride + x] = value;
}

#endif
