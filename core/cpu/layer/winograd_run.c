/* Runs a block of a Winograd layer, one batch of tiles at a time. */
#include "cpu/layer/winograd.h"

enum {
    SIDE = CONVI_WINOGRAD_MAX_SIDE,
    TAPS = CONVI_WINOGRAD_TAPS,
    MAX_TILES = CONVI_WINOGRAD_MAX_TILES,
    MAX_DIRECT = MAX_TILES * SIDE * SIDE / TAPS, /* The im2col rows that fit a batch's inputs. */
    FLOAT_BYTES = sizeof(float)
};

/* The coordinates of an output in its block, or of the input under its first tap. */
typedef struct position {
    ptrdiff_t y, x;
} position;

/* A worker's state within one block. */
typedef struct block_run {
    const convi_winograd_layer *w;
    const convi_layer_block *block;
    float *inputs, *products;
} block_run;

/* The first output of the next tile along an axis. */
static ptrdiff_t next_start(int m, ptrdiff_t dilation, ptrdiff_t start)
{
    const bool interleaves = dilation > 1 && (start + 1) % dilation != 0;
    return start + 1 + (interleaves ? 0 : (m - 1) * dilation);
}

static position next_tile(const block_run *r, position tile)
{
    const ptrdiff_t x = next_start(r->w->m, r->w->layer.x.dilation, tile.x);
    return x < r->block->x.outputs
               ? (position){tile.y, x}
               : (position){next_start(r->w->m, r->w->layer.y.dilation, tile.y), 0};
}

/* The output with bit `bit` in the masks of a tile. */
static position output_of(const convi_winograd_layer *w, position tile, int bit)
{
    return (position){tile.y + bit / w->m * w->layer.y.dilation,
                      tile.x + bit % w->m * w->layer.x.dilation};
}

/* Lists the `side` x `side` input pixels from `first` on. */
static inline void list_pixels(const block_run *r, position first, int side, const float **pixels)
{
    const convi_block_axis *y = &r->w->layer.y, *x = &r->w->layer.x;
    const convi_layer_block *b = r->block;
    const ptrdiff_t stride = x->dilation * x->in_stride;
    const ptrdiff_t begin = convi_steps_to(b->x.begin - first.x, x->dilation);
    const ptrdiff_t end = convi_steps_to(b->x.end - first.x, x->dilation);
    for (ptrdiff_t i = 0, row = first.y; i < side; i++, row += y->dilation, pixels += side) {
        const bool has_row = row >= b->y.begin && row < b->y.end;
        const ptrdiff_t at =
            (row - b->y.begin) * y->in_stride + (first.x - b->x.begin) * x->in_stride;
        if (has_row && begin == 0 && end >= side)
            for (int j = 0; j < side; j++)
                pixels[j] = b->in + (at + j * stride);
        else
            for (int j = 0; j < side; j++)
                pixels[j] =
                    has_row && j >= begin && j < end ? b->in + (at + j * stride) : r->w->zeros;
    }
}

/* The mask of a tile's outputs that lie within the block. */
static unsigned outputs_inside(const block_run *r, position tile)
{
    const convi_layer *l = &r->w->layer;
    const int m = r->w->m;
    const ptrdiff_t rows = convi_steps_to(r->block->y.outputs - tile.y, l->y.dilation);
    const ptrdiff_t columns = convi_steps_to(r->block->x.outputs - tile.x, l->x.dilation);
    const unsigned first_column = m == 2 ? 0x5 : 0x1111;
    return first_column * ((1U << convi_min(columns, m)) - 1) &
           ((1U << convi_min(rows, m) * m) - 1);
}

static convi_kernel_epilogue epilogue_at(const block_run *r, position at, ptrdiff_t k)
{
    const convi_block_axis *y = &r->w->layer.y, *x = &r->w->layer.x;
    return convi_epilogue_at(r->block->epilogue, at.y * y->out_stride + at.x * x->out_stride + k,
                             at.y * y->residual_stride + at.x * x->residual_stride + k);
}

