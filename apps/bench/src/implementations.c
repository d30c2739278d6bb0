/* The table of implementations that this build can time. */
#include "implementations.h"

const implementation implementations[] = {
    {"conv_cpu", &conv_driver, "cpu", false},
    {"conv_avx512", &conv_driver, "avx512", false},
    {"conv_avx2", &conv_driver, "avx2", false},
    {"conv_neon", &conv_driver, "neon", false},
    {"conv_scalar", &conv_driver, "scalar", false},
#ifdef BENCH_HAS_OPENCV
    {"opencv", &opencv_driver, "cpu", false},
#endif
#ifdef BENCH_HAS_ONEDNN
    {"onednn", &onednn_driver, "cpu", false},
#endif
#ifdef BENCH_HAS_XNNPACK
    {"xnnpack", &xnnpack_driver, "cpu", false},
#endif
    {"copy_cpu", &copy_driver, "cpu", false},
#ifdef BENCH_HAS_CUDA
    {"conv_cuda", &conv_driver, "cuda", true},
    {"copy_cuda", &copy_driver, "cuda", true},
#endif
#ifdef BENCH_HAS_OPENCL
    {"conv_opencl", &conv_driver, "opencl", true},
#endif
#ifdef BENCH_HAS_OPENCV
    {"opencv_umat", &opencv_umat_driver, "cpu", false},
#endif
#ifdef BENCH_HAS_CUDNN
    {"cudnn", &cudnn_driver, "cuda", true},
#endif
#ifdef BENCH_HAS_NPP
    {"npp", &npp_driver, "cuda", true},
#endif
};

const int implementation_count = sizeof implementations / sizeof *implementations;

bool implementation_applies(const implementation *impl, const workload *w, int threads)
{
    for (int candidate = 0; candidate < impl->driver->candidate_count; candidate++)
        if (impl->driver->applies(w, threads, candidate))
            return true;
    return false;
}

const char *const cpu_backends[CPU_BACKEND_COUNT] = {"cpu", "avx512", "avx2", "neon", "scalar"};

int cpu_thread_counts(const char *backend, int threads[MAX_THREAD_COUNTS])
{
    conv_device_info cpu = CONV_DEVICE_INFO_INIT;
    if (conv_device_query(backend, 0, &cpu) != CONV_OK)
        return 0;
    threads[0] = 1;
    threads[1] = 2;
    threads[2] = (int)cpu.compute_units;
    return cpu.compute_units > 2 ? 3 : 2;
}
