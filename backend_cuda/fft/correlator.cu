#include "backend_cuda/fft/correlator.cuh"

namespace convi::fft
{
namespace
{

job_axis make_axis(const cut &way, const convi_axis &axis, ptrdiff_t outputs)
{
    return {
        int(-axis.pad), int(outputs), way.size, way.step, way.piece, make_divisor(way.pieces), {}};
}

/* Returns the pairs in each plane. */
int count_tiles(job &task)
{
    task.y.tiles = make_divisor(convi_div_up(task.y.outputs, task.y.step));
    task.x.tiles = make_divisor(convi_div_up(task.x.outputs, task.x.step));
    task.pairs = make_divisor(convi_div_up(ptrdiff_t(task.y.tiles.value) * task.x.tiles.value, 2));
    return task.pairs.value;
}

/* [filter][channel][piece y][piece x][y][x], scaled for a transform there and back. */
void pack_pieces(const convi_problem &problem, const layout &plan, float *pieces)
{
    const ptrdiff_t channels = problem.in.c / problem.groups;
    const float scale = 1 / float(plan.area());
    for (ptrdiff_t plane = 0; plane < convi_distinct_filters(&problem) * channels; plane++)
        for (ptrdiff_t i = 0; i < problem.y.taps; i++)
            for (ptrdiff_t j = 0; j < problem.x.taps; j++) {
                const ptrdiff_t y = i * problem.y.dilation, x = j * problem.x.dilation;
                const ptrdiff_t piece =
                    (plane * plan.y.pieces + y / plan.y.piece) * plan.x.pieces + x / plan.x.piece;
                pieces[(piece * plan.y.piece + y % plan.y.piece) * plan.x.piece +
                       x % plan.x.piece] =
                    scale * convi_weight(&problem, plane / channels, plane % channels, i, j);
            }
}

/* The job that transforms a batch of pieces, each an image of a single tile. */
job spectra_job(const layout &plan, float *pieces, float2 *spectra)
{
    constexpr convi_axis point = {1, 1, 1, 0};
    const int h = plan.y.piece, w = plan.x.piece;
    job task = {};
    task.in = {pieces, h * w, 0, w, 1, 0, h, w, CONV_F32};
    task.y = make_axis({plan.y.size, h, 1, 1}, point, h);
    task.x = make_axis({plan.x.size, w, 1, 1}, point, w);
    task.border = CONV_BORDER_CONSTANT;
    task.groups = make_divisor(1);
    task.channels = task.terms = 1;
    task.spectra = spectra;
    count_tiles(task);
    return task;
}

conv_status make_spectra(correlator &self, const convi_problem &problem)
{
    const layout &plan = self.plan;
    const int count = int(convi_distinct_filters(&problem)) * plan.terms;
    float *pieces = nullptr;
    conv_status status = allocate(self.ctx, count * plan.area(), &self.whole.spectra);
    if (status == CONV_OK)
        status = upload(self.ctx, size_t(count) * plan.y.piece * plan.x.piece, &pieces,
                        [&](float *host) { pack_pieces(problem, plan, host); });
    if (status != CONV_OK)
        return status;

    launch_sequence work(self.ctx, convi_cuda(self.ctx)->set_up);
    const job task = spectra_job(plan, pieces, self.whole.spectra);
    if (plan.is_fused())
        run_fused(work, task, count, 1);
    else
        run_passes(work, task, {self.roots, self.roots + plan.y.size, task.spectra, nullptr}, 0,
                   count);
    status = work.wait();
    convi_cuda_free(self.ctx, pieces);
    return status;
}

constexpr int GAIN_THREADS = 1024;

/* A block for each filter. */
__global__ __launch_bounds__(GAIN_THREADS) void gains_kernel(const float2 *spectra, int terms,
                                                             int area, float *gains)
{
    await_previous_kernel();
    unsigned *peak = shared_memory<unsigned>();
    float gain = 0;
    for (int term = 0; term < terms; term++) {
        const float2 *spectrum = spectra + (ptrdiff_t(blockIdx.x) * terms + term) * area;
        float largest = 0;
        for (int i = threadIdx.x; i < area; i += GAIN_THREADS)
            largest = fmaxf(largest, hypotf(spectrum[i].x, spectrum[i].y));
        if (threadIdx.x == 0)
            *peak = 0;
        __syncthreads();
        atomicMax(peak, __float_as_uint(largest));
        __syncthreads();
        if (threadIdx.x == 0)
            gain += __uint_as_float(*peak) * float(area);
    }
    if (threadIdx.x == 0)
        gains[blockIdx.x] = gain;
}

} // namespace

conv_status correlator::prepare(const conv_context *context, const convi_problem &problem,
                                const layout &chosen)
{
    ctx = context;
    plan = chosen;
    whole.in = make_view(problem.in, 1);
    whole.finish = make_epilogue(problem, 1);
    whole.y = make_axis(plan.y, problem.y, problem.out.h);
    whole.x = make_axis(plan.x, problem.x, problem.out.w);
    whole.border = problem.border;
    whole.border_value = problem.border == CONV_BORDER_CONSTANT ? problem.border_value : 0;
    whole.groups = make_divisor(problem.groups);
    whole.channels = int(problem.in.c / problem.groups);
    whole.terms = plan.terms;
    whole.group_filters = whole.filters = int(problem.out.c / problem.groups);
    whole.filter_stride = convi_distinct_filters(&problem) > 1;

    conv_status status = CONV_OK;
    if (!plan.is_fused())
        status = upload(ctx, plan.y.size + plan.x.size, &roots, [&](float2 *host) {
            fill_roots(plan.y.size, host);
            fill_roots(plan.x.size, host + plan.y.size);
        });
    return status == CONV_OK ? make_spectra(*this, problem) : status;
}

void correlator::release()
{
    convi_cuda_free(ctx, roots);
    convi_cuda_free(ctx, whole.spectra);
}

void correlator::run(launch_sequence &work, job task, int images, float2 *workspace) const
{
    const int pairs = images * task.groups.value * count_tiles(task);
    if (plan.is_fused()) {
        run_fused(work, task, pairs, choose_splits(ctx, pairs, task.filters));
        return;
    }
    const pass_memory memory = {roots, roots + plan.y.size, workspace,
                                workspace + plan.batch_pairs * plan.terms * plan.area()};
    const int end = task.first_filter + task.filters;
    const int batch = int(convi_div_up(pairs, convi_div_up(pairs, plan.batch_pairs)));
    for (; task.first_filter < end; task.first_filter += plan.batch_filters) {
        task.filters = int(convi_min(plan.batch_filters, end - task.first_filter));
        for (int first = 0; first < pairs; first += batch)
            run_passes(work, task, memory, first, int(convi_min(batch, pairs - first)));
    }
}

void correlator::measure_gains(launch_sequence &work, int filters, float *gains) const
{
    work.launch(gains_kernel, filters, GAIN_THREADS, sizeof(unsigned), whole.spectra, plan.terms,
                int(plan.area()), gains);
}

} // namespace convi::fft
