/* Allocates images, checks their size, and applies their orientation. */
#include "files/image.h"

#include "files/failure.h"
#include "files/huge_pages.h"
#include "files/parts.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

const type_traits *traits_of(conv_type type)
{
    /* clang-format off */
    static const type_traits TRAITS[] = {
        [CONV_U8]  = {"u8",  'u', 0,         UINT8_MAX,  8,   "uint8"},
        [CONV_U16] = {"u16", 'u', 0,         UINT16_MAX, 20,  "uint16"},
        [CONV_I16] = {"i16", 'i', INT16_MIN, INT16_MAX,  16,  "int16"},
        [CONV_I64] = {"i64", 'i', 0,         0,          64,  NULL},
        [CONV_F32] = {"f32", 'f', 0,         0,          -32, "float"},
        [CONV_F64] = {"f64", 'f', 0,         0,          -64, "double"}};
    /* clang-format on */
    return &TRAITS[type];
}

#define SIZE_FORMAT "%" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64 " (N x C x H x W)"

bool image_check_size(const int64_t size[4], int64_t max_pixels)
{
    const int64_t n = size[AXIS_N], c = size[AXIS_C], h = size[AXIS_H], w = size[AXIS_W];

    if (n <= 0 || c <= 0 || h <= 0 || w <= 0)
        return FAIL("a size of " SIZE_FORMAT " holds no pixels", n, c, h, w);
    const int64_t weight = (c - 1) / 4 + 1;
    if (w > max_pixels / n / h / weight)
        return FAIL("a size of " SIZE_FORMAT " is past the limit of %" PRId64
                    " pixels; --max-pixels raises it",
                    n, c, h, w, max_pixels);
    if (w > PTRDIFF_MAX / conv_type_size(CONV_F64) / n / c / h)
        return FAIL("a size of " SIZE_FORMAT " is more than this machine can address", n, c, h, w);
    return true;
}

bool image_describe(image *out, conv_type type, const int64_t size[4], int64_t max_pixels)
{
    const int64_t n = size[AXIS_N], c = size[AXIS_C], h = size[AXIS_H], w = size[AXIS_W];
    const bool planar = out->axes == AXES_CHW || out->axes == AXES_NCHW;

    if (!image_check_size(size, max_pixels))
        return false;
    out->view = planar ? conv_tensor_planar(NULL, type, n, c, h, w)
                       : conv_tensor_interleaved(NULL, type, n, c, h, w);
    out->maxval = type_maxval(type);
    return true;
}

bool image_allocate(image *img, conv_type type, const int64_t size[4], int64_t max_pixels)
{
    if (!image_describe(img, type, size, max_pixels))
        return false;
    img->storage = img->view.data = malloc_in_huge_pages(view_bytes(&img->view));
    return img->storage || FAIL("no memory for the %zu bytes of an image", view_bytes(&img->view));
}

void image_warn(image *out, const char *format, ...)
{
    const size_t used = strlen(out->warning);
    char text[sizeof out->warning];
    va_list values;

    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (!strstr(out->warning, text) &&
        snprintf(out->warning + used, sizeof text - used, "%s%s", used ? "; " : "", text) >=
            (int)(sizeof text - used))
        memcpy(out->warning + sizeof text - sizeof "...", "...", sizeof "...");
}

/* Three or four channels of an array count as colour, as in NumPy's image libraries. */
bool image_is_rgb(const image *source)
{
    const int64_t alpha = image_alpha_channel(source);
    const int64_t before_alpha = alpha < 0 ? source->view.size[AXIS_C] : alpha;

    if (source->meta.bands == BANDS_UNSTATED)
        return before_alpha == 3 || before_alpha == 4;
    return source->meta.bands == BANDS_RGB && before_alpha >= 3;
}

static void mirror(conv_tensor *view, int axis)
{
    view->offset += (view->size[axis] - 1) * view->stride[axis];
    view->stride[axis] = -view->stride[axis];
}

/* Orientations 5 to 8 are 1 to 4 of the transposed image. */
static conv_tensor upright_view(const conv_tensor *stored, int orientation)
{
    const int mirroring = (orientation - 1) % 4 + 1;
    conv_tensor view = *stored;

    if (orientation >= 5) {
        view.size[AXIS_H] = stored->size[AXIS_W];
        view.size[AXIS_W] = stored->size[AXIS_H];
        view.stride[AXIS_H] = stored->stride[AXIS_W];
        view.stride[AXIS_W] = stored->stride[AXIS_H];
    }
    if (mirroring == 2 || mirroring == 3)
        mirror(&view, AXIS_W);
    if (mirroring == 3 || mirroring == 4)
        mirror(&view, AXIS_H);
    return view;
}

bool image_orient(image *img, int orientation)
{
    if (orientation < 2 || orientation > 8)
        return true;
    if (!img->view.data)
        return FAIL("an image can be rotated or flipped only as a whole");

    const conv_tensor from = upright_view(&img->view, orientation);
    image upright = {0};
    if (!image_allocate(&upright, from.type, from.size, INT64_MAX))
        return false;

    const size_t pixel = (size_t)upright.view.stride[AXIS_W];
    for (int64_t n = 0; n < from.size[AXIS_N]; n++) {
        for (int64_t y = 0; y < from.size[AXIS_H]; y++) {
            const char *source = view_row(&from, n, 0, y);
            char *row = view_row(&upright.view, n, 0, y);
            for (int64_t x = 0; x < from.size[AXIS_W]; x++)
                memcpy(row + x * pixel, source + x * from.stride[AXIS_W], pixel);
        }
    }
    free(img->storage);
    img->storage = upright.storage;
    img->view = upright.view;

    const resolution *density = part_data(img, PART_RESOLUTION);
    if (density && orientation >= 5)
        part_set_resolution(img, (resolution){density->y, density->x, density->unit});
    /* Coordinates refer to the stored rows. */
    parts_lose(img, GEO_PARTS);
    return true;
}

void image_free(image *img)
{
    free(img->storage);
    for (part_storage *part = img->part_list, *next; part; part = next) {
        next = part->next;
        free(part);
    }
    input_free(&img->file);
    *img = (image){0};
}
