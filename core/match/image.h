/* A single image, or a crop of one that keeps the coordinates of the whole. */
#ifndef CONVI_MATCH_IMAGE_H
#define CONVI_MATCH_IMAGE_H

#include "base/arith.h"
#include "base/layout.h"

typedef struct convi_image {
    convi_layout layout;
    convi_address at;
    ptrdiff_t top, left;
} convi_image;

/* Planes of f32 that follow each other, with rows `stride` samples apart. */
static inline convi_layout convi_planar_layout(conv_memory memory, ptrdiff_t c, ptrdiff_t h,
                                               ptrdiff_t w, ptrdiff_t stride)
{
    return (convi_layout){CONV_F32,           memory, 1, c, h, w, 0, c > 1 ? h * stride : 0,
                          h > 1 ? stride : 0, w > 1};
}

/* The intersection of a rectangle with the image, which must not be empty. */
static inline convi_image convi_crop(const convi_image *image, ptrdiff_t top, ptrdiff_t left,
                                     ptrdiff_t height, ptrdiff_t width)
{
    convi_image part = *image;
    part.top = convi_max(top, image->top);
    part.left = convi_max(left, image->left);
    part.layout.h = convi_min(top + height, image->top + image->layout.h) - part.top;
    part.layout.w = convi_min(left + width, image->left + image->layout.w) - part.left;
    part.at.offset +=
        convi_byte_offset(&part.layout, 0, 0, part.top - image->top, part.left - image->left);
    if (part.layout.h == 1)
        part.layout.h_stride = 0;
    if (part.layout.w == 1)
        part.layout.w_stride = 0;
    return part;
}

/* The address of a sample in host memory, by the coordinates of the whole. */
static inline char *convi_pixel(const convi_image *image, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x)
{
    return convi_pointer(image->at) +
           convi_byte_offset(&image->layout, 0, c, y - image->top, x - image->left);
}

#endif
