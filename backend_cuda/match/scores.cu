/*
 * A score is made from its window's moments and its correlation. Where the transforms may have
 * erred too much for so quiet a window, the correlation is summed directly in f32. Where the
 * moments cannot be used, everything is summed directly in f64.
 */
#include "backend_cuda/match/kernels.cuh"

namespace convi::score
{
namespace
{

constexpr int THREADS = 256;

/* Unlike fminf() and fmaxf(), propagates NaN. */
__device__ __forceinline__ float clamp(float value, float min, float max)
{
    value = value < min ? min : value;
    return value > max ? max : value;
}

struct score_job {
    frame image;
    conv_method method;
    convi_region part;
    const template_info *templates;
    /* Where each template's scores go, from the region's first position on. */
    struct {
        float *at[CONVI_MAX_BATCH];
        ptrdiff_t stride[CONVI_MAX_BATCH];
    } maps;
};

struct correlations {
    const float *planes; /* One for each template. The scores may overwrite them. */
    /* What bounds their error: the filters' gains, and the peaks of the pairs of tiles. */
    const float *gains, *peaks;
    convi_divisor tile_rows, tile_columns;
    int tiles_across;
};

/* Calls visit(sample, the template's value) for a channel of a window, and done() after a span. */
template <class Visit, class Done>
__device__ __forceinline__ void for_window(const frame &image, const template_info &of, int c,
                                           ptrdiff_t y, ptrdiff_t x, Visit visit, Done done)
{
    const span *const end = of.spans + of.span_count;
    const ptrdiff_t step = image.layout.w_stride;
    for (const span *next = of.spans; next < end; next++) {
        const span run = *next;
        const ptrdiff_t row = y + of.top + run.y, first = x + of.left + run.x;
        const float *values = of.values + (ptrdiff_t(c) * of.h + run.y) * of.w + run.x;
        if (image.has_row(row) && first >= 0 && first + run.length <= image.layout.w) {
            with_samples(image.layout.type, image.data, [&](const auto *samples) {
                samples += image.offset(c, row, first);
#pragma unroll 4
                for (int i = 0; i < run.length; i++)
                    visit(float(samples[i * step]), values[i]);
            });
        } else {
#pragma unroll 1
            for (int i = 0; i < run.length; i++)
                visit(image.sample(c, row, first + i), values[i]);
        }
        if (done())
            return;
    }
}

__device__ float first_sample(const frame &image, const template_info &of, int c, ptrdiff_t y,
                              ptrdiff_t x)
{
    return image.sample(c, y + of.top + of.spans[0].y, x + of.left + of.spans[0].x);
}

__device__ float normalise(double product, double squares, double template_squares)
{
    if (!(squares > 0) || !isfinite(squares) || template_squares == 0)
        return 0;
    return clamp(float(product * rsqrt(squares * template_squares)), -1, 1);
}

/* Normalised methods measure from one of the window's own samples, so a flat one is all zero. */
__device__ __noinline__ float exact_score(const frame &image, conv_method method,
                                          const template_info &of, ptrdiff_t y, ptrdiff_t x)
{
    const bool normalised = method == CONV_ZNCC || method == CONV_NCC;
    const double pixels = of.exact_pixels, taken = method == CONV_SSD;
    double products = 0, squares = 0, energy = 0, level = 0;
    for (int c = 0; c < image.layout.c; c++) {
        if (method == CONV_ZNCC || (method == CONV_NCC && c == 0))
            level = first_sample(image, of, c, y, x);
        const double mean = method == CONV_ZNCC ? of.exact_mean[c] : 0;
        double plain = 0, own_squares = 0;
        const auto visit = [&](float sample, float value) {
            const double difference = fma(-taken, double(value), sample - level);
            plain += difference;
            own_squares = fma(difference, difference, own_squares);
            products = fma(difference, value - mean, products);
        };
        for_window(image, of, c, y, x, visit, [&] { return isnan(own_squares); });
        squares += own_squares - (method == CONV_ZNCC ? plain * plain / pixels : 0);
        if (method == CONV_NCC) {
            energy += own_squares + level * (2 * plain + level * pixels);
            products += level * of.exact_mean[c] * pixels;
        }
    }
    if (!normalised)
        return float(method == CONV_SSD ? squares : products);
    return method == CONV_ZNCC ? normalise(products, squares, of.centred_energy)
                               : normalise(products, squares > 0 ? energy : 0, of.energy);
}

/* The grid is (blocks of positions, templates). */
__global__ __launch_bounds__(THREADS) void direct_kernel(const __grid_constant__ score_job job)
{
    await_previous_kernel();
    const template_info &of = job.templates[blockIdx.y];
    const convi_region part = convi_clip_region(job.part, of.rows, of.columns);
    const int position = blockIdx.x * THREADS + threadIdx.x;
    if (part.columns > 0 && position < part.rows * part.columns) {
        const int y = position / part.columns, x = position % part.columns;
        job.maps.at[blockIdx.y][y * job.maps.stride[blockIdx.y] + x] =
            exact_score(job.image, job.method, of, part.top + y, part.left + x);
    }
}

/* One window's moments as they bear on one template. */
struct comparison {
    float variance;
    float product = 0, squares = 0; /* Of the channels' means; for SSD, of their differences. */
    bool is_flat;                   /* In all the channels together. */

