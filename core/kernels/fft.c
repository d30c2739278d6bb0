/*
 * Transforms of tiles. Vertical passes run along the rows of a plane. Horizontal ones run on a
 * strip of LANES rows, transposed into a line, so that no butterfly needs a shuffle. Passes go
 * depth first, which keeps all but the outermost in the first cache.
 */
#include "kernels/butterfly.h"

enum { MAX_RADIX = 8, POINT = 2 * LANES /* The floats of a point on a line. */ };

/* Constants of one specialisation. */
typedef struct form {
    int radix;
    bool inverse, twiddled;
} form;

/* Where the legs of a butterfly lie, in floats. */
typedef struct legs {
    ptrdiff_t apart, imaginary;
} legs;

INLINE cvec load_point(const float *from, ptrdiff_t imaginary)
{
    return (cvec){vec_keep(vec_load(from)), vec_keep(vec_load(from + imaginary))};
}

INLINE void store_point(float *to, ptrdiff_t imaginary, cvec a)
{
    vec_store(to, a.re);
    vec_store(to + imaginary, a.im);
}

INLINE void load_twiddles(form f, const float *twiddles, ptrdiff_t block, cvec *w)
{
    if (!f.twiddled)
        return;
    UNROLLED_FOR (int r = 1; r < f.radix; r++) {
        const float *at = twiddles + 2 * (block * (f.radix - 1) + r - 1);
        w[r] = (cvec){vec_set(at[0]), vec_set(at[1])};
    }
}

INLINE void load_legs(form f, const float *from, legs at, const cvec *w, cvec *x)
{
    UNROLLED_FOR (int r = 0; r < f.radix; r++) {
        x[r] = load_point(from + r * at.apart, at.imaginary);
        if (f.inverse)
            x[r] = swapped(x[r]);
        else if (f.twiddled && r > 0)
            x[r] = times(x[r], w[r]);
    }
}

INLINE void store_legs(form f, float *to, legs at, const cvec *w, const cvec *x)
{
    UNROLLED_FOR (int r = 0; r < f.radix; r++) {
        const cvec y = f.inverse && f.twiddled && r > 0 ? times(x[r], w[r]) : x[r];
        store_point(to + r * at.apart, at.imaginary, f.inverse ? swapped(y) : y);
    }
}

INLINE void butterfly(form f, const float *from, float *to, legs at, const cvec *w)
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
    const float *from;
    float *to;
} vertical_block;

INLINE void vertical(form f, const vertical_block *b)
{
    const ptrdiff_t pitch = b->fft->pitch, gap = b->pass->gap, columns = b->columns;
    const legs at = {gap * pitch, b->fft->y.points * pitch};
    const float *from = b->from + b->index * f.radix * at.apart;
    float *to = b->to + b->index * f.radix * at.apart;
    cvec w[MAX_RADIX];
    load_twiddles(f, b->pass->twiddles, b->index, w);
    for (ptrdiff_t row = 0; row < gap; row++, from += pitch, to += pitch)
        for (ptrdiff_t x = 0; x < columns; x += LANES)
            butterfly(f, (f.inverse ? to : from) + x, to + x, at, w);
}

INLINE void horizontal(form f, const convi_fft_pass *pass, ptrdiff_t gap, ptrdiff_t points,
                       float *line)
{
    const legs at = {gap * POINT, LANES};
    const float *twiddles = pass->twiddles, *end = line + points * POINT;
    for (ptrdiff_t block = 0; line < end; block++, line += (f.radix - 1) * at.apart) {
        cvec w[MAX_RADIX];
        load_twiddles(f, twiddles, block, w);
        for (ptrdiff_t left = gap; left > 0; left--, line += POINT)
            butterfly(f, line, line, at, w);
    }
}

