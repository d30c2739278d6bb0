/*
 * Makes each score from its window's moments and its correlation. Where the window's variance is so
 * low that the FFT's error could matter, the correlation is summed directly in f32. Where the
 * moments cannot be used, and for the scorer "direct", everything is summed directly in f64.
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

struct score_args {
    frame image;
    conv_method method;
    convi_region region;
    const template_info *templates;
    /* Where each template's scores go, from the region's first position on. */
    struct {
        float *at[CONVI_MAX_BATCH];
        ptrdiff_t stride[CONVI_MAX_BATCH];
    } maps;
};

struct correlations {
    const float *planes; /* One for each template. The scores may overwrite them. */
    /* Their error bound depends on each filter's gain and each pair's largest magnitude. */
    const float *gains, *max_abs;
    convi_divisor tile_rows, tile_columns;
    int tiles_across;
};

/* Calls visit(sample, the template's value) for a channel of a window, and done() after a span. */
template <class Visit, class Done>
__device__ __forceinline__ void for_window(const frame &image, const template_info &templ, int c,
                                           ptrdiff_t y, ptrdiff_t x, Visit visit, Done done)
{
    const span *const end = templ.spans + templ.span_count;
    const ptrdiff_t stride = image.layout.w_stride;
    for (const span *next = templ.spans; next < end; next++) {
        const span run = *next;
        const ptrdiff_t row = y + templ.top + run.y, first = x + templ.left + run.x;
        const float *values = templ.values + (ptrdiff_t(c) * templ.h + run.y) * templ.w + run.x;
        if (image.has_row(row) && first >= 0 && first + run.length <= image.layout.w) {
            with_samples(image.layout.type, image.data, [&](const auto *samples) {
                samples += image.offset(c, row, first);
#pragma unroll 4
                for (int i = 0; i < run.length; i++)
                    visit(float(samples[i * stride]), values[i]);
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

__device__ float first_sample(const frame &image, const template_info &templ, int c, ptrdiff_t y,
                              ptrdiff_t x)
{
    return image.sample(c, y + templ.top + templ.spans[0].y, x + templ.left + templ.spans[0].x);
}

__device__ float normalise(double product, double squares, double template_squares)
{
    if (!(squares > 0) || !isfinite(squares) || template_squares == 0)
        return 0;
    return clamp(float(product * rsqrt(squares * template_squares)), -1, 1);
}

/*
 * Scores a window in f64. Normalised methods subtract one of the window's own samples, so that a
 * flat window gives exact zeros.
 */
__device__ __noinline__ float exact_score(const frame &image, conv_method method,
                                          const template_info &templ, ptrdiff_t y, ptrdiff_t x)
{
    const bool normalised = method == CONV_ZNCC || method == CONV_NCC;
    const double pixels = templ.exact_pixels, subtracts = method == CONV_SSD;
    double products = 0, squares = 0, energy = 0, pivot = 0;
    for (int c = 0; c < image.layout.c; c++) {
        if (method == CONV_ZNCC || (method == CONV_NCC && c == 0))
            pivot = first_sample(image, templ, c, y, x);
        const double mean = method == CONV_ZNCC ? templ.exact_mean[c] : 0;
        double sum = 0, own_squares = 0;
        const auto visit = [&](float sample, float value) {
            const double difference = fma(-subtracts, double(value), sample - pivot);
            sum += difference;
            own_squares = fma(difference, difference, own_squares);
            products = fma(difference, value - mean, products);
        };
        for_window(image, templ, c, y, x, visit, [&] { return isnan(own_squares); });
        squares += own_squares - (method == CONV_ZNCC ? sum * sum / pixels : 0);
        if (method == CONV_NCC) {
            energy += own_squares + pivot * (2 * sum + pivot * pixels);
            products += pivot * templ.exact_mean[c] * pixels;
        }
    }
    if (!normalised)
        return float(method == CONV_SSD ? squares : products);
    return method == CONV_ZNCC ? normalise(products, squares, templ.centred_energy)
                               : normalise(products, squares > 0 ? energy : 0, templ.energy);
}

/* The grid is (blocks of positions, templates). */
__global__ __launch_bounds__(THREADS) void direct_kernel(const __grid_constant__ score_args args)
{
    await_previous_kernel();
    const template_info &templ = args.templates[blockIdx.y];
    const convi_region region = convi_clip_region(args.region, templ.rows, templ.columns);
    const int position = blockIdx.x * THREADS + threadIdx.x;
    if (region.columns > 0 && position < region.rows * region.columns) {
        const int y = position / region.columns, x = position % region.columns;
        args.maps.at[blockIdx.y][y * args.maps.stride[blockIdx.y] + x] =
            exact_score(args.image, args.method, templ, region.top + y, region.left + x);
    }
}

/* The terms of a score that come from the window's moments and the template's means. */
struct window_terms {
    float variance;
    float product = 0, squares = 0; /* Of the channels' means; for SSD, of their differences. */
    bool is_flat;                   /* In all the channels together. */

    __device__ __forceinline__ window_terms(const score_args &args, conv_method method,
                                            const template_info &templ, float window_variance,
                                            const float2 *means)
        : variance(window_variance), is_flat(variance == 0)
    {
        for (int c = 0; method != CONV_ZNCC && c < args.image.layout.c; c++) {
            const float2 mean = means[c * args.region.area];
            const auto own = templ.mean[c];
            const float value =
                method == CONV_SSD ? (mean.x - own.high) + (mean.y - own.low) : mean.x + mean.y;
            product = fmaf(value, own.high * templ.inverse_rms, product);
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

    /* Returns NaN if an `error` in the correlation could break the bound. */
    __device__ __forceinline__ float score(conv_method method, const template_info &templ,
                                           float correlation, float error) const
    {
        if (variance == 0)
            correlation = error = 0;
        correlation = fmaf(correlation, 0, correlation); /* An infinity becomes NaN. */
        const float energy = variance + squares;
        if (method == CONV_SSD) {
            const float scale = fmaf(templ.sigma, templ.sigma, energy);
            const float distance = clamp(fmaf(-2 * templ.sigma, correlation, scale), 0, INFINITY);
            const bool is_accurate = 2 * templ.sigma * error <= CONVI_PLAIN_TOLERANCE * scale;
            return is_accurate ? distance * templ.pixels : NAN;
        }
        const float ratio = method == CONV_ZNCC ? 1 : templ.sigma * templ.inverse_rms;
        const float sum = fmaf(correlation, ratio, product), inverse = rsqrtf(energy);
        if (method != CONV_CCORR) {
            const bool is_accurate = error * ratio * inverse <= CONVI_NORMALISED_TOLERANCE;
            return is_flat ? 0 : is_accurate ? clamp(sum * inverse, -1, 1) : NAN;
        }
        if (error * ratio * inverse > templ.ccorr_tolerance)
            return NAN;
        /* The margin keeps the error from losing a candidate. Core rescores it. */
        const float margin =
            isnan(templ.min_signed_score) ? 0 : 2 * CONVI_PLAIN_TOLERANCE * sqrtf(energy);
        return (sum + margin) * templ.rms * templ.pixels;
    }
};

/*
 * The correlation in f32, of the samples less the window's mean if that is known, or else less one
 * of them.
 */
__device__ float correlate_directly(const score_args &args, const template_info &templ, int y,
                                    int x, const float2 *means)
{
    const float scale = 1 / (templ.sigma * templ.pixels);
    double total = 0;
    for (int c = 0; templ.sigma > 0 && c < args.image.layout.c; c++) {
        const float pivot = means ? means[c * args.region.area].x + means[c * args.region.area].y
                                  : first_sample(args.image, templ, c, y, x);
        const float high = templ.mean[c].high, low = -templ.mean[c].low * scale;
        float sum = 0;
        const auto visit = [&](float sample, float value) {
            sum = fmaf(sample - pivot, fmaf(value - high, scale, low), sum);
        };
        for_window(args.image, templ, c, y, x, visit, [&] {
            total += sum;
            sum = 0;
            return false;
        });
    }
    return float(total);
}

__device__ __noinline__ float rescore(const score_args &args, const moment_planes &moments,
                                      const template_info &templ, int y, int x)
{
    const int at = y * args.region.stride + x;
    const float2 *means = moments.means ? moments.means + at : nullptr;
    const window_terms window(args, args.method, templ, moments.variance[at], means);
    y += args.region.top;
    x += args.region.left;
    const float score =
        window.is_usable()
            ? window.score(args.method, templ, correlate_directly(args, templ, y, x, means), 0)
            : NAN;
    return isfinite(score) ? score : exact_score(args.image, args.method, templ, y, x);
}

/* The largest magnitude in the pairs that hold rows `top` to `bottom` of a column. */
__device__ float find_max_abs(const correlations &found, int top, int bottom, int x)
{
    const int column = divide(x, found.tile_columns);
    const auto max_abs = [&](int row) {
        return found.max_abs[(row * found.tiles_across + column) >> 1];
    };
    const int last = divide(bottom, found.tile_rows);
    float largest = max_abs(last);
#pragma unroll 1
    for (int row = divide(top, found.tile_rows); row < last; row++)
        largest = fmaxf(largest, max_abs(row));
    return largest;
}

/* window_terms::score() for ZNCC, in the fewest instructions. */
__device__ __forceinline__ float fast_zncc(float variance, float correlation, float min_variance)
{
    const float score = correlation * rsqrtf(variance);
    const bool is_reliable = variance > min_variance && variance < INFINITY && fabsf(score) < 2;
    return variance == 0 ? 0 : is_reliable ? fminf(fmaxf(score, -1), 1) : NAN;
}

/* A thread takes ROWS positions of one column. The grid is (blocks of those, templates). */
template <bool ZNCC, int ROWS>
__global__ __launch_bounds__(THREADS,
                             4) void moments_kernel(const __grid_constant__ score_args args,
                                                    const correlations found,
                                                    const __grid_constant__ moment_planes moments,
                                                    const convi_divisor stride)
{
    await_previous_kernel();
    int band = blockIdx.x * THREADS + threadIdx.x;
    const int k = blockIdx.y, x = fast_divmod(band, stride), top = band * ROWS;
    const int rows = min(ROWS, args.region.rows - top), first = top * stride.value + x;
    if (rows <= 0 || x >= args.region.columns)
        return;

    float variances[ROWS], scores[ROWS], nan_probe = 0;
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
        const int at = first + min(i, rows - 1) * stride.value;
        variances[i] = moments.variance[at];
        scores[i] = found.planes[k * args.region.area + at];
    }
    const template_info &templ = args.templates[k];
    const float error =
        CONVI_CORRELATION_ERROR * found.gains[k] * find_max_abs(found, top, top + rows - 1, x);
    const float min_sigma = error * (1 / CONVI_NORMALISED_TOLERANCE);
    float *map = args.maps.at[k] + top * args.maps.stride[k] + x;
#pragma unroll
    for (int i = 0; i < ROWS; i++, map += args.maps.stride[k]) {
        float score;
        if constexpr (ZNCC) {
            score =
                fast_zncc(variances[i], scores[i], fmaf(min_sigma, min_sigma, CONVI_MIN_SQUARE));
        } else {
            const window_terms window(args, args.method, templ, variances[i],
                                      moments.means + first + min(i, rows - 1) * stride.value);
            score = window.is_usable() ? window.score(args.method, templ, scores[i], error) : NAN;
        }
        nan_probe = fmaf(score, 0, nan_probe);
        if (i < rows)
            *map = score;
    }

#pragma unroll 1
    for (int y = top; isnan(nan_probe) && y < top + rows; y++)
        if (float &score = args.maps.at[k][y * args.maps.stride[k] + x]; !isfinite(score))
            score = rescore(args, moments, templ, y, x);
}

template <bool ZNCC, int ROWS>
void launch_moments(launch_sequence &work, const convi_score_step *step, const score_args &args)
{
    const convi_template_bank &bank = *step->bank;
    const correlations found = {pointer_to<float>(convi_step_plane(step, step->first)),
                                static_cast<float *>(bank.gains) + (step->first - bank.first),
                                pointer_to<float>(convi_step_scratch(step, bank.scratch.max_abs)),
                                convi_make_divisor(bank.tiling.y.step),
                                convi_make_divisor(bank.tiling.x.step),
                                int(blocks_for(step->region.columns, bank.tiling.x.step))};
    const ptrdiff_t threads = convi_div_up(args.region.rows, ROWS) * args.region.stride;
    work.launch(moments_kernel<ZNCC, ROWS>, dim3(blocks_for(threads, THREADS), step->count),
                THREADS, 0, args, found, moments_of(step), convi_make_divisor(args.region.stride));
}

} // namespace

conv_status score_step(const convi_score_step *step)
{
    score_args args = {frame_of(step), step->scorer->problem.method, step->clipped,
                       state_of(step).device + step->first};
    for (int i = 0; i < step->count; i++) {
        const convi_map map = convi_step_scores(step, step->first + i);
        args.maps.at[i] = pointer_to<float>(map.at);
        args.maps.stride[i] = map.stride;
    }
    launch_sequence work(step->scorer->ctx, step->queue);
    if (!step->scorer->uses_fft)
        work.launch(direct_kernel,
                    dim3(blocks_for(args.region.rows * args.region.columns, THREADS), step->count),
                    THREADS, 0, args);
    else if (args.method == CONV_ZNCC)
        launch_moments<true, 8>(work, step, args);
    else
        launch_moments<false, 4>(work, step, args);
    return work.status;
}

} // namespace convi::score
