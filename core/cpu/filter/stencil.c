/*
 * The stencil algorithm: a small square filter on f32 images that fit the caches. It has no line
 * buffer, so a row costs next to nothing to start, and borders are permutations in registers.
 */
#include "backend/accuracy.h"
#include "base/border.h"
#include "cpu/cpu.h"
#include "cpu/op.h"

enum { MAX_WEIGHTS = CONVI_MAX_STENCIL_SIDE * CONVI_MAX_STENCIL_SIDE };

typedef struct stencil_op {
    convi_cpu_op base;
    const convi_stencil_kernel *kernel;
    convi_layout in, out;
    ptrdiff_t planes; /* Of one image. Interleaved channels are one plane of long rows. */
    conv_border border;
    convi_stencil_band band; /* The fields that all bands share. */
    const float *border_row; /* For a constant border. */
    const float *scaled_weights;
} stencil_op;
CONVI_ASSERT_CONFIG_FITS(stencil_op);

static void compute(const void *self, convi_cpu_task task)
{
    const stencil_op *op = self;
    const ptrdiff_t plane = convi_take_index(&task.strip, op->planes), side = op->kernel->side;
    const float *in = convi_element_at(task.operands->in, &op->in, task.strip, plane, 0, 0);
    float *out = convi_element_at(task.operands->out, &op->out, task.strip, plane, 0, 0);
    const float *rows[CONVI_MAX_STENCIL_ROWS + CONVI_MAX_STENCIL_SIDE - 1];
    convi_stencil_band band = op->band;
    band.in = rows;
    band.weights = task.scale == 1 ? band.weights : op->scaled_weights;
    for (ptrdiff_t y = task.first_row; y < task.end_row; y += op->kernel->rows) {
        for (ptrdiff_t i = 0; i < op->kernel->rows + side - 1; i++) {
            const ptrdiff_t row = convi_border_index(op->border, y + i - side / 2, op->in.h);
            rows[i] = row < 0 ? op->border_row : in + row * op->in.h_stride;
        }
        band.out = out + y * band.out_stride;
        band.rows = convi_min(op->kernel->rows, task.end_row - y);
        op->kernel->run(&band);
        for (ptrdiff_t i = 0; task.scale != 1 && i < band.rows; i++)
            op->base.kernels->line->unscale(task.scale, band.width, band.out + i * band.out_stride);
    }
}

/* The tap that lies `offset` samples from the vector of outputs at `x`. */
static void set_edge_tap(const stencil_op *op, ptrdiff_t x, ptrdiff_t offset, convi_edge_tap *tap)
{
    const ptrdiff_t lanes = op->base.kernels->lanes, spacing = op->band.spacing;
    tap->first = convi_clamp(x + offset, 0, op->band.width - lanes);
    ptrdiff_t pixel = x / spacing + offset / spacing, channel = x % spacing;
    for (ptrdiff_t lane = 0; lane < lanes; lane++) {
        const ptrdiff_t source = convi_border_index(op->border, pixel, op->in.w);
        tap->is_border[lane] = source < 0;
        tap->order[lane] = source < 0 ? 0 : (int32_t)(source * spacing + channel - tap->first);
        if (++channel == spacing)
            channel = 0, pixel++;
    }
}

/* A separable kernel's row is scaled so that its sums cannot overflow, and its column back. */
static void pack_weights(const stencil_op *op, const convi_problem *p, float *to)
{
    const ptrdiff_t side = op->kernel->side;
    const float row_scale = op->kernel->is_separable ? convi_overflow_scale(p, p->row, side) : 1;
    for (ptrdiff_t y = 0; y < side; y++) {
        if (op->kernel->is_separable) {
            to[y] = p->column[y] / row_scale;
            to[side + y] = p->row[y] * row_scale;
        }
        for (ptrdiff_t x = 0; x < side && !op->kernel->is_separable; x++)
            to[y * side + x] = convi_weight(p, 0, 0, y, x);
    }
}

