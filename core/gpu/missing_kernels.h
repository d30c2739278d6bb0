/*
 * The kernels for missing data, in code that is both CUDA and OpenCL C. The split and the merge go
 * before and after an ordinary operation. The fused kernels do all three steps for small windows,
 * on a tile in local memory.
 *
 * The includer has included gpu/missing_args.h, and defines the constants METHOD and GROUP,
 * `element`, divmod_wide(), wide_border_index() and these, for pixels of 1 or 4 adjacent samples:
 * - load_rows(in, type, first, stride, rows, samples, to) loads a column into to[sample][BLOCK].
 * - store_pixel(out, type, first, samples, from)
 */
#ifndef CONVI_GPU_MISSING_KERNELS_H
#define CONVI_GPU_MISSING_KERNELS_H

enum {
    BLOCK = CONVI_MISSING_BLOCK,
    IS_ALPHA = METHOD == CONVI_MISSING_ALPHA,
    CHANNELS = IS_ALPHA ? 4 : 1, /* Of a tile. */
    PARTS = CONVI_MISSING_PARTS(METHOD),
    TILE_ROWS = CONVI_MISSING_TILE_ROWS,
    WIDTH = CONVI_MISSING_TILE_WIDTH(METHOD, GROUP),
    STRIDE = WIDTH + 1,              /* It is odd, so that a column has no bank conflicts. */
    RUN = TILE_ROWS * WIDTH / GROUP, /* The outputs of a work-item. */
    MAX_TILE_SIDE = 1 << 14
};

/* A value; or a value and its weight; or three colours and alpha. */
typedef struct __attribute__((aligned(sizeof(real) * PARTS))) pixel {
    real part[PARTS];
} pixel;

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

/* How many of `count` indices from `first` on lie before `end`. */
INLINE int count_before(convi_index end, convi_index first, int count)
{
    return end <= first ? 0 : end - first < count ? (int)(end - first) : count;
}

/* Loads BLOCK rows of a column of the input, from `at` down, which may lie in the border. */
INLINE void load_block(const convi_missing_args *a, GLOBAL const unsigned char *in, element at,
                       real *samples)
{
    const convi_index top = at.y, stride = a->in.h_stride;
    at.x = wide_border_index(a->border, at.x, a->in.w);
    at.y = 0;
    const convi_index first = offset_in(&a->in, at);
    if (at.x >= 0 && top >= 0 && top + BLOCK <= a->in.h) {
        load_rows(in, a->in_type, first + top * stride, stride, BLOCK, 1, samples);
        return;
    }
    ROLLED
    for (int row = 0; row < BLOCK; row++) { /* Shifts, so that no index is a variable. */
        const convi_index y = wide_border_index(a->border, top + row, a->in.h);
        UNROLL
        for (int r = 1; r < BLOCK; r++)
            samples[r - 1] = row > 0 ? samples[r] : 0;
        samples[BLOCK - 1] = a->border_value;
        if (at.x >= 0 && y >= 0)
            load_rows(in, a->in_type, first + y * stride, 0, 1, 1, samples + BLOCK - 1);
    }
}

INLINE convi_weighted split_sample(const convi_missing_args *a, real sample, real alpha,
                                   bool is_alpha)
{
    return IS_ALPHA ? convi_alpha_split(sample, alpha, is_alpha)
                    : convi_missing_split(&a->rule, sample);
}

/* The first input of an output's window. */
INLINE element window_of(const convi_missing_args *a, element at)
{
    at.y = at.y * a->y.stride - a->y.pad;
    at.x = at.x * a->x.stride - a->x.pad;
    return at;
}

