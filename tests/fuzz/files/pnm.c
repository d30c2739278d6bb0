/* Fuzzes the Netpbm decoder. */
#include "image_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_image("PNM", data, size, AXES_ANY);
    return 0;
}
