/* The entry points of gpu/resize_kernels.h, what they need from CUDA, and their launches. */
#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/portable.cuh"
#include "backend_cuda/runtime/op.cuh"

#include <float.h>

namespace convi
{
namespace
{

constexpr int GROUP = 256;
constexpr int MIN_BLOCKS =
    4; /* With more, the tiled kernel spills, and on an H100 f32 is slower. */
constexpr int F32 = CONV_F32;

using precise = double;
#define PRECISE_MAX DBL_MAX

INLINE conv_type type_of(const float *)
{
    return CONV_F32;
}

INLINE conv_type type_of(const uint8_t *)
{
    return CONV_U8;
}

INLINE conv_type type_of(const uint16_t *)
{
    return CONV_U16;
}

INLINE conv_type type_of(const int16_t *)
{
    return CONV_I16;
}

#define WITH_TYPE(type, function, ...)                                                             \
    with_samples(conv_type(type), nullptr,                                                         \
                 [&](auto *none) { function(type_of(none), __VA_ARGS__); })

INLINE int type_bytes(int type)
{
    int bytes;
    with_samples(conv_type(type), nullptr, [&](auto *none) { bytes = sizeof *none; });
    return bytes;
}

INLINE float load(const void *at, int type, ptrdiff_t i)
{
    return load_sample(conv_type(type), const_cast<void *>(at), i);
}

INLINE void store(void *at, int type, ptrdiff_t i, float value)
{
    store_sample(conv_type(type), at, i, value);
}

INLINE precise load_precise(const void *at, int type, ptrdiff_t i)
{
    return type == CONV_F64 ? static_cast<const double *>(at)[i] : double(load(at, type, i));
}

INLINE void store_precise(void *at, int type, ptrdiff_t i, precise value)
{
    if (type == CONV_F64)
        static_cast<double *>(at)[i] = value;
    else
        store(at, type, i, float(value));
}

#include "gpu/resize_kernels.h"

using bytes = unsigned char;
using pass_kernel = void(convi_resize_pass, const bytes *, const bytes *, bytes *);

__global__
__launch_bounds__(GROUP,
                  MIN_BLOCKS) void tile_kernel(const __grid_constant__ convi_resize_pass pass,
                                               const bytes *in, const bytes *tables, bytes *out)
{
    __shared__ float tile[TILE_ROWS * TILE_COLUMNS];
    await_previous_kernel();
    resize_tile(&pass, in, tables, out, blockIdx.x, tile);
}

__global__
__launch_bounds__(GROUP) void general_kernel(const __grid_constant__ convi_resize_pass pass,
                                             const bytes *in, const bytes *tables, bytes *out)
{
    __shared__ precise partials[GROUP];
    await_previous_kernel();
    for (convi_index group = blockIdx.x; group < pass.groups; group += gridDim.x)
        resize_outputs(&pass, in, tables, out, group, partials);
}

struct resize_plan {
    const conv_context *ctx;
    pass_kernel *kernel;
    convi_resize_launches launches;
    void *tables;

    ~resize_plan()
    {
        convi_gpu_free(ctx, tables);
    }

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        const bytes *in = pointer_to<bytes>(operands.in);
        for (int i = 0; i < launches.passes; i++) {
            bytes *out = pointer_to<bytes>(
                i + 1 < launches.passes ? convi_address{convi_aligned_workspace(&operands), 0}
                                        : operands.out);
            sequence.launch(kernel, unsigned(convi_min(launches.pass[i].groups, INT32_MAX)), GROUP,
                            0, launches.pass[i], in, static_cast<const bytes *>(tables), out);
            in = out;
        }
    }
};

convi_resize_device device_of(const conv_context *ctx)
{
    return {GROUP, convi_cuda(ctx)->multiprocessors, CONV_F64};
}

convi_estimate configure_tiles(const conv_context *ctx, const convi_problem *p, void *config)
{
    auto &l = set_config(config, convi_resize_launches{});
    const char *why_not = convi_resize_plan_tiles(p, device_of(ctx), &l);
    return why_not ? convi_decline(why_not)
                   : convi_takes(estimate_seconds(ctx, *p, l.items, l.instructions));
}

convi_estimate configure_general(const conv_context *ctx, const convi_problem *p, void *config)
{
    auto &l = set_config(config, convi_resize_launches{});
    convi_resize_plan_outputs(p, device_of(ctx), &l);
    return convi_takes(estimate_seconds(ctx, *p, l.items, l.instructions));
}

template <pass_kernel *KERNEL>
conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                    convi_op **op)
{
    const auto &launches = *static_cast<const convi_resize_launches *>(config);
    auto *self = plan_op<resize_plan>::create(ctx, ctx, KERNEL, launches);
    if (!self)
        return CONV_ERR_MEMORY;
    self->op.workspace_bytes = launches.workspace_bytes;
    launch_sequence setup(ctx, nullptr);
    void *tables = convi_resize_pack_tables(ctx, p, &launches);
    if (setup.status == CONV_OK)
        setup.status = tables
                           ? convi_gpu_upload(ctx, tables, launches.table_bytes, &self->plan.tables)
                           : CONV_ERR_MEMORY;
    convi_free(ctx, tables);
    setup.load((const void *)KERNEL);
    if (setup.status == CONV_OK)
        *op = &self->op;
    else
        convi_op_destroy(&self->op);
    return setup.status;
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_resize = {"resize", CONVI_TYPES_WITHIN_F32, convi::configure_tiles,
                                           convi::prepare<convi::tile_kernel>};
const convi_algorithm convi_cuda_resize_general = {"resize-general", CONVI_SAMPLE_TYPES,
                                                   convi::configure_general,
                                                   convi::prepare<convi::general_kernel>};
