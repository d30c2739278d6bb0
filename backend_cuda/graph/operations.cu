/*
 * The elementwise, reducing, resampling and selecting kernels of networks. Consecutive threads take
 * consecutive iterations of the loop nest, so stores coalesce.
 */

#include "backend_cuda/runtime/op.cuh"

#include <string.h>

namespace convi::net
{
namespace
{

constexpr int THREADS = 256;

struct job {
    const float *in[CONVI_MAX_INPUTS];
    float *out;
    convi_loops loops;
    ptrdiff_t count; /* The iterations of the whole loop nest. */
};

struct elementwise_job : job {
    convi_function function;
    convi_activation activation;
    conv_type type; /* Of in[0]. */
    int element_bytes;
    ptrdiff_t lane_stride[CONVI_MAX_INPUTS]; /* Between the four inputs of a float4 of outputs. */
};

struct reduce_job : job {
    convi_loops reduced;
    ptrdiff_t terms;
    convi_reduction reduction;
    int threads_per_output; /* A power of two, at most a warp. */
};

struct resample_job : job {
    int table_loop;
    ptrdiff_t index_stride;
};

void bind(job &j, const convi_operands &operands)
{
    for (int i = 0; i < CONVI_MAX_INPUTS; i++) {
        const convi_address in = convi_input_address(&operands, i);
        j.in[i] = reinterpret_cast<const float *>(in.base ? convi_pointer(in) : nullptr);
    }
    j.out = reinterpret_cast<float *>(convi_pointer(operands.out));
}

/* The offsets of one iteration, in elements, and its index in the loop `table_loop`. */
struct offsets {
    ptrdiff_t in[CONVI_MAX_INPUTS], out, table_index;
};

__device__ __forceinline__ offsets locate(const convi_loops &loops, ptrdiff_t index,
                                          int table_loop = -1)
{
    offsets at = {};
    for (int i = 0; i < loops.rank; i++) {
        const convi_loop &loop = loops.loop[i];
        ptrdiff_t rest = 0;
        if (index >= loop.count) /* Division in 64 bits is several times slower. */
            rest = index <= UINT32_MAX ? ptrdiff_t(uint32_t(index) / uint32_t(loop.count))
                                       : index / loop.count;
        const ptrdiff_t position = index - rest * loop.count;
#pragma unroll
        for (int input = 0; input < CONVI_MAX_INPUTS; input++)
            at.in[input] += position * loop.in_stride[input];
        at.out += position * loop.out_stride;
        at.table_index = i == table_loop ? position : at.table_index;
        index = rest;
    }
    return at;
}

__device__ __forceinline__ ptrdiff_t thread_index()
{
    return ptrdiff_t(blockIdx.x) * THREADS + threadIdx.x;
}

__device__ __forceinline__ float evaluate(const elementwise_job &j, float a, float b, float c)
{
    return convi_activate(j.activation, convi_evaluate(j.function, a, b, c));
}

/* ARITY is a constant so that no offset is computed for an input that the function lacks. */
template <int ARITY> __global__ void elementwise_kernel(const elementwise_job j, global_weights)
{
    const offsets at = locate(j.loops, thread_index());
    await_previous_kernel<TRIGGER_FIRST>();
    if (thread_index() >= j.count)
        return;
    const float a =
        convi_sample(j.type, reinterpret_cast<const char *>(j.in[0]) + at.in[0] * j.element_bytes);
    j.out[at.out] =
        evaluate(j, a, ARITY > 1 ? j.in[1][at.in[1]] : a, ARITY > 2 ? j.in[2][at.in[2]] : a);
}

__device__ __forceinline__ bool is_aligned(const float *at)
{
    return reinterpret_cast<uintptr_t>(at) % sizeof(float4) == 0;
}

__device__ __forceinline__ float4 load_float4(const elementwise_job &j, const offsets &at, int i)
{
    const float *from = j.in[i] + at.in[i];
    const ptrdiff_t stride = j.lane_stride[i];
    if (stride == 1 && is_aligned(from))
        return *reinterpret_cast<const float4 *>(from);
    return {from[0], from[stride], from[2 * stride], from[3 * stride]};
}

/* Each thread computes four adjacent outputs, from f32 inputs. */
template <int ARITY> __global__ void float4_kernel(const elementwise_job j, global_weights)
{
    const offsets at = locate(j.loops, thread_index());
    await_previous_kernel<TRIGGER_FIRST>();
    if (thread_index() >= j.count)
        return;
    const float4 a = load_float4(j, at, 0), b = ARITY > 1 ? load_float4(j, at, 1) : a,
                 c = ARITY > 2 ? load_float4(j, at, 2) : a;
    const float4 result = {evaluate(j, a.x, b.x, c.x), evaluate(j, a.y, b.y, c.y),
                           evaluate(j, a.z, b.z, c.z), evaluate(j, a.w, b.w, c.w)};
    float *out = j.out + at.out;
    if (is_aligned(out))
        *reinterpret_cast<float4 *>(out) = result;
    else
        out[0] = result.x, out[1] = result.y, out[2] = result.z, out[3] = result.w;
}

/* Threads past the last output do not return early, since they take part in the shuffles. */
__global__ void reduce_kernel(const reduce_job j, global_weights)
{
    const ptrdiff_t output = thread_index() >> (__ffs(j.threads_per_output) - 1);
    const int lane = threadIdx.x & (j.threads_per_output - 1);
    const offsets at = locate(j.loops, output);
    await_previous_kernel<TRIGGER_FIRST>();
    double total = convi_reduction_identity(j.reduction);
    for (ptrdiff_t i = lane; i < j.terms && output < j.count; i += j.threads_per_output) {
        const offsets term = locate(j.reduced, i);
        const double a = j.in[0][at.in[0] + term.in[0]];
        total = convi_reduction_add(
            j.reduction, total,
            j.reduction == CONVI_REDUCTION_DOT ? a * j.in[1][at.in[1] + term.in[1]] : a);
    }
    for (int distance = j.threads_per_output / 2; distance > 0; distance /= 2)
        total = convi_reduction_add(j.reduction, total, __shfl_xor_sync(~0U, total, distance));
    if (lane == 0 && output < j.count)
        j.out[at.out] =
            float(j.reduction == CONVI_REDUCTION_MEAN ? total / double(j.terms) : total);
}

__global__ void resample_kernel(const resample_job j, global_weights table)
{
    const offsets at = locate(j.loops, thread_index(), j.table_loop);
    await_previous_kernel<TRIGGER_FIRST>();
    if (thread_index() >= j.count)
        return;
    const int32_t index = reinterpret_cast<const int32_t *>(table.floats)[at.table_index];
    j.out[at.out] = j.in[0][at.in[0] + index * j.index_stride];
}

__global__ void select_kernel(const float *table, uint32_t *kept, int rows, int columns,
                              float threshold)
{
    const ptrdiff_t row = thread_index();
    if (row >= rows || !(table[row * columns] >= threshold))
        return;
    uint32_t *record = kept + 1 + ptrdiff_t(atomicAdd(kept, 1)) * (columns + 1);
    record[0] = uint32_t(row);
    for (int i = 0; i < columns; i++)
        record[1 + i] = __float_as_uint(table[row * columns + i]);
}

template <class Job>
conv_status prepare(const conv_context *ctx, void (*kernel)(Job, global_weights), Job j,
                    int threads_per_output, const int32_t *indices, ptrdiff_t index_count,
                    convi_op **op)
{
    j.count = convi_loops_count(&j.loops);
    const ptrdiff_t blocks = convi_div_up(j.count, THREADS / threads_per_output);
    if (blocks > INT32_MAX)
        return convi_fail(CONV_ERR_MEMORY, "no GPU can hold %td values", j.count);
    const auto pack = [&](float *to) {
        if (indices)
            memcpy(to, indices, index_count * sizeof *indices);
    };
    return prepare_launch(ctx, kernel_launch<Job>{nullptr, kernel, j, blocks, THREADS, 0},
                          convi_max(index_count, 1) * sizeof *indices / sizeof(float), pack, op);
}

} // namespace
} // namespace convi::net

