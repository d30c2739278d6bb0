/*
 * Every valid pooling: 64-bit indices, sums in f64, no workspace. A team of threads shares each
 * window, so that global windows fill the GPU too.
 */
#include "backend_cuda/element.cuh"
#include "backend_cuda/pool/pool.cuh"

namespace convi::pool
{
namespace
{

constexpr int MAX_THREADS = 1024;
constexpr int SECTOR = 8; /* The floats that memory delivers at the least. */

struct general_job {
    convi_layout in, out;
    convi_pool_axis y, x;
    bool maximum;
    int team, teams; /* Powers of two, whose product is the block. */
    int gap;         /* Between a team's threads: 1, unless neighbours take adjacent channels. */
    ptrdiff_t outputs;
    void *in_data, *out_data;
};

void bind(general_job &job, const convi_operands &operands)
{
    job.in_data = convi_pointer(operands.in);
    job.out_data = convi_pointer(operands.out);
}

__device__ double both(bool maximum, double a, double b)
{
    return !maximum ? a + b : a > b || isnan(a) ? a : b;
}

/* Every team-th tap of a window, from tap `member` on. */
__device__ double pool_share(const general_job &job, element at, int member, double result)
{
    const convi_taps rows = convi_pool_taps(&job.y, at.y), columns = convi_pool_taps(&job.x, at.x);
    const ptrdiff_t row_stride = rows.count > 1 ? job.y.axis.dilation * job.in.h_stride : 0;
    const ptrdiff_t column_stride = columns.count > 1 ? job.x.axis.dilation * job.in.w_stride : 0;
    const ptrdiff_t rows_on = job.team / columns.count, columns_on = job.team % columns.count;
    with_samples(job.in.type, job.in_data, [&](const auto *samples) {
        samples += element{at.n, at.c, rows.first, columns.first}.offset(job.in);
        ptrdiff_t row = member / columns.count, column = member % columns.count;
        const ptrdiff_t taps = (rows.count * columns.count - member + job.team - 1) / job.team;
#pragma unroll 4
        for (ptrdiff_t tap = 0; tap < taps; tap++) {
            result = both(job.maximum, result,
                          load_coherent(samples + row * row_stride + column * column_stride));
            column += columns_on;
            const bool wraps = column >= columns.count;
            row += rows_on + wraps;
            column -= wraps ? columns.count : 0;
        }
    });
    return result;
}

__global__
__launch_bounds__(MAX_THREADS) void general_kernel(const __grid_constant__ general_job job)
{
    __shared__ double shares[MAX_THREADS];
    await_previous_kernel();
    const int thread = threadIdx.x, member = thread / job.gap % job.team;
    const int own_team = job.gap == 1 ? thread / job.team : thread % job.gap;
    for (ptrdiff_t first = ptrdiff_t(blockIdx.x) * job.teams; first < job.outputs;
         first += ptrdiff_t(gridDim.x) * job.teams) {
        const bool has_output = first + own_team < job.outputs;
        const element at = find_element(job.out, first + own_team);
        double result = job.maximum ? -INFINITY : 0;
        if (has_output)
            result = pool_share(job, at, member, result);
        for (int half = job.team / 2; half > 0; half /= 2) {
            shares[thread] = result;
            __syncthreads();
            if (member < half)
                result = both(job.maximum, result, shares[thread + half * job.gap]);
            __syncthreads();
        }
        if (!has_output || member > 0)
            continue;
        if (!job.maximum)
            result /=
                double(convi_pool_count(&job.y, at.y)) * double(convi_pool_count(&job.x, at.x));
        store_sample(job.out.type, job.out_data, at.offset(job.out), float(result));
    }
}

double count_taps(const convi_problem &p)
{
    return double(convi_min(p.y.taps, p.in.h)) * double(convi_min(p.x.taps, p.in.w));
}

/* Channels that fill a sector are read by neighbouring teams; otherwise a team reads along rows. */
bool goes_across_channels(const convi_problem &p)
{
    return p.in.c_stride == 1 && p.in.c >= SECTOR;
}

int team_size(const conv_context *ctx, const convi_problem &p)
{
    const double full = 2048.0 * convi_cuda(ctx)->multiprocessors;
    const int least = goes_across_channels(p) ? 1 : WARP;
    const int most = goes_across_channels(p) ? MAX_THREADS / SECTOR : MAX_THREADS;
    int team = 1;
    while (team < most && 8 * team <= count_taps(p) &&
           (team < least || team * double(convi_element_count(&p.out)) < full))
        team *= 2;
    return team;
}

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const bool across = goes_across_channels(*p);
    const int team = team_size(ctx, *p);
    const int teams = int(convi_max(THREADS / team, across ? SECTOR : 1));
    const general_job job = {p->in,
                             p->out,
                             convi_pool_y(p),
                             convi_pool_x(p),
                             convi_is_max_pooling(p),
                             team,
                             teams,
                             across ? teams : 1,
                             convi_element_count(&p->out)};
    const ptrdiff_t blocks = convi_min(convi_div_up(job.outputs, teams), INT32_MAX);
    set_config(config, launch_plan<general_job>{general_kernel, job, blocks, team * teams, 0});

    const double instructions = 600 + 30 * fmax(double(team) / THREADS, 1) * count_taps(*p) / team;
    return convi_takes(estimate_seconds(ctx, *p, team * double(job.outputs), instructions));
}

constexpr auto prepare = prepare_plan<launch_plan<general_job>>;

} // namespace
} // namespace convi::pool

const convi_algorithm convi_cuda_pool_general = {
    "pool-general", CONVI_TYPES_F32_U8_U16, convi::pool::configure, convi::pool::prepare, false};