INLINE void split_item(const convi_missing_args *a, GLOBAL const unsigned char *in,
                       GLOBAL real *out, convi_index index)
{
    element at = find_block(&a->split, divmod_wide(&index, a->slice_items));
    const convi_index z = index - a->z.pad, slice = wide_border_index(a->border, z, a->in_slices);
    const int count = count_before(a->split.h, at.y, BLOCK);
    out += offset_in(&a->split, at) + index * a->split_slice_stride;
    at.y -= a->y.pad;
    const convi_index x = at.x - a->x.pad;
    at.x = slice < 0 ? -1 : x; /* A slice of a constant border is read as a column of it. */
    in += slice < 0 ? 0 : slice * a->in_slice_bytes;
    const element last = {at.n, a->in.c - 1, at.y, at.x};
    real samples[BLOCK], alphas[BLOCK] = {0};
    load_block(a, in, at, samples);
    if (IS_ALPHA)
        load_block(a, in, last, alphas);
    const bool counts = x >= a->x.counted_begin && x < a->x.counted_end &&
                        z >= a->z.counted_begin && z < a->z.counted_end;
    const int top = count_before(a->y.counted_begin, at.y, BLOCK);
    const int bottom = counts ? count_before(a->y.counted_end, at.y, BLOCK) : 0;
    UNROLL
    for (int r = 0; r < BLOCK; r++, out += a->split.h_stride) {
        const convi_weighted both = split_sample(a, samples[r], alphas[r], at.c == last.c);
        const bool is_present = r >= top && r < bottom;
        /* -0 marks the missing samples of a mean, and no others. See convi_missing. */
        const bool is_marked = METHOD == CONVI_MISSING_MEAN && both.weight == 0;
        if (r < count)
            *out = !is_present ? a->rule.fill : is_marked ? -0.0f : both.value + 0.0f;
        if (r < count && convi_missing_has_weights(METHOD))
            out[a->split.n * a->split.n_stride] = !is_present ? 0 : is_marked ? -0.0f : both.weight;
    }
}

/* Loads the values and weights of `count` rows. Without weights, they repeat the values. */
INLINE void load_parts(const convi_missing_tensor *t, GLOBAL const real *values, element at,
                       convi_index row_step, int count, convi_weighted *parts)
{
    const convi_index weights = convi_missing_has_weights(METHOD) ? t->n * t->n_stride : 0;
    values += offset_in(t, at);
    UNROLL
    for (int r = 0; r < BLOCK; r++, values += row_step * t->h_stride) {
        parts[r].value = r < count ? *values : 0;
        parts[r].weight = r < count ? values[weights] : 0;
    }
}

/* Takes a split sample's weight or, without weights, its value. */
INLINE bool is_valid(real anchor)
{
    return METHOD == CONVI_MISSING_MEAN ? anchor > 0 : anchor >= -REAL_MAX;
}

INLINE real merge_sample(const convi_missing_args *a, convi_weighted filtered, bool anchor_is_valid,
                         convi_missing_filter filter)
{
    const bool is_mean = METHOD == CONVI_MISSING_MEAN;
    const bool has_samples = is_mean ? filtered.weight > a->rule.min_weight * filter.sum
                                     : filtered.value != a->rule.fill;
    const real output = convi_missing_finish(
        &a->rule, is_mean ? convi_missing_mean(filtered.value, filtered.weight, filter)
                          : filtered.value + filter.bias);
    return (anchor_is_valid & has_samples) ? output : a->rule.marker;
}

INLINE void merge_item(const convi_missing_args *a, GLOBAL const real *filtered,
                       GLOBAL const real *split, GLOBAL const convi_missing_filter *filters,
                       GLOBAL unsigned char *out, convi_index index)
{
    const element at = find_block(&a->out, divmod_wide(&index, a->slice_items));
    filtered += index * a->filtered_slice_stride;
    split += (index * a->z.stride + a->z.anchor) * a->split_slice_stride;
    out += index * a->out_slice_bytes;
    const int count = count_before(a->out.h, at.y, BLOCK);
    convi_weighted own[BLOCK], other[BLOCK] = {{0, 0}};
    load_parts(&a->filtered, filtered, at, 1, count, own);
    if (IS_ALPHA) {
        const element alpha = {at.n, a->out.c - 1, at.y, at.x};
        load_parts(&a->filtered, filtered, alpha, 1, count, other);
    } else if (a->has_anchor) {
        const element anchor = {
            at.n, a->in.c == a->out.c ? at.c : at.c / a->group_outputs * a->group_inputs,
            at.y * a->y.stride + a->y.anchor, at.x * a->x.stride + a->x.anchor};
        load_parts(&a->split, split, anchor, a->y.stride, count, other);
    }
    const convi_missing_filter filter = filters[at.c];
    convi_index offset = offset_in(&a->out, at);
    UNROLL
    for (int r = 0; r < BLOCK; r++, offset += a->out.h_stride) {
        const real output =
            IS_ALPHA ? convi_alpha_merge(&a->rule, own[r], other[r], at.c == a->out.c - 1, filter)
                     : merge_sample(a, own[r], !a->has_anchor || is_valid(other[r].weight), filter);
        if (r < count)
            store_pixel(out, a->out_type, offset, 1, &output);
    }
}

