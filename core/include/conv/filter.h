/**
 * One call for one job. Each picks a back end with conv_backend_choose(), plans, runs and waits,
 * and fails as those steps do. Any thread may call them. The latest small CPU plans are kept, so
 * a call that is repeated on other data is not planned again.
 *
 * The calls that take a border give an output of the input's sizes, and their constant border is
 * 0. Element size / 2 of a window lies on its output.
 */
#ifndef CONV_FILTER_H
#define CONV_FILTER_H

#include <conv/rank.h>
#include <conv/resize.h>

/** Cross-correlates each channel with a kernel of packed rows. */
CONV_API conv_status conv_filter(const float *kernel, int64_t height, int64_t width,
                                 conv_border border, const conv_tensor *input,
                                 const conv_tensor *output);

/** As conv_filter(), with the kernel column[y] * row[x]. */
CONV_API conv_status conv_filter_separable(const float *column, int64_t height, const float *row,
                                           int64_t width, conv_border border,
                                           const conv_tensor *input, const conv_tensor *output);

/**
 * Blurs with a Gaussian, or along an axis whose order is above 0 takes that derivative of the
 * blurred image. The kernel reaches 4 sigma + 0.5 pixels each way, rounded down, as SciPy's does.
 * A sigma of 0 leaves its axis as it is.
 */
CONV_API conv_status conv_gaussian(double sigma_y, double sigma_x, int order_y, int order_x,
                                   conv_border border, const conv_tensor *input,
                                   const conv_tensor *output);

/** As conv_gaussian(), on volumes. The arrays are for z, y and x, and a NULL @p order blurs. */
CONV_API conv_status conv_gaussian_3d(const double sigma[3], const int order[3], conv_border border,
                                      const conv_tensor *input, const conv_tensor *output);

/**
 * Writes an odd number of a Gaussian's taps, for a conv_desc that needs more than conv_gaussian()
 * offers. Those of order 0 sum to 1. Fails only with CONV_ERR_ARGUMENT.
 */
CONV_API conv_status conv_gaussian_taps(double sigma, int order, int64_t count, double *taps);

/** The mean of each window, of images or of volumes. */
CONV_API conv_status conv_box(int64_t height, int64_t width, conv_border border,
                              const conv_tensor *input, const conv_tensor *output);
CONV_API conv_status conv_box_3d(int64_t depth, int64_t height, int64_t width, conv_border border,
                                 const conv_tensor *input, const conv_tensor *output);

/** The median of each window. conv/rank.h has the details of this call and the next two. */
CONV_API conv_status conv_median(int64_t height, int64_t width, conv_border border,
                                 const conv_tensor *input, const conv_tensor *output);

/** A rank filter over a footprint of packed rows, or for NULL over the whole rectangle. */
CONV_API conv_status conv_morphology(conv_rank rank, const uint8_t *footprint, int64_t height,
                                     int64_t width, conv_border border, const conv_tensor *input,
                                     const conv_tensor *output);

/** Any rank filter. */
CONV_API conv_status conv_rank_filter(const conv_rank_desc *desc, const conv_tensor *input,
                                      const conv_tensor *output);

/** Resizes to the output's height and width, with the defaults of conv/resize.h. */
CONV_API conv_status conv_resize(conv_interpolation method, const conv_tensor *input,
                                 const conv_tensor *output);

/** Any resize. */
CONV_API conv_status conv_resize_with(const conv_resize_desc *desc, const conv_tensor *input,
                                      const conv_tensor *output);

/** Any convolution. A residual is read through the `data` of `desc->residual`. */
CONV_API conv_status conv_convolve(const conv_desc *desc, const conv_tensor *input,
                                   const conv_tensor *output);

#endif
