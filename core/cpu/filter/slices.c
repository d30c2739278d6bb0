/*
 * The slices algorithm: a volume's direct filter with strides of 1, in which each channel stands
 * alone.
 *
 * A task walks along z through a tile of rows and columns. It converts each slice's part once, with
 * its border, into a ring of flat arrays of padded rows. A tap along x or y is then an offset, so
 * a direct microkernel covers all the rows in one call, however short they are. It takes the slices
 * as its lines, and computes several output slices at a time.
 */
#include "backend/accuracy.h"
#include "base/border.h"
#include "cpu/cpu.h"
#include "cpu/op.h"
#include "cpu/rows.h"

enum {
    MAX_DEPTH_TAPS = 128,
    MAX_KERNEL_ROWS = 8, /* Of any direct microkernel. */
    MAX_SLOTS = MAX_DEPTH_TAPS + MAX_KERNEL_ROWS,
    MAX_HALO = 256,         /* Along x or y, in samples. */
    MAX_TILE_SAMPLES = 640, /* Of a row. */
    ROWS_PER_HALO_ROW = 4,
    /* Past these, on Zen 5, the lowering is faster: by an FFT, or by its separable passes. */
    MAX_PLANE_TAPS_PER_LANE = 8,
    MAX_SEPARABLE_TAPS = 27
};

typedef struct slices_op {
    convi_cpu_op base;
    /* If interleaved channels are filtered alike, the output and the residual are one channel. */
    convi_problem problem;
    convi_row_reader reader;
    const convi_direct_kernel *kernel;
    bool compensates;
    convi_direct_pass pass;  /* What all calls share. */
    ptrdiff_t columns, rows; /* Of a tile's output, in pixels. */
    ptrdiff_t tiles_across, tiles_down;
    /* For a tile of whole rows: where in its padded row each sample of the border comes from. */
    const ptrdiff_t *border_sources;
    ptrdiff_t slots; /* Of the ring. The last is a constant border. */
    ptrdiff_t row_stride, slot_stride, sums_stride; /* In reals. */
    ptrdiff_t ring, sums, lines;                    /* Byte offsets in a worker's memory. */
} slices_op;
CONVI_ASSERT_CONFIG_FITS(slices_op);

typedef struct tile {
    const slices_op *op;
    const convi_operands *operands;
    char *memory;
    ptrdiff_t n, c, y, x, rows, columns; /* Its outputs, in pixels. */
    ptrdiff_t held[MAX_SLOTS];           /* 2 more than the slice in each slot, or 0 for none. */
} tile;

/* Converts a whole row, and copies its border from the converted samples. */
static void load_whole_row(const slices_op *op, const char *row, real *to)
{
    const convi_row_reader *r = &op->reader;
    const ptrdiff_t before = op->problem.x.pad * r->pixel, count = r->width * r->pixel;
    r->kernels->load(r->type, row, r->pixel > 1 ? 1 : r->stride, count, to + before);
    const ptrdiff_t *source = op->border_sources;
    for (ptrdiff_t i = 0; i < before; i++, source++)
        to[i] = *source < 0 ? r->border_value : to[*source];
    for (ptrdiff_t i = before + count; i < op->row_stride; i++, source++)
        to[i] = *source < 0 ? r->border_value : to[*source];
}

/* Converts the tile's part of slice `z`, or for -1 of a constant border. Zeros fill the gaps. */
static void load_slice(const tile *t, ptrdiff_t z, real *to)
{
    const slices_op *op = t->op;
    const convi_problem *p = &op->problem;
    const real *const end = to + op->slot_stride;
    const ptrdiff_t pixels = convi_input_span(&p->x, t->columns), used = pixels * op->reader.pixel;
    convi_operands slice = *t->operands;
    slice.in.offset += convi_slice_offset(&p->in, z);
    for (ptrdiff_t i = 0; i < convi_input_span(&p->y, t->rows); i++, to += op->row_stride) {
        const char *row =
            z < 0 ? NULL : convi_input_row(p, &slice, t->n, t->c, t->y - p->y.pad + i);
        if (row && op->border_sources) {
            load_whole_row(op, row, to);
        } else {
            convi_read_row(&op->reader, row, t->x - p->x.pad, 1, pixels, to);
            memset(to + used, 0, (op->row_stride - used) * sizeof *to);
        }
    }
    memset(to, 0, (end - to) * sizeof *to);
}

