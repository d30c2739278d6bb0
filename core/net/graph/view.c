/* Shape and stride arithmetic on views, and their conversion from and to the caller's tensors. */
#include "net/graph/view.h"

#include "base/arith.h"
#include "runtime/strided.h"

#include <stdio.h>

convi_text convi_view_format(const convi_view *shape)
{
    convi_text s = {"a scalar"};
    for (int axis = 0, at = 0; axis < shape->rank; axis++)
        at += snprintf(s.text + at, sizeof s.text - (size_t)at, "%s%td", axis > 0 ? "x" : "",
                       shape->size[axis]);
    return s;
}

bool convi_view_fits(const convi_view *shape)
{
    ptrdiff_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->size[axis] < 0 ||
            __builtin_mul_overflow(count, convi_max(shape->size[axis], 1), &count))
            return false;
    return count <= CONVI_MAX_ELEMENTS;
}

ptrdiff_t convi_view_count(const convi_view *shape)
{
    ptrdiff_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->size[axis];
    return count;
}

bool convi_view_same_shape(const convi_view *a, const convi_view *b)
{
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->size[axis] == b->size[axis];
    return same;
}

bool convi_view_same_strides(const convi_view *a, const convi_view *b)
{
    bool same = convi_view_same_shape(a, b);
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->size[axis] <= 1 || a->stride[axis] == b->stride[axis];
    return same;
}

bool convi_view_equal(const convi_view *a, const convi_view *b)
{
    return a->buffer == b->buffer && a->offset == b->offset && convi_view_same_strides(a, b);
}

ptrdiff_t convi_view_at(const convi_view *view, ptrdiff_t index)
{
    ptrdiff_t at = view->offset;
    for (int axis = view->rank; axis-- > 0;)
        at += convi_take_index(&index, view->size[axis]) * view->stride[axis];
    return at;
}

static ptrdiff_t effective_stride(const convi_view *view, int axis)
{
    return view->size[axis] > 1 ? convi_abs(view->stride[axis]) : 0;
}

static const convi_axes IDENTITY = {{0, 1, 2, 3, 4, 5, 6, 7}};

convi_axes convi_view_order(const convi_view *view)
{
    convi_axes order = IDENTITY;
    for (int i = 0; i < view->rank; i++)
        for (int j = i + 1; j < view->rank && effective_stride(view, order.at[i]) > 0; j++)
            if (effective_stride(view, order.at[j]) > effective_stride(view, order.at[i])) {
                const int larger = order.at[j];
                order.at[j] = order.at[i];
                order.at[i] = larger;
            }
    return order;
}

static convi_view pack(convi_view shape, convi_axes order)
{
    ptrdiff_t stride = 1;
    for (int i = shape.rank; i-- > 0;) {
        shape.stride[order.at[i]] = stride;
        stride *= convi_max(shape.size[order.at[i]], 1);
    }
    shape.offset = 0;
    return shape;
}

convi_view convi_view_packed(convi_view shape)
{
    return pack(shape, IDENTITY);
}

convi_view convi_view_channels_last(convi_view shape)
{
    convi_axes order = IDENTITY;
    for (int i = 1; i < shape.rank; i++)
        order.at[i] = i + 1 < shape.rank ? i + 1 : 1;
    return pack(shape, order);
}

convi_view convi_view_packed_like(convi_view shape, const convi_view *layout)
{
    return pack(shape, convi_view_order(layout));
}

convi_view convi_view_permute(convi_view view, convi_axes order)
{
    convi_view result = view;
    for (int i = 0; i < view.rank; i++) {
        result.size[i] = view.size[order.at[i]];
        result.stride[i] = view.stride[order.at[i]];
    }
    return result;
}

convi_view convi_view_unpermute(convi_view view, convi_axes order)
{
    convi_axes inverse = IDENTITY;
    for (int i = 0; i < view.rank; i++)
        inverse.at[order.at[i]] = i;
    return convi_view_permute(view, inverse);
}

convi_view convi_view_slice(convi_view view, int axis, ptrdiff_t first, ptrdiff_t count)
{
    view.offset += count > 0 ? first * view.stride[axis] : 0;
    view.size[axis] = count;
    return view;
}

convi_view convi_view_insert(convi_view view, int axis, ptrdiff_t size)
{
    for (int i = view.rank++; i > axis; i--) {
        view.size[i] = view.size[i - 1];
        view.stride[i] = view.stride[i - 1];
    }
    view.size[axis] = size;
    view.stride[axis] = 0;
    return view;
}

convi_view convi_view_remove(convi_view view, int axis)
{
    view.rank--;
    for (int i = axis; i < view.rank; i++) {
        view.size[i] = view.size[i + 1];
        view.stride[i] = view.stride[i + 1];
    }
    return view;
}

convi_view convi_view_unbroadcast(convi_view view)
{
    for (int axis = 0; axis < view.rank; axis++)
        if (view.stride[axis] == 0)
            view.size[axis] = convi_min(view.size[axis], 1);
    return view;
}

