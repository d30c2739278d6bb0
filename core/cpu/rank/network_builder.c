/*
 * Builds the selection network of any footprint, for several rows of outputs at once. What all of
 * their windows share is sorted once. The rows are then halved, and each half merges in what its
 * own windows share, down to single outputs. Keys that can no longer be a median are forgotten.
 * Wires carry sorted blocks, for which a network stays valid if its comparators merge and split.
 */
#include "cpu/rank/network_builder.h"

#include "kernels/rank/odd_even_merge.h"
#include "runtime/array.h"

#include <limits.h>

enum { BLOCK = CONVI_BLOCK_KEYS, LARGEST_KEY = -CONVI_NETWORK_BYTES };

/*
 * While a network is built, step i writes the blocks 2 * i + 1 and 2 * i + 2, and the operand for
 * key k of block b is -(b * BLOCK + k) - 1. Block 0 stands for the largest key.
 */
typedef int32_t operand;
enum { PADDING = -1 };

/*
 * `count` keys in ascending order, padded to whole blocks with the largest key. They are what is
 * left of `seen` keys, after `dropped` were forgotten at the start and some more at the end.
 */
typedef struct run {
    ptrdiff_t at; /* Of its first block, in the builder's `blocks`. */
    ptrdiff_t count, seen, dropped;
} run;

typedef struct builder {
    const convi_median_op *op;
    const uint8_t *footprint;
    convi_array steps, blocks;
    ptrdiff_t step_count, block_count;
    bool finds_maximum; /* A run keeps only its last block, and has no padding. */
    conv_status status;
} builder;

static ptrdiff_t blocks_in(run r)
{
    return convi_div_up(r.count, BLOCK);
}

static operand key_of(const builder *b, run r, ptrdiff_t index)
{
    return ((operand *)b->blocks.items)[r.at + index / BLOCK] - (operand)(index % BLOCK);
}

/* After a failure, nothing more is added. */
static bool reserve(builder *b, convi_array *array, ptrdiff_t count, size_t item_bytes)
{
    if (b->status == CONV_OK && (size_t)count * item_bytes > array->bytes)
        b->status = convi_array_reserve(b->op->base.ctx, array, 2 * count + 64, item_bytes);
    return b->status == CONV_OK;
}

/* Returns the step's low block. Its high one is that less BLOCK. */
static operand add_step(builder *b, const convi_network_step *step)
{
    if (reserve(b, &b->steps, b->step_count + 1, sizeof *step))
        ((convi_network_step *)b->steps.items)[b->step_count++] = *step;
    return (operand)(-(2 * b->step_count - 1) * BLOCK - 1);
}

static void add_block(builder *b, operand block)
{
    if (reserve(b, &b->blocks, b->block_count + 1, sizeof block))
        ((operand *)b->blocks.items)[b->block_count++] = block;
}

/* Forgets the blocks that have too many keys below or above them. Missing data needs them all. */
static run forget(const convi_median_op *op, run r)
{
    if (op->coding.skips_missing)
        return r;
    const ptrdiff_t rank = op->count / 2 - r.dropped, unseen = op->count - r.seen;
    const ptrdiff_t skipped = convi_max(rank - unseen, 0) / BLOCK;
    const ptrdiff_t end = convi_min(convi_round_up(rank + 1, BLOCK), r.count);
    return (run){r.at + skipped, end - skipped * BLOCK, r.seen, r.dropped + skipped * BLOCK};
}

static run joined(run x, run y, ptrdiff_t at)
{
    return (run){at, x.count + y.count, x.seen + y.seen, x.dropped + y.dropped};
}

static run merge(builder *b, run x, run y)
{
    if (x.count == 0 || y.count == 0)
        return x.count ? x : y;
    const int first = (int)blocks_in(x), second = (int)blocks_in(y);
    const run r = joined(x, y, b->block_count);
    if (!reserve(b, &b->blocks, b->block_count += first + second, sizeof(operand)))
        return x;
    operand *blocks = b->blocks.items, *v = blocks + r.at;
    memcpy(v, blocks + x.at, (size_t)first * sizeof *v);
    memcpy(v + first, blocks + y.at, (size_t)second * sizeof *v);
    const int top = convi_merge_top_layer(first, second);
    for (int layer = top; layer >= 0; layer--)
        for (int i = 0; i < first + second; i++)
            if (convi_merge_compares(first, second, top, layer, i)) {
                operand *other = v + i + (1 << layer);
                v[i] = add_step(b, &(convi_network_step){CONVI_NETWORK_MERGE, {v[i], *other}});
                *other = v[i] - BLOCK;
            }
    return b->finds_maximum ? (run){r.at + 1, BLOCK} : forget(b->op, r);
}

/* Rows [first, end) of the outputs. */
typedef struct rows {
    ptrdiff_t first, end;
} rows;

