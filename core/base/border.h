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

/* Consecutive coordinates that read `first`, `first` + `direction`, and so on. */
typedef struct convi_border_run {
    ptrdiff_t first, direction, count;
} convi_border_run;

/* The run of up to `count` from `index` on, on one side of a border that is not a constant. */
static inline convi_border_run convi_border_run_at(conv_border border, ptrdiff_t index,
                                                   ptrdiff_t count, ptrdiff_t size)
{
    convi_border_run run = {convi_border_index(border, index, size), 0, count};
    if (border == CONV_BORDER_REPLICATE || size <= 1)
        return run;
    const ptrdiff_t step = convi_border_index(border, index + 1, size) - run.first;
    run.direction = step == 1 || step == -1 ? step : 0;
    const ptrdiff_t length = step == 1 ? size - run.first : step == -1 ? run.first + 1 : 1;
    run.count = length < count ? length : count;
    return run;
}

#endif
