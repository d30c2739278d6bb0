/*
 * The f32 GEMM microkernel, which multiplies MR pixels by a packed panel of NR filters, and its
 * records.
 *
 * Each pixel has its own pointer: on Zen 4, indexed addresses cost a tile that is one vector wide a
 * fifth of its speed.
 */
#include "base/arith.h"
#include "kernels/layer/epilogue.h"

#include <limits.h>

enum {
    MAX_MR = 8,
    MAX_VECTORS = 4,
    UNROLL = 4,
    PREFETCH_OUTPUT_DEPTH = 64, /* On Zen 4, a smaller K loses by prefetching the output. */
    PREFETCH_PANEL_DEPTH = 160, /* On Skylake, a smaller K loses by prefetching the panel. */
    /* The distance at which a small K prefetches its input. It gains a tenth on Skylake. */
    PREFETCH_INPUT_BYTES = 1024,
    PACKED_FILTERS = 8
};

/* The compile-time constants of one instantiation. NR is vectors * LANES / kr. */
typedef struct shape {
    int mr, vectors;
    int kr; /* 1, or 2 if each filter has two lanes, which take consecutive inputs. */
} shape;

/* Evenly spaced register tiles. They prefetch `rate` bytes for every UNROLL rows of weights. */
typedef struct tile_run {
    convi_operand_strides pixels[MAX_MR]; /* The offsets of the first tile's pixels. */
    /* To the next tile. `in` counts from the end of the last segment. */
    convi_operand_strides stride;
    ptrdiff_t tiles;
    uintptr_t ahead, range_end; /* The address to prefetch, and where `next` takes over. */
    ptrdiff_t rate;
    convi_prefetch_range next;
} tile_run;

INLINE void move_inputs(shape s, const float **inputs, ptrdiff_t by)
{
    UNROLLED_FOR (int p = 0; p < s.mr; p++)
        inputs[p] = opaque((const float *)((uintptr_t)inputs[p] + by * sizeof(float)));
}

/*
 * The cache lines to prefetch per UNROLL rows: enough to fetch the next panel while two tiles use
 * this one. Narrow tiles have no load slots to spare.
 */
INLINE int lines_ahead(shape s)
{
    return s.vectors <= s.kr
               ? 0
               : (UNROLL * s.vectors * LANES / 2 + CONVI_LINE_FLOATS - 1) / CONVI_LINE_FLOATS;
}

/* Stops early rather than prefetch a line twice: on Skylake, each takes a line fill buffer. */
INLINE void prefetch_lines(uintptr_t from, int max_lines, ptrdiff_t bytes)
{
    UNROLLED_FOR (int line = 0; line < max_lines; line++) {
        if ((line == 1 || line == 4) &&
            __builtin_expect(bytes <= line * CONVI_CACHE_LINE, line == 1))
            return;
        prefetch_far(from + line * CONVI_CACHE_LINE);
    }
}

INLINE vec_factor load_factor(shape s, const float *from)
{
#if GEMM_KR2_NR_VECTORS
    if (s.kr == 2)
        return vec_load_pair(from);
#endif
    (void)s;
    return vec_load_factor(from);
}

/* One rank-KR update: row `row` of the panel times the matching inputs. */
INLINE void add_row(shape s, vec *acc, const float *const *inputs, const float *weights, int row)
{
    vec weight_vectors[MAX_VECTORS];
    UNROLLED_FOR (int v = 0; v < s.vectors; v++)
        weight_vectors[v] = vec_load(weights + (row * s.vectors + v) * LANES);
    UNROLLED_FOR (int p = 0; p < s.mr; p++) {
#ifdef VEC_SCALES_FROM_MEMORY
        if (s.vectors == 1 && s.kr == 1) {
            acc[p] = vec_add_scaled_from(acc[p], weight_vectors[0], inputs[p] + row);
            continue;
        }
#endif
        const vec_factor x = load_factor(s, inputs[p] + row * s.kr);
        UNROLLED_FOR (int v = 0; v < s.vectors; v++)
            acc[p * s.vectors + v] = vec_add_scaled(acc[p * s.vectors + v], weight_vectors[v], x);
    }
}

