/*
 * A layer as a matrix product whose left side is gathered from the input. A work-group has GROUP
 * pixels by FILTERS filters, and takes DEPTH terms in each step. It fetches the next step into
 * registers while it multiplies this one from local memory.
 */
#include "float4.cl"

/* A work-item has PIXELS pixels, by VECTORS quads of filters. */
#define VECTORS (FILTERS > 32 ? 2 : 1)
#define PIXELS (FILTERS / 4 / VECTORS)
#define PIXEL_GAP (GROUP / PIXELS)

/* It fetches one quad of terms for QUADS pixels, and up to SHARE quads of weights. */
#define QUADS (DEPTH / 4)
#define STEP_WEIGHTS (DEPTH * FILTERS / 4)
#define SHARE ((STEP_WEIGHTS + GROUP - 1) / GROUP)

typedef struct stage {
    float4 samples[QUADS][GROUP + 8 / QUADS]; /* Padded against bank conflicts. */
    float4 weights[STEP_WEIGHTS];
} stage;

typedef struct fetcher {
    global const uchar *in;
    global const term *terms;
    global const float4 *weights;
    int4 corner[QUADS]; /* Each window's offset, row and column. */
    float4 samples[QUADS], share[SHARE];
} fetcher;

INLINE bool is_inside(const view *in, int4 corner, term t)
{
    return is_within(corner.y + t.y, in->h) && is_within(corner.z + t.x, in->w);
}

INLINE float outside(const views *v, term t)
{
    return t.y == NO_TERM ? 0 : v->border_value;
}

INLINE float sample_of(const forms *f, const views *v, const fetcher *from, int i, term t)
{
    return is_inside(&v->in, from->corner[i], t)
               ? load(from->in, f->in.type, from->corner[i].x + t.offset)
               : outside(v, t);
}

INLINE void fetch(fetcher *to, const layer_forms *f, const views *v, int step)
{
    global const term *terms = to->terms + step * DEPTH;
    if (f->in_quads && is_aligned(to->in)) {
        const term t = terms[0];
        UNROLL
        for (int i = 0; i < QUADS; i++)
            to->samples[i] = is_inside(&v->in, to->corner[i], t)
                                 ? load_vector(to->in, to->corner[i].x + t.offset)
                                 : outside(v, t);
    } else {
        const term a = terms[0], b = terms[1], c = terms[2], d = terms[3];
        UNROLL
        for (int i = 0; i < QUADS; i++)
            to->samples[i] =
                (float4)(sample_of(&f->forms, v, to, i, a), sample_of(&f->forms, v, to, i, b),
                         sample_of(&f->forms, v, to, i, c), sample_of(&f->forms, v, to, i, d));
    }
    UNROLL
    for (int i = 0; i < SHARE; i++)
        to->share[i] = to->weights[step * STEP_WEIGHTS + (i * GROUP + ITEM) % STEP_WEIGHTS];
}

INLINE void lay_down(const fetcher *from, local stage *to)
{
    UNROLL
    for (int i = 0; i < QUADS; i++)
        to->samples[ITEM % QUADS][ITEM / QUADS + i * (GROUP / QUADS)] = from->samples[i];
    UNROLL
    for (int i = 0; i < SHARE; i++)
        if (i * GROUP + ITEM < STEP_WEIGHTS)
            to->weights[i * GROUP + ITEM] = from->share[i];
}

INLINE void multiply(float4 sums[PIXELS][VECTORS], local const stage *from)
{
    UNROLL_FIXED
    for (int four = 0; four < QUADS; four++) {
        float4 samples[PIXELS];
        UNROLL
        for (int i = 0; i < PIXELS; i++)
            samples[i] = from->samples[four][ITEM / PIXELS + i * PIXEL_GAP];
        UNROLL
        for (int j = 0; j < 4 * VECTORS; j++) {
            const int depth = j / VECTORS, vector = j % VECTORS;
            const float4 weights =
                from->weights[((4 * four + depth) * VECTORS + vector) * PIXELS + ITEM % PIXELS];
            UNROLL
            for (int i = 0; i < PIXELS; i++)
                sums[i][vector] += weights * (depth == 0   ? samples[i].x
                                              : depth == 1 ? samples[i].y
                                              : depth == 2 ? samples[i].z
                                                           : samples[i].w);
        }
    }
}

/* Its image, row and column. */
INLINE int3 place_of(const views *v, uint pixel)
{
    const int x = take(&pixel, v->out.w), y = take(&pixel, v->out.h);
    return (int3)(pixel, y, x);
}

INLINE int padded_filters(const gemm_job *job)
{
    return job->groups * job->filter_tiles * FILTERS;
}

