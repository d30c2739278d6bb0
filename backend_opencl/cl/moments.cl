/*
 * The mean and the variance of the window at every position. They are merged from those of its
 * parts, as in Chan's parallel variance, and nothing is ever subtracted. So outliers and NaN
 * outside a window cannot affect it. The variance is exactly 0 if the window is flat, and only
 * then.
 */
#ifndef CONVI_MOMENTS_CL
#define CONVI_MOMENTS_CL

#include "common.cl"
#include "score.h"

/* Each is a plane for each channel. `parts` has several, and ZNCC has no means. */
#define MOMENT_BUFFERS INPUT(in), INPUT(items), OUTPUT(parts), OUTPUT(variances), OUTPUT(means)

/* The mean is `pivot + offset`, and the pivot is one of the samples. */
typedef struct moments {
    float pivot, offset, variance;
} __attribute__((aligned(16))) moments;

/* Only a flat window may have a variance of 0, even after an underflow. */
INLINE float keep_nonzero(float variance, bool varies)
{
    return varies && variance < FLT_MIN ? FLT_MIN : variance;
}

/* Zeros lie around the frame. */
INLINE moments sample_moments(const frame *image, int type, global const uchar *plane, int y, int x)
{
    const bool is_inside = is_within(y, image->h) && is_within(x, image->w);
    const float sample =
        load(plane, type, is_inside ? y * (int)image->h_stride + x * (int)image->w_stride : 0);
    const moments made = {is_inside ? sample : 0, -0.f, -0.f};
    return made;
}

typedef struct accumulator {
    moments total;
    float compensation;
    float variation; /* Nonzero even where the squared differences underflow. */
} accumulator;

/* Welford's update, with Kahan's sum. */
INLINE void merge_item(accumulator *m, item it, float share, moments part)
{
    const float distance = (part.pivot - m->total.pivot) + part.offset - m->total.offset;
    const float added = distance * distance * it.spread + (part.variance * share - m->compensation);
    const float variance = m->total.variance + added;
    m->total.offset += distance * it.share;
    m->compensation = (variance - m->total.variance) - added;
    m->total.variance = variance;
    m->variation += fabs(distance) + part.variance;
}

/* One step in making the moments of a window of any shape. Its last source is the frame. */
KERNEL merge(const merge_args args, MOMENT_BUFFERS)
{
    const score_constants f = CONSTANTS(args);
    const convi_region region = args.region;
    uint c = get_global_id(0);
    const int x = fast_divmod(&c, args.across), y = fast_divmod(&c, args.down);
    if (x >= region.columns || c >= f.channels)
        return;
    global const uchar *samples =
        AT(const uchar, in) + c * args.frame.c_stride * type_bytes(f.type);
    const int own = c * region.area + y * region.stride + x, top = region.top + y,
              left = region.left + x;
    global const item *next = AT(const item, items) + args.step.first_item;
    accumulator m = {sample_moments(&args.frame, f.type, samples, top + next->y, left + next->x), 0,
                     0};
    UNROLL
    for (int s = 0; s < MERGE_SOURCES; s++) {
        global const moments *from =
            AT(moments, parts) + args.step.source[s].plane * f.channels * region.area + own;
        UNROLL_SOME
        for (int i = 0; i < args.step.source[s].items; i++, next++) {
            const item it = *next;
            merge_item(&m, it, args.step.source[s].share,
                       s < MERGE_SOURCES - 1
                           ? from[it.y * region.stride + it.x]
                           : sample_moments(&args.frame, f.type, samples, top + it.y, left + it.x));
        }
    }
    m.total.variance = keep_nonzero(m.total.variance, m.variation > 0);
    if (args.step.target != RESULT) {
        AT(moments, parts)[args.step.target * f.channels * region.area + own] = m.total;
        return;
    }
    AT(float, variances)[own] = m.total.variance;
    if (f.method != ZNCC)
        AT(float2, means)[own] = (float2)(m.total.pivot, m.total.offset);
}

