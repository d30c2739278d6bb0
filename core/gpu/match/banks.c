/* Plans a bank of templates: its correlation, its regions and batches, and its scratch memory. */
#include "base/arith.h"
#include "gpu/match/scorer.h"

enum {
    SMALL_SIDE = 96,    /* Larger templates may take more than the device's `tile_bytes`. */
    MAX_COLUMNS = 8192, /* Of a region, unless a tile is wider. */
    USUAL_SIDE = 1024,  /* Of a region, for estimating the share of its halo. */
    ROW_ALIGNMENT = 32, /* In positions: a warp. */
    SCRATCH_ALIGNMENT = 256
};

static const double SCRATCH_BYTES = 92e6; /* The budget for a region, with the FFT's tiles. */

/* Widens the bank's window to hold a template, whose anchor it shares. */
static void widen(const convi_score_problem *problem, ptrdiff_t side, convi_axis *axis)
{
    axis->taps = convi_max(axis->taps, side);
    axis->pad = problem->same_size ? axis->taps / 2 : 0;
}

convi_template_bank convi_bank_gather(const conv_context *ctx, const convi_score_problem *problem,
                                      int size_class)
{
    convi_template_bank bank = {.y = {0, 1, 1, 0}, .x = {0, 1, 1, 0}};
    for (ptrdiff_t k = 0; k < problem->count; k++) {
        const convi_packed_template *given = &problem->templates[k];
        if (size_class >= 0 && convi_size_class(given) != size_class)
            continue;
        bank.count++;
        bank.rows = (int)convi_max(bank.rows, convi_map_side(problem, problem->frame.h, given->h));
        bank.columns =
            (int)convi_max(bank.columns, convi_map_side(problem, problem->frame.w, given->w));
        if (size_class < 0)
            continue;
        bank.partial_bytes = (int)convi_max(
            bank.partial_bytes, ctx->device->match->partial_bytes(ctx, problem->method, given));
        widen(problem, given->h, &bank.y);
        widen(problem, given->w, &bank.x);
    }
    if (bank.count > 0)
        bank.batch = (int)convi_div_up(bank.count, convi_div_up(bank.count, CONVI_MAX_BATCH));
    return bank;
}

/* The templates are padded to the window of the bank. Only same-size maps depend on the border. */
static convi_problem describe_correlation(const conv_context *ctx,
                                          const convi_score_problem *problem,
                                          const convi_template_bank *bank, const float *weights)
{
    const bool is_small = convi_max(bank->y.taps, bank->x.taps) <= SMALL_SIDE;
    return (convi_problem){
        .in = problem->frame,
        .out = {CONV_F32, CONV_DEVICE, 1, bank->count, bank->rows, bank->columns,
                .c_stride = bank->region.area, .h_stride = bank->region.stride, .w_stride = 1},
        .y = bank->y,
        .x = bank->x,
        .groups = 1,
        .border = problem->same_size ? CONV_BORDER_CONSTANT : CONV_BORDER_REPLICATE,
        .epilogue.activation = convi_no_activation(),
        .weights = weights,
        .filter_stride = problem->frame.c * bank->y.taps * bank->x.taps,
        .workspace_limit = is_small ? ctx->device->match->tile_bytes : SIZE_MAX};
}

bool convi_bank_choose_tiling(const conv_context *ctx, const convi_score_problem *problem,
                              convi_template_bank *bank)
{
    const float unread = 0;
    const convi_problem correlation = describe_correlation(ctx, problem, bank, &unread);
    return !convi_fft_choose_tiling(ctx, &correlation, &bank->tiling).why_not;
}

/* The length of equal parts of whole tiles. It is at most `limit`, unless one tile is longer. */
static int partition(ptrdiff_t positions, ptrdiff_t limit, ptrdiff_t tile)
{
    const ptrdiff_t tiles = convi_div_up(positions, tile);
    const ptrdiff_t parts = convi_div_up(tiles, convi_max(limit / tile, 1));
    return (int)convi_min(convi_div_up(tiles, parts) * tile, positions);
}

/* Returns the offset of a new part of the scratch memory. */
static ptrdiff_t append(convi_region_scratch *scratch, ptrdiff_t bytes)
{
    const ptrdiff_t offset = scratch->end;
    scratch->end += convi_round_up(bytes, SCRATCH_ALIGNMENT);
    return offset;
}

/* The scratch memory that a position takes. */
typedef struct position_bytes {
    int planes, winners, variances, means, partials;
} position_bytes;

static position_bytes count_bytes(const convi_match_device *device,
                                  const convi_score_problem *problem, bool uses_fft,
                                  const convi_template_bank *bank)
{
    const int word = sizeof(float), channels = uses_fft ? (int)problem->frame.c : 0;
    return (position_bytes){.planes =
                                uses_fft || problem->mode != CONVI_MAPS ? word * bank->batch : 0,
                            .winners = problem->mode == CONVI_BEST_CANDIDATES ? 2 * word : 0,
                            .variances = word * (device->has_moment_halo ? channels : uses_fft),
                            .means = problem->method == CONV_ZNCC ? 0 : 2 * word * channels,
                            .partials = bank->partial_bytes * channels};
}