/* The first pass of the inverse transform, which multiplies the spectra on the way in. */
INLINE void multiply_pass(int radix, const convi_fft *fft, const float *tile, const float *kernel,
                          ptrdiff_t channels, float *line)
{
    const form f = {radix, true, true};
    const float *twiddles = fft->x.pass[fft->x.passes - 1].twiddles;
    const ptrdiff_t blocks = fft->x.points / radix, step = fft->spectrum_floats;
    for (ptrdiff_t block = 0; block < blocks; block++) {
        cvec x[MAX_RADIX], w[MAX_RADIX];
        UNROLLED_FOR (int r = 0; r < radix; r++)
            x[r] = times(swapped(load_point(tile + r * POINT, LANES)),
                         load_point(kernel + r * POINT, LANES));
        for (ptrdiff_t at = step; at < channels * step; at += step)
            UNROLLED_FOR (int r = 0; r < radix; r++)
                x[r] = sum(x[r], times(swapped(load_point(tile + at + r * POINT, LANES)),
                                       load_point(kernel + at + r * POINT, LANES)));
        dft(radix, x);
        load_twiddles(f, twiddles, block, w);
        store_legs(f, line, (legs){POINT, LANES}, w, x);
        tile += radix * POINT, kernel += radix * POINT, line += radix * POINT;
    }
}

/* Calls CALL with a constant radix. */
#define BY_RADIX(radix, CALL)                                                                      \
    ((radix) == 4 ? CALL(4) : (radix) == 8 ? CALL(8) : (radix) == 3 ? CALL(3) : CALL(5))

__attribute__((noinline)) static void any_vertical(bool inverse, const vertical_block *block)
{
#define CALL(radix)                                                                                \
    (inverse ? vertical((form){radix, true, true}, block)                                          \
             : vertical((form){radix, false, true}, block))
    BY_RADIX(block->pass->radix, CALL);
#undef CALL
}

/* Here and in multiply(), a single lane goes without the special cases, to save room. */
INLINE void horizontal_of(int radix, bool inverse, const convi_fft_pass *pass, ptrdiff_t points,
                          float *line)
{
    if (!pass->twiddles)
        horizontal((form){radix, inverse, false}, pass, pass->gap, points, line);
    else if (LANES > 1 && radix % 4 == 0 && !inverse && pass->gap == 1)
        horizontal((form){radix, inverse, true}, pass, 1, points, line);
    else
        horizontal((form){radix, inverse, true}, pass, pass->gap, points, line);
}

__attribute__((noinline)) static void any_horizontal(bool inverse, const convi_fft_pass *pass,
                                                     ptrdiff_t points, float *line)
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
    const float *tile = p->tiles + strip * fft->line_floats;
    const float *kernel = p->kernels + strip * fft->line_floats;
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
    for (; rows > 0 && ahead->rows > 0; rows--, ahead->rows--, ahead->at += ahead->pitch)
        for (uintptr_t at = ahead->at & -(uintptr_t)CONVI_CACHE_LINE;
             at < ahead->at + ahead->length; at += CONVI_CACHE_LINE)
            prefetch_far(at);
}

/* The rows to ask for after each horizontal pass and transposition. */
INLINE ptrdiff_t share_of(const convi_fft *fft, const convi_fft_ahead *ahead)
{
    return ahead->rows / (fft->y.points / LANES * (fft->x.passes + 1)) + 1;
}

static void forward(const convi_fft *fft, const float *plane, float *work, float *spectrum,
                    const convi_fft_ahead *coming)
{
    convi_fft_ahead ahead = coming ? *coming : (convi_fft_ahead){0};
    const ptrdiff_t share = share_of(fft, &ahead);
    const ptrdiff_t pitch = fft->pitch, half = fft->y.points * pitch, points = fft->x.points;
    ptrdiff_t done[CONVI_FFT_MAX_PASSES] = {0}; /* Blocks of each vertical pass. */
    for (ptrdiff_t y = 0; y < fft->y.points; y += LANES, spectrum += fft->line_floats) {
        for (int i = 0; i < fft->y.passes; i++) {
            const convi_fft_pass *pass = &fft->y.pass[i];
            for (; done[i] * pass->radix * pass->gap < y + LANES; done[i]++)
                any_vertical(false,
                             &(vertical_block){fft, pass, done[i], points, i ? work : plane, work});
        }
        for (ptrdiff_t x = 0; x < points; x += LANES) {
            vec_transpose(spectrum + x * POINT, POINT, work + y * pitch + x, pitch);
            vec_transpose(spectrum + x * POINT + LANES, POINT, work + half + y * pitch + x, pitch);
        }
        prefetch_rows(&ahead, share);
        for (int i = 0; i < fft->x.passes; i++) {
            any_horizontal(false, &fft->x.pass[i], points, spectrum);
            prefetch_rows(&ahead, share);
        }
    }
}

