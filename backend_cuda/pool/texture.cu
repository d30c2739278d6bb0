/*
 * Reads the input through a texture object. One pitched texture, of single samples, covers all the
 * planes. It starts at an aligned address before the input, so a row may wrap round its edge.
 */
#include "backend_cuda/pool/pool.cuh"

#include <type_traits>

namespace convi::pool
{
namespace
{

constexpr int ROWS = 4; /* The outputs of one thread. */

struct texture_arguments : pool_params {
    thread_grid grid;
    cudaTextureObject_t texture;
    /* In samples. The input begins `start_offset` into the texture. */
    int row_stride, start_offset;
};

template <class Reducer, class Sample>
__global__
__launch_bounds__(THREADS) void texture_kernel(const __grid_constant__ texture_arguments args)
{
    await_previous_kernel();
    position at;
    if (!find_first(args.grid, at))
        return;
    const size_t plane = args.start_offset + offset(args.in, {at.n, at.c, 0, 0});
    const int top = int(plane / args.row_stride), left = int(plane % args.row_stride);
    const int end = min(at.y + ROWS, args.out.h);
#pragma unroll 1
    for (; at.y < end; at.y++) {
        float result[1];
        pool_window<Reducer>(args, at.y, at.x, result, [&](int y, int x, float(&tap)[1]) {
            const int column = left + x * args.in.w_stride, wraps = column >= args.row_stride;
            tap[0] = tex2D<Sample>(args.texture, float(column - wraps * args.row_stride) + 0.5f,
                                   float(top + y + wraps) + 0.5f);
        });
        store_sample(args.out.type, args.out.data, offset(args.out, at), result[0]);
    }
}

template <class Reducer> auto choose(conv_type type)
{
    void (*kernel)(texture_arguments) = nullptr;
    with_samples(type, nullptr, [&](auto *samples) {
        kernel = texture_kernel<Reducer, std::remove_pointer_t<decltype(samples)>>;
    });
    return kernel;
}

cudaChannelFormatKind format_kind(conv_type type)
{
    const convi_type_traits traits = convi_traits(type);
    if (!traits.is_integer)
        return cudaChannelFormatKindFloat;
    return traits.min < 0 ? cudaChannelFormatKindSigned : cudaChannelFormatKindUnsigned;
}

/* In samples. A single row has no stride of its own, so it gets one that any GPU accepts. */
ptrdiff_t texture_width(const convi_layout &in)
{
    return in.h > 1 ? in.h_stride : convi_round_up((in.w - 1) * in.w_stride + 1, 512);
}

ptrdiff_t texture_height(const convi_layout &in, ptrdiff_t start_offset)
{
    const ptrdiff_t last =
        convi_byte_offset(&in, in.n - 1, in.c - 1, in.h - 1, in.w - 1) / convi_element_bytes(&in);
    return (start_offset + last) / texture_width(in) + 1;
}

struct texture_plan {
    void (*kernel)(texture_arguments);
    texture_arguments shape;
    convi_layout in;
    mutable convi_cuda_textures textures;

    texture_plan(const conv_context *ctx, const convi_problem &p)
        : kernel(
              with_reducer(p, [&](auto reducer) { return choose<decltype(reducer)>(p.in.type); })),
          shape{make_pool_params(p), make_grid(p.out, 1, ROWS), 0, int(texture_width(p.in))},
          in(p.in)
    {
        convi_cuda_textures_init(ctx, &textures);
    }
    texture_plan(const texture_plan &) = delete;

    ~texture_plan()
    {
        convi_cuda_textures_release(&textures);
    }

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        const ptrdiff_t bytes = convi_element_bytes(&in);
        texture_arguments args = shape;
        bind(args, operands);
        args.start_offset =
            int(uintptr_t(args.in.data) % convi_cuda(textures.ctx)->texture.alignment / bytes);

        cudaResourceDesc memory = {};
        memory.resType = cudaResourceTypePitch2D;
        memory.res.pitch2D.devPtr = static_cast<char *>(args.in.data) - args.start_offset * bytes;
        memory.res.pitch2D.desc = {int(8 * bytes), 0, 0, 0, format_kind(in.type)};
        memory.res.pitch2D.width = args.row_stride;
        memory.res.pitch2D.height = texture_height(in, args.start_offset);
        memory.res.pitch2D.pitchInBytes = args.row_stride * bytes;

        convi_cuda_texture *texture;
        sequence.status = convi_cuda_texture_create(&textures, &memory, &texture);
        if (sequence.status != CONV_OK)
            return;
        args.texture = texture->object;
        sequence.launch(kernel, blocks_for(args.grid.threads, THREADS), THREADS, 0, args);
        convi_cuda_texture_retire(&textures, texture, cudaStream_t(operands.queue));
    }
};

/* Plain loads pass through the same cache and are faster, so it runs only when it is named. */
convi_estimate configure(const conv_context *, const convi_problem *p, void *)
{
    const convi_layout &in = p->in;
    if (in.n_stride < 0 || in.c_stride < 0 || in.w_stride < 0 ||
        (in.w - 1) * in.w_stride >= texture_width(in))
        return convi_decline("it needs an input of separate rows, without negative strides");
    const char *why_not = check_pooling(*p, convi_element_count(&p->out));
    return why_not ? convi_decline(why_not) : convi_takes(INFINITY);
}

conv_status check_limits(const convi_cuda_texture_limits &limits, const convi_layout &in)
{
    const ptrdiff_t bytes = convi_element_bytes(&in), width = texture_width(in);
    const ptrdiff_t height = texture_height(in, limits.alignment / bytes - 1);
    if (width > limits.width || width * bytes > limits.pitch || height > limits.height)
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "the input needs a texture of %td rows of %td samples, but the device's "
                          "limit is %d rows of %d samples and %d bytes",
                          height, width, limits.height, limits.width, limits.pitch);
    if (width * bytes % limits.pitch_alignment != 0)
        return convi_fail(
            CONV_ERR_UNSUPPORTED,
            "a texture needs a pitch that is a multiple of %d bytes, but the input's is %td",
            limits.pitch_alignment, width * bytes);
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

const convi_algorithm convi_cuda_pool_texture = {"texture", CONVI_TYPES_WITHIN_F32,
                                                 convi::pool::configure, convi::pool::prepare};
