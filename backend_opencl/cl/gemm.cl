/*
 * A layer as an implicit GEMM. A work-group computes GROUP pixels (M) by FILTERS filters (N). It
 * prefetches the next K tile into registers while it multiplies the current one from local memory.
 */
#include "float4.cl"

/* A work-item accumulates PIXELS pixels by VECTORS float4s of filters. */
#define VECTORS (FILTERS > 32 ? 2 : 1)
#define PIXELS (FILTERS / 4 / VECTORS)
#define PIXEL_GAP (GROUP / PIXELS)

/* For each K tile it loads a float4 of A for K_VECTORS pixels, and up to B_LOADS float4s of B. */
#define K_VECTORS (TILE_K / 4)
#define B_VECTORS (TILE_K * FILTERS / 4)
#define B_LOADS ((B_VECTORS + GROUP - 1) / GROUP)

typedef struct stage {
    float4 samples[K_VECTORS][GROUP + 8 / K_VECTORS]; /* Padded against bank conflicts. */
    float4 weights[B_VECTORS];
} stage;

typedef struct prefetcher {
    global const uchar *in;
    global const term *terms;
    global const float4 *weights;
    int4 corner[K_VECTORS]; /* Each window's offset, row and column. */
    float4 samples[K_VECTORS], b_loads[B_LOADS];
} prefetcher;

INLINE bool is_inside(const view *in, int4 corner, term t)
{
    return is_within(corner.y + t.y, in->h) && is_within(corner.z + t.x, in->w);
}

INLINE float outside(const views *v, term t)
{
    return t.y == NO_TERM ? 0 : v->border_value;
}

INLINE float sample_of(const traits *f, const views *v, const prefetcher *from, int i, term t)
{
    return is_inside(&v->in, from->corner[i], t)
               ? load(from->in, f->in.type, from->corner[i].x + t.offset)
               : outside(v, t);
}

INLINE void fetch(prefetcher *to, const layer_traits *f, const views *v, int k_tile)
{
    global const term *terms = to->terms + k_tile * TILE_K;
    if (f->in_is_float4 && is_aligned(to->in)) {
        const term t = terms[0];
        UNROLL
        for (int i = 0; i < K_VECTORS; i++)
            to->samples[i] = is_inside(&v->in, to->corner[i], t)
                                 ? load_vector(to->in, to->corner[i].x + t.offset)
                                 : outside(v, t);
    } else {
        const term a = terms[0], b = terms[1], c = terms[2], d = terms[3];
        UNROLL
        for (int i = 0; i < K_VECTORS; i++)
            to->samples[i] =
                (float4)(sample_of(&f->traits, v, to, i, a), sample_of(&f->traits, v, to, i, b),
                         sample_of(&f->traits, v, to, i, c), sample_of(&f->traits, v, to, i, d));
    }
    UNROLL
    for (int i = 0; i < B_LOADS; i++)
        to->b_loads[i] = to->weights[k_tile * B_VECTORS + (i * GROUP + ITEM) % B_VECTORS];
}

INLINE void store_stage(const prefetcher *from, local stage *to)
{
    UNROLL
    for (int i = 0; i < K_VECTORS; i++)
        to->samples[ITEM % K_VECTORS][ITEM / K_VECTORS + i * (GROUP / K_VECTORS)] =
            from->samples[i];
    UNROLL
    for (int i = 0; i < B_LOADS; i++)
        if (i * GROUP + ITEM < B_VECTORS)
            to->weights[i * GROUP + ITEM] = from->b_loads[i];
}

INLINE void multiply(float4 acc[PIXELS][VECTORS], local const stage *from)
{
    UNROLL_SPECIALISED
    for (int k_vector = 0; k_vector < K_VECTORS; k_vector++) {
        float4 samples[PIXELS];
        UNROLL
        for (int i = 0; i < PIXELS; i++)
            samples[i] = from->samples[k_vector][ITEM / PIXELS + i * PIXEL_GAP];
        UNROLL
        for (int j = 0; j < 4 * VECTORS; j++) {
            const int k = j / VECTORS, vector = j % VECTORS;
            const float4 weights =
                from->weights[((4 * k_vector + k) * VECTORS + vector) * PIXELS + ITEM % PIXELS];
            UNROLL
            for (int i = 0; i < PIXELS; i++)
                acc[i][vector] += weights * (k == 0   ? samples[i].x
                                             : k == 1 ? samples[i].y
                                             : k == 2 ? samples[i].z
                                                      : samples[i].w);
        }
    }
}

/* Returns a pixel's image, row and column. */
INLINE int3 find_pixel(const views *v, uint pixel)
{
    const int x = divmod(&pixel, v->out.w), y = divmod(&pixel, v->out.h);
    return (int3)(pixel, y, x);
}

INLINE int padded_filters(const gemm_args *args)
{
    return args->groups * args->filter_tiles * FILTERS;
}

