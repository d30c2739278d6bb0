/* The general algorithm takes any convolution, with no workspace. It adds one tap at a time. */
#include "backend/accuracy.h"
#include "cpu/cpu.h"
#include "cpu/op.h"
#include "cpu/rows.h"

enum {
    COLUMNS = 512, /* Of one task. */
    HALO = 512     /* Taps within this many columns share one conversion of their row. */
};

typedef struct general_op {
    convi_cpu_op base;
    convi_problem problem;
} general_op;
CONVI_ASSERT_CONFIG_FITS(general_op);

/*
 * Sums are doubles, since a kernel may have millions of taps. In f64 that is not enough, so they
 * are also compensated every so many taps.
 */
enum { CARRY_TAPS = 1024 };
typedef struct accumulators {
    double low[COLUMNS], high[REAL_IS_F64 ? COLUMNS : 1];
    ptrdiff_t taps;
} accumulators;

static void count_tap(accumulators *sums, ptrdiff_t count)
{
    if (!REAL_IS_F64 || ++sums->taps % CARRY_TAPS != 0)
        return;
    for (ptrdiff_t x = 0; x < count; x++)
        sums->low[x] = convi_carry(&sums->high[x], sums->low[x]);
}

static void add_kernel_row(const general_op *op, const convi_row_sums *at, const char *row,
                           ptrdiff_t c, ptrdiff_t ky, accumulators *sums)
{
    const convi_problem *p = &op->problem;
    const convi_row_reader reader = convi_input_reader(op->base.kernels, p);
    const ptrdiff_t taps_per_read = p->x.stride == 1 ? HALO / p->x.dilation + 1 : 1;
    real line[COLUMNS + HALO];

    for (ptrdiff_t first = 0; first < p->x.taps; first += taps_per_read) {
        const ptrdiff_t taps = convi_min(taps_per_read, p->x.taps - first);
        convi_read_row(&reader, row, at->x * p->x.stride - p->x.pad + first * p->x.dilation,
                       p->x.stride, at->count + (taps - 1) * p->x.dilation, line);
        for (ptrdiff_t tap = 0; tap < taps; tap++) {
            op->base.kernels->line->accumulate(line + tap * p->x.dilation,
                                               convi_weight(p, at->c, c, ky, first + tap),
                                               at->count, sums->low);
            count_tap(sums, at->count);
        }
    }
}

static void compute_piece(const void *self, convi_cpu_task task)
{
    const general_op *op = self;
    const convi_problem *p = &op->problem;
    const ptrdiff_t pieces = convi_div_up(p->out.w, COLUMNS), channels = p->in.c / p->groups;
    real rounded[COLUMNS];
    accumulators sums = {{0}};

    convi_row_sums at = {.sums = rounded, .channels = 1};
    at.c = convi_take_index(&task.strip, p->out.c);
    at.x = convi_take_index(&task.strip, pieces) * COLUMNS;
    at.y = convi_take_index(&task.strip, p->out.h);
    at.n = task.strip;
    at.count = convi_min(COLUMNS, p->out.w - at.x);

    const ptrdiff_t first_channel = at.c / (p->out.c / p->groups) * channels;
    for (ptrdiff_t c = 0; c < channels; c++)
        for (ptrdiff_t ky = 0; ky < p->y.taps; ky++) {
            const ptrdiff_t y = at.y * p->y.stride - p->y.pad + ky * p->y.dilation;
            const char *row = convi_input_row(p, task.operands, at.n, first_channel + c, y);
            add_kernel_row(op, &at, row, c, ky, &sums);
        }
    for (ptrdiff_t x = 0; x < at.count; x++)
        rounded[x] = (real)((REAL_IS_F64 ? sums.low[x] + sums.high[x] : sums.low[x]) +
                            p->epilogue.bias[at.c]);
    convi_write_row(op->base.kernels, p, task.operands, &at);
}

static conv_status finish(void *self, const convi_problem *p)
{
    general_op *op = self;
    op->problem = *p;
    return convi_cpu_keep_weights(&op->base, &op->problem);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    /* In multiply-adds: a tap loads and stores a double, and its call takes so many vectors. */
    enum { TAP_COST = 8, CALL_COST = 60, EPILOGUE_TAPS = 8 };
    const double tap = TAP_COST + (double)CALL_COST * convi_real_kernels(ctx->kernels)->lanes /
                                      (double)convi_min(p->out.w, COLUMNS);
    const double multiply_adds =
        tap * (convi_filter_taps(p) + EPILOGUE_TAPS) * (double)convi_element_count(&p->out);
    const ptrdiff_t pieces = p->out.n * p->out.h * convi_div_up(p->out.w, COLUMNS) * p->out.c;
    general_op *op = config;
    op->base = convi_cpu_op_of(ctx, sizeof *op, compute_piece, finish);
    op->base.saturates = p->is_blur;
    return convi_cpu_schedule(
        &op->base, p,
        (convi_work){convi_cpu_seconds(convi_real_kernels(ctx->kernels), multiply_adds), pieces,
                     1});
}

const convi_algorithm REAL_NAME(convi_cpu_general) = {
    "general", CONVI_REAL_TYPES, configure, convi_cpu_prepare, .f64 = &convi_cpu_general_f64};
