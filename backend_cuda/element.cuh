/* The coordinates of a tensor's element, for kernels with 64-bit indices. */
#ifndef CONVI_CUDA_ELEMENT_CUH
#define CONVI_CUDA_ELEMENT_CUH

#include "backend_cuda/c_headers.cuh"

namespace convi
{

struct element {
    ptrdiff_t n, c, y, x;

    __device__ ptrdiff_t offset(const convi_layout &layout) const
    {
        return n * layout.n_stride + c * layout.c_stride + y * layout.h_stride +
               x * layout.w_stride;
    }
};

/* Returns the element with this flat index, in an order that makes accesses coalesce. */
__device__ inline element find_element(const convi_layout &layout, ptrdiff_t index)
{
    const auto take = [&](ptrdiff_t size) {
        const ptrdiff_t digit = index % size;
        index /= size;
        return digit;
    };
    const bool channels_last = layout.c_stride == 1;
    const ptrdiff_t inner = channels_last ? take(layout.c) : 0;
    const ptrdiff_t x = take(layout.w);
    const ptrdiff_t y = take(layout.h);
    const ptrdiff_t c = channels_last ? inner : take(layout.c);
    return {index, c, y, x};
}

} // namespace convi

#endif
