/*
 * The register tile of dense layers: pixels times a panel of filters. Each pixel has a pointer of
 * its own: on Zen 4, addresses with an index cost a single vector of filters a fifth of its speed.
 */
#include "base/arith.h"
#include "kernels/layer/epilogue.h"

#include <limits.h>

enum {
    MAX_PIXELS = 8,
    MAX_VECTORS = 4,
    UNROLL = 4,
    LONG_SUM = 64,      /* On Zen 4, shorter sums lose by prefetching their output. */
    DEEP_SUM = 160,     /* On Skylake, shorter ones lose by prefetching their panel. */
    INPUT_AHEAD = 1024, /* Bytes. Short sums prefetch their input, for a tenth on Skylake. */
    LINE_FLOATS = CONVI_CACHE_LINE / sizeof(float)
};

/* Constants of one specialisation. */
typedef struct shape {
    int pixels, vectors;
    int fold; /* The inputs that are taken at once, each in a lane of its own: 1 or 2. */
} shape;

/* Tiles that lie `step` apart. They prefetch `rate` bytes for every UNROLL rows of weights. */
typedef struct tile_run {
    convi_steps pixels[MAX_PIXELS]; /* Of the first. */
    convi_steps step;               /* Among the inputs, from where the last segment ends. */
    ptrdiff_t tiles;
    uintptr_t ahead, turn; /* At `turn` one span ends, and the `next` is asked for. */
    ptrdiff_t rate;
    convi_span next;
} tile_run;

INLINE void move_inputs(shape s, const float **inputs, ptrdiff_t by)
{
    UNROLLED_FOR (int p = 0; p < s.pixels; p++)
        inputs[p] = opaque((const float *)((uintptr_t)inputs[p] + by * sizeof(float)));
}

/* Enough to fetch the next panel while two tiles use this one. Thin tiles have no loads spare. */
INLINE int lines_ahead(shape s)
{
    return s.vectors <= s.fold ? 0
                               : (UNROLL * s.vectors * LANES / 2 + LINE_FLOATS - 1) / LINE_FLOATS;
}

/* Few requests are repeated, since on Skylake each takes a buffer that the loads need. */
INLINE void prefetch_lines(uintptr_t from, int most, ptrdiff_t bytes)
{
    UNROLLED_FOR (int line = 0; line < most; line++) {
        if ((line == 1 || line == 4) &&
            __builtin_expect(bytes <= line * CONVI_CACHE_LINE, line == 1))
            return;
        prefetch_far(from + line * CONVI_CACHE_LINE);
    }
}

INLINE vec_factor load_factor(shape s, const float *from)
{
#if GEMM_PAIRED_VECTORS
    if (s.fold == 2)
        return vec_load_pair(from);
#endif
    (void)s;
    return vec_load_factor(from);
}

/* Row `row` of the weights, and the inputs that go with it. */
INLINE void add_row(shape s, vec *sums, const float *const *inputs, const float *weights, int row)
{
    vec held[MAX_VECTORS];
    UNROLLED_FOR (int v = 0; v < s.vectors; v++)
        held[v] = vec_load(weights + (row * s.vectors + v) * LANES);
    UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
#ifdef VEC_SCALES_FROM_MEMORY
        if (s.vectors == 1 && s.fold == 1) {
            sums[p] = vec_add_scaled_from(sums[p], held[0], inputs[p] + row);
            continue;
        }
#endif
        const vec_factor x = load_factor(s, inputs[p] + row * s.fold);
        UNROLLED_FOR (int v = 0; v < s.vectors; v++)
            sums[p * s.vectors + v] = vec_add_scaled(sums[p * s.vectors + v], held[v], x);
    }
}

/* One input of a pair whose other is not in the segment. */
INLINE void add_half_row(shape s, vec *sums, const float **inputs, const float *weights, int half)
{
#if GEMM_PAIRED_VECTORS
    UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
        const vec x = vec_set(*inputs[p]);
        UNROLLED_FOR (int v = 0; v < s.vectors; v++)
            sums[p * s.vectors + v] = vec_add_half_product(sums[p * s.vectors + v],
                                                           vec_load(weights + v * LANES), x, half);
    }
#endif
    (void)sums, (void)weights, (void)half;
    move_inputs(s, inputs, 1);
}