/* A tile's first output. Its inputs count from (top, left) to before (bottom, right) within it. */
typedef struct tile_place {
    element first;
    int top, left, bottom, right;
} tile_place;

/* Channels come first, so that the tiles which share an interleaved row run together. */
INLINE tile_place find_tile(const convi_missing_args *a, unsigned index)
{
    const unsigned planes = IS_ALPHA ? 1 : (unsigned)a->in.c;
    const unsigned place = index / planes, row = place / a->tiles_across;
    const element first = {row / a->tiles_down, index % planes,
                           (convi_index)(row % a->tiles_down) * a->tile_rows,
                           (convi_index)(place % a->tiles_across) * a->tile_columns};
    const element at = window_of(a, first);
    const tile_place t = {first, count_before(a->y.counted_begin, at.y, MAX_TILE_SIDE),
                          count_before(a->x.counted_begin, at.x, MAX_TILE_SIDE),
                          count_before(a->y.counted_end, at.y, MAX_TILE_SIDE),
                          count_before(a->x.counted_end, at.x, MAX_TILE_SIDE)};
    return t;
}

/* Alpha is the last of CHANNELS. If there are fewer colours, the last colour is repeated. */
INLINE int channel_of(const convi_missing_args *a, int c)
{
    return c == CHANNELS - 1 ? (int)a->in.c - 1 : min(c, (int)a->in.c - 2);
}

/* Loads BLOCK rows of a column. With alpha, the colours are premultiplied unless `is_plain`. */
INLINE void load_pixels(const convi_missing_args *a, GLOBAL const unsigned char *in, element at,
                        bool is_plain, pixel *pixels)
{
    real samples[CHANNELS * BLOCK];
    if (IS_ALPHA && a->in.has_vectors && (size_t)in % 16 == 0 && at.x >= 0 && at.x < a->in.w &&
        at.y >= 0 && at.y + BLOCK <= a->in.h) {
        load_rows(in, a->in_type, offset_in(&a->in, at), a->in.h_stride, BLOCK, CHANNELS, samples);
    } else {
        UNROLL
        for (int c = 0; c < CHANNELS; c++) {
            at.c = IS_ALPHA ? channel_of(a, c) : at.c;
            load_block(a, in, at, samples + c * BLOCK);
        }
    }
    UNROLL
    for (int i = 0; i < PARTS * BLOCK; i++) {
        const int r = i % BLOCK, c = i / BLOCK;
        const convi_weighted both = split_sample(a, samples[c % CHANNELS * BLOCK + r],
                                                 samples[(CHANNELS - 1) * BLOCK + r], c == 3);
        pixels[r].part[c] = (IS_ALPHA ? is_plain && c < 3 : c == 1) ? both.weight : both.value;
    }
}

INLINE pixel empty_pixel(void)
{
    const pixel empty = {{METHOD == CONVI_MISSING_MAXIMUM ? -INFINITY : 0}};
    return empty;
}

INLINE void load_tile(const convi_missing_args *a, GLOBAL const unsigned char *in,
                      const tile_place *t, bool is_plain, LOCAL pixel *tile)
{
    const int x = ITEM % WIDTH, rows = (a->tile_rows - 1) * (int)a->y.stride + (int)a->y.taps;
    ROLLED
    for (int y = ITEM / WIDTH * BLOCK; y < rows; y += GROUP / WIDTH * BLOCK) {
        element at = window_of(a, t->first);
        at.y += y;
        at.x += x;
        pixel pixels[BLOCK];
        load_pixels(a, in, at, is_plain, pixels);
        UNROLL
        for (int r = 0; r < BLOCK; r++)
            if (y + r < rows)
                tile[(y + r) * STRIDE + x] = pixels[r];
        const bool counts = x >= t->left && x < t->right;
        ROLLED
        for (int r = counts && y >= t->top && y + BLOCK <= t->bottom ? BLOCK : 0; r < BLOCK; r++)
            if (y + r < rows && (!counts || y + r < t->top || y + r >= t->bottom))
                tile[(y + r) * STRIDE + x] = empty_pixel();
    }
}

