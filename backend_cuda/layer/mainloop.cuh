/*
 * The GEMM main loops that multiply one K tile: FMA and mma.sync here, and wgmma in wgmma.cuh. A
 * warp computes 16 pixels (M) by TILE_N filters (N). Lane 4 g + q accumulates rows g and g + 8, and
 * the q-th float4 of every 16 filters.
 */
#ifndef CONVI_CUDA_LAYER_MAINLOOP_CUH
#define CONVI_CUDA_LAYER_MAINLOOP_CUH

#include "backend_cuda/layer/im2col.cuh"

namespace convi
{

/* The index of an accumulator in the tensor cores' fragment layout. */
__device__ constexpr int acc_index(int vector, int row, int channel)
{
    return 8 * vector + 2 * row + channel / 2 * 4 + channel % 2;
}

constexpr float MAX_TF32 = 0x1.ffcp127F;

/* For values up to MAX_TF32. */
__host__ __device__ __forceinline__ float round_to_tf32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + 0x1000) & 0xffffe000;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/*
 * The TF32 part of a value. It is always finite, so that an infinity lands in the low part alone.
 * There it meets only the weight's high part, and not a low part of 0 or of the other sign, which
 * would give NaN.
 */
__host__ __device__ __forceinline__ float high_part(float value)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 860
    asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(value) : "f"(MAX_TF32));
    return round_to_tf32(value);
#else
    return round_to_tf32(value < -MAX_TF32 ? -MAX_TF32 : value < MAX_TF32 ? value : MAX_TF32);
#endif
}

/*
 * A weight's index in a B tile for tensor cores: a row of TILE_K for each filter, in the 128-byte
 * swizzle. K and N are permuted so that each thread loads and stores whole float4s.
 */
inline int swizzled_index(int filter, int term)
{
    const int row = filter / 16 * 16 + filter / 2 % 2 * 8 + filter / 4 % 4 * 2 + filter % 2;
    const int column = term / 16 * 16 + term % 4 * 4 + term / 4 % 4;
    return row * TILE_K + (column ^ row % 8 * 4);
}

/* Keeps the compiler from moving uses of these registers across this point. */
template <int COUNT> __device__ __forceinline__ void fence_operands(float (&values)[COUNT])
{
#pragma unroll
    for (float &value : values)
        asm volatile("" : "+f"(value)::"memory");
}

/*
 * The A fragment as four k8 operands. Two PARTS give 3xTF32: each value is high + low, and a
 * product is low * high + high * low + high * high, which is as accurate as f32.
 */