/* For KR = 2, multiplies an input whose partner lies outside the segment. */
INLINE void add_half_row(shape s, vec *acc, const float **inputs, const float *weights, int half)
{
#if GEMM_KR2_NR_VECTORS
    UNROLLED_FOR (int p = 0; p < s.mr; p++) {
        const vec x = vec_set(*inputs[p]);
        UNROLLED_FOR (int v = 0; v < s.vectors; v++)
            acc[p * s.vectors + v] = vec_add_half_product(acc[p * s.vectors + v],
                                                          vec_load(weights + v * LANES), x, half);
    }
#endif
    (void)acc, (void)weights, (void)half;
    move_inputs(s, inputs, 1);
}

/* Whether to prefetch the panel into L1. Vectors under a cache line have no loads to spare. */
INLINE bool should_prefetch_panel(shape s, const convi_gemm_pass *pass)
{
    return LANES >= CONVI_LINE_FLOATS && s.vectors == GEMM_NR_VECTORS &&
           pass->depth >= PREFETCH_PANEL_DEPTH;
}

INLINE void add_rows(shape s, bool prefetches_panel, vec *acc, const float **inputs,
                     const float *weights, const float *last, uintptr_t *ahead, ptrdiff_t rate)
{
    const int width = s.vectors * LANES;
    for (; weights != last; weights = opaque(weights + UNROLL * width)) {
        prefetch_lines(*ahead, lines_ahead(s), rate);
        *ahead += lines_ahead(s) ? rate : 0;
        UNROLLED_FOR (int row = 0; row < UNROLL; row++) {
            if (prefetches_panel) {
                UNROLLED_FOR (int i = 0; i < width; i += CONVI_LINE_FLOATS)
                    prefetch_near((uintptr_t)weights +
                                  ((row + UNROLL) * width + i) * sizeof(float));
            }
            add_row(s, acc, inputs, weights, row);
        }
        move_inputs(s, inputs, UNROLL * s.kr);
    }
}

/* After the last range, one cached address is prefetched again and again, which saves a branch. */
INLINE void start_next_range(tile_run *run)
{
    run->ahead = run->next.start;
    run->range_end = run->next.start + run->next.bytes;
    run->rate = run->next.stride_bytes;
    run->next = (convi_prefetch_range){(uintptr_t)run, PTRDIFF_MAX, 0};
}

INLINE void accumulate_tile(shape s, const convi_gemm_pass *pass, tile_run *run,
                            const float **inputs, vec *acc)
{
    const int width = s.vectors * LANES, filters = width / s.kr;
    UNROLLED_FOR (int i = 0; i < s.mr * s.vectors; i++)
        acc[i] = vec_set(0);
    if (lines_ahead(s) > 0 && __builtin_expect(run->ahead >= run->range_end, 0))
        start_next_range(run);
    uintptr_t ahead = run->ahead;
    const convi_segment *segment = pass->segments, *const end = segment + pass->segment_count;
    for (; segment != end; segment++) {
        const ptrdiff_t early = segment->first_weight & (s.kr - 1);
        const ptrdiff_t length = segment->length - early;
        const float *weights =
            (const float *)pass->weights + (segment->first_weight + early) * filters;
        const float *odd = weights + (length & ((UNROLL - 1) * s.kr)) * filters;
        const float *last = weights + (length & -s.kr) * filters;
        move_inputs(s, inputs, segment->gap);
        if (early)
            add_half_row(s, acc, inputs, weights - width, 1);
        for (; weights != odd; weights = opaque(weights + width)) {
            add_row(s, acc, inputs, weights, 0);
            move_inputs(s, inputs, s.kr);
        }
        if (should_prefetch_panel(s, pass))
            add_rows(s, true, acc, inputs, weights, last, &ahead, run->rate);
        else
            add_rows(s, false, acc, inputs, weights, last, &ahead, run->rate);
        if (length & (s.kr - 1))
            add_half_row(s, acc, inputs, last, 0);
    }
    run->ahead = ahead;
}

/* The tile's shape after reduce_pairs(), with one lane for each filter. */
INLINE shape reduced(shape s)
{
    return (shape){s.mr, (s.vectors + s.kr - 1) / s.kr, 1};
}

