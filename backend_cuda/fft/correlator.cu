/* CUDA's convi_fft_device: its limits and estimates, and the launches of a correlation. */
#include "backend_cuda/fft/args.cuh"

namespace convi::fft
{
namespace
{

/* Times on an H100, from 5120x5120 and 1920x1080 images under 1 to 10 filters. */
constexpr double LAUNCH = 3e-6, PASSES_ROUND = 8e-6;
constexpr double PRODUCT_POINT = 0.5e-9; /* On one multiprocessor, for each term but the last. */

convi_fft_limits limits(const conv_context *)
{
    convi_fft_limits made = {};
    made.fused_size = FUSED_SIZE;
    made.min_aligned_height = INT32_MAX;
    made.min_aligned_width = 64;
    made.max_batch_bytes = made.max_workspace_bytes = made.max_small_planes = INFINITY;
    made.max_spectra_bytes = 2e9; /* That also keeps their number within a grid's y and z. */
    made.check_launch_seconds = 8e-6;
    made.check_window_seconds = 80e-12;
    return made;
}

bool fits_int32(const convi_problem *p)
{
    const auto image_fits = [](const convi_layout &image) {
        return fits_view(image, 4) && convi_abs(image.w_stride) <= MAX_COORDINATE / WARP;
    };
    return image_fits(p->in) && image_fits(p->out) && fits_axis(p->y, 1) && fits_axis(p->x, 1) &&
           (!p->epilogue.has_residual || image_fits(p->epilogue.residual));
}

/* The transforms that the busiest multiprocessor does in the fused kernel. */
ptrdiff_t fused_transforms(const conv_context *ctx, ptrdiff_t pairs, ptrdiff_t filters, int splits)
{
    return convi_div_up(pairs * splits, convi_cuda(ctx)->multiprocessors) *
           (1 + convi_div_up(filters, splits));
}

/* How many blocks of the fused kernel should share the filters of each pair. */
int choose_splits(const conv_context *ctx, ptrdiff_t pairs, ptrdiff_t filters)
{
    int best = 1;
    for (int splits = 2; splits <= convi_min(filters, convi_cuda(ctx)->multiprocessors); splits++)
        if (fused_transforms(ctx, pairs, filters, splits) <
            fused_transforms(ctx, pairs, filters, best))
            best = splits;
    return best;
}

/* A pair's transform, on one multiprocessor, takes longer the more of its points are outputs. */
void estimate(const conv_context *ctx, const convi_problem *p, ptrdiff_t pairs, convi_fft_tiling *t)
{
    const convi_cuda_state &gpu = *convi_cuda(ctx);
    const ptrdiff_t filters = p->out.c / p->groups;
    const double area = t->y.size * t->x.size, share = t->y.step * t->x.step / area;
    if (t->is_fused && FUSED_SHARED_BYTES <= gpu.shared_bytes) {
        const double transform = area * fmax(0.38e-9, 0.23e-9 + 0.44e-9 * share);
        const int splits = choose_splits(ctx, pairs, filters);
        t->seconds = LAUNCH + transform * double(fused_transforms(ctx, pairs, filters, splits));
    }
    if (t->y.size == FUSED_SIZE || t->x.size == FUSED_SIZE ||
        passes_shared_bytes(t->y.size) > gpu.shared_bytes)
        return;
    const ptrdiff_t rounds = convi_div_up(filters, t->batch_filters);
    const double transform = area * (0.55e-9 + 0.55e-9 * share + 0.1e-9 * area / (1024 * 1024));
    const double pair = double(rounds * t->terms + filters) * transform +
                        double(filters * (t->terms - 1)) * area * PRODUCT_POINT;
    t->workspace_bytes = t->batch_pairs * (t->terms + t->batch_filters) * convi_fft_tile_bytes(t);
    t->seconds = double(pairs) * pair / gpu.multiprocessors +
                 double(convi_div_up(pairs, t->batch_pairs) * rounds) * PASSES_ROUND + LAUNCH;
}

struct correlator {
    const conv_context *ctx;
    convi_fft_tiling tiling;
    fft_args whole;
    int images;
    const float2 *y_twiddles, *x_twiddles;
};

axis_args make_axis(const convi_fft_tile_axis &cut, const convi_axis &axis, ptrdiff_t outputs)
{
    return {int(-axis.pad),
            int(outputs),
            cut.size,
            cut.step,
            cut.partition_size,
            convi_make_divisor(cut.partitions),
            {}};
}

/* The arguments for every output and filter, without the addresses. */
fft_args make_args(const convi_problem &problem, const convi_fft_tiling &tiling)
{
    fft_args made = {};
    made.in = make_view(problem.in, 1);
    made.finish = make_epilogue(problem, 1);
    made.y = make_axis(tiling.y, problem.y, problem.out.h);
    made.x = make_axis(tiling.x, problem.x, problem.out.w);
    made.border = problem.border;
    made.border_value = problem.border == CONV_BORDER_CONSTANT ? float(problem.border_value) : 0;
    made.groups = convi_make_divisor(problem.groups);
    made.channels = int(problem.in.c / problem.groups);
    made.terms = tiling.terms;
    made.group_filters = made.filters = int(problem.out.c / problem.groups);
    made.filter_stride = convi_distinct_filters(&problem) > 1;
    return made;
}

/* Returns the pairs in each plane. */
int count_tiles(fft_args &args)
{
    args.y.tiles = convi_make_divisor(convi_div_up(args.y.outputs, args.y.step));
    args.x.tiles = convi_make_divisor(convi_div_up(args.x.outputs, args.x.step));
    args.pairs =
        convi_make_divisor(convi_div_up(ptrdiff_t(args.y.tiles.value) * args.x.tiles.value, 2));
    return args.pairs.value;
}

constexpr int GAIN_THREADS = 1024;

/* A block for each filter. */
__global__ __launch_bounds__(GAIN_THREADS) void gains_kernel(const float2 *spectra, int terms,
                                                             int area, float *gains)
{
    await_previous_kernel();
    unsigned *max_abs = shared_memory<unsigned>();
    float gain = 0;
    for (int term = 0; term < terms; term++) {
        const float2 *spectrum = spectra + (ptrdiff_t(blockIdx.x) * terms + term) * area;
        float largest = 0;
        for (int i = threadIdx.x; i < area; i += GAIN_THREADS)
            largest = fmaxf(largest, hypotf(spectrum[i].x, spectrum[i].y));
        if (threadIdx.x == 0)
            *max_abs = 0;
        __syncthreads();
        atomicMax(max_abs, __float_as_uint(largest));
        __syncthreads();
        if (threadIdx.x == 0)
            gain += __uint_as_float(*max_abs) * float(area);
    }
    if (threadIdx.x == 0)
        gains[blockIdx.x] = gain;
}

conv_status make_spectra(const correlator &self, const convi_correlator_setup &setup)
{
    const int count = int(setup.partitions->in.n), terms = self.tiling.terms;
    fft_args args = make_args(*setup.partitions, setup.partition_tiling);
    args.in.data = setup.weights;
    args.spectra = self.whole.spectra;
    args.filters = 0;
    count_tiles(args);

    launch_sequence work(self.ctx, self.ctx->setup_queue);
    if (self.tiling.is_fused)
        run_fused(work, args, count, 1);
    else
        run_passes(work, args, {self.y_twiddles, self.x_twiddles, args.spectra, nullptr}, 0, count);
    if (setup.gains)
        work.launch(gains_kernel, count / terms, GAIN_THREADS, sizeof(unsigned), args.spectra,
                    terms, args.y.size * args.x.size, static_cast<float *>(setup.gains));
    return work.wait();
}

void *prepare_correlator(convi_resources *owner, const convi_correlator_setup *setup)
{
    const convi_fft_tiling &t = setup->tiling;
    float2 twiddles[2 * CONVI_FFT_MAX_SIZE], *uploaded = nullptr;
    if (!t.is_fused) {
        fill_twiddles(t.y.size, twiddles);
        fill_twiddles(t.x.size, twiddles + t.y.size);
        uploaded = static_cast<float2 *>(
            convi_own_upload(owner, twiddles, (t.y.size + t.x.size) * sizeof *twiddles));
    }
    auto *self = static_cast<correlator *>(convi_own_host(owner, 1, sizeof(correlator)));
    if (!self)
        return nullptr;
    *self = {owner->ctx,
             t,
             make_args(*setup->problem, t),
             int(setup->problem->out.n),
             uploaded,
             uploaded ? uploaded + t.y.size : nullptr};
    fft_args &whole = self->whole;
    whole.spectra = static_cast<float2 *>(setup->spectra);
    whole.is_centred = setup->tracking == CONVI_TRACK_CENTRED;
    whole.ignores_border = whole.is_centred && whole.border != CONV_BORDER_CONSTANT;
    if (whole.ignores_border)
        whole.border = CONV_BORDER_CONSTANT;
    owner->status = make_spectra(*self, *setup);
    return self;
}

conv_status correlate(const void *prepared, const convi_correlation *run)
{
    const auto &self = *static_cast<const correlator *>(prepared);
    const convi_fft_tiling &t = self.tiling;
    const ptrdiff_t term_points = ptrdiff_t(t.terms) * t.y.size * t.x.size;
    fft_args args = self.whole;
    args.in.data = convi_pointer(run->operands.in);
    bind(args.finish, run->operands);
    args.y.first += run->top;
    args.x.first += run->left;
    args.y.outputs = run->rows;
    args.x.outputs = run->columns;
    args.spectra += run->first_filter * term_points;
    args.group_filters = args.filters = run->filters;
    args.output_terms = pointer_to<convi_output_terms>(run->output_terms);
    args.max_abs = pointer_to<float>(run->max_abs);
    args.near_zero = pointer_to<unsigned>(run->near_zero);

    launch_sequence work(self.ctx, run->operands.queue);
    const int pairs = self.images * args.groups.value * count_tiles(args);
    if (t.is_fused) {
        run_fused(work, args, pairs, choose_splits(self.ctx, pairs, args.filters));
        return work.status;
    }
    float2 *workspace = pointer_to<float2>(run->operands.workspace);
    const pass_memory memory = {self.y_twiddles, self.x_twiddles, workspace,
                                workspace + t.batch_pairs * term_points};
    const int batch = int(convi_div_up(pairs, convi_div_up(pairs, t.batch_pairs)));
    for (; args.first_filter < run->filters; args.first_filter += t.batch_filters) {
        args.filters = int(convi_min(t.batch_filters, run->filters - args.first_filter));
        for (int first = 0; first < pairs; first += batch)
            run_passes(work, args, memory, first, int(convi_min(batch, pairs - first)));
    }
    return work.status;
}

conv_status clear(const conv_context *ctx, convi_address at, size_t bytes, void *queue)
{
    launch_sequence work(ctx, queue);
    work.clear(convi_pointer(at), bytes);
    return work.status;
}

} // namespace

} // namespace convi::fft

using namespace convi::fft;

const convi_fft_device convi_cuda_fft = {clear,
                                         limits,
                                         fits_int32,
                                         estimate,
                                         /* scales_weights */ true,
                                         prepare_correlator,
                                         correlate,
                                         &convi_cuda_repairer,
                                         &convi_cuda_repairer_f64};
