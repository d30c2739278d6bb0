/*
 * The moments of rectangular windows in f32, down the columns and then along the rows. Nothing is
 * subtracted as a window slides, and sums are of differences from a pivot that comes from within
 * the window. So outliers and NaN outside a window cannot affect its result.
 */
#include "backend_cuda/match/kernels.cuh"

namespace convi::score
{
namespace
{

constexpr int THREADS = 256;
constexpr int GROUP = 16; /* The maximum number of adjacent windows for one thread. */
constexpr int PLANE = GROUP * (THREADS + 1) + 2 * GROUP; /* With room for slide()'s last loads. */

/* Of a sample, or of a column of them. The mean is `pivot + offset`. */
struct moments {
    float pivot, offset, variance;
};

/*
 * With UP, squares are rounded up, so that they are 0 only if every difference is. Without, they
 * are twice as precise.
 */
template <bool UP> struct accumulator {
    float sum, squares;

    __device__ static float multiply_add(float a, float b, float c)
    {
        return UP ? __fmaf_ru(a, b, c) : fmaf(a, b, c);
    }

    __device__ void add(const moments &item, float pivot)
    {
        const float difference = (item.pivot - pivot) + item.offset;
        sum += difference;
        squares = multiply_add(difference, difference, squares + item.variance);
    }

    __device__ accumulator operator+(const accumulator &other) const
    {
        return {sum + other.sum, squares + other.squares};
    }

    /* Moves `pivot` to the mean of the `count` items. */
    __device__ void centre(float count, float &pivot)
    {
        const float moved = pivot + __fdividef(sum, count), shift = moved - pivot;
        const float rest = fmaf(-count, shift, sum);
        *this = {rest, multiply_add(-shift, sum + rest, squares)};
        pivot = moved;
    }
};

/*
 * Measures the windows of `taps` items that begin at items 0 to count - 1, with count <= taps. As
 * in van Herk's algorithm, each is a suffix of the items before the core that all share, that core,
 * and a prefix of those after it. load(first, items) fills an array. It reads up to item taps +
 * GROUP whatever the count, since unconditional loads can all be in flight at once.
 */
template <bool UP, class Load>
__device__ __forceinline__ void slide(int taps, int count, Load load, moments (&windows)[GROUP])
{
    moments start[1];
    load(count - 1, start);
    float pivot = start[0].pivot;
    accumulator<UP> core = {0, 0};
    core.add(start[0], pivot);
    for (int at = count; at < taps; at += GROUP) {
        moments items[GROUP];
        load(at, items);
        accumulator<UP> chunk = {0, 0};
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            if (i < taps - at)
                chunk.add(items[i], pivot);
        core = core + chunk;
        core.centre(float(min(at + GROUP, taps) - count + 1), pivot);
    }

    moments early[GROUP - 1], late[1];
    load(0, early);
    accumulator<UP> before[GROUP], after = core;
    before[GROUP - 1] = {0, 0};
#pragma unroll
    for (int i = GROUP - 2; i >= 0; i--) {
        before[i] = before[i + 1];
        if (i < count - 1)
            before[i].add(early[i], pivot);
    }
    const float inverse = __fdividef(1, float(taps));
#pragma unroll
    for (int i = 0; i < GROUP; i++) {
        if (i > 0) {
            load(taps + i - 1, late);
            after.add(late[0], pivot);
        }
        const accumulator<UP> all = before[i] + after;
        const float offset = all.sum * inverse;
        windows[i] = {pivot, offset,
                      __fmul_ru(all.multiply_add(-all.sum, offset, all.squares), inverse)};
    }
}

/* A block's positions. Shared memory holds a row of column moments for each of its rows. */
struct block_shape {
    int rows, columns;
    int group, stride;
};

struct block_storage {
    float pivot[PLANE], offset[PLANE], variance[PLANE];

