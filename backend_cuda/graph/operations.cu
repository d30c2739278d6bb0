/* A network's small operations. Threads are numbered along the loops, so stores coalesce. */
#include "backend_cuda/graph/graph.h"

#include "backend_cuda/runtime/op.cuh"
#include "base/arith.h"
#include "base/error.h"

#include <string.h>

namespace convi::net
{
namespace
{

constexpr int THREADS = 256, QUAD = 4;

struct job {
    const char *a;
    const float *b;
    float *out;
    convi_loops loops;
    ptrdiff_t count; /* Of the loops. */
};

struct elementwise_job : job {
    convi_function function;
    conv_type type;
    float low, high;
    ptrdiff_t a_stride, b_stride; /* Within a quad. */
};

struct reduce_job : job {
    convi_loops reduced;
    ptrdiff_t depth;
    convi_reduction reduction;
    int team; /* The threads of one output: a power of two, within a warp. */
};

struct resample_job : job {
    int along;
    ptrdiff_t along_stride;
};

void bind(job &j, const convi_operands &operands)
{
    j.a = convi_pointer(operands.in);
    j.b = reinterpret_cast<const float *>(operands.residual.base ? convi_pointer(operands.residual)
                                                                 : nullptr);
    j.out = reinterpret_cast<float *>(convi_pointer(operands.out));
}

/* Offsets in elements, and the count that one loop has come to. */
struct place {
    ptrdiff_t a, b, out, position;
};

__device__ __forceinline__ place locate(const convi_loops &loops, ptrdiff_t index, int along = -1)
{
    place at = {};
    for (int i = 0; i < loops.rank; i++) {
        const convi_loop &loop = loops.loop[i];
        ptrdiff_t rest = 0;
        if (index >= loop.count) /* Division in 64 bits is several times slower. */
            rest = index <= UINT32_MAX ? ptrdiff_t(uint32_t(index) / uint32_t(loop.count))
                                       : index / loop.count;
        const ptrdiff_t position = index - rest * loop.count;
        at.a += position * loop.a_stride;
        at.b += position * loop.b_stride;
        at.out += position * loop.out_stride;
        at.position = i == along ? position : at.position;
        index = rest;
    }
    return at;
}

__device__ __forceinline__ ptrdiff_t thread_index()
{
    return ptrdiff_t(blockIdx.x) * THREADS + threadIdx.x;
}

/* NaN stays NaN. */
__device__ __forceinline__ float clamp(float a, float low, float high)
{
    return a < low ? low : a > high ? high : a;
}

__device__ __forceinline__ float evaluate(convi_function function, float a, float b)
{
    switch (function) {
    case CONVI_COPY:
        return a;
    case CONVI_SIGMOID:
        return 1 / (1 + expf(-a));
    case CONVI_HARD_SWISH:
        return a * clamp(fmaf(a, 1.f / 6, 0.5f), 0, 1);
    case CONVI_TANH:
        return tanhf(a);
    case CONVI_EXP:
        return expf(a);
    case CONVI_SQRT:
        return sqrtf(a);
    case CONVI_FLOOR:
        return floorf(a);
    case CONVI_ADD:
        return a + b;
    case CONVI_SUB:
        return a - b;
    case CONVI_MUL:
        return a * b;
    case CONVI_DIV:
        return a / b;
    case CONVI_PRELU:
        return a < 0 ? a * b : a;
    default:
        return convi_exact_function(function, a, b);
    }
}

__device__ __forceinline__ float finish(const elementwise_job &j, float a, float b)
{
    return clamp(evaluate(j.function, a, b), j.low, j.high);
}

__global__ void elementwise_kernel(const elementwise_job j, global_weights)
{
    const place at = locate(j.loops, thread_index());
    await_previous_kernel<TRIGGER_FIRST>();
    if (thread_index() >= j.count)
        return;
    const float a = j.type == CONV_U8    ? float(reinterpret_cast<const uint8_t *>(j.a)[at.a])
                    : j.type == CONV_U16 ? float(reinterpret_cast<const uint16_t *>(j.a)[at.a])
                                         : reinterpret_cast<const float *>(j.a)[at.a];
    j.out[at.out] = finish(j, a, j.function >= CONVI_ADD ? j.b[at.b] : 0);
}

__device__ __forceinline__ bool is_aligned(const float *at)
{
    return reinterpret_cast<uintptr_t>(at) % sizeof(float4) == 0;
}

__device__ __forceinline__ float4 load_quad(const float *at, ptrdiff_t step)
{
    if (step == 1 && is_aligned(at))
        return *reinterpret_cast<const float4 *>(at);
    return {at[0], at[step], at[2 * step], at[3 * step]};
}

/* Each thread has four adjacent outputs. */
__global__ void quad_kernel(const elementwise_job j, global_weights)
{
    const place at = locate(j.loops, thread_index());
    await_previous_kernel<TRIGGER_FIRST>();
    if (thread_index() >= j.count)
        return;
    const float4 a = load_quad(reinterpret_cast<const float *>(j.a) + at.a, j.a_stride);
    const float4 b = j.function >= CONVI_ADD ? load_quad(j.b + at.b, j.b_stride) : a;
    const float4 result = {finish(j, a.x, b.x), finish(j, a.y, b.y), finish(j, a.z, b.z),
                           finish(j, a.w, b.w)};
    float *out = j.out + at.out;
    if (is_aligned(out))
        *reinterpret_cast<float4 *>(out) = result;
    else
        out[0] = result.x, out[1] = result.y, out[2] = result.z, out[3] = result.w;
}

__device__ __forceinline__ double combine(convi_reduction reduction, double total, double value)
{
    if (reduction == CONVI_REDUCTION_MAX)
        return value > total || isnan(value) ? value : total;
    return total + value;
}

/* Threads past the last output stay, for their warp's shuffles. */
__global__ void reduce_kernel(const reduce_job j, global_weights)
{
    const ptrdiff_t output = thread_index() >> (__ffs(j.team) - 1);
    const int member = threadIdx.x & (j.team - 1);
    const place at = locate(j.loops, output);
    await_previous_kernel<TRIGGER_FIRST>();
    double total = j.reduction == CONVI_REDUCTION_MAX ? -INFINITY : 0;
    for (ptrdiff_t i = member; i < j.depth && output < j.count; i += j.team) {
        const place term = locate(j.reduced, i);
        const double a = reinterpret_cast<const float *>(j.a)[at.a + term.a];
        total = combine(j.reduction, total,
                        j.reduction == CONVI_REDUCTION_DOT ? a * j.b[at.b + term.b] : a);
    }
    for (int distance = j.team / 2; distance > 0; distance /= 2)
        total = combine(j.reduction, total, __shfl_xor_sync(~0U, total, distance));
    if (member == 0 && output < j.count)
        j.out[at.out] =
            float(j.reduction == CONVI_REDUCTION_MEAN ? total / double(j.depth) : total);
}

__global__ void resample_kernel(const resample_job j, global_weights table)
{
    const place at = locate(j.loops, thread_index(), j.along);
    await_previous_kernel<TRIGGER_FIRST>();
    if (thread_index() >= j.count)
        return;
    const convi_blend blend = reinterpret_cast<const convi_blend *>(table.floats)[at.position];
    const float *a = reinterpret_cast<const float *>(j.a) + at.a + blend.index * j.along_stride;
    j.out[at.out] = blend.weight == 0 ? *a : convi_lerp(*a, a[j.along_stride], blend.weight);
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
conv_status prepare(const conv_context *ctx, void (*kernel)(Job, global_weights), Job j, int team,
                    const convi_blend *blends, ptrdiff_t blend_count, convi_op **op)
{
    j.count = convi_loops_count(&j.loops);
    const ptrdiff_t blocks = convi_div_up(j.count, THREADS / team);
    if (blocks > INT32_MAX)
        return convi_fail(CONV_ERR_MEMORY, "no GPU can hold %td values", j.count);
    const auto pack = [&](float *to) {
        if (blends)
            memcpy(to, blends, blend_count * sizeof *blends);
    };
    return prepare_launch(ctx, kernel_launch<Job>{nullptr, kernel, j, blocks, THREADS, 0},
                          convi_max(blend_count, 1) * sizeof *blends / sizeof(float), pack, op);
}

} // namespace
} // namespace convi::net

using namespace convi::net;

conv_status convi_cuda_elementwise(const conv_context *ctx, const convi_elementwise *e,
                                   convi_op **op)
{
    const convi_loop first = e->loops.loop[0];
    elementwise_job j = {{}, e->function, e->type, e->low, e->high, first.a_stride, first.b_stride};
    j.loops = e->loops;
    if (e->type != CONV_F32 || first.out_stride != 1 || first.count % QUAD != 0)
        return prepare(ctx, elementwise_kernel, j, 1, nullptr, 0, op);
    j.loops.loop[0] = {first.count / QUAD, first.a_stride * QUAD, first.b_stride * QUAD, QUAD};
    return prepare(ctx, quad_kernel, j, 1, nullptr, 0, op);
}

/* Teams form where their members read side by side, or where the outputs are too few. */
conv_status convi_cuda_reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op)
{
    constexpr ptrdiff_t MANY_THREADS = 1 << 16;
    reduce_job j = {{}, r->reduced, convi_loops_count(&r->reduced), r->reduction, 1};
    j.loops = r->kept;
    const bool in_runs = r->reduced.loop[0].a_stride == 1 && r->reduced.loop[0].b_stride <= 1;
    while (j.team < convi::WARP && 4 * j.team <= j.depth &&
           (in_runs || j.team * convi_loops_count(&r->kept) < MANY_THREADS))
        j.team *= 2;
    return prepare(ctx, reduce_kernel, j, j.team, nullptr, 0, op);
}

conv_status convi_cuda_resample(const conv_context *ctx, const convi_resample *r, convi_op **op)
{
    const convi_loop along = r->loops.loop[r->along];
    resample_job j = {{}, r->along, along.a_stride};
    j.loops = r->loops;
    j.loops.loop[r->along].a_stride = 0;
    return prepare(ctx, resample_kernel, j, 1, r->blends, along.count, op);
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
