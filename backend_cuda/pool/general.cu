/*
 * The fallback for every pooling: 64-bit indices, sums in f64, no workspace. A team of threads
 * reduces each window, so that global pooling fills the GPU too.
 */
#include "backend_cuda/pool/pool.cuh"

namespace convi::pool
{
namespace
{

constexpr int MAX_THREADS = 1024;
constexpr int SECTOR = 32 / sizeof(real); /* The reals in a sector, the unit of memory access. */

struct general_arguments {
    convi_layout in, out;
    convi_pool_axis y, x;
    bool maximum;
    float scale;     /* As convi_pool_scale(), in f64. */
    int team, teams; /* Powers of two, whose product is the block. */
    int gap;         /* Between a team's threads: 1, unless neighbours take adjacent channels. */
    ptrdiff_t outputs;
    void *in_data, *out_data;
};

void bind(general_arguments &args, const convi_operands &operands)
{
    args.in_data = convi_pointer(operands.in);
    args.out_data = convi_pointer(operands.out);
}

__device__ double combine(bool maximum, double a, double b)
{
    return !maximum ? a + b : a > b || isnan(a) ? a : b;
}

/* Reduces every team-th tap of a window, from tap `member` on. */
__device__ double pool_partial(const general_arguments &args, element at, int member, double result)
{
    const convi_taps rows = convi_pool_taps(&args.y, at.y),
                     columns = convi_pool_taps(&args.x, at.x);
    const ptrdiff_t row_stride = rows.count > 1 ? args.y.axis.dilation * args.in.h_stride : 0;
    const ptrdiff_t column_stride = columns.count > 1 ? args.x.axis.dilation * args.in.w_stride : 0;
    const ptrdiff_t rows_on = args.team / columns.count, columns_on = args.team % columns.count;
    double carried = 0; /* In f64, a sum is compensated. */
    with_samples(args.in.type, args.in_data, [&](const auto *samples) {
        samples += element{at.n, at.c, rows.first, columns.first}.offset(args.in);
        ptrdiff_t row = member / columns.count, column = member % columns.count;
        const ptrdiff_t taps = (rows.count * columns.count - member + args.team - 1) / args.team;
#pragma unroll 4
        for (ptrdiff_t tap = 0; tap < taps; tap++) {
            const double sample =
                load_coherent(samples + row * row_stride + column * column_stride);
            result = combine(args.maximum, result, REAL_IS_F64 ? sample * args.scale : sample);
            if (REAL_IS_F64 && !args.maximum)
                result = convi_carry(&carried, result);
            column += columns_on;
            const bool wraps = column >= columns.count;
            row += rows_on + wraps;
            column -= wraps ? columns.count : 0;
        }
    });
    return REAL_IS_F64 && !args.maximum ? result + carried : result;
}

/* Rounding may take the mean of finite doubles just past the largest. */
__device__ double mean_of(const general_arguments &args, double sum, element at)
{
    const double count =
        double(convi_pool_count(&args.y, at.y)) * double(convi_pool_count(&args.x, at.x));
    const double mean = sum / (REAL_IS_F64 ? count * args.scale : count);
    return REAL_IS_F64 && isinf(mean) && isfinite(sum) ? copysign(DBL_MAX, sum) : mean;
}

__global__
__launch_bounds__(MAX_THREADS) void general_kernel(const __grid_constant__ general_arguments args)
{
    __shared__ double partials[MAX_THREADS];
    await_previous_kernel();
    const int thread = threadIdx.x, member = thread / args.gap % args.team;
    const int own_team = args.gap == 1 ? thread / args.team : thread % args.gap;
    for (ptrdiff_t first = ptrdiff_t(blockIdx.x) * args.teams; first < args.outputs;
         first += ptrdiff_t(gridDim.x) * args.teams) {
        const bool has_output = first + own_team < args.outputs;
        const element at = find_element(args.out, first + own_team);
        double result = args.maximum ? -INFINITY : 0;
        if (has_output)
            result = pool_partial(args, at, member, result);
        for (int half = args.team / 2; half > 0; half /= 2) {
            partials[thread] = result;
            __syncthreads();
            if (member < half)
                result = combine(args.maximum, result, partials[thread + half * args.gap]);
            __syncthreads();
        }
        if (!has_output || member > 0)
            continue;
        if (!args.maximum)
            result = mean_of(args, result, at);
        store_sample(args.out.type, args.out_data, at.offset(args.out), real(result));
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
    const int min_team = goes_across_channels(p) ? 1 : WARP;
    const int max_team = goes_across_channels(p) ? MAX_THREADS / SECTOR : MAX_THREADS;
    int team = 1;
    while (team < max_team && 8 * team <= count_taps(p) &&
           (team < min_team || team * double(convi_element_count(&p.out)) < full))
        team *= 2;
    return team;
}

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const bool across = goes_across_channels(*p);
    const int team = team_size(ctx, *p);
    const int teams = int(convi_max(THREADS / team, across ? SECTOR : 1));
    const general_arguments args = {p->in,
                                    p->out,
                                    convi_pool_y(p),
                                    convi_pool_x(p),
                                    convi_is_max_pooling(p),
                                    convi_pool_scale(p),
                                    team,
                                    teams,
                                    across ? teams : 1,
                                    convi_element_count(&p->out)};
    const ptrdiff_t blocks = convi_min(convi_div_up(args.outputs, teams), INT32_MAX);
    set_config(config,
               launch_plan<general_arguments>{general_kernel, args, blocks, team * teams, 0});

    const double instructions = 600 + 30 * fmax(double(team) / THREADS, 1) * count_taps(*p) / team;
    return convi_takes(estimate_seconds(ctx, *p, team * double(args.outputs), instructions));
}

constexpr auto prepare = prepare_plan<launch_plan<general_arguments>>;

} // namespace
} // namespace convi::pool

const convi_algorithm REAL_NAME(convi_cuda_pool_general) = {"pool-general",
                                                            CONVI_REAL_TYPES,
                                                            convi::pool::configure,
                                                            convi::pool::prepare,
                                                            false,
                                                            &convi_cuda_pool_general_f64};
