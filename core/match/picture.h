/* One image, or a part of one that remembers where it lies in the whole. */
#ifndef CONVI_PICTURE_H
#define CONVI_PICTURE_H

#include "base/arith.h"
#include "base/layout.h"

typedef struct convi_image {
    convi_layout layout;
    convi_address at;
    ptrdiff_t top, left;
} convi_image;

/* Checks that the tensor is a single image. */
conv_status convi_image_read(const char *name, const conv_tensor *tensor, convi_image *picture);

/* What lies of a rectangle within the picture, which must be something. */
static inline convi_image convi_crop(const convi_image *picture, ptrdiff_t top, ptrdiff_t left,
                                     ptrdiff_t height, ptrdiff_t width)
{
    convi_image part = *picture;
    part.top = convi_max(top, picture->top);
    part.left = convi_max(left, picture->left);
    part.layout.h = convi_min(top + height, picture->top + picture->layout.h) - part.top;
    part.layout.w = convi_min(left + width, picture->left + picture->layout.w) - part.left;
    part.at.offset +=
        convi_byte_offset(&part.layout, 0, 0, part.top - picture->top, part.left - picture->left);
    if (part.layout.h == 1)
        part.layout.h_stride = 0;
    if (part.layout.w == 1)
        part.layout.w_stride = 0;
    return part;
}

/* The address of a sample in host memory, by the coordinates of the whole. */
static inline char *convi_pixel(const convi_image *picture, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x)
{
    return convi_pointer(picture->at) +
           convi_byte_offset(&picture->layout, 0, c, y - picture->top, x - picture->left);
}

#endif
