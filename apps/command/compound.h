/*
 * The kernels log, dog, unsharp and gradient. Each is a few separable terms, which run as plans of
 * their own: that costs far less than their sum would as one kernel.
 */
#ifndef CONV_APPS_COMPOUND_H
#define CONV_APPS_COMPOUND_H

#include "files/image.h"
#include "kernel.h"

enum { MAX_TERMS = 3 };

static inline bool compound_is_named(const kernel_spec *spec)
{
    return spec->source >= KERNEL_LOG && spec->source <= KERNEL_GRADIENT;
}

/*
 * As kernel_load(). The first term is the widest. With `has_equal_sizes` all have its size, so that
 * an explicit padding suits them all.
 */
bool compound_load(const kernel_spec *spec, bool is_volume, bool has_equal_sizes, kernel *out);

/* Joins a term's output to the result. Both are packed floating-point images of one layout. */
void compound_combine(combination how, const conv_tensor *output, const conv_tensor *result);

#endif
