/**
 * A plan is one prepared operation: made once, run many times. It fixes everything about its
 * tensors except `data` and `offset`. conv/convolution.h and conv/pool.h make plans.
 */
#ifndef CONV_PLAN_H
#define CONV_PLAN_H

#include <conv/stream.h>
#include <conv/tensor.h>

typedef struct conv_plan conv_plan;

/** The lowest precision that a plan may multiply with. Sums are always kept in f32 or better. */
typedef enum conv_precision {
    CONV_PRECISION_F32 = 0, /**< A relative error (L2) of at most 2e-5 on random data. */
    CONV_PRECISION_TF32 = 1 /**< Factors may be rounded to 11 bits, for tensor cores: 2e-3. */
} conv_precision;

typedef struct conv_plan_options {
    size_t struct_size;
    /** A name from conv_context_algorithm() to force; NULL or "auto" takes the fastest. */
    const char *algorithm;
    /** The limit on conv_plan_workspace_size(). Only missing data cannot run with 0. */
    size_t workspace_limit;
    conv_precision precision;
    int reserved; /**< Must be 0. */
} conv_plan_options;

typedef struct conv_run_options {
    size_t struct_size;
    conv_stream *stream;
    /**
     * Scratch memory on the context's device, of any alignment. Without it a run borrows the
     * plan's own, and waits for any other run that has done so.
     */
    void *workspace;
    size_t workspace_size;
    size_t workspace_offset; /**< Where those bytes begin, since a cl_mem cannot be added to. */
} conv_run_options;

/* clang-format off */
#define CONV_PLAN_OPTIONS_INIT {sizeof(conv_plan_options), NULL, SIZE_MAX, CONV_PRECISION_F32, 0}
#define CONV_RUN_OPTIONS_INIT {sizeof(conv_run_options), NULL, NULL, 0, 0}
/* clang-format on */

/**
 * Runs a plan. Several threads may run one plan at once. Results are the same, bit for bit, from
 * run to run and for any number of threads, but for a NaN's own bits. On the CPU nothing is
 * allocated.
 *
 * With all tensors in device memory the work is only queued on the stream, and can be captured in
 * a CUDA graph. Otherwise the output is complete on return: a GPU takes host tensors in strips,
 * through page-locked memory that the plan owns and lends to one run at a time.
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT  A tensor differs from the plan's, the input overlaps the output, or
 *                            the workspace is too small. Nothing was written.
 * @retval CONV_ERR_DEVICE
 */
CONV_API conv_status conv_plan_run(conv_plan *plan, const conv_tensor *input,
                                   const conv_tensor *output, const conv_run_options *options);

/** As conv_plan_run(), for a plan with a residual: the output itself, or apart from it. */
CONV_API conv_status conv_plan_run_residual(conv_plan *plan, const conv_tensor *input,
                                            const conv_tensor *residual, const conv_tensor *output,
                                            const conv_run_options *options);

/** The name of the algorithm that runs, valid for the life of the process. */
CONV_API const char *conv_plan_algorithm(const conv_plan *plan);

/** The bytes of scratch memory that one run needs. */
CONV_API size_t conv_plan_workspace_size(const conv_plan *plan);

/** The plan's runs must be complete. */
CONV_API void conv_plan_destroy(conv_plan *plan);

#endif