/* Each work-item divides for one pixel, and all read what they need. */
INLINE void find_pixels(const gemm_job *job, int first, int group, local int4 *corners,
                        local int2 *outputs, fetcher *to)
{
    const views *v = &job->views;
    const int3 at = place_of(v, min(first + ITEM, job->pixels - 1));
    const int y = at.y * job->stride_y - v->top, x = at.z * job->stride_x - v->left;
    corners[ITEM] =
        (int4)(at.x * (int)v->in.n_stride + group * job->channels * (int)v->in.c_stride +
                   y * v->in.h_stride + x * v->in.w_stride,
               y, x, 0);
    outputs[ITEM] = pixel_offsets(v, at.x, at.y, at.z);
    SYNC();
    UNROLL
    for (int i = 0; i < QUADS; i++)
        to->corner[i] = corners[ITEM / QUADS + i * (GROUP / QUADS)];
}

/* With several splits, each leaves its sums in the workspace as [split][pixel][padded filter]. */
KERNEL gemm(const gemm_job job, OPERANDS, OUTPUT(partial))
{
    local stage stages[2];
    local int2 outputs[GROUP];
    const layer_forms f = FAMILY(job);
    const views v = job.views;
    uint split = get_group_id(0);
    const int tile = take(&split, job.groups * job.filter_tiles), group = tile / job.filter_tiles;
    const int first_pixel = take(&split, job.pixel_tiles) * GROUP;
    const int begin = job.steps * split / job.splits, end = job.steps * (split + 1) / job.splits;

    global const float4 *biases = AT(const float4, weights);
    global const term *terms = (global const term *)(biases + padded_filters(&job) / 4);
    fetcher next;
    next.in = AT(const uchar, in);
    next.terms = terms + ITEM % QUADS * 4;
    next.weights =
        (global const float4 *)(terms + job.steps * DEPTH) + tile * job.steps * STEP_WEIGHTS;
    find_pixels(&job, first_pixel, group, (local int4 *)&stages[~begin & 1], outputs, &next);

    float4 sums[PIXELS][VECTORS];
    const int first_quad = tile * (FILTERS / 4) + ITEM % PIXELS;
    UNROLL
    for (int i = 0; i < PIXELS * VECTORS; i++)
        sums[i / VECTORS][i % VECTORS] = 0;
    fetch(&next, &f, &v, begin);
    for (int step = begin; step < end; step++) {
        lay_down(&next, &stages[step & 1]);
        SYNC();
        if (step + 1 < end)
            fetch(&next, &f, &v, step + 1);
        multiply(sums, &stages[step & 1]);
    }

    const quad_sink to = quad_sink_of(&f, AT(uchar, out), AT(uchar, residual));
    UNROLL
    for (int i = 0; i < PIXELS * VECTORS; i++) {
        const int own = ITEM / PIXELS + i / VECTORS * PIXEL_GAP, pixel = first_pixel + own;
        const int own_quad = first_quad + i % VECTORS * PIXELS;
        const int k = 4 * own_quad - group * job.filter_tiles * FILTERS;
        if (pixel >= job.pixels || k >= job.filters)
            continue;
        if (job.splits > 1)
            AT(float4, partial)
        [(split * job.pixels + pixel) * (padded_filters(&job) / 4) + own_quad] =
            sums[i / VECTORS][i % VECTORS];
        else put_quad(&f.forms, &v, &to, outputs[own], group * job.filters + k, job.filters - k,
                      sums[i / VECTORS][i % VECTORS] + biases[own_quad]);
    }
}

/* A work-item adds up one quad, always in the same order. */
KERNEL add_splits(const gemm_job job, OPERANDS, INPUT(partial))
{
    const layer_forms f = FAMILY(job);
    const views v = job.views;
    const int index = get_global_id(0), quads = job.pixels * (padded_filters(&job) / 4);
    uint pixel = index;
    const int k = 4 * take(&pixel, job.filter_tiles * FILTERS / 4),
              group = take(&pixel, job.groups);
    if (index >= quads || k >= job.filters)
        return;
    float4 sums = 0;
    for (int split = 0; split < job.splits; split++)
        sums += AT(const float4, partial)[split * quads + index];
    sums += AT(const float4, weights)[index % (padded_filters(&job) / 4)];
    const int3 at = place_of(&v, pixel);
    const quad_sink to = quad_sink_of(&f, AT(uchar, out), AT(uchar, residual));
    put_quad(&f.forms, &v, &to, pixel_offsets(&v, at.x, at.y, at.z), group * job.filters + k,
             job.filters - k, sums);
}
