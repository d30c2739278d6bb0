/*
 * The kernels for missing data, in code that is both CUDA and OpenCL C. The split and the merge go
 * before and after an ordinary operation. The fused kernels do all three steps for small windows,
 * with a tile of (value, weight) pairs in local memory and a work-item for each of its columns.
 *
 * The includer defines GROUP, `sample_type`, TYPED (which precedes a function that uses that type),
 * load_input(), store_outputs(), `element`, divmod_wide() and wide_border_index().
 */
#ifndef CONVI_GPU_MISSING_KERNELS_H
#define CONVI_GPU_MISSING_KERNELS_H

#include "gpu/missing_args.h"

#define BLOCK CONVI_MISSING_BLOCK

INLINE convi_index offset_in(const convi_missing_tensor *t, element at)
{
    return at.n * t->n_stride + at.c * t->c_stride + at.y * t->h_stride + at.x * t->w_stride;
}

/* The top of a block of BLOCK rows. Adjacent indices lie at adjacent addresses. */
INLINE element find_block(const convi_missing_tensor *t, convi_index index)
{
    element at;
    at.c = t->c_stride == 1 ? divmod_wide(&index, t->c) : 0;
    at.x = divmod_wide(&index, t->w);
    at.y = divmod_wide(&index, (t->h + BLOCK - 1) / BLOCK) * BLOCK;
    at.c += t->c_stride == 1 ? 0 : divmod_wide(&index, t->c);
    at.n = index;
    return at;
}

INLINE int rows_below(convi_index end, convi_index y, int rows)
{
    return end - y < rows ? (int)(end - y) : rows;
}

/* Loads `count` rows of a column of the input, from `at` down, which may lie in the border. */
TYPED INLINE void load_block(const convi_missing_args *a, GLOBAL const sample_type *in, element at,
                             int count, float *samples)
{
    const convi_index top = at.y, stride = a->in.h_stride;
    at.x = wide_border_index(a->border, at.x, a->in.w);
    at.y = 0;
    const convi_index first = offset_in(&a->in, at);
    if (at.x >= 0 && top >= 0 && top + count <= a->in.h) {
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            samples[r] = r < count ? load_input(in, first + top * stride + r * stride) : 0;
        return;
    }
    ROLLED
    for (int row = 0; row < BLOCK; row++) { /* Shifts, so that no index is a variable. */
        const convi_index y = wide_border_index(a->border, top + row, a->in.h);
        UNROLL
        for (int r = 1; r < BLOCK; r++)
            samples[r - 1] = samples[r];
        samples[BLOCK - 1] =
            at.x < 0 || y < 0 ? a->border_value : load_input(in, first + y * stride);
    }
}

/* Splits `count` rows of a column of the padded input, from `at` down. */
TYPED INLINE void split_block(const convi_missing_args *a, GLOBAL const sample_type *in, element at,
                              int count, convi_weighted *parts)
{
    float samples[BLOCK] = {0}, alphas[BLOCK] = {0};
    at.y -= a->y.pad;
    at.x -= a->x.pad;
    load_block(a, in, at, count, samples);
    if (a->rule.method == CONVI_MISSING_ALPHA) {
        const bool is_alpha = at.c == a->in.c - 1;
        at.c = a->in.c - 1;
        load_block(a, in, at, count, alphas);
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            parts[r] = convi_alpha_split(samples[r], alphas[r], is_alpha);
    } else {
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            parts[r] = convi_missing_split(&a->rule, samples[r]);
    }
    const bool counts = at.x >= a->x.counted_begin && at.x < a->x.counted_end;
    if (counts && at.y >= a->y.counted_begin && at.y + count <= a->y.counted_end)
        return;
    const convi_weighted absent = {a->rule.fill, 0};
    UNROLL
    for (int r = 0; r < BLOCK; r++)
        if (!counts || at.y + r < a->y.counted_begin || at.y + r >= a->y.counted_end)
            parts[r] = absent;
}

