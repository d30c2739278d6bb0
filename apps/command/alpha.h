/* What conv filter and conv pool do with an alpha channel. */
#ifndef CONV_APPS_ALPHA_H
#define CONV_APPS_ALPHA_H

#include "result.h"

#include <conv/convolution.h>

typedef enum operation_kind {
    OPERATION_SMOOTHS, /* No weight is negative, so alpha is filtered and weights the colours. */
    OPERATION_COPIES_ALPHA, /* Filtered alpha would mean nothing. */
    OPERATION_TAKES_ALPHA   /* Alpha is one more channel. */
} operation_kind;

/* Settles the result's `keep_alpha`, and returns whether alpha is to weight the colours. */
bool alpha_choose(result *out, const image *source, operation_kind kind);

/*
 * Gives an allocated result the alpha that it copies, if any. Where the filter changes the size,
 * each output takes that of the pixel in the middle of its window, or of the nearest one.
 */
bool alpha_copy(result *out, const conv_desc *desc);

#endif
