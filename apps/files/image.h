/* An image or array in memory, with its metadata. */
#ifndef CONV_APPS_IMAGE_H
#define CONV_APPS_IMAGE_H

#include "files/input.h"
#include "files/metadata.h"

#include <conv/tensor.h>

#define DEFAULT_MAX_PIXELS (INT64_C(1) << 28)

/* Indices into an image's sizes and strides. */
enum { AXIS_N, AXIS_C, AXIS_H, AXIS_W };

/* The axes that an image has in a .npy file. */
typedef enum image_axes {
    AXES_ANY,
    AXES_HW,
    AXES_HWC,
    AXES_CHW,
    AXES_NHW,
    AXES_NCHW,
    AXES_NHWC
} image_axes;

/* Holds one part of an image's metadata. */
typedef struct part_storage {
    struct part_storage *next;
    uint64_t data[];
} part_storage;

typedef struct image {
    conv_tensor view; /* N, C, H, W, with any strides. */
    image_axes axes;
    int32_t maxval;    /* White, such as 4095 for 12 bits; 0 for floats. */
    int quality;       /* For an encoder, from 1 to 100; 0 leaves the choice to it. */
    bool has_alpha;    /* As the last channel. */
    char warning[256]; /* The decoder's warning for the user, or empty. */
    void *storage;     /* Holds the samples, unless they lie in the file's own bytes. */
    input file;
    metadata meta;
    part_storage *part_list; /* The parts that this image owns. */
} image;

/* What the files and the command need to know of a type. */
typedef struct type_traits {
    const char *name;
    char kind;        /* 'u' unsigned, 'i' signed or 'f' floating-point, as NumPy has it. */
    int32_t min, max; /* Of an image of integers; otherwise 0. */
    int bitpix;       /* cfitsio's code. */
    const char *ome_name;
} type_traits;

const type_traits *traits_of(conv_type type);

static inline const char *type_name(conv_type type)
{
    return traits_of(type)->name;
}

static inline int32_t type_maxval(conv_type type)
{
    return traits_of(type)->max;
}

static inline bool type_is_float(conv_type type)
{
    return traits_of(type)->kind == 'f';
}

/* Refuses an empty image, or one past the limit. A pixel counts once for every four channels. */
bool image_check_size(const int64_t size[4], int64_t max_pixels);

/* As image_allocate(), but the view gets no data. */
bool image_describe(image *out, conv_type type, const int64_t size[4], int64_t max_pixels);

/* Allocates packed, uninitialised samples: planar if `axes` is CHW or NCHW, else interleaved. */
bool image_allocate(image *img, conv_type type, const int64_t size[4], int64_t max_pixels);

/* Rotates or flips an image by its EXIF or TIFF orientation. Unknown values change nothing. */
bool image_orient(image *img, int orientation);

/* Appends to the image's warning, unless that already has the same text. */
__attribute__((format(printf, 2, 3))) void image_warn(image *out, const char *format, ...);

/* Whether the first three channels are shown as red, green and blue. */
bool image_is_rgb(const image *source);

/* The number of channels, without a last one that is alpha. */
static inline int64_t image_colour_count(const image *img)
{
    return img->view.size[AXIS_C] - img->has_alpha;
}

/* The index of the alpha channel, or -1. */
static inline int64_t image_alpha_channel(const image *source)
{
    if (source->has_alpha)
        return source->view.size[AXIS_C] - 1;
    return source->meta.inner_alpha ? source->meta.inner_alpha : -1;
}

/* The nodata value as the image's samples would hold it. */
static inline double image_nodata(const image *source)
{
    return source->view.type == CONV_F64 ? source->meta.nodata : (float)source->meta.nodata;
}

/* Accepts a zeroed image, and leaves one. */
void image_free(image *img);

static inline void *view_row(const conv_tensor *view, int64_t n, int64_t c, int64_t y)
{
    return (char *)view->data + view->offset + n * view->stride[AXIS_N] + c * view->stride[AXIS_C] +
           y * view->stride[AXIS_H];
}

static inline size_t sample_bytes(conv_type type)
{
    return (size_t)conv_type_size(type);
}

/* The bytes of a packed view. */
static inline size_t view_bytes(const conv_tensor *view)
{
    int64_t bytes = (int64_t)sample_bytes(view->type);

    for (int axis = 0; axis < view->rank; axis++)
        bytes *= view->size[axis];
    return (size_t)bytes;
}

static inline double sample_get(const void *sample, conv_type type)
{
    switch (type) {
    case CONV_F32:
        return *(const float *)sample;
    case CONV_U8:
        return *(const uint8_t *)sample;
    case CONV_U16:
        return *(const uint16_t *)sample;
    case CONV_I16:
        return *(const int16_t *)sample;
    case CONV_F64:
        return *(const double *)sample;
    case CONV_I64: /* No image has this type. */
        break;
    }
    return 0;
}

/* The value must fit the type. */
static inline void sample_set(void *sample, conv_type type, double value)
{
    switch (type) {
    case CONV_F32:
        *(float *)sample = (float)value;
        break;
    case CONV_U8:
        *(uint8_t *)sample = (uint8_t)value;
        break;
    case CONV_U16:
        *(uint16_t *)sample = (uint16_t)value;
        break;
    case CONV_I16:
        *(int16_t *)sample = (int16_t)value;
        break;
    case CONV_F64:
        *(double *)sample = value;
        break;
    case CONV_I64:
        break;
    }
}

#endif
