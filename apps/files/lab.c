/* Converts CIE L*a*b* to sRGB. The file's white point maps to sRGB's, so neutral stays grey. */
#include "files/samples.h"

#include <math.h>

/* The inverse of the CIE's function f(t). */
static double lab_f_inverse(double f)
{
    const double knee = 6.0 / 29;
    return f > knee ? f * f * f : 3 * knee * knee * (f - 4.0 / 29);
}

static double srgb_encode(double linear)
{
    return linear <= 0.0031308 ? fmax(12.92 * linear, 0)
                               : fmin(1.055 * pow(linear, 1 / 2.4) - 0.055, 1);
}

void samples_lab_to_rgb(image *out, bool is_icc_encoding)
{
    /* From XYZ over D50's to linear sRGB, with Bradford adaptation. Each row sums to 1. */
    static const double to_rgb[3][3] = {{3.021727, -1.616867, -0.404860},
                                        {-0.943748, 1.916141, 0.027607},
                                        {0.069371, -0.228991, 1.159620}};
    const conv_type type = out->view.type;
    const size_t size = sample_bytes(type), total = view_bytes(&out->view);
    const double unit = type == CONV_U16 ? 256 : 1;
    const double white = is_icc_encoding ? 255 * unit : out->maxval;

    for (size_t start = 0; start < total; start += (size_t)out->view.stride[AXIS_W]) {
        char *pixel = (char *)out->view.data + start;
        double chroma[2];
        for (size_t i = 0; i < 2; i++) {
            const double stored = sample_get(pixel + (i + 1) * size, type) / unit;
            chroma[i] = is_icc_encoding ? stored - 128 : stored >= 128 ? stored - 256 : stored;
        }
        const double f = (100.0 * sample_get(pixel, type) / white + 16) / 116;
        const double x = lab_f_inverse(f + chroma[0] / 500), y = lab_f_inverse(f),
                     z = lab_f_inverse(f - chroma[1] / 200);
        for (size_t c = 0; c < 3; c++) {
            const double encoded =
                srgb_encode(to_rgb[c][0] * x + to_rgb[c][1] * y + to_rgb[c][2] * z);
            sample_set(pixel + c * size, type, round(encoded * out->maxval));
        }
    }
}
