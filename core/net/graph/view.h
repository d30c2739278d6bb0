/* A value of a network as a strided window on a buffer, and all that moves no data. */
#ifndef CONVI_NET_GRAPH_VIEW_H
#define CONVI_NET_GRAPH_VIEW_H

#include "backend/device.h"
#include "backend/graph.h"

/*
 * Sizes may be 0. With those taken as 1, their product is at most CONVI_MAX_ELEMENTS. The offset
 * and the steps are in elements, and the step of an axis of size 1 means nothing. Where only the
 * rank and the sizes matter, a view is called a shape.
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

/* A shape as "1x3x224x224", for messages. */
typedef struct convi_shape_text {
    char text[CONV_MAX_RANK * 21];
} convi_shape_text;
convi_shape_text convi_view_format(const convi_view *shape);

/* Whether the sizes are as a view's must be. */
bool convi_view_fits(const convi_view *shape);
ptrdiff_t convi_view_count(const convi_view *shape);
bool convi_view_same_shape(const convi_view *a, const convi_view *b);
/* Whether the shapes and the steps agree. */
bool convi_view_same_strides(const convi_view *a, const convi_view *b);
bool convi_view_equal(const convi_view *a, const convi_view *b);

/* The offset of element `index`, counted with the last axis fastest. */
ptrdiff_t convi_view_at(const convi_view *view, ptrdiff_t index);

/* The axes from the coarsest step to the finest. Those without a step stay where they are. */
convi_axes convi_view_order(const convi_view *view);

/* These three give a shape steps that leave no gap. Channels are axis 1. */
convi_view convi_view_packed(convi_view shape);
convi_view convi_view_channels_last(convi_view shape);
convi_view convi_view_packed_like(convi_view shape, const convi_view *model);

/* Axis i of the result is axis order.at[i] of the view; and the reverse. */
convi_view convi_view_permute(convi_view view, convi_axes order);
convi_view convi_view_unpermute(convi_view view, convi_axes order);

convi_view convi_view_slice(convi_view view, int axis, ptrdiff_t first, ptrdiff_t count);
/* Adds an axis along which the view repeats. The rank must have room. */
convi_view convi_view_insert(convi_view view, int axis, ptrdiff_t size);
convi_view convi_view_remove(convi_view view, int axis);
/* Shrinks each axis along which the view repeats to size 1. */
convi_view convi_view_unbroadcast(convi_view view);
/* Keeps the axes where the result of a reduction has size 1, and shrinks the others to size 1. */
convi_view convi_view_reduced_axes(convi_view view, const convi_view *result);

/* These two leave the view as it was, and return false, if no steps can do it. */
bool convi_view_broadcast(convi_view *view, const convi_view *shape);
bool convi_view_reshape(convi_view *view, const convi_view *shape);

/*
 * The loop nest over an output and up to CONVI_MAX_INPUTS inputs of its rank. Contiguous axes merge
 * into one loop, except for `separate_axis` (-1 for none), whose loop's index is stored.
 */
convi_loops convi_view_loops(const convi_view *in, int input_count, const convi_view *out,
                             int separate_axis, int *separate_loop);

/* Checks all of a caller's tensor but its data. `name` is for messages. */
conv_status convi_view_read(const char *name, const conv_tensor *tensor, convi_view *view);
conv_tensor convi_view_tensor(const convi_view *view, conv_type type, const void *data);

/* The copy between two views of one shape, whose offsets count from the addresses. */
convi_copy convi_view_copy(const convi_view *from, convi_address from_at, const convi_view *to,
                           convi_address to_at, conv_type type);

#endif