INLINE void add_pixel(pixel *total, pixel term, real weight)
{
    UNROLL
    for (int c = 0; c < PARTS; c++)
        total->part[c] = METHOD == CONVI_MISSING_MAXIMUM ? fmax(total->part[c], term.part[c])
                                                         : total->part[c] + weight * term.part[c];
}

/* Adds a 1-D correlation to RUN accumulators. Its sliding window is a ring of registers. */
INLINE void correlate(LOCAL const pixel *line, int gap, GLOBAL const real *weights, int taps,
                      pixel *totals)
{
    pixel window[RUN];
    UNROLL
    for (int r = 0; r < RUN - 1; r++)
        window[r] = line[r * gap];
    ROLLED
    for (;; taps -= RUN, weights += RUN, line += RUN * gap) {
        UNROLL
        for (int tap = 0; tap < RUN; tap++) {
            if (tap >= taps)
                return;
            const real weight = weights[tap];
            window[(tap + RUN - 1) % RUN] = line[(tap + RUN - 1) * gap];
            UNROLL
            for (int r = 0; r < RUN; r++)
                add_pixel(&totals[r], window[(tap + r) % RUN], weight);
        }
    }
}

/* Replaces RUN pixels of a line by the sum of the correlations of `lines` adjacent lines. */
INLINE void filter_run(LOCAL pixel *first, int gap, GLOBAL const real *weights, int taps, int lines)
{
    pixel totals[RUN];
    UNROLL
    for (int r = 0; r < RUN; r++)
        totals[r] = empty_pixel();
    ROLLED
    for (int i = 0; i < lines; i++)
        correlate(first + i, gap, weights + i * taps, taps, totals);
    SYNC();
    UNROLL
    for (int r = 0; r < RUN; r++)
        first[r * gap] = totals[r];
}

/* For strides of 1. Work-items take runs down the columns, and if separable, then along the rows.
 */
INLINE void filter_tile(const convi_missing_args *a, GLOBAL const real *weights, LOCAL pixel *tile)
{
    const int x = ITEM % WIDTH, along = ITEM / TILE_ROWS * RUN;
    filter_run(tile + ITEM / WIDTH * RUN * STRIDE + x, STRIDE, weights, (int)a->y.taps,
               a->is_separable       ? 1
               : x < a->tile_columns ? (int)a->x.taps
                                     : 0);
    if (a->is_separable) {
        SYNC();
        filter_run(tile + ITEM % TILE_ROWS * STRIDE + along, 1, weights + a->y.taps, (int)a->x.taps,
                   along < a->tile_columns);
    }
}

INLINE pixel pool_line(LOCAL const pixel *line, int gap, int taps, real scale)
{
    pixel total = empty_pixel();
    for (int i = 0; i < taps; i++)
        add_pixel(&total, line[i * gap], scale);
    return total;
}

/* Stores a pixel if it is visible or, if `is_plain`, if it is not. Returns whether it is. */
INLINE bool merge_alpha(const convi_missing_args *a, const convi_missing_filter *filters,
                        GLOBAL unsigned char *out, convi_index offset, pixel total, int taps,
                        bool is_plain)
{
    const real alpha = total.part[PARTS - 1], full = a->tap_weight * (real)taps;
    const bool is_visible = alpha > a->rule.min_weight * filters->sum;
    if (is_visible == is_plain)
        return is_visible;
    UNROLL
    for (int c = 0; c < PARTS; c++) {
        const convi_missing_filter filter = {filters->sum, filters[c].bias};
        const real weight = is_plain || c == PARTS - 1 ? full : alpha;
        total.part[c] =
            convi_activate(a->rule.activation, convi_missing_mean(total.part[c], weight, filter));
    }
    if (a->out.has_vectors && (size_t)out % 16 == 0) {
        store_pixel(out, a->out_type, offset, CHANNELS, total.part);
        return is_visible;
    }
    UNROLL
    for (int c = 0; c < PARTS; c++)
        if (c == PARTS - 1 || c == channel_of(a, c))
            store_pixel(out, a->out_type, offset + channel_of(a, c) * a->out.c_stride, 1,
                        total.part + c);
    return is_visible;
}

