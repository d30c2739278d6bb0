/*
 * Separable filters, and pooling of planes. Each work-item slides down a column of the image into
 * a tile of ROWS rows, and then along a part of one of those. The results go through the tile once
 * more, so that they are stored row by row.
 */
#include "planes.cl"
#include "separable.h"

/* After 16 taps a window's registers are back in their places. */
#if IS_LONG
#define UNROLL_TAPS _Pragma("unroll 16")
#else
#define UNROLL_TAPS UNROLL_FIXED
#endif

/* Arguments cost a GPU nothing to read, provided that their indices are constants. */
#if IS_SHORT
typedef const float *weight_list;
#define WEIGHTS(job) (job).weights
#else
typedef global const float *weight_list;
#define WEIGHTS(job) AT(const float, weights)
#endif

/* Compensated sums keep their high parts in a second set of totals. */
#if COMPENSATES
#define TOTALS (2 * ROWS)
#else
#define TOTALS ROWS
#endif

/* `index` counts the taps that come in one run. */
INLINE void add_tap(int combination, float *totals, const float *window, float weight, int index)
{
    UNROLL
    for (int i = 0; i < ROWS; i++) {
        totals[i] = combined(combination, totals[i], window[i], weight);
        if (TOTALS > ROWS && index % 16 == 0)
            carry_into(totals + TOTALS - ROWS + i, totals + i);
    }
}

INLINE void start_totals(int combination, float *totals)
{
    UNROLL
    for (int i = 0; i < TOTALS; i++)
        totals[i] = neutral(combination);
}

INLINE float total_of(const float *totals, int i)
{
    return TOTALS > ROWS ? totals[TOTALS - ROWS + i] + totals[i] : totals[i];
}

INLINE void slide_down(float *totals, const separable_family *f, const source *s, column from,
                       int top, weight_list weights, float scale, bool is_inner)
{
    const int step = f->y.stride * f->y.spacing;
    for (int phase = 0; phase < f->y.pieces; phase++) {
        const piece rows = piece_of(&f->y, phase);
        const int y = top + rows.first * f->y.dilation;
        float window[ROWS];
        UNROLL
        for (int i = 1; i < ROWS; i++)
            window[i] = sample_below(s, from, y, (i - 1) * step, is_inner);
        UNROLL_TAPS
        for (int tap = 0; tap < rows.taps; tap++) {
            advance(window, sample_below(s, from, y, (tap + ROWS - 1) * step, is_inner));
            add_tap(f->forms.combination, totals, window,
                    f->forms.combination == WEIGH ? weights[rows.first + tap * f->y.phases] : scale,
                    tap);
        }
    }
}

INLINE void filter_column(local float *tile, const separable_family *f, const source *s, int top,
                          int x, weight_list weights, float scale)
{
    const int span = (ROWS - 1) * f->y.stride * f->y.spacing + (f->y.taps - 1) * f->y.dilation + 1;
    float totals[TOTALS];
    start_totals(f->forms.combination, totals);
    const column from = column_of(s, x);
    if (is_inner(s, from, top, span))
        slide_down(totals, f, s, from, top, weights, scale, true);
    else
        slide_down(totals, f, s, from, top, weights, scale, false);
    UNROLL
    for (int i = 0; i < ROWS; i++)
        tile[i * f->pitch + ITEM] = total_of(totals, i);
}

/* `samples` is where the first output meets the first of `taps` neighbouring taps. */
INLINE void slide_along(float *totals, const separable_family *f, local const float *samples,
                        int taps, weight_list weights)
{
    const int step = f->x.stride * f->x.spacing;
    for (int phase = 0; phase < min(f->x.phases, taps); phase++) {
        local const float *first = samples + phase * f->x.dilation;
        float window[ROWS];
        UNROLL
        for (int i = 1; i < ROWS; i++)
            window[i] = first[(i - 1) * step];
        UNROLL_TAPS
        for (int tap = 0; tap < (taps - phase + f->x.phases - 1) / f->x.phases; tap++) {
            advance(window, first[(tap + ROWS - 1) * step]);
            add_tap(f->forms.combination, totals, window,
                    f->forms.combination == WEIGH ? weights[phase + tap * f->x.phases] : 1, tap);
        }
    }
}

