/* Loads a window of one plane, of any type, strides and border, into shared memory as reals. */
#ifndef CONVI_CUDA_FILTER_TILE_CUH
#define CONVI_CUDA_FILTER_TILE_CUH

#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/load.cuh"

#include <cuda_pipeline_primitives.h>

namespace convi
{

constexpr int CACHE_LINE = 128;

struct source {
    view image;
    /* A tile holds every row_stride-th row and column_stride-th column of the image. */
    convi_divisor row_stride, column_stride;
    convi_divisor pixel;   /* The columns of one pixel, if channels were merged. */
    bool vectors;          /* Rows are packed, and all aligned alike. */
    unsigned misalignment; /* The first element's offset from a vector boundary, in elements. */
    conv_border border;
    real border_value;
    int lookahead, line_shift; /* For prefetch(). A lookahead of 0 disables it. */
};

inline source make_source(const convi_problem &problem, ptrdiff_t pixel, ptrdiff_t row_stride,
                          ptrdiff_t column_stride)
{
    const convi_layout &in = problem.in;
    return {make_view(in, row_stride),
            convi_make_divisor(row_stride),
            convi_make_divisor(column_stride),
            convi_make_divisor(pixel),
            in.w_stride == 1 && column_stride == 1 && in.h_stride * row_stride % VECTOR == 0,
            0,
            problem.border,
            real(problem.border_value),
            0,
            0};
}

/* Whether a tile holds a solid rectangle of memory, as prefetching needs. */
inline bool has_plain_rows(const source &in)
{
    return in.image.w_stride == 1 && in.row_stride.value == 1 && in.column_stride.value == 1;
}

inline void bind(source &in, const convi_operands &operands)
{
    in.image.data = convi_pointer(operands.in);
    in.misalignment = unsigned(uintptr_t(in.image.data) / conv_type_size(in.image.type) % VECTOR);
}

/* A tile's row stride. To align its loads, a window may start up to VECTOR - 1 columns in. */
constexpr int tile_stride(int columns)
{
    return (columns + 2 * (VECTOR - 1)) / VECTOR * VECTOR;
}

/* A tile in shared memory. In each pass of the block, stride / VECTOR threads fill a row. */
struct tile {
    real *samples;
    int stride, rows_per_pass;
    int lane, row; /* This thread's place in a pass. It idles unless row < rows_per_pass. */
};

struct window {
    position corner; /* May lie outside the image. */
    int rows, columns;
};

struct range {
    int begin, end;
};

/* Returns the i below `count` for which first + i * stride lies in [0, size). */
__device__ __forceinline__ range inside(int first, const convi_divisor &stride, int count, int size)
{
    return {min(divide_up(max(-first, 0), stride), count),
            min(divide_up(max(size - first, 0), stride), count)};
}

template <class T, int COUNT> struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) pack {
    T sample[COUNT];
};

template <class T, int COUNT> __device__ __forceinline__ uint2 load_bits(const T *at)
{
    if constexpr (COUNT == 1)
        return {unsigned(load_coherent(at)), 0};
    else if constexpr (sizeof(T) == 1)
        return {load_coherent(reinterpret_cast<const unsigned *>(at)), 0};
    else
        return load_coherent(reinterpret_cast<const uint2 *>(at));
}

/*
 * Converts to float as (2^23 | bits) - 2^23, since conversion instructions run at 1/8 rate.
 * Flipping the sign bit of a signed sample adds 2^15 to it.
 */
template <class T, int COUNT> __device__ __forceinline__ pack<float, COUNT> widen(uint2 bits)
{
    constexpr unsigned TWO_TO_23 = 0x4B000000;
    constexpr bool IS_SIGNED = T(-1) < T(1);
    constexpr float OFFSET = IS_SIGNED ? 0x1p23f + 0x1p15f : 0x1p23f;
    pack<float, COUNT> wide;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const unsigned word = (i * sizeof(T) < 4 ? bits.x : bits.y) ^ (IS_SIGNED ? 0x80008000 : 0);
        const unsigned bytes = sizeof(T) == 1 ? 0x7440 + i : i % 2 ? 0x7432 : 0x7410;
        wide.sample[i] = __uint_as_float(__byte_perm(word, TWO_TO_23, bytes)) - OFFSET;
        asm volatile("" : "+f"(wide.sample[i])); /* Keeps this out of a branch round the store. */
    }
    return wide;
}

