/* A kernel table. Whatever is accepted is finite, and reads the same once it is printed plainly. */
#include "files/failure.h"
#include "files/numbers.h"
#include "fuzz.h"

#include <math.h>
#include <string.h>

static void check_reprinted(const conv_tensor *view)
{
    const int64_t width = view->size[1], count = view->size[0] * width;
    const double *values = view->data;
    char *plain = NULL;
    size_t size;
    FILE *text = open_memstream(&plain, &size);
    image again;

    FUZZ_REQUIRE(text && count > 0);
    for (int64_t i = 0; i < count; i++) {
        FUZZ_REQUIRE(isfinite(values[i]));
        fprintf(text, "%.17g%c", values[i], (i + 1) % width ? ' ' : '\n');
    }
    FUZZ_REQUIRE(fclose(text) == 0 && numbers_parse(plain, size, &again));
    FUZZ_REQUIRE(again.view.size[0] == view->size[0] && again.view.size[1] == width);
    FUZZ_REQUIRE(memcmp(again.view.data, view->data, view_bytes(view)) == 0);
    image_free(&again);
    free(plain);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    image kernel;

    failure_set("%s", "");
    if (numbers_parse(data, size, &kernel))
        check_reprinted(&kernel.view);
    else
        FUZZ_REQUIRE(*failure_reason());
    image_free(&kernel);
    return 0;
}
