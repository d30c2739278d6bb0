/*
 * The activation that ends an epilogue. Host code and the kernels of every device share this file.
 * Algorithms pass the struct on whole, and only the function that applies it reads its fields.
 */
#ifndef CONVI_BACKEND_ACTIVATION_H
#define CONVI_BACKEND_ACTIVATION_H

#include "base/anywhere.h"
#include "base/real.h"

#ifndef __OPENCL_C_VERSION__
#include <math.h>
#include <stdbool.h>
#endif

/*
 * A sum of finite products that exceeds FLT_MAX by at most this factor, which is half the error
 * bound, saturates to FLT_MAX instead of overflowing.
 */
#define CONVI_SATURATION 1.00005f

/* A clamp, which covers ReLU and ReLU6. NaN passes through. */
typedef struct convi_activation {
    float min, max;
} convi_activation;

CONVI_ANYWHERE static inline convi_activation convi_no_activation(void)
{
    const convi_activation identity = {-INFINITY, INFINITY};
    return identity;
}

CONVI_ANYWHERE static inline bool convi_same_activation(convi_activation a, convi_activation b)
{
    return a.min == b.min && a.max == b.max;
}

CONVI_ANYWHERE static inline bool convi_is_identity(convi_activation activation)
{
    return convi_same_activation(activation, convi_no_activation());
}

CONVI_ANYWHERE static inline real convi_activate(convi_activation activation, real value)
{
    value = value < activation.min ? activation.min : value;
    return value > activation.max ? activation.max : value;
}

/* The activation that equals `first` followed by `second`. */
CONVI_ANYWHERE static inline convi_activation convi_compose_activations(convi_activation first,
                                                                        convi_activation second)
{
    const convi_activation both = {(float)convi_activate(second, first.min),
                                   (float)convi_activate(second, first.max)};
    return both;
}

#endif