/*
 * Copies this thread's rows of COUNT columns. Reals use cp.async where the GPU has it. Integers
 * pass through registers, in batches so that the loads overlap.
 */
template <int COUNT, class T>
__device__ __forceinline__ void copy_rows(const T *from, int source_stride, real *target, int rows,
                                          const tile &to)
{
    const int target_stride = to.rows_per_pass * to.stride;
    if constexpr (sizeof(T) == sizeof(real)) {
        constexpr int PIECE = alignof(pack<T, COUNT>) / sizeof(T);
#pragma unroll 4
        for (; rows > 0; rows -= to.rows_per_pass, from += source_stride, target += target_stride)
#pragma unroll
            for (int i = 0; i < COUNT; i += PIECE)
                __pipeline_memcpy_async(target + i, from + i, PIECE * sizeof(T));
    } else if constexpr (REAL_IS_F64) {
#pragma unroll 2
        for (; rows > 0; rows -= to.rows_per_pass, from += source_stride, target += target_stride)
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                target[i] = load_coherent(from + i);
    } else {
        constexpr int BATCH = sizeof(T) * COUNT > 4 ? 6 : 12;
#pragma unroll 1
        for (; rows > 0; rows -= BATCH * to.rows_per_pass) {
            uint2 bits[BATCH] = {};
#pragma unroll
            for (int i = 0; i < BATCH; i++, from += source_stride) {
                asm("" : "+l"(from)); /* Else each row's offset gets registers, and others spill. */
                if (i * to.rows_per_pass < rows)
                    bits[i] = load_bits<T, COUNT>(from);
            }
#pragma unroll
            for (int i = 0; i < BATCH; i++, target += target_stride) {
                const pack<float, COUNT> wide = widen<T, COUNT>(bits[i]);
                if (i * to.rows_per_pass < rows)
                    *reinterpret_cast<pack<float, COUNT> *>(target) = wide;
            }
        }
    }
}

/* Copies the part of a window that lies inside the image. */
template <class T>
__device__ __forceinline__ void copy_inside(const source &in, const T *corner, const tile &to,
                                            range rows, range columns)
{
    const int row = rows.begin + to.row,
              source_stride = to.rows_per_pass * in.image.tile_row_stride;
    const T *const from = corner + ptrdiff_t(row) * in.image.tile_row_stride;
    real *const target = to.samples + row * to.stride;
    if (in.vectors) {
        const int column = columns.begin + to.lane * VECTOR;
        if (column < columns.end)
            copy_rows<VECTOR>(from + column, source_stride, target + column, rows.end - row, to);
        return;
    }
#pragma unroll 1
    for (int column = columns.begin + to.lane; column < columns.end; column += to.stride / VECTOR)
        copy_rows<1>(from + ptrdiff_t(column * in.column_stride.value) * in.image.w_stride,
                     source_stride, target + column, rows.end - row, to);
}

/* Maps any column into the image by the border rule. Negative means the constant border. */
__device__ __forceinline__ int border_column(const source &in, int column)
{
    const int width = divide(in.image.w, in.pixel);
    int distance = column < 0 ? ~column : column;
    const int rest = fast_divmod(distance, in.pixel);
    const int x = column < 0 ? ~distance : distance;
    const int channel = column < 0 ? in.pixel.value - 1 - rest : rest;
    return int(convi_border_index(in.border, x, width)) * in.pixel.value + channel;
}

/* Loads a sample at any position, inside the image or in its border. */
__device__ __forceinline__ real sample_with_border(const source &in, position at)
{
    if (unsigned(at.y) >= in.image.h || unsigned(at.x) >= in.image.w) {
        if (in.border == CONV_BORDER_CONSTANT)
            return in.border_value;
        at.x = border_column(in, at.x);
        at.y = int(convi_border_index(in.border, at.y, in.image.h));
    }
    return load_sample(in.image.type, in.image.data, offset(in.image, at));
}

