/*
 * The mean and the variance of the window at every position. They are merged from those of its
 * parts, and nothing is ever subtracted, so they do not depend on how bright or broken the
 * surroundings are. The variance is exactly 0 if the window is flat, and only then.
 */
#ifndef CONVI_MOMENTS_CL
#define CONVI_MOMENTS_CL

#include "common.cl"
#include "score.h"

/* Each is a plane for each channel. `parts` has several, and ZNCC has no means. */
#define MOMENT_BUFFERS INPUT(in), INPUT(items), OUTPUT(parts), OUTPUT(variances), OUTPUT(means)

/* The mean is `level + offset`, of which the first is one of the samples. */
typedef struct moments {
    float level, offset, variance;
} __attribute__((aligned(16))) moments;

INLINE float kept_uneven(float variance, bool is_uneven)
{
    return is_uneven && variance < FLT_MIN ? FLT_MIN : variance;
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

typedef struct merger {
    moments so_far;
    float excess;
    float unevenness; /* Not 0 even where the squares of differences are. */
} merger;

/* Welford's update, with Kahan's sum. */
INLINE void merge_item(merger *m, item it, float share, moments part)
{
    const float distance = (part.level - m->so_far.level) + part.offset - m->so_far.offset;
    const float added = distance * distance * it.spread + (part.variance * share - m->excess);
    const float variance = m->so_far.variance + added;
    m->so_far.offset += distance * it.share;
    m->excess = (variance - m->so_far.variance) - added;
    m->so_far.variance = variance;
    m->unevenness += fabs(distance) + part.variance;
}

/* One step towards windows of any shape. The frame is its last source. */
KERNEL merge(const merge_job job, MOMENT_BUFFERS)
{
    const score_family f = CONSTANTS(job);
    const convi_region part = job.part;
    uint c = get_global_id(0);
    const int x = fast_divmod(&c, job.across), y = fast_divmod(&c, job.down);
    if (x >= part.columns || c >= f.channels)
        return;
    global const uchar *samples = AT(const uchar, in) + c * job.frame.c_stride * type_bytes(f.type);
    const int own = c * part.area + y * part.stride + x, top = part.top + y, left = part.left + x;
    global const item *next = AT(const item, items) + job.step.first_item;
    merger m = {sample_moments(&job.frame, f.type, samples, top + next->y, left + next->x), 0, 0};
    UNROLL
    for (int s = 0; s < MERGE_SOURCES; s++) {
        global const moments *from =
            AT(moments, parts) + job.step.source[s].plane * f.channels * part.area + own;
        UNROLL_SOME
        for (int i = 0; i < job.step.source[s].items; i++, next++) {
            const item it = *next;
            merge_item(&m, it, job.step.source[s].share,
                       s < MERGE_SOURCES - 1
                           ? from[it.y * part.stride + it.x]
                           : sample_moments(&job.frame, f.type, samples, top + it.y, left + it.x));
        }
    }
    m.so_far.variance = kept_uneven(m.so_far.variance, m.unevenness > 0);
    if (job.step.target != RESULT) {
        AT(moments, parts)[job.step.target * f.channels * part.area + own] = m.so_far;
        return;
    }
    AT(float, variances)[own] = m.so_far.variance;
    if (f.method != ZNCC)
        AT(float2, means)[own] = (float2)(m.so_far.level, m.so_far.offset);
}

/* BOX_RUN neighbouring windows along a line. Each is the core that they share, and two ends. */
typedef struct run {
    float level;          /* Of an item in the core. */
    float2 sums[BOX_RUN]; /* Of the differences from that, and of their squares. */
} run;

INLINE float2 terms_of(moments part, float level)
{
    const float distance = (part.level - level) + part.offset;
    return (float2)(distance, kept_uneven(distance * distance, distance != 0) + part.variance);
}

/* `item` is an expression for the moments of item `i`. There are at least BOX_RUN taps. */
#define SLIDE(into, taps, item)                                                                    \
    do {                                                                                           \
        int i = BOX_RUN - 1;                                                                       \
        (into).level = (item).level;                                                               \
        float2 sums = 0;                                                                           \
        UNROLL_SOME                                                                                \
        for (; i < (taps); i++)                                                                    \
            sums += terms_of(item, (into).level);                                                  \
        (into).sums[BOX_RUN - 1] = sums;                                                           \
        UNROLL                                                                                     \
        for (i = BOX_RUN - 2; i >= 0; i--)                                                         \
            (into).sums[i] = (into).sums[i + 1] + terms_of(item, (into).level);                    \
        sums = 0;                                                                                  \
        UNROLL                                                                                     \
        for (int later = 1; later < BOX_RUN; later++) {                                            \
            i = (taps) + later - 1;                                                                \
            (into).sums[later] += sums += terms_of(item, (into).level);                            \
        }                                                                                          \
    } while (0)

typedef struct box_tile {
    float level[BOX_RUN][GROUP + 1], offset[BOX_RUN][GROUP + 1], variance[BOX_RUN][GROUP + 1];
} box_tile;

INLINE moments from_tile(local const box_tile *tile, int y, int x)
{
    const moments made = {tile->level[y][x], tile->offset[y][x], tile->variance[y][x]};
    return made;
}

INLINE void to_tile(local box_tile *tile, int y, int x, float level, float2 sums, float share)
{
    tile->level[y][x] = level;
    tile->offset[y][x] = sums.x * share;
    tile->variance[y][x] = kept_uneven((sums.y - sums.x * (sums.x * share)) * share, sums.y > 0);
}

/*
 * Rectangles in one step, down the columns and then along the rows. Where the level is an outlier,
 * a variance loses as many units of f32 as the window has pixels along a side.
 */
KERNEL box(const merge_job job, MOMENT_BUFFERS)
{
    local box_tile tile;
    const score_family f = CONSTANTS(job);
    const convi_region part = job.part;
    const int h = job.step.height, w = job.step.width, width = box_width(GROUP, w);
    uint c = get_group_id(0);
    const int left = fast_divmod(&c, job.across) * width, top = fast_divmod(&c, job.down) * BOX_RUN;
    global const uchar *samples = AT(const uchar, in) + c * job.frame.c_stride * type_bytes(f.type);
    run r;
    SLIDE(r, h,
          sample_moments(&job.frame, f.type, samples, part.top + top + i, part.left + left + ITEM));
    UNROLL
    for (int i = 0; i < BOX_RUN; i++)
        to_tile(&tile, i, ITEM, r.level, r.sums[i], 1.f / h);
    SYNC();

    const int row = ITEM % BOX_RUN, first = ITEM - row;
    if (first < width)
        SLIDE(r, w, from_tile(&tile, row, first + i));
    SYNC();
    UNROLL
    for (int i = 0; i < BOX_RUN; i++)
        to_tile(&tile, row, first + i, r.level, r.sums[i], 1.f / w);
    SYNC();

    const int rows = ITEM < min(width, part.columns - left) ? min(BOX_RUN, part.rows - top) : 0;
    for (int i = 0, at = c * part.area + top * part.stride + left + ITEM; i < rows;
         i++, at += part.stride) {
        AT(float, variances)[at] = tile.variance[i][ITEM];
        if (f.method != ZNCC)
            AT(float2, means)[at] = (float2)(tile.level[i][ITEM], tile.offset[i][ITEM]);
    }
}

#endif
