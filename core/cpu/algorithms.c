/* The CPU's algorithms for each kind of problem. Of two equal estimates, the earlier row wins. */
#include "cpu/cpu.h"

const convi_algorithm *const convi_cpu_convolutions[] = {
    &convi_cpu_direct,
    &convi_cpu_separable,
    &convi_cpu_integer,
    &convi_cpu_fixed_point,
    &convi_cpu_box,
    &convi_cpu_smooth,
    &convi_cpu_fft,
    &convi_cpu_gemm,
    &convi_cpu_winograd4,
    &convi_cpu_winograd2,
    &convi_cpu_depthwise,
    &convi_cpu_grouped,
    &convi_cpu_planar_gemm,
    &convi_cpu_planar_depthwise,
    &convi_cpu_planes,
    &convi_cpu_batched,
    &convi_cpu_row_blocks,
    &convi_cpu_stencil,
    &convi_cpu_symmetric,
    &convi_cpu_general,
    NULL,
};

const convi_algorithm *const convi_cpu_volume_convolutions[] = {&convi_cpu_slices, NULL};

const convi_algorithm *const convi_cpu_poolings[] = {
    &convi_cpu_pool_direct,   &convi_cpu_pool_planes,     &convi_cpu_pool_pixels,
    &convi_cpu_pool_box,      &convi_cpu_pool_lines,      &convi_cpu_pool_blocks,
    &convi_cpu_pool_batched,  &convi_cpu_pool_row_blocks, &convi_cpu_pool_integer,
    &convi_cpu_pool_extremum, &convi_cpu_pool_general,    NULL,
};

const convi_algorithm *const convi_cpu_rank_filters[] = {
    &convi_cpu_rank_extremum,
    &convi_cpu_median_square,
    &convi_cpu_median_network,
    &convi_cpu_median_histogram,
    &convi_cpu_median_ordinal,
    &convi_cpu_rank_general,
    NULL,
};

const convi_algorithm *const convi_cpu_resizes[] = {&convi_cpu_resize, &convi_cpu_resize_general,
                                                    NULL};

const convi_score_algorithm *const convi_cpu_scorers[] = {
    &convi_cpu_score_fft,
    &convi_cpu_score_direct,
    NULL,
};