/* Returns input slice `z` in the ring. It may lie in the border. */
static const real *fetch_slice(tile *t, ptrdiff_t z)
{
    const slices_op *op = t->op;
    const convi_problem *p = &op->problem;
    const ptrdiff_t source = convi_border_index(p->border, z, p->in.d), ring = op->slots - 1;
    /* A window's slices are adjacent ones, and so get different slots, unless they wrap around. */
    const bool wraps = p->border == CONV_BORDER_WRAP && p->in.d > ring;
    const ptrdiff_t index = source < 0 ? ring : (wraps ? z + p->z.pad : source) % ring;
    real *slot = (real *)(t->memory + op->ring) + index * op->slot_stride;
    if (t->held[index] != source + 2)
        load_slice(t, source, slot);
    t->held[index] = source + 2;
    return slot;
}

static void write_slice(const tile *t, ptrdiff_t z, real *sums)
{
    const slices_op *op = t->op;
    const convi_problem *p = &op->problem;
    const ptrdiff_t pixel = op->reader.pixel, row_bytes = convi_byte_offset(&p->out, 0, 0, 1, 0);
    convi_operands slice = *t->operands;
    slice.out.offset += convi_slice_offset(&p->out, z);
    slice.residual.offset += convi_slice_offset(&p->epilogue.residual, z);
    convi_row_sums row = {sums, 0, t->n, t->c, t->y, t->x * pixel, 1, t->columns * pixel};
    char *const first = convi_element_at(slice.out, &p->out, row.n, row.c, row.y, row.x);
    const bool only_converts = !p->epilogue.has_residual && !convi_has_activation(p);
    for (ptrdiff_t i = 0; i < t->rows; i++, row.y++, row.sums += op->row_stride) {
        if (only_converts)
            op->reader.kernels->store(row.sums, row.count, p->out.type, first + i * row_bytes,
                                      p->out.w_stride);
        else
            convi_write_row(op->base.kernels, p, &slice, &row);
    }
}

/* Adds the tile's part of some slices of a large tensor to a prefetch, if each is contiguous. */
static void prefetch_slices(const tile *t, const convi_layout *l, convi_address at, ptrdiff_t y,
                            ptrdiff_t z, const char **rows, convi_prefetch *ahead)
{
    if (t->op->tiles_across > 1 || l->w_stride < 1 || l->h_stride != l->w * l->w_stride ||
        convi_packed_bytes(l) < (double)convi_cpu_tuning()->l2_bytes)
        return;
    const char *first = convi_element_at(at, l, t->n, t->c, convi_clamp(y, 0, l->h - 1), 0);
    for (ptrdiff_t i = convi_max(z, 0); i < convi_min(z + t->op->kernel->rows, l->d); i++)
        rows[ahead->count++] = first + convi_slice_offset(l, i);
    ahead->column_bytes = convi_max(ahead->column_bytes, convi_element_bytes(l));
}

/* Computes `count` output slices from `z` on. */
static void filter_slices(tile *t, ptrdiff_t z, ptrdiff_t count)
{
    const slices_op *op = t->op;
    const convi_problem *p = &op->problem;
    const ptrdiff_t depth = p->z.taps + op->kernel->rows - 1;
    const real **lines = (const real **)(t->memory + op->lines);
    for (ptrdiff_t i = 0; i < depth; i++) {
        /* The lines that only discarded outputs read repeat the last one. */
        lines[i] = fetch_slice(t, z - p->z.pad + convi_min(i, p->z.taps + count - 2));
        for (ptrdiff_t ky = 1; ky < p->y.taps; ky++)
            lines[ky * depth + i] = lines[i] + ky * p->y.dilation * op->row_stride;
    }
    char *out[MAX_KERNEL_ROWS] = {NULL};
    for (ptrdiff_t i = 0; i < count; i++)
        out[i] = t->memory + op->sums + i * op->sums_stride * (ptrdiff_t)sizeof(real);

    const char *ahead[2 * MAX_KERNEL_ROWS];
    convi_direct_pass pass = op->pass;
    pass.ahead.rows = ahead;
    prefetch_slices(t, &p->in, t->operands->in, t->y - p->y.pad, z - p->z.pad + depth, ahead,
                    &pass.ahead);
    prefetch_slices(t, &p->out, t->operands->out, t->y, z, ahead, &pass.ahead);
    pass.lines = lines;
    pass.out = out;
    pass.width = convi_round_up(t->rows * op->row_stride, op->kernel->columns);
    pass.weights += t->c * p->filter_stride;
    pass.bias = pass.bias ? pass.bias + t->c : NULL;
    (op->compensates ? op->kernel->run_compensated : op->kernel->run)(&pass);
    for (ptrdiff_t i = 0; i < count; i++)
        write_slice(t, z + i, (real *)out[i]);
}

