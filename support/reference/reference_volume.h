/*
 * Convolution and pooling of volumes in float64, written from the public headers. Problems must be
 * valid, with every tensor in host memory. The residual is read through desc->residual.
 */
#ifndef CONV_SUPPORT_REFERENCE_VOLUME_H
#define CONV_SUPPORT_REFERENCE_VOLUME_H

#include <conv/pool.h>

#include <stdbool.h>

/* One of the two descriptions is NULL. The input has rank 5. */
typedef struct reference_volume {
    const conv_desc *desc;
    const conv_pool_desc *pool;
    const conv_tensor *input;
} reference_volume;

/* One output, and what its documented error bounds depend on. */
typedef struct reference_voxel {
    double value; /* Clamped, but not rounded to the output's type. */
    bool is_missing;
    /* M * S. With missing data it grows as the valid samples' share of the kernel falls. */
    double scale;
    double addend;     /* The magnitudes of the bias and the residual. */
    double products;   /* The sum of the magnitudes of the products. */
    bool has_negative; /* Among the samples or the weights. */
} reference_voxel;

/* The element at N, C, D, H, W. A lower rank ignores the first indices. */
double reference_volume_load(const conv_tensor *tensor, const int64_t at[5]);

/* The output's N, C, D, H, W. Returns false if no window fits, or one of a pooling is empty. */
bool reference_volume_size(const reference_volume *v, int64_t size[5]);

/* `size` is from reference_volume_size(). */
reference_voxel reference_volume_at(const reference_volume *v, const int64_t size[5],
                                    const int64_t at[5]);

#endif
