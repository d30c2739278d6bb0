/* Checks the invariants of a decoded image. */
#include "image_checks.h"

#include "files/failure.h"

#include <string.h>

void check_elements(const conv_tensor *view, int32_t maxval)
{
    int64_t count = 1;

    for (int axis = 0; axis < view->rank; axis++)
        count *= view->size[axis];
    FUZZ_REQUIRE(count >= 1 && count <= 4 * (int64_t)FUZZ_MAX_PIXELS);
    for (int64_t i = 0; i < count; i++) {
        const char *at = (const char *)view->data + view->offset;
        int64_t rest = i;
        for (int axis = 0; axis < view->rank; rest /= view->size[axis++])
            at += rest % view->size[axis] * view->stride[axis];
        const volatile double value =
            view->type == CONV_I64 ? (double)*(const int64_t *)at : sample_get(at, view->type);
        FUZZ_REQUIRE(type_maxval(view->type) == 0 || value <= maxval);
    }
}

void check_image(const char *format_name, const uint8_t *data, size_t size, image_axes layout)
{
    const image_format *format = format_of_content(data, size);
    const read_options options = {.max_pixels = FUZZ_MAX_PIXELS, .layout = layout};
    image img;

    if (!format || strcmp(format->name, format_name) != 0)
        return;
    failure_set("%s", "");
    if (image_decode(data, size, &options, &img)) {
        FUZZ_REQUIRE(img.view.rank == 4);
        FUZZ_REQUIRE(image_check_size(img.view.size, FUZZ_MAX_PIXELS));
        FUZZ_REQUIRE(img.view.size[AXIS_C] > img.has_alpha);
        FUZZ_REQUIRE((img.maxval > 0) == !type_is_float(img.view.type));
        check_elements(&img.view, img.maxval);
    } else {
        FUZZ_REQUIRE(*failure_reason());
    }
    image_free(&img);
}
