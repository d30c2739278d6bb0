/*
 * Host tensors between guard pages and filled with poison, so that any access outside the view
 * shows.
 */
#ifndef CONV_TESTS_GUARDED_H
#define CONV_TESTS_GUARDED_H

#include "random.h"

#include <conv/tensor.h>

/* A guard page lies on each side of the memory. This says which of the two the view touches. */
typedef enum guard_side { GUARD_AT_END, GUARD_AT_START } guard_side;

typedef struct guarded {
    conv_tensor view;
    unsigned char *memory; /* Whole pages, which hold the view; also its `data`. */
    size_t bytes;
} guarded;

/*
 * Allocates a view with the type, sizes and strides of `layout`, of rank 1 to 4. Every byte holds
 * the poison pattern, which reads as NaN in f32. guarded_destroy() also accepts a zeroed struct.
 */
guarded guarded_create(conv_tensor layout, guard_side side);
void guarded_destroy(guarded *tensor);

/* guarded_copy() and guarded_equal() cover all the pages, not only the view's elements. */
guarded guarded_copy(const guarded *tensor);
bool guarded_equal(const guarded *a, const guarded *b);

void guarded_poison(const guarded *tensor);

/* Whether every byte still holds the poison pattern. */
bool guarded_is_untouched(const guarded *tensor);

/*
 * Poisons only the view's elements, so that guarded_is_untouched() then tests the bytes around
 * them.
 */
void guarded_erase_view(const guarded *tensor);

/* Stores a value, rounded to the type, in a view of rank 1 to 4. reference_load() reads one. */
void tensor_store(const conv_tensor *view, int64_t n, int64_t c, int64_t y, int64_t x,
                  double value);

/* Fills a view with values that are uniform from `low` to `high`, rounded to its type. */
void tensor_fill(const conv_tensor *view, rng *random, double low, double high);

/* Whether two views of one type and shape hold the same bits. */
bool tensor_equal(const conv_tensor *a, const conv_tensor *b);

/* How many elements are NaN, as poison is, or infinite. */
int64_t tensor_count_nonfinite(const conv_tensor *view);

/* Loops over n, c and y, the rows of a view of rank 4. */
#define FOR_EACH_ROW(image, n, c, y)                                                               \
    for (int64_t n = 0; (n) < (image).size[0]; (n)++)                                              \
        for (int64_t c = 0; (c) < (image).size[1]; (c)++)                                          \
            for (int64_t y = 0; (y) < (image).size[2]; (y)++)

#endif