static void compute(const void *self, convi_cpu_task task)
{
    const slices_op *op = self;
    const convi_problem *p = &op->problem;
    tile t = {op, task.operands, task.memory};
    t.x = convi_take_index(&task.strip, op->tiles_across) * op->columns;
    t.y = convi_take_index(&task.strip, op->tiles_down) * op->rows;
    t.c = convi_take_index(&task.strip, p->out.c);
    t.n = task.strip;
    t.columns = convi_min(op->columns, p->out.w / op->reader.pixel - t.x);
    t.rows = convi_min(op->rows, p->out.h - t.y);
    for (ptrdiff_t z = task.first_row; z < task.end_row; z += op->kernel->rows)
        filter_slices(&t, z, convi_min(op->kernel->rows, task.end_row - z));
}

/* The microkernel takes the kernel's rows as its channels: [kh][kd][kw]. */
static void pack_weights(const convi_problem *p, real *to)
{
    for (ptrdiff_t k = 0; k < convi_distinct_filters(p); k++)
        for (ptrdiff_t y = 0; y < p->y.taps; y++)
            for (ptrdiff_t z = 0; z < p->z.taps; z++)
                for (ptrdiff_t x = 0; x < p->x.taps; x++)
                    *to++ = (real)(convi_weight_f64(p, k, z, y, x) *
                                   (p->weights ? 1 : convi_real(p, p->any_tube, z)));
}

static void find_border_sources(slices_op *op, const convi_problem *p)
{
    const ptrdiff_t pixel = op->reader.pixel, before = p->x.pad * pixel, count = p->in.w * pixel;
    if (op->tiles_across > 1 || before + count > op->row_stride)
        return;
    ptrdiff_t *sources =
        convi_zone_allocate(&op->base.zone, op->row_stride - count, sizeof *sources);
    for (ptrdiff_t i = 0; sources && i < op->row_stride - count; i++) {
        const ptrdiff_t at = i < before ? i : i + count;
        const ptrdiff_t x = convi_border_index(p->border, at / pixel - p->x.pad, p->in.w);
        sources[i] = x < 0 ? -1 : before + x * pixel + at % pixel;
    }
    op->border_sources = sources;
}

static conv_status finish(void *self, const convi_problem *p)
{
    slices_op *op = self;
    convi_zone *zone = &op->base.zone;
    real *weights =
        convi_zone_allocate(zone, convi_weight_planes(p) * p->y.taps * p->x.taps, sizeof *weights);
    ptrdiff_t *taps = convi_zone_allocate(zone, p->x.taps, sizeof *taps);
    if (!weights || !taps)
        return CONV_ERR_MEMORY;
    pack_weights(p, weights);
    for (ptrdiff_t x = 0; x < p->x.taps; x++)
        taps[x] = x * p->x.dilation * op->reader.pixel * (ptrdiff_t)sizeof(real);
    op->pass = (convi_direct_pass){.taps = taps,
                                   .weights = weights,
                                   .channels = p->y.taps,
                                   .kh = p->z.taps,
                                   .kw = p->x.taps,
                                   .type = REAL_TYPE};
    const ptrdiff_t filters = op->problem.out.c;
    if (convi_measure_reals(p, p->epilogue.any_bias, filters).gain > 0)
        op->pass.bias = convi_zone_copy(zone, p->epilogue.any_bias, filters, sizeof(real));
    find_border_sources(op, p);
    return zone->status;
}

/* Takes the microkernel for one filter that has the most accumulators. */
static void choose_kernel(slices_op *op)
{
    const convi_problem *p = &op->problem;
    const ptrdiff_t max_rows = convi_min(p->z.taps + 1, 2 * p->out.d - 1);
    int max_outputs = 0;
    op->kernel = op->base.kernels->direct;
    for (const convi_direct_kernel *k = op->kernel; k->run; k++) {
        const bool fits = k->filters == 1 && k->rows <= max_rows &&
                          (k->kw == 0 || k->kw == p->x.taps) &&
                          (k->run_compensated || !op->compensates);
        if (fits && k->rows * k->columns >= max_outputs) {
            max_outputs = k->rows * k->columns;
            op->kernel = k;
        }
    }
}

