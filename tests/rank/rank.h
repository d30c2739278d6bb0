/* Test problems of rank filters, and their exact check against the reference. */
#ifndef CONV_TESTS_RANK_H
#define CONV_TESTS_RANK_H

#include "../library/run_config.h"

typedef enum footprint_form {
    FOOTPRINT_RECTANGLE, /* Given by its sizes alone. */
    FOOTPRINT_FULL,      /* A rectangle, given as a tensor. */
    FOOTPRINT_ELLIPSE,   /* Or an ellipsoid. */
    FOOTPRINT_RING,
    FOOTPRINT_CROSS,
    FOOTPRINT_DIAGONAL,
    FOOTPRINT_DENSE_NOISE,
    FOOTPRINT_SPARSE_NOISE,
    FOOTPRINT_FORMS
} footprint_form;

/* A count that is left 0 means 1, but a `depth` of 0 means an image. */
typedef struct rank_shape {
    int64_t batch, channels, depth, height, width;
    conv_type type;
    unsigned in_layout, out_layout;
    footprint_form form;
} rank_shape;

/*
 * Creates a problem on noise. `settings` gives all but the footprint's tensor, which has the form
 * of `shape` and the sizes of the rectangle.
 */
problem rank_create(rng *random, rank_shape shape, conv_rank_desc settings);

/* A view of rank 4 on the input, in which a volume's slices count as images or as channels. */
conv_tensor rank_input_slices(const problem *p);

/* Returns reference_rank() of the problem. The caller frees it. */
double *rank_expected(const problem *p);

/* As run_config_check(). The outputs must be equal, with the sign of 0, or both NaN. */
const char *rank_check(const run_config *r, const problem *p, const double *values);

void rank_check_every_config(conv_context *ctx, const problem *p);

#endif
