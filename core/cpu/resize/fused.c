/*
 * Resizes bytes with up to 4x4 taps in one pass, which reads only the blocks that hold a tap.
 *
 * The horizontal weights are in fixed point. Their running sums are rounded, so they add up to 1
 * exactly, and a result errs by at most 3 * 255 / 2^15 times the sum of the vertical weights'
 * magnitudes. That is at most 1.5, so the error is below 0.04.
 */
#include "cpu/pool/pool.h"
#include "cpu/resize/resize.h"

enum {
    MAX_TAPS = 4,
    BLOCK_BYTES = 16,
    BLOCK_RESULTS = 4,
    STRIP_GROUPS = 1024, /* Narrower strips stream less well. */
    MIN_PREFETCHED_BYTES = 6 << 20,
    MAX_WIDTH = 1 << 16 /* The tables take up to 68 bytes for each output. */
};

typedef struct fused_op {
    convi_resize_op resize;
    convi_resize_blocks blocks; /* Of the whole width. */
    ptrdiff_t pixels;           /* The outputs of a block. */
    ptrdiff_t strips, strip_groups;
    bool prefetches;
} fused_op;
CONVI_ASSERT_CONFIG_FITS(fused_op);

static ptrdiff_t group_blocks(const convi_kernels *kernels)
{
    return kernels->lanes / BLOCK_RESULTS;
}

static void resize_row(const fused_op *op, const convi_resize_blocks *pass, const char *in,
                       ptrdiff_t y, float *line)
{
    const convi_resize_op *r = &op->resize;
    const char *rows[MAX_TAPS];
    float weights[MAX_TAPS];
    convi_resize_vertical vertical = {rows, weights};
    for (ptrdiff_t t = 0; t < r->y.taps; t++) {
        rows[vertical.taps] = in + (r->y.first[y] + t) * r->in.h_stride;
        weights[vertical.taps] = (float)r->y.weights[y * r->y.taps + t];
        vertical.taps += weights[vertical.taps] != 0;
    }
    if (op->prefetches && y + 1 < r->out.h)
        vertical.ahead_bytes = (r->y.first[y + 1] - r->y.first[y]) * r->in.h_stride;
    r->base.kernels->resize->by_blocks(pass, &vertical, line);
}

static void compute(const void *self, convi_cpu_task task)
{
    const fused_op *op = self;
    const convi_resize_op *r = &op->resize;
    const convi_kernels *kernels = r->base.kernels;
    const ptrdiff_t channels = op->blocks.results / op->pixels;
    const ptrdiff_t first = convi_take_index(&task.strip, op->strips) * op->strip_groups;
    const ptrdiff_t c = convi_take_index(&task.strip, r->in.c / channels), n = task.strip;
    const ptrdiff_t group_pixels = group_blocks(kernels) * op->pixels, left = first * group_pixels;
    const ptrdiff_t count = convi_min(op->strip_groups * group_pixels, r->out.w - left) * channels;
    convi_resize_blocks pass = op->blocks;
    pass.groups = convi_min(op->strip_groups, pass.groups - first);
    pass.offsets += first * group_blocks(kernels);
    pass.taps += first * pass.pairs * 4 * kernels->lanes;
    const char *in = convi_element_at(task.operands->in, &r->in, n, c, 0, 0);
    float *line = (float *)task.memory;
    for (ptrdiff_t y = task.first_row; y < task.end_row; y++) {
        resize_row(op, &pass, in, y, line);
        kernels->line->store(line, count, r->out.type,
                             convi_element_at(task.operands->out, &r->out, n, c, y, left), 1);
    }
}

/* Writes the taps of output `x`, whose block starts at `offset`, to the lanes from `taps` on. */
static void pack_pixel(const fused_op *op, ptrdiff_t x, ptrdiff_t channels, ptrdiff_t offset,
                       int16_t *taps)
{
    const convi_resize_table *table = &op->resize.x;
    const ptrdiff_t words = 2 * (ptrdiff_t)op->resize.base.kernels->lanes;
    double sum = 0;
    for (ptrdiff_t t = 0, before = 0; t < table->taps; t++) {
        sum += table->weights[x * table->taps + t];
        /* The sum is above -1, so adding 1 makes the conversion round down. */
        const ptrdiff_t after = (ptrdiff_t)((sum + 1) * (1 << CONVI_RESIZE_WEIGHT_BITS) + 0.5) -
                                (1 << CONVI_RESIZE_WEIGHT_BITS);
        const ptrdiff_t index = (table->first[x] + t) * channels - offset;
        int16_t *at = taps + t / 2 * 2 * words + t % 2;
        for (ptrdiff_t c = 0; c < channels; c++) {
            at[2 * c] = (int16_t)(INT16_MIN + index + c);
            at[2 * c + words] = (int16_t)(after - before);
        }
        before = after;
    }
}