using namespace convi::net;

conv_status convi_cuda_elementwise(const conv_context *ctx, const convi_elementwise *e,
                                   convi_op **op)
{
    using kernel = void (*)(elementwise_job, convi::global_weights);
    const kernel scalar[] = {elementwise_kernel<1>, elementwise_kernel<2>, elementwise_kernel<3>};
    const kernel vector[] = {float4_kernel<1>, float4_kernel<2>, float4_kernel<3>};
    static_assert(CONVI_COUNT(scalar) == CONVI_MAX_INPUTS);
    const int variant = convi_arity(e->function) - 1;
    elementwise_job j = {{}, e->function, e->activation, e->type, int(conv_type_size(e->type)), {}};
    j.loops = e->loops;
    convi_loop &inner = j.loops.loop[0];
    if (e->type != CONV_F32 || inner.out_stride != 1 || inner.count % 4 != 0)
        return prepare(ctx, scalar[variant], j, 1, nullptr, 0, op);
    inner.count /= 4;
    inner.out_stride *= 4;
    for (int i = 0; i < CONVI_MAX_INPUTS; i++) {
        j.lane_stride[i] = inner.in_stride[i];
        inner.in_stride[i] *= 4;
    }
    return prepare(ctx, vector[variant], j, 1, nullptr, 0, op);
}

/* Threads share an output where their loads then coalesce, or where the outputs are too few. */
conv_status convi_cuda_reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op)
{
    constexpr ptrdiff_t MANY_THREADS = 1 << 16;
    reduce_job j = {{}, r->reduced, convi_loops_count(&r->reduced), r->reduction, 1};
    j.loops = r->kept;
    const bool coalesces = convi_reduce_is_contiguous(r);
    while (j.threads_per_output < convi::WARP && 4 * j.threads_per_output <= j.terms &&
           (coalesces || j.threads_per_output * convi_loops_count(&r->kept) < MANY_THREADS))
        j.threads_per_output *= 2;
    return prepare(ctx, reduce_kernel, j, j.threads_per_output, nullptr, 0, op);
}

conv_status convi_cuda_resample(const conv_context *ctx, const convi_resample *r, convi_op **op)
{
    resample_job j = {{}, r->table_loop, r->index_stride};
    j.loops = r->loops;
    return prepare(ctx, resample_kernel, j, 1, r->indices, r->loops.loop[r->table_loop].count, op);
}

conv_status convi_cuda_select(const conv_context *ctx, const convi_select *s, void *queue)
{
    convi_cuda_scope scope;
    conv_status status = convi_cuda_enter(ctx, &scope);
    if (status != CONV_OK)
        return status;
    void *table = convi_pointer(s->table), *kept = convi_pointer(s->kept);
    int rows = int(s->rows), columns = int(s->columns);
    float threshold = s->threshold;
    void *arguments[] = {&table, &kept, &rows, &columns, &threshold};
    const auto stream = static_cast<cudaStream_t>(queue);
    status = CONVI_CUDA_CALL(cudaMemsetAsync(kept, 0, sizeof(uint32_t), stream));
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaLaunchKernel(
            select_kernel, unsigned(convi_div_up(rows, THREADS)), THREADS, arguments, 0, stream));
    convi_cuda_leave(&scope);
    return status;
}
