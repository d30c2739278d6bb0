/* A plan: a prepared operation, the layouts that its runs must match, and its own workspace. */
#include "backend/accuracy.h"
#include "backend/context.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "plan/problem.h"
#include "plan/rewrite.h"
#include "runtime/address.h"
#include "runtime/scratch.h"
#include "runtime/staged_op.h"
#include "runtime/stream.h"

#include <string.h>

struct conv_plan {
    const conv_context *ctx;
    convi_layout in, out, residual;
    bool has_residual;
    convi_op *op;
    convi_scratch *scratch; /* NULL if the operation needs no workspace. */
};

static conv_status create_op(const conv_context *ctx, const convi_problem *problem,
                             const char *algorithm, convi_op **op)
{
    return convi_is_staged(ctx, problem) ? convi_staged_create(ctx, problem, algorithm, op)
                                         : convi_op_create(ctx, problem, algorithm, op);
}

static conv_status make_plan(const conv_context *ctx, convi_problem *problem,
                             const conv_plan_options *options, conv_plan **made)
{
    if (!ctx->device->gpu && convi_problem_uses(problem, CONV_DEVICE))
        return convi_fail(CONV_ERR_ARGUMENT,
                          "a tensor is in device memory, but the %s back end runs on the CPU",
                          ctx->backend);
    conv_plan *plan = convi_allocate(ctx, 1, sizeof *plan);
    if (!plan)
        return CONV_ERR_MEMORY;
    *plan = (conv_plan){ctx, problem->in, problem->out, problem->epilogue.residual,
                        problem->epilogue.has_residual};
    problem->workspace_limit = options->workspace_limit;
    const char *name = options->algorithm;
    conv_status status = convi_simplified_create(
        ctx, problem, name && strcmp(name, "auto") != 0 ? name : NULL, create_op, &plan->op);
    if (status == CONV_OK)
        status = convi_scratch_create(ctx, plan->op->workspace_bytes, &plan->scratch);
    if (status == CONV_OK)
        *made = plan;
    else
        conv_plan_destroy(plan);
    return status;
}

static conv_status begin_plan(const conv_context *ctx, const conv_plan_options *options,
                              conv_plan_options *known, conv_plan **plan)
{
    conv_status status = convi_begin_creation(ctx, plan, "plan");
    if (status == CONV_OK)
        status = convi_struct_read("conv_plan_options", options, known, sizeof *known);
    if (status == CONV_OK)
        status = convi_options_check("conv_plan_options", known->precision, known->reserved);
    return status;
}

conv_status conv_plan_create(conv_context *ctx, const conv_desc *desc, const conv_tensor *input,
                             const conv_tensor *output, const conv_plan_options *options,
                             conv_plan **plan)
{
    conv_plan_options known = CONV_PLAN_OPTIONS_INIT;
    conv_desc known_desc;
    convi_problem problem;
    void *weights = NULL;
    const convi_float_mode mode = convi_float_mode_enter();
    conv_status status = begin_plan(ctx, options, &known, plan);
    if (status == CONV_OK)
        status = convi_desc_read(desc, &known_desc);
    if (status == CONV_OK)
        status = convi_problem_read(&known_desc, input, output, &problem);
    if (status == CONV_OK)
        status = convi_problem_load_weights(ctx, &known_desc, &problem, &weights);
    problem.precision = known.precision;
    problem.is_blur = status == CONV_OK && convi_is_blur(&problem);
    if (status == CONV_OK)
        status = make_plan(ctx, &problem, &known, plan);
    convi_free(ctx, weights);
    convi_float_mode_leave(mode);
    return status;
}

conv_status conv_plan_create_pool(conv_context *ctx, const conv_pool_desc *desc,
                                  const conv_tensor *input, const conv_tensor *output,
                                  const conv_plan_options *options, conv_plan **plan)
{
    conv_plan_options known = CONV_PLAN_OPTIONS_INIT;
    convi_problem problem;
    conv_status status = begin_plan(ctx, options, &known, plan);
    if (status == CONV_OK)
        status = convi_pooling_read(desc, input, output, &problem);
    problem.workspace_limit = known.workspace_limit;
    void *weights = NULL;
    const convi_float_mode mode = convi_float_mode_enter();
    if (status == CONV_OK)
        status = convi_pooling_lower_border(ctx, &problem, &weights);
    if (status == CONV_OK)
        status = make_plan(ctx, &problem, &known, plan);
    convi_free(ctx, weights);
    convi_float_mode_leave(mode);
    return status;
}

conv_status conv_plan_create_rank(conv_context *ctx, const conv_rank_desc *desc,
                                  const conv_tensor *input, const conv_tensor *output,
                                  const conv_plan_options *options, conv_plan **plan)
{
    conv_plan_options known = CONV_PLAN_OPTIONS_INIT;
    conv_rank_desc known_desc;
    convi_problem problem;
    uint8_t *footprint = NULL;
    const convi_float_mode mode = convi_float_mode_enter();
    conv_status status = begin_plan(ctx, options, &known, plan);
    if (status == CONV_OK)
        status = convi_rank_desc_read(desc, &known_desc);
    if (status == CONV_OK)
        status = convi_rank_read(&known_desc, input, output, &problem);
    if (status == CONV_OK)
        status = convi_rank_load_footprint(ctx, &known_desc, &problem, &footprint);
    if (status == CONV_OK)
        status = make_plan(ctx, &problem, &known, plan);
    convi_free(ctx, footprint);
    convi_float_mode_leave(mode);
    return status;
}

