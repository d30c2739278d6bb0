/* Chooses the tiles, partitions and batches of a correlation by FFT, by the device's estimates. */
#include "base/arith.h"
#include "gpu/fft/device.h"

enum { MAX_BATCH_FILTERS = 16, MAX_PAIRS = 1 << 29 };
enum { SECTOR_FLOATS = 8 }; /* A GPU reads and writes memory in sectors of 32 bytes. */

/*
 * Each batch ends in three tails of idle multiprocessors, which on an H100 cost more than staying
 * within the L2 cache saves: 127x127 on 5120x5120 takes 906 us in 34 MB, and 618 in 604.
 */
static const double BATCH_BYTES = 320e6;

/* Equal tiles. Their outputs start on a sector if they are at least `min_aligned` long. */
static convi_fft_tile_axis cut_into(int size, ptrdiff_t partitions, ptrdiff_t span,
                                    ptrdiff_t outputs, int min_aligned)
{
    const ptrdiff_t length = convi_div_up(span, partitions), max_step = size - length + 1;
    const ptrdiff_t unit = max_step >= min_aligned && max_step < outputs ? SECTOR_FLOATS : 1;
    const ptrdiff_t tiles = convi_div_up(outputs, max_step / unit * unit);
    return (convi_fft_tile_axis){size, (int)convi_round_up(convi_div_up(outputs, tiles), unit),
                                 (int)length, (int)convi_div_up(span, length)};
}

static ptrdiff_t count_transforms(convi_fft_tile_axis cut, ptrdiff_t outputs)
{
    return convi_div_up(outputs, cut.step) * (cut.partitions + 1);
}

/* Picks the number of partitions that takes the fewest transforms. A fused kernel takes only 1. */
static convi_fft_tile_axis cut_axis(int size, const convi_axis *axis, ptrdiff_t outputs,
                                    int min_aligned, bool is_fused)
{
    const ptrdiff_t span = convi_window_span(axis), fewest = convi_div_up(span, size);
    convi_fft_tile_axis best = cut_into(size, fewest, span, outputs, min_aligned);
    for (ptrdiff_t count = fewest + 1; !is_fused && count <= 2 * fewest; count += 1 + fewest / 16) {
        const convi_fft_tile_axis cut = cut_into(size, count, span, outputs, min_aligned);
        if (count_transforms(cut, outputs) < count_transforms(best, outputs))
            best = cut;
    }
    return best;
}

/* Sizes equal batches. Returns false if the workspace cannot hold one pair with one filter. */
static bool fit_batches(const convi_problem *p, const convi_fft_limits *limits, ptrdiff_t pairs,
                        convi_fft_tiling *t)
{
    const ptrdiff_t filters = p->out.c / p->groups;
    const double tile_bytes = (double)convi_fft_tile_bytes(t);
    const double max_bytes = fmin((double)p->workspace_limit, limits->max_workspace_bytes);
    const double max_tiles = floor((max_bytes - CONVI_ALIGNMENT) / tile_bytes);
    if (max_tiles < t->terms + 1)
        return false;
    const ptrdiff_t rounds =
        convi_div_up(filters, (ptrdiff_t)fmin(max_tiles - t->terms, MAX_BATCH_FILTERS));
    t->batch_filters = (int)convi_div_up(filters, rounds);
    const double tiles = fmin(max_tiles, fmin(BATCH_BYTES, limits->max_batch_bytes) / tile_bytes);
    const ptrdiff_t max_pairs = convi_max((ptrdiff_t)(tiles / (t->terms + t->batch_filters)), 1);
    t->batch_pairs = (int)convi_div_up(pairs, convi_div_up(pairs, max_pairs));
    return true;
}

static convi_fft_tiling try_size(const conv_context *ctx, const convi_problem *p,
                                 const convi_fft_limits *limits, int height, int width)
{
    const bool is_fused = height == limits->fused_size && width == height;
    convi_fft_tiling t = {cut_axis(height, &p->y, p->out.h, limits->min_aligned_height, is_fused),
                          cut_axis(width, &p->x, p->out.w, limits->min_aligned_width, is_fused),
                          .is_fused = is_fused, .seconds = INFINITY};
    const ptrdiff_t tiles = convi_div_up(p->out.h, t.y.step) * convi_div_up(p->out.w, t.x.step);
    const ptrdiff_t pairs = p->out.n * p->groups * convi_div_up(tiles, 2);
    const ptrdiff_t channels = p->in.c / p->groups;
    const double terms = (double)channels * t.y.partitions * t.x.partitions;
    const double spectra = (double)convi_distinct_filters(p) * terms;
    if (pairs >= MAX_PAIRS ||
        spectra * (double)convi_fft_tile_bytes(&t) > limits->max_spectra_bytes)
        return t;
    t.terms = (int)terms;
    if (is_fused ? t.terms == 1 : fit_batches(p, limits, pairs, &t))
        ctx->device->fft->estimate(ctx, p, pairs, &t);
    return t;
}

static convi_fft_tiling fastest_tiling(const conv_context *ctx, const convi_problem *p)
{
    const convi_fft_limits limits = ctx->device->fft->limits(ctx);
    convi_fft_tiling best = {.seconds = INFINITY};
    for (int height = CONVI_FFT_MIN_SIZE; height <= CONVI_FFT_MAX_SIZE; height *= 2)
        for (int width = CONVI_FFT_MIN_SIZE; width <= CONVI_FFT_MAX_SIZE; width *= 2) {
            const convi_fft_tiling tiling = try_size(ctx, p, &limits, height, width);
            if (tiling.seconds < best.seconds)
                best = tiling;
        }
    return best;
}

/* In f64 the repair does all the work, in tiles of its own. */
static convi_fft_tiling without_main_pass(const conv_context *ctx, const convi_problem *p)
{
    convi_fft_tiling t = {.y.step = (int)p->out.h, .x.step = (int)p->out.w};
    t.seconds = ctx->device->fft->repairer_f64->seconds(ctx, p, &t);
    return t;
}

convi_estimate convi_fft_choose_tiling(const conv_context *ctx, const convi_problem *problem,
                                       convi_fft_tiling *best)
{
    if (problem->y.stride != 1 || problem->x.stride != 1)
        return convi_decline("it needs a stride of 1");
    if (!ctx->device->fft->fits_int32(problem))
        return convi_decline("its coordinates do not fit in 32 bits");
    *best = convi_is_f64(problem) ? without_main_pass(ctx, problem) : fastest_tiling(ctx, problem);
    return isfinite(best->seconds)
               ? convi_takes(best->seconds)
               : convi_decline("its spectra or its workspace would be too large");
}
