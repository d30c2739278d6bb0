/* Finds the pixels that an image marks: those that are neither black nor transparent. */
#include "mask.h"

#include "pointwise.h"

#include <math.h>
#include <string.h>

static double sample_at(const conv_tensor *view, int64_t page, int64_t c, int64_t y, int64_t x)
{
    return sample_get((char *)view_row(view, page, c, y) + x * view->stride[AXIS_W], view->type);
}

bool mask_is_visible(const image *img, int64_t page, int64_t y, int64_t x)
{
    return !img->has_alpha || sample_at(&img->view, page, image_colour_count(img), y, x) != 0;
}

bool mask_is_set(const image *img, double black, int64_t page, int64_t y, int64_t x)
{
    for (int64_t c = 0; c < image_colour_count(img); c++)
        if (!(fabs(sample_at(&img->view, page, c, y, x)) <= black))
            return mask_is_visible(img, page, y, x);
    return false;
}

/* A shape that was drawn in black on white leaves most of the corners white. */
static bool has_white_corners(const conv_tensor *marks)
{
    const int64_t bottom = marks->size[AXIS_H] - 1, right = marks->size[AXIS_W] - 1;
    double count = 0;

    for (int corner = 0; corner < 4; corner++)
        count += sample_at(marks, 0, 0, corner & 1 ? bottom : 0, corner & 2 ? right : 0);
    return count >= 3;
}

bool mask_to_footprint(const image_format *format, image *img)
{
    const conv_tensor colours = conv_tensor_slice(img->view, AXIS_C, 0, image_colour_count(img));
    const int64_t *from = colours.size, size[4] = {from[AXIS_N], 1, from[AXIS_H], from[AXIS_W]};
    /* Lossy compression leaves ringing in the black around a shape. */
    const double black = format->takes_quality ? pointwise_finite_range(&colours).max / 2 : 0;
    image marks = {0};

    if (!image_allocate(&marks, CONV_U8, size, INT64_MAX))
        return false;
    uint8_t *next = marks.view.data;
    for (int64_t page = 0; page < size[AXIS_N]; page++)
        for (int64_t y = 0; y < size[AXIS_H]; y++)
            for (int64_t x = 0; x < size[AXIS_W]; x++)
                *next++ = mask_is_set(img, black, page, y, x);
    memcpy(marks.warning, img->warning, sizeof marks.warning);
    image_free(img);
    *img = marks;

    const value_range range = pointwise_finite_range(&img->view);
    if (range.min == 0 && has_white_corners(&img->view))
        image_warn(img, "white is the window, and that includes this image's corners; if the "
                        "shape is the black part, invert the image");
    return range.max > 0 ||
           FAIL("white is the window, and all of this image is black or transparent");
}