INLINE void reduce_pairs(shape s, vec *acc)
{
    const int vectors = reduced(s).vectors, count = s.kr == 2 ? s.mr * vectors : 0;
    UNROLLED_FOR (int i = 0; i < count; i++) {
        const int v = i % vectors * 2, from = i / vectors * s.vectors + v;
        const vec a = acc[from], b = acc[from + (v + 1 < s.vectors)];
        acc[i] = vec_add(vec_evens(a, b), vec_odds(a, b));
    }
}

INLINE void store_tile(shape s, const tile_run *run, const convi_kernel_epilogue *epilogue,
                       const float *bias, int part, vec *acc)
{
    const int last = s.vectors - 1;
    if (epilogue->residual) {
        UNROLLED_FOR (int p = 0; p < s.mr; p++) {
            const float *residual = epilogue->residual + run->pixels[p].residual;
            UNROLLED_FOR (int v = 0; v < s.vectors; v++)
                acc[p * s.vectors + v] = vec_add(
                    acc[p * s.vectors + v], load_lanes(residual + v * LANES, v == last ? part : 0));
        }
    }
    if (bias) {
        UNROLLED_FOR (int i = 0; i < s.mr * s.vectors; i++)
            acc[i] = vec_add(acc[i], vec_load(bias + i % s.vectors * LANES));
    }
    activate(epilogue, acc, s.mr * s.vectors);
    UNROLLED_FOR (int p = 0; p < s.mr; p++) {
        float *out = epilogue->out + run->pixels[p].out;
        UNROLLED_FOR (int v = 0; v < s.vectors; v++)
            store_lanes(out + v * LANES, acc[p * s.vectors + v], v == last ? part : 0);
    }
}

INLINE void prefetch_tile(shape s, const tile_run *run, const convi_kernel_epilogue *epilogue,
                          bool residual)
{
    UNROLLED_FOR (int p = 0; p < s.mr; p++) {
        const float *pixel = residual ? epilogue->residual + run->pixels[p].residual
                                      : epilogue->out + run->pixels[p].out;
        UNROLLED_FOR (int i = 0; i < s.vectors * LANES; i += CONVI_LINE_FLOATS)
            prefetch_near((uintptr_t)pixel + i * sizeof *pixel);
    }
}

INLINE void run_tiles(shape s, const convi_gemm_pass *pass, tile_run *run)
{
    CLAIM_REGISTERS();
    const int part = (int)(pass->filters & (LANES - 1));
    const float *inputs[MAX_MR];
    UNROLLED_FOR (int p = 0; p < s.mr; p++)
        inputs[p] = (const float *)((uintptr_t)pass->in + run->pixels[p].in * sizeof(float));
    convi_kernel_epilogue epilogue = pass->epilogue;
    for (ptrdiff_t left = run->tiles;;) {
        vec acc[MAX_MR * MAX_VECTORS];
        if (epilogue.residual)
            prefetch_tile(reduced(s), run, &epilogue, true);
        if (pass->depth >= PREFETCH_OUTPUT_DEPTH && epilogue.out != epilogue.residual)
            prefetch_tile(reduced(s), run, &epilogue, false);
        if (LANES >= CONVI_LINE_FLOATS && pass->depth < PREFETCH_OUTPUT_DEPTH) {
            UNROLLED_FOR (int p = 0; p < s.mr; p++)
                prefetch_near((uintptr_t)inputs[p] + PREFETCH_INPUT_BYTES);
        }
        accumulate_tile(s, pass, run, inputs, acc);
        reduce_pairs(s, acc);
        store_tile(reduced(s), run, &epilogue, pass->bias, part, acc);
        if (--left == 0)
            return;
        move_inputs(s, inputs, run->stride.in);
        epilogue = convi_epilogue_at(epilogue, run->stride.out, run->stride.residual);
    }
}

