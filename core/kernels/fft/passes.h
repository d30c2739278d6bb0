/*
 * Transforms of tiles, in the precision of kernels/isa.h. Vertical passes run along the rows
 * of a plane. Horizontal ones run on a strip of LANES rows, transposed into a line, so that no
 * butterfly needs a shuffle. Passes go depth first, which keeps all but the outermost in the L1
 * cache.
 */
#ifndef CONVI_KERNELS_FFT_PASSES_H
#define CONVI_KERNELS_FFT_PASSES_H

#include "kernels/fft/butterfly.h"

enum { MAX_RADIX = 8, POINT = 2 * LANES /* The elements of a point on a line. */ };

/* The compile-time constants that a pass is specialized for. */
typedef struct pass_variant {
    int radix;
    bool inverse, twiddled;
} pass_variant;

/* The strides, in elements, between the inputs of a butterfly and to their imaginary parts. */
typedef struct leg_strides {
    ptrdiff_t apart, imaginary;
} leg_strides;

INLINE cvec load_point(const real *from, ptrdiff_t imaginary)
{
    return (cvec){vec_keep(vec_load(from)), vec_keep(vec_load(from + imaginary))};
}

INLINE void store_point(real *to, ptrdiff_t imaginary, cvec a)
{
    vec_store(to, a.re);
    vec_store(to + imaginary, a.im);
}

INLINE void load_twiddles(pass_variant f, const real *twiddles, ptrdiff_t block, cvec *w)
{
    if (!f.twiddled)
        return;
    UNROLLED_FOR (int r = 1; r < f.radix; r++) {
        const real *at = twiddles + 2 * (block * (f.radix - 1) + r - 1);
        w[r] = (cvec){vec_set(at[0]), vec_set(at[1])};
    }
}

INLINE void load_legs(pass_variant f, const real *from, leg_strides at, const cvec *w, cvec *x)
{
    UNROLLED_FOR (int r = 0; r < f.radix; r++) {
        x[r] = load_point(from + r * at.apart, at.imaginary);
        if (f.inverse)
            x[r] = swapped(x[r]);
        else if (f.twiddled && r > 0)
            x[r] = times(x[r], w[r]);
    }
}

INLINE void store_legs(pass_variant f, real *to, leg_strides at, const cvec *w, const cvec *x)
{
    UNROLLED_FOR (int r = 0; r < f.radix; r++) {
        const cvec y = f.inverse && f.twiddled && r > 0 ? times(x[r], w[r]) : x[r];
        store_point(to + r * at.apart, at.imaginary, f.inverse ? swapped(y) : y);
    }
}

INLINE void butterfly(pass_variant f, const real *from, real *to, leg_strides at, const cvec *w)
{
    cvec x[MAX_RADIX];
    load_legs(f, from, at, w, x);
    dft(f.radix, x);
    store_legs(f, to, at, w, x);
}

/* One block of a vertical pass. Only the forward transform may read from another plane. */
typedef struct vertical_block {
    const convi_fft *fft;
    const convi_fft_pass *pass;
    ptrdiff_t index, columns;
    const real *from;
    real *to;
} vertical_block;

INLINE void vertical(pass_variant f, const vertical_block *b)
{
    const ptrdiff_t stride = b->fft->stride, gap = b->pass->gap, columns = b->columns;
    const leg_strides at = {gap * stride, b->fft->y.points * stride};
    const real *from = b->from + b->index * f.radix * at.apart;
    real *to = b->to + b->index * f.radix * at.apart;
    cvec w[MAX_RADIX];
    load_twiddles(f, b->pass->twiddles, b->index, w);
    for (ptrdiff_t row = 0; row < gap; row++, from += stride, to += stride)
        for (ptrdiff_t x = 0; x < columns; x += LANES)
            butterfly(f, (f.inverse ? to : from) + x, to + x, at, w);
}

