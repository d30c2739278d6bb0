/* Decodes a fuzzer's bytes into numbers and tensor views. */
#include "draw.h"

#include "fuzz.h"

#include <math.h>

enum { EXTREME_CODES = 12, MAX_BYTES = 1 << 20 };

int draw_below(source *from, int count)
{
    return from->next < from->end ? *from->next++ % count : 0;
}

int64_t draw_number(source *from, int min, int count)
{
    const int byte = draw_below(from, 256);
    if (byte < 256 - EXTREME_CODES)
        return min + byte % count;
    const uint64_t near = (UINT64_C(1) << draw_below(from, 64)) + (uint64_t)(byte % 3 - 1);
    return (int64_t)(byte == 255 ? 0 - near : near);
}

conv_tensor draw_view(source *from, const int64_t size[4])
{
    static const int orders[][4] = {{3, 2, 1, 0}, {1, 3, 2, 0}, {3, 1, 2, 0}, {0, 2, 3, 1}};
    const int form = draw_below(from, 256);
    const int *order = orders[form & 3];
    conv_tensor view = conv_tensor_dense(NULL, (conv_type)((form >> 2 & 7) % 5 % 3), 4, size);
    uint64_t stride = (uint64_t)conv_type_size(view.type);
    for (int i = 0; i < 4; i++) {
        const int axis = order[i], stride_kind = form >> 5 >= 6 ? draw_below(from, 8) : 0;
        if (stride_kind == 1)
            stride += (uint64_t)draw_number(from, 0, 17) * (uint64_t)conv_type_size(view.type);
        view.stride[axis] = (int64_t)(stride_kind == 2   ? 0 - stride
                                      : stride_kind == 3 ? 0
                                                         : stride);
        stride *= stride_kind == 3 ? 1 : (uint64_t)size[axis];
    }
    return view;
}

bool give_data(conv_tensor *view, unsigned values)
{
    const int64_t element = conv_type_size(view->type);
    double bytes = (double)element, offset = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        const double span = (double)view->stride[axis] * ((double)view->size[axis] - 1);
        bytes += view->size[axis] < 1 ? INFINITY : fabs(span);
        offset -= fmin(span, 0);
    }
    if (bytes > MAX_BYTES || element == 0)
        return false;
    view->offset = (int64_t)offset;
    view->data = malloc((size_t)bytes);
    FUZZ_REQUIRE(view->data);
    for (size_t i = 0, count = (size_t)bytes / (size_t)element; i < count; i++) {
        const uint32_t mixed = (uint32_t)(i + 1) * 2654435761u;
        const unsigned value = ((mixed ^ mixed >> 15) * 2246822519u >> 16) % values;
        if (view->type == CONV_F32)
            ((float *)view->data)[i] = (float)value;
        else if (view->type == CONV_U16)
            ((uint16_t *)view->data)[i] = (uint16_t)value;
        else
            ((uint8_t *)view->data)[i] = (uint8_t)value;
    }
    return true;
}

double count_elements(const conv_tensor *view)
{
    double count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= (double)view->size[axis];
    return count;
}