/* MR remainders are instantiated only at full NR, and with at least 8 accumulators. */
#define EXISTS(mr, vectors, kr)                                                                    \
    ((vectors) <= ((kr) == 1 ? GEMM_NR_VECTORS : GEMM_KR2_NR_VECTORS) &&                           \
     ((mr) == GEMM_MR(vectors) ||                                                                  \
      ((vectors) == GEMM_NR_VECTORS && (mr) < GEMM_MR(vectors) && (mr) * (vectors) >= 8)))

INLINE bool exists(shape s)
{
    return EXISTS(s.mr, s.vectors, s.kr);
}

#define DEFINE(mr, vectors, kr)                                                                    \
    static void run_##mr##x##vectors##_##kr(const convi_gemm_pass *pass, tile_run *run)            \
    {                                                                                              \
        if (EXISTS(mr, vectors, kr))                                                               \
            run_tiles((shape){mr, vectors, kr}, pass, run);                                        \
    }
#define LIST(mr, vectors, kr) EXISTS(mr, vectors, kr) ? run_##mr##x##vectors##_##kr : NULL,
/* clang-format off */
#define EACH_MR(X, v, f) \
    X(1, v, f) X(2, v, f) X(3, v, f) X(4, v, f) X(5, v, f) X(6, v, f) X(7, v, f) X(8, v, f)
#define SHAPES(X) \
    EACH_MR(X, 1, 1) EACH_MR(X, 2, 1) EACH_MR(X, 3, 1) EACH_MR(X, 4, 1) \
    EACH_MR(X, 1, 2) EACH_MR(X, 2, 2) EACH_MR(X, 3, 2)
/* clang-format on */
SHAPES(DEFINE)

typedef void microkernel(const convi_gemm_pass *pass, tile_run *run);
static microkernel *const microkernels[] = {SHAPES(LIST)};

static void start_prefetching(shape s, const convi_gemm_pass *pass, tile_run *run)
{
    const convi_prefetch_range weights = pass->next_weights, input = pass->next_input;
    const float rate = (float)(weights.bytes + input.bytes) * (float)(s.mr * s.kr * UNROLL) /
                       (float)(pass->depth * pass->rows * pass->columns + 1);
    const float fastest = (float)(lines_ahead(s) * CONVI_CACHE_LINE);
    const ptrdiff_t even = (ptrdiff_t)(rate < fastest ? rate + 0.99f : fastest);
    run->next = (convi_prefetch_range){weights.start, weights.bytes,
                                       weights.stride_bytes ? weights.stride_bytes : even};
    start_next_range(run);
    if (input.bytes > 0)
        run->next = (convi_prefetch_range){input.start, input.bytes,
                                           input.stride_bytes ? input.stride_bytes : even};
}

INLINE convi_operand_strides add_strides(convi_operand_strides a, convi_operand_strides b,
                                         ptrdiff_t times)
{
    return (convi_operand_strides){a.in + b.in * times, a.out + b.out * times,
                                   a.residual + b.residual * times};
}

/* An iterator over the pixels of a pass, in row-major order. */
typedef struct pixel_cursor {
    convi_operand_strides next, stride;
    convi_operand_strides wrap; /* From past the end of a row to the next row. */
    ptrdiff_t pixels, columns, left_in_row;
} pixel_cursor;

/* Evenly spaced rows are merged into one, and so is a single column. */
INLINE pixel_cursor first_pixel(const convi_gemm_pass *pass)
{
    pixel_cursor w = {.stride = pass->columns > 1 ? pass->x : pass->y,
                      .pixels = pass->rows * pass->columns};
    w.wrap = add_strides(pass->y, w.stride, -pass->columns);
    w.left_in_row = w.columns =
        w.wrap.in || w.wrap.out || w.wrap.residual ? pass->columns : w.pixels;
    return w;
}

INLINE convi_operand_strides take_pixels(pixel_cursor *w, ptrdiff_t count)
{
    const convi_operand_strides first = w->next;
    w->next = add_strides(first, w->stride, count);
    w->pixels -= count;
    w->left_in_row -= count;
    if (w->left_in_row == 0) {
        w->next = add_strides(w->next, w->wrap, 1);
        w->left_in_row = w->columns;
    }
    return first;
}

/*
 * Takes all the whole tiles that the current row holds, or else one tile, and returns their MR. The
 * last three tiles divide the remaining pixels evenly, since a small MR cannot hide the latency of
 * the multiply-adds. If no microkernel has so small an MR, the last pixel is repeated.
 */