static bool all_windows_have(const builder *b, rows r, ptrdiff_t line, ptrdiff_t column)
{
    for (ptrdiff_t y = r.first; y < r.end; y++)
        if (!convi_window_has(b->op, b->footprint, line - y * b->op->z.taps, column))
            return false;
    return r.first < r.end;
}

static operand key_at(const builder *b, ptrdiff_t line, ptrdiff_t column)
{
    return (operand)(line * b->op->line_bytes + column * b->op->pixel_bytes);
}

/* Goes through the keys that the windows of `own` share, but not all those of `parent`. */
typedef struct cursor {
    rows own, parent;
    ptrdiff_t line, column;
} cursor;

/* Sorts the next keys into one block. The run is empty if there are none. */
static run sort_block(builder *b, cursor *c)
{
    const ptrdiff_t end = c->own.first * b->op->z.taps + convi_window_lines(b->op);
    convi_network_step step = {CONVI_NETWORK_SORT};
    int count = 0;
    while (count < BLOCK && c->line < end) {
        if (all_windows_have(b, c->own, c->line, c->column) &&
            !all_windows_have(b, c->parent, c->line, c->column))
            step.in[count++] = key_at(b, c->line, c->column);
        if (++c->column == b->op->x.taps)
            c->column = 0, c->line++;
    }
    if (count == 0)
        return (run){0};
    for (int i = count; i < BLOCK; i++)
        step.in[i] = b->finds_maximum ? step.in[0] : PADDING;
    add_block(b, add_step(b, &step));
    return (run){b->block_count - 1, b->finds_maximum ? BLOCK : count, count};
}

/* A merge sort of up to 2^levels blocks. It goes depth first, so that few blocks are live. */
CONVI_PLANNING static run sort(builder *b, cursor *c, int levels)
{
    run sorted = sort_block(b, c);
    for (int level = 0; level < levels && sorted.count > 0; level++) {
        const run next = sort(b, c, level);
        if (next.count == 0)
            break;
        sorted = merge(b, sorted, next);
    }
    return sorted;
}

static void add_output(builder *b, ptrdiff_t row, run sorted)
{
    const convi_median_op *op = b->op;
    const ptrdiff_t index = b->finds_maximum ? BLOCK - 1 : op->count / 2 - sorted.dropped;
    convi_network_step output = {b->finds_maximum ? CONVI_NETWORK_MARK : CONVI_NETWORK_STORE,
                                 {key_of(b, sorted, index)},
                                 (int32_t)row};
    /* Missing keys sort last, so the median is at most key i where key 2 * i + 1 is missing. */
    for (ptrdiff_t i = op->coding.skips_missing ? blocks_in(sorted) : 0; i-- > 0;)
        output.in[0] =
            add_step(b, &(convi_network_step){CONVI_NETWORK_SELECT,
                                              {output.in[0], key_of(b, sorted, i * BLOCK / 2),
                                               key_of(b, sorted, i * BLOCK)}});
    add_step(b, &output);
    if (op->coding.skips_missing) {
        output.opcode = CONVI_NETWORK_MARK;
        output.in[0] = key_at(b, (row + op->y.pad) * op->z.taps + op->z.pad, op->x.pad);
        add_step(b, &output);
    }
}

CONVI_PLANNING static void add_rows(builder *b, rows own, rows parent, run shared)
{
    cursor keys = {own, parent, (own.end - 1) * b->op->z.taps};
    shared = merge(b, shared, sort(b, &keys, INT_MAX));
    if (b->status != CONV_OK)
        return;
    const ptrdiff_t middle = (own.first + own.end) / 2;
    if (middle == own.first) {
        add_output(b, own.first, shared);
        return;
    }
    add_rows(b, (rows){own.first, middle}, own, shared);
    add_rows(b, (rows){middle, own.end}, own, shared);
}

/* Gives each live block a place in scratch memory, and reuses those of dead ones. */
typedef struct allocator {
    int32_t *offsets; /* For each block; 0 while no later step reads it. */
    int32_t *free_offsets;
    ptrdiff_t free_count, bytes;
} allocator;

static int32_t allocate_operand(allocator *a, operand key)
{
    if (key >= 0)
        return key;
    int32_t *offset = a->offsets + ~key / BLOCK;
    if (*offset == 0)
        *offset = a->free_count > 0 ? a->free_offsets[--a->free_count]
                                    : (int32_t) - (a->bytes += CONVI_BLOCK_BYTES);
    return *offset + ~key % BLOCK * CONVI_NETWORK_BYTES;
}

/*
 * Goes backwards, so that it also drops the steps and results that nothing reads. The steps that
 * are left end where the builder's end.
 */
