/*
 * Filters that read one channel each, or a few: one vector of them, for a run of pixels along a
 * row. A pixel is loaded once for all the taps of a row that it lies under.
 */
#include "kernels/sink.h"

enum { MAX_PIXELS = 16, MAX_TAPS = 7 };

/* Constants of one specialisation. */
typedef struct shape {
    int taps, stride, pixels;
    bool permutes;
} shape;

/* The pixels of a row of taps, for one block of outputs. */
typedef struct window {
    uintptr_t pixels;
    ptrdiff_t step, begin, end;
} window;

INLINE void add_row(shape s, vec *sums, window w, const float *weights, const int32_t *lanes)
{
    vec held[MAX_TAPS];
    UNROLLED_FOR (int tap = 0; tap < s.taps; tap++)
        held[tap] = vec_load(weights + tap * LANES);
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
                    sums[p] = vec_add_product(sums[p], x, held[tap]);
            }
        }
        pixel = opaque((const float *)((uintptr_t)pixel + w.step));
    }
}

INLINE void sum_block(shape s, const convi_depthwise_pass *pass, ptrdiff_t v, ptrdiff_t x,
                      ptrdiff_t count, vec *sums)
{
    const float *bias = pass->weights + v * pass->weights_step;
    const ptrdiff_t step = pass->in_step * (ptrdiff_t)sizeof(float), first = x * s.stride;
    const ptrdiff_t needed = (count - 1) * s.stride + s.taps;
    const ptrdiff_t channels = s.permutes ? pass->channels : 1;
    const uintptr_t offset = (uintptr_t)first * step + pass->vectors[v].channel * sizeof(float);

    UNROLLED_FOR (int p = 0; p < s.pixels; p++)
        sums[p] = vec_load(bias);
    for (const convi_tap_row *row = pass->rows; row < pass->rows + pass->row_count; row++) {
        window w = {row->pixels + offset, step, row->begin - first,
                    row->end - first < needed ? row->end - first : needed};
        /* A single lane cannot hold a group, so it steps through the channels. */
        for (ptrdiff_t c = 0; c < channels; c++, w.pixels += LANES == 1 ? sizeof(float) : 0)
            add_row(s, sums, w, bias + row->weights + c * s.taps * LANES,
                    s.permutes ? pass->lanes + (v * channels + c) * LANES : NULL);
    }
}

INLINE void store_block(shape s, const convi_depthwise_pass *pass, const convi_filter_vector *v,
                        ptrdiff_t x, ptrdiff_t count, vec *sums)
{
    const ptrdiff_t out_step = pass->out_step, residual_step = pass->residual_step;
    ptrdiff_t out_at = x * out_step + v->filter, residual_at = x * residual_step + v->filter;
    const int part = s.permutes ? (int)v->filters % LANES : 0;
    const float *residual = pass->sink.residual;
    float *out = pass->sink.out;
    if (residual) {
        UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
            if (p >= count)
                break;
            sums[p] = vec_add(sums[p], load_lanes(residual + residual_at, part));
            residual_at = opaque_index(residual_at + residual_step);
        }
    }
    clamp_sums(&pass->sink, sums, s.pixels);
    UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
        if (__builtin_expect(p >= count, 0))
            break;
        store_lanes(out + out_at, sums[p], part);
        out_at = opaque_index(out_at + out_step);
    }
}

/* Blocks are of nearly equal widths: a narrow one cannot hide the latency of its sums. */
INLINE void run_pass(shape s, const convi_depthwise_pass *pass)
{
    const ptrdiff_t blocks = (pass->width + s.pixels - 1) / s.pixels;
    const ptrdiff_t narrow = pass->width / blocks, wider = pass->width % blocks;

    for (ptrdiff_t block = 0, x = 0; block < blocks; block++) {
        const ptrdiff_t count = narrow + (block < wider);
        for (ptrdiff_t v = 0; v < pass->vector_count; v++) {
            vec sums[MAX_PIXELS];
            sum_block(s, pass, v, x, count, sums);
            store_block(s, pass, pass->vectors + v, x, count, sums);
        }
        x += count;
    }
}

#define DEFINE(taps, stride, pixels, permutes)                                                     \
    static void run_##taps##_##stride##_##permutes(const convi_depthwise_pass *pass)               \
    {                                                                                              \
        run_pass((shape){taps, stride, pixels, permutes}, pass);                                   \
    }
DEPTHWISE_BLOCKS(DEFINE)

#define LIST(taps, stride, pixels, permutes)                                                       \
    {run_##taps##_##stride##_##permutes, taps, stride, permutes},
const convi_depthwise_kernel ISA_NAME(depthwise)[] = {DEPTHWISE_BLOCKS(LIST){NULL, 0, 0, false}};
