/* Decodes numbers and tensors from a fuzzer's bytes: mostly small and valid, sometimes extreme. */
#ifndef CONV_TESTS_DRAW_H
#define CONV_TESTS_DRAW_H

#include <conv/tensor.h>

#include <stdbool.h>

/*
 * The input, which reads as zeros past its end. Draw once per statement: C leaves the order open.
 */
typedef struct source {
    const uint8_t *next, *end;
} source;

/* From 0 to `count` - 1, for a count of at most 256. */
int draw_below(source *from, int count);

/* Usually from `min` to `min` + `count` - 1; otherwise near plus or minus a power of two. */
int64_t draw_number(source *from, int min, int count);

/* A view of N, C, H, W `size` without data, in any type and with any strides. */
conv_tensor draw_view(source *from, const int64_t size[4]);

/*
 * Allocates exactly the memory that a view of rank 1 to 4 spans, and fills it with integers below
 * `values`. Returns false if the view is malformed or spans over a megabyte. Free `data` either
 * way.
 */
bool give_data(conv_tensor *view, unsigned values);

/* The number of elements of any view, as a double so that it cannot overflow. */
double count_elements(const conv_tensor *view);

#endif
