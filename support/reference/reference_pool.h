/* Pooling in float64. Like reference.h, it needs a valid problem in host memory. */
#ifndef CONV_SUPPORT_REFERENCE_POOL_H
#define CONV_SUPPORT_REFERENCE_POOL_H

#include <conv/pool.h>

#include <stdbool.h>

/* The output's N, C, H, W. False if there is no window, or one that holds no pixel. */
bool reference_pool_size(const conv_pool_desc *desc, const conv_tensor *input, int64_t size[4]);

/* One output. `magnitude` is what its rounding errors scale with: 0 for a maximum. */
double reference_pool_at(const conv_pool_desc *desc, const conv_tensor *input, const int64_t at[4],
                         double *magnitude);

#endif
