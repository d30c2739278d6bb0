/**
 * What this build and this machine can run.
 *
 * Back ends go by name: "scalar", "avx2", "avx512" and "neon" are CPU kernels; "openmp" is the
 * best of those on OpenMP's threads; "cuda" and "opencl" are devices with memory of their own.
 * Three more names leave the choice to conv: "cpu" and "gpu" mean the best of their kind, and
 * "auto" is resolved by conv_backend_choose(). An OpenCL device that is no GPU is never "gpu".
 *
 * Every function here may be called from any thread.
 */
#ifndef CONV_BACKEND_H
#define CONV_BACKEND_H

#include <conv/status.h>

#include <stddef.h>
#include <stdint.h>

typedef struct conv_backend_info {
    size_t struct_size;
    int built;
    int available;
    int is_gpu; /**< Known only for a back end that is built. */
    int device_count;
    char reason[512]; /**< Why it is not available; empty if it is. */
} conv_backend_info;

typedef struct conv_device_info {
    size_t struct_size;
    char name[128];
    char platform[128];    /**< The CPU's architecture, or the GPU's driver. */
    char features[256];    /**< Words separated by spaces, such as "avx2 fma" or "sm_90". */
    int64_t memory_bytes;  /**< 0 if unknown. */
    int64_t compute_units; /**< A CPU's default thread count; a GPU's multiprocessors. */
    int is_gpu;
    int platform_index; /**< For conv_platform_query(), where the back end has platforms. */
} conv_device_info;

/** One installed driver. The texts are valid for the life of the process. */
typedef struct conv_platform_info {
    size_t struct_size;
    const char *name, *vendor, *version, *profile;
    const char *extensions; /**< Separated by spaces. */
} conv_platform_info;

/** The size of a piece of work, for conv_backend_choose(). conv_desc_job() fills one in. */
typedef struct conv_job {
    size_t struct_size;
    double flops;     /**< Over all the runs that will share one context. */
    double bytes;     /**< Read and written, likewise. */
    int on_device;    /**< Nonzero if any of the data is in device memory. */
    int threads;      /**< What a CPU context would be given; 0 for the default. */
    double f64_share; /**< The part of `flops`, from 0 to 1, that is computed in f64. */
} conv_job;

/* clang-format off */
#define CONV_BACKEND_INFO_INIT {sizeof(conv_backend_info), 0, 0, 0, 0, {0}}
#define CONV_DEVICE_INFO_INIT {sizeof(conv_device_info), {0}, {0}, {0}, 0, 0, 0, 0}
#define CONV_PLATFORM_INFO_INIT {sizeof(conv_platform_info), NULL, NULL, NULL, NULL, NULL}
#define CONV_JOB_INIT {sizeof(conv_job), 0, 0, 0, 0, 0}
/* clang-format on */

/** The name of back end 0, 1, ..., built or not; NULL past the last. */
CONV_API const char *conv_backend_name(int index);

/**
 * Says whether a back end can be used here, or why not. Asking about a GPU loads its driver.
 *
 * @retval CONV_OK            Also for a back end that is not available.
 * @retval CONV_ERR_ARGUMENT  No back end has this name.
 */
CONV_API conv_status conv_backend_query(const char *backend, conv_backend_info *info);

/**
 * Describes device 0, 1, ... of a back end. The CPU is device 0 of "cpu".
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT     No back end has this name.
 * @retval CONV_ERR_UNAVAILABLE  The back end is not available, or has no such device.
 */
CONV_API conv_status conv_device_query(const char *backend, int device, conv_device_info *info);

/**
 * Describes platform 0, 1, ... of a back end, with devices or not. Only "opencl" has any.
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT     No back end has this name.
 * @retval CONV_ERR_UNAVAILABLE  The back end has no such platform.
 */
CONV_API conv_status conv_platform_query(const char *backend, int platform,
                                         conv_platform_info *info);

/**
 * Picks where a job finishes first, counting the transfers and the GPU's start-up, so a small job
 * on host data never touches a driver. CONV_BACKEND in the environment overrules the estimate.
 *
 * @param backend  Receives a name for conv_context_options, valid for the life of the process.
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT  A pointer is NULL, or CONV_BACKEND or CONV_THREADS is malformed.
 */
CONV_API conv_status conv_backend_choose(const conv_job *job, const char **backend);

#endif
