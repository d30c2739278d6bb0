/*
 * A vector of outputs walks down its planes, so that what the left and right edges need is worked
 * out once. It pools vectors of inputs down their columns, and then parts the even from the odd.
 */
#include "kernels/pool_planes.h"

#include "base/arith.h"
#include "kernels/sink.h"

#include <math.h>

#if LANES > 1

enum { STRIDE = 2, MAX_SPAN = 3, MOST_LANES = 16 };

/* Constants of one specialisation. */
typedef struct shape {
    int span; /* The vectors of inputs under one of outputs: 2 for two taps, and else 3. */
    bool max;
} shape;

/* A vector of inputs. One that sticks out of its row is loaded within it, and then moved. */
typedef struct source {
    ptrdiff_t at;
    bool sticks_out;
    vec_order order;
    vec outside; /* Above 0 in the lanes that are padding. */
} source;

#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
static const int32_t rotations[2 * MOST_LANES] = {LANE_NUMBERS, LANE_NUMBERS};
static const float lane_numbers[MOST_LANES] = {LANE_NUMBERS};

INLINE source source_at(ptrdiff_t column, ptrdiff_t size)
{
    const ptrdiff_t at = convi_clamp(column, 0, size - LANES), moved = column - at;
    const vec lane = vec_add(vec_load(lane_numbers), vec_set((float)moved));
    return (source){at, moved != 0, vec_load_order(rotations + (moved & (MOST_LANES - 1))),
                    vec_larger(vec_sub(vec_set(0), lane), vec_sub(lane, vec_set(LANES - 1)))};
}

/* How many columns the windows of the outputs from `first` on count. */
INLINE vec count_columns(const convi_pool_axis *x, ptrdiff_t first)
{
    const ptrdiff_t origin = first * STRIDE - x->axis.pad;
    const vec left = vec_mul(vec_load(lane_numbers), vec_set(STRIDE));
    const vec begin = vec_set((float)(x->counted_begin - origin));
    const vec end = vec_set((float)(x->counted_end - origin));
    return vec_sub(vec_clamp(vec_add(left, vec_set((float)x->axis.taps)), begin, end),
                   vec_clamp(left, begin, end));
}

INLINE vec both(shape s, vec a, vec b)
{
    return s.max ? vec_max(a, b) : vec_add(a, b);
}

INLINE void pool_down(shape s, const convi_pool_planes *p, const source *sources, const float *row,
                      ptrdiff_t rows, vec *columns)
{
    const uintptr_t ahead = ((uintptr_t)p->ahead + sources[1].at) * sizeof(float);
    prefetch_near((uintptr_t)row + ahead);
    UNROLLED_FOR (int v = 0; v < s.span; v++)
        columns[v] = vec_load(row + sources[v].at);
    ROLLED_FOR (ptrdiff_t y = 1; y < rows; y++) {
        row = opaque(row + p->in_step);
        prefetch_near((uintptr_t)row + ahead);
        UNROLLED_FOR (int v = 0; v < s.span; v++)
            columns[v] = both(s, columns[v], vec_keep(vec_load(row + sources[v].at)));
    }
    UNROLLED_FOR (int v = 0; v < s.span; v++)
        if (sources[v].sticks_out)
            columns[v] = vec_if_less(vec_set(0), sources[v].outside, vec_set(s.max ? -INFINITY : 0),
                                     vec_permute(columns[v], sources[v].order));
}

INLINE vec pool_along(shape s, const vec *columns, ptrdiff_t taps)
{
    const vec even = vec_evens(columns[0], columns[1]), odd = vec_odds(columns[0], columns[1]);
    const vec next = columns[s.span - 1];
    vec pooled = both(s, even, odd);
    if (s.span == 2)
        return pooled;
    pooled = both(s, pooled, vec_between(even, next, 1));
    if (taps > 3)
        pooled = both(s, pooled, vec_between(odd, vec_odds(next, next), 1));
    if (taps > 4)
        pooled = both(s, pooled, vec_between(even, vec_evens(next, next), 2));
    return pooled;
}

INLINE void pool_strip(shape s, const convi_pool_planes *p, ptrdiff_t x)
{
    const convi_pool_axis y = *p->y;
    const ptrdiff_t taps = p->x->axis.taps;
    const int part = p->width < LANES ? (int)p->width : 0;
    const vec counts = s.max ? vec_set(0) : count_columns(p->x, x);
    source sources[MAX_SPAN];
    UNROLLED_FOR (int v = 0; v < s.span; v++)
        sources[v] = source_at(x * STRIDE - p->x->axis.pad + v * LANES, p->x->size);

    for (ptrdiff_t row = p->first_row; row < p->end_row; row++) {
        const ptrdiff_t top = row * y.axis.stride - y.axis.pad, bottom = top + y.axis.taps;
        const ptrdiff_t rows = convi_min(bottom, y.size) - convi_max(top, 0);
        const ptrdiff_t count = convi_min(bottom, y.counted_end) - convi_max(top, y.counted_begin);
        const vec divisors = vec_mul(counts, vec_set((float)count));
        const float *in = p->in + convi_max(top, 0) * p->in_step;
        float *out = p->out + row * p->out_step + x;
        for (ptrdiff_t plane = 0; plane < p->planes; plane++) {
            vec columns[MAX_SPAN];
            pool_down(s, p, sources, in + plane * p->in_plane_step, rows, columns);
            const vec pooled = pool_along(s, columns, taps);
            store_lanes(out + plane * p->out_plane_step, s.max ? pooled : vec_div(pooled, divisors),
                        part);
        }
    }
}

/* The last vector overlaps the one before it. */
INLINE void pool_strips(shape s, const convi_pool_planes *given)
{
    const convi_pool_planes p = *given; /* A copy that no store can alias. */
    for (ptrdiff_t x = 0; x < p.width; x += LANES)
        pool_strip(s, &p, convi_max(convi_min(x, p.width - LANES), 0));
}

void ISA_NAME(pool_planes)(const convi_pool_planes *p)
{
    const bool wide = p->x->axis.taps > STRIDE;
    if (p->maximum && wide)
        pool_strips((shape){3, true}, p);
    else if (p->maximum)
        pool_strips((shape){2, true}, p);
    else if (wide)
        pool_strips((shape){3, false}, p);
    else
        pool_strips((shape){2, false}, p);
}

#endif
