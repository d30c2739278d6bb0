/*
 * Finds the largest magnitude code (backend/fft_error.h) in each window of a tile: exactly, by a
 * sliding maximum, or as a cheap lower bound from a few rows of each window.
 */
#include "base/arith.h"
#include "cpu/fft/convolve.h"

#include <string.h>

/*
 * The samples of a window that the cheap tests look at. Of uniform noise, that many are all too
 * small, or all positive, in about one window of 1e14 and 1e7.
 */
enum { MAGNITUDE_SAMPLES = 8, SIGN_SAMPLES = 24 };
enum { CACHED_ROWS = 8 }; /* Rows of codes that stay in the L1 cache for all their passes. */

/* A sliding maximum over `taps` codes that lie `stride` apart, in log2(taps) passes. */
static void sliding_max(const convi_band_kernels *kernels, uint16_t *codes, ptrdiff_t count,
                        ptrdiff_t taps, ptrdiff_t stride)
{
    for (ptrdiff_t covered = 1; covered < taps;) {
        const ptrdiff_t more = convi_min(covered, taps - covered);
        covered += more;
        count -= more * stride;
        kernels->max_shifted(codes, count, more * stride);
    }
}

/* Sets a row of codes to the maximum over the channels, and over `rows` taps from row `y` on. */
static int encode_rows(const convi_fft_tile *t, bool of_signs, ptrdiff_t y, ptrdiff_t rows,
                       uint16_t *codes)
{
    const convi_band_kernels *kernels = t->op->base.kernels->bands;
    const ptrdiff_t width = t->op->fft.x.points; /* Whole vectors. */
    int infinities = 0;
    memset(codes, 0, t->windows.stride * sizeof *codes);
    for (ptrdiff_t c = 0; c < t->op->channels; c++)
        for (ptrdiff_t row = 0; row < rows; row++) {
            convi_fft_read_row(t, c, y + row * t->op->problem.y.dilation, t->row);
            if (of_signs)
                kernels->mark_negative(t->row, width, codes);
            else
                infinities |= kernels->encode(t->row, width, codes);
        }
    return infinities;
}

/*
 * Takes the maximum over a window's width. Places where no window starts get the code of the row's
 * first window, so that whole rows can be summarized.
 */
static void horizontal_max(const convi_fft_tile *t, uint16_t *codes, ptrdiff_t rows)
{
    const convi_axis *axis = &t->op->problem.x;
    const ptrdiff_t stride = t->windows.stride;
    memset(codes + rows * stride, 0, CONVI_CODE_SLACK * sizeof *codes);
    sliding_max(t->op->base.kernels->bands, codes, rows * stride, axis->taps, axis->dilation);
    for (; rows > 0; rows--, codes += stride) {
        const uint16_t first = codes[0];
        for (ptrdiff_t x = t->windows.columns; x < stride; x++)
            codes[x] = first;
    }
}

static void clear_row_tail(const convi_fft_tile *t)
{
    memset(t->row + t->width, 0, (t->windows.stride - t->width) * sizeof *t->row);
}

/* The last tap of the windows in row `y`. A constant border tells nothing, so it is passed over. */
static ptrdiff_t last_useful_tap(const convi_fft_tile *t, ptrdiff_t y)
{
    const convi_problem *p = &t->op->problem;
    const ptrdiff_t rows_left = p->in.h - (t->y * p->y.stride - p->y.pad + y);
    return p->border == CONV_BORDER_CONSTANT && rows_left > 0
               ? convi_min((rows_left - 1) / p->y.dilation, p->y.taps - 1)
               : p->y.taps - 1;
}

/* The last rows of a window also lie in the windows below it, so few rows have to be read. */
static bool sampled_rows_reach(const convi_fft_tile *t, bool of_signs, unsigned code)
{
    const convi_problem *p = &t->op->problem;
    const ptrdiff_t dilation = p->y.dilation;
    const ptrdiff_t rows = convi_div_up(of_signs ? SIGN_SAMPLES : MAGNITUDE_SAMPLES,
                                        convi_div_up(p->x.taps, 2) * t->op->channels);
    ptrdiff_t count = 0;
    clear_row_tail(t);
    for (ptrdiff_t phase = 0; phase < convi_min(dilation, t->windows.rows); phase++)
        for (ptrdiff_t y = phase; y < t->windows.rows; y += dilation, count++) {
            const ptrdiff_t last = last_useful_tap(t, y), first = convi_max(last + 1 - rows, 0);
            y += first * dilation;
            encode_rows(t, of_signs, y, last + 1 - first, t->codes + count * t->windows.stride);
        }
    horizontal_max(t, t->codes, count);
    return t->op->base.kernels->bands->summarize(t->codes, count * t->windows.stride).min >= code;
}

bool convi_windows_reach(const convi_fft_tile *tile, unsigned code)
{
    return code == 0 || sampled_rows_reach(tile, false, code);
}

bool convi_windows_hold_negatives(const convi_fft_tile *tile)
{
    return sampled_rows_reach(tile, true, 1);
}

int convi_window_codes(const convi_fft_tile *tile)
{
    const convi_axis *axis = &tile->op->problem.y;
    const ptrdiff_t stride = tile->windows.stride;
    int infinities = 0;
    clear_row_tail(tile);
    for (ptrdiff_t top = 0; top < tile->height; top += CACHED_ROWS) {
        const ptrdiff_t end = convi_min(top + CACHED_ROWS, tile->height);
        for (ptrdiff_t y = top; y < end; y++)
            infinities |= encode_rows(tile, false, y, 1, tile->codes + y * stride);
        horizontal_max(tile, tile->codes + top * stride, end - top);
    }
    sliding_max(tile->op->base.kernels->bands, tile->codes, tile->height * stride, axis->taps,
                axis->dilation * stride);
    return infinities;
}
