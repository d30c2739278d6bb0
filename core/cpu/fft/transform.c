/* Plans a 2-D FFT: the radix of each pass, the twiddle factors, and the layout of its planes. */
#include "cpu/fft/transform.h"

#include "base/arith.h"

#include <string.h>

static const double TWO_PI = 6.283185307179586;

/* Radix 8 spills from 16 registers, and loses 8% on Zen 3. With AVX-512 it gains 4% on Zen 5. */
static void choose_passes(const convi_kernels *kernels, ptrdiff_t points, convi_fft_axis *axis)
{
    *axis = (convi_fft_axis){.points = points};
    for (ptrdiff_t left = points; left > 1; axis->passes++) {
        const bool by_eight = left == 8 || (kernels->lanes >= 16 && left > 16);
        const int radix = left % 5 == 0 ? 5 : left % 3 == 0 ? 3 : by_eight ? 8 : 4;
        left /= radix;
        axis->pass[axis->passes] = (convi_fft_pass){radix, left, NULL};
    }
}

/* Returns arg(c) / (2 pi) for a block's modulus z^n - c. `turns` is that of the whole axis. */
static double block_turns(const convi_fft_axis *axis, int pass, ptrdiff_t block, double turns)
{
    const ptrdiff_t first = block * axis->pass[pass].radix * axis->pass[pass].gap;
    for (int i = 0; i < pass; i++) {
        const int radix = axis->pass[i].radix;
        turns = (turns - (double)(first / axis->pass[i].gap % radix)) / radix;
    }
    return turns;
}

/* Writes fewer than `points` complex numbers. */
static void fill_twiddles(convi_fft_axis *axis, double turns, int element_bytes, char *to)
{
    for (int i = turns == 0 && axis->passes > 1; i < axis->passes; i++) {
        convi_fft_pass *pass = &axis->pass[i];
        pass->twiddles = to;
        for (ptrdiff_t block = 0; block < axis->points / (pass->radix * pass->gap); block++) {
            const double angle = TWO_PI * block_turns(axis, i, block, turns) / pass->radix;
            for (int r = 1; r < pass->radix; r++) {
                const double pair[2] = {cos(angle * r), sin(angle * r)};
                const float rounded[2] = {(float)pair[0], (float)pair[1]};
                memcpy(to, element_bytes == sizeof(float) ? (const void *)rounded : pair,
                       2 * element_bytes);
                to += 2 * element_bytes;
            }
        }
    }
}

void convi_fft_set_planes(const convi_fft_kernels *kernels, const convi_tiling *tiling,
                          convi_fft *fft)
{
    /* An odd number of vectors spreads the inputs of a butterfly over the sets of the cache. */
    const ptrdiff_t vector = convi_max(kernels->lanes, 8);
    fft->kernels = kernels;
    fft->y.points = tiling->height / 2;
    fft->x.points = tiling->width;
    fft->stride = (convi_div_up(tiling->width, vector) | 1) * vector;
    fft->plane_elements =
        convi_round_up(tiling->height * fft->stride, CONVI_LINE_FLOATS) + 5 * CONVI_LINE_FLOATS;
    fft->line_elements = 2 * kernels->lanes * tiling->width;
    fft->spectrum_elements =
        convi_round_up(tiling->height * tiling->width, CONVI_LINE_FLOATS) + 5 * CONVI_LINE_FLOATS;
}

void convi_fft_create(const conv_context *ctx, const convi_fft_kernels *kernels,
                      const convi_tiling *tiling, convi_zone *zone, convi_fft *fft)
{
    const int bytes = kernels->element_bytes;
    convi_fft_set_planes(kernels, tiling, fft);
    choose_passes(ctx->kernels, fft->y.points, &fft->y);
    choose_passes(ctx->kernels, fft->x.points, &fft->x);
    char *tables = convi_zone_allocate(zone, fft->y.points + fft->x.points, 2 * bytes);
    if (tables) {
        fill_twiddles(&fft->y, 0.25, bytes, tables);
        fill_twiddles(&fft->x, 0, bytes, tables + 2 * bytes * fft->y.points);
    }
}

convi_fft_ahead convi_fft_rows_ahead(const convi_layout *layout, const char *pixels, ptrdiff_t y,
                                     ptrdiff_t x, ptrdiff_t height, ptrdiff_t width)
{
    const ptrdiff_t top = convi_max(y, 0), rows = convi_min(y + height, layout->h) - top;
    const ptrdiff_t left = convi_max(x, 0), columns = convi_min(x + width, layout->w) - left;
    if (rows <= 0 || columns <= 0 || layout->w_stride < 1 ||
        layout->w_stride > CONVI_MAX_INTERLEAVE)
        return (convi_fft_ahead){0};
    return (convi_fft_ahead){(uintptr_t)(pixels + convi_byte_offset(layout, 0, 0, top, left)),
                             convi_byte_offset(layout, 0, 0, 1, 0),
                             convi_byte_offset(layout, 0, 0, 0, columns), rows};
}