/* Chooses tiles whose ring fills half of L2. Returns the bytes of a worker's memory. */
static ptrdiff_t choose_tiles(slices_op *op)
{
    const convi_problem *p = &op->problem;
    const ptrdiff_t pixel = op->reader.pixel, width = p->out.w / pixel;
    const ptrdiff_t halo_x = convi_window_span(&p->x) - 1, halo_y = convi_window_span(&p->y) - 1;
    op->columns = convi_div_up(width, convi_div_up(p->out.w, MAX_TILE_SAMPLES));
    op->tiles_across = convi_div_up(width, op->columns);
    op->row_stride = (op->columns + halo_x) * pixel;

    const ptrdiff_t depth = p->z.taps + op->kernel->rows - 1;
    op->slots = convi_min(depth, p->in.d) + 1;
    const ptrdiff_t row_bytes =
        (op->slots + op->kernel->rows) * op->row_stride * (ptrdiff_t)sizeof(real);
    const ptrdiff_t rows =
        convi_max(convi_cpu_tuning()->l2_bytes / 2 / row_bytes, ROWS_PER_HALO_ROW * halo_y + 1);
    op->rows = convi_div_up(p->out.h, convi_div_up(p->out.h, rows));
    op->tiles_down = convi_div_up(p->out.h, op->rows);

    /* A microkernel computes whole register tiles, whose last taps lie a halo further on. */
    const ptrdiff_t slack = op->kernel->columns + halo_x * pixel;
    op->slot_stride =
        convi_padded_stride((op->rows + halo_y) * op->row_stride + slack, sizeof(real));
    op->sums_stride = convi_padded_stride(op->rows * op->row_stride + slack, sizeof(real));
    ptrdiff_t size = 0;
    op->ring = convi_reserve(&size, op->slots, op->slot_stride, sizeof(real));
    op->sums = convi_reserve(&size, op->kernel->rows, op->sums_stride, sizeof(real));
    op->lines = convi_reserve(&size, p->y.taps, depth, sizeof(void *));
    return size;
}

static bool is_slower_than_lowering(const convi_problem *p, bool joins, int lanes)
{
    const ptrdiff_t plane = p->y.taps * p->x.taps;
    if (!joins && p->in.c > CONVI_MAX_INTERLEAVE && convi_is_interleaved(&p->in))
        return true;
    return p->weights ? plane > MAX_PLANE_TAPS_PER_LANE * convi_max(lanes, 8)
                      : plane * p->z.taps > MAX_SEPARABLE_TAPS;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (p->groups != p->in.c || p->groups != p->out.c || p->z.stride > 1 || p->y.stride > 1 ||
        p->x.stride > 1 || p->z.dilation > 1)
        return convi_decline("it needs a filter for each channel, strides of 1, and no dilation "
                             "along the depth");
    const bool joins = convi_channels_alike(p) && convi_is_interleaved(&p->in) &&
                       convi_is_interleaved(&p->out) && p->in.c <= MAX_HALO &&
                       (!p->epilogue.has_residual || convi_is_interleaved(&p->epilogue.residual));
    if (p->z.taps > MAX_DEPTH_TAPS || convi_window_span(&p->y) - 1 > MAX_HALO ||
        convi_window_span(&p->x) - 1 > MAX_HALO / (joins ? p->in.c : 1))
        return convi_decline("the window is too large");
    if (!p->is_forced && is_slower_than_lowering(p, joins, convi_real_kernels(ctx->kernels)->lanes))
        return convi_decline("the lowering is faster");

    slices_op *op = config;
    *op = (slices_op){convi_cpu_op_of(ctx, sizeof *op, compute, finish), *p};
    op->reader = convi_input_reader(op->base.kernels, p);
    op->base.saturates = p->is_blur;
    op->compensates = !convi_plain_sum_suffices(p);
    if (joins) {
        op->reader.pixel = op->reader.stride = p->in.c;
        op->problem.out = convi_as_one_channel(p->out);
        op->problem.epilogue.residual = convi_as_one_channel(p->epilogue.residual);
    }
    choose_kernel(op);
    const ptrdiff_t bytes = choose_tiles(op);
    if (bytes >= CONVI_MAX_WORKER_BYTES)
        return convi_decline("its ring of slices would not fit its workspace");

    enum { SAMPLE_COST = 24 }; /* Of a load and a store, in multiply-adds. */
    const double work = (convi_filter_taps(p) + SAMPLE_COST) * (double)convi_element_count(&p->out);
    const ptrdiff_t tiles = p->out.n * op->problem.out.c * op->tiles_down * op->tiles_across;
    return convi_cpu_schedule(&op->base, p,
                              (convi_work){convi_cpu_seconds(op->base.kernels, work), tiles,
                                           p->out.d, .halo = 1, .row_multiple = op->kernel->rows,
                                           .worker_bytes = bytes});
}

const convi_algorithm REAL_NAME(convi_cpu_slices) = {"slices",
                                                     CONVI_REAL_TYPES,
                                                     configure,
                                                     convi_cpu_prepare,
                                                     .f64 = &convi_cpu_slices_f64,
                                                     .may_overflow = CONVI_SATURATING_MAY_OVERFLOW};
