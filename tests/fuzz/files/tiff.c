/* Fuzzes the TIFF decoder. */
#include "image_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_image("TIFF", data, size, AXES_ANY);
    return 0;
}
