/** Resizing of images by nearest, linear, cubic or area interpolation. */
#ifndef CONV_RESIZE_H
#define CONV_RESIZE_H

#include <conv/convolution.h>

typedef enum conv_interpolation {
    CONV_RESIZE_LINEAR = 0,
    CONV_RESIZE_CUBIC = 1,  /**< Keys' cubic convolution, which may overshoot. */
    CONV_RESIZE_AREA = 2,   /**< The exact mean of the area that an output covers. */
    CONV_RESIZE_NEAREST = 3 /**< The sample in which the centre of an output lies. */
} conv_interpolation;

/** What becomes of a linear or cubic weight that falls outside the input. */
typedef enum conv_resize_edge {
    CONV_EDGE_EXCLUDE = 0,  /**< It is dropped, and the others are scaled to a sum of 1. */
    CONV_EDGE_REPLICATE = 1 /**< It goes to the nearest sample. */
} conv_resize_edge;

/**
 * The output tensor gives the new height and width, and may differ from the input in type and
 * layout. Sample i covers the interval from i to i + 1, and the outputs divide a rectangle of the
 * input evenly. The defaults give Pillow's results. A NaN or an infinity reaches only the outputs
 * in which it has a weight that is not 0.
 */
typedef struct conv_resize_desc {
    size_t struct_size;
    conv_interpolation method;
    int antialias; /**< Stretches a linear or cubic kernel by the factor by which an axis shrinks.
                    */
    conv_resize_edge edge;
    int reserved;   /**< Must be 0. */
    double cubic_a; /**< The cubic's slope at 1, from -1 to 0. OpenCV and ONNX have -0.75. */
    /**
     * The rectangle, which may be fractional. A size of 0 reaches to the input's far edge. The
     * centre of each output must lie in the input, or at most half a sample outside it.
     */
    double top, left, height, width;
} conv_resize_desc;

/* clang-format off */
#define CONV_RESIZE_DESC_INIT                                                                      \
    {sizeof(conv_resize_desc), CONV_RESIZE_LINEAR, 1, CONV_EDGE_EXCLUDE, 0, -0.5, 0, 0, 0, 0}
/* clang-format on */

/**
 * Prepares one resize for conv_plan_run(). Ownership, threads and failures are those of
 * conv_plan_create().
 */
CONV_API conv_status conv_plan_create_resize(conv_context *ctx, const conv_resize_desc *desc,
                                             const conv_tensor *input, const conv_tensor *output,
                                             const conv_plan_options *options, conv_plan **plan);

/** Adds one run to @p job, for conv_backend_choose(). Fails only with CONV_ERR_ARGUMENT. */
CONV_API conv_status conv_resize_desc_job(const conv_resize_desc *desc, const conv_tensor *input,
                                          const conv_tensor *output, conv_job *job);

#endif
