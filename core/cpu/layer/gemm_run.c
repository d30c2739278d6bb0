/*
 * The loops around the GEMM microkernel for one block: over groups, KC blocks, panels, and
 * rectangles of pixels that have the same taps outside the padding.
 */
#include "cpu/layer/gemm.h"

#include <assert.h>

enum {
    MAX_INTERVALS = 2 * CONVI_MAX_SKIPPING_TAPS + 1,
    CACHED_WEIGHT_BYTES = 64 << 10 /* Fewer stay in the cache, and need no prefetching. */
};

/* Consecutive outputs along one axis whose taps [first_tap, end_tap) lie on the input. */
typedef struct interval {
    ptrdiff_t first, outputs;
    ptrdiff_t first_tap, end_tap;
} interval;

typedef struct intervals {
    interval each[MAX_INTERVALS];
    int count;
} intervals;

/* Splits an axis into intervals, considering only the taps in [low, high). */
static void find_intervals(const convi_block_axis *a, ptrdiff_t low, ptrdiff_t high,
                           convi_block_extent e, intervals *found)
{
    found->count = 0;
    for (ptrdiff_t first = 0, end; first < e.outputs; first = end) {
        const ptrdiff_t at = first * a->stride;
        const ptrdiff_t first_tap =
            convi_clamp(convi_steps_to(e.begin - at, a->dilation), low, high);
        const ptrdiff_t end_tap = convi_clamp(convi_steps_to(e.end - at, a->dilation), low, high);
        end = e.outputs;
        if (first_tap > low)
            end =
                convi_min(end, convi_steps_to(e.begin - (first_tap - 1) * a->dilation, a->stride));
        if (end_tap > low)
            end = convi_min(end, convi_steps_to(e.end - (end_tap - 1) * a->dilation, a->stride));
        assert(found->count < MAX_INTERVALS);
        found->each[found->count++] = (interval){first, end - first, first_tap, end_tap};
    }
}

/* The state while one KC block of one panel is multiplied by a block of pixels. */
typedef struct panel_state {
    const convi_layer_block *block;
    ptrdiff_t begin, end; /* The KC block's range of K. */
    intervals y, x;
    ptrdiff_t channel;
    convi_kernel_epilogue epilogue;
    ptrdiff_t weights_ahead, input_ahead; /* The bytes that are prefetched for each pixel. */
    convi_gemm_pass pass;
    convi_segment segments[CONVI_GEMM_MAX_KC];
} panel_state;

/* Lists the segments of a rectangle's first pixel, starting from the block's input. */
static void list_segments(const convi_gemm_layer *g, const interval *y, const interval *x,
                          panel_state *r)
{
    const convi_layer *l = &g->layer;
    const ptrdiff_t row_depth = l->problem.x.taps * g->channels;
    const bool joined = l->x.dilation * l->x.in_stride == g->channels;
    const ptrdiff_t taps = joined ? x->end_tap - x->first_tap : 1;
    const ptrdiff_t top = y->first * l->y.stride - r->block->y.begin;
    const ptrdiff_t left = x->first * l->x.stride - r->block->x.begin;
    ptrdiff_t reached = 0;
    r->pass.segment_count = r->pass.depth = 0;
    for (ptrdiff_t ky = y->first_tap; ky < y->end_tap; ky++)
        for (ptrdiff_t kx = x->first_tap; kx < x->end_tap; kx += taps) {
            const ptrdiff_t tap = ky * row_depth + kx * g->channels;
            const ptrdiff_t begin = convi_max(tap, r->begin);
            const ptrdiff_t length = convi_min(tap + taps * g->channels, r->end) - begin;
            if (length <= 0)
                continue;
            const ptrdiff_t start = (top + ky * l->y.dilation) * l->y.in_stride +
                                    (left + kx * l->x.dilation) * l->x.in_stride + r->channel +
                                    begin - tap;
            r->segments[r->pass.segment_count++] =
                (convi_segment){start - reached, length, begin - r->begin};
            reached = start + length;
            r->pass.depth += length;
        }
}