convi_view convi_view_reduced_axes(convi_view view, const convi_view *result)
{
    for (int axis = 0; axis < view.rank; axis++)
        if (result->size[axis] != 1)
            view.size[axis] = 1;
    return view;
}

bool convi_view_broadcast(convi_view *view, const convi_view *shape)
{
    convi_view result = *view;
    while (result.rank < shape->rank)
        result = convi_view_insert(result, 0, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        if (result.size[axis] == 1) {
            result.size[axis] = shape->size[axis];
            result.stride[axis] = 0;
        }
    if (!convi_view_same_shape(&result, shape))
        return false;
    *view = result;
    return true;
}

/* Going from the last axis back, each new axis must lie within a run of evenly spaced elements. */
bool convi_view_reshape(convi_view *view, const convi_view *shape)
{
    convi_view result = convi_view_packed(*shape);
    ptrdiff_t left = 1, stride = 0; /* The unused length and the stride of the current run. */
    int old = view->rank;
    for (int axis = convi_view_count(shape) > 0 ? shape->rank : 0; axis-- > 0;) {
        while (left % shape->size[axis] != 0) {
            old--;
            if (left == 1)
                stride = view->stride[old];
            else if (view->size[old] > 1 && view->stride[old] != left * stride)
                return false;
            left *= view->size[old];
        }
        result.stride[axis] = stride;
        left /= shape->size[axis];
        stride *= shape->size[axis];
    }
    result.buffer = view->buffer;
    result.offset = view->offset;
    *view = result;
    return true;
}

static bool is_contiguous(const convi_loop *inner, const convi_loop *outer)
{
    bool is = outer->out_stride == inner->count * inner->out_stride;
    for (int i = 0; i < CONVI_MAX_INPUTS; i++)
        is &= outer->in_stride[i] == inner->count * inner->in_stride[i];
    return is;
}

convi_loops convi_view_loops(const convi_view *in, int input_count, const convi_view *out,
                             int separate_axis, int *separate_loop)
{
    const convi_axes order = convi_view_order(out);
    convi_loops loops = {0, {{.count = 1}}};
    bool may_merge = false;
    for (int i = out->rank; i-- > 0;) {
        const int axis = order.at[i];
        convi_loop loop = {.count = out->size[axis], .out_stride = out->stride[axis]};
        for (int input = 0; input < input_count; input++)
            loop.in_stride[input] = in[input].stride[axis];
        if (axis == separate_axis)
            *separate_loop = loops.rank;
        else if (loop.count == 1)
            continue;
        if (axis != separate_axis && may_merge && is_contiguous(&loops.loop[loops.rank - 1], &loop))
            loops.loop[loops.rank - 1].count *= loop.count;
        else
            loops.loop[loops.rank++] = loop;
        may_merge = axis != separate_axis;
    }
    loops.rank += loops.rank == 0;
    return loops;
}

convi_view convi_view_of(const conv_tensor *tensor)
{
    convi_view view = {.rank = (int)tensor->rank};
    for (int axis = 0; axis < view.rank; axis++) {
        view.size[axis] = (ptrdiff_t)tensor->size[axis];
        view.stride[axis] = convi_element_stride(tensor, axis);
    }
    return view;
}

conv_status convi_view_read(const char *name, const conv_tensor *tensor, convi_view *view)
{
    /* The limit on the extent lets a stride be multiplied by its axis's size. */
    static const convi_tensor_limits LIMITS = {0, CONV_MAX_RANK, 0, CONVI_MAX_ELEMENTS,
                                               PTRDIFF_MAX / 2};
    const conv_status status = convi_tensor_check(name, tensor, &LIMITS);
    *view = status == CONV_OK ? convi_view_of(tensor) : (convi_view){0};
    return status;
}

conv_tensor convi_view_tensor(const convi_view *view, conv_type type, const void *data)
{
    conv_tensor tensor = {.data = (void *)(uintptr_t)data,
                          .offset = view->offset * conv_type_size(type),
                          .type = type,
                          .rank = view->rank};
    for (int axis = 0; axis < view->rank; axis++) {
        tensor.size[axis] = view->size[axis];
        tensor.stride[axis] = view->stride[axis] * conv_type_size(type);
    }
    return tensor;
}

convi_copy convi_view_copy(const convi_view *from, convi_address from_at, const convi_view *to,
                           convi_address to_at, conv_type type)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    convi_copy copy = {.from = {from_at.base, from_at.offset + from->offset * bytes},
                       .to = {to_at.base, to_at.offset + to->offset * bytes},
                       .run_bytes = bytes,
                       .rank = to->rank};
    for (int axis = 0; axis < to->rank; axis++)
        copy.axis[axis] =
            (convi_copy_axis){to->size[axis], from->stride[axis] * bytes, to->stride[axis] * bytes};
    return convi_copy_simplified(&copy);
}
