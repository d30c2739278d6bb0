/* The GEMM main loop for Hopper. Only code compiled for sm_90a has its instructions. */
#ifndef CONVI_CUDA_LAYER_WGMMA_CUH
#define CONVI_CUDA_LAYER_WGMMA_CUH

#include "backend_cuda/layer/mainloop.cuh"

namespace convi
{

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool HAS_WGMMA = true;
#else
constexpr bool HAS_WGMMA = false;
#endif

#define CONVI_ACC_16(d)                                                                            \
    CONVI_ACC_4(d), CONVI_ACC_4((d) + 4), CONVI_ACC_4((d) + 8), CONVI_ACC_4((d) + 12)
#define CONVI_FIRST_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define CONVI_FIRST_32                                                                             \
    CONVI_FIRST_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define CONVI_FIRST_64                                                                             \
    CONVI_FIRST_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"              \
                   ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define CONVI_WGMMA(width, acc, factors, accumulate, ...)                                          \
    asm volatile("{.reg .pred p; setp.ne.b32 p, " accumulate ", 0;"                                \
                 "wgmma.mma_async.sync.aligned.m64n" width "k8.f32.tf32.tf32 {" acc "}, " factors  \
                 ", p, 1, 1;}"                                                                     \
                 : __VA_ARGS__                                                                     \
                 : CONVI_OPERAND(a), "l"(b), "r"(int(adds)))

/* d = a * b, plus d if `adds`. `weights` is b's address in shared memory, divided by 16. */
template <int TILE_N>
__device__ __forceinline__ void wgmma(float *d, const float *a, unsigned weights, bool adds)
{
    /* The matrix descriptor: the 128-byte swizzle, and 1024 bytes between groups of 8 filters. */
    const uint64_t b = uint64_t(1) << 62 | uint64_t(64) << 32 | (weights + (1 << 16));
    if constexpr (TILE_N == 32)
        CONVI_WGMMA("32", CONVI_FIRST_16, "{%16,%17,%18,%19}, %20", "%21", CONVI_ACC_16(d));
    else if constexpr (TILE_N == 64)
        CONVI_WGMMA("64", CONVI_FIRST_32, "{%32,%33,%34,%35}, %36", "%37", CONVI_ACC_16(d),
                    CONVI_ACC_16(d + 16));
    else
        CONVI_WGMMA("128", CONVI_FIRST_64, "{%64,%65,%66,%67}, %68", "%69", CONVI_ACC_16(d),
                    CONVI_ACC_16(d + 16), CONVI_ACC_16(d + 32), CONVI_ACC_16(d + 48));
}

/*
 * The warpgroups of a block share only a multi-stage pipeline of B tiles, which thread 0 fills by
 * bulk copies. So one warpgroup converts its A fragment or runs its epilogue while another uses the
 * tensor cores. B tiles that all fit in the pipeline stay there for every M tile. For 3xTF32, each
 * K tile is summed from zero as in mma_mainloop, SLICE filters at a time: two slices of 64 leave
 * registers for a third warpgroup.
 */
template <int PART_COUNT, int FILTERS, int WARPGROUPS, int SLICE = FILTERS> struct wgmma_mainloop {
    static constexpr int TILE_N = FILTERS, PARTS = PART_COUNT, MAX_THREADS = 128 * WARPGROUPS;
    static constexpr int STAGES = 4, AHEAD = 2, FLOATS = PARTS * TILE_N * TILE_K,
                         BYTES = 4 * FLOATS;
    static constexpr int SHARED_FLOATS = STAGES * (FLOATS + 4); /* With two barriers each. */
    static constexpr bool IS_COMPILED = HAS_WGMMA, IS_PERSISTENT = true;
    using operands = tf32_fragment<PARTS>;

    const float *weights;
    int k_tiles, iterations; /* An iteration is a K tile that is loaded into a stage. */
    int first_iteration = 0;

    static __device__ __forceinline__ unsigned stage(unsigned iteration)
    {
        return shared_address(shared_weights()) + iteration % STAGES * BYTES;
    }
    static __device__ __forceinline__ unsigned full_barrier(unsigned iteration)
    {
        return stage(0) + STAGES * BYTES + iteration % STAGES * 16;
    }
    static __device__ __forceinline__ unsigned empty_barrier(unsigned iteration)
    {
        return full_barrier(iteration) + 8;
    }
    static __device__ __forceinline__ void await(unsigned barrier, unsigned iteration)
    {
        asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1;"
                     "@!p bra again;}" ::"r"(barrier),
                     "r"(iteration / STAGES % 2)
                     : "memory");
    }

