/* Chooses between the CPU and a GPU by estimating where a job finishes first, without loading a
 * driver. */
#include "api/backends.h"
#include "base/error.h"
#include "cpu/cpu.h"
#include "runtime/executor.h"

/* A modest desktop GPU that is fed from pageable memory, so that a wrong guess favours the CPU. */
static const double GPU_FLOPS = 5e12, GPU_F64_SLOWDOWN = 32, LINK_BYTES_PER_SECOND = 6e9;
/* The time to load the driver, once for each process, and to page-lock staging buffers, once for
 * each job. */
static const double GPU_START_SECONDS = 0.5, GPU_JOB_SECONDS = 0.02;

double convi_job_cpu_seconds(const conv_job *job, int threads)
{
    const convi_kernels *kernels = convi_best_kernels()->backend->kernels;
    const double arithmetic =
        convi_cpu_seconds(kernels, job->flops * (1 + job->f64_share) / 2) / threads;
    return fmax(arithmetic, job->bytes / CONVI_CPU_BYTES_PER_SECOND);
}

static double gpu_seconds(const conv_job *job)
{
    return (convi_gpu_started() ? 0 : GPU_START_SECONDS) + GPU_JOB_SECONDS +
           fmax(job->flops * (1 + (GPU_F64_SLOWDOWN - 1) * job->f64_share) / GPU_FLOPS,
                job->bytes / LINK_BYTES_PER_SECOND);
}

conv_status conv_backend_choose(const conv_job *job, const char **backend)
{
    if (!job || !backend)
        return convi_fail_null(job ? "the pointer to the back end" : "the job");
    conv_job known = CONV_JOB_INIT;
    int threads = 1;
    conv_status status = convi_struct_read("conv_job", job, &known, sizeof known);
    if (status == CONV_OK)
        status = convi_resolve_threads(known.threads, &threads);
    if (status == CONV_OK)
        status = convi_backend_from_environment(backend);
    if (status != CONV_OK || *backend)
        return status;

    const convi_backend_entry *gpu;
    const bool use_gpu =
        known.on_device ||
        (gpu_seconds(&known) < convi_job_cpu_seconds(&known, threads) &&
         convi_backend_resolve("gpu", &gpu) == CONV_OK &&
         (known.f64_share == 0 || convi_backend_device(gpu->backend)->has_tiled_f64));
    *backend = use_gpu ? "gpu" : "cpu";
    return CONV_OK;
}
