/* What the CPU is. Built without instruction-set flags, so it runs anywhere. */
#include "base/arith.h"
#include "base/platform.h"
#include "cpu/cpu.h"
#include "runtime/executor.h"

#include <stdio.h>

#ifdef __x86_64__

#include <cpuid.h>
#include <stdatomic.h>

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

/* One core of Zen gains from streaming stores. One of a Skylake Xeon gains more by prefetching. */
bool convi_cpu_should_stream(double bytes)
{
    __builtin_cpu_init();
    return __builtin_cpu_is("amd") && bytes >= 12e6;
}

/* Rows nearly whole pages apart take Zen 3 up to five times as long. AVX-512 marks later cores. */
bool convi_cpu_streams_alias(uintptr_t bytes_apart)
{
    enum { PAGE = 4096, NEAR = 2 * CONVI_CACHE_LINE - 1 };
    __builtin_cpu_init();
    return !__builtin_cpu_supports("avx512f") && (bytes_apart + NEAR) % PAGE <= 2 * NEAR;
}

bool convi_cpu_has_slow_caches(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_is("intel") && __builtin_cpu_supports("avx512f");
}

/* The family that CPUID reports. Older compilers have no names for the later ones. */
static unsigned cpu_family(void)
{
    static atomic_uint known; /* In a virtual machine, CPUID takes microseconds. */
    unsigned eax, ebx, ecx, edx;
    if (!atomic_load(&known) && __get_cpuid(1, &eax, &ebx, &ecx, &edx)) {
        const unsigned base = eax >> 8 & 0xf;
        atomic_store(&known, base == 0xf ? base + (eax >> 20 & 0xff) : base);
    }
    return atomic_load(&known);
}

/* Zen 4, which is family 19h, multiplies half a vector at a time. */
bool convi_cpu_has_slow_loads(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f") && cpu_family() != 0x19;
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

/* ARM's cores notice a stream of stores by themselves. */
bool convi_cpu_should_stream(double bytes)
{
    (void)bytes;
    return false;
}

bool convi_cpu_streams_alias(uintptr_t bytes_apart)
{
    (void)bytes_apart;
    return false;
}

bool convi_cpu_has_slow_caches(void)
{
    return false;
}

bool convi_cpu_has_slow_loads(void)
{
    return false;
}

#endif

void convi_cpu_spell_features(unsigned features, char *text, size_t size)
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
    convi_cpu_spell_features(convi_cpu_features(), info->features, sizeof info->features);
    info->memory_bytes = convi_system_memory_bytes();

    int threads = 1;
    const conv_status status = convi_resolve_threads(0, &threads);
    info->compute_units = threads;
    return status;
}