TYPED INLINE void split_item(const convi_missing_args *a, GLOBAL const sample_type *in,
                             GLOBAL float *out, convi_index index)
{
    const element at = find_block(&a->split, index);
    const int count = rows_below(a->split.h, at.y, BLOCK);
    convi_weighted parts[BLOCK];
    split_block(a, in, at, count, parts);
    out += offset_in(&a->split, at);
    UNROLL
    for (int r = 0; r < BLOCK; r++, out += a->split.h_stride) {
        if (r < count)
            *out = parts[r].value;
        if (r < count && convi_missing_has_weights(a->rule.method))
            out[a->split.n * a->split.n_stride] = parts[r].weight;
    }
}

/* Loads the values and weights of `count` rows. Without weights, they repeat the values. */
INLINE void load_parts(const convi_missing_args *a, const convi_missing_tensor *t,
                       GLOBAL const float *values, element at, convi_index row_step, int count,
                       convi_weighted *parts)
{
    const convi_index weights = convi_missing_has_weights(a->rule.method) ? t->n * t->n_stride : 0;
    values += offset_in(t, at);
    UNROLL
    for (int r = 0; r < BLOCK; r++, values += row_step * t->h_stride) {
        parts[r].value = r < count ? *values : 0;
        parts[r].weight = r < count ? values[weights] : 0;
    }
}

/* Bit r is set if the anchor of row r is valid. */
INLINE unsigned valid_anchors(const convi_missing_args *a, const convi_weighted *anchors)
{
    unsigned bits = 0;
    UNROLL
    for (int r = 0; r < BLOCK; r++)
        bits |= (a->rule.method == CONVI_MISSING_MEAN ? anchors[r].weight > 0
                                                      : anchors[r].value >= -FLT_MAX)
                    ? 1u << r
                    : 0;
    return bits;
}

/* Merges and stores `count` rows from output `at` down. `alphas` is used for that method only. */
INLINE void merge_block(const convi_missing_args *a, GLOBAL const convi_missing_filter *filters,
                        GLOBAL unsigned char *out, element at, int count, const convi_weighted *own,
                        const convi_weighted *alphas, unsigned anchors)
{
    const convi_missing_filter filter = filters[at.c];
    float outputs[BLOCK];
    if (a->rule.method == CONVI_MISSING_ALPHA) {
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            outputs[r] =
                convi_alpha_merge(&a->rule, own[r], alphas[r], at.c == a->out.c - 1, filter);
    } else {
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            outputs[r] = convi_missing_merge(&a->rule, own[r], anchors >> r & 1, filter);
    }
    store_outputs(out, a->out_type, offset_in(&a->out, at), a->out.h_stride, count, outputs);
}

INLINE void merge_item(const convi_missing_args *a, GLOBAL const float *filtered,
                       GLOBAL const float *split, GLOBAL const convi_missing_filter *filters,
                       GLOBAL unsigned char *out, convi_index index)
{
    const element at = find_block(&a->out, index);
    const int count = rows_below(a->out.h, at.y, BLOCK);
    convi_weighted own[BLOCK], other[BLOCK] = {{0, 0}};
    load_parts(a, &a->filtered, filtered, at, 1, count, own);
    if (a->rule.method == CONVI_MISSING_ALPHA) {
        const element alpha = {at.n, a->out.c - 1, at.y, at.x};
        load_parts(a, &a->filtered, filtered, alpha, 1, count, other);
    } else if (a->has_anchor) {
        const element anchor = {
            at.n, a->in.c == a->out.c ? at.c : at.c / a->group_outputs * a->group_inputs,
            at.y * a->y.stride + a->y.anchor, at.x * a->x.stride + a->x.anchor};
        load_parts(a, &a->split, split, anchor, a->y.stride, count, other);
    }
    merge_block(a, filters, out, at, count, own, other,
                a->has_anchor ? valid_anchors(a, other) : ~0u);
}

