/* Turns layout flags into strides, and allocates guarded tensors with them. */
#include "layouts.h"

enum { AXIS_N, AXIS_C, AXIS_H, AXIS_W, ROW_ALIGNMENT = 64 };

conv_tensor layout_with_rank(conv_tensor view, int64_t rank)
{
    conv_tensor lower = conv_tensor_dense(view.data, view.type, 0, NULL);
    lower.offset = view.offset;
    lower.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        lower.size[axis] = view.size[view.rank - rank + axis];
        lower.stride[axis] = view.stride[view.rank - rank + axis];
    }
    return lower;
}

/* Lists the axes from the one that varies fastest. */
static void order_axes(rng *random, unsigned flags, int order[4])
{
    static const int planar[4] = {AXIS_W, AXIS_H, AXIS_C, AXIS_N};
    static const int interleaved[4] = {AXIS_C, AXIS_W, AXIS_H, AXIS_N};
    for (int i = 0; i < 4; i++) {
        const int64_t position = flags & LAYOUT_PERMUTED ? random_int(random, 0, i) : i;
        order[i] = order[position];
        order[position] = flags & LAYOUT_INTERLEAVED ? interleaved[i] : planar[i];
    }
}

guarded layout_create(rng *random, conv_type type, const int64_t size[4], unsigned flags)
{
    const int64_t element = conv_type_size(type);
    conv_tensor view = conv_tensor_dense(NULL, type, 4, size);
    int order[4] = {0};
    order_axes(random, flags, order);

    int64_t stride = element;
    bool between_rows = false;
    for (int i = 0; i < 4; i++) {
        const int axis = order[i];
        between_rows = between_rows || axis == AXIS_H;
        if (flags & LAYOUT_SPARSE && random_chance(random, 50))
            stride += element;
        if (flags & LAYOUT_PADDED && between_rows)
            stride += element * random_int(random, 1, 9);
        if (flags & LAYOUT_ALIGNED && between_rows)
            stride = (stride + ROW_ALIGNMENT - 1) / ROW_ALIGNMENT * ROW_ALIGNMENT;
        view.stride[axis] = flags & LAYOUT_REVERSED && random_chance(random, 50) ? -stride : stride;
        if (flags & LAYOUT_BROADCAST && random_chance(random, 35))
            view.stride[axis] = 0;
        else
            stride *= size[axis];
    }
    while (flags & LAYOUT_LOW_RANK && view.rank > 2 && view.size[0] == 1)
        view = layout_with_rank(view, view.rank - 1);
    return guarded_create(view, flags & (LAYOUT_AT_START | LAYOUT_ALIGNED) ? GUARD_AT_START
                                                                           : GUARD_AT_END);
}

static unsigned sometimes(rng *random, int percent, unsigned flag)
{
    return random_chance(random, percent) ? flag : 0;
}

unsigned layout_usual(rng *random)
{
    unsigned flags = sometimes(random, 30, LAYOUT_ALIGNED);
    flags |= sometimes(random, 30, LAYOUT_PADDED);
    flags |= sometimes(random, 30, LAYOUT_LOW_RANK);
    return flags | sometimes(random, 35, LAYOUT_AT_START);
}

unsigned layout_any(rng *random)
{
    unsigned flags = layout_usual(random);
    flags |= sometimes(random, 50, LAYOUT_INTERLEAVED);
    flags |= sometimes(random, 20, LAYOUT_PERMUTED);
    flags |= sometimes(random, 20, LAYOUT_SPARSE);
    return flags | sometimes(random, 20, LAYOUT_REVERSED);
}
