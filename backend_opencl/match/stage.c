#include "backend_opencl/match/stage.h"

#include "backend_opencl/match/moments.h"

enum {
    SMALL_SIDE = 96,    /* Larger templates may take more than TILE_BYTES. */
    MAX_COLUMNS = 8192, /* Of a region, unless a tile is wider. */
    ROW_ALIGNMENT = 32,
    PART_BYTES = 16
};

/* All the scratch memory, and the tiles' part of it. */
static const double SCRATCH_BYTES = 92e6, TILE_BYTES = 24e6;

/* Widens a correlation's window to hold a template, whose anchor it shares. */
static void include(const convi_score_problem *problem, ptrdiff_t side, convi_axis *axis)
{
    axis->taps = convi_max(axis->taps, side);
    axis->pad = problem->same_size ? axis->taps / 2 : 0;
}

/* Where no wanted output depends on the border, it repeats the edge, so as not to raise a peak. */
static convi_problem describe_correlation(const convi_score_problem *problem,
                                          const convi_cl_stage *stage, convi_axis y, convi_axis x)
{
    static const float unread = 0;
    return (convi_problem){
        .in = problem->frame,
        .out = {CONV_F32, CONV_DEVICE, 1, stage->count, stage->rows, stage->columns, .w_stride = 1},
        .y = y,
        .x = x,
        .groups = 1,
        .border = problem->same_size ? CONV_BORDER_CONSTANT : CONV_BORDER_REPLICATE,
        .epilogue.activation = convi_no_activation(),
        .weights = &unread,
        .filter_stride = problem->frame.c * y.taps * x.taps,
        .workspace_limit = convi_max(y.taps, x.taps) <= SMALL_SIDE ? (size_t)TILE_BYTES : SIZE_MAX};
}

/* Equal parts of whole tiles, each of at most `most` positions unless one tile is more. */
static int share_out(ptrdiff_t positions, ptrdiff_t most, ptrdiff_t tile)
{
    const ptrdiff_t tiles = convi_div_up(positions, tile);
    const ptrdiff_t parts = convi_div_up(tiles, convi_max(most / tile, 1));
    return (int)convi_min(convi_div_up(tiles, parts) * tile, positions);
}

static void shape_regions(const convi_score_problem *problem, convi_cl_stage *stage)
{
    const bool transforms = stage->has_transforms;
    const ptrdiff_t tile_rows = transforms ? stage->tiling.y.step : 1;
    const ptrdiff_t tile_columns = transforms ? stage->tiling.x.step : 1;
    const ptrdiff_t plane_bytes = transforms || problem->mode != CONVI_MAPS ? 4 * stage->batch : 0;
    const ptrdiff_t winner_bytes = problem->mode == CONVI_BEST_CANDIDATES ? 8 : 0;
    const ptrdiff_t channels = transforms ? problem->frame.c : 0;
    const ptrdiff_t part_bytes = stage->moment_planes * channels * PART_BYTES;
    const ptrdiff_t mean_bytes = problem->method == CONV_ZNCC ? 0 : 8 * channels;
    const ptrdiff_t moment_bytes = part_bytes + mean_bytes + 4 * channels;
    const ptrdiff_t above = transforms ? stage->correlation.y.taps - 1 : 0;
    const ptrdiff_t beside = transforms ? stage->correlation.x.taps - 1 : 0;
    const ptrdiff_t positions =
        (ptrdiff_t)(SCRATCH_BYTES - fmin((double)stage->tiling.workspace_bytes, TILE_BYTES)) /
        convi_max(plane_bytes + winner_bytes + moment_bytes, 1);

    region *shape = &stage->shape;
    shape->columns =
        share_out(stage->columns, convi_min(positions / (tile_rows + above) - beside, MAX_COLUMNS),
                  tile_columns);
    shape->pitch = (int)convi_round_up(shape->columns, ROW_ALIGNMENT);
    stage->moment_stride = (int)convi_round_up(shape->columns + beside, ROW_ALIGNMENT);
    shape->rows = share_out(stage->rows, positions / stage->moment_stride - above, tile_rows);
    shape->area = shape->rows * shape->pitch;
    const double moment_area = (double)(shape->rows + above) * stage->moment_stride;
    if (moment_area * (double)moment_bytes > INT32_MAX) {
        stage->tiling.seconds = INFINITY;
        return;
    }
    stage->moment_area = (int)moment_area;

    convi_cl_scratch *at = &stage->scratch;
    const ptrdiff_t tiles = transforms ? convi_div_up(shape->rows, tile_rows) *
                                             convi_div_up(shape->columns, tile_columns)
                                       : 0;
    at->winners = shape->area * plane_bytes;
    at->parts = at->winners + shape->area * winner_bytes;
    at->means = at->parts + stage->moment_area * part_bytes;
    at->variances = at->means + stage->moment_area * mean_bytes;
    at->peaks = at->parts + stage->moment_area * moment_bytes;
    at->tiles = at->peaks + 4 * convi_round_up(tiles, ROW_ALIGNMENT);
    at->end = at->tiles + (ptrdiff_t)stage->tiling.workspace_bytes;
}

