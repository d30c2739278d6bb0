/*
 * Reads the input through a texture object. One pitched texture, of single samples, covers all the
 * planes. It starts at an aligned address before the input, so a row may wrap round its edge.
 */
#include "backend_cuda/pool/pool.cuh"
#include "backend_cuda/pool/textures.h"
#include "base/error.h"

#include <type_traits>

namespace convi::pool
{
namespace
{

constexpr int ROWS = 4; /* Of one thread. */

struct texture_job : images {
    thread_grid grid;
    cudaTextureObject_t texture;
    int pitch, lead; /* In samples; `lead` is from the texture's start to the input's. */
};

template <class Kind, class Sample>
__global__ __launch_bounds__(THREADS) void texture_kernel(const __grid_constant__ texture_job job)
{
    await_previous_kernel();
    position at;
    if (!find_first(job.grid, at))
        return;
    const size_t plane = job.lead + offset(job.in, {at.n, at.c, 0, 0});
    const int top = int(plane / job.pitch), left = int(plane % job.pitch);
    const int end = min(at.y + ROWS, job.out.h);
#pragma unroll 1
    for (; at.y < end; at.y++) {
        float result[1];
        pool_window<Kind>(job, at.y, at.x, result, [&](int y, int x, float(&tap)[1]) {
            const int column = left + x * job.in.w_stride, wraps = column >= job.pitch;
            tap[0] = tex2D<Sample>(job.texture, float(column - wraps * job.pitch) + 0.5f,
                                   float(top + y + wraps) + 0.5f);
        });
        store_sample(job.out.type, job.out.data, offset(job.out, at), result[0]);
    }
}

template <class Kind> auto choose(conv_type type)
{
    void (*kernel)(texture_job) = nullptr;
    with_samples(type, nullptr, [&](auto *samples) {
        kernel = texture_kernel<Kind, std::remove_pointer_t<decltype(samples)>>;
    });
    return kernel;
}

/* In samples. A single row has no pitch of its own, so it gets one that any GPU accepts. */
ptrdiff_t pitch_of(const convi_layout &in)
{
    return in.h > 1 ? in.h_stride : convi_round_up((in.w - 1) * in.w_stride + 1, 512);
}

ptrdiff_t rows_of(const convi_layout &in, ptrdiff_t lead)
{
    const ptrdiff_t last =
        convi_byte_offset(&in, in.n - 1, in.c - 1, in.h - 1, in.w - 1) / convi_element_bytes(&in);
    return (lead + last) / pitch_of(in) + 1;
}

struct texture_plan {
    void (*kernel)(texture_job);
    texture_job shape;
    convi_layout in;
    mutable convi_cuda_textures textures;

    texture_plan(const conv_context *ctx, const convi_problem &p)
        : kernel(with_reducer(p, [&](auto kind) { return choose<decltype(kind)>(p.in.type); })),
          shape{make_images(p), make_grid(p.out, 1, ROWS), 0, int(pitch_of(p.in))}, in(p.in)
    {
        convi_cuda_textures_init(ctx, &textures);
    }
    texture_plan(const texture_plan &) = delete;

    ~texture_plan()
    {
        convi_cuda_textures_release(&textures);
    }

    void run(launch_sequence &work, const convi_operands &operands) const
    {
        const ptrdiff_t bytes = convi_element_bytes(&in);
        texture_job job = shape;
        bind(job, operands);
        job.lead =
            int(uintptr_t(job.in.data) % convi_cuda(textures.ctx)->texture.alignment / bytes);

        cudaResourceDesc memory = {};
        memory.resType = cudaResourceTypePitch2D;
        memory.res.pitch2D.devPtr = static_cast<char *>(job.in.data) - job.lead * bytes;
        memory.res.pitch2D.desc = {int(8 * bytes), 0, 0, 0,
                                   convi_is_integer(in.type) ? cudaChannelFormatKindUnsigned
                                                             : cudaChannelFormatKindFloat};
        memory.res.pitch2D.width = job.pitch;
        memory.res.pitch2D.height = rows_of(in, job.lead);
        memory.res.pitch2D.pitchInBytes = job.pitch * bytes;

        convi_cuda_texture *texture;
        work.status = convi_cuda_texture_create(&textures, &memory, &texture);
        if (work.status != CONV_OK)
            return;
        job.texture = texture->object;
        work.launch(kernel, blocks_for(job.grid.threads, THREADS), THREADS, 0, job);
        convi_cuda_texture_retire(&textures, texture, cudaStream_t(operands.queue));
    }
};

/* Plain loads pass through the same cache and are faster, so it runs only when it is named. */
convi_estimate configure(const conv_context *, const convi_problem *p, void *)
{
    const convi_layout &in = p->in;
    if (in.n_stride < 0 || in.c_stride < 0 || in.w_stride < 0 ||
        (in.w - 1) * in.w_stride >= pitch_of(in))
        return convi_decline("it needs an input of separate rows, without negative strides");
    const char *why_not = check_images(*p, convi_element_count(&p->out));
    return why_not ? convi_decline(why_not) : convi_takes(INFINITY);
}

conv_status check_limits(const convi_cuda_texture_limits &most, const convi_layout &in)
{
    const ptrdiff_t bytes = convi_element_bytes(&in), width = pitch_of(in);
    const ptrdiff_t height = rows_of(in, most.alignment / bytes - 1);
    if (width > most.width || width * bytes > most.pitch || height > most.height)
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "the input needs a texture of %td rows of %td samples, but the device's "
                          "limit is %d rows of %d samples and %d bytes",
                          height, width, most.height, most.width, most.pitch);
    if (width * bytes % most.pitch_alignment != 0)
        return convi_fail(
            CONV_ERR_UNSUPPORTED,
            "a texture needs a pitch that is a multiple of %d bytes, but the input's is %td",
            most.pitch_alignment, width * bytes);
    return CONV_OK;
}

conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *, convi_op **op)
{
    if (const conv_status status = check_limits(convi_cuda(ctx)->texture, p->in); status != CONV_OK)
        return status;
    auto *self = plan_op<texture_plan>::create(ctx, ctx, *p);
    if (!self)
        return CONV_ERR_MEMORY;
    *op = &self->op;
    return CONV_OK;
}

} // namespace
} // namespace convi::pool

const convi_algorithm convi_cuda_pool_texture = {
    "texture", CONVI_TYPES_F32_U8_U16, convi::pool::configure, convi::pool::prepare, false};