/* The positions that a region may have, with its halo if the planes of moments have one. */
static ptrdiff_t max_positions(const convi_match_device *device, const convi_template_bank *bank,
                               position_bytes each)
{
    const double with_halo = (double)(USUAL_SIDE + bank->y.taps - 1) *
                             (double)(USUAL_SIDE + bank->x.taps) / (USUAL_SIDE * USUAL_SIDE);
    const double bytes = each.planes + each.winners + each.variances + each.means +
                         each.partials * (device->has_moment_halo ? 1 : with_halo);
    const double tiles = fmin((double)bank->tiling.workspace_bytes, (double)device->tile_bytes);
    return (ptrdiff_t)((SCRATCH_BYTES - tiles) / fmax(bytes, 1));
}

bool convi_bank_lay_out(const conv_context *ctx, const convi_score_problem *problem, bool uses_fft,
                        convi_template_bank *bank)
{
    const convi_match_device *device = ctx->device->match;
    const position_bytes each = count_bytes(device, problem, uses_fft, bank);
    const ptrdiff_t positions = max_positions(device, bank, each);
    const ptrdiff_t tile_h = uses_fft ? bank->tiling.y.step : 1;
    const ptrdiff_t tile_w = uses_fft ? bank->tiling.x.step : 1;
    const ptrdiff_t halo_h = uses_fft && device->has_moment_halo ? bank->y.taps - 1 : 0;
    const ptrdiff_t halo_w = uses_fft && device->has_moment_halo ? bank->x.taps - 1 : 0;

    convi_region *region = &bank->region;
    const ptrdiff_t max_columns = convi_min(positions / (tile_h + halo_h) - halo_w, MAX_COLUMNS);
    region->columns = partition(bank->columns, max_columns, tile_w);
    region->stride = (int)convi_round_up(region->columns, ROW_ALIGNMENT);
    bank->moment_stride = (int)convi_round_up(region->columns + halo_w, ROW_ALIGNMENT);
    region->rows = partition(bank->rows, positions / bank->moment_stride - halo_h, tile_h);
    region->area = region->rows * region->stride;
    const double moment_area = (double)(region->rows + halo_h) * bank->moment_stride;
    if (moment_area * (each.variances + each.means + each.partials) > device->max_moment_bytes)
        return false;
    bank->moment_area = (int)moment_area;

    convi_region_scratch *at = &bank->scratch;
    append(at, (ptrdiff_t)region->area * each.planes);
    at->winners = append(at, (ptrdiff_t)region->area * each.winners);
    if (!uses_fft)
        return true;
    /* A row of prefix sums has one item more than it has samples. */
    const ptrdiff_t partial_stride = convi_max(bank->moment_stride, region->columns + bank->x.taps);
    const ptrdiff_t tiles =
        convi_div_up(region->rows, tile_h) * convi_div_up(region->columns, tile_w);
    at->variances = append(at, (ptrdiff_t)bank->moment_area * each.variances);
    at->means = append(at, (ptrdiff_t)bank->moment_area * each.means);
    at->partials = append(at, (region->rows + bank->y.taps - 1) * partial_stride * each.partials);
    at->max_abs = append(at, tiles * (ptrdiff_t)sizeof(float));
    at->tiles = append(at, (ptrdiff_t)bank->tiling.workspace_bytes);
    return true;
}

/*
 * Writes (template - mean) / (pixels * sigma), so that a correlation is the ZNCC times the window's
 * standard deviation. Each rounding error is carried to the next weight, to keep the sum 0.
 */
static void pack_template(const convi_packed_template *given, const convi_gpu_template *placed,
                          const convi_template_bank *bank, ptrdiff_t channels, float *weights)
{
    const double norm = sqrt(given->centred_energy * (double)given->pixels);
    const double scale = norm > 0 ? 1 / norm : 0;
    const ptrdiff_t top = bank->y.pad + placed->top, left = bank->x.pad + placed->left;
    for (ptrdiff_t c = 0; c < channels; c++) {
        double carry = 0;
        for (ptrdiff_t i = 0; i < given->h * given->w; i++) {
            if (given->mask && !given->mask[i])
                continue;
            const ptrdiff_t row = c * bank->y.taps + top + i / given->w;
            carry += (given->values[c * given->h * given->w + i] - given->mean[c]) * scale;
            carry -= weights[row * bank->x.taps + left + i % given->w] = (float)carry;
        }
    }
}

void convi_bank_prepare(convi_resources *owner, const convi_gpu_scorer *scorer,
                        convi_template_bank *bank)
{
    const convi_score_problem *problem = &scorer->problem;
    const ptrdiff_t stride = problem->frame.c * bank->y.taps * bank->x.taps;
    float *weights = convi_own_temporary(owner, bank->count * stride, sizeof *weights);
    if (!weights)
        return;
    for (int i = 0; i < bank->count; i++) {
        const convi_gpu_template *placed = &scorer->templates[bank->first + i];
        pack_template(&problem->templates[placed->index], placed, bank, problem->frame.c,
                      weights + i * stride);
    }
    const convi_problem correlation = describe_correlation(owner->ctx, problem, bank, weights);
    bank->gains = convi_own_device(owner, bank->count * sizeof(float));
    bank->correlator = convi_correlator_prepare(owner, &correlation, &bank->tiling,
                                                CONVI_TRACK_CENTRED, bank->gains);
}
