/*
 * Separable filters, and pooling of planar images. Each work-item filters a column of the image
 * into a tile of ROWS rows in local memory, and then a run along one of those rows. The results are
 * transposed through the tile, so that the stores coalesce.
 */
#include "planes.cl"
#include "separable.h"

/* A window of 16 registers has rotated once in 16 taps, so this unrolling needs no moves. */
#if IS_LONG
#define UNROLL_TAPS _Pragma("unroll 16")
#else
#define UNROLL_TAPS UNROLL_SPECIALISED
#endif

/* Arguments cost a GPU nothing to read, provided that their indices are constants. */
#if IS_SHORT
typedef const float *weight_list;
#define WEIGHTS(args) (args).weights
#else
typedef global const float *weight_list;
#define WEIGHTS(args) AT(const float, weights)
#endif

/* Compensated sums keep their high parts in a second set of accumulators. */
#if COMPENSATES
#define ACC_COUNT (2 * ROWS)
#else
#define ACC_COUNT ROWS
#endif

/* `index` numbers the tap within its phase. */
INLINE void add_tap(int reducer, float *acc, const float *window, float weight, int index)
{
    UNROLL
    for (int i = 0; i < ROWS; i++) {
        acc[i] = accumulate(reducer, acc[i], window[i], weight);
        if (ACC_COUNT > ROWS && index % 16 == 0)
            fast_two_sum(acc + ACC_COUNT - ROWS + i, acc + i);
    }
}

INLINE void clear_accumulators(int reducer, float *acc)
{
    UNROLL
    for (int i = 0; i < ACC_COUNT; i++)
        acc[i] = identity(reducer);
}

INLINE float total_of(const float *acc, int i)
{
    return ACC_COUNT > ROWS ? acc[ACC_COUNT - ROWS + i] + acc[i] : acc[i];
}

INLINE void slide_down(float *acc, const separable_constants *f, const source *s, column from,
                       int top, weight_list weights, float scale, bool is_inner)
{
    const int stride = f->y.stride * f->y.spacing;
    for (int phase = 0; phase < f->y.tap_groups; phase++) {
        const tap_group rows = tap_group_of(&f->y, phase);
        const int y = top + rows.first * f->y.dilation;
        float window[ROWS];
        UNROLL
        for (int i = 1; i < ROWS; i++)
            window[i] = sample_below(s, from, y, (i - 1) * stride, is_inner);
        UNROLL_TAPS
        for (int tap = 0; tap < rows.taps; tap++) {
            advance(window, sample_below(s, from, y, (tap + ROWS - 1) * stride, is_inner));
            add_tap(f->traits.reducer, acc, window,
                    f->traits.reducer == WEIGHTED_SUM ? weights[rows.first + tap * f->y.phases]
                                                      : scale,
                    tap);
        }
    }
}

INLINE void filter_column(local float *tile, const separable_constants *f, const source *s, int top,
                          int x, weight_list weights, float scale)
{
    const int span = (ROWS - 1) * f->y.stride * f->y.spacing + (f->y.taps - 1) * f->y.dilation + 1;
    float acc[ACC_COUNT];
    clear_accumulators(f->traits.reducer, acc);
    const column from = column_of(s, x);
    if (is_inner(s, from, top, span))
        slide_down(acc, f, s, from, top, weights, scale, true);
    else
        slide_down(acc, f, s, from, top, weights, scale, false);
    UNROLL
    for (int i = 0; i < ROWS; i++)
        tile[i * f->row_stride + ITEM] = total_of(acc, i);
}

/* `samples` is where the first output meets the first of `taps` neighbouring taps. */
INLINE void slide_along(float *acc, const separable_constants *f, local const float *samples,
                        int taps, weight_list weights)
{
    const int stride = f->x.stride * f->x.spacing;
    for (int phase = 0; phase < min(f->x.phases, taps); phase++) {
        local const float *first = samples + phase * f->x.dilation;
        float window[ROWS];
        UNROLL
        for (int i = 1; i < ROWS; i++)
            window[i] = first[(i - 1) * stride];
        UNROLL_TAPS
        for (int tap = 0; tap < (taps - phase + f->x.phases - 1) / f->x.phases; tap++) {
            advance(window, first[(tap + ROWS - 1) * stride]);
            add_tap(f->traits.reducer, acc, window,
                    f->traits.reducer == WEIGHTED_SUM ? weights[phase + tap * f->x.phases] : 1,
                    tap);
        }
    }
}

