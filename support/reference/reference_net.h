/* ONNX's operators in float64, on packed arrays. Like reference.h, they check nothing. */
#ifndef CONV_SUPPORT_REFERENCE_NET_H
#define CONV_SUPPORT_REFERENCE_NET_H

#include <conv/tensor.h>

#include <stdbool.h>

/* A packed array. The caller frees `at`, also that of each result below. */
typedef struct array {
    int rank;
    int64_t size[CONV_MAX_RANK];
    double *at;
} array;

/* A window that is the same along both axes of an image. */
typedef struct square_window {
    int taps, stride, before, after;
} square_window;

/* Returns zeros in the shape of another array. */
array array_like(array shape);
int64_t array_count(const array *a);

/* The position of an element, counted with the last axis fastest; and the element at one. */
void array_position(const array *a, int64_t index, int64_t *position);
double *array_element(const array *a, const int64_t *position);

/* Broadcasts both operands, as NumPy does. */
array reference_elementwise(double (*function)(double, double), const array *a, const array *b);
array reference_conv(const array *x, const array *weights, const array *bias, square_window w);
array reference_pool(const array *x, bool maximum, square_window w);
array reference_matmul(const array *a, const array *b);
/* Keeps the axis, with size 1. */
array reference_mean(const array *x, int axis);
array reference_softmax(const array *x, int axis);
array reference_transpose(const array *x, const int *order);
array reference_concat(const array *a, const array *b, int axis);

/* Interpolates linearly along the axis: output i is x at position from[i], or 0 outside. */
array reference_resample(const array *x, int axis, const double *from, int64_t count);

#endif
