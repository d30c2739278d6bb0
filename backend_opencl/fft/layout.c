#include "backend_opencl/fft/layout.h"

#include "backend_opencl/cl/fft.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

enum { MIN_SIZE = 64, MAX_SIZE = 1024, MAX_BATCH_FILTERS = 16, SECTOR = 8 };

/* Large batches have fewer idle tails, which on an H100 saves more than staying in its cache. */
static const double BATCH_BYTES = 320e6, BATCH_SHARE = 1.0 / 32, SPECTRA_SHARE = 1.0 / 8;

/* Into equal tiles. Rows of outputs start on a sector where that wastes little. */
static convi_cl_tile_axis cut_into(int size, ptrdiff_t pieces, ptrdiff_t span, ptrdiff_t outputs)
{
    const ptrdiff_t piece = convi_div_up(span, pieces), most = size - piece + 1;
    const ptrdiff_t unit = most >= 16 * SECTOR && most < outputs ? SECTOR : 1;
    const ptrdiff_t tiles = convi_div_up(outputs, most / unit * unit);
    return (convi_cl_tile_axis){size, (int)convi_round_up(convi_div_up(outputs, tiles), unit),
                                (int)piece, (int)convi_div_up(span, piece)};
}

static ptrdiff_t count_transforms(convi_cl_tile_axis a, ptrdiff_t outputs)
{
    return convi_div_up(outputs, a.step) * (a.pieces + 1);
}

/* With the number of pieces that takes the fewest transforms. */
static convi_cl_tile_axis cut_axis(int size, const convi_axis *axis, ptrdiff_t outputs)
{
    const ptrdiff_t span = convi_window_span(axis), fewest = convi_div_up(span, size);
    convi_cl_tile_axis best = cut_into(size, fewest, span, outputs);
    for (ptrdiff_t pieces = fewest + 1; pieces <= 2 * fewest; pieces += 1 + fewest / 16) {
        const convi_cl_tile_axis next = cut_into(size, pieces, span, outputs);
        if (count_transforms(next, outputs) < count_transforms(best, outputs))
            best = next;
    }
    return best;
}

/* Instructions for each point of a line: a stage for each three bits, and the way in and out. */
static double line_cost(int size)
{
    return 14 + 22 * ceil(log2(size) / 3);
}

static double estimate(const conv_context *ctx, const convi_cl_tiling *t, double pairs,
                       double filters, double launches)
{
    const double terms = t->terms, area = (double)t->y.size * t->x.size;
    const double kept = (double)t->y.step / t->y.size;
    /* Too few columns in a work-group leave parts of sectors unused. */
    const double lines = (double)convi_cl(ctx)->group * POINTS / t->y.size;
    const double waste = 1 + 1.5 / lines;
    const double instructions = (terms + filters * kept) * (line_cost(t->x.size) + 20) +
                                (terms + filters) * line_cost(t->y.size) * waste +
                                filters * terms * 8;
    const double bytes = 8 * (terms * 3 + filters * (3 * kept + (terms - 1) / 2)) * waste;
    return launches *
               convi_cl_seconds(ctx, pairs * area / POINTS / launches, instructions * POINTS, 0.0) +
           convi_cl_seconds(ctx, 0, 0, pairs * area * bytes) / 2;
}

static convi_cl_tiling with_tiles(const conv_context *ctx, const convi_problem *p, int height,
                                  int width)
{
    const convi_cl_state *device = convi_cl(ctx);
    convi_cl_tiling t = {cut_axis(height, &p->y, p->out.h), cut_axis(width, &p->x, p->out.w),
                         .seconds = INFINITY};
    const ptrdiff_t tiles = convi_div_up(p->out.h, t.y.step) * convi_div_up(p->out.w, t.x.step);
    const ptrdiff_t pairs = p->out.n * p->groups * convi_div_up(tiles, 2);
    const ptrdiff_t channels = p->in.c / p->groups, filters = p->out.c / p->groups;
    const double terms = (double)channels * t.y.pieces * t.x.pieces;
    const double tile_bytes = 8.0 * height * width, largest = (double)device->largest_buffer;
    const double memory = (double)device->memory_bytes;
    const double room =
        floor((fmin((double)p->workspace_limit, largest) - CONVI_ALIGNMENT) / tile_bytes);
    if (pairs >= CONVI_CL_MOST || room < terms + 1 ||
        (double)convi_distinct_filters(p) * terms * tile_bytes >
            fmin(fmin(largest, 4.0 * CONVI_CL_MOST), memory * SPECTRA_SHARE))
        return t;

    const ptrdiff_t rounds =
        convi_div_up(filters, (ptrdiff_t)fmin(room - terms, MAX_BATCH_FILTERS));
    t.terms = (int)terms;
    t.batch_filters = (int)convi_div_up(filters, rounds);
    const double fitting = fmin(room, fmin(BATCH_BYTES, memory * BATCH_SHARE) / tile_bytes) /
                           (terms + t.batch_filters);
    const ptrdiff_t batches = convi_div_up(pairs, convi_max((ptrdiff_t)fitting, 1));
    t.batch_pairs = (int)convi_div_up(pairs, batches);
    t.input_bytes = (size_t)(t.batch_pairs * terms * tile_bytes);
    t.workspace_bytes =
        t.input_bytes + (size_t)t.batch_pairs * t.batch_filters * t.y.step * width * 8;
    t.seconds = estimate(ctx, &t, (double)pairs, (double)filters,
                         (double)(batches * rounds) * (terms > 1 ? 4 : 3));
    return t;
}

convi_cl_tiling convi_cl_choose_tiling(const conv_context *ctx, const convi_problem *p,
                                       const char **why)
{
    convi_cl_tiling best = {.seconds = INFINITY};
    *why = "it needs a stride of 1";
    if (p->y.stride != 1 || p->x.stride != 1 || !convi_cl_fits_planes(p, 2 * MAX_SIZE, why))
        return best;
    *why = "its spectra or its workspace would be too large";
    const ptrdiff_t most = convi_min(MAX_SIZE, convi_cl(ctx)->group * POINTS);
    for (int height = MIN_SIZE; height <= most; height *= 2)
        for (int width = MIN_SIZE; width <= most; width *= 2) {
            const convi_cl_tiling next = with_tiles(ctx, p, height, width);
            best = next.seconds < best.seconds ? next : best;
        }
    return best;
}
