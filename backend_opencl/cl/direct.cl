/*
 * Direct convolution for few channels. A work-group loads a tile of one channel at a time into
 * local memory. Each work-item accumulates a column of ROWS outputs for FILTERS filters.
 */
#include "direct.h"
#include "planes.cl"

#if IS_SMALL
#define UNROLL_COLUMNS UNROLL
#else
#define UNROLL_COLUMNS ROLLED
#endif

/* Compensated sums keep their high parts in a second set of accumulators. */
#if COMPENSATES
#define ACC_SETS 2
#else
#define ACC_SETS 1
#endif
#define ACC_ROWS (ACC_SETS * FILTERS)

typedef struct tile {
    local float *samples;
    int rows, stride;
    int top, left, row_stride, column_stride; /* In the image. */
} tile;

INLINE void load_column(const source *s, const tile *to, column from, bool is_inner)
{
    UNROLL_SPECIALISED
    for (int row = 0; row < to->rows; row++)
        to->samples[row * to->stride + ITEM] =
            sample_below(s, from, to->top, row * to->row_stride, is_inner);
}

/* Loads the halo: the columns beyond the GROUP that have a work-item each. */
INLINE void load_halo(const source *s, const tile *to)
{
    const uint halo = to->stride - GROUP, count = halo * to->rows;
    UNROLL_SPECIALISED
    for (uint first = 0; first < count; first += GROUP) {
        uint row = min(first + ITEM, count - 1);
        const int x = GROUP + divmod(&row, halo);
        const float sample = sample_at(s, column_of(s, to->left + x * to->column_stride),
                                       to->top + row * to->row_stride);
        if (first + ITEM < count)
            to->samples[row * to->stride + x] = sample;
    }
}

INLINE void slide(float acc[ACC_ROWS][ROWS], local const float *samples, int stride, int taps,
                  int max_taps, global const float *weights, int weight_stride)
{
    float window[ROWS];
    UNROLL
    for (int i = 1; i < ROWS; i++)
        window[i] = samples[(i - 1) * stride];
    UNROLL_SPECIALISED
    for (int tap = 0; tap < max_taps; tap++) {
        if (tap >= taps)
            break;
        advance(window, samples[(tap + ROWS - 1) * stride]);
        UNROLL
        for (int k = 0; k < FILTERS; k++) {
            const float weight = weights[tap * weight_stride + k];
            UNROLL
            for (int i = 0; i < ROWS; i++)
                acc[k][i] += window[i] * weight;
        }
    }
#if COMPENSATES
    UNROLL
    for (int i = 0; i < FILTERS * ROWS; i++)
        fast_two_sum(&acc[FILTERS + i / ROWS][i % ROWS], &acc[i / ROWS][i % ROWS]);
#endif
}

INLINE void add_tap_group(float acc[ACC_ROWS][ROWS], const direct_constants *f, const source *s,
                          tile t, tap_group rows, tap_group columns, global const float *weights)
{
    t.top += rows.first * f->y.dilation;
    t.left += columns.first * f->x.dilation;
    SYNC();
    const column own = column_of(s, t.left + ITEM * t.column_stride);
    load_halo(s, &t);
    if (is_inner(s, own, t.top, (t.rows - 1) * t.row_stride + 1))
        load_column(s, &t, own, true);
    else
        load_column(s, &t, own, false);
    SYNC();

    weights += (columns.first * f->y.taps + rows.first) * FILTERS;
    UNROLL_COLUMNS
    for (int i = 0; i < columns.taps; i++)
        slide(acc, t.samples + ITEM + i * f->x.spacing, t.stride, rows.taps, f->y.group_taps,
              weights + i * f->x.phases * f->y.taps * FILTERS, f->y.phases * FILTERS);
}

INLINE void store_column(const direct_constants *f, const views *v, epilogue to, int top,
                         const float *acc)
{
    if (IS_SPECIALISED && top + (ROWS - 1) * f->y.spacing < v->out.h) {
        UNROLL
        for (int i = 0; i < ROWS; i++)
            store_output(&f->traits, v, to, i * f->y.spacing, acc[i]);
        return;
    }
    UNROLL
    for (int i = 0; i < ROWS; i++)
        if (top + i * f->y.spacing < v->out.h)
            store_output(&f->traits, v, to, i * f->y.spacing, acc[i]);
}

KERNEL direct(const direct_args args, OPERANDS, local float *samples)
{
    const direct_constants f = CONSTANTS(args);
    const views v = args.views;
    uint n = get_group_id(0);
    const int unit = fast_divmod(&n, args.units), left = fast_divmod(&n, args.across) * GROUP;
    const int top = band_top(&f.y, fast_divmod(&n, args.bands)),
              group = fast_divmod(&n, args.groups);
    global const float *weights =
        AT(const float, weights) + (group * args.units.value + unit) * args.unit_stride;

    /*
     * With a constant zero, NVIDIA's compiler makes one filter of 11x11 an eighth slower. So it
     * gets the bits of a field that only pooling sets.
     */
    const float zero = FILTERS == 1 ? as_float(v.counted_top) : 0;
    float acc[ACC_ROWS][ROWS];
    UNROLL
    for (int i = 0; i < ACC_ROWS * ROWS; i++)
        acc[i / ROWS][i % ROWS] = zero;

    const tile t = {samples,
                    ROWS + f.y.group_taps - 1,
                    GROUP + (f.x.group_taps - 1) * f.x.spacing,
                    top * f.y.stride - v.top,
                    left * f.x.stride - v.left,
                    f.y.stride * f.y.spacing,
                    f.x.stride};
    const uint passes = (f.has_one_channel ? 1 : args.channels) * f.y.tap_groups * f.x.tap_groups;
    ROLLED
    for (uint pass = 0; pass < passes; pass++) {
        uint c = pass;
        const tap_group columns = tap_group_of(&f.x, divmod(&c, f.x.tap_groups));
        const tap_group rows = tap_group_of(&f.y, divmod(&c, f.y.tap_groups));
        const source s =
            source_of(&f.traits, &v, AT(const uchar, in), n, group * args.channels + c);
        add_tap_group(acc, &f, &s, t, rows, columns,
                      weights + (1 + c * f.y.taps * f.x.taps) * FILTERS);
    }

    UNROLL
    for (int k = 0; k < FILTERS; k++)
        unscale_and_add_bias(&f.traits, &v, acc[ACC_ROWS - FILTERS + k], weights[k]);
    UNROLL
    for (int k = 0; k < FILTERS; k++) {
        const int filter = unit * FILTERS + k;
        if (left + ITEM < v.out.w && filter < args.filters)
            store_column(&f, &v,
                         epilogue_of(&f.traits, &v, AT(uchar, out), AT(uchar, residual), n,
                                     group * args.filters + filter, top, left + ITEM),
                         top, acc[ACC_ROWS - FILTERS + k]);
    }
}