/* Fills the part of a window outside the image: rows above and below, then the sides. */
__device__ __forceinline__ void fill_border(const source &in, const window &area, const tile &to,
                                            range rows, range columns)
{
    const int inner_rows = rows.end - rows.begin, inner_columns = columns.end - columns.begin;
    const int in_whole_rows = (area.rows - inner_rows) * area.columns;
    const int total = area.rows * area.columns - inner_rows * inner_columns;
#pragma unroll 1
    for (int i = threadIdx.x; i < total; i += blockDim.x) {
        const bool whole = i < in_whole_rows;
        const unsigned index = whole ? i : i - in_whole_rows;
        const unsigned width = whole ? area.columns : area.columns - inner_columns;
        int row = index / width, column = index % width;
        if (whole) {
            row += row < rows.begin ? 0 : inner_rows;
        } else {
            row += rows.begin;
            column += column < columns.begin ? 0 : inner_columns;
        }
        position at = area.corner;
        at.y += row * in.row_stride.value;
        at.x += column * in.column_stride.value;
        to.samples[row * to.stride + column] = sample_with_border(in, at);
    }
}

/* Prefetches into L2 the window `down` rows below, 2^line_shift cache lines of each row. */
template <class T>
__device__ __forceinline__ void prefetch(const source &in, const T *corner, const window &area,
                                         int down)
{
    const int row = threadIdx.x >> in.line_shift, line = threadIdx.x - (row << in.line_shift);
    const int column = line * int(CACHE_LINE / sizeof(T));
    const T *at = corner + ptrdiff_t(row + down) * in.image.h_stride + column;
    if (row < area.rows && column < area.columns)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
}

/* Only a hint, so it may come before await_previous_kernel(). Windows on the edge are left out. */
__device__ __forceinline__ void prefetch_window(const source &in, const window &area)
{
    const view &image = in.image;
    const position at = area.corner;
    if ((at.y | at.x | (image.h - at.y - area.rows) | (image.w - at.x - area.columns)) >= 0)
        with_samples(image.type, image.data, [&](const auto *samples) {
            prefetch(in, samples + offset(image, at), area, 0);
        });
}

/*
 * Called by the whole block, once no thread needs the tile's old samples. Returns the window's
 * corner in the tile, to be read after await_tiles(). The rest of the tile holds anything.
 */
__device__ __forceinline__ const real *load_tile(const source &in, window area, const tile &to)
{
    const view &image = in.image;
    ptrdiff_t corner = offset(image, area.corner);
    int shift = 0;
    if (in.vectors) {
        shift = (in.misalignment + unsigned(corner)) % VECTOR;
        corner -= shift;
        area.corner.x -= shift;
        area.columns = (area.columns + shift + VECTOR - 1) & -VECTOR;
    }
    const int top = area.corner.y, bottom = top + (area.rows - 1) * in.row_stride.value;
    const int left = area.corner.x, right = left + (area.columns - 1) * in.column_stride.value;
    const bool on_edge = (top | left | (image.h - 1 - bottom) | (image.w - 1 - right)) < 0;
    range rows = {0, area.rows}, columns = {0, area.columns};
    if (on_edge) {
        rows = inside(top, in.row_stride, area.rows, image.h);
        columns = inside(left, in.column_stride, area.columns, image.w);
        if (in.vectors) {
            columns.begin = (columns.begin + VECTOR - 1) & -VECTOR;
            columns.end = max(columns.end & -VECTOR, columns.begin);
        }
    }
    with_samples(image.type, image.data, [&](const auto *samples) {
        if (in.lookahead && !on_edge && bottom + in.lookahead < image.h)
            prefetch(in, samples + corner, area, in.lookahead);
        if (to.row < to.rows_per_pass)
            copy_inside(in, samples + corner, to, rows, columns);
    });
    __pipeline_commit();
    if (on_edge)
        fill_border(in, area, to, rows, columns);
    return to.samples + shift;
}

__device__ __forceinline__ void await_tiles()
{
    __pipeline_wait_prior(0);
    __syncthreads();
}

/* Estimates a thread's instructions in load_tile(). */
inline double load_cost(int rows)
{
    return 200 + 3 * rows;
}

} // namespace convi

#endif
