#include "pictures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_picture("TIFF", data, size, AXES_ANY);
    return 0;
}