/* Whether to prefetch the panel into the first cache. Narrow vectors have no loads to spare. */
INLINE bool outgrows_cache(shape s, const convi_gemm_pass *pass)
{
    return LANES >= LINE_FLOATS && s.vectors == GEMM_VECTORS && pass->depth >= DEEP_SUM;
}

INLINE void add_rows(shape s, bool prefetches_panel, vec *sums, const float **inputs,
                     const float *weights, const float *last, uintptr_t *ahead, ptrdiff_t rate)
{
    const int width = s.vectors * LANES;
    for (; weights != last; weights = opaque(weights + UNROLL * width)) {
        prefetch_lines(*ahead, lines_ahead(s), rate);
        *ahead += lines_ahead(s) ? rate : 0;
        UNROLLED_FOR (int row = 0; row < UNROLL; row++) {
            if (prefetches_panel) {
                UNROLLED_FOR (int i = 0; i < width; i += LINE_FLOATS)
                    prefetch_near((uintptr_t)weights +
                                  ((row + UNROLL) * width + i) * sizeof(float));
            }
            add_row(s, sums, inputs, weights, row);
        }
        move_inputs(s, inputs, UNROLL * s.fold);
    }
}

/* After the last, one line is asked for again and again. */
INLINE void turn_to_next_span(tile_run *run)
{
    run->ahead = run->next.start;
    run->turn = run->next.start + run->next.bytes;
    run->rate = run->next.step;
    run->next = (convi_span){(uintptr_t)run, PTRDIFF_MAX, 0};
}

INLINE void sum_tile(shape s, const convi_gemm_pass *pass, tile_run *run, const float **inputs,
                     vec *sums)
{
    const int width = s.vectors * LANES, filters = width / s.fold;
    UNROLLED_FOR (int i = 0; i < s.pixels * s.vectors; i++)
        sums[i] = vec_set(0);
    if (lines_ahead(s) > 0 && __builtin_expect(run->ahead >= run->turn, 0))
        turn_to_next_span(run);
    uintptr_t ahead = run->ahead;
    const convi_segment *segment = pass->segments, *const end = segment + pass->segment_count;
    for (; segment != end; segment++) {
        const ptrdiff_t early = segment->first_weight & (s.fold - 1);
        const ptrdiff_t length = segment->length - early;
        const float *weights = pass->weights + (segment->first_weight + early) * filters;
        const float *odd = weights + (length & ((UNROLL - 1) * s.fold)) * filters;
        const float *last = weights + (length & -s.fold) * filters;
        move_inputs(s, inputs, segment->gap);
        if (early)
            add_half_row(s, sums, inputs, weights - width, 1);
        for (; weights != odd; weights = opaque(weights + width)) {
            add_row(s, sums, inputs, weights, 0);
            move_inputs(s, inputs, s.fold);
        }
        if (outgrows_cache(s, pass))
            add_rows(s, true, sums, inputs, weights, last, &ahead, run->rate);
        else
            add_rows(s, false, sums, inputs, weights, last, &ahead, run->rate);
        if (length & (s.fold - 1))
            add_half_row(s, sums, inputs, last, 0);
    }
    run->ahead = ahead;
}

/* The same tile with a lane for each filter. */
INLINE shape folded(shape s)
{
    return (shape){s.pixels, (s.vectors + s.fold - 1) / s.fold, 1};
}

INLINE void fold_sums(shape s, vec *sums)
{
#if GEMM_PAIRED_VECTORS
    const int vectors = folded(s).vectors, count = s.fold == 2 ? s.pixels * vectors : 0;
    UNROLLED_FOR (int i = 0; i < count; i++) {
        const int v = i % vectors * 2, from = i / vectors * s.vectors + v;
        sums[i] = vec_add_pairs(sums[from], sums[from + (v + 1 < s.vectors)]);
    }
#endif
    (void)s, (void)sums;
}

