/* Elements and borders for kernels with 64-bit indices. */
#include "common.cl"
#include "wide.h"

typedef struct element {
    wide n, c, y, x;
} element;

INLINE element find_element(const wide_view *v, bool is_channels_first, wide index)
{
    element at;
    at.c = divmod_wide(&index, is_channels_first ? v->c : 1);
    at.x = divmod_wide(&index, v->w);
    at.y = divmod_wide(&index, v->h);
    at.c += divmod_wide(&index, is_channels_first ? 1 : v->c);
    at.n = index;
    return at;
}

INLINE wide offset_of(const wide_view *v, element at)
{
    return at.n * v->n_stride + at.c * v->c_stride + at.y * v->h_stride + at.x * v->w_stride;
}

/* Maps an index into [0, size) by the border rule, or to -1 for the constant border. */
INLINE wide wide_border_index(int border, wide index, wide size)
{
    if (index >= 0 && index < size)
        return index;
    if (border == CONSTANT)
        return -1;
    if (border == REPLICATE || size == 1)
        return index < 0 ? 0 : size - 1;
    const wide mirror = border == REFLECT ? 2 * size - 1 : 2 * size - 2;
    const wide period = border == WRAP ? size : border == REFLECT ? 2 * size : mirror;
    index %= period;
    index += index < 0 ? period : 0;
    return index < size ? index : mirror - index;
}
