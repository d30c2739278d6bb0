/*
 * Ways to multiply a step of samples by a step of weights. A warp has 16 pixels and WIDTH filters.
 * Lane 4 g + q sums, for pixels g and g + 8, quad q of every 16 filters.
 */
#ifndef CONVI_CUDA_LAYER_MAINLOOP_CUH
#define CONVI_CUDA_LAYER_MAINLOOP_CUH

#include "backend_cuda/layer/im2col.cuh"

namespace convi
{

/* Where the sums hold a channel of a quad; this is the tensor cores' order. */
__device__ constexpr int sum_index(int quad, int row, int channel)
{
    return 8 * quad + 2 * row + channel / 2 * 4 + channel % 2;
}

constexpr float LARGEST_TF32 = 0x1.ffcp127F;

/* For values up to LARGEST_TF32. */
__host__ __device__ __forceinline__ float round_to_tf32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + 0x1000) & 0xffffe000;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/*
 * Always finite, so that an infinity lands in the low part alone. There it meets only the weight's
 * high part, and not a low part of 0 or of the other sign, which would make a NaN of it.
 */
__host__ __device__ __forceinline__ float high_part(float value)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 860
    asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(value) : "f"(LARGEST_TF32));
    return round_to_tf32(value);
#else
    return round_to_tf32(value < -LARGEST_TF32  ? -LARGEST_TF32
                         : value < LARGEST_TF32 ? value
                                                : LARGEST_TF32);
#endif
}

/*
 * The place of a weight in one part of a step, for tensor cores: a row of 32 terms per filter, in
 * the 128-byte swizzle. Terms and filters are so ordered that each thread ends up with whole quads.
 */
inline int tensor_place(int filter, int term)
{
    const int row = filter / 16 * 16 + filter / 2 % 2 * 8 + filter / 4 % 4 * 2 + filter % 2;
    const int column = term / 16 * 16 + term % 4 * 4 + term / 4 % 4;
    return row * STEP + (column ^ row % 8 * 4);
}

/* Keeps the compiler from moving uses of these registers across this point. */
template <int COUNT> __device__ __forceinline__ void pin(float (&values)[COUNT])
{
#pragma unroll
    for (float &value : values)
        asm volatile("" : "+f"(value)::"memory");
}

/*
 * Samples as four operands of 8 terms. With two PARTS, each value is high + low, both TF32, and a
 * product is low * high + high * low + high * high, which is as good as f32.
 */
template <int PARTS> struct tensor_samples {
    static constexpr int PRODUCTS = PARTS == 2 ? 3 : 1;
    float high[16], low[16];

    __device__ __forceinline__ explicit tensor_samples(samples given)
    {
#pragma unroll
        for (int i = 0; i < 16; i++) {
            const float value = lane(given.quads[i % 2][i / 8], i / 2 % QUAD);
            if constexpr (PARTS == 2) {
                high[i] = high_part(value);
                low[i] = value - high[i];
            } else {
                unsigned bits;
                asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
                high[i] = __uint_as_float(bits);
            }
        }
        pin(high); /* Before the next samples are read into the same registers. */
        if constexpr (PARTS == 2)
            pin(low);
    }

    /* The small products come first. Only product 1 takes the weights' low part. */
    __device__ __forceinline__ const float *operand(int product, int index) const
    {
        return (PARTS == 2 && product == 0 ? low : high) + 4 * index;
    }
};

#define CONVI_OPERAND(a)                                                                           \
    "r"(__float_as_uint((a)[0])), "r"(__float_as_uint((a)[1])), "r"(__float_as_uint((a)[2])),      \
        "r"(__float_as_uint((a)[3]))
#define CONVI_SUMS_4(d) "+f"((d)[0]), "+f"((d)[1]), "+f"((d)[2]), "+f"((d)[3])

__device__ __forceinline__ float4 *shared_weights()
{
    extern __shared__ __align__(1024) float4 stages[];
    return stages;
}

__device__ __forceinline__ unsigned shared_address(const void *at)
{
    return unsigned(__cvta_generic_to_shared(at));
}