template <int PARTS> struct tf32_fragment {
    static constexpr int PRODUCTS = PARTS == 2 ? 3 : 1;
    float high[16], low[16];

    __device__ __forceinline__ explicit tf32_fragment(a_fragment a)
    {
#pragma unroll
        for (int i = 0; i < 16; i++) {
            const float value = lane(a.vectors[i % 2][i / 8], i / 2 % VECTOR);
            if constexpr (PARTS == 2) {
                high[i] = high_part(value);
                low[i] = value - high[i];
            } else {
                unsigned bits;
                asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
                high[i] = __uint_as_float(bits);
            }
        }
        fence_operands(high); /* Before the next samples are read into the same registers. */
        if constexpr (PARTS == 2)
            fence_operands(low);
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
#define CONVI_ACC_4(d) "+f"((d)[0]), "+f"((d)[1]), "+f"((d)[2]), "+f"((d)[3])

__device__ __forceinline__ float4 *shared_weights()
{
    extern __shared__ __align__(1024) float4 stages[];
    return stages;
}

__device__ __forceinline__ unsigned shared_address(const void *at)
{
    return unsigned(__cvta_generic_to_shared(at));
}

/* A double buffer of B tiles in shared memory: all threads fill one while they read the other. */
template <int FLOATS> struct double_buffer {
    static constexpr int VECTORS = FLOATS / VECTOR, SHARED_FLOATS = 2 * FLOATS;
    static constexpr bool IS_PERSISTENT = false;
    const float4 *weights;
    int k_tiles;

    __device__ __forceinline__ double_buffer(const float *first, int count, int /*m_tiles*/)
        : weights(reinterpret_cast<const float4 *>(first)), k_tiles(count)
    {
        fill(0);
    }

    __device__ __forceinline__ void fill(int k_tile) const
    {
        float4 *stage = shared_weights() + k_tile % 2 * VECTORS;
        for (int i = threadIdx.x; i < VECTORS; i += blockDim.x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
            asm volatile(
                "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(stage + i)),
                "l"(weights + k_tile * VECTORS + i)
                : "memory");
#else
            stage[i] = __ldg(weights + k_tile * VECTORS + i);
#endif
        }
    }

    __device__ __forceinline__ const float4 *acquire(int k_tile) const
    {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
        asm volatile("cp.async.wait_all;" ::: "memory");
#endif
        __syncthreads();
        if (k_tile + 1 < k_tiles)
            fill(k_tile + 1);
        return shared_weights() + k_tile % 2 * VECTORS;
    }
};

/* The main loop in plain f32, for any GPU. A B tile is [k][filter]. */
struct fma_mainloop : double_buffer<64 * TILE_K> {
    static constexpr int TILE_N = 64, PARTS = 1, MAX_THREADS = 384;
    static constexpr bool IS_COMPILED = true;
    using operands = a_fragment;
    using double_buffer::double_buffer;

    __device__ __forceinline__ void multiply(int k_tile, operands &a, float (&acc)[TILE_N / 2])
    {
        const float4 *stage = acquire(k_tile) + threadIdx.x % 4;
        float4 partial[2][TILE_N / 16] = {};
#pragma unroll 1
        for (int owner = 0; owner < 4; owner++, stage += TILE_N)
#pragma unroll
            for (int i = 0; i < 2 * VECTOR; i++)
#pragma unroll
                for (int r = 0; r < 2; r++) {
                    const float sample =
                        __shfl_sync(~0U, lane(a.vectors[r][i / VECTOR], i % VECTOR), owner, 4);
                    const float4 *row = stage + (i / VECTOR * 16 + i % VECTOR) * (TILE_N / VECTOR);
#pragma unroll
                    for (int vector = 0; vector < TILE_N / 16; vector++)
                        multiply_add(partial[r][vector], broadcast(sample), row[4 * vector]);
                }
#pragma unroll
        for (int i = 0; i < TILE_N / 2; i++)
            acc[acc_index(i / 8, i / 4 % 2, i % 4)] += lane(partial[i / 4 % 2][i / 8], i % 4);
    }
};

/*
 * The main loop on mma.sync, from sm_80 on. Tensor cores truncate as they add, so their error grows
 * with K. Each K tile is therefore summed from zero, and added to the accumulators in ordinary f32.
 */
template <int PART_COUNT> struct mma_mainloop : double_buffer<PART_COUNT * 64 * TILE_K> {
    static constexpr int TILE_N = 64, PARTS = PART_COUNT, MAX_THREADS = 384;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    static constexpr bool IS_COMPILED = true;
#else
    static constexpr bool IS_COMPILED = false;
#endif
    using operands = tf32_fragment<PARTS>;
    using double_buffer<PARTS * TILE_N * TILE_K>::double_buffer;

    __device__ __forceinline__ void multiply(int k_tile, operands &a, float (&acc)[TILE_N / 2])
    {
        const unsigned id = threadIdx.x % 32;
        const unsigned row = shared_address(this->acquire(k_tile)) + (id % 8 + id / 16 * 8) * 128;
#pragma unroll
        for (int vector = 0; vector < TILE_N / 16; vector++) {
            float partial[8] = {};
            unsigned weights[PARTS][4][4];
#pragma unroll
            for (int i = 0; i < 4 * PARTS; i++) {
                unsigned *b = weights[i / 4][i % 4];
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                             : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                             : "r"(row + (i / 4 * TILE_N + 16 * vector) * 128 +
                                   ((i % 4 * 2 + id / 8 % 2) ^ id % 8) * 16)
                             : "memory");
            }
#pragma unroll
            for (int i = 0; i < 8 * operands::PRODUCTS; i++) {
                const int product = i / 8, index = i / 2 % 4, half = i % 2;
                const unsigned *b = weights[product == 1][index] + 2 * half;
                asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, "
                    "{%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                    : CONVI_ACC_4(partial + 4 * half)
                    : CONVI_OPERAND(a.operand(product, index)), "r"(b[0]), "r"(b[1]));
            }
#pragma unroll
            for (int i = 0; i < 8; i++)
                acc[8 * vector + i] += partial[i];
        }
    }
};

} // namespace convi

#endif