void convi_cl_stage_lay_out(const conv_context *ctx, const convi_score_problem *problem,
                            int size_class, convi_cl_stage *stage)
{
    convi_axis y = {0, 1, 1, 0}, x = y;
    *stage = (convi_cl_stage){.has_transforms = size_class >= 0};
    for (const convi_packed_template *each = problem->templates;
         each < problem->templates + problem->count; each++) {
        if (size_class >= 0 && convi_cl_size_class(each) != size_class)
            continue;
        stage->count++;
        stage->rows =
            (int)convi_max(stage->rows, convi_cl_map_side(problem, problem->frame.h, each->h));
        stage->columns =
            (int)convi_max(stage->columns, convi_cl_map_side(problem, problem->frame.w, each->w));
        if (stage->has_transforms)
            stage->moment_planes = (int)convi_max(
                stage->moment_planes, convi_cl_moment_planes(ctx, problem->method, each));
        include(problem, each->h, &y);
        include(problem, each->w, &x);
    }
    if (stage->count == 0)
        return;
    stage->batch = (int)convi_div_up(stage->count, convi_div_up(stage->count, CONVI_CL_BATCH));
    if (stage->has_transforms) {
        const char *why;
        stage->correlation = describe_correlation(problem, stage, y, x);
        stage->tiling = convi_cl_choose_tiling(ctx, &stage->correlation, &why);
    }
    if (isfinite(stage->tiling.seconds))
        shape_regions(problem, stage);
}

/* The template less its mean, over pixels * sigma. Rounding is carried on, to keep the sum 0. */
static void pack_template(const convi_packed_template *given, const convi_problem *correlation,
                          const template_info *placed, float *weights)
{
    const double scale =
        given->centred_energy > 0 ? 1 / sqrt(given->centred_energy * (double)given->pixels) : 0;
    const ptrdiff_t top = correlation->y.pad + placed->top,
                    left = correlation->x.pad + placed->left;
    for (ptrdiff_t c = 0; c < correlation->in.c; c++) {
        double owed = 0;
        for (ptrdiff_t i = 0; i < given->h * given->w; i++) {
            if (given->mask && !given->mask[i])
                continue;
            const ptrdiff_t row = c * correlation->y.taps + top + i / given->w;
            owed += (given->values[c * given->h * given->w + i] - given->mean[c]) * scale;
            owed -= weights[row * correlation->x.taps + left + i % given->w] = (float)owed;
        }
    }
}

conv_status convi_cl_stage_prepare(const conv_context *ctx, const convi_score_problem *problem,
                                   const convi_cl_templates *set, convi_cl_stage *stage)
{
    if (!stage->has_transforms)
        return CONV_OK;
    convi_problem padded = stage->correlation;
    float *weights =
        convi_allocate_zeroed(ctx, stage->count * padded.filter_stride, sizeof *weights);
    if (!weights)
        return CONV_ERR_MEMORY;
    for (int i = 0; i < stage->count; i++) {
        const template_info *each = &set->host[stage->first + i];
        pack_template(&problem->templates[each->index], &padded, each,
                      weights + i * padded.filter_stride);
    }
    padded.weights = weights;
    const conv_status status = convi_cl_correlator_prepare(
        ctx, &padded, &stage->tiling, CONVI_CL_RELATIVE_PEAKS, &stage->filters);
    convi_free(ctx, weights);
    return status == CONV_OK
               ? convi_cl_correlator_gains(&stage->filters, stage->count, &stage->gains)
               : status;
}

void convi_cl_stage_release(convi_cl_stage *stage)
{
    convi_cl_correlator_release(&stage->filters);
    convi_cl_free(stage->gains);
}
