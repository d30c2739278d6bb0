/* The register tile of dense layers: pixels times a panel of filters, at every height and width. */
#include "kernels/sink.h"

enum { MAX_PIXELS = 8, MAX_VECTORS = 4, UNROLL = 4 };

/* Constants of one specialisation. */
typedef struct shape {
    int pixels, vectors;
} shape;

/* How far a pass has come. It prefetches `step` bytes for every UNROLL inputs. */
typedef struct cursor {
    ptrdiff_t pixel;
    uintptr_t ahead, turn; /* At `turn` the next weights end, and the next input is asked for. */
    ptrdiff_t step;
} cursor;

/* Enough to fetch the next panel while two tiles use this one. */
INLINE int lines_ahead(int vectors)
{
    return (UNROLL * vectors * (int)sizeof(vec) / 2 + CONVI_CACHE_LINE - 1) / CONVI_CACHE_LINE;
}

INLINE void add_input(shape s, vec *sums, const float *const *inputs, ptrdiff_t i,
                      const float *weights)
{
    vec held[MAX_VECTORS];
    UNROLLED_FOR (int v = 0; v < s.vectors; v++)
        held[v] = vec_load(weights + v * LANES);
    UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
        const vec_factor x = vec_load_factor(inputs[p] + i);
        UNROLLED_FOR (int v = 0; v < s.vectors; v++)
            sums[p * s.vectors + v] = vec_add_scaled(sums[p * s.vectors + v], held[v], x);
    }
}

INLINE void sum_tile(shape s, const convi_gemm_pass *pass, cursor *at, vec *sums)
{
    const int width = s.vectors * LANES;
    const float *weights = pass->weights;
    const convi_segment *segment = pass->segments, *const end = segment + pass->segment_count;
    UNROLLED_FOR (int i = 0; i < s.pixels * s.vectors; i++)
        sums[i] = vec_load(pass->bias + i % s.vectors * LANES);
    const float *inputs[MAX_PIXELS];
    UNROLLED_FOR (int p = 0; p < s.pixels; p++)
        inputs[p] = opaque(pass->in + pass->in_at[at->pixel + p]);
    do {
        ptrdiff_t i = segment->offset;
        const ptrdiff_t last = i + segment->length, odd = i + (segment->length & (UNROLL - 1));
        for (; i != odd; i = opaque_index(i + 1), weights += width)
            add_input(s, sums, inputs, i, weights);
        for (; i != last; i = opaque_index(i + UNROLL), weights += UNROLL * width) {
            UNROLLED_FOR (int line = 0; line < lines_ahead(s.vectors); line++)
                prefetch_far(at->ahead + line * CONVI_CACHE_LINE);
            at->ahead += at->step;
            UNROLLED_FOR (int u = 0; u < UNROLL; u++)
                add_input(s, sums, inputs, i + u, weights + u * width);
        }
    } while (++segment != end);
}

INLINE void store_tile(shape s, const convi_gemm_pass *pass, ptrdiff_t first, vec *sums)
{
    const ptrdiff_t *out_at = pass->out_at + first, *residual_at = pass->residual_at + first;
    if (pass->filters < s.vectors * LANES) {
        float spilled[MAX_PIXELS * MAX_VECTORS * LANES];
        store_vectors(CONV_F32, spilled, sums, s.pixels * s.vectors);
        for (int p = 0; p < s.pixels; p++)
            ISA_NAME(drain)
        (&pass->sink, out_at[p], residual_at[p], spilled + p * s.vectors * LANES, pass->filters);
        return;
    }
    const float *residual = pass->sink.residual;
    float *out = pass->sink.out;
    if (residual) {
        UNROLLED_FOR (int i = 0; i < s.pixels * s.vectors; i++)
            sums[i] = vec_add(
                sums[i], vec_load(residual + residual_at[i / s.vectors] + i % s.vectors * LANES));
    }
    clamp_sums(&pass->sink, sums, s.pixels * s.vectors);
    UNROLLED_FOR (int p = 0; p < s.pixels; p++)
        store_vectors(CONV_F32, out + out_at[p], sums + p * s.vectors, s.vectors);
}

INLINE void run_tiles(shape s, const convi_gemm_pass *pass, cursor *from, ptrdiff_t tiles)
{
    cursor at = *from;
    for (; tiles > 0; tiles--, at.pixel += s.pixels) {
        vec sums[MAX_PIXELS * MAX_VECTORS];
        UNROLLED_FOR (int p = 0; p < s.pixels; p++)
            UNROLLED_FOR (int i = 0; i < s.vectors * (int)sizeof(vec); i += CONVI_CACHE_LINE)
                prefetch_near((uintptr_t)(pass->sink.out + pass->out_at[at.pixel + p]) + i);
        if (at.ahead >= at.turn) {
            at.ahead = pass->next_input.start;
            at.turn = UINTPTR_MAX;
        }
        sum_tile(s, pass, &at, sums);
        store_tile(s, pass, at.pixel, sums);
    }
    *from = at;
}

/* Shapes that this back end does not have compile to nothing. */
#define DEFINE(pixels, vectors)                                                                    \
    static void run_##pixels##x##vectors(const convi_gemm_pass *pass, cursor *at, ptrdiff_t tiles) \
    {                                                                                              \
        if ((vectors) <= GEMM_VECTORS && (pixels) <= GEMM_PIXELS(vectors))                         \
            run_tiles((shape){pixels, vectors}, pass, at, tiles);                                  \
    }
#define LIST(pixels, vectors) run_##pixels##x##vectors,
#define HEIGHTS(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v) X(7, v) X(8, v)
#define SHAPES(X) HEIGHTS(X, 1) HEIGHTS(X, 2) HEIGHTS(X, 3) HEIGHTS(X, 4)
SHAPES(DEFINE)

/* Tiles are of nearly equal heights: a low one cannot hide the latency of its sums. */
void ISA_NAME(gemm)(const convi_gemm_pass *pass)
{
    static void (*const runs[])(const convi_gemm_pass *, cursor *, ptrdiff_t) = {SHAPES(LIST)};
    const int vectors = (int)(pass->filters + LANES - 1) / LANES, most = GEMM_PIXELS(vectors);
    const int pixels = (int)pass->pixels, tiles = (pixels + most - 1) / most;
    const int low = pixels / tiles, taller = pixels % tiles;
    const convi_span weights = pass->next_weights, input = pass->next_input;
    const ptrdiff_t fastest = lines_ahead(vectors) * CONVI_CACHE_LINE;
    const ptrdiff_t step = (weights.bytes + input.bytes) * UNROLL / (pass->depth * tiles) + 1;

    cursor at = {0, weights.start, input.bytes > 0 ? weights.start + weights.bytes : UINTPTR_MAX,
                 step < fastest ? step : fastest};
    if (taller > 0)
        runs[(vectors - 1) * MAX_PIXELS + low](pass, &at, taller);
    runs[(vectors - 1) * MAX_PIXELS + low - 1](pass, &at, tiles - taller);
}
