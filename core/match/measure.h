/* The similarity measures: what a search needs of each conv_method on the host. */
#ifndef CONVI_MATCH_MEASURE_H
#define CONVI_MATCH_MEASURE_H

#include "match/refine/pose.h"

typedef struct convi_measure {
    double default_threshold; /* NAN: without one, a search gives each template's best pose. */
    /* Checks that the measure can match template `index`. NULL if it takes any. */
    conv_status (*prepare)(const convi_packed_template *templ, ptrdiff_t index);
    /* Scores the samples from convi_gather_window() exactly, in double precision. */
    convi_window_score (*score)(const convi_compare_kernels *kernels,
                                const convi_sparse_template *sparse, const float *window);
    convi_refiner *refine;
} convi_measure;

extern const convi_measure convi_measures[];

#endif
