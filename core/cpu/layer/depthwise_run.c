/* Runs a block of a depthwise or grouped layer. */
#include "cpu/layer/depthwise.h"

/* Lists the rows of taps for the band at output (y, x). Their inputs are `spacing` pixels apart. */
static ptrdiff_t list_rows(const convi_depthwise_layer *d, const convi_depthwise_kernel *k,
                           const convi_layer_block *b, ptrdiff_t y, ptrdiff_t x, ptrdiff_t spacing,
                           convi_tap_row *rows)
{
    const convi_layer *l = &d->layer;
    const convi_problem *p = &l->problem;
    const ptrdiff_t lanes = l->base.kernels->lanes;
    ptrdiff_t count = 0;
    for (ptrdiff_t ky = 0; ky < p->y.taps; ky++) {
        const ptrdiff_t row = y * l->y.stride + ky * l->y.dilation;
        unsigned missing = 0;
        for (int i = 0; i < d->band; i++) {
            const ptrdiff_t below = row + i * l->y.stride;
            missing |= (unsigned)(below < b->y.begin || below >= b->y.end) << i;
        }
        for (ptrdiff_t kx = 0; kx < p->x.taps; kx += k->taps) {
            const ptrdiff_t column = x * l->x.stride + kx * l->x.dilation;
            const uintptr_t at = (uintptr_t)(row - b->y.begin) * l->y.in_stride +
                                 (uintptr_t)(column - b->x.begin) * l->x.in_stride;
            rows[count++] =
                (convi_tap_row){.pixels = (uintptr_t)b->in + at * sizeof(float),
                                .begin = convi_div_up(convi_max(b->x.begin - column, 0), spacing),
                                .end = convi_div_up(convi_max(b->x.end - column, 0), spacing),
                                .weights = (int)((1 + (ky * p->x.taps + kx) * d->channels) * lanes),
                                .missing = missing};
        }
    }
    return count;
}

static void run_narrow(const convi_depthwise_layer *d, const convi_depthwise_pass *given)
{
    const convi_kernels *kernels = d->layer.base.kernels;
    _Alignas(CONVI_CACHE_LINE) float
        vectors[CONVI_BAND_ROWS * CONVI_MAX_NARROW_COLUMNS * CONVI_LINE_FLOATS];
    convi_depthwise_pass pass = *given;
    pass.epilogue.out = vectors;
    pass.y.out = CONVI_MAX_NARROW_COLUMNS * CONVI_LINE_FLOATS;
    pass.x.out = kernels->lanes;
    d->plain->run(&pass);
    for (ptrdiff_t y = 0; y < pass.height; y++) {
        const convi_lines pixels = {given->epilogue.out + y * given->y.out, pass.width,
                                    d->layer.problem.out.c, given->x.out};
        kernels->layer->gather(vectors + y * pass.y.out, pass.x.out, 1, &pixels);
    }
}

static void compute_band(const convi_depthwise_layer *d, const convi_layer_block *b, ptrdiff_t y,
                         bool permutes)
{
    const convi_layer *l = &d->layer;
    const convi_depthwise_kernel *k = permutes ? d->permuting : d->plain;
    const ptrdiff_t first = permutes ? d->plain_vectors : 0,
                    phases = convi_phases_of(k, l->x.dilation);
    const ptrdiff_t spacing = phases * l->x.stride / k->stride;
    convi_tap_row rows[CONVI_MAX_TAP_ROWS];
    convi_depthwise_pass pass = {
        .rows = rows,
        .vectors = d->vectors + first,
        .weights = d->weights + first * d->weights_stride,
        .lanes = d->lanes + first * d->channels * l->base.kernels->lanes,
        .vector_count = (permutes ? d->vector_count : d->plain_vectors) - first,
        .channels = d->channels,
        .weights_stride = d->weights_stride,
        .height = convi_min(d->band, b->y.outputs - y),
        .y = {l->y.stride * l->y.in_stride, l->y.out_stride, l->y.residual_stride},
        .x = {spacing * l->x.in_stride, phases * l->x.out_stride, phases * l->x.residual_stride}};

    for (ptrdiff_t x = 0; x < convi_min(phases, b->x.outputs); x++) {
        pass.row_count = list_rows(d, k, b, y, x, spacing, rows);
        pass.width = convi_div_up(b->x.outputs - x, phases);
        pass.epilogue = convi_epilogue_at(b->epilogue, y * l->y.out_stride + x * l->x.out_stride,
                                          y * l->y.residual_stride + x * l->x.residual_stride);
        if (d->narrow)
            run_narrow(d, &pass);
        else
            k->run(&pass);
    }
}

void convi_depthwise_compute(const convi_layer *layer, const convi_layer_block *block)
{
    const convi_depthwise_layer *d = (const convi_depthwise_layer *)layer;
    for (ptrdiff_t y = 0; y < block->y.outputs; y += d->band) {
        if (d->plain_vectors > 0)
            compute_band(d, block, y, false);
        if (d->plain_vectors < d->vector_count)
            compute_band(d, block, y, true);
    }
}

/* One dilation phase of a block along one axis: outputs first, first + dilation, ... */
typedef struct sliding_axis {
    ptrdiff_t outputs;
    convi_operand_strides strides;
    bool before, after;
} sliding_axis;

static sliding_axis slide_along(const convi_block_axis *a, convi_block_extent e, ptrdiff_t first)
{
    const ptrdiff_t outputs = convi_div_up(e.outputs - first, a->dilation);
    return (sliding_axis){.outputs = outputs,
                          .strides = {a->dilation * a->in_stride, a->dilation * a->out_stride},
                          .before = first >= e.begin,
                          .after = first + ((outputs - 1) * a->stride + 2) * a->dilation < e.end};
}

void convi_depthwise_slide(const convi_layer *layer, const convi_layer_block *block)
{
    for (ptrdiff_t top = 0; top < convi_min(layer->y.dilation, block->y.outputs); top++)
        for (ptrdiff_t left = 0; left < convi_min(layer->x.dilation, block->x.outputs); left++) {
            const sliding_axis y = slide_along(&layer->y, block->y, top);
            const sliding_axis x = slide_along(&layer->x, block->x, left);
            const ptrdiff_t at = (top - block->y.begin) * layer->y.in_stride +
                                 (left - block->x.begin) * layer->x.in_stride;
            const convi_sliding_pass pass = {
                .in = (uintptr_t)block->in + at * sizeof(float),
                .rows = y.outputs,
                .columns = x.outputs,
                .channels = layer->problem.in.c,
                .stride = layer->x.stride,
                .y = y.strides,
                .x = x.strides,
                .top = y.before,
                .left = x.before,
                .bottom = y.after,
                .right = x.after,
                .short_runs = ((const convi_depthwise_layer *)layer)->short_runs,
                .weights = ((const convi_depthwise_layer *)layer)->weights,
                .epilogue = convi_epilogue_at(
                    block->epilogue, top * layer->y.out_stride + left * layer->x.out_stride, 0)};
            layer->base.kernels->layer->sliding(&pass);
        }
}
