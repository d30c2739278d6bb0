/* The engine for Hopper, whose instructions only code for sm_90a has. */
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

/* d = a * the weights at 16 times an address in shared memory, plus d if it `adds`. */
template <int WIDTH>
__device__ __forceinline__ void wgmma(float *d, const float *a, unsigned weights, bool adds)
{
    /* The 128-byte swizzle, and 1024 bytes from 8 filters to the next 8. */
    const uint64_t b = uint64_t(1) << 62 | uint64_t(64) << 32 | (weights + (1 << 16));
    if constexpr (WIDTH == 32)
        CONVI_WGMMA("32", CONVI_FIRST_16, "{%16,%17,%18,%19}, %20", "%21", CONVI_SUMS_16(d));
    else if constexpr (WIDTH == 64)
        CONVI_WGMMA("64", CONVI_FIRST_32, "{%32,%33,%34,%35}, %36", "%37", CONVI_SUMS_16(d),
                    CONVI_SUMS_16(d + 16));
    else
        CONVI_WGMMA("128", CONVI_FIRST_64, "{%64,%65,%66,%67}, %68", "%69", CONVI_SUMS_16(d),
                    CONVI_SUMS_16(d + 16), CONVI_SUMS_16(d + 32), CONVI_SUMS_16(d + 48));
}

/*
 * The warpgroups of a block share only a ring of weights, which thread 0 fills by bulk copies, so
 * one splits its samples or stores its sums while another has the tensor cores. Weights that fit in
 * the ring stay there for all rounds. Split sums restart as mma_engine's do, in slices of filters:
 * two of 64 leave registers for a third warpgroup.
 */
template <int PART_COUNT, int FILTERS, int TEAMS, int SLICE = FILTERS> struct wgmma_engine {
    static constexpr int WIDTH = FILTERS, PARTS = PART_COUNT, MAX_THREADS = 128 * TEAMS;
    static constexpr int STAGES = 4, AHEAD = 2, FLOATS = PARTS * WIDTH * STEP, BYTES = 4 * FLOATS;
    static constexpr int SHARED_FLOATS = STAGES * (FLOATS + 4); /* With two barriers each. */
    static constexpr bool IS_COMPILED = HAS_WGMMA, HAS_ROUNDS = true;
    using operands = tensor_samples<PARTS>;

    const float *weights;
    int steps, turns; /* A turn is a step of any round that takes a stage of its own. */
    int first_turn = 0;

    static __device__ __forceinline__ unsigned stage(unsigned turn)
    {
        return shared_address(shared_weights()) + turn % STAGES * BYTES;
    }
    static __device__ __forceinline__ unsigned filled(unsigned turn)
    {
        return stage(0) + STAGES * BYTES + turn % STAGES * 16;
    }
    static __device__ __forceinline__ unsigned emptied(unsigned turn)
    {
        return filled(turn) + 8;
    }
    static __device__ __forceinline__ void await(unsigned barrier, unsigned turn)
    {
        asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1;"
                     "@!p bra again;}" ::"r"(barrier),
                     "r"(turn / STAGES % 2)
                     : "memory");
    }

    __device__ __forceinline__ wgmma_engine(const float *first, int count, int rounds)
        : weights(first), steps(count), turns(count > STAGES ? count * rounds : count)
    {
        if (threadIdx.x == 0) {
            for (int i = 0; i < STAGES; i++)
                asm volatile(
                    "mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], %2;" ::"r"(
                        filled(i)),
                    "r"(emptied(i)), "r"(blockDim.x / 32)
                    : "memory");
            asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
            for (int step = 0; step < min(steps, STAGES); step++)
                fill(step, step);
        }
        __syncwarp();
    }

    __device__ __forceinline__ void fill(int turn, int step) const
    {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1], %2, [%3];" ::"r"(stage(turn)),
                     "l"(weights + step * FLOATS), "n"(BYTES), "r"(filled(turn))
                     : "memory");
    }

    static __device__ __forceinline__ void multiply_slice(unsigned slice, const operands &given,
                                                          float (&target)[SLICE / 2])
    {
        pin(target);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int i = 0; i < 4 * operands::PRODUCTS; i++)
            wgmma<SLICE>(target, given.operand(i / 4, i % 4),
                         slice + (i / 4 == 1) * WIDTH * 8 + i % 4 * 2, PARTS == 1 || i > 0);
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::
                         : "memory");
        pin(target);
    }

    /* Gives up this step's stage, and refills an earlier one. */
    __device__ __forceinline__ void release(int step) const
    {
        const int turn = first_turn + step, later = turn + AHEAD;
        if (threadIdx.x % 32 == 0)
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(emptied(turn)) : "memory");
        if (threadIdx.x == 0 && later >= STAGES && later < turns) {
            await(emptied(later), later - STAGES);
            fill(later, step + AHEAD < steps ? step + AHEAD : step + AHEAD - steps);
        }
        __syncwarp();
    }

    __device__ __forceinline__ void multiply(int step, operands &given, float (&sums)[WIDTH / 2])
    {
        const int turn = first_turn + step;
        await(filled(turn), turn);
        if constexpr (PARTS == 1) {
            multiply_slice(stage(turn) / 16, given, sums);
            release(step);
        } else {
#pragma unroll
            for (int first = 0; first < WIDTH; first += SLICE) {
                float fresh[SLICE / 2];
#pragma unroll
                for (float &sum : fresh)
                    asm volatile("" : "=f"(sum)); /* Any value will do, and costs nothing. */
                multiply_slice(stage(turn) / 16 + first * 8, given, fresh);
                if (first + SLICE == WIDTH)
                    release(step);
#pragma unroll
                for (int i = 0; i < SLICE / 2; i++)
                    sums[first / 2 + i] += fresh[i];
                pin(sums);
            }
        }
    }

    __device__ __forceinline__ void end_round()
    {
        first_turn += steps > STAGES ? steps : 0;
    }
};

} // namespace convi

#endif
