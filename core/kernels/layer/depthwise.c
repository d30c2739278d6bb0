/*
 * The microkernel of depthwise and grouped layers. Its register tile is one vector of filters by
 * consecutive pixels of a row. Each input pixel is loaded once for all the horizontal taps that use
 * it. The tile then moves down a band of rows, and so finds most of its input in L1.
 */
#include "kernels/layer/epilogue.h"

enum { MAX_PIXELS = 16, MAX_TAPS = 7 };

/* The compile-time constants of one instantiation. */
typedef struct shape {
    int taps, stride, pixels;
    bool permutes;
} shape;

/* The input pixels under one row of taps, for one tile. Those outside [begin, end) are 0. */
typedef struct input_row {
    uintptr_t pixels;
    ptrdiff_t stride_bytes, begin, end;
} input_row;

/* Where a tile lies in its pass, and its number of pixels. */
typedef struct tile_position {
    ptrdiff_t vector, y, x, count;
} tile_position;

INLINE void add_row(shape s, vec *acc, input_row w, const float *weights, const int32_t *lanes)
{
    vec weight_vectors[MAX_TAPS];
    UNROLLED_FOR (int tap = 0; tap < s.taps; tap++)
        weight_vectors[tap] = vec_load(weights + tap * LANES);
    const vec_order order = s.permutes ? vec_load_order(lanes) : (vec_order){0};

    const float *pixel = (const float *)w.pixels;
    UNROLLED_FOR (int i = 0; i < (s.pixels - 1) * s.stride + s.taps; i++) {
        if (__builtin_expect(i >= w.end, 0))
            break;
        if (i >= CONVI_MAX_LEFT_PAD || __builtin_expect(i >= w.begin, 1)) {
            const vec x = s.permutes ? vec_permute(vec_load(pixel), order) : vec_load(pixel);
            UNROLLED_FOR (int tap = s.taps - 1; tap >= 0; tap--) {
                const int p = (i - tap) / s.stride;
                if (i >= tap && (i - tap) % s.stride == 0 && p < s.pixels)
                    acc[p] = vec_add_product(acc[p], x, weight_vectors[tap]);
            }
        }
        pixel = opaque((const float *)((uintptr_t)pixel + w.stride_bytes));
    }
}

INLINE void accumulate_tile(shape s, const convi_depthwise_pass *pass, tile_position at, vec *acc)
{
    const ptrdiff_t v = at.vector;
    const float *bias = pass->weights + v * pass->weights_stride;
    const ptrdiff_t stride_bytes = pass->x.in * (ptrdiff_t)sizeof(float), first = at.x * s.stride;
    const ptrdiff_t needed = (at.count - 1) * s.stride + s.taps;
    const ptrdiff_t channels = s.permutes ? pass->channels : 1;
    const uintptr_t offset =
        (uintptr_t)first * stride_bytes +
        ((uintptr_t)at.y * pass->y.in + pass->vectors[v].channel) * sizeof(float);

    UNROLLED_FOR (int p = 0; p < s.pixels; p++)
        acc[p] = vec_set(0);
    for (const convi_tap_row *row = pass->rows; row < pass->rows + pass->row_count; row++) {
        if (row->missing >> at.y & 1)
            continue;
        input_row w = {row->pixels + offset, stride_bytes, row->begin - first,
                       row->end - first < needed ? row->end - first : needed};
        /* The scalar back end has nothing to permute, so it advances through the channels. */
        for (ptrdiff_t c = 0; c < channels; c++, w.pixels += LANES == 1 ? sizeof(float) : 0)
            add_row(s, acc, w, bias + row->weights + c * s.taps * LANES,
                    s.permutes ? pass->lanes + (v * channels + c) * LANES : NULL);
    }
    UNROLLED_FOR (int p = 0; p < s.pixels; p++)
        acc[p] = vec_add(acc[p], vec_load(bias));
}

INLINE void store_tile(shape s, const convi_depthwise_pass *pass, tile_position at, vec *acc)
{
    const convi_filter_vector *v = pass->vectors + at.vector;
    const ptrdiff_t out_stride = pass->x.out, residual_stride = pass->x.residual;
    ptrdiff_t out_at = at.y * pass->y.out + at.x * out_stride + v->filter;
    ptrdiff_t residual_at = at.y * pass->y.residual + at.x * residual_stride + v->filter;
    const int part = s.permutes ? (int)v->filters % LANES : 0;
    const float *residual = pass->epilogue.residual;
    float *out = pass->epilogue.out;
    if (residual) {
        UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
            if (p >= at.count)
                break;
            acc[p] = vec_add(acc[p], load_lanes(residual + residual_at, part));
            residual_at = opaque_index(residual_at + residual_stride);
        }
    }
    activate(&pass->epilogue, acc, s.pixels);
    UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
        if (__builtin_expect(p >= at.count, 0))
            break;
        store_lanes(out + out_at, acc[p], part);
        out_at = opaque_index(out_at + out_stride);
    }
}

/* Tiles have nearly equal widths: a narrow one cannot hide the latency of the multiply-adds. */
INLINE void run_pass(shape s, const convi_depthwise_pass *pass)
{
    const ptrdiff_t tiles = (pass->width + s.pixels - 1) / s.pixels;
    const ptrdiff_t narrow = pass->width / tiles, wider = pass->width % tiles;

    tile_position at = {0};
    for (ptrdiff_t tile = 0; tile < tiles; tile++, at.x += at.count) {
        at.count = narrow + (tile < wider);
        for (at.vector = 0; at.vector < pass->vector_count; at.vector++)
            for (at.y = 0; at.y < pass->height; at.y++) {
                vec acc[MAX_PIXELS];
                accumulate_tile(s, pass, at, acc);
                store_tile(s, pass, at, acc);
            }
    }
}

#define DEFINE(taps, stride, pixels, permutes)                                                     \
    static void run_##taps##_##stride##_##permutes(const convi_depthwise_pass *pass)               \
    {                                                                                              \
        run_pass((shape){taps, stride, pixels, permutes}, pass);                                   \
    }
DEPTHWISE_TILES(DEFINE)

#define LIST(taps, stride, pixels, permutes)                                                       \
    {run_##taps##_##stride##_##permutes, taps, stride, permutes},
const convi_depthwise_kernel ISA_NAME(depthwise)[] = {DEPTHWISE_TILES(LIST){NULL, 0, 0, false}};