/*
 * A batched GEMM: `count` products of `rows` x channels by channels x filters, from the block's
 * `inputs` to its `products`. With a `product_stride` of 0 they are summed.
 */
typedef struct gemm_batch {
    int count;
    ptrdiff_t rows, input_stride, product_stride;
    const float *weights;
} gemm_batch;

static void multiply(const block_run *r, const gemm_batch *batch, ptrdiff_t k, ptrdiff_t filters)
{
    const ptrdiff_t channels = r->w->layer.problem.in.c;
    convi_segment segment;
    convi_gemm_pass pass = {.rows = 1,
                            .columns = batch->rows,
                            .x = r->w->tile,
                            .segments = &segment,
                            .segment_count = 1,
                            .filters = convi_round_up(filters, r->w->gemm->nr_unit)};
    const float *weights = batch->weights + k * batch->count * channels;
    pass.next_input.bytes = batch->rows * channels * FLOAT_BYTES;
    for (int i = 0; i < batch->count; i++)
        for (ptrdiff_t c = 0; c < channels; c += CONVI_GEMM_MAX_KC) {
            segment = (convi_segment){c, convi_min(CONVI_GEMM_MAX_KC, channels - c)};
            const ptrdiff_t floats = segment.length * pass.filters;
            const bool adds = c > 0 || (i > 0 && batch->product_stride == 0);
            pass.in = r->inputs + i * batch->input_stride;
            pass.next_input.start = (uintptr_t)(r->inputs + (i + 1) * batch->input_stride);
            pass.depth = segment.length;
            pass.epilogue.out = r->products + i * batch->product_stride;
            pass.epilogue.residual = adds ? pass.epilogue.out : NULL;
            pass.weights = weights;
            weights += floats;
            pass.next_weights = (convi_prefetch_range){(uintptr_t)weights, floats * FLOAT_BYTES};
            r->w->gemm->run(&pass);
        }
}

/* Multiplies the transformed inputs of `count` tiles, and writes the outputs in their masks. */
static void finish_tiles(const block_run *r, const position *tiles, const unsigned *masks,
                         ptrdiff_t count)
{
    const convi_winograd_layer *w = r->w;
    const convi_block_axis *y = &w->layer.y, *x = &w->layer.x;
    const ptrdiff_t nr = w->layer.unit_filters;
    const gemm_batch batch = {w->points, count, w->input_stride, w->product_stride, w->weights};
    convi_winograd_epilogue to = {.out_y = y->dilation * y->out_stride,
                                  .out_x = x->dilation * x->out_stride,
                                  .residual_y = y->dilation * y->residual_stride,
                                  .residual_x = x->dilation * x->residual_stride};
    for (ptrdiff_t k = r->block->first_filter; k < r->block->end_filter; k += nr) {
        const ptrdiff_t filters = convi_min(nr, r->block->end_filter - k);
        multiply(r, &batch, k, filters);
        to.bias = w->bias + k;
        for (ptrdiff_t t = 0; t < count; t++) {
            to.epilogue = epilogue_at(r, tiles[t], k);
            to.mask = masks[t];
            r->w->transforms->output(r->products + t * w->tile.out, w->product_stride, filters,
                                     &to);
        }
    }
}

/* Computes outputs by im2col and a matrix product, in the memory of the batch. */
static void sum_directly(const block_run *r, const position *outputs, ptrdiff_t count)
{
    const convi_winograd_layer *w = r->w;
    const ptrdiff_t nr = w->layer.unit_filters;
    const gemm_batch batch = {TAPS, count, count * w->tile.in, 0, w->direct_weights};
    for (ptrdiff_t i = 0; i < count; i++) {
        const float *pixels[TAPS];
        list_pixels(r, outputs[i], 3, pixels);
        r->w->transforms->copy_window(pixels, w->layer.problem.in.c, r->inputs + i * w->tile.in,
                                      batch.input_stride);
    }
    for (ptrdiff_t k = r->block->first_filter; k < r->block->end_filter; k += nr) {
        const ptrdiff_t filters = convi_min(nr, r->block->end_filter - k);
        multiply(r, &batch, k, filters);
        for (ptrdiff_t i = 0; i < count; i++) {
            const convi_kernel_epilogue epilogue = epilogue_at(r, outputs[i], k);
            r->w->transforms->store(r->products + i * w->tile.out, w->bias + k, filters, &epilogue);
        }
    }
}

