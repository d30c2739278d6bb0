/* Checks a caller's description and tensors, and turns them into a convi_problem. */
#ifndef CONVI_PLAN_PROBLEM_H
#define CONVI_PLAN_PROBLEM_H

#include "backend/problem.h"

#include <conv/pool.h>

/* Copies a caller's description, of any release's size. The other functions take that copy. */
conv_status convi_desc_read(const conv_desc *given, conv_desc *desc);

/* Checks a convolution, and fills all of `problem` but the weights and the bias. */
conv_status convi_problem_read(const conv_desc *desc, const conv_tensor *input,
                               const conv_tensor *output, convi_problem *problem);

/* Packs the weights and the bias into `*storage`, which the caller frees with convi_free(). */
conv_status convi_problem_load_weights(const conv_context *ctx, const conv_desc *desc,
                                       convi_problem *problem, void **storage);

conv_status convi_pooling_read(const conv_pool_desc *desc, const conv_tensor *input,
                               const conv_tensor *output, convi_problem *problem);

/* Lowers a pooling that has a border. Any weights lie in `*storage`, for convi_free(). */
conv_status convi_pooling_lower_border(const conv_context *ctx, convi_problem *problem,
                                       void **storage);

/* Sets `rank.count` for a whole rectangle. One that lies around each pixel may be shortened. */
conv_status convi_rank_count_rectangle(convi_problem *problem, bool is_dense);

/* As the first three, for a rank filter and its footprint. */
conv_status convi_rank_desc_read(const conv_rank_desc *given, conv_rank_desc *desc);
conv_status convi_rank_read(const conv_rank_desc *desc, const conv_tensor *input,
                            const conv_tensor *output, convi_problem *problem);
conv_status convi_rank_load_footprint(const conv_context *ctx, const conv_rank_desc *desc,
                                      convi_problem *problem, uint8_t **storage);

conv_status convi_resize_read(const conv_resize_desc *given, const conv_tensor *input,
                              const conv_tensor *output, convi_problem *p);
/* A resize whose layouts have only the output's sizes. */
convi_problem convi_resize_problem(ptrdiff_t images, ptrdiff_t channels,
                                   const convi_resize *resize);

/* The first half of either check. It needs only the input, and finds the output's sizes. */
conv_status convi_convolution_geometry(const conv_desc *desc, const conv_tensor *input,
                                       convi_problem *p);
conv_status convi_pooling_geometry(const conv_pool_desc *given, const conv_tensor *input,
                                   convi_problem *p);

/* The fields of a caller's description that concern its window. */
typedef struct convi_window_desc {
    conv_window window;
    conv_padding padding;
    int64_t height, width;
    int64_t output_pad_y, output_pad_x; /* Of a transposed convolution. */
    bool ceil_mode;                     /* Of a pooling. */
    /* These are read only if the input is a volume. */
    conv_depth_window depth_window;
    int64_t depth, output_pad_z;
} convi_window_desc;

/* Sets the axes and the output's sizes along them, of a problem that has its kind and its input. */
conv_status convi_axes_read(const convi_window_desc *desc, convi_problem *problem);

/* For a problem whose `out` has only its sizes: checks the output against them, and takes it. */
conv_status convi_problem_read_output(const conv_tensor *output, convi_problem *problem);

/* Gives the output's sizes: five if `is_volume`, and else four. The problem must agree. */
conv_status convi_problem_output_size(const convi_problem *problem, bool is_volume, int64_t *size);

/* Reads the input as the description's field `volume` says, and checks that field. */
conv_status convi_problem_read_input(const conv_tensor *input, int64_t volume,
                                     convi_problem *problem);

/* Sets `problem->missing` from a description's fields, once the sizes and axes are known. */
conv_status convi_missing_read(conv_missing missing, double value, convi_problem *problem);

/* Chooses `problem->missing.method` by the signs of the weights, once those are loaded. */
conv_status convi_missing_choose_method(convi_problem *problem);

/* Checks the fields that the options of plans and of nets share. `name` is the struct's. */
conv_status convi_options_check(const char *name, conv_precision precision, int reserved);

#endif
