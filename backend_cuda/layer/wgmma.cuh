/* The engine for Hopper, whose instructions only code for sm_90a has. */
#ifndef CONVI_CUDA_LAYER_WGMMA_CUH
#define CONVI_CUDA_LAYER_WGMMA_CUH

#include "engines.cuh"

namespace convi
{

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool HAS_WGMMA = true;
#else
constexpr bool HAS_WGMMA = false;
#endif

#define CONVI_SUMS_16(d)                                                                           \
    CONVI_SUMS_4(d), CONVI_SUMS_4((d) + 4), CONVI_SUMS_4((d) + 8), CONVI_SUMS_4((d) + 12)
#define CONVI_FIRST_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define CONVI_FIRST_32                                                                             \
    CONVI_FIRST_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define CONVI_FIRST_64                                                                             \
    CONVI_FIRST_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"              \
                   ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define CONVI_WGMMA(width, sums, factors, accumulate, ...)                                         \
    asm volatile("{.reg .pred p; setp.ne.b32 p, " accumulate ", 0;"                                \
                 "wgmma.mma_async.sync.aligned.m64n" width "k8.f32.tf32.tf32 {" sums "}, " factors \
                 ", p, 1, 1;}"                                                                     \
                 : __VA_ARGS__                                                                     \
                 : CONVI_OPERAND(a), "l"(b), "r"(int(adds)))

/* d = a * the weights at an address in shared memory, plus d if it `adds`. */
template <int WIDTH>
__device__ __forceinline__ void wgmma(float *d, const float *a, unsigned weights, bool adds)
{
    /* The 128-byte swizzle, and 1024 bytes from 8 filters to the next 8. */
    const uint64_t b = uint64_t(1) << 62 | uint64_t(64) << 32 | 1 << 16 | weights >> 4;
    if constexpr (WIDTH == 32)
        CONVI_WGMMA("32", CONVI_FIRST_16, "{%16,%17,%18,%19}, %20", "%21", CONVI_SUMS_16(d));
    else if constexpr (WIDTH == 64)
        CONVI_WGMMA("64", CONVI_FIRST_32, "{%32,%33,%34,%35}, %36", "%37", CONVI_SUMS_16(d),
                    CONVI_SUMS_16(d + 16));
    else
        CONVI_WGMMA("128", CONVI_FIRST_64, "{%64,%65,%66,%67}, %68", "%69", CONVI_SUMS_16(d),
                    CONVI_SUMS_16(d + 16), CONVI_SUMS_16(d + 32), CONVI_SUMS_16(d + 48));
}

/* Keeps the compiler from moving uses of these registers across this point. */
template <int COUNT> __device__ __forceinline__ void pin(float (&values)[COUNT])
{
#pragma unroll
    for (float &value : values)
        asm volatile("" : "+f"(value)::"memory");
}

/*
 * The warpgroups of a block share only a ring of weights, which thread 0 fills by bulk copies, so
 * one splits its samples while another has the tensor cores. Split sums restart as mma_engine's do.
 */
template <int PART_COUNT, int FILTERS> struct wgmma_engine {
    static constexpr int WIDTH = FILTERS, PARTS = PART_COUNT;
    static constexpr int MOST_THREADS = WIDTH * PARTS == 256 ? 256 : 512;
    static constexpr int STAGES = 4, AHEAD = 2, FLOATS = PARTS * WIDTH * STEP, BYTES = 4 * FLOATS;
    static constexpr int SHARED_FLOATS = STAGES * (FLOATS + 4); /* With two barriers each. */
    static constexpr bool IS_COMPILED = HAS_WGMMA;
    using operands = tensor_samples<PARTS>;

    const float *weights;
    int steps;
    float fresh[WIDTH / 2] = {};

    static __device__ __forceinline__ unsigned stage(unsigned step)
    {
        return shared_address(shared_weights()) + step % STAGES * BYTES;
    }
    static __device__ __forceinline__ unsigned filled(unsigned step)
    {
        return stage(0) + STAGES * BYTES + step % STAGES * 16;
    }
    static __device__ __forceinline__ unsigned emptied(unsigned step)
    {
        return filled(step) + 8;
    }
    static __device__ __forceinline__ void await(unsigned barrier, unsigned step)
    {
        asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1;"
                     "@!p bra again;}" ::"r"(barrier),
                     "r"(step / STAGES % 2)
                     : "memory");
    }

    __device__ __forceinline__ wgmma_engine(const float *first, int count)
        : weights(first), steps(count)
    {
        if (threadIdx.x == 0) {
            for (int i = 0; i < STAGES; i++)
                asm volatile(
                    "mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], %2;" ::"r"(
                        filled(i)),
                    "r"(emptied(i)), "r"(blockDim.x / 32)
                    : "memory");
            asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
            for (int step = 0; step < AHEAD; step++)
                fill(step);
        }
        __syncwarp();
    }

    __device__ __forceinline__ void fill(int step) const
    {
        if (step >= steps)
            return;
        if (step >= STAGES)
            await(emptied(step), step - STAGES);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1], %2, [%3];" ::"r"(stage(step)),
                     "l"(weights + step * FLOATS), "n"(BYTES), "r"(filled(step))
                     : "memory");
    }

    __device__ __forceinline__ void multiply(int step, operands &given, float (&sums)[WIDTH / 2])
    {
        auto &target = PARTS == 2 ? fresh : sums;
        pin(given.high);
        if constexpr (PARTS == 2)
            pin(given.low);
        await(filled(step), step);
        pin(target);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int i = 0; i < 4 * operands::PRODUCTS; i++)
            wgmma<WIDTH>(target, given.operand(i / 4, i % 4),
                         stage(step) + (i / 4 == 1) * WIDTH * 128 + i % 4 * 32,
                         PARTS == 1 || i > 0);
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::
                         : "memory");
        pin(target);
        if (threadIdx.x % 32 == 0)
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(emptied(step)) : "memory");
        if (threadIdx.x == 0)
            fill(step + AHEAD);
        __syncwarp();
        if constexpr (PARTS == 2) {
#pragma unroll
            for (int i = 0; i < WIDTH / 2; i++)
                sums[i] += fresh[i];
        }
    }
};

} // namespace convi

#endif
