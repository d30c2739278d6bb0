#include "pictures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_picture("PNM", data, size, AXES_ANY);
    return 0;
}