INLINE void horizontal(pass_variant f, const convi_fft_pass *pass, ptrdiff_t gap, ptrdiff_t points,
                       real *line)
{
    const leg_strides at = {gap * POINT, LANES};
    const real *twiddles = pass->twiddles, *end = line + points * POINT;
    for (ptrdiff_t block = 0; line < end; block++, line += (f.radix - 1) * at.apart) {
        cvec w[MAX_RADIX];
        load_twiddles(f, twiddles, block, w);
        for (ptrdiff_t left = gap; left > 0; left--, line += POINT)
            butterfly(f, line, line, at, w);
    }
}

/* The first pass of the inverse transform, which multiplies the spectra on the way in. */
INLINE void multiply_pass(int radix, const convi_fft *fft, const real *tile, const real *kernel,
                          ptrdiff_t channels, real *line)
{
    const pass_variant f = {radix, true, true};
    const real *twiddles = fft->x.pass[fft->x.passes - 1].twiddles;
    const ptrdiff_t blocks = fft->x.points / radix, stride = fft->spectrum_elements;
    for (ptrdiff_t block = 0; block < blocks; block++) {
        cvec x[MAX_RADIX], w[MAX_RADIX];
        UNROLLED_FOR (int r = 0; r < radix; r++)
            x[r] = times(swapped(load_point(tile + r * POINT, LANES)),
                         load_point(kernel + r * POINT, LANES));
        for (ptrdiff_t at = stride; at < channels * stride; at += stride)
            UNROLLED_FOR (int r = 0; r < radix; r++)
                x[r] = sum(x[r], times(swapped(load_point(tile + at + r * POINT, LANES)),
                                       load_point(kernel + at + r * POINT, LANES)));
        dft(radix, x);
        load_twiddles(f, twiddles, block, w);
        store_legs(f, line, (leg_strides){POINT, LANES}, w, x);
        tile += radix * POINT, kernel += radix * POINT, line += radix * POINT;
    }
}

/* Calls CALL with a constant radix. */
#define BY_RADIX(radix, CALL)                                                                      \
    ((radix) == 4 ? CALL(4) : (radix) == 8 ? CALL(8) : (radix) == 3 ? CALL(3) : CALL(5))

__attribute__((noinline)) static void any_vertical(bool inverse, const vertical_block *block)
{
#define CALL(radix)                                                                                \
    (inverse ? vertical((pass_variant){radix, true, true}, block)                                  \
             : vertical((pass_variant){radix, false, true}, block))
    BY_RADIX(block->pass->radix, CALL);
#undef CALL
}

/* Here and in multiply(), the scalar back end is not worth the special cases. */
INLINE void horizontal_of(int radix, bool inverse, const convi_fft_pass *pass, ptrdiff_t points,
                          real *line)
{
    if (!pass->twiddles)
        horizontal((pass_variant){radix, inverse, false}, pass, pass->gap, points, line);
    else if (LANES > 1 && radix % 4 == 0 && !inverse && pass->gap == 1)
        horizontal((pass_variant){radix, inverse, true}, pass, 1, points, line);
    else
        horizontal((pass_variant){radix, inverse, true}, pass, pass->gap, points, line);
}

__attribute__((noinline)) static void any_horizontal(bool inverse, const convi_fft_pass *pass,
                                                     ptrdiff_t points, real *line)
{
#define CALL(radix)                                                                                \
    (inverse ? horizontal_of(radix, true, pass, points, line)                                      \
             : horizontal_of(radix, false, pass, points, line))
    BY_RADIX(pass->radix, CALL);
#undef CALL
}

__attribute__((noinline)) static void multiply(const convi_fft *fft, const convi_fft_product *p,
                                               ptrdiff_t strip)
{
    const real *tile = (const real *)p->tiles + strip * fft->line_elements;
    const real *kernel = (const real *)p->kernels + strip * fft->line_elements;
    const bool by_four = fft->x.pass[fft->x.passes - 1].radix == 4;
    if (LANES > 1 && p->channels == 1)
        by_four ? multiply_pass(4, fft, tile, kernel, 1, p->line)
                : multiply_pass(8, fft, tile, kernel, 1, p->line);
    else
        by_four ? multiply_pass(4, fft, tile, kernel, p->channels, p->line)
                : multiply_pass(8, fft, tile, kernel, p->channels, p->line);
}

