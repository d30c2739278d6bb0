/* `smooth` on missing data, which it splits as it reads rows and merges as it writes them. */
#ifndef CONVI_CPU_FILTER_SMOOTH_H
#define CONVI_CPU_FILTER_SMOOTH_H

#include "backend/missing.h"

/*
 * Takes a filter of images in f32, with the rule and the ordinary problem of its lowering. Returns
 * CONV_ERR_UNSUPPORTED if the method does not apply, or would take longer than `max_seconds`.
 */
conv_status convi_cpu_smooth_missing(const conv_context *ctx, const convi_problem *problem,
                                     const convi_missing_rule *rule, const convi_problem *ordinary,
                                     double max_seconds, convi_op **op);

#endif
