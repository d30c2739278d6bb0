/* What conv filter, pool and rank do with an alpha channel. */
#ifndef CONV_APPS_ALPHA_H
#define CONV_APPS_ALPHA_H

#include "result.h"

#include <conv/convolution.h>

typedef enum operation_kind {
    OPERATION_SMOOTHS, /* No weight is negative, so alpha is filtered and weights the colours. */
    OPERATION_COPIES_ALPHA, /* A derivative or sharpening of alpha would be meaningless. */
    OPERATION_TAKES_ALPHA   /* Alpha is one more channel. */
} operation_kind;

/* Sets the result's `copies_alpha` and `keep_alpha`. Returns whether alpha weights the colours. */
bool alpha_choose(result *out, const image *source, operation_kind kind);

/*
 * Fills the result's `alpha` if it is to be copied. Where the filter changes the size, each output
 * takes the alpha at the centre of its window, clamped or wrapped into the image.
 */
bool alpha_copy(result *out, const conv_desc *desc);

#endif
