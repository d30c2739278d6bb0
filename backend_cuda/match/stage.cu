#include "backend_cuda/match/stage.cuh"

namespace convi::score
{
namespace
{

/* All the scratch, and the tiles' part of it. Templates past SMALL_SIDE take more for tiles. */
constexpr double SCRATCH_BYTES = 92e6;
constexpr size_t TILE_BYTES = 36000000;
constexpr ptrdiff_t SMALL_SIDE = 96;
constexpr ptrdiff_t MAX_COLUMNS = 8192; /* Of a region, unless a tile is wider. */

/* Widens a correlation's window to hold a template, whose anchor it shares. */
void include(const convi_score_problem &problem, ptrdiff_t side, convi_axis &axis)
{
    axis.taps = convi_max(axis.taps, side);
    axis.pad = problem.same_size ? axis.taps / 2 : 0;
}

convi_problem describe_correlation(const convi_score_problem &problem, const stage &self,
                                   convi_axis y, convi_axis x)
{
    static const float unread = 0;
    convi_problem made = {};
    made.in = problem.frame;
    made.out = {CONV_F32, CONV_DEVICE, 1, self.count, self.rows, self.columns, 0, 0, 0, 1};
    made.y = y;
    made.x = x;
    made.groups = 1;
    made.border = CONV_BORDER_CONSTANT;
    made.epilogue.activation = convi_no_activation();
    made.weights = &unread;
    made.filter_stride = problem.frame.c * y.taps * x.taps;
    made.workspace_limit = convi_max(y.taps, x.taps) <= SMALL_SIDE ? TILE_BYTES : SIZE_MAX;
    return made;
}

/* Equal parts of whole tiles, each of at most `most` positions unless one tile is more. */
int share_out(ptrdiff_t positions, ptrdiff_t most, ptrdiff_t tile)
{
    const ptrdiff_t tiles = convi_div_up(positions, tile);
    const ptrdiff_t parts = convi_div_up(tiles, convi_max(most / tile, 1));
    return int(convi_min(convi_div_up(tiles, parts) * tile, positions));
}

void shape_regions(const convi_score_problem &problem, stage &self)
{
    const ptrdiff_t tile_rows = self.has_transforms ? self.plan.y.step : 1;
    const ptrdiff_t tile_columns = self.has_transforms ? self.plan.x.step : 1;
    self.shape = {0, 0, 1024, 1024, 1024, 1024 * 1024}; /* A trial, for the bytes per position. */
    const size_t tiles = self.has_transforms ? self.plan.workspace() * sizeof(float2) : 0;
    const double each = double(self.carve(problem, nullptr).bytes - tiles) / self.shape.area;
    const auto positions =
        ptrdiff_t((SCRATCH_BYTES - double(convi_min(tiles, TILE_BYTES))) / fmax(each, 1));

    region &shape = self.shape;
    shape.columns =
        share_out(self.columns, convi_min(positions / tile_rows, MAX_COLUMNS), tile_columns);
    shape.pitch = int(convi_round_up(shape.columns, WARP));
    shape.rows = share_out(self.rows, positions / shape.pitch, tile_rows);
    shape.area = shape.rows * shape.pitch;
}

/* The templates less their means, over pixels * sigma. Rounding is carried on, to keep the sum 0.
 */
void pack_template(const convi_packed_template &given, const convi_problem &correlation,
                   const window &shape, float *weights)
{
    const double scale =
        given.centred_energy > 0 ? 1 / sqrt(given.centred_energy * double(given.pixels)) : 0;
    const ptrdiff_t top = correlation.y.pad + shape.top, left = correlation.x.pad + shape.left;
    for (ptrdiff_t c = 0; c < correlation.in.c; c++) {
        double owed = 0;
        for (ptrdiff_t i = 0; i < given.h * given.w; i++) {
            if (given.mask && !given.mask[i])
                continue;
            const ptrdiff_t row = c * correlation.y.taps + top + i / given.w;
            owed += (given.values[c * given.h * given.w + i] - given.mean[c]) * scale;
            owed -= weights[row * correlation.x.taps + left + i % given.w] = float(owed);
        }
    }
}

} // namespace

stage stage::lay_out(const conv_context *ctx, const convi_score_problem &problem, int size)
{
    stage self = {};
    convi_axis y = {0, 1, 1, 0}, x = y;
    for (const convi_packed_template *each = problem.templates;
         each < problem.templates + problem.count; each++) {
        if (size >= 0 && size_class(each->h, each->w) != size)
            continue;
        self.count++;
        self.rows = int(convi_max(self.rows, map_side(problem, problem.frame.h, each->h)));
        self.columns = int(convi_max(self.columns, map_side(problem, problem.frame.w, each->w)));
        self.has_spans |= size >= 0 && !is_box(each->w, each->mask);
        include(problem, each->h, y);
        include(problem, each->w, x);
    }
    if (self.count == 0)
        return self;
    self.batch = int(convi_div_up(self.count, convi_div_up(self.count, BATCH)));
    self.has_transforms = size >= 0;
    if (self.has_transforms) {
        const char *why;
        self.correlation = describe_correlation(problem, self, y, x);
        self.plan = fft::choose_layout(ctx, self.correlation, &why);
        if (!isfinite(self.plan.seconds))
            return self;
    }
    shape_regions(problem, self);
    return self;
}

scratch stage::carve(const convi_score_problem &problem, char *memory) const
{
    scratch made = {};
    const auto take = [&](bool needed, auto *&part, ptrdiff_t items) {
        if (!needed)
            return;
        part = reinterpret_cast<decltype(+part)>(uintptr_t(memory) + made.bytes);
        made.bytes += convi_round_up(items * sizeof *part, 256);
    };
    const ptrdiff_t area = shape.area, channels = problem.frame.c;
    take(has_transforms || problem.mode != CONVI_MAPS, made.planes, batch * area);
    take(problem.mode == CONVI_BEST_CANDIDATES, made.best.scores, area);
    take(problem.mode == CONVI_BEST_CANDIDATES, made.best.templates, area);
    if (!has_transforms)
        return made;

    const ptrdiff_t inputs =
        channels * (shape.rows + correlation.y.taps - 1) * (shape.columns + correlation.x.taps);
    take(true, made.moments.variance, area);
    take(problem.method != CONV_ZNCC, made.moments.means, channels * area);
    take(has_spans, made.prefixes.sums, inputs);
    take(has_spans, made.prefixes.changes, inputs);
    take(true, made.peaks,
         convi_div_up(shape.rows, plan.y.step) * convi_div_up(shape.columns, plan.x.step));
    take(true, made.tiles, plan.workspace());
    return made;
}

conv_status stage::prepare(const conv_context *ctx, const convi_score_problem &problem,
                           const template_set &set)
{
    if (!has_transforms)
        return CONV_OK;
    convi_problem padded = correlation;
    auto *weights = static_cast<float *>(
        convi_allocate_zeroed(ctx, count * padded.filter_stride, sizeof(float)));
    if (!weights)
        return CONV_ERR_MEMORY;
    for (int i = 0; i < count; i++) {
        const templ &each = set.host[first + i];
        pack_template(problem.templates[each.index], padded, each.shape,
                      weights + i * padded.filter_stride);
    }
    padded.weights = weights;
    conv_status status = filters.prepare(ctx, padded, plan);
    convi_free(ctx, weights);
    if (status == CONV_OK)
        status = allocate(ctx, count, &gains);
    if (status != CONV_OK)
        return status;

    launch_sequence work(ctx, convi_cuda(ctx)->set_up);
    filters.measure_gains(work, count, gains);
    return work.wait();
}

void stage::release(const conv_context *ctx)
{
    filters.release();
    convi_cuda_free(ctx, gains);
}

} // namespace convi::score