    __device__ __forceinline__ comparison(const score_job &job, conv_method method,
                                          const template_info &of, float window_variance,
                                          const float2 *means)
        : variance(window_variance), is_flat(variance == 0)
    {
        for (int c = 0; method != CONV_ZNCC && c < job.image.layout.c; c++) {
            const float2 mean = means[c * job.part.area];
            const auto level = of.mean[c];
            const float value =
                method == CONV_SSD ? (mean.x - level.high) + (mean.y - level.low) : mean.x + mean.y;
            product = fmaf(value, level.high * of.inverse_rms, product);
            squares = __fmaf_ru(value, value, squares);
            is_flat = is_flat && mean.x == means[0].x;
        }
    }

    /* Whether the moments are within the range in which f32 can score them. */
    __device__ bool is_usable() const
    {
        return isfinite(variance + squares) && (variance == 0 || variance > CONVI_MIN_SQUARE) &&
               (squares == 0 || variance + squares > CONVI_MIN_SQUARE);
    }

    /* Gives NaN if an `error` in the correlation would be too much. */
    __device__ __forceinline__ float score(conv_method method, const template_info &of,
                                           float correlation, float error) const
    {
        if (variance == 0)
            correlation = error = 0;
        correlation = fmaf(correlation, 0, correlation); /* No clamp may hide an infinity. */
        const float energy = variance + squares;
        if (method == CONV_SSD) {
            const float scale = fmaf(of.sigma, of.sigma, energy);
            const float distance = clamp(fmaf(-2 * of.sigma, correlation, scale), 0, INFINITY);
            const bool close = 2 * of.sigma * error <= CONVI_PLAIN_TOLERANCE * scale;
            return close ? distance * of.pixels : NAN;
        }
        const float share = method == CONV_ZNCC ? 1 : of.sigma * of.inverse_rms;
        const float sum = fmaf(correlation, share, product), inverse = rsqrtf(energy);
        if (method != CONV_CCORR) {
            const bool close = error * share * inverse <= CONVI_NORMALISED_TOLERANCE;
            return is_flat ? 0 : close ? clamp(sum * inverse, -1, 1) : NAN;
        }
        if (error * share * inverse > of.ccorr_tolerance)
            return NAN;
        /* A candidate must not be lost to the error, and core takes its score anew. */
        const float lenience =
            isnan(of.min_signed_score) ? 0 : 2 * CONVI_PLAIN_TOLERANCE * sqrtf(energy);
        return (sum + lenience) * of.rms * of.pixels;
    }
};

/* Samples are taken relative to the window's mean if that is known, or else to one of them. */
__device__ float correlate_directly(const score_job &job, const template_info &of, int y, int x,
                                    const float2 *means)
{
    const float scale = 1 / (of.sigma * of.pixels);
    double total = 0;
    for (int c = 0; of.sigma > 0 && c < job.image.layout.c; c++) {
        const float level = means ? means[c * job.part.area].x + means[c * job.part.area].y
                                  : first_sample(job.image, of, c, y, x);
        const float high = of.mean[c].high, low = -of.mean[c].low * scale;
        float sum = 0;
        const auto visit = [&](float sample, float value) {
            sum = fmaf(sample - level, fmaf(value - high, scale, low), sum);
        };
        for_window(job.image, of, c, y, x, visit, [&] {
            total += sum;
            sum = 0;
            return false;
        });
    }
    return float(total);
}

__device__ __noinline__ float score_again(const score_job &job, const moment_planes &moments,
                                          const template_info &of, int y, int x)
{
    const int at = y * job.part.stride + x;
    const float2 *means = moments.means ? moments.means + at : nullptr;
    const comparison window(job, job.method, of, moments.variance[at], means);
    y += job.part.top;
    x += job.part.left;
    const float score =
        window.is_usable()
            ? window.score(job.method, of, correlate_directly(job, of, y, x, means), 0)
            : NAN;
    return isfinite(score) ? score : exact_score(job.image, job.method, of, y, x);
}

/* The largest peak of the pairs that hold rows `top` to `bottom` of a column. */
__device__ float find_peak(const correlations &found, int top, int bottom, int x)
{
    const int column = divide(x, found.tile_columns);
    const auto peak = [&](int row) {
        return found.peaks[(row * found.tiles_across + column) >> 1];
    };
    const int last = divide(bottom, found.tile_rows);
    float largest = peak(last);
#pragma unroll 1
    for (int row = divide(top, found.tile_rows); row < last; row++)
        largest = fmaxf(largest, peak(row));
    return largest;
}

/* comparison::score() for ZNCC, in as few instructions as may be. */
__device__ __forceinline__ float quick_zncc(float variance, float correlation, float min_variance)
{
    const float score = correlation * rsqrtf(variance);
    const bool is_sound = variance > min_variance && variance < INFINITY && fabsf(score) < 2;
    return variance == 0 ? 0 : is_sound ? fminf(fmaxf(score, -1), 1) : NAN;
}

/* A thread takes ROWS positions of one column. The grid is (blocks of those, templates). */
template <bool ZNCC, int ROWS>
__global__ __launch_bounds__(THREADS,
                             4) void moments_kernel(const __grid_constant__ score_job job,
                                                    const correlations found,
                                                    const __grid_constant__ moment_planes moments,
                                                    const convi_divisor pitch)
{
    await_previous_kernel();
    int band = blockIdx.x * THREADS + threadIdx.x;
    const int k = blockIdx.y, x = fast_divmod(band, pitch), top = band * ROWS;
    const int rows = min(ROWS, job.part.rows - top), first = top * pitch.value + x;
    if (rows <= 0 || x >= job.part.columns)
        return;

    float variances[ROWS], scores[ROWS], probe = 0;
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
        const int at = first + min(i, rows - 1) * pitch.value;
        variances[i] = moments.variance[at];
        scores[i] = found.planes[k * job.part.area + at];
    }
    const template_info &of = job.templates[k];
    const float error =
        CONVI_CORRELATION_ERROR * found.gains[k] * find_peak(found, top, top + rows - 1, x);
    const float min_sigma = error * (1 / CONVI_NORMALISED_TOLERANCE);
    float *map = job.maps.at[k] + top * job.maps.stride[k] + x;
#pragma unroll
    for (int i = 0; i < ROWS; i++, map += job.maps.stride[k]) {
        float score;
        if constexpr (ZNCC) {
            score =
                quick_zncc(variances[i], scores[i], fmaf(min_sigma, min_sigma, CONVI_MIN_SQUARE));
        } else {
            const comparison window(job, job.method, of, variances[i],
                                    moments.means + first + min(i, rows - 1) * pitch.value);
            score = window.is_usable() ? window.score(job.method, of, scores[i], error) : NAN;
        }
        probe = fmaf(score, 0, probe);
        if (i < rows)
            *map = score;
    }

#pragma unroll 1
    for (int y = top; isnan(probe) && y < top + rows; y++)
        if (float &score = job.maps.at[k][y * job.maps.stride[k] + x]; !isfinite(score))
            score = score_again(job, moments, of, y, x);
}

template <bool ZNCC, int ROWS>
void launch_moments(launch_sequence &work, const convi_score_step *step, const score_job &job)
{
    const convi_template_bank &bank = *step->bank;
    const correlations found = {pointer_to<float>(convi_step_plane(step, step->first)),
                                static_cast<float *>(bank.gains) + (step->first - bank.first),
                                pointer_to<float>(convi_step_scratch(step, bank.scratch.max_abs)),
                                convi_make_divisor(bank.tiling.y.step),
                                convi_make_divisor(bank.tiling.x.step),
                                int(blocks_for(step->region.columns, bank.tiling.x.step))};
    const ptrdiff_t threads = convi_div_up(job.part.rows, ROWS) * job.part.stride;
    work.launch(moments_kernel<ZNCC, ROWS>, dim3(blocks_for(threads, THREADS), step->count),
                THREADS, 0, job, found, moments_of(step), convi_make_divisor(job.part.stride));
}

} // namespace

conv_status score_step(const convi_score_step *step)
{
    score_job job = {frame_of(step), step->scorer->problem.method, step->clipped,
                     state_of(step).device + step->first};
    for (int i = 0; i < step->count; i++) {
        const convi_map map = convi_step_scores(step, step->first + i);
        job.maps.at[i] = pointer_to<float>(map.at);
        job.maps.stride[i] = map.stride;
    }
    launch_sequence work(step->scorer->ctx, step->queue);
    if (!step->scorer->uses_fft)
        work.launch(direct_kernel,
                    dim3(blocks_for(job.part.rows * job.part.columns, THREADS), step->count),
                    THREADS, 0, job);
    else if (job.method == CONV_ZNCC)
        launch_moments<true, 8>(work, step, job);
    else
        launch_moments<false, 4>(work, step, job);
    return work.status;
}

} // namespace convi::score
