/* The checks on a caller's tensors, and the layout: a checked image without its address. */
#ifndef CONVI_LAYOUT_H
#define CONVI_LAYOUT_H

#include "base/types.h"

#include <conv/status.h>

/* No size, stride, padding or window is larger, so sums of a few, in bytes, cannot overflow. */
#define CONVI_MAX_EXTENT (PTRDIFF_MAX / 32)

/*
 * Strides are in elements, and 0 along an axis of size 1. The number of elements, and the bytes
 * between any two, fit in ptrdiff_t.
 */
typedef struct convi_layout {
    conv_type type;
    conv_memory memory;
    ptrdiff_t n, c, h, w;
    ptrdiff_t n_stride, c_stride, h_stride, w_stride;
    ptrdiff_t d, d_stride; /* The slices of a volume. An image has a depth of 0. */
} convi_layout;

/* A base and an offset, since OpenCL's memory handles cannot be added to. */
typedef struct convi_address {
    void *base;
    ptrdiff_t offset; /* In bytes. */
} convi_address;

typedef struct convi_tensor_limits {
    int min_rank, max_rank, min_size;
    ptrdiff_t max_count;  /* Of elements, with sizes of 0 counted as 1. */
    ptrdiff_t max_extent; /* In bytes, from the lowest to the highest. */
} convi_tensor_limits;

/* Checks all of a tensor but its address. `name` says which tensor is at fault, in messages. */
conv_status convi_tensor_check(const char *name, const conv_tensor *tensor,
                               const convi_tensor_limits *limits);

/* The stride of a checked tensor in elements, or 0 along an axis of size 1 or less. */
static inline ptrdiff_t convi_element_stride(const conv_tensor *tensor, int axis)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(tensor->type);
    return tensor->size[axis] > 1 && bytes > 0 ? (ptrdiff_t)tensor->stride[axis] / bytes : 0;
}

/* The layout of an image. The first function takes a checked tensor, and the second checks it. */
convi_layout convi_layout_of(const conv_tensor *tensor);
conv_status convi_layout_read(const char *name, const conv_tensor *tensor, convi_layout *layout);

/* The same for a volume, and for whichever of the two `is_volume` says. */
convi_layout convi_volume_of(const conv_tensor *tensor);
conv_status convi_layout_read_as(const char *name, const conv_tensor *tensor, bool is_volume,
                                 convi_layout *layout);

/* Whether a tensor has more axes than an image. It may be NULL. */
static inline bool convi_has_volume_rank(const conv_tensor *tensor)
{
    return tensor && tensor->rank > 4;
}

/* As convi_layout_read_as(), and also checks that no two elements share an address. */
conv_status convi_layout_read_output(const char *name, const conv_tensor *tensor, bool is_volume,
                                     convi_layout *layout);

/* Checks the `data` and `offset` of a tensor whose layout has been read. */
conv_status convi_address_read(const char *name, const conv_tensor *tensor, convi_address *address);

/* Fails, with both layouts in the message, unless they are the same. */
conv_status convi_layout_expect(const char *name, const convi_layout *given,
                                const convi_layout *planned);

/* Whether two views share a byte. Where that is too costly to decide, they count as sharing. */
bool convi_overlap(const convi_layout *a, convi_address a_at, const convi_layout *b,
                   convi_address b_at);

/* Whether two elements of a checked tensor may share a byte. Axes that interleave count as that. */
bool convi_overlaps_itself(const conv_tensor *tensor);

static inline ptrdiff_t convi_element_bytes(const convi_layout *layout)
{
    return (ptrdiff_t)conv_type_size(layout->type);
}

/* An image counts as one slice. */
static inline ptrdiff_t convi_slices(const convi_layout *layout)
{
    return layout->d > 0 ? layout->d : 1;
}

/* The bytes from slice 0 to slice `z`. */
static inline ptrdiff_t convi_slice_offset(const convi_layout *layout, ptrdiff_t z)
{
    return z * layout->d_stride * convi_element_bytes(layout);
}

static inline ptrdiff_t convi_element_count(const convi_layout *layout)
{
    return layout->n * layout->c * convi_slices(layout) * layout->h * layout->w;
}

/* The size without gaps, for estimates. */
static inline double convi_packed_bytes(const convi_layout *layout)
{
    return (double)(convi_element_count(layout) * convi_element_bytes(layout));
}

/* The bytes from element (0, 0, 0, 0) to another. */
static inline ptrdiff_t convi_byte_offset(const convi_layout *layout, ptrdiff_t n, ptrdiff_t c,
                                          ptrdiff_t y, ptrdiff_t x)
{
    return (n * layout->n_stride + c * layout->c_stride + y * layout->h_stride +
            x * layout->w_stride) *
           convi_element_bytes(layout);
}

/* Whether there are several channels, and each row is one packed run of whole pixels. */
static inline bool convi_is_interleaved(const convi_layout *layout)
{
    return layout->c_stride == 1 && (layout->w_stride == layout->c || layout->w == 1);
}

static inline bool convi_has_float_rows(const convi_layout *layout)
{
    return layout->type == REAL_TYPE && layout->w_stride == 1;
}

/* An interleaved layout as one channel, whose rows hold all the samples of their pixels. */
static inline convi_layout convi_as_one_channel(convi_layout l)
{
    l.w *= l.c;
    l.w_stride = l.c = 1;
    l.c_stride = 0;
    return l;
}

/* Sets the stride of each axis of size 1 to 0, as algorithms expect. */
static inline convi_layout convi_without_unused_strides(convi_layout l)
{
    l.n_stride *= l.n > 1;
    l.c_stride *= l.c > 1;
    l.d_stride *= l.d > 1;
    l.h_stride *= l.h > 1;
    l.w_stride *= l.w > 1;
    return l;
}

static inline bool convi_same_sizes(const convi_layout *a, const convi_layout *b)
{
    return a->n == b->n && a->c == b->c && a->d == b->d && a->h == b->h && a->w == b->w;
}

/* Whether the type, the sizes and the strides agree. */
static inline bool convi_same_arrangement(const convi_layout *a, const convi_layout *b)
{
    return a->type == b->type && convi_same_sizes(a, b) && a->n_stride == b->n_stride &&
           a->c_stride == b->c_stride && a->d_stride == b->d_stride && a->h_stride == b->h_stride &&
           a->w_stride == b->w_stride;
}

/* For host memory, and for devices whose handles are pointers. */
static inline char *convi_pointer(convi_address address)
{
    return (char *)address.base + address.offset;
}

static inline void *convi_element_at(convi_address address, const convi_layout *layout, ptrdiff_t n,
                                     ptrdiff_t c, ptrdiff_t y, ptrdiff_t x)
{
    return convi_pointer(address) + convi_byte_offset(layout, n, c, y, x);
}

/* Writes "NxCxHxW" or, for a volume, "NxCxDxHxW". Returns `text`. */
enum { CONVI_SIZES_BYTES = 112 };
const char *convi_format_sizes(const convi_layout *layout, char text[CONVI_SIZES_BYTES]);

/* printf("... " CONVI_SIZES " ...", CONVI_SIZES_OF(layout)) */
#define CONVI_SIZES "%s"
#define CONVI_SIZES_OF(layout) convi_format_sizes(layout, (char[CONVI_SIZES_BYTES]){0})

#endif