INLINE void put_column(const separable_family *f, const views *v, sink to, int top, int x,
                       local const float *results, bool is_whole)
{
    const float across = taps_within(x * f->x.stride - v->left, f->x.taps, f->x.dilation,
                                     v->counted_left, v->counted_right);
    /* The inverse of a whole window's count, in two positive parts, gives the quotient too. */
    const float count = across * f->y.taps * v->scale;
    const bool is_plain_sum = TOTALS == ROWS;
    const float high = (1 - 0x1p-20f) / count, low = fma(-high, count, 1) / count;
    UNROLL_FIXED
    for (int i = 0; i < ROWS; i++) {
        const int y = top + i * f->y.spacing;
        float value = results[i * f->pitch];

        if (f->forms.combination == AVERAGE && is_whole && is_plain_sum)
            value = fma(value, high, value * low);
        else if (f->forms.combination == AVERAGE)
            value = mean_of(value,
                            across * taps_within(y * f->y.stride - v->top, f->y.taps, f->y.dilation,
                                                 v->counted_top, v->counted_bottom),
                            v->scale);
        if (is_whole || y < v->out.h)
            put(&f->forms, v, to, i * f->y.spacing, value);
    }
}

/* Whether all of a band's outputs exist, and count all their rows. */
INLINE bool is_whole(const separable_family *f, const views *v, int top)
{
    const int bottom = top + (ROWS - 1) * f->y.spacing;
    return bottom < v->out.h &&
           (f->forms.combination != AVERAGE ||
            (top * f->y.stride - v->top >= v->counted_top &&
             bottom * f->y.stride - v->top + (f->y.taps - 1) * f->y.dilation < v->counted_bottom));
}

/* Along the rows, the pieces are runs of neighbouring taps. */
KERNEL separable(const separable_job job, OPERANDS, local float *tile)
{
    const separable_family f = FAMILY(job);
    const views v = job.views;
    uint n = get_group_id(0);
    const int left = split(&n, job.across) * f.width, top = band_top(&f.y, split(&n, job.bands));
    const int c = split(&n, job.channels);
    const source s = source_of(&f.forms, &v, AT(const uchar, in), n, c);
    const weight_list column_weights = WEIGHTS(job), row_weights = column_weights + f.y.taps;

    local float *own_row = tile + ITEM % ROWS * f.pitch;
    const int first = band_top(&f.x, ITEM / ROWS);
    float totals[TOTALS];
    start_totals(f.forms.combination, totals);
    for (int tap = 0; tap < f.x.taps; tap += f.x.piece) {
        filter_column(tile, &f, &s, top * f.y.stride - v.top,
                      left * f.x.stride - v.left + tap * f.x.dilation + ITEM, column_weights,
                      v.scale);
        SYNC();
        if (first < f.width)
            slide_along(totals, &f, own_row + first * f.x.stride, min(f.x.piece, f.x.taps - tap),
                        row_weights + tap);
        SYNC();
    }
    UNROLL
    for (int i = 0; i < ROWS; i++)
        totals[i] = total_of(totals, i);
    if (f.forms.combination == WEIGH)
        finish_sums(&f.forms, &v, totals, AT(const float, weights)[f.y.taps + f.x.taps + c]);
    UNROLL
    for (int i = 0; i < ROWS; i++)
        if (first < f.width)
            own_row[first + i * f.x.spacing] = totals[i];
    SYNC();

    const int x = left + ITEM;
    if (ITEM >= f.width || x >= v.out.w)
        return;
    const sink to = sink_of(&f.forms, &v, AT(uchar, out), AT(uchar, residual), n, c, top, x);

    if (IS_FIXED && is_whole(&f, &v, top))
        put_column(&f, &v, to, top, x, tile + ITEM, true);
    else
        put_column(&f, &v, to, top, x, tile + ITEM, false);
}