/* Two stages of weights in shared memory: all threads fill one while they read the other. */
template <int FLOATS> struct weight_pair {
    static constexpr int QUADS = FLOATS / QUAD, SHARED_FLOATS = 2 * FLOATS;
    static constexpr bool HAS_ROUNDS = false;
    const float4 *weights;
    int steps;

    __device__ __forceinline__ weight_pair(const float *first, int count, int /*rounds*/)
        : weights(reinterpret_cast<const float4 *>(first)), steps(count)
    {
        fill(0);
    }

    __device__ __forceinline__ void fill(int step) const
    {
        float4 *stage = shared_weights() + step % 2 * QUADS;
        for (int i = threadIdx.x; i < QUADS; i += blockDim.x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
            asm volatile(
                "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(stage + i)),
                "l"(weights + step * QUADS + i)
                : "memory");
#else
            stage[i] = __ldg(weights + step * QUADS + i);
#endif
        }
    }

    __device__ __forceinline__ const float4 *take(int step) const
    {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
        asm volatile("cp.async.wait_all;" ::: "memory");
#endif
        __syncthreads();
        if (step + 1 < steps)
            fill(step + 1);
        return shared_weights() + step % 2 * QUADS;
    }
};

/* Plain f32, for any GPU. A step of weights is [term][filter]. */
struct fma_engine : weight_pair<64 * STEP> {
    static constexpr int WIDTH = 64, PARTS = 1, MAX_THREADS = 384;
    static constexpr bool IS_COMPILED = true;
    using operands = samples;
    using weight_pair::weight_pair;

    __device__ __forceinline__ void multiply(int step, operands &given, float (&sums)[WIDTH / 2])
    {
        const float4 *stage = take(step) + threadIdx.x % 4;
        float4 fresh[2][WIDTH / 16] = {};
#pragma unroll 1
        for (int owner = 0; owner < 4; owner++, stage += WIDTH)
#pragma unroll
            for (int i = 0; i < 2 * QUAD; i++)
#pragma unroll
                for (int r = 0; r < 2; r++) {
                    const float sample =
                        __shfl_sync(~0U, lane(given.quads[r][i / QUAD], i % QUAD), owner, 4);
                    const float4 *row = stage + (i / QUAD * 16 + i % QUAD) * (WIDTH / QUAD);
#pragma unroll
                    for (int quad = 0; quad < WIDTH / 16; quad++)
                        multiply_add(fresh[r][quad], spread(sample), row[4 * quad]);
                }
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i++)
            sums[sum_index(i / 8, i / 4 % 2, i % 4)] += lane(fresh[i / 4 % 2][i / 8], i % 4);
    }
};

/*
 * mma.sync, from sm_80 on. Tensor cores truncate as they add, so that errors grow with the length
 * of a sum: each step is summed afresh, and added to the rest in ordinary f32.
 */
template <int PART_COUNT> struct mma_engine : weight_pair<PART_COUNT * 64 * STEP> {
    static constexpr int WIDTH = 64, PARTS = PART_COUNT, MAX_THREADS = 384;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    static constexpr bool IS_COMPILED = true;
#else
    static constexpr bool IS_COMPILED = false;
#endif
    using operands = tensor_samples<PARTS>;
    using weight_pair<PARTS * WIDTH * STEP>::weight_pair;

    __device__ __forceinline__ void multiply(int step, operands &given, float (&sums)[WIDTH / 2])
    {
        const unsigned id = threadIdx.x % 32;
        const unsigned row = shared_address(this->take(step)) + (id % 8 + id / 16 * 8) * 128;
#pragma unroll
        for (int quad = 0; quad < WIDTH / 16; quad++) {
            float fresh[8] = {};
            unsigned weights[PARTS][4][4];
#pragma unroll
            for (int i = 0; i < 4 * PARTS; i++) {
                unsigned *b = weights[i / 4][i % 4];
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                             : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                             : "r"(row + (i / 4 * WIDTH + 16 * quad) * 128 +
                                   ((i % 4 * 2 + id / 8 % 2) ^ id % 8) * 16)
                             : "memory");
            }
#pragma unroll
            for (int i = 0; i < 8 * operands::PRODUCTS; i++) {
                const int product = i / 8, index = i / 2 % 4, half = i % 2;
                const unsigned *b = weights[product == 1][index] + 2 * half;
                asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, "
                    "{%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                    : CONVI_SUMS_4(fresh + 4 * half)
                    : CONVI_OPERAND(given.operand(product, index)), "r"(b[0]), "r"(b[1]));
            }
#pragma unroll
            for (int i = 0; i < 8; i++)
                sums[8 * quad + i] += fresh[i];
        }
    }
};

} // namespace convi

#endif