/* With strides, this pools along the rows too. Returns whether all its outputs are visible. */
INLINE bool merge_tile(const convi_missing_args *a, GLOBAL const convi_missing_filter *filters,
                       GLOBAL unsigned char *out, const tile_place *t, bool has_strides,
                       bool is_plain, unsigned anchors, LOCAL const pixel *tile)
{
    const int columns = has_strides ? a->tile_columns : WIDTH, gap = GROUP / columns;
    const int x = ITEM % columns, left = has_strides ? x * (int)a->x.stride : x;
    const element at = {t->first.n, t->first.c, t->first.y + ITEM / columns, t->first.x + x};
    const bool has_outputs = ITEM / columns < gap && x < a->tile_columns && at.x < a->out.w;
    const int rows = has_outputs ? count_before(a->out.h, t->first.y, a->tile_rows) : 0;
    const int counted = min(left + (int)a->x.taps, t->right) - max(left, t->left);
    const convi_missing_filter own[] = {
        filters[IS_ALPHA ? channel_of(a, 0) : at.c], filters[IS_ALPHA ? channel_of(a, 1) : 0],
        filters[IS_ALPHA ? channel_of(a, 2) : 0], filters[IS_ALPHA ? channel_of(a, 3) : 0]};
    bool all_visible = true;
    convi_index offset = offset_in(&a->out, at);
    for (int y = ITEM / columns; y < rows; y += gap, offset += gap * a->out.h_stride) {
        LOCAL const pixel *line = tile + y * STRIDE + left;
        const pixel total = has_strides ? pool_line(line, 1, (int)a->x.taps, 1) : *line;
        if (IS_ALPHA) {
            const int top = y * (int)a->y.stride;
            const int taps = counted * (min(top + (int)a->y.taps, t->bottom) - max(top, t->top));
            all_visible &= merge_alpha(a, own, out, offset, total, taps, is_plain);
        } else {
            const convi_weighted both = {total.part[0], total.part[PARTS - 1]};
            const real output = merge_sample(a, both, anchors >> y & 1, *own);
            store_pixel(out, a->out_type, offset, 1, &output);
        }
    }
    return all_visible;
}

/* Computes a tile. If alpha leaves some outputs transparent, a second pass filters those plainly.
 */
INLINE void run_tile(const convi_missing_args *a, GLOBAL const unsigned char *in,
                     GLOBAL const convi_missing_filter *filters, GLOBAL unsigned char *out,
                     unsigned index, bool has_strides, LOCAL pixel *tile)
{
    const tile_place t = find_tile(a, index);
    LOCAL real *has_transparent = tile[WIDTH].part; /* In the padding of the first row. */
    if (ITEM == 0)
        *has_transparent = 0;
    ROLLED
    for (int is_plain = 0; is_plain <= IS_ALPHA; is_plain++) {
        load_tile(a, in, &t, is_plain, tile);
        SYNC();
        unsigned anchors = ~0u;
        if (!IS_ALPHA && !has_strides && a->has_anchor && ITEM < a->tile_columns) {
            LOCAL const pixel *anchor = tile + (int)a->y.anchor * STRIDE + (int)a->x.anchor + ITEM;
            UNROLL
            for (int y = 0; y < TILE_ROWS; y++)
                anchors &= is_valid(anchor[y * STRIDE].part[PARTS - 1]) ? ~0u : ~(1u << y);
        }
        if (!has_strides)
            filter_tile(a, (GLOBAL const real *)(filters + a->out.c), tile);
        for (int y = 0; has_strides && ITEM < WIDTH && y < a->tile_rows; y++)
            tile[y * STRIDE + ITEM] = pool_line(tile + y * (int)a->y.stride * STRIDE + ITEM, STRIDE,
                                                (int)a->y.taps, a->tap_weight);
        SYNC();
        if (!merge_tile(a, filters, out, &t, has_strides, is_plain, anchors, tile))
            *has_transparent = 1;
        if (IS_ALPHA)
            SYNC();
        if (!IS_ALPHA || *has_transparent == 0)
            break;
    }
}

#endif
