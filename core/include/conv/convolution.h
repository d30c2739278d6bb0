/** Convolution: output = clamp(input * weights + bias + residual). */
#ifndef CONV_CONVOLUTION_H
#define CONV_CONVOLUTION_H

#include <conv/backend.h>
#include <conv/plan.h>

#include <math.h>

/** What lies left of `a b c d`, and likewise on the other sides, however far out. */
typedef enum conv_border {
    CONV_BORDER_CONSTANT = 0,   /**< `v v v`, where v is `border_value` */
    CONV_BORDER_REPLICATE = 1,  /**< `a a a` */
    CONV_BORDER_REFLECT = 2,    /**< `c b a` */
    CONV_BORDER_REFLECT101 = 3, /**< `d c b` */
    CONV_BORDER_WRAP = 4        /**< `b c d` */
} conv_border;

/** Along each axis, a window spans e = (kernel size - 1) * dilation + 1 pixels. */
typedef enum conv_padding {
    CONV_PAD_EXPLICIT = 0, /**< The four `pad_*` fields; all 0 keeps the windows inside. */
    CONV_PAD_SAME = 1 /**< e / 2 before and e - 1 - e / 2 after: ceil(size / stride) outputs. */
} conv_padding;

/**
 * Which samples a filter or a pooling leaves out. With no negative weight, an output is the
 * weighted mean of its window's valid samples times the kernel's sum. With any other kernel it is
 * missing if its window holds a missing sample. A sample that was missing stays so.
 */
typedef enum conv_missing {
    CONV_MISSING_NONE = 0,
    CONV_MISSING_NAN = 1, /**< NaN is missing, in the input and in the output. */
    /**
     * `missing_value` and NaN are missing, and `missing_value` marks the missing outputs. A valid
     * output that would equal it gets the next value of its type.
     */
    CONV_MISSING_VALUE = 2,
    CONV_MISSING_VALUE_TO_NAN = 3, /**< Likewise, but NaN marks the missing outputs. */
    /**
     * The last channel is straight alpha. It is filtered as usual, and weights the other channels,
     * except in windows where it is all 0. All channels need one kernel, with no negative weight.
     */
    CONV_MISSING_ALPHA = 4
} conv_missing;

/** Where windows lie on an image. */
typedef struct conv_window {
    int64_t stride_y, stride_x;
    int64_t dilation_y, dilation_x;
    int64_t pad_top, pad_left, pad_bottom, pad_right; /**< 0 unless the padding is explicit. */
} conv_window;

/** Where windows lie along the depth of a volume. A stride or a dilation of 0 means 1. */
typedef struct conv_depth_window {
    int64_t stride, dilation;
    int64_t pad_front, pad_back; /**< 0 unless the padding is explicit. */
} conv_depth_window;

/** The weights and the bias are finite values in host memory, of any type and strides. */
typedef struct conv_desc {
    size_t struct_size;
    /** [k][c / groups][kh][kw]; or [kh][kw], which filters each channel alike. */
    conv_tensor weights;
    /** In place of `weights`: [kh] and [kw], whose product filters each channel alike. */
    conv_tensor column, row;
    /** Optional: [k]. */
    conv_tensor bias;
    /** Optional: the layout of an image with the output's sizes, for conv_plan_run_residual(). */
    conv_tensor residual;
    /** Splits the channels of 4-D weights. With the other forms it is 1 or the channel count. */
    int64_t groups;
    conv_window window;
    conv_padding padding;
    conv_border border;
    float border_value;
    /** 0 for cross-correlation; 1 for true convolution, with the kernel rotated by 180 degrees. */
    int flip;
    /** 0 and INFINITY give ReLU. NaN passes through. */
    float clamp_min, clamp_max;
    /**
     * 1 for ONNX's ConvTranspose: input pixel i adds the kernel to the outputs from i * stride on,
     * and the padding is cut off the result. 4-D weights are then [c][k / groups][kh][kw]. The
     * padding must be explicit, and the border a constant 0.
     */
    int transposed;
    /** Rows and columns added after a transposed result; fewer than the stride or the dilation. */
    int64_t output_pad_y, output_pad_x;
    /** Missing data cannot go with a residual or a transposed convolution. */
    conv_missing missing;
    float missing_value;
    /** If not 0, these replace `border_value` and `missing_value`, which a float may not hold. */
    double border_value_f64, missing_value_f64;
    /**
     * 1 if the tensors are volumes: N, C, D, H, W, of which a rank of 3 or 4 lacks the first.
     * `weights` is then [k][c / groups][kd][kh][kw], or [kd][kh][kw] for each channel alike.
     */
    int64_t volume;
    conv_depth_window depth_window;
    int64_t output_pad_z;
    /** With `column` and `row`, the third factor of a volume's separable kernel: [kd]. */
    conv_tensor tube;
} conv_desc;

/* clang-format off */
#define CONV_WINDOW_INIT {1, 1, 1, 1, 0, 0, 0, 0}
#define CONV_DESC_INIT                                                                             \
    {sizeof(conv_desc), CONV_TENSOR_INIT, CONV_TENSOR_INIT, CONV_TENSOR_INIT, CONV_TENSOR_INIT,    \
     CONV_TENSOR_INIT, 1, CONV_WINDOW_INIT, CONV_PAD_EXPLICIT, CONV_BORDER_CONSTANT, 0, 0,         \
     -INFINITY, INFINITY, 0, 0, 0, CONV_MISSING_NONE, 0, 0, 0, 0, {0, 0, 0, 0}, 0,                 \
     CONV_TENSOR_INIT}
/* clang-format on */

/**
 * Prepares one convolution so that it can be run many times.
 *
 * The plan keeps its own copy of all that @p desc points to. The `data` of the input, the output
 * and the residual is not read, and may be NULL. Several threads may create plans at once.
 *
 * @param ctx   Must outlive the plan.
 * @param plan  Receives the plan, or NULL on failure. Free it with conv_plan_destroy().
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT     The sizes disagree, are zero or overflow, a value is out of range,
 *                               or a CPU context was given device memory.
 * @retval CONV_ERR_UNSUPPORTED  The forced algorithm is not on this device, or does not apply; or
 *                               missing data or a volume needs more workspace than the limit.
 * @retval CONV_ERR_MEMORY
 * @retval CONV_ERR_DEVICE
 */
CONV_API conv_status conv_plan_create(conv_context *ctx, const conv_desc *desc,
                                      const conv_tensor *input, const conv_tensor *output,
                                      const conv_plan_options *options, conv_plan **plan);

/** Gives the N, C, H, W that the output must have. Fails only with CONV_ERR_ARGUMENT. */
CONV_API conv_status conv_desc_output_size(const conv_desc *desc, const conv_tensor *input,
                                           int64_t size[4]);

/** Likewise N, C, D, H, W, for a description of volumes. */
CONV_API conv_status conv_desc_output_size_3d(const conv_desc *desc, const conv_tensor *input,
                                              int64_t size[5]);

/** Adds one run to @p job, for conv_backend_choose(). Fails only with CONV_ERR_ARGUMENT. */
CONV_API conv_status conv_desc_job(const conv_desc *desc, const conv_tensor *input,
                                   const conv_tensor *output, conv_job *job);

#endif
