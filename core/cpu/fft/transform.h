/* Tiles for overlap-save: which size is cheapest, and the tables that transform one. */
#ifndef CONVI_TRANSFORM_H
#define CONVI_TRANSFORM_H

#include "backend/context.h"
#include "kernels/kernels.h"

/* Output i reads `span` samples from i * stride. */
typedef struct convi_tiled_axis {
    ptrdiff_t outputs, span, stride;
    ptrdiff_t multiple; /* Tiles step by a multiple of this many outputs. */
} convi_tiled_axis;

typedef struct convi_fft_job {
    convi_tiled_axis y, x;
    double forwards, inverses, products; /* At each place of a tile. */
    double spectra;                      /* Of kernels, which are prepared once. */
    double planes, busy_planes;          /* That a worker has, and that it uses all the time. */
    double spare_planes, spare_spectra;  /* More of each, which most data leaves untouched. */
    size_t workspace_limit;
} convi_fft_job;

typedef struct convi_tiling {
    ptrdiff_t height, width; /* Of a tile. 0 if the job is too large for any. */
    ptrdiff_t rows, columns; /* The outputs of one. */
    ptrdiff_t down, across;  /* How many cover the job. */
    double seconds;
} convi_tiling;

convi_tiling convi_fft_tiling(const convi_kernels *kernels, const convi_fft_job *job);

/* The tile of a task. Tasks that run side by side lie far apart, and share no cache lines. */
static inline ptrdiff_t convi_tile_of_task(ptrdiff_t task, ptrdiff_t tasks, int workers)
{
    const ptrdiff_t share = tasks / workers;
    return task < share * workers ? task % workers * share + task / workers : task;
}

/* What one transform costs. */
double convi_fft_seconds(const convi_kernels *kernels, const convi_fft *fft);

/* Sets the pitch and the sizes of planes, which need not be transformed. */
void convi_fft_set_planes(const convi_fft_kernels *kernels, const convi_tiling *tiling,
                          convi_fft *fft);

/* Sets all of `fft`. Returns its tables, for convi_free(); or NULL, with the message set. */
void *convi_fft_create(const conv_context *ctx, const convi_fft_kernels *kernels,
                       const convi_tiling *tiling, convi_fft *fft);

/* What a kernel is multiplied by, so that the two transforms together scale nothing. */
static inline double convi_fft_scale(const convi_fft *fft)
{
    return 1 / ((double)fft->y.points * (double)fft->x.points);
}

/* The part of a rectangle that lies in the image at `pixels`; nothing if its rows are sparse. */
convi_fft_ahead convi_fft_rows_ahead(const convi_layout *layout, const char *pixels, ptrdiff_t y,
                                     ptrdiff_t x, ptrdiff_t height, ptrdiff_t width);

/* Sets all of a plane to `value`, but for its first rows and columns. */
void convi_fft_pad(const convi_fft *fft, ptrdiff_t rows, ptrdiff_t columns, float value,
                   float *plane);

#endif
