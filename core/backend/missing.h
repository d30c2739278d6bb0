/*
 * Lowers a filter or a pooling with missing data to an ordinary one. A device splits the input,
 * with its border, into values and weights that are reals, runs the ordinary operation on those,
 * and merges the results into the output.
 */
#ifndef CONVI_BACKEND_MISSING_H
#define CONVI_BACKEND_MISSING_H

#include "backend/algorithm.h"
#include "backend/missing_rule.h"
#include "backend/pooling.h"

#define convi_missing_lower REAL_NAME(convi_missing_lower)
#define convi_missing_prepare REAL_NAME(convi_missing_prepare)
#define convi_missing_filters REAL_NAME(convi_missing_filters)

/* The arguments of the split and the merge. */
typedef struct convi_missing_job {
    convi_missing_rule rule;
    convi_layout in, out;         /* The caller's tensors. */
    convi_layout split, filtered; /* One tile's values. Its weights follow, in the same layout. */
    /* Samples outside the counted range are absent: they have no weight, and win no maximum. */
    convi_pool_axis z, y, x;
    conv_border border;
    real border_value;
    convi_missing missing;
    ptrdiff_t binned_rows;
} convi_missing_job;

/* The output size of a tile, which has either all the channels or, if they are filtered alike, one.
 */
typedef struct convi_missing_tile {
    ptrdiff_t images, channels, rows, columns;
    bool is_interleaved;
    /*
     * For an average pooling, the split may average so many adjacent rows into one. It must divide
     * the window's height and stride. Each split row is then followed by that many spare ones.
     */
    ptrdiff_t binned_rows;
    ptrdiff_t slices; /* 0 for an image. */
} convi_missing_tile;

enum {
    CONVI_MISSING_ROW_PIXELS = 16, /* The rows of a tile have room for a multiple of this. */
    CONVI_MISSING_SLACK = 128      /* Bytes of workspace that a device may spend on alignment. */
};

/* Gives the job, and the ordinary problem from `job->split` to `job->filtered`. */
conv_status convi_missing_lower(const convi_problem *problem, convi_missing_tile tile,
                                convi_missing_job *job, convi_problem *ordinary);

/*
 * Prepares the ordinary operation within the workspace that the job's tensors leave. The merge
 * adds the bias, so it is left out here.
 */
conv_status convi_missing_prepare(const conv_context *ctx, const convi_missing_job *job,
                                  const convi_problem *ordinary, const char *algorithm,
                                  convi_op **op);

/* Returns an entry for each output channel, which the caller frees with convi_free(); or NULL. */
convi_missing_filter *convi_missing_filters(const conv_context *ctx, const convi_problem *problem);

/* The offset, in reals, from a tile's values to its weights. */
static inline ptrdiff_t convi_missing_weights_at(const convi_layout *values)
{
    return values->n * values->n_stride;
}

/* The bytes of a tile's values and weights. */
static inline ptrdiff_t convi_missing_bytes(const convi_missing_job *job,
                                            const convi_layout *values)
{
    return (1 + convi_missing_has_weights(job->rule.method)) * convi_missing_weights_at(values) *
           (ptrdiff_t)sizeof(real);
}

#endif