    template <int COUNT> __device__ void get(int first, moments (&items)[COUNT]) const
    {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            items[i] = {pivot[first + i], offset[first + i], variance[first + i]};
    }
    __device__ void put(int at, const moments &item)
    {
        pivot[at] = item.pivot;
        offset[at] = item.offset;
        variance[at] = item.variance;
    }
};

/*
 * Measures a column of `height` samples from row `y` down, into shared memory from `at` down. The
 * height is 0 outside the frame. Inlined, its row addresses are worked out ahead, and spilt.
 */
template <bool UP, class Sample>
__device__ __noinline__ void measure_column(const Sample *column, int stride, int height, int y,
                                            int taps, int count, int at, int shared_stride)
{
    __builtin_assume(__isGlobal(column));
    const auto within = [&](int first, auto &items) {
        const Sample *next = column + ptrdiff_t(y + first) * stride;
#pragma unroll
        for (moments &item : items) {
            item = {float(*next), -0.f, -0.f};
            next += stride;
        }
    };
    const auto anywhere = [&](int first, auto &items) {
        int row = y + first;
#pragma unroll
        for (moments &item : items) {
            const bool inside = unsigned(row) < unsigned(height);
            const float sample = column[ptrdiff_t(inside ? row : 0) * stride];
            item = {inside ? sample : 0, -0.f, -0.f};
            row++;
        }
    };
    moments windows[GROUP];
    if (y >= 0 && y + taps + GROUP <= height)
        slide<UP>(taps, count, within, windows);
    else
        slide<UP>(taps, count, anywhere, windows);
#pragma unroll
    for (int i = 0; i < GROUP; i++, at += shared_stride)
        if (i < count)
            shared_memory<block_storage>()->put(at, windows[i]);
}

__device__ __forceinline__ void store_moments(const block_storage &shared, int stride, int x,
                                              int rows, int c, const convi_region &region,
                                              int first, const moment_planes &planes)
{
    float *variance = planes.variance + first;
    if (c == 0) {
#pragma unroll 4
        for (int y = 0; y < rows; y++)
            variance[y * region.stride] = shared.variance[y * stride + x];
    } else {
#pragma unroll 4
        for (int y = 0; y < rows; y++)
            variance[y * region.stride] += shared.variance[y * stride + x];
    }
#pragma unroll 4
    for (int y = 0; planes.means && y < rows; y++)
        planes.means[c * region.area + first + y * region.stride] = {shared.pivot[y * stride + x],
                                                                     shared.offset[y * stride + x]};
}

template <bool UP, int BLOCKS>
__global__ __launch_bounds__(THREADS, BLOCKS) void boxes_kernel(
    const frame image, const convi_gpu_template window, const convi_region region,
    const block_shape block, const moment_planes planes, bool is_independent)
{
    if (!is_independent)
        await_previous_kernel();
    block_storage &shared = *shared_memory<block_storage>();
    const int across = (region.columns + block.columns - 1) / block.columns;
    const int top = blockIdx.x / across * block.rows, left = blockIdx.x % across * block.columns;
    const int rows = min(block.rows, region.rows - top);
    const int columns = min(block.columns, region.columns - left);
    /* A warp's threads are on different rows, and the odd stride avoids bank conflicts. */
    const int my_row = threadIdx.x % block.rows, my_first = threadIdx.x / block.rows * block.group;
    const int my_count = my_row < rows ? min(block.group, columns - my_first) : 0;
    const int mine = my_row * block.stride + my_first;

    for (int c = 0; c < image.layout.c; c++) {
        for (int x = threadIdx.x; x < columns + window.w - 1; x += THREADS)
            with_samples(image.layout.type, image.data, [&](const auto *samples) {
                const int column = region.left + window.left + left + x;
                const bool inside = image.has_column(column);
                measure_column<UP>(samples + image.offset(c, 0, inside ? column : 0),
                                   int(image.layout.h_stride), inside ? int(image.layout.h) : 0,
                                   region.top + window.top + top, window.h, block.rows, x,
                                   block.stride);
            });
        moments windows[GROUP];
        __syncthreads();
        if (my_count > 0)
            slide<UP>(
                window.w, block.group,
                [&](int first, auto &items) { shared.get(mine + first, items); }, windows);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            if (i < my_count)
                shared.put(mine + i, windows[i]);
        __syncthreads();
#pragma unroll 1
        for (int x = threadIdx.x; x < columns; x += THREADS)
            store_moments(shared, block.stride, x, rows, c, region, top * region.stride + left + x,
                          planes);
    }
    if (is_independent && blockIdx.x == gridDim.x - 1)
        await_previous_kernel();
}

} // namespace

conv_status measure_boxes(const convi_score_step *step)
{
    const convi_gpu_template &window = step->scorer->templates[step->first];
    const convi_region &region = step->clipped;
    /* After a correlation, which shares no data with it, the kernel may start at once. */
    const bool is_independent = step->first == step->batch_first;
    launch_sequence work(step->scorer->ctx, step->queue);
    /* A wide window gets a block that is wider and has fewer rows. */
    const int widening = window.w <= 128 ? 1 : window.w <= 384 ? 2 : 4;
    block_shape block;
    block.rows = int(convi_min(window.h, GROUP / widening));
    block.group = int(convi_min(window.w, GROUP));
    block.columns =
        int(convi_min(THREADS * widening - window.w + 1, THREADS / block.rows * block.group));
    block.stride = THREADS * widening + 1;
    const int blocks =
        blocks_for(region.rows, block.rows) * blocks_for(region.columns, block.columns);
    /* Three blocks to a multiprocessor spill registers, which pays on an H100 to save a wave. */
    const bool saves_wave = blocks > 2 * work.multiprocessors && blocks <= 3 * work.multiprocessors;
    work.launch(step->scorer->problem.method == CONV_SSD ? boxes_kernel<false, 2>
                : saves_wave                             ? boxes_kernel<true, 3>
                                                         : boxes_kernel<true, 2>,
                blocks, THREADS, sizeof(block_storage), frame_of(step), window, region, block,
                moments_of(step), is_independent);
    return work.status;
}

} // namespace convi::score
