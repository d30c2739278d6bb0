#include "match/pyramid.h"

#include "kernels/kernels.h"

enum { TAPS = 4, BLOCK = 256, BAND = 16 };

static const double SECONDS_PER_SAMPLE = 0.5e-9; /* That is read, on Zen 3. */

typedef struct job {
    const conv_context *ctx;
    const convi_picture *from, *to;
} job;

static float smooth(float a, float b, float c, float d)
{
    return 0.125F * (a + d) + 0.375F * (b + c);
}

/* Columns `first` on of a row, any of which may lie outside the picture, but not all. */
static void load_row(const job *work, ptrdiff_t c, ptrdiff_t y, ptrdiff_t first, ptrdiff_t count,
                     float *to)
{
    const convi_layout *layout = &work->from->layout;
    const ptrdiff_t before = convi_max(-first, 0), end = convi_min(count, layout->w - first);
    const char *at = convi_pixel(work->from, c, convi_clamp(y, 0, layout->h - 1), first + before);
    work->ctx->kernels->line->load(layout->type, at, layout->w_step, end - before, to + before);
    for (ptrdiff_t x = 0; x < before; x++)
        to[x] = to[before];
    for (ptrdiff_t x = end; x < count; x++)
        to[x] = to[end - 1];
}

static void halve_block(const job *work, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x, ptrdiff_t count)
{
    float rows[TAPS][2 * BLOCK + 2], line[2 * BLOCK + 2];
    for (int tap = 0; tap < TAPS; tap++)
        load_row(work, c, 2 * y - 1 + tap, 2 * x - 1, 2 * count + 2, rows[tap]);
    for (ptrdiff_t i = 0; i < 2 * count + 2; i++)
        line[i] = smooth(rows[0][i], rows[1][i], rows[2][i], rows[3][i]);
    float *to = (float *)convi_pixel(work->to, c, y, x);
    for (ptrdiff_t i = 0; i < count; i++)
        to[i] = smooth(line[2 * i], line[2 * i + 1], line[2 * i + 2], line[2 * i + 3]);
}

static void halve_band(const void *argument, ptrdiff_t band, int worker)
{
    (void)worker;
    const job *work = argument;
    const convi_layout *to = &work->to->layout;
    for (ptrdiff_t y = band * BAND; y < convi_min((band + 1) * BAND, to->h); y++)
        for (ptrdiff_t c = 0; c < to->c; c++)
            for (ptrdiff_t x = 0; x < to->w; x += BLOCK)
                halve_block(work, c, y, x, convi_min(BLOCK, to->w - x));
}

static void pad_band(const void *argument, ptrdiff_t band, int worker)
{
    (void)worker;
    const job *work = argument;
    const convi_picture *to = work->to;
    const ptrdiff_t end = to->top + convi_min((band + 1) * BAND, to->layout.h);
    for (ptrdiff_t y = to->top + band * BAND; y < end; y++)
        for (ptrdiff_t c = 0; c < to->layout.c; c++)
            load_row(work, c, y, to->left, to->layout.w, (float *)convi_pixel(to, c, y, to->left));
}

/* `to` comes with its height, width and origin. */
static conv_status make(const conv_context *ctx, const convi_picture *from, convi_task *fill,
                        convi_array *memory, convi_picture *to)
{
    const ptrdiff_t c = from->layout.c, h = to->layout.h, w = to->layout.w;
    const conv_status status = convi_array_reserve(ctx, memory, c * h * w, sizeof(float));
    if (status != CONV_OK)
        return status;
    to->layout =
        (convi_layout){CONV_F32, CONV_HOST, 1, c, h, w, 0, c > 1 ? h * w : 0, h > 1 ? w : 0, w > 1};
    to->at = (convi_address){memory->items, 0};
    const double seconds = SECONDS_PER_SAMPLE * (double)convi_element_count(&from->layout);
    convi_parallel_for(ctx, convi_workers_for(ctx, seconds, 0, 0), convi_div_up(h, BAND), fill,
                       &(job){ctx, from, to});
    return CONV_OK;
}

conv_status convi_picture_halve(const conv_context *ctx, const convi_picture *from,
                                convi_array *memory, convi_picture *half)
{
    *half = (convi_picture){
        .layout = {.h = convi_div_up(from->layout.h, 2), .w = convi_div_up(from->layout.w, 2)}};
    return make(ctx, from, halve_band, memory, half);
}

conv_status convi_picture_pad(const conv_context *ctx, const convi_picture *from, ptrdiff_t rows,
                              ptrdiff_t columns, convi_array *memory, convi_picture *padded)
{
    *padded = (convi_picture){
        .layout = {.h = from->layout.h + 2 * rows, .w = from->layout.w + 2 * columns},
        .top = -rows,
        .left = -columns};
    return make(ctx, from, pad_band, memory, padded);
}

conv_status convi_pattern_halve(const conv_context *ctx, const convi_pattern *from,
                                ptrdiff_t channels, convi_pattern *half)
{
    convi_draft draft;
    const conv_status status = convi_draft_create(ctx, channels, convi_div_up(from->h, 2),
                                                  convi_div_up(from->w, 2), &draft);
    if (status != CONV_OK)
        return status;
    const ptrdiff_t area = draft.h * draft.w;
    for (ptrdiff_t i = 0; i < area; i++) {
        const ptrdiff_t top = i / draft.w * 2 - 1, left = i % draft.w * 2 - 1;
        draft.mask[i] = 1;
        for (int tap = 0; tap < TAPS * TAPS; tap++)
            draft.mask[i] &= convi_pattern_has(from, top + tap / TAPS, left + tap % TAPS);
        for (ptrdiff_t c = 0; c < channels && draft.mask[i]; c++) {
            float rows[TAPS];
            for (int tap = 0; tap < TAPS; tap++) {
                const float *at = from->values + (c * from->h + top + tap) * from->w + left;
                rows[tap] = smooth(at[0], at[1], at[2], at[3]);
            }
            draft.values[c * area + i] = smooth(rows[0], rows[1], rows[2], rows[3]);
        }
    }
    *half = convi_draft_finish(&draft);
    return CONV_OK;
}