INLINE void prefetch_rows(convi_fft_ahead *ahead, ptrdiff_t rows)
{
    for (; rows > 0 && ahead->rows > 0; rows--, ahead->rows--, ahead->at += ahead->stride_bytes)
        for (uintptr_t at = ahead->at & -(uintptr_t)CONVI_CACHE_LINE;
             at < ahead->at + ahead->length; at += CONVI_CACHE_LINE)
            prefetch_far(at);
}

/* The rows to prefetch after each horizontal pass and transposition. */
INLINE ptrdiff_t prefetch_rows_per_pass(const convi_fft *fft, const convi_fft_ahead *ahead)
{
    return ahead->rows / (fft->y.points / LANES * (fft->x.passes + 1)) + 1;
}

static void forward(const convi_fft *fft, const void *plane, void *work_plane, void *to,
                    const convi_fft_ahead *coming)
{
    real *work = work_plane, *spectrum = to;
    convi_fft_ahead ahead = coming ? *coming : (convi_fft_ahead){0};
    const ptrdiff_t share = prefetch_rows_per_pass(fft, &ahead);
    const ptrdiff_t stride = fft->stride, half = fft->y.points * stride, points = fft->x.points;
    ptrdiff_t done[CONVI_FFT_MAX_PASSES] = {0}; /* Blocks of each vertical pass. */
    for (ptrdiff_t y = 0; y < fft->y.points; y += LANES, spectrum += fft->line_elements) {
        for (int i = 0; i < fft->y.passes; i++) {
            const convi_fft_pass *pass = &fft->y.pass[i];
            for (; done[i] * pass->radix * pass->gap < y + LANES; done[i]++)
                any_vertical(false,
                             &(vertical_block){fft, pass, done[i], points, i ? work : plane, work});
        }
        for (ptrdiff_t x = 0; x < points; x += LANES) {
            vec_transpose(spectrum + x * POINT, POINT, work + y * stride + x, stride);
            vec_transpose(spectrum + x * POINT + LANES, POINT, work + half + y * stride + x,
                          stride);
        }
        prefetch_rows(&ahead, share);
        for (int i = 0; i < fft->x.passes; i++) {
            any_horizontal(false, &fft->x.pass[i], points, spectrum);
            prefetch_rows(&ahead, share);
        }
    }
}

static void inverse(const convi_fft *fft, const convi_fft_product *product, void *to)
{
    const ptrdiff_t stride = fft->stride, half = fft->y.points * stride, columns = product->columns;
    real *plane = to, *line = product->line;
    convi_fft_ahead ahead = product->ahead;
    const ptrdiff_t share = prefetch_rows_per_pass(fft, &ahead);
    ptrdiff_t done[CONVI_FFT_MAX_PASSES] = {0};
    for (ptrdiff_t y = 0; y < fft->y.points; y += LANES) {
        multiply(fft, product, y / LANES);
        prefetch_rows(&ahead, share);
        for (int i = fft->x.passes - 2; i >= 0; i--) {
            any_horizontal(true, &fft->x.pass[i], fft->x.points, line);
            prefetch_rows(&ahead, share);
        }
        for (ptrdiff_t x = 0; x < columns; x += LANES) {
            vec_transpose(plane + y * stride + x, stride, line + x * POINT, POINT);
            vec_transpose(plane + half + y * stride + x, stride, line + x * POINT + LANES, POINT);
        }
        prefetch_rows(&ahead, share);
        for (int i = fft->y.passes - 1; i >= 0; i--) {
            const convi_fft_pass *pass = &fft->y.pass[i];
            for (; (done[i] + 1) * pass->radix * pass->gap <= y + LANES; done[i]++)
                any_vertical(true, &(vertical_block){fft, pass, done[i], columns, plane, plane});
        }
    }
}

#endif