INLINE void store_tile(shape s, const tile_run *run, const convi_sink *sink, const float *bias,
                       int part, vec *sums)
{
    const int last = s.vectors - 1;
    if (sink->residual) {
        UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
            const float *residual = sink->residual + run->pixels[p].residual;
            UNROLLED_FOR (int v = 0; v < s.vectors; v++)
                sums[p * s.vectors + v] =
                    vec_add(sums[p * s.vectors + v],
                            load_lanes(residual + v * LANES, v == last ? part : 0));
        }
    }
    if (bias) {
        UNROLLED_FOR (int i = 0; i < s.pixels * s.vectors; i++)
            sums[i] = vec_add(sums[i], vec_load(bias + i % s.vectors * LANES));
    }
    clamp_sums(sink, sums, s.pixels * s.vectors);
    UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
        float *out = sink->out + run->pixels[p].out;
        UNROLLED_FOR (int v = 0; v < s.vectors; v++)
            store_lanes(out + v * LANES, sums[p * s.vectors + v], v == last ? part : 0);
    }
}

INLINE void prefetch_tile(shape s, const tile_run *run, const convi_sink *sink, bool residual)
{
    UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
        const float *pixel =
            residual ? sink->residual + run->pixels[p].residual : sink->out + run->pixels[p].out;
        UNROLLED_FOR (int i = 0; i < s.vectors * LANES; i += LINE_FLOATS)
            prefetch_near((uintptr_t)pixel + i * sizeof *pixel);
    }
}

INLINE void run_tiles(shape s, const convi_gemm_pass *pass, tile_run *run)
{
    CLAIM_REGISTERS();
    const int part = (int)(pass->filters & (LANES - 1));
    const float *inputs[MAX_PIXELS];
    UNROLLED_FOR (int p = 0; p < s.pixels; p++)
        inputs[p] = (const float *)((uintptr_t)pass->in + run->pixels[p].in * sizeof(float));
    convi_sink sink = pass->sink;
    for (ptrdiff_t left = run->tiles;;) {
        vec sums[MAX_PIXELS * MAX_VECTORS];
        if (sink.residual)
            prefetch_tile(folded(s), run, &sink, true);
        if (pass->depth >= LONG_SUM && sink.out != sink.residual)
            prefetch_tile(folded(s), run, &sink, false);
        if (LANES >= LINE_FLOATS && pass->depth < LONG_SUM) {
            UNROLLED_FOR (int p = 0; p < s.pixels; p++)
                prefetch_near((uintptr_t)inputs[p] + INPUT_AHEAD);
        }
        sum_tile(s, pass, run, inputs, sums);
        fold_sums(s, sums);
        store_tile(folded(s), run, &sink, pass->bias, part, sums);
        if (--left == 0)
            return;
        move_inputs(s, inputs, run->step.in);
        sink = convi_sink_at(sink, run->step.out, run->step.residual);
    }
}

/* Low tiles are for whole panels, and need 8 sums to gain anything. The rest compile to nothing. */
#define EXISTS(pixels, vectors, fold)                                                              \
    ((vectors) <= ((fold) == 1 ? GEMM_VECTORS : GEMM_PAIRED_VECTORS) &&                            \
     ((pixels) == GEMM_PIXELS(vectors) ||                                                          \
      ((vectors) == GEMM_VECTORS && (pixels) < GEMM_PIXELS(vectors) &&                             \
       (pixels) * (vectors) >= 8)))

INLINE bool exists(shape s)
{
    return EXISTS(s.pixels, s.vectors, s.fold);
}

#define DEFINE(pixels, vectors, fold)                                                              \
    static void run_##pixels##x##vectors##_##fold(const convi_gemm_pass *pass, tile_run *run)      \
    {                                                                                              \
        if (EXISTS(pixels, vectors, fold))                                                         \
            run_tiles((shape){pixels, vectors, fold}, pass, run);                                  \
    }
#define LIST(pixels, vectors, fold)                                                                \
    EXISTS(pixels, vectors, fold) ? run_##pixels##x##vectors##_##fold : NULL,
/* clang-format off */
#define HEIGHTS(X, v, f) \
    X(1, v, f) X(2, v, f) X(3, v, f) X(4, v, f) X(5, v, f) X(6, v, f) X(7, v, f) X(8, v, f)
#define SHAPES(X) \
    HEIGHTS(X, 1, 1) HEIGHTS(X, 2, 1) HEIGHTS(X, 3, 1) HEIGHTS(X, 4, 1) \
    HEIGHTS(X, 1, 2) HEIGHTS(X, 2, 2) HEIGHTS(X, 3, 2)
/* clang-format on */
SHAPES(DEFINE)

