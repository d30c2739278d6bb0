/*
 * Filters that read one channel each, or a few: one vector of them, for a run of pixels along a
 * row. A pixel is loaded once for all the taps of a row that it lies under.
 */
#include "kernels/sink.h"

/* On Zen 3, sliding over 32 pixels beat 8 and 16 by up to a tenth, from 32 to 144 channels. */
enum { MAX_PIXELS = 16, MAX_TAPS = 7, SLIDE_PIXELS = 32 };

/* Constants of one specialisation. */
typedef struct shape {
    int taps, stride, pixels;
    bool permutes;
    int sliding_rows; /* 0 if the sums stay in registers, and not the weights. */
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
    if (s.permutes && v->filters < LANES) {
        float spilled[MAX_PIXELS * LANES];
        store_vectors(CONV_F32, spilled, sums, s.pixels);
        for (ptrdiff_t p = 0; p < count; p++)
            ISA_NAME(drain)
        (&pass->sink, out_at + p * out_step, residual_at + p * residual_step, spilled + p * LANES,
         v->filters);
        return;
    }
    const float *residual = pass->sink.residual;
    float *out = pass->sink.out;
    if (residual) {
        UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
            if (p >= count)
                break;
            sums[p] = vec_add(sums[p], vec_load(residual + residual_at));
            residual_at = opaque_index(residual_at + residual_step);
        }
    }
    clamp_sums(&pass->sink, sums, s.pixels);
    UNROLLED_FOR (int p = 0; p < s.pixels; p++) {
        if (__builtin_expect(p >= count, 0))
            break;
        vec_store(out + out_at, sums[p]);
        out_at = opaque_index(out_at + out_step);
    }
}

/* The column of pixels that a 3x3 filter has come to, and all its weights. */
typedef struct slider {
    const float *rows[3];
    ptrdiff_t at, step;
    vec weights[3][3];
} slider;

/* Adds the column as taps `first` to `last` to the sums of those numbers, and moves on. */
INLINE void add_column(shape s, slider *k, int first, int last, vec *sums)
{
    UNROLLED_FOR (int row = 0; row < s.sliding_rows; row++) {
        const vec x = vec_load(k->rows[row] + k->at);
        UNROLLED_FOR (int tap = last; tap >= first; tap -= s.stride)
            sums[tap] = vec_add_product(sums[tap], x, k->weights[row][tap]);
    }
    k->at = opaque_index(k->at + k->step);
}

/* With so few taps, keeping the weights in registers halves the instructions. */
INLINE void slide(shape s, const convi_depthwise_pass *pass, ptrdiff_t v, ptrdiff_t x,
                  ptrdiff_t count)
{
    const float *bias = pass->weights + v * pass->weights_step;
    const ptrdiff_t first = x * s.stride, out_step = pass->out_step;
    const ptrdiff_t channel = pass->vectors[v].channel;
    const convi_sink sink = pass->sink;
    float *out = sink.out + channel + x * out_step;
    slider k = {.at = first * pass->in_step + channel, .step = pass->in_step};
    UNROLLED_FOR (int row = 0; row < s.sliding_rows; row++) {
        k.rows[row] = (const float *)pass->rows[row].pixels;
        UNROLLED_FOR (int tap = 0; tap < 3; tap++)
            k.weights[row][tap] = vec_load(bias + pass->rows[0].weights + (row * 3 + tap) * LANES);
    }

    vec sums[3] = {vec_load(bias)}; /* By the tap that each takes next. */
    if (first >= pass->rows[0].begin)
        add_column(s, &k, 0, 0, sums);
    else
        k.at += k.step;
    if (s.stride == 1) {
        sums[1] = sums[0], sums[0] = vec_load(bias);
        add_column(s, &k, 0, 1, sums);
    }
    const bool cut_short = first + (count - 1) * s.stride + 2 >= pass->rows[0].end;
    for (;; out += out_step) {
        if (s.stride == 2) {
            sums[1] = sums[0];
            add_column(s, &k, 1, 1, sums);
        }
        sums[2] = sums[1], sums[1] = sums[0], sums[0] = vec_load(bias);
        if (--count == 0)
            break;
        add_column(s, &k, 0, 2, sums);
        clamp_sums(&sink, sums + 2, 1);
        vec_store(out, sums[2]);
    }
    if (!cut_short)
        add_column(s, &k, 2, 2, sums);
    clamp_sums(&sink, sums + 2, 1);
    vec_store(out, sums[2]);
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
            if (s.sliding_rows) {
                slide(s, pass, v, x, count);
            } else {
                sum_block(s, pass, v, x, count, sums);
                store_block(s, pass, pass->vectors + v, x, count, sums);
            }
        }
        x += count;
    }
}

#define DEFINE(taps, stride, pixels, permutes)                                                     \
    static void run_##taps##_##stride##_##permutes(const convi_depthwise_pass *pass)               \
    {                                                                                              \
        run_pass((shape){taps, stride, pixels, permutes, 0}, pass);                                \
    }
DEPTHWISE_BLOCKS(DEFINE)

#define LIST(taps, stride, pixels, permutes)                                                       \
    {run_##taps##_##stride##_##permutes, taps, stride, permutes},
const convi_depthwise_kernel ISA_NAME(depthwise)[] = {DEPTHWISE_BLOCKS(LIST){NULL, 0, 0, false}};

#define DEFINE_SLIDING(stride)                                                                     \
    static void slide_##stride(const convi_depthwise_pass *pass)                                   \
    {                                                                                              \
        if (pass->row_count == 3)                                                                  \
            run_pass((shape){3, stride, SLIDE_PIXELS, false, 3}, pass);                            \
        else                                                                                       \
            run_pass((shape){3, stride, SLIDE_PIXELS, false, 2}, pass);                            \
    }
DEFINE_SLIDING(1)
DEFINE_SLIDING(2)

const convi_depthwise_kernel ISA_NAME(sliding)[] = {{slide_1, 3, 1, false}, {slide_2, 3, 2, false}};