INLINE void store_column(const separable_constants *f, const views *v, epilogue to, int top, int x,
                         local const float *results, bool is_whole)
{
    const float across = taps_within(x * f->x.stride - v->left, f->x.taps, f->x.dilation,
                                     v->counted_left, v->counted_right);
    /* Dividing by a whole window's count is two multiplications, by its reciprocal's parts. */
    const float count = across * f->y.taps * v->scale;
    const bool is_plain_sum = ACC_COUNT == ROWS;
    const float high = (1 - 0x1p-20f) / count, low = fma(-high, count, 1) / count;
    UNROLL_SPECIALISED
    for (int i = 0; i < ROWS; i++) {
        const int y = top + i * f->y.spacing;
        float value = results[i * f->row_stride];

        if (f->traits.reducer == AVERAGE && is_whole && is_plain_sum)
            value = fma(value, high, value * low);
        else if (f->traits.reducer == AVERAGE)
            value = mean_of(value,
                            across * taps_within(y * f->y.stride - v->top, f->y.taps, f->y.dilation,
                                                 v->counted_top, v->counted_bottom),
                            v->scale);
        if (is_whole || y < v->out.h)
            store_output(&f->traits, v, to, i * f->y.spacing, value);
    }
}

/* Whether all of a band's outputs exist, and count all their rows. */
INLINE bool is_whole(const separable_constants *f, const views *v, int top)
{
    const int bottom = top + (ROWS - 1) * f->y.spacing;
    return bottom < v->out.h &&
           (f->traits.reducer != AVERAGE ||
            (top * f->y.stride - v->top >= v->counted_top &&
             bottom * f->y.stride - v->top + (f->y.taps - 1) * f->y.dilation < v->counted_bottom));
}

/* In the horizontal pass, a tap group is a run of adjacent taps. */
KERNEL separable(const separable_args args, OPERANDS, local float *tile)
{
    const separable_constants f = CONSTANTS(args);
    const views v = args.views;
    uint n = get_group_id(0);
    const int left = fast_divmod(&n, args.across) * f.width,
              top = band_top(&f.y, fast_divmod(&n, args.bands));
    const int c = fast_divmod(&n, args.channels);
    const source s = source_of(&f.traits, &v, AT(const uchar, in), n, c);
    const weight_list column_weights = WEIGHTS(args), row_weights = column_weights + f.y.taps;

    local float *own_row = tile + ITEM % ROWS * f.row_stride;
    const int first = band_top(&f.x, ITEM / ROWS);
    float acc[ACC_COUNT];
    clear_accumulators(f.traits.reducer, acc);
    for (int tap = 0; tap < f.x.taps; tap += f.x.group_taps) {
        filter_column(tile, &f, &s, top * f.y.stride - v.top,
                      left * f.x.stride - v.left + tap * f.x.dilation + ITEM, column_weights,
                      v.scale);
        SYNC();
        if (first < f.width)
            slide_along(acc, &f, own_row + first * f.x.stride, min(f.x.group_taps, f.x.taps - tap),
                        row_weights + tap);
        SYNC();
    }
    UNROLL
    for (int i = 0; i < ROWS; i++)
        acc[i] = total_of(acc, i);
    if (f.traits.reducer == WEIGHTED_SUM)
        unscale_and_add_bias(&f.traits, &v, acc, AT(const float, weights)[f.y.taps + f.x.taps + c]);
    UNROLL
    for (int i = 0; i < ROWS; i++)
        if (first < f.width)
            own_row[first + i * f.x.spacing] = acc[i];
    SYNC();

    const int x = left + ITEM;
    if (ITEM >= f.width || x >= v.out.w)
        return;
    const epilogue to =
        epilogue_of(&f.traits, &v, AT(uchar, out), AT(uchar, residual), n, c, top, x);

    if (IS_SPECIALISED && is_whole(&f, &v, top))
        store_column(&f, &v, to, top, x, tile + ITEM, true);
    else
        store_column(&f, &v, to, top, x, tile + ITEM, false);
}