static void store_zero_sums(const block_run *r, position tile, unsigned mask)
{
    const ptrdiff_t k = r->block->first_filter;
    for (; mask; mask &= mask - 1) {
        const convi_kernel_epilogue epilogue =
            epilogue_at(r, output_of(r->w, tile, __builtin_ctz(mask)), k);
        r->w->transforms->store(r->w->zeros, r->w->bias + k, r->block->end_filter - k, &epilogue);
    }
}

/* Outputs that wait for a direct sum, so that many share one pass over the weights. */
typedef struct direct_queue {
    position outputs[MAX_DIRECT];
    ptrdiff_t count;
} direct_queue;

static void enqueue(const block_run *r, position tile, unsigned mask, direct_queue *queue)
{
    for (; mask; mask &= mask - 1) {
        queue->outputs[queue->count++] = output_of(r->w, tile, __builtin_ctz(mask));
        if (queue->count == r->w->batch * r->w->points / TAPS) {
            sum_directly(r, queue->outputs, queue->count);
            queue->count = 0;
        }
    }
}

static void compute_batch(const block_run *r, position *next, ptrdiff_t count, direct_queue *queue)
{
    const convi_winograd_layer *w = r->w;
    const convi_layer *l = &w->layer;
    position tiles[MAX_TILES], kept_tiles[MAX_TILES];
    unsigned direct[MAX_TILES], transformed[MAX_TILES];
    ptrdiff_t kept = 0;
    for (ptrdiff_t t = 0; t < count; t++) {
        const float *pixels[SIDE * SIDE];
        convi_tile_magnitudes magnitudes;
        tiles[t] = *next;
        *next = next_tile(r, *next);
        if (w->m == 4) /* A constant side lets the compiler unroll the loops. */
            list_pixels(r, tiles[t], 6, pixels);
        else
            list_pixels(r, tiles[t], 4, pixels);
        r->w->transforms->input(pixels, l->problem.in.c, r->inputs + kept * w->tile.in,
                                w->input_stride, &magnitudes);
        const convi_winograd_masks masks =
            convi_winograd_classify(w, pixels, &magnitudes, outputs_inside(r, tiles[t]));
        store_zero_sums(r, tiles[t], masks.zero);
        direct[t] = masks.direct;
        if (masks.transformed) {
            kept_tiles[kept] = tiles[t];
            transformed[kept++] = masks.transformed;
        }
    }
    if (kept > 0)
        finish_tiles(r, kept_tiles, transformed, kept);
    for (ptrdiff_t t = 0; t < count; t++)
        enqueue(r, tiles[t], direct[t], queue);
}

void convi_winograd_compute(const convi_layer *l, const convi_layer_block *block)
{
    const convi_winograd_layer *w = (const convi_winograd_layer *)l;
    float *inputs = (float *)block->scratch;
    const block_run r = {w, block, inputs, inputs + w->points * w->input_stride};
    const ptrdiff_t tiles = convi_spaced_tiles(w->m, l->y.dilation, block->y.outputs) *
                            convi_spaced_tiles(w->m, l->x.dilation, block->x.outputs);
    direct_queue queue; /* Too large to clear. */
    queue.count = 0;
    position next = {0, 0};
    for (ptrdiff_t left = convi_div_up(tiles, w->batch), done = 0; left > 0; left--) {
        const ptrdiff_t count = (tiles - done) / left;
        compute_batch(&r, &next, count, &queue);
        done += count;
    }
    if (queue.count > 0)
        sum_directly(&r, queue.outputs, queue.count);
}
