/* Turns a problem into an operation: lowers it, or picks one of the device's algorithms for it. */
#include "backend/accuracy.h"
#include "backend/context.h"
#include "backend/rank.h"
#include "base/error.h"
#include "plan/cheapest.h"
#include "plan/rewrite.h"

#include <string.h>

static const char *const KIND_NAMES[CONVI_KINDS] = {
    [CONVI_CONVOLUTION] = "convolution",
    [CONVI_POOLING] = "pooling",
    [CONVI_RANK] = "rank filters",
    [CONVI_RESIZE] = "resizing",
    [CONVI_TRANSPOSED] = "transposed convolution",
};

/* Counts through the tables of all kinds. Returns NULL past the last algorithm. */
static const convi_algorithm *algorithm_at(const conv_context *ctx, int index, convi_kind *kind)
{
    for (int k = 0; k < CONVI_KINDS; k++) {
        for (const convi_algorithm *const *row = ctx->device->algorithms[k]; row && *row; row++) {
            *kind = (convi_kind)k;
            if (index-- == 0)
                return *row;
        }
    }
    return NULL;
}

const char *conv_context_algorithm(const conv_context *ctx, int index)
{
    convi_kind kind;
    const convi_algorithm *algorithm = ctx && index >= 0 ? algorithm_at(ctx, index, &kind) : NULL;
    return algorithm ? algorithm->name : NULL;
}

const convi_algorithm *convi_algorithm_find(const conv_context *ctx, const char *name,
                                            convi_kind *kind)
{
    const convi_algorithm *algorithm;
    for (int i = 0; (algorithm = algorithm_at(ctx, i, kind)); i++)
        if (strcmp(algorithm->name, name) == 0)
            return algorithm;
    convi_set_message("the %s back end has no algorithm '%s'; it has", ctx->backend, name);
    for (int i = 0; (algorithm = algorithm_at(ctx, i, kind)); i++)
        convi_set_message("%s%s %s", conv_last_error(), i > 0 ? "," : "", algorithm->name);
    return NULL;
}

typedef struct request {
    const conv_context *ctx;
    const convi_problem *problem;
    convi_op **op;
} request;

static const convi_algorithm *row_of(const request *r, int row)
{
    const convi_device *device = r->ctx->device;
    const bool is_volume = r->problem->kind == CONVI_CONVOLUTION && r->problem->in.d > 0;
    const convi_algorithm *algorithm =
        (is_volume ? device->volume_algorithms : device->algorithms[r->problem->kind])[row];
    return algorithm && algorithm->f64 && convi_is_f64(r->problem) ? algorithm->f64 : algorithm;
}

static const char *row_name(const void *argument, int row)
{
    const convi_algorithm *algorithm = row_of(argument, row);
    return algorithm ? algorithm->name : NULL;
}

static bool takes_types(const convi_algorithm *algorithm, const convi_problem *p)
{
    const convi_type_set types = algorithm->types;
    return convi_set_has_type(types, p->in.type) && convi_set_has_type(types, p->out.type) &&
           (!convi_is_f64(p) || convi_set_has_type(types, CONV_F64)) &&
           (!p->epilogue.has_residual || convi_set_has_type(types, p->epilogue.residual.type));
}

static const char *needed_types(convi_type_set types)
{
    switch (types) {
    case CONVI_TYPES_F32:
        return "it needs f32 tensors";
    case CONVI_TYPES_U8:
        return "it needs u8 tensors";
    case CONVI_TYPES_F32_U8_U16:
        return "it needs f32, u8 or u16 tensors";
    case CONVI_TYPES_WITHIN_F32:
    case CONVI_SAMPLE_TYPES:
        break;
    }
    return "it takes no f64 tensors";
}

