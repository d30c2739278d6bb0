/** Rank filters and flat morphology: each output is one of the samples under a footprint. */
#ifndef CONV_RANK_H
#define CONV_RANK_H

#include <conv/convolution.h>

/**
 * The first three place the footprint as it is given. An opening is a minimum and then a maximum
 * over the footprint rotated by 180 degrees, and a closing is those two in the other order.
 */
typedef enum conv_rank {
    CONV_RANK_MEDIAN = 0, /**< Of an even number of samples, the larger of the middle two. */
    CONV_RANK_MIN = 1,    /**< Erosion. */
    CONV_RANK_MAX = 2,    /**< Dilation. */
    CONV_RANK_OPEN = 3,
    CONV_RANK_CLOSE = 4,
    CONV_RANK_TOPHAT = 5,  /**< The input less its opening. Integers saturate. */
    CONV_RANK_BLACKHAT = 6 /**< The closing less the input. */
} conv_rank;

/**
 * The output has the input's type and sizes. A window that holds a NaN gives NaN, unless NaN is
 * named as missing. -0 counts as 0, and comes out as 0.
 */
typedef struct conv_rank_desc {
    size_t struct_size;
    conv_rank rank;
    conv_border border;
    double border_value; /**< It is converted to the images' type, as an output would be. */
    /** A rectangle, which is used if there is no footprint. Only a volume's has a depth above 1. */
    int64_t depth, height, width;
    /**
     * Optional: [h][w], or for a volume [d][h][w], in host memory of any type and strides. The
     * window is its elements that are not 0, of which there must be one.
     */
    conv_tensor footprint;
    /** Element size / 2 + origin of the footprint lies on the output. It must be inside. */
    int64_t origin_z, origin_y, origin_x;
    int volume; /**< 1 if the tensors are N, C, D, H, W. */
    /** Missing samples are left out of each window, and stay missing. Alpha cannot be used. */
    conv_missing missing;
    double missing_value;
} conv_rank_desc;

/* clang-format off */
#define CONV_RANK_DESC_INIT                                                                        \
    {sizeof(conv_rank_desc), CONV_RANK_MEDIAN, CONV_BORDER_REFLECT101, 0, 1, 3, 3,                 \
     CONV_TENSOR_INIT, 0, 0, 0, 0, CONV_MISSING_NONE, 0}
/* clang-format on */

/**
 * Prepares one rank filter for conv_plan_run(). Ownership, threads and failures are those of
 * conv_plan_create().
 */
CONV_API conv_status conv_plan_create_rank(conv_context *ctx, const conv_rank_desc *desc,
                                           const conv_tensor *input, const conv_tensor *output,
                                           const conv_plan_options *options, conv_plan **plan);

/** Adds one run to @p job, for conv_backend_choose(). Fails only with CONV_ERR_ARGUMENT. */
CONV_API conv_status conv_rank_desc_job(const conv_rank_desc *desc, const conv_tensor *input,
                                        const conv_tensor *output, conv_job *job);

#endif
