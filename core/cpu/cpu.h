/* The CPU: what it can do, roughly how fast, and its algorithms. */
#ifndef CONVI_CPU_H
#define CONVI_CPU_H

#include "backend/algorithm.h"
#include "backend/scorer.h"
#include "kernels/kernels.h"

/* The CONVI_CPU_* bits that this CPU has and its operating system allows. */
unsigned convi_cpu_features(void);

/* Writes the names of the bits, separated by spaces. */
void convi_cpu_spell_features(unsigned features, char *text, size_t size);

/* Whether an output of this size is written faster past the caches than through them. */
bool convi_cpu_should_stream(double bytes);

/* Whether two rows that are streamed side by side hold each other up. */
bool convi_cpu_streams_alias(uintptr_t bytes_apart);

/* Whether the outer caches feed a core as slowly, beside its arithmetic, as those of a Xeon do. */
bool convi_cpu_has_slow_caches(void);

/* Whether a core cannot load a factor for each multiply-add of AVX-512, as Zen 5 cannot. */
bool convi_cpu_has_slow_loads(void);

conv_status convi_cpu_describe(int index, conv_device_info *info);

/* Costs only rank algorithms and size up jobs, so one typical core stands for all. */
#define CONVI_CPU_BYTES_PER_SECOND 20e9

static inline double convi_cpu_seconds(const convi_kernels *kernels, double multiply_adds)
{
    return multiply_adds / (kernels->lanes * 5e9);
}

extern const convi_algorithm convi_cpu_direct, convi_cpu_separable, convi_cpu_fft,
    convi_cpu_general;
extern const convi_algorithm convi_cpu_pool_direct, convi_cpu_pool_planes, convi_cpu_pool_pixels,
    convi_cpu_pool_lines, convi_cpu_pool_blocks, convi_cpu_pool_general;
extern const convi_algorithm convi_cpu_batched, convi_cpu_pool_batched;
extern const convi_algorithm convi_cpu_row_blocks, convi_cpu_pool_row_blocks;
extern const convi_algorithm convi_cpu_gemm, convi_cpu_winograd4, convi_cpu_winograd2;
extern const convi_algorithm convi_cpu_depthwise, convi_cpu_grouped;
extern const convi_algorithm convi_cpu_planar_gemm, convi_cpu_planar_depthwise, convi_cpu_planes;
extern const convi_algorithm *const convi_cpu_convolutions[], *const convi_cpu_poolings[];

convi_op_factory convi_cpu_missing;

extern const convi_score_algorithm convi_cpu_score_fft, convi_cpu_score_direct;
extern const convi_score_algorithm *const convi_cpu_scorers[];

#endif
