/*
 * Pools windows of any size at a fixed cost per pixel, by the van Herk/Gil-Werman algorithm. A
 * column is divided into blocks as long as the window, so that each window is a suffix of one block
 * and a prefix of the next. One pass pools the columns into a transposed image, and a second pass
 * does the same to that.
 */
#include "backend_cuda/pool/pool.cuh"

#include <initializer_list>

namespace convi::pool
{
namespace
{

struct pass {
    convi_layout in, ends, out; /* `ends` holds the suffix of each output's window. */
    convi_layout work;          /* One thread for each element; its rows are the blocks. */
    convi_pool_axis down, across;
    bool is_last;
    real scale; /* Keeps sums from overflowing. The first pass applies it. */
    ptrdiff_t threads;
    void *in_data, *out_data;
    real *ends_data;
};

/* An average accumulates in f64, which costs nothing in a loop that is bound by memory latency. */
__device__ double accumulate(average, double sum, real sample)
{
    return sum + sample;
}

__device__ real accumulate(maximum, real value, real sample)
{
    return maximum::combine(value, sample);
}

__device__ real finalize(average, double sum, double count)
{
    return real(sum / count);
}

__device__ real finalize(maximum, real value, double)
{
    return value;
}

/* Positions count from the start of the padding. */
template <class Reducer, class Sample>
__device__ void pool_block(const pass &args, const Sample *column, element at)
{
    const convi_axis &axis = args.down.axis;
    const ptrdiff_t next_block = (at.y + 1) * axis.taps;
    const ptrdiff_t first = (at.y * axis.taps + axis.stride - 1) / axis.stride;
    const ptrdiff_t beyond = (next_block + axis.stride - 1) / axis.stride;
    const ptrdiff_t last = (beyond < args.out.h ? beyond : args.out.h) - 1;
    if (first > last)
        return;
    /* Sums of doubles have no wider type, so their samples are scaled instead. */
    const real own_scale = args.is_last ? 1 : args.scale, scale = REAL_IS_F64 ? 1 : own_scale;
    const auto load = [&](ptrdiff_t position) {
        const ptrdiff_t y = position - axis.pad;
        return size_t(y) < size_t(args.in.h) ? real(load_coherent(column + y * args.in.h_stride)) *
                                                   (REAL_IS_F64 ? own_scale : 1)
                                             : Reducer::IDENTITY;
    };

    at.y = last;
    decltype(accumulate(Reducer(), 0, 0)) part = Reducer::IDENTITY;
#pragma unroll 4
    for (ptrdiff_t position = next_block - 1; position >= first * axis.stride; position--) {
        part = accumulate(Reducer(), part, load(position));
        if (position == at.y * axis.stride) {
            args.ends_data[at.offset(args.ends)] = real(part * scale);
            at.y--;
        }
    }

    const double columns =
        args.is_last ? double(convi_pool_count(&args.across, at.x)) * args.scale : 1;
    ptrdiff_t position = next_block;
    part = Reducer::IDENTITY;
    for (at.y = first; at.y <= last; at.y++) {
        const real end = args.ends_data[at.offset(args.ends)];
#pragma unroll 1
        for (; position < at.y * axis.stride + axis.taps; position++)
            part = accumulate(Reducer(), part, load(position));
        const auto whole = accumulate(Reducer(), part * scale, end);
        const real result =
            args.is_last
                ? finalize(Reducer(), whole, columns * double(convi_pool_count(&args.down, at.y)))
                : real(whole);
        store_sample(args.out.type, args.out_data, at.offset(args.out), result);
    }
}

template <class Reducer>
__global__ __launch_bounds__(THREADS) void blocks_kernel(const __grid_constant__ pass args)
{
    await_previous_kernel();
    const ptrdiff_t index = ptrdiff_t(blockIdx.x) * THREADS + threadIdx.x;
    if (index >= args.threads)
        return;
    const element at = find_element(args.work, index);
    with_samples(args.in.type, args.in_data, [&](const auto *samples) {
        pool_block<Reducer>(args, samples + element{at.n, at.c, 0, at.x}.offset(args.in), at);
    });
}

convi_layout transposed(const convi_layout &l)
{
    return {l.type, l.memory, l.n, l.c, l.w, l.h, l.n_stride, l.c_stride, l.w_stride, l.h_stride};
}

/* A packed layout of reals, with the input's batch, channels and order of axes. */
convi_layout packed(const convi_problem &p, ptrdiff_t h, ptrdiff_t w)
{
    const ptrdiff_t c = p.in.c, pixel = p.in.c_stride == 1 ? c : 1;
    return {REAL_TYPE, CONV_DEVICE,           p.in.n,    c,    h, w,
            c * h * w, pixel > 1 ? 1 : h * w, w * pixel, pixel};
}

pass make_pass(const convi_problem &p, const convi_layout &in, const convi_layout &out,
               bool is_last)
{
    const convi_pool_axis y = convi_pool_y(&p), x = convi_pool_x(&p), &down = is_last ? x : y;
    const convi_layout work = packed(p, (out.h - 1) * down.axis.stride / down.axis.taps + 1, in.w);
    return {in,
            packed(p, out.h, out.w),
            out,
            work,
            down,
            is_last ? y : x,
            is_last,
            convi_pool_scale(&p),
            convi_element_count(&work)};
}

/* The workspace holds the image between the passes, and then the suffixes of either pass. */
double middle_floats(const convi_problem &p)
{
    return double(p.out.n * p.out.c * p.out.h) * double(p.in.w);
}

double workspace_floats(const convi_problem &p)
{
    return middle_floats(p) + fmax(middle_floats(p), double(convi_element_count(&p.out)));
}

struct blocks_plan {
    void (*kernel)(pass);
    pass columns, rows;

