/* Converts stored samples to the library's types, and converts colours and alpha in place. */
#include "files/samples.h"

#include "files/failure.h"
#include "files/huge_pages.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNFIT "some samples do not fit f32"

/* Callers give a constant width, so that the loop vectorises. */
static inline void swap_elements(uint8_t *data, size_t size, size_t width)
{
    for (; size >= width; data += width, size -= width) {
        for (size_t i = 0; i < width / 2; i++) {
            const uint8_t first = data[i];
            data[i] = data[width - 1 - i];
            data[width - 1 - i] = first;
        }
    }
}

void swap_bytes(uint8_t *data, size_t size, size_t width)
{
    if (width == 2)
        swap_elements(data, size, 2);
    else if (width == 4)
        swap_elements(data, size, 4);
    else
        swap_elements(data, size, width);
}

bool sample_format_is_known(sample_format format)
{
    if (format.bits == 16 || format.bits == 32 || format.bits == 64)
        return format.kind == 'u' || format.kind == 'i' || format.kind == 'f';
    if (format.kind == 'u')
        return format.bits >= 1 && format.bits < 16;
    return format.kind == 'i' && format.bits == 8;
}

conv_type sample_format_type(sample_format format)
{
    if (format.kind == 'f' && format.bits == 64)
        return CONV_F64;
    if (format.kind == 'i' && format.bits == 16)
        return CONV_I16;
    if (format.kind != 'u' || format.bits > 16)
        return CONV_F32;
    return format.bits > 8 ? CONV_U16 : CONV_U8;
}

bool sample_format_is_native(sample_format format)
{
    const conv_type type = sample_format_type(format);

    return !format.swapped && (size_t)format.bits == 8 * sample_bytes(type) &&
           format.kind == traits_of(type)->kind;
}

unsigned samples_unpack(const uint8_t *row, size_t index, int bits)
{
    const uint64_t first = (uint64_t)index * bits, last = first + bits - 1;
    uint32_t window = 0;

    for (uint64_t byte = first / 8; byte <= last / 8; byte++)
        window = window << 8 | row[byte];
    return window >> (7 - last % 8) & ((1U << bits) - 1);
}

static inline uint64_t load_bits(const uint8_t *row, size_t index, sample_format format)
{
    uint16_t two;
    uint32_t four;
    uint64_t eight;

    switch (format.bits) {
    case 8:
        return row[index];
    case 16:
        memcpy(&two, row + index * sizeof two, sizeof two);
        return format.swapped ? __builtin_bswap16(two) : two;
    case 32:
        memcpy(&four, row + index * sizeof four, sizeof four);
        return format.swapped ? __builtin_bswap32(four) : four;
    case 64:
        memcpy(&eight, row + index * sizeof eight, sizeof eight);
        return format.swapped ? __builtin_bswap64(eight) : eight;
    default:
        return samples_unpack(row, index, format.bits);
    }
}

