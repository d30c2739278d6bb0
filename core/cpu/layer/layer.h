/*
 * The driver that the algorithms for network layers share. It divides the output into blocks, and
 * an algorithm sees each block as channels-last f32 pixels. A tensor of another type or layout is
 * staged: its part of the block is converted through the workspace.
 */
#ifndef CONVI_LAYER_H
#define CONVI_LAYER_H

#include "cpu/cpu.h"
#include "cpu/op.h"
#include "kernels/layer/layer.h"

/* The largest KC. Summing K in blocks of KC also keeps the rounding error down. */
enum { CONVI_GEMM_MAX_KC = 512 };

/* Divides `whole` into the fewest equal parts of at most `max_size`, and rounds their size up. */
static inline ptrdiff_t convi_balanced_size(ptrdiff_t whole, ptrdiff_t max_size, ptrdiff_t unit)
{
    return convi_round_up(convi_div_up(whole, convi_div_up(whole, max_size)), unit);
}

/* Where a block lies in the output. */
typedef struct convi_block_origin {
    ptrdiff_t n, y, x;
} convi_block_origin;

/* A block's input along one axis, counted from the first tap of its first output. */
typedef struct convi_block_extent {
    ptrdiff_t outputs;
    ptrdiff_t begin, end; /* The inputs outside [begin, end) are zero padding. */
} convi_block_extent;

/* One block. Its addresses are those of channel 0 and filter 0, whichever filters it covers. */
typedef struct convi_layer_block {
    convi_block_origin at;
    const float *in; /* Pixel (y.begin, x.begin), or for a planar layer the image's first sample. */
    convi_block_extent y, x;
    ptrdiff_t first_filter, end_filter;
    convi_kernel_epilogue epilogue;
    convi_prefetch_range next_input; /* Roughly the input of the block below. */
    char *scratch;
} convi_layer_block;

/* One spatial axis, as a block sees it. Staging leaves out the inputs that no tap reads. */
typedef struct convi_block_axis {
    ptrdiff_t size, count; /* The outputs of a whole block, and the number of blocks. */
    ptrdiff_t stride, dilation;
    ptrdiff_t period, jump; /* Staged input i is input i / period * jump + i % period. */
    ptrdiff_t in_stride, out_stride, residual_stride; /* In floats. */
    bool has_border; /* Whether the border is staged, so that there is no implicit padding. */
} convi_block_axis;

/* The first member of each algorithm's struct. */
typedef struct convi_layer convi_layer;
struct convi_layer {
    convi_cpu_op base;
    convi_problem problem; /* Its arrays last only while the layer is prepared. */

    /* Set by the algorithm. The result of `compute` must not depend on the block size. */
    void (*compute)(const convi_layer *layer, const convi_layer_block *block);
    /* Packs the weights into the operation's zone, whose status tells of a failure. */
    void (*pack)(convi_layer *layer);
    ptrdiff_t unit_rows, unit_columns, unit_filters; /* Blocks start at multiples of these. */
    ptrdiff_t target_pixels, max_columns;            /* Of a block. */
    ptrdiff_t min_pixels;   /* Blocks stay this large if they can, to amortise the weights. */
    ptrdiff_t min_channels; /* The floats that the microkernel reads of each pixel. */
    bool skips_rows, skips_columns; /* Whether `compute` skips zero padding, or needs it staged. */
    bool is_planar; /* `compute` reads planes and borders itself, so nothing is staged. */
    double scratch_bytes, weight_bytes, compute_seconds;

    /* Set by convi_layer_configure(). */
    bool stages_input, stages_output;
    convi_block_axis y, x;
    ptrdiff_t staged_input_bytes, staged_output_bytes, worker_bytes;
};

static inline ptrdiff_t convi_inputs_under(const convi_block_axis *a, const convi_axis *axis,
                                           ptrdiff_t outputs)
{
    return (outputs - 1) * a->stride + (axis->taps - 1) * a->dilation + 1;
}

/* A depthwise layer does so little with each pixel that even the cache's bandwidth counts. */
static inline double convi_cache_seconds(const convi_problem *problem)
{
    enum { CACHE_SPEEDUP = 8 }; /* Over main memory. */
    return convi_problem_bytes(problem) / (CACHE_SPEEDUP * CONVI_CPU_BYTES_PER_SECOND);
}

static inline ptrdiff_t convi_block_count(const convi_layer *l)
{
    return l->problem.out.n * l->y.count * l->x.count;
}

static inline ptrdiff_t convi_filter_units(const convi_layer *l)
{
    return convi_div_up(l->problem.out.c, l->unit_filters);
}

/* Why no algorithm for layers can take the problem, or NULL. */
const char *convi_layer_why_not(const convi_problem *problem);

/* The fastest GEMM for inputs and weights of these types that this CPU can run, or NULL. */
const convi_gemm_kernel *convi_gemm_kernel_for(const conv_context *ctx, conv_type in_type,
                                               conv_type weight_type);

/* Whether the layer is 1x1, with a stride of 1 and no padding. */
bool convi_is_pointwise(const convi_problem *problem);

/* The depthwise microkernel with the most taps that divide the axis's. */
const convi_depthwise_kernel *convi_depthwise_kernel_for(const conv_context *ctx,
                                                         const convi_axis *x, bool permutes);

/* Whether a tensor must pass through the workspace, given the fields that the algorithm sets. */
bool convi_stages_input(const convi_layer *layer);
bool convi_stages_output(const convi_layer *layer);

/* Ends each configure(): chooses the block size for one thread, and adds the time for staging. */
convi_estimate convi_layer_configure(convi_layer *layer);

convi_cpu_compute convi_layer_run_blocks;
convi_cpu_finish convi_layer_finish;

/* Each configure() starts with this. `bytes` is the size of the algorithm's struct. */
static inline convi_cpu_op convi_layer_op(const conv_context *ctx, size_t bytes)
{
    return convi_cpu_op_of(ctx, bytes, convi_layer_run_blocks, convi_layer_finish);
}

/* Copies all the channels under a block, with their border. */
void convi_stage_input(const convi_layer *layer, const convi_operands *operands,
                       const convi_layer_block *block, float *to);

/* Converts the block's staged output, and writes it to the tensor. */
void convi_unstage_output(const convi_layer *layer, const convi_operands *operands,
                          const convi_layer_block *block);

const char *convi_planar_layer_why_not(const convi_problem *problem);

void convi_fill_lines(const convi_layer *layer, float value, convi_lines to);

/* Copies pixels x, x + stride, ... of `to.count` input rows, with their left and right borders. */
void convi_gather_lines(const convi_layer *layer, const float *rows, ptrdiff_t row_stride,
                        ptrdiff_t x, convi_lines to);

#endif
