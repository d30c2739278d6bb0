/* What the kernels in gpu/rank need from CUDA, and those kernels' code for each size of sample. */
#ifndef CONVI_CUDA_RANK_KERNELS_CUH
#define CONVI_CUDA_RANK_KERNELS_CUH

#include "backend_cuda/portable.cuh"
#include "backend_cuda/runtime/launch.cuh"
#include "backend_cuda/view.cuh"

#include <type_traits>

#define SLOT
#define OUT_OF_LINE INLINE
#define GROUP int(blockDim.x)
#define AWAIT_INPUT await_previous_kernel

namespace convi::rank
{

constexpr int MAX_GROUP = 512;

struct operands {
    const void *in;
    void *out;
    const void *residual, *constants;
    char *workspace;
};

using kernel_pointer = void (*)(convi_rank_args, operands);

/* Each is in the file of its name. */
kernel_pointer general_kernel_for(const convi_rank_launch &launch);
kernel_pointer sorted_kernel_for(const convi_rank_launch &launch);
kernel_pointer square_kernel_for(const convi_rank_launch &launch);
kernel_pointer tiles_kernel_for(const convi_rank_launch &launch);

/* Returns body(the bytes of a sample, as a constant), for types of up to MAX_BYTES. */
template <int MAX_BYTES = 8, class Body> auto with_bytes(conv_type type, Body body)
{
    if constexpr (MAX_BYTES > 1)
        if (conv_type_size(type) < MAX_BYTES)
            return with_bytes<MAX_BYTES / 2>(type, body);
    return body(std::integral_constant<int, MAX_BYTES>());
}

INLINE int take_digit(unsigned *index, const convi_divisor &size)
{
    int rest = int(*index);
    const int digit = fast_divmod(rest, size);
    *index = rest;
    return digit;
}

INLINE int popcount(unsigned bits)
{
    return __popc(bits);
}

INLINE unsigned float_difference(unsigned a, unsigned b)
{
    return __float_as_uint(__uint_as_float(a) - __uint_as_float(b) + 0.0f);
}

INLINE unsigned long long float_difference(unsigned long long a, unsigned long long b)
{
    return __double_as_longlong(__longlong_as_double(a) - __longlong_as_double(b) + 0.0);
}

template <int BYTES, int SIZE = 1> struct code_for {
    using word = std::conditional_t<BYTES == 8, unsigned long long, unsigned>;
    using sample =
        std::conditional_t<BYTES == 1, uint8_t, std::conditional_t<BYTES == 2, uint16_t, word>>;

    /* One instruction from sm_90 on. */
    INLINE word lanes_min(word a, word b)
    {
        return BYTES < 4 ? __vminu2(a, b) : min(a, b);
    }

    INLINE word lanes_max(word a, word b)
    {
        return BYTES < 4 ? __vmaxu2(a, b) : max(a, b);
    }

    INLINE void store_converted(const convi_rank_args *a, sample *out, convi_index index, word bits)
    {
        const double value = BYTES == 8   ? __longlong_as_double(bits)
                             : BYTES == 4 ? __uint_as_float(bits)
                                          : integer_of(a, bits);
        convi_store_sample(conv_type(a->out_type),
                           reinterpret_cast<char *>(out) + index * a->out_bytes, value);
    }

#include "gpu/rank/rank_keys.h"

#include "gpu/rank/rank_general.h"
#include "gpu/rank/rank_tiles.h"

#include "gpu/rank/rank_sorted.h"

    /* A kernel's operands, with their types. */
    struct tensors {
        const sample *in;
        sample *out;
        const sample *residual;
        const int *constants;

        __device__ tensors(const operands &given)
            : in(static_cast<const sample *>(given.in)), out(static_cast<sample *>(given.out)),
              residual(static_cast<const sample *>(given.residual)),
              constants(static_cast<const int *>(given.constants))
        {
        }
    };
};

} // namespace convi::rank

#endif