    __device__ __forceinline__ wgmma_mainloop(const float *first, int count, int m_tiles)
        : weights(first), k_tiles(count), iterations(count > STAGES ? count * m_tiles : count)
    {
        if (threadIdx.x == 0) {
            for (int i = 0; i < STAGES; i++)
                asm volatile(
                    "mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], %2;" ::"r"(
                        full_barrier(i)),
                    "r"(empty_barrier(i)), "r"(blockDim.x / 32)
                    : "memory");
            asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
            for (int k_tile = 0; k_tile < min(k_tiles, STAGES); k_tile++)
                fill(k_tile, k_tile);
        }
        __syncwarp();
    }

    __device__ __forceinline__ void fill(int iteration, int k_tile) const
    {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1], %2, [%3];" ::"r"(stage(iteration)),
                     "l"(weights + k_tile * FLOATS), "n"(BYTES), "r"(full_barrier(iteration))
                     : "memory");
    }

    static __device__ __forceinline__ void multiply_slice(unsigned slice, const operands &a,
                                                          float (&target)[SLICE / 2])
    {
        fence_operands(target);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int i = 0; i < 4 * operands::PRODUCTS; i++)
            wgmma<SLICE>(target, a.operand(i / 4, i % 4),
                         slice + (i / 4 == 1) * TILE_N * 8 + i % 4 * 2, PARTS == 1 || i > 0);
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::
                         : "memory");
        fence_operands(target);
    }

    /* Releases this K tile's stage, and refills an earlier one. */
    __device__ __forceinline__ void release(int k_tile) const
    {
        const int iteration = first_iteration + k_tile, later = iteration + AHEAD;
        if (threadIdx.x % 32 == 0)
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(empty_barrier(iteration))
                         : "memory");
        if (threadIdx.x == 0 && later >= STAGES && later < iterations) {
            await(empty_barrier(later), later - STAGES);
            fill(later, k_tile + AHEAD < k_tiles ? k_tile + AHEAD : k_tile + AHEAD - k_tiles);
        }
        __syncwarp();
    }

    __device__ __forceinline__ void multiply(int k_tile, operands &a, float (&acc)[TILE_N / 2])
    {
        const int iteration = first_iteration + k_tile;
        await(full_barrier(iteration), iteration);
        if constexpr (PARTS == 1) {
            multiply_slice(stage(iteration) / 16, a, acc);
            release(k_tile);
        } else {
#pragma unroll
            for (int first = 0; first < TILE_N; first += SLICE) {
                float partial[SLICE / 2];
#pragma unroll
                for (float &sum : partial)
                    asm volatile("" : "=f"(sum)); /* Any value will do, and costs nothing. */
                multiply_slice(stage(iteration) / 16 + first * 8, a, partial);
                if (first + SLICE == TILE_N)
                    release(k_tile);
#pragma unroll
                for (int i = 0; i < SLICE / 2; i++)
                    acc[first / 2 + i] += partial[i];
                fence_operands(acc);
            }
        }
    }

    __device__ __forceinline__ void end_tile()
    {
        first_iteration += k_tiles > STAGES ? k_tiles : 0;
    }
};

} // namespace convi

#endif
