/* Loads an image file into guarded memory. */
#include "images.h"

#include "files/failure.h"
#include "files/formats.h"
#include "reference.h"

bool load_test_image(const char *path, guarded *out, const char **why)
{
    image loaded = {0};
    const bool ok = image_load(path, &(read_options){.max_pixels = DEFAULT_MAX_PIXELS}, &loaded);
    *why = failure_reason();
    if (ok) {
        *out = guarded_create(loaded.view, GUARD_AT_END);
        FOR_EACH_ROW (loaded.view, n, c, y)
            for (int64_t x = 0; x < loaded.view.size[AXIS_W]; x++)
                tensor_store(&out->view, n, c, y, x, reference_load(&loaded.view, n, c, y, x));
    }
    image_free(&loaded);
    return ok;
}
