/* The moments of windows of any shape, span by span, from prefix sums along the rows in f64. */
#include "backend_cuda/match/kernels.cuh"

namespace convi::score
{
namespace
{

constexpr int THREADS = 256, WARPS = THREADS / WARP;

/*
 * Prefix sums err by about 1e-15 of their size. A centred sum of squares is trusted if it is at
 * least this fraction of them.
 */
constexpr double MIN_RATIO = 1e-10;

/* Exclusive prefix sums along each row of a rectangle of the frame, with the total last. */
struct row_prefixes {
    double2 *sums; /* Of the samples less the rectangle's middle one, and of their squares. */
    int *changes;  /* How many of the samples differ from the one before. */
    int top, left, rows, columns;
};

/* The rectangle holds all the windows of the region. */
row_prefixes prefixes_of(const convi_score_step *step)
{
    const convi_template_bank &bank = *step->bank;
    const convi_region &region = step->region;
    const int rows = region.rows + int(bank.y.taps) - 1,
              columns = region.columns + int(bank.x.taps) - 1;
    auto *sums = pointer_to<double2>(convi_step_scratch(step, bank.scratch.partials));
    auto *changes =
        reinterpret_cast<int *>(sums + step->scorer->problem.frame.c * rows * (columns + 1));
    return {sums, changes, region.top - int(bank.y.pad), region.left - int(bank.x.pad),
            rows, columns};
}

__device__ double middle_pivot(const frame &image, int c, const row_prefixes &prefixes)
{
    const float sample =
        image.sample(c, prefixes.top + prefixes.rows / 2, prefixes.left + prefixes.columns / 2);
    return isfinite(sample) ? sample : 0;
}

__device__ ptrdiff_t row_start(const row_prefixes &prefixes, int c, int y)
{
    return (ptrdiff_t(c) * prefixes.rows + y) * (prefixes.columns + 1);
}

template <class Number> __device__ Number sum_up_to_lane(Number value)
{
    for (unsigned lanes = 1; lanes < WARP; lanes *= 2) {
        const Number earlier = __shfl_up_sync(ALL_LANES, value, lanes);
        if (threadIdx.x % WARP >= lanes)
            value += earlier;
    }
    return value;
}

/* A warp for each row. The grid is (blocks of rows, channels). */
__global__ __launch_bounds__(THREADS) void prefixes_kernel(const frame image,
                                                           const row_prefixes prefixes)
{
    await_previous_kernel();
    const int c = blockIdx.y, y = blockIdx.x * WARPS + threadIdx.x / WARP,
              lane = threadIdx.x % WARP;
    if (y >= prefixes.rows)
        return;
    const double pivot = middle_pivot(image, c, prefixes);
    const ptrdiff_t start = row_start(prefixes, c, y);
    double2 sums = {0, 0};
    int changes = 0;
    for (int x = lane; x - lane <= prefixes.columns; x += WARP) {
        const float sample = image.sample(c, prefixes.top + y, prefixes.left + x - 1);
        const float previous = image.sample(c, prefixes.top + y, prefixes.left + x - 2);
        const double difference = x > 0 ? sample - pivot : 0;
        sums = {sums.x + sum_up_to_lane(difference),
                sums.y + sum_up_to_lane(difference * difference)};
        changes += sum_up_to_lane(int(sample != previous));
        if (x <= prefixes.columns) {
            prefixes.sums[start + x] = sums;
            prefixes.changes[start + x] = changes;
        }
        sums = {__shfl_sync(ALL_LANES, sums.x, WARP - 1), __shfl_sync(ALL_LANES, sums.y, WARP - 1)};
        changes = __shfl_sync(ALL_LANES, changes, WARP - 1);
    }
}

/* One channel of the window whose corner is at (y, x) of the prefixes' rectangle. */
struct spanned_window {
    const frame &image;
    const template_info &window;
    const row_prefixes &prefixes;
    int c, y, x;

    __device__ ptrdiff_t start(const span &run) const
    {
        return row_start(prefixes, c, y + run.y) + x + run.x;
    }

    __device__ float first_sample(const span &run) const
    {
        return image.sample(c, prefixes.top + y + run.y, prefixes.left + x + run.x);
    }

    __device__ bool is_flat() const
    {
        const float first = first_sample(window.spans[0]);
        bool flat = isfinite(first);
        for (const span *run = window.spans; flat && run < window.spans + window.span_count;
             run++) {
            const int *changes = prefixes.changes + start(*run);
            flat = changes[1] == changes[run->length] && first_sample(*run) == first;
        }
        return flat;
    }

    /* Returns the variance. */
    __device__ float measure(double &mean) const
    {
        double sum = 0, squares = 0, magnitude = 0;
#pragma unroll 4
        for (ptrdiff_t i = 0; i < window.span_count; i++) {
            const span run = window.spans[i];
            const double2 *sums = prefixes.sums + start(run), first = sums[0],
                          end = sums[run.length];
            sum += end.x - first.x;
            squares += end.y - first.y;
            magnitude += end.y;
        }
        const double inverse = 1 / window.exact_pixels, deviation = squares - sum * sum * inverse;
        mean = middle_pivot(image, c, prefixes) + sum * inverse;
        /* The prefixes of small integers are exact. */
        if (deviation > MIN_RATIO * (image.layout.type == CONV_U8 ? squares : magnitude))
            return __double2float_ru(deviation * inverse);
        mean = first_sample(window.spans[0]);
        return is_flat() ? 0 : NAN;
    }
};

/* A block's warps are on neighbouring rows, whose windows share prefixes in the L1 cache. */
__global__ __launch_bounds__(THREADS) void spans_kernel(const frame image,
                                                        const template_info window,
                                                        const convi_region region,
                                                        const row_prefixes prefixes,
                                                        const moment_planes planes)
{
    await_previous_kernel();
    const int across = (region.columns + WARP - 1) / WARP;
    const int y = blockIdx.x / across * WARPS + threadIdx.x / WARP;
    const int x = blockIdx.x % across * WARP + threadIdx.x % WARP;
    if (y >= region.rows || x >= region.columns)
        return;
    const int top = region.top + y + window.top - prefixes.top;
    const int left = region.left + x + window.left - prefixes.left;
    float variance = 0;
    for (int c = 0; c < image.layout.c; c++) {
        double mean;
        variance += spanned_window{image, window, prefixes, c, top, left}.measure(mean);
        if (planes.means)
            planes.means[c * region.area + y * region.stride + x] = {float(mean),
                                                                     float(mean - float(mean))};
    }
    planes.variance[y * region.stride + x] = variance;
}

} // namespace

conv_status sum_rows(const convi_score_step *step)
{
    const frame image = frame_of(step);
    const row_prefixes prefixes = prefixes_of(step);
    launch_sequence work(step->scorer->ctx, step->queue);
    work.launch(prefixes_kernel, dim3(blocks_for(prefixes.rows, WARPS), unsigned(image.layout.c)),
                THREADS, 0, image, prefixes);
    return work.status;
}

conv_status measure_spans(const convi_score_step *step)
{
    const convi_region &region = step->clipped;
    launch_sequence work(step->scorer->ctx, step->queue);
    work.launch(spans_kernel, blocks_for(region.rows, WARPS) * blocks_for(region.columns, WARP),
                THREADS, 0, frame_of(step), state_of(step).host[step->first], region,
                prefixes_of(step), moments_of(step));
    return work.status;
}

} // namespace convi::score
