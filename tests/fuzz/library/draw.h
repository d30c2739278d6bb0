/* Numbers and tensors out of a fuzzer's bytes: mostly small and valid, now and then absurd. */
#ifndef CONV_TESTS_DRAW_H
#define CONV_TESTS_DRAW_H

#include <conv/tensor.h>

#include <stdbool.h>

/* Gives zeros past its end. One draw per statement, since C leaves their order open. */
typedef struct source {
    const uint8_t *next, *end;
} source;

/* From 0 to `count` - 1, for a count of at most 256. */
int draw_below(source *from, int count);

/* As a rule from `least` to `least` + `count` - 1; otherwise near plus or minus a power of two. */
int64_t draw_number(source *from, int least, int count);

/* A view of N, C, H, W `size` without data, in any type and with any strides. */
conv_tensor draw_view(source *from, const int64_t size[4]);

/*
 * Gives a view of rank 1 to 4 exactly the memory that it spans, full of whole numbers below
 * `values`. False if it is malformed or spans over a megabyte. Free `data` either way.
 */
bool give_data(conv_tensor *view, unsigned values);

/* Of any view, without overflow. */
double count_elements(const conv_tensor *view);

#endif