static conv_status pack_tables(void *self, const convi_problem *p)
{
    fused_op *op = self;
    convi_resize_op *r = &op->resize;
    convi_zone *zone = &r->base.zone;
    if (convi_resize_tabulate(zone, &p->resize, &r->y, &r->x) != CONV_OK)
        return zone->status;
    const ptrdiff_t blocks = group_blocks(r->base.kernels), groups = op->blocks.groups;
    const ptrdiff_t channels = op->blocks.results / op->pixels;
    const ptrdiff_t words = (ptrdiff_t)op->blocks.pairs * 4 * r->base.kernels->lanes;
    int16_t *taps = convi_zone_allocate_zeroed(zone, groups, (words + 2 * blocks) * sizeof *taps);
    if (!taps)
        return zone->status;
    int32_t *offsets = (int32_t *)(taps + groups * words);
    op->blocks.offsets = offsets;
    op->blocks.taps = taps;
    for (ptrdiff_t x = 0; x < p->out.w; taps += words)
        for (ptrdiff_t b = 0; b < blocks && x < p->out.w; b++, offsets++) {
            *offsets =
                (int32_t)convi_min(r->x.first[x] * channels, p->in.w * channels - BLOCK_BYTES);
            for (ptrdiff_t i = 0; i < op->pixels && x < p->out.w; i++, x++)
                pack_pixel(op, x, channels, *offsets,
                           taps + 2 * (b * BLOCK_RESULTS + i * channels));
        }
    return CONV_OK;
}

convi_estimate convi_configure_fused_resize(const conv_context *ctx, const convi_problem *p,
                                            convi_estimate best, void *config)
{
    const ptrdiff_t channels = convi_pixel_samples(p);
    if (p->in.type != CONV_U8 || !convi_is_integer(p->out.type) ||
        convi_max(p->y.taps, p->x.taps) > MAX_TAPS || channels > BLOCK_RESULTS ||
        p->in.w * channels < BLOCK_BYTES || p->out.w > MAX_WIDTH || !convi_has_packed_rows(p) ||
        !ctx->kernels->resize->by_blocks)
        return best;
    ptrdiff_t pixels = BLOCK_RESULTS / channels;
    while ((convi_resize_reach(&p->resize.x, pixels - 1) + p->x.taps) * channels > BLOCK_BYTES)
        pixels--;
    const ptrdiff_t blocks = group_blocks(ctx->kernels),
                    pairs = convi_max(p->y.taps, p->x.taps) > 2 ? 2 : 1;
    const ptrdiff_t groups = convi_div_up(p->out.w, blocks * pixels);
    const ptrdiff_t planes = p->in.n * (p->in.c / channels);

    /* Cycles on Zen 5. */
    const double per_row = 60, per_group = 2, per_block = 0.5, per_pair = 0.75;
    const double rows = p->y.taps == 1 ? 1 : 2 * (double)pairs;
    const double group = per_group + rows * (per_block * (double)blocks + per_pair * (double)pairs);
    const double seconds =
        CONVI_CYCLES(per_row + (double)groups * group) * (double)p->out.h * (double)planes;
    if (!best.why_not && seconds >= best.seconds)
        return best;
    fused_op *op = config;
    *op = (fused_op){{convi_cpu_op_of(ctx, sizeof *op, compute, pack_tables), p->in, p->out},
                     {groups, (int)pairs, (int)(pixels * channels)},
                     pixels,
                     convi_div_up(groups, STRIP_GROUPS)};
    op->strip_groups = convi_div_up(groups, op->strips);
    op->prefetches = (double)convi_min(p->in.h, p->out.h * p->y.taps) *
                         (double)(p->in.w * p->in.c) * (double)p->in.n >=
                     MIN_PREFETCHED_BYTES;
    ptrdiff_t worker_bytes = 0;
    convi_reserve(&worker_bytes, op->strip_groups, ctx->kernels->lanes, sizeof(float));
    const convi_work work = {seconds, planes * op->strips, p->out.h, .worker_bytes = worker_bytes,
                             .adjacent_strips = op->strips};
    return convi_cpu_schedule(&op->resize.base, p, work);
}
