/*
 * The algorithm "fft" on a GPU, for large windows: a main pass in f32, then the accuracy check and
 * the repair that gpu/fft/repair_args.h describes. A problem in f64 takes only the repair.
 */
#include "backend/fft_weights.h"
#include "base/arith.h"
#include "gpu/fft/repair.h"
#include "runtime/address.h"

/* Direct sums are exact on integers, so a small window goes to the FFT only for a large gain. */
enum { SMALL_TAPS = 9 * 9, SMALL_WINDOW_PENALTY = 4 };

typedef struct fft_op {
    convi_op op;
    convi_resources resources;
    const void *correlator;
    const convi_repairer *repairer;
    const convi_repair_plan *repair;
    bool has_residual;
} fft_op;

static convi_fft_tracking tracking_for(const convi_repair_plan *plan)
{
    if (plan->needs_no_check)
        return CONVI_TRACK_NOTHING;
    return plan->args.strictest.bound == CONVI_BOUND_OUTPUT ? CONVI_TRACK_NEAR_ZERO
                                                            : CONVI_TRACK_MAX_ABS;
}

static convi_address units_past(convi_address base, int units)
{
    return (convi_address){base.base, base.offset + (ptrdiff_t)units * CONVI_REPAIR_UNIT};
}

static conv_status run_main_pass(const fft_op *self, const convi_operands *operands)
{
    const convi_repair_args *args = &self->repair->args;
    const convi_fft_tracking tracking = tracking_for(self->repair);
    convi_correlation all = {
        *operands, .rows = args->y.outputs, .columns = args->x.outputs,
        .filters = args->group_filters,
        .output_terms = units_past((convi_address){self->repair->constants}, args->output_terms)};
    all.operands.workspace = units_past(operands->workspace, args->scratch);
    if (tracking != CONVI_TRACK_NOTHING)
        all.max_abs = units_past(operands->workspace, args->max_abs);
    if (tracking == CONVI_TRACK_NEAR_ZERO)
        all.near_zero = units_past(operands->workspace, args->near_zero);
    return self->resources.ctx->device->fft->correlate(self->correlator, &all);
}

static conv_status run(const convi_op *op, const convi_operands *given)
{
    const fft_op *self = (const fft_op *)op;
    const conv_context *ctx = self->resources.ctx;
    convi_operands operands = *given;
    operands.workspace = convi_address_align(ctx, given->workspace, CONVI_ALIGNMENT);
    if (self->repair->needs_no_check)
        return run_main_pass(self, &operands);

    /* Where the residual lies in the output, the main pass would destroy what the repair needs. */
    const convi_address out = given->out, residual = given->residual;
    convi_repair_args args = self->repair->args;
    args.repairs_all |= self->has_residual && (uintptr_t)residual.base + residual.offset ==
                                                  (uintptr_t)out.base + out.offset;
    conv_status status = ctx->device->fft->clear(
        ctx, operands.workspace, (size_t)args.cleared * CONVI_REPAIR_UNIT, operands.queue);
    if (status == CONV_OK && !args.repairs_all)
        status = run_main_pass(self, &operands);
    return status == CONV_OK ? self->repairer->run(self->repair, &args, &operands) : status;
}

static void destroy(convi_op *op)
{
    convi_resources_release(((fft_op *)op)->resources);
}

/*
 * Where the estimate of `direct` is always the lower, so that the search for tiles can be saved.
 * Slim images waste its tiles, and it may decline huge ones.
 */
static bool prefers_direct_sums(const convi_problem *p)
{
    enum { MAX_SPAN = 5, MIN_SIDE = 32 };
    return convi_max(convi_window_span(&p->y), convi_window_span(&p->x)) <= MAX_SPAN &&
           p->in.c == p->groups && convi_min(p->out.h, p->out.w) >= MIN_SIDE &&
           convi_element_count(&p->out) < INT32_MAX;
}

static const convi_repairer *repairer_for(const conv_context *ctx, const convi_problem *p)
{
    return convi_is_f64(p) ? ctx->device->fft->repairer_f64 : ctx->device->fft->repairer;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *tiling)
{
    if (!repairer_for(ctx, p))
        return convi_decline("it takes no f64 tensors");
    if (!p->is_forced && prefers_direct_sums(p))
        return convi_decline("direct sums are faster");
    const convi_fft_limits limits = ctx->device->fft->limits(ctx);
    const ptrdiff_t taps = p->y.taps * p->x.taps, filters = p->out.c / p->groups;
    if (taps <= SMALL_TAPS && (double)convi_weight_planes(p) > limits.max_small_planes)
        return convi_decline(
            "a layer with so many small filters would have far larger spectra than images");

    convi_problem main_pass = *p;
    main_pass.workspace_limit -= p->workspace_limit / 16; /* For the repair's lists of tiles. */
    convi_estimate estimate = convi_fft_choose_tiling(ctx, &main_pass, tiling);
    const double windows = (double)convi_element_count(&p->out) / ((double)filters * (double)taps);
    estimate.seconds += limits.check_launch_seconds + windows * limits.check_window_seconds;
    estimate.seconds *=
        (taps <= SMALL_TAPS ? SMALL_WINDOW_PENALTY : 1) * convi_fft_separable_penalty(p, 0);
    return estimate;
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem,
                           const void *tiling, convi_op **op)
{
    convi_resources owner = {ctx};
    fft_op *self = convi_own_host(&owner, 1, sizeof *self);
    const convi_repairer *repairer = repairer_for(ctx, problem);
    const convi_repair_plan *repair = repairer->prepare(&owner, problem, tiling);
    const void *correlator =
        repair && !convi_is_f64(problem)
            ? convi_correlator_prepare(&owner, problem, tiling, tracking_for(repair), NULL)
            : NULL;
    if (convi_resources_finish(&owner) != CONV_OK || !repair)
        return owner.status;
    const size_t bytes = repair->workspace_bytes ? repair->workspace_bytes + CONVI_ALIGNMENT : 0;
    *self = (fft_op){{run, destroy, bytes},         owner, correlator, repairer, repair,
                     problem->epilogue.has_residual};
    *op = &self->op;
    return CONV_OK;
}

CONVI_ASSERT_CONFIG_FITS(convi_fft_tiling);

const convi_algorithm convi_gpu_fft = {"fft", CONVI_SAMPLE_TYPES, configure, prepare};
