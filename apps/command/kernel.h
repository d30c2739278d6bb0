/* The kernels of conv filter: built in, or from a file. */
#ifndef CONV_APPS_KERNEL_H
#define CONV_APPS_KERNEL_H

#include "files/formats.h"
#include "option_values.h"

#include <conv/convolution.h>

typedef enum kernel_source {
    KERNEL_SOBEL_X,
    KERNEL_SOBEL_Y,
    KERNEL_SOBEL_Z,
    KERNEL_LAPLACE,
    KERNEL_SHARPEN,
    KERNEL_GAUSS,
    KERNEL_BOX,
    KERNEL_LOG,
    KERNEL_DOG,
    KERNEL_UNSHARP,
    KERNEL_GRADIENT,
    KERNEL_FILE
} kernel_source;

typedef struct kernel_spec {
    const char *text; /* As it was typed. */
    kernel_source source;
    double sigma[3]; /* Along z, y and x. */
    double second;   /* The other sigma of dog, or the amount of unsharp. */
    size_3d size;
} kernel_spec;

/* Fills a kernel_spec. */
value_parser parse_kernel;

/* How the output of a further term joins the result so far, which is `a`. */
typedef enum combination { A_PLUS_TERM, A_LESS_TERM, TERM_LESS_A, HYPOTENUSE } combination;

/* Packed f64 values: `weights` of rank 2 or 4, or else `column` and `row`. A volume's have one axis
 * more, or also `tube`. */
typedef struct kernel {
    conv_tensor weights, tube, column, row, bias;
    /* A further term of compound.h, or NULL. The first term says how all are combined. */
    struct kernel *next;
    combination combination;
} kernel;

/* Call kernel_free() even after a failure. */
bool kernel_load(const kernel_spec *spec, bool is_volume, kernel *out);
bool kernel_load_bias(const char *path, kernel *out);
void kernel_free(kernel *filter);

/* Leaves the values that an image stands for in its first channel, or fails. */
typedef bool grey_converter(const image_format *format, image *img);

/*
 * Reads a table, an array or an image into packed values. The pages of a stack become a third axis.
 * The caller frees `to->data`.
 */
bool kernel_load_values(const char *path, grey_converter *to_grey, conv_tensor *to);

/* The number of taps that reach ceil(4 sigma) each way. */
int64_t kernel_gaussian_taps(double sigma);

/* Allocates a Gaussian of unit sum, or its derivative. The caller frees `line->data`. */
bool kernel_make_gaussian(double sigma, int order, int64_t count, conv_tensor *line);

/* Divides each filter by its sum. */
bool kernel_scale_to_unit_sum(kernel *filter);

/* Computes the outer product of the factors. The caller frees `weights->data`. */
bool kernel_expand(const kernel *filter, conv_tensor *weights);

/* The maximum sum of any filter; infinity if there is a negative weight or a bias. */
double kernel_gain(const kernel *filter);

/* Whether some weights are positive, and none is negative. */
bool kernel_smooths(const kernel *filter);

/* The sum of a filter's weights, and 0 for a magnitude. NaN if the filters have different sums. */
double kernel_sum(const kernel *filter);

/* Sets the weights and bias of a descriptor. They stay owned by the kernel. */
void kernel_describe(const kernel *filter, conv_desc *desc);

#endif