/* A work-item's share of a tile. */
typedef struct tile_column {
    element first;    /* The tile's first output, in the work-item's channel. */
    int x;            /* The work-item's pixel within the tile. */
    unsigned anchors; /* As valid_anchors(), for the outputs whose anchors lie in its column. */
} tile_column;

/* Each work-item splits its own column of the tile, so that it may read that without a barrier. */
TYPED INLINE tile_column load_tile(const convi_missing_args *a, GLOBAL const sample_type *in,
                                   unsigned index, LOCAL convi_weighted *tile)
{
    const unsigned place = index / a->tiles_across, plane = place / a->tiles_down;
    const unsigned planes = a->pixel > 1 ? 1 : (unsigned)a->in.c;
    tile_column t = {{plane / planes, plane % planes + ITEM % a->pixel,
                      (convi_index)(place % a->tiles_down) * a->tile_rows,
                      (convi_index)(index % a->tiles_across) * a->tile_columns},
                     ITEM / a->pixel,
                     0};
    const int rows = (a->tile_rows - 1) * (int)a->y.stride + (int)a->y.taps;
    element at = {t.first.n, t.first.c, t.first.y * a->y.stride, t.first.x * a->x.stride + t.x};
    convi_weighted parts[BLOCK];
    for (int y = 0; y < rows; y += BLOCK, at.y += BLOCK) {
        split_block(a, in, at, rows_below(rows, y, BLOCK), parts);
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            if (y + r < rows)
                tile[(y + r) * GROUP + ITEM] = parts[r];
    }
    for (int y = 0; a->has_anchor && y < a->tile_rows; y += BLOCK) {
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            parts[r] = tile[(y + r + (int)a->y.anchor) * GROUP + ITEM];
        t.anchors |= valid_anchors(a, parts) << y;
    }
    t.anchors = a->has_anchor ? t.anchors : ~0u;
    return t;
}

/*
 * Merges a block of outputs at (y, x) within the tile. For alpha, the channels of a pixel pass
 * their results through rows of the tile that are no longer needed. The whole group calls this.
 */
INLINE void finish_block(const convi_missing_args *a, GLOBAL const convi_missing_filter *filters,
                         GLOBAL unsigned char *out, const tile_column *t, int y, int x,
                         const convi_weighted *own, LOCAL convi_weighted *tile)
{
    const element at = {t->first.n, t->first.c, t->first.y + y, t->first.x + x};
    const bool is_output = x >= 0 && x < a->tile_columns && at.x < a->out.w && at.y < a->out.h;
    const int count = rows_below(a->out.h, at.y, rows_below(a->tile_rows, y, BLOCK));
    convi_weighted alphas[BLOCK] = {{0, 0}};
    const bool has_alpha = a->rule.method == CONVI_MISSING_ALPHA;
    SYNC();
    if (has_alpha) {
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            tile[(y + r) * GROUP + ITEM] = own[r];
    }
    SYNC();
    if (has_alpha && is_output) {
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            alphas[r] = tile[(y + r) * GROUP + (t->x + 1) * a->pixel - 1];
    }
    if (is_output)
        merge_block(a, filters, out, at, count, own, alphas, t->anchors >> y);
}

/* Adds a vertical correlation to BLOCK accumulators, with a sliding window in registers. */
INLINE void correlate_column(LOCAL const convi_weighted *column, GLOBAL const float *weights,
                             int taps, convi_weighted *totals)
{
    convi_weighted window[2 * BLOCK - 1];
    for (; taps > 0; taps -= BLOCK, weights += BLOCK, column += BLOCK * GROUP) {
        UNROLL
        for (int r = 0; r < BLOCK - 1; r++)
            window[r] = column[r * GROUP];
        UNROLL
        for (int tap = 0; tap < BLOCK; tap++) {
            if (tap >= taps)
                break;
            const float weight = weights[tap];
            window[tap + BLOCK - 1] = column[(tap + BLOCK - 1) * GROUP];
            UNROLL
            for (int r = 0; r < BLOCK; r++) {
                totals[r].value += weight * window[tap + r].value;
                totals[r].weight += weight * window[tap + r].weight;
            }
        }
    }
}

