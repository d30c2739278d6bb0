#include "backend_cuda/fft/layout.cuh"

namespace convi::fft
{
namespace
{

constexpr ptrdiff_t MAX_BLOCKS = 65535; /* Along a grid's y or z. */
constexpr double MAX_SPECTRA_BYTES = 2e9;
constexpr int MAX_BATCH_FILTERS = 16;
/*
 * Each round of passes ends in three tails of idle multiprocessors, which on an H100 cost more than
 * staying within the L2 cache saves: 127x127 on 5120x5120 takes 906 us in 34 MB, and 618 in 604.
 */
constexpr double BATCH_BYTES = 320e6;

/* Times on an H100, from 5120x5120 and 1920x1080 images under 1 to 10 filters. */
constexpr double LAUNCH = 3e-6, PASSES_ROUND = 8e-6;
constexpr double PRODUCT_POINT = 0.5e-9; /* On one multiprocessor, for each term but the last. */

/* Of one transform of a pair, on one multiprocessor. It grows with the share that is output. */
double transform_seconds(const layout &plan)
{
    const double area = double(plan.area()), share = plan.y.step * plan.x.step / area;
    if (plan.is_fused())
        return area * fmax(0.38e-9, 0.23e-9 + 0.44e-9 * share);
    return area * (0.55e-9 + 0.55e-9 * share + 0.1e-9 * area / (1024 * 1024));
}

/* The transforms that the busiest multiprocessor does. */
ptrdiff_t fused_transforms(const conv_context *ctx, ptrdiff_t pairs, ptrdiff_t filters, int splits)
{
    return convi_div_up(pairs * splits, convi_cuda(ctx)->multiprocessors) *
           (1 + convi_div_up(filters, splits));
}

/* Into equal tiles. Rows of outputs start on a 32-byte sector where that wastes little. */
cut cut_into(int size, ptrdiff_t pieces, ptrdiff_t span, ptrdiff_t outputs, bool aligned)
{
    const ptrdiff_t piece = convi_div_up(span, pieces), most = size - piece + 1;
    const ptrdiff_t unit = aligned && most >= 64 && most < outputs ? 8 : 1;
    const ptrdiff_t tiles = convi_div_up(outputs, most / unit * unit);
    return {size, int(convi_round_up(convi_div_up(outputs, tiles), unit)), int(piece),
            int(convi_div_up(span, piece))};
}

/* With the number of pieces that takes the fewest transforms. */
cut cut_axis(int size, const convi_axis &axis, ptrdiff_t outputs, bool aligned)
{
    const ptrdiff_t span = convi_window_span(&axis), fewest = convi_div_up(span, size);
    const auto transforms = [&](const cut &way) {
        return convi_div_up(outputs, way.step) * (way.pieces + 1);
    };
    cut best = cut_into(size, fewest, span, outputs, aligned);
    for (ptrdiff_t pieces = fewest + 1; size != FUSED_SIZE && pieces <= 2 * fewest;
         pieces += 1 + fewest / 16) {
        const cut next = cut_into(size, pieces, span, outputs, aligned);
        if (transforms(next) < transforms(best))
            best = next;
    }
    return best;
}

/* Fits the batches to the workspace limit, and returns the time. */
double batch_passes(const conv_context *ctx, const convi_problem &problem, ptrdiff_t pairs,
                    layout &plan)
{
    const ptrdiff_t filters = problem.out.c / problem.groups;
    const double tile_bytes = double(plan.area()) * sizeof(float2);
    const double room =
        floor((double(problem.workspace_limit) - double(CONVI_ALIGNMENT)) / tile_bytes);
    if (room < plan.terms + 1 || passes_shared_bytes(plan.y.size) > convi_cuda(ctx)->shared_bytes)
        return INFINITY;
    const ptrdiff_t rounds =
        convi_div_up(filters, ptrdiff_t(fmin(room - plan.terms, MAX_BATCH_FILTERS)));
    plan.batch_filters = int(convi_div_up(filters, rounds));
    const double fitting = fmin(room, BATCH_BYTES / tile_bytes) / (plan.terms + plan.batch_filters);
    const ptrdiff_t batches = convi_div_up(pairs, convi_max(ptrdiff_t(fitting), 1));
    plan.batch_pairs = int(convi_div_up(pairs, batches));

    const double pair = double(rounds * plan.terms + filters) * transform_seconds(plan) +
                        double(filters * (plan.terms - 1) * plan.area()) * PRODUCT_POINT;
    return double(pairs) * pair / convi_cuda(ctx)->multiprocessors +
           double(batches * rounds) * PASSES_ROUND + LAUNCH;
}

layout with_tiles(const conv_context *ctx, const convi_problem &problem, int height, int width)
{
    layout plan = {cut_axis(height, problem.y, problem.out.h, false),
                   cut_axis(width, problem.x, problem.out.w, true),
                   0,
                   0,
                   0,
                   INFINITY};
    const ptrdiff_t tiles =
        convi_div_up(problem.out.h, plan.y.step) * convi_div_up(problem.out.w, plan.x.step);
    const ptrdiff_t pairs = problem.out.n * problem.groups * convi_div_up(tiles, 2);
    const double terms = double(problem.in.c / problem.groups) * plan.y.pieces * plan.x.pieces;
    const double spectra = double(convi_distinct_filters(&problem)) * terms;
    if (pairs > INT32_MAX / 2 || terms > MAX_BLOCKS ||
        spectra * double(plan.area()) * sizeof(float2) > MAX_SPECTRA_BYTES)
        return plan;
    plan.terms = int(terms);

    const ptrdiff_t filters = problem.out.c / problem.groups;
    if (!plan.is_fused())
        plan.seconds = batch_passes(ctx, problem, pairs, plan);
    else if (plan.terms == 1 && FUSED_SHARED_BYTES <= convi_cuda(ctx)->shared_bytes)
        plan.seconds = LAUNCH + transform_seconds(plan) *
                                    double(fused_transforms(ctx, pairs, filters,
                                                            choose_splits(ctx, pairs, filters)));
    return plan;
}

bool fits_ints(const convi_layout &image)
{
    return fits_view(image, 4) && convi_abs(image.w_stride) <= MAX_COORDINATE / WARP;
}

bool fits_ints(const convi_axis &axis)
{
    return convi_window_span(&axis) <= MAX_COORDINATE && axis.dilation <= MAX_COORDINATE &&
           convi_abs(axis.pad) <= MAX_COORDINATE;
}

} // namespace

layout choose_layout(const conv_context *ctx, const convi_problem &problem, const char **why)
{
    layout best = {};
    best.seconds = INFINITY;
    *why = "it needs a stride of 1";
    if (problem.y.stride != 1 || problem.x.stride != 1)
        return best;
    *why = "its coordinates do not fit in 32 bits";
    if (!fits_ints(problem.in) || !fits_ints(problem.out) || !fits_ints(problem.y) ||
        !fits_ints(problem.x) ||
        (problem.epilogue.has_residual && !fits_ints(problem.epilogue.residual)))
        return best;
    *why = "its spectra or its workspace would be too large";
    best = with_tiles(ctx, problem, FUSED_SIZE, FUSED_SIZE);
    for (const int height : LINE_SIZES)
        for (const int width : LINE_SIZES) {
            const layout next = with_tiles(ctx, problem, height, width);
            if (next.seconds < best.seconds)
                best = next;
        }
    return best;
}

int choose_splits(const conv_context *ctx, ptrdiff_t pairs, ptrdiff_t filters)
{
    int best = 1;
    for (int splits = 2; splits <= convi_min(filters, convi_cuda(ctx)->multiprocessors); splits++)
        if (fused_transforms(ctx, pairs, filters, splits) <
            fused_transforms(ctx, pairs, filters, best))
            best = splits;
    return best;
}

} // namespace convi::fft
