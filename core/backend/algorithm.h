/* An algorithm, which is a row of a device's table, and the prepared operation that it makes. */
#ifndef CONVI_BACKEND_ALGORITHM_H
#define CONVI_BACKEND_ALGORITHM_H

#include "backend/estimate.h"
#include "backend/problem.h"

enum { CONVI_MAX_INPUTS = 3 }; /* Of one operation, not counting a residual. */

/* Where one run's data lies. Core has checked all of it. */
typedef struct convi_operands {
    convi_address in, out, residual;
    convi_address workspace; /* Of any alignment. */
    void *queue;             /* The device's own handle; NULL is its default. */
    /*
     * An optional hint for a CPU filter with strides of 1: reals with the strides of `in`, one for
     * each output. Where one is 0, the output is discarded, and need not meet the error bounds.
     */
    const real *mask;
    /* The inputs after `in`, for the operations of backend/graph.h that have several. */
    convi_address more_in[CONVI_MAX_INPUTS - 1];
} convi_operands;

/* The first member of each algorithm's own struct. Runs leave it unchanged, so they may overlap. */
typedef struct convi_op convi_op;
struct convi_op {
    conv_status (*run)(const convi_op *op, const convi_operands *operands);
    void (*destroy)(convi_op *op);
    size_t workspace_bytes;
    const char *algorithm; /* Set by convi_op_create(). */
};

/*
 * An algorithm sees only problems of the kind that it is listed under, whose tensors have its types
 * and lie in the memory of the context's device.
 */
typedef struct convi_algorithm {
    const char *name;
    convi_type_set types;
    /*
     * Declines the problem, or chooses its kernels and tiles, and estimates its time. What it has
     * chosen goes into `config`, a convi_config, for `prepare`. It allocates nothing.
     */
    convi_estimate (*configure)(const conv_context *ctx, const convi_problem *problem,
                                void *config);
    /* Packs the weights and sizes the workspace. Leaves nothing to free on failure. */
    conv_status (*prepare)(const conv_context *ctx, const convi_problem *problem,
                           const void *config, convi_op **op);
    /* Its sums may overflow on a blur (`problem->is_blur`), for which it is the last choice. */
    bool may_overflow;
    /* If not NULL, this stands in for it on problems in f64: the same source, compiled for doubles.
     */
    const struct convi_algorithm *f64;
    bool takes_compounds; /* It does openings, closings and top-hats itself, both passes at once. */
} convi_algorithm;

/*
 * Core provides the rest, in plan/select.c, also to algorithms that are built on other operations.
 * This one prepares the named algorithm or, for NULL, the fastest one within the workspace limit.
 */
conv_status convi_op_create(const conv_context *ctx, const convi_problem *problem,
                            const char *algorithm, convi_op **op);

/* Like convi_op_create(), for problems that are lowered to ordinary ones. */
typedef conv_status convi_op_factory(const conv_context *ctx, const convi_problem *problem,
                                     const char *algorithm, convi_op **op);

/* Finds an algorithm of any kind. If there is none, it returns NULL and the message lists all. */
const convi_algorithm *convi_algorithm_find(const conv_context *ctx, const char *name,
                                            convi_kind *kind);

/* The estimated seconds of the fastest algorithm; infinite if none takes the problem. */
double convi_min_cost(const conv_context *ctx, const convi_problem *problem);

/* Accepts NULL. */
void convi_op_destroy(convi_op *op);

#endif
