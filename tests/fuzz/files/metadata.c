/* Reads an image of any format, and carries its metadata to every format that can hold it. */
#include "files/carry.h"
#include "files/png_metadata.h"
#include "image_checks.h"

#include <string.h>

static void carry_and_encode(const image *source, const image_format *format, bool moves)
{
    const image_change change = {.source = source,
                                 .grid = moves ? (pixel_grid){{0.5, 2}, {-1, 3}, {0, 0}}
                                               : (pixel_grid){{0, 1}, {0, 1}, {0, 0}},
                                 .changes_range = moves,
                                 .changes_unit = moves};
    image out = {.has_alpha = source->has_alpha, .meta = source->meta};
    const int64_t size[4] = {1, source->view.size[AXIS_C], 1, 2};
    FILE *file = tmpfile();

    FUZZ_REQUIRE(file);
    if (format_check_size(format, size) && image_allocate(&out, CONV_U8, size, FUZZ_MAX_PIXELS)) {
        memset(out.view.data, 1, view_bytes(&out.view));
        carry_metadata(&change, format, false, &out);
        /* No metadata may make the encoder fail. */
        FUZZ_REQUIRE(format->encode(&out, file));
    }
    image_free(&out);
    fclose(file);
}

/* Checksums keep a fuzzer out of a PNG, so bytes that start with "png:" are one bare chunk. */
static bool decode(const uint8_t *data, size_t size, const read_options *options, image *out)
{
#if CONV_HAS_PNG
    if (size > 8 && memcmp(data, "png:", 4) == 0) {
        png_metadata reader = {.out = out};
        *out = (image){0};
        png_metadata_take(&reader, (const char *)data + 4, data + 8, size - 8);
        png_metadata_finish(&reader);
        return image_allocate(out, CONV_U8, (const int64_t[]){1, 3, 1, 2}, FUZZ_MAX_PIXELS);
    }
#endif
    return image_decode(data, size, options, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const read_options options = {.max_pixels = FUZZ_MAX_PIXELS,
                                  .page_number = (int)(size % 8 / 6) * 2};
    image source;

    if (decode(data, size, &options, &source))
        for (size_t i = 0; format_at(i); i++)
            if (format_at(i)->encode && format_at(i)->parts)
                carry_and_encode(&source, format_at(i), size % 3 != 0);
    image_free(&source);
    return 0;
}