/* For strides of 1. A work-item computes the outputs whose anchors lie in its column. */
TYPED INLINE void filter_tile(const convi_missing_args *a, GLOBAL const sample_type *in,
                              GLOBAL const convi_missing_filter *filters, GLOBAL unsigned char *out,
                              unsigned index, LOCAL convi_weighted *tile)
{
    const tile_column t = load_tile(a, in, index, tile);
    GLOBAL const float *weights = (GLOBAL const float *)(filters + a->out.c);
    for (int y = 0; a->is_separable && y < a->tile_rows; y += BLOCK) {
        convi_weighted totals[BLOCK] = {{0, 0}};
        correlate_column(tile + y * GROUP + ITEM, weights, (int)a->y.taps, totals);
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            tile[(y + r) * GROUP + ITEM] = totals[r];
    }
    SYNC();
    weights += a->is_separable ? a->y.taps : 0;
    const int taps = a->is_separable ? 1 : (int)a->y.taps, x = t.x - (int)a->x.anchor;
    const int columns = x >= 0 && x < a->tile_columns ? (int)a->x.taps : 0;
    for (int y = 0; y < a->tile_rows; y += BLOCK) {
        convi_weighted totals[BLOCK] = {{0, 0}};
        for (int tap = 0; tap < columns; tap++)
            correlate_column(tile + y * GROUP + ITEM + (tap - (int)a->x.anchor) * a->pixel,
                             weights + tap * taps, taps, totals);
        finish_block(a, filters, out, &t, y, x, totals, tile);
    }
}

/* Pools `taps` pairs that lie `gap` apart, for each of `rows` windows that lie `stride` apart. */
INLINE void pool_block(const convi_missing_args *a, LOCAL const convi_weighted *first, int stride,
                       int rows, int taps, int gap, float scale, convi_weighted *totals)
{
    const convi_weighted empty = {a->rule.fill, 0};
    UNROLL
    for (int r = 0; r < BLOCK; r++)
        totals[r] = empty;
    for (; taps > 0; taps--, first += gap) {
        UNROLL
        for (int r = 0; r < BLOCK; r++) {
            const convi_weighted part = r < rows ? first[r * stride] : empty;
            totals[r].value = a->rule.method == CONVI_MISSING_MAXIMUM
                                  ? fmax(totals[r].value, part.value)
                                  : totals[r].value + scale * part.value;
            totals[r].weight += scale * part.weight;
        }
    }
}

/* Pools down the columns, in place, and then along the rows. */
TYPED INLINE void pool_tile(const convi_missing_args *a, GLOBAL const sample_type *in,
                            GLOBAL const convi_missing_filter *filters, GLOBAL unsigned char *out,
                            unsigned index, LOCAL convi_weighted *tile)
{
    const tile_column t = load_tile(a, in, index, tile);
    const int stride = (int)a->y.stride * GROUP, x = t.x - (a->has_anchor ? (int)a->x.anchor : 0);
    convi_weighted totals[BLOCK];
    for (int y = 0; y < a->tile_rows; y += BLOCK) {
        pool_block(a, tile + y * stride + ITEM, stride, a->tile_rows - y, (int)a->y.taps, GROUP,
                   a->scale, totals);
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            tile[(y + r) * GROUP + ITEM] = totals[r];
    }
    SYNC();
    const bool is_output = x >= 0 && x < a->tile_columns;
    const int column = is_output ? ITEM + (x * (int)a->x.stride - t.x) * a->pixel : 0;
    for (int y = 0; y < a->tile_rows; y += BLOCK) {
        pool_block(a, tile + y * GROUP + column, GROUP, a->tile_rows - y,
                   is_output ? (int)a->x.taps : 0, a->pixel, 1, totals);
        finish_block(a, filters, out, &t, y, x, totals, tile);
    }
}

#endif