static convi_estimate configure_row(const void *argument, int row, void *config)
{
    const request *r = argument;
    const convi_algorithm *algorithm = row_of(r, row);
    if (!takes_types(algorithm, r->problem))
        return convi_decline(needed_types(algorithm->types));
    if (convi_rank_is_compound(r->problem) && !algorithm->takes_compounds)
        return convi_decline("it takes one pass at a time");
    convi_estimate estimate = algorithm->configure(r->ctx, r->problem, config);
    if (r->problem->is_blur && algorithm->may_overflow)
        estimate.seconds = INFINITY;
    return estimate;
}

static conv_status prepare_row(const void *argument, int row, const void *config)
{
    const request *r = argument;
    const convi_algorithm *algorithm = row_of(r, row);
    convi_op *op;
    const conv_status status = algorithm->prepare(r->ctx, r->problem, config, &op);
    if (status != CONV_OK)
        return status;
    const size_t needed = op->workspace_bytes, limit = r->problem->workspace_limit;
    if (needed > limit) {
        convi_op_destroy(op);
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "the %s algorithm needs a workspace of %zu bytes, but the limit is %zu",
                          algorithm->name, needed, limit);
    }
    op->algorithm = algorithm->name;
    *r->op = op;
    return CONV_OK;
}

double convi_min_cost(const conv_context *ctx, const convi_problem *problem)
{
    const request r = {ctx, problem, NULL};
    return convi_min_seconds(&(convi_row_table){row_name, configure_row, prepare_row, &r});
}

static conv_status create_from_table(const conv_context *ctx, const convi_problem *problem,
                                     const char *algorithm, convi_op **op)
{
    convi_problem measured = *problem;
    measured.is_forced = algorithm != NULL;
    convi_measure_sums(&measured);
    const request r = {ctx, &measured, op};
    return convi_select_row(&(convi_row_table){row_name, configure_row, prepare_row, &r},
                            algorithm);
}

/* A name that the device's table for volumes lacks is that of a 2-D algorithm, for the lowering. */
static conv_status create_for_volume(const conv_context *ctx, const convi_problem *problem,
                                     const char *algorithm, convi_op **op)
{
    const convi_algorithm *const *row =
        problem->kind == CONVI_CONVOLUTION ? ctx->device->volume_algorithms : NULL;
    while (row && *row && algorithm && strcmp((*row)->name, algorithm) != 0)
        row++;
    if (row && *row) {
        const conv_status status = create_from_table(ctx, problem, algorithm, op);
        if (status != CONV_ERR_UNSUPPORTED || algorithm)
            return status;
    }
    return convi_volume_create(ctx, problem, algorithm, op);
}

conv_status convi_op_create(const conv_context *ctx, const convi_problem *problem,
                            const char *algorithm, convi_op **op)
{
    *op = NULL;
    if (problem->kind == CONVI_TRANSPOSED)
        return convi_transposed_create(ctx, problem, algorithm, op);
    if (problem->missing.method != CONVI_MISSING_NONE)
        return (convi_is_f64(problem) ? ctx->device->missing_f64
                                      : ctx->device->missing)(ctx, problem, algorithm, op);
    if (problem->in.d > 0 && (problem->kind == CONVI_CONVOLUTION || problem->kind == CONVI_POOLING))
        return create_for_volume(ctx, problem, algorithm, op);

    convi_kind kind = problem->kind;
    if (!ctx->device->algorithms[kind])
        return convi_fail(CONV_ERR_UNSUPPORTED, "the %s back end has no algorithm for %s",
                          ctx->backend, KIND_NAMES[kind]);
    if (algorithm && !convi_algorithm_find(ctx, algorithm, &kind))
        return CONV_ERR_UNSUPPORTED;
    if (kind != problem->kind)
        return convi_fail(CONV_ERR_UNSUPPORTED, "the %s algorithm does not apply: it is for %s",
                          algorithm, KIND_NAMES[kind]);
    const conv_status status = create_from_table(ctx, problem, algorithm, op);
    return status == CONV_ERR_UNSUPPORTED && convi_rank_is_compound(problem)
               ? convi_rank_compound_create(ctx, problem, algorithm, op)
               : status;
}

void convi_op_destroy(convi_op *op)
{
    if (op)
        op->destroy(op);
}
