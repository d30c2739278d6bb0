/** Pooling: the average or the maximum of each window, channel by channel, as ONNX defines them. */
#ifndef CONV_POOL_H
#define CONV_POOL_H

#include <conv/convolution.h>

typedef enum conv_pooling {
    CONV_POOL_AVERAGE = 0,
    CONV_POOL_MAX = 1 /**< Padding never wins. A window that holds a NaN gives NaN. */
} conv_pooling;

/** As a window's height or width: that of the input. */
#define CONV_POOL_GLOBAL (-1)

/** Every window must hold at least one pixel of the input. The defaults give a global average. */
typedef struct conv_pool_desc {
    size_t struct_size;
    int64_t height, width; /**< The taps of a window. */
    conv_window window;
    conv_pooling pooling;
    conv_padding padding;
    /**
     * 1 adds a last window where one would stick out past explicit padding, unless it would start
     * beyond the input.
     */
    int ceil_mode;
    /** 1 counts the padding in an average, as zeros. What lies past the padding never counts. */
    int count_padding;
    /**
     * An output is the average or the maximum of its window's valid samples, and is missing if
     * there are none. If the output has the input's size and a stride of 1, missing samples stay
     * so. Alpha can weight only an average.
     */
    conv_missing missing;
    float missing_value;
    double missing_value_f64; /**< If not 0, it replaces `missing_value`. */
    /**
     * 1 fills the padding, and what lies past it, as `border` says, and pools it like the input's
     * own samples. A window may then lie wholly in it. For a maximum, `border_value` is converted
     * to the input's type.
     */
    int has_border;
    conv_border border;
    double border_value;
    int64_t volume; /**< 1 if the tensors are volumes, as in conv_desc. */
    int64_t depth;  /**< The taps of a volume's window along its depth, or CONV_POOL_GLOBAL. */
    conv_depth_window depth_window;
} conv_pool_desc;

/* clang-format off */
#define CONV_POOL_DESC_INIT                                                                        \
    {sizeof(conv_pool_desc), CONV_POOL_GLOBAL, CONV_POOL_GLOBAL, CONV_WINDOW_INIT,                 \
     CONV_POOL_AVERAGE, CONV_PAD_EXPLICIT, 0, 0, CONV_MISSING_NONE, 0, 0, 0,                       \
     CONV_BORDER_CONSTANT, 0, 0, 0, {0, 0, 0, 0}}
/* clang-format on */

/**
 * Prepares one pooling for conv_plan_run(). Ownership, threads and failures are those of
 * conv_plan_create(); a window that lies wholly in the padding is CONV_ERR_ARGUMENT too.
 */
CONV_API conv_status conv_plan_create_pool(conv_context *ctx, const conv_pool_desc *desc,
                                           const conv_tensor *input, const conv_tensor *output,
                                           const conv_plan_options *options, conv_plan **plan);

/** Gives the N, C, H, W that the output must have. Fails only with CONV_ERR_ARGUMENT. */
CONV_API conv_status conv_pool_desc_output_size(const conv_pool_desc *desc,
                                                const conv_tensor *input, int64_t size[4]);

/** Likewise N, C, D, H, W, for a description of volumes. */
CONV_API conv_status conv_pool_desc_output_size_3d(const conv_pool_desc *desc,
                                                   const conv_tensor *input, int64_t size[5]);

/** Adds one run to @p job, for conv_backend_choose(). Fails only with CONV_ERR_ARGUMENT. */
CONV_API conv_status conv_pool_desc_job(const conv_pool_desc *desc, const conv_tensor *input,
                                        const conv_tensor *output, conv_job *job);

/** Picks a back end, plans, runs and waits, as the calls of conv/filter.h do. */
CONV_API conv_status conv_pool(const conv_pool_desc *desc, const conv_tensor *input,
                               const conv_tensor *output);

#endif