static double half_value(uint64_t bits)
{
    const int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    const double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                             : exponent == 0 ? ldexp(fraction, -24)
                                             : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static inline double value_of(uint64_t bits, sample_format format)
{
    const union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    const union {
        uint64_t bits;
        double value;
    } wide = {bits};

    if (format.kind == 'f')
        return format.bits == 16 ? half_value(bits) : format.bits == 32 ? narrow.value : wide.value;
    if (format.kind == 'u')
        return (double)bits;
    const uint64_t sign = UINT64_C(1) << (format.bits - 1);
    return (double)(int64_t)((bits ^ sign) - sign);
}

void samples_warn_of_rounding(image *out, double value)
{
    image_warn(out, UNFIT ": %.17g became %.9g", value, (float)value);
}

/* For formats that their type holds exactly. Callers give a constant kind and depth, to specialise
 * it. */
static inline void convert_exactly(const uint8_t *restrict from, sample_format format, size_t count,
                                   char *restrict to, size_t stride_bytes)
{
    const conv_type type = sample_format_type(format);

    for (size_t i = 0; i < count; i++)
        sample_set(to + i * stride_bytes, type, value_of(load_bits(from, i, format), format));
}

/* Returns false unless the format is one that large files commonly have. */
static bool convert_common_format(const uint8_t *from, sample_format format, size_t count, void *to,
                                  size_t stride_bytes)
{
    if (format.kind == 'u' && format.bits == 1)
        convert_exactly(from, (sample_format){'u', 1, false}, count, to, stride_bytes);
    else if (format.kind == 'u' && format.bits == 8)
        convert_exactly(from, (sample_format){'u', 8, false}, count, to, stride_bytes);
    else if (format.kind == 'u' && format.bits == 16)
        convert_exactly(from, (sample_format){'u', 16, format.swapped}, count, to, stride_bytes);
    else if (format.kind == 'i' && format.bits == 16)
        convert_exactly(from, (sample_format){'i', 16, format.swapped}, count, to, stride_bytes);
    else if (format.kind == 'f' && format.bits == 64)
        convert_exactly(from, (sample_format){'f', 64, format.swapped}, count, to, stride_bytes);
    else
        return false;
    return true;
}

void samples_convert(const uint8_t *from, sample_format format, size_t count, void *to,
                     size_t stride_bytes, image *img)
{
    const conv_type type = sample_format_type(format);

    if (sample_format_is_native(format) && stride_bytes == sample_bytes(type)) {
        memcpy(to, from, count * stride_bytes);
        return;
    }
    if (convert_common_format(from, format, count, to, stride_bytes))
        return;
    bool has_warned = strstr(img->warning, UNFIT) != NULL;
    for (size_t i = 0; i < count; i++) {
        const double value = value_of(load_bits(from, i, format), format);
        const float rounded = (float)value;
        if (rounded != value && format.kind != 'f' && !has_warned) {
            samples_warn_of_rounding(img, value);
            has_warned = true;
        }
        sample_set((char *)to + i * stride_bytes, type, rounded);
    }
}

bool samples_narrow_f64(image *img)
{
    if (img->view.type != CONV_F64)
        return true;
    const size_t count = view_bytes(&img->view) / sizeof(double);
    const double *from = img->view.data;
    float *to = malloc_in_huge_pages((count + 1) * sizeof *to);
    bool has_warned = false;

    if (!to)
        return FAIL("no memory for %zu samples of f32", count);
    for (size_t i = 0; i < count; i++) {
        to[i] = (float)from[i];
        if (isinf(to[i]) && !isinf(from[i]) && !has_warned) {
            samples_warn_of_rounding(img, from[i]);
            has_warned = true;
        }
    }
    free(img->storage);
    img->storage = img->view.data = to;
    img->view.type = CONV_F32;
    for (int axis = 0; axis < img->view.rank; axis++)
        img->view.stride[axis] /= 2;
    return true;
}

void samples_widen_to_8_bits(image *img)
{
    const int32_t maxval = img->maxval;
    const size_t count = view_bytes(&img->view);
    uint8_t *samples = img->view.data;
    uint8_t widened[256];

    if (maxval <= 0 || maxval >= 255 || (maxval & (maxval + 1)) != 0)
        return;
    for (int value = 0; value < 256; value++)
        widened[value] = (uint8_t)((value * 255 + maxval / 2) / maxval);
    for (size_t i = 0; i < count; i++)
        samples[i] = widened[samples[i]];
    img->maxval = 255;
}

void samples_invert(image *img)
{
    const conv_type type = img->view.type;
    const size_t size = sample_bytes(type), total = view_bytes(&img->view);
    const size_t pixel = (size_t)img->view.stride[AXIS_W];
    const int64_t alpha = image_alpha_channel(img);
    const size_t colours = alpha < 0 ? pixel : (size_t)alpha * size;

    for (size_t start = 0; start < total; start += pixel) {
        for (size_t at = start; at < start + colours; at += size) {
            void *sample = (char *)img->view.data + at;
            sample_set(sample, type, img->maxval - sample_get(sample, type));
        }
    }
}

void samples_unpremultiply(image *out)
{
    const conv_type type = out->view.type;
    const size_t size = sample_bytes(type), total = view_bytes(&out->view);
    const size_t alpha_at = (size_t)image_alpha_channel(out) * size;
    const uint32_t white = (uint32_t)out->maxval;

    for (size_t start = 0; start < total; start += (size_t)out->view.stride[AXIS_W]) {
        char *pixel = (char *)out->view.data + start;
        const uint32_t alpha = (uint32_t)sample_get(pixel + alpha_at, type);
        for (size_t at = 0; alpha > 0 && at < alpha_at; at += size) {
            const uint32_t result =
                ((uint32_t)sample_get(pixel + at, type) * white + alpha / 2) / alpha;
            sample_set(pixel + at, type, result < white ? result : white);
        }
    }
}

void samples_cmyk_to_rgb(image *img)
{
    const conv_tensor cmyk = img->view;
    const size_t size = sample_bytes(cmyk.type), pixel = (size_t)cmyk.stride[AXIS_W];
    const uint32_t white = (uint32_t)img->maxval;
    const char *from = cmyk.data, *end = from + view_bytes(&cmyk);
    char *to = cmyk.data;

    for (; from < end; from += pixel, to += pixel - size) {
        const uint32_t light = white - (uint32_t)sample_get(from + 3 * size, cmyk.type);
        for (size_t at = 0; at < 3 * size; at += size) {
            const uint32_t own = white - (uint32_t)sample_get(from + at, cmyk.type);
            const uint32_t result = (own * light + white / 2) / white;
            sample_set(to + at, cmyk.type, result);
        }
        memmove(to + 3 * size, from + 4 * size, pixel - 4 * size);
    }
    img->view =
        conv_tensor_interleaved(cmyk.data, cmyk.type, cmyk.size[AXIS_N], cmyk.size[AXIS_C] - 1,
                                cmyk.size[AXIS_H], cmyk.size[AXIS_W]);
}