/* Each work-item locates one pixel, and they share the results through local memory. */
INLINE void find_pixels(const gemm_args *args, int first, int group, local int4 *corners,
                        local int2 *outputs, prefetcher *to)
{
    const views *v = &args->views;
    const int3 at = find_pixel(v, min(first + ITEM, args->pixels - 1));
    const int y = at.y * args->stride_y - v->top, x = at.z * args->stride_x - v->left;
    corners[ITEM] =
        (int4)(at.x * (int)v->in.n_stride + group * args->channels * (int)v->in.c_stride +
                   y * v->in.h_stride + x * v->in.w_stride,
               y, x, 0);
    outputs[ITEM] = pixel_offsets(v, at.x, at.y, at.z);
    SYNC();
    UNROLL
    for (int i = 0; i < K_VECTORS; i++)
        to->corner[i] = corners[ITEM / K_VECTORS + i * (GROUP / K_VECTORS)];
}

/* With split-K, the partial sums go to the workspace as [split][pixel][padded filter]. */
KERNEL gemm(const gemm_args args, OPERANDS, OUTPUT(partial))
{
    local stage stages[2];
    local int2 outputs[GROUP];
    const layer_traits f = CONSTANTS(args);
    const views v = args.views;
    uint split = get_group_id(0);
    const int tile = divmod(&split, args.groups * args.filter_tiles),
              group = tile / args.filter_tiles;
    const int first_pixel = divmod(&split, args.pixel_tiles) * GROUP;
    const int begin = args.k_tiles * split / args.splits,
              end = args.k_tiles * (split + 1) / args.splits;

    global const float4 *biases = AT(const float4, weights);
    global const term *terms = (global const term *)(biases + padded_filters(&args) / 4);
    prefetcher next;
    next.in = AT(const uchar, in);
    next.terms = terms + ITEM % K_VECTORS * 4;
    next.weights =
        (global const float4 *)(terms + args.k_tiles * TILE_K) + tile * args.k_tiles * B_VECTORS;
    find_pixels(&args, first_pixel, group, (local int4 *)&stages[~begin & 1], outputs, &next);

    float4 acc[PIXELS][VECTORS];
    const int first_vector = tile * (FILTERS / 4) + ITEM % PIXELS;
    UNROLL
    for (int i = 0; i < PIXELS * VECTORS; i++)
        acc[i / VECTORS][i % VECTORS] = 0;
    fetch(&next, &f, &v, begin);
    for (int k_tile = begin; k_tile < end; k_tile++) {
        store_stage(&next, &stages[k_tile & 1]);
        SYNC();
        if (k_tile + 1 < end)
            fetch(&next, &f, &v, k_tile + 1);
        multiply(acc, &stages[k_tile & 1]);
    }

    const float4_epilogue to = float4_epilogue_of(&f, AT(uchar, out), AT(uchar, residual));
    UNROLL
    for (int i = 0; i < PIXELS * VECTORS; i++) {
        const int own = ITEM / PIXELS + i / VECTORS * PIXEL_GAP, pixel = first_pixel + own;
        const int own_vector = first_vector + i % VECTORS * PIXELS;
        const int k = 4 * own_vector - group * args.filter_tiles * FILTERS;
        if (pixel >= args.pixels || k >= args.filters)
            continue;
        const float4 sum = acc[i / VECTORS][i % VECTORS];
        global float4 *partials = AT(float4, partial);
        if (args.splits > 1)
            partials[(split * args.pixels + pixel) * (padded_filters(&args) / 4) + own_vector] =
                sum;
        else
            store_float4(&f.traits, &v, &to, outputs[own], group * args.filters + k,
                         args.filters - k, sum + biases[own_vector]);
    }
}

/* The reduction of split-K. Each work-item adds up one float4, always in the same order. */
KERNEL reduce_splits(const gemm_args args, OPERANDS, INPUT(partial))
{
    const layer_traits f = CONSTANTS(args);
    const views v = args.views;
    const int index = get_global_id(0), vectors = args.pixels * (padded_filters(&args) / 4);
    uint pixel = index;
    const int k = 4 * divmod(&pixel, args.filter_tiles * FILTERS / 4),
              group = divmod(&pixel, args.groups);
    if (index >= vectors || k >= args.filters)
        return;
    float4 acc = 0;
    for (int split = 0; split < args.splits; split++)
        acc += AT(const float4, partial)[split * vectors + index];
    acc += AT(const float4, weights)[index % (padded_filters(&args) / 4)];
    const int3 at = find_pixel(&v, pixel);
    const float4_epilogue to = float4_epilogue_of(&f, AT(uchar, out), AT(uchar, residual));
    store_float4(&f.traits, &v, &to, pixel_offsets(&v, at.x, at.y, at.z), group * args.filters + k,
                 args.filters - k, acc);
}
