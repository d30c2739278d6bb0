#include "files/stack.h"

#include "files/failure.h"
#include "files/parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/*
 * tifffile's description is {"shape": [...], "axes": "TZCYX"}, of which the first sizes count the
 * pages. Without a Z, the depth is the last of those that is no channel.
 */
const char *shape_find_axes(const char *text, int64_t pages, stack_axes *axes)
{
    const char *names = strstr(text, "\"axes\": \"");
    char *next = strchr(text, '[');
    stack_axes found = {1, 1, 1};
    const char *depth = NULL;
    bool has_z = false;
    double product = 1;

    for (names = names ? names + strlen("\"axes\": \"") : "\"";
         next && (*next == '[' || *next == ',') && product < (double)pages;
         names += *names != '"' && *names) {
        const char *number = next + 1 + (next[1] == ' ');
        const int64_t size = strtoll(next + 1, &next, 10);
        product *= (double)size;
        if (size < 1 || product > (double)pages)
            return NULL;
        if (has_z || *names == 'C' || size == 1) {
            found.inner *= size;
        } else {
            found = (stack_axes){1, size, 1};
            depth = number;
        }
        has_z |= *names == 'Z' && size > 1;
    }
    if (product != (double)pages)
        return NULL;
    *axes = found;
    return depth;
}

bool stack_find_axes(const image *source, stack_axes *axes)
{
    const int64_t *size = source->view.size, pages = size[AXIS_N];
    bool ok = true;

    *axes = (stack_axes){1, pages, 1};
    if (pages > 1 && part_data(source, PART_OME))
        ok = ome_find_axes(source, axes);
    else if (pages > 1 && part_data(source, PART_IMAGEJ))
        ok = imagej_find_axes(part_data(source, PART_IMAGEJ), pages, axes);
    else if (pages > 1 && part_data(source, PART_SHAPE))
        shape_find_axes(part_data(source, PART_SHAPE), pages, axes);
    else if (pages > 1 && part_data(source, PART_FITS))
        fits_find_depth(source->meta.parts[PART_FITS], &axes->depth);
    if (!ok)
        return false;
    if (axes->depth < 1 || axes->inner < 1 || pages % axes->depth != 0 ||
        pages / axes->depth % axes->inner != 0)
        return FAIL("its metadata gives %" PRId64 " slices of %" PRId64
                    " pages each, but it has %" PRId64 " pages",
                    axes->depth, axes->inner, pages);
    axes->outer = pages / axes->depth / axes->inner;
    return axes->depth > 1 || FAIL("--volume needs a stack of slices, but this is a flat %" PRId64
                                   "x%" PRId64 " image of %" PRId64 " channel%s",
                                   size[AXIS_H], size[AXIS_W], pages * size[AXIS_C],
                                   pages * size[AXIS_C] > 1 ? "s" : "");
}