    explicit blocks_plan(const convi_problem &p)
        : kernel(with_reducer(p, [](auto reducer) { return blocks_kernel<decltype(reducer)>; })),
          columns(make_pass(p, p.in, transposed(packed(p, p.in.w, p.out.h)), false)),
          rows(make_pass(p, packed(p, p.in.w, p.out.h), transposed(p.out), true))
    {
    }

    void run_pass(launch_sequence &sequence, pass args, void *in, real *ends, void *out) const
    {
        args.in_data = in;
        args.ends_data = ends;
        args.out_data = out;
        sequence.launch(kernel, blocks_for(args.threads, THREADS), THREADS, 0, args);
    }

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        real *middle = pointer_to<real>({convi_aligned_workspace(&operands), 0});
        real *ends = middle + convi_element_count(&rows.in);
        run_pass(sequence, columns, convi_pointer(operands.in), ends, middle);
        run_pass(sequence, rows, middle, ends, convi_pointer(operands.out));
    }
};

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (p->y.dilation > 1 || p->x.dilation > 1)
        return convi_decline("it needs a dilation of 1");
    if (REAL_IS_F64 && !convi_separable_sums_suffice(p))
        return convi_decline("its sums would be too long");
    const ptrdiff_t skipped = convi_max(p->y.stride / p->y.taps, p->x.stride / p->x.taps);
    if (workspace_floats(*p) * double(skipped + 1) >= 0x1p32)
        return convi_decline("its workspace would be too large");
    const blocks_plan &plan = set_config(config, blocks_plan(*p));
    double seconds = 0;
    for (const pass *each : {&plan.columns, &plan.rows}) {
        const double taps = double(each->down.axis.taps),
                     outputs = ceil(taps / double(each->down.axis.stride));
        /* Each iteration waits for memory, which is counted as many instructions. */
        seconds += estimate_seconds(ctx, *p, double(each->threads),
                                    400 + 100 * taps + 300 * fmin(outputs, double(each->out.h)));
    }
    return convi_takes(seconds);
}

conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                    convi_op **op)
{
    const conv_status status = prepare_plan<blocks_plan>(ctx, p, config, op);
    if (status == CONV_OK)
        (*op)->workspace_bytes = size_t(workspace_floats(*p)) * sizeof(real) + CONVI_ALIGNMENT;
    return status;
}

} // namespace
} // namespace convi::pool

const convi_algorithm REAL_NAME(convi_cuda_pool_blocks) = {
    "pool-blocks", CONVI_REAL_TYPES,           convi::pool::configure, convi::pool::prepare,
    false,         &convi_cuda_pool_blocks_f64};