static void allocate_scratch(const builder *b, allocator *a, convi_network *network)
{
    convi_network_step *steps = b->steps.items, *kept = steps + b->step_count;
    const ptrdiff_t clean_count = network->clean_count;
    network->clean_count = 0;
    for (ptrdiff_t i = b->step_count - 1; i >= 0; i--) {
        convi_network_step step = steps[i];
        if (step.opcode != CONVI_NETWORK_STORE && step.opcode != CONVI_NETWORK_MARK) {
            step.low = a->offsets[2 * i + 1];
            step.high = a->offsets[2 * i + 2];
            if (!step.low && !step.high)
                continue;
            if (step.low)
                a->free_offsets[a->free_count++] = step.low;
            if (step.high)
                a->free_offsets[a->free_count++] = step.high;
        }
        for (int k = 0; k < BLOCK; k++)
            step.in[k] = allocate_operand(a, step.in[k]);
        *--kept = step;
        network->clean_count += i < clean_count;
    }
    network->steps = kept;
    network->count = steps + b->step_count - kept;
    network->scratch_bytes = a->bytes;
}

static conv_status keep_steps(const builder *b, convi_zone *zone, convi_network *network)
{
    const ptrdiff_t blocks = 2 * b->step_count + 1;
    int32_t *offsets = convi_allocate_zeroed(b->op->base.ctx, 2 * blocks, sizeof *offsets);
    if (!offsets)
        return CONV_ERR_MEMORY;
    allocator a = {offsets, offsets + blocks, 0, -LARGEST_KEY};
    offsets[0] = LARGEST_KEY;
    allocate_scratch(b, &a, network);
    convi_free(b->op->base.ctx, offsets);
    network->steps = convi_zone_copy(zone, network->steps, network->count, sizeof *network->steps);
    return zone->status;
}

CONVI_PLANNING conv_status convi_build_network(convi_median_op *op, const uint8_t *footprint,
                                               bool may_hold_nan, convi_network *network)
{
    const conv_context *ctx = op->base.ctx;
    builder b = {op, footprint};
    b.status = convi_array_reserve(ctx, &b.blocks, op->count, sizeof(operand));
    const rows all = {0, network->rows}, none = {0, 0};
    add_rows(&b, all, none, (run){0});
    network->clean_count = b.step_count;
    /* NaN is the largest key, so a second network finds the windows that hold one. */
    if (may_hold_nan && !op->coding.skips_missing) {
        b.finds_maximum = true;
        add_rows(&b, all, none, (run){0});
    }
    if (b.status == CONV_OK)
        b.status = keep_steps(&b, &op->base.zone, network);
    convi_free(ctx, b.steps.items);
    convi_free(ctx, b.blocks.items);
    return b.status;
}

/* About the comparators of an odd-even merge. */
static double count_merges(ptrdiff_t first, ptrdiff_t second)
{
    const ptrdiff_t fewer = convi_min(first, second), more = convi_max(first, second);
    return fewer == 0
               ? 0
               : (double)(first + second) / 2 * log2((double)fewer) + (double)(more - fewer + 1);
}

/* Follows add_rows() down to one output, for a window that shares all but its edge with the next.
 */
static double estimate_cycles(const convi_median_op *op, ptrdiff_t edge, ptrdiff_t row_count)
{
    /* Fitted on Zen 5. AVX2 spills registers, and has no 64-bit minimum. */
    const int lanes = op->base.kernels->lanes;
    const bool is_wide = op->sample_bytes == sizeof(int64_t);
    const double rate = lanes >= 16 ? (is_wide ? 1.3 : 1.1) : is_wide ? 4 : 1.4;
    const double per_sort = 13 * rate, per_merge = 17 * rate, per_select = 4, per_output = 6;
    double cycles = per_output;
    run shared = {0};
    for (; row_count > 0; row_count /= 2) {
        const ptrdiff_t count = convi_max(op->count - (row_count - 1) * edge, 0) - shared.seen;
        const run own = forget(op, (run){0, count, count});
        const double blocks = (double)convi_div_up(count, BLOCK), levels = log2(fmax(blocks, 1));
        const double merges = fmax(blocks * (levels * levels - levels + 4) / 4 - 1, 0) +
                              count_merges(blocks_in(shared), blocks_in(own));
        cycles += (per_sort * blocks + per_merge * merges) / (double)row_count;
        shared = forget(op, joined(shared, own, 0));
    }
    return cycles + (op->coding.skips_missing ? per_select * (double)blocks_in(shared) : 0);
}

CONVI_PLANNING double convi_configure_network(const convi_median_op *op, const uint8_t *footprint,
                                              convi_network *network)
{
    const ptrdiff_t edge = convi_window_edge(op, footprint);
    const ptrdiff_t max_rows = convi_min(convi_min(op->y.taps, op->y.size), CONVI_MAX_NETWORK_ROWS);
    double best = INFINITY;
    for (ptrdiff_t row_count = 1; row_count <= max_rows; row_count *= 2) {
        const double cycles = estimate_cycles(op, edge, row_count);
        if (cycles < best) {
            best = cycles;
            network->rows = row_count;
        }
    }
    return best;
}
