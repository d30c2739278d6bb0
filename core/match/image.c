/* Reads a tensor as a single image. */
#include "match/image.h"

#include "base/error.h"

conv_status convi_image_read(const char *name, const conv_tensor *tensor, convi_image *image)
{
    *image = (convi_image){.top = 0};
    const convi_layout *layout = &image->layout;
    const conv_status status = convi_layout_read(name, tensor, &image->layout);
    if (status != CONV_OK)
        return status;
    if (layout->n != 1)
        return convi_fail(CONV_ERR_ARGUMENT, "%s is a batch of %td images; it must be one", name,
                          layout->n);
    if (layout->h > INT32_MAX || layout->w > INT32_MAX)
        return convi_fail(CONV_ERR_ARGUMENT, "%s is %td wide and %td high; the most is %d", name,
                          layout->w, layout->h, INT32_MAX);
    return convi_address_read(name, tensor, &image->at);
}
