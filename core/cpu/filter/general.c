/* The general algorithm takes any convolution, with no workspace. It adds one tap at a time. */
#include "backend/context.h"
#include "base/arith.h"
#include "cpu/cpu.h"
#include "cpu/rows.h"

enum {
    COLUMNS = 512, /* Of one task. */
    HALO = 512     /* Taps within this many columns share one conversion of their row. */
};

typedef struct general_op {
    convi_op op;
    const conv_context *ctx;
    convi_problem problem;
    float *weights;
    int workers;
} general_op;

typedef struct general_run {
    const general_op *op;
    const convi_operands *operands;
} general_run;

/* Sums are doubles, since a kernel may have millions of taps. */
static void add_kernel_row(const general_op *op, const convi_row_sums *at, const char *row,
                           ptrdiff_t c, ptrdiff_t ky, double *restrict sums)
{
    const convi_problem *p = &op->problem;
    const convi_row_reader reader = convi_input_reader(op->ctx->kernels, p);
    const ptrdiff_t taps_per_read = p->x.stride == 1 ? HALO / p->x.dilation + 1 : 1;
    float line[COLUMNS + HALO];

    for (ptrdiff_t first = 0; first < p->x.taps; first += taps_per_read) {
        const ptrdiff_t taps = convi_min(taps_per_read, p->x.taps - first);
        convi_read_row(&reader, row, at->x * p->x.stride - p->x.pad + first * p->x.dilation,
                       p->x.stride, at->count + (taps - 1) * p->x.dilation, line);
        for (ptrdiff_t tap = 0; tap < taps; tap++)
            op->ctx->kernels->line->accumulate(line + tap * p->x.dilation,
                                               convi_weight(p, at->c, c, ky, first + tap),
                                               at->count, sums);
    }
}

static void compute_piece(const void *argument, ptrdiff_t index, int worker)
{
    const general_run *run = argument;
    const convi_problem *p = &run->op->problem;
    const ptrdiff_t pieces = convi_div_up(p->out.w, COLUMNS), channels = p->in.c / p->groups;
    float rounded[COLUMNS];
    double sums[COLUMNS] = {0};
    (void)worker;

    convi_row_sums at = {.sums = rounded, .channels = 1};
    at.c = convi_take_index(&index, p->out.c);
    at.x = convi_take_index(&index, pieces) * COLUMNS;
    at.y = convi_take_index(&index, p->out.h);
    at.n = index;
    at.count = convi_min(COLUMNS, p->out.w - at.x);

    const ptrdiff_t first_channel = at.c / (p->out.c / p->groups) * channels;
    for (ptrdiff_t c = 0; c < channels; c++)
        for (ptrdiff_t ky = 0; ky < p->y.taps; ky++) {
            const ptrdiff_t y = at.y * p->y.stride - p->y.pad + ky * p->y.dilation;
            const char *row = convi_input_row(p, run->operands, at.n, first_channel + c, y);
            add_kernel_row(run->op, &at, row, c, ky, sums);
        }
    for (ptrdiff_t x = 0; x < at.count; x++)
        rounded[x] = (float)(sums[x] + p->epilogue.bias[at.c]);
    convi_write_row(run->op->ctx->kernels, p, run->operands, &at);
}

static conv_status run(const convi_op *base, const convi_operands *operands)
{
    const general_op *op = (const general_op *)base;
    const convi_layout *out = &op->problem.out;
    const general_run argument = {op, operands};
    (op->problem.is_blur ? convi_parallel_saturating : convi_parallel_for)(
        op->ctx, op->workers, out->n * out->h * convi_div_up(out->w, COLUMNS) * out->c,
        compute_piece, &argument);
    return CONV_OK;
}

static void destroy(convi_op *base)
{
    general_op *op = (general_op *)base;
    convi_free(op->ctx, op->weights);
    convi_free(op->ctx, op);
}

/* The configuration is the estimate in seconds. */
static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    /* In multiply-adds: a tap loads and stores a double, and its call takes so many vectors. */
    enum { TAP_COST = 8, CALL_COST = 60, EPILOGUE_TAPS = 8 };
    const double tap =
        TAP_COST + (double)CALL_COST * ctx->kernels->lanes / (double)convi_min(p->out.w, COLUMNS);
    double *seconds = config;
    *seconds = convi_cpu_seconds(ctx->kernels, tap * (convi_filter_taps(p) + EPILOGUE_TAPS) *
                                                   (double)convi_element_count(&p->out));
    return convi_takes(*seconds);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **made)
{
    general_op *op = convi_allocate(ctx, 1, sizeof *op);
    if (!op)
        return CONV_ERR_MEMORY;
    *op = (general_op){.op = {.run = run, .destroy = destroy},
                       .ctx = ctx,
                       .problem = *p,
                       .workers = convi_workers_for(ctx, *(const double *)config, 0, 0)};
    const conv_status status = convi_problem_keep_weights(ctx, &op->problem, &op->weights);
    if (status == CONV_OK)
        *made = &op->op;
    else
        destroy(&op->op);
    return status;
}

const convi_algorithm convi_cpu_general = {"general", CONVI_SAMPLE_TYPES, configure, prepare};