/* BOX_RUN neighbouring windows along a line. Each is the core that they share, and two ends. */
typedef struct run {
    float pivot;          /* Of an item in the core. */
    float2 sums[BOX_RUN]; /* Of the differences from that, and of their squares. */
} run;

INLINE float2 terms_of(moments part, float pivot)
{
    const float distance = (part.pivot - pivot) + part.offset;
    return (float2)(distance, keep_nonzero(distance * distance, distance != 0) + part.variance);
}

/* `item` is an expression for the moments of item `i`. There are at least BOX_RUN taps. */
#define SLIDE(into, taps, item)                                                                    \
    do {                                                                                           \
        int i = BOX_RUN - 1;                                                                       \
        (into).pivot = (item).pivot;                                                               \
        float2 sums = 0;                                                                           \
        UNROLL_SOME                                                                                \
        for (; i < (taps); i++)                                                                    \
            sums += terms_of(item, (into).pivot);                                                  \
        (into).sums[BOX_RUN - 1] = sums;                                                           \
        UNROLL                                                                                     \
        for (i = BOX_RUN - 2; i >= 0; i--)                                                         \
            (into).sums[i] = (into).sums[i + 1] + terms_of(item, (into).pivot);                    \
        sums = 0;                                                                                  \
        UNROLL                                                                                     \
        for (int later = 1; later < BOX_RUN; later++) {                                            \
            i = (taps) + later - 1;                                                                \
            (into).sums[later] += sums += terms_of(item, (into).pivot);                            \
        }                                                                                          \
    } while (0)

typedef struct box_tile {
    float pivot[BOX_RUN][GROUP + 1], offset[BOX_RUN][GROUP + 1], variance[BOX_RUN][GROUP + 1];
} box_tile;

INLINE moments from_tile(local const box_tile *tile, int y, int x)
{
    const moments made = {tile->pivot[y][x], tile->offset[y][x], tile->variance[y][x]};
    return made;
}

INLINE void to_tile(local box_tile *tile, int y, int x, float pivot, float2 sums, float share)
{
    tile->pivot[y][x] = pivot;
    tile->offset[y][x] = sums.x * share;
    tile->variance[y][x] = keep_nonzero((sums.y - sums.x * (sums.x * share)) * share, sums.y > 0);
}

/*
 * The moments of rectangles in one step, down the columns and then along the rows. Where the pivot
 * is an outlier, a variance errs by as many ulps as the window has pixels along a side.
 */
KERNEL box(const merge_args args, MOMENT_BUFFERS)
{
    local box_tile tile;
    const score_constants f = CONSTANTS(args);
    const convi_region region = args.region;
    const int h = args.step.height, w = args.step.width, width = box_width(GROUP, w);
    uint c = get_group_id(0);
    const int left = fast_divmod(&c, args.across) * width,
              top = fast_divmod(&c, args.down) * BOX_RUN;
    global const uchar *samples =
        AT(const uchar, in) + c * args.frame.c_stride * type_bytes(f.type);
    run r;
    SLIDE(r, h,
          sample_moments(&args.frame, f.type, samples, region.top + top + i,
                         region.left + left + ITEM));
    UNROLL
    for (int i = 0; i < BOX_RUN; i++)
        to_tile(&tile, i, ITEM, r.pivot, r.sums[i], 1.f / h);
    SYNC();

    const int row = ITEM % BOX_RUN, first = ITEM - row;
    if (first < width)
        SLIDE(r, w, from_tile(&tile, row, first + i));
    SYNC();
    UNROLL
    for (int i = 0; i < BOX_RUN; i++)
        to_tile(&tile, row, first + i, r.pivot, r.sums[i], 1.f / w);
    SYNC();

    const int rows = ITEM < min(width, region.columns - left) ? min(BOX_RUN, region.rows - top) : 0;
    for (int i = 0, at = c * region.area + top * region.stride + left + ITEM; i < rows;
         i++, at += region.stride) {
        AT(float, variances)[at] = tile.variance[i][ITEM];
        if (f.method != ZNCC)
            AT(float2, means)[at] = (float2)(tile.pivot[i][ITEM], tile.offset[i][ITEM]);
    }
}

#endif
