/* A .npy file as an image, as a kernel and as a network's input. */
#include "image_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const image_axes layouts[] = {AXES_ANY, AXES_HWC, AXES_CHW, AXES_NHW};
    image kernel = {0}, tensor = {0};

    check_image("NPY", data, size, layouts[size % 4]);
    const bool is_kernel = decode_npy_array(data, size, FUZZ_MAX_PIXELS, &kernel);
    FUZZ_REQUIRE(decode_npy_tensor(data, size, FUZZ_MAX_PIXELS, &tensor) == is_kernel);
    if (is_kernel) {
        check_elements(&kernel.view, kernel.maxval);
        check_elements(&tensor.view, tensor.maxval);
    }
    image_free(&kernel);
    image_free(&tensor);
    return 0;
}
