/* The operations that the `op` column of a workload table can name. */
#ifndef BENCH_OPERATION_H
#define BENCH_OPERATION_H

#include "problem.h"

typedef enum operation_kind {
    OP_FILTER_BANK, /* Weights are [k][c / groups][kh][kw]. */
    OP_FILTER,      /* One [kh][kw] kernel for all channels. */
    OP_GAUSSIAN,    /* One Gaussian for all channels, as a column and a row. */
    OP_ZNCC,        /* A score map for each template. Templates are laid out as a filter bank. */
    OP_AVERAGE_POOL,
    OP_MAX_POOL
} operation_kind;

typedef struct operation {
    const char *name;
    operation_kind kind;
    /* The defaults, which a row may override. */
    conv_type type;
    bool interleaved;
    /* Sets the problem's weights, description and flops. */
    bool (*describe)(problem *p);
    /* The exact output at N, C, H, W, before any rounding. */
    double (*expect)(const problem *p, conv_border border, const int64_t at[4]);
} operation;

/* Fails with NULL for an unknown name. */
const operation *operation_find(const char *name);

static inline bool is_convolution(const workload *w)
{
    return w->op->kind == OP_FILTER_BANK || w->op->kind == OP_FILTER || w->op->kind == OP_GAUSSIAN;
}

static inline bool is_pooling(const workload *w)
{
    return w->op->kind == OP_AVERAGE_POOL || w->op->kind == OP_MAX_POOL;
}

/* Whether a row is a pooling of f32 without dilation. */
static inline bool is_plain_pooling(const workload *w)
{
    return is_pooling(w) && w->type == CONV_F32 && w->dilation == 1;
}

/* Whether a row is what deep-learning libraries take: f32, with weights in four dimensions. */
static inline bool is_layer(const workload *w)
{
    return w->op->kind == OP_FILTER_BANK && w->type == CONV_F32;
}

/* A Gaussian's taps reach three standard deviations each way. */
static inline double gaussian_sigma(int64_t taps)
{
    return (double)taps / 6;
}

#endif