static conv_status finish(void *self, const convi_problem *p)
{
    stencil_op *op = self;
    const ptrdiff_t side = op->kernel->side, width = op->band.width;
    const ptrdiff_t constants = p->border == CONV_BORDER_CONSTANT ? width : 0;
    convi_edge_tap *edges = convi_zone_allocate(&op->base.zone, 2 * side, sizeof *edges);
    float *weights =
        convi_zone_allocate_zeroed(&op->base.zone, 2 * MAX_WEIGHTS + constants, sizeof(float));
    if (op->base.zone.status != CONV_OK)
        return CONV_ERR_MEMORY;

    for (ptrdiff_t kx = 0; kx < side; kx++) {
        const ptrdiff_t offset = (kx - side / 2) * op->band.spacing;
        set_edge_tap(op, 0, offset, edges + kx);
        set_edge_tap(op, width - op->base.kernels->lanes, offset, edges + side + kx);
    }
    float *scaled = weights + MAX_WEIGHTS, *border_row = scaled + MAX_WEIGHTS;
    pack_weights(op, p, weights);
    op->base.overflow_scale = convi_filter_scale(p);
    for (ptrdiff_t i = 0; i < MAX_WEIGHTS; i++)
        scaled[i] =
            weights[i] * (op->kernel->is_separable && i >= side ? 1 : op->base.overflow_scale);
    for (ptrdiff_t x = 0; x < constants; x++)
        border_row[x] = op->band.border_value;
    op->band.edges = edges;
    op->band.weights = weights;
    op->scaled_weights = scaled;
    op->border_row = border_row;
    return CONV_OK;
}

static bool is_centred(const convi_axis *axis, ptrdiff_t side)
{
    return axis->taps == side && axis->stride == 1 && axis->dilation == 1 && axis->pad == side / 2;
}

/* Prefers a separable microkernel, which the table lists first. */
static const convi_stencil_kernel *find_kernel(const conv_context *ctx, const convi_problem *p)
{
    for (const convi_stencil_kernel *k = ctx->kernels->stencil; k->run; k++)
        if (is_centred(&p->y, k->side) && is_centred(&p->x, k->side) &&
            !(k->is_separable && p->weights))
            return k;
    return NULL;
}

static double estimate_seconds(const stencil_op *op)
{
    /* In multiply-adds. The two edges of a band cost as much as so many more columns. */
    const double load = 1.5, store = 2, edge_columns = 1.5;
    /* Many rows side by side are slow to read and write beyond the caches. */
    const double uncached_penalty = 3, max_bytes = convi_cpu_tuning()->max_stencil_bytes;
    const convi_stencil_kernel *k = op->kernel;
    const double lanes = op->base.kernels->lanes, lines = (double)(k->rows + k->side - 1) / k->rows;
    const double multiply_adds = k->side * (k->is_separable ? lines + 1 : k->side);
    const double vector = fmax(multiply_adds, load * lines * k->side) + store;
    const double samples = ((double)op->band.width + edge_columns * lanes) *
                           (double)(op->in.n * op->planes * op->in.h);
    const bool is_cached = convi_packed_bytes(&op->in) <= max_bytes;
    return convi_cpu_seconds(op->base.kernels, vector * samples) *
           (is_cached ? 1 : uncached_penalty);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const convi_stencil_kernel *kernel = find_kernel(ctx, p);
    if (!kernel || !convi_same_sizes(&p->in, &p->out) || p->border == CONV_BORDER_WRAP)
        return convi_decline("it needs vectors, a small odd square at the output's centre, and a "
                             "border other than wrap");
    if (!convi_channels_alike(p) || p->epilogue.bias[0] != 0 || p->epilogue.has_residual ||
        convi_has_activation(p))
        return convi_decline(
            "it needs one kernel for all channels, and no bias, residual or clamp");
    const bool is_interleaved = convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out);
    const ptrdiff_t spacing = is_interleaved ? p->in.c : 1, halo = kernel->side / 2 * spacing;
    const ptrdiff_t lanes = ctx->kernels->lanes, width = p->in.w * spacing;
    if (!is_interleaved && (p->in.w_stride != 1 || p->out.w_stride != 1))
        return convi_decline("it needs packed rows, which are planar in both images or in neither");
    if (halo + spacing > lanes || width < lanes + 2 * halo)
        return convi_decline("half a window must fit a vector, and a vector with its halo a row");

    stencil_op *op = config;
    *op = (stencil_op){.base = convi_cpu_op_of(ctx, sizeof *op, compute, finish),
                       .kernel = kernel,
                       .in = p->in,
                       .out = p->out,
                       .planes = p->in.c / spacing,
                       .border = p->border,
                       .band = {.out_stride = p->out.h_stride,
                                .width = width,
                                .spacing = spacing,
                                .border_value = (float)p->border_value}};
    return convi_cpu_schedule(&op->base, p,
                              (convi_work){estimate_seconds(op), p->in.n * op->planes, p->in.h,
                                           .halo = 1, .row_multiple = kernel->rows});
}

const convi_algorithm convi_cpu_stencil = {"stencil", CONVI_TYPES_F32, configure,
                                           convi_cpu_prepare};