INLINE int take_tiles(shape s, pixel_cursor *w, tile_run *run)
{
    const int mr = s.mr, left = (int)convi_min(w->pixels, 3 * mr);
    const int count = left <= mr ? left : left <= 2 * mr ? (left + 1) / 2 : (left + 2) / 3;
    const ptrdiff_t even = convi_min(convi_min(w->left_in_row, w->pixels - 2 * mr - 1), INT_MAX);
    ROLLED_FOR (int p = 0; p < count; p++)
        run->pixels[p] = take_pixels(w, 1);
    run->tiles = even < 2 * mr ? 1 : (int)even / mr;
    if (run->tiles > 1)
        take_pixels(w, (run->tiles - 1) * mr);
    ROLLED_FOR (s.mr = count; !exists(s); s.mr++)
        run->pixels[s.mr] = run->pixels[count - 1];
    return s.mr;
}

INLINE void multiply(int kr, const convi_gemm_pass *pass)
{
    const int vectors = ((int)pass->filters * kr + LANES - 1) / LANES;
    const shape s = {GEMM_MR(vectors), vectors, kr};
    microkernel *const *kernels = microkernels + ((kr - 1) * MAX_VECTORS + vectors - 1) * MAX_MR;
    pixel_cursor w = first_pixel(pass);
    tile_run run; /* Too large to clear. */
    run.stride = add_strides((convi_operand_strides){0}, w.stride, s.mr);
    for (ptrdiff_t i = 0; i < pass->segment_count; i++)
        run.stride.in -= pass->segments[i].gap + pass->segments[i].length;
    start_prefetching(s, pass, &run);
    while (w.pixels > 0)
        kernels[take_tiles(s, &w, &run) - 1](pass, &run);
}

INLINE void *pack(int kr, const convi_gemm_weights *w, ptrdiff_t first, ptrdiff_t kc, float *panel)
{
    const ptrdiff_t width = convi_round_up(w->filters, LANES / kr);
    /* A few filters at a time: more, a power of two apart, would evict each other from L1. */
    for (ptrdiff_t begin = 0; begin < width; begin += PACKED_FILTERS)
        for (ptrdiff_t i = 0, c = first % w->channels, tap = first / w->channels; i < kc; i++) {
            const float *from = (const float *)w->first + c * w->taps + tap;
            float *row = panel + (i & -kr) * width + (i & (kr - 1));
            for (ptrdiff_t f = begin; f < convi_min(begin + PACKED_FILTERS, width); f++)
                row[f * kr] = f < w->filters ? from[f * w->filter_stride] : 0;
            if (++c == w->channels)
                c = 0, tap++;
        }
    return panel + convi_round_up(kc, kr) * width;
}

#define DEFINE_KR(kr)                                                                              \
    static void multiply_##kr(const convi_gemm_pass *pass)                                         \
    {                                                                                              \
        multiply(kr, pass);                                                                        \
    }                                                                                              \
    static void *pack_##kr(const convi_gemm_weights *w, ptrdiff_t first, ptrdiff_t kc,             \
                           void *panel)                                                            \
    {                                                                                              \
        return pack(kr, w, first, kc, panel);                                                      \
    }
#define F32_RECORD(KR, vectors)                                                                    \
    .in_type = CONV_F32, .weight_type = CONV_F32, .needs = VEC_NEEDS, .mr = GEMM_MR(vectors),      \
    .nr = (vectors)*LANES / (KR), .kr = (KR), .nr_unit = LANES / (KR), .pack = pack_##KR,          \
    .run = multiply_##KR

DEFINE_KR(1)
#if GEMM_KR2_NR_VECTORS
DEFINE_KR(2)
#define NARROW (&(const convi_gemm_kernel){F32_RECORD(2, GEMM_KR2_NR_VECTORS)})
#else
#define NARROW NULL
#endif

const convi_gemm_kernel ISA_NAME(gemm)[] = {{F32_RECORD(1, GEMM_NR_VECTORS), .narrow = NARROW},
                                            {0}};
