/** Views of the caller's memory. */
#ifndef CONV_TENSOR_H
#define CONV_TENSOR_H

#include <stddef.h>
#include <stdint.h>

#define CONV_MAX_RANK 8

/** Arithmetic is f32. Integer output rounds half to even and saturates; NaN becomes 0. */
typedef enum conv_type {
    CONV_F32 = 0,
    CONV_U8 = 1,
    CONV_U16 = 2,
    CONV_I64 = 3, /**< Only for the shapes and indices of conv/net.h. */
    CONV_I16 = 4,
    CONV_F64 = 5 /**< Not for matching, and in nets only for stored values. */
} conv_type;

typedef enum conv_memory {
    CONV_HOST = 0,  /**< Ordinary or page-locked memory. */
    CONV_DEVICE = 1 /**< Memory of the context's GPU: `data` is a CUDA pointer, or a cl_mem. */
} conv_memory;

/**
 * Element (i, j, ...) lies at `data` + `offset` + i * stride[0] + j * stride[1] + ... bytes.
 * A view owns nothing, and conv touches no byte outside it.
 *
 * Images are N, C, H, W, whatever their order in memory; a lower rank leaves out the first axes.
 * Addresses and strides are multiples of the element's size. An input's strides may be zero or
 * negative. An output's must keep its elements apart.
 */
typedef struct conv_tensor {
    void *data;
    int64_t offset;
    conv_memory memory;
    conv_type type;
    int64_t rank; /**< 0 where an optional tensor is absent. */
    int64_t size[CONV_MAX_RANK];
    int64_t stride[CONV_MAX_RANK];
} conv_tensor;

/* clang-format off */
#define CONV_TENSOR_INIT {NULL, 0, CONV_HOST, CONV_F32, 0, {0}, {0}}
/* clang-format on */

/** Bytes in one element, or 0 for an unknown type. */
static inline int64_t conv_type_size(conv_type type)
{
    switch (type) {
    case CONV_U8:
        return 1;
    case CONV_U16:
    case CONV_I16:
        return 2;
    case CONV_F32:
        return 4;
    case CONV_I64:
    case CONV_F64:
        return 8;
    }
    return 0;
}

/*
 * The helpers below describe host memory and check nothing: the call that takes the view does.
 * For device memory, set `memory` afterwards.
 */

/** A packed array whose last axis varies fastest. */
static inline conv_tensor conv_tensor_dense(const void *data, conv_type type, int rank,
                                            const int64_t *size)
{
    conv_tensor tensor = CONV_TENSOR_INIT;
    uint64_t stride = (uint64_t)conv_type_size(type); /* Unsigned, so that overflow is defined. */
    tensor.data = (void *)(uintptr_t)data;
    tensor.type = type;
    tensor.rank = rank;
    for (int axis = rank <= CONV_MAX_RANK ? rank : 0; axis-- > 0;) {
        tensor.size[axis] = size[axis];
        tensor.stride[axis] = (int64_t)stride;
        stride *= (uint64_t)size[axis];
    }
    return tensor;
}

/** `count` floats: a bias, or the row or column of a separable filter. */
static inline conv_tensor conv_tensor_vector(const float *data, int64_t count)
{
    return conv_tensor_dense(data, CONV_F32, 1, &count);
}

/** Packed rows of floats: a kernel, or a grey image. */
static inline conv_tensor conv_tensor_matrix(const float *data, int64_t height, int64_t width)
{
    const int64_t size[2] = {height, width};
    return conv_tensor_dense(data, CONV_F32, 2, size);
}

/** Packed images, a plane per channel (NCHW); also weights, as [k][c / groups][kh][kw]. */
static inline conv_tensor conv_tensor_planar(const void *data, conv_type type, int64_t batch,
                                             int64_t channels, int64_t height, int64_t width)
{
    const int64_t size[4] = {batch, channels, height, width};
    return conv_tensor_dense(data, type, 4, size);
}

/** Packed images with each pixel's channels side by side (NHWC, channels-last). */
static inline conv_tensor conv_tensor_interleaved(const void *data, conv_type type, int64_t batch,
                                                  int64_t channels, int64_t height, int64_t width)
{
    const conv_tensor stored = conv_tensor_planar(data, type, batch, height, width, channels);
    conv_tensor tensor = conv_tensor_planar(data, type, batch, channels, height, width);
    tensor.stride[1] = stored.stride[3];
    tensor.stride[2] = stored.stride[1];
    tensor.stride[3] = stored.stride[2];
    return tensor;
}

/** One packed volume of interleaved slices. Its sizes are N = 1, C, D, H, W. */
static inline conv_tensor conv_tensor_volume(const void *data, conv_type type, int64_t channels,
                                             int64_t depth, int64_t height, int64_t width)
{
    const int64_t size[5] = {1, channels, depth, height, width};
    const conv_tensor slices = conv_tensor_interleaved(data, type, depth, channels, height, width);
    conv_tensor tensor = conv_tensor_dense(data, type, 5, size);
    tensor.stride[1] = slices.stride[1];
    tensor.stride[2] = slices.stride[0];
    tensor.stride[3] = slices.stride[2];
    tensor.stride[4] = slices.stride[3];
    return tensor;
}

/** One interleaved image whose rows start `pitch` bytes apart, as in a cv::Mat. */
static inline conv_tensor conv_tensor_pitched(const void *data, conv_type type, int64_t channels,
                                              int64_t height, int64_t width, int64_t pitch)
{
    conv_tensor tensor = conv_tensor_interleaved(data, type, 1, channels, height, width);
    tensor.stride[2] = pitch;
    return tensor;
}

/** Indices `first` .. `first` + `count` - 1 of an axis. A range outside it gives a size of 0. */
static inline conv_tensor conv_tensor_slice(conv_tensor tensor, int axis, int64_t first,
                                            int64_t count)
{
    if (axis < 0 || axis >= tensor.rank || axis >= CONV_MAX_RANK) {
        tensor.size[0] = 0;
    } else if (first < 0 || count < 0 || count > tensor.size[axis] ||
               first > tensor.size[axis] - count) {
        tensor.size[axis] = 0;
    } else {
        tensor.offset += first * tensor.stride[axis];
        tensor.size[axis] = count;
    }
    return tensor;
}

/** A region of interest of each image. */
static inline conv_tensor conv_tensor_region(conv_tensor tensor, int64_t top, int64_t left,
                                             int64_t height, int64_t width)
{
    const int last = (int)tensor.rank - 1;
    return conv_tensor_slice(conv_tensor_slice(tensor, last - 1, top, height), last, left, width);
}

#endif
