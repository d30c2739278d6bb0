/* A row of a device's table of algorithms, and the prepared operation that it makes. */
#ifndef CONVI_BACKEND_ALGORITHM_H
#define CONVI_BACKEND_ALGORITHM_H

#include "backend/problem.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Where one run's data lies. Core has checked all of it. */
typedef struct convi_operands {
    convi_address in, out, residual;
    convi_address workspace; /* Of any alignment. */
    void *queue;             /* The device's own handle; NULL is its default. */
} convi_operands;

/* The first member of each algorithm's own struct. Runs leave it unchanged, so they may overlap. */
typedef struct convi_op convi_op;
struct convi_op {
    conv_status (*run)(const convi_op *op, const convi_operands *operands);
    void (*destroy)(convi_op *op);
    size_t workspace_bytes;
    const char *algorithm; /* Set by convi_op_create(). */
};

/* All tensors of the problem lie in the memory of the context's device. */
typedef struct convi_algorithm {
    const char *name;
    /* If not, `*why` receives a static clause such as "it needs a stride of 1". */
    bool (*applies)(const conv_context *ctx, const convi_problem *problem, const char **why);
    /* Estimated seconds. The thread count plays no part, so that it cannot change a result. */
    double (*cost)(const conv_context *ctx, const convi_problem *problem);
    /* Leaves nothing to free on failure. */
    conv_status (*prepare)(const conv_context *ctx, const convi_problem *problem, convi_op **op);
    convi_operation operation; /* Convolution unless it says otherwise. */
    /* Its sums may overflow on a blur (`problem->is_blur`), for which it is the last choice. */
    bool may_overflow;
} convi_algorithm;

/* Prepares the named algorithm or, for NULL, the cheapest one within the workspace limit. */
conv_status convi_op_create(const conv_context *ctx, const convi_problem *problem,
                            const char *algorithm, convi_op **op);

/* Like convi_op_create(), for a kind of problem that is built from ordinary operations. */
typedef conv_status convi_op_factory(const conv_context *ctx, const convi_problem *problem,
                                     const char *algorithm, convi_op **op);

/* The estimated seconds of the cheapest algorithm, for one that is built on another. */
double convi_min_cost(const conv_context *ctx, const convi_problem *problem);

/* Says that the device has no algorithm of this name, and which it has. */
conv_status convi_fail_algorithm(const conv_context *ctx, const char *name);

conv_status convi_precision_check(conv_precision precision);

/* Accepts NULL. */
void convi_op_destroy(convi_op *op);

#ifdef __cplusplus
}
#endif

#endif
