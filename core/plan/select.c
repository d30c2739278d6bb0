/* Picks a row of the device's table. */
#include "backend/algorithm.h"

#include "backend/accuracy.h"
#include "backend/context.h"
#include "base/error.h"
#include "plan/transposed.h"

#include <string.h>

static conv_status prepare(const conv_context *ctx, const convi_problem *problem,
                           const convi_algorithm *algorithm, convi_op **op)
{
    const conv_status status = algorithm->prepare(ctx, problem, op);
    if (status != CONV_OK)
        return status;
    const size_t needed = (*op)->workspace_bytes;
    (*op)->algorithm = algorithm->name;
    if (needed <= problem->workspace_limit)
        return CONV_OK;
    convi_op_destroy(*op);
    *op = NULL;
    return convi_fail(CONV_ERR_UNSUPPORTED,
                      "the %s algorithm needs a workspace of %zu bytes, but the limit is %zu",
                      algorithm->name, needed, problem->workspace_limit);
}

static bool applies(const conv_context *ctx, const convi_problem *problem,
                    const convi_algorithm *algorithm, const char **why)
{
    if (algorithm->operation == problem->operation)
        return algorithm->applies(ctx, problem, why);
    *why = algorithm->operation == CONVI_POOLING ? "it is for pooling" : "it is for convolution";
    return false;
}

conv_status convi_fail_algorithm(const conv_context *ctx, const char *name)
{
    const convi_algorithm *const *table = ctx->device->algorithms;
    convi_set_message("the %s back end has no algorithm '%s'; it has", ctx->backend, name);
    for (int row = 0; table[row]; row++)
        convi_set_message("%s%s %s", conv_last_error(), row > 0 ? "," : "", table[row]->name);
    return CONV_ERR_UNSUPPORTED;
}

static conv_status prepare_named(const conv_context *ctx, const convi_problem *problem,
                                 const char *name, convi_op **op)
{
    const convi_algorithm *const *table = ctx->device->algorithms;
    for (int row = 0; table[row]; row++) {
        const char *why = "";
        if (strcmp(table[row]->name, name) != 0)
            continue;
        if (!applies(ctx, problem, table[row], &why))
            return convi_fail(CONV_ERR_UNSUPPORTED, "the %s algorithm does not apply: %s", name,
                              why);
        return prepare(ctx, problem, table[row], op);
    }
    return convi_fail_algorithm(ctx, name);
}

/* The cheapest row that applies and whose bit in `excluded` is clear; -1 if there is none. */
static int cheapest_row(const conv_context *ctx, const convi_problem *problem, uint64_t excluded)
{
    const convi_algorithm *const *table = ctx->device->algorithms;
    int best = -1;
    double least = 0;
    for (int row = 0; table[row]; row++) {
        const char *why;
        if ((excluded >> row & 1) || !applies(ctx, problem, table[row], &why))
            continue;
        const double cost = problem->is_blur && table[row]->may_overflow
                                ? INFINITY
                                : table[row]->cost(ctx, problem);
        if (best < 0 || cost < least) {
            best = row;
            least = cost;
        }
    }
    return best;
}

double convi_min_cost(const conv_context *ctx, const convi_problem *problem)
{
    const int row = cheapest_row(ctx, problem, 0);
    return row < 0 ? INFINITY : ctx->device->algorithms[row]->cost(ctx, problem);
}

conv_status convi_op_create(const conv_context *ctx, const convi_problem *problem,
                            const char *algorithm, convi_op **op)
{
    *op = NULL;
    if (problem->operation == CONVI_TRANSPOSED)
        return convi_transposed_create(ctx, problem, algorithm, op);
    if (problem->missing.method != CONVI_MISSING_NONE)
        return ctx->device->missing(ctx, problem, algorithm, op);
    convi_problem measured = *problem;
    convi_measure_sums(&measured);
    if (algorithm)
        return prepare_named(ctx, &measured, algorithm, op);

    conv_status status = CONV_ERR_UNSUPPORTED;
    for (uint64_t tried = 0; status == CONV_ERR_UNSUPPORTED;) {
        const int row = cheapest_row(ctx, &measured, tried);
        if (row < 0)
            break;
        tried |= UINT64_C(1) << row;
        status = prepare(ctx, &measured, ctx->device->algorithms[row], op);
    }
    return status;
}

conv_status convi_precision_check(conv_precision precision)
{
    if (precision != CONV_PRECISION_F32 && precision != CONV_PRECISION_TF32)
        return convi_fail(CONV_ERR_ARGUMENT, "%d is not a precision", (int)precision);
    return CONV_OK;
}

void convi_op_destroy(convi_op *op)
{
    if (op)
        op->destroy(op);
}
