/* ONNX's operators in float64, on packed arrays, under the terms of reference.h. */
#ifndef CONV_SUPPORT_REFERENCE_NET_H
#define CONV_SUPPORT_REFERENCE_NET_H

#include <conv/tensor.h>

#include <stdbool.h>

/* The caller frees `at`, also of each result below. */
typedef struct array {
    int rank;
    int64_t size[CONV_MAX_RANK];
    double *at;
} array;

/* Alike along both axes of an image. */
typedef struct square_window {
    int taps, stride, before, after;
} square_window;

/* Zeros, in the shape of another array. */
array array_like(array shape);
int64_t array_count(const array *a);

/* The position of an element, counted with the last axis fastest; and the element at one. */
void array_position(const array *a, int64_t index, int64_t *position);
double *array_element(const array *a, const int64_t *position);

/* Broadcasts both ways. */
array reference_elementwise(double (*function)(double, double), const array *a, const array *b);
array reference_conv(const array *x, const array *weights, const array *bias, square_window w);
array reference_pool(const array *x, bool maximum, square_window w);
array reference_matmul(const array *a, const array *b);
/* Leaves size 1 along the axis. */
array reference_mean(const array *x, int axis);
array reference_softmax(const array *x, int axis);
array reference_transpose(const array *x, const int *order);
array reference_concat(const array *a, const array *b, int axis);

/* Along the axis, output i lies at from[i]: between two elements, or outside, where all is 0. */
array reference_resample(const array *x, int axis, const double *from, int64_t count);

#endif
