/* Maps a coordinate outside the image to the one that its border mode reads. Shared by host and
 * device code. */
#ifndef CONVI_BORDER_H
#define CONVI_BORDER_H

#include "base/anywhere.h"

#include <conv/convolution.h>

/* An index below `size`, or -1 where the border is a constant. */
CONVI_ANYWHERE static inline ptrdiff_t convi_border_index(conv_border border, ptrdiff_t index,
                                                          ptrdiff_t size)
{
    if (index >= 0 && index < size)
        return index;
    if (border == CONV_BORDER_CONSTANT)
        return -1;
    if (border == CONV_BORDER_REPLICATE || size <= 1)
        return index < 0 ? 0 : size - 1;

    const ptrdiff_t mirror = border == CONV_BORDER_REFLECT ? 2 * size - 1 : 2 * size - 2;
    const ptrdiff_t period = border == CONV_BORDER_WRAP      ? size
                             : border == CONV_BORDER_REFLECT ? 2 * size
                                                             : mirror;
    if (index < -period || index >= period) /* Rare, and the division is slow. */
        index %= period;
    if (index < 0)
        index += period;
    return index < size ? index : mirror - index;
}

/* The distance at which the extended image repeats; 0 if it does not. */
static inline ptrdiff_t convi_border_period(conv_border border, ptrdiff_t size)
{
    if (border == CONV_BORDER_CONSTANT)
        return 0;
    if (size == 1 || border == CONV_BORDER_WRAP)
        return size;
    return border == CONV_BORDER_REFLECT      ? 2 * size
           : border == CONV_BORDER_REFLECT101 ? 2 * size - 2
                                              : 0;
}

#endif