conv_status conv_plan_create_resize(conv_context *ctx, const conv_resize_desc *desc,
                                    const conv_tensor *input, const conv_tensor *output,
                                    const conv_plan_options *options, conv_plan **plan)
{
    conv_plan_options known = CONV_PLAN_OPTIONS_INIT;
    convi_problem problem;
    const convi_float_mode mode = convi_float_mode_enter();
    conv_status status = begin_plan(ctx, options, &known, plan);
    if (status == CONV_OK)
        status = convi_resize_read(desc, input, output, &problem);
    if (status == CONV_OK)
        status = make_plan(ctx, &problem, &known, plan);
    convi_float_mode_leave(mode);
    return status;
}

void conv_plan_destroy(conv_plan *plan)
{
    if (!plan)
        return;
    convi_scratch_destroy(plan->scratch);
    convi_op_destroy(plan->op);
    convi_free(plan->ctx, plan);
}

const char *conv_plan_algorithm(const conv_plan *plan)
{
    return plan ? plan->op->algorithm : NULL;
}

size_t conv_plan_workspace_size(const conv_plan *plan)
{
    return plan ? plan->op->workspace_bytes : 0;
}

static conv_status bind(const conv_plan *plan, const char *name, const conv_tensor *tensor,
                        const convi_layout *planned, convi_address *address)
{
    convi_layout layout;
    conv_status status = convi_layout_read_as(name, tensor, planned->d > 0, &layout);
    if (status == CONV_OK)
        status = convi_layout_expect(name, &layout, planned);
    const convi_access access = planned == &plan->out ? CONVI_WRITES : CONVI_READS;
    if (status == CONV_OK)
        status = convi_tensor_locate(plan->ctx, name, access, tensor, address);
    return status;
}

static conv_status expect_apart(const conv_plan *plan, const convi_operands *operands,
                                const char *name, const convi_layout *layout, convi_address at)
{
    if (!convi_share_memory(plan->ctx, layout, at, &plan->out, operands->out))
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT,
                      "%s (" CONVI_SIZES " at %p) and the output (" CONVI_SIZES " at %p) overlap",
                      name, CONVI_SIZES_OF(layout), (void *)convi_pointer(at),
                      CONVI_SIZES_OF(&plan->out), (void *)convi_pointer(operands->out));
}

static conv_status bind_residual(const conv_plan *plan, const conv_tensor *residual,
                                 convi_operands *operands)
{
    if (plan->has_residual != (residual != NULL))
        return convi_fail(CONV_ERR_ARGUMENT, "the plan was made %s a residual, but is run %s one",
                          residual ? "without" : "with", residual ? "with" : "without");
    if (!residual)
        return CONV_OK;
    const conv_status status =
        bind(plan, "the residual", residual, &plan->residual, &operands->residual);
    if (status != CONV_OK)
        return status;
    const bool is_output = convi_pointer(operands->residual) == convi_pointer(operands->out) &&
                           convi_same_arrangement(&plan->residual, &plan->out);
    return is_output
               ? CONV_OK
               : expect_apart(plan, operands, "the residual", &plan->residual, operands->residual);
}

static conv_status launch(conv_plan *plan, convi_operands *operands,
                          const conv_run_options *options)
{
    const convi_op *op = plan->op;
    const bool uses_callers = options->workspace && op->workspace_bytes > 0;
    convi_scratch *own = uses_callers ? NULL : plan->scratch;
    const conv_status status =
        uses_callers
            ? convi_workspace_locate(plan->ctx, options, op->workspace_bytes, &operands->workspace)
            : convi_scratch_acquire(own, operands->queue, &operands->workspace);
    return status == CONV_OK ? convi_scratch_release(own, operands->queue, op->run(op, operands))
                             : status;
}

conv_status conv_plan_run_residual(conv_plan *plan, const conv_tensor *input,
                                   const conv_tensor *residual, const conv_tensor *output,
                                   const conv_run_options *options)
{
    if (!plan)
        return convi_fail_null("the plan");
    conv_run_options known = CONV_RUN_OPTIONS_INIT;
    convi_operands operands = {0};
    conv_status status = convi_struct_read("conv_run_options", options, &known, sizeof known);
    if (status == CONV_OK)
        status = convi_stream_queue(plan->ctx, known.stream, &operands.queue);
    if (status == CONV_OK)
        status = bind(plan, "the input", input, &plan->in, &operands.in);
    if (status == CONV_OK)
        status = bind(plan, "the output", output, &plan->out, &operands.out);
    if (status == CONV_OK)
        status = expect_apart(plan, &operands, "the input", &plan->in, operands.in);
    if (status == CONV_OK)
        status = bind_residual(plan, residual, &operands);
    return status == CONV_OK ? launch(plan, &operands, &known) : status;
}

conv_status conv_plan_run(conv_plan *plan, const conv_tensor *input, const conv_tensor *output,
                          const conv_run_options *options)
{
    return conv_plan_run_residual(plan, input, NULL, output, options);
}
