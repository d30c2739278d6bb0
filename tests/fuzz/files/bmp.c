#include "pictures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_picture("BMP", data, size, AXES_ANY);
    return 0;
}
