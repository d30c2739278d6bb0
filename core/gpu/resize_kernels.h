/*
 * The two kernels of a resize, in CUDA and OpenCL C. The including file provides GROUP, `precise`
 * (the widest floating-point type) and PRECISE_MAX, load() and store() for floats, load_precise()
 * and store_precise(), and WITH_TYPE(), which calls a function with a type as a constant.
 */

enum { TILE_ROWS = CONVI_RESIZE_TILE_ROWS, TILE_COLUMNS = CONVI_RESIZE_TILE_COLUMNS };

/* The loads of two taps overlap. */
#define UNROLL_TAPS _Pragma("unroll 2")
#define UNROLL_TERMS _Pragma("unroll 4")

#define FIRST_TAPS(axis) ((GLOBAL const int *)(tables + (axis).first_bytes))
#define WEIGHTS(type, axis) ((GLOBAL const type *)(tables + (axis).weights_bytes))

/* Multiplies by the gain, but saturates a sum that only rounding has taken past `largest`. */
#define UNSCALED(sum, largest)                                                                     \
    (fabs(sum) > (largest) / CONVI_RESIZE_GAIN &&                                                  \
             fabs(sum) < (largest) / CONVI_RESIZE_GAIN * 1.0001f                                   \
         ? copysign(largest, sum)                                                                  \
         : (sum)*CONVI_RESIZE_GAIN)

typedef struct resize_place {
    convi_index in, out; /* The offsets of its first channel. */
    int top, left, width, channels;
    int first_column, columns; /* Of the input. */
} resize_place;

INLINE int split_index(unsigned *index, convi_divisor size)
{
    const unsigned rest = divide(*index, size), coordinate = *index - rest * size.value;
    *index = rest;
    return coordinate;
}

/* The vertical pass. A work-item sums one column for all the tile's rows. */
INLINE void sum_columns(int type, const convi_resize_pass *p, const resize_place *at,
                        GLOBAL const unsigned char *in, GLOBAL const unsigned char *tables,
                        LOCAL float *tile)
{
    GLOBAL const int *first = FIRST_TAPS(p->y) + at->top;
    int offsets[TILE_ROWS];
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++)
        offsets[r] = (first[r] - first[0]) * (int)p->in.h_stride;
    for (int i = ITEM; i < at->columns * p->tile_channels.value; i += GROUP) {
        unsigned x = i;
        const int c = split_index(&x, p->tile_channels);
        if (c >= at->channels)
            continue;
        GLOBAL const unsigned char *column =
            in + type_bytes(type) * (at->in + c * p->in.c_stride + first[0] * p->in.h_stride +
                                     (at->first_column + x) * p->in.w_stride);
        GLOBAL const float *weights = WEIGHTS(float, p->y) + at->top;
        float sums[TILE_ROWS] = {0};
        UNROLL_TAPS
        for (int t = 0; t < p->y.taps; t++, weights += p->y.stride) {
            const float4 a = ((GLOBAL const float4 *)weights)[0];
            const float4 b = ((GLOBAL const float4 *)weights)[1];
            const float weight[TILE_ROWS] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
            float samples[TILE_ROWS];
            UNROLL
            for (int r = 0; r < TILE_ROWS; r++)
                samples[r] = load(column, type, offsets[r]);
            UNROLL
            for (int r = 0; r < TILE_ROWS; r++)
                if (type != F32 || weight[r] != 0)
                    sums[r] = fma(samples[r], weight[r], sums[r]);
            column += type_bytes(type) * p->in.h_stride;
        }
        UNROLL
        for (int r = 0; r < TILE_ROWS; r++)
            tile[r * TILE_COLUMNS + i] = sums[r];
    }
}

/* The horizontal pass. A work-item computes one column of outputs. */
INLINE void sum_rows(int type, const convi_resize_pass *p, const resize_place *at,
                     LOCAL const float *tile, GLOBAL const unsigned char *tables,
                     GLOBAL unsigned char *out)
{
    const int pixel = p->tile_channels.value, rows = p->y.count - at->top;
    for (int i = ITEM; i < at->width * pixel; i += GROUP) {
        unsigned x = i;
        const int c = split_index(&x, p->tile_channels);
        if (c >= at->channels)
            continue;
        x += at->left;
        LOCAL const float *from = tile + (FIRST_TAPS(p->x)[x] - at->first_column) * pixel + c;
        GLOBAL const float *weights = WEIGHTS(float, p->x) + x;
        float sums[TILE_ROWS] = {0};
        UNROLL_TAPS
        for (int t = 0; t < p->x.taps; t++, from += pixel, weights += p->x.stride) {
            const float weight = *weights;
            UNROLL
            for (int r = 0; r < TILE_ROWS; r++) {
                const float sample = from[r * TILE_COLUMNS];
                sums[r] = weight != 0 ? fma(sample, weight, sums[r]) : sums[r];
            }
        }
        if (p->unscales) {
            UNROLL
            for (int r = 0; r < TILE_ROWS; r++)
                sums[r] = UNSCALED(sums[r], FLT_MAX);
        }
        GLOBAL unsigned char *to =
            out + type_bytes(type) * (at->out + c * p->out.c_stride + at->top * p->out.h_stride +
                                      x * p->out.w_stride);
        UNROLL
        for (int r = 0; r < TILE_ROWS; r++)
            if (r < rows)
                store(to, type, r * (int)p->out.h_stride, sums[r]);
    }
}

