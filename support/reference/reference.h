/*
 * Convolution in float64, written from its definition and sharing no code with the library.
 * It checks nothing: problems must be valid, with every tensor in host memory. The residual is
 * read through desc->residual.
 */
#ifndef CONV_SUPPORT_REFERENCE_H
#define CONV_SUPPORT_REFERENCE_H

#include <conv/convolution.h>

#include <stdbool.h>

/* Returns the same view with rank 4, by adding leading axes of size 1. */
conv_tensor reference_image(const conv_tensor *tensor);

/* The address and the value of an element of a tensor of rank 1 to 4. */
void *reference_address(const conv_tensor *tensor, int64_t n, int64_t c, int64_t y, int64_t x);
double reference_load(const conv_tensor *tensor, int64_t n, int64_t c, int64_t y, int64_t x);

/*
 * Converts `value` to an integer type: half to even, saturated, 0 for NaN. For f32 it is unchanged.
 */
double reference_round(conv_type type, double value);

/* The output's N, C, H, W. A height or a width is 0 if no window fits. */
void reference_output_size(const conv_desc *desc, const conv_tensor *input, int64_t size[4]);

/* One output, clamped but not rounded to the output's type. */
double reference_at(const conv_desc *desc, const conv_tensor *input, int64_t n, int64_t k,
                    int64_t y, int64_t x);

/*
 * As reference_at(), for `count` outputs from x on. `magnitude` receives the sum of the absolute
 * values of each output's terms, which is what rounding errors scale with.
 */
void reference_row(const conv_desc *desc, const conv_tensor *input, int64_t n, int64_t k, int64_t y,
                   int64_t x, int64_t count, double *value, double *magnitude);

/* What the documented error bounds of one output depend on. */
typedef struct reference_window {
    double peak;       /* The largest magnitude among its finite samples. */
    double gain;       /* The sum of its filter's absolute weights. */
    double addend;     /* The magnitudes of its bias and its residual. */
    double products;   /* The sum of the magnitudes of its products. */
    bool has_negative; /* Among its samples or its weights. */
} reference_window;

/* Computes those quantities for the same outputs as reference_row(). */
void reference_windows(const conv_desc *desc, const conv_tensor *input, int64_t n, int64_t k,
                       int64_t y, int64_t x, int64_t count, reference_window *windows);

/* Folds a coordinate into the image one reflection at a time. Returns -1 for a constant. */
static inline int64_t reference_fold(conv_border border, int64_t i, int64_t size)
{
    while (i < 0 || i >= size) {
        const int64_t repeated = border == CONV_BORDER_REFLECT;
        if (border == CONV_BORDER_CONSTANT)
            return -1;
        if (border == CONV_BORDER_REPLICATE || size == 1)
            return i < 0 ? 0 : size - 1;
        if (border == CONV_BORDER_WRAP)
            i += i < 0 ? size : -size;
        else
            i = i < 0 ? -i - repeated : 2 * (size - 1) + repeated - i;
    }
    return i;
}

/* One element of host memory. */
static inline double reference_sample(conv_type type, const void *at)
{
    switch (type) {
    case CONV_U8:
        return *(const uint8_t *)at;
    case CONV_U16:
        return *(const uint16_t *)at;
    case CONV_I16:
        return *(const int16_t *)at;
    case CONV_I64:
        return (double)*(const int64_t *)at;
    case CONV_F64:
        return *(const double *)at;
    case CONV_F32:
        break;
    }
    return *(const float *)at;
}

/* The index that a border reads for `i`, or -1 for its constant. */
int64_t reference_border_index(conv_border border, int64_t i, int64_t size);

#endif
