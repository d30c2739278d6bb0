/**
 * One call for one job. Each picks a back end with conv_backend_choose(), plans, runs and waits,
 * and fails as those steps do. Any thread may call them. To repeat a job, keep a plan instead.
 */
#ifndef CONV_FILTER_H
#define CONV_FILTER_H

#include <conv/convolution.h>

/**
 * Cross-correlates each channel with a kernel of packed rows. The output has the input's sizes.
 * A constant border is 0.
 */
CONV_API conv_status conv_filter(const float *kernel, int64_t height, int64_t width,
                                 conv_border border, const conv_tensor *input,
                                 const conv_tensor *output);

/** As conv_filter(), with the kernel column[y] * row[x]. */
CONV_API conv_status conv_filter_separable(const float *column, int64_t height, const float *row,
                                           int64_t width, conv_border border,
                                           const conv_tensor *input, const conv_tensor *output);

/** Any convolution. A residual is read through the `data` of `desc->residual`. */
CONV_API conv_status conv_convolve(const conv_desc *desc, const conv_tensor *input,
                                   const conv_tensor *output);

#endif