static void compute_rectangle(const convi_gemm_layer *g, const interval *y, const interval *x,
                              panel_state *r)
{
    convi_gemm_pass *pass = &r->pass;
    list_segments(g, y, x, r);
    if (pass->depth == 0 && r->begin > 0 && r->end < g->depth)
        return;
    pass->rows = y->outputs;
    pass->columns = x->outputs;
    pass->epilogue = convi_epilogue_at(r->epilogue, y->first * pass->y.out + x->first * pass->x.out,
                                       y->first * pass->y.residual + x->first * pass->x.residual);
    pass->next_weights.bytes = r->weights_ahead * y->outputs * x->outputs;
    pass->next_input.bytes = r->input_ahead * y->outputs * x->outputs;
    g->kernel->run(pass);
    pass->next_weights.start += pass->next_weights.bytes;
    pass->next_input.start += pass->next_input.bytes;
}

/* After the first KC block, the partial sums in the output take the place of the residual. */
static convi_operand_strides strides_of(const convi_block_axis *a, bool is_first_kc)
{
    return (convi_operand_strides){a->stride * a->in_stride, a->out_stride,
                                   is_first_kc ? a->residual_stride : a->out_stride};
}

/* A KC block covers only some taps, so it needs fewer intervals than all of K would. */
static void find_kc_intervals(const convi_gemm_layer *g, panel_state *r)
{
    const convi_layer *l = &g->layer;
    const ptrdiff_t width = l->problem.x.taps;
    ptrdiff_t top = 0, bottom = l->problem.y.taps, left = 0, right = width;
    if (convi_splits_depth(g)) {
        const ptrdiff_t first = r->begin / g->channels, last = (r->end - 1) / g->channels;
        top = first / width;
        bottom = last / width + 1;
        if (bottom == top + 1) {
            left = first % width;
            right = last % width + 1;
        }
    }
    find_intervals(&l->y, top, bottom, r->block->y, &r->y);
    find_intervals(&l->x, left, right, r->block->x, &r->x);
}

/* Computes filters [begin, end) of one group. */
static void compute_group(const convi_gemm_layer *g, ptrdiff_t group, ptrdiff_t begin,
                          ptrdiff_t end, panel_state *r)
{
    const convi_layer *l = &g->layer;
    const ptrdiff_t pixels = r->block->y.outputs * r->block->x.outputs;
    convi_gemm_pass *pass = &r->pass;
    r->channel = group * g->channels;
    for (r->begin = 0; r->begin < g->depth; r->begin = r->end) {
        r->end = convi_min(r->begin + g->kc, g->depth);
        find_kc_intervals(g, r);
        pass->y = strides_of(&l->y, r->begin == 0);
        pass->x = strides_of(&l->x, r->begin == 0);
        const ptrdiff_t depth = r->end - r->begin, floats = g->nr * depth;
        const float *weights =
            g->weights + (group * convi_packed_depth(g) + r->begin) * g->padded_filters;
        r->weights_ahead = l->weight_bytes > CACHED_WEIGHT_BYTES
                               ? convi_div_up(floats * (ptrdiff_t)sizeof(float), pixels)
                               : 0;
        for (ptrdiff_t k = begin; k < end; k += g->nr) {
            const ptrdiff_t filter = group * g->filters + k;
            pass->filters = convi_min(g->nr, end - k);
            pass->weights = weights + k * depth;
            pass->bias = r->end == g->depth ? g->bias + filter : NULL;
            pass->next_weights.start = (uintptr_t)pass->weights + floats * sizeof(float);
            r->epilogue = convi_epilogue_at(r->block->epilogue, filter, filter);
            r->epilogue.activates &= r->end == g->depth;
            if (r->begin > 0)
                r->epilogue.residual = r->epilogue.out;
            for (int i = 0; i < r->y.count; i++)
                for (int j = 0; j < r->x.count; j++)
                    compute_rectangle(g, r->y.each + i, r->x.each + j, r);
        }
    }
}

void convi_gemm_compute(const convi_layer *layer, const convi_layer_block *block)
{
    const convi_gemm_layer *g = (const convi_gemm_layer *)layer;
    const ptrdiff_t passes =
        convi_div_up(block->end_filter - block->first_filter, convi_min(g->nr, g->filters)) *
        convi_div_up(g->depth, g->kc);
    panel_state r; /* Too large to clear. */
    r.block = block;
    r.input_ahead =
        convi_div_up(block->next_input.bytes, passes * block->y.outputs * block->x.outputs);
    r.pass =
        (convi_gemm_pass){.in = block->in, .segments = r.segments, .next_input = block->next_input};
    for (ptrdiff_t group = block->first_filter / g->filters; group * g->filters < block->end_filter;
         group++)
        compute_group(g, group, convi_max(block->first_filter - group * g->filters, 0),
                      convi_min(block->end_filter - group * g->filters, g->filters), &r);
}