static void inverse(const convi_fft *fft, const convi_fft_product *product, float *plane)
{
    const ptrdiff_t pitch = fft->pitch, half = fft->y.points * pitch, columns = product->columns;
    float *line = product->line;
    convi_fft_ahead ahead = product->ahead;
    const ptrdiff_t share = share_of(fft, &ahead);
    ptrdiff_t done[CONVI_FFT_MAX_PASSES] = {0};
    for (ptrdiff_t y = 0; y < fft->y.points; y += LANES) {
        multiply(fft, product, y / LANES);
        prefetch_rows(&ahead, share);
        for (int i = fft->x.passes - 2; i >= 0; i--) {
            any_horizontal(true, &fft->x.pass[i], fft->x.points, line);
            prefetch_rows(&ahead, share);
        }
        for (ptrdiff_t x = 0; x < columns; x += LANES) {
            vec_transpose(plane + y * pitch + x, pitch, line + x * POINT, POINT);
            vec_transpose(plane + half + y * pitch + x, pitch, line + x * POINT + LANES, POINT);
        }
        prefetch_rows(&ahead, share);
        for (int i = fft->y.passes - 1; i >= 0; i--) {
            const convi_fft_pass *pass = &fft->y.pass[i];
            for (; (done[i] + 1) * pass->radix * pass->gap <= y + LANES; done[i]++)
                any_vertical(true, &(vertical_block){fft, pass, done[i], columns, plane, plane});
        }
    }
}

static bool exceeds(const convi_fft *fft, const float *plane, float limit)
{
    enum { ROWS = 8 };
    vec sums[ROWS];
    UNROLLED_FOR (int r = 0; r < ROWS; r++)
        sums[r] = vec_set(0);
    for (ptrdiff_t y = 0; y < 2 * fft->y.points; y += ROWS)
        for (ptrdiff_t x = 0; x < fft->x.points; x += LANES)
            UNROLLED_FOR (int r = 0; r < ROWS; r++) {
                const vec a = vec_load(plane + (y + r) * fft->pitch + x);
                sums[r] = vec_fma(a, a, sums[r]);
            }
    UNROLLED_FOR (int r = 1; r < ROWS; r++)
        sums[0] = vec_add(sums[0], sums[r]);
    return !(sum_of_lanes(sums[0]) < limit);
}

static void emit(const float *from, ptrdiff_t count, float bias, bool stream, float *to,
                 ptrdiff_t ahead)
{
    enum { LINE = CONVI_CACHE_LINE / sizeof(float) };
    ptrdiff_t x = 0;
    if (stream) { /* Only whole cache lines gain from it. */
        for (; x < count && (uintptr_t)(to + x) % CONVI_CACHE_LINE != 0; x++)
            to[x] = from[x] + bias;
        for (; x + LINE <= count; x += LINE)
            UNROLLED_FOR (int i = 0; i < LINE; i += LANES)
                vec_stream(to + x + i, vec_add(vec_load(from + x + i), vec_set(bias)));
    }
    for (; x + LANES <= count; x += LANES) {
        prefetch_far((uintptr_t)(to + x) + ahead);
        vec_store(to + x, vec_add(vec_load(from + x), vec_set(bias)));
    }
    if (LANES > 1 && x < count) {
        const int left = (int)(count - x);
        prefetch_far((uintptr_t)(to + count - 1) + ahead);
        vec_store_part(to + x, vec_add(vec_load_part(from + x, left), vec_set(bias)), left);
    }
}

const convi_fft_kernels ISA_NAME(fft) = {forward, inverse, exceeds, emit};
