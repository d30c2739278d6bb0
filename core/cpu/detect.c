/* Identifies the CPU. This file is built without instruction-set flags, so it runs on any. */
#include "base/arith.h"
#include "base/platform.h"
#include "cpu/cpu.h"
#include "runtime/executor.h"

#include <stdio.h>

#ifdef __x86_64__

#include <cpuid.h>

#define ARCHITECTURE "x86-64"

/* The compiler's runtime asks CPUID and XGETBV once, and keeps the answers. */
unsigned convi_cpu_features(void)
{
    __builtin_cpu_init();
    return (__builtin_cpu_supports("avx2") ? CONVI_CPU_AVX2 : 0) |
           (__builtin_cpu_supports("fma") ? CONVI_CPU_FMA : 0) |
           (__builtin_cpu_supports("avx512f") ? CONVI_CPU_AVX512F : 0) |
           (__builtin_cpu_supports("avx512bw") ? CONVI_CPU_AVX512BW : 0) |
           (__builtin_cpu_supports("avx512dq") ? CONVI_CPU_AVX512DQ : 0) |
           (__builtin_cpu_supports("avx512vl") ? CONVI_CPU_AVX512VL : 0);
}

/* The family that CPUID reports. Older compilers have no names for the later ones. */
static unsigned cpu_family(void)
{
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx))
        return 0;
    const unsigned base = eax >> 8 & 0xf;
    return base == 0xf ? base + (eax >> 20 & 0xff) : base;
}

convi_uarch convi_cpu_uarch(void)
{
    enum { ZEN3_AND_ZEN4_FAMILY = 0x19 };
    const bool has_avx512 = convi_cpu_features() & CONVI_CPU_AVX512F;
    if (__builtin_cpu_is("intel") && has_avx512)
        return CONVI_UARCH_SKYLAKE_SERVER;
    if (!__builtin_cpu_is("amd"))
        return CONVI_UARCH_GENERIC;
    if (!has_avx512)
        return CONVI_UARCH_ZEN;
    return cpu_family() == ZEN3_AND_ZEN4_FAMILY ? CONVI_UARCH_ZEN4 : CONVI_UARCH_ZEN5;
}

#else

#if defined(__aarch64__)
#define ARCHITECTURE "aarch64"
#elif defined(__arm__)
#define ARCHITECTURE "arm"
#else
#define ARCHITECTURE "other"
#endif

unsigned convi_cpu_features(void)
{
    return convi_system_has_neon() ? CONVI_CPU_NEON : 0;
}

convi_uarch convi_cpu_uarch(void)
{
    return CONVI_UARCH_GENERIC;
}

#endif

void convi_cpu_format_features(unsigned features, char *text, size_t size)
{
    static const struct {
        unsigned bit;
        const char *name;
    } names[] = {
        {CONVI_CPU_AVX2, "avx2"},         {CONVI_CPU_FMA, "fma"},
        {CONVI_CPU_AVX512F, "avx512f"},   {CONVI_CPU_AVX512BW, "avx512bw"},
        {CONVI_CPU_AVX512DQ, "avx512dq"}, {CONVI_CPU_AVX512VL, "avx512vl"},
        {CONVI_CPU_NEON, "neon"},
    };
    size_t used = 0;
    text[0] = '\0';
    for (int i = 0; i < CONVI_COUNT(names) && used < size; i++)
        if (features & names[i].bit)
            used += snprintf(text + used, size - used, "%s%s", used ? " " : "", names[i].name);
}

conv_status convi_cpu_describe(int index, conv_device_info *info)
{
    (void)index;
    snprintf(info->name, sizeof info->name, "%s", ARCHITECTURE " CPU");
    convi_system_cpu_name(info->name, sizeof info->name);
    snprintf(info->platform, sizeof info->platform, "%s", ARCHITECTURE);
    convi_cpu_format_features(convi_cpu_features(), info->features, sizeof info->features);
    info->memory_bytes = convi_system_memory_bytes();

    int threads = 1;
    const conv_status status = convi_resolve_threads(0, &threads);
    info->compute_units = threads;
    return status;
}
