/* Detection of the CPU, and the algorithms that run on it. */
#ifndef CONVI_CPU_H
#define CONVI_CPU_H

#include "backend/algorithm.h"
#include "backend/device.h"
#include "backend/scorer.h"
#include "cpu/tuning.h"

/* The CONVI_CPU_* bits that this CPU has and its operating system allows. */
unsigned convi_cpu_features(void);

/* Writes the names of the bits, separated by spaces. */
void convi_cpu_format_features(unsigned features, char *text, size_t size);

/* The microarchitectures that the tuning table tells apart. */
typedef enum convi_uarch {
    CONVI_UARCH_GENERIC,
    CONVI_UARCH_ZEN, /* AMD without AVX-512, up to Zen 3. */
    CONVI_UARCH_ZEN4,
    CONVI_UARCH_ZEN5,           /* And its successors. */
    CONVI_UARCH_SKYLAKE_SERVER, /* Intel with AVX-512. */
    CONVI_UARCHS
} convi_uarch;

convi_uarch convi_cpu_uarch(void);

extern const convi_device convi_cpu_device;

conv_status convi_cpu_describe(int index, conv_device_info *info);

extern const convi_algorithm convi_cpu_direct, convi_cpu_separable, convi_cpu_fft,
    convi_cpu_general;
extern const convi_algorithm convi_cpu_pool_direct, convi_cpu_pool_planes, convi_cpu_pool_pixels,
    convi_cpu_pool_lines, convi_cpu_pool_blocks, convi_cpu_pool_general;
extern const convi_algorithm convi_cpu_stencil, convi_cpu_symmetric;
extern const convi_algorithm convi_cpu_box, convi_cpu_pool_box, convi_cpu_smooth;
extern const convi_algorithm convi_cpu_integer, convi_cpu_fixed_point, convi_cpu_pool_integer;
extern const convi_algorithm convi_cpu_batched, convi_cpu_pool_batched;
extern const convi_algorithm convi_cpu_row_blocks, convi_cpu_pool_row_blocks;
extern const convi_algorithm convi_cpu_gemm, convi_cpu_winograd4, convi_cpu_winograd2;
extern const convi_algorithm convi_cpu_depthwise, convi_cpu_grouped;
extern const convi_algorithm convi_cpu_planar_gemm, convi_cpu_planar_depthwise, convi_cpu_planes;
extern const convi_algorithm *const convi_cpu_convolutions[], *const convi_cpu_poolings[];

extern const convi_algorithm convi_cpu_median_square, convi_cpu_median_network,
    convi_cpu_median_histogram, convi_cpu_median_ordinal;
extern const convi_algorithm convi_cpu_pool_extremum, convi_cpu_rank_extremum,
    convi_cpu_rank_general;
extern const convi_algorithm *const convi_cpu_rank_filters[];

extern const convi_algorithm convi_cpu_slices, convi_cpu_slices_f64;
extern const convi_algorithm *const convi_cpu_volume_convolutions[];

extern const convi_algorithm convi_cpu_resize, convi_cpu_resize_general;
extern const convi_algorithm *const convi_cpu_resizes[];

extern const convi_algorithm convi_cpu_direct_f64, convi_cpu_separable_f64, convi_cpu_fft_f64,
    convi_cpu_general_f64, convi_cpu_pool_blocks_f64, convi_cpu_pool_general_f64;

/* A maximum pooling as a rank filter. That takes missing data as a pooling does only for integers.
 */
convi_problem convi_pooling_as_rank(const convi_problem *pooling);

convi_op_factory convi_cpu_missing, convi_cpu_missing_f64;

extern const convi_score_algorithm convi_cpu_score_fft, convi_cpu_score_direct;
extern const convi_score_algorithm *const convi_cpu_scorers[];

#endif