/* Resizes one tile in f32: down the columns into `tile`, and then along its rows. */
INLINE void resize_tile(const convi_resize_pass *p, GLOBAL const unsigned char *in,
                        GLOBAL const unsigned char *tables, GLOBAL unsigned char *out,
                        unsigned index, LOCAL float *tile)
{
    resize_place at;
    at.left = split_index(&index, p->tiles_across) * p->tile_width;
    at.top = split_index(&index, p->tiles_down) * TILE_ROWS;
    const int c = split_index(&index, p->tiles_deep) * p->tile_channels.value;
    at.in = index * p->in.n_stride + c * p->in.c_stride;
    at.out = index * p->out.n_stride + c * p->out.c_stride;
    at.channels = (int)p->channels - c;
    at.width = min(p->tile_width, p->x.count - at.left);
    at.first_column = FIRST_TAPS(p->x)[at.left];
    at.columns = FIRST_TAPS(p->x)[at.left + at.width - 1] + p->x.taps - at.first_column;
    WITH_TYPE(p->in_type, sum_columns, p, &at, in, tables, tile);
    SYNC();
    WITH_TYPE(p->out_type, sum_rows, p, &at, tile, tables, out);
}

/* A compensated sum (Dekker's Fast2Sum). */
typedef struct compensated_sum {
    precise total, lost;
} compensated_sum;

INLINE void add_term(compensated_sum *sum, precise term)
{
    const precise rest = term + sum->lost, total = sum->total + rest;
    sum->lost = isfinite(total) ? rest - (total - sum->total) : 0;
    sum->total = total;
}

/* Sums the terms of one output that fall to `member`. A team divides the longer axis. */
INLINE precise sum_share(const convi_resize_pass *p, GLOBAL const unsigned char *in,
                         GLOBAL const unsigned char *tables, convi_index plane, int y, int x,
                         int member)
{
    const bool is_tall = p->y.taps > p->x.taps;
    const convi_resize_lookup inner = is_tall ? p->y : p->x, outer = is_tall ? p->x : p->y;
    const convi_index inner_stride = is_tall ? p->in.h_stride : p->in.w_stride;
    const convi_index outer_stride = is_tall ? p->in.w_stride : p->in.h_stride;
    const int i = is_tall ? y : x, o = is_tall ? x : y;
    convi_index line = plane + FIRST_TAPS(inner)[i] * inner_stride +
                       (outer.taps ? FIRST_TAPS(outer)[o] : o) * outer_stride;
    compensated_sum sum = {0, 0};
    for (convi_index s = 0; s < max(outer.taps, 1); s++, line += outer_stride) {
        const precise scale = outer.taps ? WEIGHTS(precise, outer)[s * outer.stride + o] : 1;
        if (scale == 0)
            continue;
        UNROLL_TERMS
        for (convi_index t = member; t < inner.taps; t += p->team) {
            const precise weight = WEIGHTS(precise, inner)[t * inner.stride + i];
            const precise sample = load_precise(in, p->in_type, line + t * inner_stride);
            add_term(&sum, weight != 0 ? sample * weight * scale : 0);
        }
    }
    return sum.total;
}

/* Computes the outputs of one group, for any types and sizes. `partials` holds GROUP values. */
INLINE void resize_outputs(const convi_resize_pass *p, GLOBAL const unsigned char *in,
                           GLOBAL const unsigned char *tables, GLOBAL unsigned char *out,
                           convi_index group, LOCAL precise *partials)
{
    const int teams = GROUP / p->team, spacing = p->is_team_adjacent ? 1 : teams;
    const int member = p->is_team_adjacent ? ITEM % p->team : ITEM / teams;
    convi_index n = group * teams + (p->is_team_adjacent ? ITEM / p->team : ITEM % teams);
    const bool exists = n < p->outputs;
    convi_index c = divmod_wide(&n, p->is_channels_last ? p->channels : 1);
    const int x = (int)divmod_wide(&n, p->x.count), y = (int)divmod_wide(&n, p->y.count);
    c += divmod_wide(&n, p->is_channels_last ? 1 : p->channels);
    const convi_index plane = n * p->in.n_stride + c * p->in.c_stride;
    partials[ITEM] = exists ? sum_share(p, in, tables, plane, y, x, member) : 0;
    SYNC();
    compensated_sum sum = {0, 0};
    for (int i = 0; member == 0 && i < p->team; i++)
        add_term(&sum, partials[ITEM + i * spacing]);
    if (exists && member == 0)
        store_precise(out, p->out_type,
                      n * p->out.n_stride + c * p->out.c_stride + y * p->out.h_stride +
                          x * p->out.w_stride,
                      p->unscales ? UNSCALED(sum.total, PRECISE_MAX) : sum.total);
    SYNC();
}