typedef void tile_kernel(const convi_gemm_pass *pass, tile_run *run);
static tile_kernel *const tile_kernels[] = {SHAPES(LIST)};

static void start_prefetching(shape s, const convi_gemm_pass *pass, tile_run *run)
{
    const convi_span weights = pass->next_weights, input = pass->next_input;
    const float rate = (float)(weights.bytes + input.bytes) * (float)(s.pixels * s.fold * UNROLL) /
                       (float)(pass->depth * pass->rows * pass->columns + 1);
    const float fastest = (float)(lines_ahead(s) * CONVI_CACHE_LINE);
    const ptrdiff_t even = (ptrdiff_t)(rate < fastest ? rate + 0.99f : fastest);
    run->next = (convi_span){weights.start, weights.bytes, weights.step ? weights.step : even};
    turn_to_next_span(run);
    if (input.bytes > 0)
        run->next = (convi_span){input.start, input.bytes, input.step ? input.step : even};
}

INLINE convi_steps add_steps(convi_steps a, convi_steps b, ptrdiff_t times)
{
    return (convi_steps){a.in + b.in * times, a.out + b.out * times,
                         a.residual + b.residual * times};
}

/* The way through the pixels of a pass. */
typedef struct walk {
    convi_steps next, step, wrap; /* `wrap` leads from past the end of a row to the next row. */
    ptrdiff_t pixels, columns, left_in_row;
} walk;

/* Rows that follow each other evenly are taken as one, and so is a column. */
INLINE walk start_walk(const convi_gemm_pass *pass)
{
    walk w = {.step = pass->columns > 1 ? pass->x : pass->y, .pixels = pass->rows * pass->columns};
    w.wrap = add_steps(pass->y, w.step, -pass->columns);
    w.left_in_row = w.columns =
        w.wrap.in || w.wrap.out || w.wrap.residual ? pass->columns : w.pixels;
    return w;
}

INLINE convi_steps take_pixels(walk *w, ptrdiff_t count)
{
    const convi_steps first = w->next;
    w->next = add_steps(first, w->step, count);
    w->pixels -= count;
    w->left_in_row -= count;
    if (w->left_in_row == 0) {
        w->next = add_steps(w->next, w->wrap, 1);
        w->left_in_row = w->columns;
    }
    return first;
}

/*
 * Takes the next tiles, and gives their height: the whole ones that the row holds, or else one.
 * The last three share out what is left, as a low one cannot hide the latency of its sums. Where
 * there is no kernel that low, the last pixel is repeated.
 */
INLINE int take_tiles(shape s, walk *w, tile_run *run)
{
    const int most = s.pixels, left = (int)convi_min(w->pixels, 3 * most);
    const int count = left <= most ? left : left <= 2 * most ? (left + 1) / 2 : (left + 2) / 3;
    const ptrdiff_t even = convi_min(convi_min(w->left_in_row, w->pixels - 2 * most - 1), INT_MAX);
    ROLLED_FOR (int p = 0; p < count; p++)
        run->pixels[p] = take_pixels(w, 1);
    run->tiles = even < 2 * most ? 1 : (int)even / most;
    if (run->tiles > 1)
        take_pixels(w, (run->tiles - 1) * most);
    ROLLED_FOR (s.pixels = count; !exists(s); s.pixels++)
        run->pixels[s.pixels] = run->pixels[count - 1];
    return s.pixels;
}

void ISA_NAME(gemm)(const convi_gemm_pass *pass)
{
    const int fold = GEMM_PAIRED_VECTORS && pass->paired ? 2 : 1;
    const int vectors = ((int)pass->filters * fold + LANES - 1) / LANES;
    const shape s = {GEMM_PIXELS(vectors), vectors, fold};
    tile_kernel *const *kernels =
        tile_kernels + ((fold - 1) * MAX_VECTORS + vectors - 1) * MAX_PIXELS;
    walk w = start_walk(pass);
    tile_run run; /* Too large to clear. */
    run.step = add_steps((convi_steps){0}, w.step, s.pixels);
    for (ptrdiff_t i = 0; i < pass->segment_count; i++)
        run.step.in -= pass->segments[i].gap + pass->segments[i].length;
    start_prefetching(s, pass, &run);
    while (w.pixels > 0)
        kernels[take_tiles(s, &w, &run) - 1](pass, &run);
}
