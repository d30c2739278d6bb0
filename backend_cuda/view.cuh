/* Tensors as kernels see them. A view has 32-bit coordinates within a plane, 64-bit addresses. */
#ifndef CONVI_CUDA_VIEW_CUH
#define CONVI_CUDA_VIEW_CUH

#include "backend_cuda/c_headers.cuh"

namespace convi
{

/* Sums of a few coordinates of this size fit an int. */
constexpr ptrdiff_t MAX_COORDINATE = 1 << 28;

constexpr int VECTOR = 4; /* The samples in one vector access, such as a float4. */

struct position {
    int n, c, y, x;
};

/* Strides are in elements. */
struct view {
    void *data;
    ptrdiff_t n_stride, c_stride;
    int h_stride, w_stride;
    int tile_row_stride; /* Between the rows that a tile holds one after another. */
    int h, w;
    conv_type type;
};

template <class Item> Item *pointer_to(convi_address at)
{
    return static_cast<Item *>(static_cast<void *>(convi_pointer(at)));
}

/* Whether make_view() can describe a layout. A load may advance by up to four tile rows at once. */
inline bool fits_view(const convi_layout &layout, ptrdiff_t row_stride)
{
    const ptrdiff_t max_size =
        convi_max(convi_max(layout.n, layout.c), convi_max(layout.h, layout.w));
    return max_size <= MAX_COORDINATE && convi_abs(layout.w_stride) <= MAX_COORDINATE &&
           convi_abs(layout.h_stride) <= MAX_COORDINATE / row_stride;
}

/* Whether the coordinates of `outputs` windows along an axis fit an int. */
inline bool fits_axis(const convi_axis &axis, ptrdiff_t outputs)
{
    return convi_window_span(&axis) <= MAX_COORDINATE && convi_abs(axis.pad) <= MAX_COORDINATE &&
           axis.stride <= MAX_COORDINATE / convi_max(outputs, axis.dilation);
}

/* Whether views can describe a problem's tensors, for tiles whose rows are so far apart. */
inline bool fits_views(const convi_problem &p, ptrdiff_t in_row_stride, ptrdiff_t out_row_stride)
{
    return fits_view(p.in, in_row_stride) && fits_view(p.out, out_row_stride) &&
           (!p.epilogue.has_residual || fits_view(p.epilogue.residual, out_row_stride));
}

constexpr const char *TOO_LARGE_FOR_INT = "its coordinates do not fit in 32 bits";
constexpr const char *TOO_LONG_FOR_F32 = "its sums would be too long for f32";

/* Makes a view for tiles that hold every `row_stride`-th row. Each run sets `data`. */
inline view make_view(const convi_layout &layout, ptrdiff_t row_stride)
{
    return {nullptr,
            layout.n_stride,
            layout.c_stride,
            int(layout.h_stride),
            int(layout.w_stride),
            int(layout.h_stride * row_stride),
            int(layout.h),
            int(layout.w),
            layout.type};
}

__device__ __forceinline__ ptrdiff_t offset(const view &image, position at)
{
    return at.n * image.n_stride + at.c * image.c_stride + ptrdiff_t(at.y) * image.h_stride +
           ptrdiff_t(at.x) * image.w_stride;
}

__device__ __forceinline__ int divide(unsigned number, const convi_divisor &by)
{
    return int((__umulhi(number, by.multiplier) + number) >> by.shift);
}

__device__ __forceinline__ int divide_up(int number, const convi_divisor &by)
{
    return divide(number + by.value - 1, by);
}

/* Leaves the quotient in `number`, and returns the remainder. */
__device__ __forceinline__ int fast_divmod(int &number, const convi_divisor &by)
{
    const int whole = number;
    number = divide(whole, by);
    return whole - number * by.value;
}

/* A position for kernels that take a convi_layout, with 64-bit indices, in place of a view. */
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
