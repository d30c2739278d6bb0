/* A tensor as a strided view of a buffer, and the transformations that move no data. */
#ifndef CONVI_NET_GRAPH_VIEW_H
#define CONVI_NET_GRAPH_VIEW_H

#include "backend/device.h"
#include "backend/graph.h"

/*
 * Sizes may be 0; with those counted as 1, their product is at most CONVI_MAX_ELEMENTS. The offset
 * and the strides are in elements, and the stride of an axis of size 1 is meaningless. A view of
 * which only the rank and the sizes matter is called a shape.
 */
typedef struct convi_view {
    struct convi_buffer *buffer;
    ptrdiff_t offset;
    int rank;
    ptrdiff_t size[CONV_MAX_RANK], stride[CONV_MAX_RANK];
} convi_view;

#define CONVI_MAX_ELEMENTS (CONVI_MAX_EXTENT / 2)

typedef struct convi_axes {
    int at[CONV_MAX_RANK];
} convi_axes;

/* A part of a message, which is returned by value. */
typedef struct convi_text {
    char text[CONV_MAX_RANK * 21];
} convi_text;

/* Such as "1x3x224x224". */
convi_text convi_view_format(const convi_view *shape);

/* Whether no size is negative, and their product is within the limit above. */
bool convi_view_fits(const convi_view *shape);
ptrdiff_t convi_view_count(const convi_view *shape);
bool convi_view_same_shape(const convi_view *a, const convi_view *b);
/* Whether both the shapes and the strides are equal. */
bool convi_view_same_strides(const convi_view *a, const convi_view *b);
bool convi_view_equal(const convi_view *a, const convi_view *b);

/* The offset of element `index`, in row-major order. */
ptrdiff_t convi_view_at(const convi_view *view, ptrdiff_t index);

/* The axes by descending stride. Those of size 1 or stride 0 keep their positions. */
convi_axes convi_view_order(const convi_view *view);

/*
 * These three give a shape dense strides: row-major, with axis 1 innermost, or in the order of
 * another view's strides.
 */
convi_view convi_view_packed(convi_view shape);
convi_view convi_view_channels_last(convi_view shape);
convi_view convi_view_packed_like(convi_view shape, const convi_view *layout);

/* Axis i of the result is axis order.at[i] of the view. The second undoes the first. */
convi_view convi_view_permute(convi_view view, convi_axes order);
convi_view convi_view_unpermute(convi_view view, convi_axes order);

convi_view convi_view_slice(convi_view view, int axis, ptrdiff_t first, ptrdiff_t count);
/* Inserts a broadcast axis, with stride 0. The rank must be below CONV_MAX_RANK. */
convi_view convi_view_insert(convi_view view, int axis, ptrdiff_t size);
convi_view convi_view_remove(convi_view view, int axis);
/* Shrinks each broadcast axis to size 1. */
convi_view convi_view_unbroadcast(convi_view view);
/* Keeps the axes where the result of a reduction has size 1, and shrinks the others to size 1. */
convi_view convi_view_reduced_axes(convi_view view, const convi_view *result);

/* These two return false, and leave the view unchanged, if no strides can express the result. */
bool convi_view_broadcast(convi_view *view, const convi_view *shape);
bool convi_view_reshape(convi_view *view, const convi_view *shape);

/*
 * The loop nest over an output and up to CONVI_MAX_INPUTS inputs of its rank. Contiguous axes merge
 * into one loop, except for `separate_axis` (-1 for none), whose loop's index is stored.
 */
convi_loops convi_view_loops(const convi_view *in, int input_count, const convi_view *out,
                             int separate_axis, int *separate_loop);

/* The sizes and strides of a tensor. The second function checks them, as convi_tensor_check(). */
convi_view convi_view_of(const conv_tensor *tensor);
conv_status convi_view_read(const char *name, const conv_tensor *tensor, convi_view *view);
conv_tensor convi_view_tensor(const convi_view *view, conv_type type, const void *data);

/* Describes the copy between two views of one shape, whose offsets count from the addresses. */
convi_copy convi_view_copy(const convi_view *from, convi_address from_at, const convi_view *to,
                           convi_address to_at, conv_type type);

#endif
